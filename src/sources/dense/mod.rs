//! A dense table, read in place a block at a time.

mod moments;
mod pilot;
mod scores;

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

pub use scores::{Finish, PackedMap, all_finite, distances, fits_single, project};

use super::{MissingValues, Operator, Side, allowing_for, remainder_by_blocks};
use crate::error::{Error, Result};
use crate::kernels::{
    Affine, Block, Bytes, Conversion, Float, Floats, Lookahead, MatrixView, Product, Scatter,
    multiply, with_precision,
};
use crate::memory::zeros;
use crate::moments::Standardizer;
use crate::parallel::{Ctx, Split, steps};
use crate::random::spread;
use crate::real::{Precision, Real, largest};
use crate::solvers::{ErrorTracking, cross, triangular_factor};

/// The size of a block that is read twice, and so must stay in the second-level cache.
const BLOCK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Dense<'a> {
    pub entries: MatrixView<'a>,
    /// How many times each row counts.
    pub weights: Option<&'a [f64]>,
    pub missing_values: Option<&'a MissingValues>,
}

impl<'a> From<MatrixView<'a>> for Dense<'a> {
    fn from(entries: MatrixView<'a>) -> Self {
        Self { entries, weights: None, missing_values: None }
    }
}

/// Fails with the first entry, in row order, that is `unwanted`. No finite entry may be unwanted.
pub fn refuse_non_finite(cx: &Ctx, entries: MatrixView, unwanted: fn(f64) -> bool) -> Result<()> {
    const RUN: usize = 512;
    cx.each(Split::new(entries.rows(), 8 * entries.columns(), 1).parts(), |rows| {
        let mut run = [0.0; RUN];
        for row in rows {
            for columns in steps(0..entries.columns(), RUN) {
                let run = &mut run[..columns.len()];
                entries.part(row..row + 1, columns.clone()).read_run(0, run);
                if !all_finite(run)
                    && let Some((column, &value)) =
                        columns.zip(&*run).find(|(_, value)| unwanted(**value))
                {
                    return Err(Error::NonFinite { row, column, value });
                }
            }
            cx.check()?;
        }
        Ok(())
    })
}

/// The precision that each column was rounded to. Float64 entries that float32 holds exactly were
/// widened from it, unless they are too few to tell, or all small whole numbers.
pub fn stored_precisions(cx: &Ctx, entries: MatrixView) -> Result<Vec<Precision>> {
    const TELLING: usize = 128;
    let (rows, columns) = (entries.rows(), entries.columns());
    let stored = |j: usize| {
        let sample = spread(rows, rows.min(TELLING)).map(|i| entries.get(i, j));
        let (mut narrow, mut last_digits) = (rows >= 8, false);
        for value in sample {
            narrow &= f64::from(value as f32) == value;
            last_digits |= (value.fract() != 0.0 || value.abs() > 2f64.powi(24))
                && (value as f32).to_bits() & 1 == 1;
        }
        cx.check()?;
        Ok(if narrow && last_digits { Precision::Single } else { entries.precision() })
    };
    (0..columns).map(stored).collect()
}

/// Brings parts of a table into blocks, standardized, with each row times the root of its weight.
pub struct Loader<'a, T> {
    data: Dense<'a>,
    affine: Affine<T>,
}

impl<'a, T: Float> Loader<'a, T> {
    pub fn new(cx: &Ctx, data: Dense<'a>, standardizer: &Standardizer) -> Result<Self> {
        assert_eq!(standardizer.columns(), data.entries.columns());
        let affine = standardizer.affine(cx)?;
        Ok(Self {
            data,
            affine: match data.missing_values {
                Some(missing_values) => {
                    affine.filling(&missing_values.markers, &missing_values.fills)
                }
                None => affine,
            },
        })
    }

    fn weigh(values: &mut [T], weight: impl Fn(usize) -> f64) {
        for (i, value) in values.iter_mut().enumerate() {
            // A row of weight 0 is absent, even if it overflowed.
            *value = if weight(i) > 0.0 { *value * T::of(weight(i).sqrt()) } else { T::zero() };
        }
    }

