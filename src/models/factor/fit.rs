//! The fit of a factor analysis: to complete rows, to a covariance, or to rows with missing values.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::FactorAnalysis;
use super::ecm::{alternate, covariance_of};
use super::fit_test::{Evidence, FitTest, freedom};
use super::incomplete::{Estimate, Incomplete, mean_filled};
use super::profile::{Correlation, ProfileMaximum};
use super::sample::{Complete, Sample};
use crate::error::{Error, Result, require};
use crate::kernels::MatrixView;
use crate::memory::copy;
use crate::models::given_covariance::GivenCovariance;
use crate::models::latent;
use crate::models::rotation::{Rotation, rotated};
use crate::models::run_fit;
use crate::models::traits::{Fit, FitWeighted};
use crate::parallel::Ctx;
use crate::real::two_sum;
use crate::solvers::Minimum;
use crate::sources::{Dense, Source};
use crate::state::{Mean, StandardDeviations, options};

/// The fall in the deviance per row at which a weighted fit with missing values has converged.
const WEIGHTED_TOLERANCE: f64 = 1e-11;
/// With missing values, the test statistic is found to this fraction of its standard deviation.
const STATISTIC_TOLERANCE: f64 = 1e-3;

options! {
    /// The options of a [`FactorAnalysis`].
    pub struct FactorOptions {
        /// The number of factors. By default [`count_factors`](super::count_factors) chooses it.
        pub count: Option<usize> = None,
        /// A rotation changes the loadings and the scores, and not the distribution.
        pub rotation: Option<Rotation> = None,
        /// Let every column count equally in the rotation (Kaiser); true by default.
        pub normalize: bool = true,
        /// The most steps from each start; 1000 by default.
        pub most_steps: usize = 1000,
        /// Noise variances to start from, beside the other starts.
        pub start: Option<Vec<f64>> = None,
        /// The seed of the random starts.
        pub seed: u64 = 0,
    }
}

/// A maximum of the likelihood, before its rotation.
struct Unrotated {
    mean: Mean,
    /// The unit of each column in the next two fields.
    scale: Array1<f64>,
    /// `Λᵀ`, and the noise variances.
    loadings: Array2<f64>,
    noises: Array1<f64>,
    history: Vec<f64>,
    settled: bool,
    unlinked: Vec<usize>,
    fit_test: Option<FitTest>,
}

/// A fit of a known number of factors.
struct Fitting<'a> {
    cx: &'a Ctx,
    count: usize,
    /// The number of rows, which is infinite where it is not known.
    rows: f64,
    options: &'a FactorOptions,
}

