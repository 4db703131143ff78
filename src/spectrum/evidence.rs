//! Minka's Laplace approximation to the evidence for each number of components.

use std::f64::consts::{PI, TAU};

use super::Prepared;
use super::rules::{null_share, storage_share};

/// The log evidence for 1, 2, … components, up to a constant, from all squared singular values.
///
/// Wide data is taken as its transpose, whose noise fills every direction. If some values are null,
/// the data is exactly flat, and the curve ends at its rank with infinity.
pub fn curve(data: &Prepared, values: &[f64]) -> Vec<f64> {
    let (moments, columns) = (&data.moments, data.moments.columns());
    let samples = moments.weight.max(moments.rows as f64);
    let spanned = moments.rows - usize::from(data.most_rank < moments.rows);
    let (n, d) = if columns <= spanned { (samples, columns) } else { (columns as f64, spanned) };
    let offsets =
        moments.mean.iter().zip(&data.frame.gain).map(|(mean, gain)| (mean * gain).powi(2));
    let stored =
        storage_share(data.precision, samples, columns) * data.divisor * offsets.sum::<f64>();
    let floor = (null_share(data.precision) * values[0]).max(stored / columns as f64);
    let rank = values[..d].partition_point(|&value| value > floor);
    if rank < d {
        return (1..=rank)
            .map(|k| if k < rank { f64::NEG_INFINITY } else { f64::INFINITY })
            .collect();
    }
    let values: Vec<_> = values[..d].iter().map(|value| value / values[0]).collect();
    // log Γ(p/2), by Γ(x + 1) = x·Γ(x).
    let mut log_gamma = vec![0.0, 0.5 * PI.ln(), 0.0];
    (3..=d).for_each(|p| log_gamma.push(log_gamma[p - 2] + (0.5 * (p - 2) as f64).ln()));
    // Ties would make a logarithm infinite; no sample tells values this close apart.
    let gap = |above: f64, below: f64| (above - below).max(1e-3 * above / n.sqrt());
    let mut tails = vec![0.0; d + 1];
    (0..d).rev().for_each(|i| tails[i] = tails[i + 1] + values[i]);
    // For each kept axis, the log curvature that does not depend on the noise variance.
    let (mut curvatures, mut log_values) = (Vec::<f64>::new(), 0.0);
    let evidence = |k: usize| {
        let (newest, noise) = (values[k - 1], tails[k] / (d - k) as f64);
        for (curvature, &value) in curvatures.iter_mut().zip(&values) {
            *curvature += (gap(value, newest) / (value * newest)).ln();
        }
        curvatures.push(values[k..].iter().map(|&below| gap(newest, below).ln()).sum());
        log_values += newest.ln();
        let occam = |(i, (curvature, &value)): (usize, (&f64, &f64))| {
            let p = d - i;
            let curvature = curvature + (d - k) as f64 * (gap(value, noise) / (value * noise)).ln();
            let sphere = 2f64.ln() + 0.5 * p as f64 * PI.ln() - log_gamma[p];
            // The posterior of an axis cannot fill more than the sphere it lies on.
            (0.5 * (p - 1) as f64 * (TAU / n).ln() - 0.5 * curvature - sphere).min(0.0)
        };
        curvatures.iter().zip(&values).enumerate().map(occam).sum::<f64>()
            - 0.5 * n * (log_values + (d - k) as f64 * noise.ln())
            + 0.5 * k as f64 * (TAU / n).ln().min(-0.01)
    };
    (1..d).map(evidence).collect()
}

/// The first count at which a curve peaks; 1 for an empty one.
pub fn best(curve: &[f64]) -> usize {
    1 + (0..curve.len()).fold(0, |best, i| if curve[i] > curve[best] { i } else { best })
}
