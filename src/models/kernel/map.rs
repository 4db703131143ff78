//! A kernel's eigenpairs, the map from kernel values to scores, and the map back to rows.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::direct;
use super::function::Evaluator;
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView, product};
use crate::maps::{LinearMap, Standardizer, inverse_or_zero};
use crate::memory::{copy, tabulate, zeros};
use crate::parallel::{Ctx, steps};
use crate::real::Precision;
use crate::solvers::solve_symmetric;
use crate::sources::{Rows, Side, Source, map_dense};

/// The most kernel values that are asked for at once.
const BLOCK_ENTRIES: usize = 1 << 22;

/// Which eigenpairs to find, and how.
#[derive(Clone, Copy)]
pub(crate) struct EigenRequest {
    /// `None` keeps every component with a positive eigenvalue.
    pub count: Option<usize>,
    /// Rule out the Lanczos solver.
    pub direct: bool,
    /// Continue the Lanczos solver until only rounding error is left.
    pub to_rounding: bool,
    /// The precision of the data.
    pub precision: Precision,
}

/// A kernel's eigenpairs, and the map to scores that they give.
#[derive(Debug, Clone)]
pub(crate) struct Eigenmap {
    /// The eigenvalues, largest first, with zeros for those that are null or negative.
    pub values: Vec<f64>,
    /// The square roots of the eigenvalues, which stay in range whenever the data does.
    pub roots: Vec<f64>,
    /// Unit eigenvectors, in columns.
    pub vectors: Array2<f64>,
    pub map: KernelMap,
    /// The mean of the whole kernel matrix, less its constant, if the fit formed it.
    pub kernel_mean: Option<f64>,
    /// The sum of all eigenvalues, kept or not.
    pub total: f64,
    /// The kernel was seen to have a negative eigenvalue.
    pub indefinite: bool,
    pub converged: bool,
}

/// How a row gets its scores.
#[derive(Debug, Clone)]
pub(crate) enum KernelMap {
    /// `k·coefficients − offsets`, with `k` its kernel values against the basis: all training rows, or
    /// the landmarks.
    Dual { coefficients: Array2<f64>, offsets: Array1<f64> },
    /// `axes·(row − mean)`, for the linear kernel.
    Primal { mean: [Vec<f64>; 2], axes: Array2<f64> },
}

/// The kernel between a range of some rows and the basis, up to terms that centring removes.
pub(crate) type Against<'a> = &'a (dyn Fn(Range<usize>) -> Result<Array2<f64>> + Sync);

/// Some rows, and the means of computing their kernel values against the basis.
#[derive(Clone, Copy)]
pub(crate) enum KernelRows<'a> {
    Own {
        rows: &'a dyn Source,
        evaluator: &'a Evaluator,
        basis: MatrixView<'a>,
    },
    /// The rows of a kernel that the caller computes.
    Given {
        rows: &'a dyn Source,
        values: Against<'a>,
    },
}

impl<'a> KernelRows<'a> {
    pub fn rows(self) -> &'a dyn Source {
        match self {
            Self::Own { rows, .. } | Self::Given { rows, .. } => rows,
        }
    }

    /// The kernel values, less [`Self::constant`], times `coefficients`.
    pub fn times(self, cx: &Ctx, coefficients: ArrayView2<f64>) -> Result<Array2<f64>> {
        match self {
            Self::Own { rows, evaluator, basis } => {
                if let Some(Rows::Dense(entries)) = rows.in_memory()
                    && let Some(found) =
                        direct::times(cx, evaluator, [entries, basis], coefficients)?
                {
                    return Ok(found);
                }
                let basis = evaluator.points(cx, basis)?;
                map_dense(cx, rows, |entries| {
                    Ok(evaluator.times(cx, entries, &basis, coefficients.into())?.into())
                })?
                .into_array()
            }
            Self::Given { rows, values } => {
                let mut out = zeros(rows.shape().0, coefficients.ncols())?;
                for part in
                    steps(0..out.nrows(), (BLOCK_ENTRIES / coefficients.nrows().max(1)).max(1))
                {
                    let values = values(part.clone())?;
                    require!(
                        values.dim() == (part.len(), coefficients.nrows()),
                        "the kernel has the wrong shape"
                    );
                    out.slice_mut(s![part, ..]).assign(&product(cx, values.view(), coefficients)?);
                }
                Ok(out)
            }
        }
    }

    fn constant(self) -> f64 {
        match self {
            Self::Own { evaluator, .. } => evaluator.kernel.constant(),
            Self::Given { .. } => 0.0,
        }
    }
}

