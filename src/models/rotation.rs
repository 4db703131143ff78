//! Rotations that make each factor lean on few variables.
//!
//! The orthogonal methods rotate pairs of factors by their best angle in turn (Kaiser, 1958). Promax is
//! Hendrickson and White's, and oblimin is minimised by L-BFGS with Jennrich's (2002) gradient. Every
//! criterion has saddles and local optima, so each method keeps the best of several seeded starts.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip, s};

use super::Element;
use crate::error::{Result, require};
use crate::kernels::{MatrixView, product};
use crate::memory::{copy, ensure, tabulate};
use crate::order::ascending;
use crate::parallel::{self, Ctx};
use crate::random::Random;
use crate::real::{Precision, largest, unit_for};
use crate::solvers::{
    eigh, invert_upper, lbfgs, orthonormalize, solve_symmetric, triangular_factor_of,
};
use crate::sources::refuse_non_finite;
use crate::spectrum::rules::{flips, null_ratio};
use crate::state::choices;

/// The most copies of the loadings that a rotation holds.
const WORKING_COPIES: f64 = 8.0;
/// The fewest and the most starts. Between those, a sweep of all starts visits [`START_BUDGET`] entries.
const STARTS: (usize, usize) = (6, 96);
const START_BUDGET: usize = 1 << 20;
/// A later start replaces an earlier one only if its criterion is better by this fraction.
const CLEARLY_BETTER: f64 = 1e-9;
/// The slope at which a search stops, for loadings of unit size, and its most steps or sweeps. Every start
/// is followed roughly, and the best to the end.
const ROUGH: (f64, usize) = (1e-6, 400);
const ORTHOMAX_END: (f64, usize) = (1e-12, 5000);
const OBLIMIN_END: (f64, usize) = (1e-9, 20_000);
/// A rotation that stretches more leaves under six digits in the inverse of the factors' correlations.
const MOST_OBLIQUE: f64 = 1e4;

choices! {
    /// A criterion of simple structure.
    pub enum Rotation {
        /// Orthogonal: each factor leans on few variables.
        #[default]
        Varimax = "varimax",
        /// Orthogonal: each variable leans on few factors.
        Quartimax = "quartimax",
        /// Oblique: varimax, drawn toward its fourth powers.
        Promax = "promax",
        /// Oblique: the least products of squared loadings across factors (γ = 0).
        Oblimin = "oblimin",
    }
}

/// Loadings whose columns fall by the variance that they explain, each with its largest entry positive.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rotated {
    /// The input times `rotation`. Oblique ones are the pattern.
    pub loadings: Array2<f64>,
    /// The rotation, which is not orthogonal if the method is oblique.
    pub rotation: Array2<f64>,
    /// The correlations of the factors.
    pub correlation: Array2<f64>,
    /// Each factor's fraction of the variance that all of them explain.
    pub fractions: Vec<f64>,
    /// Whether the iteration met its tolerance, at factors so distinct that no fraction is negative.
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

