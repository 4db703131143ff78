//! Kernel functions, evaluated a tile at a time.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, Axis, s};

use crate::error::{Result, require};
use crate::kernels::{
    Block, Elementary, Lookahead, MatrixView, Product, dot, multiply, vectorized,
};
use crate::memory::{zeroed, zeros};
use crate::moments::Standardizer;
use crate::parallel::{Ctx, Split, steps};
use crate::real::{Precision, largest, unit_for};
use crate::sources::refuse_non_finite;
use crate::state::{Field, Item, Reader, Slot, slot};

/// A measure of likeness between two rows `x` and `y`.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Kernel {
    /// `x·y`.
    #[default]
    Linear,
    /// `(gamma·x·y + offset)^degree`.
    Polynomial {
        /// The factor on the dot product.
        gamma: f64,
        /// The exponent.
        degree: f64,
        /// The constant term.
        offset: f64,
    },
    /// `exp(−gamma·‖x − y‖²)`.
    Rbf {
        /// The inverse squared width.
        gamma: f64,
    },
    /// `tanh(gamma·x·y + offset)`.
    Sigmoid {
        /// The factor on the dot product.
        gamma: f64,
        /// The constant term.
        offset: f64,
    },
    /// `x·y / (‖x‖·‖y‖)`, or 0 for a row of zeros.
    Cosine,
}

/// A kernel is given by its name, beside the options `gamma`, `degree` and `offset`.
impl Field<'_> for Kernel {
    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        let name = from.require(slot)?;
        let gamma = from.field(slot!(gamma; ; finite))?;
        let degree = from.field(slot!(degree; ; finite))?;
        let offset = from.field(slot!(offset; ; finite))?;
        match name {
            Item::Text("linear") => Ok(Self::Linear),
            Item::Text("poly") => Ok(Self::Polynomial { gamma, degree, offset }),
            Item::Text("rbf") => Ok(Self::Rbf { gamma }),
            Item::Text("sigmoid") => Ok(Self::Sigmoid { gamma, offset }),
            Item::Text("cosine") => Ok(Self::Cosine),
            _ => Err(slot.refuse("is not the name of a kernel")),
        }
    }
}

/// Rows in float64, moved and scaled so that the kernel is a function of their dot products.
pub struct Points<'a> {
    /// The rows as they were given.
    entries: MatrixView<'a>,
    rows: Array2<f64>,
    /// Squared lengths.
    lengths: Vec<f64>,
}

/// Some points as the columns of a tile.
pub struct TileColumns<'a> {
    entries: MatrixView<'a>,
    block: Block<f64>,
    lengths: &'a [f64],
    longest: f64,
}

impl Points<'_> {
    pub fn len(&self) -> usize {
        self.rows.nrows()
    }

    pub fn columns(&self, range: Range<usize>) -> Result<TileColumns<'_>> {
        let block = Block::of(self.rows.slice(s![range.clone(), ..]).t().into())?;
        let (entries, lengths) = (self.entries.row_range(range.clone()), &self.lengths[range]);
        Ok(TileColumns { entries, block, lengths, longest: largest(lengths) })
    }
}

/// Up to this sum of two squared lengths, their dot product gives an RBF exponent to 1e-13.
const SHORT: f64 = 256.0;
/// Below this exponent, an RBF kernel is under the rounding of its constant.
const VANISHING: f64 = -40.0;
/// A bound on the rounding of an exponent, as a fraction of the two squared lengths.
const DOT_ROUNDING: f64 = 1e-12;
/// An exponent within this fraction of a squared length is that of a row meeting its own copy.
const OWN_COPY: f64 = 1e-15;

/// The RBF exponent from the rows' differences, for a pair that is close but far from the origin.
#[inline(never)]
fn exact_exponent(gamma: f64, [a, b]: [MatrixView; 2]) -> f64 {
    let (mut first, mut second, mut sum) = ([0.0; 64], [0.0; 64], 0.0);
    for part in steps(0..a.columns(), 64) {
        let (first, second) = (&mut first[..part.len()], &mut second[..part.len()]);
        a.part(0..1, part.clone()).read_run(0, first);
        b.part(0..1, part).read_run(0, second);
        first.iter_mut().zip(second).for_each(|(x, y)| *x = (*x - *y) * gamma.sqrt());
        sum += dot(first, first);
    }
    -sum
}

/// A kernel, with the origin that rows are measured from.
#[derive(Debug, Clone)]
pub struct Evaluator {
    pub kernel: Kernel,
    pub standardizer: Standardizer,
}

