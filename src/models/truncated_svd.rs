//! The leading singular values and right vectors of rows as they are, with no centring.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::{Element, if_converged, run_fit, run_map, view_of};
use crate::error::{Result, require};
use crate::kernels::Floats;
use crate::maps::{LinearMap, Standardizer};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::{Detail, Side, Source};
use crate::spectrum::{Count, Request, Spectrum};

/// A fitted truncated singular value decomposition.
#[derive(Debug, Clone)]
pub struct TruncatedSvd {
    pub(crate) axes: Floats,
    pub(crate) singular_values: Vec<f64>,
    /// Those of the scores, with divisor n, as their roots; and their shares of the columns' total.
    pub(crate) deviations: Array1<f64>,
    pub(crate) ratios: Array1<f64>,
    pub(crate) converged: bool,
}

impl TruncatedSvd {
    pub(crate) fn solve(cx: &Ctx, source: &dyn Source, count: usize) -> Result<Self> {
        let (rows, columns) = source.shape();
        require!(count <= columns, "n_components({count}) must be <= n_features({columns}).");
        let request =
            Request { center: false, ddof: 0.0, ..Request::centred(Count::Fixed(count.min(rows))) };
        let Spectrum { data, values, axes, converged, .. } = Spectrum::of(cx, source, &request)?;
        let singular_values = values.iter().map(|value| value.sqrt() / data.unit).collect();
        drop(data);
        // The scores' variances are measured: their mean squares less their squared means would cancel.
        let moments = source.moments(cx, Detail::COLUMNS)?;
        let (standardizer, unit) = moments.common_standardizer();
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
        Ok(Self { axes, singular_values, deviations, ratios, converged })
    }

    /// Finds `count` components, or as many as there are rows.
    pub fn fit<T: Element>(rows: ArrayView2<T>, count: usize) -> Result<Self> {
        let found = run_fit(rows, |cx, rows| Self::solve(cx, rows, count))?;
        if_converged(
            found.converged,
            Self { axes: found.axes.into_precision(Precision::Double)?, ..found },
        )
    }

    /// Orthonormal axes in rows, each with its largest entry positive.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        view_of(&self.axes)
    }

    /// Falling.
    pub fn singular_values(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.singular_values)
    }

    /// The variance of each score, with divisor n.
    pub fn explained_variance(&self) -> Array1<f64> {
        self.deviations.pow2()
    }

    /// Its share of the columns' total.
    pub fn explained_variance_ratio(&self) -> ArrayView1<'_, f64> {
        self.ratios.view()
    }

    /// The scores of rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        let plain = Standardizer::identity(self.components().ncols());
        run_map(rows, self.components().len(), |cx, rows| {
            LinearMap::new(&plain, self.axes.entries()).forward(cx, rows)
        })
    }

    /// The rows that have these scores.
    pub fn inverse_transform<T: Element>(&self, scores: ArrayView2<T>) -> Result<Array2<T>> {
        let plain = Standardizer::identity(self.components().ncols());
        run_map(scores, self.components().len(), |cx, scores| {
            LinearMap::new(&plain, self.axes.entries()).backward(cx, scores)
        })
    }
}
