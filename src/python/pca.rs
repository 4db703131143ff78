//! PCA.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString};

use super::arrays::{Array, Dict, Out, dict};
use super::attributes::{
    Model, fitted_place, get, is_square_of, place_by_signature, set_mean, signatures, unknown,
};
use super::input::Input;
use super::job::{run, run_with, work};
use crate::kernels::MatrixView;
use crate::maps::Standardizer;
use crate::models::pca::{
    Deviations, Missing, MissingRule, Pca, PcaOptions, Principal, Scaling, Solver,
};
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
    pca_from_covariance,
    pca_truncated,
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
            other => return Err(unknown(other)),
        })
    }
}

/// From a flag, a name, or the divisors.
impl FromPyObject<'_, '_> for Scaling {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(match object {
            _ if object.is_instance_of::<numpy::PyUntypedArray>() => {
                Self::Divisors(object.extract::<Array>()?.vector()?)
            }
            _ if !object.is_instance_of::<PyString>() => {
                if object.is_truthy()? {
                    Self::Standard
                } else {
                    Self::None
                }
            }
            _ if object.eq("pareto")? => Self::Pareto,
            _ => Self::Binomial,
        })
    }
}

/// From its name.
impl FromPyObject<'_, '_> for Missing {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.cast::<PyString>()?.to_str()? {
            "error" => Ok(Self::Error),
            "mean" => Ok(Self::Mean),
            "project" => Ok(Self::Project),
            other => Err(unknown(other)),
        }
    }
}

fn marker(missing_values: f64) -> Option<f64> {
    Some(missing_values).filter(|marker| !marker.is_nan())
}

