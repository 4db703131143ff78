//! PCA.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString};

use super::arrays::{Array, Dict, Out, dict};
use super::attributes::{Model, fitted_place, get, is_square_of, set_mean};
use super::input::Input;
use super::job::{run, run_with, work};
use crate::maps::Standardizer;
use crate::models::pca::{Deviations, Pca, PcaOptions, Principal, Solver};
use crate::sources::Side;
use crate::spectrum::Count;

super::exports!(
    pca_fit,
    pca_transform,
    pca_inverse_transform,
    pca_log_density,
    pca_loadings,
    pca_covariance,
    pca_precision,
    pca_spectrum,
);

/// None, a count, a fraction, or any text for the evidence.
impl FromPyObject<'_, '_> for Count {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(match object {
            _ if object.is_none() => Self::All,
            _ if object.is_instance_of::<PyString>() => Self::Evidence,
            _ if object.is_instance_of::<PyFloat>() => Self::Fraction(object.extract()?),
            _ => Self::Fixed(object.extract()?),
        })
    }
}

/// From its name, whether to search to rounding, and the oversamples, iterations and seed.
impl FromPyObject<'_, '_> for Solver {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, to_rounding, oversamples, iterations, seed): (String, _, _, _, _) =
            object.extract()?;
        Ok(match name.as_str() {
            "covariance_eigh" => Self::Covariance,
            "gram" => Self::Gram,
            "full" => Self::Qr,
            "krylov" | "arpack" => Self::Krylov { to_rounding },
            "randomized" => Self::Randomized { oversamples, iterations, seed },
            _ => Self::Auto,
        })
    }
}

/// The attributes, whether the fit converged, and whether its variances fit their dtype.
pub type State<'py> = (Dict<'py>, bool, bool);

pub fn state(py: Python, pca: Pca) -> PyResult<State> {
    let (precision, columns, rank) = (pca.precision, pca.mean[0].len(), pca.rank());
    let Deviations { along, null, noise, total } = pca.deviations;
    let variances: Vec<_> = along.iter().map(|deviation| deviation * deviation).collect();
    let in_range =
        variances.iter().zip(&null).all(|(&variance, &null)| null || precision.holds(variance));
    let vector = |values: Vec<f64>| Out::Vector(values, precision);
    let state = dict!(py,
        components_: Out::narrowed(pca.axes, precision)?,
        explained_variance_: vector(variances),
        explained_variance_ratio_: vector(pca.ratios),
        singular_values_: vector(pca.singular_values),
        scale_: vector(pca.scale.unwrap_or_else(|| vec![1.0; columns])),
        noise_variance_: Out::Scalar(noise * noise, precision),
        n_components_: along.len(),
        n_samples_: pca.rows,
        rank_: rank,
        solver_: pca.route.name(),
        _total_weight: pca.weight,
        _deviations: Out::from(along),
        _noise_deviation: noise,
        _total_deviation: total,
        _null: null.into_pyarray(py),
    );
    set_mean(&state, pca.mean, precision)?;
    Ok((state, pca.converged, in_range))
}

/// Which attributes a method reads beside `components_`. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Reads {
    Axes,
    Variances,
    Noise,
}

/// From `explained_variance_`. A variance that is as fitted, in any place, keeps its null flag.
fn deviations(model: &Model, count: usize, reads: Reads) -> PyResult<Deviations> {
    let precision = model.precision()?;
    let rule = |variance: f64| variance >= 0.0;
    let variances =
        get!(model.explained_variance_).values_where((count, "components_"), "at least 0", rule)?;
    let (fitted, null) = match get!(model._deviations).optional() {
        Some(fitted) => (fitted.values()?, get!(model._null).flags()?),
        None => Default::default(),
    };
    let resolved = |(at, &variance): (usize, &f64)| {
        let place = fitted_place(at, fitted.len().min(null.len()), |i| {
            is_square_of(variance, fitted[i], precision)
        });
        place.map_or((variance.sqrt(), variance == 0.0), |i| (fitted[i], null[i]))
    };
    let (along, null) = variances.iter().enumerate().map(resolved).unzip();
    let mut found = Deviations { along, null, noise: 0.0, total: 0.0 };
    if reads == Reads::Noise {
        found.noise = noise_deviation(model)?;
    }
    Ok(found)
}

/// The root of `noise_variance_`.
pub fn noise_deviation(model: &Model) -> PyResult<f64> {
    let attribute = get!(model.noise_variance_);
    let (variance, precision) = (attribute.extract::<f64>()?, model.precision()?);
    let twin = get!(model._noise_deviation).optional().map(|twin| twin.extract()).transpose()?;
    let deviation =
        twin.filter(|&twin| is_square_of(variance, twin, precision)).unwrap_or(variance.sqrt());
    match deviation.is_finite() {
        true => Ok(deviation),
        false => Err(attribute.refuse(format!("must be finite and at least 0, but is {variance}"))),
    }
}

