//! A sparse table, centred implicitly: `A = S − left·rightᵀ` for a sparse `S`.
//!
//! Subtracting the mean afterwards cancels digits only where the mean dwarfs the deviation, which
//! needs a column that is more than half full. Such columns are centred in `S` itself, at no more
//! than twice their size.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::{Frame, Matrix, Side, remainder_by_blocks};
use crate::error::{Error, Result, require};
use crate::linalg::{Block, Cells, Floats, axpy, prefetch, triangular_factor, vectorized};
use crate::memory::{zeroed, zeros};
use crate::parallel::{Ctx, Split, steps};
use crate::real::Precision;

/// Vectors multiplied at once: a cache line of float64.
const LANES: usize = 8;

/// Compressed rows. Every index is below `width`, and within a row they rise.
struct Compressed {
    starts: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
    width: usize,
}

impl Compressed {
    fn with_capacity(entries: usize, width: usize) -> Result<Self> {
        let (mut indices, mut values) = (zeroed(entries)?, zeroed(entries)?);
        indices.clear();
        values.clear();
        Ok(Self { starts: vec![0], indices, values, width })
    }

    fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let range = self.starts[row]..self.starts[row + 1];
        (&self.indices[range.clone()], &self.values[range])
    }

    #[inline(always)]
    fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let (indices, values) = self.row(row);
        indices.iter().zip(values).map(|(&index, &value)| (index as usize, value))
    }

    fn push(&mut self, index: usize, value: f64) {
        self.indices.push(index as u32);
        self.values.push(value);
    }

    fn counts(&self) -> Result<Vec<usize>> {
        let mut counts = zeroed::<usize>(self.width)?;
        self.indices.iter().for_each(|&index| counts[index as usize] += 1);
        Ok(counts)
    }

    fn transposed(&self, cx: &Ctx) -> Result<Self> {
        let mut starts = vec![0];
        for count in self.counts()? {
            starts.push(starts[starts.len() - 1] + count);
        }
        let mut next = starts.clone();
        let (mut indices, mut values) = (zeroed(self.values.len())?, zeroed(self.values.len())?);
        for row in 0..self.rows() {
            for (column, value) in self.entries(row) {
                (indices[next[column]], values[next[column]]) = (row as u32, value);
                next[column] += 1;
            }
            cx.check()?;
        }
        Ok(Self { starts, indices, values, width: self.rows() })
    }
}

/// A checked, private copy of a sparse matrix, with duplicate entries summed.
pub struct Sparse<'a> {
    rows: Compressed,
    pub precision: Precision,
    pub weights: Option<&'a [f64]>,
}

