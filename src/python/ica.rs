//! FastICA.

use ndarray::Array2;
use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, dict};
use super::attributes::{Model, get, set_mean, unknown};
use super::input::Input;
use super::job::{Callback, run_with};
use crate::kernels::MatrixView;
use crate::maps::Standardizer;
use crate::models::ica::{Contrast, Custom, FastIca, IcaOptions, IcaWhitening, Unmixing};
use crate::spectrum::Count;

super::exports!(ica_fit, ica_transform, ica_inverse_transform);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    count: Count,
    whiten: Option<String>,
    deflation: bool,
    /// The name of the contrast. A `custom` one takes its place.
    contrast: String,
    alpha: f64,
    custom: Option<Callback>,
    tolerance: f64,
    most_steps: usize,
    seed: u64,
}

/// The attributes, how many sources are doubtful, and whether the fit converged.
#[pyfunction]
fn ica_fit(
    py: Python,
    rows: Input,
    given: Options,
    start: Option<Array>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Dict, usize, bool)> {
    let Options { count, deflation, tolerance, most_steps, seed, .. } = given;
    let whitening = match given.whiten.as_deref() {
        None => IcaWhitening::None,
        Some("arbitrary-variance") => IcaWhitening::UnitLength,
        Some(_) => IcaWhitening::UnitVariance,
    };
    let contrast = match given.contrast.as_str() {
        "exp" => Contrast::Exp,
        "cube" => Contrast::Cube,
        "logcosh" => Contrast::LogCosh(given.alpha),
        other => return Err(unknown(other)),
    };
    let start = start.map(|start| start.matrix()).transpose()?;
    let options =
        IcaOptions { count, whitening, deflation, contrast, tolerance, most_steps, start, seed };
    let (found, precision) = run_with(py, f64::INFINITY, progress, |cx| {
        let custom = given.custom.map(|callback| {
            move |sources: Array2<f64>| {
                callback.call(cx, move |function| {
                    let (values, slopes): (Array, Array) =
                        function.call1((Out::from(sources),))?.extract()?;
                    Ok((values.matrix()?, slopes.vector()?))
                })
            }
        });
        let custom = custom.as_ref().map(|function| function as Custom);
        rows.source(|rows| Ok((FastIca::solve(cx, rows, &options, custom)?, rows.precision())))
    })?;
    let state = dict!(py,
        n_features_in_: found.components.ncols(),
        n_iter_: found.steps,
        components_: Out::narrowed(found.components, precision)?,
        mixing_: Out::narrowed(found.mixing.reversed_axes(), precision)?,
    );
    if let Some(whitening) = found.whitening {
        state.set_item("whitening_", Out::narrowed(whitening, precision)?)?;
        set_mean(&state, found.mean, precision)?;
    }
    Ok((state, found.doubtful, found.converged))
}

/// Each method reads one matrix, which stands in for both.
fn view<'m>(model: &Model, matrix: MatrixView<'m>, name: &'static str) -> PyResult<Unmixing<'m>> {
    let standardizer = Standardizer::fitted(model.mean((matrix.columns(), name))?, None);
    Ok(Unmixing { standardizer, components: matrix, mixing: matrix })
}

#[pyfunction]
fn ica_transform(rows: Input, model: Model) -> PyResult<Out> {
    let ica = view(&model, get!(model.components_).matrix()?, "components_")?;
    let size = ica.components.rows() * ica.components.columns();
    rows.map(model.py(), size, |cx, rows| ica.transform(cx, rows)).map(Out::Matrix)
}

#[pyfunction]
fn ica_inverse_transform(sources: Input, model: Model) -> PyResult<Out> {
    let ica = view(&model, get!(model.mixing_).matrix()?.t(), "mixing_")?;
    let size = ica.mixing.rows() * ica.mixing.columns();
    sources.map(model.py(), size, |cx, sources| ica.inverse_transform(cx, sources)).map(Out::Matrix)
}
