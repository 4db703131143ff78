//! The squared distances of sparse rows from a few vectors `V`, without writing out the residuals.
//!
//! For a row `a` with scores `t = V·a`, that is `‖a‖² − ‖t‖²`, which cancels where one column, such
//! as a time stamp, or a few rows dwarf the rest. So the longest columns `H` are taken one by one,
//! and the others `L` together as `‖a_L‖² − 2·t·(V_L·a_L) + tᵀ·(V_L·V_Lᵀ)·t`. Only rows for which
//! even that cancels are written out.

use ndarray::{Array1, ArrayView2};

use super::Sparse;
use super::operator::SparseOperator;
use crate::error::{Error, Result};
use crate::kernels::{axpy, dot, product, vectorized};
use crate::memory::{collect, copy, select, zeroed};
use crate::moments::Standardizer;
use crate::order::ascending;
use crate::parallel::{Ctx, Split};
use crate::real::Real;
use crate::sources::{Side, remainder_by_blocks};

/// A difference of at least this fraction of its terms is known to nine digits.
const KNOWN: f64 = 1e-7;
/// One row's distance is not averaged with others, and so is kept to eleven digits.
const KNOWN_ALONE: f64 = 1e-5;

/// What the stored entries of a row tell about it.
#[derive(Clone, Copy, Default)]
struct RemainderEstimate {
    /// The squared length of its weighted scores.
    within: f64,
    /// Its squared residual, and the size of the terms that this is a difference of.
    square: f64,
    size: f64,
}

impl Sparse<'_> {
    /// For each standardized row `z` with scores `t = axes·z`: `Σ (factors[i]·t[i])²`, and, with
    /// `residuals`, `‖z − axesᵀ·t‖²`.
    pub fn distances(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        (axes, factors): (ArrayView2<f64>, &[f64]),
        residuals: bool,
    ) -> Result<(Array1<f64>, Array1<f64>)> {
        let matrix = self.standardized_copy::<f64>(cx, standardizer, Side::Columns)?;
        let mut found = matrix.estimates(cx, axes, factors, residuals)?;
        let cancelled =
            |(_, row): &(usize, &mut RemainderEstimate)| row.square < KNOWN_ALONE * row.size;
        for some in found.chunks_mut(1 << 16).zip((0..).step_by(1 << 16)) {
            cx.each((some.1..).zip(some.0).filter(cancelled), |(row, estimate)| {
                matrix.written_out(row, axes).map(|square| estimate.square = square)
            })?;
        }
        if found.iter().any(|row| !(row.within.is_finite() && row.square.is_finite())) {
            return Err(Error::Overflow);
        }
        let of =
            |term: fn(&RemainderEstimate) -> f64| collect(found.iter().map(term)).map(Array1::from);
        Ok((of(|row| row.within)?, of(|row| row.square)?))
    }
}

impl<V: Real> SparseOperator<V> {
    /// The squared residual of one row, summed from all of its entries.
    fn written_out(&self, row: usize, vectors: ArrayView2<f64>) -> Result<f64> {
        let mut entries = collect(self.right.iter().map(|right| -self.left[row] * right))?;
        self.matrix.elements(row).for_each(|(j, value)| entries[j] += value);
        let vectors = || vectors.outer_iter().map(|vector| vector.to_slice().expect("row-major"));
        Ok(vectorized(
            #[inline(always)]
            || {
                let mut scores = Vec::new();
                for vector in vectors() {
                    scores.push(dot(vector, &entries));
                }
                for (vector, score) in vectors().zip(scores) {
                    axpy(&mut entries, -score, vector);
                }
                dot(&entries, &entries)
            },
        ))
    }

    /// The `count` columns of `S` with the largest sums of squares.
    fn longest_columns(&self, cx: &Ctx, count: usize) -> Result<Vec<usize>> {
        let width = self.matrix.width;
        let part = |rows: std::ops::Range<usize>| {
            let mut lengths = zeroed::<f64>(width)?;
            rows.flat_map(|row| self.matrix.elements(row)).for_each(|(j, x)| lengths[j] += x * x);
            Ok(lengths)
        };
        let lengths = cx.reduce(self.split(width), part, |mut lengths, other| {
            axpy(&mut lengths, 1.0, &other);
            Ok(lengths)
        })?;
        let mut longest = collect(0..width)?;
        if count < width {
            longest.select_nth_unstable_by(count, |&a, &b| {
                lengths[b].total_cmp(&lengths[a]).then(a.cmp(&b))
            });
            longest.truncate(count);
        }
        longest.sort_unstable();
        Ok(longest)
    }

    /// An estimate for each row. Without `residuals`, only its `within` is set.
    fn estimates(
        &self,
        cx: &Ctx,
        vectors: ArrayView2<f64>,
        factors: &[f64],
        residuals: bool,
    ) -> Result<Vec<RemainderEstimate>> {
        let ((count, width), rows) = (vectors.dim(), self.matrix.rows());
        let heavy = if residuals { self.longest_columns(cx, 2 * count)? } else { Vec::new() };
        let (mut slots, mut light) = (vec![usize::MAX; width], copy(vectors)?);
        for (slot, &j) in heavy.iter().enumerate() {
            slots[j] = slot;
            light.column_mut(j).fill(0.0);
        }
        let apart = select(vectors.t(), &heavy)?;
        let overlaps = product(cx, light.view(), light.t())?;
        let groups = self.interleave_all(cx, light.view())?;
        let right: f64 =
            (0..width).filter(|&j| slots[j] == usize::MAX).map(|j| self.right[j].powi(2)).sum();
        let mut found = collect(std::iter::repeat_n(RemainderEstimate::default(), rows))?;
        let split =
            Split::new(rows, 8 * count * (count + self.matrix.values.len() / rows.max(1)) + 64, 1);
        cx.each(split.parts().zip(found.chunks_mut(split.size)), |(part, found)| {
            let (mut entries, mut own, mut scores) = (Vec::new(), Vec::new(), Vec::new());
            vectorized(
                #[inline(always)]
                || {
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
                        for group in &groups {
                            own.extend(self.scores(row, group));
                        }
                        own.truncate(count);
                        scores.clone_from(&own);
                        let columns = || {
                            entries
                                .iter()
                                .zip(apart.outer_iter().map(|c| c.to_slice().expect("a row")))
                        };
                        columns().for_each(|(&entry, column)| axpy(&mut scores, entry, column));
                        found.within = scores
                            .iter()
                            .zip(factors)
                            .map(|(t, factor)| (t * factor).powi(2))
                            .sum();
                        cx.check()?;
                        if !residuals {
                            continue;
                        }
                        let mut square = size - 2.0 * (left * overlap + dot(&scores, &own));
                        for (i, line) in overlaps.outer_iter().enumerate() {
                            square += scores[i] * dot(line.to_slice().expect("a row"), &scores);
                            size += scores[i] * line[i] * scores[i];
                        }
                        square += columns()
                            .map(|(entry, column)| (entry - dot(column, &scores)).powi(2))
                            .sum::<f64>();
                        (found.square, found.size) = (square, size);
                    }
                    Ok(())
                },
            )
        })?;
        Ok(found)
    }

    pub(super) fn outside(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        let estimates = self.estimates(cx, vectors, &[], true)?;
        let rows = ascending(estimates.len(), &|i| -estimates[i].size);
        let (mut written, mut rest, mut batch) = (0.0, &rows[..], 16);
        loop {
            let (square, size) = rest.iter().rev().fold((0.0, 0.0), |(square, size), &row| {
                (square + estimates[row].square, size + estimates[row].size)
            });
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
