//! `out += a·bᵀ` for a few rows of `a`, on `b` as it lies in memory. Packing `b` would cost more
//! than the product, so each entry is a dot product, and a tile of them is summed in registers.

use ndarray::{ArrayView2, ArrayViewMut2};
use pulp::{Simd, with_simd};

use super::simd::{Cpu, Float, lanes, load};
use crate::real::Real;

/// Rows of `b` in a tile. They stay in the first-level cache while all rows of `a` pass.
const OUTPUTS: usize = 4;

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
    let mut totals = [[T::zero(); OUTPUTS]; ROWS];
    for i in 0..ROWS {
        for j in 0..OUTPUTS {
            totals[i][j] = T::total(simd, sums[i][j]);
        }
    }
    totals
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
                    to.iter_mut().zip(totals).for_each(|(to, total)| *to += O::of(total.wide()));
                    row += 1;
                }
            };
        }
        while row < rows {
            match rows - row {
                1 => add_tile!(1),
                2 | 4 => add_tile!(2),
                6.. if S::REGISTER_COUNT >= 32 => add_tile!(6),
                _ => add_tile!(3),
            }
        }
    }
}
