//! Register-tiled products with a [`Block`]: `out = a·block` and `out += blockᵀ·block`.
//!
//! Each result is summed in line order, so the bits do not depend on the input's layout.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2};
use pulp::{Simd, with_simd};

use super::block::{Block, width};
use super::simd::{Cpu, Float, lanes, load, prefetch, values};
use super::tuning::DEPTH;
use super::tuning::cross::{STRIP, UNFETCHED_ORDER};
use super::view::Lookahead;
use crate::real::Real;

/// Steps between requests for the data ahead, about 200 cycles. More requests at once would stall
/// the arithmetic.
#[inline(always)]
const fn burst<S: Simd>() -> usize {
    if S::REGISTER_COUNT >= 32 { 16 } else { 32 }
}

/// A loop of up to 8 iterations, written out so that every index is a constant.
macro_rules! unrolled {
    ($i:ident in $count:expr => $body:expr) => {
        unrolled!($i in $count => $body, 0 1 2 3 4 5 6 7)
    };
    ($i:ident in $count:expr => $body:expr, $($turn:literal)*) => {{
        $(if const { $turn < $count } {
            let $i = const { $turn % $count };
            $body
        })*
    }};
}

/// `ROWS` by `VECTORS` registers of sums over `depth` steps. Row `i` multiplies by the scalars at
/// `a[i]`, and vector `v` reads from `b[v]`. `between` is called before each burst of steps.
///
/// # Safety
/// Every pointer must be readable at each of its `depth` steps, `b`'s for a whole vector, and `b`'s
/// step must be positive.
#[inline(always)]
unsafe fn sums<S: Simd, T: Float, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    depth: usize,
    (a, a_step): ([*const T; ROWS], isize),
    (b, b_step): ([*const T; VECTORS], usize),
    mut between: impl FnMut(usize),
) -> [[T::Vector<S>; VECTORS]; ROWS] {
    let zero = T::splat(simd, T::zero());
    let mut sums = [[zero; VECTORS]; ROWS];
    macro_rules! step {
        ($step:expr) => {{
            let mut vectors = [zero; VECTORS];
            for v in 0..VECTORS {
                vectors[v] = load::<T, S>(b[v].add($step * b_step));
            }
            for i in 0..ROWS {
                let scalar = T::splat(simd, *a[i].offset($step as isize * a_step));
                for v in 0..VECTORS {
                    sums[i][v] = T::fma(simd, scalar, vectors[v], sums[i][v]);
                }
            }
        }};
    }
    let mut start = 0;
    while start < depth {
        between(start / burst::<S>());
        let steps = start..depth.min(start + burst::<S>());
        start += burst::<S>();
        #[cfg(target_arch = "x86_64")]
        if (ROWS, VECTORS) == (4, 3)
            && std::any::TypeId::of::<S>() == std::any::TypeId::of::<pulp::x86::V3>()
        {
            let (a, b) = ([a[0], a[1], a[2], a[3]], [b[0], b[1], b[2]]);
            let mut held = bytemuck::cast(sums);
            // SAFETY: a `V3` exists only where there are AVX2 and FMA, and a burst has steps. The
            // rest is the caller's guarantee.
            unsafe { super::tile_avx2::add_steps(&mut held, steps, (a, a_step), (b, b_step)) };
            sums = bytemuck::cast(held);
            continue;
        }
        for step in steps {
            // SAFETY: the caller's guarantee.
            unsafe { step!(step) };
        }
    }
    sums
}

/// Writes or adds the first `rows` by `columns` values of a tile.
///
/// # Safety
/// That many rows, `stride` apart, must be writable for that many columns.
#[inline(always)]
unsafe fn emit<S: Simd, T: Float, O: Real, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    tile: [[T::Vector<S>; VECTORS]; ROWS],
    (out, stride): (*mut O, isize),
    [rows, columns]: [usize; 2],
    add: bool,
) {
    let lanes = lanes::<T, S>();
    macro_rules! put {
        ($tile:ident, $i:expr, $v:expr, $count:expr) => {
            let to = out.offset($i as isize * stride).add($v * lanes);
            let (to, vector) = (std::slice::from_raw_parts_mut(to, $count), $tile[$i][$v]);
            let from = values::<T, S>(&vector);
            if $count < lanes && T::PRECISION == O::PRECISION {
                let (to, one) = (bytemuck::cast_slice_mut(to), T::splat(simd, T::one()));
                let sum =
                    if add { T::fma(simd, one, T::load_some(simd, to), vector) } else { vector };
                T::store_some(simd, to, sum);
            } else if add {
                for lane in 0..$count {
                    to[lane] += O::of(from[lane].wide());
                }
            } else {
                for lane in 0..$count {
                    to[lane] = O::of(from[lane].wide());
                }
            }
        };
    }
    // SAFETY: the caller's guarantee; nothing past `rows` or `columns` is touched.
    unsafe {
        if rows >= ROWS && columns >= VECTORS * lanes {
            unrolled!(i in ROWS => unrolled!(v in VECTORS => { put!(tile, i, v, lanes); }));
            return;
        }
        // Indexing the tile itself at run time would keep it in memory while it is summed.
        let mut copy = [[T::splat(simd, T::zero()); VECTORS]; ROWS];
        unrolled!(i in ROWS => unrolled!(v in VECTORS => copy[i][v] = tile[i][v]));
        let copy = std::hint::black_box(&copy);
        for i in 0..rows.min(ROWS) {
            for v in 0..VECTORS {
                let count = columns.saturating_sub(v * lanes);
                if count >= lanes {
                    put!(copy, i, v, lanes);
                } else if count > 0 {
                    put!(copy, i, v, count);
                }
            }
        }
    }
}

