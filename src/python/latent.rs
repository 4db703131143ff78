//! Probabilistic PCA and its mixtures.

use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, dict};
use super::attributes::{Model, exact_mean, get, is_square_of, set_mean, unknown};
use super::input::Input;
use super::job::{run, run_with};
use super::pca::noise_deviation;
use crate::maps::Ranged;
use crate::memory::tabulate;
use crate::models::latent::count::ComponentCount;
use crate::models::latent::mixture::{MixtureOptions, MixturePpca};
use crate::models::latent::ppca::{Doubts, Ppca, PpcaOptions, PpcaSolver};
use crate::models::latent::{self, Draws, Fitted, Parameters};
use crate::models::pca::Statistic;
use crate::real::Precision;
use crate::spectrum::Count;

super::exports!(
    component_count,
    ppca_fit,
    ppca_transform,
    ppca_inverse_transform,
    ppca_covariance,
    ppca_spectrum,
    ppca_variances,
    ppca_statistic,
    ppca_distances,
    ppca_contributions,
    mixture_fit,
    mixture_probabilities,
    latent_log_density,
    latent_impute,
    latent_bic,
    latent_shape,
    latent_sample,
);

/// The tolerance, the most steps and the seed.
type Iteration = (f64, usize, u64);

/// The attributes that both have, and notes that say why a fit has not converged.
fn state<'py>(
    py: Python<'py>,
    fitted: &Fitted,
    noises: &[f64],
    precision: Precision,
) -> PyResult<(Dict<'py>, Dict<'py>)> {
    let state = dict!(py,
        n_features_in_: fitted.model.standardizer.columns(),
        n_iter_: fitted.history.len(),
        converged_: fitted.converged(),
        log_likelihood_: fitted.log_likelihood(),
        log_likelihood_history_: Out::from(fitted.history.clone()),
        _single: precision == Precision::Single,
    );
    let in_range = noises.iter().all(|noise| precision.holds(noise * noise));
    Ok((state, dict!(py, settled: fitted.settled, floored: &fitted.floored, in_range: in_range)))
}

/// The count, the variances over that of the noise, and the threshold.
#[pyfunction]
fn component_count(py: Python, rows: Input, seed: u64) -> PyResult<(usize, Out, f64)> {
    let job = |cx: &_| rows.source(|rows| ComponentCount::solve(cx, rows, seed));
    let found = run(py, 100.0 * rows.work(), job)?;
    Ok((found.count, found.variances.into(), found.threshold))
}

#[pyfunction]
fn ppca_fit<'py>(
    py: Python<'py>,
    rows: Input,
    method: (Count, String, bool),
    iteration: Iteration,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Dict<'py>, Dict<'py>)> {
    let (count, solver, scale) = method;
    let (tolerance, most_steps, seed) = iteration;
    let solver = match solver.as_str() {
        "closed_form" => PpcaSolver::ClosedForm,
        "em" => PpcaSolver::Em,
        "auto" => PpcaSolver::Auto,
        other => return Err(unknown(other)),
    };
    let options = PpcaOptions { count, solver, scale, tolerance, most_steps, seed };
    let fit = |cx: &_| rows.source(|rows| Ok((Ppca::solve(cx, rows, options)?, rows.precision())));
    let (found, precision) = run_with(py, f64::INFINITY, progress, fit)?;
    let (
        Parameters { mean, loadings, noise, .. },
        Doubts { overfit, unconfirmed, scarce, unlinked },
    ) = (found.parameters, found.doubts);
    let (state, notes) = state(py, &found.fitted, &[noise], precision)?;
    set_mean(&state, mean, precision)?;
    let own = dict!(py,
        n_components_: found.axes.nrows(),
        components_: Out::narrowed(found.axes, precision)?,
        loadings_: Out::narrowed(loadings.reversed_axes(), precision)?,
        scale_: Out::Vector(found.scale, precision),
        noise_variance_: Out::Scalar(noise * noise, precision),
        _noise_deviation: noise,
        _score_lengths: Out::from(found.score_lengths),
    );
    state.update(own.as_mapping())?;
    notes.update(
        dict!(py, overfit: overfit, unconfirmed: unconfirmed, scarce: scarce, unlinked: unlinked)
            .as_mapping(),
    )?;
    Ok((state, notes))
}

