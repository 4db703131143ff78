//! Passes over the columns of one Lanczos block. Each does several steps, so that it forks once.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::error::Result;
use crate::kernels::tuning::product::DOT_DEPTH;
use crate::kernels::{Lookahead, add_dots};
use crate::parallel::{Ctx, Split, steps};
use crate::solvers::inverse_factor;

/// The fewest columns in a task. Shorter dot products would spend their time on the final sums.
const LEAST_COLUMNS: usize = 88;
/// The longest rows that are fetched by software.
const SHORT_ROW: usize = 256;
/// With pivots above this, one step of Cholesky QR leaves cosines that a second step removes whole.
const LEAST_PIVOT: f64 = 1e-10;
/// A squared length under this may have lost digits to underflow.
const LEAST_SQUARE: f64 = 1e-280;

/// Takes some columns, and the block's entries in them.
type Pass<'a> = &'a (dyn Fn(Range<usize>, ArrayViewMut2<f64>) -> Array2<f64> + Sync);

/// The sum of `pass` over parts of the block's columns, where it multiplies the block by `rows` rows.
#[cfg_attr(feature = "meter", track_caller)]
pub fn sum_by_columns(
    cx: &Ctx,
    block: ArrayViewMut2<f64>,
    rows: usize,
    pass: Pass,
) -> Result<Array2<f64>> {
    let size = Split::new(block.ncols(), 3 * block.nrows() * rows, LEAST_COLUMNS).aligned(8).size;
    in_halves(cx, (0, block), size, pass)
}

#[cfg_attr(feature = "meter", track_caller)]
fn in_halves(
    cx: &Ctx,
    (first, block): (usize, ArrayViewMut2<f64>),
    size: usize,
    pass: Pass,
) -> Result<Array2<f64>> {
    if block.ncols() <= size {
        return Ok(pass(first..first + block.ncols(), block));
    }
    let half = block.ncols().div_ceil(size) / 2 * size;
    let (left, right) = block.split_at(Axis(1), half);
    let (left, right) = cx.join(
        || in_halves(cx, (first, left), size, pass),
        || in_halves(cx, (first + half, right), size, pass),
    )?;
    Ok(left + right)
}

/// Returns `rows`, and prefetches them if they are too short for the hardware prefetcher.
pub fn fetched(rows: ArrayView2<f64>) -> ArrayView2<f64> {
    if rows.ncols() <= SHORT_ROW {
        Lookahead::over(rows.into()).fetch(usize::MAX);
    }
    rows
}

/// The products of each row of `block` with each row of `others`, which stand one below another.
pub fn dots(block: ArrayView2<f64>, others: &[ArrayView2<f64>]) -> Array2<f64> {
    let mut out = Array2::zeros((block.nrows(), others.iter().map(ArrayView2::nrows).sum()));
    let mut first = 0;
    for other in others {
        for part in steps(0..block.ncols(), DOT_DEPTH) {
            let out = out.slice_mut(s![.., first..first + other.nrows()]);
            add_dots(block.slice(s![.., part.clone()]), other.slice(s![.., part]), out);
        }
        first += other.nrows();
    }
    out
}

/// The lower triangular matrix that makes rows with this Gram matrix orthonormal. `None` if a row is
/// empty, or nearly depends on those before it.
pub fn orthonormalizing_map(cx: &Ctx, mut gram: Array2<f64>) -> Result<Option<Array2<f64>>> {
    if !gram.diag().iter().all(|square| (LEAST_SQUARE..f64::INFINITY).contains(square)) {
        return Ok(None);
    }
    let norms = gram.diag().mapv(f64::sqrt);
    gram.indexed_iter_mut().for_each(|((i, j), entry)| *entry /= norms[i] * norms[j]);
    let (inverse, pivots) = inverse_factor(cx, gram.view(), LEAST_PIVOT)?;
    Ok(pivots.iter().all(|&pivot| pivot > 0.0).then(|| inverse / norms))
}
