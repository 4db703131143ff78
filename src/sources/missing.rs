//! Missing values, which are filled as they are read.

use ndarray::Array2;

use super::{Blocks, Dense, Rows, Source, Streamed, Visit};
use crate::error::{Error, Result};
use crate::kernels::{
    Block, Conversion, Float, MatrixView, add_observed, vectorized, with_precision,
};
use crate::memory::{zeroed, zeros};
use crate::parallel::{Ctx, Split, steps};
use crate::real::Real;

/// The most entries of a filled copy.
const COPY_ENTRIES: usize = 1 << 19;
/// The shape of a block that is scanned while it is in the first-level cache.
const SCAN_ROWS: usize = 32;
const SCAN_COLUMNS: usize = 64;

/// Which entries are missing, and what stands in for them. NaN is always missing.
#[derive(Clone)]
pub struct MissingValues {
    /// For each column, a number that also marks a missing value, or NaN.
    pub markers: Vec<f64>,
    pub fills: Vec<f64>,
}

/// `marker` as each column's dtype holds it.
pub fn markers(table: &dyn Blocks, marker: Option<f64>) -> Vec<f64> {
    let held = |column: usize| marker.map_or(f64::NAN, |marker| table.kind(column).round(marker));
    (0..table.shape().1).map(held).collect()
}

#[inline(always)]
pub fn is_missing<T: Real>(value: T, marker: T) -> bool {
    value.is_nan() | (value == marker)
}

/// Fills the missing values in a run of entries from consecutive columns.
#[inline(always)]
pub(super) fn fill_run<T: Real>(run: &mut [T], markers: &[T], fills: &[T]) {
    for (value, (&marker, &fill)) in run.iter_mut().zip(markers.iter().zip(fills)) {
        *value = if is_missing(*value, marker) { fill } else { *value };
    }
}

impl MissingValues {
    /// Runs `job` on `source` with its missing values filled. No copy of it is made.
    pub fn over<R>(&self, source: &dyn Source, job: impl FnOnce(&dyn Source) -> R) -> R {
        match source.in_memory() {
            Some(rows) => rows.as_source(source.weights(), Some(self), job),
            None => job(&Streamed { missing_values: Some(self), ..Streamed::like(source, source) }),
        }
    }

    /// Visits `rows`, which start at row `first`, with their missing values filled.
    pub(super) fn each_block(
        &self,
        cx: &Ctx,
        first: usize,
        rows: Rows,
        visit: Visit,
    ) -> Result<()> {
        let entries = match rows {
            Rows::Sparse(sparse) => {
                return visit(first, Rows::Sparse(&sparse.with(None, Some(self))));
            }
            Rows::Dense(entries) => entries,
        };
        let height = (COPY_ENTRIES / entries.columns().max(1)).max(1);
        for part in steps(0..entries.rows(), height).chain((entries.rows() == 0).then_some(0..0)) {
            with_precision!(entries.precision(), T => {
                let copy = self.filled::<T>(cx, entries.row_range(part.clone()))?;
                visit(first + part.start, Rows::Dense(copy.view().into()))?;
            });
        }
        Ok(())
    }

    fn filled<T: Real>(&self, cx: &Ctx, entries: MatrixView) -> Result<Array2<T>> {
        let (mut copy, split) = (
            zeros::<T>(entries.rows(), entries.columns())?,
            Split::new(entries.rows(), 8 * entries.columns(), 1),
        );
        cx.each(
            split.parts().zip(copy.axis_chunks_iter_mut(ndarray::Axis(0), split.size)),
            |(part, mut out)| {
                let mut row = zeroed(entries.columns())?;
                for (i, out) in part.zip(out.outer_iter_mut()) {
                    entries.read_run(i, &mut row);
                    vectorized(
                        #[inline(always)]
                        || {
                            fill_run(&mut row, &self.markers, &self.fills);
                            let out = out.into_slice().expect("row-major");
                            out.iter_mut().zip(&row).for_each(|(to, &value)| *to = T::of(value));
                        },
                    );
                }
                Ok(())
            },
        )?;
        Ok(copy)
    }
}

