//! `y = A·x` on a matrix as it lies in memory. With one vector, packing would cost more than the
//! product.

use pulp::Simd;

use super::dots::totals;
use super::simd::{Cpu, Float, lanes, load, prefetch};
use super::view::{Kind, MatrixView};
use crate::error::Result;
use crate::parallel::{Ctx, steps};
use crate::real::Real;

/// Lines of the matrix that share one reading of the vector.
const LINES: usize = 4;
/// The length of the pieces of those lines that are worked on at once. Sums then move to float64.
const RUN: usize = 1024;
/// Columns that are added up before the sums move to float64.
const TERMS: usize = 256;
/// How far ahead of the product a matrix is fetched, in bytes, unless the last product read it too.
const AHEAD: usize = 4096;
/// The fewest bytes in one thread's band of rows, which take about 20 µs to read.
const BAND_BYTES: usize = 1 << 20;

thread_local! {
    /// The address of the last product's matrix, and whether that product went up its rows. Products
    /// with one matrix go down and up in turn, so that each starts with what the last left in the
    /// cache. No result depends on it.
    static LAST: std::cell::Cell<(usize, bool)> = const { std::cell::Cell::new((0, false)) };
}

/// Adds `matrix·x` to `out`, with products in `T`. If the matrix is `lower` triangular, most of its
/// zeros are skipped. Returns false, and does nothing, unless its rows or its columns are runs of
/// `T` or of `f32`.
pub fn times_vector<T: Float>(matrix: MatrixView, lower: bool, x: &[T], out: &mut [f64]) -> bool {
    assert!(matrix.columns() == x.len() && matrix.rows() == out.len());
    if has_runs::<T>(matrix) {
        by_rows(matrix, lower.then_some(0), x, out);
    } else if has_runs::<T>(matrix.t()) {
        by_columns(matrix.t(), lower, x, out);
    } else {
        return false;
    }
    true
}

fn has_runs<T: Float>(matrix: MatrixView) -> bool {
    matrix.view::<T>().is_some_and(|view| view.strides()[1] == 1)
        || matrix.view::<f32>().is_some_and(|view| view.strides()[1] == 1)
}

/// [`times_vector`], with a band of a large matrix's rows for each thread. The bands have equal areas,
/// and no sum depends on them.
pub fn times_vector_in_bands<T: Float>(
    cx: &Ctx,
    (matrix, lower): (MatrixView, bool),
    x: &[T],
    mut out: &mut [f64],
) -> Result<bool> {
    assert!(matrix.columns() == x.len() && matrix.rows() == out.len());
    let (rows, bytes) = (out.len(), out.len() * x.len() * matrix.kind().size());
    let count = (bytes / if lower { 2 * BAND_BYTES } else { BAND_BYTES }).min(cx.threads());
    if count < 2 || !has_runs::<T>(matrix) {
        return Ok(times_vector(matrix, lower, x, out));
    }
    let edge = |band: usize| {
        let row = if lower { (rows * rows * band / count).isqrt() } else { rows * band / count };
        row.next_multiple_of(LINES).min(rows)
    };
    let bands = (0..count)
        .map(|band| edge(band)..edge(band + 1))
        .map(|band| (out.split_off_mut(..band.len()).expect("the bands add up to the rows"), band));
    cx.each(bands, |(out, band)| {
        by_rows(matrix.row_range(band.clone()), lower.then_some(band.start), x, out);
        Ok(())
    })?;
    Ok(true)
}

/// A part of each of the lines from `first` on, as `T`. The last is repeated where there are too
/// few.
#[inline(always)]
fn pieces<'a, T: Float>(
    lines: MatrixView<'a>,
    (first, part): (usize, std::ops::Range<usize>),
    copy: &'a mut Vec<T>,
) -> [&'a [T]; LINES] {
    let mut found: [&[T]; LINES] = [&[]; LINES];
    let line = |i: usize| (first + i).min(lines.rows() - 1);
    if lines.kind() == Kind::of::<T>() {
        for (i, found) in found.iter_mut().enumerate() {
            *found = &lines.run(line(i)).expect("a run")[part.clone()];
        }
        return found;
    }
    copy.resize(LINES * RUN, T::zero());
    for (i, (found, copy)) in found.iter_mut().zip(copy.chunks_exact_mut(RUN)).enumerate() {
        for (to, from) in
            copy.iter_mut().zip(&lines.run::<f32>(line(i)).expect("a run")[part.clone()])
        {
            *to = T::of(from.wide());
        }
        *found = &copy[..part.len()];
    }
    found
}

