//! The moments of a dense table.
//!
//! A sample of rows gives a pilot mean. One pass then sums the deviations from it and their
//! products, and the sums correct both. That loses nothing while the pilot is within about a
//! standard deviation of the mean; otherwise the pass is repeated from the corrected mean.

use std::ops::Range;

use ndarray::Array2;

use super::pilot::{level_units, round_pilot, sample_suffices};
use crate::error::{Result, require};
use crate::kernels::{
    Block, Bytes, Conversion, DEPTH, Float, Kind, Lookahead, MatrixView, Scatter, axpy, vectorized,
    with_precision,
};
use crate::moments::{Moments, Standardizer, total_weights};
use crate::parallel::{Ctx, Split, steps};
use crate::real::{ByPrecision, Precision, two_sum};
use crate::solvers::{ErrorTracking, cross};
use crate::sources::{
    Blocks, CANCELLING, Dense, Detail, Loader, Operator, Rows, Side, Source, Storage, Visit,
    check_weights, ensure_scatter,
};

/// Sums of squares between these two have neither underflowed nor overflowed on the way.
const FAINT: ByPrecision = ByPrecision { single: 1e-20, double: 1e-250 };
const HUGE: ByPrecision = ByPrecision { single: 1e30, double: 1e250 };
/// Beside a column whose length is this many guessed units, whatever underflowed is rounding.
const DOMINANT: ByPrecision = ByPrecision { single: 1e-4, double: 1e-100 };

/// Columns handled at once when only the diagonal is wanted.
pub(super) const WIDTH: usize = 1024;

impl Blocks for Dense<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.entries.rows(), self.entries.columns())
    }

    fn precision(&self) -> Precision {
        self.entries.precision()
    }

    fn kind(&self, _: usize) -> Kind {
        self.entries.kind()
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        match self.missing_values {
            Some(missing_values) => {
                missing_values.each_block(cx, 0, Rows::Dense(self.entries), visit)
            }
            None => visit(0, Rows::Dense(self.entries)),
        }
    }
}

impl Source for Dense<'_> {
    fn in_memory(&self) -> Option<Rows<'_>> {
        self.missing_values.is_none().then_some(Rows::Dense(self.entries))
    }

    fn weights(&self) -> Option<&[f64]> {
        self.weights
    }

    fn storage(&self) -> Storage {
        if self.bytes().is_some() { Storage::Bytes } else { Storage::Dense }
    }

    fn operator<'a>(
        &'a self,
        _: &Ctx,
        standardizer: &'a Standardizer,
        side: Side,
    ) -> Result<Box<dyn Operator + 'a>> {
        Ok(Box::new(self.standardized(standardizer, side)))
    }

    fn moments(&self, cx: &Ctx, detail: Detail) -> Result<Moments> {
        let (rows, columns) = self.shape();
        require!(rows > 0 && columns > 0, "the data has {rows} rows and {columns} columns");
        check_weights(self.weights, rows)?;
        if detail.full {
            ensure_scatter(columns)?;
        }
        if let Some(bytes) = self.bytes()
            && let Some(exact) = of_bytes(cx, bytes, rows, detail.full)?
        {
            return Ok(exact);
        }
        let compute = if self.weights.is_some() { Precision::Double } else { detail.compute };
        let wanted = if detail.full {
            (rows / 32).clamp(32, 128)
        } else {
            ((1 << 16) / columns).clamp(12, 128)
        };
        let mut careful = self.weights.is_some_and(|all| !sample_suffices(all, columns));
        let mut standardizer = self.pilot(cx, if careful { rows } else { wanted })?;
        for _ in 0..4 {
            let blind = round_pilot(&mut standardizer, compute);
            let uneven =
                detail.tracking == ErrorTracking::AllowNoise && !level_units(&mut standardizer);
            let detail = Detail {
                tracking: if uneven { ErrorTracking::Measure } else { detail.tracking },
                ..detail
            };
            let (found, offset) =
                with_precision!(compute, T => self.pass::<T>(cx, &standardizer, detail)?);
            // Where the sample was all zeros the unit is a guess, and squares may have underflowed.
            let faint = |&j: &usize| found.squares[j] < FAINT.at(compute);
            let unsure = match detail.each_column {
                true => blind.iter().any(faint),
                // That matters unless other columns vary by more, which a fill value does not.
                false => blind.first().is_some_and(|&guessed| {
                    let size = |j: usize| {
                        found.squares[j].sqrt()
                            * (standardizer.unit[guessed] / standardizer.unit[j])
                    };
                    !(0..columns).any(|j| size(j) > DOMINANT.at(compute))
                }),
            };
            let finite = found.squares.iter().all(|sum| *sum < HUGE.at(compute));
            if !careful && (!finite || unsure) {
                (standardizer, careful) = (self.pilot(cx, rows)?, true);
            } else if offset {
                standardizer.mean = found.mean;
            } else {
                return Ok(found);
            }
        }
        Ok(self.pass::<f64>(cx, &standardizer, detail)?.0)
    }
}

