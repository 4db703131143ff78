//! Where rows come from, and the passes that can be made over them.
//!
//! A [`Source`] offers passes: its moments, and products with its standardized rows through an
//! [`Operator`]. Every fit takes one. [`Blocks`] only yields rows in order, which is all that a fitted
//! model needs, and [`Streamed`] makes a source of it.

mod blocks;
mod coded;
mod columns;
mod dense;
mod groups;
mod joined;
mod missing;
mod picked;
mod sparse;
mod streamed;

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

pub use blocks::{
    Blocks, Inspected, Rows, Stack, Visit, check_entries, each_dense, load, map_blocks, map_dense,
};
pub use coded::{Coded, Expansion};
pub use columns::Columns;
pub use dense::{
    Dense, Finish, Loader, PackedMap, all_finite, distances, fits_single, project,
    refuse_non_finite, stored_precisions,
};
pub use groups::{GroupMoments, each_group, each_group_by};
pub use joined::{Joined, reweighted};
pub use missing::{MissingValues, first_entry, is_missing, markers, observed_means};
pub use picked::Picked;
pub use sparse::Sparse;
pub use streamed::{Streamed, cross_of_moments};

use crate::error::{Result, require};
use crate::kernels::{Block, Floats, Scatter, Update, product, product_into};
use crate::memory::ensure;
use crate::moments::{Moments, Standardizer};
use crate::parallel::{Ctx, Split, steps};
use crate::real::Precision;
use crate::solvers::{ErrorTracking, FillColumns};

/// A job that is lent a source once.
pub type Borrower<'a> = &'a mut dyn FnMut(&dyn Source) -> Result<()>;

/// The result of `job` on the source that `lend` makes. `lend` is compiled once for all jobs.
pub fn borrowing<R>(
    job: impl FnOnce(&dyn Source) -> Result<R>,
    lend: &dyn Fn(Borrower) -> Result<()>,
) -> Result<R> {
    let (mut job, mut result) = (Some(job), None);
    lend(&mut |source| job.take().expect("lent once")(source).map(|found| result = Some(found)))?;
    Ok(result.expect("the job has run"))
}

/// Past this fraction of a sum of squares, correcting it for its pilot mean would cancel over a
/// digit.
const CANCELLING: f64 = 0.75;
/// Weights within this range can be multiplied by squares, and summed.
const WEIGHTS: (f64, f64) = (1e-100, 1e100);

/// What to measure.
#[derive(Clone, Copy)]
pub struct Detail {
    /// The whole scatter matrix, not only its diagonal.
    pub full: bool,
    /// The precision of products within a block. Totals are always float64.
    pub compute: Precision,
    /// Each column must be right on its own scale, not only next to the largest.
    pub each_column: bool,
    /// Where the scatter matrix's small eigenvalues matter, its rounding is kept low and measured.
    pub tracking: ErrorTracking,
}

impl Detail {
    pub const COLUMNS: Self = Self {
        full: false,
        compute: Precision::Double,
        each_column: true,
        tracking: ErrorTracking::Assume,
    };
    pub const FULL: Self = Self { full: true, ..Self::COLUMNS };
}

/// How a table is stored, which decides what a pass over it costs.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Dense,
    /// Dense, with products that are summed exactly as integers.
    Bytes,
    Sparse {
        stored: usize,
    },
    /// Read from outside the process at every pass. Of a dense one, all entries are `stored`.
    OnDisk {
        stored: usize,
    },
    /// On other machines, where every pass also pays for scheduling.
    Remote,
}

/// Rows of data, wherever and however they are held.
pub trait Source: Blocks {
    /// All rows, if they lie in one array or one sparse matrix.
    fn in_memory(&self) -> Option<Rows<'_>> {
        None
    }

    /// The same rows under other weights, if other machines make their passes.
    fn remote_under<'a>(
        &self,
        _: &Ctx,
        _weights: &'a [f64],
    ) -> Result<Option<Box<dyn Source + 'a>>> {
        Ok(None)
    }

    /// How many times each row counts.
    fn weights(&self) -> Option<&[f64]>;
    fn storage(&self) -> Storage;
    fn moments(&self, cx: &Ctx, detail: Detail) -> Result<Moments>;
    fn operator<'a>(
        &'a self,
        cx: &Ctx,
        standardizer: &'a Standardizer,
        side: Side,
    ) -> Result<Box<dyn Operator + 'a>>;
}

