//! The triangular root of a correlation matrix, and its inverse. Each function returns a [`Gaussian`] that
//! holds only those two.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::Gaussian;
use crate::error::{Error, Result, require};
use crate::kernels::product;
use crate::memory::tabulate;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;
use crate::solvers::{
    eigh, factor_and_inverse, invert_upper, make_diagonal_positive, triangular_factor_of,
};
use crate::spectrum::INDEFINITE;

/// A column with less of its square in the null axes than this is there by rounding.
const INVOLVED: f64 = 1e-8;
/// The random vectors, and the steps of inverse iteration, that seek a matrix's weakest directions.
const PROBES: (usize, usize) = (8, 3);
/// A matrix is clearly regular if its weakest direction is this many times above the null rule's.
const CLEARLY_REGULAR: f64 = 100.0;

/// Names the columns that take part in any of the null axes.
pub fn singular<'a>(null_axes: impl Iterator<Item = ArrayView1<'a, f64>>, columns: usize) -> Error {
    let squares = null_axes.fold(Array1::<f64>::zeros(columns), |sum, axis| sum + &axis * &axis);
    Error::Singular { columns: (0..columns).filter(|&j| squares[j] > INVOLVED).collect() }
}

/// From any `root` of full rank, for which the matrix is `rootᵀ·root`.
pub fn triangular(cx: &Ctx, root: ArrayView2<f64>) -> Result<Gaussian<'static>> {
    let mut root = triangular_factor_of(cx, root.into())?;
    make_diagonal_positive(root.view_mut());
    // Distances read the inverse by columns.
    let inverse = cx.copy(invert_upper(cx, &root)?.t())?.reversed_axes().into();
    Ok(Gaussian { root: root.into(), inverse, ..Gaussian::default() })
}

/// By Cholesky's factorisation, which is many times quicker than an eigendecomposition, but neither finds a
/// null direction nor refines a weak one. So it returns `None` unless the variance along the matrix's
/// weakest directions exceeds `least` of that unit direction.
pub fn cholesky(
    cx: &Ctx,
    matrix: ArrayView2<f64>,
    least: impl Fn(ArrayView1<f64>) -> f64,
) -> Result<Option<Gaussian<'static>>> {
    let (mut factor, lower, pivots) = factor_and_inverse(cx, matrix, f64::EPSILON)?;
    if pivots.contains(&0.0) {
        return Ok(None);
    }
    let mut random = Random::new(0);
    let mut probes = tabulate((PROBES.0, pivots.len()), |_| random.signed())?;
    let mut growth = Array1::zeros(PROBES.0);
    for _ in 0..PROBES.1 {
        probes = product(cx, product(cx, probes.view(), lower.t())?.view(), lower.view())?;
        growth = probes.map_axis(Axis(1), |probe| probe.dot(&probe).sqrt());
        probes /= &growth.view().insert_axis(Axis(1));
    }
    if !probes.outer_iter().zip(growth).all(|(probe, growth)| least(probe) * growth < 1.0) {
        return Ok(None);
    }
    factor
        .outer_iter_mut()
        .enumerate()
        .for_each(|(i, mut row)| row.slice_mut(s![i + 1..]).fill(0.0));
    let root = factor.reversed_axes().into();
    Ok(Some(Gaussian { root, inverse: lower.reversed_axes().into(), ..Gaussian::default() }))
}

/// From a matrix that was stored in the precision `known`. If it is singular and that is allowed, the root is
/// not triangular, and has no inverse.
pub fn of_correlation(
    cx: &Ctx,
    matrix: Array2<f64>,
    known: Precision,
    allow_singular: bool,
) -> Result<Gaussian<'static>> {
    let (order, rounding) = (matrix.nrows(), known.pick(4.0, 16.0) * known.epsilon());
    if let Some(found) = cholesky(cx, matrix.view(), |_| CLEARLY_REGULAR * rounding * order as f64)?
    {
        return Ok(found);
    }
    let pairs = eigh(cx, matrix, &|all| all.len())?;
    let (top, least) = (pairs.values[0], pairs.values[order - 1]);
    require!(least >= -INDEFINITE.at(known) * top, "the covariance is not positive definite");
    let rank = pairs.values.partition_point(|&value| value > rounding * top);
    if rank < order && !allow_singular {
        return Err(singular(pairs.vectors.outer_iter().skip(rank), order));
    }
    let roots =
        Array1::from_shape_fn(order, |i| if i < rank { pairs.values[i].sqrt() } else { 0.0 });
    let root = pairs.vectors * roots.insert_axis(Axis(1));
    if rank < order {
        return Ok(Gaussian { root: root.into(), ..Gaussian::default() });
    }
    triangular(cx, root.view())
}
