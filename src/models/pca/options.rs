//! The options of a PCA.

use crate::error::Result;
use crate::spectrum::{Count, Divisors, Request, SolverKind};
use crate::state::{Field, Item, Reader, Slot, choices, options, slot};

/// How the axes are computed. All but [`Solver::Randomized`] are exact.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Solver {
    /// The cheapest exact solver.
    #[default]
    Auto,
    /// The eigenvectors of the covariance.
    Covariance,
    /// The eigenvectors of the rows' products with each other.
    Gram,
    /// A QR decomposition, and the SVD of its factor.
    Qr,
    /// Block Lanczos iteration.
    Krylov {
        /// Go on past the promised accuracy, until only rounding is left.
        to_rounding: bool,
    },
    /// Subspace iteration for a fixed number of steps.
    Randomized {
        /// The number of vectors beyond the count of components.
        oversamples: usize,
        /// `None` is 7 steps for few components, and else 4.
        iterations: Option<usize>,
        /// The seed of the starting vectors.
        seed: u64,
    },
}

/// What each column is divided by.
#[derive(Debug, Clone, PartialEq, Default)]
#[non_exhaustive]
pub enum Scaling {
    /// Columns are not scaled.
    #[default]
    None,
    /// The column's standard deviation, or 1 if the column varies only by rounding.
    Standard,
    /// The square root of the column's standard deviation.
    Pareto,
    /// `√(2p(1 − p))` with `p` half the column's mean, for genotypes. An entry outside [0, 2] is an error.
    Binomial,
    /// A positive number for each column, which is also how columns are weighted.
    Divisors(Vec<f64>),
}

/// The solver's name comes with the options `to_rounding`, `oversamples`, `iterations` and `seed`.
impl Field<'_> for Solver {
    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        let name = String::read(slot, from)?;
        let to_rounding = from.field(slot!(to_rounding; ; optional))?;
        let oversamples = from.field(slot!(oversamples; ; optional))?;
        let iterations = from.field(slot!(iterations; ; ))?;
        let seed = from.field(slot!(seed; ; optional))?;
        Ok(match name.as_str() {
            "auto" => Self::Auto,
            "covariance_eigh" => Self::Covariance,
            "gram" => Self::Gram,
            "full" => Self::Qr,
            "krylov" | "arpack" => Self::Krylov { to_rounding },
            "randomized" => Self::Randomized { oversamples, iterations, seed },
            other => return Err(slot.refuse(format!("has the unknown name {other:?}"))),
        })
    }
}

/// A scaling is given as a flag, a name, or the divisors.
impl Field<'_> for Scaling {
    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        Ok(match from.require(slot)? {
            Item::Text("pareto") => Self::Pareto,
            Item::Text("binomial") => Self::Binomial,
            Item::Array(_) => Self::Divisors(Field::read(slot, from)?),
            _ if bool::read(slot, from)? => Self::Standard,
            _ => Self::None,
        })
    }
}

choices! {
    /// What is done about missing values. A column with no observed value is 0 in every axis, and NaN in
    /// the mean.
    pub enum Missing {
        /// Missing values are refused.
        #[default]
        Error = "error",
        /// A missing value stands for its column's observed mean.
        Mean = "mean",
        /// The fit uses the columns' observed means. Afterwards, a missing value stands for its
        /// conditional mean under the model's covariance.
        Project = "project",
    }
}

options! {
    /// The options of a [`Pca`](super::Pca).
    pub struct PcaOptions {
        /// How many components to keep; all by default.
        pub count: Count = Count::All,
        /// How the axes are computed.
        pub solver: Solver = Solver::Auto,
        /// Subtract the mean; true by default.
        pub center: bool = true,
        /// What to divide the columns by.
        pub scale: Scaling = Scaling::None,
        /// Divide scores by their standard deviations. Null components give zero.
        pub whiten: bool = false,
        /// What is done about missing values. NaN is always missing.
        pub missing: Missing = Missing::Error,
        /// A number that also marks a missing value, as the data's type holds it.
        pub marker: Option<f64> = None,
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
