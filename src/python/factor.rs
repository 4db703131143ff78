//! Factor analysis, and rotated PCA.

use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, dict};
use super::attributes::{Model, get, is_square_of, set_mean, unknown};
use super::input::Input;
use super::job::run;
use crate::maps::LinearMap;
use crate::models::factor::{FactorAnalysis, FactorOptions, Factors};
use crate::models::pca::PcaOptions;
use crate::models::rotated_pca::RotatedPca;
use crate::models::rotation::{Rotation, explained, rotated};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::Source;
use crate::spectrum::Count;

super::exports!(
    factor_fit,
    factor_from_covariance,
    factor_transform,
    factor_bic,
    factor_log_density,
    factor_matrix,
    factor_spectrum,
    rotate,
    rotated_pca_fit,
    rotated_pca_map
);

/// From its name.
impl FromPyObject<'_, '_> for Rotation {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.extract::<String>()?.as_str() {
            "varimax" => Ok(Self::Varimax),
            "quartimax" => Ok(Self::Quartimax),
            "promax" => Ok(Self::Promax),
            "oblimin" => Ok(Self::Oblimin),
            other => Err(unknown(other)),
        }
    }
}

/// From its fields, in their order.
impl FromPyObject<'_, '_> for FactorOptions {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (count, rotation, normalize, most_steps, start, seed): (_, _, _, _, Option<Array>, _) =
            object.extract()?;
        Ok(Self {
            count,
            rotation,
            normalize,
            most_steps,
            start: start.map(|start| start.vector()).transpose()?,
            seed,
        })
    }
}

/// The attributes, and notes for the warnings.
fn state(py: Python, found: FactorAnalysis, precision: Precision) -> PyResult<(Dict, Dict)> {
    let (noises, vector) =
        (found.noise_deviations(), |values: Vec<f64>| Out::Vector(values, precision));
    let notes = dict!(py,
        settled: found.settled,
        rotation_settled: found.rotation_settled,
        heywood: found.heywood_cases(),
        unlinked: &found.doubts.unlinked,
        in_range: noises.iter().all(|noise| precision.holds(noise * noise)),
    );
    let state = dict!(py,
        components_: Out::narrowed(found.components()?, precision)?,
        converged_: found.converged(),
        noise_variance_: vector(noises.iter().map(|noise| noise * noise).collect()),
        communalities_: vector((1.0 - &found.uniquenesses).to_vec()),
        uniquenesses_: vector(found.uniquenesses.to_vec()),
        loadings_: Out::narrowed(found.loadings, precision)?,
        factor_correlation_: Out::narrowed(found.correlation, precision)?,
        n_iter_: found.history.len(),
        loglike_: Out::from(found.history),
        _noise_deviations: Out::from(noises),
        _discrepancy: found.discrepancy,
    );
    set_mean(&state, found.mean, precision)?;
    Ok((state, notes))
}

#[pyfunction]
fn factor_fit(py: Python, rows: Input, options: FactorOptions) -> PyResult<(Dict, Dict)> {
    let fit = |cx: &_| {
        rows.source(|rows| Ok((FactorAnalysis::solve(cx, rows, &options)?, rows.precision())))
    };
    let (found, precision) = run(py, f64::INFINITY, fit)?;
    state(py, found, precision)
}

#[pyfunction]
fn factor_from_covariance(
    py: Python,
    covariance: Array,
    mean: Array,
    rows: Option<usize>,
    options: FactorOptions,
) -> PyResult<(Dict, Dict)> {
    let entries = covariance.entries();
    let found = run(py, f64::INFINITY, |cx| {
        FactorAnalysis::of_covariance(cx, entries, mean.vector()?, rows, &options)
    })?;
    state(py, found, entries.precision())
}

pub fn view(model: &Model) -> PyResult<Factors> {
    let (components, precision) = (get!(model.components_).finite_matrix()?, model.precision()?);
    let (count, columns) =
        (Some((components.nrows(), "components_")), (components.ncols(), "components_"));
    let (attribute, twins) = (get!(model.noise_variance_), get!(model._noise_deviations).values()?);
    let noise = |(j, &variance): (usize, &f64)| {
        twins
            .get(j)
            .copied()
            .filter(|&twin| is_square_of(variance, twin, precision))
            .unwrap_or(variance.sqrt())
    };
    let noises: Vec<_> = attribute.values_of(columns)?.iter().enumerate().map(noise).collect();
    if !noises.iter().all(|&noise| noise > 0.0 && noise.is_finite()) {
        return Err(attribute.refuse("must be finite and above 0"));
    }
    // Uncorrelated factors stay so, however many are kept.
    let mut correlation = get!(model.factor_correlation_).finite_matrix()?;
    if correlation == ndarray::Array2::<f64>::eye(correlation.nrows()) {
        correlation =
            crate::memory::tabulate((components.nrows(), components.nrows()), |(i, j)| {
                f64::from(i == j)
            })?;
    } else {
        get!(model.factor_correlation_).matrix_of(count, count)?;
    }
    let mut view =
        Factors::new(&Ctx::default(), model.mean(columns)?, components, &noises, correlation)?;
    view.fitted_precision = precision;
    Ok(view)
}

