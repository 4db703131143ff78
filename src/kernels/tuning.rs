//! The block sizes, task sizes and rates that were tuned by measurement.
//!
//! A size decides the order of some sums, and so the last bits of a result, but never its accuracy.
//! The one exception is [`DEPTH`], which enters the error bound. The smallest job and task are in
//! `parallel`, which lies below this layer.

/// Lines per block in a product. Four panels of this many lines fill most of a 32 kB cache, and a
/// float32 sum of this length is still accurate to 1e-6.
pub const DEPTH: usize = 192;

/// Packing a block.
pub mod load {
    /// Lines of up to this many bytes are read 32 at a time, since each is only two cache lines.
    pub const SHORT_LINE: usize = 128;
    /// Longer lines than this are read 8 at a time, so that the hardware can prefetch each of them.
    pub const LONG_LINE: usize = 1024;
}

/// General products.
pub mod product {
    /// A product of fewer multiply-adds than this is too short to make two tasks.
    pub const SMALL_PRODUCT: usize = 1 << 18;
    /// A thin product waits for memory, so it takes as long as if each side were this much longer.
    pub const THIN: usize = 8;
    /// The most multiply-adds between two checks for cancellation.
    pub const LONGEST_CALL: usize = 1 << 30;
    /// Tiles of the result with sides of this length run at the kernel's full rate.
    pub const FAST_SIDE: usize = 192;
    /// A product is cut into at least this many tasks, even if their tiles are then a little
    /// slower.
    pub const WANTED_TASKS: usize = 16;
    /// A product this many times deeper than its result is long is divided along its depth.
    pub const DEEP: usize = 8;
    /// Up to this many long rows are multiplied by dot products, with no packing.
    pub const DOT_ROWS: usize = 8;
    /// The length of the pieces of those rows, which stay in the first-level cache.
    pub const DOT_DEPTH: usize = 384;
}

/// Cross products `AᵀA`.
pub mod cross {
    /// Strips of the result start at multiples of this, which is a multiple of every tile's width.
    pub const STRIP: usize = 48;
    /// A block's product is cut into strips of at least this many multiply-adds, about 100 µs.
    pub const LEAST_STRIP: usize = 1 << 22;
    /// Up to this order the result stays in cache, and needs no prefetching.
    pub const UNFETCHED_ORDER: usize = 96;
    /// Up to this order a task's own partial result stays in cache.
    pub const CACHED_ORDER: usize = 160;
    /// Up to this order each task sums a partial result of its own. Beyond it, tasks share one.
    pub const PRIVATE_ORDER: usize = 1024;
    /// Below this order there are too few strips to divide among threads.
    pub const LEAST_SHARED_ORDER: usize = 128;
    /// The blocks that are multiplied at once when tasks share the result.
    pub const SHARED_BLOCKS: usize = 4;
    /// Below this order, mirroring a triangle takes less time than handing it to other threads.
    pub const LEAST_THREADED_MIRROR: usize = 256;
}

/// Products of bytes.
pub mod bytes {
    /// Rows in a block.
    pub const DEPTH: usize = 512;
    /// Rows in a block with VNNI, which packs four rows into every line.
    pub const QUAD_DEPTH: usize = 768;
    /// A table of up to this many entries gains nothing from integer products.
    pub const SMALL_TABLE: f64 = 2e5;
}

/// Products with a tiled symmetric matrix.
pub mod symmetric {
    /// The side of a tile, which must stay in cache while it and its mirror image are multiplied.
    pub const SIDE: usize = 72;
    /// The tiles along the side of one task's square, in a matrix of this many `strips`. Each band
    /// of squares adds a partial result, and 22 bands make about 256 tasks.
    pub fn group_side(strips: usize) -> usize {
        (strips.isqrt() / 2).max(strips / 22).max(2)
    }
}

