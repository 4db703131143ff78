//! Products with the centred, expanded columns of a coded table. Each code is one look-up.

use std::iter::repeat_n;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};

use super::Coded;
use crate::error::Result;
use crate::kernels::{Block, Floats, Scatter, axpy, vectorized, worst_rounding_error};
use crate::memory::{collect, copy, tabulate, zeroed, zeros};
use crate::moments::Standardizer;
use crate::parallel::{Ctx, Split, steps};
use crate::real::Precision;
use crate::solvers::{triangular_factor, triangular_factor_of};
use crate::sources::{Blocks, Operator, Side, cross_of_moments};

/// The vectors that are multiplied at once.
const LANES: usize = 8;
/// The rows whose scores stay in the first-level cache while the columns pass.
const HEIGHT: usize = 256;
type VectorEntries = [f64; LANES];

/// The columns of up to [`LANES`] vectors.
fn interleave(vectors: ArrayView2<f64>) -> Result<Vec<VectorEntries>> {
    let mut lines = zeroed::<VectorEntries>(vectors.ncols())?;
    for (lane, vector) in vectors.outer_iter().enumerate() {
        lines.iter_mut().zip(vector).for_each(|(line, &value)| line[lane] = value);
    }
    Ok(lines)
}

impl Coded<'_> {
    /// Each row's product with each of the `vectors`. The result has a row for each row.
    pub fn scores(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let rows = self.shape().0;
        let mut out = cx.zeros(rows, vectors.nrows())?;
        let split = Split::new(rows, 2 * LANES * self.columns.len(), HEIGHT);
        for some in steps(0..vectors.nrows(), LANES) {
            let lines = interleave(vectors.slice(s![some.clone(), ..]))?;
            // Each column has an entry for a missing value, and then one for each expanded column.
            let mut table = zeroed::<VectorEntries>(lines.len() + self.columns.len())?;
            for (j, column) in self.columns.iter().enumerate() {
                let mut centre = [0.0; LANES];
                for c in column.expanded.clone().filter(|_| column.categorical) {
                    axpy(&mut centre, self.means[c], &lines[c]);
                }
                for c in column.expanded.clone() {
                    table[c + j + 1] = std::array::from_fn(|lane| lines[c][lane] - centre[lane]);
                }
            }
            let mut out = out.slice_mut(s![.., some]);
            let parts = split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size));
            cx.each(parts, |(part, mut out)| {
                let pieces = steps(part, HEIGHT).zip(out.axis_chunks_iter_mut(Axis(0), HEIGHT));
                for (piece, mut out) in pieces {
                    let sums = self.look_up(&table, piece);
                    for (mut row, sums) in out.outer_iter_mut().zip(&sums) {
                        row.iter_mut().zip(sums).for_each(|(to, &sum)| *to = sum);
                    }
                    cx.check()?;
                }
                Ok(())
            })?;
        }
        Ok(out)
    }

    fn look_up(&self, table: &[VectorEntries], rows: Range<usize>) -> [VectorEntries; HEIGHT] {
        let mut sums = [[0.0; LANES]; HEIGHT];
        vectorized(
            #[inline(always)]
            || {
                for (j, column) in self.columns.iter().enumerate() {
                    let table = &table[column.expanded.start + j..];
                    if column.categorical {
                        for (sum, &code) in
                            sums.iter_mut().zip(&self.codes_of(column)[rows.clone()])
                        {
                            axpy(sum, 1.0, &table[code as usize]);
                        }
                    } else {
                        for (sum, &value) in
                            sums.iter_mut().zip(&self.numbers_of(column)[rows.clone()])
                        {
                            axpy(sum, value, &table[1]);
                        }
                    }
                }
            },
        );
        sums
    }

    /// Each column's product with each of the `vectors`, whose entries are multiplied by any `factors`.
    /// Without `numeric`, the numeric columns give 0.
    pub(super) fn sums(
        &self,
        cx: &Ctx,
        vectors: ArrayView2<f64>,
        factors: Option<&[f64]>,
        numeric: bool,
    ) -> Result<Array2<f64>> {
        let mut out = zeros(vectors.nrows(), self.shape().1)?;
        for some in steps(0..vectors.nrows(), LANES).filter(|_| numeric || !self.codes.is_empty()) {
            let mut lines = interleave(vectors.slice(s![some.clone(), ..]))?;
            for (line, factor) in lines.iter_mut().zip(factors.unwrap_or(&[])) {
                *line = line.map(|value| value * factor);
            }
            let mut totals = zeroed::<VectorEntries>(self.shape().1)?;
            let mut rest = &mut totals[..];
            let parts = self.columns.iter().filter_map(|column| {
                Some((column, rest.split_off_mut(..column.expanded.len())?))
                    .filter(|_| numeric || column.categorical)
            });
            cx.each(parts, |(column, totals)| {
                vectorized(
                    #[inline(always)]
                    || match column.categorical {
                        true => {
                            for (line, &code) in lines.iter().zip(self.codes_of(column)) {
                                if let Some(total) = totals.get_mut((code as usize).wrapping_sub(1))
                                {
                                    axpy(total, 1.0, line);
                                }
                            }
                        }
                        false => {
                            for (line, &value) in lines.iter().zip(self.numbers_of(column)) {
                                axpy(&mut totals[0], value, line);
                            }
                        }
                    },
                );
                let mut observed = [0.0; LANES];
                totals.iter().for_each(|total| axpy(&mut observed, 1.0, total));
                for (total, mean) in totals.iter_mut().zip(&self.means[column.expanded.clone()]) {
                    axpy(total, -mean, &observed);
                }
                Ok(())
            })?;
            for (lane, mut row) in out.slice_mut(s![some, ..]).outer_iter_mut().enumerate() {
                row.iter_mut().zip(&totals).for_each(|(to, total)| *to = total[lane]);
            }
        }
        Ok(out)
    }
}

