//! Principal component analysis: the orthonormal axes `V` along which the standardized rows `z` vary
//! most. Scores are `t = V·z`, over their standard deviations if they are whitened.
//!
//! With the discarded variance as noise, the axes are also a Gaussian (Tipping and Bishop).

mod density;
mod derived;
mod deviations;
mod fit;
mod folds;
mod missing;
mod monitoring;
mod options;
mod projected;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

pub(crate) use deviations::Deviations;
pub(crate) use missing::MissingRule;
pub use options::{Missing, PcaOptions, Scaling, Solver};

use super::projection::Projection;
use super::traits::{Model, Scores, allowance_for_missing};
use crate::error::{Result, require};
use crate::kernels::{Floats, with_floats};
use crate::maps::{LinearMap, Standardizer};
use crate::parallel::Ctx;
use crate::real::{Precision, Real};
use crate::sources::{Source, all_finite};
use crate::state::{Matrix, Mean, Scale, as_fitted, model};

model! {
    /// A fitted principal component analysis.
    pub struct Pca<'a> {
        axes: Matrix<'a> = components_ [components, features] => Any;
        mean: Mean = mean_ + _mean + _mean_low [features].or_nan
            => Transform | Inverse | Density | Covariance | Monitor;
        scale: Scale = scale_ [features] => Transform | Inverse | Density | Covariance | Monitor;
        whiten: bool = whiten.parameter => Transform | Inverse;
        missing_values: MissingRule = => Transform | Inverse | Density | Monitor;
        deviations: Deviations = => Density | Covariance | Monitor | Spectrum
            => Transform if |m| m.whiten || m.missing_values.missing == Missing::Project
            => Inverse if |m| m.whiten;
        singular_values: Vec<f64> = singular_values_.optional;
        ratios: Vec<f64> = explained_variance_ratio_.optional;
        /// For each component, the root of the training rows' sum of squared scores, where the
        /// singular value is not that.
        score_lengths: Option<Vec<f64>> = _score_lengths;
        rows: usize = n_samples_.optional;
        /// The sum of the weights.
        weight: f64 = _total_weight.optional;
        /// The sample size that formulas use; 0 if it is not known.
        effective_rows: f64 = _effective_rows.optional => Density | Covariance;
        solver: String = solver_.optional;
        /// The precision of the data.
        precision: Precision = _single => Density | Covariance | Monitor;
        converged: bool;
    }
    derived {
        n_components_: usize = |m| m.axes.rows();
        rank_: usize = Self::rank;
        _signatures: Option<Vec<f64>> = Self::signatures;
    }
    notes {
        converged: bool = |m| m.converged;
        in_range: bool = Self::in_range;
    }
}

impl Model for Pca<'_> {
    fn size(&self) -> usize {
        let solves = self.missing_values.missing == Missing::Project;
        self.axes.size()
            * allowance_for_missing(if solves { self.axes.entries().rows() } else { 0 })
    }
}

impl Scores for Pca<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let (standardizer, inverses) = (self.standardizer(), self.whitening());
        let map = LinearMap { factors: inverses.as_deref(), ..self.map(&standardizer) };
        self.completed(cx, rows, |rows| map.forward(cx, rows))?.into_precision(rows.precision())
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        self.check_mean()?;
        let (standardizer, factors) =
            (self.standardizer(), self.whiten.then_some(&self.deviations.along[..]));
        let mut rows = LinearMap { factors, ..self.map(&standardizer) }.backward(cx, scores)?;
        if self.missing_values.missing != Missing::Error {
            // The fit saw nothing of these columns.
            for j in (0..self.axes.columns()).filter(|&j| self.mean[0][j].is_nan()) {
                with_floats!(&mut rows, rows => rows.column_mut(j).fill(Real::of(f64::NAN)));
            }
        }
        Ok(rows)
    }

    fn affine(&self, _: &Ctx) -> Result<Projection> {
        self.check_mean()?;
        let (standardizer, inverses) = (self.standardizer(), self.whitening());
        Projection::of(LinearMap { factors: inverses.as_deref(), ..self.map(&standardizer) })
    }
}

impl Pca<'_> {
    /// Centres and scales rows. A column with no observed value becomes zero.
    pub(crate) fn standardizer(&self) -> Standardizer {
        let standardizer = Standardizer::fitted(self.mean.clone(), self.scale.as_deref());
        if all_finite(&self.mean[0]) { standardizer } else { standardizer.ignoring_unknown() }
    }

    /// The map from rows to scores that are not whitened.
    pub(crate) fn map<'m>(&'m self, standardizer: &'m Standardizer) -> LinearMap<'m> {
        LinearMap::new(standardizer, self.axes.entries())
    }

    fn whitening(&self) -> Option<Vec<f64>> {
        self.whiten.then(|| self.deviations.inverses())
    }

    /// Only a model that takes missing values can have a column with no mean.
    fn check_mean(&self) -> Result<()> {
        let allowed = self.missing_values.missing != Missing::Error || all_finite(&self.mean[0]);
        require!(allowed, "mean_ must be finite, but contains NaN.");
        Ok(())
    }

    /// Whether the data's type holds every variance that is not null.
    fn in_range(&self) -> bool {
        let Deviations { along, null, .. } = &self.deviations;
        along.iter().zip(null).all(|(along, &null)| null || self.precision.holds(along * along))
    }

    /// The signatures of the stored axes, where the variances are out of range and cannot tell them
    /// apart.
    fn signatures(&self) -> Option<Vec<f64>> {
        let axes = (!self.in_range()).then(|| self.axes.clone().into_floats())?.ok()?;
        as_fitted::signatures(axes.into_precision(self.precision).ok()?.entries().t()).ok()
    }

    /// Each axis times its standard deviation, in columns, in the precision of the axes.
    pub(crate) fn loadings_as_stored(&self) -> Result<Floats> {
        let rows =
            self.map(&Standardizer::identity(0)).times(&self.deviations.along).weighted_matrix()?;
        Floats::from(rows.reversed_axes()).into_precision(self.axes.entries().precision())
    }

    /// The mean row; NaN for a column with no observed value.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// Each column's divisor, if the fit scaled.
    pub fn scale(&self) -> Option<ArrayView1<'_, f64>> {
        self.scale.as_ref().map(ArrayView1::from)
    }

    /// Orthonormal axes in rows, each with its largest entry positive.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.axes.view()
    }

    /// Each axis times its standard deviation, in columns.
    pub fn loadings(&self) -> Result<Array2<f64>> {
        self.loadings_as_stored()?.into_array()
    }

    /// The variance along each axis, with divisor n − 1.
    pub fn explained_variance(&self) -> Array1<f64> {
        self.deviations.along.iter().map(|deviation| deviation * deviation).collect()
    }

    /// The variance along each axis over the total variance.
    pub fn explained_variance_ratio(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.ratios)
    }

    /// The singular values of the standardized rows.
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
}
