//! The lower triangle of `AᵀA` in float64, for a long matrix `A` that is read once, a block of rows
//! at a time. This is the schedule; the blocks bring the arithmetic.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::block::Block;
use super::load::Conversion;
use super::simd::{Float, axpy};
use super::tile::add_cross;
use super::tuning::DEPTH;
use super::tuning::cross::{
    CACHED_ORDER, LEAST_SHARED_ORDER, LEAST_STRIP, LEAST_THREADED_MIRROR, PRIVATE_ORDER,
    SHARED_BLOCKS, STRIP,
};
use super::view::{Lookahead, MatrixView};
use crate::error::Result;
use crate::parallel::{Ctx, Split, steps};
use crate::real::two_sum;

/// Some rows of `A`, laid out for a kernel.
pub(crate) trait Packed: Send + Sync + Sized {
    /// The most rows in a block.
    fn depth() -> usize;
    fn new(rows: usize, order: usize) -> Result<Self>;
    /// Adds the `columns` of `blockᵀ·block` to `out`, at least on and below the diagonal.
    fn add_cross(&self, columns: Range<usize>, out: ArrayViewMut2<f64>, ahead: Lookahead);
    fn into_totals(self) -> ColumnTotals;
}

/// The column totals that were accumulated along with the products. Either vector may be empty.
#[derive(Default)]
pub struct ColumnTotals {
    pub sums: Vec<f64>,
    /// Sums of squares in two terms, which are far more accurate than the products' diagonal.
    pub squares: Vec<[f64; 2]>,
}

impl ColumnTotals {
    pub(crate) fn merge(mut self, other: Self) -> Self {
        axpy(&mut self.sums, 1.0, &other.sums);
        for ([high, low], [more, less]) in self.squares.iter_mut().zip(other.squares) {
            let (sum, lost) = two_sum(*high, more);
            (*high, *low) = (sum, *low + less + lost);
        }
        self
    }
}

impl<T: Float> Packed for Block<T> {
    fn depth() -> usize {
        DEPTH
    }

    fn new(rows: usize, order: usize) -> Result<Self> {
        Self::panels(rows, order)
    }

    fn add_cross(&self, columns: Range<usize>, out: ArrayViewMut2<f64>, ahead: Lookahead) {
        add_cross(self, columns, out, ahead);
    }

    fn into_totals(self) -> ColumnTotals {
        ColumnTotals { sums: self.sums, squares: self.squares }
    }
}

/// Fills a block with the given rows, and says where the rows after them lie.
pub type Fill<'a, B> = &'a (dyn Fn(Range<usize>, &mut B) -> Lookahead + Sync);

fn split(rows: usize, order: usize, depth: usize) -> Split {
    // A task must outweigh its own total, which costs less while that stays in cache.
    // The first four tasks may be shorter, since the strips of one block feed only a few threads.
    let least = (rows / 4).clamp(2 * order, if order <= CACHED_ORDER { 2 } else { 4 } * order);
    // Once there are enough tasks, each must outweigh the allocation of its block too.
    let least = least.max((rows / 16).min(3 * DEPTH));
    // Deeper blocks are those of integers, whose products are quicker.
    let least = if depth > DEPTH { (2 * least).next_multiple_of(depth) } else { least };
    Split::new(rows, order * order / 2 + 8 * order, least).aligned(8)
}

pub(crate) fn lower_cross<B: Packed>(
    cx: &Ctx,
    (rows, order): (usize, usize),
    fill: Fill<B>,
) -> Result<(Array2<f64>, ColumnTotals)> {
    let split = split(rows, order, B::depth());
    if order <= PRIVATE_ORDER && (split.count() > 1 || order < LEAST_SHARED_ORDER) {
        by_rows(cx, split, order, fill)
    } else {
        by_strips(cx, rows, order, fill)
    }
}

/// `AᵀA` of entries as they are, with both triangles.
pub fn cross_of<T: Float>(cx: &Ctx, entries: MatrixView) -> Result<Array2<f64>> {
    let fill = |rows: Range<usize>, block: &mut Block<T>| {
        block.load(entries.row_range(rows.clone()), Conversion::Copy);
        Lookahead::over(entries.row_range(rows.end..rows.end + rows.len()))
    };
    let mut total = lower_cross(&cx.silent(), (entries.rows(), entries.columns()), &fill)?.0;
    mirror_lower(cx, total.view_mut())?;
    Ok(total)
}

/// Where to cut some columns of a triangle into two of equal area, if both are worth a task.
fn middle(order: usize, depth: usize, columns: &Range<usize>) -> Option<usize> {
    let [left, right] = [columns.start, columns.end].map(|column| (order - column).pow(2));
    let cut = (order - ((left + right) / 2).isqrt() + STRIP / 2) / STRIP * STRIP;
    let worthwhile = (left - right) / 2 * depth >= 2 * LEAST_STRIP;
    (worthwhile && columns.start < cut && cut < columns.end).then_some(cut)
}

