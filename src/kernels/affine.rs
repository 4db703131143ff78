//! How entries are filled, centred and scaled on their way into a block.

use super::simd::{Float, MOST_LANES};
use crate::error::Result;
use crate::parallel::{Ctx, Split};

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
    pub fn new(cx: &Ctx, len: usize, column: impl Fn(usize) -> [f64; 4] + Sync) -> Result<Self> {
        let (padded, split) = (|| cx.zeroed(len + MOST_LANES), Split::new(len, 64, 1));
        let mut terms = [padded()?, padded()?, padded()?, padded()?];
        let mut chunks = terms.each_mut().map(|term| term.chunks_mut(split.size));
        let mut next = || chunks.each_mut().map(|term| term.next().expect("a part of the term"));
        cx.each(split.parts().map(|part| (part, next())), |(part, out)| {
            for at in 0..part.len() {
                let [unit, shift, gain, bias] = column(part.start + at);
                let bias = bias + (shift - T::of(shift).wide()) * gain;
                (out[0][at], out[1][at]) = (T::of(unit), T::of(shift));
                (out[2][at], out[3][at]) = (T::of(gain), T::of(bias));
            }
            Ok(())
        })?;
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
