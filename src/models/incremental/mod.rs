//! PCA of rows that arrive in batches.
//!
//! A stream is its [`Moments`]. While it has fewer rows than columns, a matrix `F` with one row per
//! row seen stands in for the scatter matrix `FᵀF`. Truncating `F` is the only inexact step.

mod fading;
mod steps;

use std::sync::Arc;

use ndarray::{Array1, ArrayView2, Axis};

use super::pca::Pca;
use super::{Element, run_fit};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, MatrixView, Scatter, with_floats, worst_rounding_error};
use crate::memory::fits;
use crate::moments::Moments;
use crate::parallel::{self, Ctx, steps};
use crate::real::Precision;
use crate::sources::{
    Blocks, Dense, Detail, Source, Stack, Storage, Streamed, all_finite, each_dense, load,
    refuse_non_finite,
};

/// Touching the scatter matrix costs as much as the products of some hundreds of rows, so small
/// batches wait for more. With fewer columns than this, it costs less than a call.
const BUFFERED_COLUMNS: usize = 64;
/// A sparse batch is written out to wait if it has fewer rows than this.
const BUFFERED_SPARSE_ROWS: usize = 256;
/// Up to this many rows for each column, products with the waiting rows cost less than adding them.
const WAITING_SHARE: f64 = 0.4;
/// The most entries that join a factor before its size is looked at again.
const STEP_ENTRIES: usize = 1 << 24;

/// A matrix that the states of a stream share, so that a small batch copies none of them.
pub(crate) trait Shared: Clone + From<Floats> + Send + Sync {
    fn entries(&self) -> MatrixView<'_>;
}

impl Shared for Arc<Floats> {
    fn entries(&self) -> MatrixView<'_> {
        Floats::entries(self)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Options {
    /// `None` keeps as many components as there are rows or columns, whichever is fewer.
    pub count: Option<usize>,
    /// The most bytes that an exact stream may need, if as many are free.
    pub memory: f64,
    /// The rows after which a row's weight has halved.
    pub halflife: Option<f64>,
}

impl Options {
    /// The bytes for a factor, its copy while it is decomposed, and the eigensolver.
    fn need(rows: usize, columns: usize) -> f64 {
        24.0 * rows as f64 * columns as f64 + 40.0 * (rows.min(columns) as f64).powi(2)
    }

    fn has_room(&self, rows: usize, columns: usize) -> bool {
        Self::need(rows, columns) <= self.memory && fits(Self::need(rows, columns))
    }
}

/// The rows seen so far. Each step gives a new stream, so one that fails loses nothing.
#[derive(Debug, Clone)]
pub(crate) struct Stream<M> {
    /// Those of all rows but the waiting ones, without their scatter matrix.
    pub moments: Moments,
    pub scatter: Option<M>,
    /// While there is no scatter matrix: the rows of `F`, in blocks.
    pub factor: Vec<M>,
    /// Once there is one: copies of batches that the moments do not include yet.
    pub waiting: Vec<M>,
    /// The axes when they were last read, which the next search starts from.
    pub start: Option<M>,
    pub precision: Precision,
    pub exact: bool,
}

fn height<M: Shared>(blocks: &[M]) -> usize {
    blocks.iter().map(|block| block.entries().rows()).sum()
}

/// The blocks, one below another. There must be some.
fn stacked<M: Shared>(cx: &Ctx, blocks: &[M]) -> Result<M> {
    if let [only] = blocks {
        return Ok(only.clone());
    }
    let stack = Stack(blocks.iter().map(M::entries).collect());
    Ok(load(cx, &Streamed::from(&stack as &dyn Blocks))?.into_copy()?.into())
}

fn wider(a: Precision, b: Precision) -> Precision {
    a.pick(b, Precision::Double)
}

impl<M: Shared> Stream<M> {
    fn new(moments: Moments, precision: Precision) -> Self {
        Self {
            moments,
            scatter: None,
            factor: Vec::new(),
            waiting: Vec::new(),
            start: None,
            precision,
            exact: true,
        }
    }

    pub fn rows(&self) -> usize {
        self.moments.rows + height(&self.waiting)
    }

    pub fn columns(&self) -> usize {
        self.moments.columns()
    }

