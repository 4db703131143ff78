//! Householder reflectors `I − τ·v·vᵀ`, singly and in blocks.

use ndarray::{Array2, ArrayView2};

use super::product::{Gemm, Store};
use super::simd::dot;

/// Finds the reflector that sends `(head, tail)` to `(beta, 0)`, with `v = (1, tail)` on return.
/// Returns `(beta, τ)`.
///
/// Callers scale their matrix to a norm near 1, so a tail whose square underflows is negligible.
#[inline(always)]
pub fn reflector(head: f64, tail: &mut [f64]) -> (f64, f64) {
    let squares = dot(tail, tail);
    if squares < 1e-280 {
        tail.fill(0.0);
        return (head, 0.0);
    }
    let beta = -(head * head + squares).sqrt().copysign(head);
    let factor = (head - beta).recip();
    tail.iter_mut().for_each(|value| *value *= factor);
    (beta, (beta - head) / beta)
}

/// The upper triangular `T` with `H₀·H₁·… = I − Vᵀ·T·V`, for reflectors in the rows of `vectors`.
pub fn block_factor(vectors: ArrayView2<f64>, taus: &[f64]) -> Array2<f64> {
    let count = taus.len();
    let (mut overlaps, mut factor) = (Array2::zeros((count, count)), Array2::zeros((count, count)));
    f64::gemm(overlaps.view_mut(), Store::Replace, vectors, vectors.t());
    for (j, &tau) in taus.iter().enumerate() {
        for i in 0..j {
            let sum: f64 = (i..j).map(|l| factor[[i, l]] * overlaps[[j, l]]).sum();
            factor[[i, j]] = -tau * sum;
        }
        factor[[j, j]] = tau;
    }
    factor
}
