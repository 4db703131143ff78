//! What a model can do. Consumers ask for one of these traits, and never for a type of model.
//!
//! Each trait has hidden methods on any source of rows, which a model implements, and public methods
//! on arrays, which it gets in return.

use ndarray::{Array1, Array2, ArrayView2};

use super::projection::Projection;
use super::{Element, only_column, run_map};
use crate::error::{Error, Result};
use crate::kernels::{Floats, MatrixView};
use crate::maps::Ranged;
use crate::parallel::{self, Ctx};
use crate::sources::{Dense, Source};
use crate::state::{Field, choices};

/// About the multiply-adds of a full decomposition of a table of this shape.
pub(crate) fn decomposition_work((rows, columns): (usize, usize)) -> f64 {
    // A wide table is read once more for its means, and again for its axes.
    let passes = if rows < columns { 2 * rows + 56 } else { 3 * columns / 5 + 24 };
    rows as f64 * columns as f64 * passes as f64 + 4.0 * (rows.min(columns) as f64).powi(3)
}

/// [`decomposition_work`] where a square matrix of this `order` is factorised too.
pub(crate) fn work_with_square(shape: (usize, usize), order: usize) -> f64 {
    decomposition_work(shape) + 4.0 * (order as f64).powi(3)
}

/// The factor on [`Model::size`] of a model with `count` components that takes missing values. An
/// incomplete row costs up to `count` complete ones, and a job of many must heed Ctrl-C.
pub(crate) fn allowance_for_missing(count: usize) -> usize {
    (count / 32).max(1)
}

/// A model that is fitted to rows.
pub trait Fit: Field<'static> + Send {
    /// The options of a fit. Start from their `default()`, and set the fields that differ.
    type Options: for<'a> Field<'a> + Default + Sync;

    #[doc(hidden)]
    fn solve(cx: &Ctx, rows: &dyn Source, options: &Self::Options) -> Result<Self>;

    /// About the multiply-adds of a fit. A brief fit runs on the calling thread.
    #[doc(hidden)]
    fn work(shape: (usize, usize), _options: &Self::Options) -> f64 {
        decomposition_work(shape)
    }

    /// Whether every iteration of the fit met its tolerance. A fit that ran out of steps still
    /// returns its model.
    fn converged(&self) -> bool;

    /// Fits the model to rows.
    fn fit<T: Element>(rows: ArrayView2<T>, options: &Self::Options) -> Result<Self> {
        fit_dense(MatrixView::from(rows).into(), options)
    }
}

/// A model whose fit takes a weight for each row.
pub trait FitWeighted: Fit {
    /// Fits the model to weighted rows. A weight of 2 counts a row twice.
    fn fit_weighted<T: Element>(
        rows: ArrayView2<T>,
        weights: &[f64],
        options: &Self::Options,
    ) -> Result<Self> {
        fit_dense(Dense { weights: Some(weights), ..MatrixView::from(rows).into() }, options)
    }
}

fn fit_dense<M: Fit>(rows: Dense, options: &M::Options) -> Result<M> {
    let shape = (rows.entries.rows(), rows.entries.columns());
    let mut model = parallel::run(M::work(shape, options), |cx| M::solve(cx, &rows, options))?;
    model.widen()?;
    Ok(model)
}

/// A fitted model that is applied to rows.
pub trait Model: Send + Sync {
    /// About the multiply-adds for one row. A brief call runs on the calling thread.
    #[doc(hidden)]
    fn size(&self) -> usize;
}

/// A model that gives each row scores.
pub trait Scores: Model {
    #[doc(hidden)]
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats>;

    #[doc(hidden)]
    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats>;

    #[doc(hidden)]
    fn affine(&self, _cx: &Ctx) -> Result<Projection> {
        Err(Error::Invalid("This model's transform is not affine, so it has no projection.".into()))
    }

    /// The scores of rows, in the rows' type.
    fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>>
    where
        Self: Sized,
    {
        run_map(rows, self.size(), |cx, rows| self.scores_of(cx, rows))
    }

    /// The rows that have these scores.
    fn inverse_transform<T: Element>(&self, scores: ArrayView2<T>) -> Result<Array2<T>>
    where
        Self: Sized,
    {
        run_map(scores, self.size(), |cx, scores| self.rows_of(cx, scores))
    }

    /// A snapshot of `transform` for complete rows, where that is an affine map.
    fn projection(&self) -> Result<Projection> {
        parallel::run(self.size() as f64, |cx| self.affine(cx))
    }
}

/// A model that is a probability distribution of rows.
pub trait Density: Model {
    /// Each row's log density, as a matrix of one column.
    #[doc(hidden)]
    fn log_density_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats>;

    /// Each row's log density.
    fn log_density<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>>
    where
        Self: Sized,
    {
        run_map(rows, 2 * self.size(), |cx, rows| self.log_density_of(cx, rows)).map(only_column)
    }
}

/// A model that has a covariance matrix.
pub trait Covariance: Model {
    /// The number of columns.
    #[doc(hidden)]
    fn order(&self) -> usize;

    #[doc(hidden)]
    fn covariance_of(&self, cx: &Ctx) -> Result<Ranged>;

    #[doc(hidden)]
    fn precision_of(&self, cx: &Ctx) -> Result<Ranged>;

    /// The covariance, in the input's units.
    fn covariance(&self) -> Result<Array2<f64>> {
        parallel::run(f64::INFINITY, |cx| self.covariance_of(cx))?.values.into_array()
    }

    /// The inverse of the covariance. A singular covariance is an error.
    fn precision(&self) -> Result<Array2<f64>> {
        parallel::run(f64::INFINITY, |cx| self.precision_of(cx))?.values.into_array()
    }
}

choices! {
    /// A measure of how far a row lies from a model.
    pub enum Statistic {
        /// Hotelling's T², the squared distance within the components, in their standard deviations.
        #[default]
        T2 = "t2",
        /// The squared prediction error, which is the squared distance from the components.
        Spe = "spe",
    }
}

/// A model that measures how far a row lies along its components (Hotelling's T²), and how far
/// from them (the squared prediction error).
pub trait Monitor: Model {
    /// Each row's statistic, as a matrix of one column.
    #[doc(hidden)]
    fn statistic_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged>;

    /// Each entry's part of its row's statistic.
    #[doc(hidden)]
    fn contributions_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged>;

    /// Each row's statistic.
    fn statistic<T: Element>(&self, rows: ArrayView2<T>, which: Statistic) -> Result<Array1<T>>
    where
        Self: Sized,
    {
        run_map(rows, 2 * self.size(), |cx, rows| Ok(self.statistic_of(cx, rows, which)?.values))
            .map(only_column)
    }

    /// Each entry's part of its row's statistic.
    fn contributions<T: Element>(&self, rows: ArrayView2<T>, which: Statistic) -> Result<Array2<T>>
    where
        Self: Sized,
    {
        run_map(rows, 2 * self.size(), |cx, rows| {
            Ok(self.contributions_of(cx, rows, which)?.values)
        })
    }
}
