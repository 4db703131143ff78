//! The largest eigenpairs of a symmetric operator, by block Lanczos with a residual test.
//!
//! The basis is kept orthonormal, and restarted from its best Ritz vectors when it is full. The
//! search goes by levels: a level ends early where it cannot vouch for what lies below, its vectors
//! are locked, and the next level starts afresh in their complement.

mod ritz;

use ndarray::{Array2, ArrayView2, s};

use super::eigh::{Pairs, eigh_cost, eigh_top};
use super::orthonormal::orthonormalize;
use crate::error::Result;
use crate::kernels::product::{Update, product, product_into};
use crate::memory::{copy, ensure, select, zeros};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::{Precision, largest};
use ritz::Ritz;

/// Vectors per product: one AVX-512 register of float64.
pub const BLOCK: usize = 8;
/// Products after which a search that has no alternative stops.
const MOST_PRODUCTS: usize = 5000;
/// The share of a warm start that is random. Without it, a new direction that is orthogonal to the
/// old answer would never be found.
const STIRRING: f64 = 1e-2;
/// Blocks beyond twice the count that make the smallest useful basis, which must survive a restart.
const SPARE_BLOCKS: usize = 6;
/// A search gives way after this many times the work of its alternative, whatever it forecasts.
const OVERRUN: f64 = 2.0;
/// A forecast needs this many blocks more than the wanted values fill.
const FORECAST_BLOCKS: usize = 3;
/// The next test comes after this share of the forecast, so as not to stop late.
const EARLY: f64 = 0.9;
/// The waits when the end is near and at most, over the one at which tests cost as much as lateness.
const WAITS: [f64; 2] = [0.5, 3.0];
/// Rounds of making a block orthonormal to the basis. Two suffice unless it lay within the basis.
const MOST_ROUNDS: usize = 8;
/// Removing parts under this size cancels nothing, so it leaves no rounding along the basis.
const SMALL_OVERLAP: f64 = 0.1;
/// Removing parts of size `c` spoils orthonormality by `c²`, which under this size is rounding.
const HARMLESS_OVERLAP: f64 = 1e-8;

/// Multiplies vectors, in rows, by the operator.
pub type Apply<'a> = &'a (dyn Fn(ArrayView2<f64>) -> Result<Array2<f64>> + Sync);

#[derive(Clone, Copy)]
pub struct Accuracy {
    /// Which row of the accuracy promise to meet.
    pub precision: Precision,
    /// Go on past the promise, until the residuals are that precision's rounding.
    pub to_rounding: bool,
}

impl Accuracy {
    pub fn of(precision: Precision) -> Self {
        Self { precision, to_rounding: false }
    }
}

#[derive(Clone, Copy)]
pub struct LanczosOptions {
    pub order: usize,
    pub count: usize,
    /// Vectors per product.
    pub block: usize,
    pub accuracy: Accuracy,
    /// For an operator `AᵀA`: the share of the largest value that one level resolves. With 0, small
    /// values are accurate only next to the largest.
    pub resolves: f64,
    /// Give up, rather than go on in further levels, when a wanted value lies under `resolves`.
    pub one_scale: bool,
    /// Multiply-adds that one product is worth, which paces the convergence tests.
    pub product_work: f64,
    /// Multiply-adds that another solver would take, or infinity. The search gives way as soon as it
    /// expects to need more than that to finish, or has taken twice as much.
    pub alternative: f64,
}

/// How a search ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Converged,
    /// A wanted value is too small for a search on `one_scale`; there are no pairs.
    TooSmall,
    /// It gave way, or ran out of products; the pairs are the best so far.
    Slow,
}

pub struct Found {
    pub pairs: Pairs,
    pub end: End,
    /// The lowest Ritz value met: the operator has an eigenvalue at least this low.
    pub lowest: f64,
    /// About how far the sum of the values may fall short.
    pub error: f64,
}

impl LanczosOptions {
    fn capacity(&self) -> usize {
        (3 * self.count + 24 * self.block).next_multiple_of(self.block)
    }

    /// Whether the operator is large enough to hold the smallest useful basis.
    pub fn has_room(&self) -> bool {
        self.order >= 2 * self.count + SPARE_BLOCKS * self.block
    }

    /// The products needed when values fall off like `1/i`.
    fn typical_products(&self) -> f64 {
        5.5 + 1.3 * (self.count as f64).sqrt() + 2.0 * self.count as f64 / self.block as f64
    }

