//! Covariance and correlation.

use crate::error::Result;
use crate::linalg::Floats;
use crate::parallel::Ctx;
use crate::sources::{Detail, Source};

/// The covariance, or without `ddof` the correlation, in the table's precision; and whether
/// every variance is within its range.
pub fn covariance(cx: &Ctx, source: &dyn Source, ddof: Option<f64>) -> Result<(Floats, bool)> {
    let mut moments = source.moments(cx, Detail { compute: source.precision(), ..Detail::FULL })?;
    let varying: Vec<_> = moments.squares.iter().map(|&sum| sum > 0.0).collect();
    let matrix = match ddof {
        Some(ddof) => moments.take_covariance(cx, ddof)?,
        None => moments.without_rounding(source.precision()).take_correlation(cx)?,
    };
    let held = |(&variance, varies): (&f64, bool)| !varies || source.precision().holds(variance);
    let in_range = matrix.diag().iter().zip(varying).all(held);
    Ok((Floats::from(matrix).into_precision(source.precision())?, in_range))
}
