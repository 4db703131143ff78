//! The moments of a sparse table, from its stored entries and a count of the others.

use crate::error::{Result, require};
use crate::memory::{collect, zeroed};
use crate::moments::{Moments, Standardizer, total_weights};
use crate::parallel::Ctx;
use crate::real::{Precision, two_sum, unit_for};
use crate::sources::{
    Blocks, CANCELLING, Detail, Operator, Rows, Side, Source, Sparse, Storage, Visit,
    check_weights, ensure_scatter,
};

impl Blocks for Sparse<'_> {
    fn shape(&self) -> (usize, usize) {
        self.shape()
    }

    fn precision(&self) -> Precision {
        self.precision()
    }

    fn each_block(&self, _: &Ctx, visit: Visit) -> Result<()> {
        visit(0, Rows::Sparse(self))
    }
}

impl Source for Sparse<'_> {
    fn in_memory(&self) -> Option<Rows<'_>> {
        Some(Rows::Sparse(self))
    }

    fn weights(&self) -> Option<&[f64]> {
        self.weights
    }

    fn storage(&self) -> Storage {
        Storage::Sparse { stored: self.stored() }
    }

    fn operator<'a>(
        &'a self,
        cx: &Ctx,
        standardizer: &'a Standardizer,
        side: Side,
    ) -> Result<Box<dyn Operator + 'a>> {
        self.standardized(cx, standardizer, side, self.precision())
    }

    fn moments(&self, cx: &Ctx, detail: Detail) -> Result<Moments> {
        let (rows, columns) = self.shape();
        require!(rows > 0 && columns > 0, "the data has {rows} rows and {columns} columns");
        check_weights(self.weights, rows)?;
        if detail.full {
            ensure_scatter(columns)?;
        }
        let (weight, pair_weight, rows) = total_weights(self.weights, rows);
        // Per column: the largest magnitude, the stored entries' weight, and half their running mean.
        let mut seen = zeroed::<[f64; 3]>(columns)?;
        self.for_each(cx, |row, column, value| {
            let ([top, filled, mean], weight) = (&mut seen[column], self.weight(row));
            (*top, *filled) = (top.max(value.abs()), *filled + weight);
            *mean += (0.5 * value - *mean) * (weight / *filled);
        })?;
        let unit: Vec<_> = seen.iter().map(|seen| unit_for(seen[0], Precision::Double)).collect();
        let absent = self.absent_weights(cx, weight, |j| seen[j][1])?;
        let pilot = |j: usize| seen[j][2] * unit[j] * 2.0 * (seen[j][1] / weight);
        let mut sums = self.deviations(cx, &unit, &absent, pilot)?;
        if sums.iter().any(|&[_, sum, squares]| sum * (sum / weight) > CANCELLING * squares) {
            sums = self.deviations(cx, &unit, &absent, |j| sums[j][0] + sums[j][1] / weight)?;
        }
        let (mean, mean_low) =
            sums.iter().map(|&[pilot, sum, _]| two_sum(pilot, sum / weight)).unzip();
        let squares = sums.iter().map(|&[_, sum, squares]| (squares - sum * sum / weight).max(0.0));
        let mut found = Moments {
            weight,
            pair_weight,
            rows,
            unit,
            mean,
            mean_low,
            squares: squares.collect(),
            scatter: None,
        };
        if detail.full {
            let matrix = self.standardized(
                cx,
                &found.standardizer(|_| 1.0),
                Side::Columns,
                Precision::Double,
            )?;
            found.scatter = Some(matrix.cross(cx, Precision::Double)?);
        }
        Ok(found)
    }
}

impl Sparse<'_> {
    /// For each column, the weight of the rows that store no entry in it.
    fn absent_weights(
        &self,
        cx: &Ctx,
        total: f64,
        filled: impl Fn(usize) -> f64,
    ) -> Result<Vec<f64>> {
        let mut absent = collect((0..self.shape().1).map(|j| total - filled(j)))?;
        let Some(weights) = self.weights else { return Ok(absent) };
        // In a column that is mostly filled that subtraction cancels, so its missing values are added up.
        let mut next = collect(absent.iter().map(|&absent| (2.0 * absent < total).then_some(0)))?;
        absent
            .iter_mut()
            .zip(&next)
            .filter(|(_, next)| next.is_some())
            .for_each(|(sum, _)| *sum = 0.0);
        let mut skip_to = |row: usize, column: usize| {
            if let Some(next) = &mut next[column] {
                absent[column] +=
                    weights[std::mem::replace(next, row + 1)..row].iter().sum::<f64>();
            }
        };
        self.for_each(cx, |row, column, _| skip_to(row, column))?;
        (0..self.shape().1).for_each(|column| skip_to(weights.len(), column));
        Ok(absent)
    }

    /// For each column: its pilot mean, and the sum of the deviations from that and of their squares.
    fn deviations(
        &self,
        cx: &Ctx,
        unit: &[f64],
        absent: &[f64],
        pilot: impl Fn(usize) -> f64,
    ) -> Result<Vec<[f64; 3]>> {
        let zeros = |j: usize| [pilot(j), -absent[j] * pilot(j), absent[j] * pilot(j) * pilot(j)];
        let mut sums = collect((0..unit.len()).map(zeros))?;
        self.for_each(cx, |row, column, value| {
            let [pilot, sum, squares] = &mut sums[column];
            let deviation = value * unit[column] - *pilot;
            *sum += self.weight(row) * deviation;
            *squares += self.weight(row) * deviation * deviation;
        })?;
        Ok(sums)
    }
}
