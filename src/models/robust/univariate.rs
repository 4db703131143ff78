//! Robust location and scale of one variable, and the columns of a table in such units.

use ndarray::{Array1, Array2, ArrayView2};

use crate::error::Result;
use crate::kernels::MatrixView;
use crate::maps::chi_square::{below, quantile};
use crate::memory::{collect, zeroed};
use crate::parallel::{Ctx, Split};
use crate::random::Random;
use crate::sources::refuse_non_finite;

/// A Gaussian's standard deviation over its median absolute deviation.
const MAD_TO_DEVIATION: f64 = 1.482_602_218_505_602;
/// The fraction of Gaussian rows that reweighting keeps, and that lies within a cutoff.
pub const KEPT: f64 = 0.975;
/// The standard Gaussian's quantile at [`KEPT`].
pub const KEPT_DEVIATIONS: f64 = 1.959_963_984_540_054;
/// Ties in this fraction of the rows, and in this many more, cannot make a subset collapse.
const HARMLESS_TIES: (f64, usize) = (0.1, 4);
/// Ties beyond this many standard deviations from the median are outliers, such as a fill value.
const TIE_REACH: f64 = 2.0;
/// An entry is read as at most this many standard deviations out, so that sums of squares stay in range.
const FARTHEST: f64 = 1e60;

/// The factor that restores a Gaussian's covariance, from the covariance of its innermost `fraction`.
pub fn consistency(fraction: f64, columns: usize) -> f64 {
    if fraction < 1.0 { fraction / below(quantile(fraction, columns), columns + 2) } else { 1.0 }
}

/// The median of at least one value. The values are reordered.
pub fn median(values: &mut [f64]) -> f64 {
    let even = values.len().is_multiple_of(2);
    let (lower, &mut middle, _) = values.select_nth_unstable_by(values.len() / 2, f64::total_cmp);
    if even { 0.5 * lower.iter().copied().fold(f64::MIN, f64::max) + 0.5 * middle } else { middle }
}

/// The median, and the standard deviation that the median distance from it implies. The values are
/// replaced by those distances.
pub fn median_and_deviation(values: &mut [f64]) -> (f64, f64) {
    let centre = median(values);
    values.iter_mut().for_each(|value| *value = (*value - centre).abs());
    (centre, MAD_TO_DEVIATION * median(values))
}

/// `measure` of a copy of each column.
pub fn of_columns<const N: usize>(
    cx: &Ctx,
    entries: MatrixView,
    measure: impl Fn(&mut [f64]) -> [f64; N] + Sync,
) -> Result<[Array1<f64>; N]> {
    let mut found = collect(std::iter::repeat_n([0.0; N], entries.columns()))?;
    let split = Split::new(entries.columns(), 100 * entries.rows(), 1);
    cx.each(split.parts().zip(found.chunks_mut(split.size)), |(columns, found)| {
        let mut values = zeroed(entries.rows())?;
        for (j, found) in columns.zip(found) {
            entries.t().read_run(j, &mut values);
            *found = measure(&mut values);
            cx.check()?;
        }
        Ok(())
    })?;
    Ok(std::array::from_fn(|i| found.iter().map(|measures| measures[i]).collect()))
}

/// The value within `reach` of 0 that a sample repeats most often, unless it is too rare to matter.
fn commonest(values: &[f64], reach: f64, rounding: f64) -> Option<f64> {
    let (len, count) = (values.len(), values.len().min(400));
    let mut some: Vec<_> = (0..count).map(|i| values[i * len / count]).collect();
    some.sort_unstable_by(f64::total_cmp);
    let runs = some.chunk_by(|a, b| b - a <= rounding).filter(|run| run[0].abs() <= reach);
    runs.max_by_key(|run| run.len()).filter(|run| 16 * run.len() > some.len()).map(|run| run[0])
}

/// The median distance from `tied` of the values that differ from it, and how many do not differ. It is
/// capped at three times the lower quartile, since outliers may be most of those values.
fn untied_distance(values: &mut [f64], tied: f64, rounding: f64) -> (f64, usize) {
    values.iter_mut().for_each(|value| *value = (*value - tied).abs());
    let ties = values.iter().filter(|&&distance| distance <= rounding).count();
    let others = values.len() - ties;
    let mut at = |place| *values.select_nth_unstable_by(ties + place, f64::total_cmp).1;
    (if others == 0 { 0.0 } else { at(others / 2).min(3.0 * at(others / 4)) }, ties)
}

