//! The eigenvalue and singular value decompositions of a matrix that a user holds.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::{Element, if_converged, narrowed, run_fit};
use crate::error::{Result, require};
use crate::kernels::{Block, Conversion, Float, Floats, MatrixView, Symmetric, with_precision};
use crate::memory::ensure;
use crate::parallel::{Ctx, Split, steps};
use crate::real::{ByPrecision, Precision, unit_for};
use crate::solvers::Pairs;
use crate::solvers::lanczos::Accuracy;
use crate::sources::{Source, refuse_non_finite};
use crate::spectrum::{Count, Request, Spectrum, all_values, eigh_bytes, leading_pairs, rules};

/// Half the difference across the diagonal, as a fraction of the largest entry, that products in
/// float32 and in float64 can leave in a matrix that is meant to be symmetric.
pub(super) const ASYMMETRY: ByPrecision = ByPrecision { single: 1e-4, double: 1e-7 };
/// From this order on, float32 arithmetic is quicker by enough to matter.
const SINGLE_ORDER: usize = 256;

/// The eigenvalues of a symmetric matrix, rising, and its eigenvectors in columns: all, or the
/// `count` largest.
pub fn eigh<T: Element>(
    matrix: ArrayView2<T>,
    count: Option<usize>,
) -> Result<(Array1<T>, Array2<T>)> {
    let found = run_fit(matrix, |cx, matrix| eigenpairs(cx, matrix.entries, count))?;
    if_converged(
        found.converged,
        (narrowed(found.values), found.vectors.into_array()?.reversed_axes()),
    )
}

/// The thin singular value decomposition `(U, s, Vᵀ)`, falling: all, or the `count` largest.
pub fn svd<T: Element>(
    matrix: ArrayView2<T>,
    count: Option<usize>,
) -> Result<(Array2<T>, Array1<T>, Array2<T>)> {
    let count = count.map_or(Count::All, Count::Fixed);
    let found = run_fit(matrix, |cx, matrix| crate::spectrum::svd(cx, matrix, count))?;
    let left = found.left.into_array()?.reversed_axes();
    if_converged(found.converged, (left, narrowed(found.values), found.right.into_array()?))
}

/// The singular values of a table as it is, falling: all, or the `count` largest. The second result
/// says whether they converged.
pub fn singular_values(
    cx: &Ctx,
    source: &dyn Source,
    count: Option<usize>,
) -> Result<(Vec<f64>, bool)> {
    let wanted = count.map_or(Count::All, Count::Fixed);
    let request = Request { center: false, ddof: 0.0, ..Request::centred(wanted) };
    let (unit, squares, converged) = match count {
        Some(_) => Spectrum::of(cx, source, &request)
            .map(|found| (found.data.unit, found.values, found.converged))?,
        None => all_values(cx, source, &request).map(|(data, values)| (data.unit, values, true))?,
    };
    let (rows, columns) = source.shape();
    let kept = squares.iter().take(count.unwrap_or(rows.min(columns)));
    Ok((kept.map(|square| square.sqrt() / unit).collect(), converged))
}

/// Every explained variance divided by `unit²`, that `unit`, and with `with_evidence` the log
/// evidence for 1, 2, … components.
#[cfg(feature = "python")]
pub fn all_variances(
    cx: &Ctx,
    source: &dyn Source,
    scale: bool,
    with_evidence: bool,
) -> Result<(Vec<f64>, f64, Vec<f64>)> {
    let (data, values) =
        all_values(cx, source, &Request { scale, ..Request::centred(Count::All) })?;
    let curve =
        if with_evidence { crate::spectrum::evidence::curve(&data, &values) } else { Vec::new() };
    Ok((values.iter().map(|value| value / data.divisor).collect(), data.unit.recip(), curve))
}

/// The transpose of a matrix, in row-major order.
pub fn transposed(cx: &Ctx, matrix: &Floats) -> Result<Floats> {
    fn copy<T: Float>(cx: &Ctx, entries: MatrixView) -> Result<Array2<T>> {
        const SIDE: usize = 64;
        let (rows, columns) = (entries.rows(), entries.columns());
        let (mut out, split) = (cx.zeros(rows, columns)?, Split::new(rows, 16 * columns, SIDE));
        let parts = split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size));
        cx.each(parts, |(part, mut out)| {
            let mut tile = Block::<T>::flat(SIDE, SIDE)?;
            for some in steps(0..part.len(), SIDE) {
                for across in steps(0..columns, SIDE) {
                    let from = part.start + some.start..part.start + some.end;
                    tile.load(entries.part(from, across.clone()), Conversion::Copy);
                    for (line, i) in some.clone().enumerate() {
                        out.row_mut(i).into_slice().expect("row-major")[across.clone()]
                            .copy_from_slice(tile.line(line));
                    }
                }
                cx.check()?;
            }
            Ok(())
        })?;
        Ok(out)
    }
    let entries = matrix.entries().t();
    with_precision!(entries.precision(), T => Ok(copy::<T>(cx, entries)?.into()))
}

/// Copies the lower triangle of a square matrix, times the power of two that brings its largest entry
/// near 1, and returns that power too. A matrix that is not finite and symmetric is refused.
pub fn read_symmetric(cx: &Ctx, entries: MatrixView) -> Result<(Symmetric, f64)> {
    read_symmetric_or(cx, entries, "the matrix is not symmetric:")
}

