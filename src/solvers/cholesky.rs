//! The inverse of a Cholesky factor, for a matrix that may be singular.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::error::Result;
use crate::kernels::{Update, axpy, dot, product_into, vectorized};
use crate::parallel::{Ctx, steps};

/// For a symmetric `gram = L·Lᵀ`, returns `L⁻¹` and the squared diagonal of `L`.
///
/// A pivot at or below `floor` is reported as 0. Its row of `L⁻¹` removes the earlier rows without
/// rescaling, and later rows ignore it.
pub fn inverse_factor(
    cx: &Ctx,
    gram: ArrayView2<f64>,
    floor: f64,
) -> Result<(Array2<f64>, Vec<f64>)> {
    factor_and_inverse(cx, gram, floor).map(|(_, inverse, pivots)| (inverse, pivots))
}

/// A matrix with `L` in its lower triangle, and then the results of [`inverse_factor`].
pub fn factor_and_inverse(
    cx: &Ctx,
    gram: ArrayView2<f64>,
    floor: f64,
) -> Result<(Array2<f64>, Array2<f64>, Vec<f64>)> {
    const PANEL: usize = 64;
    let order = gram.nrows();
    let (mut factor, mut inverse) = (cx.copy(gram)?, cx.zeros::<f64>(order, order)?);
    let mut pivots = vec![0.0; order];
    for panel in steps(0..order, PANEL) {
        let (start, end) = (panel.start, panel.end);
        let (left, right) = factor.slice_mut(s![start.., ..end]).split_at(Axis(1), start);
        let head = left.slice(s![..panel.len(), ..]);
        product_into(cx, right, Update::Subtract, left.view(), head.t())?;
        let (above, below) = inverse.slice_mut(s![..end, ..start]).split_at(Axis(0), start);
        product_into(cx, below, Update::Subtract, head, above.view())?;
        let (mut corner, mut below) =
            factor.slice_mut(s![start.., start..end]).split_at(Axis(0), panel.len());
        for i in 0..panel.len() {
            let (earlier, mut rest) = corner.view_mut().split_at(Axis(0), i);
            substitute(earlier.view(), &pivots[start..], rest.slice_mut(s![..1, ..]));
            let row = rest.row_mut(0).into_slice().expect("row-major");
            let pivot = row[i] - dot(&row[..i], &row[..i]);
            (pivots[start + i], row[i]) =
                if pivot > floor { (pivot, pivot.sqrt()) } else { (0.0, 1.0) };
            inverse[[start + i, start + i]] = 1.0;
        }
        let (corner, mut rows) = (corner.view(), inverse.slice_mut(s![start..end, ..end]));
        let finish_factor = || {
            cx.each(below.axis_chunks_iter_mut(Axis(0), PANEL / 2), |rows| {
                substitute(corner, &pivots[start..], rows);
                Ok(())
            })
        };
        let mut finish_inverse = || {
            cx.each(rows.axis_chunks_iter_mut(Axis(1), 2 * PANEL), |columns| {
                solve_lower(corner, columns);
                Ok(())
            })
        };
        if order <= PANEL {
            finish_inverse()?;
        } else {
            cx.join(finish_factor, finish_inverse)?;
        }
        cx.check()?;
    }
    Ok((factor, inverse, pivots))
}

/// Replaces the start of each of `rows` with its entries of `L`, given the rows of `L` in `corner`.
/// A column whose pivot is 0 gets zeros.
fn substitute(corner: ArrayView2<f64>, pivots: &[f64], mut rows: ArrayViewMut2<f64>) {
    vectorized(
        #[inline(always)]
        || {
            for (j, other) in corner.outer_iter().enumerate() {
                let other = other.to_slice().expect("row-major");
                for row in rows.outer_iter_mut() {
                    let row = row.into_slice().expect("row-major");
                    let rest = row[j] - dot(&row[..j], &other[..j]);
                    row[j] = if pivots[j] > 0.0 { rest / other[j] } else { 0.0 };
                }
            }
        },
    );
}

/// `right ← lower⁻¹·right`, by forward substitution.
fn solve_lower(lower: ArrayView2<f64>, mut right: ArrayViewMut2<f64>) {
    let mut rows: Vec<_> = right.outer_iter_mut().map(|r| r.into_slice().expect("a row")).collect();
    vectorized(
        #[inline(always)]
        || {
            for i in 0..rows.len() {
                let (row, earlier) = rows[..=i].split_last_mut().expect("not empty");
                for (other, &factor) in earlier.iter().zip(lower.row(i)) {
                    axpy(row, -factor, other);
                }
                let diagonal = lower[[i, i]];
                row.iter_mut().for_each(|value| *value /= diagonal);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::*;

    #[test]
    fn the_inverse_factor_whitens_across_panels() {
        let gram = random_symmetric::<f64>(70, 0) + Array2::<f64>::eye(70) * 20.0;
        let (inverse, pivots) = inverse_factor(&Ctx::default(), gram.view(), 0.0).unwrap();
        assert_eq!(inverse, lower(&inverse));
        assert_close(&inverse.dot(&gram).dot(&inverse.t()), &Array2::eye(70), 1e-14);
        assert_relative(&pivots, &inverse.diag().powi(-2).to_vec(), 1e-14);
    }

    #[test]
    fn a_dependent_row_has_no_pivot_and_later_rows_ignore_it() {
        let rows = ndarray::array![[2.0, 0.0], [4.0, 0.0], [2.0, 4.0]];
        let (inverse, pivots) =
            inverse_factor(&Ctx::default(), rows.dot(&rows.t()).view(), 1e-12).unwrap();
        assert_eq!(pivots, [4.0, 0.0, 16.0]);
        assert_eq!(inverse.dot(&rows), ndarray::array![[1.0, 0.0], [0.0, 0.0], [0.0, 1.0]]);
    }
}
