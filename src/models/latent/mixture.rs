//! Mixtures of probabilistic PCA, by EM from several starts.

use ndarray::{Array1, Array2, Array3, ArrayView1, ArrayView2, ArrayView3, Axis};

use super::capability::Latent;
use super::course::Course;
use super::distribution::{Distribution, Fitted, Parameters, Stopping};
use super::em::{Bounds, run_em};
use super::observed::Observed;
use super::seeding::SeedRows;
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView};
use crate::memory::{copy, tabulate};
use crate::models::traits::{Density, Fit, Model};
use crate::models::{Element, run_map};
use crate::order::sorted;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;
use crate::sources::{Source, load};
use crate::state::{StandardDeviations, as_fitted, model, options};

/// A noise variance stays above this fraction of the squared distance between neighbouring rows, or a
/// cluster on a few rows would have an infinite likelihood.
const FLOOR: f64 = 1e-8;
/// The least floor, whose inverse square can still be summed.
const LEAST_FLOOR: f64 = 1e-200;
/// A start's noise variance is at least this fraction of that squared distance, so that EM does not begin collapsed.
const START_FLOOR: f64 = 1e-4;

options! {
    /// The options of a [`MixturePpca`].
    #[derive(Copy)]
    pub struct MixtureOptions {
        /// The number of clusters; 2 by default.
        pub clusters: usize = 2,
        /// The dimension of each cluster's affine subspace; 1 by default.
        pub latent: usize = 1,
        /// The most likely of this many starts is kept; 5 by default.
        pub starts: usize = 5,
        /// EM stops when the mean log-likelihood per row gains less than this; 1e-4 by default.
        pub tolerance: f64 = 1e-4,
        /// The most steps from each start; 500 by default.
        pub most_steps: usize = 500,
        /// The seed of the random starts.
        pub seed: u64 = 0,
    }
}

model! {
    /// A mixture of probabilistic PCA models, by falling weight. NaN is a missing value.
    pub struct MixturePpca {
        means: Array2<f64> = means_ [clusters, features] => Any;
        loadings: Array3<f64> = loadings_ [clusters, features, latent] => Any;
        weights: Vec<f64> = weights_ [clusters].positive => Any;
        noises: StandardDeviations = noise_variance_ + _noise_deviations [clusters].positive => Any;
        /// Each fitted mean, as the sum of two float64 terms.
        fitted_means: Array2<f64> = _means => Any;
        fitted_means_low: Array2<f64> = _means_low => Any;
        precision: Precision = _single => Any;
        course: Course = ;
    }
    notes { in_range: bool = |m| m.noise_variances().iter().all(|&noise| m.precision.holds(noise)); }
}

impl Fit for MixturePpca {
    type Options = MixtureOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &MixtureOptions) -> Result<Self> {
        let fitted = best_start(cx, load(cx, source)?.entries(), *options)?;
        let (all, columns) = (fitted.model.parameters(false)?.0, source.shape().1);
        let term = |term: usize| tabulate((all.len(), columns), |(m, j)| all[m].mean[term][j]);
        let loading = |(row, i): (usize, usize)| all[row / columns].loadings[[i, row % columns]];
        let loadings = tabulate((all.len() * columns, options.latent), loading)?;
        let shape = (all.len(), columns, options.latent);
        Ok(Self {
            means: term(0)?,
            loadings: loadings.into_shape_with_order(shape).expect("row-major"),
            weights: all.iter().map(|cluster| cluster.weight).collect(),
            noises: StandardDeviations(all.iter().map(|cluster| cluster.noise).collect()),
            fitted_means: term(0)?,
            fitted_means_low: term(1)?,
            precision: source.precision(),
            course: fitted.into(),
        })
    }

    fn work(_: (usize, usize), _: &MixtureOptions) -> f64 {
        f64::INFINITY
    }

    fn converged(&self) -> bool {
        self.course.converged
    }
}

impl Model for MixturePpca {
    fn size(&self) -> usize {
        self.means.len() * (self.loadings.dim().2 + 4).pow(2)
    }
}

impl Latent for MixturePpca {
    fn distribution(&self, _: &Ctx) -> Result<Distribution> {
        let cluster = |m: usize| {
            let row =
                |all: &Array2<f64>| all.outer_iter().nth(m).map_or(Vec::new(), |row| row.to_vec());
            let [high, low] = [&self.fitted_means, &self.fitted_means_low].map(row);
            Ok(Parameters {
                weight: self.weights[m],
                mean: as_fitted::mean(row(&self.means), [&high, &low], self.precision)?,
                loadings: copy(self.loadings.index_axis(Axis(0), m).t())?,
                noise: self.noises.0[m],
            })
        };
        Distribution::new((0..self.weights.len()).map(cluster).collect::<Result<_>>()?, None)
    }

    fn fitted_precision(&self) -> Precision {
        self.precision
    }
}

impl Density for MixturePpca {
    fn log_density_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        self.distribution(cx)?.log_density(cx, rows)
    }
}

impl MixturePpca {
    /// The fraction of the rows in each cluster.
    pub fn weights(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.weights)
    }

    /// Each cluster's mean, in rows.
    pub fn means(&self) -> ArrayView2<'_, f64> {
        self.means.view()
    }

    /// Each cluster's `W`, with a column per latent dimension.
    pub fn loadings(&self) -> ArrayView3<'_, f64> {
        self.loadings.view()
    }

    /// Each cluster's noise variance.
    pub fn noise_variances(&self) -> Array1<f64> {
        ArrayView1::from(&self.noises.0).pow2()
    }

    /// The log-likelihood after each step from the start that was kept, summed over rows.
    pub fn history(&self) -> &[f64] {
        &self.course.history
    }

    /// The probability of each cluster, for each row.
    pub fn probabilities<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(rows, self.size(), |cx, rows| self.distribution(cx)?.probabilities(cx, rows))
    }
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
    let sample = SeedRows::draw(entries, &observed, clusters, &mut random)?;
    let grain = sample.grain(cx)?.unwrap_or(observed.variance);
    let bounds = Bounds { offset: observed.offset, floor: (FLOOR * grain).max(LEAST_FLOOR) };
    // A cluster with too few rows to measure its noise has a likelihood that means nothing. Its
    // rows count as if the noise were as large as the distance between neighbouring rows.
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
        let model = Distribution { standardizer: observed.standardizer.clone(), clusters };
        let found = run_em(cx, entries, model, Stopping { tolerance, most_steps }, bounds)?;
        if best.as_ref().is_none_or(|best| merit(&found) > merit(best)) {
            best = Some(found);
        }
    }
    let mut best = best.expect("there was a start");
    best.model.clusters = sorted(best.model.clusters, |cluster| -cluster.weight);
    best.floored =
        (0..clusters).filter(|&i| best.model.clusters[i].is_floored(bounds.floor)).collect();
    for cluster in &mut best.model.clusters {
        cluster.straighten(cx, entries.precision())?;
    }
    Ok(best)
}