    /// A line per row.
    pub fn rows(&self, rows: Range<usize>, columns: Range<usize>, block: &mut Block<T>) {
        let map = Conversion::Elements(&self.affine, columns.start);
        block.load(self.data.entries.part(rows.clone(), columns), map);
        if let Some(weights) = self.data.weights {
            block.for_each_run(|line, _, run| Self::weigh(run, |_| weights[rows.start + line]));
        }
    }

    /// A line per row, adding each column's weighted total to the block's sums. The standardizer
    /// must not scale, and must have a mean of one term.
    pub fn summed_rows(&self, rows: Range<usize>, columns: Range<usize>, block: &mut Block<T>) {
        let Some(weights) = self.data.weights else {
            let map = Conversion::Summed(&self.affine, columns.start);
            return block.load(self.data.entries.part(rows, columns), map);
        };
        self.rows(rows.clone(), columns.clone(), block);
        let mut sums = std::mem::take(&mut block.sums);
        sums.resize(columns.len(), 0.0);
        block.for_each_run(|line, first, run| {
            let root = weights[rows.start + line].sqrt();
            sums[first..].iter_mut().zip(run).for_each(|(sum, value)| *sum += root * value.wide());
        });
        block.sums = sums;
    }

    /// A line per column.
    pub fn columns(&self, rows: Range<usize>, columns: Range<usize>, block: &mut Block<T>) {
        let map = Conversion::Lines(&self.affine, columns.start);
        block.load(self.data.entries.part(rows.clone(), columns).t(), map);
        if let Some(weights) = self.data.weights {
            block.for_each_run(|_, first, run| {
                Self::weigh(run, |i| weights[rows.start + first + i])
            });
        }
    }

    /// A block of contiguous lines for up to so many rows and columns. Its lines run the way that
    /// the table lies in memory.
    pub fn flat(&self, (rows, columns): (usize, usize)) -> Result<Block<T>> {
        if self.data.entries.is_row_major() {
            Block::flat(rows, columns)
        } else {
            Block::flat(columns, rows)
        }
    }

    /// Loads into a block from [`Self::flat`], and returns the rows by the columns.
    pub fn view<'b>(
        &self,
        (rows, columns): (Range<usize>, Range<usize>),
        block: &'b mut Block<T>,
    ) -> ArrayViewMut2<'b, T> {
        if self.data.entries.is_row_major() {
            self.rows(rows, columns, block);
            block.view_mut()
        } else {
            self.columns(rows, columns, block);
            block.view_mut().reversed_axes()
        }
    }
}

/// A dense table as an [`Operator`].
struct DenseOperator<'a> {
    data: Dense<'a>,
    standardizer: &'a Standardizer,
    side: Side,
    /// The rows and the columns of `A`.
    long: usize,
    short: usize,
}

impl<'a> Dense<'a> {
    /// The entries, if their products can be summed exactly as integers.
    pub fn bytes(&self) -> Option<Bytes<'a>> {
        Bytes::of(self.entries).filter(|_| self.weights.is_none() && self.missing_values.is_none())
    }

    pub fn standardized(self, standardizer: &'a Standardizer, side: Side) -> impl Operator + 'a {
        let (long, short) = side.orient((self.entries.rows(), self.entries.columns()));
        DenseOperator { data: self, standardizer, side, long, short }
    }
}

