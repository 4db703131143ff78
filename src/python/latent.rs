//! The methods of latent models that no other trait covers.

use pyo3::prelude::*;

use super::arrays::{Array, Out};
use super::generic::{capability, derive, map};
use super::input::Input;
use super::job::{Callback, run};
use super::record::Object;
use crate::models::latent::count::ComponentCount;
use crate::models::latent::mixture::MixturePpca;
use crate::models::latent::ppca::Ppca;
use crate::models::latent::{Draw, Latent};
use crate::models::traits::Statistic;
use crate::state::Purpose;

super::exports! {
    component_count impute bic sample ppca_spectrum ppca_distances ppca_coordinates
    mixture_probabilities
}

/// The number of components, their variances over the noise variance, and the threshold.
#[pyfunction]
fn component_count(py: Python, rows: Input, seed: u64) -> PyResult<(usize, Out, f64)> {
    let work = 100.0 * rows.work();
    let found = rows.run(py, (None, work), |cx, rows| ComponentCount::solve(cx, rows, seed))?;
    Ok((found.count, found.variances.into(), found.threshold))
}

/// The imputed rows and, if `spread` is set, each entry's conditional standard deviation.
#[pyfunction]
fn impute(rows: Input, model: Object, spread: bool) -> PyResult<(Out, Out)> {
    let fitted = capability!(model, Latent, Purpose::Density);
    let found = rows.map(model.py(), fitted.size(), |cx, rows| {
        fitted.distribution(cx)?.impute(cx, rows, spread)
    })?;
    Ok(found.map(Out::Matrix).into())
}

#[pyfunction]
fn bic(rows: Input, model: Object) -> PyResult<f64> {
    let fitted = capability!(model, Latent, Purpose::Density);
    rows.map(model.py(), fitted.size(), |cx, rows| fitted.bic_of(cx, rows))
}

/// Draws `count` rows with the random numbers of a NumPy generator.
#[pyfunction]
fn sample(model: Object, count: usize, generator: Callback) -> PyResult<Out> {
    let fitted = capability!(model, Latent, Purpose::Density);
    run(model.py(), count as f64 * fitted.size() as f64, |cx| {
        let rows = fitted.sample_from(cx, count, &mut |kind, shape| {
            let method = if kind == Draw::Normal { "standard_normal" } else { "random" };
            generator.call(cx, move |generator| {
                Ok(generator.call_method1(method, (shape,))?.extract::<Array>()?.matrix()?)
            })
        })?;
        Out::narrowed(rows, fitted.fitted_precision())
    })
}

/// The standard deviation along each axis, its explained variance ratio, and whether it is noise.
#[pyfunction]
fn ppca_spectrum(model: Object) -> PyResult<(Out, Out, Vec<bool>)> {
    let (deviations, ratios, null) = derive(&model, Purpose::Spectrum, 1.0, Ppca::spectrum)?;
    Ok((deviations.into(), ratios.into(), null))
}

#[pyfunction]
fn ppca_distances(rows: Input, model: Object, which: Statistic) -> PyResult<Out> {
    map(&rows, &model, Purpose::Monitor, |ppca: &Ppca, cx, rows| ppca.distances(cx, rows, which))
        .map(Out::Column)
}

#[pyfunction]
fn ppca_coordinates(rows: Input, model: Object, axes: Array) -> PyResult<Out> {
    let axes = axes.entries();
    map(&rows, &model, Purpose::Monitor, |ppca: &Ppca, cx, rows| ppca.coordinates(cx, rows, axes))
        .map(Out::Matrix)
}

#[pyfunction]
fn mixture_probabilities(rows: Input, model: Object) -> PyResult<Out> {
    map(&rows, &model, Purpose::Density, |mixture: &MixturePpca, cx, rows| {
        mixture.distribution(cx)?.probabilities(cx, rows)
    })
    .map(Out::Matrix)
}
