//! Compressed rows that we own.

use std::ops::Range;

use super::Line;
use crate::error::Result;
use crate::memory::zeroed;
use crate::parallel::{Ctx, Split};
use crate::real::Real;

/// Calls its second argument with each of some lines of a matrix, in order.
pub(super) type Lines<'a> =
    &'a (dyn Fn(Range<usize>, &mut dyn FnMut(usize, &Line)) -> Result<()> + Sync);

/// Every index is below `width`, and within a row they rise.
pub(super) struct Compressed<V> {
    pub starts: Vec<usize>,
    indices: Vec<u32>,
    pub values: Vec<V>,
    pub width: usize,
}

impl<V: Real> Compressed<V> {
    /// A row for each line. The first reading counts the entries.
    pub fn of_rows(
        cx: &Ctx,
        (rows, width): (usize, usize),
        split: Split,
        lines: Lines,
    ) -> Result<Self> {
        let mut starts = zeroed::<usize>(rows + 1)?;
        cx.each(split.parts().zip(starts[1..].chunks_mut(split.size)), |(part, counts)| {
            lines(part.clone(), &mut |line, entries| {
                counts[line - part.start] = entries.values.len()
            })
        })?;
        (1..=rows).for_each(|row| starts[row] += starts[row - 1]);
        let (mut indices, mut values) = (cx.zeroed(starts[rows])?, cx.zeroed(starts[rows])?);
        let mut rest = (&mut indices[..], &mut values[..]);
        let parts = split.parts().filter_map(|part| {
            let length = starts[part.end] - starts[part.start];
            Some((part, rest.0.split_off_mut(..length)?, rest.1.split_off_mut(..length)?))
        });
        cx.each(parts, |(part, indices, values)| {
            let first = starts[part.start];
            lines(part, &mut |line, entries| {
                let place = starts[line] - first..starts[line + 1] - first;
                indices[place.clone()]
                    .iter_mut()
                    .zip(&entries.indices)
                    .for_each(|(to, &j)| *to = j);
                values[place].iter_mut().zip(&entries.values).for_each(|(to, &x)| *to = V::of(x));
            })
        })?;
        Ok(Self { starts, indices, values, width })
    }

    /// A column for each line. The first reading counts the entries.
    pub fn of_columns((rows, width): (usize, usize), lines: Lines) -> Result<Self> {
        let mut starts = zeroed::<usize>(rows + 2)?;
        lines(0..width, &mut |_, entries| {
            entries.indices.iter().for_each(|&row| starts[row as usize + 2] += 1);
        })?;
        (1..rows + 2).for_each(|row| starts[row] += starts[row - 1]);
        let (mut indices, mut values) = (zeroed(starts[rows + 1])?, zeroed(starts[rows + 1])?);
        // `starts[row + 1]` moves from the row's start to its end.
        lines(0..width, &mut |column, entries| {
            for (row, value) in entries.elements() {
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
