//! Roots of the secular equation `f(x) = 1 + Σ weights[i] / (poles[i] − x) = 0`, for ascending,
//! distinct poles and positive weights. Root `j` lies just above pole `j`.

/// The fitted steps converge quadratically; the rest is room for halving the bracket.
const MOST_STEPS: usize = 200;
/// The bracket is this much wider than the root's interval, whose length was rounded.
const BRACKET: f64 = 1.0 + 8.0 * f64::EPSILON;
/// Under this fraction of the sum of its terms' sizes, `f` is zero but for rounding.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// A root, held as an offset from its nearer pole so that its distance to any pole is accurate.
#[derive(Clone, Copy, Default)]
pub struct Root {
    origin: f64,
    offset: f64,
}

impl Root {
    pub fn value(self) -> f64 {
        self.origin + self.offset
    }

    /// `pole − root`.
    #[inline(always)]
    pub fn below(self, pole: f64) -> f64 {
        (pole - self.origin) - self.offset
    }

    /// The sum of some terms of `f` here, and its slope.
    #[inline(always)]
    fn terms(self, poles: &[f64], weights: &[f64]) -> (f64, f64) {
        let (mut sums, mut slopes) = ([0.0; 8], [0.0; 8]);
        let ((poles, last_poles), (weights, last_weights)) =
            (poles.as_chunks::<8>(), weights.as_chunks::<8>());
        let mut add = |lane: usize, pole: f64, weight: f64| {
            let inverse = self.below(pole).recip();
            sums[lane] += weight * inverse;
            slopes[lane] += weight * inverse * inverse;
        };
        for (poles, weights) in poles.iter().zip(weights) {
            for lane in 0..8 {
                add(lane, poles[lane], weights[lane]);
            }
        }
        for (lane, (&pole, &weight)) in last_poles.iter().zip(last_weights).enumerate() {
            add(lane, pole, weight);
        }
        (sums.iter().sum(), slopes.iter().sum())
    }

    /// Each step fits `c + a/(left − x) + b/(right − x)` to the value and slope of the terms on
    /// either side and moves to its root, or halves the bracket if that root lies outside.
    #[inline(always)]
    pub fn find(poles: &[f64], weights: &[f64], j: usize) -> Self {
        let last = j + 1 == poles.len();
        let reach = if last { weights.iter().sum() } else { poles[j + 1] - poles[j] };
        if poles.len() == 1 {
            return Self { origin: poles[0], offset: reach };
        }
        let split = if last { j } else { j + 1 };
        let mut root = Self { origin: poles[j], offset: 0.5 * reach };
        let (mut low, mut high) = (0.0, reach * BRACKET);
        for step in 0..MOST_STEPS {
            let (lower, lower_slope) = root.terms(&poles[..split], &weights[..split]);
            let (upper, upper_slope) = root.terms(&poles[split..], &weights[split..]);
            let f = 1.0 + lower + upper;
            if f.abs() <= ROUNDING * (1.0 + lower.abs() + upper.abs()) {
                break;
            }
            if step == 0 && !last && f < 0.0 {
                root = Self { origin: poles[j + 1], offset: -0.5 * reach };
                high = 0.0;
            }
            *(if f < 0.0 { &mut low } else { &mut high }) = root.offset;
            let (left, right) = (root.below(poles[split - 1]), root.below(poles[split]));
            let c = f - left * lower_slope - right * upper_slope;
            let a = (left + right) * f - left * right * (lower_slope + upper_slope);
            let b = left * right * f;
            let spread = (a * a - 4.0 * b * c).abs().sqrt() * if last { -1.0 } else { 1.0 };
            let change =
                if a * spread <= 0.0 { (a - spread) / (2.0 * c) } else { 2.0 * b / (a + spread) };
            if change.abs() <= f64::EPSILON * root.offset.abs() {
                break;
            }
            let next = root.offset + change;
            let next = if low < next && next < high { next } else { 0.5 * (low + high) };
            if next == low || next == high {
                break;
            }
            root.offset = next;
        }
        root
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::kernels::testing::*;
    use crate::kernels::vectorized;

    #[test]
    fn the_roots_are_the_eigenvalues_of_the_rank_one_update() {
        for count in [1, 2, 8, 21] {
            let entries = uniform::<f64>((2, count), count as u64);
            let poles: Vec<_> =
                (0..count).map(|i| 0.1 * (i as f64 + 0.49 * entries[[0, i]])).collect();
            let (z, weights) = (entries.row(1), entries.row(1).pow2().to_vec());
            let update = Array2::from_shape_fn((count, count), |(i, j)| z[i] * z[j]);
            let expected = eigenvalues(&(tridiagonal(&poles, &[]) + update));
            on_each_instruction_set(|_| {
                let root = |j| {
                    vectorized(
                        #[inline(always)]
                        || Root::find(&poles, &weights, j).value(),
                    )
                };
                assert_values(&(0..count).rev().map(root).collect::<Vec<_>>(), &expected, 3e-14);
            });
        }
    }

    #[test]
    fn a_root_beside_a_pole_keeps_its_distance_from_it() {
        // Near the middle pole the other terms sum to `rest`, so the root is `1e-20 / rest` from
        // it.
        for (first_weight, root, rest) in [(0.3, 1, 1.1), (3.0, 0, -1.6)] {
            let found = Root::find(&[0.0, 1.0, 2.0], &[first_weight, 1e-20, 0.4], root);
            assert_relative(&[found.below(1.0)], &[-1e-20 / rest], 1e-14);
        }
    }
}
