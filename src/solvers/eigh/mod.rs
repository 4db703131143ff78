//! The symmetric eigenproblem `A = Vᵀ·diag(values)·V`. Eigenvalues are always float64.

mod divide;
mod fused;
mod leading;
mod secular;
mod tridiagonal;

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::{Par, Spec};
use ndarray::{Array2, ArrayView2, s};

use crate::error::{Result, require};
use crate::kernels::floats::Floats;
use crate::kernels::lanes::{Lanes, jacobi};
use crate::kernels::product::{as_faer, as_faer_mut};
use crate::kernels::simd::{Float, vectorized};
use crate::kernels::view::Lookahead;
use crate::memory::copy;
use crate::parallel::Ctx;
use crate::real::unit_for;

/// Up to this order a library solves the whole problem: it is too short to thread or cancel, and
/// below the size where faer's solver comes to depend on scale.
const SMALL: usize = 32;
/// Up to this order the whole problem takes no longer than a few pairs.
const TINY: usize = 12;
/// Pairs are found one by one for at most one in this many values: each costs a bisection.
const FEW_ONE_IN: usize = 3;
/// The most count² over the order for that, since each vector is made orthogonal to all before it.
const FEW_SQUARED: usize = 24;
/// With an entry this small next to 1, the libraries' shifts are lost to underflow. Jacobi's has none.
const GRADED: f64 = 1e-60;

/// Eigenvalues, falling, and eigenvectors in rows for the first of them.
pub struct Pairs<T = f64> {
    pub values: Vec<f64>,
    pub vectors: Array2<T>,
}

impl Pairs {
    /// Sorts values that have a vector each.
    fn sorted(values: &[f64], vectors: ArrayView2<f64>) -> Self {
        let mut order: Vec<_> = (0..values.len()).collect();
        order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
        Self {
            values: order.iter().map(|&i| values[i]).collect(),
            vectors: Array2::from_shape_fn(vectors.dim(), |(i, j)| vectors[[order[i], j]]),
        }
    }

    fn converted<T: Float>(self) -> Result<Pairs<T>> {
        Ok(Pairs { values: self.values, vectors: Floats::from(self.vectors).into_array()? })
    }

    /// Levels values from separate computations that rounding has put out of order.
    pub fn enforce_order(&mut self) {
        for i in 1..self.values.len() {
            self.values[i] = self.values[i].min(self.values[i - 1]);
        }
    }

    /// Drops all but the first `count` vectors.
    pub fn keep_vectors(&mut self, count: usize) -> Result<()> {
        if count < self.vectors.nrows() {
            self.vectors = copy(self.vectors.slice(s![..count, ..]))?;
        }
        Ok(())
    }
}

/// Whether so few pairs are quicker to find one by one than by divide and conquer.
fn few(order: usize, count: usize) -> bool {
    order > TINY && FEW_ONE_IN * count <= order && count * count <= FEW_SQUARED * order
}

/// The time for `count` leading eigenpairs, in multiply-adds at the kernels' best rate.
pub fn eigh_cost(order: usize, count: usize) -> f64 {
    let (few, order, count) = (few(order, count), order as f64, count as f64);
    // The reduction slows as the matrix outgrows the caches.
    let reduction = order * (0.8 + order / 3300.0).min(2.4) + 500.0;
    let tridiagonal = if few { (count + 8.0) * (1500.0 + 25.0 * count) } else { 2200.0 * order };
    order * (order * (reduction + 2.5 * count) + tridiagonal)
}

/// Given every eigenvalue, says how many leading vectors are wanted.
pub type Wanted<'a> = &'a (dyn Fn(&[f64]) -> usize + Sync);

/// Multiplies by the power of two that brings the largest entry near 1, and returns that.
fn normalize<T: Float>(matrix: &mut Array2<T>) -> Result<f64> {
    let entries = matrix.as_slice_memory_order().expect("contiguous");
    // Magnitudes are ordered as their bits are, with NaN above all.
    let top = vectorized(
        #[inline(always)]
        || {
            f64::from_bits(
                entries.iter().fold(0, |top, value| value.wide().abs().to_bits().max(top)),
            )
        },
    );
    require!(top.is_finite(), "an intermediate result overflowed");
    let unit = unit_for(top, T::PRECISION);
    if unit != 1.0 {
        *matrix *= T::of(unit);
    }
    Ok(unit)
}