    /// Refuses a state that no steps lead to.
    pub fn check(&self) -> Result<()> {
        let columns = self.columns();
        let sound = match &self.scatter {
            Some(scatter) => scatter.entries().rows() == columns && self.factor.is_empty(),
            None => !self.factor.is_empty() && self.waiting.is_empty(),
        };
        let mut matrices = self.scatter.iter().chain(&self.factor).chain(&self.waiting);
        require!(
            sound
                && self.moments.rows > 0
                && self.moments.weight > 0.0
                && matrices.all(|m| m.entries().columns() == columns),
            "the stream's state is inconsistent"
        );
        Ok(())
    }

    /// The moments with a scatter matrix of their own.
    fn full_moments(&self, cx: &Ctx) -> Result<Moments> {
        let Some(scatter) = &self.scatter else {
            return steps::complete(cx, self.moments.clone(), stacked(cx, &self.factor)?.entries());
        };
        let scatter =
            Scatter::new(scatter.entries().to_array()?, worst_rounding_error(Precision::Double));
        Ok(Moments { scatter: Some(scatter), ..self.moments.clone() })
    }

    fn with_full(self, cx: &Ctx, mut moments: Moments) -> Result<Self> {
        let scatter = Floats::from(moments.scatter.take().expect("measured").into_matrix(cx)?);
        Ok(Self { moments, scatter: Some(scatter.into()), factor: Vec::new(), ..self })
    }

    fn absorbing(self, cx: &Ctx, batch: &dyn Source) -> Result<Self> {
        let moments = self.full_moments(cx)?.merge(cx, batch.moments(cx, Detail::FULL)?)?;
        self.with_full(cx, moments)
    }

    /// The same stream with no rows waiting.
    fn settled(mut self, cx: &Ctx) -> Result<Self> {
        if self.waiting.is_empty() {
            return Ok(self);
        }
        let rows = stacked(cx, &std::mem::take(&mut self.waiting))?;
        self.absorbing(cx, &Dense::from(rows.entries()))
    }

    /// The same stream with fewer rows waiting than it has columns.
    fn thinned(self, cx: &Ctx) -> Result<Self> {
        if height(&self.waiting) < self.columns() { Ok(self) } else { self.settled(cx) }
    }

    fn lets_wait(&self, rows: usize, sparse: bool) -> bool {
        let most = if sparse { BUFFERED_SPARSE_ROWS } else { self.columns() };
        self.columns() >= BUFFERED_COLUMNS && rows < most
    }

    /// About the multiply-adds that adding this many dense rows takes.
    pub fn work_to_add(&self, rows: usize) -> f64 {
        let (columns, held) = (self.columns() as f64, rows + height(&self.waiting));
        let only_copies = match self.scatter {
            Some(_) => self.lets_wait(held, false),
            None => self.exact && self.rows() + rows < self.columns(),
        };
        match only_copies {
            true => 24.0 * rows as f64 * columns,
            false => (held + height(&self.factor) + 64) as f64 * columns * (0.6 * columns + 24.0),
        }
    }

    /// Adds a batch to a stream that has a scatter matrix.
    fn with_batch(mut self, cx: &Ctx, batch: &dyn Source) -> Result<Self> {
        if !self.lets_wait(batch.shape().0, matches!(batch.storage(), Storage::Sparse { .. })) {
            return self.absorbing(cx, batch);
        }
        let copy = load(cx, batch)?.into_copy()?;
        if !with_floats!(&copy, copy => all_finite(copy.as_slice().expect("row-major"))) {
            refuse_non_finite(cx, copy.entries(), |value| !value.is_finite())?;
        }
        self.waiting.push(copy.into());
        self.thinned(cx)
    }

    /// `before` with the rows of `batch` added.
    pub fn extended(
        before: Option<Self>,
        cx: &Ctx,
        batch: &dyn Source,
        options: Options,
    ) -> Result<Self> {
        let ((rows, columns), precision) = (batch.shape(), batch.precision());
        let own = before.as_ref().map_or(columns, Self::columns);
        require!(columns == own, "the batch has {columns} columns, and the stream {own}");
        require!(
            options.count.is_none_or(|count| count <= columns),
            "n_components={} invalid for n_features={columns}: there cannot be more components \
             than columns.",
            options.count.unwrap_or(0)
        );
        let widened =
            |stream: Self| Self { precision: wider(stream.precision, precision), ..stream };
        let mut stream = match before {
            Some(stream) if rows == 0 => return Ok(stream),
            before if rows > 0 && options.halflife.is_some() => {
                return Self::with_newer(before.map(widened), cx, batch, options);
            }
            Some(stream) if stream.scatter.is_some() => {
                return widened(stream).with_batch(cx, batch);
            }
            other => other.map(widened),
        };
        if rows == 0 || (rows >= columns && options.has_room(columns, columns)) {
            let moments = batch.moments(cx, Detail::FULL)?;
            let added = Self::new(moments.without_scatter(), precision).with_full(cx, moments)?;
            return match stream {
                Some(stream) => stream.merged(cx, added, options),
                None => Ok(added),
            };
        }
        each_dense(cx, batch, |_, entries| {
            for part in steps(0..entries.rows(), (STEP_ENTRIES / columns).max(16)) {
                let longer =
                    Self::with_rows(stream.take(), cx, entries.row_range(part.clone()), options);
                stream = Some(longer.map_err(|error| error.in_block(part.start))?);
            }
            Ok(())
        })?;
        Ok(stream.expect("there are rows"))
    }