/// The weighted and scaled table of a fit, or its transpose.
pub(super) struct CodedOperator<'a> {
    table: &'a Coded<'a>,
    standardizer: &'a Standardizer,
    /// The root of each row's weight.
    roots: Array1<f64>,
    side: Side,
}

impl<'a> CodedOperator<'a> {
    pub fn new(table: &'a Coded, standardizer: &'a Standardizer, side: Side) -> Result<Self> {
        let mut roots = collect(repeat_n(1.0, table.shape().0))?;
        roots.iter_mut().zip(table.weights.unwrap_or(&[])).for_each(|(root, w)| *root = w.sqrt());
        Ok(Self { table, standardizer, roots: roots.into(), side })
    }

    /// `vectors·Aᵀ`, or with `back` `vectors·A`.
    fn times(&self, cx: &Ctx, vectors: ArrayView2<f64>, back: bool) -> Result<Array2<f64>> {
        let factors = aview1(&self.standardizer.inverse_scale);
        if back == (self.side == Side::Columns) {
            return Ok(self.table.sums(cx, vectors, self.roots.as_slice(), true)? * factors);
        }
        let scores = self.table.scores(cx, (copy(vectors)? * factors).view())?;
        Ok(scores.reversed_axes() * &self.roots)
    }

    /// Writes some rows of `A` to a block, with a line for each column. Only a QR decomposition of
    /// the whole table needs that.
    fn fill(&self, part: Range<usize>, block: &mut Block<f64>) -> Result<()> {
        let (table, order) = (self.table, self.side.orient(self.table.shape()).1);
        block.resize(order, part.len());
        let ((rows, columns), mut out) = (self.side.orient((part, 0..order)), block.view_mut());
        let axis = Axis(usize::from(self.side == Side::Rows));
        for (c, mut line) in columns.zip(out.axis_iter_mut(axis)) {
            let column = &table.columns[table.columns.partition_point(|own| own.expanded.end <= c)];
            let centred = |i: usize| match column.categorical.then(|| table.codes_of(column)[i]) {
                None => table.numbers_of(column)[i],
                Some(0) => 0.0,
                Some(code) => {
                    f64::from(column.expanded.start + code as usize == c + 1) - table.means[c]
                }
            };
            for (to, i) in line.iter_mut().zip(rows.clone()) {
                *to = centred(i) * self.roots[i] * self.standardizer.inverse_scale[c];
            }
        }
        Ok(())
    }
}

impl Operator for CodedOperator<'_> {
    fn cross(&self, cx: &Ctx, compute: Precision) -> Result<Scatter> {
        if self.side == Side::Columns {
            return cross_of_moments(cx, self.table, self.standardizer, compute);
        }
        let rows = self.roots.len();
        let mut gram = zeros(rows, rows)?;
        for part in steps(0..rows, LANES) {
            let units = tabulate((part.len(), rows), |(i, j)| f64::from(part.start + i == j))?;
            gram.slice_mut(s![part, ..]).assign(&self.normal(cx, compute, units.view())?);
        }
        Ok(Scatter::new(gram, worst_rounding_error(Precision::Double)))
    }

    fn normal(&self, cx: &Ctx, _: Precision, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        copy(self.times(cx, self.times(cx, vectors, false)?.view(), true)?.view())
    }

    fn back_project(&self, cx: &Ctx, _: Precision, vectors: ArrayView2<f64>) -> Result<Floats> {
        Ok(copy(self.times(cx, vectors, false)?.view())?.into())
    }

    fn factor(&self, cx: &Ctx, vectors: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        match vectors {
            Some(vectors) => triangular_factor_of(cx, self.times(cx, vectors, false)?.t().into()),
            None => triangular_factor(cx, self.side.orient(self.table.shape()), &|part, block| {
                self.fill(part, block)
            }),
        }
    }

    /// A difference is accurate enough here, because no model of categories has a noise variance.
    fn remainder(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        let columns = self.table.squares.iter().zip(&self.standardizer.inverse_scale);
        let total: f64 = columns.map(|(sum, factor)| sum * factor * factor).sum();
        Ok((total - self.times(cx, vectors, false)?.fold(0.0, |sum, x| sum + x * x)).max(0.0))
    }
}
