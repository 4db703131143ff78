//! The functions of factor analysis that no trait covers, and rotations.

use pyo3::prelude::*;

use super::arrays::{Array, Out};
use super::generic::derive;
use super::input::Input;
use super::job::run;
use super::record::{Object, State, written};
use crate::models::factor::{FactorAnalysis, FactorOptions, Sample, adequacy_of};
use crate::models::polychoric::polychoric_of;
use crate::models::rotation::rotated;
use crate::sources::Source;
use crate::state::Purpose;

super::exports! { factor_from_covariance factor_variances factor_count adequacy polychoric rotate }

#[pyfunction]
fn factor_from_covariance(
    covariance: Array,
    mean: Array,
    rows: Option<usize>,
    options: Object<'_>,
) -> PyResult<State<'_>> {
    let (py, options) = (options.py(), options.options()?);
    let found = run(py, f64::INFINITY, |cx| {
        FactorAnalysis::of_covariance(cx, covariance.entries(), mean.vector()?, rows, &options)
    })?;
    written(py, found)
}

/// The standardised variance that each factor explains.
#[pyfunction]
fn factor_variances(model: Object) -> PyResult<Out> {
    derive(&model, Purpose::Spectrum, 1.0, |m: &FactorAnalysis, _| m.explained_variance())
        .map(|variances| variances.to_vec().into())
}

/// The number of factors, the eigenvalues that were judged, and their thresholds.
#[pyfunction]
fn factor_count(py: Python, rows: Input) -> PyResult<(usize, Out, Out)> {
    let count = |cx: &_, rows: &dyn Source| Sample::with(cx, rows, |sample| sample.count(cx));
    let found = rows.run(py, (None, f64::INFINITY), count)?;
    Ok((found.count, found.eigenvalues.into(), found.thresholds.into()))
}

/// The Kaiser–Meyer–Olkin measure, overall and by column; Bartlett's statistic, its degrees of
/// freedom and its p-value.
#[pyfunction]
fn adequacy(py: Python, rows: Input, weights: Option<Array>) -> PyResult<(f64, Out, [f64; 3])> {
    let found = rows.run(py, (weights, f64::INFINITY), adequacy_of)?;
    let (each, test) = (found.kmo_per_column.into(), found.sphericity);
    Ok((found.kmo, each, [test.statistic, test.freedom, test.p_value()]))
}

#[pyfunction]
fn polychoric(py: Python, rows: Input, weights: Option<Array>) -> PyResult<Out> {
    rows.run(py, (weights, f64::INFINITY), |cx, rows| {
        Out::narrowed(polychoric_of(cx, rows)?, rows.precision())
    })
}

/// The loadings, the rotation and the correlations, and whether the rotation converged.
#[pyfunction]
fn rotate(py: Python, loadings: Array, options: Object) -> PyResult<(Vec<Out>, bool)> {
    let (entries, FactorOptions { rotation, normalize, .. }) =
        (loadings.entries(), options.options()?);
    let found = run(py, f64::INFINITY, |cx| rotated(cx, entries, rotation, normalize))?;
    let all = [found.loadings, found.rotation, found.correlation]
        .map(|matrix| Out::narrowed(matrix, entries.precision()));
    Ok((all.into_iter().collect::<Result<_, _>>()?, found.converged))
}
