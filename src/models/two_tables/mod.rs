//! Models of two tables with the same rows: partial least squares, principal component regression
//! and canonical correlation analysis.

mod canonical;
mod model;
mod pair;
mod regression;
mod summary;
mod table;
mod validation;

use std::ops::Deref;

use ndarray::{Array1, ArrayView1, ArrayView2};

pub use model::{Paired, Predictors, Targets};
pub use pair::Pair;
pub use validation::Folds;

use super::Element;
use super::traits::decomposition_work;
use crate::error::{Result, require};
use crate::kernels::MatrixView;
use crate::parallel::{self, Ctx};
use crate::sources::Dense;
use crate::state::{Field, model, options};
use regression::Components;
use table::Table;
use validation::Validation;

/// A model that is fitted to two tables with the same rows. It dereferences to [`Paired`].
///
/// ```
/// use pcakit::ndarray::array;
/// use pcakit::{FitPair, PlsOptions, PlsRegression};
///
/// let x = array![[0.0_f64, 1.0], [1.0, 0.0], [2.0, 2.0], [3.0, 5.0]];
/// let y = x.dot(&array![[2.0], [-1.0]]);
/// let pls = PlsRegression::fit(x.view(), y.view(), &PlsOptions::default())?;
/// assert!((pls.predict(array![[4.0_f64, 1.0]].view())?[[0, 0]] - 7.0).abs() < 1e-12);
/// # Ok::<(), pcakit::Error>(())
/// ```
pub trait FitPair: Field<'static> + Send {
    /// The options of a fit. Start from their `default()`, and set the fields that differ.
    type Options: for<'a> Field<'a> + Default + Sync;

    #[doc(hidden)]
    fn solve(cx: &Ctx, pair: Pair, options: &Self::Options) -> Result<Self>;

    /// About the multiply-adds of a fit to tables of this joint shape.
    #[doc(hidden)]
    fn work(shape: (usize, usize)) -> f64 {
        4.0 * decomposition_work(shape)
    }

    /// Fits the model. An error about an entry of `y` counts its column on from the last of `x`.
    fn fit<T: Element>(
        x: ArrayView2<T>,
        y: ArrayView2<T>,
        options: &Self::Options,
    ) -> Result<Self> {
        Pair::check_rows(x.nrows(), y.nrows())?;
        require!(x.ncols().min(y.ncols()) > 0, "each of the two tables needs a column");
        let (work, x) = (Self::work((x.nrows(), x.ncols() + y.ncols())), MatrixView::from(x));
        let y = MatrixView::from(y);
        parallel::run(work, |cx| {
            Pair::of(&Dense::from(x), y, |pair| Self::solve(cx, pair, options))
        })
    }
}

options! {
    /// The options of a [`PlsRegression`] or a [`PlsSvd`].
    pub struct PlsOptions {
        /// The number of components; 2 by default.
        pub count: usize = 2,
        /// Whether each column is divided by its standard deviation, as it is by default.
        pub scale: bool = true,
        /// Whether a regression is on principal components, and not on those of partial least squares.
        pub principal: bool = false,
    }
}

options! {
    /// The options of a [`Cca`].
    pub struct CcaOptions {
        /// The number of components; 2 by default.
        pub count: usize = 2,
        /// Whether each column is divided by its standard deviation, as it is by default.
        pub scale: bool = true,
        /// What is added to the diagonal of each table's covariance, after any scaling.
        pub ridge: f64 = 0.0,
    }
}

options! {
    /// The options of a [`RegressionCv`].
    pub struct RegressionCvOptions {
        /// The most components to try; 10 by default. The columns and the training rows cap it.
        pub most: usize = 10,
        /// Whether each column is divided by its standard deviation, as it is by default.
        pub scale: bool = true,
        /// The rows that are held out; 5 contiguous folds by default.
        pub folds: Folds = Folds::Contiguous(5),
        /// Whether to regress on principal components, and not on those of partial least squares.
        pub principal: bool = false,
    }
}

model! {
    /// A partial least squares regression, or a principal component regression.
    pub struct PlsRegression<'a> {
        paired: Paired<'a> = => Any;
        importances: Array1<f64> = vip_ [features];
    }
}

model! {
    /// The singular vectors of the cross-covariance of two tables.
    pub struct PlsSvd<'a> {
        paired: Paired<'a> = => Any;
        covariances: Array1<f64> = covariances_ [components];
    }
}

