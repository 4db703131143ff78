//! Principal component analysis: the orthonormal axes `V` along which the standardized rows `z` vary
//! most. Scores are `t = V·z`, over their deviations if they are whitened.
//!
//! With the mean of the other variances as noise, the axes are also a Gaussian (Tipping and Bishop).

mod derived;
mod folds;
mod missing;
mod monitoring;
mod options;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

pub(crate) use missing::MissingRule;
pub(crate) use monitoring::Statistic;
pub use options::{Missing, PcaOptions, Scaling, Solver};

use super::{Element, if_converged, only_column, run_fit, run_map, view_of};
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView};
use crate::maps::{LinearMap, LowRankGaussian, Ranged, Standardizer, inverse_or_zero};
use crate::parallel::{self, Ctx};
use crate::real::{Precision, largest};
use crate::sources::{Dense, Detail, Source};
use crate::spectrum::{Count, SolverKind, Spectrum, rules};

/// The variances of a fit, as their roots, which stay in range whenever the data does.
#[derive(Debug, Clone, Default)]
pub(crate) struct Deviations {
    /// Along each axis.
    pub along: Vec<f64>,
    /// Which of those cannot be told from rounding.
    pub null: Vec<bool>,
    /// The root of the discarded variance over the `d − k` directions outside the axes.
    pub noise: f64,
    /// The root of the sum of all.
    pub total: f64,
}

impl Deviations {
    pub fn rank(&self) -> usize {
        self.null.iter().filter(|&&null| !null).count()
    }

    /// The factors that whiten scores.
    pub fn inverses(&self) -> Vec<f64> {
        let inverse =
            |(&along, &null): (&f64, &bool)| if null { 0.0 } else { inverse_or_zero(along) };
        self.along.iter().zip(&self.null).map(inverse).collect()
    }

    /// Each axis' share of the total variance.
    pub fn shares(&self) -> Vec<f64> {
        self.along.iter().map(|along| (along * inverse_or_zero(self.total)).powi(2)).collect()
    }
}

/// A fitted principal component analysis.
#[derive(Debug, Clone)]
pub struct Pca {
    /// The mean is the sum of the two terms.
    pub(crate) mean: [Vec<f64>; 2],
    pub(crate) scale: Option<Vec<f64>>,
    /// In the data's precision, until a public function widens them.
    pub(crate) axes: Floats,
    pub(crate) deviations: Deviations,
    pub(crate) singular_values: Vec<f64>,
    pub(crate) ratios: Vec<f64>,
    pub(crate) whiten: bool,
    pub(crate) missing_values: MissingRule,
    pub(crate) rows: usize,
    /// The sum of the weights.
    pub(crate) weight: f64,
    /// The sample size that formulas use; see [`Moments::effective_rows`](crate::moments::Moments).
    pub(crate) effective_rows: f64,
    pub(crate) solver: SolverKind,
    pub(crate) converged: bool,
    /// That of the data.
    pub(crate) precision: Precision,
}

impl Pca {
    pub(crate) fn solve(cx: &Ctx, source: &dyn Source, options: &PcaOptions) -> Result<Self> {
        require!(
            !matches!(options.solver, Solver::Randomized { .. })
                || matches!(options.count, Count::All | Count::Fixed(_)),
            "the randomized solver needs a count of components"
        );
        let mut found = options
            .prepared(cx, source, |source, means| Self::of_filled(cx, source, options, means))?;
        (found.whiten, found.missing_values.missing, found.missing_values.marker) =
            (options.whiten, options.missing, options.marker);
        Ok(found)
    }

    /// `means` are those of the observed entries, where there were missing values.
    fn of_filled(
        cx: &Ctx,
        source: &dyn Source,
        options: &PcaOptions,
        means: Option<&[f64]>,
    ) -> Result<Self> {
        let (mut request, (rows, columns)) = (options.request(), source.shape());
        let empty: Vec<_> = means.unwrap_or(&[]).iter().map(|mean| mean.is_nan()).collect();
        let observed = columns - empty.iter().filter(|&&empty| empty).count();
        require!(observed > 0 || columns == 0, "every entry of X is missing");
        match request.count {
            Count::All if observed < rows.min(columns) => request.count = Count::Fixed(observed),
            Count::Fixed(count) if observed < columns => {
                require!(
                    count <= observed,
                    "n_components={count} must be at most the {observed} columns that have an observed entry"
                );
            }
            Count::All | Count::Fixed(_) | Count::Fraction(_) | Count::Evidence => {}
        }
        let mut found = Self::of_spectrum(Spectrum::of(cx, source, &request)?, request.scale);
        if !options.center && options.missing == Missing::Mean {
            let observed = match means {
                Some(means) => {
                    means.iter().map(|mean| if mean.is_nan() { 0.0 } else { *mean }).collect()
                }
                None => source.moments(cx, Detail::COLUMNS)?.mean_terms()[0].clone(),
            };
            found.missing_values.fills = Some(observed);
        }
        if observed < columns {
            // Empty columns hold none of the noise.
            let others = |columns: usize| (columns - found.ratios.len().min(observed)) as f64;
            found.deviations.noise *= (others(columns) * inverse_or_zero(others(observed))).sqrt();
            found.axes = missing::clear_empty(cx, found.axes, &empty)?;
            for j in (0..columns).filter(|&j| empty[j]) {
                found.mean[0][j] = f64::NAN;
                found.scale.iter_mut().for_each(|scale| scale[j] = 1.0);
            }
        }
        Ok(found)
    }

