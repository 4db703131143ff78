//! Minka's Laplace approximation to the evidence for each number of components.

use std::f64::consts::{PI, TAU};

use super::Prepared;
use super::rules::{null_ratio, rounding_levels};
use crate::order::sorted;

/// The log evidence by which components must beat none at all, for the rest to count as noise.
const DECISIVE: f64 = 3.0;
/// Where most directions are null, noise must show as this many values, this many times lower than
/// the last component. The few values of data in an affine subspace seldom look so.
const PLATEAU: usize = 4;
/// A column's part in the lower axes is at most this many times the others' squares over its own.
const LOWER_PART: f64 = 4.0;
/// The least relative distance between two eigenvalues, times √n. A tie would give infinite
/// evidence, and no sample tells closer values apart.
const LEAST_GAP: f64 = 1e-3;
/// The most for `ln(2π/n)`, so that a component has a price even with six samples or fewer.
const MOST_LOG_WIDTH: f64 = -0.01;

/// The log evidence for 1, 2, … components, up to a constant, from all squared singular values.
///
/// Wide data is taken as its transpose, whose noise fills every direction. Constant columns are left
/// out, and the evidence is judged within the data's span. If some directions are null and the others
/// show no noise, the data lies in an affine subspace: the curve ends at its rank with infinity.
pub fn curve(data: &Prepared, values: &[f64]) -> Vec<f64> {
    let moments = &data.moments;
    let columns = moments.squares.iter().filter(|&&sum| sum > 0.0).count();
    let samples = moments.effective_rows();
    let spanned = moments.rows - usize::from(data.most_rank < moments.rows);
    let (n, d) = if columns <= spanned { (samples, columns) } else { (columns as f64, spanned) };
    let rank = rank(data, &values[..d]);
    if rank == 0 {
        return Vec::new();
    }
    let (none, curve) = within_span(&values[..rank], n);
    let count = best(&curve);
    let noisy = || {
        let plateau =
            rank - count >= PLATEAU && values[count - 1] >= PLATEAU as f64 * values[count];
        curve[count - 1] > none + DECISIVE && (2 * rank > d || plateau)
    };
    if rank == d || (count + 1 < rank && noisy()) {
        return curve;
    }
    (1..=rank).map(|k| if k < rank { f64::NEG_INFINITY } else { f64::INFINITY }).collect()
}

/// How many values are not null, without their axes. Each column's rounding can explain one value.
fn rank(data: &Prepared, values: &[f64]) -> usize {
    let mut levels = rounding_levels(data, |_| data.precision);
    for ((level, sum), inverse_scale) in
        levels.iter_mut().zip(&data.moments.squares).zip(&data.standardizer.inverse_scale)
    {
        // A column that dwarfs the others together has little part in the lower axes.
        let own = sum * inverse_scale * inverse_scale;
        *level *= (LOWER_PART * (data.total - own).max(f64::EPSILON * own) / own).min(1.0);
    }
    let levels = sorted(levels, |level| -level);
    let null =
        |(&value, &level): (&f64, &f64)| value <= level.max(null_ratio(data.precision) * values[0]);
    (0..values.len())
        .find(|&rank| values[rank..].iter().zip(&levels).all(null))
        .unwrap_or(values.len())
}

/// The log evidence for no components, and for 1, 2, …, from `n` samples with these positive values.
fn within_span(values: &[f64], n: f64) -> (f64, Vec<f64>) {
    let (d, values) = (values.len(), values.iter().map(|v| v / values[0]).collect::<Vec<_>>());
    // log Γ(p/2), by Γ(x + 1) = x·Γ(x).
    let mut log_gamma = vec![0.0, 0.5 * PI.ln(), 0.0];
    (3..=d).for_each(|p| log_gamma.push(log_gamma[p - 2] + (0.5 * (p - 2) as f64).ln()));
    let gap = |above: f64, below: f64| (above - below).max(LEAST_GAP * above / n.sqrt());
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
            + 0.5 * k as f64 * (TAU / n).ln().min(MOST_LOG_WIDTH)
    };
    (-0.5 * n * d as f64 * (tails[0] / d as f64).ln(), (1..d).map(evidence).collect())
}

