//! Robust location and scale of one variable, and the columns of a table in such units.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::error::Result;
use crate::kernels::MatrixView;
use crate::maps::chi_square::{below, quantile};
use crate::memory::{collect, zeroed};
use crate::parallel::{Ctx, Split};
use crate::random::Random;
use crate::sources::refuse_non_finite;

/// A Gaussian's deviation over its median absolute deviation.
pub const MAD_TO_DEVIATION: f64 = 1.482_602_218_505_602;
/// The share of Gaussian rows that reweighting keeps, and that lies within a cutoff.
pub const KEPT: f64 = 0.975;
/// An entry is read as at most this many deviations out, so that sums of squares stay in range.
pub const FARTHEST: f64 = 1e60;

/// The factor that restores a Gaussian's covariance, from that of its innermost `share`.
pub fn consistency(share: f64, columns: usize) -> f64 {
    if share < 1.0 { share / below(quantile(share, columns), columns + 2) } else { 1.0 }
}

/// It reorders the values, of which there must be some.
pub fn median(values: &mut [f64]) -> f64 {
    let even = values.len().is_multiple_of(2);
    let (lower, &mut middle, _) = values.select_nth_unstable_by(values.len() / 2, f64::total_cmp);
    if even { 0.5 * lower.iter().copied().fold(f64::MIN, f64::max) + 0.5 * middle } else { middle }
}

/// The median, and the deviation that the median distance from it implies. The values become those distances.
pub fn median_and_deviation(values: &mut [f64]) -> (f64, f64) {
    let centre = median(values);
    values.iter_mut().for_each(|value| *value = (*value - centre).abs());
    (centre, MAD_TO_DEVIATION * median(values))
}

/// `measure` of a copy of each column.
pub fn of_columns(
    cx: &Ctx,
    entries: MatrixView,
    measure: impl Fn(&mut [f64]) -> (f64, f64) + Sync,
) -> Result<[Array1<f64>; 2]> {
    let (mut found, split) = (
        collect(std::iter::repeat_n((0.0, 0.0), entries.columns()))?,
        Split::new(entries.columns(), 100 * entries.rows(), 1),
    );
    cx.each(split.parts().zip(found.chunks_mut(split.size)), |(columns, found)| {
        let mut values = zeroed(entries.rows())?;
        for (j, found) in columns.zip(found) {
            entries.t().read_run(j, &mut values);
            *found = measure(&mut values);
            cx.check()?;
        }
        Ok(())
    })?;
    Ok([found.iter().map(|pair| pair.0).collect(), found.iter().map(|pair| pair.1).collect()])
}

/// Each column's median and robust deviation, which is 0 where it is rounding. With `lenient`, a column
/// that is mostly constant gets the median of its other distances. Entries must be finite.
pub fn column_scales(cx: &Ctx, entries: MatrixView, lenient: bool) -> Result<[Array1<f64>; 2]> {
    refuse_non_finite(cx, entries, |value| !value.is_finite())?;
    of_columns(cx, entries, |values| {
        let (centre, deviation) = median_and_deviation(values);
        let rounding = 4.0 * entries.precision().epsilon() * centre.abs();
        if deviation > rounding {
            return (centre, deviation.min(f64::MAX));
        }
        values.sort_unstable_by(f64::total_cmp);
        let others = &values[values.partition_point(|&distance| distance <= rounding)..];
        (
            centre,
            others
                .get(others.len() / 2)
                .filter(|_| lenient)
                .map_or(0.0, |distance| distance.min(f64::MAX)),
        )
    })
}

/// A copy in these units.
pub fn standardized(
    cx: &Ctx,
    entries: MatrixView,
    [centres, scales]: [&Array1<f64>; 2],
) -> Result<Array2<f64>> {
    let (mut rows, split) =
        (entries.to_array()?, Split::new(entries.rows(), 16 * entries.columns(), 1));
    cx.each(rows.axis_chunks_iter_mut(Axis(0), split.size), |part| {
        ndarray::Zip::from(part).and_broadcast(centres).and_broadcast(scales).for_each(
            |entry, centre, scale| {
                *entry = ((*entry - centre) / scale).clamp(-FARTHEST, FARTHEST);
            },
        );
        cx.check()
    })?;
    Ok(rows)
}

