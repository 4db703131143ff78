//! Makes rows orthonormal in order, as Gram–Schmidt would, by repeated Cholesky QR.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::cholesky::inverse_factor;
use crate::error::{Error, Result};
use crate::kernels::add_dots;
use crate::kernels::cross::cross_of;
use crate::kernels::gemm::{Update, gemm};
use crate::kernels::simd::{Float, axpy, vectorized};
use crate::memory::{converted, copy, zeros};
use crate::parallel::{Ctx, Split, steps};
use crate::random::Random;
use crate::real::{ByPrecision, largest};

/// A step restores about half the digits that a row lost, so this many suffice for any input.
const MOST_STEPS: usize = 12;
/// Rows whose cosines are under this need only scaling. It is at most a fifth of the guaranteed
/// bound.
const ORTHOGONAL: ByPrecision = ByPrecision { single: 2e-6, double: 2e-14 };
/// A pivot up to this is mostly the rounding of the cosines, so it must not rescale its row.
const LEAST_PIVOT: ByPrecision = ByPrecision { single: 1e-5, double: 1e-12 };
/// Where each row's cosines sum to less, the Gram matrix is well conditioned, and one step
/// suffices.
const SLIGHT_COSINES: f64 = 0.5;
/// One step also suffices where every row keeps this fraction of its squared length, as nothing has
/// cancelled.
const WHOLE_PIVOT: f64 = 0.999;
/// Rounding noise usually supplies a new direction. Where it has not in this many steps, it never
/// will.
const STEPS_FOR_NOISE: usize = 2;
/// Removing components of size `c` from orthonormal rows spoils them by `c²`. Under this, that is
/// rounding.
const HARMLESS_SQUARE: ByPrecision = ByPrecision { single: 1e-7, double: 1e-15 };
/// Where the squares of all that was removed sum to less, nothing has cancelled.
const LITTLE_REMOVED: f64 = 0.25;
/// For up to this many rows, a general product would spend longer packing the basis than using it.
const FEW_ROWS: usize = 4;
/// Up to this many contiguous rows, such as a Lanczos block, are orthonormalized without packing.
const UNPACKED_ROWS: usize = 16;
/// The columns of such rows that are worked on at once, which stay in the first-level cache.
const UNPACKED_COLUMNS: usize = 256;

/// Each row keeps its direction but for its components along earlier rows. A row with nothing else
/// in it becomes a seeded random direction. There must be no more rows than columns.
pub fn orthonormalize<T: Float>(cx: &Ctx, mut rows: ArrayViewMut2<T>, seed: u64) -> Result<()> {
    let (count, len) = rows.dim();
    let mut random = Random::new(seed);
    for step in 0..MOST_STEPS {
        let mut gram = gram(cx, rows.view())?;
        let tiny = T::min_positive_value().wide() / T::epsilon().wide();
        let empty: Vec<_> = (0..count).filter(|&i| gram[[i, i]] < tiny).collect();
        if !empty.is_empty() {
            for i in empty {
                rows.row_mut(i).map_inplace(|value| *value = T::of(random.signed()));
                cx.check()?;
            }
            continue;
        }
        let norms = gram.diag().mapv(f64::sqrt);
        let mut overlap = 0.0f64;
        for (i, mut row) in gram.outer_iter_mut().enumerate() {
            row.zip_mut_with(&norms, |value, other| *value /= norms[i] * other);
            overlap = overlap.max(largest(row.slice(s![..i])));
        }
        if overlap <= ORTHOGONAL.at(T::PRECISION) {
            let split = Split::new(len, 4 * count, 64);
            return cx.each(rows.axis_chunks_iter_mut(Axis(1), split.size), |mut part| {
                for (mut row, norm) in part.outer_iter_mut().zip(&norms) {
                    let inverse = T::of(norm.recip());
                    row.mapv_inplace(|value| value * inverse);
                }
                Ok(())
            });
        }
        let (mut map, pivots) = inverse_factor(cx, gram.view(), LEAST_PIVOT.at(T::PRECISION))?;
        map /= &norms;
        apply(cx, converted(map.view())?.view(), rows.view_mut())?;
        if overlap * (count as f64) < SLIGHT_COSINES
            || pivots.iter().all(|&pivot| pivot > WHOLE_PIVOT)
        {
            return Ok(());
        }
        for i in (0..count).filter(|&i| step >= STEPS_FOR_NOISE && pivots[i] == 0.0) {
            rows.row_mut(i).fill(T::zero());
        }
    }
    Err(Error::NotConverged)
}

