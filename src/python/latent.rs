//! Probabilistic PCA and its mixtures.

use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, dict};
use super::job::{run, run_with, work};
use crate::error::{Result, require};
use crate::linalg::with_precision;
use crate::memory::{copy, tabulate};
use crate::models::latent::ppca::{self, Doubts, Ppca, Solver};
use crate::models::latent::{Cluster, Fitted, Model, Stopping, Wanted, infer, mixture};
use crate::spectrum::Count;

/// The clusters' loadings lie one above another in `_loadings`. `settled` and `floored` say why a fit
/// has not converged.
fn state(py: Python, fitted: Fitted) -> PyResult<Dict> {
    let clusters = &fitted.model.clusters;
    let each = |term: fn(&Cluster) -> f64| Out::from(clusters.iter().map(term).collect::<Vec<_>>());
    let (latent, columns) = clusters[0].loadings.dim();
    let means = tabulate((clusters.len(), columns), |(m, j)| clusters[m].mean[j])?;
    let loadings = tabulate((clusters.len() * latent, columns), |(i, j)| {
        clusters[i / latent].loadings[[i % latent, j]]
    })?;
    Ok(dict!(py,
        "n_features_in_" => fitted.model.standardizer.columns(),
        "n_iter_" => fitted.history.len(),
        "converged_" => fitted.converged(),
        "settled" => fitted.settled,
        "floored" => &fitted.floored,
        "log_likelihood_" => fitted.log_likelihood(),
        "log_likelihood_history_" => Out::from(fitted.history.clone()),
        "_frame" => Out::standardizer(&fitted.model.standardizer),
        "_weights" => each(|cluster| cluster.weight),
        "_noises" => each(|cluster| cluster.noise),
        "_means" => Out::from(means),
        "_loadings" => Out::from(loadings),
    ))
}

fn model([standardizer, weights, noises, means, loadings]: &[Array; 5]) -> Result<Model> {
    let (weights, noises, means) = (weights.vector()?, noises.vector()?, means.matrix()?);
    let (count, loadings) = (weights.len(), loadings.matrix()?);
    require!(
        count > 0 && noises.len() == count && means.nrows() == count,
        "the model's arrays do not fit each other"
    );
    let latent = loadings.nrows() / count;
    let cluster = |m: usize| {
        Ok(Cluster {
            weight: weights[m],
            noise: noises[m],
            mean: means.row(m).to_owned(),
            loadings: copy(loadings.slice(ndarray::s![m * latent..(m + 1) * latent, ..]))?,
        })
    };
    Ok(Model {
        standardizer: standardizer.standardizer()?,
        clusters: (0..count).map(cluster).collect::<Result<_>>()?,
    })
}

/// `iteration` is the tolerance, the most steps and the seed. Also returns the axes, and the
/// [`Doubts`].
#[pyfunction]
pub fn ppca_fit<'py>(
    py: Python<'py>,
    rows: Array,
    count: Count,
    solver: &str,
    scale: bool,
    iteration: (f64, usize, u64),
    progress: Option<Py<PyAny>>,
) -> PyResult<(Dict<'py>, Out, Dict<'py>)> {
    let solver = match solver {
        "closed_form" => Solver::ClosedForm,
        "em" => Solver::Em,
        _ => Solver::Auto,
    };
    let (tolerance, most_steps, seed) = iteration;
    let options =
        ppca::Options { count, solver, scale, stop: Stopping { tolerance, most_steps }, seed };
    let found = run_with(py, f64::INFINITY, progress, |cx| Ppca::fit(cx, rows.cells(), options))?;
    let Doubts { overfit, unconfirmed, scarce, unlinked } = found.doubts;
    let doubts = dict!(py, "overfit" => overfit, "unconfirmed" => unconfirmed, "scarce" => scarce, "unlinked" => unlinked);
    Ok((state(py, found.fitted)?, found.axes.into(), doubts))
}

/// `sizes` are the clusters, their dimension and the starts.
#[pyfunction]
pub fn mixture_fit(
    py: Python,
    rows: Array,
    sizes: [usize; 3],
    iteration: (f64, usize, u64),
    progress: Option<Py<PyAny>>,
) -> PyResult<Dict> {
    let ([clusters, latent, starts], (tolerance, most_steps, seed)) = (sizes, iteration);
    let options = mixture::Options {
        clusters,
        latent,
        starts,
        stop: Stopping { tolerance, most_steps },
        seed,
    };
    state(py, run_with(py, f64::INFINITY, progress, |cx| mixture::fit(cx, rows.cells(), options))?)
}

/// The four results of [`infer`]; `wanted` chooses among the last three.
#[pyfunction]
pub fn latent_infer(
    py: Python,
    rows: Array,
    state: [Array; 5],
    wanted: [bool; 3],
) -> PyResult<[Out; 4]> {
    let (cells, [latent, filled, spread]) = (rows.cells(), wanted);
    run(py, work(cells, (state[4].cells().rows() + 4).pow(2)), |cx| {
        with_precision!(cells.precision(), T => {
            let found = infer::<T>(cx, cells, &model(&state)?, Wanted { latent, filled, spread })?;
            Ok([found.scores.into(), found.latent.into(), found.filled.into(), found.spread.into()])
        })
    })
}
