//! The EM algorithm for a Gaussian with a full covariance, on weighted rows with missing values
//! (Dempster, Laird and Rubin, 1977).
//!
//! With `K` the inverse covariance, a row's missing entries `m` have the conditional covariance `K[m,m]⁻¹`,
//! so a row costs the cube of its missing entries and not of its observed ones.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::fit_test::Evidence;
use crate::error::{Error, Result};
use crate::kernels::{MatrixView, axpy, cross_of, product, vectorized};
use crate::memory::{copy, ensure, tabulate, zeros};
use crate::moments::Moments;
use crate::parallel::{Ctx, Split, steps};
use crate::solvers::inverse_factor;
use crate::sources::{Dense, Detail, MissingValues, markers, observed_means};

/// The rows that are completed at once.
const BLOCK_ROWS: usize = 256;
/// A covariance with a smaller pivot is heading for a singular one, where the likelihood has no maximum.
const LEAST_PIVOT: f64 = 1e-10;
const MOST_STEPS: usize = 2000;
/// Past this many multiply-adds for a step, the unrestricted Gaussian is not sought.
const MOST_STEP_WORK: f64 = 5e9;

/// A mean and a covariance, in standardized units.
#[derive(Clone)]
pub struct Estimate {
    pub mean: Array1<f64>,
    pub covariance: Array2<f64>,
}

/// Rows with missing values, in units that give each column a mean square of 1 when its missing values
/// stand for its mean.
pub struct Incomplete<'a> {
    /// NaN is a missing value.
    rows: Array2<f64>,
    weights: Option<&'a [f64]>,
    /// The moments of the rows with those means filled in.
    pub filled: Moments,
    /// For each pair of columns, the fraction of the weight whose rows observe both.
    pub coverage: Array2<f64>,
}

/// Runs `job` on rows whose missing values stand for their columns' observed means.
pub fn mean_filled<R>(
    cx: &Ctx,
    rows: &Dense,
    job: impl FnOnce(&dyn crate::sources::Source) -> Result<R>,
) -> Result<R> {
    let markers = markers(rows, None);
    let fills = observed_means(cx, rows, &markers)?;
    if let Some(column) = fills.iter().position(|mean| mean.is_nan()) {
        return Err(Error::EmptyColumn { column });
    }
    MissingValues { markers, fills }.over(rows, job)
}

/// Inverts a positive definite matrix in place by Gauss–Jordan elimination, and returns the logarithm of
/// its determinant. `pivot_row` is room for one row.
#[inline(always)]
fn invert(matrix: &mut [f64], pivot_row: &mut [f64]) -> f64 {
    let (order, mut log_determinant) = (pivot_row.len(), 0.0);
    for k in 0..order {
        pivot_row.copy_from_slice(&matrix[k * order..][..order]);
        let pivot = std::mem::replace(&mut pivot_row[k], 1.0);
        pivot_row.iter_mut().for_each(|entry| *entry *= pivot.recip());
        for row in matrix.chunks_exact_mut(order) {
            let factor = std::mem::take(&mut row[k]);
            axpy(row, -factor, pivot_row);
        }
        matrix[k * order..][..order].copy_from_slice(pivot_row);
        log_determinant += pivot.ln();
    }
    log_determinant
}

impl<'a> Incomplete<'a> {
    pub fn new(cx: &Ctx, dense: &Dense<'a>) -> Result<Self> {
        let (entries, weights) = (dense.entries, dense.weights);
        let (count, columns) = (entries.rows(), entries.columns());
        ensure(8.0 * columns as f64 * (count + 12 * columns) as f64, "use fewer rows or columns")?;
        let filled = mean_filled(cx, dense, |rows| rows.moments(cx, Detail::COLUMNS))?;
        let filled = filled.without_rounding(entries.precision());
        filled.divisor(1.0)?;
        if let Some(column) = filled.squares.iter().position(|&sum| sum <= 0.0) {
            return Err(Error::ConstantColumn { column });
        }
        let standardizer =
            filled.standardizer(cx, |j| (filled.weight / filled.squares[j]).sqrt())?;
        let rows = standardizer.rows(cx, entries)?;
        let root = |i: usize| (weights.map_or(1.0, |weights| weights[i]) / filled.weight).sqrt();
        let observed =
            tabulate(rows.dim(), |(i, j)| if rows[[i, j]].is_nan() { 0.0 } else { root(i) })?;
        Ok(Self { coverage: cross_of::<f64>(cx, observed.view().into())?, rows, weights, filled })
    }

    /// The standard deviations that the rows were divided by.
    pub fn scales(&self) -> Array1<f64> {
        let Moments { squares, weight, unit, .. } = &self.filled;
        (&ArrayView1::from(squares) / *weight).sqrt() / ArrayView1::from(unit)
    }

    /// The maximum likelihood estimate for independent columns, and its deviance.
    pub fn independent(&self) -> (Estimate, f64) {
        let observed = self.coverage.diag();
        let covariance = Array2::from_diag(&observed.recip());
        let deviance = observed.dot(&(1.0 - observed.ln()));
        (Estimate { mean: Array1::zeros(observed.len()), covariance }, deviance)
    }

    /// Whether the shape of a table lets [`Self::unrestricted`] succeed.
    pub fn may_determine_covariance(entries: MatrixView) -> bool {
        let (rows, columns) = (entries.rows() as f64, entries.columns() as f64);
        rows > columns && rows * columns * columns <= MOST_STEP_WORK
    }