/// Integers need neither a pilot nor units.
fn of_bytes(cx: &Ctx, bytes: Bytes, rows: usize, full: bool) -> Result<Option<Moments>> {
    let (scatter, columns) = match full {
        true => bytes.scatter(cx).map(|(scatter, columns)| (Some(scatter), Some(columns)))?,
        false => (None, bytes.columns(cx)?),
    };
    Ok(columns.map(|columns| {
        let (mean, mean_low) =
            columns.whole.iter().zip(columns.part).map(|(&a, b)| two_sum(a, b)).unzip();
        let (unit, squares) = (vec![1.0; columns.whole.len()], columns.squares);
        let (weight, pair_weight, rows) = total_weights(None, rows);
        Moments { weight, pair_weight, rows, unit, mean, mean_low, squares, scatter }
    }))
}

/// Adds each entry's squares down the lines of a row-major block, four lines to a visit of the
/// totals.
#[inline(always)]
fn add_squares<T: Float>(block: &Block<T>, totals: &mut [f64]) {
    let (lines, square) = (block.view().nrows(), |x: &T| x.wide() * x.wide());
    for first in (0..lines / 4 * 4).step_by(4) {
        let near = block.line(first).iter().zip(block.line(first + 1));
        let far = block.line(first + 2).iter().zip(block.line(first + 3));
        for (total, ((a, b), (c, d))) in totals.iter_mut().zip(near.zip(far)) {
            *total += (square(a) + square(b)) + (square(c) + square(d));
        }
    }
    for line in lines / 4 * 4..lines {
        totals.iter_mut().zip(block.line(line)).for_each(|(total, x)| *total += square(x));
    }
}