    /// Multiply-adds for one product and its upkeep, `products` into a level.
    fn step_cost(&self, products: f64) -> f64 {
        let size = (products * self.block as f64).min(self.capacity() as f64);
        self.product_work + (4.0 * size + 400.0) * (self.block * self.order) as f64
    }

    /// Multiply-adds for one test of convergence, `products` into a level.
    fn test_cost(&self, products: f64) -> f64 {
        let size = ((products * self.block as f64) as usize).min(self.capacity());
        eigh_cost(size, (self.count + self.block).min(size))
    }

    /// Multiply-adds for a whole search, when values fall off like `1/i`.
    pub fn typical_cost(&self) -> f64 {
        let products = self.typical_products();
        products * self.step_cost(0.75 * products) + 1.7 * self.test_cost(products)
    }

    /// `near` holds unit vectors, in rows, that may be near the answer.
    pub fn run(&self, cx: &Ctx, apply: Apply, near: Option<ArrayView2<f64>>) -> Result<Found> {
        assert!(self.has_room());
        let rows = self.capacity().min(self.order - self.block) + self.block;
        ensure(12.0 * rows as f64 * self.order as f64, "ask for fewer components")?;
        let mut state = Lanczos {
            search: self,
            cx: &cx.silent(),
            basis: zeros(rows, self.order)?,
            locked: Vec::new(),
            random: Random::new(0),
            products: 0,
            work: 0.0,
            lowest: f64::INFINITY,
            error: 0.0,
        };
        let mut end = End::Converged;
        while state.locked.len() < self.count && end == End::Converged {
            end = state.level(apply, near.filter(|_| state.locked.is_empty()))?;
        }
        let mut order: Vec<_> = (0..state.locked.len()).collect();
        order.sort_by(|&a, &b| state.locked[b].total_cmp(&state.locked[a]));
        let values = order.iter().map(|&i| state.locked[i]).collect();
        let pairs = Pairs { values, vectors: select(state.basis.view(), &order)? };
        Ok(Found { pairs, end, lowest: state.lowest, error: state.error })
    }
}

struct Lanczos<'a> {
    search: &'a LanczosOptions,
    cx: &'a Ctx,
    /// The locked vectors, then the current level's basis.
    basis: Array2<f64>,
    locked: Vec<f64>,
    random: Random,
    products: usize,
    work: f64,
    lowest: f64,
    error: f64,
}

