//! What a PCA does about its entries before it sees them: missing values, and the range of genotypes.

use ndarray::{Array1, Array2, Axis};

use super::{Missing, PcaOptions, Principal, Scaling};
use crate::error::{Error, Result};
use crate::kernels::{Floats, MatrixView, axpy, dot, product, vectorized, with_floats};
use crate::memory::{copy, select, tabulate, zeroed, zeros};
use crate::parallel::{Ctx, Split, steps};
use crate::real::{ByPrecision, Precision};
use crate::solvers::orthonormalize_after;
use crate::sources::{
    Blocks, Dense, Inspected, MissingValues, Rows, Source, Storage, Streamed, Visit, each_dense,
    first_entry, is_missing, markers, observed_means,
};
use crate::spectrum::{Count, svd};

/// The most entries of a completed copy.
const COPY_ENTRIES: usize = 1 << 19;
/// Normal equations whose pivots are above this share of the largest lose under seven digits.
const WELL_POSED: f64 = 1e-6;
/// A singular value of the observed axes under this is their rounding.
const UNSEEN: ByPrecision = ByPrecision { single: 1e-5, double: 1e-12 };

/// Refuses an entry that a marker calls a gap, unless `missing values` are allowed, and a genotype out of range.
fn inspect(
    cx: &Ctx,
    rows: Rows,
    markers: &[f64],
    [missing_values, genotypes]: [bool; 2],
) -> Result<()> {
    let unwanted = |value: f64, marker: f64| match is_missing(value, marker) {
        true => !missing_values,
        false => genotypes & !(0.0..=2.0).contains(&value),
    };
    Err(match first_entry(cx, rows, markers, unwanted)? {
        None => return Ok(()),
        Some((row, column, value)) if value == markers[column] => {
            Error::Marked { row, column, value }
        }
        Some((row, column, value)) if !value.is_finite() => Error::NonFinite { row, column, value },
        Some((row, column, value)) => Error::NotGenotype { row, column, value },
    })
}

/// Runs `job` on a source whose entries pass [`inspect`]. A store is inspected as the job reads it.
fn inspected<R>(
    cx: &Ctx,
    source: &dyn Source,
    marker: Option<f64>,
    allowed: [bool; 2],
    job: impl FnOnce(&dyn Source) -> Result<R>,
) -> Result<R> {
    if !allowed[1] && (allowed[0] || marker.is_none()) {
        return job(source);
    }
    let markers = markers(source, marker);
    let blocks =
        Inspected { blocks: source, inspect: &|cx, rows| inspect(cx, rows, &markers, allowed) };
    if matches!(source.storage(), Storage::Store { .. }) {
        return job(&Streamed::like(&blocks, source));
    }
    blocks.each_block(cx, &mut |_, _| Ok(()))?;
    job(source)
}

impl PcaOptions {
    /// Runs `job` on the source as a fit sees it. Where there are missing values, the job also gets each
    /// column's observed mean, which is NaN for an empty one.
    pub(crate) fn prepared<R>(
        &self,
        cx: &Ctx,
        source: &dyn Source,
        job: impl Fn(&dyn Source, Option<&[f64]>) -> Result<R>,
    ) -> Result<R> {
        let genotypes = self.scale == Scaling::Binomial;
        // Complete data costs nothing more, and most missing values show in the first rows.
        match inspected(cx, source, self.marker, [false, genotypes], |source| job(source, None)) {
            Err(error) if error.is_missing() && self.missing != Missing::Error => {}
            result => return result,
        }
        let markers = markers(source, self.marker);
        let means = inspected(cx, source, self.marker, [true, genotypes], |source| {
            observed_means(cx, source, &markers)
        })?;
        let fill = |mean: &f64| if mean.is_nan() { 0.0 } else { source.precision().round(*mean) };
        MissingValues { markers, fills: means.iter().map(fill).collect() }
            .over(source, |source| job(source, Some(&means)))
    }
}

