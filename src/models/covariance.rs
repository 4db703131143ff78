//! Covariance and correlation.

use ndarray::{Array2, ArrayView2};

use super::{Element, run_fit};
use crate::error::{Result, require};
use crate::linalg::Floats;
use crate::maps::Ranged;
use crate::parallel::Ctx;
use crate::sources::{Dense, Detail, Source};

/// The covariance of the columns. Weights count rows, and the divisor is their sum less `ddof`.
pub fn covariance<T: Element>(
    rows: ArrayView2<T>,
    ddof: f64,
    weights: Option<&[f64]>,
) -> Result<Array2<T>> {
    require!(ddof >= 0.0, "ddof must be at least 0, not {ddof}");
    run_fit(rows, |cx, rows| scatter(cx, &Dense { weights, ..*rows }, Some(ddof)))?
        .values
        .into_array()
}

/// The correlations of the columns. A constant column is an error.
pub fn correlation<T: Element>(rows: ArrayView2<T>, weights: Option<&[f64]>) -> Result<Array2<T>> {
    run_fit(rows, |cx, rows| scatter(cx, &Dense { weights, ..*rows }, None))?.values.into_array()
}

/// The covariance, or without `ddof` the correlation, in the source's precision.
pub(crate) fn scatter(cx: &Ctx, source: &dyn Source, ddof: Option<f64>) -> Result<Ranged> {
    let mut moments = source.moments(cx, Detail { compute: source.precision(), ..Detail::FULL })?;
    let varying: Vec<_> = moments.squares.iter().map(|&sum| sum > 0.0).collect();
    let matrix = match ddof {
        Some(ddof) => moments.take_covariance(cx, ddof)?,
        None => moments.without_rounding(source.precision()).take_correlation(cx)?,
    };
    let held = |(&variance, varies): (&f64, bool)| !varies || source.precision().holds(variance);
    let in_range = matrix.diag().iter().zip(varying).all(held);
    Ok(Ranged { values: Floats::from(matrix).into_precision(source.precision())?, in_range })
}