impl Fitting<'_> {
    fn maximise(
        &self,
        correlation: &Correlation,
        deviations: &Array1<f64>,
    ) -> Result<ProfileMaximum> {
        let (count, columns) = (self.count, deviations.len());
        let FactorOptions { start, most_steps, seed, .. } = self.options;
        require!(
            count <= columns,
            "n_components={count} is too many factors for n_features={columns}"
        );
        require!(*most_steps > 0, "max_iter must be positive");
        require!(
            start
                .as_ref()
                .is_none_or(|start| start.len() == columns && start.iter().all(|&v| v > 0.0)),
            "noise_variance_init must have a positive value for each of the {columns} columns"
        );
        let given = start.as_ref().map(|start| &ArrayView1::from(start) / deviations / deviations);
        correlation.maximise(&self.cx.silent(), (count, self.rows), given, *most_steps, *seed)
    }

    fn complete(&self, data: Complete) -> Result<Unrotated> {
        let ProfileMaximum { minimum, saturated } =
            self.maximise(&data.correlation, &data.deviations)?;
        let Minimum { at: logs, value, found: loadings, history, settled } = minimum;
        let history = if history.is_empty() { vec![value] } else { history };
        let columns = logs.len();
        let constant = 2.0 * data.deviations.ln().sum() + columns as f64 * TAU.ln();
        let evidence = Evidence::complete(data.rows, columns);
        let test = |best: f64| evidence.fit_test(self.count, [value - best, columns as f64 - best]);
        Ok(Unrotated {
            mean: data.mean,
            scale: data.deviations,
            loadings,
            noises: logs.exp(),
            history: history.iter().map(|value| -0.5 * data.weight * (value + constant)).collect(),
            settled,
            unlinked: Vec::new(),
            fit_test: saturated.and_then(test),
        })
    }

    /// Rows with missing values go through the EM of probabilistic PCA, which is linear in the columns.
    fn incomplete(&self, rows: &Dense) -> Result<Unrotated> {
        let (cx, &FactorOptions { most_steps, seed, .. }) = (self.cx, self.options);
        let filled = mean_filled(cx, rows, |rows| Complete::of(cx, rows))?;
        let start = self.maximise(&filled.correlation, &filled.deviations)?.minimum;
        let start = (start.found, start.at.exp());
        let (fitted, doubts) = latent::with_own_noises(cx, rows.entries, start, most_steps, seed)?;
        let (mut clusters, scale) = fitted.model.parameters(true)?;
        let only = clusters.remove(0);
        let mut found = Unrotated {
            mean: only.mean,
            scale: scale.into(),
            loadings: only.loadings,
            noises: fitted.model.clusters[0].noises.clone().expect("each column has its own noise"),
            history: fitted.history,
            settled: fitted.settled,
            unlinked: doubts.unlinked,
            fit_test: None,
        };
        if Incomplete::may_determine_covariance(rows.entries) {
            let table = Incomplete::new(cx, rows)?;
            let ([high, low], scales) = (table.filled.mean_terms(), table.scales());
            let shift = |j: usize| (found.mean[0][j] - high[j]) + (found.mean[1][j] - low[j]);
            let (mean, ratios) =
                (Array1::from_shape_fn(scales.len(), shift) / &scales, &found.scale / scales);
            let covariance =
                covariance_of(cx, &(&found.loadings * &ratios), &(&found.noises * ratios.pow2()))?;
            found.fit_test = self.test(&table, Estimate { mean, covariance })?;
        }
        Ok(found)
    }

    fn weighted_incomplete(&self, rows: &Dense) -> Result<Unrotated> {
        let table = Incomplete::new(self.cx, rows)?;
        let (scale, [high, low], observed) =
            (table.scales(), table.filled.mean_terms(), table.coverage.diag());
        let (start, deviations) = (table.independent().0, &scale / observed.sqrt());
        let stop = (WEIGHTED_TOLERANCE, self.options.most_steps);
        let first =
            |correlation: &Correlation| Ok(self.maximise(correlation, &deviations)?.minimum);
        let fit = alternate(&self.cx.silent(), &table, &start, stop, first)?;
        let constant = observed.dot(&(2.0 * scale.ln() + TAU.ln()));
        let mean =
            (0..scale.len()).map(|j| two_sum(high[j], low[j] + fit.estimate.mean[j] * scale[j]));
        Ok(Unrotated {
            mean: <(Vec<_>, Vec<_>)>::from_iter(mean).into(),
            scale,
            loadings: fit.loadings,
            noises: fit.noises,
            history: fit
                .history
                .iter()
                .map(|value| -0.5 * table.filled.weight * (value + constant))
                .collect(),
            settled: fit.converged,
            unlinked: Vec::new(),
            fit_test: self.test(&table, fit.estimate)?,
        })
    }

    /// The test of a `fitted` model against the best of all Gaussians, which EM finds.
    fn test(&self, table: &Incomplete, fitted: Estimate) -> Result<Option<FitTest>> {
        let evidence = table.evidence();
        let freedom = freedom(evidence.columns, self.count);
        if freedom <= 0.0 {
            return Ok(None);
        }
        let tolerance = STATISTIC_TOLERANCE * (2.0 * freedom).sqrt() / evidence.rows;
        Ok(table.unrestricted(&self.cx.silent(), fitted, tolerance)?.and_then(
            |(_, [own, best])| {
                evidence.fit_test(self.count, [own - best, table.independent().1 - best])
            },
        ))
    }
}

