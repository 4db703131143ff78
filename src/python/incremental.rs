//! `IncrementalPCA`. Each step returns the attributes of a new stream, which share the arrays that
//! the step left alone.

use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out};
use super::input::Input;
use super::job::run;
use super::record::{Object, State, written};
use crate::models::incremental::Stream;
use crate::state::Purpose;

super::exports! { stream_extend stream_merge stream_decompose stream_condense stream_variances }

fn stream<'a>(model: &'a Object) -> PyResult<Stream<'a>> {
    Ok(model.read::<Stream>(Purpose::Whole)?.checked()?)
}

/// `before` is the stream so far, or else the number of columns of a new one.
fn begun<'a>(before: &'a Object) -> PyResult<Stream<'a>> {
    match before.object.is_instance_of::<pyo3::types::PyInt>() {
        true => before.object.extract().map(Stream::empty),
        false => stream(before),
    }
}

#[pyfunction]
fn stream_extend<'py>(
    batch: Input,
    weights: Option<Array>,
    before: Object<'py>,
    options: Object,
) -> PyResult<Dict<'py>> {
    let (py, seen, options) = (before.py(), begun(&before)?, options.options()?);
    let work = batch.work_by(|(rows, _)| seen.work_to_add(rows, weights.is_some(), &options));
    let stream = batch.run(py, (weights, work), |cx, rows| seen.extended(cx, rows, &options))?;
    Ok(written(py, stream)?.0)
}

#[pyfunction]
fn stream_merge<'py>(newer: Object, before: Object<'py>, options: Object) -> PyResult<Dict<'py>> {
    let (py, seen, newer, options) =
        (before.py(), begun(&before)?, stream(&newer)?, options.options()?);
    let work = seen.work() + newer.work();
    Ok(written(py, run(py, work, |cx| seen.followed_by(cx, newer, &options))?)?.0)
}

/// The stream's state after the decomposition, which the next one starts from, and its PCA.
#[pyfunction]
fn stream_decompose<'py>(model: Object<'py>, options: Object) -> PyResult<(Dict<'py>, State<'py>)> {
    let (py, seen, options) = (model.py(), stream(&model)?, options.options()?);
    let (seen, pca) = run(py, seen.work(), |cx| seen.decomposed(cx, &options))?;
    Ok((written(py, seen)?.0, written(py, pca)?))
}

#[pyfunction]
fn stream_condense(model: Object) -> PyResult<Dict> {
    let (py, seen) = (model.py(), stream(&model)?);
    Ok(written(py, run(py, seen.work(), |cx| seen.condensed(cx))?)?.0)
}

#[pyfunction]
fn stream_variances(model: Object) -> PyResult<Out> {
    let seen = stream(&model)?;
    let work = 16.0 * (seen.columns() as f64).powi(2);
    Ok(Out::Vector(run(model.py(), work, |cx| seen.variances(cx))?, seen.precision))
}
