//! How far each row stands out in any direction (Stahel, 1981; Donoho, 1982).

use ndarray::{ArrayView2, Axis};

use super::univariate::{Univariate, of_columns, sample};
use crate::error::Result;
use crate::kernels::product;
use crate::memory::{tabulate, zeroed};
use crate::parallel::{Ctx, Split, steps};
use crate::random::Random;

/// Directions run through two rows: all pairs if there are at most the second number, and else the first.
const DIRECTIONS: (usize, usize) = (500, 3000);
/// The most rows that a direction's location and scale are taken from.
const SAMPLE: usize = 1000;
/// A sample's fraction of outliers may exceed the table's by this much: about four standard errors.
const SAMPLING_MARGIN: f64 = 0.06;
/// A standard deviation along a direction under this fraction of the columns' is rounding.
pub const FLAT: f64 = 1e-12;

/// Each row's largest distance from the others, in robust standard deviations along a direction.
pub fn outlyingness(
    cx: &Ctx,
    rows: ArrayView2<f64>,
    trusted: usize,
    random: &mut Random,
) -> Result<Vec<f64>> {
    let (all, columns) = rows.dim();
    let pairs: Vec<_> = match all * (all - 1) / 2 <= DIRECTIONS.1 {
        true => (0..all).flat_map(|i| (0..i).map(move |j| (i, j))).collect(),
        false => (0..DIRECTIONS.0).map(|_| (random.below(all), random.below(all))).collect(),
    };
    let some = sample(rows, SAMPLE, random)?;
    let size = some.nrows();
    let count = if size == all {
        trusted
    } else {
        ((trusted as f64 / all as f64 - SAMPLING_MARGIN) * size as f64) as usize
    };
    let estimate = Univariate::new(count.max(size / 2 + 1), size);
    let mut found = zeroed::<f64>(all)?;
    // With many columns, directions are formed a few at a time.
    for pairs in pairs.chunks(((1 << 20) / columns).max(32)) {
        let mut directions = tabulate((pairs.len(), columns), |(i, j)| {
            rows[[pairs[i].0, j]] - rows[[pairs[i].1, j]]
        })?;
        for mut direction in directions.outer_iter_mut() {
            direction /= direction.dot(&direction).sqrt().max(f64::MIN_POSITIVE);
        }
        let along = product(cx, directions.view(), some.t())?;
        let [centres, scales] =
            of_columns(cx, along.t().into(), |values| estimate.of(values).into())?;
        let factors = scales.mapv(|scale| scale.max(FLAT).recip());
        let raise = |along: ArrayView2<f64>, found: &mut [f64]| {
            for (line, (centre, factor)) in along.outer_iter().zip(centres.iter().zip(&factors)) {
                let line = line.to_slice().expect("row-major");
                found
                    .iter_mut()
                    .zip(line)
                    .for_each(|(found, x)| *found = found.max((x - centre).abs() * factor));
            }
        };
        if size == all {
            raise(along.view(), &mut found);
            continue;
        }
        let split = Split::new(all, directions.len(), 128);
        cx.each(split.parts().zip(found.chunks_mut(split.size)), |(part, found)| {
            for (block, found) in steps(part, 128).zip(found.chunks_mut(128)) {
                raise(
                    product(
                        &cx.serial(),
                        directions.view(),
                        rows.slice_axis(Axis(0), block.into()).t(),
                    )?
                    .view(),
                    found,
                );
                cx.check()?;
            }
            Ok(())
        })?;
    }
    Ok(found)
}
