//! A seeded generator (SplitMix64). It is ours so that a seed means the same in every release.

use std::ops::Range;

pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Uniform in (0, 1).
    pub fn uniform(&mut self) -> f64 {
        ((self.bits() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    /// Uniform in (−1, 1): enough for a start vector, and cheaper than a normal deviate.
    pub fn signed(&mut self) -> f64 {
        2.0 * self.uniform() - 1.0
    }

    /// Uniform in `0..count`.
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.bits()) * count as u128) >> 64) as usize
    }

    /// Standard normal.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }
}

/// `count` of the indices below `len`, evenly spread, with a jitter so that periodic data is not met
/// in one phase.
pub fn spread(len: usize, count: usize) -> impl Iterator<Item = usize> {
    spread_part(len, count, 0..count)
}

/// Those indices of [`spread`] whose places among the `count` are in `part`.
pub fn spread_part(len: usize, count: usize, part: Range<usize>) -> impl Iterator<Item = usize> {
    let stride = len / count;
    part.map(move |i| i * stride + (i.wrapping_mul(0x9e37_79b9) >> 7) % stride)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_the_sequence_of_splitmix64() {
        let mut random = Random::new(0);
        let expected = [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f];
        assert_eq!([(); 3].map(|()| random.bits()), expected);
    }

    #[test]
    fn draws_have_the_mean_and_the_square_of_their_distribution() {
        let check = |draw: fn(&mut Random) -> f64, mean: f64, square: f64| {
            let mut random = Random::new(1);
            let draws = ndarray::Array1::from_shape_simple_fn(20_000, || draw(&mut random));
            assert!((draws.mean().unwrap() - mean).abs() < 0.03);
            assert!((draws.pow2().mean().unwrap() / square - 1.0).abs() < 0.04);
        };
        check(Random::signed, 0.0, 1.0 / 3.0);
        check(Random::normal, 0.0, 1.0);
        check(|random| random.below(3) as f64, 1.0, 5.0 / 3.0);
    }

    #[test]
    fn a_spread_takes_one_index_from_each_stretch_in_varying_phase() {
        let indices: Vec<_> = spread(403, 100).collect();
        assert!(indices.iter().map(|index| index / 4).eq(0..100));
        assert!((0..4).all(|phase| indices.iter().any(|index| index % 4 == phase)));
    }
}
