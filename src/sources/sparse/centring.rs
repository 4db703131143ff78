//! The standardized table as `Z = S − left·rightᵀ`, for a sparse `S`.
//!
//! Subtracting the mean afterwards cancels digits only where the mean dwarfs the deviation, which
//! needs a column that is more than half full. Such columns are centred in `S` itself, at no more
//! than twice their size.

use super::compressed::Compressed;
use super::operator::Standardized;
use super::{Line, Sparse};
use crate::error::{Result, require};
use crate::kernels::{axpy, with_precision};
use crate::memory::{collect, zeroed};
use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::{Operator, Side, allowing_for};

pub(super) struct Centring<'a> {
    sparse: &'a Sparse<'a>,
    standardizer: &'a Standardizer,
    /// The roots of the weights.
    pub left: Vec<f64>,
    pub right: Vec<f64>,
    /// The columns that are centred in `S`, rising.
    full: Vec<usize>,
}

impl<'a> Centring<'a> {
    pub fn new(cx: &Ctx, sparse: &'a Sparse, standardizer: &'a Standardizer) -> Result<Self> {
        let (rows, columns) = sparse.shape;
        require!(
            standardizer.columns() == columns,
            "X has {columns} columns, not {}",
            standardizer.columns()
        );
        let count = |lines| {
            let mut filled = zeroed::<f64>(columns)?;
            sparse.visit(cx, lines, |row, column, _| filled[column] += sparse.weight(row))?;
            Ok(filled)
        };
        let filled = cx.reduce(sparse.split(4 * columns), count, |mut a, b| {
            axpy(&mut a, 1.0, &b);
            Ok(a)
        })?;
        let total: f64 = (0..rows).map(|row| sparse.weight(row)).sum();
        let is_full = |j: usize| 2.0 * filled[j] > total && standardizer.mean[j] != 0.0;
        Ok(Self {
            sparse,
            standardizer,
            left: collect((0..rows).map(|row| sparse.weight(row).sqrt()))?,
            right: (0..columns)
                .map(|j| if is_full(j) { 0.0 } else { -standardizer.apply(j, 0.0) })
                .collect(),
            full: (0..columns).filter(|&j| is_full(j)).collect(),
        })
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
            weighed(row, value * standardizer.unit[column] * standardizer.inverse_scale[column])
        };
        if centred.len() == 0 {
            self.sparse.read(line, out)?;
            let entries = out.indices.iter().zip(&mut out.values);
            entries.for_each(|(&index, value)| *value = plain(index as usize, *value));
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
            out.push(
                next,
                weighed(row, standardizer.apply(column, value.map_or(0.0, |entry| entry.1))),
            );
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
        let centring = Centring::new(cx, self, standardizer)?;
        let lines = |visit: &mut dyn FnMut(usize, &Line)| {
            let (mut raw, mut entries) = (Line::default(), Line::default());
            for line in 0..self.lines() {
                centring.read(line, &mut raw, &mut entries)?;
                visit(line, &entries);
                cx.check()?;
            }
            Ok(())
        };
        let (transposed, precision) = (self.by_columns != (side == Side::Rows), self.precision());
        with_precision!(allowing_for(self.weights, stored), V => {
            let matrix = Compressed::<V>::new(side.orient(self.shape), transposed, &lines)?;
            let (left, right) = side.orient((centring.left, centring.right));
            Ok(Box::new(Standardized { matrix, left, right, precision }))
        })
    }
}
