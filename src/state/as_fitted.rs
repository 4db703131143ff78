//! The one rule for whether a public value is still as it was fitted.
//!
//! Some public attributes have a private twin that is more precise, or has a wider range. A twin
//! applies exactly where the public value is still what the fit wrote from that twin. A user's edit
//! therefore always changes the results, and an attribute that was left alone loses no digit.

use crate::error::Result;
use crate::kernels::{MatrixView, axpy, vectorized};
use crate::memory::zeroed;
use crate::random::Random;
use crate::real::Precision;

/// A public mean as two float64 terms. An entry that is as fitted gets the terms of its twin, and
/// an edited entry gets its own value and 0.
pub fn mean(
    mut public: Vec<f64>,
    [high, low]: [&[f64]; 2],
    fitted: Precision,
) -> Result<[Vec<f64>; 2]> {
    let mut rest = zeroed(public.len())?;
    if high.len() == public.len() && low.len() == public.len() {
        vectorized(
            #[inline(always)]
            || {
                for ((public, rest), (&high, &low)) in
                    public.iter_mut().zip(&mut rest).zip(high.iter().zip(low))
                {
                    [*public, *rest] = mean_entry(*public, [high, low], fitted);
                }
            },
        );
    }
    Ok([public, rest])
}

/// One entry of [`mean`].
#[inline(always)]
pub fn mean_entry(public: f64, [high, low]: [f64; 2], fitted: Precision) -> [f64; 2] {
    let same = fitted.round(high) == public;
    // The twin of a float64 batch is the public array, so an edit can outdate the low term.
    [if same { high } else { public }, if same & (high + low == high) { low } else { 0.0 }]
}

/// Whether a public variance is the square of this standard deviation.
#[inline(always)]
pub fn is_square_of(variance: f64, deviation: f64, fitted: Precision) -> bool {
    let square = fitted.round(deviation * deviation);
    (square == variance)
        | ((square - variance).abs() < 4.0 * fitted.epsilon() * square.min(variance))
}

/// Whether each public variance is the square of the standard deviation in the same place.
pub fn are_squares_of(variances: &[f64], deviations: &[f64], fitted: Precision) -> bool {
    let pairs = variances.iter().zip(deviations);
    variances.len() == deviations.len()
        && vectorized(
            #[inline(always)]
            || pairs.fold(true, |all, (&square, &root)| all & is_square_of(square, root, fitted)),
        )
}

/// Which of `count` fitted values the public value at `at` is. A user may have reordered or dropped
/// components, so the same place is tried first, and then every other.
pub fn place(at: usize, count: usize, same: impl Fn(usize) -> bool) -> Option<usize> {
    (at < count).then_some(at).into_iter().chain(0..count).find(|&place| same(place))
}

/// Which of the fitted vectors, with these [`signatures`], has this signature or its negative.
pub fn place_by_signature(at: usize, signature: f64, fitted: &[f64]) -> Option<usize> {
    place(at, fitted.len(), |i| fitted[i].abs() == signature.abs())
}

/// A number for each column of a matrix. Any edit of a column changes its number, and negating the
/// column negates it. The numbers have the same bits on every machine.
pub fn signatures(matrix: MatrixView) -> Result<Vec<f64>> {
    let (mut sums, mut row) = (zeroed::<f64>(matrix.columns())?, zeroed(matrix.columns())?);
    let mut random = Random::new(0);
    for i in 0..matrix.rows() {
        axpy(&mut sums, random.signed(), matrix.row_or_copy(i, &mut row));
    }
    Ok(sums)
}
