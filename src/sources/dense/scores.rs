//! Applies a fitted linear map to dense rows, in one pass.

use std::ops::Range;

use ndarray::{Array1, ArrayView1, ArrayView2, ArrayViewMut2, Axis, s};

use super::refuse_non_finite;
use crate::error::{Error, Result, require};
use crate::kernels::{
    Affine, Block, Conversion, Float, Floats, Lookahead, MatrixView, Product, add_dots, multiply,
    vectorized,
};
use crate::memory::zeros;
use crate::moments::Standardizer;
use crate::parallel::{Ctx, Split, steps};
use crate::real::{Precision, Real, largest};

/// Columns loaded at once.
const WIDTH: usize = 768;

/// Reading a matrix as it lies costs less than packing it, up to one row for every two columns. That
/// number of rows is kept within these bounds.
const UNPACKED_ROWS: [usize; 2] = [48, 192];
/// The fewest rows in a block, where there are several blocks.
const LEAST_HEIGHT: usize = 16;
/// Up to this many rows, a packed matrix would fill only part of a register tile.
const PART_OF_A_TILE: usize = 3;

/// The matrix of a map, which has a row for each output.
#[derive(Clone, Copy)]
enum Operand<'a, T> {
    /// The transpose in panels, and whether that is upper triangular.
    Packed(&'a Block<T>, bool),
    Rows(ArrayView2<'a, T>),
}

/// Multiplies standardized rows by a matrix.
struct Projector<'a, T> {
    entries: MatrixView<'a>,
    affine: &'a Affine<T>,
    matrix: Operand<'a, T>,
    outputs: usize,
    height: usize,
}

/// Runs `job` with a projector, whose matrix is packed only if that pays. The zeros of `axes` are
/// skipped where `is_lower` finds it triangular.
fn with_projector<T: Float, R>(
    entries: MatrixView,
    standardizer: &Standardizer,
    (axes, is_lower): (MatrixView, &dyn Fn() -> bool),
    job: impl FnOnce(Projector<T>) -> Result<R>,
) -> Result<R> {
    let columns = entries.columns();
    require!(
        standardizer.columns() == columns && axes.columns() == columns,
        "X has {columns} columns, but the model has {}",
        axes.columns()
    );
    let packed;
    let few = (columns / 2).clamp(UNPACKED_ROWS[0], UNPACKED_ROWS[1]);
    let matrix = match axes.view::<T>().filter(|axes| axes.strides()[1] == 1) {
        Some(rows) if entries.rows() <= few => Operand::Rows(rows),
        _ => {
            packed = Block::of(axes.t())?;
            Operand::Packed(&packed, is_lower())
        }
    };
    job(Projector::new(entries, &standardizer.affine(&Ctx::default())?, matrix, axes.rows()))
}

impl<'a, T: Float> Projector<'a, T> {
    fn new(
        entries: MatrixView<'a>,
        affine: &'a Affine<T>,
        matrix: Operand<'a, T>,
        outputs: usize,
    ) -> Self {
        let bytes = entries.columns().clamp(1, WIDTH) * size_of::<T>();
        let height = match entries.is_row_major() && outputs <= 64 {
            true => ((24 << 10) / bytes / 24).clamp(1, 16) * 24,
            false => ((192 << 10) / bytes / 48).clamp(1, 4) * 48,
        };
        // Up to a few thousand rows are cut into about 48 blocks, so that the threads end together.
        let part = (entries.rows() / 48).max(LEAST_HEIGHT);
        let height = height.min(part.next_multiple_of(if part > 24 { 24 } else { 8 }));
        Self { entries, affine, matrix, outputs, height: height.min(entries.rows().max(1)) }
    }

    /// Whether a block has a line for each row. Otherwise it follows the layout of the entries.
    fn by_rows(&self) -> bool {
        self.entries.is_row_major() || matches!(self.matrix, Operand::Rows(_))
    }