/// [`orthonormalize`] for a matrix whose first `done` rows are orthonormal already.
pub fn orthonormalize_after<T: Float>(cx: &Ctx, rows: ArrayViewMut2<T>, done: usize) -> Result<()> {
    let (head, mut tail) = rows.split_at(Axis(0), done);
    if tail.is_empty() {
        return Ok(());
    }
    if done == 0 {
        return orthonormalize(cx, tail, 0);
    }
    // A short tail is cheap to make orthonormal, and that usually saves a reading of the head.
    let mut orthonormal = tail.nrows() < done;
    if orthonormal {
        orthonormalize(cx, tail.view_mut(), 0)?;
    }
    for round in 1..MOST_STEPS {
        let removed = project_out(cx, head.view(), tail.view_mut())?;
        if orthonormal && removed.iter().all(|&square| square < HARMLESS_SQUARE.at(T::PRECISION)) {
            return Ok(());
        }
        // A row that is still within the others' span will stay there.
        for mut row in tail.outer_iter_mut().filter(|_| round > STEPS_FOR_NOISE) {
            if row.fold(0.0, |sum, x| sum + x.wide().powi(2)) < T::epsilon().wide() {
                row.fill(T::zero());
            }
        }
        orthonormalize(cx, tail.view_mut(), round as u64)?;
        if orthonormal && removed.iter().sum::<f64>() < LITTLE_REMOVED {
            return Ok(());
        }
        orthonormal = true;
    }
    Err(Error::NotConverged)
}

/// Takes from `rows` their components along an orthonormal `basis`, and returns each one's squared
/// length.
fn project_out<T: Float>(
    cx: &Ctx,
    basis: ArrayView2<T>,
    mut rows: ArrayViewMut2<T>,
) -> Result<Vec<f64>> {
    let shape = (rows.nrows(), basis.nrows());
    // A few rows stay in cache over a longer run, in which the hardware fetches the basis ahead.
    let width = if shape.0 <= FEW_ROWS { 1024 } else { 256 };
    let split = Split::new(rows.ncols(), shape.0 * shape.1, width);
    let measure = |columns: std::ops::Range<usize>| {
        let (mut total, mut part) = (zeros::<f64>(shape.0, shape.1)?, zeros(shape.0, shape.1)?);
        for piece in steps(columns, width) {
            let (rows, basis) = (rows.slice(s![.., piece.clone()]), basis.slice(s![.., piece]));
            gemm(part.view_mut(), Update::Replace, rows, basis.t());
            total.zip_mut_with(&part, |sum, value| *sum += value.wide());
            cx.check()?;
        }
        Ok(total)
    };
    let parts = cx.reduce(split, measure, |a, b| Ok(a + b))?;
    let amounts = converted::<_, T>(parts.view())?;
    let pieces =
        rows.axis_chunks_iter_mut(Axis(1), width).zip(basis.axis_chunks_iter(Axis(1), width));
    cx.each(pieces, |(mut rows, basis)| {
        let height = if shape.0 <= FEW_ROWS { 1 } else { shape.0 };
        let parts = rows.axis_chunks_iter_mut(Axis(0), height);
        for (rows, amounts) in parts.zip(amounts.axis_chunks_iter(Axis(0), height)) {
            gemm(rows, Update::Subtract, amounts, basis);
        }
        Ok(())
    })?;
    Ok(parts.outer_iter().map(|row| row.dot(&row)).collect())
}

fn needs_packing<T>(rows: &ArrayView2<T>) -> bool {
    rows.nrows() > UNPACKED_ROWS || rows.strides()[1] != 1
}

/// `rows·rowsᵀ`.
fn gram<T: Float>(cx: &Ctx, rows: ArrayView2<T>) -> Result<Array2<f64>> {
    if needs_packing(&rows) {
        return cross_of::<T>(cx, rows.t().into());
    }
    let (count, len) = rows.dim();
    let part = |columns: std::ops::Range<usize>| {
        let mut total = Array2::zeros((count, count));
        for piece in rows.slice(s![.., columns]).axis_chunks_iter(Axis(1), UNPACKED_COLUMNS) {
            add_dots(piece, piece, total.view_mut());
        }
        Ok(total)
    };
    cx.reduce(Split::new(len, count * (count + 8), UNPACKED_COLUMNS), part, |a, b| Ok(a + b))
}

