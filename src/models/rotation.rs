//! Rotations that make each factor lean on few variables.
//!
//! The orthogonal ones turn pairs of factors by their best angle in turn (Kaiser, 1958). Unlike the
//! iteration on the gradient, this also leaves a start that is a minimum, as symmetric loadings are.
//! Promax is Hendrickson and White's, and oblimin follows its projected gradient (Jennrich, 2002).

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip, s};

use super::{Element, if_converged};
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView, product};
use crate::maps::{LinearMap, Standardizer};
use crate::memory::{copy, ensure, tabulate};
use crate::parallel::{self, Ctx};
use crate::real::{Precision, largest, unit_for};
use crate::solvers::{invert_upper, lbfgs, solve_symmetric, triangular_factor_of};
use crate::sources::{Dense, refuse_non_finite};
use crate::spectrum::rules::{flips, null_share};

/// Of the loadings, at most.
const WORKING_COPIES: f64 = 8.0;
const MOST_SWEEPS: usize = 5000;
/// A slope of the criterion under this share of its terms is their rounding.
const FLAT: f64 = 1e-12;
/// Oblimin follows its gradient for this many steps, which decides the minimum that it reaches. In a
/// narrow valley, a quasi-Newton search of at most the second number ends the work.
const OBLIMIN_STEPS: (usize, usize) = (1000, 20_000);
/// Its slope at convergence, for loadings of unit size.
const OBLIMIN_FLAT: f64 = 1e-9;
/// A rotation that stretches more leaves under six digits in the inverse of the factors' correlations.
const MOST_OBLIQUE: f64 = 1e4;

/// A criterion of simple structure.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Rotation {
    /// Orthogonal: each factor leans on few variables.
    Varimax,
    /// Orthogonal: each variable leans on few factors.
    Quartimax,
    /// Oblique: varimax, drawn toward its fourth powers.
    Promax,
    /// Oblique: the least products of squared loadings across factors (γ = 0).
    Oblimin,
}

/// Loadings whose columns fall by the variance that they explain, each with its largest entry positive.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rotated {
    /// The input times `rotation`. Oblique ones are the pattern.
    pub loadings: Array2<f64>,
    /// Not orthogonal, if the method is oblique.
    pub rotation: Array2<f64>,
    /// The correlations of the factors.
    pub correlation: Array2<f64>,
    /// Each factor's share of the variance that all explain.
    pub shares: Vec<f64>,
    /// Whether the iteration met its tolerance, at factors so distinct that no share is negative.
    pub converged: bool,
}

/// Rotates loadings (variables by factors). With `normalize`, every variable counts equally.
pub fn rotate<T: Element>(
    loadings: ArrayView2<T>,
    method: Rotation,
    normalize: bool,
) -> Result<Rotated> {
    parallel::run(f64::INFINITY, |cx| rotated(cx, loadings.into(), Some(method), normalize))
}

/// Without a method, the factors are only put in order. Those of zeros take no part.
pub(crate) fn rotated(
    cx: &Ctx,
    loadings: MatrixView,
    method: Option<Rotation>,
    normalize: bool,
) -> Result<Rotated> {
    ensure(
        WORKING_COPIES * 8.0 * loadings.rows() as f64 * loadings.columns() as f64,
        "rotate fewer factors",
    )?;
    let (factors, counted) = prepared(cx, loadings, normalize)?;
    let (count, given) = (factors.nrows(), loadings.to_array()?);
    let unit = unit_for(largest(&given), Precision::Double);
    let real: Vec<_> = (0..count).filter(|&i| largest(factors.row(i)) > 0.0).collect();
    let (factors, oblique) = (
        factors.select(Axis(0), &real),
        matches!(method, Some(Rotation::Promax | Rotation::Oblimin)),
    );
    let (turn, converged) = match method.filter(|_| real.len() > 1) {
        None => (Array2::eye(real.len()), true),
        Some(Rotation::Varimax) => orthomax(cx, (factors, counted), true)?,
        Some(Rotation::Quartimax) => orthomax(cx, (factors, counted), false)?,
        Some(Rotation::Oblimin) => oblimin(cx, factors.reversed_axes())?,
        Some(Rotation::Promax) => {
            let (turn, converged) = orthomax(cx, (factors, counted), true)?;
            let simple = (given.select(Axis(1), &real) * unit).dot(&turn);
            (turn.dot(&promax(cx, &simple)?), converged)
        }
    };
    let (mut rotation, mut correlation) = (Array2::eye(count), Array2::eye(count));
    let among = if oblique && real.len() > 1 {
        let root = inverse_root(cx, &turn)?;
        root.dot(&root.t())
    } else {
        Array2::eye(real.len())
    };
    for ((i, j), &element) in turn.indexed_iter() {
        rotation[[real[i], real[j]]] = element;
        correlation[[real[i], real[j]]] = if i == j { 1.0 } else { among[[i.max(j), i.min(j)]] };
    }
    let pattern = product(cx, given.view(), rotation.view())?;
    let variances = explained(&(&pattern * unit), &correlation);
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
    let flips = flips(pattern.t(), loadings.precision());
    let signs = Array1::from_iter(order.iter().map(|&i| if flips[i] { -1.0 } else { 1.0 }));
    let arranged = |matrix: &Array2<f64>| {
        Array2::from_shape_fn(matrix.dim(), |(i, j)| matrix[[i, order[j]]] * signs[j] + 0.0)
    };
    Ok(Rotated {
        loadings: arranged(&pattern),
        rotation: arranged(&rotation),
        correlation: arranged(&arranged(&correlation).reversed_axes()),
        shares: order
            .iter()
            .map(|&i| variances[i] * crate::maps::inverse_or_zero(variances.sum()))
            .collect(),
        converged: converged && variances.iter().all(|&variance| variance >= 0.0),
    })
}

