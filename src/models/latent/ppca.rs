//! Probabilistic PCA by maximum likelihood (Tipping and Bishop, 1999).

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, concatenate};

use super::capability::Latent;
use super::course::Course;
use super::distribution::{Distribution, Parameters};
use super::maximum::{Maximum, PpcaOptions};
use super::support::Doubts;
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView, axpy, dot, product, times_vector, vectorized};
use crate::maps::{LinearMap, Ranged, Standardizer, column, inverse_or_zero};
use crate::memory::copy;
use crate::models::projection::Projection;
use crate::models::traits::{
    Covariance, Density, Fit, Model, Monitor, Scores, Statistic, allowance_for_missing,
};
use crate::parallel::{self, Ctx};
use crate::random::Random;
use crate::real::Precision;
use crate::solvers::solve_symmetric;
use crate::sources::{Blocks, Dense, Source, map_dense};
use crate::state::{Matrix, Mean, Scale, StandardDeviation, model};

/// Loadings count as orthogonal up to this cosine, in float64 and in float32.
const ORTHOGONAL: [f64; 2] = [1e-12, 1e-6];
/// Loadings of such a length can be multiplied by rows as they are, in float32 too.
const MODERATE: std::ops::Range<f64> = 1e-10..1e10;

model! {
    /// Probabilistic PCA, fitted by maximum likelihood. NaN is a missing value.
    pub struct Ppca<'a> {
        /// `Wᵀ`.
        loadings: Matrix<'a> = loadings_ [features, components].transposed => Any;
        mean: Mean = mean_ + _mean + _mean_low [features] => Any;
        scale: Scale = scale_ [features] => Any;
        noise: StandardDeviation = noise_variance_ + _noise_deviation.positive
            => Transform | Density | Covariance | Monitor | Spectrum;
        axes: Array2<f64> = components_ [components, features];
        /// For each axis, the root of the imputed training rows' sum of squared scores, if known.
        score_lengths: Option<Vec<f64>> = _score_lengths;
        precision: Precision = _single => Any;
        course: Course = ;
        doubts: Doubts;
    }
    derived { n_components_: usize = |m| m.axes.nrows(); }
    notes {
        in_range: bool = |m| m.precision.holds(m.noise_variance());
        overfit: bool = |m| m.doubts.overfit;
        unconfirmed: bool = |m| m.doubts.unconfirmed;
        scarce: Vec<usize> = |m| m.doubts.scarce.clone();
        unlinked: Vec<usize> = |m| m.doubts.unlinked.clone();
    }
}

impl Fit for Ppca<'static> {
    type Options = PpcaOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &PpcaOptions) -> Result<Self> {
        require!(options.most_steps > 0, "max_iter must be positive");
        let Maximum { fitted, axes, doubts, mean_lengths } = Maximum::fit(cx, source, *options)?;
        let (mut clusters, scale) = fitted.model.parameters(options.scale)?;
        let Parameters { mean, loadings, noise, .. } = clusters.remove(0);
        let score_length = |(i, loadings): (usize, ArrayView1<f64>)| {
            let length = loadings.fold(0.0, |sum: f64, &entry| sum.hypot(entry));
            let deviation = length.hypot(noise);
            let Some(means) = &mean_lengths else {
                return deviation * (source.shape().0 as f64).sqrt();
            };
            // A posterior mean is the score times the length of its loadings, over its variance.
            means[i] * deviation * (deviation * inverse_or_zero(length))
        };
        Ok(Self {
            score_lengths: Some(loadings.outer_iter().enumerate().map(score_length).collect()),
            loadings: loadings.into(),
            mean,
            scale: Scale(options.scale.then_some(scale)),
            noise: StandardDeviation(noise),
            axes,
            precision: source.precision(),
            course: fitted.into(),
            doubts,
        })
    }

    fn work(_: (usize, usize), _: &PpcaOptions) -> f64 {
        f64::INFINITY
    }

    fn converged(&self) -> bool {
        self.course.converged
    }
}

impl Model for Ppca<'_> {
    fn size(&self) -> usize {
        let count = self.loadings.rows();
        2 * (count + 4) * self.loadings.columns() * allowance_for_missing(count)
    }
}

