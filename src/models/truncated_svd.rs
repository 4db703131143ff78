//! The leading singular values and right singular vectors of rows that are not centred.

use ndarray::{Array1, ArrayView1, ArrayView2, Axis};

use super::projection::Projection;
use super::traits::{Fit, Model, Scores, decomposition_work};
use crate::error::{Result, require};
use crate::kernels::Floats;
use crate::maps::{LinearMap, Standardizer};
use crate::parallel::Ctx;
use crate::real::{Precision, largest};
use crate::sources::{Detail, Side, Source};
use crate::spectrum::{Count, Request, Spectrum};
use crate::state::{Matrix, model, options};

options! {
    /// The options of a [`TruncatedSvd`].
    pub struct TruncatedSvdOptions {
        /// The number of components; 2 by default. A table with fewer rows gets one for each row.
        pub count: usize = 2,
    }
}

model! {
    /// A fitted truncated singular value decomposition.
    pub struct TruncatedSvd<'a> {
        axes: Matrix<'a> = components_ [components, features] => Transform | Inverse;
        singular_values: Array1<f64> = singular_values_ [components];
        ratios: Array1<f64> = explained_variance_ratio_ [components];
        precision: Precision = _single.optional;
        /// The standard deviation of each score, with divisor n.
        deviations: Array1<f64>;
        converged: bool;
    }
    derived { explained_variance_: Array1<f64> = Self::explained_variance; }
    notes {
        in_range: bool = |m| {
            let top = largest(&m.deviations);
            top == 0.0 || m.precision.holds(top * top)
        };
    }
}

impl Fit for TruncatedSvd<'static> {
    type Options = TruncatedSvdOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &Self::Options) -> Result<Self> {
        let ((rows, columns), count) = (source.shape(), options.count);
        require!(count <= columns, "n_components({count}) must be <= n_features({columns}).");
        let request =
            Request { center: false, ddof: 0.0, ..Request::centred(Count::Fixed(count.min(rows))) };
        let Spectrum { data, values, axes, converged, .. } = Spectrum::of(cx, source, &request)?;
        let singular_values = values.iter().map(|value| value.sqrt() / data.unit).collect();
        drop(data);
        // A pass measures the scores' variances, as mean squares less squared means would cancel.
        let moments = source.moments(cx, Detail::COLUMNS)?;
        let (standardizer, unit) = moments.common_standardizer(cx)?;
        let total: f64 = moments
            .squares
            .iter()
            .zip(&standardizer.inverse_scale)
            .map(|(sum, factor)| sum * factor * factor)
            .sum();
        let centred = source.operator(cx, &standardizer, Side::Columns)?;
        let squares =
            centred.factor(cx, Some(axes.entries().to_array()?.view()))?.pow2().sum_axis(Axis(0));
        let ratios = squares.mapv(|sum| if total > 0.0 { sum / total } else { 0.0 });
        let deviations = (squares / rows as f64).sqrt() / unit;
        let precision = source.precision();
        Ok(Self { axes: axes.into(), singular_values, ratios, precision, deviations, converged })
    }

    fn work(shape: (usize, usize), _: &Self::Options) -> f64 {
        2.0 * decomposition_work(shape)
    }

    fn converged(&self) -> bool {
        self.converged
    }
}

impl Model for TruncatedSvd<'_> {
    fn size(&self) -> usize {
        self.axes.size()
    }
}

impl Scores for TruncatedSvd<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        self.with_map(|map| map.forward(cx, rows))
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        self.with_map(|map| map.backward(cx, scores))
    }

    fn affine(&self, _: &Ctx) -> Result<Projection> {
        self.with_map(Projection::of)
    }
}

impl TruncatedSvd<'_> {
    fn with_map<R>(&self, job: impl FnOnce(LinearMap) -> R) -> R {
        job(LinearMap::new(&Standardizer::identity(self.axes.columns()), self.axes.entries()))
    }

    /// Orthonormal axes in rows, each with its largest entry positive.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.axes.view()
    }

    /// The singular values, largest first.
    pub fn singular_values(&self) -> ArrayView1<'_, f64> {
        self.singular_values.view()
    }

    /// The variance of each score, with divisor n.
    pub fn explained_variance(&self) -> Array1<f64> {
        self.deviations.pow2()
    }

    /// Each score's variance over the total variance of the columns.
    pub fn explained_variance_ratio(&self) -> ArrayView1<'_, f64> {
        self.ratios.view()
    }
}
