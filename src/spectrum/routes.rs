//! The routes to the eigenpairs of `AᵀA`, and the steps from a cheap one to a surer one.

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2, s};

use super::cost::{FIRST_GUESS, Plan, RESOLVED, Route, Shape, affordable, search_cost};
use super::{Count, Prepared, evidence};
use crate::data::{Matrix, Side};
use crate::error::Result;
use crate::linalg::krylov::End;
use crate::linalg::{Pairs, SETTLED, eigh, orthonormalize, product, squared_svd};
use crate::memory::zeros;
use crate::moments::Table;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;

/// Eigenvalues of `AᵀA`, with vectors for those that are kept.
pub struct Solution {
    pub pairs: Pairs,
    pub route: Route,
    pub compute: Precision,
    /// Whether all the values are there, each to the promised accuracy.
    complete: bool,
    pub converged: bool,
}

impl Solution {
    pub(super) fn exact(pairs: Pairs, route: Route, compute: Precision) -> Self {
        Self { pairs, route, compute, complete: true, converged: true }
    }
}

/// Zeroes the values that are negative, or zero by construction.
pub(super) fn clear_impossible(values: &mut [f64], most_rank: usize) {
    for (i, value) in values.iter_mut().enumerate() {
        *value = if i < most_rank { value.max(0.0) } else { 0.0 };
    }
}

pub(super) struct Problem<'a> {
    cx: &'a Ctx,
    table: &'a dyn Table,
    data: &'a Prepared,
    shape: Shape,
    plan: Plan,
    count: Count,
    pub side: Side,
    matrix: OnceLock<Box<dyn Matrix + 'a>>,
}

impl<'a> Problem<'a> {
    pub fn new(
        cx: &'a Ctx,
        table: &'a dyn Table,
        data: &'a Prepared,
        shape: Shape,
        plan: Plan,
        count: Count,
    ) -> Self {
        Self { cx, table, data, shape, plan, count, side: plan.side, matrix: OnceLock::new() }
    }

    pub fn matrix(&self) -> Result<&dyn Matrix> {
        if let Some(matrix) = self.matrix.get() {
            return Ok(&**matrix);
        }
        let matrix = self.table.matrix(self.cx, &self.data.frame, self.side)?;
        Ok(&**self.matrix.get_or_init(|| matrix))
    }

    /// `cross` is `AᵀA` in the plan's precision, if that is known already.
    pub fn solve(&self, cross: Option<Array2<f64>>) -> Result<Solution> {
        let mut solution = match self.plan.route {
            Route::Covariance | Route::Gram => self.direct(cross, self.plan.compute)?,
            Route::Qr => Solution::exact(self.by_qr(None)?, Route::Qr, Precision::Double),
            Route::Krylov => match self.krylov()? {
                Some(solution) => solution,
                None => self.direct(None, self.plan.compute)?,
            },
            Route::Randomized { oversamples, iterations, seed } => {
                self.randomized(oversamples, iterations, seed)?
            }
        };
        clear_impossible(&mut solution.pairs.values, self.data.most_rank);
        solution.pairs.keep_vectors(self.kept(&solution.pairs.values));
        Ok(solution)
    }

    /// How many components the count asks for, given the leading values.
    fn kept(&self, values: &[f64]) -> usize {
        match self.count {
            Count::All => self.shape.short(),
            Count::Fixed(count) => count,
            Count::Evidence => evidence::best(&evidence::curve(self.data, values)),
            Count::Fraction(fraction) => {
                let mut sum = 0.0;
                let enough = |value: &f64| {
                    // The same sum that a user forms from the reported ratios.
                    sum += value / self.data.total;
                    sum > fraction
                };
                values.iter().position(enough).map_or(self.data.most_rank.max(1), |last| last + 1)
            }
        }
    }

