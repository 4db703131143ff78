//! Rows under [`Missing::Project`](super::Missing), whose missing values stand for their conditional
//! means.
//!
//! A completed row lies nearer to the model than a row that was observed in full, so T² and SPE come
//! from the observed entries alone. Those split into a part within the span of the axes and a
//! least-squares residual, whose squared lengths are χ² with fewer degrees of freedom than a complete
//! row's. Each is multiplied by the ratio of the two χ² quantiles, so that one limit suits all rows. A
//! factor, unlike a map between the distributions, holds whatever the true noise variance is.

use ndarray::{Array2, ArrayView1, ArrayViewMut2, Axis, s};

use super::Pca;
use crate::error::{Error, Result};
use crate::kernels::{Floats, MatrixView, Update, product, product_into};
use crate::maps::{Conditional, Standardizer, chi_square, inverse_or_zero};
use crate::memory::{copy, zeros};
use crate::models::traits::Statistic;
use crate::parallel::{Ctx, Split, steps};
use crate::real::{ByPrecision, Precision};
use crate::sources::{Blocks, Rows, Source, Visit, each_dense, first_entry, is_missing, markers};

/// The most entries of a completed copy.
const COPY_ENTRIES: usize = 1 << 19;
/// A singular model is given noise of this fraction of its least standard deviation. The conditional
/// means then differ from their limit by about its square.
const LEAST_NOISE: ByPrecision = ByPrecision { single: 1e-2, double: 1e-4 };
/// With its noise variance times this, a model's conditional means are those of least squares.
const LEAST_SQUARES: f64 = 1e-8;
/// The quantile at which a row with missing values is exactly as rare as a complete one.
const MATCHED_QUANTILE: f64 = 0.99;

/// A table with missing values, and the model that completes its rows.
pub(super) struct Projected<'a> {
    pub rows: &'a dyn Source,
    model: &'a Pca<'a>,
    markers: Vec<f64>,
    /// Standardizes rows in the model's [`Pca::unit`].
    standardizer: Standardizer,
}

impl<'a> Projected<'a> {
    pub fn new(model: &'a Pca, rows: &'a dyn Source) -> Self {
        let standardizer = model.standardizer().in_units_of(model.unit());
        Self { rows, model, markers: markers(rows, model.missing_values.marker), standardizer }
    }

    /// Whether a block has a missing value. An infinite value beside one is refused.
    pub fn has_missing(&self, cx: &Ctx, block: Rows) -> Result<bool> {
        if first_entry(cx, block, &self.markers, is_missing)?.is_none() {
            return Ok(false);
        }
        let infinite = |value: f64, marker: f64| value.is_infinite() & (value != marker);
        first_entry(cx, block, &self.markers, infinite)?
            .map_or(Ok(true), |(row, column, value)| Err(Error::NonFinite { row, column, value }))
    }

    /// The noise standard deviation that makes the model's covariance invertible.
    fn noise(&self) -> f64 {
        let inverses = self.model.deviations.inverses();
        let least = inverses.iter().fold(0.0, |top: f64, &inverse| top.max(inverse)).recip();
        let floor = LEAST_NOISE.at(self.model.axes.entries().precision()) * least;
        self.model.deviations.noise.max(if floor.is_finite() { floor } else { 1.0 })
    }

    fn conditional(&self, cx: &Ctx, noise_factor: f64) -> Result<Conditional> {
        let along: Vec<_> =
            self.model.deviations.inverses().into_iter().map(inverse_or_zero).collect();
        let gaussian = self.model.gaussian_with(cx, &along, self.noise())?;
        gaussian.conditional(noise_factor, self.model.axes.entries().precision())
    }

    /// Standardizes a row, with zeros for its missing values, and returns their columns. A column that
    /// the fit saw nothing of is neither observed nor missing.
    fn standardize(&self, row: &mut [f64]) -> Vec<usize> {
        let mut missing: Vec<_> =
            (0..row.len()).filter(|&j| is_missing(row[j], self.markers[j])).collect();
        self.standardizer.apply_to_row(row);
        missing.iter().for_each(|&j| row[j] = 0.0);
        missing.retain(|&j| self.standardizer.inverse_scale[j] != 0.0);
        missing
    }