#[inline(always)]
fn vector_starts<S: Simd, T: Float, const VECTORS: usize>(
    block: &Block<T>,
    line: usize,
    entry: usize,
) -> [*const T; VECTORS] {
    let mut starts = [block.first().wrapping_add(line * block.line_stride); VECTORS];
    for (v, start) in starts.iter_mut().enumerate() {
        *start = start.wrapping_add(block.offset::<S>(entry + v * lanes::<T, S>()));
    }
    starts
}

/// Whether there are registers for a tile of 8 rows by 3 vectors.
#[inline(always)]
const fn roomy<S: Simd, T: Float>() -> bool {
    S::REGISTER_COUNT >= 32 && width::<T, S>() >= 8
}

/// How a product is formed.
#[derive(Clone, Copy, Default)]
pub struct Product {
    /// Add to `out` rather than replace it.
    pub add: bool,
    /// The line of the block that meets the first column of `a`.
    pub first_line: usize,
    /// The block is zero below its diagonal, and that part is skipped.
    pub upper: bool,
}

/// `out = a·block`, for `a` of any strides and `out` with contiguous rows.
#[with_simd(multiply = Cpu)]
#[inline(always)]
pub fn multiply_on<S: Simd, T: Float, O: Real>(
    simd: S,
    a: ArrayView2<'_, T>,
    block: &Block<T>,
    out: ArrayViewMut2<'_, O>,
    how: Product,
    ahead: Lookahead,
) {
    let (mut out, mut ahead, lanes) = (out, ahead, lanes::<T, S>());
    let (rows, depth) = a.dim();
    assert!(out.dim() == (rows, block.len) && how.first_line + depth <= block.lines);
    if out.is_empty() {
        return;
    }
    assert!(block.len == 1 || out.strides()[1] == 1);
    if depth == 0 && !how.add {
        out.fill(O::zero());
    }
    let vectors = block.len.div_ceil(lanes);
    let tiles =
        vectors.div_ceil(3) * rows.div_ceil(if roomy::<S, T>() || vectors < 3 { 8 } else { 4 });
    let pace = ahead.pace(tiles * depth.div_ceil(burst::<S>()));
    let (a_down, a_across) = (a.strides()[0], a.strides()[1]);
    let (target, out_stride) = (out.as_mut_ptr(), out.strides()[0]);
    for start in (0..depth).step_by(DEPTH) {
        let mut vector = 0;
        macro_rules! strip {
            ($rows:literal, $vectors:literal) => {{
                strip!($rows, $vectors, 0..rows);
                vector += $vectors;
            }};
            ($rows:literal, $vectors:literal, $range:expr) => {{
                let (entry, line) = (vector * lanes, how.first_line + start);
                let mut steps = DEPTH.min(depth - start);
                if how.upper {
                    steps = steps.min((entry + $vectors * lanes).saturating_sub(line));
                }
                let b = (vector_starts::<S, T, $vectors>(block, line, entry), block.line_stride);
                for row in ($range).step_by($rows) {
                    // Rows past the end repeat the last one, and `emit` drops them.
                    let mut scalars =
                        [a.as_ptr().wrapping_offset(start as isize * a_across); $rows];
                    for (i, at) in scalars.iter_mut().enumerate() {
                        *at = at.wrapping_offset((row + i).min(rows - 1) as isize * a_down);
                    }
                    // SAFETY: the shapes were asserted above, and panels hold whole vectors.
                    unsafe {
                        let tile = sums::<S, T, $rows, $vectors>(
                            simd,
                            steps,
                            (scalars, a_across),
                            b,
                            #[inline(always)]
                            |_| ahead.fetch(pace),
                        );
                        let to = (target.offset(row as isize * out_stride).add(entry), out_stride);
                        let left = [rows - row, block.len - entry];
                        emit::<S, T, O, $rows, $vectors>(
                            simd,
                            tile,
                            to,
                            left,
                            how.add || start > 0,
                        );
                    }
                }
            }};
        }
        while vector < vectors {
            match vectors - vector {
                1 => strip!(8, 1),
                // Two whole tiles of 4 rows beat one of 6 and one that is mostly thrown away.
                2 | 4 if rows.next_multiple_of(6) > rows + rows / 4 => strip!(4, 2),
                2 | 4 => strip!(6, 2),
                _ => {
                    // Up to 4 rows left over get a tile of half the height.
                    let tall = if roomy::<S, T>() { (rows + 3) / 8 * 8 } else { 0 };
                    strip!(8, 3, 0..tall);
                    strip!(4, 3, tall..rows);
                    vector += 3;
                }
            }
        }
    }
}

