//! A sparse table, read in place a line at a time, and centred implicitly.
//!
//! A line is a row or a column, whichever the caller's matrix is compressed by.

mod centring;
mod compressed;
mod moments;
mod operator;
mod remainder;
mod rows;
mod scores;

use bytemuck::Pod;

use super::{MissingValues, is_missing};
use crate::error::{Error, Result, require};
use crate::kernels::{Kind, MatrixView};
use crate::memory::{collect, resize, zeroed};
use crate::parallel::{Ctx, Split};
use crate::real::Precision;

/// The stored entries of one line, by rising index, with no index twice.
#[derive(Default)]
struct Line {
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl Line {
    fn elements(&self) -> impl ExactSizeIterator<Item = (usize, f64)> {
        self.indices.iter().zip(&self.values).map(|(&index, &value)| (index as usize, value))
    }

    fn clear(&mut self) {
        self.indices.clear();
        self.values.clear();
    }

    fn push(&mut self, index: usize, value: f64) {
        self.indices.push(index as u32);
        self.values.push(value);
    }

    /// Sorts the entries, and joins those of one index.
    fn tidy(&mut self, join: fn(f64, f64) -> f64) -> Result<()> {
        let mut entries = collect(self.elements())?;
        entries.sort_unstable_by_key(|entry| entry.0);
        self.clear();
        for run in entries.chunk_by(|a, b| a.0 == b.0) {
            self.push(run[0].0, run[1..].iter().fold(run[0].1, |all, entry| join(all, entry.1)));
        }
        Ok(())
    }
}

/// The caller's arrays. Nothing in them is trusted: each line is checked as it is read.
pub struct Sparse<'a> {
    shape: (usize, usize),
    by_columns: bool,
    starts: MatrixView<'a>,
    indices: MatrixView<'a>,
    values: MatrixView<'a>,
    pub weights: Option<&'a [f64]>,
    missing_values: Option<&'a MissingValues>,
}