/// Adds a block's product in strips, which threads with no rows of their own can take.
fn add_shared<B: Packed>(
    cx: &Ctx,
    block: &B,
    columns: Range<usize>,
    out: ArrayViewMut2<f64>,
    ahead: Lookahead,
) -> Result<()> {
    let Some(cut) = middle(out.nrows(), B::depth(), &columns) else {
        block.add_cross(columns, out, ahead);
        return Ok(());
    };
    let ((left, right), [early, late]) =
        (out.split_at(Axis(1), cut - columns.start), ahead.halves());
    cx.join(
        || add_shared(cx, block, columns.start..cut, left, early),
        || add_shared(cx, block, cut..columns.end, right, late),
    )?;
    Ok(())
}

fn by_rows<B: Packed>(
    cx: &Ctx,
    split: Split,
    order: usize,
    fill: Fill<B>,
) -> Result<(Array2<f64>, ColumnTotals)> {
    let part = |rows: Range<usize>| {
        let mut total = cx.zeros(order, order)?;
        let mut block = B::new(B::depth().min(rows.len()), order)?;
        for piece in steps(rows.clone(), B::depth()) {
            let ahead = fill(piece, &mut block);
            add_shared(cx, &block, 0..order, total.view_mut(), ahead)?;
            cx.check()?;
        }
        cx.advance(rows.len())?;
        Ok((total, block.into_totals()))
    };
    cx.reduce(split, part, |(mut total, totals), (other, other_totals)| {
        cx.each_row(total.view_mut(), &|i, row| {
            axpy(&mut row[..=i], 1.0, other.row(i).to_slice().expect("a row"));
        })?;
        Ok((total, totals.merge(other_totals)))
    })
}

/// Tasks share one result, by strips. The next blocks are packed while the last are multiplied.
fn by_strips<B: Packed>(
    cx: &Ctx,
    rows: usize,
    order: usize,
    fill: Fill<B>,
) -> Result<(Array2<f64>, ColumnTotals)> {
    let mut total = cx.zeros(order, order)?;
    let count = (2 * SHARED_BLOCKS).min(rows.div_ceil(B::depth()));
    let mut blocks =
        (0..count).map(|_| B::new(B::depth().min(rows), order)).collect::<Result<Vec<_>>>()?;
    let batch_rows = SHARED_BLOCKS * B::depth();
    let pack = |first: usize, blocks: &mut [B]| {
        let pieces = steps(first..rows.min(first + batch_rows), B::depth());
        cx.each(pieces.zip(blocks), |(piece, block)| {
            fill(piece, block);
            Ok(())
        })
    };
    let (mut current, mut next) = blocks.split_at_mut(SHARED_BLOCKS.min(count));
    pack(0, current)?;
    for batch in steps(0..rows, batch_rows) {
        let filled = &current[..batch.len().div_ceil(B::depth())];
        let strips = steps(0..order, STRIP).zip(total.axis_chunks_iter_mut(Axis(1), STRIP));
        let multiply = || {
            cx.each(strips, |(columns, mut strip)| {
                for block in filled {
                    block.add_cross(columns.clone(), strip.view_mut(), Lookahead::none());
                }
                Ok(())
            })
        };
        cx.join(multiply, || pack(batch.end, next))?;
        std::mem::swap(&mut current, &mut next);
        cx.advance(batch.len())?;
    }
    Ok((
        total,
        blocks.into_iter().map(B::into_totals).reduce(ColumnTotals::merge).unwrap_or_default(),
    ))
}

/// Copies the lower triangle of a matrix with contiguous rows over the upper one.
pub fn mirror_lower(cx: &Ctx, mut matrix: ArrayViewMut2<f64>) -> Result<()> {
    const SIDE: usize = 32;
    let order = matrix.nrows();
    if order <= SIDE {
        for i in 0..order {
            (0..i).for_each(|j| matrix[[j, i]] = matrix[[i, j]]);
        }
        return Ok(());
    }
    let cx = &if order < LEAST_THREADED_MIRROR { cx.serial() } else { cx.clone() };
    let (top, bottom) = matrix.split_at(Axis(0), (order / 2).next_multiple_of(8));
    let half = top.nrows();
    let ((first, mut upper), (lower, last)) =
        (top.split_at(Axis(1), half), bottom.split_at(Axis(1), half));
    let bands = steps(0..half, SIDE).zip(upper.axis_chunks_iter_mut(Axis(0), SIDE));
    cx.each(bands, |(rows, mut band)| {
        for columns in steps(0..order - half, SIDE) {
            let from = lower.slice(s![columns.clone(), rows.clone()]);
            transpose(from, band.slice_mut(s![.., columns]));
        }
        Ok(())
    })?;
    cx.join(|| mirror_lower(cx, first), || mirror_lower(cx, last)).map(drop)
}

