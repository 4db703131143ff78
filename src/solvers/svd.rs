//! Singular values and right vectors of a square factor, to `eps·s[0]`.
//!
//! `eigh(AᵀA)` resolves the upper part of the spectrum only. That part is kept, `A` is projected on
//! the remaining vectors, and the step repeats.

use ndarray::{Array2, ArrayView2, s};

use super::eigh::{Pairs, eigh};
use super::orthonormal::orthonormalize;
use crate::error::Result;
use crate::kernels::cross::cross_of;
use crate::kernels::product::product;
use crate::memory::copy;
use crate::parallel::Ctx;
use crate::real::{Precision, largest, unit_for};

/// An eigenvector of `AᵀA` whose value is this fraction of the largest leaks about
/// `eps·s[0]/√SETTLED` of `A` into the vectors below it, well under the guaranteed `1e-13·s[0]`.
pub const SETTLED: f64 = 1e-3;
/// Squared singular values under this fraction of the largest are rounding noise.
pub const NOISE: f64 = 1e-30;

/// The squared singular values in descending order, with right singular vectors.
pub fn squared_svd(cx: &Ctx, mut matrix: Array2<f64>) -> Result<Pairs> {
    let order = matrix.ncols();
    let mut found = Pairs { values: Vec::with_capacity(order), vectors: cx.zeros(order, order)? };
    while found.values.len() < order {
        let done = found.values.len();
        let level = eigh(cx, cross_of::<f64>(cx, matrix.view().into())?, &|all| all.len())?;
        let top = level.values[0];
        let count = if top <= NOISE * found.values.first().unwrap_or(&0.0) {
            order - done
        } else {
            level.values.partition_point(|&value| value >= SETTLED * top).max(1)
        };
        found.values.extend(level.values[..count].iter().map(|value| value.max(0.0)));
        matrix = product(cx, matrix.view(), level.vectors.slice(s![count.., ..]).t())?;
        let mut rest = found.vectors.slice_mut(s![done.., ..]);
        let rotated =
            if done == 0 { level.vectors } else { product(cx, level.vectors.view(), rest.view())? };
        rest.assign(&rotated);
    }
    found.enforce_order();
    Ok(found)
}

/// The orthogonal matrix nearest to a square one: `U·Vᵀ` of its SVD.
pub fn nearest_orthogonal(cx: &Ctx, matrix: ArrayView2<f64>) -> Result<Array2<f64>> {
    let matrix = copy(matrix)? * unit_for(largest(matrix), Precision::Double);
    let right = squared_svd(cx, copy(matrix.view())?)?.vectors;
    let mut left = product(cx, right.view(), matrix.t())?;
    orthonormalize(cx, left.view_mut(), 0)?;
    product(cx, left.t(), right.view())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::*;

    #[test]
    fn singular_values_are_resolved_far_below_the_root_of_rounding() {
        for (order, values) in
            [(14, geometric(13, 0.1)), (36, geometric(35, 0.45)), (6, vec![1.0; 2])]
        {
            let matrix = with_singular_values((order, order), &values);
            let found = squared_svd(&Ctx::default(), matrix.clone()).unwrap();
            let expected = [values.clone(), vec![0.0; order - values.len()]].concat();
            assert_values(
                &found.values.iter().map(|x| x.sqrt()).collect::<Vec<_>>(),
                &expected,
                2e-14,
            );
            assert_orthonormal(&found.vectors, 2e-14);
            let lengths = plain_cross(&matrix.dot(&found.vectors.t())).diag().sqrt();
            assert_values(&lengths.to_vec(), &expected, 2e-14);
        }
    }

    #[test]
    fn a_zero_matrix_has_orthonormal_vectors() {
        let found = squared_svd(&Ctx::default(), Array2::zeros((5, 5))).unwrap();
        assert_eq!(found.values, [0.0; 5]);
        assert_orthonormal(&found.vectors, 1e-15);
    }

    #[test]
    fn the_nearest_orthogonal_matrix_is_the_polar_factor_at_any_scale() {
        let rotation = orthonormal_rows(6, 6).slice_move(s![..;-1, ..]);
        let stretch = plain_cross(&uniform::<f64>((12, 6), 0));
        for scale in [1e-200, 1.0, 1e200] {
            let found =
                nearest_orthogonal(&Ctx::default(), (rotation.dot(&stretch) * scale).view());
            assert_close(&found.unwrap(), &rotation, 1e-13);
        }
    }
}