    /// Adds rows to the factor, unless a scatter matrix has replaced it.
    fn with_rows(
        before: Option<Self>,
        cx: &Ctx,
        entries: MatrixView,
        options: Options,
    ) -> Result<Self> {
        let seen = match before {
            Some(stream) if stream.scatter.is_some() => {
                return stream.with_batch(cx, &Dense::from(entries));
            }
            other => other,
        };
        Self::with_longer_factor(seen, cx, &entries.into(), options)
    }

    fn with_longer_factor(
        seen: Option<Self>,
        cx: &Ctx,
        batch: &Dense,
        options: Options,
    ) -> Result<Self> {
        let (moments, rows) = steps::extend(cx, seen.as_ref().map(|s| s.moments.clone()), batch)?;
        let mut stream = match seen {
            Some(stream) => Self { moments, ..stream },
            None => Self::new(moments, batch.precision()),
        };
        stream.factor.push(Floats::from(rows).into());
        stream.bounded(cx, options)
    }

    /// The rows of both, with their weights as they are.
    fn merged(mut self, cx: &Ctx, mut other: Self, options: Options) -> Result<Self> {
        let (ours, theirs) = (self.columns(), other.columns());
        require!(ours == theirs, "Cannot merge a stream of {theirs} features into one of {ours}.");
        (self.precision, self.exact) =
            (wider(self.precision, other.precision), self.exact && other.exact);
        if self.scatter.is_some() || other.scatter.is_some() {
            let moments = self.full_moments(cx)?.merge(cx, other.full_moments(cx)?)?;
            self.waiting.append(&mut other.waiting);
            return self.with_full(cx, moments)?.thinned(cx);
        }
        let link = Array1::from(steps::link(self.moments.clone(), other.moments.clone())?);
        self.factor.append(&mut other.factor);
        self.factor.push(Floats::from(link.insert_axis(Axis(0))).into());
        Self { moments: self.moments.merge(cx, other.moments)?, ..self }.bounded(cx, options)
    }

    /// The same stream within O(min(n, d)·d) memory or, if that is too much, O(count·d).
    fn bounded(self, cx: &Ctx, options: Options) -> Result<Self> {
        let (held, columns) = (height(&self.factor), self.columns());
        if self.exact && self.rows() >= columns && options.has_room(columns, columns) {
            let moments = self.full_moments(cx)?;
            return self.with_full(cx, moments);
        }
        if self.exact && options.has_room(held, columns) {
            return Ok(self);
        }
        let Some(count) = options.count else {
            let advice = "set n_components, so that the stream can be truncated";
            return Err(Error::Memory { bytes: Options::need(held, columns) as u64, advice });
        };
        // Spare rows make the truncation at least as accurate as one to `count` rows.
        let kept = 2 * count + 10;
        if kept >= held.min(columns) {
            return Ok(self);
        }
        let factor = Floats::from(steps::truncate(cx, stacked(cx, &self.factor)?.entries(), kept)?);
        Ok(Self { factor: vec![factor.into()], exact: false, ..self })
    }

