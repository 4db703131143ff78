//! The methods of `Gaussian` that no trait covers.

use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, precision};
use super::generic::{derive, map};
use super::input::Input;
use super::job::run;
use super::record::{Object, written};
use crate::models::gaussian::Gaussian;
use crate::state::Purpose;

super::exports! { gaussian_from gaussian_part gaussian_distances gaussian_sample }

#[pyfunction]
fn gaussian_from(
    py: Python,
    covariance: Array,
    mean: Array,
    single: bool,
    allow_singular: bool,
) -> PyResult<Dict> {
    let entries = covariance.entries();
    let found = run(py, entries.work(8 * entries.rows()), |cx| {
        Gaussian::of_covariance(cx, mean.vector()?, entries, allow_singular)
    })?;
    Ok(written(py, Gaussian { precision: precision(single), ..found })?.0)
}

/// The marginal of some columns or, given their values, the conditional of the others.
#[pyfunction]
fn gaussian_part(
    model: Object<'_>,
    columns: Vec<usize>,
    values: Option<Vec<f64>>,
) -> PyResult<Dict<'_>> {
    let part = |whole: &Gaussian, cx: &_| whole.part(cx, &columns, values.as_deref());
    Ok(written(model.py(), derive(&model, Purpose::Whole, 1e3, part)?)?.0)
}

#[pyfunction]
fn gaussian_distances(rows: Input, model: Object, squared: bool) -> PyResult<Out> {
    map(&rows, &model, Purpose::Density, |m: &Gaussian, cx, rows| m.distances(cx, rows, squared))
        .map(Out::Column)
}

#[pyfunction]
fn gaussian_sample(white: Input, model: Object) -> PyResult<Out> {
    map(&white, &model, Purpose::Density, |m: &Gaussian, cx, white| {
        Out::narrowed(m.colour(cx, white)?, m.precision)
    })
}
