//! Whether a table's columns are correlated enough to have common factors.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::fit_test::{ChiSquareTest, Evidence};
use super::incomplete::Incomplete;
use super::profile::Correlation;
use super::sample::Sample;
use crate::error::{Error, Result, require};
use crate::models::gaussian::Gaussian;
use crate::models::traits::Covariance;
use crate::models::{Element, run_fit};
use crate::parallel::Ctx;
use crate::sources::Source;

/// The tolerance on the deviance per row, where the correlations are estimated by EM.
const TOLERANCE: f64 = 1e-10;

/// Two checks that precede a factor analysis.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Adequacy {
    /// The Kaiser–Meyer–Olkin measure: the sum of the squared correlations, over the same sum plus that of
    /// the squared partial correlations.
    pub kmo: f64,
    /// The same ratio over each column's own correlations.
    pub kmo_per_column: Array1<f64>,
    /// Bartlett's test that the columns are uncorrelated.
    pub sphericity: ChiSquareTest,
}

/// The correlations, the size of the table and, with missing values, the deviance that the correlations save.
fn correlations(cx: &Ctx, sample: Sample) -> Result<(Array2<f64>, Evidence, Option<f64>)> {
    let too_few = || {
        Error::Invalid(
            "X has too few rows to determine the partial correlations of its columns, or too many missing \
             values; there must be more rows than columns, and many more with missing values."
                .into(),
        )
    };
    match sample {
        Sample::Complete(data) => match data.correlation {
            Correlation::Matrix(matrix) if data.rows > matrix.nrows() as f64 => {
                let evidence = Evidence::complete(data.rows, matrix.nrows());
                Ok((matrix, evidence, None))
            }
            Correlation::Matrix(_) | Correlation::Factor(_) => Err(too_few()),
        },
        Sample::Incomplete(rows) => {
            let table = Incomplete::new(cx, &rows)?;
            let (best, [independent, least]) =
                table.unrestricted(cx, table.independent().0, TOLERANCE)?.ok_or_else(too_few)?;
            Ok((best.standardized().1, table.evidence(), Some(independent - least)))
        }
    }
}

pub(crate) fn adequacy_of(cx: &Ctx, source: &dyn Source) -> Result<Adequacy> {
    let columns = source.shape().1;
    require!(columns > 1, "X has {columns} column(s), and correlations need 2");
    let (mut matrix, evidence, saved) =
        Sample::with(cx, source, |sample| correlations(cx, sample))?;
    let whole = Gaussian::of_covariance(cx, vec![0.0; columns], matrix.view().into(), false)?;
    let inverse = whole.precision_of(cx)?.values.into_array::<f64>()?;
    let roots = inverse.diag().sqrt();
    let mut partial = inverse / &roots / roots.view().insert_axis(Axis(1));
    let [plain, partial] = [&mut matrix, &mut partial].map(|correlations| {
        correlations.diag_mut().fill(0.0);
        correlations.map_axis(Axis(1), |row| row.dot(&row))
    });
    // As the correlations vanish they approach the partial correlations, so the ratio tends to ½.
    let ratio =
        |plain: f64, partial: f64| if plain > 0.0 { plain / (plain + partial) } else { 0.5 };
    Ok(Adequacy {
        kmo: ratio(plain.sum(), partial.sum()),
        kmo_per_column: Array1::from_shape_fn(columns, |j| ratio(plain[j], partial[j])),
        sphericity: evidence.test(0, saved.unwrap_or(-whole.log_determinant())),
    })
}

/// The Kaiser–Meyer–Olkin measure and Bartlett's test of sphericity. NaN is a missing value.
pub fn adequacy<T: Element>(rows: ArrayView2<T>) -> Result<Adequacy> {
    run_fit(rows, |cx, rows| adequacy_of(cx, rows))
}
