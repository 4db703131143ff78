//! Blocked Householder reduction `A = Q·T·Qᵀ` to tridiagonal form, on the upper triangle.
//!
//! Within a panel the update `A − VᵀW − WᵀV` is kept pending, and applied by one product at its
//! end. The last rows, which stay in cache, go to [`fused`].

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use pulp::{Simd, with_simd};

use super::fused;
use crate::error::Result;
use crate::kernels::gemm::{Update, gemm};
use crate::kernels::simd::{Cpu, Float, axpy, dot, lanes, load, vectorized};
use crate::kernels::tuning::eigh::{
    BACK_PANEL, BAND_ENTRIES, FUSED_ORDER, PANEL, ROW_OVERHEAD, UPDATE_TILE,
};
use crate::memory::zeros;
use crate::parallel::{Ctx, Split, steps};
use crate::solvers::householder::{block_factor, reflector};

pub struct Reduced<T> {
    pub diagonal: Vec<f64>,
    pub off_diagonal: Vec<f64>,
    /// Row `j` holds reflector `j`, which starts at column `j + 1`.
    reflectors: Array2<T>,
    taus: Vec<T>,
}

pub fn reduce<T: Float>(cx: &Ctx, mut matrix: Array2<T>) -> Result<Reduced<T>> {
    let order = matrix.nrows();
    let blocked = order.saturating_sub(FUSED_ORDER).next_multiple_of(PANEL);
    let (mut found, height) = (Vec::with_capacity(order), 2 * PANEL.min(blocked));
    // Rows 2i and 2i + 1 hold the panel's pair (v, w); `swapped` holds (w, v).
    let (mut pending, mut swapped) = (cx.zeros::<T>(height, order)?, cx.zeros(height, order)?);
    for panel in steps(0..blocked, PANEL) {
        for j in panel.clone() {
            let entries = matrix.as_slice_mut().expect("row-major");
            let (row, below) = entries[j * order..].split_at_mut(order);
            let pairs = pending.as_slice_mut().expect("row-major");
            let (earlier, current) = pairs.split_at_mut(2 * (j - panel.start) * order);
            let (beta, tau) = vectorized(
                #[inline(always)]
                || reflector(row[j + 1], &mut row[j + 2..]),
            );
            found.push([row[j], beta, tau]);
            row[..=j].fill(T::zero());
            row[j + 1] = T::one();
            let vector = &row[j + 1..];
            let mut sums = trailing_product(cx, below, earlier, order, vector)?;
            let (image, next_update) = sums.split_at_mut(vector.len());
            vectorized(
                #[inline(always)]
                || {
                    image.iter_mut().for_each(|value| *value *= tau);
                    axpy(image, T::of(-0.5) * tau * dot(image, vector), vector);
                    if j + 1 < panel.end {
                        subtract_pair(next_update, (image[0], vector), (T::one(), image));
                        axpy(&mut below[j + 1..order], T::one(), next_update);
                    }
                },
            );
            current[j + 1..order].copy_from_slice(vector);
            current[order + j + 1..2 * order].copy_from_slice(image);
            let (pair, after) = (2 * (j - panel.start), panel.end - j - 1);
            for (line, values) in [(pair, &image[after..]), (pair + 1, &vector[after..])] {
                swapped.row_mut(line).into_slice().expect("row-major")[panel.end..]
                    .copy_from_slice(values);
            }
        }
        let start = panel.end;
        let factors = [&pending, &swapped].map(|pairs| pairs.slice(s![.., start..]));
        subtract_from_upper(cx, matrix.slice_mut(s![start.., start..]), factors)?;
    }
    cx.each_row(matrix.slice_mut(s![blocked.., ..]), &|_, row| row[..blocked].fill(T::zero()))?;
    fused::reduce(matrix.slice_mut(s![blocked.., blocked..]), &mut found);
    let diagonal = found.iter().map(|step| step[0].wide()).collect();
    let (off_diagonal, taus) =
        found[..order - 1].iter().map(|step| (step[1].wide(), step[2])).unzip();
    Ok(Reduced { diagonal, off_diagonal, reflectors: matrix, taus })
}

#[inline(always)]
fn subtract_pair<T: Float>(y: &mut [T], (a, x): (T, &[T]), (b, z): (T, &[T])) {
    for ((y, &x), &z) in y.iter_mut().zip(x).zip(z) {
        *y -= a * x + b * z;
    }
}

