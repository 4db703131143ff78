//! The largest eigenpairs of a symmetric operator, by block Lanczos with thick restarts and
//! locking.
//!
//! This file is the driver: it decides when to test, restart, lock or give up. A run goes by
//! levels. A level ends early where its Ritz values cannot vouch for the eigenvalues below them.
//! Its converged vectors are then locked, and the next level starts afresh in their complement.

mod factorization;
mod options;
mod passes;
mod ritz;

use ndarray::{Array2, ArrayView2, s};

use super::eigh::Pairs;
use crate::error::Result;
use crate::kernels::{Update, product_into};
use crate::memory::{ensure, zeros};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::largest;
pub use factorization::Apply;
use factorization::Factorization;
pub use options::{Accuracy, BLOCK, End, LanczosOptions, LanczosResult};
use ritz::Ritz;

/// A run that has no alternative solver stops after this many products.
const MOST_PRODUCTS: usize = 5000;
/// The relative size of the random part of a warm start. Without that part, an eigenvector that is
/// orthogonal to the previous answer would never be found.
const PERTURBATION: f64 = 1e-2;
/// A run gives up after this many times the cost of its alternative, whatever it forecasts.
const OVERRUN: f64 = 2.0;
/// The first test waits for this many more blocks than the wanted eigenvectors fill.
const FORECAST_BLOCKS: usize = 3;
/// The next test comes after this fraction of the forecast products, so as not to stop late.
const EARLY: f64 = 0.9;
/// The wait between tests when convergence is near, and the longest wait. Both are relative to the
/// wait at which tests cost as much as stopping late does.
const WAITS: [f64; 2] = [0.5, 3.0];

impl LanczosOptions {
    /// `near` holds unit vectors, in rows, that may be near the answer.
    pub fn run(
        &self,
        cx: &Ctx,
        apply: Apply,
        near: Option<ArrayView2<f64>>,
    ) -> Result<LanczosResult> {
        assert!(self.has_room());
        let (cx, rows) = (&cx.silent(), self.capacity().min(self.order - self.block) + self.block);
        ensure(12.0 * rows as f64 * self.order as f64, "ask for fewer components")?;
        let mut driver = Driver {
            options: self,
            lanczos: Factorization::new(cx, (rows, self.order), self.block)?,
            locked: Vec::new(),
            work: 0.0,
            lowest: f64::INFINITY,
            error: 0.0,
        };
        let (mut end, mut random) = (End::Converged, Random::new(0));
        while driver.locked.len() < self.count && end == End::Converged {
            let near = near.filter(|_| driver.locked.is_empty());
            driver.lanczos.start(self.starting_block(cx, &mut random, near)?)?;
            end = driver.level(apply, near.is_none())?;
        }
        let Driver { lanczos, locked, lowest, error, .. } = driver;
        let order = Pairs::falling_order(&locked);
        let values = order.iter().map(|&i| locked[i]).collect();
        let (mut vectors, all) = (cx.zeros(order.len(), self.order)?, lanczos.locked_vectors());
        cx.each_row(vectors.view_mut(), &|i, row| {
            row.copy_from_slice(all.row(order[i]).to_slice().expect("row-major"));
        })?;
        Ok(LanczosResult { pairs: Pairs { values, vectors }, end, lowest, error })
    }

    fn starting_block(
        &self,
        cx: &Ctx,
        random: &mut Random,
        near: Option<ArrayView2<f64>>,
    ) -> Result<Array2<f64>> {
        let mut start = zeros(self.block, self.order)?;
        start.mapv_inplace(|_| random.signed());
        if let Some(near) = near {
            start *= PERTURBATION / (self.order as f64).sqrt();
            let mix = Array2::from_shape_simple_fn((self.block, near.nrows()), || random.signed());
            product_into(cx, start.view_mut(), Update::Add, mix.view(), near)?;
        }
        Ok(start)
    }

    /// The products to make before the next test, when `made` are done and `left` are forecast.
    /// Cheap tests come often, so as not to stop late. Costly ones wait for the forecast.
    fn wait(&self, made: f64, left: f64) -> usize {
        let balanced = (made * self.test_cost(made) / self.step_cost(made)).sqrt();
        let wait =
            if left >= 1.0 { (EARLY * left).min(WAITS[1] * balanced) } else { WAITS[0] * balanced };
        (wait.round() as usize).max(1)
    }
}