    fn block(&self) -> Result<Block<T>> {
        let (rows, columns) = (self.height, self.entries.columns().min(WIDTH));
        if self.by_rows() { Block::flat(rows, columns) } else { Block::flat(columns, rows) }
    }

    fn load_rows(&self, rows: Range<usize>, columns: Range<usize>, block: &mut Block<T>) {
        let conversion = Conversion::Elements(self.affine, columns.start);
        block.load(self.entries.part(rows, columns), conversion);
    }

    fn apply<O: Real>(&self, rows: Range<usize>, block: &mut Block<T>, mut out: ArrayViewMut2<O>) {
        let all = self.entries.columns();
        for columns in steps(0..all, WIDTH) {
            let z = if self.by_rows() {
                self.load_rows(rows.clone(), columns.clone(), block);
                block.view()
            } else {
                let conversion = Conversion::Lines(self.affine, columns.start);
                block.load(self.entries.part(rows.clone(), columns.clone()).t(), conversion);
                block.view().reversed_axes()
            };
            match self.matrix {
                Operand::Rows(matrix) => {
                    if columns.start == 0 {
                        out.fill(O::zero());
                    }
                    add_dots(z, matrix.slice(s![.., columns]), out.view_mut());
                }
                Operand::Packed(matrix, upper) => {
                    let ahead = if columns.end < all {
                        self.entries.part(rows.clone(), columns.end..(columns.end + WIDTH).min(all))
                    } else {
                        let next = self.entries.row_range(rows.end..rows.end + rows.len());
                        next.part(0..next.rows(), 0..all.min(WIDTH))
                    };
                    let how = Product { add: columns.start > 0, first_line: columns.start, upper };
                    multiply(z, matrix, out.view_mut(), how, Lookahead::over(ahead));
                }
            }
        }
    }

    /// The product for all rows, as `O`.
    fn project<O: Real>(&self, cx: &Ctx, finish: Finish) -> Result<Floats> {
        let task = |rows: Range<usize>, mut out: ArrayViewMut2<O>| {
            let mut block = self.block()?;
            let pieces = out.axis_chunks_iter_mut(Axis(0), self.height);
            for (piece, mut out) in steps(rows, self.height).zip(pieces) {
                self.apply(piece, &mut block, out.view_mut());
                let values = out.as_slice_mut().expect("row-major");
                finish.apply(values, self.outputs);
                if !all_finite(values) {
                    return Err(Error::Overflow);
                }
                cx.check()?;
            }
            Ok(())
        };
        if self.entries.rows() > self.height {
            return Ok(cx.fill_rows((self.split(self.outputs), self.outputs), task)?.into());
        }
        let mut out = zeros::<O>(self.entries.rows(), self.outputs)?;
        task(0..self.entries.rows(), out.view_mut())?;
        Ok(out.into())
    }

    fn split(&self, outputs: usize) -> Split {
        let work = self.entries.columns() * (outputs + 8) + 8 * outputs;
        // A task allocates its block, which it should use twice unless the rows are few.
        let least = if self.height > LEAST_HEIGHT { 2 * self.height } else { self.height / 2 };
        Split::new(self.entries.rows(), work, least).aligned(self.height)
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
    let moderate = |size: f64| (size == 0.0) | MODERATE.contains(&size);
    let columns = standardizer.mean.iter().zip(&standardizer.inverse_scale);
    moderate(axes.view::<f64>().map_or(1.0, largest))
        && vectorized(
            #[inline(always)]
            || {
                columns.fold(true, |all, (mean, &gain)| {
                    all & (mean.abs() < LARGEST_MEAN) & moderate(gain)
                })
            },
        )
}

/// What happens to each output of a product: it is multiplied by its gain, and its offset is added.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    pub gains: Option<&'a [f64]>,
    pub offsets: Option<&'a [f64]>,
}

