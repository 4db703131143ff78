//! `exp` and `tanh` without branches or calls, so that loops over them vectorise.
//!
//! `eˣ = 2ⁿ·eʳ` with `n` the integer nearest `x / ln 2`, and `eʳ − 1` by its Taylor series.

pub trait Elementary: Sized {
    /// `eˣ − 1` for `x ≤ 0`, to a few units in the last place.
    fn exp_m1_negative(self) -> Self;
    fn fast_tanh(self) -> Self;
}

macro_rules! elementary {
    ($type:ident, terms: $terms:literal [$($term:literal)*], floor: $floor:literal, ln2: $high:literal + $low:literal) => {
        impl Elementary for $type {
            #[inline(always)]
            fn exp_m1_negative(self) -> Self {
                const FRACTION_BITS: u32 = $type::MANTISSA_DIGITS - 1;
                // Adding this rounds to an integer, which is left in the low bits.
                const ROUNDER: $type = 1.5 * (1u64 << FRACTION_BITS) as $type;
                /// Below this, `eˣ` is lost next to 1. Stopping here keeps `2ⁿ` in range.
                const FLOOR: $type = $floor;
                const INVERSE_FACTORIALS: [$type; $terms + 1] = {
                    let (mut table, mut i) = ([1.0; $terms + 1], 1);
                    while i <= $terms {
                        table[i] = table[i - 1] / i as $type;
                        i += 1;
                    }
                    table
                };
                let x = if self < FLOOR { FLOOR } else { self };
                let rounded = x * std::$type::consts::LOG2_E + ROUNDER;
                let n = rounded - ROUNDER;
                let r = (x - n * $high) - n * $low;
                // Even and odd terms in two chains, which halves the wait for each result.
                let (square, [.., mut even, mut odd]) = (r * r, INVERSE_FACTORIALS);
                $(
                    even = even * square + INVERSE_FACTORIALS[$term];
                    odd = odd * square + INVERSE_FACTORIALS[$term + 1];
                )*
                let series = r + square * (even + r * odd);
                let exponent = rounded.to_bits() << FRACTION_BITS;
                let power = $type::from_bits(exponent.wrapping_add((1.0 as $type).to_bits()));
                power * series + (power - 1.0)
            }

            #[inline(always)]
            fn fast_tanh(self) -> Self {
                let t = (-2.0 * self.abs()).exp_m1_negative();
                (t / (t + 2.0)).copysign(self)
            }
        }
    };
}
elementary!(f32, terms: 7 [4 2], floor: -30.0, ln2: 0.693_359_4 + -2.121_944_4e-4);
elementary!(f64, terms: 13 [10 8 6 4 2], floor: -60.0, ln2: 0.693_147_180_369_123_8 + 1.908_214_929_270_587_7e-10);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::on_each_instruction_set;
    use crate::kernels::vectorized;

    #[test]
    fn agrees_with_the_standard_library() {
        for step in -3000..700 {
            let x = -1.01f64.powi(step);
            assert!((x.exp_m1_negative() / x.exp_m1() - 1.0).abs() < 1e-15, "{x}");
            assert!(((-x).fast_tanh() / (-x).tanh() - 1.0).abs() < 1e-15, "{x}");
            assert!((f64::from((x as f32).fast_tanh()) / x.tanh() - 1.0).abs() < 5e-7, "{x}");
        }
        assert!(f64::NAN.exp_m1_negative().is_nan());
    }

    #[test]
    fn loops_agree_with_the_standard_library_on_every_instruction_set() {
        let inputs: Vec<_> = (-300..100).map(|step| -1.07f32.powi(step)).collect();
        on_each_instruction_set(|_| {
            let mut found = vec![[0.0; 4]; inputs.len()];
            vectorized(
                #[inline(always)]
                || {
                    for (out, &x) in found.iter_mut().zip(&inputs) {
                        let (exp, tanh) = (x.exp_m1_negative().into(), x.fast_tanh().into());
                        *out =
                            [exp, tanh, f64::from(x).exp_m1_negative(), f64::from(x).fast_tanh()];
                    }
                },
            );
            for (found, x) in found.iter().zip(inputs.iter().map(|&x| f64::from(x))) {
                let (expected, tolerances) = ([x.exp_m1(), x.tanh()], [5e-7, 1e-15]);
                let close = |i: usize| (found[i] / expected[i % 2] - 1.0).abs() < tolerances[i / 2];
                assert!((0..4).all(close), "{x}: {found:?}");
            }
        });
    }

    #[test]
    fn zero_and_infinity_reach_their_limits() {
        assert_eq!([0.0, f64::NEG_INFINITY].map(f64::exp_m1_negative), [0.0, -1.0]);
        assert_eq!([0.0, f32::NEG_INFINITY].map(f32::exp_m1_negative), [0.0, -1.0]);
        assert_eq!([f64::NEG_INFINITY, 0.0, f64::MAX].map(f64::fast_tanh), [-1.0, 0.0, 1.0]);
        assert_eq!([f32::NEG_INFINITY, 0.0, f32::MAX].map(f32::fast_tanh), [-1.0, 0.0, 1.0]);
        assert!(f32::NAN.fast_tanh().is_nan());
    }
}
