//! The state of a stream, and the steps that add rows to it.
//!
//! A stream is its [`Moments`]. While it has fewer rows than columns, a matrix `F` with one row per
//! row seen stands in for the scatter matrix `FᵀF`. Truncating `F` is the only inexact step.

use ndarray::{Array1, Axis};

use super::fields::Shared;
use super::options::IncrementalOptions;
use super::steps;
use crate::error::{Error, Result, require};
use crate::kernels::{Scatter, with_floats, worst_rounding_error};
use crate::models::pca::Pca;
use crate::moments::Moments;
use crate::parallel::{Ctx, steps};
use crate::real::Precision;
use crate::sources::{
    Blocks, Dense, Detail, Source, Stack, Storage, Streamed, all_finite, check_entries,
    check_weights, each_dense, load, refuse_non_finite,
};
use crate::spectrum::Count;
use crate::state::model;

/// Touching the scatter matrix costs as much as the products of some hundreds of rows, so small
/// batches wait for more. With fewer columns than this, it costs less than a call.
const BUFFERED_COLUMNS: usize = 64;
/// A sparse batch is written out to wait if it has fewer rows than this.
const BUFFERED_SPARSE_ROWS: usize = 256;
/// Up to this many rows for each column, products with the waiting rows cost less than adding them.
const WAITING_RATIO: f64 = 0.4;
/// The most entries that join a factor before its size is looked at again.
const STEP_ENTRIES: usize = 1 << 24;
/// A batch whose weights are all under this has no weight, as for a single fit.
pub(super) const LEAST_WEIGHT: f64 = 1e-100;

model! {
    /// The rows seen so far. Each step gives a new stream, so one that fails loses nothing.
    pub(crate) struct Stream<'a> {
        precision: Precision = _single;
        /// The moments of all rows but the waiting ones, without their scatter matrix.
        moments: Moments = ;
        /// The rows of zero weight, which only make the others older.
        skipped: usize = _skipped;
        scatter: Option<Shared<'a>> = _scatter [features, features];
        /// While there is no scatter matrix: the rows of `F`, in blocks.
        factor: Vec<Shared<'a>> = _factor;
        /// Once there is a scatter matrix: copies of batches that the moments do not include yet.
        waiting: Vec<Shared<'a>> = _waiting;
        /// Whether a row of `factor` or `waiting` may still stand for one row of the data.
        holds_rows: bool = _holds_rows;
        /// The axes when they were last read, which the next search starts from.
        start: Option<Shared<'a>> = _start;
        exact: bool = exact_;
    }
    derived { n_samples_seen_: usize = |m| m.rows(); }
}

fn height(blocks: &[Shared]) -> usize {
    blocks.iter().map(|block| block.entries().rows()).sum()
}

/// The blocks, one below another. There must be some.
pub(super) fn stacked<'a>(cx: &Ctx, blocks: &[Shared<'a>]) -> Result<Shared<'a>> {
    if let [only] = blocks {
        return Ok(only.clone());
    }
    let stack = Stack(blocks.iter().map(Shared::entries).collect());
    Ok(load(cx, &Streamed::from(&stack as &dyn Blocks))?.into_copy()?.into())
}

pub(super) fn has_weight(weights: Option<&[f64]>) -> bool {
    weights.is_none_or(|all| all.iter().any(|weight| !(0.0..LEAST_WEIGHT).contains(weight)))
}

/// Visits a batch in dense parts of at most `most` rows, each with its weights.
pub(super) fn each_part(
    cx: &Ctx,
    batch: &dyn Source,
    most: usize,
    mut visit: impl FnMut(Dense) -> Result<()>,
) -> Result<()> {
    let size = (STEP_ENTRIES / batch.shape().1).max(16).min(most);
    each_dense(cx, batch, |first, entries| {
        steps(0..entries.rows(), size).try_for_each(|part| {
            let weights = batch.weights().map(|all| &all[first..][part.clone()]);
            let rows = Dense { weights, ..entries.row_range(part.clone()).into() };
            visit(rows).map_err(|error| error.in_block(part.start))
        })
    })
}