/// The symmetric eigensolver.
pub mod eigh {
    /// Up to this order QL steps solve the whole problem, which is too short to thread or cancel.
    pub const QL_ORDER: usize = 32;
    /// Up to this order the unblocked reduction is faster than the blocked one.
    pub const FUSED_ORDER: usize = 208;
    /// The reflectors that the blocked reduction finds between two updates of the trailing matrix.
    pub const PANEL: usize = 32;
    /// The rows and columns of one task's part of that update.
    pub const UPDATE_TILE: (usize, usize) = (96, 96);
    /// The least entries in one task's band of a product with the trailing matrix, about 4 µs.
    pub const BAND_ENTRIES: usize = 12_000;
    /// The ends of a row in that product take as long as this many more entries.
    pub const ROW_OVERHEAD: f64 = 80.0;
    /// The most reflectors that the back-transformation applies at once.
    pub const BACK_PANEL: usize = 96;
    /// Up to this order all eigenpairs take no longer than a few.
    pub const ALL_PAIRS_ORDER: usize = 12;
    /// Bisection and inverse iteration are used for at most one in this many eigenvalues.
    pub const FEW_ONE_IN: usize = 3;
    /// They are also used only while count² is at most this many times the order, because each
    /// eigenvector is orthogonalized against all before it.
    pub const FEW_SQUARED: usize = 24;
}

/// The QR factorization.
pub mod qr {
    /// Up to this order each task builds a factor of its own. Beyond it, tasks share one.
    pub const PRIVATE_ORDER: usize = 512;
}

/// The rates of the cost model, fitted to `benches/sweep.py`. The unit is the time of one float64
/// multiply-add at the kernels' best rate, so a step that waits for memory counts for more than its
/// arithmetic.
pub mod rates {
    use crate::real::Precision;

    /// The cross products of one dense row with this many columns.
    pub fn dense_cross(order: f64, compute: Precision) -> f64 {
        order * (0.55 * order + 20.0) * compute.pick(0.55, 1.0)
    }
    /// What float32 saves on each entry of a matrix of cross products, for each row.
    pub const SINGLE_SAVING: f64 = 0.25;
    /// The cross products of one row of bytes.
    pub fn byte_cross(order: f64) -> f64 {
        order * (0.14 * order + 5.0)
    }
    /// The cross products of a whole sparse table.
    pub fn sparse_cross(stored: f64, rows: f64, on_disk: bool) -> f64 {
        stored * (16.0 * stored / rows + if on_disk { 400.0 } else { 200.0 })
    }

    /// A Lanczos block times a symmetric matrix. Past order 2000 that comes from memory.
    pub fn symmetric_product(order: f64) -> f64 {
        order * order * if order > 2000.0 { 16.0 } else { 12.0 }
    }
    /// A Lanczos block times a dense table and its transpose. A large table comes from memory, and a
    /// `wide` one leaves the cache sooner, where its short runs slow the product.
    pub fn dense_product(entries: f64, compute: Precision, wide: bool) -> f64 {
        let each =
            if entries > 1.2e7 { compute.pick(21.0, 36.0) } else { compute.pick(15.0, 32.0) };
        entries * each * if wide && entries > 2e6 { 1.6 } else { 1.0 }
    }
    /// The same product with a sparse table, for each stored entry.
    pub const SPARSE_PRODUCT: f64 = 120.0;
    /// The same product with an on-disk array.
    pub fn on_disk_product(stored: f64, sparse: bool) -> f64 {
        stored * if sparse { 900.0 } else { 120.0 }
    }
    /// Sending one task to a cluster's workers, and waiting for its result.
    pub const ROUND_TRIP: f64 = 4e9;

    /// The tridiagonal reduction, per order³. It slows as the matrix outgrows the caches.
    pub fn reduction(order: f64) -> f64 {
        (0.8 + order / 3300.0).min(2.4) + 500.0 / order.max(1.0)
    }
    /// Divide and conquer on a tridiagonal matrix, per order².
    pub const DIVIDE_AND_CONQUER: f64 = 2200.0;
    /// Bisection and inverse iteration for `count` eigenpairs, per row of the tridiagonal matrix.
    pub fn inverse_iteration(count: f64) -> f64 {
        (count + 8.0) * (1500.0 + 25.0 * count)
    }
    /// The back-transformation of one eigenvector, per order².
    pub const BACK_TRANSFORMATION: f64 = 2.5;

    /// Orthogonalizing one entry of a Lanczos block against a basis of `size` vectors.
    pub fn reorthogonalization(size: f64) -> f64 {
        4.0 * size + 400.0
    }
    /// The block products that Lanczos needs for `count` eigenvalues that fall like `1/i`.
    pub fn lanczos_products(count: f64, block: f64) -> f64 {
        5.5 + 1.3 * count.sqrt() + 2.0 * count / block
    }
    /// The mean size of the basis during such a run, over its final size.
    pub const MEAN_BASIS: f64 = 0.75;
    /// The cost of all convergence tests in such a run, over the cost of the last.
    pub const ALL_TESTS: f64 = 1.7;
}
