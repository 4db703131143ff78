//! Covariance and correlation.

use ndarray::{Array1, Array2, ArrayView2, s};

use super::{Element, run_fit};
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView, Update, product_into};
use crate::maps::Ranged;
use crate::memory::{tabulate, zeros};
use crate::parallel::{Ctx, steps};
use crate::real::Precision;
use crate::sources::{
    Dense, Detail, MissingValues, Rows, Side, Source, is_missing, markers, observed_means,
};

/// The covariance of the columns. The divisor is `Σw − ddof·min(1, Σw²/Σw)`, so whole-number weights
/// count rows, and the scale of small weights does not matter.
pub fn covariance<T: Element>(
    rows: ArrayView2<T>,
    ddof: f64,
    weights: Option<&[f64]>,
) -> Result<Array2<T>> {
    require!(ddof >= 0.0, "ddof must be at least 0, not {ddof}");
    run_fit(rows, |cx, rows| scatter(cx, &Dense { weights, ..*rows }, Some(ddof)))?
        .values
        .into_array()
}

/// The correlations of the columns. A constant column is an error.
pub fn correlation<T: Element>(rows: ArrayView2<T>, weights: Option<&[f64]>) -> Result<Array2<T>> {
    run_fit(rows, |cx, rows| scatter(cx, &Dense { weights, ..*rows }, None))?.values.into_array()
}

/// The covariance, or without `ddof` the correlation, in the source's precision.
pub(crate) fn scatter(cx: &Ctx, source: &dyn Source, ddof: Option<f64>) -> Result<Ranged> {
    let mut moments = source.moments(cx, Detail { compute: source.precision(), ..Detail::FULL })?;
    let varying: Vec<_> = moments.squares.iter().map(|&sum| sum > 0.0).collect();
    let matrix = match ddof {
        Some(ddof) => moments.take_covariance(cx, ddof)?,
        None => moments.without_rounding(source.precision()).take_correlation(cx)?,
    };
    let held = |(&variance, varies): (&f64, bool)| !varies || source.precision().holds(variance);
    let in_range = matrix.diag().iter().zip(varying).all(held);
    Ok(Ranged { values: Floats::from(matrix).into_precision(source.precision())?, in_range })
}

/// The most entries that are standardized at once.
const BLOCK_ENTRIES: usize = 1 << 18;

/// Pearson's correlation of each column of `source` with each of `others`, which has the same rows; 0
/// where either is constant. A row with a missing value is left out of that column if `pairwise`, and
/// else that value stands for the column's mean.
pub(crate) fn correlations_with(
    cx: &Ctx,
    source: &dyn Source,
    others: MatrixView,
    (marker, pairwise): (Option<f64>, bool),
) -> Result<Array2<f64>> {
    let ((rows, columns), count) = (source.shape(), others.columns());
    require!(others.rows() == rows, "there are {rows} rows, and {} of scores", others.rows());
    let unit_columns = |source: &dyn Source| -> Result<_> {
        let moments = source.moments(cx, Detail::COLUMNS)?;
        moments.divisor(1.0)?;
        moments.without_rounding(source.precision()).unit_standardizer(cx)
    };
    let markers = markers(source, marker);
    let fills = observed_means(cx, source, &markers)?
        .into_iter()
        .map(|mean| if mean.is_nan() { 0.0 } else { source.precision().round(mean) });
    let missing_values = MissingValues { markers, fills: fills.collect() };
    let (own, others) = (
        missing_values.over(source, unit_columns)?,
        unit_columns(&Dense::from(others))?.rows(cx, others)?,
    );
    // Over each column's missing values: the count of rows, and the others' sums and sums of squares.
    let (mut cross, mut lost) =
        (zeros::<f64>(columns, count)?, zeros::<f64>(columns, 2 * count + 1)?);
    let powers = |row: usize, j: usize| match j == 2 * count {
        true => 1.0,
        false => others[[row, j % count]].powi(1 + i32::from(j >= count)),
    };
    source.each_block(cx, &mut |first, block| {
        let entries = match block {
            Rows::Dense(entries) => entries,
            Rows::Sparse(sparse) => {
                let (filled, end) = (sparse.with(None, Some(&missing_values)), first + block.len());
                let matrix = filled.standardized(cx, &own, Side::Rows, Precision::Double)?;
                let theirs = others.slice(s![first..end, ..]);
                let sums = matrix.back_project(cx, Precision::Double, theirs.t())?;
                cross += &sums.into_array::<f64>()?.t();
                if !pairwise {
                    return Ok(());
                }
                // Where 0 marks a missing value, a column is missing in every row that stores no
                // other number.
                let markers = &missing_values.markers;
                let all = Array1::from_shape_fn(2 * count + 1, |j| {
                    (first..end).map(|row| powers(row, j)).sum::<f64>()
                });
                (0..columns)
                    .filter(|&j| markers[j] == 0.0)
                    .for_each(|j| lost.row_mut(j).scaled_add(1.0, &all));
                return sparse.each_stored(cx, |row, column, value| {
                    let sign = f64::from(is_missing(value, markers[column]))
                        - f64::from(markers[column] == 0.0);
                    if sign != 0.0 {
                        let sums = lost.row_mut(column).into_iter().enumerate();
                        sums.for_each(|(j, sum)| *sum += sign * powers(first + row, j));
                    }
                });
            }
        };
        for part in steps(0..entries.rows(), (BLOCK_ENTRIES / columns).max(16)) {
            let (entries, theirs) = (
                entries.row_range(part.clone()),
                others.slice(s![first + part.start..first + part.end, ..]),
            );
            let missing = tabulate((part.len(), columns), |(i, j)| {
                f64::from(is_missing(entries.get(i, j), missing_values.markers[j]))
            })?;
            let mut standard = own.rows(cx, entries)?;
            standard.zip_mut_with(&missing, |entry, &missing| {
                *entry = if missing > 0.0 { 0.0 } else { *entry }
            });
            product_into(cx, cross.view_mut(), Update::Add, standard.t(), theirs)?;
            if pairwise && missing.sum() > 0.0 {
                let power = |(i, j): (usize, usize)| powers(first + part.start + i, j);
                product_into(
                    cx,
                    lost.view_mut(),
                    Update::Add,
                    missing.t(),
                    tabulate((part.len(), 2 * count + 1), power)?.view(),
                )?;
            }
        }
        Ok(())
    })?;
    for ((j, i), entry) in cross.indexed_iter_mut() {
        let seen = rows as f64 - lost[[j, 2 * count]];
        let squares = 1.0 - lost[[j, count + i]] - lost[[j, i]].powi(2) / seen.max(1.0);
        *entry = if squares > rows as f64 * f64::EPSILON {
            (*entry / squares.sqrt()).clamp(-1.0, 1.0)
        } else {
            0.0
        };
    }
    Ok(cross)
}
