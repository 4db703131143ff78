//! The largest eigenpairs of a symmetric operator, by block Lanczos with a residual test.
//!
//! The basis is kept orthonormal, and restarted from its best Ritz vectors when it is full. The
//! search goes by levels: a level ends early where it cannot vouch for what lies below, its vectors
//! are locked, and the next level starts afresh in their complement.
//!
//! A small residual shows that a value is an eigenvalue, but not that none above it was missed. A
//! random block finds as many copies of a repeated value as it has vectors, and no more. So a level
//! also ends at any run of values about as long as the block, which its residuals cannot tell apart.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::eigh::{Pairs, eigh_cost, eigh_top};
use super::orthonormal::orthonormalize;
use super::product::{Store, product, product_into};
use super::svd::{NOISE, SETTLED};
use crate::error::Result;
use crate::memory::{copy, ensure, zeros};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::{Precision, largest};

/// Vectors per product: one AVX-512 register of float64.
pub const BLOCK: usize = 8;
/// A locked vector's residual over the largest value. Less would not be real.
const LOCKED: f64 = 1e-15;

/// The share of a warm start that is random. Without it, a new direction that is orthogonal to the
/// old answer would never be found.
const STIRRING: f64 = 1e-2;

/// Multiplies vectors, in rows, by the operator.
pub type Apply<'a> = &'a (dyn Fn(ArrayView2<f64>) -> Result<Array2<f64>> + Sync);

#[derive(Clone, Copy)]
pub struct Search {
    pub order: usize,
    pub count: usize,
    /// Vectors per product.
    pub block: usize,
    /// Which row of the accuracy promise to meet.
    pub accuracy: Precision,
    /// For an operator `AᵀA`: the share of the largest value that one level resolves. With 0, small
    /// values are accurate only next to the largest.
    pub resolves: f64,
    /// Give up, rather than go on in further levels, when a wanted value lies under `resolves`.
    pub one_scale: bool,
    /// Multiply-adds that one product is worth, which paces the convergence tests.
    pub product_work: f64,
    pub most_products: usize,
}

/// How a search ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Converged,
    /// A wanted value is too small for a search on `one_scale`; there are no pairs.
    TooSmall,
    /// Out of products; the pairs are the best so far.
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

impl Search {
    fn capacity(&self) -> usize {
        (3 * self.count + 24 * self.block).next_multiple_of(self.block)
    }

    /// Whether the operator is large enough to hold the smallest useful basis.
    pub fn has_room(&self) -> bool {
        self.order >= 2 * self.count + 6 * self.block
    }

    /// A guess at the products needed when values fall off like `1/i`.
    pub fn typical_products(&self) -> f64 {
        8.0 + 1.6 * (self.count as f64).sqrt() + 1.8 * self.count as f64 / self.block as f64
    }

    /// Multiply-adds of upkeep for each product.
    pub fn upkeep(&self) -> f64 {
        let size = (self.typical_products() * self.block as f64).min(self.capacity() as f64);
        (4.0 * size + 400.0) * (self.block * self.order) as f64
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
        let pairs = Pairs { values, vectors: state.basis.select(Axis(0), &order) };
        Ok(Found { pairs, end, lowest: state.lowest, error: state.error })
    }
}

struct Lanczos<'a> {
    search: &'a Search,
    cx: &'a Ctx,
    /// The locked vectors, then the current level's basis.
    basis: Array2<f64>,
    locked: Vec<f64>,
    random: Random,
    products: usize,
    lowest: f64,
    error: f64,
}

