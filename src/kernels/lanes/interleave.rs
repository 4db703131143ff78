//! Reads eight matrices into one of lanes, and writes lanes to eight rows.

use ndarray::ArrayViewMut2;

use super::{LANES, Lanes};
use crate::kernels::simd::{prefetch, vectorized};
use crate::kernels::view::{MatrixView, with_reader};
use crate::real::Real;

/// Writes each matrix, row after row, to its own lane of `out`. Entries past its end are left
/// alone. The memory after each is prefetched on the way.
#[inline(always)]
pub fn interleave(matrices: &[MatrixView; LANES], out: &mut [Lanes]) {
    let done = transpose_common(matrices, out);
    for (lane, entries) in matrices.iter().enumerate() {
        let (rows, columns) = (entries.rows(), entries.columns());
        if done == rows * columns {
            continue;
        }
        let lines =
            out[..rows * columns].chunks_exact_mut(columns).enumerate().skip(done / columns);
        // SAFETY: every entry read is within the shape.
        unsafe {
            with_reader!(entries.kind, read => for (row, line) in lines {
                for (column, to) in line.iter_mut().enumerate() {
                    to.0[lane] = read(entries.address(row, column));
                }
            })
        }
    }
}

/// Where all eight are contiguous runs of one float type, moves the entries that they all have by
/// register shuffles. Returns how many entries of each that was.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn transpose_common(matrices: &[MatrixView; LANES], out: &mut [Lanes]) -> usize {
    use std::arch::x86_64::*;

    use crate::kernels::Kind;

    let first = &matrices[0];
    if !matches!(first.kind, Kind::F32 | Kind::F64) {
        return 0;
    }
    let (size, mut common, mut starts) = (first.kind.size(), out.len(), [first.first; LANES]);
    for (start, entries) in starts.iter_mut().zip(matrices) {
        if entries.kind != first.kind
            || entries.strides != [size * entries.columns(), size].map(|s| s as isize)
        {
            return 0;
        }
        (*start, common) = (entries.first, common.min(entries.rows() * entries.columns()));
    }
    if common < 4 || !is_x86_feature_detected!("avx") {
        return 0;
    }
    // The data sets of a batch usually follow one another in memory, so the next eight are this far
    // on.
    let ahead = LANES * common * size;
    for step in 0..common.div_ceil(4) {
        // The last square overlaps the one before it, so that no entries are left over.
        let at = (4 * step).min(common - 4);
        let square = &mut out[at..at + 4];
        for half in [0, 4] {
            // SAFETY: AVX was detected, each run holds `common` entries, and the accesses are
            // unaligned ones of four entries within the run and four lanes within `square`, whose
            // `Lanes` are `repr(C)` arrays of eight `f64`.
            unsafe {
                macro_rules! read {
                    ($lane:expr) => {{
                        let from = starts[half + $lane].add(at * size);
                        prefetch(from.wrapping_add(ahead));
                        match first.kind {
                            Kind::F64 => _mm256_loadu_pd(from.cast()),
                            _ => _mm256_cvtps_pd(_mm_loadu_ps(from.cast())),
                        }
                    }};
                }
                let (a, b, c, d) = (read!(0), read!(1), read!(2), read!(3));
                let (even, odd) = (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
                let (even_on, odd_on) = (_mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d));
                let to = square.as_mut_ptr().cast::<f64>().add(half);
                _mm256_storeu_pd(to, _mm256_permute2f128_pd(even, even_on, 0x20));
                _mm256_storeu_pd(to.add(LANES), _mm256_permute2f128_pd(odd, odd_on, 0x20));
                _mm256_storeu_pd(to.add(2 * LANES), _mm256_permute2f128_pd(even, even_on, 0x31));
                _mm256_storeu_pd(to.add(3 * LANES), _mm256_permute2f128_pd(odd, odd_on, 0x31));
            }
        }
    }
    common
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn transpose_common(_: &[MatrixView; LANES], _: &mut [Lanes]) -> usize {
    let _ = prefetch::<u8>;
    0
}

