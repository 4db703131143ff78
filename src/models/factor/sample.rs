//! What factor analysis needs of a table: its correlations or, with missing values, its rows.

use ndarray::{Array1, Array2, Axis};

use super::count::{self, FactorCount};
use super::incomplete::Incomplete;
use super::profile::Correlation;
use crate::error::{Error, Result};
use crate::parallel::Ctx;
use crate::sources::{Dense, Detail, Source, load};
use crate::state::Mean;

/// The moments of complete rows.
pub struct Complete {
    pub mean: Mean,
    /// Each column's standard deviation, with divisor n.
    pub deviations: Array1<f64>,
    pub correlation: Correlation,
    /// The sum of the weights, and the effective number of rows.
    pub weight: f64,
    pub rows: f64,
}

impl Complete {
    /// The correlations of a wide table are held as its standardized rows.
    pub fn of(cx: &Ctx, source: &dyn Source) -> Result<Self> {
        let (rows, columns) = source.shape();
        let detail = if rows >= columns { Detail::FULL } else { Detail::COLUMNS };
        let mut moments = source.moments(cx, detail)?.without_rounding(source.precision());
        moments.divisor(1.0)?;
        if let Some(column) = moments.squares.iter().position(|&sum| sum <= 0.0) {
            return Err(Error::ConstantColumn { column });
        }
        let correlation = if detail.full {
            Correlation::Matrix(moments.take_correlation(cx)?)
        } else {
            let mut rows: Array2<f64> =
                moments.unit_standardizer(cx)?.rows(cx, load(cx, source)?.entries())?;
            if let Some(weights) = source.weights() {
                rows *= &ndarray::aview1(weights).sqrt().insert_axis(Axis(1));
            }
            Correlation::Factor(rows)
        };
        let deviation = |j: usize| (moments.squares[j] / moments.weight).sqrt() / moments.unit[j];
        Ok(Self {
            mean: moments.mean_terms(),
            deviations: Array1::from_shape_fn(columns, deviation),
            correlation,
            weight: moments.weight,
            rows: moments.effective_rows(),
        })
    }
}

pub enum Sample<'a> {
    Complete(Complete),
    Incomplete(Dense<'a>),
}

impl Sample<'_> {
    /// Runs `job` on the sample of `source`. Rows are loaded only if they have missing values.
    pub fn with<R>(
        cx: &Ctx,
        source: &dyn Source,
        job: impl FnOnce(Sample) -> Result<R>,
    ) -> Result<R> {
        match Complete::of(cx, source) {
            Err(error) if error.is_missing() => {
                let all = load(cx, source)?;
                job(Sample::Incomplete(Dense { weights: source.weights(), ..all.entries().into() }))
            }
            complete => job(Sample::Complete(complete?)),
        }
    }

    /// The number of common factors.
    pub fn count(&self, cx: &Ctx) -> Result<FactorCount> {
        let cx = &cx.silent();
        match self {
            Self::Complete(data) => count::of_complete(cx, &data.correlation, data.rows),
            Self::Incomplete(rows) => count::of_incomplete(cx, &Incomplete::new(cx, rows)?),
        }
    }
}
