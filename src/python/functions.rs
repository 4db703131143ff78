//! Functions that belong to no model, and the one method of `Whitener` that no trait covers.

use pyo3::prelude::*;

use super::arrays::{Array, Out};
use super::generic::derive;
use super::input::Input;
use super::job::run;
use super::record::Object;
use crate::models::whiten::Whitener;
use crate::models::{covariance, eigen, total_least_squares as hyperplane};
use crate::sources::Side;
use crate::spectrum::{self, Count};
use crate::state::Purpose;

super::exports! {
    get_num_threads set_num_threads set_processors check_entries load scatter eigh svd
    singular_values all_variances total_least_squares whitener_matrix column_signatures
}

#[pyfunction]
fn get_num_threads() -> usize {
    crate::num_threads()
}

#[pyfunction]
fn set_num_threads(count: usize) {
    crate::set_num_threads(count);
}

#[pyfunction]
fn set_processors(processors: Vec<usize>) {
    crate::parallel::set_processors(processors);
}

/// Refuses an entry that is not finite, or an index out of range.
#[pyfunction]
fn check_entries(py: Python, rows: Input) -> PyResult<()> {
    rows.map(py, 0, |cx, rows| crate::sources::check_entries(cx, rows))
}

/// A copy of all rows in their precision, if that fits in memory.
#[pyfunction]
fn load(py: Python, rows: Input) -> PyResult<Out> {
    rows.map(py, 0, |cx, rows| crate::sources::load(cx, rows)?.into_copy()).map(Out::Matrix)
}

/// The covariance, or without `ddof` the correlation, in the data's precision.
#[pyfunction]
fn scatter(
    py: Python,
    rows: Input,
    weights: Option<Array>,
    ddof: Option<f64>,
) -> PyResult<(Out, bool)> {
    let job = (weights, rows.work_on(Side::Columns));
    rows.run(py, job, |cx, rows| covariance::scatter(cx, rows, ddof)).map(Out::ranged)
}

/// The eigenvalues in ascending order, the eigenvectors in rows, and whether the solver converged.
#[pyfunction]
fn eigh(py: Python, matrix: Array, count: Option<usize>) -> PyResult<(Out, Out, bool)> {
    let entries = matrix.entries();
    let found =
        run(py, entries.work(8 * entries.rows()), |cx| eigen::eigenpairs(cx, entries, count))?;
    Ok((Out::Vector(found.values, entries.precision()), found.vectors.into(), found.converged))
}

/// `U`, the singular values and `Vᵀ`, all row-major, and whether they converged.
#[pyfunction]
fn svd(py: Python, rows: Input, count: Option<usize>) -> PyResult<(Out, Out, Out, bool)> {
    rows.run(py, (None, 4.0 * rows.work()), |cx, rows| {
        let found = spectrum::svd(cx, rows, count.map_or(Count::All, Count::Fixed))?;
        let left = eigen::transposed(cx, &found.left)?;
        let values = Out::Vector(found.values, rows.precision());
        Ok((left.into(), values, found.right.into(), found.converged))
    })
}

/// The singular values, and whether they converged.
#[pyfunction]
fn singular_values(py: Python, rows: Input, count: Option<usize>) -> PyResult<(Out, bool)> {
    rows.run(py, (None, rows.work()), |cx, rows| {
        let (values, converged) = eigen::singular_values(cx, rows, count)?;
        Ok((Out::Vector(values, rows.precision()), converged))
    })
}

#[pyfunction]
fn all_variances(
    py: Python,
    rows: Input,
    scale: bool,
    with_evidence: bool,
) -> PyResult<(Out, f64, Out)> {
    let (variances, unit, curve) = rows.run(py, (None, rows.work()), |cx, rows| {
        eigen::all_variances(cx, rows, scale, with_evidence)
    })?;
    Ok((variances.into(), unit, curve.into()))
}

#[pyfunction]
fn total_least_squares(py: Python, table: Array) -> PyResult<(Out, f64)> {
    let entries = table.entries();
    let (coefficients, intercept) =
        run(py, entries.work(4 * entries.columns()), |cx| hyperplane::fit(cx, entries))?;
    Ok((Out::Vector(coefficients, entries.precision()), intercept))
}

/// The whitening matrix of a model that stores only its axes.
#[pyfunction]
fn whitener_matrix(model: Object) -> PyResult<Out> {
    derive(&model, Purpose::Transform, f64::INFINITY, |whitener: &Whitener, cx| {
        Out::narrowed(whitener.matrix_of(cx)?, whitener.precision)
    })
}

/// The signature of each column, for the migrations of stored models.
#[pyfunction]
fn column_signatures(matrix: Array) -> PyResult<Out> {
    Ok(crate::state::as_fitted::signatures(matrix.entries())?.into())
}
