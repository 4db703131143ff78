//! The data sets of a batch: arrays of their own, or rows that are picked from one table.

use crate::error::{Error, Result, require};
use crate::kernels::{MatrixView, is_stray};
use crate::memory::resize;

/// The matrix at each position of a batch.
pub type Get<'a> = &'a (dyn Fn(usize) -> MatrixView<'a> + Sync);

/// Data sets with the same columns.
#[derive(Clone, Copy)]
pub struct DataSets<'a> {
    pub count: usize,
    pub columns: usize,
    /// The [`Self::height`] of all data sets together.
    pub rows: usize,
    /// A data set's entries or, where there is a `table`, one row of its positions in that.
    pub get: Get<'a>,
    /// The table that rows are picked from. The positions −1 and `rows()` are padding.
    pub table: Option<MatrixView<'a>>,
}

impl<'a> DataSets<'a> {
    /// Data sets that all have the shape of the first.
    pub fn alike(count: usize, get: Get<'a>, table: Option<MatrixView<'a>>) -> Result<Self> {
        require!(count > 0, "the batch has no data sets");
        let sets = Self { count, columns: table.unwrap_or(get(0)).columns(), rows: 0, get, table };
        Ok(Self { rows: count.saturating_mul(sets.height(0)), ..sets })
    }

    /// Data sets that may differ in their number of rows.
    pub fn ragged(count: usize, get: Get<'a>, table: Option<MatrixView<'a>>) -> Result<Self> {
        let mut sets = Self { rows: 0, ..Self::alike(count, get, table)? };
        for index in 0..count {
            let (own, first) = (table.unwrap_or(get(index)).columns(), sets.columns);
            if own != first {
                let text = format!("it has {own} columns, and the first has {first}");
                return Err(Error::Member { index, cause: Error::Invalid(text).into() });
            }
            sets.rows += sets.height(index);
        }
        Ok(sets)
    }

    /// Refuses the `starts` of runs of rows, unless they rise and the last is the number of `rows`.
    #[cfg(feature = "python")]
    pub fn check_runs(starts: &[usize], rows: usize) -> Result<()> {
        require!(starts.is_sorted() && starts.last() == Some(&rows), "the groups do not fit X");
        Ok(())
    }

    /// A data set's rows, with any padding.
    pub fn height(&self, index: usize) -> usize {
        let entries = (self.get)(index);
        if self.table.is_some() { entries.columns() } else { entries.rows() }
    }

    /// A picked data set's rows in the table. Padding becomes `padding`, or is left out. A position
    /// out of range is refused.
    pub fn positions(
        &self,
        index: usize,
        padding: Option<usize>,
        out: &mut Vec<usize>,
    ) -> Result<()> {
        let (rows, mut count) = (self.table.map_or(0, |table| table.rows()), 0);
        let mut stray = None;
        resize(out, self.height(index), 0)?;
        (self.get)(index).each_position(|position| {
            stray = stray.or(is_stray(position, rows).then_some(position));
            if let Some(row) = usize::try_from(position).ok().filter(|&row| row < rows).or(padding)
            {
                out[count] = row;
                count += 1;
            }
        });
        out.truncate(count);
        let Some(position) = stray else { return Ok(()) };
        let text = format!(
            "the index {position} is out of range for {rows} rows; only -1 and {rows} are padding"
        );
        Err(Error::Member { index, cause: Error::Invalid(text).into() })
    }

    /// The rows of the longest data set, or `enough` if it has more.
    pub fn longest(&self, enough: usize) -> Result<usize> {
        let (mut longest, mut positions) = (0, Vec::new());
        for index in 0..self.count {
            let rows = match self.table {
                Some(_) => self.positions(index, None, &mut positions).map(|()| positions.len())?,
                None => self.height(index),
            };
            longest = longest.max(rows);
            if longest >= enough {
                break;
            }
        }
        Ok(longest.min(enough))
    }
}
