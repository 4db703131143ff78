//! The spectrum of a covariance that a user holds.

use super::{Count, Prepared, Spectrum, check_count, direct};
use crate::error::{Result, require};
use crate::kernels::Scatter;
use crate::parallel::Ctx;
use crate::real::{ByPrecision, largest};
use crate::solvers::eigh;

/// A negative eigenvalue past this fraction of the largest is more than the rounding of a float.
pub const INDEFINITE: ByPrecision = ByPrecision { single: 1e-5, double: 1e-7 };
/// A negative eigenvalue rivals a positive one from this fraction of its size.
const RIVAL: f64 = 0.3;
/// Eigenvalues that stand for zeros are this many times smaller than all others.
const APART: f64 = 4.0;

/// How many falling eigenvalues come before any minority that lies within `error` of zero and apart
/// from the rest. Such a minority stands for exact dependencies among the columns.
fn independent(values: &[f64], error: f64) -> usize {
    let stand_for_zeros = |&first: &usize| {
        let size = largest(&values[first..]);
        size <= error && values[first - 1] > APART * size
    };
    (values.len() / 2 + 1..values.len()).find(stand_for_zeros).unwrap_or(values.len())
}

/// Refuses falling eigenvalues whose most negative rivals one of the `kept` largest. To keep all is to
/// ask for the positive part, and then the negative eigenvalue must not rival their mean.
pub fn check_negative_part(values: &[f64], kept: usize) -> Result<()> {
    let (order, negative) = (values.len(), -values[values.len() - 1]);
    let least = match kept {
        0 => f64::INFINITY,
        _ if kept < order => values[kept - 1],
        _ => values.iter().sum::<f64>() / order as f64,
    };
    let remedy = match values.partition_point(|&value| RIVAL * value > negative) {
        0 => "Estimate".into(),
        sound => format!("Keep at most {sound} component(s), or estimate"),
    };
    require!(
        negative < RIVAL * least,
        "the covariance is indefinite: a negative eigenvalue is {:.3} times the size of the largest, and \
         rivals one that is kept. {remedy} the matrix with more digits or from complete rows, or fit a \
         PPCA to the rows",
        negative / values[0]
    );
    Ok(())
}

impl Spectrum {
    /// The spectrum of the positive part of `cross`. Unless it is `indefinite`, its negative eigenvalues
    /// are those of rounding alone. `printing_error` is relative to its diagonal.
    pub fn of_given(
        cx: &Ctx,
        mut data: Prepared,
        cross: Scatter,
        count: Count,
        (indefinite, printing_error): (bool, f64),
    ) -> Result<Self> {
        let printing_error = printing_error * largest(&cross.diagonal());
        let mut pairs = eigh(cx, cross.into_matrix(cx)?, &|all| all.len())?;
        let (signed, order) = (pairs.values.clone(), pairs.values.len());
        check_count(count, (data.moments.rows, order))?;
        // The error of the matrix moves its eigenvalues by about its rounding, or by the most negative one.
        let rounding = direct::EIGH_ERROR.max(data.precision.epsilon()) * signed[0];
        let error = rounding.max(-signed[order - 1]);
        let rank = signed.partition_point(|&value| value > error);
        pairs.values.iter_mut().for_each(|value| *value = value.max(0.0));
        data.most_rank = data.most_rank.max(signed.partition_point(|&value| value > rounding));
        if indefinite {
            data.total = pairs.values.iter().sum();
        }
        let most = order.min(data.moments.rows);
        let kept = match count {
            Count::Fraction(_) => data.kept(count, most, &pairs.values).min(rank.max(1)),
            // To the evidence, values within the error are noise if the matrix is inexact, and else zeros.
            _ => {
                let unresolved = if indefinite { error } else { 0.0 };
                let known = |&value: &f64| if value > 2.0 * error { value } else { unresolved };
                let mut values = Vec::from_iter(signed.iter().map(known));
                values[independent(&signed, printing_error)..].fill(0.0);
                data.kept(count, most, &values)
            }
        };
        if indefinite && error > rounding {
            check_negative_part(&signed, if count == Count::All { order } else { kept })?;
        }
        pairs.keep_vectors(kept)?;
        let mut found = Self::of_pairs(cx, data, pairs, kept)?;
        found.null[rank.min(kept)..].fill(true);
        Ok(found)
    }
}