/// The variance that each factor explains, `diag(Φ·LᵀL)`.
pub(crate) fn explained(pattern: &Array2<f64>, correlation: &Array2<f64>) -> Array1<f64> {
    correlation.dot(&pattern.t().dot(pattern)).diag().to_owned()
}

/// The rotation that takes varimax loadings nearest to their signed fourth powers, with factors of unit
/// variance. It goes by QR, since columns in mixed units leave it far from orthogonal.
fn promax(cx: &Ctx, simple: &Array2<f64>) -> Result<Array2<f64>> {
    let count = simple.ncols();
    let sizes = simple.map_axis(Axis(0), largest);
    let both = tabulate((simple.nrows(), 2 * count), |(i, j)| match j.checked_sub(count) {
        None => simple[[i, j]],
        Some(j) => (simple[[i, j]] / sizes[j]).powi(4).copysign(simple[[i, j]]),
    })?;
    let factor = triangular_factor_of(cx, both.view().into())?;
    let fit = invert_upper(cx, &copy(factor.slice(s![..count, ..count]))?)?
        .dot(&factor.slice(s![..count, count..]));
    let fit = &fit / fit.pow2().sum_axis(Axis(0)).sqrt();
    let lengths = inverse_root(cx, &fit)?.pow2().sum_axis(Axis(1)).sqrt();
    require!(
        lengths.iter().all(|&length| length < MOST_OBLIQUE),
        "under promax, some factors coincide: the loadings are linearly dependent, or those of a few \
         variables dwarf the others. Standardise the columns (scale=True), rotate fewer factors, or \
         use varimax"
    );
    Ok(fit * lengths)
}

/// `S` with `S·Sᵀ = (AᵀA)⁻¹`, without squaring the condition of `A`.
fn inverse_root(cx: &Ctx, matrix: &Array2<f64>) -> Result<Array2<f64>> {
    invert_upper(cx, &triangular_factor_of(cx, matrix.view().into())?)
}

/// `(AᵀA)⁻¹`.
fn inverse_square(cx: &Ctx, matrix: &Array2<f64>) -> Result<Array2<f64>> {
    solve_symmetric(cx, product(cx, matrix.t(), matrix.view())?, Array2::eye(matrix.ncols()).view())
}

/// The rotation for loadings of variables by factors, and whether it converged. The search is over the
/// factors' unit directions `T`, whose pattern is `A·T⁻ᵀ`.
fn oblimin(cx: &Ctx, loadings: Array2<f64>) -> Result<(Array2<f64>, bool)> {
    let loadings = &loadings / (loadings.pow2().sum() / (loadings.nrows() as f64).sqrt()).sqrt();
    let at = |directions: &Array2<f64>| -> Result<_> {
        let turn = directions.dot(&inverse_square(cx, directions)?);
        let pattern = loadings.dot(&turn);
        let others = pattern.pow2().sum_axis(Axis(1)).insert_axis(Axis(1)) - pattern.pow2();
        let slope = -turn.dot(&(&pattern * &others).t().dot(&pattern));
        let along = &slope - directions * (directions * &slope).sum_axis(Axis(0));
        Ok(((pattern.pow2() * others).sum() / 4.0, along, turn))
    };
    let (mut directions, mut length) = (Array2::eye(loadings.ncols()), 1.0);
    let (mut value, mut slope, _) = at(&directions)?;
    for _ in 0..OBLIMIN_STEPS.0 {
        if largest(&slope) < OBLIMIN_FLAT || length < f64::EPSILON {
            break;
        }
        let moved = &directions - &slope * length;
        let moved = &moved / moved.pow2().sum_axis(Axis(0)).sqrt();
        let next = at(&moved)?;
        if value - next.0 > 0.5 * slope.pow2().sum() * length {
            (directions, (value, slope, _), length) = (moved, next, 2.0 * length);
        } else {
            length *= 0.5;
        }
        cx.check()?;
    }
    let probe = |entries: &Array1<f64>| {
        let given = entries.to_shape(directions.dim()).expect("square");
        let lengths = given.pow2().sum_axis(Axis(0)).sqrt();
        let (value, slope, turn) = at(&(&given / &lengths))?;
        Ok((value, Array1::from_iter(slope / lengths), turn))
    };
    let floors = Array1::from_elem(directions.len(), f64::NEG_INFINITY);
    let start = (directions.iter().copied().collect(), &floors);
    let minimum = lbfgs(cx, start, (OBLIMIN_FLAT, OBLIMIN_STEPS.1), probe)?;
    Ok((minimum.found, minimum.settled))
}

