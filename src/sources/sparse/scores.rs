//! Applies a fitted linear map to sparse rows, at a cost that follows their stored entries.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use pulp::{Simd, with_simd};

use super::centring::Centring;
use super::{Line, Sparse};
use crate::error::{Error, Result, require};
use crate::kernels::simd::{Cpu, lanes, load, values};
use crate::kernels::{Float, Floats, MatrixView, dot, vectorized, with_precision};
use crate::memory::{converted, zeroed, zeros};
use crate::moments::Standardizer;
use crate::parallel::{Ctx, Split, steps};
use crate::real::{Precision, Real};
use crate::sources::Side;
use crate::sources::dense::{all_finite, fits_single};

/// Entries summed in the table's precision before the sum moves to float64.
const RUN: usize = 256;
/// Transposing the axes pays from one stored entry for this many columns.
const COLUMNS_PER_ENTRY: usize = 3;
/// Scores whose factor lies in this range can be summed in float32.
const MODERATE: std::ops::Range<f64> = 1e-25..1e25;
/// The most vectors of sums that stay in registers.
const HELD: usize = 4;
const CACHE_LINE: usize = 64;

/// Sparse rows on their way to `factors ⊙ (offsets + axes·row)`.
struct SparseProjector<'a> {
    sparse: &'a Sparse<'a>,
    /// `None` where the rows need no standardizing.
    centring: Option<Centring<'a>>,
    offsets: Vec<f64>,
    factors: Option<&'a [f64]>,
}

impl Sparse<'_> {
    /// `Z·axesᵀ` for the standardized entries `Z`, with each score times its factor, in the entries'
    /// precision. Compressed rows are not copied. `of_zeros` is the product for a row of zeros, if
    /// that is known, and spares a pass over the axes.
    pub fn project(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        axes: MatrixView,
        factors: Option<&[f64]>,
        of_zeros: Option<&[f64]>,
    ) -> Result<Floats> {
        require!(axes.columns() == self.shape.1, "the axes do not fit X");
        if self.by_columns {
            return self.project_copy(cx, standardizer, axes, factors);
        }
        let plain = !(standardizer.scales() || standardizer.centres() || self.has_background());
        let centring = (!plain).then(|| Centring::sampled(cx, self, standardizer)).transpose()?;
        let offsets = match (&centring, of_zeros) {
            (Some(centring), Some(known)) if centring.is_implicit() => known.to_vec(),
            (Some(centring), _) => offsets(cx, axes, &centring.right)?,
            (None, _) => zeroed(axes.rows())?,
        };
        let rows = SparseProjector { sparse: self, centring, offsets, factors };
        if COLUMNS_PER_ENTRY * self.stored() < axes.columns() {
            return match (axes.view::<f32>(), axes.view::<f64>()) {
                (Some(axes), _) => rows.in_place(cx, axes),
                (_, Some(axes)) => rows.in_place(cx, axes),
                _ => rows.in_place(cx, axes.to_array()?.view()),
            };
        }
        // An extreme factor means that the sums before it are extreme too.
        let moderate =
            factors.unwrap_or_default().iter().all(|&f| f == 0.0 || MODERATE.contains(&f));
        match self.precision() == Precision::Single && moderate && fits_single(standardizer, axes) {
            true => rows.by_table::<f32>(cx, axes),
            false => rows.by_table::<f64>(cx, axes),
        }
    }

    fn project_copy(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        axes: MatrixView,
        factors: Option<&[f64]>,
    ) -> Result<Floats> {
        let matrix = self.standardized_copy::<f64>(cx, standardizer, Side::Columns)?;
        let mut scores = matrix.all_scores(cx, axes.to_array()?.view())?.reversed_axes();
        if let Some(factors) = factors {
            scores *= &ArrayView1::from(factors);
        }
        with_precision!(self.precision(), O => {
            let scores = converted::<f64, O>(scores.view())?;
            match scores.iter().all(|score| score.wide().is_finite()) {
                true => Ok(scores.into()),
                false => Err(Error::Overflow),
            }
        })
    }
}

/// `−axes·right`, the scores of a row with no stored entry.
fn offsets(cx: &Ctx, axes: MatrixView, right: &[f64]) -> Result<Vec<f64>> {
    let (mut offsets, split) = (zeroed(axes.rows())?, Split::new(axes.rows(), right.len(), 1));
    cx.each(split.parts().zip(offsets.chunks_mut(split.size)), |(part, offsets)| {
        let mut run = [0.0; 4 * RUN];
        for (i, offset) in part.zip(offsets) {
            for columns in steps(0..right.len(), run.len()) {
                let (run, right) = (&mut run[..columns.len()], &right[columns.clone()]);
                axes.part(i..i + 1, columns).read_run(0, run);
                *offset -= vectorized(
                    #[inline(always)]
                    || dot(run, right),
                );
            }
        }
        Ok(())
    })?;
    Ok(offsets)
}

