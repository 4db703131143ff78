//! How entries are filled, centred and scaled on their way into a block.

use std::ops::Range;

use super::simd::{Float, MOST_LANES, vectorized};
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
    /// The map `x ↦ ((x·unit − mean) − mean_low)·gain`, from those four values for each column.
    pub fn centring(cx: &Ctx, given: [&[f64]; 4]) -> Result<Self> {
        let len = given[0].len();
        let (padded, split) = (|| cx.zeroed(len + MOST_LANES), Split::new(len, 32, 1));
        let mut terms = [padded()?, padded()?, padded()?, padded()?];
        let fill = |part: Range<usize>, out: [&mut [T]; 4]| {
            let [unit, mean, mean_low, gain] = given.map(|term| &term[part.clone()]);
            let [units, shifts, gains, biases] = out;
            vectorized(
                #[inline(always)]
                || {
                    units.iter_mut().zip(unit).for_each(|(to, &unit)| *to = T::of(unit));
                    shifts.iter_mut().zip(mean).for_each(|(to, &mean)| *to = T::of(-mean));
                    gains.iter_mut().zip(gain).for_each(|(to, &gain)| *to = T::of(gain));
                    for ((to, gain), (&mean, low)) in
                        biases.iter_mut().zip(gain).zip(mean.iter().zip(mean_low))
                    {
                        *to = T::of(-low * gain + (-mean - T::of(-mean).wide()) * gain);
                    }
                },
            );
            Ok(())
        };
        let mut chunks = terms.each_mut().map(|term| term.chunks_mut(split.size));
        let mut next = || chunks.each_mut().map(|term| term.next().expect("a part of the term"));
        cx.each(split.parts().map(|part| (part, next())), |(part, out)| fill(part, out))?;
        Ok(Self { terms, missing_values: None })
    }

    /// `column(j)` gives `[unit, shift, gain, bias]`.
    #[cfg(test)]
    pub fn new(cx: &Ctx, len: usize, column: impl Fn(usize) -> [f64; 4]) -> Result<Self> {
        let term = |of: fn([f64; 4]) -> f64| Vec::from_iter((0..len).map(|j| of(column(j))));
        let terms = [term(|t| t[0]), term(|t| -t[1]), term(|_| 0.0), term(|t| t[2])];
        let mut affine = Self::centring(cx, terms.each_ref().map(Vec::as_slice))?;
        (0..len).for_each(|j| affine.terms[3][j] += T::of(column(j)[3]));
        Ok(affine)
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
