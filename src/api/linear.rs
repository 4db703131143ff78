//! The models that stand directly on a spectrum.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::{Element, if_converged, narrowed, project, run};
use crate::error::{Result, require};
use crate::models::gaussian::{self, Shrinkage};
use crate::models::pca;
use crate::models::whiten::{self, Whitening};
use crate::moments::Standardizer;
use crate::sources::Dense;
use crate::spectrum::{Count, Request};

/// A fitted principal component analysis.
#[derive(Debug, Clone)]
pub struct Pca(pca::Pca);

impl Pca {
    /// Fits centred rows.
    pub fn fit<T: Element>(rows: ArrayView2<T>, count: Count) -> Result<Self> {
        Self::solve(rows, Request::centred(count))
    }

    /// Fits rows that are centred and divided by each column's standard deviation.
    pub fn fit_scaled<T: Element>(rows: ArrayView2<T>, count: Count) -> Result<Self> {
        Self::solve(rows, Request { scale: true, ..Request::centred(count) })
    }

    fn solve<T: Element>(rows: ArrayView2<T>, request: Request) -> Result<Self> {
        let mut fitted = run(rows, |cx, cells| pca::Pca::fit(cx, &Dense::from(cells), &request))?;
        fitted.axes = fitted.axes.into_array::<f64>()?.into();
        if_converged(fitted.converged, Self(fitted))
    }

    /// The mean row.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.0.mean[0])
    }

    /// Orthonormal axes in rows, each with its largest entry positive.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        let none = || ArrayView2::from_shape((0, self.mean().len()), &[]).expect("no cells");
        self.0.axes.cells().view().unwrap_or_else(none)
    }

    /// The variance along each axis, with divisor n − 1.
    pub fn explained_variance(&self) -> Array1<f64> {
        self.0.deviations.iter().map(|deviation| deviation * deviation).collect()
    }

    /// Each axis's share of the total variance.
    pub fn explained_variance_ratio(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.0.ratios)
    }

    /// The scores of rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        project(rows, &self.0.standardizer(), self.0.axes.cells(), None)
    }

    /// The rows that have these scores.
    pub fn inverse_transform<T: Element>(&self, scores: ArrayView2<T>) -> Result<Array2<T>> {
        let axes = &self.components() / &Array1::from(self.0.standardizer().inverse_scale);
        project(
            scores,
            &Standardizer::identity(axes.nrows()),
            axes.t().into(),
            Some(&self.0.mean[0]),
        )
    }
}

/// A fitted map to uncorrelated columns of unit variance. Null directions map to zero.
#[derive(Debug, Clone)]
pub struct Whitener {
    standardizer: Standardizer,
    matrix: Array2<f64>,
}

impl Whitener {
    /// `ridge` is added to every variance.
    pub fn fit<T: Element>(rows: ArrayView2<T>, method: Whitening, ridge: f64) -> Result<Self> {
        require!((0.0..f64::INFINITY).contains(&ridge), "ridge must be at least 0, not {ridge}");
        run(rows, |cx, cells| {
            let mut fitted =
                whiten::Whitener::fit(cx, &Dense::from(cells), method, Count::All, ridge)?;
            let standardizer = fitted.pca.standardizer();
            let matrix = match (method, fitted.triangles.take()) {
                (_, Some([triangle, _])) => triangle,
                (Whitening::Zca | Whitening::ZcaCor, _) => fitted.symmetric(cx, 0)?,
                _ => {
                    fitted.pca.axes.into_array::<f64>()?
                        * ArrayView1::from(&fitted.gains[0]).insert_axis(Axis(1))
                }
            };
            Ok(Self { standardizer, matrix })
        })
    }

    /// Whitens rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        project(rows, &self.standardizer, self.matrix.view().into(), None)
    }
}

/// A fitted multivariate Gaussian.
#[derive(Debug, Clone)]
pub struct Gaussian(gaussian::Gaussian);

impl Gaussian {
    /// Estimates the mean and the covariance, with divisor n − 1.
    pub fn fit<T: Element>(rows: ArrayView2<T>, shrinkage: Shrinkage) -> Result<Self> {
        run(rows, |cx, cells| gaussian::Gaussian::fit(cx, cells.into(), 1.0, shrinkage)).map(Self)
    }

    /// The mean row.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.0.mean[0])
    }

    /// Each row's distance from the mean, in deviations.
    pub fn mahalanobis<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        Ok(narrowed(run(rows, |cx, cells| self.0.squared_distances(cx, cells))?.mapv(f64::sqrt)))
    }

    /// Each row's log density.
    pub fn log_density<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        Ok(narrowed(
            self.0.log_peak() - 0.5 * run(rows, |cx, cells| self.0.squared_distances(cx, cells))?,
        ))
    }
}