/// From the count, the solver, `center`, `scale`, `missing` and `missing_values`.
impl FromPyObject<'_, '_> for PcaOptions {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (count, solver, center, scale, missing, marked): (_, Option<Solver>, _, _, _, _) =
            object.extract()?;
        Ok(Self {
            count,
            solver: solver.unwrap_or_default(),
            center,
            scale,
            whiten: false,
            missing,
            marker: marker(marked),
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
    let axes = pca.axes.into_precision(precision)?;
    let signatures = (!in_range).then(|| signatures(axes.entries().t())).transpose()?;
    let state = dict!(py,
        components_: Out::from(axes),
        explained_variance_: vector(variances),
        explained_variance_ratio_: vector(pca.ratios),
        singular_values_: vector(pca.singular_values),
        scale_: vector(pca.scale.unwrap_or_else(|| vec![1.0; columns])),
        noise_variance_: Out::Scalar(noise * noise, precision),
        n_components_: along.len(),
        n_samples_: pca.rows,
        rank_: rank,
        solver_: pca.solver.name(),
        _total_weight: pca.weight,
        _effective_rows: pca.effective_rows,
        _deviations: Out::from(along),
        _noise_deviation: noise,
        _total_deviation: total,
        _null: null.into_pyarray(py),
    );
    set_mean(&state, pca.mean, precision)?;
    if let Some(signatures) = signatures {
        state.set_item("_signatures", Out::from(signatures))?;
    }
    if let Some(fills) = pca.missing_values.fills {
        state.set_item("_fills", Out::from(fills))?;
    }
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
fn deviations(model: &Model, axes: MatrixView, reads: Reads) -> PyResult<Deviations> {
    let (precision, count) = (model.precision()?, axes.rows());
    let rule = |variance: f64| variance >= 0.0;
    let variances =
        get!(model.explained_variance_).values_where((count, "components_"), "at least 0", rule)?;
    let (fitted, null) = match get!(model._deviations).optional() {
        Some(fitted) => (fitted.values()?, get!(model._null).flags()?),
        None => Default::default(),
    };
    // Variances that are out of range all look alike, so they are known by their axes.
    let signatures = match get!(model._signatures).optional() {
        Some(fitted) => Some((signatures(axes.t())?, fitted.values()?)),
        None => None,
    };
    let resolved = |(at, &variance): (usize, &f64)| {
        let likely =
            signatures.as_ref().and_then(|(now, fitted)| place_by_signature(at, now[at], fitted));
        let place = fitted_place(likely.unwrap_or(at), fitted.len().min(null.len()), |i| {
            is_square_of(variance, fitted[i], precision)
        });
        place.map_or((variance.sqrt(), variance == 0.0), |i| (fitted[i], null[i]))
    };
    let (along, null): (Vec<_>, _) = variances.iter().enumerate().map(resolved).unzip();
    if along.contains(&f64::INFINITY) {
        return Err(get!(model.explained_variance_).refuse("must be finite"));
    }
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
    if reads == Reads::Noise {
        get!(model.components_).finite(axes)?;
    }
    let deviations =
        if reads > Reads::Axes { deviations(model, axes, reads)? } else { Deviations::default() };
    let (standardizer, precision) = (Standardizer::identity(0), model.precision()?);
    Ok(Principal {
        standardizer,
        axes,
        deviations,
        whiten: false,
        missing_values: MissingRule::default(),
        rows: f64::INFINITY,
        precision,
    })
}

pub fn view<'m>(model: &'m Model, reads: Reads) -> PyResult<Principal<'m>> {
    let mut view = centred(model, reads)?;
    let columns = (view.axes.columns(), "components_");
    view.missing_values.missing = get!(model.missing).extract()?;
    view.missing_values.marker = marker(get!(model.missing_values).extract()?);
    let empty_columns = view.missing_values.missing != Missing::Error;
    let mean =
        model.mean_where(columns, |mean| mean.is_finite() | (empty_columns & mean.is_nan()))?;
    view.standardizer = Standardizer::fitted(mean, model.scale(columns)?.as_deref());
    if empty_columns {
        view.standardizer = view.standardizer.ignoring_unknown();
        view.missing_values.fills =
            get!(model._fills).optional().map(|fills| fills.values_of(columns)).transpose()?;
        let unfilled =
            view.missing_values.missing == Missing::Mean && view.missing_values.fills.is_none();
        if unfilled && !get!(model.center).truth()? {
            return Err(get!(model.missing).refuse(
                "was set to 'mean' after a fit with center=False, which kept no means; fit again",
            ));
        }
    }
    if reads == Reads::Noise {
        let rows = get!(model._effective_rows).optional().or(get!(model.n_samples_).optional());
        view.rows = rows.map_or(Ok(f64::INFINITY), |rows| rows.extract())?;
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
    options: PcaOptions,
    progress: Option<Py<PyAny>>,
) -> PyResult<State<'py>> {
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
fn pca_from_covariance(
    py: Python,
    covariance: Array,
    mean: Option<Array>,
    rows: Option<usize>,
    options: PcaOptions,
) -> PyResult<State> {
    let (entries, mean) = (covariance.entries(), mean.map(|mean| mean.vector()).transpose()?);
    state(
        py,
        run(py, work(entries, 8 * entries.rows()), |cx| {
            Pca::of_covariance(cx, entries, mean, rows, &options)
        })?,
    )
}

/// The attributes that change in more than their length when only `count` components are kept.
#[pyfunction]
fn pca_truncated(model: Model<'_>, count: usize) -> PyResult<Dict<'_>> {
    let pca = view(&model, Reads::Noise)?;
    let kept = pca.deviations.truncated(count, pca.standardizer.known())?;
    Ok(dict!(model.py(),
        n_components_: count,
        rank_: kept.rank(),
        noise_variance_: Out::Scalar(kept.noise * kept.noise, pca.precision),
        _noise_deviation: kept.noise,
        _deviations: Out::from(kept.along),
        _null: kept.null.into_pyarray(model.py()),
    ))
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
    // Of the mean, only its missing values are read.
    let mean = get!(model.mean_)
        .optional()
        .map(|mean| mean.values())
        .transpose()?
        .filter(|mean| mean.len() == columns);
    let mean = [mean.unwrap_or_else(|| vec![0.0; columns]), vec![0.0; columns]];
    pca.standardizer = Standardizer::fitted(mean, scale.as_deref()).ignoring_unknown();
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