impl FactorAnalysis {
    fn of_sample(cx: &Ctx, sample: Sample, options: &FactorOptions) -> Result<Self> {
        let count = options.count.map_or_else(|| sample.count(cx).map(|found| found.count), Ok)?;
        let rows = match &sample {
            Sample::Complete(data) if data.rows > 1.0 => data.rows,
            Sample::Complete(_) => f64::INFINITY,
            Sample::Incomplete(rows) => rows.entries.rows() as f64,
        };
        let fitting = Fitting { cx, count, rows, options };
        let found = match sample {
            Sample::Complete(data) => fitting.complete(data)?,
            Sample::Incomplete(rows) if rows.weights.is_none() => fitting.incomplete(&rows)?,
            Sample::Incomplete(rows) => fitting.weighted_incomplete(&rows)?,
        };
        let variances = found.loadings.pow2().sum_axis(Axis(0)) + &found.noises;
        let standard = found.loadings / variances.sqrt();
        let rotated = rotated(cx, standard.t().into(), options.rotation, options.normalize)?;
        let (deviations, uniquenesses) = (found.scale * variances.sqrt(), found.noises / variances);
        Ok(Self {
            components: copy(rotated.loadings.t())? * &deviations,
            noise: StandardDeviations((uniquenesses.sqrt() * deviations).to_vec()),
            mean: found.mean,
            loadings: rotated.loadings,
            correlation: rotated.correlation,
            uniquenesses,
            history: found.history,
            fit_test: found.fit_test,
            settled: found.settled,
            rotation_settled: rotated.converged,
            unlinked: found.unlinked,
            ..Self::default()
        })
    }

    pub(crate) fn of_covariance(
        cx: &Ctx,
        covariance: MatrixView,
        mean: Vec<f64>,
        rows: Option<usize>,
        options: &FactorOptions,
    ) -> Result<Self> {
        require!(
            rows.or(options.count).is_some(),
            "choosing the number of factors needs n_samples"
        );
        let given = GivenCovariance::read(cx, covariance)?;
        let ((matrix, unit), order) =
            (given.positive(cx, options.count.unwrap_or(1))?, covariance.rows());
        require!(mean.len() == order, "the mean has {} values for {order} columns", mean.len());
        if let Some(column) = matrix.diag().iter().position(|&variance| variance == 0.0) {
            return Err(Error::ConstantColumn { column });
        }
        let (roots, weight) = (matrix.diag().sqrt(), rows.unwrap_or(1) as f64);
        let data = Complete {
            mean: [mean, vec![0.0; order]],
            correlation: Correlation::Matrix(matrix / &roots / roots.view().insert_axis(Axis(1))),
            deviations: roots / unit.sqrt() * rows.map_or(1.0, |_| (1.0 - weight.recip()).sqrt()),
            weight,
            rows: weight,
        };
        let found = Self::of_sample(cx, Sample::Complete(data), options)?;
        Ok(Self { rows, precision: covariance.precision(), ..found })
    }

    /// The model of `rows` rows with a mean of zero and this covariance, whose divisor is `rows − 1`. Without
    /// `rows` there is no test of fit, and the log-likelihood is that of one row.
    pub fn from_covariance(
        covariance: ArrayView2<f64>,
        rows: Option<usize>,
        options: &FactorOptions,
    ) -> Result<Self> {
        require!(rows.is_none_or(|rows| rows > 1), "a covariance needs at least 2 rows");
        let mean = vec![0.0; covariance.nrows()];
        run_fit(covariance, |cx, matrix| {
            Self::of_covariance(cx, matrix.entries, mean, rows, options)
        })
    }
}

impl Fit for FactorAnalysis {
    type Options = FactorOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &FactorOptions) -> Result<Self> {
        let found = Sample::with(cx, source, |sample| Self::of_sample(cx, sample, options))?;
        let weight = source.weights().map(|weights| weights.iter().sum());
        Ok(Self { rows: Some(source.shape().0), weight, precision: source.precision(), ..found })
    }

    fn work(_: (usize, usize), _: &FactorOptions) -> f64 {
        f64::INFINITY
    }

    /// Whether the fit and its rotation met their tolerances, with no Heywood case.
    fn converged(&self) -> bool {
        self.settled && self.rotation_settled && self.heywood_cases().is_empty()
    }
}

impl FitWeighted for FactorAnalysis {}