/// Subtracts `leftᵀ·right` from `out`, at least on and above the diagonal.
fn subtract_from_upper<T: Float>(
    cx: &Ctx,
    mut out: ArrayViewMut2<T>,
    [left, right]: [ArrayView2<T>; 2],
) -> Result<()> {
    let (order, (height, width)) = (out.nrows(), UPDATE_TILE);
    let strips = steps(0..order, height).zip(out.axis_chunks_iter_mut(Axis(0), height));
    cx.each(strips, |(rows, strip)| {
        let (mut strip, right) =
            (strip.slice_move(s![.., rows.start..]), right.slice(s![.., rows.start..]));
        let (left, tiles) = (left.slice(s![.., rows]), strip.axis_chunks_iter_mut(Axis(1), width));
        cx.each(tiles.zip(right.axis_chunks_iter(Axis(1), width)), |(tile, right)| {
            gemm(tile, Update::Subtract, left.t(), right);
            Ok(())
        })
    })
}

/// Returns `(A − U)·x`, followed by the first row of `−U`, which the next step needs.
///
/// The symmetric `A` is the upper triangle in the last `x.len()` columns of `entries`. `U` is the
/// pending update `Σ v·wᵀ + w·vᵀ`, from the same columns of `pairs`. Rows are `stride` apart in
/// both.
fn trailing_product<T: Float>(
    cx: &Ctx,
    entries: &[T],
    pairs: &[T],
    stride: usize,
    x: &[T],
) -> Result<Vec<T>> {
    let (order, first) = (x.len(), stride - x.len());
    // Each task takes a band of equal cost, and some of the pairs. Past 16, tasks grow before they
    // multiply, since each adds a partial result of its own.
    let affordable = order * order / 2 / BAND_ENTRIES;
    let bands = (affordable.min(16.max(affordable / 16)) / 2 * 2).clamp(1, 64);
    let edge = |band: usize| {
        let (top, done) = (order as f64 + ROW_OVERHEAD, band as f64 / bands as f64);
        (top - (top * top * (1.0 - done) + ROW_OVERHEAD.powi(2) * done).sqrt()).round() as usize
    };
    let part = |band: Range<usize>| {
        let mut sums = vec![T::zero(); 2 * order];
        let (image, first_row) = sums.split_at_mut(order);
        add_band(&entries[first..], stride, edge(band.start)..edge(band.end), x, image);
        vectorized(
            #[inline(always)]
            || {
                for pair in pairs.chunks_exact(2 * stride).skip(band.start).step_by(bands) {
                    let (v, w) = (&pair[first..stride], &pair[stride + first..]);
                    subtract_pair(image, (dot(w, x), v), (dot(v, x), w));
                    subtract_pair(first_row, (w[0], v), (v[0], w));
                }
            },
        );
        Ok(sums)
    };
    cx.reduce(Split::sized(bands, 1), part, |mut sums, other| {
        vectorized(
            #[inline(always)]
            || axpy(&mut sums, T::one(), &other),
        );
        Ok(sums)
    })
}

/// Adds to `y` what the given rows of the upper triangle, and their mirror image, make of `x`.
#[with_simd(add_band = Cpu)]
#[inline(always)]
fn add_band_on<S: Simd, T: Float>(
    simd: S,
    entries: &[T],
    stride: usize,
    rows: Range<usize>,
    x: &[T],
    y: &mut [T],
) {
    const ROWS: usize = 4;
    let order = x.len();
    // Successive products run in opposite directions, so each starts on rows still in the cache.
    let groups = rows.len().div_ceil(ROWS);
    for step in 0..groups {
        let first =
            rows.start + ROWS * if order.is_multiple_of(2) { step } else { groups - 1 - step };
        let group = first..rows.end.min(first + ROWS);
        // The columns from `split` on are whole vectors, clear of the diagonal.
        let whole = if group.len() == ROWS { (order - group.end) / lanes::<T, S>() } else { 0 };
        let split = order - whole * lanes::<T, S>();
        for i in group.clone() {
            let row = &entries[i * stride..][..split];
            let mut sum = row[i] * x[i];
            for j in i + 1..split {
                sum += row[j] * x[j];
                y[j] += row[j] * x[i];
            }
            y[i] += sum;
        }
        if whole == 0 {
            continue;
        }
        let row = |i: usize| entries[(first + i) * stride..][split..order].as_ptr();
        let (lines, xs, ys) =
            ([row(0), row(1), row(2), row(3)], x[split..].as_ptr(), y[split..order].as_mut_ptr());
        let mut sums = [T::splat(simd, T::zero()); ROWS];
        let mut factors = sums;
        for i in 0..ROWS {
            factors[i] = T::splat(simd, x[first + i]);
        }
        for at in (0..whole).map(|v| v * lanes::<T, S>()) {
            // SAFETY: each pointer is that of a slice of `whole` vectors, and the accesses are
            // unaligned.
            unsafe {
                let (own, mut total) = (load::<T, S>(xs.add(at)), load::<T, S>(ys.add(at)));
                for i in 0..ROWS {
                    let entries = load::<T, S>(lines[i].add(at));
                    sums[i] = T::fma(simd, entries, own, sums[i]);
                    total = T::fma(simd, entries, factors[i], total);
                }
                ys.add(at).cast::<T::Vector<S>>().write_unaligned(total);
            }
        }
        for i in 0..ROWS {
            y[first + i] += T::total(simd, sums[i]);
        }
    }
}