/// Writes `fromᵀ` to `to`, whose rows are contiguous. The matrices must be small enough for the cache.
pub fn transpose(from: ArrayView2<f64>, mut to: ArrayViewMut2<f64>) {
    assert_eq!(from.t().dim(), to.dim());
    let (down, across) = (from.strides()[0], from.strides()[1]);
    for (i, row) in to.outer_iter_mut().enumerate() {
        for (j, entry) in row.into_slice().expect("a row").iter_mut().enumerate() {
            // SAFETY: row `j` and column `i` are within `from`, whose shape was just checked.
            *entry = unsafe { *from.as_ptr().offset(j as isize * down + i as isize * across) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::Affine;
    use crate::kernels::testing::*;

    #[test]
    fn a_table_of_images_feeds_64_threads() {
        fn strips(columns: Range<usize>) -> usize {
            middle(784, DEPTH, &columns)
                .map_or(1, |cut| strips(columns.start..cut) + strips(cut..columns.end))
        }
        assert!(split(70_000, 784, DEPTH).count() * strips(0..784) >= 2 * 64);
    }

    #[test]
    fn cross_products_are_right_on_every_instruction_set() {
        fn check<T: Float>(tolerance: f64) {
            for (shape, layout) in
                [((1, 1), 0), ((201, 7), 1), ((45, 67), 0), ((6, 131), 1), ((390, 131), 1)]
            {
                let a = &layouts(&uniform::<T>(shape, 0))[layout];
                let expected = plain_cross(a);
                on_each_instruction_set(|_| {
                    let found = cross_of::<T>(&Ctx::default(), a.view().into()).unwrap();
                    assert_close(&found, &expected, tolerance);
                });
            }
        }
        check::<f32>(2e-4);
        check::<f64>(1e-12);
    }

    #[test]
    fn both_schedules_count_every_row_once() {
        let (cx, rows, order) = (&Ctx::default(), 2 * SHARED_BLOCKS * DEPTH + 200, STRIP + 2);
        let a = (uniform::<f64>((rows, order), 0) * 99.0).round();
        let (entries, same) =
            (MatrixView::from(a.view()), Affine::new(cx, order, |_| [1.0, 0.0, 1.0, 0.0]).unwrap());
        let fill = |rows: Range<usize>, block: &mut Block<f64>| {
            block.load(entries.row_range(rows), Conversion::Summed(&same, 0));
            Lookahead::none()
        };
        let (expected, parts) = (lower(&plain_cross(&a)), Split::sized(rows, 400));
        for found in [by_rows(cx, parts, order, &fill), by_strips(cx, rows, order, &fill)] {
            let (total, totals) = found.unwrap();
            assert_eq!(lower(&total), expected);
            assert_eq!(totals.sums[..order], a.sum_axis(Axis(0)).to_vec());
        }
    }

    #[test]
    fn a_block_that_is_shared_out_keeps_its_product() {
        let a = uniform::<f64>((3, 310), 0);
        assert!(middle(310, DEPTH, &(0..310)).is_some());
        let (block, mut out) =
            (Block::<f64>::of(a.view().into()).unwrap(), Array2::zeros((310, 310)));
        add_shared(&Ctx::default(), &block, 0..310, out.view_mut(), Lookahead::none()).unwrap();
        assert_close(&lower(&out), &lower(&plain_cross(&a)), 1e-14);
    }

    #[test]
    fn threads_change_no_bit() {
        let a = uniform::<f64>((8000, 12), 0);
        assert!(split(8000, 12, DEPTH).count() > 4);
        let job = |cx: &Ctx| cross_of::<f64>(cx, a.view().into());
        assert_eq!(
            crate::parallel::run(f64::INFINITY, job).unwrap(),
            job(&Ctx::default()).unwrap()
        );
    }

    #[test]
    fn merged_squares_keep_what_rounding_drops() {
        let totals = |high, low| ColumnTotals { sums: vec![1.0], squares: vec![[high, low]] };
        let merged = totals(1e20, 2.0).merge(totals(1.0, 4.0));
        assert_eq!((merged.sums, merged.squares), (vec![2.0], vec![[1e20, 7.0]]));
    }

    #[test]
    fn mirroring_copies_the_lower_triangle() {
        for order in [1, 32, 33, 150] {
            let before = uniform::<f64>((order, order), 0);
            let mut after = before.clone();
            mirror_lower(&Ctx::default(), after.view_mut()).unwrap();
            assert_eq!(after, after.t());
            assert_eq!(lower(&after), lower(&before));
        }
    }
}