/// [`read_symmetric`], where the message about an asymmetric matrix starts with `refusal`.
pub fn read_symmetric_or(cx: &Ctx, entries: MatrixView, refusal: &str) -> Result<(Symmetric, f64)> {
    const SIDE: usize = 96;
    let (order, columns) = (entries.rows(), entries.columns());
    require!(
        order == columns && order > 0,
        "the matrix must be square, but is {order} by {columns}"
    );
    ensure(Symmetric::bytes(order), "use a smaller matrix")?;
    // The largest entry, and the largest difference from the mirror image with its place.
    let scan = |strips: Range<usize>| {
        let (mut tile, mut mirror) =
            (Block::<f64>::flat(SIDE, SIDE)?, Block::<f64>::flat(SIDE, SIDE)?);
        let (mut top, mut worst) = (0.0f64, (0.0, 0, 0));
        for rows in steps(strips.start * SIDE..(strips.end * SIDE).min(order), SIDE) {
            for columns in steps(0..rows.end, SIDE) {
                tile.load(entries.part(rows.clone(), columns.clone()), Conversion::Copy);
                mirror.load(entries.t().part(rows.clone(), columns.clone()), Conversion::Copy);
                for (i, (a, b)) in
                    tile.view().outer_iter().zip(mirror.view().outer_iter()).enumerate()
                {
                    let (a, b) = (a.to_slice().expect("a line"), b.to_slice().expect("a line"));
                    for (j, (a, b)) in a.iter().zip(b).enumerate() {
                        top = if a.abs() > top { a.abs() } else { top };
                        let difference = (0.5 * a - 0.5 * b).abs();
                        if difference > worst.0 || difference.is_nan() {
                            worst =
                                (difference.min(f64::INFINITY), rows.start + i, columns.start + j);
                        }
                    }
                }
                cx.check()?;
            }
        }
        Ok((top, worst))
    };
    let split = Split::new(order.div_ceil(SIDE), 16 * SIDE * order, 1);
    let (top, (half, row, column)) =
        cx.reduce(split, scan, |a, b| Ok((a.0.max(b.0), if b.1.0 > a.1.0 { b.1 } else { a.1 })))?;
    if !half.is_finite() {
        refuse_non_finite(cx, entries, |value| !value.is_finite())?;
    }
    require!(
        half <= ASYMMETRY.at(entries.precision()) * top,
        "{refusal} it has {} at row {row}, column {column}, and {} across the diagonal",
        entries.get(row, column),
        entries.get(column, row)
    );
    let unit = unit_for(top, Precision::Double);
    let fill = |rows: Range<usize>, columns: &Range<usize>, mut tile: ArrayViewMut2<f64>| {
        let part = entries.part(rows, columns.clone());
        for i in 0..part.rows() {
            part.read_run(i, tile.slice_mut(s![i, ..]).into_slice().expect("a row"));
        }
        tile *= unit;
        Ok(())
    };
    Ok((Symmetric::build(cx, order, Ok, fill)?, unit))
}

/// Eigenvalues, rising, with their vectors in rows under the sign rule.
pub struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Floats,
    pub converged: bool,
}

/// All eigenpairs, or the `count` largest.
pub fn eigenpairs(cx: &Ctx, entries: MatrixView, count: Option<usize>) -> Result<Eigen> {
    let (order, precision) = (entries.rows(), entries.precision());
    let count = count.unwrap_or(order);
    require!(count <= order, "k={count} must be at most the matrix's order, {order}");
    let (matrix, unit) = read_symmetric(cx, entries)?;
    // As in LAPACK, all of a float32 matrix is solved in float32.
    if precision == Precision::Single && count == order && order >= SINGLE_ORDER {
        ensure(eigh_bytes(order) / 2.0, "ask for fewer eigenvalues")?;
        let full = matrix.to_full::<f32>(cx, 1.0)?;
        drop(matrix);
        return Eigen::new(cx, crate::solvers::eigh(cx, full, &|_| count)?, unit, precision);
    }
    let found = leading_pairs(cx, (&matrix, 1.0), count, Accuracy::of(precision), [false, false])?;
    Ok(Eigen { converged: found.converged, ..Eigen::new(cx, found.pairs, unit, precision)? })
}

impl Eigen {
    fn new<T: Float>(
        cx: &Ctx,
        mut pairs: Pairs<T>,
        unit: f64,
        precision: Precision,
    ) -> Result<Self> {
        rules::fix_signs(cx, pairs.vectors.view_mut(), precision)?;
        let (mut first, mut last) =
            pairs.vectors.view_mut().split_at(Axis(0), pairs.values.len() / 2);
        cx.each(first.outer_iter_mut().zip(last.outer_iter_mut().rev()), |(mut a, mut b)| {
            ndarray::Zip::from(&mut a).and(&mut b).for_each(std::mem::swap);
            Ok(())
        })?;
        let vectors = Floats::from(pairs.vectors).into_precision(precision)?;
        let values = pairs.values.iter().rev().map(|value| value / unit).collect();
        Ok(Self { values, vectors, converged: true })
    }
}
