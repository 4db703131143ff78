//! Runs the chosen solver for the eigenpairs of `AᵀA`.

use std::sync::OnceLock;

use ndarray::ArrayView2;

use super::cost::{FIRST_GUESS, Plan, Shape, SolverKind};
use super::{Count, Prepared, Request};
use crate::error::Result;
use crate::kernels::{Scatter, product};
use crate::memory::zeros;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::{ByPrecision, Precision};
use crate::solvers::lanczos::{Accuracy, End};
use crate::solvers::{Pairs, orthonormalize, squared_svd};
use crate::sources::{Operator, Side, Source, Storage};

/// The total less the kept values is off by this fraction of the total: the rounding of their products.
const LEFT_OVER_ERROR: ByPrecision = ByPrecision { single: 3e-7, double: 4e-15 };
/// A remainder with a larger relative error is measured, since the noise variance comes from it.
const REMAINDER_ERROR: ByPrecision = ByPrecision { single: 3e-4, double: 4e-8 };
/// A fraction's count grows by this many times the least that it lacks, since later values are lower.
const GROWTH: f64 = 1.5;
/// Power iterations for a few components and for more, as in scikit-learn.
const POWER_ITERATIONS: [usize; 2] = [7, 4];
/// Components are few when they are under one in this many, as in scikit-learn.
const FEW_ONE_IN: usize = 10;

/// Eigenvalues of `AᵀA`, with vectors for those that are kept.
pub struct Solution {
    pub pairs: Pairs,
    pub solver: SolverKind,
    /// The precision of the products that found them.
    pub compute: Precision,
    /// The sum of the values that are not kept, and a bound on its error.
    pub(super) remainder: (f64, f64),
    pub converged: bool,
}

/// Zeroes the values that are negative, or zero by construction.
pub(super) fn clear_impossible(values: &mut [f64], most_rank: usize) {
    for (i, value) in values.iter_mut().enumerate() {
        *value = if i < most_rank { value.max(0.0) } else { 0.0 };
    }
}

pub(super) struct Problem<'a> {
    pub cx: &'a Ctx,
    source: &'a dyn Source,
    pub data: &'a Prepared,
    pub shape: Shape,
    plan: Plan,
    pub count: Count,
    pub accuracy: Accuracy,
    pub side: Side,
    matrix: OnceLock<Box<dyn Operator + 'a>>,
}

impl<'a> Problem<'a> {
    pub fn new(
        cx: &'a Ctx,
        source: &'a dyn Source,
        data: &'a Prepared,
        shape: Shape,
        plan: Plan,
        request: &Request,
    ) -> Self {
        let Request { count, to_rounding, .. } = *request;
        let accuracy = Accuracy { precision: data.precision, to_rounding };
        Self {
            cx,
            source,
            data,
            shape,
            plan,
            count,
            accuracy,
            side: plan.side,
            matrix: OnceLock::new(),
        }
    }

    pub fn matrix(&self) -> Result<&dyn Operator> {
        if let Some(matrix) = self.matrix.get() {
            return Ok(&**matrix);
        }
        let matrix = self.source.operator(self.cx, &self.data.standardizer, self.side)?;
        Ok(&**self.matrix.get_or_init(|| matrix))
    }

    /// `cross` is `AᵀA` in the plan's precision, if that is known already.
    pub fn solve(&self, cross: Option<Scatter>) -> Result<Solution> {
        let mut solution = match self.plan.solver {
            SolverKind::Covariance | SolverKind::Gram => self.direct(cross, self.plan.compute)?,
            SolverKind::Qr => {
                let pairs = self.by_qr(None)?;
                let remainder = (self.sum_of_others(&pairs.values), 0.0);
                Solution {
                    pairs,
                    solver: SolverKind::Qr,
                    compute: Precision::Double,
                    remainder,
                    converged: true,
                }
            }
            SolverKind::Krylov => match self.krylov()? {
                Some(solution) => solution,
                None => self.direct(None, self.plan.compute)?,
            },
            SolverKind::Randomized { oversamples, iterations, seed } => {
                self.randomized(oversamples, iterations, seed)?
            }
        };
        clear_impossible(&mut solution.pairs.values, self.data.most_rank);
        solution.pairs.keep_vectors(self.kept(&solution.pairs.values))?;
        Ok(solution)
    }

