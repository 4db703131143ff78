//! Two tables with the same rows, read in step as one.

use ndarray::{ArrayViewMut2, Axis, s};

use super::{Blocks, Dense, Detail, Rows, Source, Streamed, Visit, each_dense};
use crate::error::Result;
use crate::kernels::MatrixView;
use crate::memory::zeros;
use crate::moments::Moments;
use crate::parallel::{Ctx, Split, steps};
use crate::real::Precision;

/// The entries of a block that stays in the last-level cache from its copying to its use.
const BLOCK_ENTRIES: usize = 1 << 20;
/// A block has this many rows for each column, up to this many entries, to outweigh its scatter matrix.
const ROWS_PER_COLUMN: usize = 4;
const MOST_ENTRIES: usize = 1 << 22;

/// The columns of `left`, and then those of `right`.
pub struct Joined<'a> {
    pub left: &'a dyn Blocks,
    pub right: MatrixView<'a>,
}

fn copy_rows(cx: &Ctx, from: MatrixView, mut to: ArrayViewMut2<f64>) -> Result<()> {
    let split = Split::new(from.rows(), 16 * from.columns(), 1);
    cx.each(split.parts().zip(to.axis_chunks_iter_mut(Axis(0), split.size)), |(rows, mut to)| {
        for (row, out) in rows.zip(to.outer_iter_mut()) {
            from.read_run(row, out.into_slice().expect("a run"));
        }
        Ok(())
    })
}

impl Joined<'_> {
    /// The moments and the scatter matrix, for which neither table is copied.
    pub fn moments(&self, cx: &Ctx) -> Result<Moments> {
        let (mut total, quiet) = (None::<Moments>, &cx.silent());
        each_dense(cx, self.left, |first, left| {
            let (right, left) =
                (self.right.row_range(first..first + left.rows()), &Dense::from(left));
            let part = match left.moments_beside(quiet, right)? {
                Some(part) => part,
                None => Streamed::from(&Joined { left, right } as &dyn Blocks)
                    .moments(quiet, Detail::FULL)?,
            };
            total = Some(match total.take() {
                Some(total) => total.merge(quiet, part)?,
                None => part,
            });
            Ok(())
        })?;
        Ok(total.expect("there was a block"))
    }
}

impl Blocks for Joined<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.left.shape().0, self.left.shape().1 + self.right.columns())
    }

    fn precision(&self) -> Precision {
        Precision::Double
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        let ((rows, columns), edge) = (self.shape(), self.left.shape().1);
        let height = (BLOCK_ENTRIES / columns)
            .max((ROWS_PER_COLUMN * columns).min(MOST_ENTRIES / columns))
            .clamp(1, rows.max(1));
        let mut room = zeros::<f64>(height, columns)?;
        // `each_dense` would move the row of an error that `visit` has placed already.
        let mut visited = Ok(());
        let read = each_dense(cx, self.left, |first, left| {
            for part in steps(0..left.rows(), height) {
                let right = self.right.row_range(first + part.start..first + part.end);
                let (first, left) = (first + part.start, left.row_range(part));
                // The block lies in memory the way that the left table does.
                let block = if left.is_row_major() {
                    let mut block = room.slice_mut(s![..left.rows(), ..]);
                    copy_rows(cx, left, block.slice_mut(s![.., ..edge]))?;
                    copy_rows(cx, right, block.slice_mut(s![.., edge..]))?;
                    block
                } else {
                    let lines = room.view_mut().into_shape_with_order((columns, height));
                    let mut block = lines.expect("row-major").slice_move(s![.., ..left.rows()]);
                    copy_rows(cx, left.t(), block.slice_mut(s![..edge, ..]))?;
                    copy_rows(cx, right.t(), block.slice_mut(s![edge.., ..]))?;
                    block.reversed_axes()
                };
                visited = visit(first, Rows::Dense(block.view().into()));
                visited.clone()?;
            }
            Ok(())
        });
        visited.and(read)
    }
}

/// Runs `job` on the rows of `source` under other weights.
pub fn reweighted<R>(
    cx: &Ctx,
    source: &dyn Source,
    weights: &[f64],
    job: impl FnOnce(&dyn Source) -> Result<R>,
) -> Result<R> {
    match (source.in_memory(), source.remote_under(cx, weights)?) {
        (Some(rows), _) => rows.as_source(Some(weights), None, job),
        (_, Some(remote)) => job(&*remote),
        _ => job(&Streamed { weights: Some(weights), ..Streamed::like(source, source) }),
    }
}
