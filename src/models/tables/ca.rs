//! Correspondence analysis: the PCA of the rows' profiles, with each row weighted by its total, and
//! each column divided by the root of its mean.

use ndarray::{Array2, Axis, aview1};

use super::InertiaAxes;
use crate::error::{Error, Result, require};
use crate::kernels::Floats;
use crate::memory::{collect, zeroed};
use crate::models::traits::{Fit, Model, Scores};
use crate::parallel::{Ctx, Split};
use crate::real::{Precision, largest, unit_for};
use crate::sources::{Blocks, Detail, Rows, Source, Sparse, Streamed, Visit, map_blocks};
use crate::spectrum::Count;
use crate::state::{model, options};

options! {
    /// The options of a [`Ca`].
    pub struct CaOptions {
        /// How many components to keep; all by default.
        pub count: Count = Count::All,
    }
}

model! {
    /// A fitted correspondence analysis. A column without counts takes no part, and its
    /// `inverse_transform` gives profiles, which sum to 1.
    pub struct Ca<'a> {
        inertia: InertiaAxes<'a> = => Any;
    }
}

/// A count, which must be finite and not negative. A column whose `mass` is 0 counts nothing.
fn checked(row: usize, column: usize, value: f64, masses: Option<&[f64]>) -> Result<f64> {
    match value {
        0.0..=f64::MAX => {
            Ok(if masses.is_some_and(|all| all[column] == 0.0) { 0.0 } else { value })
        }
        f64::MIN..0.0 => Err(Error::Negative { row, column, value }),
        _ => Err(Error::NonFinite { row, column, value }),
    }
}

/// Divides a row's counts by their total, and returns the total.
fn normalize(row: usize, counts: &mut [f64]) -> Result<f64> {
    let total: f64 = counts.iter().sum();
    counts.iter_mut().for_each(|count| *count /= total);
    match total {
        0.0 => Err(Error::EmptyRow { row }),
        f64::INFINITY => Err(Error::Overflow),
        _ => Ok(total),
    }
}

/// Runs `job` on the profiles of some rows, which are as sparse as the rows, and on their totals.
fn with_profiles<R>(
    cx: &Ctx,
    rows: Rows,
    masses: Option<&[f64]>,
    job: impl FnOnce(Rows, Vec<f64>) -> Result<R>,
) -> Result<R> {
    let mut totals = zeroed(rows.len())?;
    let counts = match rows {
        Rows::Sparse(counts) => counts,
        Rows::Dense(counts) => {
            let mut profiles = cx.zeros::<f64>(counts.rows(), counts.columns())?;
            let split = Split::new(counts.rows(), 32 * counts.columns(), 1);
            let parts = profiles.axis_chunks_iter_mut(Axis(0), split.size);
            cx.each(
                split.parts().zip(parts.zip(totals.chunks_mut(split.size))),
                |(part, (mut out, totals))| {
                    for ((i, row), total) in part.zip(out.outer_iter_mut()).zip(totals) {
                        let row = row.into_slice().expect("row-major");
                        counts.read_run(i, row);
                        for (j, value) in row.iter_mut().enumerate() {
                            *value = checked(i, j, *value, masses)?;
                        }
                        *total = normalize(i, row)?;
                    }
                    Ok(())
                },
            )?;
            return job(Rows::Dense(profiles.view().into()), totals);
        }
    };
    let mut ends = zeroed::<usize>(rows.len() + 2)?;
    counts.each_stored(cx, |row, _, _| ends[row + 2] += 1)?;
    (1..ends.len()).for_each(|row| ends[row] += ends[row - 1]);
    let stored = ends.pop().expect("there are two or more");
    let (mut indices, mut values) = (zeroed::<f64>(stored)?, zeroed::<f64>(stored)?);
    // `ends[row + 1]` moves from the row's start to its end.
    counts.each_stored(cx, |row, column, value| {
        (indices[ends[row + 1]], values[ends[row + 1]]) = (column as f64, value);
        ends[row + 1] += 1;
    })?;
    for (i, total) in totals.iter_mut().enumerate() {
        for at in ends[i]..ends[i + 1] {
            values[at] = checked(i, indices[at] as usize, values[at], masses)?;
        }
        *total = normalize(i, &mut values[ends[i]..ends[i + 1]])?;
    }
    let starts = collect(ends.iter().map(|&end| end as f64))?;
    let parts = [&starts, &indices, &values].map(|part| aview1(part).insert_axis(Axis(0)).into());
    job(Rows::Sparse(&Sparse::new(counts.shape(), false, parts)?), totals)
}

