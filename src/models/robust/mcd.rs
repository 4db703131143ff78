//! The minimum covariance determinant (Rousseeuw, 1984): the `h` rows whose covariance has the least
//! determinant, and then all rows that lie near those.
//!
//! Taking the `h` rows nearest to a subset never raises the determinant (Rousseeuw and Van Driessen,
//! 1999). Many starts take such steps on a sample of the rows, and the best go on with all.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::starts::{self, DETERMINISTIC};
use super::univariate::{KEPT, column_scales, consistency, least, sample, standardized};
use crate::error::{Error, Result, require};
use crate::kernels::{MatrixView, cross_of};
use crate::maps::chi_square::quantile;
use crate::maps::{LinearMap, Standardizer};
use crate::memory::{collect, ensure, select, zeroed};
use crate::models::gaussian::{Gaussian, GaussianOptions};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::solvers::inverse_factor;
use crate::sources::Picked;

/// The sample has this many rows, or the second number for each column.
const SAMPLE: (usize, usize) = (1200, 40);
/// Its entries are at most this many deviations out, so that a subset with outliers keeps its digits.
const SAMPLE_REACH: f64 = 1e5;
/// Added to a subset's correlations, so that a search can pass through a singular one.
const RIDGE: f64 = 1e-13;
/// Up to this many columns, a random `d + 1` rows are clean often enough to be worth this many starts.
const ELEMENTAL: (usize, usize) = (10, 100);
/// How many starts are followed to their end on the sample, and how many go on with all rows.
const FINALISTS: (usize, usize) = (8, 2);
/// The steps of a first look at a start.
const FIRST_STEPS: usize = 2;
/// A smaller fall in the logarithm of the determinant moves only rows at the edge.
const SETTLED: f64 = 1e-4;

/// The mean and the covariance of some rows.
#[derive(Clone)]
pub(super) struct Ellipsoid {
    pub mean: Array1<f64>,
    /// The inverse of a lower triangular root.
    pub whitening: Array2<f64>,
    log_determinant: f64,
}

impl Ellipsoid {
    pub fn of(cx: &Ctx, rows: ArrayView2<f64>, subset: &[usize]) -> Result<Self> {
        let mut chosen = select(rows, subset)?;
        let mean = chosen.mean_axis(Axis(0)).expect("there are rows");
        chosen -= &mean;
        let covariance =
            cross_of::<f64>(cx, chosen.view().into())? / (subset.len() - 1).max(1) as f64;
        let roots = (&covariance.diag() + RIDGE * RIDGE).sqrt();
        let mut correlation = covariance / &roots / roots.view().insert_axis(Axis(1));
        correlation.diag_mut().fill(1.0 + RIDGE);
        let (inverse, pivots) = inverse_factor(cx, correlation.view(), 0.0)?;
        let log_determinant = pivots
            .iter()
            .zip(&roots)
            .map(|(pivot, root)| pivot.max(RIDGE).ln() + 2.0 * root.ln())
            .sum();
        Ok(Self { mean, whitening: inverse / roots, log_determinant })
    }

    /// The squared distance of each row.
    fn squares(&self, cx: &Ctx, rows: ArrayView2<f64>) -> Result<Array1<f64>> {
        let standardizer =
            Standardizer::fitted([self.mean.to_vec(), vec![0.0; self.mean.len()]], None);
        LinearMap::new(&standardizer, self.whitening.view().into()).squared_lengths(
            cx,
            rows.into(),
            true,
        )
    }

    fn of_least(
        cx: &Ctx,
        rows: ArrayView2<f64>,
        distances: &Array1<f64>,
        count: usize,
    ) -> Result<Self> {
        Self::of(cx, rows, &least(distances.as_slice().expect("a vector"), count)?)
    }

    /// One step to the `count` nearest rows, and up to `more` while they gain.
    fn concentrated(
        &self,
        cx: &Ctx,
        rows: ArrayView2<f64>,
        count: usize,
        more: usize,
    ) -> Result<Self> {
        let mut found = Self::of_least(cx, rows, &self.squares(cx, rows)?, count)?;
        for _ in 0..more {
            let before = found.log_determinant;
            found = Self::of_least(cx, rows, &found.squares(cx, rows)?, count)?;
            if found.log_determinant > before - SETTLED {
                break;
            }
        }
        cx.check().map(|()| found)
    }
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
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    found.sort_by(|a, b| a.log_determinant.total_cmp(&b.log_determinant));
    found.dedup_by(|a, b| a.log_determinant == b.log_determinant);
    found.truncate(kept);
    Ok(found)
}

