//! The codes of a column's categories, in a hash table with linear probing. The standard library's
//! map would take several times as long as the rest of a fit.

/// The most categories in a column.
pub const MOST: usize = u16::MAX as usize;
/// The table has at least this many slots for each category, so that a probe seldom takes two steps.
const SPARE: usize = 8;
/// The bits of a NaN, which no category has.
const VACANT: u64 = u64::MAX;

const RECENT: usize = 32;

/// A whole number's remainder by [`RECENT`], from the last bits of its sum with 2⁵².
fn remainder(value: f64) -> usize {
    (value + (1u64 << 52) as f64).to_bits() as usize % RECENT
}

pub struct Dictionary {
    /// The categories. The first has the code 1.
    pub values: Vec<f64>,
    slots: Vec<(u64, u16)>,
    /// The latest category that had each remainder, and its code. This finds small whole numbers.
    recent: [(f64, u16); RECENT],
    /// Whether a new value becomes a category. Otherwise it is a missing value.
    open: bool,
}

impl Dictionary {
    pub fn open() -> Self {
        Self { open: true, ..Self::closed(&[]) }
    }

    pub fn closed(values: &[f64]) -> Self {
        let slots = vec![(VACANT, 0); (2 * SPARE * values.len()).next_power_of_two().max(16)];
        let recent = [(f64::NAN, 0); RECENT];
        let mut dictionary = Self { values: values.to_vec(), slots, recent, open: false };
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

    /// Writes each value's code, and says whether there were codes enough.
    pub fn encode(&mut self, values: &[f64], codes: &mut [u16]) -> bool {
        let mut all_recent = true;
        for (&value, code) in values.iter().zip(&mut *codes) {
            let (known, own) = self.recent[remainder(value)];
            *code = own * u16::from(known == value);
            all_recent &= (known == value) | value.is_nan();
        }
        if all_recent {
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
            if !value.is_nan() {
                self.recent[remainder(value)] = (value, *code);
            }
        }
        true
    }
}