impl<'a> Sparse<'a> {
    /// From compressed rows, or `by_columns` from compressed columns. Each array is one row of entries.
    pub fn new(
        shape: (usize, usize),
        by_columns: bool,
        [starts, indices, values]: [MatrixView<'a>; 3],
    ) -> Result<Self> {
        let sparse = Self {
            shape,
            by_columns,
            starts,
            indices,
            values,
            weights: None,
            missing_values: None,
        };
        require!(
            shape.0.max(shape.1) <= u32::MAX as usize,
            "a sparse matrix's sides must be below 2³²"
        );
        require!(
            starts.columns() == sparse.lines() + 1,
            "the sparse matrix's indptr has the wrong length"
        );
        Ok(sparse)
    }

    /// A view of the same entries that has these weights, and fills these missing values.
    pub fn with(
        &self,
        weights: Option<&'a [f64]>,
        missing_values: Option<&'a MissingValues>,
    ) -> Self {
        Self { weights, missing_values: missing_values.or(self.missing_values), ..*self }
    }

    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    pub fn precision(&self) -> Precision {
        self.values.precision()
    }

    pub fn stored(&self) -> usize {
        self.indices.columns().min(self.values.columns())
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The value of a column's unstored entries: 0, or the fill value where 0 marks a missing value.
    fn background(&self, column: usize) -> f64 {
        let rule = self.missing_values.filter(|rule| rule.markers[column] == 0.0);
        rule.map_or(0.0, |rule| rule.fills[column])
    }

    fn has_background(&self) -> bool {
        self.missing_values.is_some_and(|rule| rule.markers.contains(&0.0))
    }

    /// The first unstored entry, in row order, of the columns that are `wanted`.
    pub fn first_unstored(
        &self,
        cx: &Ctx,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Option<(usize, usize)>> {
        // A column's stored entries come in rising rows, so its count stops at the first unstored one.
        let mut leading = zeroed::<usize>(self.shape.1)?;
        self.each_stored(cx, |row, column, _| {
            leading[column] += usize::from(leading[column] == row)
        })?;
        let unstored = |&(row, column): &(usize, usize)| row < self.shape.0 && wanted(column);
        Ok(leading.into_iter().zip(0..).filter(unstored).min())
    }

    /// A row and a column from a line and an index, or the reverse.
    fn orient<V>(&self, (a, b): (V, V)) -> (V, V) {
        if self.by_columns { (b, a) } else { (a, b) }
    }

    fn lines(&self) -> usize {
        self.orient(self.shape).0
    }

    /// Parts of the lines that outweigh a private result of `size` values.
    fn split(&self, size: usize) -> Split {
        let per_line = self.stored() / self.lines().max(1) + 1;
        Split::new(self.lines(), 16 * per_line, (4 * size / per_line).max(1))
    }

    /// A line as it is stored, but for order and duplicates.
    fn read_stored(&self, line: usize, out: &mut Line) -> Result<()> {
        let ((line_name, index_name), width) =
            (self.orient(("row", "column")), self.orient(self.shape).1);
        let (from, to) = (self.starts.get(0, line), self.starts.get(0, line + 1));
        require!(
            0.0 <= from && from <= to && to <= self.stored() as f64,
            "the sparse matrix's indptr is out of range or order at {line_name} {line}"
        );
        let range = from as usize..to as usize;
        resize(&mut out.indices, range.len(), 0)?;
        resize(&mut out.values, range.len(), 0.0)?;
        if !self.indices.part(0..1, range.clone()).read_indices(width, &mut out.indices) {
            let mut indices = range.map(|at| self.indices.get(0, at));
            let index =
                indices.find(|index| !(0.0..width as f64).contains(index)).unwrap_or(f64::NAN);
            return Err(Error::Invalid(format!(
                "the sparse matrix's {index_name} index {index} in {line_name} {line} is out of range \
                 for {width} {index_name}s"
            )));
        }
        self.values.part(0..1, range).read_run(0, &mut out.values);
        let later = out.indices.iter().skip(1);
        if !out.indices.iter().zip(later).fold(true, |rising, (a, b)| rising & (a < b)) {
            out.tidy(if self.values.kind() == Kind::Bool { f64::max } else { |a, b| a + b })?;
        }
        Ok(())
    }

    fn read_filled(&self, line: usize, out: &mut Line) -> Result<()> {
        self.read_stored(line, out)?;
        if let Some(missing_values) = self.missing_values {
            for (value, &index) in out.values.iter_mut().zip(&out.indices) {
                let column = self.orient((line, index as usize)).1;
                *value = if is_missing(*value, missing_values.markers[column]) {
                    missing_values.fills[column]
                } else {
                    *value
                };
            }
        }
        Ok(())
    }

    /// A line with its missing values filled, which must be finite.
    fn read(&self, line: usize, out: &mut Line) -> Result<()> {
        self.read_filled(line, out)?;
        if !super::all_finite(&out.values) {
            let (index, value) =
                out.elements().find(|entry| !entry.1.is_finite()).expect("one is not");
            let (row, column) = self.orient((line, index));
            return Err(Error::NonFinite { row, column, value });
        }
        Ok(())
    }

    /// Calls `visit(row, column, value)` on each stored entry of some lines, in rows that count.
    fn visit(
        &self,
        cx: &Ctx,
        lines: impl Iterator<Item = usize>,
        mut visit: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let mut entries = Line::default();
        for line in lines {
            self.read(line, &mut entries)?;
            for (index, value) in entries.elements() {
                let (row, column) = self.orient((line, index));
                if self.weight(row) > 0.0 {
                    visit(row, column, value);
                }
            }
            cx.check()?;
        }
        Ok(())
    }

    /// A state for each column, to which `add(state, row, column, value)` adds the stored entries of
    /// the rows that count. Parts of the lines are visited in parallel, and their states are merged.
    fn fold_columns<S: Pod + Send>(
        &self,
        cx: &Ctx,
        add: impl Fn(&mut S, usize, usize, f64) + Sync,
        merge: impl Fn(&mut S, S) + Sync,
    ) -> Result<Vec<S>> {
        let part = |lines| {
            let mut states = zeroed::<S>(self.shape.1)?;
            self.visit(cx, lines, |row, column, value| {
                add(&mut states[column], row, column, value)
            })?;
            Ok(states)
        };
        cx.reduce(self.split(self.shape.1), part, |mut states, others| {
            states.iter_mut().zip(others).for_each(|(state, other)| merge(state, other));
            Ok(states)
        })
    }

    /// Calls `visit(row, column, value)` on every stored entry, whatever it holds.
    pub fn each_stored(&self, cx: &Ctx, mut visit: impl FnMut(usize, usize, f64)) -> Result<()> {
        let mut entries = Line::default();
        for line in 0..self.lines() {
            self.read_stored(line, &mut entries)?;
            for (index, value) in entries.elements() {
                let (row, column) = self.orient((line, index));
                visit(row, column, value);
            }
            cx.check()?;
        }
        Ok(())
    }

    /// Calls `visit(row, column, value)` on each stored entry of the rows that count, in order.
    pub fn for_each(&self, cx: &Ctx, visit: impl FnMut(usize, usize, f64)) -> Result<()> {
        self.visit(cx, 0..self.lines(), visit)
    }
}
