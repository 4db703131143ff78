//! PCA of many data sets in one call.
//!
//! Small data sets go eight at a time through [`small`]. Large ones, and any that hold something out
//! of the ordinary, go through the same code as a single fit. Long windows of one table start from
//! moments that [`rolling`] computes once for all of them.

mod align;
mod apply;
mod fit;
mod map;
mod model;
mod per_set;
mod results;
mod rolling;
mod running;
mod sets;
mod small;
mod workspace;

use ndarray::{Array1, Array2, ArrayView2, ArrayView3, Axis};

pub use fit::BatchOptions;
pub(crate) use fit::{solve, solve_windows};
pub(crate) use map::Method;
pub use model::PcaBatch;
pub(crate) use sets::DataSets;

use super::pca::Pca;
use super::{Element, only_column};
use crate::error::{Result, require};
use crate::kernels::MatrixView;
use crate::parallel::{self, Ctx};
use crate::state::Field;
use model::SetFit;
use per_set::PerSet;

impl PcaBatch<'static> {
    fn run(job: impl FnOnce(&Ctx) -> Result<Self> + Send) -> Result<Self> {
        let mut batch = parallel::run(f64::INFINITY, job)?;
        batch.widen()?;
        Ok(batch)
    }

    /// Fits each of some data sets, which may differ in their number of rows.
    pub fn fit<T: Element>(sets: &[ArrayView2<T>], options: &BatchOptions) -> Result<Self> {
        let get = |index: usize| sets[index].into();
        Self::run(|cx| solve::<T>(cx, DataSets::ragged(sets.len(), &get, None)?, options))
    }

    /// Fits each matrix of a stack.
    pub fn fit_stack<T: Element>(stack: ArrayView3<T>, options: &BatchOptions) -> Result<Self> {
        let get = |index: usize| stack.index_axis_move(Axis(0), index).into();
        Self::run(|cx| solve::<T>(cx, DataSets::alike(stack.dim().0, &get, None)?, options))
    }

    /// Fits data sets that are rows of one table. Row `b` of `indices` has the positions of data set
    /// `b`, in which −1 and the table's length are padding.
    pub fn fit_picked<T: Element>(
        table: ArrayView2<T>,
        indices: ArrayView2<i64>,
        options: &BatchOptions,
    ) -> Result<Self> {
        let get = |index: usize| MatrixView::of_positions(indices).row_range(index..index + 1);
        let sets = DataSets::alike(indices.nrows(), &get, Some(table.into()))?;
        Self::run(|cx| solve::<T>(cx, sets, options))
    }

    /// Fits sliding windows: data set `b` is the `window` rows from row `b·step`.
    pub fn fit_rolling<T: Element>(
        table: ArrayView2<T>,
        (window, step): (usize, usize),
        options: &BatchOptions,
    ) -> Result<Self> {
        Self::run(|cx| solve_windows::<T>(cx, table.into(), (window, step), options))
    }

    /// Each data set's mean.
    pub fn mean(&self) -> ArrayView2<'_, f64> {
        self.fitted_mean.rows()
    }

    /// Each data set's axes, in rows.
    pub fn components(&self) -> ArrayView3<'_, f64> {
        self.axes.view()
    }

    /// The variance along each axis.
    pub fn explained_variance(&self) -> ArrayView2<'_, f64> {
        self.variances.rows()
    }

    /// The variance along each axis, over its data set's total variance.
    pub fn explained_variance_ratio(&self) -> ArrayView2<'_, f64> {
        self.ratios.rows()
    }

    /// False for each data set that failed under [`BatchOptions::tolerant`].
    pub fn ok(&self) -> &[bool] {
        &self.ok
    }

    /// How many of each data set's components can be told from rounding.
    pub fn rank(&self) -> Array1<usize> {
        let count = self.deviations.rows().ncols() - 1;
        self.deviations
            .rows()
            .map_axis(Axis(1), |all| all.iter().take(count).filter(|&&d| d > 0.0).count())
    }

    /// The fit of one data set as a model of its own. A fit that failed is an error.
    pub fn member(&self, index: usize) -> Result<Pca<'static>> {
        let mut pca = self.single(index)?;
        pca.widen()?;
        Ok(pca)
    }

    /// The same fits, with each axis pointing toward its counterpart in `reference` or, without one,
    /// in the previous fit that did not fail.
    pub fn align(&self, reference: Option<ArrayView3<f64>>) -> Result<Self> {
        let shape = self.components().dim();
        let spread = reference.as_ref().and_then(|reference| reference.broadcast(shape));
        require!(
            spread.is_some() == reference.is_some(),
            "reference does not broadcast to {shape:?}"
        );
        let toward = spread
            .map(|spread| move |i: usize| MatrixView::from(spread.index_axis_move(Axis(0), i)));
        let axes = parallel::run(0.0, |cx| {
            self.aligned_axes::<f64>(cx, toward.as_ref().map(|toward| toward as _))
        })?;
        Ok(Self { axes: PerSet::new(axes, shape.1), ..self.clone() })
    }

    fn map<T: Element>(&self, sets: &[ArrayView2<T>], method: Method) -> Result<Array2<T>> {
        let get = |index: usize| sets[index].into();
        let sets = DataSets::ragged(sets.len(), &get, None)?;
        parallel::run(self.work(sets), |cx| self.apply(cx, sets, None, method))
    }

    /// The scores of each data set's rows under its own fit, one data set below another.
    pub fn transform<T: Element>(&self, sets: &[ArrayView2<T>]) -> Result<Array2<T>> {
        self.map(sets, Method::Transform)
    }

    /// The rows that have each data set's scores, one data set below another.
    pub fn inverse_transform<T: Element>(&self, scores: &[ArrayView2<T>]) -> Result<Array2<T>> {
        self.map(scores, Method::Inverse)
    }

    /// The Mahalanobis distance of each row under the covariance of its data set's fit, with `ridge`
    /// added to the diagonal. A singular covariance is an error.
    pub fn mahalanobis<T: Element>(&self, sets: &[ArrayView2<T>], ridge: f64) -> Result<Array1<T>> {
        self.map(sets, Method::Distance { ridge, squared: false }).map(only_column)
    }
}

impl PcaBatch<'_> {
    /// The fit of one data set, in the precision of the batch.
    pub(crate) fn single(&self, index: usize) -> Result<Pca<'static>> {
        let mut fit = SetFit::new(self)?;
        require!(index < self.axes.len(), "the batch has no data set {index}");
        require!(
            fit.load(self, index)?,
            "The fit of data set {index} failed: it has a value that is not finite, or too few rows."
        );
        fit.load_deviations(self, index)?;
        fit.to_pca(self, index)
    }
}
