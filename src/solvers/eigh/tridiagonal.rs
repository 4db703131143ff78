//! Blocked Householder reduction `A = Q·T·Qᵀ` to tridiagonal form, on the upper triangle.
//!
//! Within a panel the update `A − VᵀW − WᵀV` is kept pending, and applied by one product at its end.
//! The last rows, which stay in cache, go to [`fused`].

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, Axis, s};
use pulp::{Simd, with_simd};

use super::fused;
use crate::error::Result;
use crate::kernels::product::Update;
use crate::kernels::simd::{Cpu, Float, axpy, dot, lanes, load, vectorized};
use crate::memory::zeros;
use crate::parallel::{Ctx, Split, steps};
use crate::solvers::householder::{block_factor, reflector};

const PANEL: usize = 32;
/// Reflectors applied at once on the way back.
const RESTORE_PANEL: usize = 96;
/// Below this order, half of a product with a vector is too short for a task.
const TWO_BANDS: usize = 320;
/// From this order on there is a band for about every 500 rows, which makes four or more.
const MANY_BANDS: usize = 2000;

pub struct Reduced<T> {
    pub diagonal: Vec<f64>,
    pub beside: Vec<f64>,
    /// Row `j` holds reflector `j`, which starts at column `j + 1`.
    reflectors: Array2<T>,
    taus: Vec<T>,
}

pub fn reduce<T: Float>(cx: &Ctx, mut matrix: Array2<T>) -> Result<Reduced<T>> {
    let order = matrix.nrows();
    let blocked = order.saturating_sub(fused::MOST_ORDER).next_multiple_of(PANEL);
    let (mut found, height) = (Vec::with_capacity(order), 2 * PANEL.min(blocked));
    // Rows 2i and 2i + 1 hold the panel's pair (v, w); `swapped` holds (w, v).
    let (mut pending, mut swapped) = (zeros::<T>(height, order)?, zeros(height, order)?);
    for panel in steps(0..blocked, PANEL) {
        for j in panel.clone() {
            let entries = matrix.as_slice_mut().expect("row-major");
            let (row, below) = entries[j * order..].split_at_mut(order);
            let pairs = pending.as_slice_mut().expect("row-major");
            let (earlier, current) = pairs.split_at_mut(2 * (j - panel.start) * order);
            let earlier = || earlier.chunks_exact(2 * order).map(|pair| pair.split_at(order));
            let (beta, tau) = vectorized(
                #[inline(always)]
                || {
                    for (v, w) in earlier() {
                        subtract_pair(&mut row[j..], (w[j], &v[j..]), (v[j], &w[j..]));
                    }
                    reflector(row[j + 1], &mut row[j + 2..])
                },
            );
            found.push([row[j], beta, tau]);
            row[..=j].fill(T::zero());
            row[j + 1] = T::one();
            let vector = &row[j + 1..];
            let image = trailing_product(cx, &below[j + 1..], order, vector)?;
            let (v_out, w_out) = current[..2 * order].split_at_mut(order);
            v_out[j + 1..].copy_from_slice(vector);
            let w_out = &mut w_out[j + 1..];
            w_out.copy_from_slice(&image);
            vectorized(
                #[inline(always)]
                || {
                    for (v, w) in earlier() {
                        let (v, w) = (&v[j + 1..], &w[j + 1..]);
                        subtract_pair(w_out, (dot(w, vector), v), (dot(v, vector), w));
                    }
                    w_out.iter_mut().for_each(|value| *value *= tau);
                    axpy(w_out, T::of(-0.5) * tau * dot(w_out, vector), vector);
                },
            );
        }
        let (used, start) = (2 * panel.len(), panel.end);
        for i in 0..used {
            swapped.slice_mut(s![i, start..]).assign(&pending.slice(s![i ^ 1, start..]));
        }
        let mut rest = matrix.slice_mut(s![start.., ..]);
        let strips = steps(start..order, 96).zip(rest.axis_chunks_iter_mut(Axis(0), 96));
        cx.each(strips, |(rows, strip)| {
            let out = strip.slice_move(s![.., rows.start..]);
            let right = swapped.slice(s![..used, rows.start..]);
            T::gemm(out, Update::Subtract, pending.slice(s![..used, rows]).t(), right);
            Ok(())
        })?;
    }
    matrix.slice_mut(s![blocked.., ..blocked]).fill(T::zero());
    fused::reduce(matrix.slice_mut(s![blocked.., blocked..]), &mut found);
    let diagonal = found.iter().map(|step| step[0].wide()).collect();
    let (beside, taus) = found[..order - 1].iter().map(|step| (step[1].wide(), step[2])).unzip();
    Ok(Reduced { diagonal, beside, reflectors: matrix, taus })
}