#[pyfunction]
fn mixture_fit(
    py: Python,
    rows: Input,
    sizes: (usize, usize, usize),
    iteration: Iteration,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Dict, Dict)> {
    let (clusters, latent, starts) = sizes;
    let (tolerance, most_steps, seed) = iteration;
    let options = MixtureOptions { clusters, latent, starts, tolerance, most_steps, seed };
    let fit =
        |cx: &_| rows.source(|rows| Ok((MixturePpca::solve(cx, rows, options)?, rows.precision())));
    let (found, precision) = run_with(py, f64::INFINITY, progress, fit)?;
    let (all, columns) = (&found.clusters, found.fitted.model.standardizer.columns());
    let noises: Vec<_> = all.iter().map(|cluster| cluster.noise).collect();
    let term = |term: usize| tabulate((clusters, columns), |(m, j)| all[m].mean[term][j]);
    let loadings = tabulate((clusters * columns, latent), |(row, i)| {
        all[row / columns].loadings[[i, row % columns]]
    })?;
    let (state, notes) = state(py, &found.fitted, &noises, precision)?;
    let own = dict!(py,
        weights_: Out::Vector(found.weights().to_vec(), precision),
        means_: Out::narrowed(term(0)?, precision)?,
        loadings_: Out::Stack(loadings.into_shape_with_order((clusters, columns, latent)).expect("row-major"), precision),
        noise_variance_: Out::Vector(found.noise_variances().to_vec(), precision),
        _means: Out::from(term(0)?),
        _means_low: Out::from(term(1)?),
        _noise_deviations: Out::from(noises),
    );
    state.update(own.as_mapping())?;
    Ok((state, notes))
}

const POSITIVE: &str = "finite and above 0";

/// Where the noise is not read, it is 0.
fn ppca(model: &Model, with_noise: bool) -> PyResult<latent::Model> {
    let loadings = get!(model.loadings_).finite(get!(model.loadings_).matrix()?.t())?;
    let noise = if with_noise { noise_deviation(model)? } else { 0.0 };
    if with_noise && noise == 0.0 {
        return Err(get!(model.noise_variance_).refuse(format!("must be {POSITIVE}")));
    }
    let columns = (loadings.ncols(), "loadings_");
    let only = Parameters { weight: 1.0, mean: model.mean(columns)?, loadings, noise };
    Ok(latent::Model::new(vec![only], model.scale(columns)?.as_deref())?)
}

fn mixture(model: &Model) -> PyResult<latent::Model> {
    let (means, precision) = (get!(model.means_).finite_matrix()?, model.precision()?);
    let (count, loadings) = ((means.nrows(), "means_"), get!(model.loadings_));
    let stack = loadings.array(3)?;
    loadings.check_length(stack.layers(), "matrices", count)?;
    let weights =
        get!(model.weights_).values_where(count, POSITIVE, |w| w > 0.0 && w.is_finite())?;
    let (variances, twins) =
        (get!(model.noise_variance_).values_of(count)?, get!(model._noise_deviations).values()?);
    let [exact, low] =
        [get!(model._means).matrix()?.to_array()?, get!(model._means_low).matrix()?.to_array()?];
    let cluster = |m: usize| {
        loadings.check_length(
            stack.layer(m).rows(),
            "rows in each matrix",
            (means.ncols(), "means_"),
        )?;
        let twin = twins
            .iter()
            .skip(m)
            .chain(&twins)
            .find(|&&twin| is_square_of(variances[m], twin, precision));
        let noise = twin.copied().unwrap_or(variances[m].sqrt());
        if !(noise > 0.0 && noise.is_finite()) {
            return Err(get!(model.noise_variance_).refuse(format!("must be {POSITIVE}")));
        }
        let row = |all: &ndarray::Array2<f64>| {
            all.outer_iter().nth(m).map_or(Vec::new(), |row| row.to_vec())
        };
        let mean = exact_mean(row(&means), [row(&exact), row(&low)], precision);
        Ok(Parameters {
            weight: weights[m],
            mean,
            loadings: loadings.finite(stack.layer(m).t())?,
            noise,
        })
    };
    Ok(latent::Model::new((0..count.0).map(cluster).collect::<PyResult<_>>()?, None)?)
}

fn either(model: &Model) -> PyResult<latent::Model> {
    if get!(model.factor_correlation_).optional().is_some() {
        return Ok(super::factor::view(model)?.model);
    }
    if get!(model._means).optional().is_some() { mixture(model) } else { ppca(model, true) }
}

#[pyfunction]
fn ppca_transform(rows: Input, model: Model) -> PyResult<Out> {
    let view = ppca(&model, true)?;
    rows.map(model.py(), view.size(), |cx, rows| view.posterior_means(cx, rows)).map(Out::Matrix)
}

#[pyfunction]
fn ppca_inverse_transform(scores: Input, model: Model) -> PyResult<Out> {
    let view = ppca(&model, false)?;
    scores.map(model.py(), view.size(), |cx, scores| view.reconstruct(cx, scores)).map(Out::Matrix)
}

#[pyfunction]
fn ppca_covariance(model: Model) -> PyResult<(Out, bool)> {
    let (view, precision) = (ppca(&model, true)?, model.precision()?);
    let work = view.size() as f64 * view.standardizer.columns() as f64;
    run(model.py(), work, |cx| view.covariance(cx, precision)).map(Out::ranged)
}

