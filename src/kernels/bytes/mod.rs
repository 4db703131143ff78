//! Exact cross products of uint8, int8 and bool entries.
//!
//! A block's products are summed in 32-bit integers, which it is too short to overflow. The totals
//! are whole numbers in float64, and so is all but a last small step of the centring.

mod grid;
mod isa;
mod pack;
mod tile;

use std::ops::Range;

use ndarray::{Array2, Axis};

use super::cross::lower_cross;
use super::scatter::{LEAST_ROUNDING_ERROR, Scatter};
use super::simd::{axpy, vectorized};
use super::tuning::bytes::SMALL_TABLE;
use super::view::{Lookahead, MatrixView};
use crate::error::Result;
use crate::parallel::{Ctx, Split, steps};
pub(crate) use grid::Grid;
use pack::Words;

/// Totals are kept under this, so that a sum of four of them is exact too. Only a table with a side
/// of over 10¹⁰ could pass it, and that one is multiplied as floats.
const EXACT: f64 = (1u64 << 51) as f64;

/// A matrix of bytes whose products can be summed exactly.
#[derive(Clone, Copy)]
pub struct Bytes<'a>(MatrixView<'a>);

/// Each column's mean as a whole number and a part of at most ½, and the sum of squares about it.
///
/// Whole numbers vary by at least the square of that part, so removing it cancels nothing.
pub struct ByteColumns {
    pub whole: Vec<f64>,
    pub part: Vec<f64>,
    pub squares: Vec<f64>,
}

impl ByteColumns {
    fn new(rows: usize, sums: &[f64], squares: impl IntoIterator<Item = f64>) -> Self {
        let rows = rows as f64;
        let whole: Vec<_> = sums.iter().map(|sum| (sum / rows).round()).collect();
        let (part, squares) = (whole.iter().zip(sums).zip(squares))
            .map(|((whole, sum), squares)| {
                let left = sum - rows * whole;
                (left / rows, (squares - whole * (sum + left)) - left * left / rows)
            })
            .unzip();
        Self { whole, part, squares }
    }
}

impl<'a> Bytes<'a> {
    pub fn of(entries: MatrixView<'a>) -> Option<Self> {
        let (rows, columns) = (entries.rows() as f64, entries.columns() as f64);
        let exact = rows.max(columns) * 255.0 * 255.0 < EXACT;
        (entries.kind.size() == 1 && exact && rows * columns > SMALL_TABLE).then_some(Self(entries))
    }

    /// The lower triangle of `XᵀX`, and with `summed` the sums of the columns.
    fn cross(self, cx: &Ctx, summed: bool) -> Result<(Array2<f64>, Vec<f64>)> {
        let entries = self.0;
        cx.begin("integer products", entries.rows());
        let fill = |rows: Range<usize>, block: &mut Words| {
            block.load(entries.row_range(rows.clone()), summed);
            Lookahead::over(entries.row_range(rows.end..rows.end + rows.len()))
        };
        let (total, totals) = lower_cross(cx, (entries.rows(), entries.columns()), &fill)?;
        Ok((total, totals.sums))
    }

    /// The products of the columns about their means.
    pub fn scatter(self, cx: &Ctx) -> Result<(Scatter, ByteColumns)> {
        let (rows, (mut total, sums)) = (self.0.rows(), self.cross(cx, true)?);
        let columns = ByteColumns::new(rows, &sums[..total.nrows()], total.diag().to_vec());
        cx.each_row(total.view_mut(), &|i, row| {
            axpy(&mut row[..=i], -columns.whole[i], &sums);
            axpy(&mut row[..=i], rows as f64 * columns.whole[i] - sums[i], &columns.whole);
        })?;
        let mut scatter = Scatter::new(total, LEAST_ROUNDING_ERROR);
        scatter.add_outer(-(rows as f64), &columns.part);
        Ok((scatter, columns))
    }

    /// The products of the rows, about the mean row if `centred`.
    pub fn gram(self, cx: &Ctx, centred: bool) -> Result<Scatter> {
        let mut total = Self(self.0.t()).cross(cx, false)?.0;
        if centred {
            centre_twice(cx, &mut total)?;
        }
        Ok(Scatter::new(total, LEAST_ROUNDING_ERROR))
    }

    /// One pass without products. `None` unless the rows are contiguous.
    pub fn columns(self, cx: &Ctx) -> Result<Option<ByteColumns>> {
        /// Few enough rows for their squares to sum in 32 bits, and columns to stay in cache.
        const PART: usize = 2048;
        let (entries, rows) = (self.0, self.0.rows());
        if entries.strides[1] != 1 {
            return Ok(None);
        }
        let mut totals = crate::memory::zeros::<f64>(2, entries.columns())?;
        cx.begin("means", entries.columns());
        let parts =
            steps(0..entries.columns(), PART).zip(totals.axis_chunks_iter_mut(Axis(1), PART));
        cx.each(parts, |(columns, mut out)| {
            let measure = |rows: Range<usize>| {
                let mut total = Array2::zeros((2, columns.len()));
                for piece in steps(rows, PART) {
                    let sums = pack::sums_and_squares(entries.part(piece, columns.clone()));
                    total
                        .iter_mut()
                        .zip(sums.iter().flatten())
                        .for_each(|(to, &x)| *to += f64::from(x));
                    cx.check()?;
                }
                Ok(total)
            };
            out.assign(
                &cx.reduce(Split::new(rows, columns.len(), PART), measure, |a, b| Ok(a + b))?,
            );
            cx.advance(columns.len())
        })?;
        Ok(Some(ByteColumns::new(rows, &totals.row(0).to_vec(), totals.row(1).to_vec())))
    }
}

