//! Probabilistic PCA and mixtures of it: `x = mean + W·z + noise`, with `z ~ N(0, I)` and noise of
//! one variance in every column. NaN is a missing entry.

pub mod count;
mod em;
mod infer;
mod maximum;
pub mod mixture;
mod observed;
mod own_noises;
mod posterior;
pub mod ppca;
mod restart;
mod sample;
mod seeding;
mod support;

use ndarray::{Array1, Array2};

pub use own_noises::with_own_noises;
pub use sample::Draws;

use crate::error::{Result, require};
use crate::maps::Standardizer;
use crate::real::{Precision, largest, two_sum, unit_for};

/// EM finds the noise variance by a subtraction, which resolves this share of the variance.
const EM_FLOOR: f64 = 1e-12;

/// One flat Gaussian, in standardized units.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub weight: f64,
    pub mean: Array1<f64>,
    /// `Wᵀ`.
    pub loadings: Array2<f64>,
    /// The noise variance.
    pub noise: f64,
    /// While factor analysis is fitted: one for each column, and `noise` is 1.
    pub noises: Option<Array1<f64>>,
}

/// Clusters, and the standardizer that they live in.
#[derive(Debug, Clone)]
pub struct Model {
    pub standardizer: Standardizer,
    pub clusters: Vec<Cluster>,
}

/// When an iteration stops.
#[derive(Clone, Copy)]
pub struct Stopping {
    /// The change in mean log-likelihood per row.
    pub tolerance: f64,
    pub most_steps: usize,
}

/// A model, and the fit that led to it.
#[derive(Debug, Clone)]
pub struct Fitted {
    pub model: Model,
    /// The log-likelihood after each step, summed over rows, in the data's units.
    pub history: Vec<f64>,
    /// The steps ended by the tolerance, and not by their limit.
    pub settled: bool,
    /// The clusters whose noise variance is only a floor.
    pub floored: Vec<usize>,
    /// The sum over rows of `E[z]·E[z]ᵀ`, under the first cluster as EM left it.
    pub mean_products: Option<Array2<f64>>,
}

impl Cluster {
    fn copy(&self) -> Result<Self> {
        Ok(Self {
            loadings: crate::memory::copy(self.loadings.view())?,
            mean: self.mean.clone(),
            noises: self.noises.clone(),
            ..*self
        })
    }

    /// The least noise variance, given one for the whole table. EM finds it by a subtraction from the
    /// cluster's own variance.
    fn floor(&self, least: f64) -> f64 {
        least.max(EM_FLOOR * self.loadings.fold(0.0, |sum, x| sum + x * x) / self.mean.len() as f64)
    }

    /// The floor moves a little with the loadings, and the last steps to it are slow.
    fn is_floored(&self, least: f64) -> bool {
        self.noise <= 4.0 * self.floor(least)
    }
}

/// A cluster in the input's units, but for the columns' scales.
#[derive(Debug, Clone)]
pub struct Parameters {
    pub weight: f64,
    /// The mean is the sum of the two terms.
    pub mean: [Vec<f64>; 2],
    /// `Wᵀ`.
    pub loadings: Array2<f64>,
    /// The root of the noise variance, which stays in range whenever the data does.
    pub noise: f64,
}

impl Model {
    /// Measures from the first cluster's mean, in a unit that keeps squares in range.
    pub fn new(clusters: Vec<Parameters>, scale: Option<&[f64]>) -> Result<Self> {
        require!(!clusters.is_empty(), "the model has no clusters");
        let standardizer = Standardizer::fitted(clusters[0].mean.clone(), scale);
        let offset = |Parameters { mean: [mean, low], .. }: &Parameters| {
            let Standardizer { mean: origin, mean_low, inverse_scale, .. } = &standardizer;
            Array1::from_shape_fn(mean.len(), |j| {
                ((mean[j] - origin[j]) + (low[j] - mean_low[j])) * inverse_scale[j]
            })
        };
        let offsets: Vec<_> = clusters.iter().map(offset).collect();
        let size = |cluster: &Parameters| largest(&cluster.loadings).max(cluster.noise);
        let sizes = clusters.iter().map(size).chain(offsets.iter().map(largest));
        let unit = unit_for(sizes.fold(0.0, f64::max), Precision::Double);
        let total: f64 = clusters.iter().map(|cluster| cluster.weight).sum();
        let cluster = |(given, offset): (Parameters, Array1<f64>)| Cluster {
            weight: given.weight / total,
            mean: offset * unit,
            loadings: given.loadings * unit,
            noise: (given.noise * unit).powi(2),
            noises: None,
        };
        let clusters = clusters.into_iter().zip(offsets).map(cluster).collect();
        Ok(Self { standardizer: standardizer.in_units_of(unit.recip()), clusters })
    }

