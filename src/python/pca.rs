//! The methods of a PCA that no trait has.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Array, Out};
use super::generic::{derive, map};
use super::input::Input;
use super::job::run;
use super::record::{Object, State, written};
use crate::models::pca::{Pca, PcaOptions};
use crate::models::traits::Statistic;
use crate::state::Purpose;

super::exports! {
    pca_from_covariance pca_truncated pca_loadings pca_spectrum pca_distances pca_residual_lengths
}

/// A statistic is given by its name.
impl FromPyObject<'_, '_> for Statistic {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Self::named(object.extract()?).ok_or_else(|| PyValueError::new_err("no such statistic"))
    }
}

/// The options are given as a dict.
impl FromPyObject<'_, '_> for PcaOptions {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        object.extract::<Object>()?.options()
    }
}

#[pyfunction]
fn pca_from_covariance(
    py: Python,
    covariance: Array,
    mean: Option<Array>,
    rows: Option<usize>,
    options: PcaOptions,
) -> PyResult<State> {
    let (entries, mean) = (covariance.entries(), mean.map(|mean| mean.vector()).transpose()?);
    let fit = |cx: &_| Pca::of_covariance(cx, entries, mean, rows, &options);
    written(py, run(py, entries.work(8 * entries.rows()), fit)?)
}

/// All attributes of the first `count` components of an estimator, or of a dict of public attributes.
#[pyfunction]
fn pca_truncated(model: Object<'_>, count: usize) -> PyResult<State<'_>> {
    written(model.py(), derive(&model, Purpose::Whole, 4.0, |pca: &Pca, _| pca.truncate(count))?)
}

#[pyfunction]
fn pca_loadings(model: Object) -> PyResult<Out> {
    derive(&model, Purpose::Spectrum, 4.0, |pca: &Pca, _| pca.loadings_as_stored()).map(Out::from)
}

/// Each component's standard deviation, its explained variance ratio, and whether it is null.
#[pyfunction]
fn pca_spectrum(model: Object) -> PyResult<(Out, Out, Vec<bool>)> {
    let found = model.read::<Pca>(Purpose::Spectrum)?.deviations;
    let ratios = found.ratios();
    Ok((found.along.into(), ratios.into(), found.null))
}

/// The root of each row's statistic.
#[pyfunction]
fn pca_distances(rows: Input, model: Object, which: Statistic) -> PyResult<Out> {
    map(&rows, &model, Purpose::Monitor, |pca: &Pca, cx, rows| pca.distances(cx, rows, which))
        .map(Out::Column)
}

/// Each row's distance from the components, once its missing values are filled.
#[pyfunction]
fn pca_residual_lengths(rows: Input, model: Object) -> PyResult<Out> {
    map(&rows, &model, Purpose::Monitor, Pca::residual_lengths).map(Out::Column)
}