impl Kernel {
    /// What tiles lack of the true kernel. Centring removes any constant, and leaving the 1 out of a
    /// wide RBF kernel keeps the digits that remain.
    pub(crate) fn constant(self) -> f64 {
        f64::from(matches!(self, Self::Rbf { .. }))
    }

    /// Turns dot products into the values of a sigmoid or polynomial kernel. Returns false if a power
    /// is not finite.
    #[inline(always)]
    pub(super) fn apply_to_products(self, values: &mut [f64]) -> bool {
        match self {
            Self::Sigmoid { gamma, offset } => {
                values.iter_mut().for_each(|value| *value = (gamma * *value + offset).fast_tanh());
                true
            }
            Self::Polynomial { gamma, degree, offset } => {
                for value in values.iter_mut() {
                    let base = gamma * *value + offset;
                    *value = match degree {
                        2.0 => base * base,
                        3.0 => base * base * base,
                        _ => base.powf(degree),
                    };
                }
                values.iter().fold(true, |all, value| all & value.is_finite())
            }
            Self::Linear | Self::Cosine | Self::Rbf { .. } => true,
        }
    }
}

impl Evaluator {
    /// Moves and scales a row, and returns its squared length.
    #[inline(always)]
    fn place(&self, row: &mut [f64]) -> f64 {
        self.standardizer.apply_to_row(row);
        let factor = match self.kernel {
            Kernel::Rbf { gamma } => gamma.sqrt(),
            Kernel::Cosine => {
                let unit = unit_for(largest(&*row), Precision::Double);
                row.iter_mut().for_each(|value| *value *= unit);
                dot(row, row).sqrt().max(f64::MIN_POSITIVE).recip()
            }
            Kernel::Linear | Kernel::Polynomial { .. } | Kernel::Sigmoid { .. } => 1.0,
        };
        row.iter_mut().for_each(|value| *value *= factor);
        dot(row, row)
    }

