//! The minimum covariance determinant (Rousseeuw, 1984): the `h` rows whose covariance has the least
//! determinant, and then all rows that lie near those.
//!
//! Taking the `h` rows nearest to a subset never raises the determinant (Rousseeuw and Van Driessen,
//! 1999). Many starts take such steps on a sample of the rows, and the best go on with all rows.

use ndarray::Array1;

use super::ellipsoid::{Ellipsoid, RobustRows};
use super::starts::{self, DETERMINISTIC};
use super::univariate::{
    KEPT, KEPT_DEVIATIONS, column_scales, consistency, least, places, sample, standardized,
};
use crate::error::{Error, Result, require};
use crate::kernels::MatrixView;
use crate::maps::chi_square::quantile;
use crate::memory::{collect, ensure};
use crate::order::sorted;
use crate::parallel::Ctx;
use crate::random::Random;

/// The sample has this many rows, or the second number for each column.
const SAMPLE: (usize, usize) = (1200, 40);
/// The sample's entries are clipped at this many standard deviations, so that a subset with outliers
/// keeps its digits.
const SAMPLE_REACH: f64 = 1e5;
/// Up to this many columns, a random `d + 1` rows are clean often enough to be worth this many starts.
const ELEMENTAL: (usize, usize) = (10, 100);
/// How many starts are followed to their end on the sample, and how many go on with all rows.
const FINALISTS: (usize, usize) = (8, 2);
/// The steps of a first look at a start.
const FIRST_STEPS: usize = 2;
/// A table counts as small where its small-sample factor is above this.
const SMALL_TABLE: f64 = 1.03;
/// The most rounds that readmit rows to the support: of a small table, and of one with ties. More
/// rounds on a small table would creep along a chain of outliers.
const READMISSIONS: (usize, usize) = (2, 10);

/// Where the search for the tightest subset starts, and how many rows it seeks.
pub struct Subset<'a> {
    pub count: usize,
    /// The rows of a further starting subset.
    pub start: Option<&'a [usize]>,
    pub seed: u64,
}

/// The rows that reweighting keeps.
pub struct Support {
    pub mask: Vec<bool>,
    /// The positions of the kept rows, rising.
    pub rows: Vec<usize>,
    /// The factor on their standard deviations that makes up for the tails that were cut off.
    pub widening: f64,
}

/// The number of rows that `fraction` trusts, which is over half of them and at least `least`.
pub fn trusted_rows(fraction: f64, rows: usize, least: usize) -> Result<usize> {
    require!((0.5..=1.0).contains(&fraction), "support_fraction must be between 0.5 and 1");
    let asked = (fraction * rows as f64 * (1.0 - 1e-12)).ceil() as usize;
    Ok(asked.max(rows / 2 + 1).max(least).min(rows))
}

/// The best `kept` of `count` searches, which run side by side.
fn best_of(
    cx: &Ctx,
    (count, kept): (usize, usize),
    search: impl Fn(&Ctx, usize) -> Result<Ellipsoid> + Sync,
) -> Result<Vec<Ellipsoid>> {
    let mut found = vec![None; count];
    cx.each(found.iter_mut().enumerate(), |(at, found)| {
        search(&cx.silent(), at).map(|end| *found = Some(end))
    })?;
    Ok(best(found.into_iter().flatten().collect(), kept))
}

/// The `kept` distinct ellipsoids with the least determinants.
fn best(found: Vec<Ellipsoid>, kept: usize) -> Vec<Ellipsoid> {
    let mut found = sorted(found, |ellipsoid| ellipsoid.log_determinant);
    found.dedup_by(|a, b| a.log_determinant == b.log_determinant);
    found.truncate(kept);
    found
}

/// The ellipsoid of the rows that lie tightest together.
fn tightest(
    cx: &Ctx,
    table: RobustRows,
    Subset { count, start, seed }: Subset,
) -> Result<Ellipsoid> {
    let ((all, columns), mut random) = (table.rows.dim(), Random::new(seed));
    let rows = sample(table.rows, SAMPLE.0.max(SAMPLE.1 * columns), &mut random)?;
    let rows = rows.mapv_into(|entry| entry.clamp(-SAMPLE_REACH, SAMPLE_REACH));
    let some = RobustRows { rows: rows.view(), tie_variances: table.tie_variances.view() };
    // A sample may hold a larger fraction of outliers than the table, so only half of it is trusted.
    let size = rows.nrows();
    let half = if size == all { count } else { (size + columns).div_ceil(2) };
    let elemental = if columns <= ELEMENTAL.0 { ELEMENTAL.1 } else { 0 };
    let draws: Vec<_> = (0..elemental * (columns + 1)).map(|_| random.below(size)).collect();
    let look = |cx: &Ctx, start: Ellipsoid| some.concentrate(cx, &start, half, FIRST_STEPS - 1);
    let plain = |cx: &Ctx, at: usize| match at.checked_sub(DETERMINISTIC) {
        None => look(cx, some.nearest(cx, &starts::deterministic(cx, some.rows, at)?, half)?),
        Some(at) => look(cx, some.ellipsoid(cx, &draws[at * (columns + 1)..][..=columns])?),
    };
    let (found, more) = cx.join(
        || best_of(cx, (DETERMINISTIC + elemental, FINALISTS.0), plain),
        || {
            let splits = starts::splits(cx, some, half, &mut random)?;
            best_of(cx, (splits.len(), FINALISTS.0), |cx, at| {
                look(cx, some.nearest(cx, &splits[at], half)?)
            })
        },
    )?;
    let found = best(found.into_iter().chain(more).collect(), FINALISTS.0);
    let mut found = best_of(cx, (found.len(), FINALISTS.1), |cx, at| {
        some.concentrate(cx, &found[at], half, usize::MAX)
    })?;
    found.extend(start.map(|start| table.ellipsoid(cx, start)).transpose()?);
    let best = best_of(cx, (found.len(), 1), |cx, at| {
        table.concentrate(cx, &found[at], count, FIRST_STEPS)
    })?;
    table.concentrate(cx, &best[0], count, usize::MAX)
}

