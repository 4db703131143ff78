//! The sign rule, and the rule for which components are null.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::Prepared;
use crate::error::Result;
use crate::kernels::{Floats, vectorized, with_floats};
use crate::parallel::{Ctx, Split};
use crate::real::{ByPrecision, Precision, Real, largest};

/// Entries within this fraction of the largest are tied, so that rounding does not decide a sign.
const TIED: ByPrecision = ByPrecision { single: 1e-4, double: 1e-6 };
/// The square of the fraction of the largest singular value that the guarantee allows any other to be off.
const NULL_FRACTION: ByPrecision = ByPrecision { single: 1e-12, double: 1e-26 };
/// An entry under this may be removed: that changes the overlap of two such axes by its square.
const SLIGHT: ByPrecision = ByPrecision { single: 1e-4, double: 1e-7 };
/// Removing less than this changes no overlap by more than a hundredth of the guarantee.
const HARMLESS: ByPrecision = ByPrecision { single: 1e-7, double: 1e-13 };

/// Entries at least this fraction of the largest are tied with it.
pub fn tie(precision: Precision) -> f64 {
    1.0 - TIED.at(precision)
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

/// Negates the rows that `flips` marks.
pub fn negate<T: Real>(cx: &Ctx, mut rows: ArrayViewMut2<T>, flips: &[bool]) -> Result<()> {
    let size = Split::new(rows.nrows(), 4 * rows.ncols(), 1).size;
    cx.each(
        rows.axis_chunks_iter_mut(Axis(0), size).zip(flips.chunks(size)),
        |(mut part, flips)| {
            for (mut row, _) in part.outer_iter_mut().zip(flips).filter(|(_, flip)| **flip) {
                row.mapv_inplace(|value| T::zero() - value);
            }
            Ok(())
        },
    )
}

/// Applies the sign rule to each row.
pub fn fix_signs<T: Real>(
    cx: &Ctx,
    mut rows: ArrayViewMut2<T>,
    precision: Precision,
) -> Result<()> {
    let size = Split::new(rows.nrows(), 8 * rows.ncols(), 1).size;
    cx.each(rows.axis_chunks_iter_mut(Axis(0), size), |mut part| {
        let flips = flips(part.view(), precision);
        negate(&Ctx::default(), part.view_mut(), &flips)
    })
}

/// A squared singular value up to this fraction of the largest is null.
pub fn null_ratio(precision: Precision) -> f64 {
    NULL_FRACTION.at(precision)
}

/// For each column of `Z`, the sum of squares that storing it in `stored(j)` can have made.
pub fn rounding_levels(data: &Prepared, stored: impl Fn(usize) -> Precision) -> Vec<f64> {
    let [single, double] =
        [Precision::Single, Precision::Double].map(|stored| data.moments.rounding_fraction(stored));
    let level = |(j, inverse_scale): (usize, &f64)| {
        stored(j).pick(single, double)
            * data.moments.uncentred_squares(j)
            * inverse_scale
            * inverse_scale
    };
    data.standardizer.inverse_scale.iter().enumerate().map(level).collect()
}

/// Which components cannot be told from the solver's rounding, or from the columns' `levels`.
pub fn null_components(
    (values, axes): (&[f64], &Floats),
    precision: Precision,
    levels: &[f64],
) -> Vec<bool> {
    let most = largest(levels);
    let along = |i: usize| with_floats!(axes, axes => axes.row(i).iter().zip(levels).map(|(v, level)| v.wide().powi(2) * level).sum::<f64>());
    let is_null = |(i, &value): (usize, &f64)| {
        value <= null_ratio(precision) * values[0] || (value <= most && value <= along(i))
    };
    values.iter().enumerate().map(is_null).collect()
}

/// Removes what rounding has left of constant columns in the axes. A fill value would magnify it.
pub fn clear_constant<T: Real>(data: &Prepared, mut axes: ArrayViewMut2<T>) {
    let (slight, harmless) = (SLIGHT.at(data.precision), HARMLESS.at(data.precision));
    let constant: Vec<_> =
        (0..axes.ncols()).filter(|&j| data.standardizer.inverse_scale[j] == 0.0).collect();
    let is_clear = |&i: &usize| constant.iter().all(|&j| axes[[i, j]].wide().abs() < slight);
    let (clear, along_constant): (Vec<_>, Vec<_>) = (0..axes.nrows()).partition(is_clear);
    for i in clear {
        let take = |&j: &usize| std::mem::replace(&mut axes[[i, j]], T::zero()).wide();
        let removed: Vec<_> = constant.iter().map(take).collect();
        if removed.iter().map(|x| x * x).sum::<f64>() < harmless * harmless {
            continue;
        }
        // The null axes that lie along those columns must rotate with the axis that is changed.
        for &null in &along_constant {
            let (axis, mut other) = axes.multi_slice_mut((s![i, ..], s![null, ..]));
            let lost = constant.iter().zip(&removed).map(|(&j, x)| other[j].wide() * x).sum();
            other.scaled_add(T::of(lost), &axis);
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;
    use crate::kernels::testing::*;
    use crate::spectrum::testing::{fit, prepared};
    use crate::spectrum::{Count, Request};

    #[test]
    fn the_largest_entry_decides_wherever_it_lies() {
        on_each_instruction_set(|_| {
            for place in [0, 15, 16, 63, 64, 127, 130] {
                let mut vector = uniform::<f32>((1, 131), 0).row(0).to_vec();
                vector[place] = -2.0;
                assert_eq!(deciding_entry(&vector, Precision::Single), place);
            }
        });
    }

    #[test]
    fn the_first_of_tied_entries_decides() {
        for (precision, tied, apart) in
            [(Precision::Single, 9e-5, 2e-4), (Precision::Double, 9e-7, 2e-6)]
        {
            let mut rows = array![[tied - 1.0, 1.0], [apart - 1.0, 1.0], [0.0, -1.0], [0.0, 0.0]];
            fix_signs(&Ctx::default(), rows.view_mut(), precision).unwrap();
            assert_eq!(
                rows,
                array![[1.0 - tied, -1.0], [apart - 1.0, 1.0], [0.0, 1.0], [0.0, 0.0]]
            );
            assert!(f64::is_sign_positive(rows[[2, 0]]));
        }
    }

    #[test]
    fn a_value_is_null_under_the_solvers_rounding_or_that_of_its_own_columns() {
        let axes = Floats::from(Array2::<f64>::eye(5));
        let (values, levels) = ([1.0, 1e-9, 1e-10, 2e-26, 1e-26], [0.0, 2e-9, 0.0, 0.0, 0.0]);
        let null = |precision| null_components((&values, &axes), precision, &levels);
        assert_eq!(null(Precision::Double), [false, true, false, false, true]);
        assert_eq!(null(Precision::Single), [false, true, false, true, true]);
    }

    #[test]
    fn the_rounding_of_a_distant_table_is_not_a_component() {
        let table = with_singular_values((50, 4), &[1.0, 0.5]) + 1e8;
        let found = fit(&table, Request::centred(Count::All)).0;
        assert!(found.values[3] > null_ratio(Precision::Double) * found.values[0]);
        assert_eq!(found.null, [false, false, true, true]);
    }

    #[test]
    fn a_constant_column_leaves_the_axes_and_they_stay_orthogonal() {
        let data = prepared(&array![[1.0, 7.0], [2.0, 7.0], [4.0, 7.0]]);
        let mut axes = array![[1.0, 1e-8], [-1e-8, 1.0]];
        clear_constant(&data, axes.view_mut());
        assert_eq!(axes, Array2::<f64>::eye(2));
    }
}
