//! Rows that come in order, a block at a time.

use ndarray::{Array2, s};

use super::{Dense, MissingValues, Source, Sparse, refuse_non_finite};
use crate::error::Result;
use crate::kernels::{Floats, Kind, MatrixView, with_floats, with_precision};
use crate::memory::{ensure, zeros};
use crate::parallel::Ctx;
use crate::real::{Precision, Real};

/// Consecutive rows, in memory.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    Dense(MatrixView<'a>),
    Sparse(&'a Sparse<'a>),
}

/// Takes the position of a block's first row, and the block.
pub type Visit<'a> = &'a mut dyn FnMut(usize, Rows) -> Result<()>;

/// A table that yields its rows in order. Reading can fail.
pub trait Blocks: Sync {
    fn shape(&self) -> (usize, usize);
    fn precision(&self) -> Precision;
    /// What a column's entries are held as, before any block is made of them.
    fn kind(&self, _column: usize) -> Kind {
        self.precision().pick(Kind::F32, Kind::F64)
    }

    /// Visits at least one block, which is empty if the table is. The edges of the blocks must not
    /// depend on the thread count.
    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()>;
}

impl Rows<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Dense(entries) => entries.rows(),
            Self::Sparse(sparse) => sparse.shape().0,
        }
    }

    /// Runs `job` on the block as a source of its own, with a weight for each of its rows.
    pub fn as_source<R>(
        self,
        weights: Option<&[f64]>,
        missing_values: Option<&MissingValues>,
        job: impl FnOnce(&dyn Source) -> R,
    ) -> R {
        match self {
            Self::Dense(entries) => job(&Dense { entries, weights, missing_values }),
            Self::Sparse(sparse) => job(&sparse.with(weights, missing_values)),
        }
    }
}

/// Blocks that `inspect` sees first, and may refuse.
pub struct Inspected<'a> {
    pub blocks: &'a dyn Blocks,
    pub inspect: &'a (dyn Fn(&Ctx, Rows) -> Result<()> + Sync),
}

impl Blocks for Inspected<'_> {
    fn shape(&self) -> (usize, usize) {
        self.blocks.shape()
    }

    fn precision(&self) -> Precision {
        self.blocks.precision()
    }

    fn kind(&self, column: usize) -> Kind {
        self.blocks.kind(column)
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        self.blocks.each_block(cx, &mut |first, rows| {
            (self.inspect)(cx, rows).map_err(|error| error.in_block(first))?;
            visit(first, rows)
        })
    }
}

/// Arrays with the same columns, one below another.
pub struct Stack<'a>(pub Vec<MatrixView<'a>>);

impl Blocks for Stack<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.0.iter().map(MatrixView::rows).sum(), self.0[0].columns())
    }

    fn precision(&self) -> Precision {
        let single = self.0.iter().all(|entries| entries.precision() == Precision::Single);
        if single { Precision::Single } else { Precision::Double }
    }

    fn each_block(&self, _: &Ctx, visit: Visit) -> Result<()> {
        let mut first = 0;
        for &entries in &self.0 {
            visit(first, Rows::Dense(entries))?;
            first += entries.rows();
        }
        Ok(())
    }
}

/// Visits all rows as dense blocks. An error about an entry gets its row in the whole table.
pub fn each_dense(
    cx: &Ctx,
    table: &dyn Blocks,
    mut visit: impl FnMut(usize, MatrixView) -> Result<()>,
) -> Result<()> {
    table.each_block(cx, &mut |first, rows| {
        match rows {
            Rows::Dense(entries) => visit(first, entries),
            Rows::Sparse(sparse) => sparse.each_dense(cx, &mut |at, entries| {
                visit(first + at, entries).map_err(|error| error.in_block(at))
            }),
        }
        .map_err(|error| error.in_block(first))
    })
}

/// Refuses an entry that is not finite, or a sparse index out of range.
pub fn check_entries(cx: &Ctx, table: &dyn Blocks) -> Result<()> {
    table.each_block(cx, &mut |first, rows| {
        match rows {
            Rows::Dense(entries) => refuse_non_finite(cx, entries, |value| !value.is_finite()),
            Rows::Sparse(sparse) => sparse.for_each(cx, |_, _, _| ()),
        }
        .map_err(|error| error.in_block(first))
    })
}

