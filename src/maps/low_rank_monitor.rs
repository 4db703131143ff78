//! T² and SPE of rows with missing values, under a [`LowRankGaussian`].
//!
//! A row's `m` observed entries split into a part within the span of the axes, of some rank `r`, and the
//! rest. Their squared lengths in standard deviations are independent χ²(r) and χ²(m − r). Each is carried to
//! the degrees of freedom of a complete row, so that one limit suits all rows.

use ndarray::{Array1, Array2, ArrayViewMut1, Axis, s};

use super::LowRankGaussian;
use super::chi_square::carried;
use crate::error::{Error, Result};
use crate::kernels::MatrixView;
use crate::memory::zeros;
use crate::parallel::{Ctx, Split};
use crate::solvers::eigh;
use crate::sources::refuse_non_finite;

/// A direction with less of its square in the observed entries than this is not seen.
const UNSEEN: f64 = 1e-12;

impl LowRankGaussian {
    /// The axes that have a length.
    pub fn rank(&self) -> usize {
        self.lengths.iter().filter(|&&length| length > 0.0).count()
    }

    /// Replaces a standardized row with each entry's part in its statistic.
    fn parts(&self, cx: &Ctx, mut row: ArrayViewMut1<f64>, residual: bool) -> Result<()> {
        let observed: Vec<_> = (0..row.len()).filter(|&j| !row[j].is_nan()).collect();
        let (entries, rank) = (row.select(Axis(0), &observed), self.rank());
        let (parts, freedom) = if observed.len() == row.len() {
            let scores = self.axes.dot(&entries);
            match residual {
                true => ((&entries - scores.dot(&self.axes)) / self.noise, row.len() - rank),
                false => ((scores / Array1::from(self.deviations.clone())).dot(&self.axes), rank),
            }
        } else if rank == 0 || observed.is_empty() {
            (&entries * f64::from(residual) / self.noise, if residual { observed.len() } else { 0 })
        } else {
            let seen = self.axes.select(Axis(1), &observed);
            let pairs =
                eigh(cx, seen.dot(&seen.t()).as_standard_layout().into_owned(), &|all| all.len())?;
            let count = pairs.values.partition_point(|&value| value > UNSEEN).min(observed.len());
            let (rotation, sizes) = (
                pairs.vectors.slice(s![..count, ..]),
                Array1::from(pairs.values).slice(s![..count]).sqrt().insert_axis(Axis(1)),
            );
            let basis = rotation.dot(&seen) / &sizes;
            let scores = basis.dot(&entries);
            if residual || count == 0 {
                (
                    (&entries - scores.dot(&basis)) / self.noise,
                    if residual { observed.len() - count } else { 0 },
                )
            } else {
                let loadings = &rotation * &sizes * Array1::from(self.lengths.clone());
                let pairs = eigh(
                    cx,
                    loadings.dot(&loadings.t()).as_standard_layout().into_owned(),
                    &|all| all.len(),
                )?;
                let deviations = Array1::from(pairs.values)
                    .mapv(|value| value.max(0.0).sqrt().hypot(self.noise));
                ((pairs.vectors.dot(&scores) / deviations).dot(&pairs.vectors).dot(&basis), count)
            }
        };
        let (total, whole) = (parts.dot(&parts), if residual { row.len() - rank } else { rank });
        let factor = if total == 0.0 { 0.0 } else { carried(total, freedom, whole) / total };
        row.fill(0.0);
        observed.iter().zip(parts).for_each(|(&j, part)| row[j] = factor * part * part);
        Ok(())
    }

    /// Each entry's part in its row's T², or in its SPE over the noise variance; 0 for a missing value. With
    /// `summed`, one column of the rows' totals.
    pub fn monitor(
        &self,
        cx: &Ctx,
        entries: MatrixView,
        residual: bool,
        summed: bool,
    ) -> Result<Array2<f64>> {
        let mut out = zeros(entries.rows(), if summed { 1 } else { entries.columns() })?;
        let split = Split::new(
            entries.rows(),
            8 * self.axes.len() * (self.axes.nrows() + 1) + entries.columns(),
            1,
        );
        let done = cx.each(
            split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)),
            |(part, mut out)| {
                for (i, mut out) in part.zip(out.outer_iter_mut()) {
                    let mut row =
                        self.standardizer.rows(&cx.serial(), entries.row_range(i..i + 1))?;
                    self.parts(&cx.serial(), row.row_mut(0), residual)?;
                    if !row.sum().is_finite() {
                        return Err(Error::Overflow);
                    }
                    if summed { out.fill(row.sum()) } else { out.assign(&row.row(0)) }
                }
                Ok(())
            },
        );
        if done == Err(Error::Overflow) {
            refuse_non_finite(cx, entries, f64::is_infinite)?;
        }
        done.map(|()| out)
    }
}
