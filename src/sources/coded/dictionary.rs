//! The codes of a column's categories, in a hash table with linear probing. The standard library's
//! map would take several times as long as the rest of a fit.

use crate::kernels::vectorized;

/// The most categories in a column.
pub const MOST: usize = u16::MAX as usize;
/// The table has at least this many slots for each category, so that a probe seldom takes two steps.
const SPARE: usize = 8;
/// The bits of a NaN, which no category has.
const VACANT: u64 = u64::MAX;

/// Whole numbers under this are looked up directly. The number itself stands for NaN there.
const SMALL: usize = 255;
/// The most values that are encoded at once.
pub const RUN: usize = 512;

pub struct Dictionary {
    /// The categories. The first has the code 1.
    pub values: Vec<f64>,
    slots: Vec<(u64, u16)>,
    /// The code of each small whole number that has been met, and else 0.
    small: [u16; SMALL + 1],
    /// Whether a new value becomes a category. Otherwise it is a missing value.
    open: bool,
}

impl Dictionary {
    pub fn open() -> Self {
        Self { open: true, ..Self::closed(&[]) }
    }

    pub fn closed(values: &[f64]) -> Self {
        let slots = vec![(VACANT, 0); (2 * SPARE * values.len()).next_power_of_two().max(16)];
        let small = [0; SMALL + 1];
        let mut dictionary = Self { values: values.to_vec(), slots, small, open: false };
        for (i, &value) in values.iter().enumerate() {
            let (key, at) = dictionary.find(value);
            dictionary.slots[at] = (key, i as u16 + 1);
        }
        dictionary
    }

    /// A value's key, and the slot that holds it or should hold it.
    #[inline(always)]
    fn find(&self, value: f64) -> (u64, usize) {
        // Adding zero turns −0 into 0. Small whole numbers differ in their leading bits alone.
        let (key, mask) = ((value + 0.0).to_bits(), self.slots.len() - 1);
        let hash = key.rotate_left(16).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut at = (hash >> (mask as u64).leading_zeros()) as usize;
        while (self.slots[at].0 != key) & (self.slots[at].0 != VACANT) {
            at = (at + 1) & mask;
        }
        (key, at)
    }

    /// Encodes a run without hashing, and says whether it held only known, small whole numbers or NaN.
    fn encode_small(&self, values: &[f64], codes: &mut [u16]) -> bool {
        /// The last bits of a whole number's sum with this are the number.
        const SHIFT: f64 = (1u64 << 52) as f64;
        let mut places = [0u8; RUN];
        vectorized(
            #[inline(always)]
            || {
                let mut all_small = true;
                for (&value, place) in values.iter().zip(&mut places) {
                    let sum = value + SHIFT;
                    let small = (sum - SHIFT == value) & (value >= 0.0) & (value < SMALL as f64);
                    *place = if small { sum.to_bits() as u8 } else { SMALL as u8 };
                    all_small &= small | value.is_nan();
                }
                codes
                    .iter_mut()
                    .zip(&places)
                    .for_each(|(code, &at)| *code = self.small[at as usize]);
                let known = |(&code, &at): (&u16, &u8)| (code != 0) | (at == SMALL as u8);
                all_small & codes.iter().zip(&places).fold(true, |all, pair| all & known(pair))
            },
        )
    }

    /// Writes the code of each value of a run, and says whether there were codes enough.
    pub fn encode(&mut self, values: &[f64], codes: &mut [u16]) -> bool {
        if self.encode_small(values, codes) {
            return true;
        }
        for (&value, code) in values.iter().zip(codes) {
            let (key, at) = self.find(value);
            *code = self.slots[at].1;
            if *code == 0 && self.open && !value.is_nan() {
                if self.values.len() == MOST {
                    return false;
                }
                self.values.push(value);
                *code = self.values.len() as u16;
                self.slots[at] = (key, *code);
                if SPARE * self.values.len() > self.slots.len() {
                    self.slots = Self::closed(&self.values).slots;
                }
            }
            if f64::from(value as u8) == value && (value as usize) < SMALL {
                self.small[value as usize] = *code;
            }
        }
        true
    }
}
