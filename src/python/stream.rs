//! The steps of `IncrementalPCA`.

use pyo3::prelude::*;

use super::arrays::{Array, Out, precision};
use super::job::{run, work};
use super::pca::{State, state};
use super::tables::{Input, Packed, packed};
use crate::models::stream;
use crate::moments::Moments;
use crate::sources::Detail;

/// Adds a batch to a stream that has a scatter matrix.
#[pyfunction]
pub fn stream_absorb(py: Python, seen: Moments, batch: Input) -> PyResult<Packed<Out>> {
    let work = batch.work() + 64.0 * (seen.columns() as f64).powi(2);
    run(py, work, |cx| {
        let added = batch.with_source(None, |table| table.moments(cx, Detail::FULL))?;
        packed(cx, seen.merge(cx, added)?)
    })
}

/// Adds a batch to a stream that has a factor.
#[pyfunction]
pub fn stream_extend(
    py: Python,
    seen: Option<Moments>,
    batch: Array,
) -> PyResult<(Packed<Out>, Out)> {
    run(py, work(batch.cells(), 16), |cx| {
        let (moments, rows) = stream::extend(cx, seen, batch.cells())?;
        Ok((packed(cx, moments)?, rows.into()))
    })
}

#[pyfunction]
pub fn stream_link(a: Moments, b: Moments) -> PyResult<Out> {
    Ok(Out::rows(&[&stream::link(a, b)?]))
}

#[pyfunction]
pub fn stream_complete(py: Python, moments: Moments, factor: Array) -> PyResult<Packed<Out>> {
    run(py, work(factor.cells(), moments.columns()), |cx| {
        packed(cx, stream::complete(cx, moments, factor.cells())?)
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
    near: Option<Array>,
) -> PyResult<State> {
    let work =
        8.0 * moments.columns() as f64 * (moments.columns().min(moments.rows) as f64).powi(2);
    let factor = factor.as_ref().map(Array::cells);
    let near = near.map(|near| near.matrix()).transpose()?;
    let near = near.as_ref().map(|near| near.view());
    let pca =
        run(py, work, |cx| stream::decompose(cx, moments, factor, count, precision(single), near))?;
    state(py, pca)
}

/// `moments` lack their `scatter` matrix, which is read in place.
#[pyfunction]
pub fn stream_decompose_beside(
    py: Python,
    moments: Moments,
    scatter: Array,
    waiting: Array,
    count: usize,
    single: bool,
    near: Option<Array>,
) -> PyResult<Option<State>> {
    let Some(scatter) = scatter.cells().view() else { return Ok(None) };
    let near = near.map(|near| near.matrix()).transpose()?;
    let (near, waiting) = (near.as_ref().map(|near| near.view()), waiting.cells());
    let found = run(py, work(scatter.into(), 200), |cx| {
        stream::decompose_beside(cx, (moments, scatter), waiting, count, precision(single), near)
    })?;
    found.map(|pca| state(py, pca)).transpose()
}
