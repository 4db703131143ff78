//! Factor analysis of rows with missing values, by alternating the expected covariance of the complete rows
//! with the factors of that covariance. It takes weights, and costs the square of the columns for each row.

use ndarray::{Array1, Array2};

use super::incomplete::{Estimate, Incomplete};
use super::profile::Correlation;
use crate::error::{Error, Result};
use crate::kernels::product;
use crate::parallel::Ctx;
use crate::solvers::Minimum;

/// A factor model in the units of an [`Incomplete`] table.
pub struct Alternated {
    pub estimate: Estimate,
    /// `Λᵀ`, and the noise variances.
    pub loadings: Array2<f64>,
    pub noises: Array1<f64>,
    /// The deviance after each step.
    pub history: Vec<f64>,
    pub converged: bool,
    /// The correlations that the complete rows are expected to have under the model.
    pub expected: Correlation,
}

/// The covariance `Λ·Λᵀ + Ψ`, from `Λᵀ`.
pub fn covariance_of(
    cx: &Ctx,
    loadings: &Array2<f64>,
    noises: &Array1<f64>,
) -> Result<Array2<f64>> {
    let mut covariance = product(cx, loadings.t(), loadings.view())?;
    covariance.diag_mut().scaled_add(1.0, noises);
    Ok(covariance)
}

/// Alternates from `start` until the deviance falls by less than `tolerance`. The `first` step finds the
/// factors of a correlation matrix, and later steps search near those.
pub fn alternate(
    cx: &Ctx,
    table: &Incomplete,
    start: &Estimate,
    (tolerance, most_steps): (f64, usize),
    first: impl FnOnce(&Correlation) -> Result<Minimum<Array2<f64>>>,
) -> Result<Alternated> {
    let expect = |estimate: &Estimate| {
        let (expected, deviance) = table.step(cx, estimate)?.ok_or(Error::NotConverged)?;
        let (mean, (roots, matrix)) = (expected.mean.clone(), expected.standardized());
        Ok::<_, Error>((mean, roots, Correlation::Matrix(matrix), deviance))
    };
    let (mut mean, mut roots, correlation, _) = expect(start)?;
    let (mut minimum, mut history) = (first(&correlation)?, Vec::<f64>::new());
    loop {
        let (loadings, noises) = (minimum.found * &roots, minimum.at.exp() * roots.pow2());
        let estimate = Estimate { mean, covariance: covariance_of(cx, &loadings, &noises)? };
        let (expected, deviance);
        (mean, roots, expected, deviance) = expect(&estimate)?;
        let converged = history.last().is_some_and(|before| before - deviance < tolerance);
        history.push(deviance);
        if converged || history.len() >= most_steps {
            return Ok(Alternated { estimate, loadings, noises, history, converged, expected });
        }
        minimum = expected.search(cx, &(noises / roots.pow2()), loadings.nrows(), most_steps)?;
    }
}
