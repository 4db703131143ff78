//! Factor analysis: `x = mean + Λ·f + noise`, with a noise variance for each column, by maximum
//! likelihood.
//!
//! In units of each column's noise it is probabilistic PCA with a noise of 1. So a fitted model is a
//! [`latent::Distribution`], and with missing values it is fitted by the same EM.

mod profile;

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::gaussian::Gaussian;
use super::given_covariance::GivenCovariance;
use super::latent::{self, Doubts, Parameters};
use super::rotation::{Rotation, rotated};
use super::{Element, only_column, run_fit, run_map};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, MatrixView, product};
use crate::maps::{LinearMap, Ranged, Standardizer};
use crate::memory::{copy, ensure};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::solvers::{Minimum, eigh};
use crate::sources::{Blocks, Dense, Detail, MissingValues, Source, load, markers, observed_means};
use profile::{Correlation, Found};

/// A uniqueness up to this is a Heywood case, as in R's `factanal`.
const HEYWOOD: f64 = 0.005;

/// The options of [`FactorAnalysis::fit_with`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FactorOptions {
    /// The number of factors; 1 by default.
    pub count: usize,
    /// It changes the loadings and the scores, and not the distribution.
    pub rotation: Option<Rotation>,
    /// Let every column count equally in the rotation (Kaiser); true by default.
    pub normalize: bool,
    /// Of each start; 1000 by default.
    pub most_steps: usize,
    /// Noise variances to start from, beside the other starts.
    pub start: Option<Vec<f64>>,
    /// That of the random starts.
    pub seed: u64,
}

impl Default for FactorOptions {
    fn default() -> Self {
        Self { count: 1, rotation: None, normalize: true, most_steps: 1000, start: None, seed: 0 }
    }
}

/// A fitted factor analysis. NaN is a missing entry.
#[derive(Debug, Clone)]
pub struct FactorAnalysis {
    /// The mean is the sum of the two terms.
    pub(crate) mean: [Vec<f64>; 2],
    /// The model's deviation in each column, which the next two are in units of.
    pub(crate) deviations: Array1<f64>,
    pub(crate) loadings: Array2<f64>,
    pub(crate) uniquenesses: Array1<f64>,
    pub(crate) correlation: Array2<f64>,
    /// The log-likelihood after each step, summed over rows.
    pub(crate) history: Vec<f64>,
    /// `−2/n` times the log of the likelihood ratio to the best of all Gaussians, if that is known.
    pub(crate) discrepancy: Option<f64>,
    pub(crate) settled: bool,
    pub(crate) rotation_settled: bool,
    pub(crate) doubts: Doubts,
}

/// The mean, the deviations with divisor n, and the correlations.
fn measure(cx: &Ctx, source: &dyn Source) -> Result<([Vec<f64>; 2], Array1<f64>, Correlation)> {
    let (rows, columns) = source.shape();
    let detail = if rows >= columns { Detail::FULL } else { Detail::COLUMNS };
    let mut moments = source.moments(cx, detail)?.without_rounding(source.precision());
    moments.divisor(1.0)?;
    if let Some(column) = moments.squares.iter().position(|&sum| sum <= 0.0) {
        return Err(Error::ConstantColumn { column });
    }
    let deviations = Array1::from_shape_fn(columns, |j| {
        (moments.squares[j] / moments.weight).sqrt() / moments.unit[j]
    });
    let correlation = match detail.full {
        true => Correlation::Matrix(moments.take_correlation(cx)?),
        false => {
            Correlation::Factor(moments.unit_standardizer().rows(cx, load(cx, source)?.entries())?)
        }
    };
    Ok((moments.mean_terms(), deviations, correlation))
}

impl FactorOptions {
    fn maximise(
        &self,
        cx: &Ctx,
        correlation: &Correlation,
        deviations: &Array1<f64>,
    ) -> Result<Found> {
        let (count, columns) = (self.count, deviations.len());
        require!(
            count <= columns,
            "n_components={count} is too many factors for n_features={columns}"
        );
        require!(self.most_steps > 0, "max_iter must be positive");
        require!(
            self.start
                .as_ref()
                .is_none_or(|start| start.len() == columns && start.iter().all(|&v| v > 0.0)),
            "noise_variance_init must have a positive value for each of the {columns} columns"
        );
        let given =
            self.start.as_ref().map(|start| &ArrayView1::from(start) / deviations / deviations);
        correlation.maximise(&cx.silent(), count, given, self.most_steps, self.seed)
    }
}

