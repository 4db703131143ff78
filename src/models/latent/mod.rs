//! Probabilistic PCA and mixtures of it: `x = mean + W·z + noise`, with `z ~ N(0, I)` and noise of
//! one variance in every column. NaN is a missing cell.

mod em;
mod infer;
pub mod mixture;
mod observed;
mod posterior;
pub mod ppca;
mod restart;
mod seeding;
mod support;

use ndarray::{Array1, Array2};

pub use infer::{Wanted, infer};

use crate::error::{Result, require};
use crate::moments::Standardizer;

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
}

impl Cluster {
    fn copy(&self) -> Result<Self> {
        Ok(Self {
            loadings: crate::memory::copy(self.loadings.view())?,
            mean: self.mean.clone(),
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

impl Model {
    fn latent(&self) -> usize {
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

    /// What each observed cell of a column adds to a log density when it is standardized.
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
