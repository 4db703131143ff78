//! Householder reflectors `I − τ·v·vᵀ`, singly and in blocks.

use ndarray::{Array2, ArrayView2};

use crate::kernels::gemm::{Update, gemm};
use crate::kernels::simd::{Float, dot};
use crate::real::ByPrecision;

/// Callers scale their matrix to a norm near 1, so a tail whose square nears underflow is
/// negligible.
const NEGLIGIBLE_TAIL: ByPrecision = ByPrecision { single: 1e-28, double: 1e-280 };

/// Finds the reflector that sends `(head, tail)` to `(beta, 0)`, with `v = (1, tail)` on return.
/// Returns `(beta, τ)`.
#[inline(always)]
pub fn reflector<T: Float>(head: T, tail: &mut [T]) -> (T, T) {
    let squares = dot(tail, tail);
    if squares.wide() < NEGLIGIBLE_TAIL.at(T::PRECISION) {
        tail.fill(T::zero());
        return (head, T::zero());
    }
    let beta = -(head * head + squares).sqrt().copysign(head);
    let factor = (head - beta).recip();
    tail.iter_mut().for_each(|value| *value *= factor);
    (beta, (beta - head) / beta)
}

/// The upper triangular `T` with `H₀·H₁·… = I − Vᵀ·T·V`, for reflectors in the rows of `vectors`.
pub fn block_factor<T: Float>(vectors: ArrayView2<T>, taus: &[T]) -> Array2<T> {
    let count = taus.len();
    let (mut overlaps, mut factor) = (Array2::zeros((count, count)), Array2::zeros((count, count)));
    gemm(overlaps.view_mut(), Update::Replace, vectors, vectors.t());
    for (j, &tau) in taus.iter().enumerate() {
        let overlaps = overlaps.row(j).to_slice().expect("row-major");
        for i in 0..j {
            let row = factor.row_mut(i).into_slice().expect("row-major");
            row[j] = -tau * dot(&row[i..j], &overlaps[i..j]);
        }
        factor[[j, j]] = tau;
    }
    factor
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, s};

    use super::*;
    use crate::kernels::testing::{assert_close, uniform};

    #[test]
    fn a_reflector_clears_the_tail_without_cancelling() {
        for (head, sign) in [(3.0, -1.0), (-3.0, 1.0)] {
            let (x, mut v) = (ndarray::arr1(&[head, 4.0, -12.0]), [1.0, 4.0, -12.0]);
            let ((beta, tau), v) = (reflector(head, &mut v[1..]), Array1::from(v.to_vec()));
            assert_eq!(beta, sign * 13.0);
            assert_close(&(&x - &v * (tau * v.dot(&x))), &ndarray::arr1(&[beta, 0.0, 0.0]), 1e-14);
        }
    }

    #[test]
    fn a_tail_that_would_underflow_is_dropped() {
        let (mut single, mut double) = ([1e-20f32], [1e-160f64]);
        assert_eq!((reflector(0.0, &mut single), single), ((0.0, 0.0), [0.0]));
        assert_eq!((reflector(0.0, &mut double), double), ((0.0, 0.0), [0.0]));
    }

    #[test]
    fn a_block_is_the_product_of_its_reflectors() {
        let (vectors, taus) = (uniform::<f64>((4, 7), 0), [0.5, 0.0, 1.2, 0.8]);
        let expected = (0..4).fold(Array2::eye(7), |product: Array2<f64>, j| {
            let v: ArrayView2<f64> = vectors.slice(s![j..=j, ..]);
            product.dot(&(Array2::<f64>::eye(7) - v.t().dot(&v) * taus[j]))
        });
        let removed = vectors.t().dot(&block_factor(vectors.view(), &taus)).dot(&vectors);
        assert_close(&(Array2::<f64>::eye(7) - removed), &expected, 1e-14);
    }
}