impl Finish<'_> {
    fn apply<O: Real>(self, values: &mut [O], width: usize) {
        if self.gains.or(self.offsets).is_none_or(<[f64]>::is_empty) {
            return;
        }
        vectorized(
            #[inline(always)]
            || {
                for row in values.chunks_exact_mut(width) {
                    let gains = row.iter_mut().zip(self.gains.unwrap_or(&[]));
                    gains.for_each(|(x, gain)| *x = O::of(x.wide() * gain));
                    let offsets = row.iter_mut().zip(self.offsets.unwrap_or(&[]));
                    offsets.for_each(|(x, offset)| *x = O::of(x.wide() + offset));
                }
            },
        );
    }
}

/// `Z·axesᵀ` for the standardized entries `Z`, finished, in the entries' precision.
pub fn project(
    cx: &Ctx,
    entries: MatrixView,
    standardizer: &Standardizer,
    axes: MatrixView,
    finish: Finish,
) -> Result<Floats> {
    let lengths = [finish.gains, finish.offsets].into_iter().flatten().map(<[f64]>::len);
    require!(
        lengths.into_iter().all(|len| len == axes.rows()),
        "the model's arrays do not fit each other"
    );
    macro_rules! computed_in {
        ($T:ty, $O:ty) => {
            with_projector::<$T, _>(entries, standardizer, (axes, &|| false), |projector| {
                projector.project::<$O>(cx, finish)
            })
        };
    }
    let result = match entries.precision() {
        Precision::Double => computed_in!(f64, f64),
        Precision::Single if fits_single(standardizer, axes) => computed_in!(f32, f32),
        Precision::Single => computed_in!(f64, f32),
    };
    blame(cx, entries, axes.rows(), result)
}

/// A map that is converted and packed once, for many products in `T`.
pub struct PackedMap<T> {
    affine: Affine<T>,
    rows: Block<T>,
    panels: Block<T>,
}

impl<T: Float> PackedMap<T> {
    pub fn new(standardizer: &Standardizer, axes: MatrixView) -> Result<Self> {
        let mut rows = Block::flat(axes.rows(), axes.columns())?;
        rows.load(axes, Conversion::Copy);
        Ok(Self {
            affine: standardizer.affine(&Ctx::default())?,
            rows,
            panels: Block::of(axes.t())?,
        })
    }

    /// The result of [`project`] as `O`, for entries with the map's number of columns.
    pub fn project<O: Real>(&self, cx: &Ctx, entries: MatrixView) -> Result<Floats> {
        let rows = self.rows.view();
        assert_eq!(entries.columns(), rows.ncols());
        let few = entries.rows() <= PART_OF_A_TILE;
        let matrix = if few { Operand::Rows(rows) } else { Operand::Packed(&self.panels, false) };
        let projector = Projector::new(entries, &self.affine, matrix, rows.nrows());
        blame(cx, entries, rows.nrows(), projector.project::<O>(cx, Finish::default()))
    }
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
    require!(factors.len() == axes.nrows(), "there must be one factor for each axis");
    let is_lower = || {
        let past_diagonal =
            |(i, row): (usize, ArrayView1<f64>)| row.iter().skip(i + 1).all(|&x| x == 0.0);
        axes.outer_iter().enumerate().all(past_diagonal)
    };
    with_projector(entries, standardizer, (axes.into(), &is_lower), |projector| {
        distances_by(cx, &projector, (axes, factors), with_outside)
    })
}

fn distances_by(
    cx: &Ctx,
    projector: &Projector<f64>,
    (axes, factors): (ArrayView2<f64>, &[f64]),
    with_outside: bool,
) -> Result<Distances> {
    let ((count, columns), entries) = (axes.dim(), projector.entries);
    let back = |part: Range<usize>| Block::<f64>::of(axes.slice(s![.., part]).into());
    let backward = steps(0..if with_outside { columns } else { 0 }, WIDTH).map(back);
    let backward = backward.collect::<Result<Vec<_>>>()?;
    let (mut within, mut outside) =
        (cx.zeroed::<f64>(entries.rows())?, cx.zeroed::<f64>(entries.rows())?);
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
                projector.load_rows(piece.clone(), part, &mut residuals);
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