/// The mean and the variance of the `count` values that lie tightest together. It sorts the values.
pub fn tightest(values: &mut [f64], count: usize) -> (f64, f64) {
    values.sort_unstable_by(f64::total_cmp);
    // Every run of half the values holds the middle one, so sums grow outward from it and never cancel.
    let (spare, pivot) = (values.len() - count, values[values.len() / 2]);
    debug_assert!(spare < count);
    let add = |(sum, squares): (f64, f64), value: &f64| {
        (sum + (value - pivot), squares + (value - pivot).powi(2))
    };
    let mut fronts = vec![values[spare..count].iter().fold((0.0, 0.0), add); spare + 1];
    for start in (0..spare).rev() {
        fronts[start] = add(fronts[start + 1], &values[start]);
    }
    let (mut back, mut best) = ((0.0, 0.0), (pivot, f64::INFINITY));
    for (start, front) in fronts.into_iter().enumerate() {
        let mean = (front.0 + back.0) / count as f64;
        let variance = ((front.1 + back.1) / count as f64 - mean * mean).max(0.0);
        best = if variance < best.1 { (pivot + mean, variance) } else { best };
        back = values.get(start + count).map_or(back, |value| add(back, value));
    }
    best
}

/// The reweighted minimum covariance determinant of one variable.
pub struct Univariate {
    count: usize,
    /// The squared reach of reweighting, in raw variances, and the factor for the variance within it.
    reach: f64,
    factor: f64,
}

impl Univariate {
    /// On the tightest `count` of `len` values, which must be over half.
    pub fn new(count: usize, len: usize) -> Self {
        let reach = quantile(KEPT, 1) * consistency(count as f64 / len as f64, 1);
        Self { count, reach, factor: consistency(KEPT, 1) }
    }

    /// The location and the deviation.
    pub fn of(&self, values: &mut [f64]) -> (f64, f64) {
        let (centre, variance) = tightest(values, self.count);
        let near = values
            .iter()
            .map(|value| value - centre)
            .filter(|step| step * step <= self.reach * variance);
        let (count, sum, squares) = near.fold((0.0f64, 0.0, 0.0), |(n, sum, squares), step| {
            (n + 1.0, sum + step, squares + step * step)
        });
        let variance = (squares - sum * sum / count.max(1.0)) / f64::max(count - 1.0, 1.0);
        (centre + sum / count.max(1.0), (self.factor * variance.max(0.0)).sqrt())
    }
}

/// The places of the `count` least values, rising.
pub fn least(values: &[f64], count: usize) -> Result<Vec<usize>> {
    let mut order = collect(values.iter().copied())?;
    let (lower, &mut limit, _) = order.select_nth_unstable_by(count - 1, f64::total_cmp);
    let mut ties = count - lower.iter().filter(|value| value.total_cmp(&limit).is_lt()).count();
    let (mut places, mut found) = (zeroed::<usize>(count + 1)?, 0);
    for (place, value) in values.iter().enumerate() {
        let tied = value.total_cmp(&limit).is_eq() & (ties > 0);
        places[found] = place;
        found += usize::from(value.total_cmp(&limit).is_lt() | tied);
        ties -= usize::from(tied);
    }
    places.truncate(count);
    Ok(places)
}

/// Up to `count` random rows.
pub fn sample(rows: ArrayView2<f64>, count: usize, random: &mut Random) -> Result<Array2<f64>> {
    let keys = collect((0..rows.nrows()).map(|_| random.uniform()))?;
    crate::memory::select(rows, &least(&keys, count.min(rows.nrows()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_run_is_found_beside_huge_values() {
        let mut values = [1e30, 3.0, -1e30, 1.0, 2.0, 9.0, 4.0];
        assert_eq!(tightest(&mut values, 4), (2.5, 1.25));
    }

    #[test]
    fn ties_go_to_the_earlier_place() {
        assert_eq!(least(&[2.0, 1.0, 2.0, 0.0, 2.0], 3).unwrap(), [0, 1, 3]);
    }
}