    /// How many components the count asks for, given the leading values.
    pub fn kept(&self, values: &[f64]) -> usize {
        self.data.kept(self.count, self.shape.short(), values)
    }

    /// The sum of the values that are not kept, given all of them.
    pub fn sum_of_others(&self, values: &[f64]) -> f64 {
        values.iter().take(self.data.most_rank).skip(self.kept(values)).map(|v| v.max(0.0)).sum()
    }

    /// What the kept values leave of the total, when they come from products in `compute`.
    fn left_over(&self, values: &[f64], compute: Precision) -> (f64, f64) {
        let kept: f64 = values.iter().take(self.kept(values)).sum();
        (self.data.total - kept, LEFT_OVER_ERROR.at(compute) * self.data.total)
    }

    /// The SVD of `A`, or of its projection on some orthonormal vectors, through its QR factor.
    pub fn by_qr(&self, basis: Option<ArrayView2<f64>>) -> Result<Pairs> {
        let mut pairs = squared_svd(self.cx, self.matrix()?.factor(self.cx, basis)?)?;
        if let Some(basis) = basis {
            pairs.vectors = product(self.cx, pairs.vectors.view(), basis)?;
        }
        Ok(pairs)
    }

    /// `None` if the direct solver should take over.
    fn krylov(&self) -> Result<Option<Solution>> {
        let (matrix, mut compute, mut budget) =
            (self.matrix()?, self.plan.compute, self.plan.budget);
        let mut count = if let Count::Fixed(count) = self.count { count } else { FIRST_GUESS };
        self.cx.begin("Krylov products", 0);
        loop {
            let mut options = self.shape.lanczos(count, self.side, compute);
            if !options.has_room() || options.typical_cost() > budget {
                crate::memory::ensure(
                    super::cost::eigh_bytes(options.order),
                    "ask for fewer components",
                )?;
                return Ok(None);
            }
            (options.alternative, options.accuracy) = (budget, self.accuracy);
            let apply = |vectors: ArrayView2<f64>| {
                self.cx.advance(1)?;
                matrix.normal(self.cx, compute, vectors)
            };
            let found = options.run(self.cx, &apply, None)?;
            let (values, converged) = (&found.pairs.values, found.end == End::Converged);
            if found.end == End::TooSmall {
                compute = Precision::Double;
            } else if !converged && budget.is_finite() {
                return Ok(None);
            } else if let Count::Fraction(fraction) = self.count
                && self.kept(values) > count
            {
                // No later value is above the last, so at least this many more are needed.
                let lacking = fraction * self.data.total - values.iter().sum::<f64>();
                let more = (GROWTH * lacking / values[count - 1]).clamp(0.0, options.order as f64);
                count += (more as usize).max(count);
                budget -= options.typical_cost();
            } else {
                // A sparse matrix's own copy is rounded to the data's precision.
                let sparse = matches!(self.shape.storage, Storage::Sparse { .. });
                let (sum, error) =
                    self.left_over(values, if sparse { self.shape.precision } else { compute });
                let (solver, remainder) = (SolverKind::Krylov, (sum, error + found.error));
                return Ok(Some(Solution {
                    pairs: found.pairs,
                    solver,
                    compute,
                    remainder,
                    converged,
                }));
            }
        }
    }