fn spectrum(model: &Model) -> PyResult<(Vec<f64>, Vec<f64>, f64)> {
    let view = ppca(model, true)?;
    let (relative, shares) =
        run(model.py(), view.size() as f64, |cx| Ok(view.gaussian(cx)?.spectrum()))?;
    Ok((relative, shares, noise_deviation(model)?))
}

/// The deviation along each axis, its share of the variance, and whether it is only noise.
#[pyfunction]
fn ppca_spectrum(model: Model) -> PyResult<(Out, Out, Vec<bool>)> {
    let (relative, shares, noise) = spectrum(&model)?;
    let deviations: Vec<_> = relative.iter().map(|along| along * noise).collect();
    Ok((deviations.into(), shares.into(), relative.iter().map(|&along| along == 1.0).collect()))
}

/// The variance along each axis, and its share, in the model's precision.
#[pyfunction]
fn ppca_variances(model: Model) -> PyResult<[Out; 2]> {
    let ((relative, shares, noise), precision) = (spectrum(&model)?, model.precision()?);
    let variances = relative.iter().map(|along| (along * noise).powi(2)).collect();
    Ok([variances, shares].map(|values| Out::Vector(values, precision)))
}

fn monitor(rows: &Input, model: &Model, statistic: Statistic, summed: bool) -> PyResult<Ranged> {
    let (view, residual) = (ppca(model, true)?, statistic == Statistic::Spe);
    let size = if residual { noise_deviation(model)? } else { 1.0 };
    rows.map(model.py(), 8 * view.size(), |cx, rows| {
        Ranged::squares(view.monitor(cx, rows, residual, summed)?, size, rows.precision())
    })
}

#[pyfunction]
fn ppca_statistic(rows: Input, model: Model, statistic: Statistic) -> PyResult<(Out, bool)> {
    monitor(&rows, &model, statistic, true).map(|found| (Out::Column(found.values), found.in_range))
}

#[pyfunction]
fn ppca_contributions(rows: Input, model: Model, statistic: Statistic) -> PyResult<(Out, bool)> {
    monitor(&rows, &model, statistic, false).map(Out::ranged)
}

/// The root of each row's statistic, which stays in range where the square does not.
#[pyfunction]
fn ppca_distances(rows: Input, model: Model, statistic: Statistic) -> PyResult<Out> {
    let (view, residual) = (ppca(&model, true)?, statistic == Statistic::Spe);
    let size = if residual { noise_deviation(&model)? } else { 1.0 };
    let job = |cx: &_, rows: &dyn crate::sources::Source| view.monitor(cx, rows, residual, true);
    Ok(Out::Column((rows.map(model.py(), 8 * view.size(), job)?.sqrt() * size).into()))
}

#[pyfunction]
fn mixture_probabilities(rows: Input, model: Model) -> PyResult<Out> {
    let view = mixture(&model)?;
    rows.map(model.py(), view.size(), |cx, rows| view.probabilities(cx, rows)).map(Out::Matrix)
}

#[pyfunction]
fn latent_log_density(rows: Input, model: Model) -> PyResult<Out> {
    let view = either(&model)?;
    rows.map(model.py(), view.size(), |cx, rows| view.log_density(cx, rows)).map(Out::Column)
}

/// The filled rows and, if `spread` is wanted, their deviations.
#[pyfunction]
fn latent_impute(rows: Input, model: Model, spread: bool) -> PyResult<[Out; 2]> {
    let view = either(&model)?;
    Ok(rows
        .map(model.py(), view.size(), |cx, rows| view.impute(cx, rows, spread))?
        .map(Out::Matrix))
}

#[pyfunction]
fn latent_bic(rows: Input, model: Model) -> PyResult<f64> {
    let view = either(&model)?;
    rows.map(model.py(), view.size(), |cx, rows| view.bic(cx, rows))
}

/// What a sample is drawn from: the clusters' weights, their dimension, and the number of columns.
#[pyfunction]
fn latent_shape(model: Model) -> PyResult<(Vec<f64>, usize, usize)> {
    let view = either(&model)?;
    Ok((
        view.clusters.iter().map(|cluster| cluster.weight).collect(),
        view.latent(),
        view.standardizer.columns(),
    ))
}

#[pyfunction]
fn latent_sample(model: Model, clusters: Array, noise: Array, factors: Array) -> PyResult<Out> {
    let (view, precision) = (either(&model)?, model.precision()?);
    run(model.py(), noise.entries().rows() as f64 * view.size() as f64, |cx| {
        let clusters =
            crate::memory::collect(clusters.vector()?.into_iter().map(|at| at as usize))?;
        let draws = Draws { clusters, factors: factors.matrix()?, noise: noise.matrix()? };
        Out::narrowed(view.sample(cx, draws)?, precision)
    })
}
