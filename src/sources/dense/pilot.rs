//! The pilot of a dense table: each column's unit and rough mean, which the pass for the moments
//! measures from.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::moments::WIDTH;
use crate::error::Result;
use crate::kernels::vectorized;
use crate::moments::Standardizer;
use crate::parallel::{Ctx, Split, steps};
use crate::random::spread_part;
use crate::real::{Precision, unit_for};
use crate::sources::Dense;
use crate::sources::missing::fill_run;

/// The fewest rows in one task. A sample has at most 128, so only a pilot of all rows is divided.
const TASK_ROWS: usize = 256;
/// Weights in this range move no sum of squares out of range, and hide no entry that is not finite.
const MODERATE_WEIGHTS: Range<f64> = 1e-12..1e12;
/// With more columns than this, a pilot of all rows costs little beside the products.
const MOST_SAMPLED_COLUMNS: usize = 128;

/// Whether weighted rows can start from the pilot of a sample. Heavy rows outside the sample can only
/// cause a second pass.
pub(super) fn sample_suffices(weights: &[f64], columns: usize) -> bool {
    columns <= MOST_SAMPLED_COLUMNS
        && weights.iter().fold(true, |all, weight| all & MODERATE_WEIGHTS.contains(weight))
}

/// The weighted mean and the largest magnitude of each column, over some rows of positive weight.
struct Summary {
    weight: f64,
    /// Half of each mean, since halves cannot overflow.
    halves: Vec<f64>,
    /// Each column's largest magnitude.
    tops: Vec<f64>,
}

impl Summary {
    /// Adds one row, or the summary of other rows. `values` times `to_half` are half of the means, and
    /// `sizes` give the magnitudes. A running mean stays exact on a constant column.
    #[inline(always)]
    fn add(&mut self, weight: f64, (values, to_half): (&[f64], f64), sizes: &[f64]) {
        if weight > 0.0 {
            self.weight += weight;
            let fraction = weight / self.weight;
            for (half, &value) in self.halves.iter_mut().zip(values) {
                *half += (to_half * value - *half) * fraction;
            }
            for (top, size) in self.tops.iter_mut().zip(sizes) {
                *top = if size.abs() > *top { size.abs() } else { *top };
            }
        }
    }
}

impl Dense<'_> {
    /// Units and a rough mean from about `wanted` rows. Non-finite entries among them are refused.
    pub(super) fn pilot(&self, cx: &Ctx, wanted: usize) -> Result<Standardizer> {
        let (rows, columns) = (self.entries.rows(), self.entries.columns());
        let (count, finite) = (wanted.min(rows), AtomicBool::new(true));
        let (ones, zeros) = (|| cx.vector(columns, |_| 1.0), || cx.zeroed(columns));
        let mut standardizer = Standardizer {
            unit: zeros()?,
            mean: zeros()?,
            mean_low: zeros()?,
            inverse_scale: ones()?,
        };
        let parts = standardizer.unit.chunks_mut(WIDTH).zip(standardizer.mean.chunks_mut(WIDTH));
        cx.each(steps(0..columns, WIDTH).zip(parts), |(part, (units, means))| {
            let Summary { halves, tops, .. } = cx.reduce(
                Split::new(count, 8 * part.len() + 64, TASK_ROWS),
                |some| self.look(cx, spread_part(rows, count, some), part.clone(), &finite),
                |mut summary, more| {
                    summary.add(more.weight, (&more.halves, 1.0), &more.tops);
                    Ok(summary)
                },
            )?;
            for ((unit, mean), (half, top)) in
                units.iter_mut().zip(means).zip(halves.into_iter().zip(tops))
            {
                // Subnormal columns get the last unit but one, since the last means "all zeros".
                let top = if top > 0.0 { top.max(4.0 * f64::MIN_POSITIVE) } else { 0.0 };
                *unit = unit_for(top, Precision::Double);
                *mean = half * *unit * 2.0;
            }
            Ok(())
        })?;
        if !finite.into_inner() {
            self.refuse_non_finite(cx)?;
        }
        Ok(standardizer)
    }

    /// Reads some rows and columns, and sets `finite` to false if an entry is NaN or infinite.
    fn look(
        &self,
        cx: &Ctx,
        rows: impl Iterator<Item = usize>,
        columns: Range<usize>,
        finite: &AtomicBool,
    ) -> Result<Summary> {
        let entries = self.entries.part(0..self.entries.rows(), columns.clone());
        let [mut values, halves, tops] = [(); 3].map(|()| vec![0.0; columns.len()]);
        let mut summary = Summary { weight: 0.0, halves, tops };
        vectorized(
            #[inline(always)]
            || {
                for row in rows {
                    entries.read_run(row, &mut values);
                    if let Some(missing) = self.missing_values {
                        let (markers, fills) = (&missing.markers, &missing.fills);
                        fill_run(&mut values, &markers[columns.clone()], &fills[columns.clone()]);
                    }
                    if !values.iter().fold(true, |all, value| all & value.is_finite()) {
                        finite.store(false, Relaxed);
                    }
                    summary.add(self.weights.map_or(1.0, |all| all[row]), (&values, 0.5), &values);
                    cx.check()?;
                }
                Ok(summary)
            },
        )
    }
}

/// Makes a pilot standardizer exact in `compute`, and returns the columns that it saw nothing of.
pub(super) fn round_pilot(standardizer: &mut Standardizer, compute: Precision) -> Vec<usize> {
    let unseen = unit_for(0.0, Precision::Double);
    let blind: Vec<_> =
        (0..standardizer.columns()).filter(|&j| standardizer.unit[j] == unseen).collect();
    let widest = standardizer.unit.iter().copied().fold(unseen, f64::min);
    blind.iter().for_each(|&j| standardizer.unit[j] = if widest < unseen { widest } else { 1.0 });
    if compute == Precision::Single {
        for (unit, mean) in standardizer.unit.iter_mut().zip(&mut standardizer.mean) {
            let allowed = unit_for(unit.recip(), compute);
            (*unit, *mean) = (allowed, f64::from((*mean * (allowed / *unit)) as f32));
        }
    }
    blind
}

/// Gives all columns one unit, if theirs are near each other. One grid then suits them all.
pub(super) fn level_units(standardizer: &mut Standardizer) -> bool {
    const NEAR: f64 = 16.0;
    let least = standardizer.unit.iter().copied().fold(f64::INFINITY, f64::min);
    let near = standardizer.unit.iter().all(|&unit| unit <= NEAR * least);
    for (unit, mean) in standardizer.unit.iter_mut().zip(&mut standardizer.mean).filter(|_| near) {
        (*unit, *mean) = (least, *mean * (least / *unit));
    }
    near
}
