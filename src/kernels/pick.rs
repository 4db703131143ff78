//! Reads rows that are named by their positions.

use ndarray::ArrayView2;

use super::Kind;
use super::lanes::{LANES, Lanes, per_lane};
use super::simd::prefetch;
use super::view::{MatrixView, with_reader};
use crate::real::Real;

impl<'a> MatrixView<'a> {
    pub fn of_positions(view: ArrayView2<'a, i64>) -> Self {
        let strides =
            [0, 1].map(|axis| view.strides()[axis].wrapping_mul(size_of::<i64>() as isize));
        // SAFETY: the view borrows exactly these entries for `'a`.
        unsafe { Self::new(view.as_ptr().cast(), Kind::I64, view.dim().into(), strides) }
    }

    /// Calls `visit` on each entry of the first row, as an integer. An entry that is not a whole
    /// number reads as `i64::MAX`.
    #[inline(always)]
    pub fn each_position(&self, mut visit: impl FnMut(i64)) {
        assert!(self.rows() > 0);
        macro_rules! each {
            ($type:ty) => {
                for at in 0..self.columns() {
                    // SAFETY: the entry is within the shape, and of this type.
                    let entry = unsafe { self.address(0, at).cast::<$type>().read_unaligned() };
                    visit(entry as i64);
                }
            };
        }
        match self.kind {
            Kind::I64 => each!(i64),
            Kind::I32 => each!(i32),
            _ => (0..self.columns()).map(|at| self.get(0, at)).for_each(|entry| {
                visit(if entry.fract() == 0.0 { entry as i64 } else { i64::MAX });
            }),
        }
    }

    /// Writes the chosen rows to `out`, one after another.
    pub fn gather<T: Real>(&self, rows: &[usize], out: &mut [T]) {
        let columns = self.columns();
        assert!(rows.iter().all(|&row| row < self.rows()));
        // SAFETY: every row was just checked, and every column is within the shape.
        unsafe {
            with_reader!(self.kind, read => {
                for (&row, out) in rows.iter().zip(out.chunks_exact_mut(columns)) {
                    for (column, to) in out.iter_mut().enumerate() {
                        *to = T::of(read(self.address(row, column)));
                    }
                }
            })
        }
    }
}

/// Whether a position is outside a table of `rows` rows, and is not −1 or `rows` either.
#[inline(always)]
pub fn is_stray(position: i64, rows: usize) -> bool {
    (position as u64).wrapping_add(1) > rows as u64 + 1
}

/// Writes the rows of `table` at each lane's `positions` to that lane of `out`, and returns how
/// many each has. Padding is passed over, and a lane with a stray position has none. `found` is
/// working space, with an entry for each row of `out`, which must be as many as any lane has
/// positions.
///
/// It is kept out of `vectorized` code, where it would become gather instructions at a third of the
/// speed.
#[inline(never)]
pub fn pick_into_lanes(
    table: MatrixView,
    positions: &[MatrixView; LANES],
    found: &mut [[usize; LANES]],
    out: &mut [Lanes],
) -> [usize; LANES] {
    let (rows, mut counts) = (table.rows(), [0; LANES]);
    if rows == 0 {
        return counts;
    }
    let last = (table.columns() as isize - 1).wrapping_mul(table.strides[1]);
    for (lane, positions) in positions.iter().enumerate() {
        let (mut count, mut stray) = (0, false);
        if positions.rows() > 0 {
            assert!(positions.columns() <= found.len());
            positions.each_position(
                #[inline(always)]
                |position| {
                    if (position as u64) < rows as u64 {
                        // SAFETY: there are no more rows than positions, which were just counted.
                        unsafe { found.get_unchecked_mut(count)[lane] = position as usize };
                        count += 1;
                        let row = table.address(position as usize, 0);
                        prefetch(row);
                        prefetch(row.wrapping_offset(last));
                    } else {
                        stray |= is_stray(position, rows);
                    }
                },
            );
        }
        found[count..].iter_mut().for_each(|rows| rows[lane] = 0);
        counts[lane] = if stray { 0 } else { count };
    }
    // SAFETY: every entry of `found` has just been set to a row of the table, and every column is
    // within it.
    unsafe {
        with_reader!(table.kind, read => for (rows, line) in found.iter().zip(out.chunks_exact_mut(table.columns())) {
            let mut starts = [table.first; LANES];
            for lane in 0..LANES {
                starts[lane] = table.address(rows[lane], 0);
            }
            for (column, to) in line.iter_mut().enumerate() {
                let step = (column as isize).wrapping_mul(table.strides[1]);
                *to = per_lane!(lane => read(starts[lane].wrapping_offset(step)));
            }
        });
    }
    counts
}

#[cfg(test)]
mod tests {
    use ndarray::{Axis, array};

    use super::*;
    use crate::kernels::testing::uniform;

    #[test]
    fn picked_rows_reach_their_lane_without_padding() {
        for columns in [1, 3, 5] {
            let table = uniform::<f64>((6, columns), 0);
            let (padded, stray) = (array![[4.0, -1.0, 0.0, 6.0, 4.0]], array![[1.0, 7.0]]);
            let mut positions = [MatrixView::from(stray.view()); LANES];
            positions[5] = padded.view().into();
            let (mut out, mut plain) = (vec![Lanes::ZERO; 5 * columns], vec![0.0; 3 * columns]);
            let counts =
                pick_into_lanes(table.view().into(), &positions, &mut [[9; LANES]; 5], &mut out);
            assert_eq!(counts, [0, 0, 0, 0, 0, 3, 0, 0]);
            MatrixView::from(table.view()).gather(&[4, 0, 4], &mut plain);
            assert!(table.select(Axis(0), &[4, 0, 4]).iter().eq(&plain));
            assert!(out[..3 * columns].iter().map(|entry| entry.0[5]).eq(plain));
        }
    }
}
