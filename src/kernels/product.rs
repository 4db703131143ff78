//! General matrix products, cut into tasks by their shape alone.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::gemm::{Update, gemm};
use super::tuning::product::{DEEP, FAST_SIDE, LONGEST_CALL, SMALL_PRODUCT, THIN, WANTED_TASKS};
use crate::error::Result;
use crate::parallel::{Ctx, MOST_TASKS, Split};

/// Combines `a·b` with `out`, in parallel.
#[cfg_attr(feature = "meter", track_caller)]
pub fn product_into(
    cx: &Ctx,
    out: ArrayViewMut2<f64>,
    update: Update,
    a: ArrayView2<f64>,
    b: ArrayView2<f64>,
) -> Result<()> {
    in_halves(cx, out, update, (a, b), 1)
}

/// Halves the longer side of `out`, which is one of `tasks` tiles of the result, while that pays.
#[cfg_attr(feature = "meter", track_caller)]
fn in_halves(
    cx: &Ctx,
    out: ArrayViewMut2<f64>,
    update: Update,
    (a, b): (ArrayView2<f64>, ArrayView2<f64>),
    tasks: usize,
) -> Result<()> {
    let (rows, columns) = out.dim();
    let work = ((rows + THIN) * (columns + THIN)).saturating_mul(a.ncols() + THIN);
    if rows < columns {
        return in_halves(cx, out.reversed_axes(), update, (b.t(), a.t()), tasks);
    }
    let urgent = tasks < WANTED_TASKS || work > LONGEST_CALL;
    let least = if urgent { (columns / 2).clamp(16, FAST_SIDE / 4) } else { FAST_SIDE };
    if work < SMALL_PRODUCT || rows < 2 * least || (tasks >= MOST_TASKS && !urgent) {
        gemm(out, update, a, b);
        return cx.check();
    }
    let half = (rows / 2).next_multiple_of(if rows < FAST_SIDE { 4 } else { 12 });
    let ((top, bottom), (upper, lower)) = (out.split_at(Axis(0), half), a.split_at(Axis(0), half));
    cx.join(
        || in_halves(cx, top, update, (upper, b), 2 * tasks),
        || in_halves(cx, bottom, update, (lower, b), 2 * tasks),
    )
    .map(drop)
}

/// `a·b`.
#[cfg_attr(feature = "meter", track_caller)]
pub fn product(cx: &Ctx, a: ArrayView2<f64>, b: ArrayView2<f64>) -> Result<Array2<f64>> {
    let (rows, columns, depth) = (a.nrows(), b.ncols(), a.ncols());
    let least = if depth > DEEP * rows.max(columns) { 4 * rows.max(columns) } else { depth };
    let split = Split::new(depth, (rows + THIN) * (columns + THIN), least.max(256));
    let part = |range: std::ops::Range<usize>| {
        let mut out = cx.zeros(rows, columns)?;
        let factors = (a.slice(s![.., range.clone()]), b.slice(s![range, ..]));
        in_halves(cx, out.view_mut(), Update::Replace, factors, split.count())?;
        Ok(out)
    };
    cx.reduce(split, part, |a, b| Ok(a + b))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::{assert_close, uniform};

    #[test]
    fn products_that_are_cut_into_tasks_are_whole() {
        for (rows, depth, columns) in [(301, 40, 33), (33, 40, 301), (12, 2500, 11)] {
            let (a, b) = (uniform((rows, depth), 0), uniform((depth, columns), 1));
            assert_close(&product(&Ctx::default(), a.view(), b.view()).unwrap(), &a.dot(&b), 1e-12);
        }
    }
}