/// The profiles of a table that is read a block at a time.
struct Profiles<'a>(&'a dyn Blocks);

impl Blocks for Profiles<'_> {
    fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }

    fn precision(&self) -> Precision {
        Precision::Double
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        self.0.each_block(cx, &mut |first, rows| {
            with_profiles(cx, rows, None, |profiles, _| visit(first, profiles))
        })
    }
}

/// Brings the rows' totals into the range of weights, and returns the factor.
fn rescale(totals: &mut [f64]) -> f64 {
    let unit = unit_for(largest(&*totals), Precision::Double);
    totals.iter_mut().for_each(|total| *total *= unit);
    unit
}

impl Fit for Ca<'static> {
    type Options = CaOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &CaOptions) -> Result<Self> {
        let rows = source.shape().0;
        require!(rows > 1, "found {rows} sample(s) (n_samples = {rows}), and 2 are needed");
        let decompose = |profiles: &dyn Source, unit: f64| {
            let [masses, _] = profiles.moments(cx, Detail::COLUMNS)?.mean_terms();
            let rank = masses.iter().filter(|&&mass| mass > 0.0).count() - 1;
            let divisors = masses.iter().map(|&mass| if mass > 0.0 { mass.sqrt() } else { 1.0 });
            let wanted = (options.count, rank);
            let found = InertiaAxes::solve(cx, profiles, divisors.collect(), wanted, None)?;
            Ok(Self { inertia: InertiaAxes { weight: found.weight / unit, ..found } })
        };
        if let Some(counts) = source.in_memory() {
            return with_profiles(cx, counts, None, |profiles, mut totals| {
                let unit = rescale(&mut totals);
                profiles.as_source(Some(&totals), None, |profiles| decompose(profiles, unit))
            });
        }
        let mut all = zeroed(rows)?;
        source.each_block(cx, &mut |first, counts| {
            let totals = with_profiles(cx, counts, None, |_, totals| Ok(totals));
            let totals = totals.map_err(|error| error.in_block(first))?;
            all[first..][..totals.len()].copy_from_slice(&totals);
            Ok(())
        })?;
        let (profiles, unit) = (Profiles(source), rescale(&mut all));
        decompose(&Streamed { weights: Some(&all), ..Streamed::like(&profiles, source) }, unit)
    }

    fn converged(&self) -> bool {
        self.inertia.converged
    }
}

impl Model for Ca<'_> {
    fn size(&self) -> usize {
        self.inertia.axes.size()
    }
}

impl Scores for Ca<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let (masses, columns) = (&self.inertia.mean[0], rows.shape().1);
        let own = masses.len();
        require!(columns == own, "X has {columns} columns, but the model has {own}");
        let scores = self.inertia.with_map(|map| {
            map_blocks(cx, rows, |counts| {
                with_profiles(cx, counts, Some(masses), |profiles, _| {
                    profiles.as_source(None, None, |profiles| map.forward(cx, profiles))
                })
            })
        });
        scores?.into_precision(rows.precision())
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        self.inertia.with_map(|map| map.backward(cx, scores))
    }
}

impl<'a> Ca<'a> {
    /// The axes and their eigenvalues.
    pub fn axes(&self) -> &InertiaAxes<'a> {
        &self.inertia
    }

    /// The principal coordinates of the columns, with a row for each.
    pub fn column_coordinates(&self) -> Array2<f64> {
        let axes = &self.inertia;
        &axes.components().t() * &axes.explained_variance().sqrt()
            / axes.scale().insert_axis(Axis(1))
    }
}
