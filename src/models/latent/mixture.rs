//! Mixtures of probabilistic PCA, by EM from several starts.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::em::{Bounds, run_em};
use super::observed::Observed;
use super::seeding::Sample;
use super::{Fitted, Model, Parameters, Stopping, shared_methods};
use crate::error::{Result, require};
use crate::kernels::MatrixView;
use crate::models::{Element, run_fit, run_map};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::sources::{Source, load};

/// A noise variance stays above this share of the squared distance between neighbouring rows, or a
/// cluster on a few rows would have an infinite likelihood.
const FLOOR: f64 = 1e-8;
/// The least floor, whose inverse square can still be summed.
const LEAST_FLOOR: f64 = 1e-200;
/// A start's noise variance is at least this share of the same, so that EM does not begin collapsed.
const START_FLOOR: f64 = 1e-4;

/// The options of [`MixturePpca::fit_with`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct MixtureOptions {
    /// The number of flat clusters; 2 by default.
    pub clusters: usize,
    /// The dimension of each; 1 by default.
    pub latent: usize,
    /// The most likely of this many starts is kept; 5 by default.
    pub starts: usize,
    /// EM stops when the mean log-likelihood per row gains less than this; 1e-4 by default.
    pub tolerance: f64,
    /// 500 by default.
    pub most_steps: usize,
    /// That of the starts.
    pub seed: u64,
}

impl Default for MixtureOptions {
    fn default() -> Self {
        Self { clusters: 2, latent: 1, starts: 5, tolerance: 1e-4, most_steps: 500, seed: 0 }
    }
}

/// A mixture of probabilistic PCA models, by falling weight. NaN is a missing entry.
#[derive(Debug, Clone)]
pub struct MixturePpca {
    pub(crate) fitted: Fitted,
    pub(crate) clusters: Vec<Parameters>,
}

impl MixturePpca {
    pub(crate) fn solve(cx: &Ctx, source: &dyn Source, options: MixtureOptions) -> Result<Self> {
        let fitted = best_start(cx, load(cx, source)?.entries(), options)?;
        Ok(Self { clusters: fitted.model.parameters(false)?.0, fitted })
    }

    /// The best of five seeded starts, with `clusters` flats of dimension `latent`.
    pub fn fit<T: Element>(
        rows: ArrayView2<T>,
        clusters: usize,
        latent: usize,
        seed: u64,
    ) -> Result<Self> {
        Self::fit_with(rows, MixtureOptions { clusters, latent, seed, ..MixtureOptions::default() })
    }

    /// The same with any options.
    pub fn fit_with<T: Element>(rows: ArrayView2<T>, options: MixtureOptions) -> Result<Self> {
        run_fit(rows, |cx, rows| Self::solve(cx, rows, options))
    }

    /// Each cluster's share of the rows.
    pub fn weights(&self) -> Array1<f64> {
        self.clusters.iter().map(|cluster| cluster.weight).collect()
    }

    /// Each cluster's mean.
    pub fn means(&self) -> Vec<ArrayView1<'_, f64>> {
        self.clusters.iter().map(|cluster| ArrayView1::from(&cluster.mean[0])).collect()
    }

    /// Each cluster's `W`, with a column per latent dimension.
    pub fn loadings(&self) -> Vec<ArrayView2<'_, f64>> {
        self.clusters.iter().map(|cluster| cluster.loadings.t()).collect()
    }

    /// Each cluster's noise variance.
    pub fn noise_variances(&self) -> Array1<f64> {
        self.clusters.iter().map(|cluster| cluster.noise.powi(2)).collect()
    }

    /// The probability of each cluster, for each row.
    pub fn probabilities<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        let model = &self.fitted.model;
        run_map(rows, model.size(), |cx, rows| model.probabilities(cx, rows))
    }

    shared_methods!();
}

fn best_start(cx: &Ctx, entries: MatrixView, options: MixtureOptions) -> Result<Fitted> {
    let ((rows, columns), MixtureOptions { clusters, latent, tolerance, most_steps, .. }) =
        ((entries.rows(), entries.columns()), options);
    let observed = Observed::new(cx, entries, false)?;
    require!(
        (1..=rows).contains(&clusters),
        "n_mixtures={clusters} must be between 1 and n_samples={rows}"
    );
    require!(latent < columns, "n_latent={latent} must be below n_features={columns}");
    require!(options.starts > 0 && most_steps > 0, "n_init and max_iter must be positive");
    let mut random = Random::new(options.seed);
    let sample = Sample::draw(entries, &observed, clusters, &mut random)?;
    let grain = sample.grain(cx)?.unwrap_or(observed.variance);
    let bounds = Bounds { offset: observed.offset, floor: (FLOOR * grain).max(LEAST_FLOOR) };
    // A cluster with too few rows to measure its noise has a likelihood that means nothing. Its rows
    // count as if the noise were as coarse as the data's grain.
    let merit = |found: &Fitted| {
        let unearned = |&i: &usize| {
            let (cluster, few) = (&found.model.clusters[i], 2.0 * (latent + 2) as f64);
            let (held, gain) =
                (cluster.weight * rows as f64, (grain / cluster.noise).ln().max(0.0));
            if held < few { held * columns as f64 * (0.5 * gain + 1.0) } else { 0.0 }
        };
        found.log_likelihood() - found.floored.iter().map(unearned).sum::<f64>()
    };
    let mut best: Option<Fitted> = None;
    for start in 0..options.starts {
        let clusters = sample.start(
            cx,
            [clusters, latent],
            start % 2 == 0,
            START_FLOOR * grain,
            &mut random,
        )?;
        let model = Model { standardizer: observed.standardizer.clone(), clusters };
        let found = run_em(cx, entries, model, Stopping { tolerance, most_steps }, bounds)?;
        if best.as_ref().is_none_or(|best| merit(&found) > merit(best)) {
            best = Some(found);
        }
    }
    let mut best = best.expect("there was a start");
    best.model.clusters.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    best.floored =
        (0..clusters).filter(|&i| best.model.clusters[i].is_floored(bounds.floor)).collect();
    for cluster in &mut best.model.clusters {
        cluster.straighten(cx, entries.precision())?;
    }
    Ok(best)
}
