//! The two floating-point types, and exact scaling by powers of two.

use ndarray::NdFloat;

/// Which floating-point type arithmetic or a result uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Precision {
    Single,
    #[default]
    Double,
}

impl Precision {
    /// The first value for `Single`, the second for `Double`.
    #[inline(always)]
    pub fn pick<V>(self, single: V, double: V) -> V {
        match self {
            Self::Single => single,
            Self::Double => double,
        }
    }

    /// Whether a positive value is within the normal range.
    #[inline]
    pub fn holds(self, value: f64) -> bool {
        self.pick((value as f32).is_normal(), value.is_normal())
    }

    /// The nearest value of this precision.
    #[inline(always)]
    pub fn round(self, value: f64) -> f64 {
        self.pick(f64::from(value as f32), value)
    }

    #[inline(always)]
    pub fn epsilon(self) -> f64 {
        self.pick(f64::from(f32::EPSILON), f64::EPSILON)
    }

    /// A variance up to this fraction of the uncentred mean square along its axis is null: storing the
    /// entries may have made it.
    #[inline]
    pub fn storage_ratio(self, rows: f64, columns: usize) -> f64 {
        (2.0 * self.epsilon() * (1.0 + (columns as f64 / rows).sqrt())).powi(2)
    }
}

/// A threshold that depends on the precision.
#[derive(Clone, Copy)]
pub struct ByPrecision {
    pub single: f64,
    pub double: f64,
}

impl ByPrecision {
    #[inline(always)]
    pub fn at(self, precision: Precision) -> f64 {
        precision.pick(self.single, self.double)
    }
}

/// `f32` or `f64`.
pub trait Real: NdFloat + bytemuck::Pod {
    const PRECISION: Precision;
    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
}

impl Real for f32 {
    const PRECISION: Precision = Precision::Single;
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        f64::from(self)
    }
}

impl Real for f64 {
    const PRECISION: Precision = Precision::Double;
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        self
    }
}

/// The power of two that brings `magnitude` near 1, kept within the normal range of `precision`.
/// Multiplying by it is exact, and keeps squares clear of overflow and underflow.
#[inline(always)]
pub fn unit_for(magnitude: f64, precision: Precision) -> f64 {
    let limit = precision.pick(126, 1022);
    let exponent = ((magnitude.to_bits() >> 52) & 0x7ff) as i64 - 1023;
    f64::from_bits(((1023 - exponent.clamp(-limit, limit)) as u64) << 52)
}

/// `a + b` as its rounded value and the part that rounding dropped.
#[inline(always)]
pub fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// The largest absolute value; 0 for none. NaN is passed over.
pub fn largest<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values.into_iter().fold(0.0, |top, value| if value.abs() > top { value.abs() } else { top })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_a_normal_power_of_two_that_brings_its_magnitude_near_one() {
        for magnitude in [1e-300, 0.75, 1.0, -3.0, 1e300] {
            let unit = unit_for(magnitude, Precision::Double);
            assert!((1.0..2.0).contains(&(magnitude * unit).abs()) && unit.to_bits() << 12 == 0);
        }
        for precision in [Precision::Single, Precision::Double] {
            assert!(
                [0.0, 5e-324, f64::MAX].iter().all(|&x| precision.holds(unit_for(x, precision)))
            );
        }
    }

    #[test]
    fn two_sum_keeps_what_rounding_drops_in_either_order() {
        assert_eq!([two_sum(1e20, 3.0), two_sum(3.0, 1e20)], [(1e20, 3.0); 2]);
    }

    #[test]
    fn the_largest_magnitude_passes_over_nan() {
        assert_eq!([largest(&[]), largest(&[1.0, -3.0, f64::NAN])], [0.0, 3.0]);
    }
}
