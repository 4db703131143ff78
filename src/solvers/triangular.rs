//! Triangular inverses, and symmetric systems solved through them.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::cholesky::inverse_factor;
use super::eigh::eigh;
use crate::error::Result;
use crate::kernels::product::product;
use crate::kernels::simd::{axpy, vectorized};
use crate::parallel::{Ctx, steps};
use crate::real::largest;

/// Negates the rows whose diagonal entry is negative, which makes a QR factor unique.
pub fn make_diagonal_positive(mut factor: ArrayViewMut2<f64>) {
    for (i, mut row) in factor.outer_iter_mut().enumerate() {
        if row[i] < 0.0 {
            row.mapv_inplace(|value| 0.0 - value);
        }
    }
}

/// The inverse of an upper triangular, row-major matrix.
pub fn invert_upper(cx: &Ctx, upper: &Array2<f64>) -> Result<Array2<f64>> {
    const ROWS: usize = 16;
    let order = upper.nrows();
    let (upper, mut inverse) =
        (upper.as_slice().expect("row-major"), cx.zeros::<f64>(order, order)?);
    let parts = steps(0..order, ROWS).zip(inverse.axis_chunks_iter_mut(Axis(0), ROWS));
    cx.each(parts, |(rows, out)| {
        let out = out.into_slice().expect("row-major");
        vectorized(
            #[inline(always)]
            || {
                for j in rows.start..order {
                    let line = &upper[j * order..][j..order];
                    for (i, out) in rows.clone().zip(out.chunks_exact_mut(order)) {
                        let value = (out[j] + f64::from(i == j)) / line[0];
                        out[j] = value;
                        axpy(&mut out[j + 1..], -value, &line[1..]);
                    }
                }
            },
        );
        Ok(())
    })?;
    Ok(inverse)
}

/// `matrix⁻¹·right`: by Cholesky if `matrix` is positive definite, and else by its pseudo-inverse.
pub fn solve_symmetric(
    cx: &Ctx,
    matrix: Array2<f64>,
    right: ArrayView2<f64>,
) -> Result<Array2<f64>> {
    let noise = matrix.nrows() as f64 * f64::EPSILON;
    let (inverse, pivots) = inverse_factor(cx, matrix.view(), noise * largest(matrix.diag()))?;
    if pivots.iter().all(|&pivot| pivot > 0.0) {
        return product(cx, inverse.t(), product(cx, inverse.view(), right)?.view());
    }
    let pairs = eigh(cx, matrix, &|all| all.len())?;
    let (mut parts, floor) =
        (product(cx, pairs.vectors.view(), right)?, noise * largest(&pairs.values));
    for (mut row, value) in parts.outer_iter_mut().zip(&pairs.values) {
        row *= if value.abs() > floor { value.recip() } else { 0.0 };
    }
    product(cx, pairs.vectors.t(), parts.view())
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::kernels::testing::*;

    #[test]
    fn only_rows_with_a_negative_diagonal_are_negated() {
        let mut factor = array![[-1.0, 2.0, 0.0], [0.0, 3.0, -4.0], [0.0, 0.0, -5.0]];
        make_diagonal_positive(factor.view_mut());
        assert_eq!(factor, array![[1.0, -2.0, 0.0], [0.0, 3.0, -4.0], [0.0, 0.0, 5.0]]);
        assert!(factor[[2, 0]].is_sign_positive());
    }

    #[test]
    fn a_triangle_times_its_inverse_is_the_identity() {
        for order in [1, 16, 35] {
            let entries = uniform::<f64>((order, order), 0) + Array2::<f64>::eye(order) * 4.0;
            let upper = lower(&entries).t().as_standard_layout().into_owned();
            on_each_instruction_set(|_| {
                let inverse = invert_upper(&Ctx::default(), &upper).unwrap();
                assert_close(&inverse.dot(&upper), &Array2::eye(order), 1e-14);
            });
        }
    }

    #[test]
    fn definite_indefinite_and_singular_systems_get_the_pseudo_inverse() {
        let right = uniform::<f64>((5, 2), 0);
        for values in [&[4.0, 3.0, 2.0, 1.0, 0.5][..], &[4.0, -3.0, 2.0, 1.0, -0.5], &[4.0, 2.0]] {
            let inverses: Vec<_> = values.iter().map(|value| 1.0 / value).collect();
            let found = solve_symmetric(&Ctx::default(), with_eigenvalues(5, values), right.view());
            assert_close(&found.unwrap(), &with_eigenvalues(5, &inverses).dot(&right), 1e-13);
        }
    }
}