/// The model without its mean and its scales.
fn centred<'m>(model: &'m Model, reads: Reads) -> PyResult<Principal<'m>> {
    let axes = get!(model.components_).matrix()?;
    let deviations = if reads > Reads::Axes {
        deviations(model, axes.rows(), reads)?
    } else {
        Deviations::default()
    };
    let (standardizer, precision) = (Standardizer::identity(0), model.precision()?);
    Ok(Principal { standardizer, axes, deviations, whiten: false, rows: f64::INFINITY, precision })
}

pub fn view<'m>(model: &'m Model, reads: Reads) -> PyResult<Principal<'m>> {
    let mut view = centred(model, reads)?;
    view.standardizer = model.standardizer((view.axes.columns(), "components_"))?;
    if reads == Reads::Noise
        && let Some(weight) = get!(model._total_weight).optional()
    {
        view.rows = weight.extract::<f64>()?.max(get!(model.n_samples_).extract()?);
    }
    Ok(view)
}

/// The model that gives scores, which reads the variances only to whiten.
fn scoring<'m>(model: &'m Model) -> PyResult<Principal<'m>> {
    let whiten = get!(model.whiten).truth()?;
    Ok(Principal { whiten, ..view(model, if whiten { Reads::Variances } else { Reads::Axes })? })
}

/// The root of the total variance. A model that was not fitted here has it in its ratios.
pub fn total_deviation(model: &Model, deviations: &Deviations) -> PyResult<f64> {
    if let Some(total) = get!(model._total_deviation).optional() {
        return total.extract();
    }
    let ratios =
        get!(model.explained_variance_ratio_).values_of((deviations.along.len(), "components_"))?;
    Ok(deviations.along.iter().fold(0.0, |sum, along| along.hypot(sum))
        / ratios.iter().sum::<f64>().sqrt())
}

#[pyfunction]
fn pca_fit<'py>(
    py: Python<'py>,
    rows: Input,
    weights: Option<Array>,
    request: (Count, bool, bool),
    solver: Option<Solver>,
    progress: Option<Py<PyAny>>,
) -> PyResult<State<'py>> {
    let (count, center, scale) = request;
    let options =
        PcaOptions { center, solver: solver.unwrap_or_default(), ..PcaOptions::of(count, scale) };
    let work = match options.solver {
        Solver::Covariance => rows.work_on(Side::Columns),
        Solver::Gram => rows.work_on(Side::Rows),
        Solver::Randomized { .. } => f64::INFINITY,
        Solver::Auto | Solver::Qr | Solver::Krylov { .. } => rows.work(),
    };
    let fit = |cx: &_| rows.weighted(weights.as_ref(), |rows| Pca::solve(cx, rows, &options));
    state(py, run_with(py, work, progress, fit)?)
}

#[pyfunction]
fn pca_transform(rows: Input, model: Model) -> PyResult<Out> {
    let pca = scoring(&model)?;
    rows.map(model.py(), pca.size(), |cx, rows| pca.transform(cx, rows)).map(Out::Matrix)
}

#[pyfunction]
fn pca_inverse_transform(scores: Input, model: Model) -> PyResult<Out> {
    let pca = scoring(&model)?;
    scores
        .map(model.py(), pca.size(), |cx, scores| pca.inverse_transform(cx, scores))
        .map(Out::Matrix)
}

#[pyfunction]
fn pca_log_density(rows: Input, model: Model) -> PyResult<Out> {
    let pca = view(&model, Reads::Noise)?;
    rows.map(model.py(), 2 * pca.size(), |cx, rows| pca.log_density(cx, rows)).map(Out::Column)
}

#[pyfunction]
fn pca_loadings(model: Model) -> PyResult<Out> {
    Ok(centred(&model, Reads::Variances)?.loadings()?.into())
}

#[pyfunction]
fn pca_covariance(model: Model) -> PyResult<(Out, bool)> {
    let mut pca = centred(&model, Reads::Noise)?;
    let columns = pca.axes.columns();
    let scale = model.scale((columns, "components_"))?;
    pca.standardizer =
        Standardizer::fitted([vec![0.0; columns], vec![0.0; columns]], scale.as_deref());
    run(model.py(), work(pca.axes, columns) + 16.0 * (columns as f64).powi(2), |cx| {
        pca.covariance(cx)
    })
    .map(Out::ranged)
}

#[pyfunction]
fn pca_precision(model: Model) -> PyResult<(Out, bool)> {
    let pca = view(&model, Reads::Noise)?;
    let columns = pca.axes.columns();
    run(model.py(), work(pca.axes, columns) + 16.0 * (columns as f64).powi(2), |cx| {
        pca.precision(cx)
    })
    .map(Out::ranged)
}

/// Each component's deviation, its share of the variance, and whether it is null.
#[pyfunction]
fn pca_spectrum(model: Model) -> PyResult<(Out, Out, Vec<bool>)> {
    let mut found = centred(&model, Reads::Variances)?.deviations;
    found.total = total_deviation(&model, &found)?;
    let shares = found.shares();
    Ok((found.along.into(), shares.into(), found.null))
}