/// Clears the `empty` columns of some axes. Only null axes have any part in them.
pub(super) fn clear_empty(cx: &Ctx, axes: Floats, empty: &[bool]) -> Result<Floats> {
    let (entries, kept) = (axes.entries(), Vec::from_iter((0..empty.len()).filter(|&j| !empty[j])));
    let touches = |i: usize| (0..empty.len()).any(|j| empty[j] && entries.get(i, j) != 0.0);
    let Some(first) = (0..entries.rows()).find(|&i| touches(i)) else { return Ok(axes) };
    let mut narrow = tabulate((entries.rows(), kept.len()), |(i, j)| entries.get(i, kept[j]))?;
    orthonormalize_after(cx, narrow.view_mut(), first)?;
    crate::spectrum::rules::fix_signs(cx, narrow.view_mut(), entries.precision())?;
    let mut whole = zeros::<f64>(entries.rows(), empty.len())?;
    kept.iter().zip(narrow.columns()).for_each(|(&j, column)| whole.column_mut(j).assign(&column));
    Floats::from(whole).into_precision(entries.precision())
}

/// What a fitted model does about missing values.
#[derive(Debug, Clone, Default)]
pub(crate) struct MissingRule {
    pub missing: Missing,
    pub marker: Option<f64>,
    /// The observed means of a fit that did not centre. Otherwise the mean fills.
    pub fills: Option<Vec<f64>>,
}

impl Principal<'_> {
    /// Runs `job` on complete rows.
    pub(super) fn completed<R>(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        job: impl FnOnce(&dyn Blocks) -> Result<R>,
    ) -> Result<R> {
        let (MissingRule { missing, marker, fills }, columns) =
            (&self.missing_values, self.axes.columns());
        crate::error::require!(
            rows.shape().1 == columns,
            "X has {} columns, but the model has {columns}",
            rows.shape().1
        );
        match missing {
            Missing::Error => inspected(cx, rows, *marker, [false, false], |rows| job(rows)),
            Missing::Mean => {
                let fills = fills.as_ref().unwrap_or(&self.standardizer.mean).clone();
                MissingValues { markers: markers(rows, *marker), fills }
                    .over(rows, |rows| job(rows))
            }
            Missing::Project => {
                let columns = self.axes.t().to_array()?;
                let gram = product(cx, columns.t(), columns.view())?;
                job(&Projected {
                    rows,
                    model: self,
                    markers: markers(rows, *marker),
                    columns,
                    gram,
                })
            }
        }
    }

    /// Marks the columns that the fit saw nothing of as unknown.
    pub(super) fn with_empty(&self, mut rows: Floats) -> Floats {
        for (j, _) in
            self.standardizer.inverse_scale.iter().enumerate().filter(|(_, factor)| **factor == 0.0)
        {
            with_floats!(&mut rows, rows => rows.column_mut(j).fill(crate::real::Real::of(f64::NAN)));
        }
        rows
    }
}

/// Rows whose missing values hold what the least-squares scores of their observed entries predict. Projecting
/// such a row gives those scores.
struct Projected<'a> {
    rows: &'a dyn Source,
    model: &'a Principal<'a>,
    markers: Vec<f64>,
    /// `Vᵀ`, and `V·Vᵀ`.
    columns: Array2<f64>,
    gram: Array2<f64>,
}

/// Solves positive definite equations in place, from their lower triangle, unless they are ill-posed.
#[inline(always)]
fn solve(matrix: &mut [f64], right: &mut [f64], least: f64) -> bool {
    let order = right.len();
    for i in 0..order {
        let (done, row) = matrix[..(i + 1) * order].split_at_mut(i * order);
        for (j, other) in done.chunks_exact(order).enumerate() {
            row[j] = (row[j] - dot(&row[..j], &other[..j])) / other[j];
        }
        let pivot = row[i] - dot(&row[..i], &row[..i]);
        if pivot <= least {
            return false;
        }
        row[i] = pivot.sqrt();
        right[i] = (right[i] - dot(&row[..i], &right[..i])) / row[i];
    }
    for (i, row) in matrix.chunks_exact(order.max(1)).enumerate().rev() {
        right[i] /= row[i];
        let solved = right[i];
        axpy(&mut right[..i], -solved, row);
    }
    true
}