    /// Fills the missing values of a row that is in the data's units.
    fn complete(&self, cx: &Ctx, conditional: &Conditional, row: &mut [f64]) -> Result<()> {
        let mut standard = row.to_vec();
        let missing = self.standardize(&mut standard);
        if !missing.is_empty() {
            conditional.fill(cx, &mut standard, &missing)?;
        }
        let Standardizer { mean, mean_low, inverse_scale, .. } = &self.standardizer;
        for j in 0..row.len() {
            if is_missing(row[j], self.markers[j]) {
                row[j] = mean[j] + (mean_low[j] + standard[j] * inverse_or_zero(inverse_scale[j]));
            }
        }
        cx.check()
    }

    /// Each row's statistic in the model's unit as one column, or `by_entry` each entry's part in it.
    pub fn squares(
        &self,
        cx: &Ctx,
        block: &dyn Blocks,
        which: Statistic,
        by_entry: bool,
    ) -> Result<Floats> {
        let (rows, columns) = block.shape();
        let fills = [self.conditional(cx, 1.0)?, self.conditional(cx, LEAST_SQUARES)?];
        let (axes, mut out) = (
            self.model.axes.entries().to_array()?,
            zeros(rows, if by_entry { columns } else { 1 })?,
        );
        let height = (COPY_ENTRIES / 16 / columns).max(1);
        each_dense(cx, block, |first, entries| {
            let split = Split::new(entries.rows(), 2 * fills[0].size(), 1);
            let mut out = out.slice_mut(s![first..first + entries.rows(), ..]);
            cx.each(
                split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)),
                |(part, mut out)| {
                    let pieces = steps(part, height).zip(out.axis_chunks_iter_mut(Axis(0), height));
                    pieces.into_iter().try_for_each(|(piece, out)| {
                        self.write_squares(
                            &cx.serial(),
                            entries.row_range(piece),
                            (&axes, &fills),
                            which,
                            out,
                        )
                    })
                },
            )
        })?;
        if out.iter().all(|square| square.is_finite()) {
            Ok(out.into())
        } else {
            Err(Error::Overflow)
        }
    }

    fn write_squares(
        &self,
        cx: &Ctx,
        entries: MatrixView,
        (axes, [conditional, least_squares]): (&Array2<f64>, &[Conditional; 2]),
        which: Statistic,
        mut out: ArrayViewMut2<f64>,
    ) -> Result<()> {
        let (model, known, count) = (self.model, self.standardizer.known(), axes.nrows());
        let (mut filled, mut missing) = (entries.to_array()?, Vec::new());
        for row in filled.outer_iter_mut() {
            missing.push(self.standardize(row.into_slice().expect("row-major")));
        }
        // Without noise the conditional means are those of least squares, and T² needs no residuals.
        let noisy = count < known && model.deviations.noise == self.noise();
        let mut parts = copy(filled.view())?;
        for (i, missing) in missing.iter().enumerate().filter(|(_, missing)| !missing.is_empty()) {
            let fitted = parts.row_mut(i).into_slice().expect("row-major");
            match known - missing.len() > count && (noisy || which == Statistic::Spe) {
                true => least_squares.fill(cx, fitted, missing)?,
                false => fitted.fill(0.0),
            }
            if which == Statistic::T2 {
                conditional.fill(
                    cx,
                    filled.row_mut(i).into_slice().expect("row-major"),
                    missing,
                )?;
            }
            cx.check()?;
        }
        if which == Statistic::T2 {
            // The Mahalanobis distance of the observed entries is that of the completed row. So their T²
            // is the completed row's, plus its residual beyond that of least squares.
            let factor = if noisy { model.unit() / self.noise() } else { 0.0 };
            parts.zip_mut_with(&filled, |part, filled| *part = factor * (filled - *part));
        }
        let scores = product(cx, parts.view(), axes.t())?;
        product_into(cx, parts.view_mut(), Update::Subtract, scores.view(), axes.view())?;
        let mut totals = parts.map_axis(Axis(1), |row| row.dot(&row));
        if which == Statistic::T2 {
            let scores =
                product(cx, filled.view(), axes.t())? * ArrayView1::from(&model.unit_whitening());
            totals += &scores.map_axis(Axis(1), |row| row.dot(&row));
            product_into(cx, parts.view_mut(), Update::Add, scores.view(), axes.view())?;
        }
        let freedom = |observed: usize| match which {
            Statistic::T2 => observed.min(model.rank()),
            Statistic::Spe => observed.saturating_sub(count),
        };
        // The quantile for each number of degrees of freedom is computed once.
        let mut quantiles = std::collections::HashMap::new();
        let mut quantile = |freedom: usize| {
            *quantiles
                .entry(freedom)
                .or_insert_with(|| chi_square::quantile(MATCHED_QUANTILE, freedom))
        };
        for (i, missing) in missing.iter().enumerate() {
            let (own, mut parts) = (freedom(known - missing.len()), parts.row_mut(i));
            let total =
                if own > 0 { totals[i] * (quantile(freedom(known)) / quantile(own)) } else { 0.0 };
            if out.ncols() == 1 {
                out[[i, 0]] = total;
                continue;
            }
            missing.iter().for_each(|&j| parts[j] = 0.0);
            let factor = total * inverse_or_zero(parts.dot(&parts));
            out.row_mut(i).zip_mut_with(&parts, |to, part| *to = factor * part * part);
        }
        Ok(())
    }
}