/// Without a method, the factors are only put in order. Factors of zeros take no part.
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
    let (chosen, converged) = match method.filter(|_| real.len() > 1) {
        None => (Array2::eye(real.len()), true),
        Some(Rotation::Varimax) => orthomax(cx, &factors, counted)?,
        Some(Rotation::Quartimax) => orthomax(cx, &factors, f64::INFINITY)?,
        Some(Rotation::Oblimin) => oblimin(cx, &factors, counted)?,
        Some(Rotation::Promax) => {
            let (chosen, converged) = orthomax(cx, &factors, counted)?;
            let simple = (given.select(Axis(1), &real) * unit).dot(&chosen);
            (chosen.dot(&promax(cx, &simple)?), converged)
        }
    };
    let (mut rotation, mut correlation) = (Array2::eye(count), Array2::eye(count));
    let among = if oblique && real.len() > 1 {
        let root = inverse_root(cx, &chosen)?;
        root.dot(&root.t())
    } else {
        Array2::eye(real.len())
    };
    for ((i, j), &element) in chosen.indexed_iter() {
        rotation[[real[i], real[j]]] = element;
        correlation[[real[i], real[j]]] = if i == j { 1.0 } else { among[[i.max(j), i.min(j)]] };
    }
    let pattern = product(cx, given.view(), rotation.view())?;
    let variances = explained(&(&pattern * unit), &correlation);
    let order = ascending(count, &|i| -variances[i]);
    let flips = flips(pattern.t(), loadings.precision());
    let signs = Array1::from_iter(order.iter().map(|&i| if flips[i] { -1.0 } else { 1.0 }));
    let arranged = |matrix: &Array2<f64>| {
        Array2::from_shape_fn(matrix.dim(), |(i, j)| matrix[[i, order[j]]] * signs[j] + 0.0)
    };
    Ok(Rotated {
        loadings: arranged(&pattern),
        rotation: arranged(&rotation),
        correlation: arranged(&arranged(&correlation).reversed_axes()),
        fractions: order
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

/// The symmetric square root of the correlations of `count` factors, or `None` if they are uncorrelated.
/// Uncorrelated factors stay so, however many of them a user keeps.
pub(crate) fn correlation_root(
    cx: &Ctx,
    correlation: &Array2<f64>,
    count: usize,
) -> Result<Option<Array2<f64>>> {
    if correlation.indexed_iter().all(|((i, j), &entry)| entry == f64::from(i == j)) {
        return Ok(None);
    }
    require!(
        correlation.dim() == (count, count),
        "factor_correlation_ must be {count} by {count}, as components_ calls for."
    );
    let pairs = eigh(cx, copy(correlation.view())?, &|all| all.len())?;
    require!(pairs.values[count - 1] > 0.0, "factor_correlation_ is not positive definite");
    let half = pairs.vectors * Array1::from(pairs.values).powf(0.25).insert_axis(Axis(1));
    product(cx, half.t(), half.view()).map(Some)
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

/// The end of a search from one start.
struct Optimum {
    /// The criterion; lower is better.
    value: f64,
    /// The factors' unit directions in columns, from which the search can go on.
    directions: Array2<f64>,
    converged: bool,
}

/// Follows `search` roughly from the `given` directions and from seeded orthogonal ones, for `factors` in
/// rows. The best of those is then followed to the tolerance `end`.
fn best_of_starts(
    cx: &Ctx,
    factors: &Array2<f64>,
    (given, end): (&[Array2<f64>], (f64, usize)),
    search: impl Fn(&Ctx, &Array2<f64>, (f64, usize)) -> Result<Optimum> + Sync,
) -> Result<Optimum> {
    let count = factors.nrows();
    let starts =
        (START_BUDGET / (count * factors.len())).clamp(STARTS.0, STARTS.1.min(count.pow(3)));
    let from = |start: std::ops::Range<usize>| {
        if let Some(directions) = given.get(start.start) {
            return search(cx, directions, ROUGH);
        }
        let mut random = Random::new(start.start as u64);
        let mut directions = tabulate((count, count), |_| random.normal())?;
        orthonormalize(cx, directions.view_mut(), 0)?;
        search(cx, &directions, ROUGH)
    };
    let best = cx.reduce(parallel::Split::sized(starts, 1), from, |first, second| {
        let better = second.value < first.value - CLEARLY_BETTER * first.value.abs();
        Ok(if better { second } else { first })
    })?;
    search(cx, &best.directions, end)
}

/// The oblimin rotation of `factors` in rows, and whether it converged. The search is over the factors'
/// unit directions `T`, for which loadings `A` have the pattern `A·T⁻ᵀ`.
fn oblimin(cx: &Ctx, factors: &Array2<f64>, counted: f64) -> Result<(Array2<f64>, bool)> {
    let (count, variables) = factors.dim();
    let loadings = copy(factors.t())? / (factors.pow2().sum() / (variables as f64).sqrt()).sqrt();
    let floors = Array1::from_elem(count * count, f64::NEG_INFINITY);
    let search = |cx: &Ctx, start: &Array2<f64>, tolerance| {
        let probe = |entries: &Array1<f64>| {
            let given = entries.to_shape((count, count)).expect("square");
            let lengths = given.pow2().sum_axis(Axis(0)).sqrt();
            let directions = &given / &lengths;
            let rotation = directions.dot(&inverse_square(cx, &directions)?);
            let pattern = loadings.dot(&rotation);
            let squares = pattern.pow2();
            let others = squares.sum_axis(Axis(1)).insert_axis(Axis(1)) - &squares;
            let slope = -rotation.dot(&(&pattern * &others).t().dot(&pattern));
            let along = &slope - &directions * (&directions * &slope).sum_axis(Axis(0));
            Ok(((squares * others).sum() / 4.0, Array1::from_iter(along / lengths), directions))
        };
        let end = lbfgs(cx, (start.iter().copied().collect(), &floors), tolerance, probe)?;
        Ok(Optimum { value: end.value, directions: end.found, converged: end.settled })
    };
    let given = [orthomax(cx, factors, counted)?.0, Array2::eye(count)];
    let best = best_of_starts(cx, factors, (&given, OBLIMIN_END), search)?;
    Ok((best.directions.dot(&inverse_square(cx, &best.directions)?), best.converged))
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
    let null = null_ratio(loadings.precision()).sqrt()
        * factors.outer_iter().map(length).fold(0.0, f64::max);
    let mut counted = variables as f64;
    for mut variable in factors.columns_mut().into_iter().filter(|_| normalize) {
        let length = length(variable.view());
        variable /= if length > null { length } else { f64::INFINITY };
        counted -= f64::from(length <= null && counted > 1.0);
    }
    Ok((factors, counted))
}

/// The rotation of `factors` in rows that maximises `Σ l⁴ − Σ (Σ l²)² / counted`, and whether it converged.
/// That is varimax where `counted` is the number of variables, and quartimax where it is infinite.
fn orthomax(cx: &Ctx, factors: &Array2<f64>, counted: f64) -> Result<(Array2<f64>, bool)> {
    let search = |cx: &Ctx, start: &Array2<f64>, (flat, most_sweeps): (f64, usize)| {
        let (mut rotated, mut rotation) =
            (product(cx, start.t(), factors.view())?, copy(start.t())?);
        let mut converged = false;
        for _ in 0..most_sweeps {
            converged = sweep(cx, [&mut rotated, &mut rotation], counted, flat)?;
            if converged {
                break;
            }
        }
        let squares = rotated.mapv_into(|loading| loading * loading);
        let value = squares.sum_axis(Axis(1)).pow2().sum() / counted - squares.pow2().sum();
        Ok(Optimum { value, directions: rotation.reversed_axes(), converged })
    };
    let best =
        best_of_starts(cx, factors, (&[Array2::eye(factors.nrows())], ORTHOMAX_END), search)?;
    Ok((best.directions, best.converged))
}

/// Rotates each pair of `factors` by its best angle, and the same rows of `rotation`. Returns whether
/// every pair was at its maximum already, to within the relative slope `flat`.
fn sweep(
    cx: &Ctx,
    [factors, rotation]: [&mut Array2<f64>; 2],
    counted: f64,
    flat: f64,
) -> Result<bool> {
    let (count, mut settled) = (factors.nrows(), true);
    for (p, q) in (0..count).flat_map(|p| (p + 1..count).map(move |q| (p, q))) {
        cx.check()?;
        let (mut sums, mut size) = ([0.0; 4], 0.0);
        Zip::from(factors.row(p)).and(factors.row(q)).for_each(|x, y| {
            let (u, v) = (x * x - y * y, 2.0 * x * y);
            let terms = [u, v, u * u - v * v, 2.0 * u * v];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            size += u * u + v * v;
        });
        let [u, v, real, imaginary] = sums;
        let sine = imaginary - 2.0 * u * v / counted;
        let cosine = real - (u * u - v * v) / counted;
        if sine.abs() <= flat * size && cosine >= -flat * size {
            continue;
        }
        settled = false;
        let (sin, cos) = (0.25 * sine.atan2(cosine)).sin_cos();
        for matrix in [&mut *factors, &mut *rotation] {
            let (a, b) = matrix.multi_slice_mut((s![p, ..], s![q, ..]));
            Zip::from(a)
                .and(b)
                .for_each(|a, b| (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a));
        }
    }
    Ok(settled)
}
