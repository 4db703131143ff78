//! Kernel PCA: the leading eigenpairs `λ, v` of the doubly centred kernel matrix. A row whose centred
//! kernel values against the training rows are `k` has the score `k·v/√λ`.

mod exact;
mod function;
mod nystrom;

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

pub use exact::ensure_exact;
pub use function::{Evaluator, Kernel};
pub use nystrom::Among;

use super::{Element, if_converged, run_map};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, MatrixView, product};
use crate::maps::{LinearMap, Standardizer, inverse_or_zero};
use crate::memory::{collect, copy, tabulate, zeros};
use crate::parallel::{self, Ctx, steps};
use crate::random::Random;
use crate::real::Precision;
use crate::solvers::solve_symmetric;
use crate::sources::{Blocks, Dense, Side, Source, map_dense};

/// The most kernel values that are asked for at once.
const BLOCK_ENTRIES: usize = 1 << 22;

/// The options of [`KernelPca::fit_with`].
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub struct KernelPcaOptions {
    /// `None` keeps every component with a positive eigenvalue.
    pub count: Option<usize>,
    /// Approximate the kernel through this many rows (Nyström). Memory then does not grow with the rows.
    pub landmarks: Option<usize>,
    /// That of the choice of landmarks.
    pub seed: u64,
    /// Learn the map back to rows, by kernel ridge regression with this penalty.
    pub inverse_ridge: Option<f64>,
}

/// Which eigenpairs to find, and how.
#[derive(Clone, Copy)]
pub(crate) struct Search {
    /// `None` keeps every component with a positive eigenvalue.
    pub count: Option<usize>,
    /// Rule out the Krylov search.
    pub direct: bool,
    /// Take one on until only rounding is left.
    pub to_rounding: bool,
    /// That of the data.
    pub precision: Precision,
}

/// A kernel's eigenpairs, and the map to scores that they give.
#[derive(Debug, Clone)]
pub(crate) struct Eigenmap {
    /// Falling, with zeros for those that are null or negative.
    pub values: Vec<f64>,
    /// Their square roots, which stay in range whenever the data does.
    pub roots: Vec<f64>,
    /// Unit eigenvectors, in columns.
    pub vectors: Array2<f64>,
    pub map: KernelMap,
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

/// Some rows, and the way to their kernel values against the basis.
#[derive(Clone, Copy)]
pub(crate) enum KernelRows<'a> {
    Own {
        rows: &'a dyn Source,
        evaluator: &'a Evaluator,
        basis: MatrixView<'a>,
    },
    /// Of a kernel that the caller computes.
    Given {
        rows: &'a dyn Source,
        values: Against<'a>,
    },
}

