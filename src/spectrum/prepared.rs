//! What is asked of a decomposition, and how the data is standardized for it.

use super::{Count, SolverKind, evidence, rules};
use crate::error::{Result, require};
use crate::kernels::{Floats, Scatter};
use crate::moments::{Moments, Standardizer};
use crate::parallel::Ctx;
use crate::real::{Precision, unit_for};

#[derive(Clone, Copy)]
pub enum Divisors<'a> {
    /// The roots of the standard deviations.
    Pareto,
    /// `√(2p(1 − p))`, with `p` half the mean.
    Binomial,
    Given(&'a [f64]),
}

/// What to decompose, and how.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub count: Count,
    /// `None` leaves the choice to the cost model.
    pub solver: Option<SolverKind>,
    pub center: bool,
    pub scale: bool,
    /// What `scale` divides by, in place of the standard deviations.
    pub divisors: Option<Divisors<'a>>,
    /// The degrees of freedom that the divisor of a variance gives up.
    pub ddof: f64,
    /// Block Lanczos goes on past the guarantee, until only rounding is left.
    pub to_rounding: bool,
}

impl Request<'_> {
    pub fn centred(count: Count) -> Self {
        Self {
            count,
            solver: None,
            center: true,
            scale: false,
            divisors: None,
            ddof: 1.0,
            to_rounding: false,
        }
    }
}

/// The standardized data `Z`, which is the centred and perhaps scaled data times `unit`.
pub struct Prepared {
    /// The moments, without the scatter matrix.
    pub moments: Moments,
    pub standardizer: Standardizer,
    pub unit: f64,
    pub divisor: f64,
    /// The sum of the squares of `Z`.
    pub total: f64,
    /// The most singular values that are not zero by construction.
    pub most_rank: usize,
    pub precision: Precision,
    /// The columns' divisors, where they are not the standard deviations.
    divisors: Option<Vec<f64>>,
}

impl Prepared {
    /// Also returns `ZᵀZ`, if the moments have a scatter matrix.
    pub fn new(
        cx: &Ctx,
        moments: Moments,
        request: &Request,
        precision: Precision,
    ) -> Result<(Self, Option<Scatter>)> {
        let divisor = moments.divisor(request.ddof)?;
        let as_given = !request.scale || matches!(request.divisors, Some(Divisors::Given(_)));
        let binomial = matches!(request.divisors, Some(Divisors::Binomial)).then(|| {
            let deviation = |(j, mean): (usize, f64)| match moments.squares[j]
                > moments.rounding(j, precision)
            {
                true => (mean * (1.0 - 0.5 * mean)).sqrt(),
                false => 1.0,
            };
            let [mean, _] = moments.mean_terms();
            mean.into_iter().enumerate().map(deviation).collect::<Vec<_>>()
        });
        let mut moments = match (request.center, as_given) {
            (false, _) => moments.uncentred(),
            (true, false) => moments.without_rounding(precision),
            (true, true) => moments,
        };
        let divisors = match request.divisors {
            None => None,
            Some(Divisors::Pareto) => {
                Some(deviations(&moments, divisor).into_iter().map(f64::sqrt).collect())
            }
            Some(Divisors::Binomial) => binomial,
            Some(Divisors::Given(given)) => {
                let columns = moments.columns();
                require!(
                    given.len() == columns,
                    "scale has {} divisors for {columns} columns",
                    given.len()
                );
                for (j, divisor) in given.iter().enumerate() {
                    require!(
                        divisor.is_normal() && *divisor > 0.0,
                        "scale has {divisor} for column {j}; a divisor must be positive and finite"
                    );
                }
                Some(given.to_vec())
            }
        };
        let (standardizer, unit) = match (&divisors, request.scale) {
            (Some(divisors), _) => {
                let scaled = |j: usize| {
                    (moments.squares[j] / moments.weight).sqrt() / moments.unit[j] / divisors[j]
                };
                let widest = (0..divisors.len()).map(scaled).fold(0.0, f64::max);
                let unit = if widest > 0.0 { unit_for(widest, Precision::Double) } else { 1.0 };
                (moments.standardizer(cx, |j| unit / (moments.unit[j] * divisors[j]))?, unit)
            }
            (None, true) => (moments.unit_standardizer(cx)?, divisor.sqrt().recip()),
            (None, false) => moments.common_standardizer(cx)?,
        };
        let cross = moments.take_scatter(&standardizer);
        let total = moments
            .squares
            .iter()
            .zip(&standardizer.inverse_scale)
            .map(|(sum, g)| sum * g * g)
            .sum();
        let varying = moments.squares.iter().filter(|&&sum| sum > 0.0).count();
        let most_rank = varying.min(moments.rows - usize::from(request.center));
        let prepared =
            Self { moments, standardizer, unit, divisor, total, most_rank, precision, divisors };
        Ok((prepared, cross))
    }

    /// How many components `count` asks for, of `most`, given the leading values.
    pub(super) fn kept(&self, count: Count, most: usize, values: &[f64]) -> usize {
        match count {
            Count::All => most,
            Count::Fixed(count) => count,
            Count::Evidence => evidence::best(&evidence::curve(self, values)),
            Count::Fraction(fraction) => {
                let mut sum = 0.0;
                let enough = |value: &f64| {
                    // The same sum that a user forms from the reported ratios.
                    sum += value / self.total;
                    sum > fraction
                };
                values.iter().position(enough).map_or(self.most_rank.max(1), |last| last + 1)
            }
        }
    }

    pub(super) fn null_components(&self, values: &[f64], axes: &Floats) -> Vec<bool> {
        // No axis's rounding level exceeds that of all columns together, so the levels are needed only
        // for an eigenvalue below that.
        let each = self.moments.mean.iter().zip(&self.standardizer.inverse_scale);
        let about_zero = self.total
            + self.moments.weight * each.map(|(mean, gain)| (mean * gain).powi(2)).sum::<f64>();
        let bound = 2.0 * self.moments.rounding_fraction(self.precision) * about_zero;
        let levels = match values.iter().all(|&value| value > bound) {
            true => Vec::new(),
            false => rules::rounding_levels(self, |_| self.precision),
        };
        rules::null_components((values, axes), self.precision, &levels)
    }

    /// Each column's divisor under `scale`; 1 for a constant column.
    pub fn scales(&self) -> Vec<f64> {
        self.divisors.clone().unwrap_or_else(|| deviations(&self.moments, self.divisor))
    }
}

/// Each column's standard deviation; 1 for a constant one.
fn deviations(moments: &Moments, divisor: f64) -> Vec<f64> {
    let deviation =
        |(&sum, unit): (&f64, &f64)| if sum > 0.0 { (sum / divisor).sqrt() / unit } else { 1.0 };
    moments.squares.iter().zip(&moments.unit).map(deviation).collect()
}
