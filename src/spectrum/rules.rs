//! The sign rule, and the rule for which components are null.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::Prepared;
use crate::error::Result;
use crate::linalg::vectorized;
use crate::parallel::{Ctx, Split};
use crate::real::{Precision, Real};

/// Entries at least this share of the largest are tied with it.
pub fn tie(precision: Precision) -> f64 {
    1.0 - precision.pick(1e-4, 1e-6)
}

/// The first entry that is tied with the largest in magnitude.
pub fn deciding_entry<T: Real>(vector: &[T], precision: Precision) -> usize {
    let top = vectorized(
        #[inline(always)]
        || {
            let larger = |a: T, b: T| if b.abs() > a { b.abs() } else { a };
            let ((groups, rest), mut tops) = (vector.as_chunks::<16>(), [T::zero(); 16]);
            for group in groups {
                for lane in 0..16 {
                    tops[lane] = larger(tops[lane], group[lane]);
                }
            }
            tops.iter().chain(rest).fold(T::zero(), |top, &value| larger(top, value))
        },
    );
    let tied = top * T::of(tie(precision));
    let reaches = |value: &T| value.abs() >= tied;
    let group =
        vector.chunks(64).position(|group| group.iter().fold(false, |any, x| any | reaches(x)));
    group.map_or(0, |group| {
        64 * group + vector[64 * group..].iter().position(reaches).expect("one does")
    })
}

/// Which rows must be negated to make the deciding entry positive.
pub fn flips<T: Real>(rows: ArrayView2<T>, precision: Precision) -> Vec<bool> {
    let rows = rows.as_standard_layout();
    let flip = |row: &[T]| row.get(deciding_entry(row, precision)).is_some_and(|&x| x < T::zero());
    rows.outer_iter().map(|row| flip(row.to_slice().expect("row-major"))).collect()
}

pub fn fix_signs<T: Real>(
    cx: &Ctx,
    mut rows: ArrayViewMut2<T>,
    precision: Precision,
) -> Result<()> {
    let size = Split::new(rows.nrows(), 8 * rows.ncols(), 1).size;
    cx.each(rows.axis_chunks_iter_mut(Axis(0), size), |mut part| {
        let flips = flips(part.view(), precision);
        for (mut row, _) in part.outer_iter_mut().zip(flips).filter(|(_, flip)| *flip) {
            row.mapv_inplace(|value| T::zero() - value);
        }
        Ok(())
    })
}

/// A squared singular value up to this share of the largest is null.
pub fn null_share(precision: Precision) -> f64 {
    precision.pick(1e-12, 1e-26)
}

/// A variance up to this share of the uncentred mean square along its axis is null: storing the
/// cells may have made it.
pub fn storage_share(precision: Precision, rows: f64, columns: usize) -> f64 {
    (2.0 * precision.epsilon() * (1.0 + (columns as f64 / rows).sqrt())).powi(2)
}

pub fn null_components<T: Real>(data: &Prepared, values: &[f64], axes: ArrayView2<T>) -> Vec<bool> {
    let (moments, gain) = (&data.moments, &data.frame.gain);
    let mean_square = |j: usize| {
        (moments.squares[j] / moments.weight + moments.mean[j].powi(2)) * gain[j] * gain[j]
    };
    let rows = moments.weight.max(moments.rows as f64);
    let share = storage_share(data.precision, rows, moments.columns()) * data.divisor;
    let most = (0..moments.columns()).map(mean_square).fold(0.0, f64::max);
    let is_null = |(&value, axis): (&f64, ndarray::ArrayView1<T>)| {
        let along =
            || axis.iter().enumerate().map(|(j, v)| v.wide().powi(2) * mean_square(j)).sum::<f64>();
        value <= null_share(data.precision) * values[0]
            || (value <= share * most && value <= share * along())
    };
    values.iter().zip(axes.outer_iter()).map(is_null).collect()
}