/// Each column's median, robust standard deviation and tie width. Entries must be finite.
///
/// Ties shrink the median absolute deviation, to 0 once they fill half of the rows. So the standard
/// deviation is at least the usual distance of the untied values, times twice the fraction of ties up
/// to 1. The tie width is that distance times the fraction of ties: about the spread that they would
/// have in a continuous column. On a rating scale it is near Sheppard's `step/√12`.
pub fn column_scales(cx: &Ctx, entries: MatrixView) -> Result<[Array1<f64>; 3]> {
    refuse_non_finite(cx, entries, |value| !value.is_finite())?;
    of_columns(cx, entries, |values| {
        let (rows, centre) = (values.len(), median(values));
        let rounding = 4.0 * entries.precision().epsilon() * centre.abs();
        values.iter_mut().for_each(|value| *value -= centre);
        let by_size = |a: &f64, b: &f64| a.abs().total_cmp(&b.abs());
        let (lower, &mut upper, _) = values.select_nth_unstable_by(rows / 2, by_size);
        let lower = lower.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
        let middle =
            if rows.is_multiple_of(2) { 0.5 * lower + 0.5 * upper.abs() } else { upper.abs() };
        let deviation = (MAD_TO_DEVIATION * middle).min(f64::MAX);
        let Some(tied) = commonest(values, TIE_REACH * deviation + rounding, rounding) else {
            return [centre, deviation, 0.0];
        };
        let (distance, ties) = untied_distance(values, tied, rounding);
        let fraction = ties.saturating_sub(HARMLESS_TIES.1.min(rows / 4)) as f64 / rows as f64;
        let excess = (fraction - HARMLESS_TIES.0).max(0.0) / (1.0 - HARMLESS_TIES.0);
        let distance = distance.min(f64::MAX);
        let untied = distance * (2.0 * ties as f64 / rows as f64).min(1.0);
        [
            centre,
            if deviation > rounding { deviation.max(untied) } else { untied },
            excess * distance,
        ]
    })
}

/// A copy of the entries, less `centres` and over `scales`.
pub fn standardized(
    cx: &Ctx,
    entries: MatrixView,
    [centres, scales]: [&Array1<f64>; 2],
) -> Result<Array2<f64>> {
    let mut rows = cx.zeros(entries.rows(), entries.columns())?;
    let [centres, scales] = [centres, scales].map(|all| all.as_slice().expect("a vector"));
    cx.each_row(rows.view_mut(), &|i, row| {
        entries.read_run(i, row);
        for (entry, (centre, scale)) in row.iter_mut().zip(centres.iter().zip(scales)) {
            *entry = ((*entry - centre) / scale).clamp(-FARTHEST, FARTHEST);
        }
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

    /// The location and the standard deviation. The values are sorted.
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
    // Integers in the order of `f64::total_cmp` are quicker to compare.
    let key =
        |value: &f64| value.to_bits() as i64 ^ ((value.to_bits() as i64 >> 63) as u64 >> 1) as i64;
    let mut order = collect(values.iter().map(key))?;
    let (lower, &mut limit, _) = order.select_nth_unstable(count - 1);
    let mut ties = count - lower.iter().filter(|&&key| key < limit).count();
    let (mut places, mut found) = (zeroed::<usize>(count + 1)?, 0);
    for (place, key) in values.iter().map(key).enumerate() {
        let tied = (key == limit) & (ties > 0);
        places[found] = place;
        found += usize::from((key < limit) | tied);
        ties -= usize::from(tied);
    }
    places.truncate(count);
    Ok(places)
}

/// The places below `len` that are `chosen`, rising.
pub fn places(len: usize, chosen: impl Fn(usize) -> bool) -> Result<Vec<usize>> {
    let mut all = collect(0..len)?;
    all.retain(|&place| chosen(place));
    Ok(all)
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
        assert_eq!(least(&[-1.0, 3.0, -2.0, 0.0, -0.5], 2).unwrap(), [0, 2]);
        assert_eq!(least(&[2.0, 1.0, 2.0, 0.0, 2.0], 3).unwrap(), [0, 1, 3]);
    }
}
