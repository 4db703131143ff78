//! The steps of `IncrementalPCA`.

use pyo3::prelude::*;

use super::arrays::{Array, Out, precision};
use super::job::{run, work};
use super::pca::{State, state};
use crate::models::stream;
use crate::moments::Moments;

#[pyfunction]
pub fn stream_extend(py: Python, seen: Option<Moments>, batch: Array) -> PyResult<(Moments, Out)> {
    let (moments, rows) =
        run(py, work(batch.cells(), 16), |cx| stream::extend(cx, seen, batch.cells()))?;
    Ok((moments, rows.into()))
}

#[pyfunction]
pub fn stream_link(a: Moments, b: Moments) -> PyResult<Out> {
    Ok(Out::rows(&[&stream::link(a, b)?]))
}

#[pyfunction]
pub fn stream_complete(py: Python, moments: Moments, factor: Array) -> PyResult<Moments> {
    run(py, work(factor.cells(), moments.columns()), |cx| {
        stream::complete(cx, moments, factor.cells())
    })
}

#[pyfunction]
pub fn stream_truncate(py: Python, factor: Array, count: usize) -> PyResult<Out> {
    run(py, f64::INFINITY, |cx| Ok(stream::truncate(cx, factor.cells(), count)?.into()))
}

#[pyfunction]
pub fn stream_decompose(
    py: Python,
    moments: Moments,
    factor: Option<Array>,
    count: usize,
    single: bool,
) -> PyResult<State> {
    let work =
        8.0 * moments.columns() as f64 * (moments.columns().min(moments.rows) as f64).powi(2);
    let factor = factor.as_ref().map(Array::cells);
    let pca = run(py, work, |cx| stream::decompose(cx, moments, factor, count, precision(single)))?;
    state(py, pca)
}