/// For a band of a lower triangular matrix, `diagonal` is the index of the band's first row in it.
#[pulp::with_simd(by_rows = Cpu)]
#[inline(always)]
fn by_rows_on<S: Simd, T: Float>(
    simd: S,
    matrix: MatrixView<'_>,
    diagonal: Option<usize>,
    x: &[T],
    out: &mut [f64],
) {
    let (width, mut copy) = (lanes::<T, S>(), Vec::new());
    let (address, (last, went_up)) = (matrix.first.addr(), LAST.get());
    let (groups, rows, upward) =
        (out.len().div_ceil(LINES), out.len(), address == last && !went_up);
    LAST.set((address, upward));
    for step in 0..groups {
        let group = if upward { groups - 1 - step } else { step };
        let out = &mut out[group * LINES..rows.min((group + 1) * LINES)];
        let end = diagonal.map_or(x.len(), |first| x.len().min(first + (group + 1) * LINES));
        for part in steps(0..end, RUN) {
            let (x, lines) =
                (&x[part.clone()], pieces::<T>(matrix, (group * LINES, part), &mut copy));
            let (mut sums, whole) = ([T::splat(simd, T::zero()); LINES], x.len() / width * width);
            for at in (0..whole).step_by(width) {
                // SAFETY: a vector from `at` ends within `x`, and every line is as long as `x`.
                unsafe {
                    let factors = load::<T, S>(x.as_ptr().add(at));
                    for i in 0..LINES {
                        if address != last {
                            prefetch(lines[i].as_ptr().add(at).wrapping_byte_add(AHEAD));
                        }
                        sums[i] =
                            T::fma(simd, load::<T, S>(lines[i].as_ptr().add(at)), factors, sums[i]);
                    }
                }
            }
            if whole < x.len() {
                let rest = T::load_some(simd, &x[whole..]);
                for i in 0..LINES {
                    sums[i] = T::fma(simd, T::load_some(simd, &lines[i][whole..]), rest, sums[i]);
                }
            }
            for (out, total) in out.iter_mut().zip(totals::<S, T>(simd, sums)) {
                *out += total.wide();
            }
        }
    }
}

#[pulp::with_simd(by_columns = Cpu)]
#[inline(always)]
fn by_columns_on<S: Simd, T: Float>(
    simd: S,
    columns: MatrixView<'_>,
    lower: bool,
    x: &[T],
    out: &mut [f64],
) {
    let (width, mut copy) = (lanes::<T, S>(), Vec::new());
    for (rows, out) in steps(0..out.len(), RUN).zip(out.chunks_mut(RUN)) {
        for part in steps(0..if lower { x.len().min(rows.end) } else { x.len() }, TERMS) {
            let mut totals = [T::zero(); RUN];
            for first in part.step_by(LINES) {
                let skipped =
                    if lower { first.saturating_sub(rows.start) / width * width } else { 0 };
                let lines =
                    pieces::<T>(columns, (first, rows.start + skipped..rows.end), &mut copy);
                let mut factors = [T::splat(simd, T::zero()); LINES];
                for (factor, &value) in factors.iter_mut().zip(&x[first..]) {
                    *factor = T::splat(simd, value);
                }
                let totals = &mut totals[skipped..rows.len()];
                let whole = totals.len() / width * width;
                for at in (0..whole).step_by(width) {
                    // SAFETY: a vector from `at` ends within `totals`, and every line is as long.
                    unsafe {
                        let mut sum = load::<T, S>(totals.as_ptr().add(at));
                        for i in 0..LINES {
                            sum = T::fma(
                                simd,
                                load::<T, S>(lines[i].as_ptr().add(at)),
                                factors[i],
                                sum,
                            );
                        }
                        totals.as_mut_ptr().add(at).cast::<T::Vector<S>>().write_unaligned(sum);
                    }
                }
                if whole < totals.len() {
                    let mut sum = T::load_some(simd, &totals[whole..]);
                    for i in 0..LINES {
                        sum = T::fma(simd, T::load_some(simd, &lines[i][whole..]), factors[i], sum);
                    }
                    T::store_some(simd, &mut totals[whole..], sum);
                }
            }
            for (out, total) in out.iter_mut().zip(&totals) {
                *out += total.wide();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, aview1};

    use super::*;
    use crate::kernels::testing::{
        assert_close, layouts, lower, on_each_instruction_set, uniform, wide,
    };

    fn check<M: Real, T: Float>(shape: (usize, usize), triangular: bool, tolerance: f64) {
        let full = uniform::<M>(shape, 0);
        let matrix = if triangular { lower(&wide(&full)).mapv(M::of) } else { full };
        let x = uniform::<T>((1, shape.1), 1).into_raw_vec_and_offset().0;
        let (expected, mut taken) = (wide(&matrix).dot(&wide(&aview1(&x))) + 1.0, 0);
        for matrix in layouts(&matrix) {
            let mut out = vec![1.0; shape.0];
            if times_vector(matrix.view().into(), triangular, &x, &mut out) {
                assert_close(&Array1::from(out), &expected, tolerance);
                taken += 1;
            }
        }
        assert!(taken >= 2, "rows and columns are both read in place");
    }

    #[test]
    fn products_are_right_along_rows_and_columns() {
        on_each_instruction_set(|_| {
            for shape in [(2, 3), (7, 50), (3, 2100), (1030, 270)] {
                check::<f32, f32>(shape, false, 1e-4);
                check::<f32, f64>(shape, false, 1e-12);
                check::<f64, f64>(shape, false, 1e-12);
            }
        });
    }

    #[test]
    fn bands_give_the_bits_of_one_thread() {
        let (full, x) = (uniform::<f64>((1101, 1101), 0), vec![0.3; 1101]);
        for (matrix, triangular) in [(lower(&full), true), (full, false)] {
            let ([mut alone, mut shared], matrix) =
                ([(); 2].map(|()| vec![1.0; x.len()]), MatrixView::from(matrix.view()));
            assert!(times_vector(matrix, triangular, &x, &mut alone));
            let job = |cx: &_| times_vector_in_bands(cx, (matrix, triangular), &x, &mut shared);
            assert!(crate::parallel::run(f64::INFINITY, job).unwrap());
            assert_eq!(shared, alone);
        }
    }

    #[test]
    fn only_zeros_of_a_triangle_are_skipped() {
        for order in [5, 67, 1041] {
            check::<f64, f64>((order, order), true, 1e-12);
        }
    }
}
