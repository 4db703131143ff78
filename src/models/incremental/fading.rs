//! Streams whose rows lose weight as they age.

use ndarray::Array2;

use super::{Options, STEP_ENTRIES, Shared, Stream, stacked};
use crate::error::Result;
use crate::kernels::Floats;
use crate::memory::collect;
use crate::moments::Moments;
use crate::parallel::{Ctx, steps};
use crate::sources::{Dense, Detail, Source, each_dense, refuse_non_finite};

impl<M: Shared> Stream<M> {
    /// The same stream after `rows` newer rows have come.
    fn aged(self, cx: &Ctx, rows: usize, options: Options) -> Result<Self> {
        let Some(halflife) = options.halflife else { return Ok(self) };
        let (mut stream, decay) = (self.settled(cx)?, (-(rows as f64) / halflife).exp2());
        let times = |matrix: &M, factor: f64| -> Result<M> {
            let scaled: Array2<f64> = matrix.entries().to_array()? * factor;
            Ok(Floats::from(scaled).into())
        };
        stream.moments.weight *= decay;
        stream.moments.pair_weight *= decay;
        stream.moments.squares.iter_mut().for_each(|sum| *sum *= decay);
        match &stream.scatter {
            Some(scatter) => stream.scatter = Some(times(scatter, decay)?),
            None => stream.factor = vec![times(&stacked(cx, &stream.factor)?, decay.sqrt())?],
        }
        Ok(stream)
    }

    /// The rows of both, of which those of `newer` came later.
    pub fn followed_by(self, cx: &Ctx, newer: Self, options: Options) -> Result<Self> {
        self.aged(cx, newer.rows(), options)?.merged(cx, newer, options)
    }

    /// `stream` with a batch that has rows.
    pub(super) fn with_newer(
        mut stream: Option<Self>,
        cx: &Ctx,
        batch: &dyn Source,
        options: Options,
    ) -> Result<Self> {
        let (columns, halflife) = (batch.shape().1, options.halflife.unwrap_or(f64::INFINITY));
        each_dense(cx, batch, |_, entries| {
            // A row of no weight is not read otherwise.
            refuse_non_finite(cx, entries, |value| !value.is_finite())?;
            for part in steps(0..entries.rows(), (STEP_ENTRIES / columns).max(16)) {
                let weights =
                    collect((0..part.len()).rev().map(|age| (-(age as f64) / halflife).exp2()))?;
                let rows =
                    Dense { weights: Some(&weights), ..entries.row_range(part.clone()).into() };
                let older =
                    stream.take().map(|older| older.aged(cx, part.len(), options)).transpose()?;
                let full = older.as_ref().is_some_and(|older| older.scatter.is_some());
                stream = Some(
                    if full || (part.len() >= columns && options.has_room(columns, columns)) {
                        let moments =
                            Moments { rows: part.len(), ..rows.moments(cx, Detail::FULL)? };
                        match older {
                            Some(older) => {
                                let moments = older.full_moments(cx)?.merge(cx, moments)?;
                                older.with_full(cx, moments)?
                            }
                            None => Self::new(moments.without_scatter(), batch.precision())
                                .with_full(cx, moments)?,
                        }
                    } else {
                        Self::with_longer_factor(older, cx, &rows, options)?
                    },
                );
            }
            Ok(())
        })?;
        Ok(stream.expect("there are rows"))
    }
}