impl<'a> KernelRows<'a> {
    fn rows(self) -> &'a dyn Source {
        match self {
            Self::Own { rows, .. } | Self::Given { rows, .. } => rows,
        }
    }

    /// The kernel values, less [`Self::constant`], times `coefficients`.
    fn times(self, cx: &Ctx, coefficients: ArrayView2<f64>) -> Result<Array2<f64>> {
        match self {
            Self::Own { rows, evaluator, basis } => {
                let basis = evaluator.points(basis)?;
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

/// Eigenvalues up to this share of the largest are lost in the rounding of a kernel's entries.
fn null_share(known: Precision) -> f64 {
    known.pick(2e-7, 1e-12)
}

/// Zeroes the values up to `noise`, and says how many to keep.
fn clear_null(values: &mut [f64], noise: f64, count: Option<usize>) -> usize {
    values.iter_mut().filter(|value| **value <= noise).for_each(|value| *value = 0.0);
    count.unwrap_or(values.partition_point(|&value| value > 0.0)).min(values.len())
}

fn inverse_roots(values: &[f64]) -> Array1<f64> {
    values.iter().map(|&value| if value > 0.0 { value.sqrt().recip() } else { 0.0 }).collect()
}

/// Whether the `lowest` eigenvalue is negative beyond the share of the `top` one that scikit-learn
/// puts down to rounding.
fn is_indefinite(lowest: f64, top: f64, known: Precision) -> bool {
    lowest < -known.pick(5e-3, 1e-5) * top
}

/// Where a component's map comes from.
pub(crate) enum Origin {
    /// That of a fitted component, times a factor.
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

/// The way back from scores: kernel ridge regression of the centred rows on them.
#[derive(Debug, Clone)]
pub(crate) struct PreImage {
    pub weights: Array2<f64>,
    pub mean: Array1<f64>,
}

impl PreImage {
    /// `scores` are those of `rows`, with themselves for a basis.
    pub fn fit(cx: &Ctx, scores: KernelRows, rows: &dyn Blocks, ridge: f64) -> Result<Self> {
        let count = rows.shape().0;
        ensure_exact(count, None, true)?;
        let mut kernel = match scores {
            KernelRows::Own { evaluator, basis, .. } => {
                evaluator.matrix(cx, basis, &evaluator.points(basis)?)?
            }
            KernelRows::Given { values, .. } => values(0..count)?,
        } + scores.constant();
        require!(kernel.dim() == (count, count), "the kernel has the wrong shape");
        kernel.diag_mut().mapv_inplace(|value| value + ridge);
        let rows =
            map_dense(cx, rows, |entries| Ok(entries.to_array()?.into()))?.into_array::<f64>()?;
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

/// A fitted kernel PCA. An indefinite kernel keeps its positive part.
#[derive(Debug, Clone)]
pub struct KernelPca {
    fitted: Eigenmap,
    evaluator: Evaluator,
    basis: Array2<f64>,
    /// With the scores of the basis.
    inverse: Option<(PreImage, Array2<f64>)>,
}

/// `count` different indices below `len`, rising.
fn draw(len: usize, count: usize, seed: u64) -> Result<Vec<usize>> {
    let (mut all, mut random) = (collect(0..len)?, Random::new(seed));
    (0..count).for_each(|i| all.swap(i, i + random.below(len - i)));
    all.truncate(count);
    all.sort_unstable();
    Ok(all)
}

impl KernelPca {
    /// The exact fit, which holds half of the kernel matrix in memory.
    pub fn fit<T: Element>(rows: ArrayView2<T>, kernel: Kernel, count: usize) -> Result<Self> {
        Self::fit_with(rows, kernel, KernelPcaOptions { count: Some(count), ..Default::default() })
    }

    /// The same with any options.
    pub fn fit_with<T: Element>(
        rows: ArrayView2<T>,
        kernel: Kernel,
        options: KernelPcaOptions,
    ) -> Result<Self> {
        require!(options.landmarks != Some(0), "there must be at least one landmark");
        let search = Search {
            count: options.count,
            direct: false,
            to_rounding: false,
            precision: T::PRECISION,
        };
        let (entries, all) = (MatrixView::from(rows), rows.nrows());
        let chosen =
            draw(all, options.landmarks.map_or(all, |count| count.min(all)), options.seed)?;
        let basis = tabulate((chosen.len(), rows.ncols()), |(i, j)| rows[[chosen[i], j]].wide())?;
        parallel::run(f64::INFINITY, |cx| {
            let evaluator = Evaluator::for_data(cx, kernel, entries)?;
            let fitted = match (kernel == Kernel::Linear, chosen.len() < all) {
                (true, _) => Eigenmap::fit_linear(cx, &Dense::from(entries), search)?,
                (false, true) => {
                    Eigenmap::fit_landmarks(cx, kernel, entries, basis.view().into(), search)?.0
                }
                (false, false) => Eigenmap::fit(cx, &evaluator, entries, search)?,
            };
            let invert = |ridge: f64| {
                let score =
                    |(i, j): (usize, usize)| fitted.vectors[[chosen[i], j]] * fitted.roots[j];
                let scores = tabulate((chosen.len(), fitted.roots.len()), score)?;
                let (own, evaluator) = (
                    Dense::from(MatrixView::from(scores.view())),
                    Evaluator::plain(kernel, scores.ncols()),
                );
                let among =
                    KernelRows::Own { rows: &own, evaluator: &evaluator, basis: own.entries };
                Ok((
                    PreImage::fit(cx, among, &Dense::from(MatrixView::from(basis.view())), ridge)?,
                    scores,
                ))
            };
            let inverse = options.inverse_ridge.map(invert).transpose()?;
            if_converged(fitted.converged, Self { fitted, evaluator, basis, inverse })
        })
    }

    /// The eigenvalues of the centred kernel matrix, falling.
    pub fn eigenvalues(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.fitted.values)
    }

    /// Its unit eigenvectors, in columns.
    pub fn eigenvectors(&self) -> ArrayView2<'_, f64> {
        self.fitted.vectors.view()
    }

    /// The scores of rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        let (evaluator, basis) = (&self.evaluator, self.basis.view().into());
        run_map(rows, 8 * self.basis.len(), |cx, rows| {
            self.fitted.map.transform(cx, KernelRows::Own { rows, evaluator, basis })
        })
    }

    /// The learned pre-image of scores. It needs [`KernelPcaOptions::inverse_ridge`].
    pub fn inverse_transform<T: Element>(&self, scores: ArrayView2<T>) -> Result<Array2<T>> {
        let Some((inverse, basis)) = &self.inverse else {
            return Err(Error::Invalid("the fit had no inverse_ridge".into()));
        };
        let evaluator = &Evaluator::plain(self.evaluator.kernel, basis.ncols());
        run_map(scores, 8 * self.basis.len(), |cx, rows| {
            inverse.restore(cx, KernelRows::Own { rows, evaluator, basis: basis.view().into() })
        })
    }
}