#[pyfunction]
fn factor_log_density(rows: Input, model: Model) -> PyResult<Out> {
    let view = view(&model)?.model;
    rows.map(model.py(), view.size(), |cx, rows| view.log_density(cx, rows)).map(Out::Column)
}

#[pyfunction]
fn factor_transform(rows: Input, model: Model) -> PyResult<Out> {
    let view = view(&model)?;
    rows.map(model.py(), view.model.size(), |cx, rows| view.scores(cx, rows)).map(Out::Matrix)
}

#[pyfunction]
fn factor_bic(rows: Input, model: Model) -> PyResult<f64> {
    let view = view(&model)?;
    rows.map(model.py(), view.model.size(), |cx, rows| view.bic(cx, rows))
}

/// The covariance, or its `inverse`.
#[pyfunction]
fn factor_matrix(model: Model, inverse: bool) -> PyResult<(Out, bool)> {
    let (view, precision) = (view(&model)?, model.precision()?);
    let job = |cx: &_| {
        if inverse { view.precision(cx, precision) } else { view.model.covariance(cx, precision) }
    };
    run(model.py(), 8.0 * (view.model.standardizer.columns() as f64).powi(3), job).map(Out::ranged)
}

/// The root of the standardised variance that each factor explains, and its share of the whole.
#[pyfunction]
fn factor_spectrum(model: Model) -> PyResult<(Out, Out)> {
    let loadings = get!(model.loadings_).finite_matrix()?;
    let count = Some((loadings.ncols(), "loadings_"));
    let correlation = get!(model.factor_correlation_).matrix_of(count, count)?.to_array()?;
    let variances = explained(&loadings, &correlation);
    let deviations = variances.mapv(|variance| variance.max(0.0).sqrt());
    Ok((deviations.to_vec().into(), (variances / loadings.nrows() as f64).to_vec().into()))
}

/// The loadings, the rotation and the correlations, and whether it converged.
#[pyfunction]
fn rotate(
    py: Python,
    loadings: Array,
    method: Rotation,
    normalize: bool,
) -> PyResult<(Vec<Out>, bool)> {
    let entries = loadings.entries();
    let found = run(py, f64::INFINITY, |cx| rotated(cx, entries, Some(method), normalize))?;
    let all = [found.loadings, found.rotation, found.correlation]
        .map(|matrix| Out::narrowed(matrix, entries.precision()));
    Ok((all.into_iter().collect::<Result<_, _>>()?, found.converged))
}

/// The attributes, and whether the search and the rotation converged.
#[pyfunction]
fn rotated_pca_fit(
    py: Python,
    rows: Input,
    count: Count,
    scale: bool,
    rotation: Rotation,
    normalize: bool,
) -> PyResult<(Dict, bool, bool)> {
    let options = PcaOptions::of(count, scale);
    let found = run(py, f64::INFINITY, |cx| {
        rows.source(|rows| RotatedPca::solve(cx, rows, &options, rotation, normalize))
    })?;
    let (variances, RotatedPca { pca, turned, weights }) =
        (found.explained_variance().to_vec(), found);
    let (precision, kept) = (pca.precision, pca.ratios.iter().sum::<f64>());
    let state = dict!(py,
        n_components_: weights.nrows(),
        n_samples_: pca.rows,
        scale_: Out::Vector(pca.scale.0.unwrap_or_else(|| vec![1.0; weights.ncols()]), precision),
        components_: Out::narrowed(weights, precision)?,
        loadings_: Out::narrowed(turned.loadings, precision)?,
        factor_correlation_: Out::narrowed(turned.correlation, precision)?,
        explained_variance_: Out::Vector(variances, precision),
        explained_variance_ratio_: Out::Vector(turned.shares.iter().map(|share| share * kept).collect(), precision),
    );
    set_mean(&state, pca.mean, precision)?;
    Ok((state, pca.converged, turned.converged))
}

#[pyfunction]
fn rotated_pca_map(rows: Input, model: Model, inverse: bool) -> PyResult<Out> {
    let (matrix, name) = match inverse {
        true => (get!(model.loadings_).matrix()?.t(), "loadings_"),
        false => (get!(model.components_).matrix()?, "components_"),
    };
    let standardizer = model.standardizer((matrix.columns(), name))?;
    let map = LinearMap::new(&standardizer, matrix);
    let job = |cx: &Ctx, rows: &dyn Source| {
        if inverse { map.backward(cx, rows) } else { map.forward(cx, rows) }
    };
    rows.map(model.py(), matrix.rows() * matrix.columns(), job).map(Out::Matrix)
}
