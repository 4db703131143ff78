//! The solver through `AᵀA` itself: the cheapest step first, and a costlier one only for the values
//! whose error bound breaks the guarantee.
//!
//! | step | resolves |
//! |---|---|
//! | block Lanczos or the eigensolver on the matrix | values down to about `1e-5` of the largest |
//! | the eigensolver again, on the matrix seen from its low vectors | what the products' rounding left |
//! | a QR decomposition of the data, seen from those vectors | all |

use ndarray::{ArrayView2, s};

use super::Count;
use super::cost::{RESOLVED, SolverKind, eigh_bytes, lanczos_for_matrix};
use super::dispatch::{Problem, Solution};
use crate::error::Result;
use crate::kernels::{LEAST_ROUNDING_ERROR, Rounding, Scatter, product};
use crate::memory::fits;
use crate::parallel::Ctx;
use crate::real::{ByPrecision, Precision};
use crate::solvers::lanczos::{Accuracy, End, LanczosOptions, LanczosResult};
use crate::solvers::{Pairs, SETTLED, eigh, eigh_top};
use crate::sources::Side;

/// The eigensolver's error in a value, over the largest.
pub const EIGH_ERROR: f64 = 4e-15;
/// An error bound must be this many times under the guarantee.
const BOUND_MARGIN: f64 = 3.0;
/// The guaranteed error of a singular value has this fraction of the value itself.
const GUARANTEED_OWN: ByPrecision = ByPrecision { single: 1e-4, double: 1e-9 };
/// That error also has this fraction of the largest singular value.
const GUARANTEED_SHARED: ByPrecision = ByPrecision { single: 1e-6, double: 1e-13 };
/// The guaranteed residual of float32 data, over the largest value.
const GUARANTEED_RESIDUAL: f64 = 1e-5;
/// A pair that stays is this many times above the inaccurate ones, so its distance from them is half its value or more.
const APART: f64 = 2.0;
/// Keeping the matrix for a second solve takes this many times the eigensolver's own memory.
const WITH_COPY: f64 = 1.25;
/// Float32 products are refined if at most one in this many vectors is low; else redoing them is cheaper.
const REFINED_ONE_IN: usize = 4;
/// Measuring the remainder is quicker than QR where the low vectors are this many times the others.
const LOW_RANK: usize = 2;

/// The leading pairs by block Lanczos, unless the eigensolver is quicker.
pub fn lanczos(
    cx: &Ctx,
    cross: &Scatter,
    count: usize,
    accuracy: Accuracy,
    near: Option<ArrayView2<f64>>,
) -> Result<Option<LanczosResult>> {
    let Some(options) = lanczos_for_matrix(cross.order(), count, accuracy) else { return Ok(None) };
    let (matrix, options) =
        (cross.to_symmetric(cx)?, LanczosOptions { resolves: RESOLVED, ..options });
    cx.begin("Krylov products with the cross products", 0);
    let apply = |vectors: ArrayView2<f64>| {
        cx.advance(1)?;
        matrix.times(cx, vectors)
    };
    Ok(Some(options.run(cx, &apply, near)?).filter(|found| found.end == End::Converged))
}

/// Whether `count` values reach into the lowest ones, which are few enough to be refined.
pub fn reaches_low_values(count: usize, order: usize) -> bool {
    REFINED_ONE_IN * count > (REFINED_ONE_IN - 1) * order
}

/// The pairs, and [`Solution::remainder`].
type Answer = (Pairs, (f64, f64));

/// The accuracy guarantee, for squared singular values.
#[derive(Clone, Copy)]
struct Guarantee {
    precision: Precision,
    top: f64,
}

impl Guarantee {
    /// The largest error that a computed value may have.
    fn allowed(self, value: f64) -> f64 {
        let (own, shared) =
            (GUARANTEED_OWN.at(self.precision), GUARANTEED_SHARED.at(self.precision));
        let root = value.max(0.0).sqrt();
        let slack = (own * root + shared * self.top.sqrt()) / BOUND_MARGIN;
        slack * root.max(slack).max(2.0 * root - slack)
    }

    /// Float64 products always resolve the larger values.
    fn first_inaccurate(self, values: &[f64], errors: &[f64]) -> Option<usize> {
        let resolved =
            |value: f64| self.precision == Precision::Double && value >= RESOLVED * self.top;
        let breaks =
            |(&value, &error): (&f64, &f64)| !resolved(value) && error > self.allowed(value);
        values.iter().zip(errors).position(breaks)
    }

