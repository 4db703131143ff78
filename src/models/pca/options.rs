//! The options of a PCA.

use crate::spectrum::{Count, Divisors, Request, SolverKind};

/// The way to the axes. All but [`Solver::Randomized`] are exact.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Solver {
    /// The cheapest exact one.
    #[default]
    Auto,
    /// The eigenvectors of the covariance.
    Covariance,
    /// Those of the rows' products with each other.
    Gram,
    /// A QR decomposition, and the SVD of its factor.
    Qr,
    /// A block Krylov search.
    Krylov {
        /// Go on past the promised accuracy, until only rounding is left.
        to_rounding: bool,
    },
    /// Subspace iteration for a fixed number of steps.
    Randomized {
        /// Spare vectors.
        oversamples: usize,
        /// `None` is 7 steps for few components, and else 4.
        iterations: Option<usize>,
        /// That of the start.
        seed: u64,
    },
}

/// What each column is divided by.
#[derive(Debug, Clone, PartialEq, Default)]
#[non_exhaustive]
pub enum Scaling {
    /// Nothing.
    #[default]
    None,
    /// Its standard deviation, or 1 if it varies only by rounding.
    Standard,
    /// The root of that.
    Pareto,
    /// `√(2p(1 − p))` with `p` half its mean, for genotypes. An entry outside [0, 2] is an error.
    Binomial,
    /// A positive number for each column, which is also how columns are weighted.
    Divisors(Vec<f64>),
}

/// What is done about missing entries. A column with none observed is 0 in every axis, and NaN in the mean.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Missing {
    /// They are refused.
    #[default]
    Error,
    /// Each stands for its column's observed mean.
    Mean,
    /// The same in the fit. A row's scores are the least-squares fit to its observed entries.
    Project,
}

/// The options of [`Pca::fit_with`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PcaOptions {
    /// How many components to keep; all by default.
    pub count: Count,
    /// The way to them.
    pub solver: Solver,
    /// Subtract the mean; true by default.
    pub center: bool,
    /// What to divide the columns by.
    pub scale: Scaling,
    /// Divide scores by their deviations. Null components give zero.
    pub whiten: bool,
    /// What is done about missing values. NaN is one.
    pub missing: Missing,
    /// A number that also marks a gap, as the data's type holds it.
    pub marker: Option<f64>,
}

impl Default for PcaOptions {
    fn default() -> Self {
        Self {
            count: Count::All,
            solver: Solver::Auto,
            center: true,
            scale: Scaling::None,
            whiten: false,
            missing: Missing::Error,
            marker: None,
        }
    }
}

impl PcaOptions {
    pub(crate) fn of(count: Count, scale: bool) -> Self {
        Self {
            count,
            scale: if scale { Scaling::Standard } else { Scaling::None },
            ..Self::default()
        }
    }

    pub(crate) fn request(&self) -> Request<'_> {
        let (solver, to_rounding) = match self.solver {
            Solver::Auto => (None, false),
            Solver::Covariance => (Some(SolverKind::Covariance), false),
            Solver::Gram => (Some(SolverKind::Gram), false),
            Solver::Qr => (Some(SolverKind::Qr), false),
            Solver::Krylov { to_rounding } => (Some(SolverKind::Krylov), to_rounding),
            Solver::Randomized { oversamples, iterations, seed } => {
                (Some(SolverKind::Randomized { oversamples, iterations, seed }), false)
            }
        };
        let (scale, divisors) = match &self.scale {
            Scaling::None => (false, None),
            Scaling::Standard => (true, None),
            Scaling::Pareto => (true, Some(Divisors::Pareto)),
            Scaling::Binomial => (true, Some(Divisors::Binomial)),
            Scaling::Divisors(given) => (true, Some(Divisors::Given(given))),
        };
        Request {
            count: self.count,
            solver,
            center: self.center,
            scale,
            divisors,
            ddof: 1.0,
            to_rounding,
        }
    }
}
