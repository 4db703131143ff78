//! The squared prediction error (SPE) that a fraction [`KEPT`] of clean rows stays within.
//!
//! An SPE is a weighted sum of χ²(1) variables, which is close to `a + b·(1 + s·z)³` for a standard
//! Gaussian `z` (Pearson, 1959; Wilson and Hilferty, 1931). The skew `s` comes from the residuals, and
//! `a` and `b` from the quartiles, which outliers cannot move far.

use ndarray::{Array1, ArrayView2};

use super::univariate::{KEPT_DEVIATIONS, median_and_deviation};
use crate::error::Result;
use crate::kernels::product;
use crate::memory::collect;
use crate::parallel::Ctx;

/// The standard Gaussian's upper quartile.
const QUARTILE: f64 = 0.674_489_750_196_082;
/// The skew of χ²(1), which no sum of squares of Gaussians exceeds.
const MOST_SKEW: f64 = 0.606;
/// A smaller skew changes nothing, and the formulas divide by it.
const LEAST_SKEW: f64 = 1e-4;
/// A row beyond this many standard deviations of `z` is left out of the quartiles.
const CLEAR_OUTLIER: f64 = 4.0;
/// Quartiles of `n` values are uncertain, so `z` is raised by this over `n`. It is fitted to simulations.
const UNCERTAINTY: f64 = 9.0;

/// The skew `s` of the SPE of rows with these residuals. Products of distinct rows give the sums of the
/// residual variances' squares and cubes without bias, on wide data too.
pub fn skew(cx: &Ctx, residuals: ArrayView2<f64>) -> Result<f64> {
    let (n, mut gram) = (residuals.nrows() as f64, product(cx, residuals, residuals.t())?);
    gram /= gram.diag().sum().max(f64::MIN_POSITIVE);
    gram.diag_mut().fill(0.0);
    let squares = gram.pow2().sum() / (n * (n - 1.0));
    let cubes =
        (product(cx, gram.view(), gram.view())? * &gram).sum() / (n * (n - 1.0) * (n - 2.0));
    let variance = 2.0 / 9.0 * (cubes / squares.powf(1.5)).clamp(0.0, 1.0).powi(2);
    Ok(if variance.is_nan() { 0.0 } else { variance.sqrt() / (1.0 - variance) })
}

/// The cutoff for these values, whose skew is at least `least_skew`.
pub fn spe_cutoff(spe: &Array1<f64>, least_skew: f64) -> Result<f64> {
    let (root, spread) = median_and_deviation(&mut collect(spe.iter().map(|spe| spe.cbrt()))?);
    let skew = (spread / root).max(least_skew).clamp(LEAST_SKEW, MOST_SKEW);
    let curve = |z: f64| (1.0 + skew * z).powi(3);
    let beyond = |z: f64, [low, middle, high]: [f64; 3]| {
        middle + (high - low) * (curve(z) - 1.0) / (curve(QUARTILE) - curve(-QUARTILE))
    };
    let far =
        beyond(CLEAR_OUTLIER, [-QUARTILE, 0.0, QUARTILE].map(|z| (root + z * spread).powi(3)));
    let mut near = collect(spe.iter().copied())?;
    near.sort_unstable_by(f64::total_cmp);
    near.truncate(near.partition_point(|&spe| spe <= far).max(near.len() / 2 + 1));
    let quartiles = [0.25, 0.5, 0.75].map(|level| {
        let place = (level * (near.len() + 1) as f64 - 1.0).clamp(0.0, (near.len() - 1) as f64);
        let (below, above) = (near[place as usize], near[place.ceil() as usize]);
        below + place.fract() * (above - below)
    });
    Ok(beyond(KEPT_DEVIATIONS + UNCERTAINTY / near.len() as f64, quartiles))
}
