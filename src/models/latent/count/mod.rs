//! The number of components that stand above the noise.
//!
//! It is the fewest factors whose residuals look like independent noise. Each column has a noise
//! variance of its own, so units do not matter. The largest eigenvalue of the residuals is compared
//! with that of copies whose entries have random signs. Such copies keep the missing values and the
//! size of every entry, so unequal noise and heavy tails are not mistaken for components.

mod duplicates;
mod factors;
mod table;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use crate::error::Result;
use crate::kernels::MatrixView;
use crate::maps::inverse_or_zero;
use crate::memory::zeros;
use crate::models::{Element, run_fit};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Real;
use crate::sources::{Blocks, Dense};
use crate::spectrum::{Count, Request, Spectrum};
use factors::{FactorPosterior, Factors, column_squares};
use table::{CountedTable, LEAST_FREEDOM};

/// The threshold lies this many standard deviations above the copies' mean largest eigenvalue.
const MARGIN: f64 = 4.0;
/// The fewest and the most copies.
const COPIES: [usize; 2] = [3, 24];
/// This many copies suffice for an eigenvalue that lies this many standard deviations above them.
const CLEAR: (usize, f64) = (5, 12.0);
/// The multiply-adds to spend on the copies of one test.
const COPY_BUDGET: f64 = 2e8;
/// The mean and the standard deviation of the Tracy–Widom distribution.
const TRACY_WIDOM: [f64; 2] = [-1.21, 1.27];
/// Residuals with a lower autocorrelation get an independent sign in each row.
const LEAST_AUTOCORRELATION: f64 = 0.15;
/// A run of equal signs spans this many correlation lengths.
const RUN_SPAN: f64 = 12.0;
/// A column is cut into at least this many runs.
const FEWEST_RUNS: usize = 20;
/// With more rows than this for each column, runs of signs allow for autocorrelation by themselves.
const TALL: usize = 20;
/// d columns determine k factors while `(d − k)² ≥ d + k`. Within this factor of that bound, a second
/// start is tried.
const CROWDED: usize = 4;
/// In the reported variances, a column's noise variance counts as this fraction of the median at least.
/// The factors can reproduce a column exactly, and their strength would then have no bound.
const QUIETEST: f64 = 0.03;
/// Prewhitening is tried at most this many times, and ends once the residuals are this white.
const PREWHITENING: (usize, f64) = (4, 0.04);

/// A number of components, and the evidence for it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ComponentCount {
    /// How many components stand above the noise.
    pub count: usize,
    /// The variances of those components and of a few more, in units of the noise variance.
    pub variances: Vec<f64>,
    /// The most that noise alone is expected to give the first component that was not counted.
    pub threshold: f64,
}

/// The mean and standard deviation of the largest eigenvalue of the covariance of Gaussian noise of
/// unit variance (Johnstone, 2001).
fn noise_edge(rows: f64, columns: f64) -> [f64; 2] {
    let [a, b] = [rows, columns].map(|size| (size - 0.5).max(0.5).sqrt());
    let scale = (a + b) * (a.recip() + b.recip()).cbrt();
    [(a + b).powi(2) + TRACY_WIDOM[0] * scale, TRACY_WIDOM[1] * scale]
        .map(|value| value / (a * a + 0.5))
}

/// The `count` leading eigenvalues of `AᵀA`, and their eigenvectors in rows.
fn leading(cx: &Ctx, matrix: MatrixView, count: usize) -> Result<(Vec<f64>, Array2<f64>)> {
    let request = Request { center: false, ddof: 0.0, ..Request::centred(Count::Fixed(count)) };
    let found = Spectrum::of(cx, &Dense::from(matrix), &request)?;
    let values = found.values.iter().map(|value| value / found.data.unit.powi(2)).collect();
    Ok((values, found.axes.into_array()?))
}

/// The median over the columns of the correlation between consecutive rows.
fn autocorrelation(matrix: &Array2<f64>) -> f64 {
    let mut lagged = Array1::<f64>::zeros(matrix.ncols());
    for (row, next) in matrix.outer_iter().zip(matrix.outer_iter().skip(1)) {
        ndarray::azip!((sum in &mut lagged, a in row, b in next) *sum += a * b);
    }
    median((lagged * column_squares(matrix).mapv(inverse_or_zero)).to_vec())
}

