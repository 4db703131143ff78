//! The symmetric eigenproblem `A = Vᵀ·diag(values)·V`. Eigenvalues are always float64.

mod divide;
mod fused;
mod leading;
mod pairs;
mod ql;
mod secular;
mod tridiagonal;

use ndarray::Array2;

use crate::error::{Result, require};
use crate::kernels::floats::Floats;
use crate::kernels::simd::{Float, axpy, dot, vectorized};
use crate::kernels::tuning::eigh::{ALL_PAIRS_ORDER, FEW_ONE_IN, FEW_SQUARED, QL_ORDER};
use crate::kernels::tuning::rates;
use crate::parallel::{Ctx, Split};
use crate::real::unit_for;
pub use pairs::{Pairs, Wanted};

/// Whether so few pairs are quicker to find one by one than by divide and conquer.
fn few(order: usize, count: usize) -> bool {
    order > ALL_PAIRS_ORDER && FEW_ONE_IN * count <= order && count * count <= FEW_SQUARED * order
}

/// The time for `count` leading eigenpairs, in multiply-adds at the kernels' best rate.
pub fn eigh_cost(order: usize, count: usize) -> f64 {
    let (few, order, count) = (few(order, count), order as f64, count as f64);
    let tridiagonal =
        if few { rates::inverse_iteration(count) } else { rates::DIVIDE_AND_CONQUER * order };
    let dense = rates::reduction(order) * order + rates::BACK_TRANSFORMATION * count;
    order * (order * dense + tridiagonal)
}

/// Multiplies by the power of two that brings the largest entry near 1, and returns that.
fn normalize<T: Float>(cx: &Ctx, matrix: &mut Array2<T>) -> Result<f64> {
    let entries = matrix.as_slice_memory_order_mut().expect("contiguous");
    let split = Split::new(entries.len(), 4, 1);
    // Magnitudes are ordered as their bits are, with NaN above all.
    let top = |part: std::ops::Range<usize>| {
        Ok(vectorized(
            #[inline(always)]
            || entries[part].iter().fold(0, |top, value| value.wide().abs().to_bits().max(top)),
        ))
    };
    let top = f64::from_bits(cx.reduce(split, top, |a, b| Ok(a.max(b)))?);
    require!(top.is_finite(), "an intermediate result overflowed");
    let unit = unit_for(top, T::PRECISION);
    if unit != 1.0 {
        cx.each(entries.chunks_mut(split.size), |part| {
            part.iter_mut().for_each(|entry| *entry *= T::of(unit));
            Ok(())
        })?;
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
    let unit = normalize(cx, &mut matrix)?;
    let reduced = tridiagonal::reduce(cx, matrix)?;
    let tridiagonal = leading::Tridiagonal::new(&reduced.diagonal, &reduced.off_diagonal);
    let places: Vec<_> = (order - count..order).rev().chain([0]).collect();
    let scaled = tridiagonal.values(cx, &places)?;
    let (values, lowest) = (unscaled(&scaled[..count], unit), scaled[count] / unit);
    if wanted(&values) <= count
        && let Some(mut vectors) = tridiagonal.vectors(cx, &scaled[..count])?
    {
        reduced.back_transform(cx, vectors.view_mut())?;
        return Ok((Pairs { values, vectors }, lowest));
    }
    Ok((by_divide_and_conquer(cx, &reduced, unit, wanted)?, lowest))
}

fn unscaled(values: &[f64], unit: f64) -> Vec<f64> {
    values.iter().map(|value| value / unit).collect()
}

fn by_divide_and_conquer<T: Float>(
    cx: &Ctx,
    reduced: &tridiagonal::Reduced<T>,
    unit: f64,
    wanted: Wanted,
) -> Result<Pairs<T>> {
    let wanted = |values: &[f64]| wanted(&unscaled(values, unit)).min(values.len());
    let mut pairs = divide::solve(cx, reduced.diagonal.clone(), &reduced.off_diagonal, &wanted)?;
    reduced.back_transform(cx, pairs.vectors.view_mut())?;
    Ok(Pairs { values: unscaled(&pairs.values, unit), ..pairs })
}

/// All eigenvalues of a symmetric, row-major matrix, and the `wanted` eigenvectors.
pub fn eigh<T: Float>(cx: &Ctx, mut matrix: Array2<T>, wanted: Wanted) -> Result<Pairs<T>> {
    let unit = normalize(cx, &mut matrix)?;
    if matrix.nrows() > QL_ORDER {
        return by_divide_and_conquer(cx, &tridiagonal::reduce(cx, matrix)?, unit, wanted);
    }
    let mut pairs = small(Floats::from(matrix).into_array()?);
    pairs.values = unscaled(&pairs.values, unit);
    pairs.keep_vectors(wanted(&pairs.values))?;
    pairs.converted()
}

/// Solves a small problem whose largest entry is near 1.
fn small(mut matrix: Array2<f64>) -> Pairs {
    let (order, mut steps) = (matrix.nrows(), Vec::with_capacity(matrix.nrows()));
    fused::reduce(matrix.view_mut(), &mut steps);
    let off_diagonal = steps.iter().take(order.saturating_sub(1)).map(|step| step[1]).collect();
    let (values, mut vectors) = ql::solve(steps.iter().map(|step| step[0]).collect(), off_diagonal);
    vectorized(
        #[inline(always)]
        || {
            for j in (0..order.saturating_sub(2)).rev() {
                let reflector = &matrix.row(j).to_slice().expect("row-major")[j + 1..];
                for vector in vectors.as_slice_mut().expect("row-major").chunks_exact_mut(order) {
                    let tail = &mut vector[j + 1..];
                    axpy(tail, -steps[j][2] * dot(tail, reflector), reflector);
                }
            }
        },
    );
    Pairs::sorted(&values, vectors.view())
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
        for order in [1, 2, 3, 4, 5, QL_ORDER, QL_ORDER + 1] {
            check::<f32>(order, 1e-5);
            check::<f64>(order, 5e-14);
        }
    }

    #[test]
    fn a_power_of_two_changes_only_the_values_exponents() {
        for order in [3, QL_ORDER + 1] {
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