impl DenseOperator<'_> {
    /// Loads some rows of `A`: as lines, or `transposed`, as entries.
    fn load<T: Float>(
        &self,
        loader: &Loader<T>,
        part: Range<usize>,
        transposed: bool,
        block: &mut Block<T>,
    ) {
        let (rows, columns) = self.side.orient((part, 0..self.short));
        if (self.side == Side::Columns) != transposed {
            loader.rows(rows, columns, block);
        } else {
            loader.columns(rows, columns, block);
        }
    }

    /// The entries of as many rows of `A` again after `part`.
    fn after(&self, part: &Range<usize>) -> Lookahead {
        let next = part.end..(part.end + part.len()).min(self.long);
        let (rows, columns) = self.side.orient((next, 0..self.short));
        Lookahead::over(self.data.entries.part(rows, columns))
    }

    /// Rows of `A` in a block that stays in cache.
    fn height<T>(&self, least: usize) -> usize {
        (BLOCK_BYTES / size_of::<T>() / self.short / least).clamp(1, 384 / least) * least
    }

    /// `AᵀA` in integers. Along rows that needs one factor for all columns.
    fn exact_cross(&self, cx: &Ctx, bytes: Bytes) -> Result<Option<Scatter>> {
        let Standardizer { unit, mean, mean_low, inverse_scale } = self.standardizer;
        let factors: Vec<_> = unit
            .iter()
            .zip(inverse_scale)
            .map(|(unit, inverse_scale)| unit * inverse_scale)
            .collect();
        if self.side == Side::Columns {
            let (mut scatter, own) = bytes.scatter(cx)?;
            let step = |j: usize| {
                (own.whole[j] - mean[j] / unit[j]) + (own.part[j] - mean_low[j] / unit[j])
            };
            scatter.add_outer(self.long as f64, &(0..self.short).map(step).collect::<Vec<_>>());
            scatter.scale(&factors);
            return Ok(Some(scatter));
        }
        let common = largest(&factors);
        if factors.iter().any(|&factor| factor != common && factor != 0.0) {
            return Ok(None);
        }
        let mut gram = bytes.gram(cx, mean.iter().any(|&mean| mean != 0.0))?;
        gram.scale(&vec![common; self.short]);
        Ok(Some(gram))
    }

    fn normal_in<T: Float>(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let loader = Loader::<T>::new(cx, self.data, self.standardizer)?;
        let (count, across) = (vectors.nrows(), Block::<T>::of(vectors.t().into())?);
        // Blocks are loaded the way they lie in memory; either way each sum runs in the same order.
        let by_rows = self.data.entries.is_row_major() == (self.side == Side::Columns);
        // Short blocks leave room in the cache for the next one; short runs of a column would not stream.
        let depth = 1 << self.height::<T>(8).ilog2();
        let height = if by_rows { depth } else { depth.max(32) };
        let add = Product { add: true, ..Product::default() };
        let part = |rows: Range<usize>| {
            let mut total =
                if by_rows { zeros(count, self.short)? } else { zeros(self.short, count)? };
            let mut block = loader.flat(self.side.orient((height, self.short)))?;
            let mut scores = Block::<T>::flat(height, count)?;
            for piece in steps(rows, height) {
                scores.resize(piece.len(), count);
                let [early, mut late] = self.after(&piece).halves();
                self.load(&loader, piece, !by_rows, &mut block);
                let a = if by_rows { block.view() } else { block.view().reversed_axes() };
                multiply(a, &across, scores.view_mut(), Product::default(), early);
                for lines in steps(0..a.nrows(), depth) {
                    let how = Product { first_line: lines.start, ..add };
                    let ahead = std::mem::replace(&mut late, Lookahead::none());
                    match by_rows {
                        true => multiply(scores.view().t(), &block, total.view_mut(), how, ahead),
                        false => multiply(
                            a.slice(s![lines, ..]).t(),
                            &scores,
                            total.view_mut(),
                            how,
                            ahead,
                        ),
                    }
                }
                cx.check()?;
            }
            Ok::<Array2<f64>, _>(total)
        };
        let split =
            Split::new(self.long, 2 * self.short * count, 24 * count).aligned(depth.max(32));
        let total = cx.reduce(split, part, |a, b| Ok(a + b))?;
        if by_rows { Ok(total) } else { crate::memory::copy(total.t()) }
    }

    fn back_project_in<T: Float, O: Real>(
        &self,
        cx: &Ctx,
        vectors: ArrayView2<f64>,
    ) -> Result<Floats> {
        let loader = Loader::<T>::new(cx, self.data, self.standardizer)?;
        let (vectors, mut out) =
            (cx.converted::<_, T>(vectors)?, cx.zeros::<O>(vectors.nrows(), self.long)?);
        let height = self.height::<T>(48);
        let split = Split::new(self.long, vectors.len() + self.short, height).aligned(height);
        let parts = split.parts().zip(out.axis_chunks_iter_mut(Axis(1), split.size));
        cx.each(parts, |(rows, mut out)| {
            let mut block = Block::panels(self.short, height)?;
            // The result's rows lie far apart, so sums are finished here first.
            let mut near = zeros::<O>(vectors.nrows(), height)?;
            for (piece, mut out) in
                steps(rows.clone(), height).zip(out.axis_chunks_iter_mut(Axis(1), height))
            {
                self.load(&loader, piece.clone(), true, &mut block);
                let mut near = near.slice_mut(s![.., ..piece.len()]);
                multiply(
                    vectors.view(),
                    &block,
                    near.view_mut(),
                    Product::default(),
                    self.after(&piece),
                );
                for (to, from) in out.outer_iter_mut().zip(near.outer_iter()) {
                    to.into_slice()
                        .expect("a row")
                        .copy_from_slice(from.to_slice().expect("a row"));
                }
                cx.check()?;
            }
            cx.advance(rows.len())
        })?;
        Ok(out.into())
    }
}