    /// The components, and the same stream with the work that finding them has done on it.
    pub fn decomposed(mut self, cx: &Ctx, count: Option<usize>) -> Result<(Self, Pca)> {
        let (rows, columns) = (self.rows(), self.columns());
        let count = count.unwrap_or(rows.min(columns));
        require!(rows >= count.max(2), "the stream has {rows} rows, and needs {}", count.max(2));
        let start = self.start.take().map(|start| start.entries().to_array()).transpose()?;
        let (near, waiting) = (start.as_ref().map(|start| start.view()), height(&self.waiting));
        let mut found = None;
        if let Some(scatter) = self.scatter.as_ref().and_then(|scatter| scatter.entries().view())
            && waiting > 0
            && (waiting as f64) < WAITING_SHARE * columns as f64
        {
            let (seen, rows) = ((self.moments.clone(), scatter), stacked(cx, &self.waiting)?);
            found = steps::decompose_beside(cx, seen, rows.entries(), count, self.precision, near)?;
        }
        let pca = match found {
            Some(pca) => pca,
            None if self.scatter.is_some() => {
                self = self.settled(cx)?;
                steps::decompose(cx, self.full_moments(cx)?, None, count, self.precision, near)?
            }
            None => {
                let (moments, factor) = (self.moments.clone(), stacked(cx, &self.factor)?);
                steps::decompose(cx, moments, Some(factor.entries()), count, self.precision, near)?
            }
        };
        // A search finds no more than half the axes, and only in a scatter matrix.
        if 2 * count < columns && self.scatter.is_some() {
            self.start = Some(Floats::from(pca.axes.entries().to_array()?).into());
        }
        Ok((self, pca))
    }

    /// Each column's variance, with divisor n, without work on the scatter matrix.
    pub fn variances(&self, cx: &Ctx) -> Result<Vec<f64>> {
        let mut moments = self.moments.clone();
        if !self.waiting.is_empty() {
            let waiting = stacked(cx, &self.waiting)?;
            moments =
                moments.merge(cx, Dense::from(waiting.entries()).moments(cx, Detail::COLUMNS)?)?;
        }
        let variance = |(sum, unit): (&f64, &f64)| sum / moments.weight / unit / unit;
        Ok(moments.squares.iter().zip(&moments.unit).map(variance).collect())
    }
}

/// Exact PCA of a stream: any split of the rows into batches gives the answer of [`Pca`].
#[derive(Debug, Clone)]
pub struct IncrementalPca {
    options: Options,
    stream: Option<Stream<Arc<Floats>>>,
}

impl IncrementalPca {
    /// An empty stream. `None` keeps as many components as there are rows or columns.
    pub fn new(count: Option<usize>) -> Self {
        Self { options: Options { count, memory: f64::INFINITY, halflife: None }, stream: None }
    }

    /// One in which a row weighs `0.5^(age / halflife)`, with its age in rows and 0 for the newest.
    pub fn with_halflife(count: Option<usize>, halflife: f64) -> Result<Self> {
        require!(halflife > 0.0, "halflife must be positive, not {halflife}");
        Ok(Self {
            options: Options { halflife: Some(halflife), ..Self::new(count).options },
            stream: None,
        })
    }

    fn stream(&self) -> Result<Stream<Arc<Floats>>> {
        self.stream.clone().ok_or_else(|| Error::Invalid("the stream has no rows yet".into()))
    }

    /// Adds a batch. A bad one is refused, and loses nothing.
    pub fn partial_fit<T: Element>(&mut self, rows: ArrayView2<T>) -> Result<()> {
        let (before, options) = (self.stream.clone(), self.options);
        self.stream = Some(run_fit(rows, |cx, rows| Stream::extended(before, cx, rows, options))?);
        Ok(())
    }

    /// Adds the rows that `other` has seen, as the newer ones. Both must have the same half-life.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        require!(
            self.options.halflife == other.options.halflife,
            "the streams differ in their half-life"
        );
        self.stream = match (self.stream.clone(), other.stream.clone()) {
            (Some(ours), Some(theirs)) => {
                Some(parallel::run(f64::INFINITY, |cx| ours.followed_by(cx, theirs, self.options))?)
            }
            (ours, theirs) => ours.or(theirs),
        };
        Ok(())
    }

    /// How many rows it has seen.
    pub fn rows(&self) -> usize {
        self.stream.as_ref().map_or(0, Stream::rows)
    }

    /// False once the state has had to be truncated for lack of memory.
    pub fn is_exact(&self) -> bool {
        self.stream.as_ref().is_none_or(|stream| stream.exact)
    }

    /// Each column's variance, with divisor n.
    pub fn variances(&self) -> Result<Array1<f64>> {
        parallel::run(0.0, |cx| self.stream()?.variances(cx)).map(Array1::from)
    }

    /// The PCA of the rows so far. The next one starts from it.
    pub fn pca(&mut self) -> Result<Pca> {
        let (stream, pca) =
            parallel::run(f64::INFINITY, |cx| self.stream()?.decomposed(cx, self.options.count))?;
        self.stream = Some(stream);
        pca.published()
    }
}
