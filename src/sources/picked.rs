//! Some rows of a table, which are gathered a block at a time.

use ndarray::{Array2, Axis};

use super::{Blocks, Dense, Rows, Source, Streamed, Visit};
use crate::error::Result;
use crate::kernels::{MatrixView, with_precision};
use crate::parallel::{Ctx, Split, steps};
use crate::real::{Precision, Real};

/// The most entries of a block, unless it would then have fewer rows than the second number.
const BLOCK: (usize, usize) = (1 << 17, 256);

#[derive(Clone, Copy)]
pub struct Picked<'a> {
    pub table: MatrixView<'a>,
    pub rows: &'a [usize],
}

impl Picked<'_> {
    fn height(&self) -> usize {
        (BLOCK.0 / self.table.columns().max(1)).max(BLOCK.1)
    }

    pub fn gathered<T: Real>(&self) -> Result<Array2<T>> {
        self.gathered_in_parallel(&Ctx::default())
    }

    fn gathered_in_parallel<T: Real>(&self, cx: &Ctx) -> Result<Array2<T>> {
        let (count, columns) = self.shape();
        let (mut block, split) = (cx.zeros(count, columns)?, Split::new(count, 32 * columns, 1));
        let parts =
            self.rows.chunks(split.size).zip(block.axis_chunks_iter_mut(Axis(0), split.size));
        cx.each(parts, |(rows, part)| {
            self.table.gather(rows, part.into_slice().expect("row-major"));
            Ok(())
        })?;
        Ok(block)
    }

    /// Runs `job` on the rows. An entry that it refuses is named by its row in the table.
    pub fn as_source<R>(&self, job: impl FnOnce(&dyn Source) -> Result<R>) -> Result<R> {
        let found = if self.rows.len() > self.height() {
            job(&Streamed::from(self as &dyn Blocks))
        } else {
            with_precision!(self.precision(), T => job(&Dense::from(MatrixView::from(self.gathered::<T>()?.view()))))
        };
        found.map_err(|error| error.moved(|row| self.rows[row]))
    }
}

impl Blocks for Picked<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.table.columns())
    }

    fn precision(&self) -> Precision {
        self.table.precision()
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        for part in
            steps(0..self.rows.len(), self.height()).chain(self.rows.is_empty().then_some(0..0))
        {
            let some = Self { rows: &self.rows[part.clone()], ..*self };
            with_precision!(self.precision(), T => visit(part.start, Rows::Dense(some.gathered_in_parallel::<T>(cx)?.view().into()))?);
        }
        Ok(())
    }
}
