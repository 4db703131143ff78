//! Applies a fitted linear map to dense rows, in one pass.

use std::ops::Range;

use ndarray::{Array1, ArrayView2, ArrayViewMut2, Axis, s};

use super::{Loader, refuse_non_finite};
use crate::error::{Error, Result, require};
use crate::kernels::{Block, Float, Floats, Lookahead, MatrixView, Product, multiply, vectorized};
use crate::memory::{zeroed, zeros};
use crate::moments::Standardizer;
use crate::parallel::{Ctx, Split, steps};
use crate::real::{Precision, Real, largest};

/// Columns loaded at once.
const WIDTH: usize = 768;

/// Multiplies standardized rows by a matrix.
struct Projector<'a, T> {
    entries: MatrixView<'a>,
    loader: Loader<'a, T>,
    matrix: Block<T>,
    upper: bool,
    height: usize,
}

impl<'a, T: Float> Projector<'a, T> {
    fn new(
        entries: MatrixView<'a>,
        standardizer: &Standardizer,
        axes: MatrixView,
        upper: bool,
    ) -> Result<Self> {
        let columns = entries.columns();
        require!(
            standardizer.columns() == columns && axes.columns() == columns,
            "X has {columns} columns, but the model has {}",
            axes.columns()
        );
        let bytes = columns.clamp(1, WIDTH) * size_of::<T>();
        let height = match entries.is_row_major() && axes.rows() <= 64 {
            true => ((24 << 10) / bytes / 24).clamp(1, 16) * 24,
            false => ((192 << 10) / bytes / 48).clamp(1, 4) * 48,
        };
        let (loader, matrix) = (Loader::new(entries.into(), standardizer)?, Block::of(axes.t())?);
        Ok(Self { entries, loader, matrix, upper, height: height.min(entries.rows().max(1)) })
    }

    fn block(&self) -> Result<Block<T>> {
        self.loader.flat((self.height, self.entries.columns().min(WIDTH)))
    }

    fn apply<O: Real>(&self, rows: Range<usize>, block: &mut Block<T>, mut out: ArrayViewMut2<O>) {
        let all = self.entries.columns();
        for columns in steps(0..all, WIDTH) {
            let ahead = if columns.end < all {
                self.entries.part(rows.clone(), columns.end..(columns.end + WIDTH).min(all))
            } else {
                let next = self.entries.row_range(rows.end..rows.end + rows.len());
                next.part(0..next.rows(), 0..all.min(WIDTH))
            };
            let how =
                Product { add: columns.start > 0, first_line: columns.start, upper: self.upper };
            let z = self.loader.view((rows.clone(), columns), block);
            multiply(z.view(), &self.matrix, out.view_mut(), how, Lookahead::over(ahead));
        }
    }

    fn split(&self, outputs: usize) -> Split {
        let work = self.entries.columns() * (outputs + 8) + 8 * outputs;
        Split::new(self.entries.rows(), work, self.height).aligned(self.height)
    }
}

pub fn all_finite<T: Real>(values: &[T]) -> bool {
    vectorized(
        #[inline(always)]
        || values.iter().fold(true, |finite, value| finite & value.is_finite()),
    )
}

/// A non-finite result comes from a non-finite entry, which is then located, or from overflow.
fn blame<R>(cx: &Ctx, entries: MatrixView, outputs: usize, result: Result<R>) -> Result<R> {
    if outputs == 0 || matches!(result, Err(Error::Overflow)) {
        refuse_non_finite(cx, entries, |value| !value.is_finite())?;
    }
    result
}

/// Factors of these sizes can be multiplied and summed in float32 without leaving its range.
const MODERATE: Range<f64> = 1e-25..1e25;
/// A mean below this can be subtracted in float32.
const LARGEST_MEAN: f64 = 1e37;

/// Whether a map can be applied in float32 without leaving its range on the way.
pub fn fits_single(standardizer: &Standardizer, axes: MatrixView) -> bool {
    let moderate = |size: f64| size == 0.0 || MODERATE.contains(&size);
    let size = axes.view::<f64>().map_or(1.0, largest);
    moderate(size)
        && largest(&standardizer.mean) < LARGEST_MEAN
        && standardizer.inverse_scale.iter().all(|&g| moderate(g))
}

/// `Z·axesᵀ + offset` for the standardized entries `Z`, in the entries' precision.
pub fn project(
    cx: &Ctx,
    entries: MatrixView,
    standardizer: &Standardizer,
    axes: MatrixView,
    offset: Option<&[f64]>,
) -> Result<Floats> {
    require!(offset.is_none_or(|o| o.len() == axes.rows()), "the offset has the wrong length");
    let result = match entries.precision() {
        Precision::Double => project_in::<f64, f64>(cx, entries, standardizer, axes, offset),
        Precision::Single if fits_single(standardizer, axes) => {
            project_in::<f32, f32>(cx, entries, standardizer, axes, offset)
        }
        Precision::Single => project_in::<f64, f32>(cx, entries, standardizer, axes, offset),
    };
    blame(cx, entries, axes.rows(), result)
}

