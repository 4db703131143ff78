//! The moments of a sparse table, from its stored entries and a count of the others.

use crate::error::{Result, require};
use crate::memory::collect;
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
        let join = |[top, filled, mean]: &mut [f64; 3], [size, weight, half]: [f64; 3]| {
            (*top, *filled) = (if size > *top { size } else { *top }, *filled + weight);
            *mean += if weight > 0.0 { (half - *mean) * (weight / *filled) } else { 0.0 };
        };
        let add = |seen: &mut _, row, _, value: f64| {
            join(seen, [value.abs(), self.weight(row), 0.5 * value]);
        };
        let seen = self.fold_columns(cx, add, join)?;
        let size = |j: usize| seen[j][0].max(self.background(j).abs());
        let unit = collect((0..columns).map(|j| unit_for(size(j), Precision::Double)))?;
        let absent = self.absent_weights(cx, weight, |j| seen[j][1])?;
        let pilot = |j: usize| {
            let background = self.background(j) * unit[j];
            background + (seen[j][2] * unit[j] * 2.0 - background) * (seen[j][1] / weight)
        };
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
                &found.standardizer(cx, |_| 1.0)?,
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
        // In a column that is mostly filled that subtraction cancels, so the weights are added up.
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
        let pilots = collect((0..unit.len()).map(|j| [unit[j], pilot(j)]))?;
        let add = |[sum, squares]: &mut [f64; 2], row, column: usize, value: f64| {
            let deviation = value * pilots[column][0] - pilots[column][1];
            *sum += self.weight(row) * deviation;
            *squares += self.weight(row) * deviation * deviation;
        };
        let stored = self.fold_columns(cx, add, |a, b| *a = [a[0] + b[0], a[1] + b[1]])?;
        collect(stored.iter().zip(&pilots).enumerate().map(
            |(j, ([sum, squares], &[unit, pilot]))| {
                let step = self.background(j) * unit - pilot;
                [pilot, sum + absent[j] * step, squares + absent[j] * step * step]
            },
        ))
    }
}
