//! Whitening.

use pyo3::prelude::*;

use super::arrays::{Dict, Out, dict};
use super::attributes::{Model, get, set_mean, signatures, unknown};
use super::input::Input;
use super::job::run;
use crate::kernels::Floats;
use crate::maps::Standardizer;
use crate::models::whiten::{Factors, Whitener, WhitenerOptions, Whitening, WhiteningMap};
use crate::sources::Side;
use crate::spectrum::Count;

super::exports!(whitener_fit, whitener_transform, whitener_inverse_transform, whitener_matrix);

/// The attributes, and whether the fit converged.
#[pyfunction]
fn whitener_fit<'py>(
    py: Python<'py>,
    rows: Input,
    method: &str,
    count: Count,
    ridge: f64,
) -> PyResult<(Dict<'py>, bool)> {
    let method = match method {
        "pca" => Whitening::Pca,
        "cholesky" => Whitening::Cholesky,
        "zca_cor" => Whitening::ZcaCor,
        "pca_cor" => Whitening::PcaCor,
        "zca" => Whitening::Zca,
        other => return Err(unknown(other)),
    };
    let work =
        if method == Whitening::Cholesky { rows.work_on(Side::Columns) } else { rows.work() };
    let options = WhitenerOptions { method, count, ridge };
    let fitted = run(py, work, |cx| rows.source(|rows| Whitener::solve(cx, rows, options)))?;
    let (kept, rank, pca) = (fitted.matrix_precision(), fitted.pca.rank(), fitted.pca);
    let (precision, columns) = (pca.precision, pca.mean[0].len());
    let state = dict!(py,
        components_: Out::narrowed(pca.axes, precision)?,
        n_components_: fitted.deviations.len(),
        deviations_: Out::Vector(fitted.deviations, precision),
        scale_: Out::Vector(pca.scale.unwrap_or_else(|| vec![1.0; columns]), precision),
        rank_: rank,
        _outside: fitted.outside,
        _principal: method.is_principal(),
        _inverse: py.None(),
        _signatures: py.None(),
    );
    set_mean(&state, pca.mean, precision)?;
    if let Some([forward, backward]) = fitted.matrices {
        let forward = Floats::from(forward).into_precision(kept)?;
        state.set_item("_signatures", Out::from(signatures(forward.entries())?))?;
        state.set_item("whitening_matrix_", Out::from(forward))?;
        state.set_item("_inverse", Out::narrowed(backward, kept)?)?;
    }
    Ok((state, pca.converged))
}

/// A whitener that has `stored` no matrix works through its axes.
fn view<'m>(model: &'m Model, stored: bool) -> PyResult<WhiteningMap<'m>> {
    if stored {
        let forward = get!(model.whitening_matrix_).matrix()?;
        let standardizer =
            Standardizer::fitted(model.mean((forward.columns(), "whitening_matrix_"))?, None);
        return Ok(WhiteningMap::Matrix { standardizer, forward, backward: None });
    }
    let axes = get!(model.components_).matrix()?;
    let usable = |deviation: f64| (0.0..f64::INFINITY).contains(&deviation);
    Ok(WhiteningMap::Factors(Factors {
        standardizer: model.standardizer((axes.columns(), "components_"))?,
        deviations: get!(model.deviations_).values_where(
            (axes.rows(), "components_"),
            "finite and at least 0",
            usable,
        )?,
        outside: get!(model._outside).extract()?,
        axes,
    }))
}

#[pyfunction]
fn whitener_transform(rows: Input, model: Model, stored: bool) -> PyResult<Out> {
    let map = view(&model, stored)?;
    rows.map(model.py(), map.size(), |cx, rows| map.transform(cx, rows)).map(Out::Matrix)
}

#[pyfunction]
fn whitener_inverse_transform(white: Input, model: Model, stored: bool) -> PyResult<Out> {
    let mut map = view(&model, stored)?;
    let mut size = map.size();
    if let WhiteningMap::Matrix { forward, backward, .. } = &mut map {
        let fitted =
            get!(model._signatures).optional().map(|fitted| fitted.values()).transpose()?;
        if fitted == Some(signatures(*forward)?) {
            *backward = Some(get!(model._inverse).matrix()?)
                .filter(|inverse| inverse.rows() == forward.rows());
        }
        size *= if backward.is_some() { 1 } else { forward.rows() };
    }
    white.map(model.py(), size, |cx, white| map.inverse_transform(cx, white)).map(Out::Matrix)
}

/// That of a whitener that has stored none.
#[pyfunction]
fn whitener_matrix(model: Model) -> PyResult<Out> {
    let (map, precision) = (view(&model, false)?, model.precision()?);
    run(model.py(), f64::INFINITY, |cx| Out::narrowed(map.matrix(cx)?, precision))
}