impl Projected<'_> {
    /// The scores of least norm that fit the `observed` entries of the standardized row best.
    fn least_norm(&self, cx: &Ctx, observed: &[usize], row: &[f64]) -> Result<Array1<f64>> {
        let seen = select(self.columns.view(), observed)?;
        let mut scores = Array1::zeros(seen.ncols());
        if seen.is_empty() {
            return Ok(scores);
        }
        let found = svd(&cx.serial(), &Dense::from(MatrixView::from(seen.view())), Count::All)?;
        let entries = Array1::from_iter(observed.iter().map(|&j| row[j]));
        let (parts, right) =
            (found.left.into_array::<f64>()?.dot(&entries), found.right.into_array::<f64>()?);
        for i in
            (0..parts.len()).filter(|&i| found.values[i] > UNSEEN.at(self.model.axes.precision()))
        {
            scores.scaled_add(parts[i] / found.values[i], &right.row(i));
        }
        Ok(scores)
    }

    fn complete(&self, cx: &Ctx, row: &mut [f64]) -> Result<()> {
        let (standardizer, count) = (&self.model.standardizer, self.gram.nrows());
        let (missing_values, observed): (Vec<_>, Vec<_>) =
            (0..row.len()).partition(|&j| is_missing(row[j], self.markers[j]));
        // An infinite entry is left for the projection to refuse.
        if missing_values.is_empty() || observed.iter().any(|&j| row[j].is_infinite()) {
            missing_values.iter().for_each(|&j| row[j] = 0.0);
            return Ok(());
        }
        let (mut standard, mut scores) = (row.to_vec(), zeroed(count)?);
        standardizer.apply_to_row(&mut standard);
        let column = |j: usize| self.columns.row(j).to_slice().expect("row-major");
        let (mut matrix, sign, changed) = match missing_values.len() < observed.len() {
            true => (copy(self.gram.view())?, -1.0, &missing_values),
            false => (zeros(count, count)?, 1.0, &observed),
        };
        let least = WELL_POSED * crate::real::largest(self.gram.diag());
        let posed = vectorized(
            #[inline(always)]
            || {
                let matrix = matrix.as_slice_mut().expect("row-major");
                observed.iter().for_each(|&j| axpy(&mut scores, standard[j], column(j)));
                for &j in changed {
                    for (line, &element) in matrix.chunks_exact_mut(count.max(1)).zip(column(j)) {
                        axpy(line, sign * element, column(j));
                    }
                }
                solve(matrix, &mut scores, least)
            },
        );
        if !posed {
            scores = self.least_norm(cx, &observed, &standard)?.to_vec();
        }
        for j in missing_values {
            let step = dot(column(j), &scores)
                * crate::maps::inverse_or_zero(standardizer.inverse_scale[j].abs());
            row[j] = standardizer.mean[j]
                + (standardizer.mean_low[j] + step * standardizer.inverse_scale[j].signum());
        }
        Ok(())
    }
}

impl Blocks for Projected<'_> {
    fn shape(&self) -> (usize, usize) {
        self.rows.shape()
    }

    fn precision(&self) -> Precision {
        Precision::Double
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        let (columns, work) = (self.shape().1, self.columns.len() * (self.gram.nrows() / 4 + 8));
        each_dense(cx, self.rows, |first, entries| {
            let height = (COPY_ENTRIES / columns).max(1);
            for part in
                steps(0..entries.rows(), height).chain((entries.rows() == 0).then_some(0..0))
            {
                let (mut rows, split) =
                    (entries.row_range(part.clone()).to_array()?, Split::new(part.len(), work, 1));
                cx.each(rows.axis_chunks_iter_mut(Axis(0), split.size), |mut rows| {
                    rows.outer_iter_mut().try_for_each(|row| {
                        cx.check()?;
                        self.complete(cx, row.into_slice().expect("row-major"))
                    })
                })?;
                // The visitor counts rows from the top of the table, and so does `each_dense`.
                visit(first + part.start, Rows::Dense(rows.view().into()))
                    .map_err(|error| error.moved(|row| row - first))?;
            }
            Ok(())
        })
    }
}
