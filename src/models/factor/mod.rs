//! Factor analysis: `x = mean + Λ·f + noise`, with a noise variance for each column, by maximum
//! likelihood.
//!
//! In units of each column's noise it is probabilistic PCA with a noise of 1, so a fitted model is
//! applied as a [`Distribution`].

mod adequacy;
mod count;
mod ecm;
mod fit;
mod fit_test;
mod incomplete;
mod profile;
mod sample;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

pub(crate) use adequacy::adequacy_of;
pub use adequacy::{Adequacy, adequacy};
pub use count::FactorCount;
pub use fit::FactorOptions;
pub use fit_test::{ChiSquareTest, FitTest};
pub(crate) use sample::Sample;

use super::gaussian::Gaussian;
use super::latent::{Distribution, Latent, Parameters};
use super::projection::Projection;
use super::rotation::{correlation_root, explained};
use super::traits::{Covariance, Density, Model, Monitor, Scores, Statistic};
use super::{Element, run_fit};
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView, product};
use crate::maps::{LinearMap, Ranged, Standardizer};
use crate::memory::{copy, ensure};
use crate::parallel::Ctx;
use crate::real::{Precision, largest};
use crate::solvers::inverse_factor;
use crate::sources::{Dense, Source};
use crate::spectrum::{Count, svd};
use crate::state::{Mean, StandardDeviations, model};

/// A uniqueness up to this is a Heywood case, as in R's `factanal`.
const HEYWOOD: f64 = 0.005;
/// Up to this condition number, the normal equations of the scores keep ten digits.
const WELL_CONDITIONED: f64 = 1e5;

model! {
    /// A fitted factor analysis. NaN is a missing value.
    pub struct FactorAnalysis {
        /// `Λᵀ` in the input's units.
        components: Array2<f64> = components_ [components, features]
            => Transform | Inverse | Density | Covariance | Monitor;
        noise: StandardDeviations = noise_variance_ + _noise_deviations [features].positive
            => Transform | Density | Covariance | Monitor;
        mean: Mean = mean_ + _mean + _mean_low [features]
            => Transform | Inverse | Density | Covariance | Monitor;
        /// `Λ` in units of the model's standard deviation in each column.
        loadings: Array2<f64> = loadings_ [features, components] => Spectrum;
        correlation: Array2<f64> = factor_correlation_
            => Transform | Density | Covariance | Monitor | Spectrum;
        uniquenesses: Array1<f64> = uniquenesses_ [features];
        /// The log-likelihood after each step, summed over rows.
        history: Vec<f64> = loglike_.exact;
        rows: Option<usize> = n_samples_;
        /// The sum of the weights, if the rows had any.
        weight: Option<f64> = _total_weight;
        fit_test: Option<FitTest> = _fit_test.or_nan;
        precision: Precision = _single => Any;
        /// Whether the search for the maximum met its tolerance, and whether the rotation did.
        settled: bool;
        rotation_settled: bool;
        /// The columns that are never observed together with enough of the others.
        unlinked: Vec<usize>;
    }
    derived {
        communalities_: Array1<f64> = |m| 1.0 - &m.uniquenesses;
        n_iter_: usize = |m| m.history.len();
        converged_: bool = super::traits::Fit::converged;
    }
    notes {
        settled: bool = |m| m.settled;
        rotation_settled: bool = |m| m.rotation_settled;
        heywood: Vec<usize> = Self::heywood_cases;
        unlinked: Vec<usize> = |m| m.unlinked.clone();
        in_range: bool = |m| m.noise.0.iter().all(|noise| m.precision.holds(noise * noise));
    }
}

impl Model for FactorAnalysis {
    fn size(&self) -> usize {
        (self.components.nrows() + 4).pow(2) * self.components.ncols()
    }
}

impl Scores for FactorAnalysis {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let matrix = self.regression(cx)?;
        match LinearMap::new(&self.in_noise_units(), matrix.view().into()).forward(cx, rows) {
            Err(error) if error.is_missing() => {}
            complete => return complete,
        }
        let root = self.correlation_root(cx)?;
        let means = self.uncorrelated(cx, root.as_ref())?.posterior_means(cx, rows)?;
        let Some(root) = root else { return Ok(means) };
        LinearMap::new(&Standardizer::identity(root.nrows()), root.view().into())
            .forward(cx, &Dense::from(means.entries()))
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        let centring = Standardizer::fitted(self.mean.clone(), None);
        LinearMap::new(&centring, self.components.view().into()).backward(cx, scores)
    }

    fn affine(&self, cx: &Ctx) -> Result<Projection> {
        Projection::of(LinearMap::new(&self.in_noise_units(), self.regression(cx)?.view().into()))
    }
}

impl Latent for FactorAnalysis {
    fn distribution(&self, cx: &Ctx) -> Result<Distribution> {
        self.uncorrelated(cx, self.correlation_root(cx)?.as_ref())
    }

    fn fitted_precision(&self) -> Precision {
        self.precision
    }

    /// The model has the parameters of probabilistic PCA, and a noise variance for each further column.
    fn bic_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<f64> {
        let (count, columns) = rows.shape();
        Ok(self.distribution(cx)?.bic(cx, rows)? + (columns - 1) as f64 * (count as f64).ln())
    }
}

impl Density for FactorAnalysis {
    fn log_density_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        self.distribution(cx)?.log_density(cx, rows)
    }
}

impl Covariance for FactorAnalysis {
    fn order(&self) -> usize {
        self.components.ncols()
    }

    fn covariance_of(&self, cx: &Ctx) -> Result<Ranged> {
        self.distribution(cx)?.covariance(cx, self.precision)
    }