impl Sparse<'_> {
    /// From compressed rows, or `by_columns` from compressed columns. Each array is one row of cells.
    pub fn new(
        cx: &Ctx,
        shape: (usize, usize),
        by_columns: bool,
        [starts, indices, values]: [Cells; 3],
    ) -> Result<Self> {
        let (lines, width) = if by_columns { (shape.1, shape.0) } else { shape };
        let (line_name, index_name) =
            if by_columns { ("column", "row") } else { ("row", "column") };
        require!(
            lines.max(width) <= u32::MAX as usize,
            "a sparse matrix's sides must be below 2³²"
        );
        require!(starts.columns() == lines + 1, "the sparse matrix's indptr has the wrong length");
        let stored = indices.columns().min(values.columns());
        let mut rows = Compressed::with_capacity(stored, width)?;
        let (mut places, mut numbers, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
        for line in 0..lines {
            let (from, to) = (starts.get(0, line), starts.get(0, line + 1));
            require!(
                0.0 <= from && from <= to && to <= stored as f64,
                "the sparse matrix's indptr is out of range or order at {line_name} {line}"
            );
            let range = from as usize..to as usize;
            for (cells, out) in [(indices, &mut places), (values, &mut numbers)] {
                out.resize(range.len(), 0.0);
                cells.part(0..1, range.clone()).read_row(0, out, 1);
            }
            if let Some(index) = places.iter().find(|&&index| !(0.0..width as f64).contains(&index))
            {
                return Err(Error::Invalid(format!(
                    "the sparse matrix's {index_name} index {index} in {line_name} {line} is out of \
                     range for {width} {index_name}s"
                )));
            }
            pairs.clear();
            pairs.extend(
                places.iter().zip(&numbers).map(|(&index, &value)| (index as usize, value)),
            );
            pairs.sort_by_key(|pair| pair.0);
            for run in pairs.chunk_by(|a, b| a.0 == b.0) {
                let (index, value) = (run[0].0, run.iter().map(|pair| pair.1).sum::<f64>());
                if !value.is_finite() {
                    let (row, column) = if by_columns { (index, line) } else { (line, index) };
                    return Err(Error::NonFinite { row, column, value });
                }
                rows.push(index, value);
            }
            rows.starts.push(rows.values.len());
            cx.check()?;
        }
        let rows = if by_columns { rows.transposed(cx)? } else { rows };
        Ok(Self { rows, precision: values.precision(), weights: None })
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.rows.rows(), self.rows.width)
    }

    pub fn stored(&self) -> usize {
        self.rows.values.len()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// Calls `visit(column, value, weight)` on each stored cell of a row that counts.
    pub fn for_each(&self, cx: &Ctx, mut visit: impl FnMut(usize, f64, f64)) -> Result<()> {
        for row in (0..self.rows.rows()).filter(|&row| self.weight(row) > 0.0) {
            let weight = self.weight(row);
            self.rows.entries(row).for_each(|(column, value)| visit(column, value, weight));
            cx.check()?;
        }
        Ok(())
    }

    pub fn framed(&self, cx: &Ctx, frame: &Frame, side: Side) -> Result<impl Matrix + use<>> {
        let (rows, columns) = self.shape();
        require!(frame.columns() == columns, "X has {columns} columns, not {}", frame.columns());
        let left: Vec<_> = (0..rows).map(|row| self.weight(row).sqrt()).collect();
        let total: f64 = (0..rows).map(|row| self.weight(row)).sum();
        let mut filled = zeroed::<f64>(columns)?;
        self.for_each(cx, |column, _, weight| filled[column] += weight)?;
        let is_full = |j: usize| 2.0 * filled[j] > total && frame.mean[j] != 0.0;
        let full: Vec<_> = (0..columns).filter(|&j| is_full(j)).collect();
        let right =
            (0..columns).map(|j| if is_full(j) { 0.0 } else { -frame.apply(j, 0.0) }).collect();
        let mut matrix = Compressed::with_capacity(self.stored() + rows * full.len(), columns)?;
        for (row, &root) in left.iter().enumerate() {
            let mut pending = full.iter().copied().peekable();
            for (column, value) in self.rows.entries(row).filter(|_| root > 0.0) {
                while let Some(absent) = pending.next_if(|&j| j < column) {
                    matrix.push(absent, root * frame.apply(absent, 0.0));
                }
                let value = match pending.next_if_eq(&column) {
                    Some(_) => frame.apply(column, value),
                    None => value * frame.unit[column] * frame.gain[column],
                };
                matrix.push(column, root * value);
            }
            pending.for_each(|absent| matrix.push(absent, root * frame.apply(absent, 0.0)));
            matrix.starts.push(matrix.values.len());
            cx.check()?;
        }
        let matrix = if side == Side::Rows { matrix.transposed(cx)? } else { matrix };
        let (left, right) = side.orient((left, right));
        Ok(Framed { matrix, left, right, precision: self.precision })
    }
}

struct Framed {
    matrix: Compressed,
    left: Vec<f64>,
    right: Vec<f64>,
    precision: Precision,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([f64; LANES]);

/// Up to [`LANES`] vectors, interleaved, and their products with `right`.
struct Interleaved {
    lines: Vec<Line>,
    along_right: [f64; LANES],
}

impl Framed {
    fn interleave(&self, vectors: ArrayView2<f64>) -> Interleaved {
        let (mut lines, mut along_right) =
            (vec![Line([0.0; LANES]); vectors.ncols()], [0.0; LANES]);
        for ((line, column), &right) in lines.iter_mut().zip(vectors.columns()).zip(&self.right) {
            line.0.iter_mut().zip(column).for_each(|(to, &from)| *to = from);
            axpy(&mut along_right, right, &line.0);
        }
        Interleaved { lines, along_right }
    }