impl Dense<'_> {
    /// The moments, and whether the standardizer's mean was too far off for them to be accurate.
    fn pass<T: Float>(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        detail: Detail,
    ) -> Result<(Moments, bool)> {
        let (rows, columns) = self.shape();
        let loader = Loader::<T>::new(cx, *self, standardizer)?;
        let (scatter, squares, sums) = if detail.full {
            let fill = |part: Range<usize>, block: &mut Block<T>| {
                loader.summed_rows(part.clone(), 0..columns, block);
                Lookahead::over(self.entries.row_range(part.end..part.end + part.len()))
            };
            let (scatter, sums) = cross(cx, (rows, columns), &fill, detail.tracking)?;
            let squares = scatter.diagonal();
            (Some(scatter), squares, sums)
        } else {
            let (squares, sums) = self.column_sums(cx, &loader)?;
            (None, squares, sums)
        };
        self.corrected(cx, standardizer, scatter, [squares, sums])
    }

    /// The moments of these columns and of `right`, from one pass that reads both in place. `None`
    /// leaves entries that need more care to [`Source::moments`] of a joined copy.
    pub fn moments_beside(&self, cx: &Ctx, right: MatrixView) -> Result<Option<Moments>> {
        let ((rows, edge), right) = (self.shape(), Dense::from(right));
        let (order, wanted) = (edge + right.shape().1, (rows / 32).clamp(32, 128));
        ensure_scatter(order)?;
        let (Ok(mut both), Ok(more)) = (self.pilot(cx, wanted), right.pilot(cx, wanted)) else {
            return Ok(None);
        };
        both.unit.extend(more.unit);
        both.mean.extend(more.mean);
        let Standardizer { unit, mean, .. } = both;
        let mut both = Standardizer { unit, mean, ..Standardizer::identity(order) };
        let (blind, affine) = (round_pilot(&mut both, Precision::Double), both.affine::<f64>(cx)?);
        // Whole panels of the left table are loaded by themselves, and its last columns join the right.
        let whole = edge - edge % Block::<f64>::panels(1, 1)?.width;
        let fill = |part: Range<usize>, block: &mut Block<f64>| {
            let (left, right) =
                (self.entries.row_range(part.clone()), right.entries.row_range(part.clone()));
            block.load(left.part(0..part.len(), 0..whole), Conversion::Summed(&affine, 0));
            let mut rest =
                Array2::zeros((if whole < edge { part.len() } else { 0 }, order - whole));
            for (i, row) in rest.outer_iter_mut().enumerate() {
                let (own, other) = row.into_slice().expect("row-major").split_at_mut(edge - whole);
                left.part(i..i + 1, whole..edge).read_run(0, own);
                right.read_run(i, other);
            }
            let rest = if whole < edge { rest.view().into() } else { right };
            block.append(|block| block.load(rest, Conversion::Summed(&affine, whole)));
            Lookahead::over(self.entries.row_range(part.end..part.end + part.len()))
        };
        let (scatter, sums) = cross(cx, (rows, order), &fill, ErrorTracking::Assume)?;
        let squares = scatter.diagonal();
        let (found, offset) = self.corrected(cx, &both, Some(scatter), [squares, sums])?;
        // A column that the pilot saw nothing of must vary in range, or hold nothing but zeros.
        let is_sound = |&j: &usize| {
            let (table, own) = if j < edge { (self.entries, j) } else { (right.entries, j - edge) };
            found.squares[j] >= FAINT.double
                || table.part(0..rows, own..own + 1).find(|x| x != 0.0).is_none()
        };
        let sound = !offset
            && found.squares.iter().all(|sum| *sum < HUGE.double)
            && blind.iter().all(is_sound);
        Ok(sound.then_some(found))
    }

    /// The result of [`Self::pass`], from the sums about the standardizer's mean.
    fn corrected(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        scatter: Option<Scatter>,
        [squares, sums]: [Vec<f64>; 2],
    ) -> Result<(Moments, bool)> {
        let (weight, pair_weight, rows) = total_weights(self.weights, self.shape().0);
        let step = cx.vector(sums.len(), |j| sums[j] / weight)?;
        let offset = (0..step.len()).any(|j| step[j] * sums[j] > CANCELLING * squares[j]);
        let terms = |j: usize| two_sum(standardizer.mean[j], step[j]);
        let (mean, mean_low) =
            (cx.vector(step.len(), |j| terms(j).0)?, cx.vector(step.len(), |j| terms(j).1)?);
        let mut found = Moments {
            weight,
            pair_weight,
            rows,
            unit: cx.vector(step.len(), |j| standardizer.unit[j])?,
            mean,
            mean_low,
            squares,
            scatter,
        };
        found.add_outer(-weight, &step);
        found.squares.iter_mut().filter(|sum| **sum < 0.0).for_each(|sum| *sum = 0.0);
        Ok((found, offset))
    }

    /// Each column's sum of squares and its sum.
    fn column_sums<T: Float>(&self, cx: &Ctx, loader: &Loader<T>) -> Result<(Vec<f64>, Vec<f64>)> {
        let (rows, columns) = self.shape();
        cx.begin("means", rows * columns.div_ceil(WIDTH));
        let (mut squares, mut sums) = (cx.zeroed(columns)?, cx.zeroed(columns)?);
        let parts =
            steps(0..columns, WIDTH).zip(squares.chunks_mut(WIDTH).zip(sums.chunks_mut(WIDTH)));
        cx.each(parts, |(part, (squares, sums))| {
            let width = part.len();
            let height =
                if self.entries.is_row_major() { (256 / width * 16).clamp(8, DEPTH) } else { 64 };
            let measure = |rows: Range<usize>| {
                let (mut block, mut squares) = (Block::<T>::flat(height, width)?, vec![0.0; width]);
                for piece in steps(rows.clone(), height) {
                    loader.summed_rows(piece, part.clone(), &mut block);
                    vectorized(
                        #[inline(always)]
                        || add_squares(&block, &mut squares),
                    );
                    cx.check()?;
                }
                cx.advance(rows.len())?;
                Ok([squares, block.sums])
            };
            let found =
                cx.reduce(Split::new(rows, 4 * width, 512), measure, |mut total, other| {
                    total.iter_mut().zip(other).for_each(|(a, b)| axpy(a, 1.0, &b));
                    Ok(total)
                })?;
            squares.copy_from_slice(&found[0]);
            sums.copy_from_slice(&found[1][..width]);
            Ok(())
        })?;
        Ok((squares, sums))
    }
}
