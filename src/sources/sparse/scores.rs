//! Applies a fitted linear map to sparse rows, at a cost that follows their stored entries.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use super::centring::Centring;
use super::{Line, Sparse};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, MatrixView, dot, vectorized, with_precision};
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
/// The most cache lines of sums that stay in registers.
const HELD_LINES: usize = 4;

/// Sparse rows on their way to `factors ⊙ (offsets + axes·row)`.
struct Projector<'a> {
    sparse: &'a Sparse<'a>,
    /// `None` where the rows need no standardizing.
    centring: Option<Centring<'a>>,
    offsets: Vec<f64>,
    factors: Option<&'a [f64]>,
}

impl Sparse<'_> {
    /// `Z·axesᵀ` for the standardized entries `Z`, in the entries' precision.
    pub fn project(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        axes: MatrixView,
    ) -> Result<Floats> {
        self.project_times(cx, standardizer, axes, None)
    }

    /// `Z·axesᵀ`, with each score times its factor. Compressed rows are not copied.
    pub fn project_times(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        axes: MatrixView,
        factors: Option<&[f64]>,
    ) -> Result<Floats> {
        require!(axes.columns() == self.shape.1, "the axes do not fit X");
        if self.by_columns {
            return self.project_copy(cx, standardizer, axes, factors);
        }
        let plain = !(standardizer.scales() || standardizer.centres() || self.has_background());
        let centring = (!plain).then(|| Centring::sampled(cx, self, standardizer)).transpose()?;
        let offsets = match &centring {
            Some(centring) => offsets(cx, axes, &centring.right)?,
            None => zeroed(axes.rows())?,
        };
        let rows = Projector { sparse: self, centring, offsets, factors };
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
            true => rows.by_table::<f32, 16>(cx, axes),
            false => rows.by_table::<f64, 8>(cx, axes),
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

impl Projector<'_> {
    /// Reads the entries of the axes where they lie, which suits a few rows.
    fn in_place<T: Real>(&self, cx: &Ctx, axes: ArrayView2<T>) -> Result<Floats> {
        self.each_row(cx, 8 * axes.nrows(), &|line, totals| {
            for (axis, total) in axes.outer_iter().zip(totals) {
                *total += line.elements().map(|(j, value)| value * axis[j].wide()).sum::<f64>();
            }
        })
    }

    /// Copies the axes to a table with a row for each column, in cache lines of `LANES` values.
    fn by_table<T: Real, const LANES: usize>(&self, cx: &Ctx, axes: MatrixView) -> Result<Floats> {
        const SIDE: usize = 64;
        let (columns, width) = (axes.columns(), axes.rows().div_ceil(LANES).max(1) * LANES);
        let mut entries = zeroed::<T>(columns * width + LANES)?;
        let start = entries.as_ptr().align_offset(64).min(LANES);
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
        let table = table.as_chunks::<LANES>().0;
        self.each_row(cx, width, &|line, totals| {
            vectorized(
                #[inline(always)]
                || add_scores(line, table, totals),
            );
        })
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

#[inline(always)]
fn add_scores<T: Real, const LANES: usize>(line: &Line, table: &[[T; LANES]], totals: &mut [f64]) {
    let width = totals.len().div_ceil(LANES);
    for entries in line.indices.chunks(RUN).zip(line.values.chunks(RUN)) {
        for (group, totals) in totals.chunks_mut(HELD_LINES * LANES).enumerate() {
            let table = (&table[group * HELD_LINES..], width);
            match totals.len().div_ceil(LANES) {
                1 => add_lines::<T, LANES, 1>(entries, table, totals),
                2 => add_lines::<T, LANES, 2>(entries, table, totals),
                3 => add_lines::<T, LANES, 3>(entries, table, totals),
                _ => add_lines::<T, LANES, HELD_LINES>(entries, table, totals),
            }
        }
    }
}

/// Adds each value times the `LINES` cache lines that start its column's row of the table.
#[inline(always)]
fn add_lines<T: Real, const LANES: usize, const LINES: usize>(
    (indices, values): (&[u32], &[f64]),
    (table, width): (&[[T; LANES]], usize),
    totals: &mut [f64],
) {
    let mut sums = [[T::zero(); LANES]; LINES];
    for (&index, &value) in indices.iter().zip(values) {
        let (value, lines) = (T::of(value), &table[index as usize * width..][..LINES]);
        for line in 0..LINES {
            for lane in 0..LANES {
                sums[line][lane] += value * lines[line][lane];
            }
        }
    }
    // Without the barrier the compiler keeps the sums in memory for the loop below.
    let sums = std::hint::black_box(sums);
    totals.iter_mut().zip(sums.as_flattened()).for_each(|(total, sum)| *total += sum.wide());
}
