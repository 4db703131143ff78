//! How entries are filled, centred and scaled on their way into a block.

use super::simd::{Float, MOST_LANES};
use crate::error::Result;
use crate::memory::zeroed;

/// The map `x ↦ (x·unit + shift)·gain + bias`, one per column.
///
/// `unit` is a power of two and `shift` is a value of the data times `−unit`, so the first step
/// loses nothing however large the mean. `bias` removes the rest of the mean. The four terms have
/// one length, which loads rely on.
pub struct Affine<T> {
    pub(crate) terms: [Vec<T>; 4],
    /// Markers and fills, of that length too. Before the map, a NaN or a marker becomes the fill.
    pub(crate) missing_values: Option<[Vec<T>; 2]>,
}

impl<T: Float> Affine<T> {
    /// `column(j)` gives `[unit, shift, gain, bias]`.
    pub fn new(len: usize, column: impl Fn(usize) -> [f64; 4]) -> Result<Self> {
        let padded = len + MOST_LANES;
        let mut terms = [zeroed(padded)?, zeroed(padded)?, zeroed(padded)?, zeroed(padded)?];
        for j in 0..len {
            let [unit, shift, gain, bias] = column(j);
            let bias = bias + (shift - T::of(shift).wide()) * gain;
            for (term, value) in terms.iter_mut().zip([unit, shift, gain, bias]) {
                term[j] = T::of(value);
            }
        }
        Ok(Self { terms, missing_values: None })
    }

    pub fn filling(self, markers: &[f64], fills: &[f64]) -> Self {
        let padded = |values: &[f64]| {
            let mut narrow: Vec<_> = values.iter().map(|&value| T::of(value)).collect();
            narrow.resize(self.terms[0].len(), T::zero());
            narrow
        };
        Self { missing_values: Some([padded(markers), padded(fills)]), ..self }
    }
}
