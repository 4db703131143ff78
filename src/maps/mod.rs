//! What fitted models are made of, over borrowed or owned arrays.
//!
//! A [`Standardizer`] centres and scales. A [`LinearMap`] takes rows to scores and back. A
//! [`LowRankGaussian`] gives densities, posterior means and covariances.

pub mod chi_square;
mod conditional;
mod distances;
mod linear;
mod low_rank;
mod low_rank_monitor;

use ndarray::{Array1, Array2, Axis};

pub use conditional::Conditional;
pub use linear::LinearMap;
pub use low_rank::LowRankGaussian;

use crate::error::Result;
use crate::kernels::Floats;
pub use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::real::{Precision, largest};

/// A result, and whether it is within the range of its type. A value out of range has become
/// infinite or zero.
pub struct Ranged {
    pub values: Floats,
    pub in_range: bool,
}

impl Ranged {
    /// Squares that were taken in units of `size`, in the input's units.
    pub fn squares(mut squares: Array2<f64>, size: f64, precision: Precision) -> Result<Self> {
        let top = largest(&squares);
        squares.mapv_inplace(|square| square * size * size);
        let in_range = top == 0.0 || precision.holds(top * size * size);
        Ok(Self { values: Floats::from(squares).into_precision(precision)?, in_range })
    }

    /// A matrix that is symmetric but for rounding, made exactly so, with its rows and columns
    /// times `factors`.
    pub fn symmetric(
        cx: &Ctx,
        mut matrix: Array2<f64>,
        factors: &[f64],
        precision: Precision,
    ) -> Result<Self> {
        let mut in_range = true;
        for i in 0..matrix.nrows() {
            let varies = matrix[[i, i]] > 0.0 && factors[i].abs() > 0.0;
            for j in 0..=i {
                let value = matrix[[i, j]] * factors[j] * factors[i];
                (matrix[[i, j]], matrix[[j, i]]) = (value, value);
            }
            in_range &= !varies || precision.holds(matrix[[i, i]]);
            cx.check()?;
        }
        Ok(Self { values: Floats::from(matrix).into_precision(precision)?, in_range })
    }
}

/// A value per row, as a matrix of one column.
pub fn column(values: Array1<f64>, precision: Precision) -> Result<Floats> {
    Floats::from(values.insert_axis(Axis(1))).into_precision(precision)
}

/// `1/value`, and 0 for what is not positive.
#[inline(always)]
pub fn inverse_or_zero(value: f64) -> f64 {
    if value > 0.0 { value.recip() } else { 0.0 }
}