    /// A spectrum in the data's own units.
    pub(crate) fn of_spectrum(mut spectrum: Spectrum, scale: bool) -> Self {
        // On wide data, the vectors with a value per column are most of a fit's memory.
        spectrum.data.standardizer = Standardizer::identity(0);
        let (data, values) = (&spectrum.data, &spectrum.values);
        let others = data.moments.columns().saturating_sub(values.len());
        let noise = if others > 0 { spectrum.remainder / others as f64 } else { 0.0 };
        let ratio = |value: &f64| if data.total > 0.0 { value / data.total } else { 0.0 };
        let deviation = |squares: f64| (squares / data.divisor).sqrt() / data.unit;
        Self {
            mean: data.moments.mean_terms(),
            scale: scale.then(|| data.scales()),
            deviations: Deviations {
                along: spectrum.deviations(),
                null: spectrum.null,
                noise: deviation(noise),
                total: deviation(data.total),
            },
            singular_values: values.iter().map(|value| value.sqrt() / data.unit).collect(),
            ratios: values.iter().map(ratio).collect(),
            whiten: false,
            missing_values: MissingRule::default(),
            rows: data.moments.rows,
            weight: data.moments.weight,
            effective_rows: data.moments.effective_rows(),
            solver: spectrum.solver,
            converged: spectrum.converged,
            precision: data.precision,
            axes: spectrum.axes,
        }
    }

    /// As the public API offers it: in float64, and converged.
    pub(crate) fn published(self) -> Result<Self> {
        let axes = self.axes.into_precision(Precision::Double)?;
        if_converged(self.converged, Self { axes, ..self })
    }

    pub(crate) fn view(&self) -> Principal<'_> {
        Principal {
            standardizer: Standardizer::fitted(self.mean.clone(), self.scale.as_deref())
                .ignoring_unknown(),
            axes: self.axes.entries(),
            deviations: self.deviations.clone(),
            whiten: self.whiten,
            missing_values: self.missing_values.clone(),
            rows: self.effective_rows,
            precision: self.precision,
        }
    }

    /// Fits centred rows.
    pub fn fit<T: Element>(rows: ArrayView2<T>, count: Count) -> Result<Self> {
        Self::fit_with(rows, None, &PcaOptions::of(count, false))
    }

    /// Fits rows that are centred and divided by each column's standard deviation.
    pub fn fit_scaled<T: Element>(rows: ArrayView2<T>, count: Count) -> Result<Self> {
        Self::fit_with(rows, None, &PcaOptions::of(count, true))
    }

    /// A weight of 2 counts a row twice.
    pub fn fit_with<T: Element>(
        rows: ArrayView2<T>,
        weights: Option<&[f64]>,
        options: &PcaOptions,
    ) -> Result<Self> {
        run_fit(rows, |cx, rows| Self::solve(cx, &Dense { weights, ..*rows }, options))?.published()
    }

    /// The mean row; NaN for a column with no observed entry.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// Each column's divisor, if the fit scaled.
    pub fn scale(&self) -> Option<ArrayView1<'_, f64>> {
        self.scale.as_ref().map(ArrayView1::from)
    }

    /// Orthonormal axes in rows, each with its largest entry positive.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        view_of(&self.axes)
    }

    /// Each axis times its deviation, in columns.
    pub fn loadings(&self) -> Result<Array2<f64>> {
        self.view().loadings()?.into_array()
    }

    /// The variance along each axis, with divisor n − 1.
    pub fn explained_variance(&self) -> Array1<f64> {
        self.deviations.along.iter().map(|deviation| deviation * deviation).collect()
    }

    /// Each axis's share of the total variance.
    pub fn explained_variance_ratio(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.ratios)
    }

    /// Those of the standardized rows.
    pub fn singular_values(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.singular_values)
    }

    /// The discarded variance over the `d − k` directions outside the axes.
    pub fn noise_variance(&self) -> f64 {
        self.deviations.noise.powi(2)
    }

    /// How many of the components can be told from rounding.
    pub fn rank(&self) -> usize {
        self.deviations.rank()
    }

    /// The scores of rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(rows, self.components().len(), |cx, rows| self.view().transform(cx, rows))
    }

    /// The rows that have these scores.
    pub fn inverse_transform<T: Element>(&self, scores: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(scores, self.components().len(), |cx, t| self.view().inverse_transform(cx, t))
    }

    /// Each row's log density under the probabilistic model.
    pub fn log_density<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        run_map(rows, 2 * self.components().len(), |cx, rows| self.view().log_density(cx, rows))
            .map(only_column)
    }

    /// The covariance of the probabilistic model, in the input's units.
    pub fn covariance(&self) -> Result<Array2<f64>> {
        parallel::run(f64::INFINITY, |cx| self.view().covariance(cx))?.values.into_array()
    }

    /// Its inverse. A singular covariance is an error.
    pub fn precision(&self) -> Result<Array2<f64>> {
        parallel::run(f64::INFINITY, |cx| self.view().precision(cx))?.values.into_array()
    }
}