/// Results for the blocks of a table, one below another.
struct Stacked {
    rows: usize,
    whole: Option<Floats>,
}

impl Stacked {
    fn put(&mut self, first: usize, part: Floats) -> Result<()> {
        let (height, width) = (part.entries().rows(), part.entries().columns());
        if height == self.rows {
            self.whole = Some(part);
            return Ok(());
        }
        if self.whole.is_none() {
            ensure(8.0 * self.rows as f64 * width as f64, "work on fewer rows at a time")?;
            self.whole = with_precision!(part.entries().precision(), T => Some(zeros::<T>(self.rows, width)?.into()));
        }
        with_floats!(self.whole.as_mut().expect("just made"), whole => {
            whole.slice_mut(s![first..first + height, ..]).assign(&part.into_array()?);
        });
        Ok(())
    }
}

/// `function` of each block, which gives a row for each of its rows.
pub fn map_blocks(
    cx: &Ctx,
    table: &dyn Blocks,
    mut function: impl FnMut(Rows) -> Result<Floats>,
) -> Result<Floats> {
    let mut results = Stacked { rows: table.shape().0, whole: None };
    table.each_block(cx, &mut |first, rows| {
        results.put(first, function(rows).map_err(|error| error.in_block(first))?)
    })?;
    Ok(results.whole.expect("there was a block"))
}

/// [`map_blocks`] for a function of dense rows.
pub fn map_dense(
    cx: &Ctx,
    table: &dyn Blocks,
    mut function: impl FnMut(MatrixView) -> Result<Floats>,
) -> Result<Floats> {
    let mut results = Stacked { rows: table.shape().0, whole: None };
    each_dense(cx, table, |first, entries| results.put(first, function(entries)?))?;
    Ok(results.whole.expect("there was a block"))
}

/// All entries of a table at once.
pub enum Loaded<'a> {
    InPlace(MatrixView<'a>),
    Copied(Floats),
}

impl Loaded<'_> {
    pub fn entries(&self) -> MatrixView<'_> {
        match self {
            Self::InPlace(entries) => *entries,
            Self::Copied(copy) => copy.entries(),
        }
    }

    /// A row-major copy in the entries' precision, which their owner cannot change.
    pub fn into_copy(self) -> Result<Floats> {
        match self {
            Self::InPlace(entries) => {
                with_precision!(entries.precision(), T => Ok(copy_of::<T>(&Ctx::default(), &Dense::from(entries))?.into()))
            }
            Self::Copied(copy) => Ok(copy),
        }
    }
}

/// All rows at once, for a method that needs that. They are copied only if they do not lie in one array.
pub fn load<'a>(cx: &Ctx, source: &'a dyn Source) -> Result<Loaded<'a>> {
    if let Some(Rows::Dense(entries)) = source.in_memory() {
        return Ok(Loaded::InPlace(entries));
    }
    let (rows, columns) = source.shape();
    ensure(
        rows as f64 * columns as f64 * source.precision().pick(4.0, 8.0),
        "this method holds all rows at once, so give it a sample of them, or their PCA scores",
    )?;
    with_precision!(source.precision(), T => Ok(Loaded::Copied(copy_of::<T>(cx, source)?.into())))
}

fn copy_of<T: Real>(cx: &Ctx, table: &dyn Blocks) -> Result<Array2<T>> {
    let (rows, columns) = table.shape();
    let (mut copy, mut row) = (zeros::<T>(rows, columns)?, vec![0.0; columns]);
    each_dense(cx, table, |first, entries| {
        for i in 0..entries.rows() {
            entries.read_run(i, &mut row);
            let out = copy.row_mut(first + i).into_slice().expect("row-major");
            out.iter_mut().zip(&row).for_each(|(to, &value)| *to = T::of(value));
            cx.check()?;
        }
        Ok(())
    })?;
    Ok(copy)
}
