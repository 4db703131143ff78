//! A table that Python reads, a block of rows at a time.

use pyo3::prelude::*;

use super::arrays::Array;
use super::in_memory::InMemory;
use super::job::Callback;
use crate::error::{Result, require};
use crate::kernels::Kind;
use crate::memory::Reserve;
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::{Blocks, Visit, borrowing};

/// An on-disk array, read through a Python object with `shape`, `block(index)`, and an array `like`
/// that has the dtype of its entries. Where blocks are widened from columns of several dtypes,
/// `column_likes` has such an array for each column.
pub struct OnDisk {
    pub object: Callback,
    shape: (usize, usize),
    kind: Kind,
    column_kinds: Vec<Kind>,
    _reserve: Reserve,
}

impl FromPyObject<'_, '_> for OnDisk {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let shape: (usize, usize) = object.getattr("shape")?.extract()?;
        let kind = object.getattr("like")?.extract::<Array>()?.entries().kind();
        let likes: Vec<Array> = object.getattr("column_likes")?.extract()?;
        let column_kinds = likes.iter().map(|like| like.entries().kind()).collect();
        Ok(Self {
            object: object.extract()?,
            shape,
            kind,
            column_kinds,
            _reserve: Reserve::covering(shape.1)?,
        })
    }
}

impl Blocks for OnDisk {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn precision(&self) -> Precision {
        self.kind.precision()
    }

    fn kind(&self, column: usize) -> Kind {
        self.column_kinds.get(column).copied().unwrap_or(self.kind)
    }

    /// The caller's thread reads each block while the pool works on the one before.
    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        let read = |index: usize| {
            self.object.ask(cx, move |object| {
                object.call_method1("block", (index,))?.extract::<InMemory>()
            })
        };
        let ((rows, columns), mut first, mut next) = (self.shape, 0, read(0));
        cx.begin("reading", rows);
        for index in 1.. {
            let block = next.wait()??;
            let (height, width) =
                borrowing(|block| Ok(block.shape()), &|job| block.lend(None, job))?;
            require!(
                width == columns && first + height <= rows && (height > 0 || rows == 0),
                "a block of X is {height} by {width}, which does not suit the shape that X declares"
            );
            let later = (first + height < rows).then(|| read(index));
            block.lend(None, &mut |block| {
                block.each_block(cx, &mut |at, block| visit(first + at, block))
            })?;
            first += height;
            cx.advance(height)?;
            match later {
                Some(later) => next = later,
                None => break,
            }
        }
        Ok(())
    }
}