    /// How many leading pairs can stay while the others are solved again, given the first value that
    /// is `inaccurate` and the last that is needed. Two vectors with errors `a` and `b` leak about `a·b`
    /// over their values' distance into each other.
    fn staying(self, values: &[f64], errors: &[f64], [inaccurate, last]: [usize; 2]) -> usize {
        let worst = errors[inaccurate..].iter().fold(0.0, |worst: f64, &error| worst.max(error));
        let allowed = self.allowed(values[last] - worst);
        let stays = |&(&value, &error): &(&f64, &f64)| {
            let settled = self.precision == Precision::Double && value >= SETTLED * self.top;
            settled
                || (value >= APART * (values[inaccurate] + worst)
                    && 2.0 * error * worst <= allowed * value)
        };
        values[..inaccurate].iter().zip(errors).take_while(stays).count()
    }
}

/// Noise comes from float32 data alone. If it breaks the guarantee on residuals, no value is accurate.
fn add_noise(rounding: &Rounding, values: &[f64], errors: &mut [f64]) {
    for (i, error) in errors.iter_mut().enumerate().filter(|_| rounding.noise > 0.0) {
        let spoiled = rounding.noise_in_residual(values[0]) > GUARANTEED_RESIDUAL / BOUND_MARGIN;
        *error += if spoiled { f64::INFINITY } else { rounding.noise_in(values, i) };
    }
}

fn replace_tail(pairs: &mut Pairs, tail: Pairs) {
    let first = pairs.values.len() - tail.values.len();
    pairs.values[first..].copy_from_slice(&tail.values);
    pairs.vectors.slice_mut(s![first.., ..]).assign(&tail.vectors);
    pairs.enforce_order();
}