/// The middle value, or the upper of two.
fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// How many consecutive rows get the same sign, so that copies keep this autocorrelation.
fn run_length(correlation: f64, rows: usize) -> usize {
    let length = RUN_SPAN * correlation / (1.0 - correlation);
    if correlation < LEAST_AUTOCORRELATION {
        1
    } else {
        (length as usize).min(rows / FEWEST_RUNS).max(1)
    }
}

/// A copy with its columns times `factors`, and a random sign for every `run` entries of a column.
fn with_random_signs<T: Real>(
    residuals: &Array2<f64>,
    factors: &Array1<f64>,
    run: usize,
    random: &mut Random,
) -> Result<Array2<T>> {
    let (mut copy, mut signed) =
        (zeros::<T>(residuals.nrows(), residuals.ncols())?, factors.to_vec());
    for (i, (out, row)) in copy.outer_iter_mut().zip(residuals.outer_iter()).enumerate() {
        for word in signed.chunks_mut(64).filter(|_| i % run == 0) {
            let bits = random.bits();
            for (bit, factor) in word.iter_mut().enumerate() {
                *factor = f64::from_bits(factor.to_bits() ^ (bits >> bit << 63));
            }
        }
        let (out, row) = (out.into_slice().expect("row-major"), row.to_slice().expect("row-major"));
        out.iter_mut().zip(row.iter().zip(&signed)).for_each(|(to, (x, f))| *to = T::of(x * f));
    }
    Ok(copy)
}

/// A fitted model, and the leading eigenpairs of its residuals in units of the noise.
struct Trial {
    model: Factors,
    values: Vec<f64>,
    axes: Array2<f64>,
    threshold: f64,
    /// The autocorrelation of the residuals, beyond what centring them causes.
    autocorrelation: f64,
}

impl Trial {
    fn new(cx: &Ctx, table: &CountedTable, start: Factors, random: &mut Random) -> Result<Self> {
        let model = start.fitted(cx, table)?;
        let ((rows, columns), count) = (table.values.dim(), model.count());
        let posterior = (count > 0).then(|| FactorPosterior::new(cx, table, &model)).transpose()?;
        let unexplained = |rows: Array2<f64>| match &posterior {
            Some(posterior) => posterior.residuals(cx, rows),
            None => Ok(rows),
        };
        let units = (table.freedom(count) * &model.noise).sqrt();
        let residuals = unexplained(model.centred(table)?)? * units.mapv(inverse_or_zero);
        let wanted = (2 * count + 8).min(rows).min(columns);
        let (values, axes) = leading(cx, residuals.view().into(), wanted)?;

        // Residuals lie in fewer dimensions than their copies, which raises their eigenvalues.
        let (entries, spare) = (table.counts.sum() / columns as f64, (columns - count) as f64);
        let [edge, edge_spread] = noise_edge(entries - (count + 1) as f64, spare);
        let complete = table.observed.is_none();
        let correction =
            edge / noise_edge(entries, if complete { columns as f64 } else { spare })[0];
        let autocorrelation = autocorrelation(&residuals) + (rows as f64).recip();
        let run = run_length(autocorrelation, rows);
        let to_unit = column_squares(&residuals).sqrt().mapv(inverse_or_zero);
        let mut largest = || -> Result<f64> {
            if complete {
                let copy = with_random_signs::<f32>(&residuals, &to_unit, run, random)?;
                return Ok(correction * leading(cx, copy.view().into(), 1)?.0[0]);
            }
            // What the factors absorb of a row depends on its missing values, so they act on the copy too.
            let sizes = &to_unit * &units;
            let copy = unexplained(with_random_signs(&residuals, &sizes, run, random)?)?;
            let copy = copy * units.mapv(inverse_or_zero);
            Ok(correction * leading(cx, copy.view().into(), 1)?.0[0])
        };
        let work = (rows * columns) as f64 * (rows.min(columns) + 64) as f64;
        let copies = ((COPY_BUDGET / work) as usize).clamp(COPIES[0], COPIES[1]);
        let mut tops = Vec::new();
        let threshold = loop {
            tops.push(largest()?);
            let (done, found) = (tops.len(), ArrayView1::from(&tops));
            if done == copies || done == CLEAR.0 {
                // A few copies can agree by chance, so then the spread is at least that of Gaussian noise.
                let spread = found.std(1.0).max(if done < COPIES[1] { edge_spread } else { 0.0 });
                let mean = found.sum() / done as f64;
                if done == copies || values[0] > mean + CLEAR.1 * spread {
                    break mean + MARGIN * spread;
                }
            }
        };
        Ok(Self { model, values, axes, threshold, autocorrelation })
    }