impl<T: Float> Reduced<T> {
    /// Transforms rows that are eigenvectors of `T` back into eigenvectors of `A`.
    pub fn back_transform(&self, cx: &Ctx, mut vectors: ArrayViewMut2<T>) -> Result<()> {
        let (count, order) = vectors.dim();
        let width = BACK_PANEL.min((count / 4).max(16));
        let mut panels: Vec<_> =
            steps(0..order - 1, width).map(|panel| (panel, Array2::zeros((0, 0)))).collect();
        let reflectors =
            |panel: &Range<usize>| self.reflectors.slice(s![panel.clone(), panel.start + 1..]);
        cx.each(&mut panels, |(panel, factor)| {
            *factor = block_factor(reflectors(panel), &self.taus[panel.clone()]);
            Ok(())
        })?;
        let split = Split::new(count, order * order, (count / 16).clamp(width.min(24) / 2, 160));
        cx.each(vectors.axis_chunks_iter_mut(Axis(0), split.size), |mut part| {
            for (panel, factor) in panels.iter().rev() {
                cx.check()?;
                let tail = part.slice_mut(s![.., panel.start + 1..]);
                // With a column-major result, the kernel packs the vectors and not the reflectors.
                let mut overlap = zeros(panel.len(), tail.nrows())?.reversed_axes();
                let mut amounts = zeros(tail.nrows(), panel.len())?;
                gemm(overlap.view_mut(), Update::Replace, tail.view(), reflectors(panel).t());
                gemm(amounts.view_mut(), Update::Replace, overlap.view(), factor.t());
                gemm(tail, Update::Subtract, amounts.view(), reflectors(panel));
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use ndarray::aview1;

    use super::*;
    use crate::kernels::testing::*;

    /// The entries of the upper triangle, with NaN below it.
    fn upper_entries<T: Float>(matrix: &Array2<T>) -> Vec<T> {
        matrix
            .indexed_iter()
            .map(|((i, j), &entry)| if i <= j { entry } else { T::nan() })
            .collect()
    }

    #[test]
    fn bands_of_one_triangle_add_up_to_the_product() {
        fn check<T: Float>(order: usize, tolerance: f64) {
            let (matrix, x) = (random_symmetric::<T>(order, 0), uniform::<T>((1, order), 1));
            let (entries, expected) = (upper_entries(&matrix), wide(&matrix).dot(&wide(&x.row(0))));
            on_each_instruction_set(|_| {
                let mut y = vec![T::zero(); order];
                for rows in [0..order / 3, order / 3..order] {
                    add_band(&entries, order, rows, x.as_slice().unwrap(), &mut y);
                }
                assert_close(&aview1(&y), &expected, tolerance);
            });
        }
        for order in [1, 5, 42, 43] {
            check::<f32>(order, 1e-5);
            check::<f64>(order, 1e-14);
        }
    }

    #[test]
    fn a_product_in_four_bands_allows_for_the_pending_update() {
        let order = (8 * BAND_ENTRIES).isqrt() + 1;
        let (matrix, x) = (random_symmetric::<f64>(order, 0), uniform((1, order), 1));
        let pairs = uniform::<f64>((10, order), 2);
        let half = pairs.slice(s![..;2, ..]).t().dot(&pairs.slice(s![1..;2, ..]));
        let update = &half + &half.t();
        let (entries, pairs) = (upper_entries(&matrix), pairs.as_slice().unwrap());
        let found =
            trailing_product(&Ctx::default(), &entries, pairs, order, x.as_slice().unwrap());
        let (image, first_row) = found.as_ref().unwrap().split_at(order);
        assert_close(&aview1(image), &(matrix - &update).dot(&x.row(0)), 1e-12);
        assert_close(&aview1(first_row), &-&update.row(0), 1e-14);
    }

    #[test]
    fn the_reduction_is_an_orthogonal_change_of_basis() {
        // The larger order takes two panels before the fused rows.
        for order in [2, 40, FUSED_ORDER + PANEL + 1] {
            let (cx, matrix) = (&Ctx::default(), random_symmetric::<f64>(order, 0));
            let reduced = reduce(cx, matrix.clone()).unwrap();
            let restored = |mut rows: Array2<f64>| {
                reduced.back_transform(cx, rows.view_mut()).unwrap();
                rows
            };
            let probes = orthonormal_rows(2, order);
            let images = probes.dot(&tridiagonal(&reduced.diagonal, &reduced.off_diagonal));
            let probes = restored(probes);
            assert_orthonormal(&probes, 1e-14);
            assert_close(&restored(images), &probes.dot(&matrix), 5e-14);
        }
    }
}
