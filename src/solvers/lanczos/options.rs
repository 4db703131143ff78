//! What a block Lanczos run is asked for, what it is expected to cost, and how it can end.

use crate::kernels::tuning::rates;
use crate::real::Precision;
use crate::solvers::eigh::{Pairs, eigh_cost};

/// Vectors per product: one AVX-512 register of float64.
pub const BLOCK: usize = 8;
/// The smallest basis that survives a restart holds twice the count and this many more blocks.
const SPARE_BLOCKS: usize = 6;

#[derive(Clone, Copy)]
pub struct Accuracy {
    /// The precision whose accuracy guarantee must be met.
    pub precision: Precision,
    /// Whether to go on past the guarantee, until the residuals are that precision's rounding
    /// error.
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
    /// For an operator `AᵀA`, the smallest eigenvalue that one level resolves, as a fraction of the
    /// level's largest. With 0, small eigenvalues are accurate only relative to the largest.
    pub resolves: f64,
    /// Whether to give up, and not start another level, when a wanted eigenvalue is under
    /// `resolves`.
    pub one_scale: bool,
    /// The cost of one product in multiply-adds, which paces the convergence tests.
    pub product_work: f64,
    /// The cost of another solver in multiply-adds, or infinity. Lanczos gives up as soon as it
    /// expects to need more than that to finish, or has spent twice as much.
    pub alternative: f64,
}

/// How a run ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Converged,
    /// A wanted eigenvalue is too small for a run on `one_scale`. No eigenpairs are returned.
    TooSmall,
    /// The run gave up, or reached its limit on products. The eigenpairs are the best so far.
    Slow,
}

pub struct LanczosResult {
    pub pairs: Pairs,
    pub end: End,
    /// The lowest Ritz value met: the operator has an eigenvalue at least this low.
    pub lowest: f64,
    /// An estimate of how far the sum of the eigenvalues may fall short.
    pub error: f64,
}

impl LanczosOptions {
    /// The size of the basis at which it is restarted.
    pub(super) fn capacity(&self) -> usize {
        (3 * self.count + 24 * self.block).next_multiple_of(self.block)
    }

    /// Whether the operator is large enough to hold the smallest useful basis.
    pub fn has_room(&self) -> bool {
        self.order >= 2 * self.count + SPARE_BLOCKS * self.block
    }

    /// Multiply-adds for one product and its reorthogonalization, `products` into a level.
    pub(super) fn step_cost(&self, products: f64) -> f64 {
        let size = (products * self.block as f64).min(self.capacity() as f64);
        self.product_work + rates::reorthogonalization(size) * (self.block * self.order) as f64
    }

    /// Multiply-adds for one convergence test, `products` into a level.
    pub(super) fn test_cost(&self, products: f64) -> f64 {
        let size = ((products * self.block as f64) as usize).min(self.capacity());
        eigh_cost(size, (self.count + self.block).min(size))
    }

    /// Multiply-adds for a whole run, when the eigenvalues fall like `1/i`.
    pub fn typical_cost(&self) -> f64 {
        let products = rates::lanczos_products(self.count as f64, self.block as f64);
        products * self.step_cost(rates::MEAN_BASIS * products)
            + rates::ALL_TESTS * self.test_cost(products)
    }
}