    /// Subspace iteration from a random start, for a fixed number of steps.
    fn randomized(
        &self,
        oversamples: usize,
        iterations: Option<usize>,
        seed: u64,
    ) -> Result<Solution> {
        let (short, count) = (self.shape.short(), self.kept(&[]));
        let iterations =
            iterations.unwrap_or(POWER_ITERATIONS[usize::from(FEW_ONE_IN * count >= short)]);
        let (mut basis, mut random) =
            (zeros(count.saturating_add(oversamples).min(short), short)?, Random::new(seed));
        basis.mapv_inplace(|_| random.normal());
        self.cx.begin("power iterations", iterations + 1);
        for _ in 0..=iterations {
            basis = self.matrix()?.normal(self.cx, self.plan.compute, basis.view())?;
            orthonormalize(self.cx, basis.view_mut(), seed)?;
            self.cx.advance(1)?;
        }
        let pairs = self.by_qr(Some(basis.view()))?;
        let (solver, remainder) =
            (self.plan.solver, self.left_over(&pairs.values, self.shape.precision));
        Ok(Solution { pairs, solver, compute: Precision::Double, remainder, converged: true })
    }

    /// The sum of the values that are not kept. It is measured where too few of its digits are known.
    pub fn remainder(&self, solution: &Solution) -> Result<f64> {
        let (sum, error) = solution.remainder;
        if solution.pairs.vectors.nrows() >= self.data.most_rank {
            return Ok(0.0);
        }
        if error <= REMAINDER_ERROR.at(self.shape.precision) * sum {
            return Ok(sum);
        }
        if self.shape.reads_once() && solution.solver == SolverKind::Covariance {
            return Ok(if sum > error { sum } else { 0.0 });
        }
        self.cx.begin("remainder", 0);
        self.matrix()?.remainder(self.cx, solution.pairs.vectors.view())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis};

    use super::*;
    use crate::kernels::Kind;
    use crate::kernels::testing::*;
    use crate::parallel::with_stages;
    use crate::spectrum::Spectrum;
    use crate::spectrum::testing::*;