/// The first count at which a curve peaks; 1 for an empty one.
pub fn best(curve: &[f64]) -> usize {
    1 + (0..curve.len()).fold(0, |best, i| if curve[i] > curve[best] { i } else { best })
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis, concatenate};

    use super::*;
    use crate::kernels::testing::*;
    use crate::spectrum::testing::fit;
    use crate::spectrum::{Count, Request};

    fn chosen(table: &Array2<f64>) -> usize {
        fit(table, Request::centred(Count::Evidence)).0.values.len()
    }

    fn three_in_noise(shape: (usize, usize)) -> Array2<f64> {
        with_singular_values(shape, &[60.0, 50.0, 40.0]) + uniform::<f64>(shape, 0)
    }

    /// Minka's formula term by term, for five values.
    fn minka(values: [f64; 5], k: usize, n: f64) -> f64 {
        // Γ(p/2) for p from 5 down.
        let gamma = [0.75 * PI.sqrt(), 1.0, 0.5 * PI.sqrt(), 1.0];
        let noise = values[k..].iter().sum::<f64>() / (5 - k) as f64;
        let fitted = |i: usize| if i < k { values[i] } else { noise };
        let prior: f64 =
            (0..k).map(|i| (0.5 * gamma[i] * PI.powf(-0.5 * (5 - i) as f64)).ln()).sum();
        let likelihood = -0.5 * n * (0..5).map(|i| fitted(i).ln()).sum::<f64>();
        let pairs = (0..k).flat_map(|i| (i + 1..5).map(move |j| (i, j)));
        let curvature = |(i, j): (usize, usize)| {
            n * (values[i] - values[j]) * (1.0 / fitted(j) - 1.0 / fitted(i))
        };
        let volume: f64 = pairs.map(|pair| 0.5 * (TAU / curvature(pair)).ln()).sum();
        prior + likelihood + volume + 0.5 * k as f64 * (TAU / n).ln()
    }

    #[test]
    fn the_curve_is_minkas_formula() {
        let values = [1.0, 0.6, 0.2, 0.11, 0.05];
        let (none, curve) = within_span(&values, 500.0);
        let expected = [0, 1, 2, 3, 4].map(|k| minka(values, k, 500.0));
        assert_values(&[vec![none], curve].concat(), &expected, 1e-10);
    }

    #[test]
    fn ties_stay_finite_and_win_nothing() {
        let curve = within_span(&[4.0, 4.0, 1.0, 1.0, 1.0, 1.0], 200.0).1;
        assert!(curve.iter().all(|value| value.is_finite()));
        assert_eq!(best(&curve), 2);
        // The evidence does not depend on how close the values are, once no sample could tell them
        // apart.
        let near = within_span(&[4.0, 4.0 - 1e-9, 1.0 + 1e-9, 1.0, 1.0, 1.0 - 1e-9], 200.0).1;
        assert_values(&near, &curve, 1e-5);
    }

    #[test]
    fn planted_components_are_counted_in_tall_and_wide_tables() {
        assert_eq!(chosen(&three_in_noise((150, 12))), 3);
        assert_eq!(chosen(&three_in_noise((12, 150))), 3);
    }

    #[test]
    fn constant_and_duplicate_columns_are_not_noiseless_directions() {
        let table = three_in_noise((150, 12));
        let padded = concatenate![Axis(1), table, Array2::ones((150, 3)), table];
        assert_eq!(chosen(&padded), 3);
    }

    #[test]
    fn data_in_a_subspace_gives_its_rank() {
        assert_eq!(chosen(&with_singular_values((50, 12), &[9.0, 3.0, 1.0, 0.9])), 4);
    }

    #[test]
    fn the_first_peak_is_best() {
        assert_eq!([best(&[]), best(&[1.0, 3.0, 3.0, 2.0])], [1, 2]);
    }
}
