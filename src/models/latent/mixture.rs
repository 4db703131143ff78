//! Mixtures of probabilistic PCA, by EM from several starts.
//!
//! A start fits each piece to the neighbours of a seed row. Starts take turns at two kinds of seed:
//! far from the flats so far, with few neighbours, which finds flats that cross; and far from their
//! means, with many, which finds clusters.

use ndarray::{Array1, ArrayView1, Axis};

use super::em::climb;
use super::observed::Observed;
use super::{Fitted, Model, Piece, Stopping};
use crate::error::{Result, require};
use crate::linalg::Cells;
use crate::parallel::Ctx;
use crate::random::Random;

/// A piece's noise variance stays above this share of the data's, or it could collapse on a few rows.
const FLOOR: f64 = 1e-8;
/// Starts are drawn from at most this many rows.
const SAMPLE: usize = 4000;
/// Seeds tried for each piece; the one that leaves least unexplained is kept.
const CANDIDATES: usize = 4;

#[derive(Clone, Copy)]
pub struct Options {
    pub pieces: usize,
    pub latent: usize,
    pub starts: usize,
    pub stop: Stopping,
    pub seed: u64,
}

pub fn fit(cx: &Ctx, cells: Cells, options: Options) -> Result<Fitted> {
    let ((rows, columns), Options { pieces, latent, .. }) =
        ((cells.rows(), cells.columns()), options);
    let observed = Observed::new(cx, cells, false)?;
    require!(
        (1..=rows).contains(&pieces),
        "n_mixtures={pieces} must be between 1 and n_samples={rows}"
    );
    require!(latent < columns, "n_latent={latent} must be below n_features={columns}");
    require!(
        options.starts > 0 && options.stop.most_steps > 0,
        "n_init and max_iter must be positive"
    );
    let (floor, mut random) = (FLOOR * observed.variance, Random::new(options.seed));
    // A piece with too few rows to measure its noise has a likelihood that means nothing.
    let merit = |found: &Fitted| {
        let collapsed = |piece: &Piece| {
            piece.noise <= floor && piece.weight * (rows as f64) < 2.0 * (latent + 2) as f64
        };
        (!found.model.pieces.iter().any(collapsed), found.log_likelihood())
    };
    let mut best: Option<Fitted> = None;
    for start in 0..options.starts {
        let pieces = seed_pieces(cx, &observed, options, start % 2 == 0, &mut random)?;
        let model = Model { frame: observed.frame.clone(), pieces };
        let found = climb(cx, cells, model, options.stop, [observed.offset, floor])?;
        if best.as_ref().is_none_or(|best| merit(&found) > merit(best)) {
            best = Some(found);
        }
    }
    let mut best = best.expect("there was a start");
    best.model.pieces.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    for piece in &mut best.model.pieces {
        piece.straighten(cx, cells.precision())?;
    }
    Ok(best)
}

fn seed_pieces(
    cx: &Ctx,
    observed: &Observed,
    options: Options,
    flats: bool,
    random: &mut Random,
) -> Result<Vec<Piece>> {
    let all = observed.filled.nrows();
    let count = all.min(SAMPLE.max(20 * options.pieces));
    let chosen: Vec<_> =
        (0..count).map(|i| if count == all { i } else { random.below(all) }).collect();
    let row = |i: usize| observed.filled.row(chosen[i]).mapv(f64::from);
    let neighbours =
        (count / options.pieces / if flats { 8 } else { 2 }).max(2 * options.latent + 3).min(count);
    let distances = |centre: ArrayView1<f64>, axes: &[Array1<f64>]| -> Result<Vec<f64>> {
        let distance = |i: usize| {
            cx.check()?;
            let step = row(i) - centre;
            Ok((step.dot(&step) - axes.iter().map(|axis| axis.dot(&step).powi(2)).sum::<f64>())
                .max(0.0))
        };
        (0..count).map(distance).collect()
    };
    let mut unexplained = distances(Array1::zeros(observed.filled.ncols()).view(), &[])?;
    let mut pieces = Vec::new();
    while pieces.len() < options.pieces {
        let mut best: Option<(f64, Vec<f64>, Piece)> = None;
        for _ in 0..CANDIDATES {
            let mut left = random.uniform() * unexplained.iter().sum::<f64>();
            let passed = |&distance: &f64| {
                left -= distance;
                left < 0.0
            };
            let seed = unexplained.iter().position(passed).unwrap_or_else(|| random.below(count));
            let from_seed = distances(row(seed).view(), &[])?;
            let mut nearest: Vec<_> = (0..count).collect();
            nearest.sort_by(|&a, &b| from_seed[a].total_cmp(&from_seed[b]));
            let nearest: Vec<_> = nearest[..neighbours].iter().map(|&i| chosen[i]).collect();
            let rows = observed.filled.select(Axis(0), &nearest);
            let piece =
                observed.guess(cx, rows.view(), options.latent, 1e-4 * observed.variance)?;
            let unit =
                |axis: ArrayView1<f64>| &axis / axis.dot(&axis).sqrt().max(f64::MIN_POSITIVE);
            let axes: Vec<_> = piece.loadings.outer_iter().filter(|_| flats).map(unit).collect();
            let mut after = distances((&piece.mean * observed.density).view(), &axes)?;
            if !pieces.is_empty() {
                after.iter_mut().zip(&unexplained).for_each(|(new, old)| *new = new.min(*old));
            }
            // Roots, so that fitting some rows closely beats fitting all of them loosely.
            let cost: f64 = after.iter().map(|distance| distance.powf(0.25)).sum();
            if best.as_ref().is_none_or(|best| cost < best.0) {
                best = Some((cost, after, piece));
            }
        }
        let (_, after, mut piece) = best.expect("there was a candidate");
        // The neighbours show a flat's direction, but not how far it reaches.
        piece.loadings *= if flats { 3.0 } else { 1.0 };
        unexplained = after;
        pieces.push(Piece { weight: (options.pieces as f64).recip(), ..piece });
    }
    Ok(pieces)
}