/// `rows ← map·rows`, for a lower triangular `map`.
fn apply<T: Float>(cx: &Ctx, map: ArrayView2<T>, mut rows: ArrayViewMut2<T>) -> Result<()> {
    let split = Split::new(rows.ncols(), map.nrows() * (map.nrows() + 8), 128);
    let unpacked = !needs_packing(&rows.view());
    cx.each(rows.axis_chunks_iter_mut(Axis(1), split.size), |mut part| {
        if unpacked {
            part.axis_chunks_iter_mut(Axis(1), UNPACKED_COLUMNS)
                .for_each(|rows| apply_in_place(map, rows));
            return Ok(());
        }
        for mut piece in part.axis_chunks_iter_mut(Axis(1), 512) {
            let before = copy(piece.view())?;
            for band in steps(0..map.nrows(), 96) {
                let (map, before) =
                    (map.slice(s![band.clone(), ..band.end]), before.slice(s![..band.end, ..]));
                gemm(piece.slice_mut(s![band, ..]), Update::Replace, map, before);
                cx.check()?;
            }
        }
        Ok(())
    })
}

/// [`apply`] for a few contiguous rows. The last goes first, since no other row depends on it.
pub(super) fn apply_in_place<T: Float>(map: ArrayView2<T>, mut rows: ArrayViewMut2<T>) {
    let mut rows: Vec<_> = rows.outer_iter_mut().map(|r| r.into_slice().expect("a row")).collect();
    vectorized(
        #[inline(always)]
        || {
            while let Some(row) = rows.pop() {
                let (i, diagonal) = (rows.len(), map[[rows.len(), rows.len()]]);
                row.iter_mut().for_each(|value| *value *= diagonal);
                for j in 0..i {
                    axpy(row, map[[i, j]], rows[j]);
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::*;

    /// The rows are orthonormal, and each of `before` is a mix of those up to its own place.
    fn assert_same_spans<T: Float>(before: &Array2<T>, after: &Array2<T>, tolerance: f64) {
        assert_orthonormal(after, tolerance);
        let (before, after) = (wide(before), wide(after));
        assert_close(&lower(&before.dot(&after.t())).dot(&after), &before, 10.0 * tolerance);
    }

    fn orthonormalized<T: Float>(rows: &Array2<T>, seed: u64) -> Array2<T> {
        let mut rows = rows.clone();
        orthonormalize(&Ctx::default(), rows.view_mut(), seed).unwrap();
        rows
    }

    #[test]
    fn rows_keep_their_order_and_their_sense() {
        fn check<T: Float>(shape: (usize, usize), tolerance: f64) {
            let before = uniform::<T>(shape, 0);
            on_each_instruction_set(|_| {
                let after = orthonormalized(&before, 0);
                assert_same_spans(&before, &after, tolerance);
                assert!(wide(&before).dot(&wide(&after).t()).diag().iter().all(|&part| part > 0.0));
            });
        }
        for shape in [(7, 30), (3, UNPACKED_COLUMNS + 9), (UNPACKED_ROWS + 1, 60)] {
            check::<f32>(shape, 2e-6);
            check::<f64>(shape, 2e-14);
        }
    }

    #[test]
    fn nearly_parallel_rows_are_told_apart() {
        for gap in [1e-3, 1e-7, 1e-12] {
            let before = uniform::<f64>((5, 30), 0) * gap + uniform::<f64>((1, 30), 1);
            assert_same_spans(&before, &orthonormalized(&before, 0), 2e-14);
        }
    }

    #[test]
    fn empty_and_repeated_rows_become_seeded_directions() {
        let mut before = Array2::<f64>::zeros((4, 4));
        (before[[0, 1]], before[[2, 1]]) = (2.0, 2.0);
        assert_same_spans(&before, &orthonormalized(&before, 0), 2e-14);
        assert_eq!(orthonormalized(&before, 1), orthonormalized(&before, 1));
        assert_ne!(orthonormalized(&before, 1), orthonormalized(&before, 2));
    }

    #[test]
    fn an_orthonormal_head_is_left_as_it_is() {
        // Short and long tails, some of them mostly or wholly within the head's span.
        for (done, count, outside) in
            [(6, 8, 1.0), (2, 9, 1.0), (6, 8, 1e-9), (5, 11, 1e-9), (6, 7, 0.0)]
        {
            let head = orthonormal_rows(done, 20);
            let mut before = uniform::<f64>((count, done), 0).dot(&head)
                + uniform::<f64>((count, 20), 1) * outside;
            before.slice_mut(s![..done, ..]).assign(&head);
            on_each_instruction_set(|_| {
                let mut after = before.clone();
                orthonormalize_after(&Ctx::default(), after.view_mut(), done).unwrap();
                assert_eq!(after.slice(s![..done, ..]), head);
                assert_same_spans(&before, &after, 2e-14);
            });
        }
    }
}