/// Eigenvalues up to this fraction of the largest are lost in the rounding of a kernel's entries.
pub(super) fn null_fraction(known: Precision) -> f64 {
    known.pick(2e-7, 1e-12)
}

/// Zeroes the values up to `noise`, and says how many to keep.
pub(super) fn clear_null(values: &mut [f64], noise: f64, count: Option<usize>) -> usize {
    values.iter_mut().filter(|value| **value <= noise).for_each(|value| *value = 0.0);
    count.unwrap_or(values.partition_point(|&value| value > 0.0)).min(values.len())
}

pub(super) fn inverse_roots(values: &[f64]) -> Array1<f64> {
    values.iter().map(|&value| if value > 0.0 { value.sqrt().recip() } else { 0.0 }).collect()
}

/// Whether the `lowest` eigenvalue is negative beyond the fraction of the `top` one that scikit-learn
/// puts down to rounding.
pub(super) fn is_indefinite(lowest: f64, top: f64, known: Precision) -> bool {
    lowest < -known.pick(5e-3, 1e-5) * top
}

/// Where a component's map comes from.
pub(crate) enum Origin {
    /// The map of a fitted component, times a factor.
    Fitted(usize, f64),
    /// Any vector over the training rows, and the root of its eigenvalue.
    Vector(Array1<f64>, f64),
}

impl KernelMap {
    fn len(&self) -> usize {
        match self {
            Self::Dual { offsets, .. } => offsets.len(),
            Self::Primal { axes, .. } => axes.nrows(),
        }
    }

    /// The map of other components. Only a new vector makes it read the `training` rows.
    pub fn rearranged(&self, cx: &Ctx, origins: &[Origin], training: KernelRows) -> Result<Self> {
        let (count, rows) = (origins.len(), training.rows().shape().0);
        let fitted = |i: usize| match origins[i] {
            Origin::Fitted(at, factor) => Some((at, factor)).filter(|_| at < self.len()),
            Origin::Vector(..) => None,
        };
        let new = origins.iter().any(|origin| matches!(origin, Origin::Vector(..)));
        let mut duals = zeros(if new { rows } else { 0 }, count)?;
        for (mut dual, origin) in duals.columns_mut().into_iter().zip(origins) {
            if let Origin::Vector(vector, root) = origin {
                require!(
                    vector.len() == rows,
                    "eigenvectors_ has {} rows, but X_fit_ has {rows}",
                    vector.len()
                );
                dual.assign(&((vector - vector.mean().unwrap_or(0.0)) * inverse_or_zero(*root)));
            }
        }
        Ok(match self {
            Self::Dual { coefficients, offsets } => {
                let kept = |i: usize, of: ArrayView1<f64>| {
                    fitted(i).map_or(0.0, |(at, factor)| of[at] * factor)
                };
                let mut coefficients =
                    tabulate((coefficients.nrows(), count), |(j, i)| kept(i, coefficients.row(j)))?;
                let mut offsets = Array1::from_shape_fn(count, |i| kept(i, offsets.view()));
                if new {
                    require!(
                        coefficients.nrows() == rows,
                        "X_fit_ does not hold the training rows"
                    );
                    offsets += &(training.times(cx, duals.view())?.sum_axis(Axis(0)) / rows as f64);
                    coefficients += &duals;
                }
                Self::Dual { coefficients, offsets }
            }
            Self::Primal { mean, axes } => {
                let kept = |(i, j): (usize, usize)| {
                    fitted(i).map_or(0.0, |(at, factor)| axes[[at, j]] * factor)
                };
                let mut axes = tabulate((count, axes.ncols()), kept)?;
                if new {
                    require!(
                        axes.ncols() == training.rows().shape().1,
                        "X_fit_ does not hold the training rows"
                    );
                    let standardizer = Standardizer::fitted(mean.clone(), None);
                    let centred = training.rows().operator(cx, &standardizer, Side::Rows)?;
                    axes += &centred
                        .back_project(cx, Precision::Double, copy(duals.t())?.view())?
                        .into_array::<f64>()?;
                }
                Self::Primal { mean: mean.clone(), axes }
            }
        })
    }