/// Folds `visit(state, first row, first column, block)` over small blocks of some rows, in parallel.
fn scan<T: Float, S: Send>(
    cx: &Ctx,
    entries: MatrixView,
    start: impl Fn() -> Result<S> + Sync,
    visit: impl Fn(&mut S, usize, usize, &Block<T>) + Sync,
    merge: impl Fn(S, S) -> S + Sync,
) -> Result<S> {
    let (height, width) = (SCAN_ROWS, entries.columns().clamp(1, SCAN_COLUMNS));
    let part = |rows: std::ops::Range<usize>| {
        let (mut state, mut block) = (start()?, Block::<T>::flat(height, width)?);
        for rows in steps(rows, height) {
            for columns in steps(0..entries.columns(), width) {
                block.load(entries.part(rows.clone(), columns.clone()), Conversion::Copy);
                vectorized(
                    #[inline(always)]
                    || visit(&mut state, rows.start, columns.start, &block),
                );
            }
            cx.check()?;
        }
        Ok(state)
    };
    cx.reduce(
        Split::new(entries.rows(), 4 * entries.columns(), 64).aligned(height),
        part,
        |a, b| Ok(merge(a, b)),
    )
}

/// The first entry, in row order, that is `unwanted(value, its column's marker)`: its row, column and
/// value.
pub fn first_entry(
    cx: &Ctx,
    rows: Rows,
    markers: &[f64],
    unwanted: impl Fn(f64, f64) -> bool + Sync,
) -> Result<Option<(usize, usize, f64)>> {
    type FirstEntry = Option<(usize, usize, f64)>;
    let earlier = |a: FirstEntry, b: FirstEntry| {
        a.into_iter().chain(b).min_by_key(|entry| (entry.0, entry.1))
    };
    let entries = match rows {
        Rows::Dense(entries) => entries,
        Rows::Sparse(sparse) => {
            let mut found = None;
            sparse.each_stored(cx, |row, column, value| {
                found = earlier(
                    found,
                    unwanted(value, markers[column]).then_some((row, column, value)),
                );
            })?;
            if markers.iter().any(|&marker| unwanted(0.0, marker)) {
                let first = sparse.first_unstored(cx, |column| unwanted(0.0, markers[column]))?;
                found = earlier(found, first.map(|(row, column)| (row, column, 0.0)));
            }
            return Ok(found);
        }
    };
    scan::<f64, FirstEntry>(
        cx,
        entries,
        || Ok(None),
        #[inline(always)]
        |found, row, column, block| {
            for line in 0..block.view().nrows() {
                let mut entries = block.line(line).iter().zip(&markers[column..]);
                if entries
                    .clone()
                    .fold(false, |any, (&value, &marker)| any | unwanted(value, marker))
                {
                    let at = entries
                        .position(|(&value, &marker)| unwanted(value, marker))
                        .expect("one is");
                    *found = earlier(*found, Some((row + line, column + at, block.line(line)[at])));
                }
            }
        },
        earlier,
    )
}

/// Each column's observed entries: one of them, their weight, and their weighted distance from that one.
struct ObservedSums {
    pivots: Vec<f64>,
    weights: Vec<f64>,
    sums: Vec<f64>,
}

impl ObservedSums {
    fn new(columns: usize) -> Result<Self> {
        Ok(Self { pivots: zeroed(columns)?, weights: zeroed(columns)?, sums: zeroed(columns)? })
    }

    fn add(&mut self, column: usize, value: f64, weight: f64) {
        if self.weights[column] == 0.0 {
            self.pivots[column] = value;
        }
        self.sums[column] += weight * (value - self.pivots[column]);
        self.weights[column] += weight;
    }

    fn mean(&self, column: usize) -> f64 {
        self.pivots[column] + self.sums[column] / self.weights[column]
    }

