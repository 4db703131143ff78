//! A table whose columns lie in buffers of their own, as in a data frame.

use ndarray::{ArrayViewMut1, Axis, s};

use super::{Blocks, Rows, Visit};
use crate::error::{Result, require};
use crate::kernels::{Kind, MatrixView, with_precision};
use crate::memory::zeros;
use crate::parallel::{Ctx, Split, steps};
use crate::real::{Precision, Real};

/// The entries of a block that stays in the last-level cache from its gathering to its use.
const BLOCK_ENTRIES: usize = 1 << 20;
/// A block has this many rows for each column, up to this many entries, to outweigh its scatter matrix.
const ROWS_PER_COLUMN: usize = 4;
const MOST_ENTRIES: usize = 1 << 22;

pub struct Columns<'a> {
    /// Each column's buffers, with the row that each starts at. A buffer is one row of entries.
    buffers: Vec<Vec<(usize, MatrixView<'a>)>>,
    rows: usize,
}

impl<'a> Columns<'a> {
    pub fn new(
        columns: impl Iterator<Item = impl Iterator<Item = MatrixView<'a>>>,
    ) -> Result<Self> {
        let mut lengths = Vec::new();
        let placed = |column: &mut dyn Iterator<Item = MatrixView<'a>>,
                      lengths: &mut Vec<usize>| {
            let mut end = 0;
            let buffers: Vec<_> = column
                .map(|entries| {
                    end += entries.columns();
                    (end - entries.columns(), entries)
                })
                .collect();
            lengths.push(end);
            buffers
        };
        let buffers: Vec<_> = columns.map(|mut column| placed(&mut column, &mut lengths)).collect();
        let rows = lengths.first().copied().unwrap_or(0);
        require!(
            rows > 0 && lengths.iter().all(|&length| length == rows),
            "the columns differ in length, or are empty"
        );
        Ok(Self { buffers, rows })
    }

    /// Copies a column's rows from `first` on.
    fn gather<T: Real>(&self, column: usize, first: usize, mut out: ArrayViewMut1<T>) {
        let (buffers, mut run) = (&self.buffers[column], [0.0; 512]);
        let (out, from) = (
            out.as_slice_mut().expect("a run"),
            buffers.partition_point(|buffer| buffer.0 <= first) - 1,
        );
        let end = first + out.len();
        for &(start, entries) in buffers[from..].iter().take_while(|buffer| buffer.0 < end) {
            let rows = start.max(first)..(start + entries.columns()).min(end);
            let (entries, out) = (
                entries.part(0..1, rows.start - start..rows.end - start),
                &mut out[rows.start - first..rows.end - first],
            );
            if let Some(same) = entries.view::<T>().and_then(|view| view.to_slice()) {
                out.copy_from_slice(same);
                continue;
            }
            for (part, out) in steps(0..out.len(), run.len()).zip(out.chunks_mut(run.len())) {
                entries.part(0..1, part).read_run(0, &mut run[..out.len()]);
                out.iter_mut().zip(&run).for_each(|(to, &value)| *to = T::of(value));
            }
        }
    }

    fn each_in<T: Real>(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        let columns = self.buffers.len();
        let height = (BLOCK_ENTRIES / columns)
            .max((ROWS_PER_COLUMN * columns).min(MOST_ENTRIES / columns))
            .clamp(1, self.rows);
        // Columns that lie a power of two apart would compete for the same cache sets.
        let mut block = zeros::<T>(columns, height.next_multiple_of(32) + 16)?;
        for part in steps(0..self.rows, height) {
            let (mut used, split) =
                (block.slice_mut(s![.., ..part.len()]), Split::new(columns, 16 * part.len(), 1));
            cx.each(
                split.parts().zip(used.axis_chunks_iter_mut(Axis(0), split.size)),
                |(some, mut out)| {
                    some.zip(out.outer_iter_mut())
                        .for_each(|(column, out)| self.gather(column, part.start, out));
                    Ok(())
                },
            )?;
            visit(part.start, Rows::Dense(used.t().into()))?;
        }
        Ok(())
    }
}

impl Blocks for Columns<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.rows, self.buffers.len())
    }

    fn precision(&self) -> Precision {
        let single = (0..self.buffers.len())
            .all(|column| self.kind(column).precision() == Precision::Single);
        if single { Precision::Single } else { Precision::Double }
    }

    fn kind(&self, column: usize) -> Kind {
        self.buffers[column][0].1.kind()
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        with_precision!(self.precision(), T => self.each_in::<T>(cx, visit))
    }
}