    /// The size of the table. The rows that pairs of columns share are averaged harmonically.
    pub fn evidence(&self) -> Evidence {
        let pairs =
            || self.coverage.indexed_iter().filter(|((i, j), _)| i < j).map(|(_, &part)| part);
        let (seen, inverses) = pairs()
            .filter(|&part| part > 0.0)
            .fold((0, 0.0), |(n, sum), part| (n + 1, sum + part.recip()));
        let (rows, columns) = (self.filled.effective_rows(), self.rows.ncols());
        Evidence { columns, rows, shared: (rows * seen as f64 / inverses, pairs().count() - seen) }
    }

    /// Over some rows: the sums of their completed deviations from the mean, of the expected products of
    /// those, and of the rows' deviances but for the covariance's determinant. Weights sum to 1 in all.
    fn sums(
        &self,
        cx: &Ctx,
        rows: std::ops::Range<usize>,
        (mean, precision): (&Array1<f64>, &Array2<f64>),
    ) -> Result<(Array1<f64>, Array2<f64>, f64)> {
        let columns = mean.len();
        let (mut first, mut second, mut deviance) =
            (Array1::zeros(columns), zeros(columns, columns)?, 0.0);
        let (mut missing, mut inverse, mut room) = (Vec::new(), Vec::new(), vec![0.0; columns]);
        for part in steps(rows, BLOCK_ROWS) {
            let given = self.rows.slice_axis(Axis(0), part.clone().into());
            let mut block = (copy(given)? - mean).mapv_into(|z| if z.is_nan() { 0.0 } else { z });
            let pulls = product(cx, block.view(), precision.view())?;
            for (at, (mut row, pull)) in block.outer_iter_mut().zip(pulls.outer_iter()).enumerate()
            {
                let weight =
                    self.weights.map_or(1.0, |all| all[part.start + at]) / self.filled.weight;
                missing.clear();
                missing.extend((0..columns).filter(|&j| given[[at, j]].is_nan()));
                let count = missing.len();
                crate::memory::resize(&mut inverse, count * count, 0.0)?;
                for (line, &i) in inverse.chunks_exact_mut(count.max(1)).zip(&missing) {
                    line.iter_mut().zip(&missing).for_each(|(to, &j)| *to = precision[[i, j]]);
                }
                let log_determinant = vectorized(
                    #[inline(always)]
                    || invert(&mut inverse, &mut room[..count]),
                );
                for (line, &i) in inverse.chunks_exact(count.max(1)).zip(&missing) {
                    for (entry, &j) in line.iter().zip(&missing) {
                        row[i] -= entry * pull[j];
                        second[[i, j]] += weight * entry;
                    }
                }
                deviance += weight * (row.dot(&pull) + log_determinant);
                first.scaled_add(weight, &row);
                row *= weight.sqrt();
                cx.check()?;
            }
            second += &cross_of::<f64>(cx, block.view().into())?;
        }
        Ok((first, second, deviance))
    }

    /// The moments that the complete rows are expected to have under `estimate`, and its deviance: minus
    /// twice the mean log-likelihood, but for a constant. `None` if its covariance is singular.
    pub fn step(&self, cx: &Ctx, estimate: &Estimate) -> Result<Option<(Estimate, f64)>> {
        let (root, pivots) = inverse_factor(cx, estimate.covariance.view(), LEAST_PIVOT)?;
        if pivots.contains(&0.0) {
            return Ok(None);
        }
        let (precision, columns) = (product(cx, root.t(), root.view())?, pivots.len());
        let split = Split::new(self.rows.nrows(), 2 * columns * columns, BLOCK_ROWS);
        let (shift, mut covariance, deviance) = cx.reduce(
            split,
            |rows| self.sums(cx, rows, (&estimate.mean, &precision)),
            |a, b| Ok((a.0 + b.0, a.1 + b.1, a.2 + b.2)),
        )?;
        covariance
            .outer_iter_mut()
            .zip(&shift)
            .for_each(|(mut line, by)| line.scaled_add(-by, &shift));
        let deviance = deviance + pivots.iter().map(|pivot| pivot.ln()).sum::<f64>();
        Ok(Some((Estimate { mean: shift + &estimate.mean, covariance }, deviance)))
    }

    /// The best of all Gaussians, to within `tolerance` of its deviance, with the deviances of `start` and
    /// of the result. `None` if the rows are too few to determine it, or if finding it would take too long.
    pub fn unrestricted(
        &self,
        cx: &Ctx,
        start: Estimate,
        tolerance: f64,
    ) -> Result<Option<(Estimate, [f64; 2])>> {
        let columns = self.rows.ncols() as f64;
        let cube =
            |row: ArrayView1<f64>| (row.iter().filter(|z| z.is_nan()).count() as f64).powi(3);
        let work = self.rows.outer_iter().map(cube).sum::<f64>() + self.rows.len() as f64 * columns;
        if work > MOST_STEP_WORK || self.evidence().shared.0 <= columns {
            return Ok(None);
        }
        let Some((mut estimate, first)) = self.step(cx, &start)? else { return Ok(None) };
        let (mut deviance, mut last_gain) = (first, 0.0);
        for _ in 0..MOST_STEPS {
            let Some((next, lower)) = self.step(cx, &estimate)? else { return Ok(None) };
            // The gains fall geometrically, so those to come sum to `gain² / (last_gain − gain)`.
            let gain = deviance - lower;
            if gain <= 0.0 || (gain < tolerance && gain * gain < tolerance * (last_gain - gain)) {
                return Ok(Some((next, [first, lower])));
            }
            (estimate, deviance, last_gain) = (next, lower, gain);
        }
        Ok(None)
    }
}

impl Estimate {
    /// The standard deviations and the correlations.
    pub fn standardized(self) -> (Array1<f64>, Array2<f64>) {
        let roots = self.covariance.diag().sqrt();
        let mut matrix = self.covariance / &roots / roots.view().insert_axis(Axis(1));
        matrix.diag_mut().fill(1.0);
        (roots, matrix)
    }
}
