//! Probabilistic PCA by maximum likelihood (Tipping and Bishop, 1999).

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::maximum::Maximum;
use super::{Fitted, Parameters, shared_methods};
use crate::error::{Result, require};
use crate::models::{Element, run_fit, run_map};
use crate::parallel::{self, Ctx};
use crate::real::Precision;
use crate::sources::Source;
use crate::spectrum::Count;

/// The way to the maximum.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum PpcaSolver {
    /// The closed form, unless an entry is missing.
    #[default]
    Auto,
    /// From a PCA. A missing entry is an error.
    ClosedForm,
    /// Expectation and maximisation.
    Em,
}

/// The options of [`Ppca::fit_with`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct PpcaOptions {
    /// [`Count::All`] keeps one dimension for the noise. A fraction is an error.
    pub count: Count,
    /// The way to the maximum.
    pub solver: PpcaSolver,
    /// Fit the standardised columns.
    pub scale: bool,
    /// EM stops when the mean log-likelihood per row gains less than this; 1e-6 by default.
    pub tolerance: f64,
    /// 1000 by default.
    pub most_steps: usize,
    /// That of the starts.
    pub seed: u64,
}

impl Default for PpcaOptions {
    fn default() -> Self {
        Self {
            count: Count::All,
            solver: PpcaSolver::Auto,
            scale: false,
            tolerance: 1e-6,
            most_steps: 1000,
            seed: 0,
        }
    }
}

/// Where the data does not support a fit.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Doubts {
    /// There are too few entries for this many components.
    pub overfit: bool,
    /// The likelihood has several maxima, and only one start reached this one.
    pub unconfirmed: bool,
    /// Columns that are fitted exactly, since they have so few entries.
    pub scarce: Vec<usize>,
    /// Columns that are too seldom seen together with the others.
    pub unlinked: Vec<usize>,
}

/// Probabilistic PCA, fitted by maximum likelihood. NaN is a missing entry.
#[derive(Debug, Clone)]
pub struct Ppca {
    pub(crate) fitted: Fitted,
    pub(crate) parameters: Parameters,
    pub(crate) scale: Vec<f64>,
    pub(crate) axes: Array2<f64>,
    pub(crate) doubts: Doubts,
    /// For each axis, the root of the sum of the squared scores of the training rows, once imputed.
    pub(crate) score_lengths: Vec<f64>,
}

impl Ppca {
    pub(crate) fn solve(cx: &Ctx, source: &dyn Source, options: PpcaOptions) -> Result<Self> {
        require!(options.most_steps > 0, "max_iter must be positive");
        let Maximum { fitted, axes, doubts, mean_lengths } = Maximum::fit(cx, source, options)?;
        let (mut clusters, scale) = fitted.model.parameters(options.scale)?;
        let parameters = clusters.remove(0);
        let score_length = |(i, loadings): (usize, ArrayView1<f64>)| {
            let length = loadings.fold(0.0, |sum: f64, &entry| sum.hypot(entry));
            let deviation = length.hypot(parameters.noise);
            let Some(means) = &mean_lengths else {
                return deviation * (source.shape().0 as f64).sqrt();
            };
            // A posterior mean is the score times the length of its loadings, over its variance.
            means[i] * deviation * (deviation * crate::maps::inverse_or_zero(length))
        };
        let score_lengths =
            parameters.loadings.outer_iter().enumerate().map(score_length).collect();
        Ok(Self { fitted, parameters, scale, axes, doubts, score_lengths })
    }

    /// [`Count::All`] keeps one dimension for the noise. A fraction is an error.
    pub fn fit<T: Element>(rows: ArrayView2<T>, count: Count) -> Result<Self> {
        Self::fit_with(rows, PpcaOptions { count, ..PpcaOptions::default() })
    }

    /// The same with any options.
    pub fn fit_with<T: Element>(rows: ArrayView2<T>, options: PpcaOptions) -> Result<Self> {
        run_fit(rows, |cx, rows| Self::solve(cx, rows, options))
    }

    /// The mean row.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.parameters.mean[0])
    }

    /// Each column's divisor. The loadings and the noise are in those units.
    pub fn scale(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.scale)
    }

    /// `W`, with a column per component.
    pub fn loadings(&self) -> ArrayView2<'_, f64> {
        self.parameters.loadings.t()
    }

    /// The directions of the loadings, in rows.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.axes.view()
    }

    /// The variance of the noise in each column.
    pub fn noise_variance(&self) -> f64 {
        self.parameters.noise.powi(2)
    }

    /// Where the data does not support the fit.
    pub fn doubts(&self) -> &Doubts {
        &self.doubts
    }

    /// The model's covariance, in the input's units.
    pub fn covariance(&self) -> Result<Array2<f64>> {
        parallel::run(f64::INFINITY, |cx| self.fitted.model.covariance(cx, Precision::Double))?
            .values
            .into_array()
    }

    /// The posterior mean of each row's latent coordinates.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        let model = &self.fitted.model;
        run_map(rows, model.size(), |cx, rows| model.posterior_means(cx, rows))
    }

    /// `mean + W·z` for each row `z`.
    pub fn inverse_transform<T: Element>(&self, scores: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(scores, self.axes.len(), |cx, scores| self.fitted.model.reconstruct(cx, scores))
    }

    fn monitor<T: Element>(
        &self,
        rows: ArrayView2<T>,
        residual: bool,
        summed: bool,
    ) -> Result<Array2<T>> {
        let (model, unit) =
            (&self.fitted.model, if residual { self.noise_variance() } else { 1.0 });
        run_map(rows, 8 * model.size(), |cx, rows| {
            Ok((model.monitor(cx, rows, residual, summed)? * unit).into())
        })
    }

    /// Each row's distance within the components. With missing values, it is the value of a complete row that is
    /// as rare.
    pub fn hotelling_t2<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        self.monitor(rows, false, true).map(crate::models::only_column)
    }

    /// The same for its sum of squared residuals.
    pub fn spe<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        self.monitor(rows, true, true).map(crate::models::only_column)
    }

    /// Each entry's part in [`Self::hotelling_t2`].
    pub fn t2_contributions<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        self.monitor(rows, false, false)
    }

    /// Each entry's part in [`Self::spe`].
    pub fn spe_contributions<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        self.monitor(rows, true, false)
    }

    shared_methods!();
}
