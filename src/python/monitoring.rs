//! The passes over rows that diagnostics need: held-out distances, residual variances, correlations
//! with scores, and checks of the input.

use pyo3::prelude::*;

use super::arrays::{Array, Out};
use super::input::Input;
use super::record::Object;
use crate::models::covariance;
use crate::models::pca::{Pca, PcaOptions};
use crate::state::Purpose;

super::exports! { correlations_with has_missing pca_held_out check_weights pca_residual_variances }

#[pyfunction]
fn has_missing(py: Python, rows: Input, marker: f64) -> PyResult<bool> {
    let marker = Some(marker).filter(|marker| !marker.is_nan());
    rows.run(py, (None, rows.work()), |cx, rows| PcaOptions::finds_missing(cx, rows, marker))
}

#[pyfunction]
fn check_weights(weights: Array, rows: usize) -> PyResult<()> {
    Ok(crate::sources::check_weights(Some(&weights.vector()?), rows)?)
}

/// The distances of each row, and the mean and the standard deviations of the fit of all rows.
#[pyfunction]
fn pca_held_out(
    py: Python,
    rows: Input,
    weights: Option<Array>,
    options: PcaOptions,
    folds: Array,
    count: usize,
) -> PyResult<Option<[Out; 3]>> {
    let folds = crate::memory::collect(folds.vector()?.into_iter().map(|fold| fold as usize))?;
    let job = (weights, 4.0 * rows.work());
    Ok(rows.run(py, job, |cx, rows| options.held_out(cx, rows, &folds, count))?.map(|found| {
        let [mean, _] = found.whole.mean;
        [found.distances.into(), mean.into(), found.whole.deviations.along.into()]
    }))
}

/// `fit` is the number of training rows, and whether the fit was inexact.
#[pyfunction]
fn pca_residual_variances(
    rows: Input,
    weights: Option<Array>,
    model: Object,
    options: PcaOptions,
    fit: (usize, bool),
) -> PyResult<Out> {
    let mut pca: Pca = model.read(Purpose::Monitor)?;
    pca.deviations = model.read::<Pca>(Purpose::Spectrum)?.deviations;
    let (py, job) = (model.py(), (weights, rows.work()));
    rows.run(py, job, |cx, rows| pca.residual_variances(cx, rows, &options, fit)).map(Out::from)
}

#[pyfunction]
fn correlations_with(
    py: Python,
    rows: Input,
    scores: Array,
    marker: f64,
    pairwise: bool,
) -> PyResult<Out> {
    let missing_values = (Some(marker).filter(|marker| !marker.is_nan()), pairwise);
    rows.run(py, (None, rows.work()), |cx, rows| {
        covariance::correlations_with(cx, rows, scores.entries(), missing_values).map(Out::from)
    })
}