    /// How many more factors the residuals call for.
    fn excess(&self) -> usize {
        self.values.partition_point(|&value| value > self.threshold)
    }

    /// The fit with the fewest factors that leave only noise.
    fn fewest(cx: &Ctx, table: &CountedTable, random: &mut Random) -> Result<Self> {
        let (rows, columns) = table.values.dim();
        let most = (rows - 1 - LEAST_FREEDOM).min(columns - 1);
        let mut trial = Self::new(cx, table, Factors::none(columns), random)?;
        while let more @ 1.. = trial.excess().min(most - trial.model.count()) {
            // A factor of no length could never grow.
            let lengths = trial.values[..more].iter().map(|value| (value - 1.0).max(0.1).sqrt());
            let added = &trial.axes.slice(s![..more, ..])
                * &Array1::from_iter(lengths).insert_axis(Axis(1));
            trial = Self::new(cx, table, trial.model.extended(added), random)?;
        }
        // The search may have overshot, or have met a local maximum on its way up.
        while trial.model.count() > 1 {
            let mut fewer = Self::new(cx, table, trial.model.reduced(cx)?, random)?;
            // Where the columns barely determine the factors, EM is slow and has many maxima.
            let count = fewer.model.count();
            if fewer.excess() > 0
                && (columns - count).pow(2) < CROWDED * (columns + count)
                && let Some(start) = Factors::with_equal_noise(cx, table, count)?
            {
                fewer = Self::new(cx, table, start, random)?;
            }
            if fewer.excess() > 0 {
                break;
            }
            trial = fewer;
        }
        Ok(trial)
    }

    /// Slow noise in a wide table has large eigenvalues of its own. So the search is repeated on
    /// prewhitened rows, and a lower count is taken if its residuals are free of autocorrelation.
    fn without_slow_noise(
        self,
        cx: &Ctx,
        table: &CountedTable,
        random: &mut Random,
    ) -> Result<Self> {
        let ((rows, columns), raw) = (table.values.dim(), autocorrelation(&table.values));
        let suspect = raw.max(self.autocorrelation.abs()) > LEAST_AUTOCORRELATION;
        if !suspect || table.observed.is_some() || rows > TALL * columns || self.model.count() == 0
        {
            return Ok(self);
        }
        let mut correlation = raw.max(0.5);
        for _ in 0..PREWHITENING.0 {
            let Some(table) = table.prewhitened(cx, correlation)? else { break };
            let trial = Self::fewest(cx, &table, random)?;
            if trial.autocorrelation.abs() < PREWHITENING.1 {
                let better =
                    correlation > LEAST_AUTOCORRELATION && trial.model.count() < self.model.count();
                return Ok(if better { trial } else { self });
            }
            correlation = (correlation + trial.autocorrelation).clamp(0.0, 1.0);
        }
        Ok(self)
    }
}

impl ComponentCount {
    pub(crate) fn solve(cx: &Ctx, source: &dyn Blocks, seed: u64) -> Result<Self> {
        let (cx, random) = (&cx.silent(), &mut Random::new(seed));
        let Some(table) = CountedTable::of(cx, source)? else { return Ok(Self::default()) };
        let trial = Trial::fewest(cx, &table, random)?.without_slow_noise(cx, &table, random)?;
        let ((rows, columns), count) = (table.values.dim(), trial.model.count());
        let floor = QUIETEST * median(trial.model.noise.to_vec());
        let strengths = if count > 0 { trial.model.strengths(cx, floor)?.0 } else { Vec::new() };
        let variances = strengths.iter().map(|strength| 1.0 + strength).chain(trial.values);
        let variances = variances.take((count + 8).min(columns).min(rows - 1)).collect();
        Ok(Self { count, variances, threshold: trial.threshold })
    }

    /// Counts the components of `rows`, in which NaN is a missing value. `seed` gives the random signs.
    pub fn of<T: Element>(rows: ArrayView2<T>, seed: u64) -> Result<Self> {
        run_fit(rows, |cx, rows| Self::solve(cx, rows, seed))
    }
}
