//! The public Rust functions. They only adapt types; the models do the work.

mod latent;
mod linear;
mod nonlinear;

use ndarray::{Array1, Array2, Array3, ArrayView2, ArrayView3};

pub use latent::{MixturePpca, Ppca};
pub use linear::{Gaussian, Pca, Whitener};
pub use nonlinear::{FastIca, KernelPca};

use crate::error::{Error, Result, require};
use crate::linalg::Cells;
use crate::models::batch::{Batch, Members, Options};
use crate::moments::Standardizer;
use crate::parallel::{self, Ctx};
use crate::real::Real;
use crate::sources::Dense;
use crate::spectrum::Count;

/// `f32` or `f64`. It cannot be implemented outside this crate.
pub trait Element: Real {}
impl Element for f32 {}
impl Element for f64 {}

/// Runs a job on `rows`, inline if even a full decomposition of them would be brief.
fn run<T: Element, R: Send>(
    rows: ArrayView2<T>,
    job: impl FnOnce(&Ctx, Cells) -> Result<R> + Send,
) -> Result<R> {
    let work = rows.len() as f64 * (4 * rows.nrows().min(rows.ncols()) + 8) as f64;
    parallel::run(work + (rows.ncols() as f64).powi(3), |cx| job(cx, rows.into()))
}

/// `standardizer(rows)·axesᵀ + offset`.
fn project<T: Element>(
    rows: ArrayView2<T>,
    standardizer: &Standardizer,
    axes: Cells,
    offset: Option<&[f64]>,
) -> Result<Array2<T>> {
    run(rows, |cx, cells| {
        crate::sources::project(cx, cells, standardizer, axes, offset)?.into_array()
    })
}

fn narrowed<T: Element>(values: impl IntoIterator<Item = f64>) -> Array1<T> {
    values.into_iter().map(T::of).collect()
}

fn if_converged<R>(converged: bool, result: R) -> Result<R> {
    if converged { Ok(result) } else { Err(Error::NotConverged) }
}

fn scatter<T: Element>(
    rows: ArrayView2<T>,
    weights: Option<&[f64]>,
    ddof: Option<f64>,
) -> Result<Array2<T>> {
    run(rows, |cx, cells| {
        crate::models::covariance::covariance(cx, &Dense { cells, weights }, ddof)?.0.into_array()
    })
}

/// The covariance of the columns. Weights count rows, and the divisor is their sum less `ddof`.
pub fn covariance<T: Element>(
    rows: ArrayView2<T>,
    ddof: f64,
    weights: Option<&[f64]>,
) -> Result<Array2<T>> {
    require!(ddof >= 0.0, "ddof must be at least 0, not {ddof}");
    scatter(rows, weights, Some(ddof))
}

/// The correlations of the columns. A constant column is an error.
pub fn correlation<T: Element>(rows: ArrayView2<T>, weights: Option<&[f64]>) -> Result<Array2<T>> {
    scatter(rows, weights, None)
}

/// The eigenvalues of a symmetric matrix, rising, and its eigenvectors in columns: all, or the
/// `count` largest.
pub fn eigh<T: Element>(
    matrix: ArrayView2<T>,
    count: Option<usize>,
) -> Result<(Array1<T>, Array2<T>)> {
    let found = run(matrix, |cx, cells| crate::models::eigen::eigh(cx, cells, count))?;
    if_converged(
        found.converged,
        (narrowed(found.values), found.vectors.into_array()?.reversed_axes()),
    )
}

/// The thin singular value decomposition `(U, s, Vᵀ)`, falling: all, or the `count` largest.
pub fn svd<T: Element>(
    matrix: ArrayView2<T>,
    count: Option<usize>,
) -> Result<(Array2<T>, Array1<T>, Array2<T>)> {
    let count = count.map_or(Count::All, Count::Fixed);
    let found = run(matrix, |cx, cells| crate::spectrum::svd(cx, &Dense::from(cells), count))?;
    let left = found.left.into_array()?.reversed_axes();
    if_converged(found.converged, (left, narrowed(found.values), found.right.into_array()?))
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
}

/// The first `count` principal components of each of many data sets.
pub fn fit_batch<T: Element>(sets: ArrayView3<T>, count: usize) -> Result<PcaBatch<T>> {
    let (size, rows, columns) = sets.dim();
    let get = |index: usize| Cells::from(sets.index_axis_move(ndarray::Axis(0), index));
    let members = Members { count: size, columns, rows: size * rows, get: &get };
    let options = Options { count, scale: false, tolerant: false };
    let batch =
        parallel::run(f64::INFINITY, |cx| Batch::<Array2<T>, _>::fit(cx, members, options))?;
    Ok(PcaBatch {
        mean: batch.mean,
        components: batch.axes.into_shape_with_order((size, count, columns)).expect("row-major"),
        explained_variance: batch.variances,
        explained_variance_ratio: batch.ratios,
    })
}