    /// Through `AᵀA`, which is formed again in float64, or refined, if it cannot resolve a value.
    fn direct(&self, cross: Option<Array2<f64>>, compute: Precision) -> Result<Solution> {
        let route = if self.side == Side::Columns { Route::Covariance } else { Route::Gram };
        let cross = cross.map_or_else(|| self.matrix()?.cross(self.cx, compute), Ok)?;
        let diagonal = cross.diag().to_vec();
        let needed = |values: &[f64]| match self.count {
            Count::Evidence => values.len(),
            _ => self.kept(values),
        };
        let resolves = |values: &[f64], count: usize| {
            let least = values[..count.min(self.data.most_rank)].last();
            self.data.precision == Precision::Single
                || least.is_none_or(|&least| least >= RESOLVED * values[0])
        };
        let wanted = |values: &[f64]| match resolves(values, needed(values)) {
            true => needed(values),
            false => values.len(),
        };
        let mut pairs = eigh(self.cx, cross, &wanted)?;
        if compute == Precision::Single && !self.single_suffices(&pairs, &diagonal) {
            return self.direct(None, Precision::Double);
        }
        let refine = !resolves(&pairs.values, needed(&pairs.values));
        if refine {
            let settled = pairs.values.partition_point(|&value| value >= SETTLED * pairs.values[0]);
            let low = self.by_qr(Some(pairs.vectors.slice(s![settled.., ..])))?;
            pairs.values[settled..].copy_from_slice(&low.values);
            pairs.vectors.slice_mut(s![settled.., ..]).assign(&low.vectors);
            pairs.enforce_order();
        }
        let complete =
            refine || (compute == Precision::Double && resolves(&pairs.values, usize::MAX));
        Ok(Solution { complete, ..Solution::exact(pairs, route, compute) })
    }

    /// Whether float32 products moved no kept value by more than half of what is promised.
    fn single_suffices(&self, pairs: &Pairs, diagonal: &[f64]) -> bool {
        let (top, kept) = (pairs.values[0], pairs.vectors.outer_iter().take(self.data.most_rank));
        kept.zip(&pairs.values).all(|(vector, &value)| {
            let spread: f64 = vector.iter().zip(diagonal).map(|(v, sum)| v * v * sum).sum();
            value > 0.0
                && 2e-6 * (top * spread).sqrt() <= 1e-4 * value + 1e-6 * (top * value).sqrt()
        })
    }

    /// The SVD of `A`, or of its projection on some orthonormal vectors, through its QR factor.
    fn by_qr(&self, basis: Option<ArrayView2<f64>>) -> Result<Pairs> {
        let mut pairs = squared_svd(self.cx, self.matrix()?.factor(self.cx, basis)?)?;
        if let Some(basis) = basis {
            pairs.vectors = product(self.cx, pairs.vectors.view(), basis)?;
        }
        Ok(pairs)
    }

    /// `None` if the direct route should take over.
    fn krylov(&self) -> Result<Option<Solution>> {
        let (matrix, mut compute, mut budget) =
            (self.matrix()?, self.plan.compute, self.plan.budget);
        let mut count = if let Count::Fixed(count) = self.count { count } else { FIRST_GUESS };
        self.cx.begin("Krylov products", 0);
        loop {
            let mut search = self.shape.search(count, self.side, compute);
            if !search.has_room() || search_cost(&search) > budget {
                crate::memory::ensure(
                    super::cost::eigh_bytes(search.order),
                    "ask for fewer components",
                )?;
                return Ok(None);
            }
            search.most_products = affordable(&search, 1.5 * budget);
            let apply = |vectors: ArrayView2<f64>| {
                self.cx.advance(1)?;
                matrix.normal(self.cx, compute, vectors)
            };
            let found = search.run(self.cx, &apply)?;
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
                let more = (1.5 * lacking / values[count - 1]).clamp(0.0, search.order as f64);
                count += (more as usize).max(count);
                budget -= search_cost(&search);
            } else {
                let route = Route::Krylov;
                return Ok(Some(Solution {
                    pairs: found.pairs,
                    route,
                    compute,
                    complete: false,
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
        let iterations = iterations.unwrap_or(if 10 * count < short { 7 } else { 4 });
        let (mut basis, mut random) =
            (zeros(count.saturating_add(oversamples).min(short), short)?, Random::new(seed));
        basis.mapv_inplace(|_| random.normal());
        self.cx.begin("power iterations", iterations + 1);
        for _ in 0..=iterations {
            basis = self.matrix()?.normal(self.cx, self.plan.compute, basis.view())?;
            orthonormalize(self.cx, basis.view_mut(), seed)?;
            self.cx.advance(1)?;
        }
        let solution =
            Solution::exact(self.by_qr(Some(basis.view()))?, self.plan.route, Precision::Double);
        Ok(Solution { complete: false, ..solution })
    }

    /// The sum of the values that are not kept. It is measured if a subtraction would cancel.
    pub fn remainder(&self, solution: &Solution) -> Result<f64> {
        let (kept, values) = (solution.pairs.vectors.nrows(), &solution.pairs.values);
        if solution.complete || kept >= self.data.most_rank {
            return Ok(values[kept..].iter().sum());
        }
        let difference = self.data.total - values[..kept].iter().sum::<f64>();
        if difference >= self.data.total * self.plan.compute.pick(1e-3, 1e-7) {
            return Ok(difference);
        }
        self.matrix()?.remainder(self.cx, solution.pairs.vectors.view())
    }
}
