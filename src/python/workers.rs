//! The passes that a Dask worker runs on its block of a [`super::remote::Remote`] table.

use pyo3::prelude::*;

use super::arrays::{Array, Out, precision};
use super::input::Input;
use super::job::run;
use super::remote::{self, MomentArrays, packed};
use crate::error::require;
use crate::moments::{Moments, Standardizer};
use crate::parallel::Ctx;
use crate::solvers::triangular_factor_of;
use crate::sources::{Detail, Side, Source};

super::exports! { block_moments merge_moments block_pass block_factor }

#[pyfunction]
fn block_moments(
    py: Python,
    block: Input,
    weights: Option<Array>,
    full: bool,
    single: bool,
) -> PyResult<MomentArrays<Out>> {
    let detail = Detail { full, compute: precision(single), ..Detail::COLUMNS };
    let work = if full { block.work_on(Side::Columns) } else { block.work() };
    block.run(py, (weights, work), |cx, block| packed(cx, block.moments(cx, detail)?))
}

#[pyfunction]
fn merge_moments(py: Python, a: Moments, b: Moments) -> PyResult<MomentArrays<Out>> {
    let entries = a.scatter.as_ref().map_or(0, |scatter| scatter.order().pow(2));
    run(py, 8.0 * entries as f64, |cx| packed(cx, a.merge(cx, b)?))
}

/// One method of [`Operator`](crate::sources::Operator), by name, on one block.
#[pyfunction]
fn block_pass(
    py: Python,
    block: Input,
    weights: Option<Array>,
    task: (String, [Array; 4], bool, bool, Option<Array>),
) -> PyResult<Out> {
    let (name, standardizer, by_rows, single, vectors) = task;
    let (side, compute) = (if by_rows { Side::Rows } else { Side::Columns }, precision(single));
    let [unit, mean, mean_low, inverse_scale] = remote::vectors(standardizer)?;
    let standardizer = Standardizer { unit, mean, mean_low, inverse_scale };
    let vectors = vectors.map(|v| v.matrix()).transpose()?;
    let pass = |cx: &Ctx, block: &dyn Source| {
        let (rows, columns) = block.shape();
        require!(
            standardizer.columns() == columns
                && block.weights().is_none_or(|weights| weights.len() == rows)
                && vectors
                    .as_ref()
                    .is_none_or(|vectors| vectors.ncols() == side.orient((rows, columns)).1)
                && rows * columns > 0,
            "a block is {rows} by {columns}, which is not the shape that its Dask array declares"
        );
        let matrix = block.operator(cx, &standardizer, side)?;
        Ok(match (name.as_str(), vectors.as_ref().map(|vectors| vectors.view())) {
            ("normal", Some(vectors)) => matrix.normal(cx, compute, vectors)?.into(),
            ("back_project", Some(vectors)) => matrix.back_project(cx, compute, vectors)?.into(),
            ("remainder", Some(vectors)) => vec![matrix.remainder(cx, vectors)?].into(),
            ("factor", vectors) => matrix.factor(cx, vectors)?.into(),
            _ => matrix.cross(cx, compute)?.into_matrix(cx)?.into(),
        })
    };
    block.run(py, (weights, block.work_on(side)), pass)
}

/// The `R` of the QR decomposition of several blocks' `R` factors, one below another.
#[pyfunction]
fn block_factor(py: Python, stack: Array) -> PyResult<Out> {
    let work = stack.entries().work(2 * stack.entries().columns());
    run(py, work, |cx| triangular_factor_of(cx, stack.entries())).map(Out::from)
}
