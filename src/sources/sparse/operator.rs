//! A sparse [`Operator`] with a correction of rank one: `A = S − left·rightᵀ`.

use std::iter::repeat_n;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::compressed::Compressed;
use crate::error::Result;
use crate::kernels::{
    Block, Floats, Scatter, axpy, dot, prefetch, vectorized, worst_rounding_error,
};
use crate::memory::{collect, lower_zeros, zeroed, zeros};
use crate::parallel::{Ctx, Split, steps};
use crate::real::{Precision, Real, two_sum};
use crate::solvers::triangular_factor;
use crate::sources::Operator;

/// Vectors multiplied at once: a cache line of float64.
const LANES: usize = 8;

pub(super) struct SparseOperator<V> {
    pub matrix: Compressed<V>,
    pub left: Vec<f64>,
    pub right: Vec<f64>,
    /// The precision of the data.
    pub precision: Precision,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f64; LANES]);

/// Up to [`LANES`] vectors, interleaved, and their products with `right`.
#[derive(Default)]
pub(super) struct Interleaved {
    lines: Vec<CacheLine>,
    along_right: [f64; LANES],
}

impl<V: Real> SparseOperator<V> {
    fn interleave(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Interleaved> {
        let mut lines = cx.zeroed::<CacheLine>(vectors.ncols())?;
        let size = Split::new(lines.len(), 32 * LANES, 1).size;
        let parts = lines.chunks_mut(size).zip(vectors.axis_chunks_iter(Axis(1), size));
        cx.each(parts, |(lines, part)| {
            for (lane, vector) in part.outer_iter().enumerate() {
                lines.iter_mut().zip(vector).for_each(|(line, &entry)| line.0[lane] = entry);
            }
            Ok(())
        })?;
        let mut along_right = [0.0; LANES];
        let cx = if lines.len() < size * 2 { &cx.serial() } else { cx };
        cx.each(along_right.iter_mut().zip(vectors.outer_iter()), |(along, vector)| {
            *along = vector.dot(&ndarray::aview1(&self.right));
            Ok(())
        })?;
        Ok(Interleaved { lines, along_right })
    }

    /// All vectors, in groups of [`LANES`].
    pub fn interleave_all(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Vec<Interleaved>> {
        let parts = vectors.axis_chunks_iter(Axis(0), LANES);
        let mut groups = Vec::from_iter(parts.clone().map(|_| Interleaved::default()));
        cx.each(parts.zip(&mut groups), |(part, to)| {
            self.interleave(cx, part).map(|group| *to = group)
        })?;
        Ok(groups)
    }

    /// One row of `A` times the vectors.
    #[inline(always)]
    pub fn scores(&self, row: usize, vectors: &Interleaved) -> [f64; LANES] {
        let (indices, values) = self.matrix.row(row);
        let mut sums = [vectors.along_right.map(|along| -self.left[row] * along), [0.0; LANES]];
        let ((index_pairs, last_index), (value_pairs, last_value)) =
            (indices.as_chunks::<2>(), values.as_chunks::<2>());
        for (indices, values) in index_pairs.iter().zip(value_pairs) {
            for i in 0..2 {
                axpy(&mut sums[i], values[i].wide(), &vectors.lines[indices[i] as usize].0);
            }
        }
        let [mut sums, other] = sums;
        axpy(&mut sums, 1.0, &other);
        for (&index, &value) in last_index.iter().zip(last_value) {
            axpy(&mut sums, value.wide(), &vectors.lines[index as usize].0);
        }
        sums
    }

    /// Writes each row's scores to a column of `out`.
    fn write_scores(&self, rows: Range<usize>, vectors: &Interleaved, mut out: ArrayViewMut2<f64>) {
        vectorized(
            #[inline(always)]
            || {
                for (row, mut out) in rows.zip(out.columns_mut()) {
                    out.iter_mut().zip(self.scores(row, vectors)).for_each(|(to, t)| *to = t);
                }
            },
        );
    }

    /// Parts long enough to outweigh a private result of `size` values.
    pub fn split(&self, size: usize) -> Split {
        let per_row = self.matrix.values.len() / self.matrix.rows().max(1) + 1;
        Split::new(self.matrix.rows(), 2 * LANES * per_row, (4 * size / per_row).max(1))
    }

    pub fn all_scores(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut out = zeros(vectors.nrows(), self.matrix.rows())?;
        let (groups, split) = (vectors.axis_chunks_iter(Axis(0), LANES), self.split(0));
        for (group, mut out) in groups.zip(out.axis_chunks_iter_mut(Axis(0), LANES)) {
            let group = self.interleave(cx, group)?;
            let parts = split.parts().zip(out.axis_chunks_iter_mut(Axis(1), split.size));
            cx.each(parts, |(rows, out)| {
                self.write_scores(rows, &group, out);
                Ok(())
            })?;
        }
        Ok(out)
    }

    /// Writes some rows of `A` to a block, a line per column.
    pub fn fill(
        &self,
        rows: impl ExactSizeIterator<Item = usize> + Clone,
        block: &mut Block<f64>,
    ) -> Result<()> {
        block.resize(self.matrix.width, rows.len());
        let mut out = block.view_mut();
        for (mut line, right) in out.outer_iter_mut().zip(&self.right) {
            line.iter_mut().zip(rows.clone()).for_each(|(to, row)| *to = -self.left[row] * right);
        }
        for (i, row) in rows.enumerate() {
            self.matrix.elements(row).for_each(|(column, value)| out[[column, i]] += value);
        }
        Ok(())
    }

    /// Some rows of the lower triangle of `SᵀS`, and the same entries of `Sᵀ·left`.
    fn cross_band(
        &self,
        cx: &Ctx,
        band: Range<usize>,
        out: &mut [f64],
        sums: &mut [f64],
    ) -> Result<()> {
        /// Terms after which a sum is set aside, so that a long column's rounding does not pile up.
        const RUN: usize = 192;
        let order = self.matrix.width;
        let (mut counts, mut lost) = (vec![0usize; band.len()], vec![0.0; band.len()]);
        let mut aside = vec![Vec::new(); band.len()];
        for row in 0..self.matrix.rows() {
            let (indices, values) = self.matrix.row(row);
            let [from, to] = [band.start, band.end]
                .map(|edge| indices.partition_point(|&j| (j as usize) < edge));
            for at in from..to {
                let (j, value) = (indices[at] as usize, values[at].wide());
                let (i, out) = (j - band.start, &mut out[(j - band.start) * order..][..=j]);
                for (&index, other) in indices[..=at].iter().zip(values) {
                    out[index as usize] += value * other.wide();
                }
                let (sum, dropped) = two_sum(sums[i], value * self.left[row]);
                (sums[i], lost[i], counts[i]) = (sum, lost[i] + dropped, counts[i] + 1);
                if counts[i].is_multiple_of(RUN) {
                    if aside[i].is_empty() {
                        aside[i] = zeroed(j + 1)?;
                    }
                    aside[i].iter_mut().zip(out).for_each(|(a, b)| (*a, *b) = two_sum(*a, *b));
                }
            }
            cx.check()?;
        }
        out.chunks_mut(order).zip(&aside).for_each(|(out, aside)| axpy(out, 1.0, aside));
        axpy(sums, 1.0, &lost);
        cx.advance(band.len())
    }
}

impl<V: Real> Operator for SparseOperator<V> {
    fn cross(&self, cx: &Ctx, _: Precision) -> Result<Scatter> {
        let order = self.matrix.width;
        let (mut out, mut sums) = (lower_zeros(order)?, zeroed::<f64>(order)?);
        // Each band looks at every row, so short rows pay for only a few. They have equal areas.
        let count = (self.matrix.values.len() / self.matrix.rows().max(1) / 8)
            .clamp(2, 128)
            .next_power_of_two();
        let edge = |band: usize| (order * order * band / count).isqrt();
        let (mut entries, mut rest) = (out.as_slice_mut().expect("row-major"), &mut sums[..]);
        let bands = (0..count).map(|band| edge(band)..edge(band + 1)).filter_map(|band| {
            Some((
                entries.split_off_mut(..band.len() * order)?,
                rest.split_off_mut(..band.len())?,
                band,
            ))
        });
        cx.begin("sparse products", order);
        cx.each(bands, |(out, sums, band)| self.cross_band(cx, band, out, sums))?;
        // With `c = ½·‖left‖²·right − Sᵀ·left`, `AᵀA = SᵀS + c·rightᵀ + right·cᵀ`.
        let weight: f64 = self.left.chunks(1024).map(|run| dot(run, run)).sum();
        sums.iter_mut()
            .zip(&self.right)
            .for_each(|(sum, right)| *sum = 0.5 * weight * right - *sum);
        let mut scatter = Scatter::new(out, worst_rounding_error(Precision::Double));
        scatter.add_term([sums, self.right.clone()]);
        Ok(scatter)
    }

    fn normal(&self, cx: &Ctx, _: Precision, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let order = self.matrix.width;
        let mut out = cx.zeros(vectors.nrows(), order)?;
        for group in steps(0..vectors.nrows(), LANES) {
            let across = self.interleave(cx, vectors.slice(s![group.clone(), ..]))?;
            let part = |rows: Range<usize>| {
                // The last line sums the scores times `left`.
                let mut total = collect(repeat_n(CacheLine([0.0; LANES]), order + 1))?;
                for piece in steps(rows, 4096) {
                    vectorized(
                        #[inline(always)]
                        || {
                            for row in piece {
                                let scores = self.scores(row, &across);
                                for (column, value) in self.matrix.elements(row) {
                                    axpy(&mut total[column].0, value, &scores);
                                }
                                axpy(&mut total[order].0, self.left[row], &scores);
                                prefetch(
                                    self.matrix
                                        .values
                                        .as_ptr()
                                        .wrapping_add(self.matrix.starts[row + 1]),
                                );
                            }
                        },
                    );
                    cx.check()?;
                }
                Ok(total)
            };
            // Clearing and merging a total streams through memory, at a quarter of an entry's cost.
            let total = cx.reduce(self.split(order * LANES / 4), part, |mut total, other| {
                total.iter_mut().zip(other).for_each(|(a, b)| axpy(&mut a.0, 1.0, &b.0));
                Ok(total)
            })?;
            cx.each_row(out.slice_mut(s![group, ..]), &|lane, out| {
                for j in 0..order {
                    out[j] = total[j].0[lane] - self.right[j] * total[order].0[lane];
                }
            })?;
        }
        Ok(out)
    }

    fn back_project(&self, cx: &Ctx, _: Precision, vectors: ArrayView2<f64>) -> Result<Floats> {
        Floats::from(self.all_scores(cx, vectors)?).into_precision(self.precision)
    }

    fn factor(&self, cx: &Ctx, vectors: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        cx.begin("QR", self.matrix.rows());
        let Some(vectors) = vectors else {
            let shape = (self.matrix.rows(), self.matrix.width);
            return triangular_factor(cx, shape, &|rows, block| self.fill(rows, block));
        };
        let groups = self.interleave_all(cx, vectors)?;
        triangular_factor(cx, (self.matrix.rows(), vectors.nrows()), &|rows, block| {
            block.resize(vectors.nrows(), rows.len());
            let mut out = block.view_mut();
            for (group, out) in groups.iter().zip(out.axis_chunks_iter_mut(Axis(0), LANES)) {
                self.write_scores(rows.clone(), group, out);
            }
            Ok(())
        })
    }

    fn remainder(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        self.outside(cx, vectors)
    }
}
