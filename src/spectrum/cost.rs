//! Chooses a solver from the shape, assuming eigenvalues that fall like `1/i`. If block Lanczos then
//! meets a flat spectrum, it gives way to the direct solver after a few products. Costs are in the
//! unit of [`rates`].

use super::Count;
use crate::error::Result;
use crate::kernels::tuning::rates;
use crate::memory::{ensure, fits};
use crate::real::Precision;
use crate::solvers::lanczos::{Accuracy, BLOCK, LanczosOptions};
use crate::solvers::{can_deflate, eigh_cost};
use crate::sources::{Side, Storage};

/// One matrix of cross products resolves variances down to this fraction of the largest.
pub const RESOLVED: f64 = 1e-5;
/// Where the search for a variance fraction starts.
pub const FIRST_GUESS: usize = 16;
/// The fraction that Lanczos resolves with float32 products, whose rounding follows the largest value.
const RESOLVED_IN_SINGLE: f64 = 2e-3;
/// Lanczos for a fraction must seem this many times cheaper, since its count may grow in rounds.
const FRACTION_MARGIN: f64 = 6.0;
/// With up to this many entries, float32 products save too little to be worth trying.
const FEW_ENTRIES: f64 = 2e5;
/// Small variances survive float32 products only in a deflated table this many times longer than wide.
const LONG: usize = 4;
/// Otherwise float32 is tried for at most one in this many values, which leaves out the small ones.
const LEADING_ONE_IN: usize = 2;
/// Up to this order it is tried for any count, since the bound on rounding grows with √order.
const NARROW: usize = 32;
/// A tall on-disk array of up to this many columns is read once, whatever else would be quicker.
const ONE_READING: usize = 4000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SolverKind {
    Covariance,
    Gram,
    Qr,
    Krylov,
    Randomized { oversamples: usize, iterations: Option<usize>, seed: u64 },
}

impl SolverKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Covariance => "covariance_eigh",
            Self::Gram => "gram",
            Self::Qr => "full",
            Self::Krylov => "krylov",
            Self::Randomized { .. } => "randomized",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub solver: SolverKind,
    pub side: Side,
    /// The precision to try first.
    pub compute: Precision,
    /// The work after which block Lanczos gives way to the direct solver.
    pub budget: f64,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: usize,
    pub columns: usize,
    pub storage: Storage,
    pub precision: Precision,
}

/// The memory that the eigensolver needs at its peak.
pub fn eigh_bytes(order: usize) -> f64 {
    36.0 * (order as f64).powi(2)
}

/// Block Lanczos on a symmetric matrix that is held in memory, if that should beat the eigensolver.
pub fn lanczos_for_matrix(
    order: usize,
    count: usize,
    accuracy: Accuracy,
) -> Option<LanczosOptions> {
    let options = LanczosOptions {
        order,
        count,
        block: BLOCK,
        accuracy,
        resolves: 0.0,
        one_scale: false,
        product_work: rates::symmetric_product(order as f64),
        alternative: if fits(eigh_bytes(order)) { eigh_cost(order, count) } else { f64::INFINITY },
    };
    (count > 0 && options.has_room() && options.typical_cost() < options.alternative)
        .then_some(options)
}

impl Shape {
    pub fn short(&self) -> usize {
        self.rows.min(self.columns)
    }

    fn short_side(&self) -> Side {
        if self.columns <= self.rows { Side::Columns } else { Side::Rows }
    }

    pub fn order(&self, side: Side) -> usize {
        side.orient((self.rows, self.columns)).1
    }

    fn is_sparse_on_disk(&self) -> bool {
        matches!(self.storage, Storage::OnDisk { stored } if (stored as f64) < self.rows as f64 * self.columns as f64)
    }

    /// Whether this is an on-disk array that must be read only once. Such an array gets no float32
    /// pass, which might have to be repeated.
    pub fn reads_once(&self) -> bool {
        matches!(self.storage, Storage::OnDisk { .. }) && self.columns <= self.rows.min(ONE_READING)
    }

