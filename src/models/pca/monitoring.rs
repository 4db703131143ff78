//! How far a row is from a PCA: Hotelling's `T² = Σ t[i]²/λ[i]` within the components, and the squared
//! prediction error `SPE = ‖z − Vᵀt‖²` from them.

use ndarray::ArrayView1;

use super::projected::Projected;
use super::{Missing, Pca, PcaOptions};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, Update, product, product_into};
use crate::maps::{Ranged, column};
use crate::models::traits::{Monitor, Statistic};
use crate::order::sorted;
use crate::parallel::Ctx;
use crate::real::{Precision, largest};
use crate::sources::{Rows, Source, map_blocks, map_dense, refuse_non_finite};
use crate::spectrum::all_values;

/// Training rows give the model's moments to this relative error, even after a change of dtype.
const SAME_MOMENTS: f64 = 1e-3;
/// Storing rows in float32 moves a standard deviation by up to this fraction of the largest.
const STORED_DEVIATION: f64 = 1e-5;
/// Storing rows in float32 moves a mean by up to this fraction of itself.
const STORED_MEAN: f64 = 2e-7;

impl Monitor for Pca<'_> {
    fn statistic_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        let squares = self.unscaled(cx, rows, which)?.into_array()?;
        Ranged::squares(squares, self.unit_of(which), rows.precision())
    }

    /// An entry's part is its squared residual, or the square of the whitened scores rotated back onto
    /// the columns.
    fn contributions_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        let parts = self.squares(cx, rows, which, true, |block| self.parts(cx, block, which))?;
        Ranged::squares(parts.into_array()?, self.unit_of(which), rows.precision())
    }
}

