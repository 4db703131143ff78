//! Writes a sparse table out, a few rows at a time.

use super::compressed::Compressed;
use super::{Line, Sparse};
use crate::error::Result;
use crate::kernels::{MatrixView, with_precision};
use crate::memory::zeros;
use crate::parallel::{Ctx, steps};
use crate::real::Real;

/// The most entries that are written out at once.
const BLOCK_ENTRIES: usize = 1 << 21;

type Visit<'a> = &'a mut dyn FnMut(usize, MatrixView) -> Result<()>;

impl Sparse<'_> {
    /// Calls `visit(first row, block)` on dense blocks, whatever they hold. Compressed columns are copied first.
    pub fn each_dense(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        with_precision!(self.precision(), T => self.each_dense_in::<T>(cx, visit))
    }

    fn each_dense_in<T: Real>(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        let lines = |visit: &mut dyn FnMut(usize, &Line)| {
            let mut entries = Line::default();
            for line in 0..self.lines() {
                self.read_filled(line, &mut entries)?;
                visit(line, &entries);
                cx.check()?;
            }
            Ok(())
        };
        let copy =
            self.by_columns.then(|| Compressed::<T>::new(self.shape, true, &lines)).transpose()?;
        let ((rows, columns), mut line) = (self.shape, Line::default());
        let height = (BLOCK_ENTRIES / columns.max(1)).max(1);
        for part in steps(0..rows, height).chain((rows == 0).then_some(0..0)) {
            let mut block = zeros::<T>(part.len(), columns)?;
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