    fn direct_cost(&self, count: usize, compute: Precision) -> f64 {
        let (short, long) = (self.short() as f64, self.rows.max(self.columns) as f64);
        let cross = match self.storage {
            Storage::Sparse { stored } => rates::sparse_cross(stored as f64, long, false),
            Storage::OnDisk { stored } if self.is_sparse_on_disk() => {
                rates::sparse_cross(stored as f64, long, true)
            }
            Storage::Bytes => long * rates::byte_cross(short),
            _ => long * rates::dense_cross(short, compute),
        };
        let options = lanczos_for_matrix(self.short(), count, Accuracy::of(self.precision));
        cross + options.map_or(eigh_cost(self.short(), count), |options| options.typical_cost())
    }

    /// The cheapest precision for products with the data: float32 is worth trying where there are many.
    pub fn cheapest(&self) -> Precision {
        let many = self.rows as f64 * self.columns as f64 > FEW_ENTRIES;
        if many && !self.reads_once() && !matches!(self.storage, Storage::Sparse { .. }) {
            self.precision
        } else {
            Precision::Double
        }
    }

    pub fn lanczos(&self, count: usize, side: Side, compute: Precision) -> LanczosOptions {
        let entries = self.rows as f64 * self.columns as f64;
        let (block, product_work) = match self.storage {
            Storage::Dense | Storage::Bytes => {
                let wide = side == Side::Rows && self.rows < self.columns;
                (compute.pick(2 * BLOCK, BLOCK), rates::dense_product(entries, compute, wide))
            }
            Storage::Sparse { stored } => (BLOCK, rates::SPARSE_PRODUCT * stored as f64),
            Storage::OnDisk { stored } => {
                (4 * BLOCK, rates::on_disk_product(stored as f64, self.is_sparse_on_disk()))
            }
            Storage::Remote => {
                (4 * BLOCK, rates::on_disk_product(entries, false) + rates::ROUND_TRIP)
            }
        };
        LanczosOptions {
            order: self.order(side),
            count,
            block,
            accuracy: Accuracy::of(self.precision),
            resolves: compute.pick(RESOLVED_IN_SINGLE, RESOLVED),
            one_scale: compute == Precision::Single,
            product_work,
            alternative: f64::INFINITY,
        }
    }

