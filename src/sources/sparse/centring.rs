//! The standardized table as `Z = S − left·rightᵀ`, for a sparse `S`.
//!
//! Subtracting the mean afterwards cancels digits only where the mean dwarfs the standard deviation,
//! which needs a column that is more than half full. Such columns are centred in `S` itself, at no more
//! than twice their size.

use std::ops::Range;

use super::compressed::Compressed;
use super::operator::SparseOperator;
use super::{Line, Sparse};
use crate::error::{Result, require};
use crate::kernels::{dot, vectorized, with_precision};
use crate::memory::{collect, zeroed};
use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::random::spread;
use crate::real::{Precision, Real};
use crate::sources::{Operator, Side, allowing_for};

pub(super) struct Centring<'a> {
    sparse: &'a Sparse<'a>,
    standardizer: &'a Standardizer,
    /// The roots of the weights.
    pub left: Vec<f64>,
    pub right: Vec<f64>,
    /// The columns that are centred in `S`, rising.
    full: Vec<usize>,
    /// Whether the other columns of `S` hold the stored entries unchanged.
    as_stored: bool,
}

impl<'a> Centring<'a> {
    /// Judges how full each column is from all stored entries.
    fn new(cx: &Ctx, sparse: &'a Sparse, standardizer: &'a Standardizer) -> Result<Self> {
        let add = |filled: &mut f64, row, _, _| *filled += sparse.weight(row);
        let filled = sparse.fold_columns(cx, add, |filled, other| *filled += other)?;
        let total = (0..sparse.shape.0).map(|row| sparse.weight(row)).sum();
        Self::with_filled(sparse, standardizer, &filled, total, false)
    }

    /// Judges how full each column is from a sample of compressed rows. That is enough for scores,
    /// because a fitted column whose mean dwarfs its standard deviation is stored in every normal row.
    pub fn sampled(cx: &Ctx, sparse: &'a Sparse, standardizer: &'a Standardizer) -> Result<Self> {
        const SAMPLE: usize = 256;
        let (mut filled, count) = (zeroed(sparse.shape.1)?, sparse.shape.0.min(SAMPLE));
        let sample = spread(sparse.shape.0, count.max(1)).take(count);
        // A bad row is left for the pass over all rows, which finds the first one.
        let _ = sparse.visit(cx, sample, |_, column, _| filled[column] += 1.0);
        Self::with_filled(sparse, standardizer, &filled, count as f64, true)
    }

    /// Whether no column is centred in `S`, so that `−right` is a standardized row of zeros.
    pub fn is_implicit(&self) -> bool {
        self.full.is_empty() && !self.sparse.has_background()
    }

    fn with_filled(
        sparse: &'a Sparse,
        standardizer: &'a Standardizer,
        filled: &[f64],
        total: f64,
        sampled: bool,
    ) -> Result<Self> {
        let (rows, columns) = sparse.shape;
        require!(
            standardizer.columns() == columns,
            "X has {columns} columns, not {}",
            standardizer.columns()
        );
        let is_full = |&j: &usize| 2.0 * filled[j] > total && standardizer.mean[j] != 0.0;
        let mut right = collect((0..columns).map(|j| sparse.background(j)))?;
        standardizer.apply_to_row(&mut right);
        right.iter_mut().for_each(|value| *value = -*value);
        let mut full: Vec<_> = (0..columns).filter(is_full).collect();
        // Nothing cancels where the other columns' means are as large, as beside a single row.
        let own: f64 = full.iter().map(|&j| right[j] * right[j]).sum();
        let all = vectorized(
            #[inline(always)]
            || dot(&right, &right),
        );
        if sampled && all.is_normal() && 2.0 * own <= all {
            full.clear();
        }
        full.iter().for_each(|&j| right[j] = 0.0);
        let left = collect((0..rows).map(|row| sparse.weight(row).sqrt()))?;
        let as_stored =
            sparse.weights.is_none() && !sparse.has_background() && !standardizer.scales();
        Ok(Self { sparse, standardizer, left, right, full, as_stored })
    }

    /// Reads a line of `S` into `out`.
    pub fn read(&self, line: usize, stored: &mut Line, out: &mut Line) -> Result<()> {
        if !self.sparse.by_columns {
            self.read_with(line, self.full.iter().copied(), stored, out)
        } else {
            let rows = if self.full.binary_search(&line).is_ok() { self.left.len() } else { 0 };
            self.read_with(line, 0..rows, stored, out)
        }
    }

    /// The entries at the indices `centred` are written out, whether they are stored or not.
    fn read_with(
        &self,
        line: usize,
        centred: impl ExactSizeIterator<Item = usize>,
        stored: &mut Line,
        out: &mut Line,
    ) -> Result<()> {
        let (standardizer, place) =
            (self.standardizer, |index: usize| self.sparse.orient((line, index)));
        // A row of weight 0 is absent, even if it overflowed.
        let weighed = |row: usize, value: f64| {
            if self.left[row] > 0.0 { self.left[row] * value } else { 0.0 }
        };
        let plain = |index: usize, value: f64| {
            let (row, column) = place(index);
            let unit = standardizer.unit[column];
            let step = value * unit - self.sparse.background(column) * unit;
            weighed(row, step * standardizer.inverse_scale[column])
        };
        if centred.len() == 0 {
            self.sparse.read(line, out)?;
            if !self.as_stored {
                let entries = out.indices.iter().zip(&mut out.values);
                entries.for_each(|(&index, value)| *value = plain(index as usize, *value));
            }
            return Ok(());
        }
        self.sparse.read(line, stored)?;
        out.clear();
        let mut entries = stored.elements().peekable();
        for next in centred {
            while let Some((index, value)) = entries.next_if(|entry| entry.0 < next) {
                out.push(index, plain(index, value));
            }
            let (value, (row, column)) = (entries.next_if(|entry| entry.0 == next), place(next));
            let value = value.map_or(self.sparse.background(column), |entry| entry.1);
            out.push(next, weighed(row, standardizer.apply(column, value)));
        }
        entries.for_each(|(index, value)| out.push(index, plain(index, value)));
        Ok(())
    }
}

impl Sparse<'_> {
    /// Makes the one private copy, with entries in the precision `stored`.
    pub fn standardized(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        side: Side,
        stored: Precision,
    ) -> Result<Box<dyn Operator>> {
        with_precision!(allowing_for(self.weights, stored), V => {
            Ok(Box::new(self.standardized_copy::<V>(cx, standardizer, side)?))
        })
    }

    pub(super) fn standardized_copy<V: Real>(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        side: Side,
    ) -> Result<SparseOperator<V>> {
        let centring = Centring::new(cx, self, standardizer)?;
        let lines = |lines: Range<usize>, visit: &mut dyn FnMut(usize, &Line)| {
            let (mut raw, mut entries) = (Line::default(), Line::default());
            for line in lines {
                centring.read(line, &mut raw, &mut entries)?;
                visit(line, &entries);
                cx.check()?;
            }
            Ok(())
        };
        let shape = side.orient(self.shape);
        let matrix = match self.by_columns != (side == Side::Rows) {
            true => Compressed::of_columns(shape, &lines)?,
            false => Compressed::of_rows(cx, shape, self.split(0), &lines)?,
        };
        let (left, right) = side.orient((centring.left, centring.right));
        Ok(SparseOperator { matrix, left, right, precision: self.precision() })
    }
}
