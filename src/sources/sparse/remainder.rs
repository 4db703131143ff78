//! The sum of squares outside a few vectors `V`, without writing out the residuals.
//!
//! For a row `a` with scores `t = V·a`, that is `‖a‖² − ‖t‖²`, which cancels where one column, such
//! as a time stamp, or a few rows dwarf the rest. So the longest columns `H` are taken one by one,
//! and the others `L` together as `‖a_L‖² − 2·t·(V_L·a_L) + tᵀ·(V_L·V_Lᵀ)·t`. Only rows for which
//! even that cancels are written out.

use ndarray::{ArrayView2, Axis};

use super::operator::{LANES, Standardized};
use crate::error::Result;
use crate::kernels::{axpy, dot, product};
use crate::memory::{copy, select, zeroed};
use crate::parallel::{Ctx, Split};
use crate::real::Real;
use crate::sources::remainder_by_blocks;

/// A difference of at least this share of its terms is known to nine digits.
const KNOWN: f64 = 1e-7;

impl<V: Real> Standardized<V> {
    /// For each row, its residual's square, and the size of the terms that it is a difference of.
    fn estimates(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Vec<[f64; 2]>> {
        let ((count, width), rows) = (vectors.dim(), self.matrix.rows());
        let mut lengths = zeroed::<f64>(width)?;
        (0..rows).flat_map(|row| self.matrix.elements(row)).for_each(|(j, x)| lengths[j] += x * x);
        let mut heavy: Vec<_> = (0..width).collect();
        heavy.sort_by(|&a, &b| lengths[b].total_cmp(&lengths[a]));
        heavy.truncate(2 * count);
        let (mut slots, mut light) = (vec![usize::MAX; width], copy(vectors)?);
        for (slot, &j) in heavy.iter().enumerate() {
            slots[j] = slot;
            light.column_mut(j).fill(0.0);
        }
        let apart = select(vectors.t(), &heavy)?;
        let overlaps = product(cx, light.view(), light.t())?;
        let groups: Vec<_> = light
            .axis_chunks_iter(Axis(0), LANES)
            .map(|g| self.interleave(g))
            .collect::<Result<_>>()?;
        let right: f64 =
            (0..width).filter(|&j| slots[j] == usize::MAX).map(|j| self.right[j].powi(2)).sum();
        let mut found = zeroed::<[f64; 2]>(rows)?;
        let split = Split::new(rows, 8 * count * count + 64, 1);
        cx.each(split.parts().zip(found.chunks_mut(split.size)), |(part, found)| {
            let (mut entries, mut own, mut scores) = (Vec::new(), Vec::new(), Vec::new());
            for (row, found) in part.zip(found) {
                let left = self.left[row];
                entries.clear();
                entries.extend(heavy.iter().map(|&j| -left * self.right[j]));
                let (mut size, mut overlap) = (left * left * right, 0.0);
                for (j, value) in self.matrix.elements(row) {
                    match entries.get_mut(slots[j]) {
                        Some(entry) => *entry += value,
                        None => {
                            (size, overlap) =
                                (size + value * value, overlap + value * self.right[j])
                        }
                    }
                }
                own.clear();
                own.extend(groups.iter().flat_map(|group| self.scores(row, group)).take(count));
                scores.clone_from(&own);
                let columns =
                    || entries.iter().zip(apart.outer_iter().map(|c| c.to_slice().expect("a row")));
                columns().for_each(|(&entry, column)| axpy(&mut scores, entry, column));
                let mut square = size - 2.0 * (left * overlap + dot(&scores, &own));
                for (i, line) in overlaps.outer_iter().enumerate() {
                    square += scores[i] * dot(line.to_slice().expect("a row"), &scores);
                    size += scores[i] * line[i] * scores[i];
                }
                square += columns()
                    .map(|(entry, column)| (entry - dot(column, &scores)).powi(2))
                    .sum::<f64>();
                *found = [square, size];
                cx.check()?;
            }
            Ok(())
        })?;
        Ok(found)
    }

    pub(super) fn outside(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        let estimates = self.estimates(cx, vectors)?;
        let mut rows: Vec<_> = (0..estimates.len()).collect();
        rows.sort_by(|&a, &b| estimates[b][1].total_cmp(&estimates[a][1]));
        let (mut written, mut rest, mut batch) = (0.0, &rows[..], 16);
        loop {
            let [square, size] =
                [0, 1].map(|i| rest.iter().rev().map(|&row| estimates[row][i]).sum::<f64>());
            if rest.is_empty() || written + square >= KNOWN * size {
                return Ok(written + square);
            }
            let (next, later) = rest.split_at(batch.min(rest.len()));
            let fill = |part: std::ops::Range<usize>, block: &mut _| {
                self.fill(next[part].iter().copied(), block)
            };
            written += remainder_by_blocks(cx, next.len(), vectors, &fill)?;
            (rest, batch) = (later, 2 * batch);
        }
    }
}
