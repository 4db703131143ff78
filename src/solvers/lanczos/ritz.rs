//! What a level's Ritz pairs say: whether it can end, and if not, how long it will take.
//!
//! A small residual shows that a value is an eigenvalue, but not that none above it was missed. A
//! random block finds as many copies of a repeated value as it has vectors, and no more. So a level
//! ends at any run of values about as long as the block, which their residuals cannot tell apart.

use super::options::{Accuracy, End, LanczosOptions};
use crate::real::{ByPrecision, largest};
use crate::solvers::svd::{NOISE, SETTLED};

/// The residual of a locked vector over the largest Ritz value. Rounding allows nothing smaller.
const LOCKED: f64 = 1e-15;
/// The largest residual over the largest value: a third or less of the guaranteed one.
const RESIDUAL: ByPrecision = ByPrecision { single: 2e-6, double: 3e-9 };
/// The largest relative error of a value: a tenth of the guaranteed one.
const VALUE_ERROR: ByPrecision = ByPrecision { single: 2e-5, double: 2e-10 };
/// Where small values are accurate only next to the largest, they may be off by this fraction of
/// it.
const SHARED_ERROR: f64 = 10.0 * LOCKED;
/// Each value is within its residual of an eigenvalue, so values this many apart may be copies.
const TIED_RESIDUALS: f64 = 4.0;
/// Values may also be copies when they are within this fraction of the largest, which is the
/// rounding of the projected matrix.
const TIED_ROUNDING: f64 = 64.0 * LOCKED;
/// A level of `AᵀA` under this fraction of the largest value holds only the products' rounding.
const EMPTY_LEVEL: f64 = 1e3 * NOISE;
/// This many of the copies that a block can hold may lag far behind the others.
const LAGGING: usize = 2;
/// The power that corrects for crowding, fitted to flat, spiked and power-law spectra up to order
/// 3000.
const CROWDING_POWER: f64 = 0.38;
/// The longest forecast, over the products made. A tight cluster has no gap, but needs no
/// resolving.
const LONGEST_FORECAST: f64 = 25.0;

pub(super) struct Ritz<'a> {
    pub options: &'a LanczosOptions,
    /// How many pairs the level still has to find. There are residuals for at least one more.
    pub wanted: usize,
    pub values: &'a [f64],
    pub residuals: Vec<f64>,
    pub lowest: f64,
}