impl Lanczos<'_> {
    /// Removes from `block` its parts along some rows of the basis, and returns those parts.
    fn remove(&self, block: &mut Array2<f64>, from: usize, to: usize) -> Result<Array2<f64>> {
        let rows = self.basis.slice(s![from..to, ..]);
        let parts = product(self.cx, block.view(), rows.t())?;
        product_into(self.cx, block.view_mut(), Store::Subtract, parts.view(), rows)?;
        Ok(parts)
    }

    /// Makes `block` orthonormal to the first `at` rows of the basis, and stores it after them.
    fn append(&mut self, mut block: Array2<f64>, at: usize) -> Result<()> {
        let mut overlap = f64::INFINITY;
        // Removing parts of size `c` spoils orthonormality by `c²`, and large ones leave rounding.
        for round in 0..8 {
            orthonormalize(self.cx, block.view_mut(), (self.products * 8 + round) as u64)?;
            if overlap < 0.1 {
                break;
            }
            overlap = largest(&self.remove(&mut block, 0, at)?);
            if overlap < 1e-8 {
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
        let Search { order, block, count, .. } = *self.search;
        let (first, wanted) = (self.locked.len(), count - self.locked.len());
        let capacity = self.basis.nrows() - first - block;
        let mut start = Array2::from_shape_simple_fn((block, order), || self.random.signed());
        if let Some(near) = near {
            start *= STIRRING / (order as f64).sqrt();
            let mix = Array2::from_shape_simple_fn((block, near.nrows()), || self.random.signed());
            product_into(self.cx, start.view_mut(), Store::Add, mix.view(), near)?;
        }
        self.append(start, first)?;
        let mut projected = zeros::<f64>(capacity, capacity)?;
        // The newest block couples with the rows from `coupled` on, and by rounding alone with others.
        let (mut size, mut coupled, mut untested_work) = (0, 0, 0.0);
        loop {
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

            untested_work += self.search.product_work + self.search.upkeep();
            let full = size + block > capacity;
            let spent = self.products >= self.search.most_products && size > wanted;
            // This interval balances the cost of the tests against that of stopping late.
            let so_far = self.products as f64 * self.search.product_work;
            let due =
                size > wanted && untested_work > 0.6 * (so_far * eigh_cost(size, wanted)).sqrt();
            if !(full || spent || due) {
                continue;
            }
            untested_work = 0.0;
            let keep = (wanted + (capacity - wanted) / 3).min(capacity - block);
            let vectors = if full { keep } else { wanted + 1 };
            let within = copy(projected.slice(s![..size, ..size]))?;
            let (ritz, lowest) = eigh_top(self.cx, within, vectors, &|_| vectors)?;
            self.lowest = self.lowest.min(lowest);
            let next = self.basis.slice(s![first + size..first + size + block, ..]);
            let link = product(self.cx, image.view(), next.t())?;
            let residuals = product(self.cx, ritz.vectors.slice(s![.., newest]), link.view())?;
            let residuals: Vec<_> = residuals.outer_iter().map(|r| r.dot(&r).sqrt()).collect();
            let (done, end) = match self.judge((&ritz.values, lowest), &residuals, wanted) {
                Some(verdict) => verdict,
                None if spent => (wanted, End::Slow),
                None => {
                    if full {
                        self.rotate(ritz.vectors.view())?;
                        let next =
                            copy(self.basis.slice(s![first + size..first + size + block, ..]))?;
                        self.basis
                            .slice_mut(s![first + keep..first + keep + block, ..])
                            .assign(&next);
                        projected.fill(0.0);
                        (0..keep).for_each(|i| projected[[i, i]] = ritz.values[i]);
                        (size, coupled) = (keep, 0);
                    }
                    continue;
                }
            };
            self.rotate(ritz.vectors.slice(s![..done, ..]))?;
            self.locked.extend(&ritz.values[..done]);
            self.error += (0..done).map(|i| error(&ritz.values, &residuals, i, done)).sum::<f64>();
            return Ok(end);
        }
    }

    /// How many leading Ritz pairs to lock, if the level can end here.
    fn judge(
        &self,
        (values, lowest): (&[f64], f64),
        residuals: &[f64],
        wanted: usize,
    ) -> Option<(usize, End)> {
        let Search { block, accuracy, resolves, .. } = *self.search;
        let top = values[0].abs().max(lowest.abs());
        let overall = top.max(largest(&self.locked));
        if values.len() <= wanted {
            return None;
        }
        if top <= overall * if resolves > 0.0 { 1e3 * NOISE } else { f64::EPSILON } {
            return Some((wanted, End::Converged));
        }
        let tolerance = accuracy.pick(2e-6, 3e-9) * top;
        let floor = if resolves > 0.0 { 0.0 } else { accuracy.pick(1e-9, 1e-13) * top };
        let allowed = |i: usize| accuracy.pick(2e-5, 2e-10) * values[i].abs() + floor;
        let too_small = resolves > 0.0 && values[wanted - 1] < resolves * top;
        if too_small && self.search.one_scale {
            // Ritz values only rise, so wait until those above are near their limits.
            let sure = residuals[..wanted].iter().all(|&r| r <= resolves * top);
            return sure.then_some((0, End::TooSmall));
        }
        let settled = match too_small {
            true => values.partition_point(|&value| value >= SETTLED * top).max(1),
            false => wanted,
        };
        // The last two copies that a block can hold may lag far behind the others.
        let run = block - 2;
        let tied = |from: usize, to: usize| {
            values[from] - values[to] <= 4.0 * largest(&residuals[from..=to]) + 64.0 * LOCKED * top
        };
        // More copies of a value matter only if they would displace a lower one.
        let displaces = |i: usize| values[i] - values[wanted - 1] > allowed(wanted - 1);
        let crowded =
            (0..(settled + 1).saturating_sub(run)).find(|&i| displaces(i) && tied(i, i + run - 1));
        if too_small || crowded.is_some() {
            let done = crowded.map_or(settled, |first| first + run);
            // Locking moves later values by no more than the norm of these residuals.
            let harmless =
                if too_small { 0.0 } else { tolerance.min(allowed(wanted - 1)) / wanted as f64 };
            let locks = |r: &&f64| **r <= harmless.max(LOCKED * top);
            let ready = residuals[..settled].iter().take_while(locks).count();
            // Those further down are taken along, as far as they are copies too.
            let more = (done..ready).take_while(|&i| tied(i - 1, i)).count();
            return (ready >= done).then_some((done + more, End::Converged));
        }
        let converged = (0..wanted).all(|i| {
            residuals[i] <= tolerance && error(values, residuals, i, wanted) <= allowed(i)
        });
        converged.then_some((wanted, End::Converged))
    }
}

/// How far Ritz value `i` may lie below its eigenvalue, when the first `count` are taken.
fn error(values: &[f64], residuals: &[f64], i: usize, count: usize) -> f64 {
    let (residual, gap) = (residuals[i], values[i] - (values[count] + residuals[count]));
    if gap > residual { residual * residual / gap } else { residual }
}