    /// The scores of rows, in their precision.
    pub fn transform(&self, cx: &Ctx, rows: KernelRows) -> Result<Floats> {
        match self {
            Self::Dual { coefficients, offsets } => {
                Floats::from(rows.times(cx, coefficients.view())? - offsets)
                    .into_precision(rows.rows().precision())
            }
            Self::Primal { mean, axes } => {
                LinearMap::new(&Standardizer::fitted(mean.clone(), None), axes.view().into())
                    .forward(cx, rows.rows())
            }
        }
    }
}

impl Eigenmap {
    pub fn rank(&self) -> usize {
        self.roots.iter().filter(|&&root| root > 0.0).count()
    }

    /// Drops the components whose eigenvalue is zero.
    pub fn without_null(mut self) -> Result<Self> {
        let kept = self.rank();
        self.values.truncate(kept);
        self.roots.truncate(kept);
        let leading = |matrix: &Array2<f64>| copy(matrix.slice(s![.., ..kept]));
        let map = match self.map {
            KernelMap::Dual { coefficients, offsets } => KernelMap::Dual {
                coefficients: leading(&coefficients)?,
                offsets: offsets.slice(s![..kept]).to_owned(),
            },
            KernelMap::Primal { mean, axes } => {
                KernelMap::Primal { mean, axes: copy(axes.slice(s![..kept, ..]))? }
            }
        };
        Ok(Self { vectors: leading(&self.vectors)?, map, ..self })
    }
}

/// The scores of the training rows, in the precision of their eigenvectors.
pub(crate) fn training_scores(vectors: MatrixView, roots: &[f64]) -> Result<Floats> {
    require!(vectors.columns() == roots.len(), "the model's arrays do not fit each other");
    Floats::from(vectors.to_array()? * ArrayView1::from(roots)).into_precision(vectors.precision())
}

/// The pre-image map from scores to rows: kernel ridge regression of the centred rows on them.
pub(crate) struct PreImage {
    pub weights: Array2<f64>,
    pub mean: Array1<f64>,
}

impl PreImage {
    /// `scores` are the scores of `rows`, and are their own basis.
    pub fn fit(cx: &Ctx, scores: KernelRows, rows: Array2<f64>, ridge: f64) -> Result<Self> {
        let count = rows.nrows();
        let mut kernel = match scores {
            KernelRows::Own { evaluator, basis, .. } => {
                evaluator.matrix(cx, basis, &evaluator.points(cx, basis)?)?
            }
            KernelRows::Given { values, .. } => values(0..count)?,
        } + scores.constant();
        require!(kernel.dim() == (count, count), "the kernel has the wrong shape");
        kernel.diag_mut().mapv_inplace(|value| value + ridge);
        let mean = rows.sum_axis(Axis(0)) / count as f64;
        Ok(Self { weights: solve_symmetric(cx, kernel, (rows - &mean).view())?, mean })
    }

    /// The rows that have these scores, in their precision.
    pub fn restore(&self, cx: &Ctx, scores: KernelRows) -> Result<Floats> {
        let offset = self.weights.sum_axis(Axis(0)) * scores.constant() + &self.mean;
        Floats::from(scores.times(cx, self.weights.view())? + offset)
            .into_precision(scores.rows().precision())
    }
}