impl FactorAnalysis {
    /// From `Λᵀ` and noise variances in units of `scale`.
    fn new(
        cx: &Ctx,
        (mean, scale): ([Vec<f64>; 2], Array1<f64>),
        loadings: &Array2<f64>,
        noises: Array1<f64>,
        options: &FactorOptions,
    ) -> Result<Self> {
        let variances = loadings.pow2().sum_axis(Axis(0)) + &noises;
        let standard = copy(loadings.view())? / variances.sqrt();
        let turned = rotated(cx, standard.t().into(), options.rotation, options.normalize)?;
        Ok(Self {
            mean,
            deviations: scale * variances.sqrt(),
            loadings: turned.loadings,
            uniquenesses: noises / variances,
            correlation: turned.correlation,
            history: Vec::new(),
            discrepancy: None,
            settled: true,
            rotation_settled: turned.converged,
            doubts: Doubts::default(),
        })
    }

    fn of_correlation(
        cx: &Ctx,
        (mean, deviations, correlation): ([Vec<f64>; 2], Array1<f64>, Correlation),
        rows: usize,
        options: &FactorOptions,
    ) -> Result<Self> {
        let Found { minimum, saturated } = options.maximise(cx, &correlation, &deviations)?;
        let Minimum { at: logs, value, found: loadings, history, settled } = minimum;
        let history = if history.is_empty() { vec![value] } else { history };
        let constant = 2.0 * deviations.ln().sum() + deviations.len() as f64 * TAU.ln();
        Ok(Self {
            discrepancy: saturated.map(|best| (value - best).max(0.0)),
            history: history.iter().map(|value| -0.5 * rows as f64 * (value + constant)).collect(),
            settled,
            ..Self::new(cx, (mean, deviations), &loadings, logs.exp(), options)?
        })
    }

    pub(crate) fn solve(cx: &Ctx, source: &dyn Source, options: &FactorOptions) -> Result<Self> {
        match measure(cx, source) {
            Err(error) if error.is_missing() => {}
            measured => return Self::of_correlation(cx, measured?, source.shape().0, options),
        }
        let all = load(cx, source)?;
        let (rows, markers) = (Dense::from(all.entries()), markers(source, None));
        let fills = observed_means(cx, &rows, &markers)?;
        if let Some(column) = fills.iter().position(|mean| mean.is_nan()) {
            return Err(Error::EmptyColumn { column });
        }
        let (_, deviations, filled) =
            MissingValues { markers, fills }.over(&rows, |rows| measure(cx, rows))?;
        let start = options.maximise(cx, &filled, &deviations)?.minimum;
        let start = (start.found, start.at.exp());
        let (fitted, doubts) =
            latent::with_own_noises(cx, all.entries(), start, options.most_steps, options.seed)?;
        let (mut clusters, scale) = fitted.model.parameters(true)?;
        let (only, noises) =
            (clusters.remove(0), fitted.model.clusters[0].noises.clone().expect("its own"));
        let found = Self::new(cx, (only.mean, scale.into()), &only.loadings, noises, options)?;
        Ok(Self { history: fitted.history, settled: fitted.settled, doubts, ..found })
    }

    /// The covariance has divisor `rows − 1`. Without `rows` it is taken as it is, and the history is
    /// that of one row.
    pub(crate) fn of_covariance(
        cx: &Ctx,
        covariance: MatrixView,
        mean: Vec<f64>,
        rows: Option<usize>,
        options: &FactorOptions,
    ) -> Result<Self> {
        let ((matrix, unit), order) = (
            GivenCovariance::read(cx, covariance)?.positive(cx, options.count)?,
            covariance.rows(),
        );
        require!(mean.len() == order, "the mean has {} values for {order} columns", mean.len());
        if let Some(column) = matrix.diag().iter().position(|&variance| variance == 0.0) {
            return Err(Error::ConstantColumn { column });
        }
        let roots = matrix.diag().sqrt();
        let matrix = matrix / &roots / roots.view().insert_axis(Axis(1));
        let deviations =
            roots / unit.sqrt() * rows.map_or(1.0, |rows| (1.0 - 1.0 / rows as f64).sqrt());
        Self::of_correlation(
            cx,
            ([mean, vec![0.0; order]], deviations, Correlation::Matrix(matrix)),
            rows.unwrap_or(1),
            options,
        )
    }

    /// `Λᵀ` in the input's units.
    pub(crate) fn components(&self) -> Result<Array2<f64>> {
        Ok(copy(self.loadings.t())? * &self.deviations)
    }

    pub(crate) fn noise_deviations(&self) -> Vec<f64> {
        (self.uniquenesses.sqrt() * &self.deviations).to_vec()
    }

    fn view(&self, cx: &Ctx) -> Result<Factors> {
        Factors::new(
            cx,
            self.mean.clone(),
            self.components()?,
            &self.noise_deviations(),
            self.correlation.clone(),
        )
    }