struct Driver<'a> {
    options: &'a LanczosOptions,
    lanczos: Factorization<'a>,
    /// The eigenvalues of the locked vectors.
    locked: Vec<f64>,
    /// The multiply-adds spent so far.
    work: f64,
    lowest: f64,
    error: f64,
}

impl Driver<'_> {
    /// Extends and restarts the factorization until some Ritz pairs can be locked, or the run must
    /// give up. `random_start` says whether the first block is a random sample of all directions.
    fn level(&mut self, apply: Apply, mut random_start: bool) -> Result<End> {
        let (options, block, capacity) =
            (self.options, self.options.block, self.lanczos.capacity());
        let wanted = options.count - self.locked.len();
        let keep = (wanted + (capacity - wanted) / 3).min(capacity - block);
        let mut next_test = wanted.div_ceil(block) + FORECAST_BLOCKS;
        for made in 1.. {
            self.lanczos.extend(apply)?;
            self.work += options.step_cost(made as f64);
            let (size, full) = (self.lanczos.size, self.lanczos.size + block > capacity);
            let spent =
                self.lanczos.products >= MOST_PRODUCTS || self.work > OVERRUN * options.alternative;
            if size <= wanted || !(full || spent || made >= next_test) {
                continue;
            }
            let count = if full { keep.max(wanted + 1) } else { (wanted + block).min(size) };
            let (pairs, residuals, lowest) = self.lanczos.ritz_pairs(count)?;
            let test = options.test_cost(made as f64);
            (self.lowest, self.work) = (self.lowest.min(lowest), self.work + test);
            let ritz = Ritz { options, wanted, values: &pairs.values, residuals, lowest };
            let crowding = if random_start { self.crowding(&pairs, count) } else { 1.0 };
            let left = ritz.forecast(made, crowding);
            let to_finish = left * options.step_cost(made as f64 + 0.5 * left) + test;
            let give_up = (spent || to_finish > options.alternative).then_some((wanted, End::Slow));
            if let Some((done, end)) = ritz.verdict(largest(&self.locked)).or(give_up) {
                self.error += (0..done).map(|i| ritz.error(i, done)).sum::<f64>();
                self.lanczos.lock(&pairs, done)?;
                self.locked.extend(&pairs.values[..done]);
                return Ok(end);
            }
            next_test = made + options.wait(made as f64, left);
            if full {
                self.lanczos.restart(&pairs, keep)?;
                random_start = false;
            }
        }
        unreachable!("a level ends after `MOST_PRODUCTS`")
    }

    /// How many eigenvalues each of the `count` leading Ritz values stands for. A random starting
    /// block has about equal weight on every eigenvector, so its weight on a Ritz vector counts
    /// them.
    fn crowding(&self, pairs: &Pairs, count: usize) -> f64 {
        let (block, wanted) = (self.options.block, self.options.count - self.locked.len());
        let among = |count: usize| {
            let weight = pairs.vectors.slice(s![..count, ..block]).fold(0.0, |sum, x| sum + x * x);
            weight * (self.options.order - self.locked.len()) as f64 / (block * count) as f64
        };
        among(count.min(wanted + block)).min(among(wanted).powi(2))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use ndarray::{ArrayView1, aview1};

    use super::*;
    use crate::kernels::testing::*;
    use crate::real::Precision;

    pub(super) fn options(order: usize, count: usize) -> LanczosOptions {
        LanczosOptions {
            order,
            count,
            block: BLOCK,
            accuracy: Accuracy::of(Precision::Double),
            resolves: 0.0,
            one_scale: false,
            product_work: 0.0,
            alternative: f64::INFINITY,
        }
    }

    /// A run on a diagonal operator, which a random start sees as any other, and its products.
    fn run(
        options: LanczosOptions,
        diagonal: &[f64],
        near: Option<ArrayView2<f64>>,
    ) -> (LanczosResult, usize) {
        let products = AtomicUsize::new(0);
        let apply = |vectors: ArrayView2<f64>| {
            products.fetch_add(1, Relaxed);
            Ok(&vectors * &aview1(diagonal))
        };
        (options.run(&Ctx::default(), &apply, near).unwrap(), products.into_inner())
    }

    fn largest_residual(diagonal: &[f64], pairs: &Pairs) -> f64 {
        let residual = |(vector, value): (ArrayView1<f64>, f64)| {
            ((&aview1(diagonal) - value) * vector).pow2().sum().sqrt()
        };
        let pairs = pairs.vectors.outer_iter().zip(pairs.values.iter().copied());
        pairs.map(residual).max_by(f64::total_cmp).unwrap()
    }

    /// Checks the accuracy guarantee on a descending diagonal whose norm is 1, and returns the
    /// products taken.
    fn check(options: LanczosOptions, diagonal: &[f64], near: Option<ArrayView2<f64>>) -> usize {
        let (found, products) = run(options, diagonal, near);
        assert!(found.end == End::Converged);
        assert_relative(&found.pairs.values, &diagonal[..options.count], 2e-9);
        assert_orthonormal(&found.pairs.vectors, 1e-13);
        assert!(largest_residual(diagonal, &found.pairs) <= 1e-8);
        products
    }

    #[test]
    fn residuals_keep_each_promise_and_a_finer_one_takes_longer() {
        let (diagonal, mut before) = (geometric(120, 0.8), 0);
        for (precision, to_rounding, residual) in [
            (Precision::Single, false, 1e-5),
            (Precision::Double, false, 1e-8),
            (Precision::Double, true, 1e-14),
        ] {
            let accuracy = Accuracy { precision, to_rounding };
            let (found, products) =
                run(LanczosOptions { accuracy, block: 4, ..options(120, 3) }, &diagonal, None);
            assert!(found.end == End::Converged && products > before);
            assert!(largest_residual(&diagonal, &found.pairs) <= residual);
            assert_values(&found.pairs.values, &diagonal[..3], found.error + 1e-14);
            before = products;
        }
    }

    #[test]
    fn a_full_basis_restarts() {
        let diagonal: Vec<_> = (0..64).map(|i| 1.0 - f64::from(i) / 64.0).collect();
        assert!(check(LanczosOptions { block: 4, ..options(64, 2) }, &diagonal, None) > 64 / 4);
    }

    #[test]
    fn every_copy_of_a_repeated_value_is_found() {
        // There are more copies than one block can find, and the other values converge quickly.
        for copies in [BLOCK + 3, 2 * BLOCK + 1] {
            let others = geometric(300 - copies, 0.25).into_iter().map(|value| 0.01 * value);
            let diagonal: Vec<_> = std::iter::repeat_n(1.0, copies).chain(others).collect();
            check(options(300, copies + 1), &diagonal, None);
        }
    }

    #[test]
    fn values_far_below_the_largest_keep_their_own_digits() {
        let low = geometric(98, 0.5).into_iter().map(|value| 1e-13 * value);
        let diagonal: Vec<_> = [1.0, 0.5].into_iter().chain(low).collect();
        let options = LanczosOptions { resolves: 1e-5, ..options(100, 4) };
        check(options, &diagonal, None);
        let found = run(LanczosOptions { one_scale: true, ..options }, &diagonal, None).0;
        assert!(found.end == End::TooSmall && found.pairs.values.is_empty());
    }

    #[test]
    fn an_operator_of_low_rank_is_filled_up_with_null_vectors() {
        for rank in [0, 2] {
            let diagonal = [geometric(rank, 0.5), vec![0.0; 70 - rank]].concat();
            let found = run(LanczosOptions { resolves: 1e-5, ..options(70, 5) }, &diagonal, None).0;
            assert!(found.end == End::Converged);
            assert_values(&found.pairs.values, &diagonal[..5], 1e-14);
            assert_eigenpairs(&tridiagonal(&diagonal, &[]), &diagonal, &found.pairs.vectors, 1e-13);
        }
    }

    #[test]
    fn a_negative_value_is_reported_and_not_taken() {
        let mut diagonal = geometric(80, 0.5);
        diagonal[79] = -3.0;
        let found = run(options(80, 2), &diagonal, None).0;
        assert_values(
            &[&found.pairs.values[..], &[found.lowest]].concat(),
            &[1.0, 0.5, -3.0],
            1e-9,
        );
    }

    #[test]
    fn a_warm_start_finds_a_direction_that_it_lacks() {
        let near = Array2::<f64>::eye(100).slice_move(s![1..13, ..]);
        check(options(100, 3), &geometric(100, 0.7), Some(near.view()));
    }

    #[test]
    fn a_run_gives_up_early_on_a_flat_spectrum() {
        let diagonal: Vec<_> = (0..600).map(|i| 1.0 - f64::from(i) / 6000.0).collect();
        let options = LanczosOptions { product_work: 1e9, alternative: 20e9, ..options(600, 3) };
        let (found, products) = run(options, &diagonal, None);
        assert!(found.end == End::Slow && products <= 5, "{products}");
        assert_orthonormal(&found.pairs.vectors, 1e-13);
    }
}
