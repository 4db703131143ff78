//! The distribution that all latent models share: a mixture of Gaussians, each near an affine subspace.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use crate::error::{Result, require};
use crate::kernels::MatrixView;
use crate::maps::Standardizer;
use crate::parallel::Ctx;
use crate::real::{Precision, largest, two_sum, unit_for};
use crate::sources::Dense;
use crate::spectrum::{Count, rules, svd};

/// EM finds the noise variance by a subtraction, which resolves this fraction of the variance.
pub const EM_FLOOR: f64 = 1e-12;

/// One Gaussian near an affine subspace, in standardized units.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub weight: f64,
    pub mean: Array1<f64>,
    /// `Wᵀ`.
    pub loadings: Array2<f64>,
    /// The noise variance.
    pub noise: f64,
    /// A noise variance for each column, while factor analysis is fitted. `noise` is then 1.
    pub noises: Option<Array1<f64>>,
}

/// Clusters, and the standardizer that gives their units.
#[derive(Debug, Clone)]
pub struct Distribution {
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

/// A distribution, and the fit that led to it.
#[derive(Debug, Clone)]
pub struct Fitted {
    pub model: Distribution,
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
    pub fn copy(&self) -> Result<Self> {
        Ok(Self {
            loadings: crate::memory::copy(self.loadings.view())?,
            mean: self.mean.clone(),
            noises: self.noises.clone(),
            ..*self
        })
    }

    /// The least noise variance, given one for the whole table. EM finds it by a subtraction from the
    /// cluster's own variance.
    pub fn floor(&self, least: f64) -> f64 {
        least.max(EM_FLOOR * self.loadings.fold(0.0, |sum, x| sum + x * x) / self.mean.len() as f64)
    }

    /// The floor moves a little with the loadings, and the last steps to it are slow.
    pub fn is_floored(&self, least: f64) -> bool {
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

impl Distribution {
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

    /// The clusters in the input's units, and the columns' scales, for a fit with or without `scale`.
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

    pub fn check(&self, columns: usize) -> Result<()> {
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
    pub fn log_gains(&self) -> Vec<f64> {
        self.standardizer
            .unit
            .iter()
            .zip(&self.standardizer.inverse_scale)
            .map(|(unit, inverse_scale)| unit.ln() + inverse_scale.ln())
            .collect()
    }
}

impl Fitted {
    pub fn log_likelihood(&self) -> f64 {
        self.history[self.history.len() - 1]
    }
}

impl Cluster {
    /// Rotates `z`, which changes no density, so that the loadings are orthogonal and fall in
    /// length. Returns the directions of the loadings.
    pub fn straighten(&mut self, cx: &Ctx, precision: Precision) -> Result<Array2<f64>> {
        if self.loadings.is_empty() {
            return Ok(self.loadings.clone());
        }
        let found =
            svd(&cx.silent(), &Dense::from(MatrixView::from(self.loadings.view())), Count::All)?;
        let mut axes = found.right.into_array::<f64>()?;
        rules::fix_signs(cx, axes.view_mut(), precision)?;
        self.loadings.assign(&axes);
        self.loadings *= &ArrayView1::from(&found.values).insert_axis(Axis(1));
        Ok(axes)
    }
}
