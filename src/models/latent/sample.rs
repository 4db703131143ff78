//! Rows from a fitted latent model.

use ndarray::Array2;

use super::Model;
use crate::error::{Result, require};
use crate::kernels::axpy;
use crate::memory::{collect, tabulate};
use crate::parallel::Ctx;
use crate::random::Random;

/// The random numbers of a sample, with a row for each of its rows.
pub struct Draws {
    pub clusters: Vec<usize>,
    /// Standard normal: `z`, and the noise.
    pub factors: Array2<f64>,
    pub noise: Array2<f64>,
}

impl Model {
    pub fn draws(&self, count: usize, seed: u64) -> Result<Draws> {
        let mut random = Random::new(seed);
        let cluster = |_| {
            let mut left = random.uniform();
            let reached = self.clusters.iter().position(|cluster| {
                left -= cluster.weight;
                left <= 0.0
            });
            reached.unwrap_or(0)
        };
        Ok(Draws {
            clusters: collect((0..count).map(cluster))?,
            factors: tabulate((count, self.latent()), |_| random.normal())?,
            noise: tabulate((count, self.standardizer.columns()), |_| random.normal())?,
        })
    }

    /// The rows that these numbers stand for, in the input's units.
    pub fn sample(&self, cx: &Ctx, draws: Draws) -> Result<Array2<f64>> {
        let Draws { clusters, factors, noise: mut rows } = draws;
        self.check(rows.ncols())?;
        require!(
            factors.dim() == (rows.nrows(), self.latent())
                && clusters.len() == rows.nrows()
                && clusters.iter().all(|&at| at < self.clusters.len()),
            "the draws do not fit the model"
        );
        let standardizer = &self.standardizer;
        for ((row, factors), at) in rows.outer_iter_mut().zip(factors.outer_iter()).zip(clusters) {
            let (row, cluster) = (row.into_slice().expect("row-major"), &self.clusters[at]);
            let deviation = cluster.noise.sqrt();
            row.iter_mut()
                .zip(&cluster.mean)
                .for_each(|(value, mean)| *value = *value * deviation + mean);
            for (&factor, loading) in factors.iter().zip(cluster.loadings.outer_iter()) {
                axpy(row, factor, loading.to_slice().expect("row-major"));
            }
            for (value, (mean, factor)) in
                row.iter_mut().zip(standardizer.mean.iter().zip(&standardizer.inverse_scale))
            {
                *value = *value / factor + mean;
            }
            cx.check()?;
        }
        Ok(rows)
    }
}