impl Problem<'_> {
    fn guarantee(&self, values: &[f64]) -> Guarantee {
        Guarantee { precision: self.data.precision, top: values[0].max(0.0) }
    }

    /// How many leading values decide the answer.
    fn needed(&self, values: &[f64]) -> usize {
        if self.count == Count::Evidence { values.len() } else { self.kept(values) }
    }

    fn first_inaccurate(&self, values: &[f64], errors: &[f64]) -> Option<usize> {
        let checked = self.needed(values).min(self.data.most_rank);
        self.guarantee(values).first_inaccurate(&values[..checked], errors)
    }

    /// `cross` is `AᵀA` from products in `compute`, if that is known already.
    pub fn direct(&self, cross: Option<Scatter>, compute: Precision) -> Result<Solution> {
        let cross = cross.map_or_else(|| self.matrix()?.cross(self.cx, compute), Ok)?;
        let solver =
            if self.side == Side::Columns { SolverKind::Covariance } else { SolverKind::Gram };
        let noisy = cross.rounding.noise > 0.0;
        let found = match self.by_lanczos(&cross)? {
            Some((found, true)) => Some(found),
            // The bound on noise is tighter once all values are known.
            Some((_, false)) if compute == Precision::Single && !noisy => None,
            _ => self.by_eigh(cross, compute)?,
        };
        match found {
            Some((pairs, remainder)) => {
                Ok(Solution { pairs, solver, compute, remainder, converged: true })
            }
            None => self.direct(None, if noisy { compute } else { Precision::Double }),
        }
    }

    /// If block Lanczos is cheap, its answer and whether that meets the guarantee.
    fn by_lanczos(&self, cross: &Scatter) -> Result<Option<(Answer, bool)>> {
        let Count::Fixed(count) = self.count else { return Ok(None) };
        let Some(LanczosResult { pairs, error, .. }) =
            lanczos(self.cx, cross, count, self.accuracy, None)?
        else {
            return Ok(None);
        };
        let (mut rounding, diagonal) = (cross.rounding.clone(), cross.diagonal());
        rounding.add(LEAST_ROUNDING_ERROR, diagonal.iter().copied());
        let mut errors = rounding.along_each(self.cx, pairs.vectors.view(), 0.0)?;
        let (trace, kept) = (diagonal.iter().sum::<f64>(), pairs.values.iter().sum::<f64>());
        let error = error + rounding.total() - errors.iter().sum::<f64>() + EIGH_ERROR * trace;
        add_noise(&rounding, &pairs.values, &mut errors);
        let accurate = self.first_inaccurate(&pairs.values, &errors).is_none();
        Ok(Some(((pairs, (trace - kept, error)), accurate)))
    }

    /// `None` if float32 products are better redone than refined.
    fn by_eigh(&self, cross: Scatter, compute: Precision) -> Result<Option<Answer>> {
        let (order, rounding) = (cross.order(), cross.rounding.clone());
        // The eigensolver's error is far below that of float32 data.
        let may_return =
            self.data.precision == Precision::Double && fits(WITH_COPY * eigh_bytes(order));
        let mut kept_cross = may_return.then(|| cross.copy_in_parallel(self.cx)).transpose()?;
        let wanted = |values: &[f64]| {
            let needed = self.needed(values);
            let least = values[..needed.min(self.data.most_rank)].last();
            let may_refine = match self.data.precision {
                Precision::Single => {
                    compute == Precision::Single && reaches_low_values(needed, order)
                }
                Precision::Double => least.is_some_and(|&least| least < RESOLVED * values[0]),
            };
            if may_refine { order } else { needed }
        };
        let matrix = cross.into_matrix(self.cx)?;
        let (trace, count) = match self.count {
            Count::Fixed(count) if rounding.noise == 0.0 => (matrix.diag().sum(), count),
            _ => (matrix.diag().sum(), order),
        };
        let mut pairs = eigh_top(self.cx, matrix, count, &wanted)?.0;
        let (guarantee, shared) = (self.guarantee(&pairs.values), EIGH_ERROR * pairs.values[0]);
        let mut errors = rounding.along_each(self.cx, pairs.vectors.view(), 0.0)?;
        let kept = self.kept(&pairs.values).min(errors.len());
        let mut error = rounding.total() - errors[..kept].iter().sum::<f64>() + shared;
        errors.iter_mut().for_each(|error| *error += shared);
        add_noise(&rounding, &pairs.values, &mut errors);
        let mut solved_from = 0;
        while (compute, self.data.precision) != (Precision::Double, Precision::Single)
            && let Some(inaccurate) = self.first_inaccurate(&pairs.values, &errors)
        {
            if errors.len() < order {
                return Ok(None);
            }
            let last = self.needed(&pairs.values).min(self.data.most_rank) - 1;
            let first = guarantee.staying(&pairs.values, &errors, [inaccurate, last]);
            let tail = pairs.vectors.slice(s![first.., ..]);
            // The matrix can still help if it would pass but for the eigensolver.
            let helps = |i: usize| {
                rounding.along(pairs.vectors.row(i)) < guarantee.allowed(pairs.values[i])
            };
            if let Some(cross) =
                kept_cross.as_mut().filter(|_| first > solved_from && helps(inaccurate))
            {
                let low = eigh(self.cx, cross.within(self.cx, tail)?, &|all| all.len())?;
                let low = Pairs { vectors: product(self.cx, low.vectors.view(), tail)?, ..low };
                errors.truncate(first);
                let shared = EIGH_ERROR * low.values[0].abs();
                errors.extend(rounding.along_each(self.cx, low.vectors.view(), shared)?);
                replace_tail(&mut pairs, low);
                solved_from = first;
            } else if compute == Precision::Single && REFINED_ONE_IN * tail.nrows() > order {
                return Ok(None);
            } else {
                let low = self.solve_tail(&pairs, first, errors[first])?;
                replace_tail(&mut pairs, low);
                errors[first..].fill(0.0);
                break;
            }
        }
        if errors.len() == order {
            error = error.min(errors[self.kept(&pairs.values)..].iter().sum());
        }
        let remainder = match pairs.values.len() == order {
            true => (self.sum_of_others(&pairs.values), error),
            false => (trace - pairs.values.iter().sum::<f64>(), error + EIGH_ERROR * trace),
        };
        Ok(Some((pairs, remainder)))
    }

    /// The pairs from `first` on, from another pass over the data.
    fn solve_tail(&self, pairs: &Pairs, first: usize, error: f64) -> Result<Pairs> {
        let (head, tail) = pairs.vectors.view().split_at(ndarray::Axis(0), first);
        // Data of low rank has nothing outside a few vectors, and that is quicker to see.
        if pairs.values[first] <= error && (1..tail.nrows() / LOW_RANK).contains(&first) {
            self.cx.begin("remainder", 0);
            let outside = self.matrix()?.remainder(self.cx, head)?;
            if outside <= self.guarantee(&pairs.values).allowed(0.0) {
                let values = vec![outside / tail.nrows() as f64; tail.nrows()];
                return Ok(Pairs { values, vectors: crate::memory::copy(tail)? });
            }
        }
        self.by_qr(Some(tail))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::kernels::testing::*;
    use crate::spectrum::Request;
    use crate::spectrum::testing::*;

    fn passes(shape: (usize, usize), exact: &[f64], count: usize) -> Vec<&'static str> {
        let table = with_singular_values(shape, exact);
        let (found, stages) = fit(&table, asking(Count::Fixed(count), SolverKind::Covariance));
        assert_eq!(found.solver, SolverKind::Covariance);
        assert_spectrum(&table, exact, &found, count);
        stages
    }

    fn passes_from_float32(exact: &[f64], count: usize) -> Vec<&'static str> {
        let table: Array2<f32> = with_singular_values((200, 20), exact).mapv(|x| x as f32);
        let request = Request::centred(Count::Fixed(count));
        let (found, stages) =
            solve_with(&table, request, |_, plan| plan.compute = Precision::Single);
        assert_eq!((found.solver, found.pairs.vectors.nrows()), (SolverKind::Covariance, count));
        assert_guarantee(&table, exact, &found.pairs.values, &found.pairs.vectors);
        stages
    }

    #[test]
    fn an_allowed_error_moves_a_singular_value_by_a_third_of_the_guarantee() {
        for (precision, own, shared) in
            [(Precision::Single, 1e-4, 1e-6), (Precision::Double, 1e-9, 1e-13)]
        {
            for root in [2.0f64, 1e-2, 1e-4] {
                let error = Guarantee { precision, top: 4.0 }.allowed(root * root);
                let moved = root - (root * root - error).sqrt();
                assert_relative(&[3.0 * moved], &[own * root + shared * 2.0], 1e-5);
            }
        }
    }

    #[test]
    fn a_few_pairs_of_a_large_matrix_come_from_lanczos() {
        let stages = passes((170, 160), &geometric(12, 0.7), 2);
        assert_eq!(stages, ["float64 products", "Krylov products with the cross products"]);
    }

    #[test]
    fn values_that_only_the_eigensolver_blurs_cost_no_further_pass() {
        let low = geometric(29, 0.995).into_iter().map(|value| 2.4e-3 * value);
        let exact: Vec<_> = [1.0].into_iter().chain(low).collect();
        let (last, guarantee) =
            (exact[29] * exact[29], Guarantee { precision: Precision::Double, top: 1.0 });
        assert_eq!(guarantee.first_inaccurate(&[last], &[EIGH_ERROR]), Some(0));
        assert_eq!(passes((60, 30), &exact, 30), ["float64 products"]);
    }

    #[test]
    fn values_under_the_rounding_of_the_products_cost_a_qr_pass() {
        assert_eq!(passes((60, 12), &geometric(12, 0.1), 12), ["float64 products", "QR"]);
    }

    #[test]
    fn low_rank_is_seen_from_the_remainder_without_qr() {
        assert_eq!(passes((60, 20), &geometric(3, 0.5), 20), ["float64 products", "remainder"]);
    }

    #[test]
    fn float32_products_suffice_for_a_gentle_spectrum() {
        assert_eq!(passes_from_float32(&geometric(20, 0.9), 5), ["float32 products"]);
    }

    #[test]
    fn float32_products_are_refined_for_a_few_low_values() {
        let exact = [geometric(18, 0.95), vec![0.02, 0.01]].concat();
        assert_eq!(passes_from_float32(&exact, 20), ["float32 products", "QR"]);
    }

    #[test]
    fn float32_products_are_redone_for_many_low_values() {
        for count in [10, 20] {
            let stages = passes_from_float32(&geometric(20, 0.3), count);
            assert_eq!(stages, ["float32 products", "float64 products"]);
        }
    }

    #[test]
    fn float32_products_are_redone_where_the_others_would_leak_into_the_low_values() {
        let exact = [geometric(18, 0.95), vec![1e-4, 5e-5]].concat();
        assert_eq!(passes_from_float32(&exact, 20), ["float32 products", "float64 products"]);
    }

    #[test]
    fn noise_adds_to_every_error_and_too_much_spoils_all() {
        let errors_with = |noise| {
            let (mut rounding, mut errors) =
                (Scatter::new(Array2::eye(2), 0.0).rounding, [1e-9; 2]);
            rounding.noise = noise;
            add_noise(&rounding, &[1.0, 0.25], &mut errors);
            errors
        };
        assert_eq!(errors_with(0.0), [1e-9; 2]);
        // A singular value of ½ that moves by five standard deviations changes its square by this much.
        assert!(errors_with(1e-7).iter().all(|error| (5e-7..5e-6).contains(error)));
        assert_eq!(errors_with(1e-5), [f64::INFINITY; 2]);
    }
}
