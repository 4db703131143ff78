//! Some rows of a sparse table: as a sparse table of their own, or written out in dense blocks.

use ndarray::{Array1, ArrayView1, Axis};

use super::compressed::Compressed;
use super::{Line, Sparse};
use crate::error::Result;
use crate::kernels::{MatrixView, with_precision};
use crate::memory::{resize, zeros};
use crate::parallel::{Ctx, steps};
use crate::real::Real;
use crate::sources::groups::consecutive;

/// The most entries that are written out at once.
const BLOCK_ENTRIES: usize = 1 << 21;

type VisitDense<'a> = &'a mut dyn FnMut(usize, MatrixView) -> Result<()>;

fn as_row<T: Real>(values: &[T]) -> MatrixView<'_> {
    ArrayView1::from(values).insert_axis(Axis(0)).into()
}

impl Sparse<'_> {
    /// Runs `job` on the rows at some rising positions, without their weights. Consecutive compressed
    /// rows are not copied.
    pub fn with_rows<R>(
        &self,
        cx: &Ctx,
        positions: &[usize],
        job: impl FnOnce(&Sparse) -> Result<R>,
    ) -> Result<R> {
        let part = Self { shape: (positions.len(), self.shape.1), weights: None, ..*self };
        if let Some(range) = consecutive(positions).filter(|_| !self.by_columns) {
            return job(&Self {
                starts: self.starts.part(0..1, range.start..range.end + 1),
                ..part
            });
        }
        with_precision!(self.precision(), T => {
            let (mut starts, mut indices, mut values) = (Vec::new(), Vec::new(), Vec::<T>::new());
            let (mut line, mut end) = (Line::default(), 0);
            resize(&mut starts, part.lines() + 1, 0.0)?;
            for at in 0..part.lines() {
                self.read_stored(if self.by_columns { at } else { positions[at] }, &mut line)?;
                if end + line.values.len() > values.len() {
                    resize(&mut indices, 2 * end + line.values.len(), 0.0)?;
                    resize(&mut values, indices.len(), T::of(0.0))?;
                }
                for (index, value) in line.elements() {
                    let place = if self.by_columns { positions.binary_search(&index) } else { Ok(index) };
                    if let Ok(place) = place {
                        (indices[end], values[end]) = (place as f64, T::of(value));
                        end += 1;
                    }
                }
                starts[at + 1] = end as f64;
                cx.check()?;
            }
            let (indices, values) = (as_row(&indices[..end]), as_row(&values[..end]));
            job(&Sparse { starts: as_row(&starts), indices, values, ..part })
        })
    }

    /// Calls `visit(first row, block)` on dense blocks, whatever they hold. Compressed columns are copied first.
    pub fn each_dense(&self, cx: &Ctx, visit: VisitDense) -> Result<()> {
        with_precision!(self.precision(), T => self.each_dense_in::<T>(cx, visit))
    }

    fn each_dense_in<T: Real>(&self, cx: &Ctx, visit: VisitDense) -> Result<()> {
        let lines = |lines: std::ops::Range<usize>, visit: &mut dyn FnMut(usize, &Line)| {
            let mut entries = Line::default();
            for line in lines {
                self.read_filled(line, &mut entries)?;
                visit(line, &entries);
                cx.check()?;
            }
            Ok(())
        };
        let copy =
            self.by_columns.then(|| Compressed::<T>::of_columns(self.shape, &lines)).transpose()?;
        let ((rows, columns), mut line) = (self.shape, Line::default());
        let height = (BLOCK_ENTRIES / columns.max(1)).max(1);
        for part in steps(0..rows, height).chain((rows == 0).then_some(0..0)) {
            let mut block = zeros::<T>(part.len(), columns)?;
            if self.has_background() {
                block.assign(&Array1::from_shape_fn(columns, |j| T::of(self.background(j))));
            }
            for (row, mut out) in part.clone().zip(block.outer_iter_mut()) {
                let put = |(column, value): (usize, f64)| out[column] = T::of(value);
                match &copy {
                    Some(copy) => copy.elements(row).for_each(put),
                    None => {
                        self.read_filled(row, &mut line).map(|()| line.elements().for_each(put))?
                    }
                }
            }
            visit(part.start, block.view().into())?;
            cx.check()?;
        }
        Ok(())
    }
}
