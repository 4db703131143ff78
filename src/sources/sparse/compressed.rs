//! Compressed rows that we own.

use super::Line;
use crate::error::Result;
use crate::memory::zeroed;
use crate::real::Real;

/// Calls its argument with each line of a matrix, in order.
pub(super) type Lines<'a> = &'a dyn Fn(&mut dyn FnMut(usize, &Line)) -> Result<()>;

/// Every index is below `width`, and within a row they rise.
pub(super) struct Compressed<V> {
    pub starts: Vec<usize>,
    indices: Vec<u32>,
    pub values: Vec<V>,
    pub width: usize,
}

impl<V: Real> Compressed<V> {
    /// A row for each line, or if `transposed` a column. The first reading counts the entries.
    pub fn new((rows, width): (usize, usize), transposed: bool, lines: Lines) -> Result<Self> {
        let mut starts = zeroed::<usize>(rows + 2)?;
        lines(&mut |line, entries| match transposed {
            true => entries.indices.iter().for_each(|&index| starts[index as usize + 2] += 1),
            false => starts[line + 2] = entries.indices.len(),
        })?;
        (1..rows + 2).for_each(|row| starts[row] += starts[row - 1]);
        let (mut indices, mut values) = (zeroed(starts[rows + 1])?, zeroed(starts[rows + 1])?);
        // `starts[row + 1]` moves from the row's start to its end.
        lines(&mut |line, entries| {
            for (index, value) in entries.elements() {
                let (row, column) = if transposed { (index, line) } else { (line, index) };
                let next = &mut starts[row + 1];
                (indices[*next], values[*next]) = (column as u32, V::of(value));
                *next += 1;
            }
        })?;
        starts.pop();
        Ok(Self { starts, indices, values, width })
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[u32], &[V]) {
        let range = self.starts[row]..self.starts[row + 1];
        (&self.indices[range.clone()], &self.values[range])
    }

    #[inline(always)]
    pub fn elements(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let (indices, values) = self.row(row);
        indices.iter().zip(values).map(|(&index, value)| (index as usize, value.wide()))
    }
}