model! {
    /// A canonical correlation analysis.
    pub struct Cca<'a> {
        paired: Paired<'a> = => Any;
        correlations: Array1<f64> = correlations_ [components];
        /// Whether the rows are so few that the first correlation must be 1.
        forced: bool;
    }
    notes { forced: bool = |m| m.forced; }
}

model! {
    /// A regression on the count of components that has the least cross-validated error.
    pub struct RegressionCv<'a> {
        regression: PlsRegression<'a> = => Any;
        errors: Array1<f64> = cv_rmse_;
    }
}

/// Gives each model its `Deref`, and an accessor for its own vector.
macro_rules! extends {
    ($($(#[$doc:meta])* $Model:ident . $vector:ident, $base:ident: $Base:ident;)*) => {$(
        impl<'a> Deref for $Model<'a> {
            type Target = $Base<'a>;

            fn deref(&self) -> &$Base<'a> {
                &self.$base
            }
        }

        impl $Model<'_> {
            $(#[$doc])*
            pub fn $vector(&self) -> ArrayView1<'_, f64> {
                self.$vector.view()
            }
        }
    )*};
}

extends! {
    /// Each column's variable importance in projection. The mean of their squares is 1.
    PlsRegression.importances, paired: Paired;
    /// The covariance of each pair of scores, largest first.
    PlsSvd.covariances, paired: Paired;
    /// The canonical correlations, largest first.
    Cca.correlations, paired: Paired;
    /// The root mean squared held-out error with 0, 1, … components, pooled over rows and targets.
    RegressionCv.errors, regression: PlsRegression;
}

impl PlsRegression<'static> {
    fn of(
        cx: &Ctx,
        x: &Table,
        y: &Table,
        count: usize,
        scale: bool,
        principal: bool,
    ) -> Result<Self> {
        let components = Components::of(cx, x, y, count, principal)?;
        let importances = components.importances();
        Ok(Self { paired: components.into_model(cx, x, y, count, scale)?, importances })
    }
}

impl FitPair for PlsRegression<'static> {
    type Options = PlsOptions;

    fn solve(
        cx: &Ctx,
        pair: Pair,
        &PlsOptions { count, scale, principal }: &PlsOptions,
    ) -> Result<Self> {
        pair.check_count(count, &[pair.x])?;
        pair.solve(cx, scale, pair.is_tall(count), &|x, y| {
            Self::of(cx, x, y, count, scale, principal)
        })
    }
}

impl FitPair for PlsSvd<'static> {
    type Options = PlsOptions;

    fn solve(cx: &Ctx, pair: Pair, options: &PlsOptions) -> Result<Self> {
        let &PlsOptions { count, scale, principal } = options;
        crate::error::require!(!principal, "the option `principal` applies only to a regression");
        pair.check_count(count, &[pair.x, pair.y])?;
        let job = |x: &Table, y: &Table| canonical::by_covariance(cx, x, y, count, scale);
        let (paired, covariances) =
            pair.solve(cx, scale, pair.is_tall(pair.y.shape().1 / 16), &job)?;
        Ok(Self { paired, covariances })
    }
}

impl FitPair for Cca<'static> {
    type Options = CcaOptions;

    fn solve(
        cx: &Ctx,
        pair: Pair,
        &CcaOptions { count, scale, ridge }: &CcaOptions,
    ) -> Result<Self> {
        pair.check_count(count, &[pair.x, pair.y])?;
        require!(
            ridge.is_finite() && ridge >= 0.0,
            "ridge must be finite and at least 0, not {ridge}"
        );
        let job = |x: &Table, y: &Table| canonical::by_correlation(cx, x, y, count, (scale, ridge));
        // Without a ridge the variates do not depend on units, so columns are always standardized.
        let (paired, correlations, forced) =
            pair.solve(cx, scale || ridge == 0.0, pair.is_tall(usize::MAX), &job)?;
        Ok(Self { paired, correlations, forced })
    }
}

impl FitPair for RegressionCv<'static> {
    type Options = RegressionCvOptions;

    fn solve(cx: &Ctx, pair: Pair, options: &RegressionCvOptions) -> Result<Self> {
        let &RegressionCvOptions { most: count, scale, ref folds, principal } = options;
        let (errors, regression) = Validation { pair, folds, count, scale, principal }
            .run(cx, |best, x, y| PlsRegression::of(cx, x, y, best, scale, principal))?;
        Ok(Self { regression, errors })
    }

    fn work(_: (usize, usize)) -> f64 {
        f64::INFINITY
    }
}
