//! A PCA whose loadings are rotated, with scores of unit variance.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::pca::{Pca, PcaOptions};
use super::rotation::{Rotated, Rotation, rotated};
use super::traits::Fit;
use super::{Element, if_converged, run_fit, run_map};
use crate::error::{Result, require};
use crate::kernels::product;
use crate::maps::LinearMap;
use crate::parallel::Ctx;
use crate::sources::Source;
use crate::state::Field;

/// A fitted PCA with rotated loadings.
#[derive(Debug, Clone)]
pub struct RotatedPca {
    pub(crate) pca: Pca<'static>,
    pub(crate) turned: Rotated,
    /// From standardized rows to scores.
    pub(crate) weights: Array2<f64>,
}

impl RotatedPca {
    pub(crate) fn solve(
        cx: &Ctx,
        source: &dyn Source,
        options: &PcaOptions,
        rotation: Rotation,
        normalize: bool,
    ) -> Result<Self> {
        let pca = Pca::solve(cx, source, options)?;
        let (standardizer, count, rank) =
            (pca.standardizer(), pca.deviations.along.len(), pca.rank());
        require!(
            rank == count,
            "the data has rank {rank}, so {count} components are too many to rotate"
        );
        let loadings = pca.map(&standardizer).times(&pca.deviations.along).weighted_matrix()?;
        let turned = rotated(cx, loadings.t().into(), Some(rotation), normalize)?;
        let white = pca.map(&standardizer).times(&pca.deviations.inverses()).weighted_matrix()?;
        // The inverse of the rotation is `Φ·Tᵀ`.
        let weights =
            product(cx, turned.correlation.dot(&turned.rotation.t()).view(), white.view())?;
        Ok(Self { pca, turned, weights })
    }

    /// With `normalize`, every column counts equally in the rotation (Kaiser).
    pub fn fit<T: Element>(
        rows: ArrayView2<T>,
        options: &PcaOptions,
        rotation: Rotation,
        normalize: bool,
    ) -> Result<Self> {
        let mut found =
            run_fit(rows, |cx, rows| Self::solve(cx, rows, options, rotation, normalize))?;
        found.pca.widen()?;
        if_converged(found.turned.converged && found.pca.converged, found)
    }

    /// The PCA before the rotation.
    pub fn pca(&self) -> &Pca<'static> {
        &self.pca
    }

    /// With a column per component. Oblique ones are the pattern.
    pub fn loadings(&self) -> ArrayView2<'_, f64> {
        self.turned.loadings.view()
    }

    /// The correlations of the scores.
    pub fn factor_correlation(&self) -> ArrayView2<'_, f64> {
        self.turned.correlation.view()
    }

    /// The variance that each component explains.
    pub fn explained_variance(&self) -> Array1<f64> {
        &ArrayView1::from(&self.turned.shares) * self.pca.explained_variance().sum()
    }

    /// The scores of rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        let standardizer = self.pca.standardizer();
        run_map(rows, self.weights.len(), |cx, rows| {
            LinearMap::new(&standardizer, self.weights.view().into()).forward(cx, rows)
        })
    }

    /// The rows that have these scores.
    pub fn inverse_transform<T: Element>(&self, scores: ArrayView2<T>) -> Result<Array2<T>> {
        let standardizer = self.pca.standardizer();
        run_map(scores, self.weights.len(), |cx, scores| {
            LinearMap::new(&standardizer, self.loadings().t().into()).backward(cx, scores)
        })
    }
}
