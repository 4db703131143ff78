//! `out += a·bᵀ` for a few rows of `a`, on `b` as it lies in memory. Packing `b` would cost more
//! than the product, so each entry is a dot product, and a tile of them is summed in registers.

use ndarray::{ArrayView2, ArrayViewMut2};
use pulp::{Simd, with_simd};

use super::simd::{Cpu, Float, lanes, load};
use crate::real::Real;

/// Rows of `b` in a tile. They stay in the first-level cache while all rows of `a` pass.
const OUTPUTS: usize = 4;

/// The sum of each vector's lanes. Four float32 vectors are interleaved and then summed together,
/// which takes under half the instructions.
#[inline(always)]
pub(super) fn totals<S: Simd, T: Float>(simd: S, sums: [T::Vector<S>; OUTPUTS]) -> [T; OUTPUTS] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::any::TypeId;
        use std::arch::x86_64::*;

        use pulp::x86::{V3, V4};
        let is = |set: TypeId| TypeId::of::<S>() == set && size_of::<T>() == size_of::<f32>();
        macro_rules! interleaved {
            ($add:ident, $low:ident, $high:ident, $shuffle:ident) => {{
                let [a, b, c, d] = bytemuck::cast(sums);
                let (ab, cd) = ($add($low(a, b), $high(a, b)), $add($low(c, d), $high(c, d)));
                $add($shuffle::<0x44>(ab, cd), $shuffle::<0xee>(ab, cd))
            }};
        }
        if is(TypeId::of::<V3>()) || is(TypeId::of::<V4>()) {
            // SAFETY: a `V3` exists only where there is AVX2, and a `V4` only where there is AVX-512.
            return bytemuck::cast(unsafe {
                let halves = if is(TypeId::of::<V4>()) {
                    let all = interleaved!(
                        _mm512_add_ps,
                        _mm512_unpacklo_ps,
                        _mm512_unpackhi_ps,
                        _mm512_shuffle_ps
                    );
                    _mm256_add_ps(_mm512_castps512_ps256(all), _mm512_extractf32x8_ps::<1>(all))
                } else {
                    interleaved!(
                        _mm256_add_ps,
                        _mm256_unpacklo_ps,
                        _mm256_unpackhi_ps,
                        _mm256_shuffle_ps
                    )
                };
                _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps::<1>(halves))
            });
        }
    }
    let [a, b, c, d] = sums;
    [T::total(simd, a), T::total(simd, b), T::total(simd, c), T::total(simd, d)]
}

/// The dot products of `ROWS` rows of `a`, from `first` on, with the lines of `b`.
#[inline(always)]
fn tile<S: Simd, T: Float, const ROWS: usize>(
    simd: S,
    (a, first): (&ArrayView2<T>, usize),
    b: [&[T]; OUTPUTS],
) -> [[T; OUTPUTS]; ROWS] {
    let (width, len, zero) = (lanes::<T, S>(), a.ncols(), T::splat(simd, T::zero()));
    let mut rows: [&[T]; ROWS] = [&[]; ROWS];
    for (i, row) in rows.iter_mut().enumerate() {
        *row = a.row(first + i).to_slice().expect("a contiguous row");
    }
    assert!(b.iter().all(|line| line.len() == len));
    let (mut sums, mut lines) = ([[zero; OUTPUTS]; ROWS], [zero; OUTPUTS]);
    let (mut at, whole) = (0, len / width * width);
    while at < whole {
        // SAFETY: a vector from `at` ends within `len`, the length of every row and every line.
        unsafe {
            let mut values = [zero; ROWS];
            for i in 0..ROWS {
                values[i] = load::<T, S>(rows[i].as_ptr().add(at));
            }
            for j in 0..OUTPUTS {
                let line = load::<T, S>(b[j].as_ptr().add(at));
                for i in 0..ROWS {
                    sums[i][j] = T::fma(simd, values[i], line, sums[i][j]);
                }
            }
        }
        at += width;
    }
    if whole < len {
        for j in 0..OUTPUTS {
            lines[j] = T::load_some(simd, &b[j][whole..]);
        }
        for i in 0..ROWS {
            let values = T::load_some(simd, &rows[i][whole..]);
            for j in 0..OUTPUTS {
                sums[i][j] = T::fma(simd, values, lines[j], sums[i][j]);
            }
        }
    }
    let mut found = [[T::zero(); OUTPUTS]; ROWS];
    for i in 0..ROWS {
        found[i] = totals::<S, T>(simd, sums[i]);
    }
    found
}

/// Adds `a·bᵀ` to `out`. The rows of all three must be contiguous.
#[with_simd(add_dots = Cpu)]
#[inline(always)]
pub fn add_dots_on<S: Simd, T: Float, O: Real>(
    simd: S,
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
    out: ArrayViewMut2<'_, O>,
) {
    let (mut out, (rows, outputs)) = (out, (a.nrows(), b.nrows()));
    assert_eq!(out.dim(), (rows, outputs));
    for output in (0..outputs).step_by(OUTPUTS) {
        // Lines past the end repeat the last one, and their results are dropped.
        let mut lines: [&[T]; OUTPUTS] = [&[]; OUTPUTS];
        for (j, line) in lines.iter_mut().enumerate() {
            *line = b.row((output + j).min(outputs - 1)).to_slice().expect("a contiguous row");
        }
        let mut row = 0;
        macro_rules! add_tile {
            ($rows:literal) => {
                for totals in tile::<S, T, $rows>(simd, (&a, row), lines) {
                    let to =
                        &mut out.row_mut(row).into_slice().expect("a contiguous row")[output..];
                    match to.first_chunk_mut::<OUTPUTS>() {
                        Some(to) => (0..OUTPUTS).for_each(|j| to[j] += O::of(totals[j].wide())),
                        None => (0..to.len()).for_each(|j| to[j] += O::of(totals[j].wide())),
                    }
                    row += 1;
                }
            };
        }
        while row < rows {
            match rows - row {
                1 => add_tile!(1),
                4 | 7 | 8 if S::REGISTER_COUNT >= 32 => add_tile!(4),
                2 | 4 => add_tile!(2),
                6.. if S::REGISTER_COUNT >= 32 => add_tile!(6),
                _ => add_tile!(3),
            }
        }
    }
}