/// Rotates loadings (variables by factors) so that each factor leans on few variables. With
/// `normalize`, every variable counts equally. Returns `loadings·rotation` and the rotation.
pub fn varimax<T: Element>(
    loadings: ArrayView2<T>,
    normalize: bool,
) -> Result<(Array2<T>, Array2<T>)> {
    let ([rotated, turn], converged) =
        parallel::run(f64::INFINITY, |cx| plain_varimax(cx, loadings.into(), normalize))?;
    if_converged(converged, (rotated.into_array()?, turn.into_array()?))
}

/// The same in the loadings' precision, and whether it converged.
pub(crate) fn plain_varimax(
    cx: &Ctx,
    loadings: MatrixView,
    normalize: bool,
) -> Result<([Floats; 2], bool)> {
    let ((turn, converged), plain) = (
        orthomax(cx, prepared(cx, loadings, normalize)?, true)?,
        Standardizer::identity(loadings.columns()),
    );
    let rotated = LinearMap::new(&plain, turn.t().into()).forward(cx, &Dense::from(loadings))?;
    Ok(([rotated, Floats::from(turn).into_precision(loadings.precision())?], converged))
}

/// The loadings in rows of about unit size, and how many variables count.
fn prepared(cx: &Ctx, loadings: MatrixView, normalize: bool) -> Result<(Array2<f64>, f64)> {
    refuse_non_finite(cx, loadings, |value| !value.is_finite())?;
    let (variables, count) = (loadings.rows(), loadings.columns());
    require!(
        count <= variables,
        "loadings has {count} components of only {variables} variables; it needs a row per \
         variable, as loadings_ or components_.T has"
    );
    let mut factors = loadings.t().to_array()?;
    factors *= unit_for(largest(&factors), Precision::Double);
    let length = |variable: ArrayView1<f64>| variable.fold(0.0, |length: f64, &x| length.hypot(x));
    // A row of rounding has no direction, and must not be given the weight of a real one.
    let null = null_share(loadings.precision()).sqrt()
        * factors.outer_iter().map(length).fold(0.0, f64::max);
    let mut counted = variables as f64;
    for mut variable in factors.columns_mut().into_iter().filter(|_| normalize) {
        let length = length(variable.view());
        variable /= if length > null { length } else { f64::INFINITY };
        counted -= f64::from(length <= null && counted > 1.0);
    }
    Ok((factors, counted))
}

/// The rotation that maximises the fourth powers of the loadings: less each factor's own mean square
/// if `varimax`, and else quartimax. Also whether it converged.
fn orthomax(
    cx: &Ctx,
    (mut factors, counted): (Array2<f64>, f64),
    varimax: bool,
) -> Result<(Array2<f64>, bool)> {
    let (count, counted) = (factors.nrows(), if varimax { counted } else { f64::INFINITY });
    let mut turn = tabulate((count, count), |(i, j)| f64::from(i == j))?;
    for _ in 0..MOST_SWEEPS {
        let mut settled = true;
        for (p, q) in (0..count).flat_map(|p| (p + 1..count).map(move |q| (p, q))) {
            cx.check()?;
            let (mut sums, mut size) = ([0.0; 4], 0.0);
            Zip::from(factors.row(p)).and(factors.row(q)).for_each(|x, y| {
                let (u, v) = (x * x - y * y, 2.0 * x * y);
                sums.iter_mut()
                    .zip([u, v, u * u - v * v, 2.0 * u * v])
                    .for_each(|(s, term)| *s += term);
                size += u * u + v * v;
            });
            let [u, v, real, imaginary] = sums;
            let sine = imaginary - 2.0 * u * v / counted;
            let cosine = real - (u * u - v * v) / counted;
            if sine.abs() <= FLAT * size && cosine >= -FLAT * size {
                continue;
            }
            settled = false;
            let (sin, cos) = (0.25 * sine.atan2(cosine)).sin_cos();
            for matrix in [&mut factors, &mut turn] {
                let (a, b) = matrix.multi_slice_mut((s![p, ..], s![q, ..]));
                Zip::from(a)
                    .and(b)
                    .for_each(|a, b| (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a));
            }
        }
        if settled {
            return Ok((turn.reversed_axes(), true));
        }
    }
    Ok((turn.reversed_axes(), false))
}