/// At least the `count` largest eigenvalues, the `wanted` eigenvectors, and the lowest eigenvalue.
/// If `wanted` asks for more than `count` when it sees only those, it is asked again with all.
pub fn eigh_top(
    cx: &Ctx,
    mut matrix: Array2<f64>,
    count: usize,
    wanted: Wanted,
) -> Result<(Pairs, f64)> {
    let order = matrix.nrows();
    if count == 0 || !few(order, count) {
        let pairs = eigh(cx, matrix, wanted)?;
        let lowest = pairs.values[order - 1];
        return Ok((pairs, lowest));
    }
    let unit = normalize(&mut matrix)?;
    let reduced = tridiagonal::reduce(cx, matrix)?;
    let tridiagonal = leading::Tridiagonal::new(&reduced.diagonal, &reduced.beside);
    let places: Vec<_> = (order - count..order).rev().chain([0]).collect();
    let scaled = tridiagonal.values(cx, &places)?;
    let (values, lowest) = (unscaled(&scaled[..count], unit), scaled[count] / unit);
    if wanted(&values) <= count
        && let Some(mut vectors) = tridiagonal.vectors(cx, &scaled[..count])?
    {
        reduced.restore(cx, vectors.view_mut())?;
        return Ok((Pairs { values, vectors }, lowest));
    }
    Ok((divide_and_restore(cx, &reduced, unit, wanted)?, lowest))
}

fn unscaled(values: &[f64], unit: f64) -> Vec<f64> {
    values.iter().map(|value| value / unit).collect()
}

fn divide_and_restore<T: Float>(
    cx: &Ctx,
    reduced: &tridiagonal::Reduced<T>,
    unit: f64,
    wanted: Wanted,
) -> Result<Pairs<T>> {
    let wanted = |values: &[f64]| wanted(&unscaled(values, unit)).min(values.len());
    let mut pairs = divide::solve(cx, reduced.diagonal.clone(), &reduced.beside, &wanted)?;
    reduced.restore(cx, pairs.vectors.view_mut())?;
    Ok(Pairs { values: unscaled(&pairs.values, unit), ..pairs })
}

/// All eigenvalues of a symmetric, row-major matrix, and the `wanted` eigenvectors.
pub fn eigh<T: Float>(cx: &Ctx, mut matrix: Array2<T>, wanted: Wanted) -> Result<Pairs<T>> {
    let unit = normalize(&mut matrix)?;
    if matrix.nrows() > SMALL {
        return divide_and_restore(cx, &tridiagonal::reduce(cx, matrix)?, unit, wanted);
    }
    let mut pairs = small(Floats::from(matrix).into_array()?.view());
    pairs.values = unscaled(&pairs.values, unit);
    pairs.keep_vectors(wanted(&pairs.values))?;
    pairs.converted()
}

/// Solves a small problem whose largest entry is at most about 1.
fn small(matrix: ArrayView2<f64>) -> Pairs {
    let graded = matrix.iter().any(|entry| *entry != 0.0 && entry.abs() < GRADED);
    (!graded).then(|| by_library(matrix)).flatten().unwrap_or_else(|| by_jacobi(matrix))
}

fn by_jacobi(matrix: ArrayView2<f64>) -> Pairs {
    let order = matrix.nrows();
    let spread =
        |matrix: ArrayView2<f64>| matrix.iter().map(|&x| Lanes::all(x)).collect::<Vec<_>>();
    let (mut entries, mut vectors) = (spread(matrix), spread(Array2::eye(order).view()));
    jacobi(&mut entries, &mut vectors, order, &mut Lookahead::none());
    let values: Vec<_> = entries.iter().step_by(order + 1).map(|entry| entry.0[0]).collect();
    let vectors = Array2::from_shape_fn((order, order), |(i, j)| vectors[i * order + j].0[0]);
    Pairs::sorted(&values, vectors.view())
}

