//! The moments of a sparse table, from its stored cells and a count of the others.

use super::{Detail, Moments, Storage, Table, ensure_scatter};
use crate::data::{Frame, Matrix, Side, Sparse, check_weights};
use crate::error::{Result, require};
use crate::memory::zeroed;
use crate::parallel::Ctx;
use crate::real::{Precision, two_sum, unit_for};

impl Table for Sparse<'_> {
    fn shape(&self) -> (usize, usize) {
        self.shape()
    }

    fn precision(&self) -> Precision {
        self.precision()
    }

    fn storage(&self) -> Storage {
        Storage::Sparse { stored: self.stored() }
    }

    fn matrix<'a>(
        &'a self,
        cx: &Ctx,
        frame: &'a Frame,
        side: Side,
    ) -> Result<Box<dyn Matrix + 'a>> {
        self.framed(cx, frame, side, self.precision())
    }

    fn moments(&self, cx: &Ctx, detail: Detail) -> Result<Moments> {
        let (rows, columns) = self.shape();
        require!(rows > 0 && columns > 0, "the data has {rows} rows and {columns} columns");
        check_weights(self.weights, rows)?;
        if detail.full {
            ensure_scatter(columns)?;
        }
        let counted = (0..rows).map(|row| self.weight(row)).filter(|&weight| weight > 0.0);
        let (rows, weight) = (counted.clone().count(), counted.sum::<f64>());
        // Per column: the largest magnitude, the stored cells' weight, and half their running mean.
        let mut seen = zeroed::<[f64; 3]>(columns)?;
        self.for_each(cx, |column, value, weight| {
            let [top, filled, mean] = &mut seen[column];
            (*top, *filled) = (top.max(value.abs()), *filled + weight);
            *mean += (0.5 * value - *mean) * (weight / *filled);
        })?;
        let unit: Vec<_> = seen.iter().map(|seen| unit_for(seen[0], Precision::Double)).collect();
        let pilot = |j: usize| seen[j][2] * unit[j] * 2.0 * (seen[j][1] / weight);
        // Per column: the pilot mean, and the sum of the deviations from it and of their squares.
        let absent = |j: usize| (weight - seen[j][1]) * pilot(j);
        let mut sums: Vec<_> =
            (0..columns).map(|j| [pilot(j), -absent(j), absent(j) * pilot(j)]).collect();
        self.for_each(cx, |column, value, weight| {
            let [pilot, sum, squares] = &mut sums[column];
            let deviation = value * unit[column] - *pilot;
            *sum += weight * deviation;
            *squares += weight * deviation * deviation;
        })?;
        let (mean, rest) = sums.iter().map(|&[pilot, sum, _]| two_sum(pilot, sum / weight)).unzip();
        let squares = sums.iter().map(|&[_, sum, squares]| (squares - sum * sum / weight).max(0.0));
        let mut found =
            Moments { weight, rows, unit, mean, rest, squares: squares.collect(), scatter: None };
        if detail.full {
            let matrix =
                self.framed(cx, &found.frame(|_| 1.0), Side::Columns, Precision::Double)?;
            found.scatter = Some(matrix.cross(cx, Precision::Double)?);
        }
        Ok(found)
    }
}