    /// The covariance is inverted as a whole: by way of the noise, a small uniqueness would cost digits.
    fn precision_of(&self, cx: &Ctx) -> Result<Ranged> {
        ensure(48.0 * (self.order() as f64).powi(2), "work with the loadings instead")?;
        let covariance = self.distribution(cx)?.covariance(cx, Precision::Double)?.values;
        let whole =
            Gaussian::of_covariance(cx, vec![0.0; self.order()], covariance.entries(), false)?;
        Gaussian { precision: self.precision, ..whole }.precision_of(cx)
    }
}

/// Both statistics are in units of each column's noise, so neither depends on the columns' units.
impl Monitor for FactorAnalysis {
    fn statistic_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        let totals = self.distribution(cx)?.monitor(cx, rows, which == Statistic::Spe, true)?;
        Ranged::squares(totals, 1.0, rows.precision())
    }

    fn contributions_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        let parts = self.distribution(cx)?.monitor(cx, rows, which == Statistic::Spe, false)?;
        Ranged::squares(parts, 1.0, rows.precision())
    }
}

impl FactorAnalysis {
    fn correlation_root(&self, cx: &Ctx) -> Result<Option<Array2<f64>>> {
        correlation_root(cx, &self.correlation, self.components.nrows())
    }

    /// The same distribution with uncorrelated factors, which `root` mixes into the model's.
    fn uncorrelated(&self, cx: &Ctx, root: Option<&Array2<f64>>) -> Result<Distribution> {
        let loadings = match root {
            Some(root) => product(cx, root.view(), self.components.view())?,
            None => copy(self.components.view())?,
        };
        let (mean, loadings) = (self.mean.clone(), loadings / ArrayView1::from(&self.noise.0));
        let only = Parameters { weight: 1.0, mean, loadings, noise: 1.0 };
        Distribution::new(vec![only], Some(&self.noise.0))
    }

    /// The matrix that takes complete rows, in units of the noise, to their scores. For loadings `B` in
    /// those units it is `(Φ⁻¹ + B·Bᵀ)⁻¹·B`.
    fn regression(&self, cx: &Ctx) -> Result<Array2<f64>> {
        let loadings = copy(self.components.view())? / ArrayView1::from(&self.noise.0);
        let (count, mut system) = (loadings.nrows(), product(cx, loadings.view(), loadings.t())?);
        if count == 0 {
            return Ok(loadings);
        }
        if self.correlation.dim() == (count, count) {
            let (inverse, pivots) = inverse_factor(cx, self.correlation.view(), 0.0)?;
            system += &product(cx, inverse.t(), inverse.view())?;
            if !pivots.contains(&0.0) && largest(system.diag()) < WELL_CONDITIONED {
                let inverse = inverse_factor(cx, system.view(), 0.0)?.0;
                return product(
                    cx,
                    product(cx, inverse.t(), inverse.view())?.view(),
                    loadings.view(),
                );
            }
        }
        // Loadings `U·S·Vᵀ` of uncorrelated factors give `U·S/(S² + 1)·Vᵀ`.
        let root = self.correlation_root(cx)?.unwrap_or_else(|| Array2::eye(count));
        let uncorrelated = product(cx, root.view(), loadings.view())?;
        let found = svd(cx, &Dense::from(MatrixView::from(uncorrelated.view())), Count::All)?;
        let shrunk = Array1::from(found.values).mapv(|value| (value + value.recip()).recip());
        let left = root.dot(&(found.left.into_array::<f64>()?.reversed_axes() * shrunk));
        product(cx, left.view(), found.right.into_array::<f64>()?.view())
    }

    fn in_noise_units(&self) -> Standardizer {
        Standardizer::fitted(self.mean.clone(), Some(&self.noise.0))
    }

    /// The standardised variance that each factor explains.
    pub fn explained_variance(&self) -> Result<Array1<f64>> {
        let count = self.loadings.ncols();
        require!(
            self.correlation.dim() == (count, count),
            "factor_correlation_ must be {count} by {count}, as loadings_ calls for."
        );
        Ok(explained(&self.loadings, &self.correlation))
    }

    /// The mean row.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// The loadings in standardised units, with a column per factor. Oblique loadings are the pattern.
    pub fn loadings(&self) -> ArrayView2<'_, f64> {
        self.loadings.view()
    }

    /// The correlation of each column with each factor.
    pub fn structure(&self) -> Array2<f64> {
        self.loadings.dot(&self.correlation)
    }

    /// The fraction of each column's variance that is noise.
    pub fn uniquenesses(&self) -> ArrayView1<'_, f64> {
        self.uniquenesses.view()
    }

    /// The correlations of the factors.
    pub fn factor_correlation(&self) -> ArrayView2<'_, f64> {
        self.correlation.view()
    }

    /// The log-likelihood after each step, summed over rows.
    pub fn history(&self) -> &[f64] {
        &self.history
    }

    /// The test that the factors suffice, where the rows determine an unrestricted covariance.
    pub fn fit_test(&self) -> Option<FitTest> {
        self.fit_test
    }

    /// The columns with next to no noise, where the likelihood has no maximum within its range.
    pub fn heywood_cases(&self) -> Vec<usize> {
        (0..self.uniquenesses.len()).filter(|&j| self.uniquenesses[j] <= HEYWOOD).collect()
    }
}

/// The number of common factors of rows, in which NaN is a missing value.
pub fn count_factors<T: Element>(rows: ArrayView2<T>) -> Result<FactorCount> {
    run_fit(rows, |cx, rows| Sample::with(cx, rows, |sample| sample.count(cx)))
}
