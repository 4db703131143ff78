//! Applies a fitted linear map to sparse rows.

use ndarray::Axis;

use super::centring::Centring;
use super::{Line, Sparse};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, MatrixView, dot, vectorized, with_floats};
use crate::memory::{copy, zeroed, zeros};
use crate::moments::Standardizer;
use crate::parallel::{Ctx, steps};
use crate::real::{Precision, Real};
use crate::sources::Side;
use crate::sources::dense::{all_finite, fits_single};

/// Entries summed in the table's precision before the sum moves to float64.
const RUN: usize = 256;

impl Sparse<'_> {
    /// `Z·axesᵀ` for the standardized entries `Z`, in the entries' precision. Compressed rows are not copied.
    pub fn project(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        axes: MatrixView,
    ) -> Result<Floats> {
        require!(axes.columns() == self.shape.1, "the axes do not fit X");
        if self.by_columns {
            return self.project_copy(cx, standardizer, axes);
        }
        let centring = Centring::new(cx, self, standardizer)?;
        macro_rules! in_groups {
            ($table:ty, $out:ty) => {
                match axes.rows() {
                    0..=8 => self.project_rows::<$table, $out, 8>(cx, &centring, axes),
                    _ => self.project_rows::<$table, $out, { 128 / size_of::<$table>() }>(
                        cx, &centring, axes,
                    ),
                }
            };
        }
        match self.precision() {
            Precision::Double => in_groups!(f64, f64),
            Precision::Single if fits_single(standardizer, axes) => in_groups!(f32, f32),
            Precision::Single => in_groups!(f64, f32),
        }
    }

    fn project_copy(
        &self,
        cx: &Ctx,
        standardizer: &Standardizer,
        axes: MatrixView,
    ) -> Result<Floats> {
        let matrix = self.standardized(cx, standardizer, Side::Columns, Precision::Double)?;
        let scores = matrix.back_project(cx, Precision::Double, axes.to_array()?.view())?;
        with_floats!(scores, scores => match scores.iter().all(|score| score.is_finite()) {
            true => Ok(copy(scores.t())?.into()),
            false => Err(Error::Overflow),
        })
    }

    /// The axes go in a table with a row per column, in groups of `GROUP` whose sums stay in registers.
    fn project_rows<T: Real, O: Real, const GROUP: usize>(
        &self,
        cx: &Ctx,
        centring: &Centring,
        axes: MatrixView,
    ) -> Result<Floats> {
        let (count, columns, groups) = (axes.rows(), axes.columns(), axes.rows().div_ceil(GROUP));
        let mut entries = zeroed::<T>((columns * groups + 2) * GROUP)?;
        let start = entries.as_ptr().align_offset(64).min(2 * GROUP);
        let table = entries[start..].as_chunks_mut::<GROUP>().0;
        let (mut offsets, mut run) = (vec![0.0; count], [0.0; RUN]);
        for part in steps(0..columns, RUN) {
            for (i, offset) in offsets.iter_mut().enumerate() {
                let run = &mut run[..part.len()];
                axes.part(i..i + 1, part.clone()).read_run(0, run);
                *offset -= dot(run, &centring.right[part.clone()]);
                for (j, &value) in part.clone().zip(&*run) {
                    table[j * groups + i / GROUP][i % GROUP] = T::of(value);
                }
            }
            cx.check()?;
        }
        let (table, mut out, split) = (&*table, zeros::<O>(self.shape.0, count)?, self.split(0));
        cx.each(
            split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)),
            |(rows, mut out)| {
                let (mut raw, mut line, mut totals) =
                    (Line::default(), Line::default(), offsets.clone());
                for (row, out) in rows.zip(out.outer_iter_mut()) {
                    centring.read(row, &mut raw, &mut line)?;
                    totals.copy_from_slice(&offsets);
                    vectorized(
                        #[inline(always)]
                        || add_scores(&line, table, &mut totals),
                    );
                    let out = out.into_slice().expect("row-major");
                    out.iter_mut().zip(&totals).for_each(|(to, &total)| *to = O::of(total));
                    if !all_finite(out) {
                        return Err(Error::Overflow);
                    }
                    cx.check()?;
                }
                Ok(())
            },
        )?;
        Ok(out.into())
    }
}

#[inline(always)]
fn add_scores<T: Real, const GROUP: usize>(line: &Line, table: &[[T; GROUP]], totals: &mut [f64]) {
    let groups = totals.len().div_ceil(GROUP);
    for (indices, values) in line.indices.chunks(RUN).zip(line.values.chunks(RUN)) {
        for (group, totals) in totals.chunks_mut(GROUP).enumerate() {
            let mut sums = [T::zero(); GROUP];
            for (&index, &value) in indices.iter().zip(values) {
                let (value, elements) = (T::of(value), &table[index as usize * groups + group]);
                for lane in 0..GROUP {
                    sums[lane] += value * elements[lane];
                }
            }
            // Without the barrier the compiler keeps the sums in memory for the loop below.
            let sums = std::hint::black_box(sums);
            totals.iter_mut().zip(&sums).for_each(|(total, sum)| *total += sum.wide());
        }
    }
}
