//! Mixtures of probabilistic PCA, by EM from several starts.

use super::em::{Bounds, run_em};
use super::observed::Observed;
use super::seeding::Sample;
use super::{Fitted, Model, Stopping};
use crate::error::{Result, require};
use crate::linalg::Cells;
use crate::parallel::Ctx;
use crate::random::Random;

/// A noise variance stays above this share of the squared distance between neighbouring rows, or a
/// cluster on a few rows would have an infinite likelihood.
const FLOOR: f64 = 1e-8;

#[derive(Clone, Copy)]
pub struct Options {
    pub clusters: usize,
    pub latent: usize,
    pub starts: usize,
    pub stop: Stopping,
    pub seed: u64,
}

pub fn fit(cx: &Ctx, cells: Cells, options: Options) -> Result<Fitted> {
    let ((rows, columns), Options { clusters, latent, .. }) =
        ((cells.rows(), cells.columns()), options);
    let observed = Observed::new(cx, cells, false)?;
    require!(
        (1..=rows).contains(&clusters),
        "n_mixtures={clusters} must be between 1 and n_samples={rows}"
    );
    require!(latent < columns, "n_latent={latent} must be below n_features={columns}");
    require!(
        options.starts > 0 && options.stop.most_steps > 0,
        "n_init and max_iter must be positive"
    );
    let mut random = Random::new(options.seed);
    let sample = Sample::draw(cells, &observed, clusters, &mut random)?;
    let grain = sample.grain(cx)?.unwrap_or(observed.variance);
    let bounds = Bounds { offset: observed.offset, floor: (FLOOR * grain).max(1e-200) };
    // A cluster with too few rows to measure its noise has a likelihood that means nothing. Its rows
    // count as if the noise were as coarse as the data's grain.
    let merit = |found: &Fitted| {
        let unearned = |&i: &usize| {
            let (cluster, few) = (&found.model.clusters[i], 2.0 * (latent + 2) as f64);
            let (held, gain) =
                (cluster.weight * rows as f64, (grain / cluster.noise).ln().max(0.0));
            if held < few { held * columns as f64 * (0.5 * gain + 1.0) } else { 0.0 }
        };
        found.log_likelihood() - found.floored.iter().map(unearned).sum::<f64>()
    };
    let mut best: Option<Fitted> = None;
    for start in 0..options.starts {
        let clusters =
            sample.start(cx, [clusters, latent], start % 2 == 0, 1e-4 * grain, &mut random)?;
        let model = Model { standardizer: observed.standardizer.clone(), clusters };
        let found = run_em(cx, cells, model, options.stop, bounds)?;
        if best.as_ref().is_none_or(|best| merit(&found) > merit(best)) {
            best = Some(found);
        }
    }
    let mut best = best.expect("there was a start");
    best.model.clusters.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    best.floored =
        (0..clusters).filter(|&i| best.model.clusters[i].is_floored(bounds.floor)).collect();
    for cluster in &mut best.model.clusters {
        cluster.straighten(cx, cells.precision())?;
    }
    Ok(best)
}