impl Lanczos<'_> {
    /// Removes from `block` its parts along some rows of the basis, and returns those parts.
    fn remove(&self, block: &mut Array2<f64>, from: usize, to: usize) -> Result<Array2<f64>> {
        let rows = self.basis.slice(s![from..to, ..]);
        let parts = product(self.cx, block.view(), rows.t())?;
        product_into(self.cx, block.view_mut(), Update::Subtract, parts.view(), rows)?;
        Ok(parts)
    }

    /// Makes `block` orthonormal to the first `at` rows of the basis, and stores it after them.
    fn append(&mut self, mut block: Array2<f64>, at: usize) -> Result<()> {
        let mut overlap = f64::INFINITY;
        for round in 0..MOST_ROUNDS {
            orthonormalize(
                self.cx,
                block.view_mut(),
                (self.products * MOST_ROUNDS + round) as u64,
            )?;
            if overlap < SMALL_OVERLAP {
                break;
            }
            overlap = largest(&self.remove(&mut block, 0, at)?);
            if overlap < HARMLESS_OVERLAP {
                break;
            }
        }
        self.basis.slice_mut(s![at..at + block.nrows(), ..]).assign(&block);
        Ok(())
    }

    /// Replaces the first rows of the level's basis with the combinations in `ritz`.
    fn rotate(&mut self, ritz: ArrayView2<f64>) -> Result<()> {
        let first = self.locked.len();
        let mixed = product(self.cx, ritz, self.basis.slice(s![first..first + ritz.ncols(), ..]))?;
        self.basis.slice_mut(s![first..first + ritz.nrows(), ..]).assign(&mixed);
        Ok(())
    }

    fn level(&mut self, apply: Apply, near: Option<ArrayView2<f64>>) -> Result<End> {
        let LanczosOptions { order, block, count, .. } = *self.search;
        let (first, wanted) = (self.locked.len(), count - self.locked.len());
        let capacity = self.basis.nrows() - first - block;
        let mut start = zeros(block, order)?;
        start.mapv_inplace(|_| self.random.signed());
        if let Some(near) = near {
            start *= STIRRING / (order as f64).sqrt();
            let mix = Array2::from_shape_simple_fn((block, near.nrows()), || self.random.signed());
            product_into(self.cx, start.view_mut(), Update::Add, mix.view(), near)?;
        }
        self.append(start, first)?;
        let mut projected = zeros::<f64>(capacity, capacity)?;
        // The newest block couples with the rows from `coupled` on, and by rounding alone with others.
        let (mut size, mut coupled) = (0, 0);
        let mut due = wanted.div_ceil(block) + FORECAST_BLOCKS;
        // Whether the first block is still a random sample of all directions.
        let mut random_start = near.is_none();
        for made in 1.. {
            let newest = size..size + block;
            size += block;
            let mut image = apply(self.basis.slice(s![first + newest.start..first + size, ..]))?;
            self.products += 1;
            self.cx.check()?;
            if first > 0 {
                self.remove(&mut image, 0, first)?;
            }
            let parts = self.remove(&mut image, first + coupled, first + size)?;
            for ((i, j), &part) in parts.indexed_iter() {
                projected[[newest.start + i, coupled + j]] = part;
                projected[[coupled + j, newest.start + i]] = part;
            }
            coupled = newest.start;
            self.append(copy(image.view())?, first + size)?;

            let step = self.search.step_cost(made as f64);
            self.work += step;
            let full = size + block > capacity;
            let spent =
                self.products >= MOST_PRODUCTS || self.work > OVERRUN * self.search.alternative;
            if size <= wanted || !(full || spent || made >= due) {
                continue;
            }
            let keep = (wanted + (capacity - wanted) / 3).min(capacity - block);
            let vectors = if full { keep.max(wanted + 1) } else { (wanted + block).min(size) };
            let within = copy(projected.slice(s![..size, ..size]))?;
            let (pairs, lowest) = eigh_top(self.cx, within, vectors, &|_| vectors)?;
            let test = self.search.test_cost(made as f64);
            (self.lowest, self.work) = (self.lowest.min(lowest), self.work + test);
            let next = self.basis.slice(s![first + size..first + size + block, ..]);
            let link = product(self.cx, image.view(), next.t())?;
            let residuals = product(self.cx, pairs.vectors.slice(s![.., newest]), link.view())?;
            let residuals = residuals.outer_iter().map(|r| r.dot(&r).sqrt()).collect();
            let ritz =
                Ritz { search: self.search, wanted, values: &pairs.values, residuals, lowest };
            // The start's weight on a Ritz vector tells how many eigenvalues that one stands for.
            let crowding = |count: usize| {
                let weight =
                    pairs.vectors.slice(s![..count, ..block]).fold(0.0, |sum, x| sum + x * x);
                weight * (order - first) as f64 / (block * count) as f64
            };
            let crowding = crowding(vectors.min(wanted + block)).min(crowding(wanted).powi(2));
            let left = ritz.forecast(made, if random_start { crowding } else { 1.0 });
            let to_finish = left * self.search.step_cost(made as f64 + 0.5 * left) + test;
            let verdict = ritz.verdict(largest(&self.locked));
            let slow = spent || to_finish > self.search.alternative;
            if let Some((done, end)) = verdict.or(slow.then_some((wanted, End::Slow))) {
                self.error += (0..done).map(|i| ritz.error(i, done)).sum::<f64>();
                self.rotate(pairs.vectors.slice(s![..done, ..]))?;
                self.locked.extend(&pairs.values[..done]);
                return Ok(end);
            }
            // Cheap tests come often, so as not to stop late. Dear ones wait for the forecast.
            let balanced = (made as f64 * test / step).sqrt();
            let wait = if left >= 1.0 {
                (EARLY * left).min(WAITS[1] * balanced)
            } else {
                WAITS[0] * balanced
            };
            due = made + (wait.round() as usize).max(1);
            if full {
                self.rotate(pairs.vectors.slice(s![..keep, ..]))?;
                let next = copy(self.basis.slice(s![first + size..first + size + block, ..]))?;
                self.basis.slice_mut(s![first + keep..first + keep + block, ..]).assign(&next);
                projected.fill(0.0);
                (0..keep).for_each(|i| projected[[i, i]] = pairs.values[i]);
                (size, coupled, random_start) = (keep, 0, false);
            }
        }
        unreachable!("a level ends after `MOST_PRODUCTS`")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use ndarray::{ArrayView1, aview1};

    use super::*;
    use crate::kernels::testing::*;

    pub(super) fn search(order: usize, count: usize) -> LanczosOptions {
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

    /// The search on a diagonal operator, which a random start sees as any other, and its products.
    fn run(
        search: LanczosOptions,
        diagonal: &[f64],
        near: Option<ArrayView2<f64>>,
    ) -> (Found, usize) {
        let products = AtomicUsize::new(0);
        let apply = |vectors: ArrayView2<f64>| {
            products.fetch_add(1, Relaxed);
            Ok(&vectors * &aview1(diagonal))
        };
        (search.run(&Ctx::default(), &apply, near).unwrap(), products.into_inner())
    }

    fn largest_residual(diagonal: &[f64], pairs: &Pairs) -> f64 {
        let residual = |(vector, value): (ArrayView1<f64>, f64)| {
            ((&aview1(diagonal) - value) * vector).pow2().sum().sqrt()
        };
        let pairs = pairs.vectors.outer_iter().zip(pairs.values.iter().copied());
        pairs.map(residual).max_by(f64::total_cmp).unwrap()
    }

    /// Checks the promise on a falling diagonal whose norm is 1, and returns the products taken.
    fn check(search: LanczosOptions, diagonal: &[f64], near: Option<ArrayView2<f64>>) -> usize {
        let (found, products) = run(search, diagonal, near);
        assert!(found.end == End::Converged);
        assert_relative(&found.pairs.values, &diagonal[..search.count], 2e-9);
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
                run(LanczosOptions { accuracy, block: 4, ..search(120, 3) }, &diagonal, None);
            assert!(found.end == End::Converged && products > before);
            assert!(largest_residual(&diagonal, &found.pairs) <= residual);
            assert_values(&found.pairs.values, &diagonal[..3], found.error + 1e-14);
            before = products;
        }
    }

    #[test]
    fn a_full_basis_restarts() {
        let diagonal: Vec<_> = (0..64).map(|i| 1.0 - f64::from(i) / 64.0).collect();
        assert!(check(LanczosOptions { block: 4, ..search(64, 2) }, &diagonal, None) > 64 / 4);
    }

    #[test]
    fn every_copy_of_a_repeated_value_is_found() {
        // There are more copies than one block can find, and the other values converge quickly.
        for copies in [BLOCK + 3, 2 * BLOCK + 1] {
            let others = geometric(300 - copies, 0.25).into_iter().map(|value| 0.01 * value);
            let diagonal: Vec<_> = std::iter::repeat_n(1.0, copies).chain(others).collect();
            check(search(300, copies + 1), &diagonal, None);
        }
    }

    #[test]
    fn values_far_below_the_largest_keep_their_own_digits() {
        let low = geometric(98, 0.5).into_iter().map(|value| 1e-13 * value);
        let diagonal: Vec<_> = [1.0, 0.5].into_iter().chain(low).collect();
        let search = LanczosOptions { resolves: 1e-5, ..search(100, 4) };
        check(search, &diagonal, None);
        let found = run(LanczosOptions { one_scale: true, ..search }, &diagonal, None).0;
        assert!(found.end == End::TooSmall && found.pairs.values.is_empty());
    }

    #[test]
    fn an_operator_of_low_rank_is_filled_up_with_null_vectors() {
        for rank in [0, 2] {
            let diagonal = [geometric(rank, 0.5), vec![0.0; 70 - rank]].concat();
            let found = run(LanczosOptions { resolves: 1e-5, ..search(70, 5) }, &diagonal, None).0;
            assert!(found.end == End::Converged);
            assert_values(&found.pairs.values, &diagonal[..5], 1e-14);
            assert_eigenpairs(&tridiagonal(&diagonal, &[]), &diagonal, &found.pairs.vectors, 1e-13);
        }
    }

    #[test]
    fn a_negative_value_is_reported_and_not_taken() {
        let mut diagonal = geometric(80, 0.5);
        diagonal[79] = -3.0;
        let found = run(search(80, 2), &diagonal, None).0;
        assert_values(
            &[&found.pairs.values[..], &[found.lowest]].concat(),
            &[1.0, 0.5, -3.0],
            1e-9,
        );
    }

    #[test]
    fn a_warm_start_finds_a_direction_that_it_lacks() {
        let near = Array2::<f64>::eye(100).slice_move(s![1..13, ..]);
        check(search(100, 3), &geometric(100, 0.7), Some(near.view()));
    }

    #[test]
    fn a_search_gives_way_early_on_a_flat_spectrum() {
        let diagonal: Vec<_> = (0..600).map(|i| 1.0 - f64::from(i) / 6000.0).collect();
        let search = LanczosOptions { product_work: 1e9, alternative: 20e9, ..search(600, 3) };
        let (found, products) = run(search, &diagonal, None);
        assert!(found.end == End::Slow && products <= 5, "{products}");
        assert_orthonormal(&found.pairs.vectors, 1e-13);
    }
}