/// The `count` rows that lie tightest together, of rows in robust units. `given` is one more start.
fn tightest_subset(
    cx: &Ctx,
    rows: ArrayView2<f64>,
    count: usize,
    given: Option<&[usize]>,
    seed: u64,
) -> Result<Vec<usize>> {
    let ((all, columns), mut random) = (rows.dim(), Random::new(seed));
    let some = sample(rows, SAMPLE.0.max(SAMPLE.1 * columns), &mut random)?;
    let some = some.mapv_into(|entry| entry.clamp(-SAMPLE_REACH, SAMPLE_REACH));
    let (some, size) = (some.view(), some.nrows());
    // A sample may hold more than its share of outliers, so only half of it is trusted.
    let half = if size == all { count } else { (size + columns).div_ceil(2) };
    let splits = starts::splits(cx, some, half, &mut random)?;
    let elemental = if columns <= ELEMENTAL.0 { ELEMENTAL.1 } else { 0 };
    let draws: Vec<_> = (0..elemental * (columns + 1)).map(|_| random.below(size)).collect();
    let first = |cx: &Ctx, at: usize| {
        let start = match at.checked_sub(DETERMINISTIC) {
            None => Ellipsoid::of_least(cx, some, &starts::deterministic(cx, some, at)?, half)?,
            Some(at) if at < splits.len() => Ellipsoid::of_least(cx, some, &splits[at], half)?,
            Some(at) => {
                Ellipsoid::of(cx, some, &draws[(at - splits.len()) * (columns + 1)..][..=columns])?
            }
        };
        start.concentrated(cx, some, half, FIRST_STEPS - 1)
    };
    let found = best_of(cx, (DETERMINISTIC + splits.len() + elemental, FINALISTS.0), first)?;
    let mut found = best_of(cx, (found.len(), FINALISTS.1), |cx, at| {
        found[at].concentrated(cx, some, half, usize::MAX)
    })?;
    found.extend(given.map(|given| Ellipsoid::of(cx, rows, given)).transpose()?);
    let best = best_of(cx, (found.len(), 1), |cx, at| {
        found[at].concentrated(cx, rows, count, FIRST_STEPS)
    })?
    .remove(0);
    let squares = best.concentrated(cx, rows, count, usize::MAX)?.squares(cx, rows)?;
    least(squares.as_slice().expect("a vector"), count)
}

/// The tightest subset of few rows is tighter than the same share of a Gaussian. This factor on its
/// covariance lets reweighting keep its share of clean rows. It is fitted to simulations.
fn small_sample(count: usize, rows: usize, columns: usize) -> f64 {
    let (d, trimmed) = (columns as f64, 2.0 * (1.0 - count as f64 / rows as f64));
    (20.0 * trimmed.powf(1.3) * (d - 0.75).powf(0.38) / (rows as f64).powf(0.88)).exp()
}

fn in_hyperplane(error: Error) -> Error {
    match error {
        Error::Singular { columns } => Error::Hyperplane { columns },
        other => other,
    }
}

/// The Gaussian of the rows that lie near the tightest `count`, with a mask of those rows.
pub(crate) fn reweighted(
    cx: &Ctx,
    entries: MatrixView,
    (count, given, seed): (usize, Option<&[usize]>, u64),
    options: GaussianOptions,
) -> Result<Gaussian> {
    let (all, columns) = (entries.rows(), entries.columns());
    let least = (2 * columns).max(columns + 2);
    require!(
        all >= least,
        "found {all} sample(s) (n_samples = {all}), too few rows for a robust fit of {columns} columns, \
         which needs at least {least}; RobustPCA takes wide data"
    );
    ensure(16.0 * all as f64 * columns as f64, "fit a random sample of the rows")?;
    let [centres, scales] = column_scales(cx, entries, false)?;
    if let Some(column) = scales.iter().position(|&scale| scale == 0.0) {
        return Err(Error::MostlyConstant { column });
    }
    let rows = standardized(cx, entries, [&centres, &scales])?;
    let fit = |table: MatrixView, rows: &[usize], options| {
        Picked { table, rows }
            .as_source(|rows| Gaussian::solve(&cx.silent(), rows, options))
            .map_err(in_hyperplane)
    };
    let subset = tightest_subset(cx, rows.view(), count, given, seed)?;
    let raw = fit(rows.view().into(), &subset, GaussianOptions::default())?;
    let squares = raw
        .view()
        .distances(cx, &crate::sources::Dense::from(MatrixView::from(rows.view())), true)?
        .into_array::<f64>()?;
    let reach = quantile(KEPT, columns)
        * consistency(count as f64 / all as f64, columns)
        * small_sample(count, all, columns);
    let support = collect(squares.iter().map(|&square| square <= reach))?;
    let mut kept = zeroed(support.iter().filter(|&&kept| kept).count())?;
    kept.iter_mut().zip((0..all).filter(|&row| support[row])).for_each(|(to, row)| *to = row);
    let mut found = fit(entries, &kept, GaussianOptions { robust: false, ..options })?;
    let factor = consistency(KEPT, columns).sqrt();
    found.scale.iter_mut().for_each(|scale| *scale *= factor);
    Ok(Gaussian { support: Some(support), ..found })
}