    pub fn plan(&self, count: Count, asked: Option<SolverKind>) -> Result<Plan> {
        let (short, side) = (self.short(), self.short_side());
        let wanted = match count {
            Count::Fixed(count) => count,
            Count::Fraction(_) => FIRST_GUESS.min(short / 2),
            Count::All | Count::Evidence => short,
        };
        let long = self.rows.max(self.columns);
        // Float32 products that fail waste an eigendecomposition too, so they must save more than that.
        let saving = rates::SINGLE_SAVING * long as f64 * (short as f64).powi(2);
        let deflates = self.storage == Storage::Dense
            && long >= LONG * short
            && can_deflate((long, short))
            && saving > eigh_cost(short, wanted);
        let may_suffice = count != Count::Evidence
            && (LEADING_ONE_IN * wanted <= short || short <= NARROW || deflates);
        let compute = if may_suffice { self.cheapest() } else { Precision::Double };
        let direct = if side == Side::Columns { SolverKind::Covariance } else { SolverKind::Gram };
        let options = self.lanczos(wanted, side, compute);
        let has_room = wanted > 0 && options.has_room();
        let mut budget = f64::INFINITY;
        let solver = match asked {
            Some(SolverKind::Krylov) if !has_room => direct,
            Some(solver) => solver,
            None if !has_room => direct,
            None if !fits(eigh_bytes(short)) => SolverKind::Krylov,
            None if self.reads_once() => direct,
            None => {
                budget = self.direct_cost(wanted, compute);
                let margin =
                    if matches!(count, Count::Fraction(_)) { FRACTION_MARGIN } else { 1.0 };
                if margin * options.typical_cost() < budget { SolverKind::Krylov } else { direct }
            }
        };
        let side = match solver {
            SolverKind::Covariance => Side::Columns,
            SolverKind::Gram => Side::Rows,
            _ => side,
        };
        if matches!(solver, SolverKind::Covariance | SolverKind::Gram | SolverKind::Qr) {
            let advice = "ask for fewer components, with svd_solver='auto' or 'krylov'";
            ensure(eigh_bytes(self.order(side)), advice)?;
        }
        let axes = wanted as f64 * self.columns as f64 * self.precision.pick(4.0, 8.0);
        ensure(axes, "ask for fewer components")?;
        Ok(Plan { solver, side, compute, budget })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_shape_gets_its_solver() {
        let solver = |rows, columns, count| {
            let shape =
                Shape { rows, columns, storage: Storage::Dense, precision: Precision::Double };
            shape.plan(count, None).unwrap().solver
        };
        assert_eq!(solver(500_000, 64, Count::Fixed(10)), SolverKind::Covariance);
        assert_eq!(solver(400, 200_000, Count::Fixed(50)), SolverKind::Gram);
        assert_eq!(solver(8000, 4000, Count::Fixed(20)), SolverKind::Krylov);
        assert_eq!(solver(8000, 4000, Count::All), SolverKind::Covariance);
    }

    fn shape(rows: usize, columns: usize, precision: Precision) -> Shape {
        Shape { rows, columns, storage: Storage::Dense, precision }
    }

    #[test]
    fn a_solver_that_is_asked_for_is_taken_where_it_can_be() {
        let plan = |columns, solver| {
            shape(500, columns, Precision::Double).plan(Count::Fixed(5), Some(solver)).unwrap()
        };
        assert!(plan(100, SolverKind::Gram).side == Side::Rows);
        assert!(plan(900, SolverKind::Covariance).side == Side::Columns);
        let options = plan(58, SolverKind::Krylov);
        assert_eq!((options.solver, options.budget), (SolverKind::Krylov, f64::INFINITY));
        assert_eq!(plan(57, SolverKind::Krylov).solver, SolverKind::Covariance);
    }

    #[test]
    fn float32_is_tried_only_where_it_may_suffice() {
        let compute = |rows, columns, count| {
            shape(rows, columns, Precision::Single).plan(count, None).unwrap().compute
        };
        assert_eq!(compute(10_000, 100, Count::Fixed(50)), Precision::Single);
        assert_eq!(compute(10_000, 100, Count::Fixed(51)), Precision::Double);
        assert_eq!(compute(2000, 100, Count::Fixed(5)), Precision::Double);
        assert_eq!(compute(10_000, 32, Count::All), Precision::Single);
        assert_eq!(compute(10_000, 32, Count::Evidence), Precision::Double);
        assert_eq!(compute(70_000, 784, Count::All), Precision::Single);
        assert_eq!(compute(3000, 784, Count::All), Precision::Double);
    }

    #[test]
    fn storage_moves_the_choice() {
        let solver = |storage| {
            let shape = Shape { storage, ..shape(20_000, 2000, Precision::Double) };
            shape.plan(Count::Fixed(10), None).unwrap().solver
        };
        assert_eq!(solver(Storage::Dense), SolverKind::Krylov);
        assert_eq!(solver(Storage::Bytes), SolverKind::Covariance);
        assert_eq!(solver(Storage::Remote), SolverKind::Covariance);
        assert_eq!(solver(Storage::Sparse { stored: 200_000 }), SolverKind::Krylov);
    }

    #[test]
    fn a_fraction_needs_a_clearer_gain_than_a_count() {
        let plan = |count| shape(8000, 4000, Precision::Double).plan(count, None).unwrap();
        let fixed = plan(Count::Fixed(FIRST_GUESS));
        assert!(fixed.solver == SolverKind::Krylov && fixed.budget.is_finite());
        assert_eq!(plan(Count::Fraction(0.9)).solver, SolverKind::Covariance);
    }

    #[test]
    fn a_matrix_that_cannot_fit_is_searched_or_refused() {
        let huge = shape(1 << 26, 1 << 26, Precision::Double);
        let sparse =
            Shape { columns: 1 << 22, storage: Storage::Sparse { stored: 1 << 30 }, ..huge };
        let plan = sparse.plan(Count::Fixed(1), None).unwrap();
        assert_eq!((plan.solver, plan.budget), (SolverKind::Krylov, f64::INFINITY));
        assert!(matches!(huge.plan(Count::All, None), Err(crate::Error::Memory { .. })));
    }

    #[test]
    fn a_formed_matrix_is_searched_for_few_of_many_pairs() {
        let searched = |order, count| {
            lanczos_for_matrix(order, count, Accuracy::of(Precision::Double)).is_some()
        };
        assert!(searched(1000, 10));
        assert!(!searched(1000, 0) && !searched(1000, 300) && !searched(60, 2));
    }
}
