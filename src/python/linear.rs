//! Linear maps, distances, and the two factorisations.

use pyo3::prelude::*;

use super::arrays::{Array, Out};
use super::job::{run, work};
use super::tables::{Input, sparse};
use crate::error::Error;
use crate::sources::Dense;
use crate::spectrum::Count;

/// `standardizer(source)·axesᵀ + offset`.
#[pyfunction]
#[pyo3(signature = (source, standardizer, axes, offset=None))]
pub fn project(
    py: Python,
    source: Input,
    standardizer: Array,
    axes: Array,
    offset: Option<Array>,
) -> PyResult<Out> {
    let (standardizer, offset) =
        (standardizer.standardizer()?, offset.map(|offset| offset.vector()).transpose()?);
    if let Input::Dense(array) = &source {
        let (cells, axes) = (array.cells(), axes.cells());
        let work = work(cells, axes.rows()) + 8.0 * cells.rows() as f64 * axes.rows() as f64;
        return run(py, work, |cx| {
            Ok(crate::sources::project(cx, cells, &standardizer, axes, offset.as_deref())?.into())
        });
    }
    run(py, f64::INFINITY, |cx| match (&source, offset) {
        (Input::Sparse(parts, _), None) => {
            Ok(sparse(parts)?.project(cx, &standardizer, axes.cells())?.into())
        }
        _ => Err(Error::Invalid(
            "only dense rows, or sparse ones with no offset, are projected".into(),
        )),
    })
}

#[pyfunction]
pub fn distances(
    py: Python,
    rows: Array,
    standardizer: Array,
    axes: Array,
    factors: Array,
    outside: bool,
) -> PyResult<(Out, Out)> {
    run(py, work(rows.cells(), 2 * axes.cells().rows()), |cx| {
        let (standardizer, axes, factors) =
            (standardizer.standardizer()?, axes.matrix()?, factors.vector()?);
        let found = crate::sources::distances(
            cx,
            rows.cells(),
            &standardizer,
            (axes.view(), &factors),
            outside,
        )?;
        Ok((found.within.into(), found.outside.into()))
    })
}

/// Values, rising, vectors in rows, and whether they converged.
#[pyfunction]
pub fn eigh(py: Python, matrix: Array, count: Option<usize>) -> PyResult<(Out, Out, bool)> {
    let cells = matrix.cells();
    run(py, work(cells, 8 * cells.rows()), |cx| {
        let found = crate::models::eigen::eigh(cx, cells, count)?;
        Ok((Out::Vector(found.values, cells.precision()), found.vectors.into(), found.converged))
    })
}

/// Both sets of vectors are in rows.
#[pyfunction]
pub fn svd(py: Python, matrix: Array, count: Option<usize>) -> PyResult<(Out, Out, Out, bool)> {
    let cells = matrix.cells();
    run(py, work(cells, 8 * cells.rows().min(cells.columns())), |cx| {
        let found =
            crate::spectrum::svd(cx, &Dense::from(cells), count.map_or(Count::All, Count::Fixed))?;
        Ok((
            found.left.into(),
            Out::Vector(found.values, cells.precision()),
            found.right.into(),
            found.converged,
        ))
    })
}