fn project_in<T: Float, O: Real>(
    cx: &Ctx,
    entries: MatrixView,
    standardizer: &Standardizer,
    axes: MatrixView,
    offset: Option<&[f64]>,
) -> Result<Floats> {
    let projector = Projector::<T>::new(entries, standardizer, axes, false)?;
    let (mut out, split) = (zeros::<O>(entries.rows(), axes.rows())?, projector.split(axes.rows()));
    cx.each(
        split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)),
        |(rows, mut out)| {
            let mut block = projector.block()?;
            let pieces = out.axis_chunks_iter_mut(Axis(0), projector.height);
            for (piece, mut out) in steps(rows, projector.height).zip(pieces) {
                projector.apply(piece, &mut block, out.view_mut());
                let values = out.as_slice_mut().expect("row-major");
                if let Some(offset) = offset.filter(|offset| !offset.is_empty()) {
                    for row in values.chunks_exact_mut(offset.len()) {
                        row.iter_mut().zip(offset).for_each(|(x, add)| *x = O::of(x.wide() + add));
                    }
                }
                if !all_finite(values) {
                    return Err(Error::Overflow);
                }
                cx.check()?;
            }
            Ok(())
        },
    )?;
    Ok(out.into())
}

/// Two squared lengths for each row `z`, with scores `t = axes·z`.
pub struct Distances {
    /// `Σ (factors[i]·t[i])²`.
    pub within: Array1<f64>,
    /// `‖z − axesᵀ·t‖²`, summed from the residuals so that nothing cancels; empty unless asked for.
    pub outside: Array1<f64>,
}

/// Computes in float64. If `axes` is lower triangular, its zeros are skipped.
pub fn distances(
    cx: &Ctx,
    entries: MatrixView,
    standardizer: &Standardizer,
    (axes, factors): (ArrayView2<f64>, &[f64]),
    with_outside: bool,
) -> Result<Distances> {
    let (count, columns) = axes.dim();
    require!(factors.len() == count, "there must be one factor for each axis");
    let triangular = axes.indexed_iter().all(|((i, j), &value)| j <= i || value == 0.0);
    let projector = Projector::<f64>::new(entries, standardizer, axes.into(), triangular)?;
    let back = |part: Range<usize>| Block::<f64>::of(axes.slice(s![.., part]).into());
    let backward = steps(0..if with_outside { columns } else { 0 }, WIDTH).map(back);
    let backward = backward.collect::<Result<Vec<_>>>()?;
    let (mut within, mut outside) =
        (zeroed::<f64>(entries.rows())?, zeroed::<f64>(entries.rows())?);
    let (split, height) = (projector.split(count), projector.height);
    let parts =
        split.parts().zip(within.chunks_mut(split.size).zip(outside.chunks_mut(split.size)));
    let result = cx.each(parts, |(rows, (within, outside))| {
        let (mut block, mut scores) = (projector.block()?, zeros::<f64>(height, count)?);
        let mut residuals = Block::flat(height, if with_outside { columns.min(WIDTH) } else { 0 })?;
        let results = within.chunks_mut(height).zip(outside.chunks_mut(height));
        for (piece, (within, outside)) in steps(rows, height).zip(results) {
            let mut scores = scores.slice_mut(s![..piece.len(), ..]);
            projector.apply(piece.clone(), &mut block, scores.view_mut());
            if with_outside {
                scores.mapv_inplace(|score| -score);
            }
            for (part, axes) in steps(0..columns, WIDTH).zip(&backward) {
                projector.loader.rows(piece.clone(), part, &mut residuals);
                let add = Product { add: true, ..Product::default() };
                multiply(scores.view(), axes, residuals.view_mut(), add, Lookahead::none());
                add_squares(residuals.view(), None, outside);
            }
            add_squares(scores.view(), Some(factors), within);
            if within.iter().chain(&*outside).any(|value| !value.is_finite()) {
                return Err(Error::Overflow);
            }
            cx.check()?;
        }
        Ok(())
    });
    blame(cx, entries, count + usize::from(with_outside), result)?;
    outside.truncate(if with_outside { entries.rows() } else { 0 });
    Ok(Distances { within: within.into(), outside: outside.into() })
}

/// Adds each row's sum of squares, after multiplying by `factors`, to its total.
fn add_squares(rows: ArrayView2<f64>, factors: Option<&[f64]>, totals: &mut [f64]) {
    const ONES: [f64; WIDTH] = [1.0; WIDTH];
    let factors = factors.unwrap_or(&ONES);
    vectorized(
        #[inline(always)]
        || {
            for (row, total) in rows.outer_iter().zip(totals) {
                let (groups, rest) = row.to_slice().expect("contiguous").as_chunks::<8>();
                let mut sums = [0.0; 8];
                for (group, factors) in groups.iter().zip(factors.as_chunks::<8>().0) {
                    for lane in 0..8 {
                        sums[lane] += (group[lane] * factors[lane]).powi(2);
                    }
                }
                for (value, factor) in rest.iter().zip(&factors[8 * groups.len()..]) {
                    *total += (value * factor).powi(2);
                }
                *total += sums.iter().sum::<f64>();
            }
        },
    );
}