impl Ritz<'_> {
    fn top(&self) -> f64 {
        self.values[0].abs().max(self.lowest.abs())
    }

    /// The largest residual.
    fn tolerance(&self) -> f64 {
        let Accuracy { precision, to_rounding } = self.options.accuracy;
        self.top() * if to_rounding { precision.epsilon() } else { RESIDUAL.at(precision) }
    }

    /// The largest error of value `i`.
    fn allowed(&self, i: usize) -> f64 {
        let LanczosOptions { accuracy, resolves, .. } = *self.options;
        let floor = if resolves > 0.0 { 0.0 } else { SHARED_ERROR * self.top() };
        VALUE_ERROR.at(accuracy.precision) * self.values[i].abs() + floor
    }

    /// How far value `i` may lie below its eigenvalue, when the first `count` are taken.
    pub fn error(&self, i: usize, count: usize) -> f64 {
        let gap = self.values[i] - (self.values[count] + self.residuals[count]);
        let residual = self.residuals[i];
        if gap > residual { residual * residual / gap } else { residual }
    }

    /// Whether the values from one place to another could all be copies of one.
    fn tied(&self, from: usize, to: usize) -> bool {
        let blur =
            TIED_RESIDUALS * largest(&self.residuals[from..=to]) + TIED_ROUNDING * self.top();
        self.values[from] - self.values[to] <= blur
    }

    /// How many leading pairs to lock, if the level can end here. `above` is the largest value that
    /// is locked already.
    pub fn verdict(&self, above: f64) -> Option<(usize, End)> {
        let Self { options, wanted, values, ref residuals, .. } = *self;
        let (top, resolves, last) = (self.top(), options.resolves, wanted - 1);
        if top <= top.max(above) * if resolves > 0.0 { EMPTY_LEVEL } else { f64::EPSILON } {
            return Some((wanted, End::Converged));
        }
        let too_small = resolves > 0.0 && values[last] < resolves * top;
        if too_small && options.one_scale {
            // Ritz values only rise, so wait until those above are near their limits.
            let sure = residuals[..wanted].iter().all(|&r| r <= resolves * top);
            return sure.then_some((0, End::TooSmall));
        }
        let resolved = match too_small {
            true => values.partition_point(|&value| value >= SETTLED * top).max(1),
            false => wanted,
        };
        let run = options.block - LAGGING;
        // More copies of a value matter only if they would displace a lower one.
        let displaces = |i: usize| values[i] - values[last] > self.allowed(last);
        let crowded = (0..(resolved + 1).saturating_sub(run))
            .find(|&i| displaces(i) && self.tied(i, i + run - 1));
        if !too_small && crowded.is_none() {
            let converged = |i: usize| {
                residuals[i] <= self.tolerance() && self.error(i, wanted) <= self.allowed(i)
            };
            return (0..wanted).all(converged).then_some((wanted, End::Converged));
        }
        // Locking moves later values by no more than the norm of the locked residuals.
        let harmless =
            if too_small { 0.0 } else { self.tolerance().min(self.allowed(last)) / wanted as f64 };
        let ready =
            residuals[..resolved].iter().take_while(|&&r| r <= harmless.max(LOCKED * top)).count();
        let done = crowded.map_or(resolved, |first| first + run);
        let copies = (done..ready).take_while(|&i| self.tied(i - 1, i)).count();
        (ready >= done).then_some((done + copies, End::Converged))
    }

    /// The products still needed after `made` of them, if residuals keep falling at the Chebyshev
    /// rate for the gap below the wanted values.
    ///
    /// Early Ritz values lie too far apart where each stands for `crowding` eigenvalues.
    pub fn forecast(&self, made: usize, crowding: f64) -> f64 {
        let (values, last) = (self.values, self.wanted - 1);
        let beyond = values[(last + self.options.block).min(values.len() - 1)];
        let rate = (1.0 + 2.0 * (values[last] - beyond) / (beyond - self.lowest)).acosh();
        let allowed = self.allowed(last);
        let target =
            (allowed * (values[last] - values[last + 1]).max(allowed)).sqrt().min(self.tolerance());
        let steps =
            (largest(&self.residuals[..self.wanted]) / target.max(LOCKED * self.top())).ln() / rate;
        let left = (made as f64 + steps) * crowding.max(1.0).powf(CROWDING_POWER) - made as f64;
        if steps > 0.0 { left.min(LONGEST_FORECAST * made as f64) } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::options;
    use super::*;
    use crate::kernels::testing::{assert_relative, geometric};

    fn ritz<'a>(options: &'a LanczosOptions, values: &'a [f64], residual: f64) -> Ritz<'a> {
        let residuals = vec![residual; values.len()];
        Ritz { options, wanted: options.count, values, residuals, lowest: 0.0 }
    }

    #[test]
    fn a_level_ends_only_when_residuals_and_values_are_both_accurate() {
        let (options, apart, close) = (options(100, 2), [1.0, 0.5, 0.25], [1.0, 0.5, 0.5 - 1e-9]);
        assert!(ritz(&options, &apart, 1e-9).verdict(0.0) == Some((2, End::Converged)));
        assert!(ritz(&options, &apart, 1e-8).verdict(0.0).is_none());
        // With no gap below it, a value may be off by its whole residual.
        assert!(ritz(&options, &close, 1e-9).verdict(0.0).is_none());
    }

    #[test]
    fn a_long_run_of_ties_ends_the_level_unless_more_would_displace_nothing() {
        let values = [[1.0; 7].as_slice(), &[0.5, 0.25, 0.125]].concat();
        assert!(ritz(&options(100, 9), &values, 1e-14).verdict(0.0) == Some((7, End::Converged)));
        assert!(
            ritz(&options(100, 7), &values[2..], 1e-14).verdict(0.0) == Some((7, End::Converged))
        );
        assert!(ritz(&options(100, 6), &values, 1e-10).verdict(0.0) == Some((6, End::Converged)));
    }

    #[test]
    fn an_error_is_quadratic_in_the_residual_beside_a_gap() {
        let options = options(100, 1);
        let errors =
            [[1.0, 0.499], [1.0, 1.0]].map(|values| ritz(&options, &values, 1e-3).error(0, 1));
        assert_relative(&errors, &[2e-6, 1e-3], 1e-12);
    }

    #[test]
    fn a_forecast_grows_with_flatness_and_crowding() {
        let options = options(100, 2);
        let left = |ratio, residual, crowding| {
            ritz(&options, &geometric(10, ratio), residual).forecast(4, crowding)
        };
        assert_eq!(left(0.9, 1e-12, 1.0), 0.0);
        assert!(0.0 < left(0.5, 1e-3, 1.0) && left(0.5, 1e-3, 1.0) < left(0.9, 1e-3, 1.0));
        assert!(left(0.9, 1e-3, 1.0) < left(0.9, 1e-3, 10.0));
        assert_eq!(left(1.0, 1e-3, 1.0), 4.0 * LONGEST_FORECAST);
    }
}
