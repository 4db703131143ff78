//! The highest maximum of PPCA's likelihood, where missing values give it several.
//!
//! At a lower maximum, groups of columns that are seldom seen together have loadings that are rotated
//! against each other. Spare dimensions let them rotate back, so each new start runs EM with two more
//! components, drops the weakest two, and runs EM again.

use ndarray::{Array1, Array2, s};

use super::distribution::{Cluster, Distribution, Fitted, Stopping};
use super::em::{Bounds, run_em};
use super::observed::{Observed, guess};
use crate::error::Result;
use crate::kernels::MatrixView;
use crate::memory::{copy, tabulate, zeros};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;

/// Two runs that reach the same maximum can differ by the first number in log-likelihood, and by
/// the second number times the tolerance of EM.
const SAME_MAXIMUM: (f64, f64) = (0.1, 100.0);

const SPARE: usize = 2;
/// The search ends when this many starts have reached the best maximum, or all have been tried. Small
/// tables have more maxima, and cheap starts.
const AGREEING: [usize; 2] = [8, 3];
const SMALL_TABLE: usize = 20_000;
const MOST_STARTS: usize = 16;
/// The fit with spare components only gives a start, so it stops early.
const ROUGH: Stopping = Stopping { tolerance: 1e-4, most_steps: 150 };

pub struct RestartSearch<'a> {
    cx: &'a Ctx,
    entries: MatrixView<'a>,
    observed: &'a Observed,
    filled: Array2<f32>,
    bounds: Bounds,
    seed: u64,
}

impl<'a> RestartSearch<'a> {
    pub fn new(
        cx: &'a Ctx,
        entries: MatrixView<'a>,
        observed: &'a Observed,
        floor: f64,
        seed: u64,
    ) -> Result<Self> {
        let bounds = Bounds { offset: observed.offset, floor };
        Ok(Self { cx, entries, observed, filled: observed.filled(cx, entries)?, bounds, seed })
    }

    fn run_em(&self, start: Cluster, stop: Stopping) -> Result<Fitted> {
        let model = Distribution {
            standardizer: self.observed.standardizer.clone(),
            clusters: vec![start],
        };
        run_em(self.cx, self.entries, model, stop, self.bounds)
    }

    fn principal(&self, count: usize) -> Result<Cluster> {
        guess(self.cx, self.filled.view().into(), self.observed.density, count, self.bounds.floor)
    }

    /// A cluster with random loadings of about this standard deviation below its own, up to `count` in all.
    fn widened(
        cluster: &Cluster,
        count: usize,
        deviation: f64,
        random: &mut Random,
    ) -> Result<Cluster> {
        let entry = |place| {
            cluster.loadings.get(place).copied().unwrap_or_else(|| deviation * random.normal())
        };
        let loadings = tabulate((count, cluster.mean.len()), entry)?;
        Ok(Cluster { loadings, mean: cluster.mean.clone(), noises: None, ..*cluster })
    }

    /// The fit from the PCA of the filled entries, and more starts unless that one is `safe`. Also says
    /// whether the maximum is confirmed.
    pub fn run(&self, count: usize, stop: Stopping, safe: bool) -> Result<(Fitted, bool)> {
        let mut best = self.run_em(self.principal(count)?, stop)?;
        if safe {
            return Ok((best, true));
        }
        let (rows, columns) = self.filled.dim();
        let same =
            SAME_MAXIMUM.0 + SAME_MAXIMUM.1 * stop.tolerance.min(ROUGH.tolerance) * rows as f64;
        let rough = Stopping { most_steps: ROUGH.most_steps.min(stop.most_steps), ..ROUGH };
        let (wider, mut random) = ((count + SPARE).min(columns), Random::new(self.seed));
        let noise = 0.5 * self.observed.variance;
        let blank = Cluster {
            weight: 1.0,
            mean: Array1::zeros(columns),
            loadings: zeros(0, columns)?,
            noise,
            noises: None,
        };
        let (mut reached, mut improved) = (1, false);
        for start in 1..MOST_STARTS {
            let start = match &best.model.clusters[0] {
                _ if start == 1 => self.principal(wider)?,
                // A new best maximum may lie near a better one still. Reaching the same maximum
                // again from this nearby start does not confirm it.
                cluster if improved => {
                    Self::widened(cluster, wider, 0.3 * cluster.noise.sqrt(), &mut random)?
                }
                _ => Self::widened(&blank, wider, (noise / wider as f64).sqrt(), &mut random)?,
            };
            let mut cluster = self.run_em(start, rough)?.model.clusters.remove(0);
            cluster.straighten(self.cx, Precision::Double)?;
            // The spare components may have taken up all the noise, and EM cannot leave zero.
            let dropped = cluster.loadings.slice(s![count.., ..]).fold(0.0, |sum, x| sum + x * x);
            cluster.noise += dropped / columns as f64;
            cluster.loadings = copy(cluster.loadings.slice(s![..count, ..]))?;
            let found = self.run_em(cluster, stop)?;
            let gain = found.log_likelihood() - best.log_likelihood();
            reached =
                if gain > same { 1 } else { reached + usize::from(gain >= -same && !improved) };
            improved = gain > same;
            if gain > 0.0 {
                best = found;
            }
            if reached >= AGREEING[usize::from(rows * columns > SMALL_TABLE)] {
                break;
            }
        }
        Ok((best, reached > 1))
    }
}
