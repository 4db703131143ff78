//! PCA of rows that arrive in batches.

mod fading;
mod fields;
mod options;
mod steps;
mod stream;

use ndarray::{Array1, ArrayView2};

pub use options::IncrementalOptions;
pub(crate) use steps::decompose;
pub(crate) use stream::Stream;

use super::Element;
use super::pca::Pca;
use crate::error::{Error, Result, require};
use crate::kernels::MatrixView;
use crate::parallel;
use crate::sources::Dense;
use crate::state::Field;

/// Exact PCA of a stream: any split of the rows into batches gives the answer of [`Pca`].
#[derive(Debug, Clone)]
pub struct IncrementalPca {
    options: IncrementalOptions,
    stream: Option<Stream<'static>>,
}

impl IncrementalPca {
    /// An empty stream.
    pub fn new(options: &IncrementalOptions) -> Self {
        Self { options: options.clone(), stream: None }
    }

    fn stream(&self) -> Result<Stream<'static>> {
        self.stream.clone().ok_or_else(|| Error::Invalid("the stream has no rows yet".into()))
    }

    fn add(&mut self, batch: Dense) -> Result<()> {
        let (rows, columns) = (batch.entries.rows(), batch.entries.columns());
        let before = self.stream.clone().unwrap_or_else(|| Stream::empty(columns));
        let work = before.work_to_add(rows, batch.weights.is_some(), &self.options);
        self.stream = Some(parallel::run(work, |cx| before.extended(cx, &batch, &self.options))?);
        Ok(())
    }

    /// Adds a batch. A bad one is refused, and loses nothing.
    pub fn partial_fit<T: Element>(&mut self, rows: ArrayView2<T>) -> Result<()> {
        self.add(MatrixView::from(rows).into())
    }

    /// Adds a batch with a weight for each row. A weight of 2 counts a row twice, and all may be zero.
    pub fn partial_fit_weighted<T: Element>(
        &mut self,
        rows: ArrayView2<T>,
        weights: &[f64],
    ) -> Result<()> {
        self.add(Dense { weights: Some(weights), ..MatrixView::from(rows).into() })
    }

    /// Adds the rows that `other` has seen, as the newer ones. Both must have the same half-life.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        require!(
            self.options.halflife == other.options.halflife,
            "the streams differ in their half-life"
        );
        self.stream = match (self.stream.clone(), other.stream.clone()) {
            (Some(ours), Some(theirs)) => Some(parallel::run(f64::INFINITY, |cx| {
                ours.followed_by(cx, theirs, &self.options)
            })?),
            (ours, theirs) => ours.or(theirs),
        };
        Ok(())
    }

    /// How many rows of positive weight the stream has seen.
    pub fn rows(&self) -> usize {
        self.stream.as_ref().map_or(0, Stream::rows)
    }

    /// False once the state has had to be truncated for lack of memory.
    pub fn is_exact(&self) -> bool {
        self.stream.as_ref().is_none_or(|stream| stream.exact)
    }

    /// Each column's variance, with the total weight as divisor.
    pub fn variances(&self) -> Result<Array1<f64>> {
        parallel::run(0.0, |cx| self.stream()?.variances(cx)).map(Array1::from)
    }

    /// The PCA of the rows so far. The search for the next one starts from it.
    pub fn pca(&mut self) -> Result<Pca<'static>> {
        let seen = self.stream()?;
        let (stream, mut pca) =
            parallel::run(seen.work(), |cx| seen.decomposed(cx, &self.options))?;
        self.stream = Some(stream);
        pca.widen()?;
        Ok(pca)
    }
}
