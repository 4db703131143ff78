//! The checks and the imputation that come before a PCA: missing values, and the range of
//! genotypes.

use super::projected::Projected;
use super::{Missing, Pca, PcaOptions, Scaling};
use crate::error::{Error, Result, require};
use crate::kernels::Floats;
use crate::memory::{tabulate, zeros};
use crate::parallel::Ctx;
use crate::solvers::orthonormalize_after;
use crate::sources::{
    Blocks, Inspected, MissingValues, Rows, Source, Storage, Streamed, first_entry, is_missing,
    markers, observed_means,
};
use crate::state::model;

/// Refuses a missing value unless `missing_values` are allowed, and with `genotypes` an entry outside
/// [0, 2].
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

/// Runs `job` on a source whose entries pass [`inspect`]. An on-disk array is inspected as the job reads it.
fn inspected<R>(
    cx: &Ctx,
    source: &dyn Source,
    marker: Option<f64>,
    allowed: [bool; 2],
    job: impl FnOnce(&dyn Source) -> Result<R>,
) -> Result<R> {
    if !allowed[1] && (allowed[0] || marker.is_none_or(f64::is_nan)) {
        return job(source);
    }
    let markers = markers(source, marker);
    let blocks =
        Inspected { blocks: source, inspect: &|cx, rows| inspect(cx, rows, &markers, allowed) };
    if matches!(source.storage(), Storage::OnDisk { .. }) {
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

model! {
    /// What a fitted model does about missing values.
    pub(crate) struct MissingRule {
        missing: Missing = missing.parameter.optional => Any;
        marker: Option<f64> = missing_values.parameter => Transform | Density | Monitor;
        /// The observed means of a fit that did not centre. Otherwise the model's mean fills.
        fills: Option<Vec<f64>> = _fills [features] => Any if |m| m.missing == Missing::Mean;
        centred: Option<bool> = center.parameter => Any if |m| m.missing == Missing::Mean;
    }
}

impl Pca<'_> {
    pub(super) fn check_columns(&self, rows: &dyn Source) -> Result<()> {
        let (given, columns) = (rows.shape().1, self.axes.columns());
        require!(given == columns, "X has {given} columns, but the model has {columns}");
        self.check_mean()
    }

    /// Runs `job` on complete rows.
    pub(super) fn completed<R>(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        job: impl FnOnce(&dyn Blocks) -> Result<R>,
    ) -> Result<R> {
        self.check_columns(rows)?;
        let MissingRule { missing, marker, fills, centred } = &self.missing_values;
        match missing {
            Missing::Error => inspected(cx, rows, *marker, [false, false], |rows| job(rows)),
            Missing::Mean => {
                require!(
                    fills.is_some() || *centred != Some(false),
                    "missing was set to 'mean' after a fit with center=False, which kept no means; \
                     fit again."
                );
                let fills = fills.clone().unwrap_or_else(|| self.standardizer().mean);
                MissingValues { markers: markers(rows, *marker), fills }
                    .over(rows, |rows| job(rows))
            }
            Missing::Project => job(&Projected::new(self, rows)),
        }
    }
}