impl Latent for Ppca<'_> {
    fn distribution(&self, _: &Ctx) -> Result<Distribution> {
        let (mean, loadings) = (self.mean.clone(), self.loadings.entries().to_array()?);
        require!(loadings.iter().all(|entry| entry.is_finite()), "loadings_ must be finite.");
        let only = Parameters { weight: 1.0, mean, loadings, noise: self.noise.0 };
        Distribution::new(vec![only], self.scale.as_deref())
    }

    fn fitted_precision(&self) -> Precision {
        self.precision
    }
}

/// The scores are the posterior means of `z`, and the inverse is `mean + W·z`.
impl Scores for Ppca<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let general = |rows: &dyn Blocks| self.distribution(cx)?.posterior_means(cx, rows);
        let Some(factors) = self.posterior_factors(rows.precision()) else { return general(rows) };
        let standardizer = self.standardizer();
        let map = LinearMap::new(&standardizer, self.loadings.entries()).times(&factors);
        map_dense(cx, rows, |entries| match map.forward(cx, &Dense::from(entries)) {
            Err(error) if error.is_missing() => general(&Dense::from(entries)),
            result => result,
        })
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        LinearMap::new(&self.standardizer(), self.loadings.entries()).backward(cx, scores)
    }

    fn affine(&self, cx: &Ctx) -> Result<Projection> {
        let model = self.distribution(cx)?;
        let (loadings, noise) = (model.clusters[0].loadings.view(), model.clusters[0].noise);
        let mut system = product(cx, loadings, loadings.t())?;
        system.diag_mut().mapv_inplace(|value| value + noise);
        // With a unit diagonal, a weak component is not taken for rounding beside a strong one.
        let units = system.diag().sqrt().recip().insert_axis(Axis(1));
        let scaled = copy(loadings)? * &units;
        let matrix = solve_symmetric(cx, system * &units * units.t(), scaled.view())? * &units;
        Projection::of(LinearMap::new(&model.standardizer, matrix.view().into()))
    }
}

impl Density for Ppca<'_> {
    fn log_density_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        self.distribution(cx)?.log_density(cx, rows)
    }
}

impl Covariance for Ppca<'_> {
    fn order(&self) -> usize {
        self.loadings.columns()
    }

    fn covariance_of(&self, cx: &Ctx) -> Result<Ranged> {
        self.distribution(cx)?.covariance(cx, self.precision)
    }

    fn precision_of(&self, cx: &Ctx) -> Result<Ranged> {
        self.distribution(cx)?.gaussian(cx)?.precision(cx, self.precision)
    }
}

/// A row with missing values gets the statistic of a complete row that is equally rare.
impl Monitor for Ppca<'_> {
    fn statistic_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        let (totals, unit) = self.monitor(cx, rows, which, true)?;
        Ranged::squares(totals, unit, rows.precision())
    }

    fn contributions_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        let (parts, unit) = self.monitor(cx, rows, which, false)?;
        Ranged::squares(parts, unit, rows.precision())
    }
}