/// Removes the means of the rows and columns from the lower triangle of a symmetric matrix of whole
/// numbers. Each mean goes as a whole number first, and then as a part under 1.
fn centre_twice(cx: &Ctx, total: &mut Array2<f64>) -> Result<()> {
    let order = total.nrows();
    let row_sums = |rows: Range<usize>| {
        let mut sums = vec![0i128; order];
        for i in rows {
            let (row, mut own) = (total.row(i).to_slice().expect("row-major"), 0);
            for (sum, &entry) in sums[..i].iter_mut().zip(row) {
                *sum += i128::from(entry as i64);
                own += i128::from(entry as i64);
            }
            sums[i] += own + i128::from(row[i] as i64);
        }
        Ok(sums)
    };
    let add = |a: Vec<i128>, b: Vec<i128>| Ok(a.iter().zip(b).map(|(a, b)| a + b).collect());
    let sums = cx.reduce(Split::new(order, 8 * order, 32), row_sums, add)?;
    // A row's mean less half the overall mean, as a fraction over `2·order²`.
    let (all, over) = (sums.iter().sum::<i128>(), 2 * (order as i128).pow(2));
    let (whole, part): (Vec<_>, Vec<_>) = (sums.iter().map(|sum| 2 * order as i128 * sum - all))
        .map(|mean| (mean.div_euclid(over) as f64, mean.rem_euclid(over) as f64 / over as f64))
        .unzip();
    cx.each_row(total.view_mut(), &|i, row| {
        let row = &mut row[..=i];
        vectorized(
            #[inline(always)]
            || {
                for (entry, (other, other_part)) in row.iter_mut().zip(whole.iter().zip(&part)) {
                    *entry = (*entry - (whole[i] + other)) - (part[i] + other_part);
                }
            },
        );
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::Kind;
    use crate::kernels::testing::*;

    const CASES: [(Kind, usize); 4] =
        [(Kind::U8, 12), (Kind::U8, 256), (Kind::I8, 256), (Kind::Bool, 3)];

    fn centred(table: &Array2<f64>) -> Array2<f64> {
        table - table.mean_axis(Axis(0)).unwrap()
    }

    #[test]
    fn only_large_tables_of_bytes_qualify() {
        let (bytes, longer) = (Array2::<u8>::zeros((2001, 100)), Array2::<u16>::zeros((2001, 100)));
        assert!(Bytes::of(entries_of(&bytes, Kind::U8)).is_some());
        assert!(Bytes::of(entries_of(&bytes, Kind::U8).row_range(0..2000)).is_none());
        assert!(Bytes::of(entries_of(&longer, Kind::U16)).is_none());
    }

    #[test]
    fn products_of_several_blocks_are_exact_on_every_instruction_set() {
        for (kind, levels) in CASES {
            let (cx, bytes) = (&Ctx::default(), random_bytes((5503, 37), levels));
            let expected = plain_cross(&byte_values(&bytes, kind));
            on_each_instruction_set(|_| {
                let gram =
                    Bytes::of(entries_of(&bytes, kind).t()).unwrap().gram(cx, false).unwrap();
                assert_eq!(gram.into_matrix(cx).unwrap(), expected);
            });
        }
    }

    #[test]
    fn both_sides_are_centred() {
        for (kind, levels) in CASES {
            let (cx, bytes) = (&Ctx::default(), random_bytes((21, 18), levels));
            let (table, deviations) =
                (Bytes(entries_of(&bytes, kind)), centred(&byte_values(&bytes, kind)));
            let (of_columns, of_rows) = (plain_cross(&deviations), plain_cross(&deviations.t()));
            on_each_instruction_set(|_| {
                assert_close(
                    &table.scatter(cx).unwrap().0.into_matrix(cx).unwrap(),
                    &of_columns,
                    1e-9,
                );
                assert_close(
                    &table.gram(cx, true).unwrap().into_matrix(cx).unwrap(),
                    &of_rows,
                    1e-9,
                );
            });
        }
    }

    #[test]
    fn a_column_that_hardly_varies_keeps_its_digits() {
        let mut bytes = Array2::from_elem((1000, 1), 255u8);
        bytes[[7, 0]] = 254;
        let (scatter, columns) =
            Bytes(entries_of(&bytes, Kind::U8)).scatter(&Ctx::default()).unwrap();
        assert_relative(&[scatter.diagonal()[0], columns.squares[0]], &[0.999; 2], 1e-15);
        assert_eq!((columns.whole[0], columns.part[0]), (255.0, -0.001));
    }

    #[test]
    fn a_pass_without_products_finds_means_and_squares() {
        for (kind, levels) in CASES {
            let (cx, bytes) = (&Ctx::default(), random_bytes((2100, 3), levels));
            let values = byte_values(&bytes, kind);
            let (means, squares) =
                (values.mean_axis(Axis(0)).unwrap(), plain_cross(&centred(&values)));
            on_each_instruction_set(|_| {
                let found = Bytes(entries_of(&bytes, kind)).columns(cx).unwrap().unwrap();
                assert_close(
                    &(ndarray::arr1(&found.whole) + ndarray::arr1(&found.part)),
                    &means,
                    1e-13,
                );
                assert_relative(&found.squares, &squares.diag().to_vec(), 1e-13);
            });
            assert!(Bytes(entries_of(&bytes, kind).t()).columns(cx).unwrap().is_none());
        }
    }
}
