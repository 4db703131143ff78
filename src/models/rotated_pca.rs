//! A PCA whose loadings are rotated, with scores of unit variance.

use ndarray::{Array2, ArrayView1, ArrayView2};

use super::pca::{Deviations, Pca, PcaOptions, Scaling};
use super::projection::Projection;
use super::rotation::{Rotation, correlation_root, rotated};
use super::traits::{Fit, FitWeighted, Model, Monitor, Scores, Statistic};
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView, product};
use crate::maps::{LinearMap, Ranged, Standardizer};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::{Dense, Source};
use crate::spectrum::{Count, svd};
use crate::state::{Matrix, Mean, Scale, model, options};

options! {
    /// The options of a [`RotatedPca`].
    pub struct RotatedPcaOptions {
        /// How many components to rotate; 2 by default.
        pub count: Count = Count::Fixed(2),
        /// What to divide the columns by.
        pub scale: Scaling = Scaling::None,
        /// The criterion of simple structure; varimax by default.
        pub rotation: Rotation = Rotation::Varimax,
        /// Let every column count equally in the rotation (Kaiser); true by default.
        pub normalize: bool = true,
    }
}

model! {
    /// A fitted PCA with rotated loadings.
    pub struct RotatedPca<'a> {
        /// The map from standardized rows to scores.
        weights: Matrix<'a> = components_ [components, features] => Transform;
        /// The map from scores to standardized rows.
        loadings: Matrix<'a> = loadings_ [features, components] => Inverse | Monitor;
        mean: Mean = mean_ + _mean + _mean_low [features] => Any;
        scale: Scale = scale_ [features] => Any;
        correlation: Array2<f64> = factor_correlation_ => Monitor;
        variances: Vec<f64> = explained_variance_;
        ratios: Vec<f64> = explained_variance_ratio_;
        rows: usize = n_samples_;
        /// The sum of the weights, if the rows had any.
        weight: Option<f64> = _total_weight;
        precision: Precision = _single => Monitor;
        /// Whether the search for the components met its tolerance, and whether the rotation did.
        settled: bool;
        rotation_settled: bool;
    }
    derived {
        n_components_: usize = |m| m.weights.rows();
        converged_: bool = |m| m.settled && m.rotation_settled;
    }
    notes {
        settled: bool = |m| m.settled;
        rotation_settled: bool = |m| m.rotation_settled;
        in_range: bool = |m| m.variances.iter().all(|variance| m.precision.holds(variance.abs()));
    }
}

impl Fit for RotatedPca<'static> {
    type Options = RotatedPcaOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &RotatedPcaOptions) -> Result<Self> {
        let unrotated =
            PcaOptions { scale: options.scale.clone(), ..PcaOptions::of(options.count, false) };
        let pca = Pca::solve(cx, source, &unrotated)?;
        let (standardizer, along, rank) = (pca.standardizer(), &pca.deviations.along, pca.rank());
        require!(
            rank == along.len(),
            "the data has rank {rank}, so {} components are too many to rotate",
            along.len()
        );
        let loadings = pca.map(&standardizer).times(along).weighted_matrix()?;
        let found = rotated(cx, loadings.t().into(), Some(options.rotation), options.normalize)?;
        let white = pca.map(&standardizer).times(&pca.deviations.inverses()).weighted_matrix()?;
        // The inverse of the rotation `T` is `Φ·Tᵀ`.
        let weights = product(cx, found.correlation.dot(&found.rotation.t()).view(), white.view())?;
        let parts = |whole: f64| found.fractions.iter().map(|fraction| fraction * whole).collect();
        Ok(Self {
            variances: parts(pca.explained_variance().sum()),
            ratios: parts(pca.ratios.iter().sum()),
            weights: weights.into(),
            loadings: found.loadings.into(),
            mean: pca.mean,
            scale: pca.scale,
            correlation: found.correlation,
            rows: pca.rows,
            weight: source.weights().map(|_| pca.weight),
            precision: pca.precision,
            settled: pca.converged,
            rotation_settled: found.converged,
        })
    }

    fn work(_: (usize, usize), _: &RotatedPcaOptions) -> f64 {
        f64::INFINITY
    }

    fn converged(&self) -> bool {
        self.settled && self.rotation_settled
    }
}

impl FitWeighted for RotatedPca<'static> {}

impl Model for RotatedPca<'_> {
    fn size(&self) -> usize {
        self.weights.size().max(self.loadings.size())
    }
}

impl Scores for RotatedPca<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        LinearMap::new(&self.standardizer(), self.weights.entries()).forward(cx, rows)
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        LinearMap::new(&self.standardizer(), self.loadings.entries().t()).backward(cx, scores)
    }

    fn affine(&self, _: &Ctx) -> Result<Projection> {
        Projection::of(LinearMap::new(&self.standardizer(), self.weights.entries()))
    }
}

/// A rotation changes neither statistic.
impl Monitor for RotatedPca<'_> {
    fn statistic_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        self.unrotated(cx)?.statistic_of(cx, rows, which)
    }

    fn contributions_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        self.unrotated(cx)?.contributions_of(cx, rows, which)
    }
}

impl RotatedPca<'_> {
    fn standardizer(&self) -> Standardizer {
        Standardizer::fitted(self.mean.clone(), self.scale.as_deref())
    }

    /// The principal axes of the covariance `L·Φ·Lᵀ` that the loadings explain.
    fn unrotated(&self, cx: &Ctx) -> Result<Pca<'static>> {
        let mut factor = self.loadings.entries().t().to_array()?;
        if let Some(root) = correlation_root(cx, &self.correlation, factor.nrows())? {
            factor = product(cx, root.view(), factor.view())?;
        }
        let found = svd(cx, &Dense::from(MatrixView::from(factor.view())), Count::All)?;
        let null = found.values.iter().map(|&value| value == 0.0).collect();
        Ok(Pca {
            axes: found.right.into(),
            mean: self.mean.clone(),
            scale: self.scale.clone(),
            deviations: Deviations { along: found.values, null, ..Deviations::default() },
            precision: self.precision,
            ..Pca::default()
        })
    }

    /// The loadings, with a column per component. Oblique loadings are the pattern.
    pub fn loadings(&self) -> ArrayView2<'_, f64> {
        self.loadings.view()
    }

    /// The correlations of the scores.
    pub fn factor_correlation(&self) -> ArrayView2<'_, f64> {
        self.correlation.view()
    }

    /// The variance that each component explains.
    pub fn explained_variance(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.variances)
    }
}
