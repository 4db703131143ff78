//! Householder reflectors `I − τ·v·vᵀ`, singly and in blocks.

use ndarray::{Array2, ArrayView2};

use super::product::Store;
use super::simd::{Float, dot};
use crate::real::ByPrecision;

/// Callers scale their matrix to a norm near 1, so a tail whose square nears underflow is negligible.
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
    T::gemm(overlaps.view_mut(), Store::Replace, vectors, vectors.t());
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