    /// One row of `A` times the vectors.
    #[inline(always)]
    fn scores(&self, row: usize, vectors: &Interleaved) -> [f64; LANES] {
        let (indices, values) = self.matrix.row(row);
        let mut sums = [vectors.along_right.map(|along| -self.left[row] * along), [0.0; LANES]];
        let ((index_pairs, last_index), (value_pairs, last_value)) =
            (indices.as_chunks::<2>(), values.as_chunks::<2>());
        for (indices, values) in index_pairs.iter().zip(value_pairs) {
            for i in 0..2 {
                axpy(&mut sums[i], values[i], &vectors.lines[indices[i] as usize].0);
            }
        }
        let [mut sums, other] = sums;
        axpy(&mut sums, 1.0, &other);
        for (&index, &value) in last_index.iter().zip(last_value) {
            axpy(&mut sums, value, &vectors.lines[index as usize].0);
        }
        sums
    }

    /// Writes each row's scores to a column of `out`.
    fn write_scores(&self, rows: Range<usize>, vectors: &Interleaved, mut out: ArrayViewMut2<f64>) {
        vectorized(
            #[inline(always)]
            || {
                for (row, mut out) in rows.zip(out.columns_mut()) {
                    out.iter_mut().zip(self.scores(row, vectors)).for_each(|(to, t)| *to = t);
                }
            },
        );
    }

    /// Parts long enough to outweigh a private result of `size` values.
    fn split(&self, size: usize) -> Split {
        let per_row = self.matrix.values.len() / self.matrix.rows().max(1) + 1;
        Split::new(self.matrix.rows(), 2 * LANES * per_row, (4 * size / per_row).max(1))
    }

    fn lift_double(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut out = zeros(vectors.nrows(), self.matrix.rows())?;
        let (groups, split) = (vectors.axis_chunks_iter(Axis(0), LANES), self.split(0));
        for (group, mut out) in groups.zip(out.axis_chunks_iter_mut(Axis(0), LANES)) {
            let group = self.interleave(group);
            let parts = split.parts().zip(out.axis_chunks_iter_mut(Axis(1), split.size));
            cx.each(parts, |(rows, out)| {
                self.write_scores(rows, &group, out);
                Ok(())
            })?;
        }
        Ok(out)
    }

    /// Writes some rows of `A` to a block, a line per column.
    fn fill(&self, rows: Range<usize>, block: &mut Block<f64>) -> Result<()> {
        block.resize(self.matrix.width, rows.len());
        let mut out = block.view_mut();
        for (mut line, right) in out.outer_iter_mut().zip(&self.right) {
            line.iter_mut()
                .zip(&self.left[rows.clone()])
                .for_each(|(to, left)| *to = -left * right);
        }
        for (i, row) in rows.enumerate() {
            self.matrix.entries(row).for_each(|(column, value)| out[[column, i]] += value);
        }
        Ok(())
    }
}

impl Matrix for Framed {
    fn cross(&self, cx: &Ctx, _: Precision) -> Result<Array2<f64>> {
        let (order, columns) = (self.matrix.width, self.matrix.transposed(cx)?);
        let weight: f64 = self.left.iter().map(|left| left * left).sum();
        // With `sums = Sᵀ·left − ½·weight·right`, `AᵀA = SᵀS − sums·rightᵀ − right·sumsᵀ`.
        let sum = |j: usize| compensated(columns.entries(j).map(|(row, x)| x * self.left[row]));
        let sums: Vec<_> = (0..order).map(|j| sum(j) - 0.5 * weight * self.right[j]).collect();
        let mut out = zeros::<f64>(order, order)?;
        cx.begin("cross products", order);
        cx.each(out.outer_iter_mut().enumerate(), |(j, out)| {
            let (out, mut partial) = (out.into_slice().expect("row-major"), vec![0.0; j + 1]);
            let (rows, values) = columns.row(j);
            // Short runs keep the rounding of a long column from piling up.
            for run in steps(0..rows.len(), 1024) {
                for (&row, &value) in rows[run.clone()].iter().zip(&values[run]) {
                    let earlier =
                        self.matrix.entries(row as usize).take_while(|entry| entry.0 <= j);
                    earlier.for_each(|(i, other)| partial[i] += value * other);
                }
                axpy(out, 1.0, &partial);
                partial.fill(0.0);
                cx.check()?;
            }
            axpy(&mut out[..=j], -sums[j], &self.right);
            axpy(&mut out[..=j], -self.right[j], &sums);
            cx.advance(1)
        })?;
        crate::linalg::mirror_lower(cx, out.view_mut())?;
        Ok(out)
    }