    fn merged(mut self, other: Self) -> Self {
        for j in (0..other.weights.len()).filter(|&j| other.weights[j] > 0.0) {
            self.pivots[j] = if self.weights[j] > 0.0 { self.pivots[j] } else { other.pivots[j] };
            self.sums[j] += other.sums[j] + other.weights[j] * (other.pivots[j] - self.pivots[j]);
            self.weights[j] += other.weights[j];
        }
        self
    }

    fn of(cx: &Ctx, rows: Rows, markers: &[f64], weights: Option<&[f64]>) -> Result<Self> {
        let (columns, weight) = (markers.len(), |row: usize| weights.map_or(1.0, |all| all[row]));
        let sparse = match rows {
            Rows::Sparse(sparse) => sparse,
            Rows::Dense(entries) => {
                return scan::<f64, _>(
                    cx,
                    entries,
                    || Self::new(columns),
                    #[inline(always)]
                    |sums, row, column, block| {
                        let lines = block.view().nrows();
                        let weights = weights
                            .map_or(&[1.0; SCAN_ROWS][..lines], |all| &all[row..row + lines]);
                        let state = [&mut sums.pivots, &mut sums.weights, &mut sums.sums]
                            .map(|terms| &mut terms[column..]);
                        add_observed(block, weights, &markers[column..], state);
                    },
                    Self::merged,
                );
            }
        };
        // Entries that are not stored are zeros, and so are observed unless 0 marks a missing value.
        let (mut stored, mut zeros, mut counts) =
            (Self::new(columns)?, Self::new(columns)?, zeroed::<usize>(columns)?);
        zeros.weights.fill((0..rows.len()).map(weight).sum());
        sparse.each_stored(cx, |row, column, value| {
            if weight(row) > 0.0 {
                if !is_missing(value, markers[column]) {
                    stored.add(column, value, weight(row));
                }
                (zeros.weights[column], counts[column]) =
                    (zeros.weights[column] - weight(row), counts[column] + 1);
            }
        })?;
        let counted = (0..rows.len()).filter(|&row| weight(row) > 0.0).count();
        for j in (0..columns).filter(|&j| counts[j] == counted || markers[j] == 0.0) {
            zeros.weights[j] = 0.0;
        }
        Ok(stored.merged(zeros))
    }
}

/// The weighted mean of each column's observed entries; NaN where it has none.
pub fn observed_means(cx: &Ctx, source: &dyn Source, markers: &[f64]) -> Result<Vec<f64>> {
    super::check_weights(source.weights(), source.shape().0)?;
    let mut total = ObservedSums::new(markers.len())?;
    source.each_block(cx, &mut |first, rows| {
        let weights = source.weights().map(|all| &all[first..first + rows.len()]);
        let part = ObservedSums::of(cx, rows, markers, weights)?;
        if part.sums.iter().any(|sum| !sum.is_finite()) {
            let infinite = first_entry(cx, rows, markers, |value, marker| {
                value.is_infinite() & (value != marker)
            })?;
            return Err(infinite.map_or(Error::Overflow, |(row, column, value)| {
                Error::NonFinite { row: first + row, column, value }
            }));
        }
        total = std::mem::replace(&mut total, ObservedSums::new(0)?).merged(part);
        Ok(())
    })?;
    Ok((0..markers.len()).map(|column| total.mean(column)).collect())
}

impl Dense<'_> {
    /// Fails with the first entry that is not finite, and is not missing either.
    pub(super) fn refuse_non_finite(&self, cx: &Ctx) -> Result<()> {
        let Some(missing_values) = self.missing_values else {
            return super::refuse_non_finite(cx, self.entries, |value| !value.is_finite());
        };
        let found = first_entry(
            cx,
            Rows::Dense(self.entries),
            &missing_values.markers,
            |value, marker| value.is_infinite() & (value != marker),
        )?;
        found.map_or(Ok(()), |(row, column, value)| Err(Error::NonFinite { row, column, value }))
    }
}