    /// Finds `count` factors, unrotated.
    pub fn fit<T: Element>(rows: ArrayView2<T>, count: usize) -> Result<Self> {
        Self::fit_with(rows, &FactorOptions { count, ..FactorOptions::default() })
    }

    /// The same with any options.
    pub fn fit_with<T: Element>(rows: ArrayView2<T>, options: &FactorOptions) -> Result<Self> {
        run_fit(rows, |cx, rows| Self::solve(cx, rows, options))
    }

    /// The mean row.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// In standardised units, with a column per factor. Oblique ones are the pattern.
    pub fn loadings(&self) -> ArrayView2<'_, f64> {
        self.loadings.view()
    }

    /// The share of each column's variance that is noise.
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

    /// The columns with next to no noise, where the likelihood has no maximum within its range.
    pub fn heywood_cases(&self) -> Vec<usize> {
        (0..self.uniquenesses.len()).filter(|&j| self.uniquenesses[j] <= HEYWOOD).collect()
    }

    /// Whether the fit and its rotation met their tolerances, with no Heywood case.
    pub fn converged(&self) -> bool {
        self.settled && self.rotation_settled && self.heywood_cases().is_empty()
    }

    /// The model's covariance, in the input's units.
    pub fn covariance(&self) -> Result<Array2<f64>> {
        run_fit(self.loadings.t(), |cx, _| self.view(cx)?.model.covariance(cx, Precision::Double))?
            .values
            .into_array()
    }

    /// The regression scores of rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(rows, 8 * self.loadings.len(), |cx, rows| self.view(cx)?.scores(cx, rows))
    }

    /// The log density of each row's observed entries.
    pub fn log_density<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        run_map(rows, 8 * self.loadings.len(), |cx, rows| {
            self.view(cx)?.model.log_density(cx, rows)
        })
        .map(only_column)
    }

    /// The rows, with conditional means in their missing entries.
    pub fn impute<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(rows, 8 * self.loadings.len(), |cx, rows| {
            self.view(cx)?.model.impute(cx, rows, false).map(|[filled, _]| filled)
        })
    }
}

/// A factor analysis in use.
pub(crate) struct Factors {
    /// That of uncorrelated factors.
    pub model: latent::Distribution,
    /// The symmetric root of the factors' correlations, which mixes those into them.
    root: Array2<f64>,
    pub fitted_precision: Precision,
}

impl Factors {
    pub fn new(
        cx: &Ctx,
        mean: [Vec<f64>; 2],
        components: Array2<f64>,
        noises: &[f64],
        correlation: Array2<f64>,
    ) -> Result<Self> {
        let mut root = correlation;
        if root != Array2::<f64>::eye(root.nrows()) {
            let pairs = eigh(cx, root, &|all| all.len())?;
            require!(
                pairs.values.iter().all(|&value| value > 0.0),
                "factor_correlation_ is not positive definite"
            );
            let half = pairs.vectors * Array1::from(pairs.values).powf(0.25).insert_axis(Axis(1));
            root = product(cx, half.t(), half.view())?;
        }
        let loadings = product(cx, root.view(), components.view())? / ArrayView1::from(noises);
        let only = Parameters { weight: 1.0, mean, loadings, noise: 1.0 };
        Ok(Self {
            model: latent::Distribution::new(vec![only], Some(noises))?,
            root,
            fitted_precision: Precision::Double,
        })
    }

    pub fn scores(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        let means = self.model.posterior_means(cx, rows)?;
        if self.root == Array2::<f64>::eye(self.root.nrows()) {
            return Ok(means);
        }
        LinearMap::new(&Standardizer::identity(self.root.nrows()), self.root.view().into())
            .forward(cx, &Dense::from(means.entries()))
    }

    /// That of probabilistic PCA, with a noise variance for each further column.
    pub fn bic(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<f64> {
        let (count, columns) = rows.shape();
        Ok(self.model.bic(cx, rows)? + (columns - 1) as f64 * (count as f64).ln())
    }

    /// It inverts the covariance as a whole: by way of the noise, a small uniqueness would cost digits.
    pub fn precision(&self, cx: &Ctx, precision: Precision) -> Result<Ranged> {
        let columns = self.model.standardizer.columns();
        ensure(48.0 * (columns as f64).powi(2), "work with the loadings instead")?;
        let covariance = self.model.covariance(cx, Precision::Double)?.values;
        Gaussian::of_covariance(cx, vec![0.0; columns], covariance.entries(), false)?
            .view()
            .precision(cx, precision)
    }
}

impl super::traits::Model for Factors {
    fn size(&self) -> usize {
        self.model.size()
    }
}

impl latent::Latent for Factors {
    fn distribution(&self, _: &Ctx) -> Result<latent::Distribution> {
        Ok(self.model.clone())
    }

    fn fitted_precision(&self) -> Precision {
        self.fitted_precision
    }
}