impl Ppca<'_> {
    fn standardizer(&self) -> Standardizer {
        Standardizer::fitted(self.mean.clone(), self.scale.as_deref())
    }

    /// The factors that turn a complete row's products with the loadings into posterior means. They
    /// exist where the loadings are orthogonal, as a fit leaves them, and of moderate length. One
    /// random combination of the loadings shows that, and no matrix is copied.
    fn posterior_factors(&self, rows: Precision) -> Option<Vec<f64>> {
        let (loadings, mut random) = (self.loadings.entries(), Random::new(0));
        let (mut row, mut mixed) = (vec![0.0; self.order()], vec![0.0; self.order()]);
        let mut terms = Vec::with_capacity(loadings.rows());
        vectorized(
            #[inline(always)]
            || {
                for i in 0..loadings.rows() {
                    loadings.read_run(i, &mut row);
                    let (length, weight) = (dot(&row, &row).sqrt(), random.signed());
                    axpy(&mut mixed, weight / length, &row);
                    terms.push((length, weight));
                }
            },
        );
        let single = rows == Precision::Single && loadings.precision() == Precision::Single;
        let (tolerance, mut back) = (ORTHOGONAL[usize::from(single)], vec![0.0; terms.len()]);
        let factor = |(&(length, weight), back): (&(f64, f64), &f64)| {
            let usable = MODERATE.contains(&length) && (back / length - weight).abs() <= tolerance;
            usable.then(|| (length * length + self.noise_variance()).recip())
        };
        times_vector(loadings, false, &mixed, &mut back).then_some(())?;
        terms.iter().zip(&back).map(factor).collect()
    }

    /// A statistic's parts or their totals, and the unit that they are squares of.
    fn monitor(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        which: Statistic,
        summed: bool,
    ) -> Result<(Array2<f64>, f64)> {
        let residual = which == Statistic::Spe;
        let squares = self.distribution(cx)?.monitor(cx, rows, residual, summed)?;
        Ok((squares, if residual { self.noise.0 } else { 1.0 }))
    }

    /// The root of each row's statistic, which stays in range where the square does not.
    pub(crate) fn distances(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        which: Statistic,
    ) -> Result<Floats> {
        let (totals, unit) = self.monitor(cx, rows, which, true)?;
        Ok(totals.mapv_into(|total| total.sqrt() * unit).into())
    }

    /// The coordinates of the imputed rows along orthonormal `axes`, and in a last column each row's
    /// distance from their span.
    pub(crate) fn coordinates(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        axes: MatrixView,
    ) -> Result<Floats> {
        require!(
            axes.columns() == self.order(),
            "components_ has {} columns, but loadings_ calls for {}.",
            axes.columns(),
            self.order()
        );
        let model = self.distribution(cx)?;
        let standardizer = self.standardizer();
        let in_noises = standardizer.in_units_of(self.noise.0);
        map_dense(cx, rows, |entries| {
            let [filled, _] = model.impute(cx, &Dense::from(entries), false)?;
            let (filled, precision) = (filled.entries(), entries.precision());
            let scores = LinearMap::new(&standardizer, axes).forward(cx, &Dense::from(filled))?;
            let squares = LinearMap::new(&in_noises, axes).lengths_and_residuals(cx, filled)?.1;
            let outside = column(squares.sqrt() * self.noise.0, Precision::Double)?;
            let both = concatenate![Axis(1), scores.into_array::<f64>()?, outside.into_array()?];
            Floats::from(both).into_precision(precision)
        })
    }

    /// The standard deviation along each axis, its explained variance ratio, and whether the axis
    /// holds only noise.
    pub(crate) fn spectrum(&self, cx: &Ctx) -> Result<(Vec<f64>, Vec<f64>, Vec<bool>)> {
        let (relative, ratios) = self.distribution(cx)?.gaussian(cx)?.spectrum();
        let deviations = relative.iter().map(|along| along * self.noise.0).collect();
        Ok((deviations, ratios, relative.iter().map(|&along| along == 1.0).collect()))
    }

    /// The model's variance along each axis.
    pub fn explained_variance(&self) -> Result<Array1<f64>> {
        Ok(Array1::from(parallel::run(self.size() as f64, |cx| self.spectrum(cx))?.0).pow2())
    }

    /// The mean row.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// Each column's divisor, if the fit scaled. The loadings and the noise are in those units.
    pub fn scale(&self) -> Option<ArrayView1<'_, f64>> {
        self.scale.as_ref().map(ArrayView1::from)
    }

    /// `W`, with a column per component.
    pub fn loadings(&self) -> ArrayView2<'_, f64> {
        self.loadings.view().reversed_axes()
    }

    /// The directions of the loadings, in rows.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.axes.view()
    }

    /// The variance of the noise in each column.
    pub fn noise_variance(&self) -> f64 {
        self.noise.0.powi(2)
    }

    /// The log-likelihood after each step, summed over rows.
    pub fn history(&self) -> &[f64] {
        &self.course.history
    }

    /// Where the data does not support the fit.
    pub fn doubts(&self) -> &Doubts {
        &self.doubts
    }
}