impl Pca<'_> {
    /// The unit of residuals that keeps their squares in range.
    pub(super) fn unit(&self) -> f64 {
        Some(largest(&self.deviations.along)).filter(|&size| size > 0.0).unwrap_or(1.0)
    }

    fn unit_of(&self, statistic: Statistic) -> f64 {
        match statistic {
            Statistic::T2 => 1.0,
            Statistic::Spe => self.unit(),
        }
    }

    /// Whether any direction lies outside the components. If none does, residuals are exactly 0.
    fn leaves_residual(&self) -> bool {
        self.axes.rows() < self.mean[0].iter().filter(|mean| !mean.is_nan()).count()
    }

    /// The factors that whiten scores that are in units of [`Self::unit`].
    pub(super) fn unit_whitening(&self) -> Vec<f64> {
        self.deviations.inverses().iter().map(|inverse| inverse * self.unit()).collect()
    }

    /// The result of `complete` for each block of rows, unless the block has missing values to project.
    fn squares(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        which: Statistic,
        by_entry: bool,
        complete: impl Fn(Rows) -> Result<Floats>,
    ) -> Result<Floats> {
        if self.missing_values.missing != Missing::Project {
            return self.completed(cx, rows, |rows| map_blocks(cx, rows, complete));
        }
        self.check_columns(rows)?;
        let projected = Projected::new(self, rows);
        map_blocks(cx, rows, |block| match projected.has_missing(cx, block)? {
            true => {
                block.as_source(None, None, |block| projected.squares(cx, block, which, by_entry))
            }
            false => complete(block),
        })
    }

    /// A column with the statistic of each complete row.
    fn totals(&self, cx: &Ctx, block: Rows, which: Statistic) -> Result<Floats> {
        let (standardizer, factors) =
            (self.standardizer().in_units_of(self.unit()), self.unit_whitening());
        let map = self.map(&standardizer);
        let squares = match which {
            Statistic::T2 => map.times(&factors).squared_distances(cx, block, [true, false])?,
            Statistic::Spe if self.leaves_residual() => {
                map.squared_distances(cx, block, [false, true])?
            }
            // The scores are computed only to have the rows checked.
            Statistic::Spe => map.squared_distances(cx, block, [true, false])? * 0.0,
        };
        column(squares, Precision::Double)
    }

    /// Each entry's part in the statistic of a complete row.
    fn parts(&self, cx: &Ctx, block: Rows, which: Statistic) -> Result<Floats> {
        let (standardizer, axes) =
            (self.standardizer().in_units_of(self.unit()), self.axes.entries().to_array()?);
        let counts = f64::from(which == Statistic::T2 || self.leaves_residual());
        block.as_source(None, None, |block| {
            map_dense(cx, block, |entries| {
                let mut parts = standardizer.rows(cx, entries)?;
                let mut scores = product(cx, parts.view(), axes.t())?;
                let update = match which {
                    Statistic::T2 => {
                        scores *= &ArrayView1::from(&self.unit_whitening());
                        parts *= 0.0;
                        Update::Add
                    }
                    Statistic::Spe => Update::Subtract,
                };
                product_into(cx, parts.view_mut(), update, scores.view(), axes.view())?;
                parts.mapv_inplace(|part| counts * part * part);
                if parts.iter().any(|part| !part.is_finite()) {
                    refuse_non_finite(cx, entries, |value| !value.is_finite())?;
                    return Err(Error::Overflow);
                }
                Ok(parts.into())
            })
        })
    }

    /// A column with each row's statistic, in float64. SPE is in units of the model's size.
    pub(crate) fn unscaled(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Floats> {
        self.squares(cx, rows, which, false, |block| self.totals(cx, block, which))
    }

    fn roots(&self, squares: Floats, which: Statistic, precision: Precision) -> Result<Floats> {
        let unit = self.unit_of(which);
        Floats::from(squares.into_array::<f64>()?.mapv_into(|square| square.sqrt() * unit))
            .into_precision(precision)
    }

    /// The root of each row's statistic, which stays in range where the square does not.
    pub(crate) fn distances(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        which: Statistic,
    ) -> Result<Floats> {
        self.roots(self.unscaled(cx, rows, which)?, which, rows.precision())
    }

    /// Each row's distance from the components, once its missing values are filled as for its scores.
    pub(crate) fn residual_lengths(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let of_block = |block: Rows| self.totals(cx, block, Statistic::Spe);
        let squares = self.completed(cx, rows, |rows| map_blocks(cx, rows, of_block))?;
        self.roots(squares, Statistic::Spe, rows.precision())
    }

    /// The variances of the training rows beyond the components, in the units of [`Self::unscaled`].
    /// Other rows are refused. An `inexact` fit finds too little variance along its axes, but knows
    /// the total.
    pub(crate) fn residual_variances(
        &self,
        cx: &Ctx,
        training: &dyn Source,
        options: &PcaOptions,
        (rows, inexact): (usize, bool),
    ) -> Result<Vec<f64>> {
        const ADVICE: &str = "For new rows that are known to be normal, use method='empirical'.";
        let request = options.request();
        let (data, values) =
            options.prepared(cx, training, |training, _| all_values(cx, training, &request))?;
        require!(
            data.moments.rows == rows,
            "method='theory' needs the {rows} training rows, but X has other rows. {ADVICE}"
        );
        let (own, size) = (self.standardizer(), self.unit());
        require!(own.columns() == data.moments.columns(), "X has other columns than the model");
        let theirs: Vec<_> =
            values.iter().map(|value| (value / data.divisor).sqrt() / data.unit / size).collect();
        let ours = sorted(self.deviations.along.iter().map(|along| along / size).collect(), |x| -x);
        let ([mean, mean_low], scales) = (data.moments.mean_terms(), data.scales());
        let moved = |j: usize| {
            let shift = (mean[j] - own.mean[j]) + (mean_low[j] - own.mean_low[j]);
            (shift.abs() - STORED_MEAN * own.mean[j].abs()) * own.inverse_scale[j]
                > SAME_MOMENTS * size
        };
        let rescaled = |j: usize| {
            own.inverse_scale[j] != 0.0
                && (scales[j] * own.inverse_scale[j] - 1.0).abs() > SAME_MOMENTS
        };
        let differs = |(ours, theirs): (&f64, &f64)| {
            let slack = SAME_MOMENTS * ours + STORED_DEVIATION;
            ours - theirs > slack || (!inexact && theirs - ours > slack)
        };
        let total = theirs.iter().map(|deviation| deviation * deviation).sum::<f64>();
        let total_ratio = total * (size / self.deviations.total).powi(2);
        for (what, differs) in [
            ("mean differs", (0..own.columns()).any(moved)),
            (
                "columns' standard deviations differ",
                request.scale && (0..own.columns()).any(rescaled),
            ),
            ("leading variances differ", ours.iter().zip(&theirs).any(differs)),
            (
                "total variance differs",
                self.deviations.total > 0.0 && (total_ratio - 1.0).abs() > 3.0 * SAME_MOMENTS,
            ),
        ] {
            require!(
                !differs,
                "method='theory' needs the training rows, but X has other rows: its {what} from the \
                 model's. {ADVICE}"
            );
        }
        Ok(theirs.iter().skip(ours.len()).map(|deviation| deviation * deviation).collect())
    }
}
