//! The two 16-bit floats, as their bits. Float32 holds every value of both.

/// IEEE half precision. It has no branch, and makes no subnormal float32, so loops over it
/// vectorize.
#[inline(always)]
pub fn from_f16(bits: u16) -> f32 {
    const EXPONENT: u32 = 0x1f << 23;
    /// The difference between the two exponents' biases.
    const REBIAS: u32 = 112 << 23;
    let shifted = u32::from(bits & 0x7fff) << 13;
    let mask = |exponent: u32| 0u32.wrapping_sub(u32::from(shifted & EXPONENT == exponent));
    let normal = shifted + REBIAS + (mask(EXPONENT) & REBIAS);
    // A subnormal value is given the leading 1 that it lacks, which is then taken away.
    let size = f32::from_bits(normal + (mask(0) & 1 << 23)) - f32::from_bits(mask(0) & 113 << 23);
    f32::from_bits(size.to_bits() | u32::from(bits & 0x8000) << 16)
}

#[inline(always)]
pub fn from_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

/// The nearest value with this many significant `bits`, of which none is below `2^lowest`.
pub fn rounded(value: f64, bits: i32, lowest: i32) -> f64 {
    let exponent = ((value.to_bits() >> 52) & 0x7ff) as i32 - 1023;
    let step = 2f64.powi((exponent + 1 - bits).max(lowest));
    (value / step).round_ties_even() * step
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_has_the_value_of_its_fields() {
        for bits in 0..=u16::MAX {
            let (exponent, fraction) =
                (i32::from(bits >> 10 & 31), f64::from(bits & 1023) / 1024.0);
            let size = match exponent {
                0 => fraction * 2f64.powi(-14),
                31 => {
                    if fraction == 0.0 {
                        f64::INFINITY
                    } else {
                        f64::NAN
                    }
                }
                _ => (1.0 + fraction) * 2f64.powi(exponent - 15),
            };
            let (found, expected) =
                (f64::from(from_f16(bits)), if bits >> 15 == 1 { -size } else { size });
            assert!(found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan()));
            assert!(!found.is_finite() || rounded(found * (1.0 + 1e-4), 11, -24) == found);
        }
    }
}
