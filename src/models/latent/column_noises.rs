//! The EM for one cluster whose columns each have a noise variance of their own.

use ndarray::{Array1, Array2, s};

use super::distribution::{Cluster, Distribution, EM_FLOOR, Fitted, Stopping};
use super::em::{Bounds, run_em, slopes};
use super::observed::Observed;
use super::restart::RestartSearch;
use super::support::{Counts, Doubts};
use crate::error::Result;
use crate::kernels::MatrixView;
use crate::memory::{copy, tabulate};
use crate::parallel::Ctx;
use crate::solvers::lbfgs;

/// EM slows as it nears the maximum, and hands over to L-BFGS once the log-likelihood per row gains
/// less than this.
const TOLERANCE: f64 = 1e-8;
/// The least noise variance of a standardised column. Below it, the slopes are mostly rounding.
const FLOOR: f64 = 1e-7;

/// Where a noise is small or hardly determined EM crawls, so it takes at most this many steps.
const EM_STEPS: usize = 40;
/// A slope of the log-likelihood per row under this is a maximum.
const LEAST_SLOPE: f64 = 1e-6;

/// Continues by a quasi-Newton search from where EM stopped, with gradients from the sums of the E
/// step.
fn finish(
    cx: &Ctx,
    entries: MatrixView,
    mut fitted: Fitted,
    offset: f64,
    most_steps: usize,
) -> Result<Fitted> {
    let (only, rows) = (&fitted.model.clusters[0], entries.rows() as f64);
    let ((count, columns), noises) = (only.loadings.dim(), only.noises.as_ref().expect("its own"));
    let start = tabulate((columns, count + 2), |(j, p)| match p.checked_sub(count) {
        None => only.loadings[[p, j]],
        Some(0) => only.mean[j],
        Some(_) => noises[j].ln(),
    })?;
    let floor = |at: usize| if at % (count + 2) > count { FLOOR.ln() } else { f64::NEG_INFINITY };
    let floors = Array1::from_shape_fn(start.len(), floor);
    let probe = |at: &Array1<f64>| {
        let at = at.to_shape((columns, count + 2)).expect("of that shape");
        let cluster = Cluster {
            mean: at.column(count).to_owned(),
            loadings: copy(at.slice(s![.., ..count]).t())?,
            noises: Some(at.column(count + 1).exp()),
            ..*only
        };
        let model = Distribution {
            standardizer: fitted.model.standardizer.clone(),
            clusters: vec![cluster],
        };
        let (value, slopes) = slopes(&cx.silent(), entries, &model)?;
        Ok((-value / rows, Array1::from_iter(slopes / -rows), model))
    };
    let minimum = lbfgs(cx, (Array1::from_iter(start), &floors), (LEAST_SLOPE, most_steps), probe)?;
    fitted.history.extend(minimum.history.iter().map(|value| offset - value * rows));
    Ok(Fitted { model: minimum.found, settled: minimum.settled, mean_products: None, ..fitted })
}

/// The maximum from a `start` of standardised loadings and noise variances and, where the missing values make
/// one start unsafe, from the best of probabilistic PCA's.
pub fn with_own_noises(
    cx: &Ctx,
    entries: MatrixView,
    (loadings, noises): (Array2<f64>, Array1<f64>),
    most_steps: usize,
    seed: u64,
) -> Result<(Fitted, Doubts)> {
    let (observed, (count, columns)) = (Observed::new(cx, entries, true)?, loadings.dim());
    let (counts, stop) = (
        Counts::new(cx, entries, &observed.counts)?,
        Stopping { tolerance: TOLERANCE, most_steps },
    );
    // A noise variance that started at its lower bound could not leave that bound.
    let noises = Some(noises.mapv(|noise| noise.max(FLOOR.powf(0.25))));
    let mut starts =
        vec![Cluster { weight: 1.0, mean: Array1::zeros(columns), loadings, noise: 1.0, noises }];
    if count < columns.min(entries.rows() - 1) && !counts.start_is_safe(cx, entries, count)? {
        let search =
            RestartSearch::new(cx, entries, &observed, EM_FLOOR * observed.variance, seed)?;
        let even = search
            .run(count, Stopping { tolerance: TOLERANCE.sqrt(), ..stop }, false)?
            .0
            .model
            .clusters
            .remove(0);
        starts.push(Cluster {
            noises: Some(Array1::from_elem(columns, even.noise.max(FLOOR))),
            noise: 1.0,
            ..even
        });
    }
    let mut best: Option<Fitted> = None;
    for start in starts {
        let model =
            Distribution { standardizer: observed.standardizer.clone(), clusters: vec![start] };
        let first = Stopping { most_steps: most_steps.min(EM_STEPS), ..stop };
        let found =
            run_em(cx, entries, model, first, Bounds { offset: observed.offset, floor: FLOOR })?;
        let left = most_steps - found.history.len();
        let found = finish(cx, entries, found, observed.offset, left)?;
        if best.as_ref().is_none_or(|best| found.log_likelihood() > best.log_likelihood()) {
            best = Some(found);
        }
    }
    let doubts = Doubts { unlinked: counts.unlinked(cx, entries, count)?, ..Doubts::default() };
    Ok((best.expect("there was a start"), doubts))
}