    /// The reverse, for a model that was fitted with or without `scale`: its clusters, and its scales.
    pub fn parameters(&self, scale: bool) -> Result<(Vec<Parameters>, Vec<f64>)> {
        let Standardizer { mean, mean_low, inverse_scale, .. } = &self.standardizer;
        let unit = if scale { 1.0 } else { inverse_scale[0] };
        let cluster = |cluster: &Cluster| {
            let moved =
                |j: usize| two_sum(mean[j], mean_low[j] + cluster.mean[j] / inverse_scale[j]);
            let (mean, low) = (0..mean.len()).map(moved).unzip();
            let loadings = crate::memory::copy(cluster.loadings.view())? / unit;
            Ok(Parameters {
                weight: cluster.weight,
                mean: [mean, low],
                loadings,
                noise: cluster.noise.sqrt() / unit,
            })
        };
        let scales = inverse_scale.iter().map(|factor| unit / factor).collect();
        Ok((self.clusters.iter().map(cluster).collect::<Result<_>>()?, scales))
    }

    /// The multiply-adds for one row.
    pub fn size(&self) -> usize {
        (self.clusters.len() * (self.latent() + 4).pow(2)) * self.standardizer.columns()
    }

    pub fn latent(&self) -> usize {
        self.clusters[0].loadings.nrows()
    }

    fn check(&self, columns: usize) -> Result<()> {
        require!(!self.clusters.is_empty(), "the model has no clusters");
        let fits = |cluster: &Cluster| {
            cluster.mean.len() == columns
                && cluster.loadings.dim() == (self.latent(), columns)
                && cluster.noise > 0.0
        };
        require!(
            self.standardizer.columns() == columns && self.clusters.iter().all(fits),
            "the model's arrays do not fit each other, or the {columns} columns of X"
        );
        Ok(())
    }

    /// What each observed entry of a column adds to a log density when it is standardized.
    fn log_gains(&self) -> Vec<f64> {
        self.standardizer
            .unit
            .iter()
            .zip(&self.standardizer.inverse_scale)
            .map(|(unit, inverse_scale)| unit.ln() + inverse_scale.ln())
            .collect()
    }
}

impl Fitted {
    /// Whether this is a maximum, and none that a floor made.
    pub fn converged(&self) -> bool {
        self.settled && self.floored.is_empty()
    }

    pub fn log_likelihood(&self) -> f64 {
        self.history[self.history.len() - 1]
    }
}

/// The public methods that both latent models have.
macro_rules! shared_methods {
    () => {
        /// Whether EM met its tolerance before it ran out of steps, with no noise variance at a floor.
        pub fn converged(&self) -> bool {
            self.fitted.converged()
        }

        /// The log-likelihood after each step, summed over rows.
        pub fn history(&self) -> &[f64] {
            &self.fitted.history
        }

        /// The log density of each row's observed entries.
        pub fn log_density<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
            let model = &self.fitted.model;
            run_map(rows, model.size(), |cx, rows| model.log_density(cx, rows))
                .map($crate::models::only_column)
        }

        /// The rows, with conditional means in their missing entries.
        pub fn impute<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
            let model = &self.fitted.model;
            run_map(rows, model.size(), |cx, rows| {
                model.impute(cx, rows, false).map(|[filled, _]| filled)
            })
        }

        /// The conditional deviation of each entry; 0 where it is observed.
        pub fn imputation_deviations<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
            let model = &self.fitted.model;
            run_map(rows, model.size(), |cx, rows| {
                model.impute(cx, rows, true).map(|[_, spread]| spread)
            })
        }

        /// The Bayesian information criterion on these rows; lower is better.
        pub fn bic<T: Element>(&self, rows: ArrayView2<T>) -> Result<f64> {
            run_fit(rows, |cx, rows| self.fitted.model.bic(cx, rows))
        }

        /// Draws `count` rows.
        pub fn sample(&self, count: usize, seed: u64) -> Result<Array2<f64>> {
            self.fitted.model.sample(&Ctx::default(), self.fitted.model.draws(count, seed)?)
        }
    };
}
use shared_methods;