impl SparseProjector<'_> {
    /// Reads the entries of the axes where they lie, which suits a few rows.
    fn in_place<T: Real>(&self, cx: &Ctx, axes: ArrayView2<T>) -> Result<Floats> {
        self.each_row(cx, 8 * axes.nrows(), &|line, totals| {
            for (axis, total) in axes.outer_iter().zip(totals) {
                *total += line.elements().map(|(j, value)| value * axis[j].wide()).sum::<f64>();
            }
        })
    }

    /// Copies the axes to a table with a row for each column, in whole cache lines.
    fn by_table<T: Float>(&self, cx: &Ctx, axes: MatrixView) -> Result<Floats> {
        const SIDE: usize = 64;
        let line = CACHE_LINE / size_of::<T>();
        let (columns, width) = (axes.columns(), axes.rows().max(1).next_multiple_of(line));
        let mut entries = zeroed::<T>(columns * width + line)?;
        let start = entries.as_ptr().align_offset(CACHE_LINE).min(line);
        let (table, split) =
            (&mut entries[start..][..columns * width], Split::new(columns, 8 * width, SIDE));
        cx.each(split.parts().zip(table.chunks_mut(split.size * width)), |(part, table)| {
            let mut run = [0.0; SIDE];
            for (some, table) in steps(part, SIDE).zip(table.chunks_mut(SIDE * width)) {
                let (run, axes) = (&mut run[..some.len()], axes.part(0..axes.rows(), some));
                for i in 0..axes.rows() {
                    axes.read_run(i, run);
                    table.chunks_exact_mut(width).zip(&*run).for_each(|(to, &x)| to[i] = T::of(x));
                }
            }
            Ok(())
        })?;
        self.each_row(cx, width, &|line, totals| add_scores(line, table, width, totals))
    }

    /// The scores of all rows, where `add(row, totals)` costs `work` for each stored entry.
    fn each_row(&self, cx: &Ctx, work: usize, add: Add) -> Result<Floats> {
        with_precision!(self.sparse.precision(), O => Ok(self.scores::<O>(cx, work, add)?.into()))
    }

    fn scores<O: Real>(&self, cx: &Ctx, work: usize, add: Add) -> Result<Array2<O>> {
        let rows = self.sparse.shape.0;
        let mut out = zeros::<O>(rows, self.offsets.len())?;
        let split = Split::new(rows, (self.sparse.stored() / rows.max(1) + 4) * (work + 16), 1);
        cx.each(
            split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)),
            |(rows, mut out)| {
                let (mut raw, mut line) = (Line::default(), Line::default());
                let mut totals = self.offsets.clone();
                for (row, out) in rows.zip(out.outer_iter_mut()) {
                    match &self.centring {
                        Some(centring) => centring.read(row, &mut raw, &mut line)?,
                        None => self.sparse.read(row, &mut line)?,
                    }
                    totals.copy_from_slice(&self.offsets);
                    add(&line, &mut totals);
                    let out = out.into_slice().expect("row-major");
                    vectorized(
                        #[inline(always)]
                        || {
                            let factors = self.factors.unwrap_or_default();
                            totals
                                .iter_mut()
                                .zip(factors)
                                .for_each(|(total, factor)| *total *= factor);
                            out.iter_mut().zip(&totals).for_each(|(to, &total)| *to = O::of(total));
                        },
                    );
                    if !all_finite(out) {
                        return Err(Error::Overflow);
                    }
                    cx.check()?;
                }
                Ok(())
            },
        )?;
        Ok(out)
    }
}

/// Adds the products of a row with the axes to their totals.
type Add<'a> = &'a (dyn Fn(&Line, &mut [f64]) + Sync);

#[with_simd(add_scores = Cpu)]
#[inline(always)]
fn add_scores_on<S: Simd, T: Float>(
    simd: S,
    line: &Line,
    table: &[T],
    width: usize,
    totals: &mut [f64],
) {
    let lanes = lanes::<T, S>();
    for entries in line.indices.chunks(RUN).zip(line.values.chunks(RUN)) {
        for (group, totals) in totals.chunks_mut(HELD * lanes).enumerate() {
            let table = (&table[group * HELD * lanes..], width);
            match totals.len().div_ceil(lanes) {
                1 => add_vectors::<S, T, 1>(simd, entries, table, totals),
                2 => add_vectors::<S, T, 2>(simd, entries, table, totals),
                3 => add_vectors::<S, T, 3>(simd, entries, table, totals),
                _ => add_vectors::<S, T, HELD>(simd, entries, table, totals),
            }
        }
    }
}

/// Adds each entry times the `COUNT` vectors that start its column's row of the table.
#[inline(always)]
fn add_vectors<S: Simd, T: Float, const COUNT: usize>(
    simd: S,
    (indices, entries): (&[u32], &[f64]),
    (table, width): (&[T], usize),
    totals: &mut [f64],
) {
    let (lanes, mut sums) = (lanes::<T, S>(), [T::splat(simd, T::zero()); COUNT]);
    for at in 0..indices.len().min(entries.len()) {
        let entry = T::splat(simd, T::of(entries[at]));
        let row = &table[indices[at] as usize * width..][..COUNT * lanes];
        for i in 0..COUNT {
            // SAFETY: `row` is `COUNT` vectors long.
            let vector = unsafe { load::<T, S>(row.as_ptr().add(i * lanes)) };
            sums[i] = T::fma(simd, entry, vector, sums[i]);
        }
    }
    for i in 0..COUNT {
        let (sum, totals) = (sums[i], &mut totals[i * lanes..]);
        let sum = values::<T, S>(&sum);
        if let Some(whole) = totals.get_mut(..lanes) {
            (0..lanes).for_each(|lane| whole[lane] += sum[lane].wide());
        } else {
            (0..totals.len()).for_each(|lane| totals[lane] += sum[lane].wide());
        }
    }
}