    /// Non-finite entries pass through, to be found in the results.
    pub fn points<'a>(&self, cx: &Ctx, entries: MatrixView<'a>) -> Result<Points<'a>> {
        let columns = self.standardizer.columns();
        require!(
            entries.columns() == columns,
            "X has {} columns, not {columns}",
            entries.columns()
        );
        let (mut rows, mut lengths) = (cx.zeros(entries.rows(), columns)?, zeroed(entries.rows())?);
        let split = Split::new(entries.rows(), 16 * columns + 64, 1);
        let outputs =
            rows.axis_chunks_iter_mut(Axis(0), split.size).zip(lengths.chunks_mut(split.size));
        cx.each(split.parts().zip(outputs), |(part, (mut rows, lengths))| {
            vectorized(
                #[inline(always)]
                || {
                    for ((i, row), length) in part.zip(rows.outer_iter_mut()).zip(lengths) {
                        let row = row.into_slice().expect("row-major");
                        entries.read_run(i, row);
                        *length = self.place(row);
                    }
                },
            );
            Ok(())
        })?;
        require!(lengths.iter().all(|length: &f64| length.is_finite()), "{OVERFLOW}");
        Ok(Points { entries, rows, lengths })
    }

    /// The kernel, less its constant, between some of `points` and `columns`.
    pub fn tile(
        &self,
        points: &Points,
        rows: Range<usize>,
        columns: &TileColumns,
        mut out: ArrayViewMut2<f64>,
    ) -> Result<()> {
        let left = points.rows.slice(s![rows.clone(), ..]);
        multiply(left, &columns.block, out.view_mut(), Product::default(), Lookahead::none());
        let finite = vectorized(
            #[inline(always)]
            || {
                let mut finite = true;
                for (i, line) in rows.zip(out.outer_iter_mut()) {
                    let line = line.into_slice().expect("contiguous");
                    match self.kernel {
                        Kernel::Rbf { gamma } if points.lengths[i] + columns.longest > SHORT => {
                            let length = points.lengths[i];
                            for (j, (value, other)) in
                                line.iter_mut().zip(columns.lengths).enumerate()
                            {
                                *value = (*value - length) + (*value - other);
                                let both = length + other;
                                if both > SHORT && *value > VANISHING - DOT_ROUNDING * both {
                                    let pair = [
                                        points.entries.row_range(i..i + 1),
                                        columns.entries.row_range(j..j + 1),
                                    ];
                                    *value = exact_exponent(gamma, pair);
                                } else if *value > -OWN_COPY * length {
                                    *value = 0.0;
                                }
                            }
                            line.iter_mut().for_each(|value| *value = value.exp_m1_negative());
                        }
                        Kernel::Rbf { .. } => {
                            let length = points.lengths[i];
                            for (value, other) in line.iter_mut().zip(columns.lengths) {
                                let exponent = (*value - length) + (*value - other);
                                *value =
                                    (if exponent < -OWN_COPY * length { exponent } else { 0.0 })
                                        .exp_m1_negative();
                            }
                        }
                        _ => finite &= self.kernel.apply_to_products(line),
                    }
                }
                finite
            },
        );
        require!(finite, "{OVERFLOW}");
        Ok(())
    }

    /// Calls `visit(tile, first column, out)` on tiles that cover the kernel between `entries` and
    /// `basis`, with the matching rows of a result that is `width` wide.
    fn sweep(
        &self,
        cx: &Ctx,
        (entries, basis): (MatrixView, &Points),
        width: usize,
        visit: impl Fn(ndarray::ArrayView2<f64>, usize, ArrayViewMut2<f64>) + Sync,
    ) -> Result<Array2<f64>> {
        const SIDE: usize = 96;
        let strips =
            steps(0..basis.len(), SIDE).map(|range| Ok((range.clone(), basis.columns(range)?)));
        let strips = strips.collect::<Result<Vec<_>>>()?;
        let split = Split::new(entries.rows(), basis.len() * (entries.columns() + 32), 24);
        let mut out = zeros(entries.rows(), width)?;
        let result = cx.each(
            split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)),
            |(part, mut out)| {
                let mut buffer = zeros::<f64>(SIDE, SIDE)?;
                for (rows, mut out) in
                    steps(part, SIDE).zip(out.axis_chunks_iter_mut(Axis(0), SIDE))
                {
                    let points = self.points(cx, entries.row_range(rows))?;
                    for (range, columns) in &strips {
                        let mut tile = buffer.slice_mut(s![..points.len(), ..range.len()]);
                        self.tile(&points, 0..points.len(), columns, tile.view_mut())?;
                        visit(tile.view(), range.start, out.view_mut());
                        cx.check()?;
                    }
                }
                Ok(())
            },
        );
        if result.is_err() {
            refuse_non_finite(cx, entries, |value| !value.is_finite())?;
        }
        result.map(|()| out)
    }

    /// The kernel, less its constant, between `entries` and `basis`.
    pub fn matrix(&self, cx: &Ctx, entries: MatrixView, basis: &Points) -> Result<Array2<f64>> {
        self.sweep(cx, (entries, basis), basis.len(), |tile, first, mut out| {
            out.slice_mut(s![.., first..first + tile.ncols()]).assign(&tile);
        })
    }

    /// Each row's kernel with itself, less the constant, as one column.
    pub fn diagonal(&self, cx: &Ctx, entries: MatrixView) -> Result<Array2<f64>> {
        const BLOCK: usize = 8;
        let mut diagonal = zeros(entries.rows(), 1)?;
        let split = Split::new(entries.rows(), 4 * BLOCK * (entries.columns() + 64), BLOCK);
        let parts = split.parts().zip(diagonal.axis_chunks_iter_mut(Axis(0), split.size));
        cx.each(parts, |(rows, mut out)| {
            for (part, mut out) in steps(rows, BLOCK).zip(out.axis_chunks_iter_mut(Axis(0), BLOCK))
            {
                let (all, points) = (0..part.len(), self.points(cx, entries.row_range(part))?);
                let mut tile = zeros(all.len(), all.len())?;
                self.tile(&points, all.clone(), &points.columns(all)?, tile.view_mut())?;
                out.column_mut(0).assign(&tile.diag());
                cx.check()?;
            }
            Ok(())
        })?;
        Ok(diagonal)
    }

    /// The result of [`Self::matrix`] times `coefficients`, without forming it.
    pub fn times(
        &self,
        cx: &Ctx,
        entries: MatrixView,
        basis: &Points,
        coefficients: MatrixView,
    ) -> Result<Array2<f64>> {
        require!(coefficients.rows() == basis.len(), "the model's arrays do not fit each other");
        let block = Block::<f64>::of(coefficients)?;
        self.sweep(cx, (entries, basis), coefficients.columns(), |tile, first_line, out| {
            multiply(
                tile,
                &block,
                out,
                Product { add: true, first_line, upper: false },
                Lookahead::none(),
            );
        })
    }
}

const OVERFLOW: &str = "the kernel is not finite: it overflows, or takes a fractional power of a \
                        negative number; rescale the data or change gamma, degree or coef0";