    fn normal(&self, cx: &Ctx, _: Precision, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let order = self.matrix.width;
        let mut out = zeros(vectors.nrows(), order)?;
        for group in steps(0..vectors.nrows(), LANES) {
            let across = self.interleave(vectors.slice(s![group.clone(), ..]));
            let part = |rows: Range<usize>| {
                // The last line sums the scores times `left`.
                let mut total = vec![Line([0.0; LANES]); order + 1];
                for piece in steps(rows, 4096) {
                    vectorized(
                        #[inline(always)]
                        || {
                            for row in piece {
                                let scores = self.scores(row, &across);
                                for (column, value) in self.matrix.entries(row) {
                                    axpy(&mut total[column].0, value, &scores);
                                }
                                axpy(&mut total[order].0, self.left[row], &scores);
                                prefetch(
                                    self.matrix
                                        .values
                                        .as_ptr()
                                        .wrapping_add(self.matrix.starts[row + 1]),
                                );
                            }
                        },
                    );
                    cx.check()?;
                }
                Ok(total)
            };
            let total = cx.reduce(self.split(order * LANES), part, |mut total, other| {
                total.iter_mut().zip(other).for_each(|(a, b)| axpy(&mut a.0, 1.0, &b.0));
                Ok(total)
            })?;
            for (lane, mut out) in out.slice_mut(s![group, ..]).outer_iter_mut().enumerate() {
                for ((to, line), right) in out.iter_mut().zip(&total).zip(&self.right) {
                    *to = line.0[lane] - right * total[order].0[lane];
                }
            }
        }
        Ok(out)
    }

    fn lift(&self, cx: &Ctx, _: Precision, vectors: ArrayView2<f64>) -> Result<Floats> {
        Floats::from(self.lift_double(cx, vectors)?).into_precision(self.precision)
    }

    fn factor(&self, cx: &Ctx, vectors: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        cx.begin("QR", self.matrix.rows());
        let Some(vectors) = vectors else {
            let shape = (self.matrix.rows(), self.matrix.width);
            return triangular_factor(cx, shape, &|rows, block| self.fill(rows, block));
        };
        let groups: Vec<_> =
            vectors.axis_chunks_iter(Axis(0), LANES).map(|group| self.interleave(group)).collect();
        triangular_factor(cx, (self.matrix.rows(), vectors.nrows()), &|rows, block| {
            block.resize(vectors.nrows(), rows.len());
            let mut out = block.view_mut();
            for (group, out) in groups.iter().zip(out.axis_chunks_iter_mut(Axis(0), LANES)) {
                self.write_scores(rows.clone(), group, out);
            }
            Ok(())
        })
    }

    fn remainder(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        remainder_by_blocks(cx, self.matrix.rows(), vectors, &|rows, block| self.fill(rows, block))
    }
}

/// A sum that carries its rounding errors along.
fn compensated(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, rest) = terms.fold((0.0, 0.0), |(sum, rest), term| {
        let (sum, lost) = crate::real::two_sum(sum, term);
        (sum, rest + lost)
    });
    sum + rest
}