/// The tightest subset of few rows is tighter than the same fraction of a Gaussian. This factor on its
/// covariance, which is fitted to simulations, makes up for only part of that: a factor that kept all
/// clean rows would let in outliers too, which then mask themselves. Readmission does the rest.
fn small_sample_factor(count: usize, rows: usize, columns: usize) -> f64 {
    let (d, trimmed) = (columns as f64, 2.0 * (1.0 - count as f64 / rows as f64));
    (5.5 * trimmed.powf(1.3) * (d - 0.75).powf(0.38) / (rows as f64).powf(0.88)).exp()
}

/// How far the [`KEPT`] quantile of a new row's squared distance from `rows` others exceeds that of χ².
/// The distance is a multiple of F(d, rows − d), whose cube root is nearly Gaussian (Paulson, 1942).
fn new_row_factor(rows: usize, columns: usize) -> f64 {
    let (n, d, z) = (rows as f64, columns as f64, KEPT_DEVIATIONS);
    let freedom = (n - d).max(3.0);
    let cube_root = |a: f64, b: f64| {
        let spread = (a * (1.0 - b).powi(2) + b * (1.0 - a).powi(2) - a * b * z * z).sqrt();
        ((1.0 - a) * (1.0 - b) + z * spread) / ((1.0 - b).powi(2) - b * z * z)
    };
    let (a, b) = (2.0 / (9.0 * d), 2.0 / (9.0 * freedom));
    (n * n - 1.0) / (n * freedom) * (cube_root(a, b) / cube_root(a, 0.0)).powi(3)
}

/// The rows that lie near the tightest subset.
pub fn support(cx: &Ctx, entries: MatrixView, subset: Subset) -> Result<Support> {
    let (all, columns, count) = (entries.rows(), entries.columns(), subset.count);
    ensure(16.0 * all as f64 * columns as f64, "fit a random sample of the rows")?;
    let [centres, scales, tie_widths] = column_scales(cx, entries)?;
    let constant = places(columns, |j| scales[j] == 0.0)?;
    if !constant.is_empty() {
        return Err(Error::Hyperplane { columns: constant });
    }
    let rows = standardized(cx, entries, [&centres, &scales])?;
    let tie_variances: Array1<f64> = (tie_widths / scales).pow2();
    let table = RobustRows { rows: rows.view(), tie_variances: tie_variances.view() };
    let squares = table.squared_distances(cx, &tightest(cx, table, subset)?)?;
    let (limit, small) = (quantile(KEPT, columns), small_sample_factor(count, all, columns));
    let reach = limit * consistency(count as f64 / all as f64, columns) * small;
    let mut mask = collect(squares.iter().map(|&square| square <= reach))?;
    // A covariance needs more rows than columns.
    if mask.iter().filter(|&&kept| kept).count() <= columns {
        let nearest = least(squares.as_slice().expect("a vector"), count)?;
        nearest.into_iter().for_each(|row| mask[row] = true);
    }
    let (mut kept, tails) = (places(all, |row| mask[row])?, consistency(KEPT, columns));
    let rounds = match tie_variances.iter().any(|&variance| variance > 0.0) {
        true => READMISSIONS.1,
        false => READMISSIONS.0 * usize::from(small > SMALL_TABLE),
    };
    for _ in 0..rounds {
        let (before, reach) = (kept.len(), limit * tails * new_row_factor(kept.len(), columns));
        let squares = table.squared_distances(cx, &table.ellipsoid(cx, &kept)?)?;
        mask.iter_mut().zip(squares).for_each(|(kept, square)| *kept |= square <= reach);
        kept = places(all, |row| mask[row])?;
        if 1000 * (kept.len() - before) <= all {
            break;
        }
    }
    Ok(Support { mask, rows: kept, widening: tails.sqrt() })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The 97.5% quantile of F(5, 30) is 3.0265, and that of χ²(5) is 12.8325.
    #[test]
    fn the_factor_for_a_new_row_is_that_of_the_f_distribution() {
        let exact = 5.0 * (35.0 * 35.0 - 1.0) / (35.0 * 30.0) * 3.0265 / 12.8325;
        assert!((new_row_factor(35, 5) / exact - 1.0).abs() < 0.005);
    }
}