/// Writes each lane to its own row of a row-major matrix, from row `at` on. Column `j` comes from
/// `values[j]`. Lanes past the last row are dropped.
#[inline(never)]
pub fn deinterleave<T: Real>(values: &[Lanes], matrix: &mut ArrayViewMut2<T>, at: usize) {
    /// With a constant width, the compiler transposes in registers.
    #[inline(always)]
    fn of_width<T: Real, const WIDTH: usize>(values: &[Lanes], out: &mut [T]) {
        let (values, out) = (&values[..WIDTH], &mut out[..LANES * WIDTH]);
        for lane in 0..LANES {
            for j in 0..WIDTH {
                out[lane * WIDTH + j] = T::of(values[j].0[lane]);
            }
        }
    }
    let width = matrix.ncols();
    let out = &mut matrix.as_slice_mut().expect("row-major")[at * width..];
    vectorized(
        #[inline(always)]
        || match (width, out.len() >= LANES * width) {
            (0, _) => {}
            (1, true) => of_width::<T, 1>(values, out),
            (2, true) => of_width::<T, 2>(values, out),
            (3, true) => of_width::<T, 3>(values, out),
            (4, true) => of_width::<T, 4>(values, out),
            (6, true) => of_width::<T, 6>(values, out),
            (9, true) => of_width::<T, 9>(values, out),
            _ => {
                for (lane, row) in (0..LANES).zip(out.chunks_exact_mut(width)) {
                    row.iter_mut().zip(values).for_each(|(to, value)| *to = T::of(value.0[lane]));
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::kernels::Kind;
    use crate::kernels::testing::*;

    /// `expected` holds each matrix's entries.
    fn check(matrices: &[MatrixView; LANES], expected: [Array2<f64>; LANES]) {
        const UNTOUCHED: f64 = 77.0;
        let len = expected.iter().map(|entries| entries.len()).max().unwrap() + 1;
        on_each_instruction_set(|_| {
            let mut out = vec![Lanes::all(UNTOUCHED); len];
            vectorized(
                #[inline(always)]
                || interleave(matrices, &mut out),
            );
            for (lane, entries) in expected.iter().enumerate() {
                let padded = entries.iter().chain(std::iter::repeat(&UNTOUCHED)).take(len);
                assert!(out.iter().map(|x| &x.0[lane]).eq(padded), "lane {lane}");
            }
        });
    }

    #[test]
    fn contiguous_floats_of_any_lengths_reach_their_lanes() {
        fn of_type<T: Real>() {
            for (rows, more, columns) in [(1, 0, 3), (2, 0, 2), (7, 0, 3), (5, 1, 3), (0, 1, 2)] {
                let matrices: [_; LANES] = std::array::from_fn(|lane| {
                    uniform::<T>((rows + more * (lane % 3), columns), lane as u64)
                });
                let entries = matrices.each_ref().map(|matrix| matrix.view().into());
                check(&entries, matrices.each_ref().map(|matrix| wide(matrix)));
            }
        }
        of_type::<f32>();
        of_type::<f64>();
    }

    #[test]
    fn lanes_reach_their_rows_at_any_width_and_stop_at_the_last_row() {
        let values: Vec<_> = (0..10)
            .map(|j| Lanes(std::array::from_fn(|lane| (10 * lane + j + 1) as f64)))
            .collect();
        for (rows, width) in (0..=10).flat_map(|width| [(7, width), (11, width)]) {
            let entry = |(i, j): (usize, usize)| match i {
                2..10 => values[j].0[i - 2] as f32,
                _ => 0.0,
            };
            on_each_instruction_set(|_| {
                let mut matrix = Array2::<f32>::zeros((rows, width));
                deinterleave(&values, &mut matrix.view_mut(), 2);
                assert_eq!(matrix, Array2::from_shape_fn((rows, width), entry));
            });
        }
    }

    #[test]
    fn one_matrix_of_another_type_or_layout_is_read_as_such() {
        let (plain, bytes) = (uniform::<f64>((5, 3), 0), random_bytes((5, 3), 256));
        let (transposed, single) = (uniform::<f64>((3, 5), 1), uniform::<f32>((5, 3), 2));
        for (odd, values) in [
            (entries_of(&bytes, Kind::I8), byte_values(&bytes, Kind::I8)),
            (transposed.t().into(), transposed.t().to_owned()),
            (single.view().into(), wide(&single)),
        ] {
            let mut matrices = [MatrixView::from(plain.view()); LANES];
            let mut expected = std::array::from_fn(|_| plain.clone());
            (matrices[6], expected[6]) = (odd, values);
            check(&matrices, expected);
        }
    }
}