/// A column whose squared entries in the axes sum to less than this is constant: rounding alone
/// leaves 1e-32 in each.
const NO_PART: f64 = 1e-28;

/// A PCA in use. Matrices that it returns have the precision of its axes.
pub(crate) struct Principal<'a> {
    pub standardizer: Standardizer,
    pub axes: MatrixView<'a>,
    pub deviations: Deviations,
    pub whiten: bool,
    pub missing_values: MissingRule,
    /// The rows of the fit and their precision, which decide what is rounding.
    pub rows: f64,
    pub precision: Precision,
}

impl Principal<'_> {
    /// The multiply-adds for the scores of one row.
    pub fn size(&self) -> usize {
        self.axes.rows() * self.axes.columns()
    }

    pub fn map(&self) -> LinearMap<'_> {
        LinearMap::new(&self.standardizer, self.axes)
    }

    pub fn transform(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let inverses = self.whiten.then(|| self.deviations.inverses());
        let map = LinearMap { factors: inverses.as_deref(), ..self.map() };
        self.completed(cx, rows, |rows| map.forward(cx, rows))?.into_precision(rows.precision())
    }

    pub fn inverse_transform(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        let factors = self.whiten.then_some(&self.deviations.along[..]);
        Ok(self.with_empty(LinearMap { factors, ..self.map() }.backward(cx, scores)?))
    }

    pub fn loadings(&self) -> Result<Floats> {
        let rows = self.map().times(&self.deviations.along).weighted_matrix()?;
        Floats::from(rows.reversed_axes()).into_precision(self.axes.precision())
    }

    pub fn log_density(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        self.require_invertible()?;
        let gaussian = self.gaussian(cx)?;
        self.completed(cx, rows, |rows| gaussian.log_density(cx, rows))?
            .into_precision(rows.precision())
    }

    pub fn covariance(&self, cx: &Ctx) -> Result<Ranged> {
        self.gaussian(cx)?.covariance(cx, self.axes.precision())
    }

    pub fn precision(&self, cx: &Ctx) -> Result<Ranged> {
        self.require_invertible()?;
        self.gaussian(cx)?.precision(cx, self.axes.precision())
    }

    fn gaussian(&self, cx: &Ctx) -> Result<LowRankGaussian> {
        let deviations = (&self.deviations.along[..], self.deviations.noise);
        LowRankGaussian::on_axes(cx, self.standardizer.clone(), self.axes, deviations)
    }

    /// Refuses a model with a null component, or with noise that is only rounding.
    fn require_invertible(&self) -> Result<()> {
        let (count, all, columns) =
            (self.axes.rows(), self.axes.columns(), self.standardizer.known());
        let (mut inside, mut axis) = (vec![0.0; all], vec![0.0; all]);
        for i in 0..count {
            self.axes.read_run(i, &mut axis);
            inside.iter_mut().zip(&axis).for_each(|(sum, element)| *sum += element * element);
        }
        // Rounding reaches the noise from a column's part outside the axes. A constant column is exact.
        let offset = |j: usize| {
            let outside = (1.0 - inside[j]).max(0.0) / columns.saturating_sub(count).max(1) as f64;
            self.standardizer.mean[j] * outside.sqrt() * self.standardizer.inverse_scale[j]
        };
        let offsets = (0..all).filter(|&j| inside[j] > NO_PART).map(offset).fold(0.0, f64::hypot);
        let Deviations { along, noise, .. } = &self.deviations;
        let floor = (rules::null_share(self.precision).sqrt() * largest(along))
            .max(self.precision.storage_share(self.rows, columns).sqrt() * offsets);
        let rank = self.deviations.rank();
        require!(
            rank == count && (count >= columns || *noise > floor),
            "The model's covariance is singular: the data has rank {rank} in {columns} columns. \
             Keep fewer components than that, so that some noise remains."
        );
        Ok(())
    }
}