/// `None` if the iteration does not converge.
fn by_library(matrix: ArrayView2<f64>) -> Option<Pairs> {
    /// A value takes a few sweeps, so an iteration that needs more has stalled.
    const MOST_SWEEPS: usize = 200;
    let order = matrix.nrows();
    macro_rules! on_the_stack {
        ($order:literal) => {{
            let fixed = nalgebra::SMatrix::<f64, $order, $order>::from_fn(|i, j| matrix[[i, j]]);
            let found = fixed.try_symmetric_eigen(f64::EPSILON, MOST_SWEEPS)?;
            let vectors = ArrayView2::from_shape(($order, $order), found.eigenvectors.as_slice());
            return Some(Pairs::sorted(found.eigenvalues.as_slice(), vectors.expect("square")));
        }};
    }
    match order {
        0 | 1 => return Some(Pairs::sorted(&matrix.diag().to_vec(), Array2::eye(order).view())),
        2 => on_the_stack!(2),
        3 => on_the_stack!(3),
        4 => on_the_stack!(4),
        _ => {}
    }
    let (mut values, mut vectors) = (vec![0.0; order], Array2::zeros((order, order)));
    let scratch =
        self_adjoint_evd_scratch::<f64>(order, ComputeEigenvectors::Yes, Par::Seq, Spec::default());
    self_adjoint_evd(
        as_faer(matrix.t()),
        DiagMut::from_slice_mut(&mut values),
        Some(as_faer_mut(vectors.view_mut().reversed_axes())),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Spec::default(),
    )
    .ok()?;
    Some(Pairs::sorted(&values, vectors.view()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::kernels::testing::{
        assert_eigenpairs, assert_relative, assert_values, eigenvalues, geometric,
        random_symmetric, wide, with_eigenvalues,
    };

    fn all_pairs<T: Float>(matrix: Array2<T>) -> Pairs<T> {
        let pairs = eigh(&Ctx::default(), matrix, &|all| all.len()).unwrap();
        assert!(pairs.vectors.is_square());
        pairs
    }

    #[test]
    fn every_solver_agrees_with_nalgebra() {
        fn check<T: Float>(order: usize, tolerance: f64) {
            let matrix = random_symmetric::<T>(order, 0);
            let (pairs, matrix) = (all_pairs(matrix.clone()), wide(&matrix));
            assert_values(&pairs.values, &eigenvalues(&matrix), tolerance);
            assert_eigenpairs(&matrix, &pairs.values, &pairs.vectors, tolerance);
        }
        for order in [1, 2, 3, 4, 5, SMALL, SMALL + 1] {
            check::<f32>(order, 1e-5);
            check::<f64>(order, 5e-14);
        }
    }

    #[test]
    fn a_power_of_two_changes_only_the_values_exponents() {
        for order in [3, SMALL + 1] {
            let matrix = random_symmetric::<f64>(order, 0);
            let plain = all_pairs(matrix.clone());
            for factor in [2f64.powi(-900), 2f64.powi(900)] {
                let scaled = all_pairs(&matrix * factor);
                assert_eq!(scaled.vectors, plain.vectors);
                assert!(scaled.values.iter().zip(&plain.values).all(|(a, b)| *a == b * factor));
            }
        }
    }

    #[test]
    fn steeply_graded_matrices_are_solved() {
        for (order, decades) in [3, 4, 5, 20, 40].into_iter().flat_map(|d| [(d, 150.0), (d, 300.0)])
        {
            let sizes = geometric(order, 0.1f64.powf(0.5 * decades / (order - 1) as f64));
            let entries = random_symmetric::<f64>(order, 0);
            for (band, rising) in [(1, false), (1, true), (order, false), (order, true)] {
                let size = |i: usize| sizes[if rising { order - 1 - i } else { i }];
                let matrix = Array2::from_shape_fn((order, order), |(i, j)| {
                    if i.abs_diff(j) <= band { entries[[i, j]] * (size(i) * size(j)) } else { 0.0 }
                });
                let pairs = all_pairs(matrix.clone());
                assert_eigenpairs(&matrix, &pairs.values, &pairs.vectors, 1e-14);
            }
        }
    }

    #[test]
    fn an_entry_that_is_not_finite_is_an_error() {
        for value in [f64::NAN, f64::NEG_INFINITY] {
            let mut matrix = Array2::eye(5);
            matrix[[4, 4]] = value;
            assert!(matches!(eigh(&Ctx::default(), matrix, &|_| 1), Err(Error::Invalid(_))));
        }
    }

    #[test]
    fn a_few_pairs_come_by_bisection_with_the_lowest_value() {
        let matrix = with_eigenvalues(40, &[3.0, 3.0, 2.0, 1.0, -5.0]);
        let (pairs, lowest) = eigh_top(&Ctx::default(), matrix.clone(), 3, &|_| 3).unwrap();
        // Divide and conquer would have given every value.
        assert_values(&pairs.values, &[3.0, 3.0, 2.0], 2e-14);
        assert_values(&[lowest], &[-5.0], 2e-14);
        assert_eq!(pairs.vectors.nrows(), 3);
        assert_eigenpairs(&matrix, &pairs.values, &pairs.vectors, 2e-14);
    }

    #[test]
    fn a_caller_that_wants_more_is_asked_again_with_all_values() {
        let (values, wanted) = (geometric(40, 0.9), |values: &[f64]| values.len().min(6) + 1);
        let matrix = with_eigenvalues(40, &values) * 64.0;
        let pairs = eigh_top(&Ctx::default(), matrix.clone(), 3, &wanted).unwrap().0;
        assert_relative(&pairs.values, &values.iter().map(|x| 64.0 * x).collect::<Vec<_>>(), 1e-12);
        assert_eq!(pairs.vectors.nrows(), 7);
        assert_eigenpairs(&matrix, &pairs.values, &pairs.vectors, 1e-12);
    }
}