impl Stream<'_> {
    pub fn empty(columns: usize) -> Self {
        let [mean, mean_low, squares] = [(); 3].map(|()| vec![0.0; columns]);
        let unit = vec![1.0; columns];
        let moments = Moments { unit, mean, mean_low, squares, ..Moments::default() };
        Self { moments, precision: Precision::Single, exact: true, ..Self::default() }
    }

    /// The rows of positive weight.
    pub fn rows(&self) -> usize {
        self.moments.rows + height(&self.waiting)
    }

    pub fn columns(&self) -> usize {
        self.moments.columns()
    }

    /// The stream, or an error if its fields contradict each other.
    pub fn checked(self) -> Result<Self> {
        let (columns, Moments { rows, weight, .. }) = (self.columns(), &self.moments);
        let sound = match &self.scatter {
            Some(_) => self.factor.is_empty() && *rows > 0,
            None => self.factor.is_empty() == (*rows == 0) && self.waiting.is_empty(),
        };
        let mut matrices = self.factor.iter().chain(&self.waiting);
        require!(
            sound
                && columns > 0
                && (*rows == 0 || *weight > 0.0)
                && matrices.all(|m| m.entries().columns() == columns),
            "the stream's state is inconsistent"
        );
        Ok(self)
    }

    /// The moments with a scatter matrix of their own, unless there are no rows.
    pub(super) fn full_moments(&self, cx: &Ctx) -> Result<Moments> {
        let moments = self.moments.clone();
        match &self.scatter {
            Some(scatter) => {
                let entries = scatter.entries();
                let matrix =
                    entries.view().map_or_else(|| entries.to_array(), |view| cx.copy(view))?;
                let error = worst_rounding_error(Precision::Double);
                Ok(Moments { scatter: Some(Scatter::new(matrix, error)), ..moments })
            }
            None if self.factor.is_empty() => Ok(moments),
            None => steps::complete(cx, moments, stacked(cx, &self.factor)?.entries()),
        }
    }

    pub(super) fn with_full(self, cx: &Ctx, mut moments: Moments) -> Result<Self> {
        let scatter = moments.scatter.take().expect("measured").into_matrix(cx)?;
        let (scatter, holds_rows) = (Some(scatter.into()), !self.waiting.is_empty());
        Ok(Self { moments, scatter, factor: Vec::new(), holds_rows, ..self })
    }

    fn absorbing(self, cx: &Ctx, batch: &dyn Source) -> Result<Self> {
        let moments = self.full_moments(cx)?.merge(cx, batch.moments(cx, Detail::FULL)?)?;
        self.with_full(cx, moments)
    }

    /// The stream with no rows waiting.
    pub(super) fn settled(mut self, cx: &Ctx) -> Result<Self> {
        if self.waiting.is_empty() {
            return Ok(self);
        }
        let rows = stacked(cx, &std::mem::take(&mut self.waiting))?;
        self.absorbing(cx, &Dense::from(rows.entries()))
    }

    /// The stream with fewer rows waiting than it has columns.
    fn thinned(self, cx: &Ctx) -> Result<Self> {
        if height(&self.waiting) < self.columns() { Ok(self) } else { self.settled(cx) }
    }

    /// The stream as it is stored: it tells nothing about its rows beyond their moments.
    pub fn condensed(self, cx: &Ctx) -> Result<Self> {
        if !self.holds_rows || self.factor.is_empty() {
            return self.settled(cx);
        }
        let mixed = steps::mix(cx, &self.moments, stacked(cx, &self.factor)?.entries())?;
        Ok(Self { factor: vec![mixed.into()], holds_rows: false, ..self })
    }

    fn lets_wait(&self, rows: usize, sparse: bool) -> bool {
        let most = if sparse { BUFFERED_SPARSE_ROWS } else { self.columns() };
        self.columns() >= BUFFERED_COLUMNS && rows < most
    }

    /// About the multiply-adds of a decomposition.
    pub fn work(&self) -> f64 {
        8.0 * self.columns() as f64 * (self.columns().min(self.rows()) as f64).powi(2)
    }

    /// About the multiply-adds that adding this many dense rows takes.
    pub fn work_to_add(&self, rows: usize, weighted: bool, options: &IncrementalOptions) -> f64 {
        let (columns, held) = (self.columns() as f64, rows + height(&self.waiting));
        let only_copies = match self.scatter {
            Some(_) => !weighted && options.halflife.is_none() && self.lets_wait(held, false),
            None => self.exact && self.rows() + rows < self.columns(),
        };
        match only_copies {
            true => 24.0 * rows as f64 * columns,
            false => (held + height(&self.factor) + 64) as f64 * columns * (0.6 * columns + 24.0),
        }
    }

    /// The stream with the rows of `batch` added.
    pub fn extended(
        mut self,
        cx: &Ctx,
        batch: &dyn Source,
        options: &IncrementalOptions,
    ) -> Result<Self> {
        let ((rows, columns), own, weights) = (batch.shape(), self.columns(), batch.weights());
        require!(columns == own, "the batch has {columns} columns, and the stream {own}");
        options.check(columns)?;
        if has_weight(weights) || weights.is_some_and(|all| all.len() != rows) {
            check_weights(weights, rows)?;
        }
        if rows == 0 {
            return Ok(self);
        }
        self.precision = self.precision.pick(batch.precision(), Precision::Double);
        options.of_pca().prepared(cx, batch, |batch, _| match options.halflife {
            Some(halflife) => self.clone().with_newer(cx, batch, halflife, options),
            None => self.clone().with_batch(cx, batch, options),
        })
    }

    /// Adds rows with the weights that they have.
    pub(super) fn with_batch(
        mut self,
        cx: &Ctx,
        batch: &dyn Source,
        options: &IncrementalOptions,
    ) -> Result<Self> {
        let ((rows, columns), weights) = (batch.shape(), batch.weights());
        if !has_weight(weights) {
            check_entries(cx, batch)?;
            return Ok(Self { skipped: self.skipped + rows, ..self });
        }
        let counted = weights.map_or(rows, |all| all.iter().filter(|&&w| w > 0.0).count());
        if self.scatter.is_none() && !(counted >= columns && options.has_room(columns, columns)) {
            each_part(cx, batch, usize::MAX, |part| {
                let before = std::mem::take(&mut self);
                self = match before.scatter.is_none() && has_weight(part.weights) {
                    true => before.with_longer_factor(cx, &part, options)?,
                    false => before.with_batch(cx, &part, options)?,
                };
                Ok(())
            })?;
            return Ok(self);
        }
        self.skipped += rows - counted;
        let sparse = matches!(batch.storage(), Storage::Sparse { .. });
        if self.scatter.is_none() || weights.is_some() || !self.lets_wait(rows, sparse) {
            return self.absorbing(cx, batch);
        }
        let copy = load(cx, batch)?.into_copy()?;
        if !with_floats!(&copy, copy => all_finite(copy.as_slice().expect("row-major"))) {
            refuse_non_finite(cx, copy.entries(), |value| !value.is_finite())?;
        }
        self.waiting.push(copy.into());
        Self { holds_rows: true, ..self }.thinned(cx)
    }

    fn with_longer_factor(
        mut self,
        cx: &Ctx,
        batch: &Dense,
        options: &IncrementalOptions,
    ) -> Result<Self> {
        let (moments, rows) = steps::extend(cx, self.moments, batch)?;
        self.skipped += batch.entries.rows() - rows.nrows();
        self.factor.push(rows.into());
        Self { moments, holds_rows: true, ..self }.bounded(cx, options)
    }

    /// The rows of both streams, with their weights as they are.
    pub(super) fn merged(
        mut self,
        cx: &Ctx,
        mut other: Self,
        options: &IncrementalOptions,
    ) -> Result<Self> {
        let (ours, theirs) = (self.columns(), other.columns());
        require!(ours == theirs, "Cannot merge a stream of {theirs} features into one of {ours}.");
        if self.rows() == 0 {
            std::mem::swap(&mut self, &mut other);
        }
        self.precision = self.precision.pick(other.precision, Precision::Double);
        (self.exact, self.skipped) = (self.exact && other.exact, self.skipped + other.skipped);
        if other.rows() == 0 {
            return Ok(self);
        }
        if self.scatter.is_some() || other.scatter.is_some() {
            let moments = self.full_moments(cx)?.merge(cx, other.full_moments(cx)?)?;
            self.waiting.append(&mut other.waiting);
            return self.with_full(cx, moments)?.thinned(cx);
        }
        let link = Array1::from(steps::link(self.moments.clone(), other.moments.clone())?);
        self.factor.append(&mut other.factor);
        self.factor.push(link.insert_axis(Axis(0)).into());
        let moments = self.moments.merge(cx, other.moments)?;
        Self { moments, holds_rows: true, ..self }.bounded(cx, options)
    }

    /// The stream within O(min(n, d)·d) memory or, if that is too much, O(count·d).
    fn bounded(self, cx: &Ctx, options: &IncrementalOptions) -> Result<Self> {
        let (held, columns) = (height(&self.factor), self.columns());
        if self.exact && self.rows() >= columns && options.has_room(columns, columns) {
            let moments = self.full_moments(cx)?;
            return self.with_full(cx, moments);
        }
        if self.exact && options.has_room(held, columns) {
            return Ok(self);
        }
        let Count::Fixed(count) = options.count else {
            let advice = "set n_components to a count, so that the stream can be truncated";
            let bytes = IncrementalOptions::need(held, columns) as u64;
            return Err(Error::Memory { bytes, advice });
        };
        // Spare rows make the truncation at least as accurate as one to `count` rows.
        let kept = 2 * count + 10;
        if kept >= held.min(columns) {
            return Ok(self);
        }
        let (whole, moments) = (stacked(cx, &self.factor)?, self.moments.clone());
        let factor = steps::truncate(cx, moments, whole.entries(), &options.of_pca(), kept)?;
        let factor = vec![factor.into()];
        Ok(Self { factor, holds_rows: false, exact: false, ..self })
    }

    /// The components, and the stream's state after the decomposition, which the next one starts
    /// from.
    pub fn decomposed(
        mut self,
        cx: &Ctx,
        options: &IncrementalOptions,
    ) -> Result<(Self, Pca<'static>)> {
        let (rows, columns, mut options) = (self.rows(), self.columns(), options.of_pca());
        if options.count == Count::All {
            options.count = Count::Fixed(rows.min(columns));
        }
        let least = if let Count::Fixed(count) = options.count { count.max(2) } else { 2 };
        require!(rows >= least, "the stream has {rows} rows, and needs {least}");
        let start = self.start.take().map(|start| start.entries().to_array()).transpose()?;
        let (near, waiting) = (start.as_ref().map(|start| start.view()), height(&self.waiting));
        let (how, mut found) = ((&options, self.precision), None);
        if let Some(scatter) = self.scatter.as_ref().and_then(|scatter| scatter.entries().view())
            && waiting > 0
            && (waiting as f64) < WAITING_RATIO * columns as f64
        {
            let (seen, rows) = ((self.moments.clone(), scatter), stacked(cx, &self.waiting)?);
            found = steps::decompose_with_waiting(cx, seen, rows.entries(), how, near)?;
        }
        let mut pca = match found {
            Some(pca) => pca,
            None if self.scatter.is_some() => {
                self = self.settled(cx)?;
                steps::decompose(cx, self.full_moments(cx)?, None, how, near)?
            }
            None => {
                let (moments, factor) = (self.moments.clone(), stacked(cx, &self.factor)?);
                steps::decompose(cx, moments, Some(factor.entries()), how, near)?
            }
        };
        // A search finds no more than half the axes, and only in a scatter matrix.
        if 2 * pca.axes.entries().rows() < columns && self.scatter.is_some() {
            self.start = Some(pca.axes.entries().to_array()?.into());
        }
        pca.whiten = options.whiten;
        Ok((self, pca))
    }

    /// Each column's variance, with the total weight as divisor. The scatter matrix is not touched.
    pub fn variances(&self, cx: &Ctx) -> Result<Vec<f64>> {
        require!(self.rows() > 0, "the stream has no rows yet");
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
