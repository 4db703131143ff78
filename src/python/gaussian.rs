//! The multivariate Gaussian.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, dict, precision};
use super::attributes::{Model, get, set_mean};
use super::input::Input;
use super::job::{run, work};
use crate::models::gaussian::{Factored, Gaussian, GaussianOptions, Shrinkage};
use crate::real::Precision;

super::exports!(
    gaussian_fit,
    gaussian_from,
    gaussian_part,
    gaussian_distances,
    gaussian_log_density,
    gaussian_sample,
    gaussian_matrix,
);

fn state(py: Python, fitted: Gaussian, precision: Precision) -> PyResult<Dict> {
    let state = dict!(py,
        shrinkage_: fitted.shrinkage,
        _scale: Out::from(fitted.scale),
        _root: Out::from(fitted.root),
        _inverse_root: Out::from(fitted.inverse),
    );
    set_mean(&state, fitted.mean, precision)?;
    if let Some(support) = fitted.support {
        state.set_item("support_", support.into_pyarray(py))?;
    }
    Ok(state)
}

/// The model without its mean.
fn centred<'m>(model: &'m Model) -> PyResult<Factored<'m>> {
    let scale = get!(model._scale).values()?;
    let order = Some((scale.len(), "_scale"));
    let (root, inverse) =
        (get!(model._root).matrix_of(order, order)?, get!(model._inverse_root).matrix()?);
    if inverse.rows() > 0 {
        get!(model._inverse_root).matrix_of(order, order)?;
    }
    Ok(Factored { mean: Default::default(), scale, root, inverse })
}

fn view<'m>(model: &'m Model) -> PyResult<Factored<'m>> {
    let view = centred(model)?;
    Ok(Factored { mean: model.mean((view.scale.len(), "covariance_"))?, ..view })
}

/// Without a `shrinkage`, Ledoit and Wolf's is used.
#[pyfunction]
fn gaussian_fit(
    py: Python,
    rows: Input,
    ddof: f64,
    shrinkage: Option<f64>,
    robust: bool,
) -> PyResult<Dict> {
    let options = GaussianOptions {
        ddof,
        robust,
        shrinkage: shrinkage.map_or(Shrinkage::LedoitWolf, Shrinkage::Fixed),
    };
    let work = rows.work() + rows.work_by(|_, columns| 8.0 * (columns as f64).powi(3));
    let work = if robust { f64::INFINITY } else { work };
    let fit =
        |cx: &_| rows.source(|rows| Ok((Gaussian::solve(cx, rows, options)?, rows.precision())));
    let (fitted, precision) = run(py, work, fit)?;
    state(py, fitted, precision)
}

#[pyfunction]
fn gaussian_from(
    py: Python,
    covariance: Array,
    mean: Array,
    single: bool,
    allow_singular: bool,
) -> PyResult<Dict> {
    let entries = covariance.entries();
    let found = run(py, work(entries, 8 * entries.rows()), |cx| {
        Gaussian::of_covariance(cx, mean.vector()?, entries, allow_singular)
    })?;
    state(py, found, precision(single))
}

/// The marginal of some columns or, given their values, the conditional of the others.
#[pyfunction]
fn gaussian_part(
    model: Model<'_>,
    columns: Vec<usize>,
    values: Option<Vec<f64>>,
) -> PyResult<Dict<'_>> {
    let whole = view(&model)?;
    let part = run(model.py(), work(whole.root, 2 * whole.root.rows()), |cx| match values {
        Some(values) => whole.condition(cx, &columns, &values),
        None => whole.marginal(cx, &columns),
    })?;
    state(
        model.py(),
        Gaussian { shrinkage: get!(model.shrinkage_).extract()?, ..part },
        model.precision()?,
    )
}

#[pyfunction]
fn gaussian_distances(rows: Input, model: Model, squared: bool) -> PyResult<Out> {
    let view = view(&model)?;
    rows.map(model.py(), view.scale.len().pow(2), |cx, rows| view.distances(cx, rows, squared))
        .map(Out::Column)
}

#[pyfunction]
fn gaussian_log_density(rows: Input, model: Model) -> PyResult<Out> {
    let view = view(&model)?;
    rows.map(model.py(), view.scale.len().pow(2), |cx, rows| view.log_density(cx, rows))
        .map(Out::Column)
}

#[pyfunction]
fn gaussian_sample(white: Input, model: Model) -> PyResult<Out> {
    let (view, precision) = (view(&model)?, model.precision()?);
    white.map(model.py(), view.scale.len().pow(2), |cx, white| {
        Out::narrowed(view.colour(cx, white)?, precision)
    })
}

/// The covariance, or its `inverse`.
#[pyfunction]
fn gaussian_matrix(model: Model, inverse: bool) -> PyResult<(Out, bool)> {
    let (view, precision) = (centred(&model)?, model.precision()?);
    let job = |cx: &_| {
        if inverse { view.precision(cx, precision) } else { view.covariance(cx, precision) }
    };
    run(model.py(), work(view.root, view.root.rows()), job).map(Out::ranged)
}
