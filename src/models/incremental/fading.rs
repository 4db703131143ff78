//! Streams whose rows lose weight as they age.

use super::fields::Shared;
use super::options::IncrementalOptions;
use super::stream::{LEAST_WEIGHT, Stream, each_part, has_weight, stacked};
use crate::error::Result;
use crate::memory::collect;
use crate::moments::Moments;
use crate::parallel::Ctx;
use crate::real::{Precision, unit_for};
use crate::sources::{Dense, Source};

/// The most half-lives of rows that are added at once, so that no weight underflows.
const STEP_HALF_LIVES: f64 = 200.0;
/// Rows that age by this many half-lives at once have lost their weight to underflow.
const FORGOTTEN_HALF_LIVES: f64 = 900.0;
/// A column gets a new unit once its values have faded to this fraction of the old one.
const FADED: f64 = 1e-20;
/// The largest change of a unit, 2⁵⁰⁰, whose square is still in range.
const LARGEST_RATIO: f64 = f64::from_bits((1023 + 500) << 52);
/// A standard deviation under this fraction of its column's mean has faded to zero.
const VANISHED: f64 = 1e-100;

/// The factor by which column `j` must be rescaled to keep its squares in range, and whether its
/// standard deviation has vanished: beside its mean, or out of the range of `precision`.
fn renewal(moments: &Moments, j: usize, precision: Precision) -> (f64, bool) {
    let (unit, mean) = (moments.unit[j], moments.mean[j].abs());
    let spread = (moments.squares[j] / moments.weight).sqrt();
    let least = precision.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE);
    let vanished = moments.squares[j] > 0.0 && (spread < VANISHED * mean || spread / unit < least);
    let size = spread.max(mean);
    if size == 0.0 || size >= FADED {
        return (1.0, vanished);
    }
    let room = unit_for(0.0, Precision::Double) / unit;
    (unit_for(size, Precision::Double).min(room).min(LARGEST_RATIO), vanished)
}

impl Stream<'_> {
    /// The stream after `half_lives` have passed. If the newer rows have no weight, the older ones
    /// are all that there is, and keep enough weight to be read.
    fn aged(self, cx: &Ctx, half_lives: f64, newer_count: bool) -> Result<Self> {
        if self.rows() == 0 {
            return Ok(self);
        }
        let mut stream = self.settled(cx)?;
        let moments = &mut stream.moments;
        let mut decay = (-half_lives).exp2();
        if !newer_count {
            decay = decay.max(LEAST_WEIGHT / moments.weight).min(1.0);
        } else if half_lives > FORGOTTEN_HALF_LIVES {
            decay = 0.0;
            moments.mean.iter_mut().chain(&mut moments.mean_low).for_each(|term| *term = 0.0);
        }
        moments.weight *= decay;
        moments.pair_weight *= decay;
        moments.squares.iter_mut().for_each(|sum| *sum *= decay);
        let times = |matrix: &Shared, factor: f64| -> Result<Shared<'static>> {
            Ok((matrix.entries().to_array()? * factor).into())
        };
        match &stream.scatter {
            Some(scatter) => stream.scatter = Some(times(scatter, decay)?),
            None => stream.factor = vec![times(&stacked(cx, &stream.factor)?, decay.sqrt())?],
        }
        Ok(stream)
    }

    /// The stream in units that suit the rows that still count. Merging only ever makes a unit
    /// coarser, so a huge value that has faded would otherwise make later squares underflow.
    fn in_fresh_units(mut self) -> Result<Self> {
        if self.rows() == 0 {
            return Ok(self);
        }
        let moments = &mut self.moments;
        let mut gains = Vec::with_capacity(moments.columns());
        for j in 0..moments.columns() {
            let (ratio, vanished) = renewal(moments, j, self.precision);
            let gain = if vanished { 0.0 } else { ratio };
            moments.unit[j] *= ratio;
            moments.mean[j] *= ratio;
            moments.mean_low[j] *= if vanished { 0.0 } else { ratio };
            moments.squares[j] *= gain * gain;
            gains.push(gain);
        }
        if let Some(scatter) = self.scatter.as_ref().filter(|_| gains.iter().any(|&g| g != 1.0)) {
            let mut matrix = scatter.entries().to_array()?;
            matrix.indexed_iter_mut().for_each(|((i, j), sum)| *sum *= gains[i] * gains[j]);
            self.scatter = Some(matrix.into());
        }
        Ok(self)
    }

    /// The rows of both streams, of which those of `newer` came later.
    pub fn followed_by(self, cx: &Ctx, newer: Self, options: &IncrementalOptions) -> Result<Self> {
        let Some(halflife) = options.halflife else { return self.merged(cx, newer, options) };
        let half_lives = (newer.rows() + newer.skipped) as f64 / halflife;
        self.aged(cx, half_lives, newer.rows() > 0)?.merged(cx, newer, options)?.in_fresh_units()
    }

    /// Adds rows whose weights halve with every `halflife` of age.
    pub(super) fn with_newer(
        mut self,
        cx: &Ctx,
        batch: &dyn Source,
        halflife: f64,
        options: &IncrementalOptions,
    ) -> Result<Self> {
        each_part(cx, batch, (STEP_HALF_LIVES * halflife).ceil() as usize, |part| {
            let rows = part.entries.rows();
            let faded = |row: usize| {
                let given = part.weights.map_or(1.0, |weights| weights[row]);
                given * (-((rows - 1 - row) as f64) / halflife).exp2()
            };
            let weights = collect((0..rows).map(faded))?;
            self = std::mem::take(&mut self)
                .aged(cx, rows as f64 / halflife, has_weight(Some(&weights)))?
                .with_batch(cx, &Dense { weights: Some(&weights), ..part }, options)?
                .in_fresh_units()?;
            Ok(())
        })?;
        Ok(self)
    }
}
