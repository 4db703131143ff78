//! The data sets of a batch: arrays of their own, or rows that are picked from one table.

use crate::error::{Error, Result, require};
use crate::kernels::{MatrixView, is_stray};
use crate::memory::resize;

/// Data sets with the same columns.
#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub count: usize,
    pub columns: usize,
    /// The [`Self::height`] of all members together.
    pub rows: usize,
    /// A member's entries or, where there is a `table`, one row of its positions in that.
    pub get: &'a (dyn Fn(usize) -> MatrixView<'a> + Sync),
    /// Its positions −1 and `rows()` are padding.
    pub table: Option<MatrixView<'a>>,
}

impl<'a> Members<'a> {
    /// Members that may differ in their number of rows.
    pub fn checked(
        count: usize,
        get: &'a (dyn Fn(usize) -> MatrixView<'a> + Sync),
    ) -> Result<Self> {
        require!(count > 0, "the batch has no members");
        let (columns, mut rows) = (get(0).columns(), 0);
        for index in 0..count {
            let (entries, own) = (get(index), get(index).columns());
            if own != columns {
                let cause =
                    Error::Invalid(format!("it has {own} columns, and the first has {columns}"));
                return Err(Error::Member { index, cause: cause.into() });
            }
            rows += entries.rows();
        }
        Ok(Self { count, columns, rows, get, table: None })
    }

    /// A member's rows, with any padding.
    pub fn height(&self, index: usize) -> usize {
        let entries = (self.get)(index);
        if self.table.is_some() { entries.columns() } else { entries.rows() }
    }

    /// A picked member's rows in the table. Padding becomes `padding`, or is left out. A position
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

    /// The rows of the longest picked member, or `enough` if it has more.
    pub fn longest(&self, enough: usize) -> Result<usize> {
        let (mut longest, mut rows) = (0, Vec::new());
        for index in 0..self.count {
            self.positions(index, None, &mut rows)?;
            longest = longest.max(rows.len());
            if longest >= enough {
                break;
            }
        }
        Ok(longest.min(enough))
    }
}
