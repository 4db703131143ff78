//! The public face of a batch.

use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis};

use super::{Batch, Maps, Members, Options, aligned, apply, member};
use crate::error::{Result, require};
use crate::kernels::MatrixView;
use crate::models::Element;
use crate::models::pca::Pca;
use crate::parallel;

/// The options of [`fit_batch_with`].
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub struct BatchOptions {
    /// Divide each member's columns by their standard deviations.
    pub scale: bool,
    /// Divide scores by their deviations.
    pub whiten: bool,
    /// Give a bad member NaN and go on, rather than fail.
    pub tolerant: bool,
}

/// The fits of [`fit_batch`], with the member first in every shape.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PcaBatch<T> {
    /// Each member's mean.
    pub mean: Array2<f64>,
    /// Each member's axes, in rows.
    pub components: Array3<T>,
    /// The variance along each axis.
    pub explained_variance: Array2<T>,
    /// Its share of the member's total.
    pub explained_variance_ratio: Array2<T>,
    /// As in [`Batch`].
    mean_low: Array2<f64>,
    scale: Array2<f64>,
    deviations: Array2<f64>,
    sizes: Vec<usize>,
    whiten: bool,
}

/// The first `count` principal components of each of many data sets.
pub fn fit_batch<T: Element>(sets: ArrayView3<T>, count: usize) -> Result<PcaBatch<T>> {
    let get = |index: usize| MatrixView::from(sets.index_axis_move(Axis(0), index));
    PcaBatch::fit(Members::checked(sets.dim().0, &get)?, count, BatchOptions::default())
}

/// The same for data sets that may differ in their number of rows.
pub fn fit_batch_with<T: Element>(
    sets: &[ArrayView2<T>],
    count: usize,
    options: BatchOptions,
) -> Result<PcaBatch<T>> {
    PcaBatch::fit(Members::checked(sets.len(), &|index| sets[index].into())?, count, options)
}

/// The same for members that are rows of one table. Row `b` of `indices` has those of member `b`, in
/// which −1 and the table's length are padding.
pub fn fit_batch_picked<T: Element>(
    table: ArrayView2<T>,
    indices: ArrayView2<i64>,
    count: usize,
    options: BatchOptions,
) -> Result<PcaBatch<T>> {
    let get = |index: usize| MatrixView::of_positions(indices).row_range(index..index + 1);
    let members = Members {
        count: indices.nrows(),
        columns: table.ncols(),
        rows: indices.len(),
        get: &get,
        table: Some(table.into()),
    };
    PcaBatch::fit(members, count, options)
}

/// The same for sliding windows: member `b` is the `window` rows from row `b·step`.
pub fn fit_rolling<T: Element>(
    table: ArrayView2<T>,
    (window, step): (usize, usize),
    count: usize,
    options: BatchOptions,
) -> Result<PcaBatch<T>> {
    let batch = parallel::run(f64::INFINITY, |cx| {
        Batch::fit_windows(cx, table.into(), (window, step), options.keeping(count))
    })?;
    let sizes = vec![window; batch.mean.nrows()];
    PcaBatch::new(batch, sizes, options.whiten)
}

impl BatchOptions {
    fn keeping(self, count: usize) -> Options {
        Options { count, scale: self.scale, tolerant: self.tolerant }
    }
}

impl<T: Element> PcaBatch<T> {
    fn fit(members: Members, count: usize, options: BatchOptions) -> Result<Self> {
        let batch =
            parallel::run(f64::INFINITY, |cx| Batch::fit(cx, members, options.keeping(count)))?;
        let size =
            |i: usize| batch.sizes.get((i, 0)).map_or(members.height(i), |&size| size as usize);
        let sizes = (0..members.count).map(size).collect();
        Self::new(batch, sizes, options.whiten)
    }

    fn new(batch: Batch<Array2<T>, Array2<f64>>, sizes: Vec<usize>, whiten: bool) -> Result<Self> {
        let shape = (sizes.len(), batch.variances.ncols(), batch.mean.ncols());
        Ok(Self {
            mean: batch.mean,
            components: batch.axes.into_shape_with_order(shape).expect("row-major"),
            explained_variance: batch.variances,
            explained_variance_ratio: batch.ratios,
            mean_low: batch.mean_low,
            scale: batch.scale,
            deviations: batch.deviations,
            sizes,
            whiten,
        })
    }

    fn check(&self, members: usize) -> Result<()> {
        let sizes = [self.sizes.len(), self.mean.nrows(), self.components.dim().0];
        require!(sizes == [members; 3], "there are {members} members, but the batch has {sizes:?}");
        Ok(())
    }

    /// One member as a fit of its own. One that failed is an error.
    pub fn member(&self, index: usize) -> Result<Pca> {
        self.check(self.sizes.len())?;
        require!(index < self.sizes.len(), "the batch has no member {index}");
        let [mean, low, scale] =
            [&self.mean, &self.mean_low, &self.scale].map(|all| all.row(index).to_vec());
        let axes = self.components.index_axis(Axis(0), index).to_owned();
        let pca = member(
            ([mean, low], scale),
            axes.into(),
            self.deviations.row(index),
            self.sizes[index],
        )?;
        Pca { whiten: self.whiten, ..pca }.published()
    }

    /// The same fits, with each axis turned toward its place in `reference` or, without one, in the
    /// previous member that did not fail.
    pub fn align(&self, reference: Option<ArrayView3<f64>>) -> Result<Self> {
        let (shape, all) = (self.components.dim(), self.components.view());
        require!(!all.is_empty(), "the batch has no components");
        let spread = reference.as_ref().and_then(|reference| reference.broadcast(shape));
        require!(
            spread.is_some() == reference.is_some(),
            "reference does not broadcast to {shape:?}"
        );
        let axes = |i: usize| MatrixView::from(all.index_axis_move(Axis(0), i));
        let toward = spread
            .map(|spread| move |i: usize| MatrixView::from(spread.index_axis_move(Axis(0), i)));
        let turned = parallel::run(0.0, |cx| {
            aligned::<T>(cx, shape.0, &axes, toward.as_ref().map(|toward| toward as _))
        })?;
        Ok(Self {
            components: turned.into_shape_with_order(shape).expect("row-major"),
            ..self.clone()
        })
    }

    fn apply(&self, sets: &[ArrayView2<T>], inverse: bool) -> Result<Array2<T>> {
        self.check(sets.len())?;
        let (get, axes) =
            (|i: usize| sets[i].into(), |i: usize| self.components.index_axis(Axis(0), i).into());
        let (mean, mean_low, scale) = (self.mean.view(), self.mean_low.view(), self.scale.view());
        let whiten = self.whiten.then(|| self.deviations.view());
        let maps = Maps { axes: &axes, mean, mean_low, scale, whiten, inverse };
        let members = Members::checked(sets.len(), &get)?;
        parallel::run(f64::INFINITY, |cx| apply(cx, members, maps, &|index| index))
    }

    /// The scores of each member's rows under its own fit, one member below another.
    pub fn transform(&self, sets: &[ArrayView2<T>]) -> Result<Array2<T>> {
        self.apply(sets, false)
    }

    /// The rows that have each member's scores, one member below another.
    pub fn inverse_transform(&self, scores: &[ArrayView2<T>]) -> Result<Array2<T>> {
        self.apply(scores, true)
    }
}