    /// Fits a table far from the origin, checks the answer and the solver, and returns the passes.
    fn passes(
        shape: (usize, usize),
        request: Request,
        solver: SolverKind,
        count: usize,
    ) -> Vec<&'static str> {
        let exact = geometric(11, 0.7);
        let table = with_singular_values(shape, &exact);
        let (found, stages) = fit(&(&table + 3.0), request);
        assert_eq!(found.solver, solver);
        assert_spectrum(&table, &exact, &found, count);
        stages
    }

    #[test]
    fn a_tall_table_takes_one_pass_for_its_covariance() {
        on_each_instruction_set(|_| {
            let stages =
                passes((200, 12), Request::centred(Count::Fixed(4)), SolverKind::Covariance, 4);
            assert_eq!(stages, ["float64 products"]);
        });
    }

    #[test]
    fn a_wide_table_takes_its_gram_matrix() {
        on_each_instruction_set(|_| {
            let stages = passes((12, 200), Request::centred(Count::Fixed(4)), SolverKind::Gram, 4);
            assert_eq!(stages, ["means", "float64 products", "axes"]);
        });
    }

    #[test]
    fn qr_works_on_either_side() {
        let request = asking(Count::Fixed(4), SolverKind::Qr);
        assert_eq!(passes((40, 12), request, SolverKind::Qr, 4), ["means", "QR"]);
        assert_eq!(passes((12, 40), request, SolverKind::Qr, 4), ["means", "QR", "axes"]);
    }

    #[test]
    fn lanczos_works_on_either_side_and_forms_no_matrix() {
        let request = asking(Count::Fixed(4), SolverKind::Krylov);
        assert_eq!(passes((90, 70), request, SolverKind::Krylov, 4), ["means", "Krylov products"]);
        assert_eq!(
            passes((70, 90), request, SolverKind::Krylov, 4),
            ["means", "Krylov products", "axes"]
        );
    }

    #[test]
    fn lanczos_widens_until_it_holds_the_fraction() {
        // The first k values hold about 1 − 0.81ᵏ of the variance, which passes 0.98 at 19.
        let exact = geometric(50, 0.9);
        let table = with_singular_values((125, 120), &exact);
        let (found, stages) = fit(&table, asking(Count::Fraction(0.98), SolverKind::Krylov));
        assert_eq!((found.solver, stages), (SolverKind::Krylov, vec!["means", "Krylov products"]));
        assert_spectrum(&table, &exact, &found, 19);
    }

    #[test]
    fn lanczos_gives_way_to_the_direct_solver_on_a_flat_spectrum() {
        let exact = geometric(80, 0.999);
        let table = with_singular_values((90, 80), &exact);
        let (found, stages) =
            solve_with(&table, asking(Count::Fixed(2), SolverKind::Krylov), |shape, plan| {
                plan.budget = shape.lanczos(2, plan.side, plan.compute).typical_cost();
            });
        assert_eq!(
            (found.solver, stages),
            (SolverKind::Covariance, vec!["Krylov products", "float64 products"])
        );
        assert_guarantee(&table, &exact, &found.pairs.values, &found.pairs.vectors);
    }

    #[test]
    fn a_float32_search_moves_to_float64_only_for_small_values() {
        for (ratio, compute) in [(0.7, Precision::Single), (0.01, Precision::Double)] {
            let exact = geometric(6, ratio);
            let table = with_singular_values((110, 104), &exact).mapv(|x| x as f32);
            let request = asking(Count::Fixed(3), SolverKind::Krylov);
            let (found, _) =
                solve_with(&table, request, |_, plan| plan.compute = Precision::Single);
            assert_eq!((found.solver, found.compute), (SolverKind::Krylov, compute));
            assert_guarantee(&table, &exact, &found.pairs.values, &found.pairs.vectors);
        }
    }

    #[test]
    fn the_randomized_solver_converges_from_below_and_follows_its_seed() {
        let solver = |iterations, seed| SolverKind::Randomized { oversamples: 4, iterations, seed };
        let stages = passes((60, 30), asking(Count::Fixed(2), solver(None, 0)), solver(None, 0), 2);
        assert_eq!(stages, ["means", "power iterations", "QR"]);
        let table = uniform::<f64>((60, 30), 0);
        let top = |steps, seed| {
            fit(&table, asking(Count::Fixed(2), solver(Some(steps), seed))).0.values[0]
        };
        assert!(
            top(0, 1) < top(3, 1)
                && top(3, 1) < fit(&table, Request::centred(Count::All)).0.values[0]
        );
        assert!(top(0, 1) == top(0, 1) && top(0, 1) != top(0, 2));
    }

    #[test]
    fn a_large_table_of_bytes_is_multiplied_as_integers() {
        let (bytes, request) = (random_bytes((12_501, 16), 256), Request::centred(Count::Fixed(3)));
        let (found, stages) =
            with_stages(|cx| Spectrum::of(cx, &source(entries_of(&bytes, Kind::U8)), &request));
        assert_eq!((found.solver, stages), (SolverKind::Covariance, vec!["integer products"]));
        let table: Array2<f64> = byte_values(&bytes, Kind::U8);
        let table = &table - table.mean_axis(Axis(0)).unwrap();
        let exact: Vec<_> =
            eigenvalues(&plain_cross(&table)).iter().map(|value| value.sqrt()).collect();
        assert_spectrum(&table, &exact, &found, 3);
    }

    #[test]
    fn a_remainder_that_would_cancel_is_measured() {
        let exact = [1.0, 0.5, 1e-8, 1e-8];
        let table = with_singular_values((70, 60), &exact);
        let (found, stages) = fit(&table, asking(Count::Fixed(2), SolverKind::Krylov));
        assert_eq!(stages, ["means", "Krylov products", "remainder"]);
        assert_spectrum(&table, &exact, &found, 2);
    }
}