/// The dimension of the centred data `Z` that a decomposition works in.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// `A = Z`, so `AᵀA` is the scatter matrix.
    Columns,
    /// `A = Zᵀ`, so `AᵀA` is the Gram matrix.
    Rows,
}

impl Side {
    /// The shape of `A` from that of `Z`, or the reverse.
    pub fn orient<V>(self, (rows, columns): (V, V)) -> (V, V) {
        if self == Self::Columns { (rows, columns) } else { (columns, rows) }
    }
}

/// All that a decomposition asks of a matrix `A`. Each call is one pass, and `vectors` are in rows.
pub trait Operator: Send + Sync {
    /// `AᵀA`. The standardizer must centre on the columns' own means, or not at all.
    fn cross(&self, cx: &Ctx, compute: Precision) -> Result<Scatter>;
    /// `vectors·AᵀA`.
    fn normal(&self, cx: &Ctx, compute: Precision, vectors: ArrayView2<f64>)
    -> Result<Array2<f64>>;
    /// `vectors·Aᵀ`, in the data's precision.
    fn back_project(
        &self,
        cx: &Ctx,
        compute: Precision,
        vectors: ArrayView2<f64>,
    ) -> Result<Floats>;
    /// The `R` of the QR decomposition of `A·vectorsᵀ`, or of `A`.
    fn factor(&self, cx: &Ctx, vectors: Option<ArrayView2<f64>>) -> Result<Array2<f64>>;
    /// The sum of squares of `A` outside the span of orthonormal `vectors`.
    fn remainder(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64>;
}

/// [`Operator::remainder`] for a matrix read through `fill`.
fn remainder_by_blocks(
    cx: &Ctx,
    rows: usize,
    vectors: ArrayView2<f64>,
    fill: FillColumns,
) -> Result<f64> {
    let height = ((1 << 16) / vectors.ncols()).clamp(16, 512);
    let part = |rows: Range<usize>| {
        let (mut block, mut sum) = (Block::flat(vectors.ncols(), height)?, 0.0);
        for piece in steps(rows, height) {
            fill(piece, &mut block)?;
            let scores = product(&cx.serial(), vectors, block.view())?;
            product_into(
                &cx.serial(),
                block.view_mut(),
                Update::Subtract,
                vectors.t(),
                scores.view(),
            )?;
            sum += block.view().fold(0.0, |sum, value| sum + value * value);
            cx.check()?;
        }
        Ok(sum)
    };
    cx.reduce(Split::new(rows, 2 * vectors.len(), height), part, |a, b| Ok(a + b))
}

/// Past this weight, or under its inverse, the squares of weighted entries could leave float32's range.
const HEAVY: f64 = 1e10;

/// The precision for products of weighted rows. All the variance may come from the second heaviest row.
pub fn allowing_for(weights: Option<&[f64]>, wanted: Precision) -> Precision {
    let Some(weights) = weights else { return wanted };
    let heaviest = |[first, second]: [f64; 2], &w: &f64| [first.max(w), second.max(first.min(w))];
    let [first, second] = weights.iter().fold([0.0; 2], heaviest);
    if first > HEAVY || second * HEAVY < 1.0 { Precision::Double } else { wanted }
}

/// Whether some row has any weight to speak of.
fn any_counts(weights: Option<&[f64]>) -> bool {
    weights.is_none_or(|weights| weights.iter().any(|&weight| weight >= WEIGHTS.0))
}

/// Checks that there is one usable weight per row.
pub fn check_weights(weights: Option<&[f64]>, rows: usize) -> Result<()> {
    let Some(weights) = weights else { return Ok(()) };
    require!(weights.len() == rows, "sample_weight has {} values for {rows} rows", weights.len());
    for (row, weight) in weights.iter().enumerate() {
        require!(
            (0.0..=WEIGHTS.1).contains(weight),
            "sample_weight is {weight} at row {row}; weights must be between 0 and 1e100"
        );
    }
    require!(
        rows == 0 || any_counts(Some(weights)),
        "every sample_weight is zero (or under 1e-100); at least one must be a positive weight"
    );
    Ok(())
}

/// Refuses a d×d result that cannot fit, with room for one more like it.
fn ensure_scatter(columns: usize) -> Result<()> {
    let advice = "PCA with a count of components needs no matrix of columns by columns";
    ensure(16.0 * (columns as f64).powi(2), advice)
}
