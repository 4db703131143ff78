//! `AᵀA` in float64 for a long matrix `A` that is read once, a block of rows at a time.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, Axis};

use super::block::{Block, DEPTH, Map};
use super::cells::{Cells, Lookahead};
use super::simd::{Float, axpy};
use super::tile::{STRIP, add_cross};
use crate::error::Result;
use crate::memory::zeros;
use crate::parallel::{Ctx, Split, steps};

/// Up to this order each task sums a result of its own; beyond it they share one.
const PRIVATE_ORDER: usize = 1024;
/// Blocks packed at once when the result is shared.
const SHARED_BLOCKS: usize = 4;

/// Fills a block with the given rows, and says where the rows after them lie.
pub type Fill<'a, T> = &'a (dyn Fn(Range<usize>, &mut Block<T>) -> Lookahead + Sync);

/// `AᵀA`, and the total of whatever `fill` adds to the blocks' sums.
pub fn cross<T: Float>(
    cx: &Ctx,
    (rows, order): (usize, usize),
    fill: Fill<T>,
) -> Result<(Array2<f64>, Vec<f64>)> {
    let split = Split::new(rows, order * order / 2 + 8 * order, 4 * order).aligned(8);
    let (mut total, mut sums) = if order <= PRIVATE_ORDER && (split.count() > 1 || order < 128) {
        by_rows(cx, split, order, fill)?
    } else {
        by_strips(cx, rows, order, fill)?
    };
    mirror_lower(cx, total.view_mut())?;
    sums.resize(order, 0.0);
    Ok((total, sums))
}

/// `AᵀA` of cells as they are.
pub fn cross_of<T: Float>(cx: &Ctx, cells: Cells) -> Result<Array2<f64>> {
    let fill = |rows: Range<usize>, block: &mut Block<T>| {
        block.load(cells.row_range(rows.clone()), Map::Copy);
        Lookahead::over(cells.row_range(rows.end..rows.end + rows.len()))
    };
    Ok(cross(&cx.silent(), (cells.rows(), cells.columns()), &fill)?.0)
}

fn by_rows<T: Float>(
    cx: &Ctx,
    split: Split,
    order: usize,
    fill: Fill<T>,
) -> Result<(Array2<f64>, Vec<f64>)> {
    let part = |rows: Range<usize>| {
        let mut total = zeros(order, order)?;
        let mut block = Block::panels(DEPTH.min(rows.len()), order)?;
        for piece in steps(rows.clone(), DEPTH) {
            let ahead = fill(piece, &mut block);
            add_cross(&block, 0..order, total.view_mut(), ahead);
            cx.check()?;
        }
        cx.advance(rows.len())?;
        Ok((total, block.sums))
    };
    cx.reduce(split, part, |(mut total, mut sums), (other, other_sums)| {
        for (i, (to, from)) in total.outer_iter_mut().zip(other.outer_iter()).enumerate() {
            let (to, from) = (to.into_slice().expect("a row"), from.to_slice().expect("a row"));
            axpy(&mut to[..=i], 1.0, from);
        }
        axpy(&mut sums, 1.0, &other_sums);
        Ok((total, sums))
    })
}

fn by_strips<T: Float>(
    cx: &Ctx,
    rows: usize,
    order: usize,
    fill: Fill<T>,
) -> Result<(Array2<f64>, Vec<f64>)> {
    let mut total = zeros(order, order)?;
    let count = SHARED_BLOCKS.min(rows.div_ceil(DEPTH));
    let mut blocks =
        (0..count).map(|_| Block::panels(DEPTH.min(rows), order)).collect::<Result<Vec<_>>>()?;
    for batch in steps(0..rows, SHARED_BLOCKS * DEPTH) {
        cx.each(steps(batch.clone(), DEPTH).zip(&mut blocks), |(piece, block)| {
            fill(piece, block);
            Ok(())
        })?;
        let filled = &blocks[..batch.len().div_ceil(DEPTH)];
        let strips = steps(0..order, STRIP).zip(total.axis_chunks_iter_mut(Axis(1), STRIP));
        cx.each(strips, |(columns, mut strip)| {
            for block in filled {
                add_cross(block, columns.clone(), strip.view_mut(), Lookahead::none());
            }
            Ok(())
        })?;
        cx.advance(batch.len())?;
    }
    let mut sums = vec![0.0; order];
    blocks.iter().for_each(|block| axpy(&mut sums, 1.0, &block.sums));
    Ok((total, sums))
}

/// Copies the lower triangle over the upper one.
pub fn mirror_lower(cx: &Ctx, mut matrix: ArrayViewMut2<f64>) -> Result<()> {
    const SIDE: usize = 32;
    let order = matrix.nrows();
    for rows in steps(0..order, SIDE) {
        cx.check()?;
        for columns in steps(rows.start..order, SIDE) {
            for i in rows.clone() {
                for j in columns.start.max(i + 1)..columns.end {
                    matrix[[i, j]] = matrix[[j, i]];
                }
            }
        }
    }
    Ok(())
}