#[inline(always)]
fn subtract_pair<T: Float>(y: &mut [T], (a, x): (T, &[T]), (b, z): (T, &[T])) {
    for ((y, &x), &z) in y.iter_mut().zip(x).zip(z) {
        *y -= a * x + b * z;
    }
}

/// `A·x` for the symmetric `A` whose upper triangle starts at `entries[0]`, rows `stride` apart.
fn trailing_product<T: Float>(cx: &Ctx, entries: &[T], stride: usize, x: &[T]) -> Result<Vec<T>> {
    let order = x.len();
    // Bands of equal area; their number depends on the order alone.
    let bands = match order {
        0..TWO_BANDS => 1,
        TWO_BANDS..MANY_BANDS => 2,
        _ => (order / 500).next_power_of_two().min(64),
    };
    let edge = |band: usize| {
        order - (order as f64 * (1.0 - band as f64 / bands as f64).sqrt()).round() as usize
    };
    let part = |band: Range<usize>| {
        let mut y = vec![T::zero(); order];
        add_band(entries, stride, edge(band.start)..edge(band.end), x, &mut y);
        Ok(y)
    };
    cx.reduce(Split::sized(bands, 1), part, |mut y, other| {
        axpy(&mut y, T::one(), &other);
        Ok(y)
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
    for turn in 0..groups {
        let first =
            rows.start + ROWS * if order.is_multiple_of(2) { turn } else { groups - 1 - turn };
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
            // SAFETY: each pointer is that of a slice of `whole` vectors, and the accesses are unaligned.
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
    /// Turns rows that are eigenvectors of `T` into eigenvectors of `A`.
    pub fn restore(&self, cx: &Ctx, mut vectors: ArrayViewMut2<T>) -> Result<()> {
        let (count, order) = vectors.dim();
        let width = RESTORE_PANEL.min((count / 4).max(16));
        let mut panels: Vec<_> =
            steps(0..order - 1, width).map(|panel| (panel, Array2::zeros((0, 0)))).collect();
        let reflectors =
            |panel: &Range<usize>| self.reflectors.slice(s![panel.clone(), panel.start + 1..]);
        cx.each(&mut panels, |(panel, factor)| {
            *factor = block_factor(reflectors(panel), &self.taus[panel.clone()]);
            Ok(())
        })?;
        let split = Split::new(count, order * order, (count / 2).clamp(8, 160));
        cx.each(vectors.axis_chunks_iter_mut(Axis(0), split.size), |mut part| {
            for (panel, factor) in panels.iter().rev() {
                cx.check()?;
                let tail = part.slice_mut(s![.., panel.start + 1..]);
                let mut overlap = zeros(tail.nrows(), panel.len())?;
                let mut amounts = zeros(tail.nrows(), panel.len())?;
                T::gemm(overlap.view_mut(), Update::Replace, tail.view(), reflectors(panel).t());
                T::gemm(amounts.view_mut(), Update::Replace, overlap.view(), factor.t());
                T::gemm(tail, Update::Subtract, amounts.view(), reflectors(panel));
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
    fn a_product_in_two_bands_is_whole() {
        let (matrix, x) = (random_symmetric::<f64>(TWO_BANDS, 0), uniform((1, TWO_BANDS), 1));
        let found = trailing_product(
            &Ctx::default(),
            &upper_entries(&matrix),
            TWO_BANDS,
            x.as_slice().unwrap(),
        );
        assert_close(&aview1(&found.unwrap()), &matrix.dot(&x.row(0)), 1e-13);
    }

    #[test]
    fn the_reduction_is_an_orthogonal_change_of_basis() {
        // The larger order takes two panels before the fused rows.
        for order in [2, 40, fused::MOST_ORDER + PANEL + 1] {
            let (cx, matrix) = (&Ctx::default(), random_symmetric::<f64>(order, 0));
            let reduced = reduce(cx, matrix.clone()).unwrap();
            let restored = |mut rows: Array2<f64>| {
                reduced.restore(cx, rows.view_mut()).unwrap();
                rows
            };
            let probes = orthonormal_rows(2, order);
            let images = probes.dot(&tridiagonal(&reduced.diagonal, &reduced.beside));
            let probes = restored(probes);
            assert_orthonormal(&probes, 1e-14);
            assert_close(&restored(images), &probes.dot(&matrix), 5e-14);
        }
    }
}