/// The completed rows. A block with no missing value is passed on as it is.
impl Blocks for Projected<'_> {
    fn shape(&self) -> (usize, usize) {
        self.rows.shape()
    }

    fn precision(&self) -> Precision {
        Precision::Double
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        let height = (COPY_ENTRIES / self.shape().1).max(1);
        self.rows.each_block(cx, &mut |start, block| {
            if !self.has_missing(cx, block).map_err(|error| error.in_block(start))? {
                return visit(start, block);
            }
            let conditional = self.conditional(cx, 1.0)?;
            let complete = |first: usize, entries: MatrixView| {
                for part in steps(0..entries.rows(), height) {
                    let mut rows = entries.row_range(part.clone()).to_array()?;
                    let size = Split::new(part.len(), conditional.size(), 1).size;
                    cx.each(rows.axis_chunks_iter_mut(Axis(0), size), |mut rows| {
                        rows.outer_iter_mut().try_for_each(|row| {
                            self.complete(cx, &conditional, row.into_slice().expect("row-major"))
                        })
                    })?;
                    if rows.iter().any(|value| !value.is_finite()) {
                        return Err(Error::Overflow);
                    }
                    visit(start + first + part.start, Rows::Dense(rows.view().into()))?;
                }
                Ok(())
            };
            block.as_source(None, None, |block| each_dense(cx, block, complete))
        })
    }
}

impl Pca<'_> {
    /// For each component, the root of the weighted sum of the rows' squared scores.
    pub(super) fn measure_scores(&self, cx: &Ctx, rows: &dyn Source) -> Result<Vec<f64>> {
        let (standardizer, mut sums) =
            (self.standardizer().in_units_of(self.unit()), vec![0.0; self.axes.rows()]);
        Projected::new(self, rows).each_block(cx, &mut |first, block| {
            let scores =
                block.as_source(None, None, |block| self.map(&standardizer).forward(cx, block))?;
            for (row, scores) in (first..).zip(scores.into_array::<f64>()?.outer_iter()) {
                let weight = rows.weights().map_or(1.0, |weights| weights[row]);
                sums.iter_mut().zip(scores).for_each(|(sum, t)| *sum += weight * t * t);
            }
            Ok(())
        })?;
        Ok(sums.iter().map(|sum| sum.sqrt() * self.unit()).collect())
    }
}