/// Adds the `columns` of `blockᵀ·block` to `out`, on and below the diagonal. Some entries above the
/// diagonal are added to as well.
#[with_simd(add_cross = Cpu)]
#[inline(always)]
pub(crate) fn add_cross_on<S: Simd, T: Float>(
    simd: S,
    block: &Block<T>,
    columns: Range<usize>,
    out: ArrayViewMut2<'_, f64>,
    ahead: Lookahead,
) {
    let (mut out, mut ahead, lanes, len) = (out, ahead, lanes::<T, S>(), block.len);
    assert!(out.dim() == (len, columns.len()) && (columns.len() == 1 || out.strides()[1] == 1));
    assert!(columns.start.is_multiple_of(STRIP) && columns.end <= len);
    assert_eq!(block.line_stride, width::<T, S>());
    let height = if roomy::<S, T>() { 8 } else { 4 };
    let tiles = columns.len().div_ceil(3 * lanes)
        * (len - columns.start - columns.len() / 2).div_ceil(height);
    let pace = ahead.pace(tiles * block.lines.div_ceil(burst::<S>()));
    let (target, stride) = (out.as_mut_ptr(), out.strides()[0]);
    for entry in columns.clone().step_by(3 * lanes) {
        for row in (entry / height * height..len).step_by(height) {
            let to =
                target.wrapping_offset(row as isize * stride + (entry - columns.start) as isize);
            macro_rules! tile {
                ($rows:literal, $vectors:literal) => {{
                    let mut scalars = [block.first().wrapping_add(block.offset::<S>(row)); $rows];
                    for (i, at) in scalars.iter_mut().enumerate() {
                        *at = at.wrapping_add(i);
                    }
                    let b = (vector_starts::<S, T, $vectors>(block, 0, entry), width::<T, S>());
                    // SAFETY: the tile's height divides the panel width, so its scalars lie in one
                    // panel; its vectors start before `len`; `emit` stays within `out`.
                    unsafe {
                        let a = (scalars, width::<T, S>() as isize);
                        let tile = sums::<S, T, $rows, $vectors>(
                            simd,
                            block.lines,
                            a,
                            b,
                            #[inline(always)]
                            |turn| {
                                ahead.fetch(pace);
                                // The totals are fetched meanwhile too, a row at a time.
                                if turn < $rows && len > UNFETCHED_ORDER {
                                    let row = to.wrapping_offset(turn as isize * stride);
                                    for line in 0..($vectors * lanes).div_ceil(8) + 1 {
                                        prefetch(row.wrapping_add(8 * line));
                                    }
                                }
                            },
                        );
                        let left = [len - row, columns.end - entry];
                        emit::<S, T, f64, $rows, $vectors>(simd, tile, (to, stride), left, true);
                    }
                }};
            }
            match (((row + height).min(columns.end) - entry).div_ceil(lanes), roomy::<S, T>()) {
                (1, false) => tile!(4, 1),
                (2, false) => tile!(4, 2),
                (_, false) => tile!(4, 3),
                (1, true) => tile!(8, 1),
                (2, true) => tile!(8, 2),
                (_, true) => tile!(8, 3),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;
    use crate::kernels::testing::*;

    /// An entry that no product may touch.
    const FENCE: f64 = 77.0;

    fn product_of<T: Float>(a: &Array2<T>, b: &Array2<T>, how: Product) -> Array2<T> {
        let (rows, len) = (a.nrows(), b.ncols());
        let mut fenced = Array2::from_elem((rows + 1, len + 1), T::of(FENCE));
        let (block, ahead) =
            (Block::<T>::of(b.view().into()).unwrap(), Lookahead::over(a.view().into()));
        multiply(a.view(), &block, fenced.slice_mut(s![..rows, ..len]), how, ahead);
        assert!(fenced.row(rows).iter().chain(fenced.column(len)).all(|x| x.wide() == FENCE));
        fenced.slice_move(s![..rows, ..len])
    }

    #[test]
    fn products_are_right_for_every_ragged_edge() {
        fn check<T: Float>(tolerance: f64) {
            // These lengths end in one, two and three vectors of each width.
            for (rows, len) in [(1, 1), (4, 7), (6, 16), (8, 19), (11, 30), (13, 48), (12, 67)] {
                let (a, b) = (uniform::<T>((rows, 35), 0), uniform::<T>((35, len), 1));
                let expected = wide(&a).dot(&wide(&b));
                on_each_instruction_set(|_| {
                    assert_close(&product_of(&a, &b, Product::default()), &expected, tolerance);
                });
            }
        }
        check::<f32>(1e-5);
        check::<f64>(1e-14);
    }

    #[test]
    fn deep_products_have_the_same_bits_in_every_layout() {
        let (a, b) = (uniform::<f64>((5, DEPTH + 9), 0), uniform((DEPTH + 9, 25), 1));
        let expected = a.dot(&b);
        on_each_instruction_set(|_| {
            let found = layouts(&a).map(|a| product_of(&a, &b, Product::default()));
            assert_close(&found[0], &expected, 1e-13);
            assert!(found.iter().all(|other| other == found[0]));
        });
    }

    #[test]
    fn float32_products_add_to_float64_totals_from_any_line() {
        let (a, b) = (uniform::<f32>((9, 10), 0), uniform::<f32>((17, 51), 1));
        // Float32 totals would lose the products' digits next to this.
        let start = uniform::<f64>((9, 51), 2) * 1e6;
        let expected = &start + &wide(&a).dot(&wide(&b.slice(s![4..14, ..])));
        on_each_instruction_set(|_| {
            let (block, mut out) = (Block::of(b.view().into()).unwrap(), start.clone());
            let how = Product { add: true, first_line: 4, upper: false };
            multiply(a.view(), &block, out.view_mut(), how, Lookahead::none());
            assert_close(&out, &expected, 1e-5);
        });
    }

    #[test]
    fn skipping_the_zeros_of_a_triangle_changes_nothing() {
        let (a, b) = (uniform::<f64>((5, 53), 0), lower(&uniform((53, 53), 1)).reversed_axes());
        let (expected, how) = (a.dot(&b), Product { upper: true, ..Product::default() });
        on_each_instruction_set(|_| assert_close(&product_of(&a, &b, how), &expected, 1e-14));
    }

    #[test]
    fn a_product_of_no_depth_is_zero() {
        let (a, b) = (Array2::<f64>::zeros((3, 0)), Array2::ones((2, 5)));
        assert_eq!(product_of(&a, &b, Product::default()), Array2::<f64>::zeros((3, 5)));
        let add = Product { add: true, ..Product::default() };
        assert_eq!(product_of(&a, &b, add), Array2::from_elem((3, 5), FENCE));
    }

    #[test]
    fn strips_add_up_to_the_lower_triangle() {
        fn check<T: Float>(tolerance: f64) {
            for (lines, len) in [(1, 1), (35, 21), (3, 2 * STRIP + 5)] {
                let a = uniform::<T>((lines, len), 0);
                let expected = lower(&(plain_cross(&a) + FENCE));
                on_each_instruction_set(|_| {
                    let block = Block::<T>::of(a.view().into()).unwrap();
                    let mut out = Array2::from_elem((len, len), FENCE);
                    for columns in crate::parallel::steps(0..len, STRIP) {
                        let strip = out.slice_mut(s![.., columns.clone()]);
                        add_cross(&block, columns, strip, Lookahead::none());
                    }
                    assert_close(&lower(&out), &expected, tolerance);
                });
            }
        }
        check::<f32>(1e-5);
        check::<f64>(1e-13);
    }

    #[cfg(target_arch = "x86_64")]
    #[test]
    fn both_products_run_the_assembly_on_avx2_and_nowhere_else() {
        use crate::kernels::tile_avx2::CALLS;
        fn sets_that_ran<T: Float>() -> Vec<&'static str> {
            let (a, mut ran) = (uniform::<T>((24, 24), 0), Vec::new());
            on_each_instruction_set(|name| {
                CALLS.set(0);
                product_of(&a, &a, Product::default());
                ran.extend((CALLS.take() > 0).then_some(name));
                let block = Block::<T>::of(a.view().into()).unwrap();
                add_cross(&block, 0..24, Array2::zeros((24, 24)).view_mut(), Lookahead::none());
                ran.extend((CALLS.take() > 0).then_some(name));
            });
            ran
        }
        let expected = if is_x86_feature_detected!("avx2") { vec!["AVX2"; 2] } else { vec![] };
        assert_eq!(sets_that_ran::<f32>(), expected);
        assert_eq!(sets_that_ran::<f64>(), expected);
    }
}
