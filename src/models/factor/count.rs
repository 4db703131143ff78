//! The number of common factors.
//!
//! Parallel analysis compares the eigenvalues of the correlations with those of noise. Correlated factors
//! pool their variance in the first eigenvalue, which pushes the next ones below the noise's. So here the
//! factors that are already accepted are fitted first, as in the revised parallel analysis of Green and
//! others (2012). If they suffice, the other eigenvalues of `Ψ^(−1/2)·R·Ψ^(−1/2)` are those of noise, whose
//! largest follows the law of Tracy and Widom (Johnstone, 2001).

use ndarray::{Array1, Array2, Axis};

use super::ecm::alternate;
use super::fit_test::freedom;
use super::incomplete::Incomplete;
use super::profile::Correlation;
use crate::error::Result;
use crate::parallel::Ctx;
use crate::solvers::Minimum;

/// The 95% quantile of the Tracy–Widom law.
const TRACY_WIDOM: f64 = 0.98;
/// Real questionnaires have a long tail of minor factors, which enough rows make significant. A factor is
/// minor if its eigenvalue exceeds 1 by less than the first number, as that of three items with loadings
/// of 0.39 does, and also by less than the second number times the excess of the strongest factor.
const MINOR: (f64, f64) = (0.55, 1.0 / 12.0);
/// The eigenvalues that are examined beyond those of the accepted factors, at least.
const LOOK_AHEAD: usize = 6;
/// The tolerance on the deviance and the most steps of each fit.
const ROUGH: (f64, usize) = (1e-4, 100);

/// A number of factors, and why it was chosen.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FactorCount {
    /// The number of factors.
    pub count: usize,
    /// The eigenvalue of each factor when it was judged, and of the first that was rejected.
    pub eigenvalues: Vec<f64>,
    /// The threshold that each of those eigenvalues had to exceed.
    pub thresholds: Vec<f64>,
}

/// How much of the table is observed.
struct Extent {
    rows: f64,
    /// The mean fraction of rows that a column shares with the others: over all columns, and at most.
    coverage: [f64; 2],
}

impl Extent {
    /// The eigenvalue that noise in the other columns rarely exceeds, beside `count` factors.
    fn noise_edge(&self, columns: usize, count: usize) -> f64 {
        let (n, p) = (self.rows - 1.0 - count as f64, (columns - count) as f64);
        let (root_n, root_p) = ((n - 0.5).sqrt(), (p - 0.5).sqrt());
        let spread = (root_n + root_p) * (root_n.recip() + root_p.recip()).cbrt();
        let chance = 2.0 * root_n * root_p + TRACY_WIDOM * spread;
        (n + p - 1.0 + chance * self.coverage[1].sqrt()) / n
    }

    /// `leading(count, wanted)` fits `count` factors, and returns that many eigenvalues.
    fn choose(
        &self,
        columns: usize,
        mut leading: impl FnMut(usize, usize) -> Result<Vec<f64>>,
    ) -> Result<FactorCount> {
        let possible = |&k: &usize| freedom(columns, k) >= 0.0 && k as f64 + 2.0 < self.rows;
        let most = (1..columns).take_while(possible).count();
        let mut found = FactorCount { count: 0, eigenvalues: Vec::new(), thresholds: Vec::new() };
        while found.count < most {
            let count = found.count;
            let values = leading(count, most.min(count + count.max(LOOK_AHEAD)))?;
            let minor = (MINOR.0 * self.coverage[0]).min(MINOR.1 * (values[0] - 1.0));
            // Sampling inflates an eigenvalue that stands apart from the noise (Baik and Silverstein, 2006).
            let aspect = (columns - count) as f64 / self.rows;
            let inflation = if minor > aspect.sqrt() { 1.0 + aspect / minor } else { 1.0 };
            let edge = self.noise_edge(columns, count);
            let mut threshold = edge.max((1.0 + minor) * inflation);
            // A weak factor that leaves only noise is no part of a tail.
            let is_last = (edge..=threshold).contains(&values[count])
                && leading(count + 1, count + 2)?[count + 1] <= self.noise_edge(columns, count + 1);
            if is_last {
                threshold = edge;
            }
            // Too few factors leave the uniquenesses too high, so whatever stands out even then is real.
            let more = values[count..].iter().take_while(|&&value| value > threshold).count();
            found.eigenvalues.extend(&values[count..count + more.max(1)]);
            found.thresholds.resize(found.eigenvalues.len(), threshold);
            found.count += more;
            if more == 0 || is_last {
                break;
            }
        }
        Ok(found)
    }
}

/// The better of two searches for `count` factors: from even uniquenesses, and from uniquenesses of 1.
fn fitted(cx: &Ctx, correlation: &Correlation, count: usize) -> Result<Minimum<Array2<f64>>> {
    let from = |start: f64| {
        correlation.search(cx, &Array1::from_elem(correlation.columns(), start), count, ROUGH.1)
    };
    let (even, high) = cx.join(|| from(0.5), || from(1.0))?;
    Ok(if high.value < even.value { high } else { even })
}

/// The number of factors of complete data, with this many effective `rows`.
pub fn of_complete(cx: &Ctx, correlation: &Correlation, rows: f64) -> Result<FactorCount> {
    Extent { rows, coverage: [1.0; 2] }.choose(correlation.columns(), |count, wanted| {
        let fit = fitted(cx, correlation, count)?;
        Ok(correlation.leading(cx, &(fit.at * -0.5).exp(), wanted, None)?.values)
    })
}

/// The number of factors of data with missing values. Those are completed under the accepted factors, so
/// that their pattern cannot pass for one more.
pub fn of_incomplete(cx: &Ctx, table: &Incomplete) -> Result<FactorCount> {
    let (columns, mut estimate) = (table.coverage.nrows(), table.independent().0);
    let shared = (table.coverage.sum_axis(Axis(0)) - table.coverage.diag()) / (columns - 1) as f64;
    let coverage = [shared.sum() / columns as f64, crate::real::largest(&shared)];
    Extent { rows: table.filled.effective_rows(), coverage }.choose(columns, |count, wanted| {
        let fit = alternate(cx, table, &estimate, ROUGH, |first| fitted(cx, first, count))?;
        let weights = (&fit.estimate.covariance.diag() / &fit.noises).sqrt();
        estimate = fit.estimate;
        Ok(fit.expected.leading(cx, &weights, wanted, None)?.values)
    })
}