impl Operator for DenseOperator<'_> {
    fn cross(&self, cx: &Ctx, compute: Precision) -> Result<Scatter> {
        if let Some(bytes) = self.data.bytes()
            && let Some(exact) = self.exact_cross(cx, bytes)?
        {
            return Ok(exact);
        }
        with_precision!(allowing_for(self.data.weights, compute), T => {
            let loader = Loader::<T>::new(cx, self.data, self.standardizer)?;
            let fill = |part: Range<usize>, block: &mut Block<T>| {
                self.load(&loader, part.clone(), false, block);
                self.after(&part)
            };
            // The rounding of float64 products is far below what float32 data is promised.
            let wider = T::PRECISION != self.data.entries.precision();
            let tracking = if wider { ErrorTracking::Assume } else { ErrorTracking::Measure };
            Ok(cross(cx, (self.long, self.short), &fill, tracking)?.0)
        })
    }

    fn normal(
        &self,
        cx: &Ctx,
        compute: Precision,
        vectors: ArrayView2<f64>,
    ) -> Result<Array2<f64>> {
        with_precision!(allowing_for(self.data.weights, compute), T => self.normal_in::<T>(cx, vectors))
    }

    fn back_project(
        &self,
        cx: &Ctx,
        compute: Precision,
        vectors: ArrayView2<f64>,
    ) -> Result<Floats> {
        cx.begin("axes", self.long);
        match (allowing_for(self.data.weights, compute), self.data.entries.precision()) {
            (Precision::Single, Precision::Single) => self.back_project_in::<f32, f32>(cx, vectors),
            (_, Precision::Single) => self.back_project_in::<f64, f32>(cx, vectors),
            (_, Precision::Double) => self.back_project_in::<f64, f64>(cx, vectors),
        }
    }

    fn factor(&self, cx: &Ctx, vectors: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        cx.begin("QR", self.long);
        let loader = Loader::<f64>::new(cx, self.data, self.standardizer)?;
        let height = self.height::<f64>(48);
        let fill = |part: Range<usize>, out: &mut Block<f64>| {
            let Some(vectors) = vectors else {
                self.load(&loader, part, true, out);
                return Ok(());
            };
            out.resize(vectors.nrows(), part.len());
            let mut block = Block::panels(self.short, height.min(part.len()))?;
            for piece in steps(part.clone(), height) {
                self.load(&loader, piece.clone(), true, &mut block);
                let place = s![.., piece.start - part.start..piece.end - part.start];
                let out = out.view_mut().slice_move(place);
                multiply(vectors, &block, out, Product::default(), self.after(&piece));
                cx.check()?;
            }
            Ok(())
        };
        triangular_factor(cx, (self.long, vectors.map_or(self.short, |v| v.nrows())), &fill)
    }

    fn remainder(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        let loader = Loader::<f64>::new(cx, self.data, self.standardizer)?;
        remainder_by_blocks(cx, self.long, vectors, &|part, block| {
            self.load(&loader, part, true, block);
            Ok(())
        })
    }
}
