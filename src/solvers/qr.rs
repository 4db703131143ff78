//! The `R` of a Householder QR, taken a block of rows at a time.
//!
//! `[R; B] = Q·[R'; 0]` folds a block `B` into the factor so far. No column is ever dropped as
//! negligible, so the smallest singular values survive.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, Axis, s};

use super::householder::{block_factor, reflector};
use crate::error::Result;
use crate::kernels::gemm::{Update, gemm};
use crate::kernels::simd::{axpy, dot, vectorized};
use crate::kernels::tuning::qr::PRIVATE_ORDER;
use crate::kernels::view::MatrixView;
use crate::kernels::{Block, Conversion};
use crate::memory::zeros;
use crate::parallel::{Ctx, Split, steps};

/// Fills a row-major block with the given rows, transposed: a line per column.
pub type FillColumns<'a> = &'a (dyn Fn(Range<usize>, &mut Block<f64>) -> Result<()> + Sync);

/// The upper triangular `R` with `RᵀR = AᵀA`, for an `A` whose largest entries are near 1.
pub fn triangular_factor(
    cx: &Ctx,
    (rows, order): (usize, usize),
    fill: FillColumns,
) -> Result<Array2<f64>> {
    let shared = order > PRIVATE_ORDER;
    let split = Split::new(rows, 2 * order * order, if shared { rows } else { 4 * order });
    let inner = if split.count() == 1 { cx.silent() } else { cx.serial() };
    let height = if shared { 512 } else { 256 };
    let fold = |mut factor: Array2<f64>, rows: Range<usize>, fill: FillColumns| {
        let mut block = Block::flat(order, height.min(rows.len()))?;
        for piece in steps(rows, height) {
            fill(piece, &mut block)?;
            absorb(&inner, factor.view_mut(), block.view_mut())?;
        }
        Ok(factor)
    };
    let counted = |rows: Range<usize>, block: &mut Block<f64>| {
        cx.advance(rows.len())?;
        fill(rows, block)
    };
    cx.reduce(
        split,
        |rows| fold(zeros(order, order)?, rows, &counted),
        |factor, other| fold(factor, 0..order, &copy_columns(other.view().into())),
    )
}

fn copy_columns(
    entries: MatrixView,
) -> impl Fn(Range<usize>, &mut Block<f64>) -> Result<()> + Sync {
    move |rows, block| {
        block.load(entries.row_range(rows).t(), Conversion::Copy);
        Ok(())
    }
}

/// The `R` of entries as they are.
pub fn triangular_factor_of(cx: &Ctx, entries: MatrixView) -> Result<Array2<f64>> {
    triangular_factor(&cx.silent(), (entries.rows(), entries.columns()), &copy_columns(entries))
}

/// Folds a block, given as a row per column, into `factor`.
fn absorb(cx: &Ctx, mut factor: ArrayViewMut2<f64>, mut columns: ArrayViewMut2<f64>) -> Result<()> {
    let (order, height) = columns.dim();
    let width = match order {
        0..=32 => 32,
        33..=256 => 12,
        _ => 24,
    };
    for panel in steps(0..order, width) {
        cx.check()?;
        let (mut vectors, mut rest) =
            columns.slice_mut(s![panel.start.., ..]).split_at(Axis(0), panel.len());
        let (mut corner, mut trailing) =
            factor.slice_mut(s![panel.clone(), panel.start..]).split_at(Axis(1), panel.len());
        let mut taus = [0.0; 32];
        let mut lines: Vec<_> =
            vectors.outer_iter_mut().map(|line| line.into_slice().expect("contiguous")).collect();
        vectorized(
            #[inline(always)]
            || {
                for j in 0..lines.len() {
                    let (vector, later) = lines[j..].split_first_mut().expect("not empty");
                    (corner[[j, j]], taus[j]) = reflector(corner[[j, j]], vector);
                    for (line, l) in later.iter_mut().zip(j + 1..) {
                        let amount = taus[j] * (corner[[j, l]] + dot(vector, line));
                        corner[[j, l]] -= amount;
                        axpy(line, -amount, vector);
                    }
                }
            },
        );
        if rest.is_empty() {
            break;
        }
        let compact = block_factor(vectors.view(), &taus[..panel.len()]);
        let size = Split::new(rest.nrows(), 2 * height * width, 96).size;
        let parts = rest.axis_chunks_iter_mut(Axis(0), size);
        cx.each(
            parts.zip(trailing.axis_chunks_iter_mut(Axis(1), size)),
            |(mut rest, mut trailing)| {
                let mut overlap = trailing.to_owned();
                gemm(overlap.view_mut(), Update::Add, vectors.view(), rest.t());
                let mut amounts = Array2::zeros(overlap.dim());
                gemm(amounts.view_mut(), Update::Replace, compact.t(), overlap.view());
                trailing -= &amounts;
                gemm(rest.view_mut(), Update::Subtract, amounts.t(), vectors.view());
                Ok(())
            },
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::*;

    fn check(a: &Array2<f64>) {
        let factor = triangular_factor_of(&Ctx::default(), a.view().into()).unwrap();
        assert_eq!(factor.t(), lower(&factor.t()));
        assert_close(&plain_cross(&factor), &plain_cross(a), 2e-15 * a.len() as f64);
    }

    #[test]
    fn the_factor_has_the_cross_products_of_the_matrix() {
        // Wide, in two blocks of rows, and in several panels of columns.
        for shape in [(1, 1), (3, 9), (300, 5), (40, 35)] {
            on_each_instruction_set(|_| check(&uniform(shape, 0)));
        }
    }

    #[test]
    fn the_factors_of_several_tasks_are_merged() {
        assert!(Split::new(1100, 2 * 12 * 12, 4 * 12).count() > 1);
        check(&uniform((1100, 12), 0));
    }

    #[test]
    fn a_column_far_below_rounding_is_not_dropped() {
        // Läuchli's matrix, whose cross products are singular in floating point.
        let a = ndarray::array![[1.0, 1.0], [1e-20, 0.0], [0.0, 1e-20]];
        let factor = triangular_factor_of(&Ctx::default(), a.view().into()).unwrap();
        assert_relative(&factor.diag().abs().to_vec(), &[1.0, 2f64.sqrt() * 1e-20], 1e-15);
    }
}
