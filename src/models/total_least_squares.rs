//! The hyperplane of least perpendicular distance: it passes through the mean, and its normal is the
//! last principal axis.

use ndarray::{Array1, ArrayView1, ArrayView2};

use super::{Element, narrowed, run_fit};
use crate::error::{Result, require};
use crate::kernels::MatrixView;
use crate::memory::tabulate;
use crate::parallel::Ctx;
use crate::real::{ByPrecision, Precision};
use crate::sources::{Dense, stored_precisions};
use crate::spectrum::{Count, Request, Spectrum, rules};

/// Two standard deviations within this fraction of each other are equal to the accuracy that a
/// float32 or a float64 fit promises.
const TIED: ByPrecision = ByPrecision { single: 1e-4, double: 1e-9 };

/// The coefficients and the intercept of the hyperplane `y = x·coefficients + intercept` with the
/// least perpendicular distance. A hyperplane that is vertical or not unique is an error.
pub fn total_least_squares<T: Element>(
    x: ArrayView2<T>,
    y: ArrayView1<T>,
) -> Result<(Array1<T>, f64)> {
    let (rows, last) = x.dim();
    require!(y.len() == rows, "y has {} values for {rows} rows", y.len());
    let table = tabulate((rows, last + 1), |(i, j)| if j < last { x[[i, j]] } else { y[i] })?;
    let (coefficients, intercept) = run_fit(table.view(), |cx, table| fit(cx, table.entries))?;
    Ok((narrowed(coefficients), intercept))
}

/// Whether the columns are independent, each beyond the rounding of its own precision and offset.
fn independent(cx: &Ctx, entries: MatrixView, stored: &[Precision]) -> Result<bool> {
    let request = Request { scale: true, ..Request::centred(Count::All) };
    let Spectrum { data, values, axes, .. } = Spectrum::of(cx, &Dense::from(entries), &request)?;
    let levels = rules::rounding_levels(&data, |j| stored[j]);
    Ok(!rules::null_components((&values, &axes), data.precision, &levels).contains(&true))
}

/// Coefficients and intercept for the last column in terms of the others.
pub fn fit(cx: &Ctx, entries: MatrixView) -> Result<(Vec<f64>, f64)> {
    let (rows, columns) = (entries.rows(), entries.columns());
    require!(columns > 1, "X must have at least one column");
    require!(
        rows >= columns,
        "the hyperplane is not unique: there are {rows} rows, and it takes {columns}"
    );
    let spectrum = Spectrum::of(cx, &Dense::from(entries), &Request::centred(Count::All))?;
    let (last, precision) = (columns - 1, entries.precision());
    let [top, next, least] = [0, last - 1, last].map(|i| spectrum.values[i].sqrt());
    let gap = next - least;
    require!(
        !spectrum.null[last - 1] && gap > TIED.at(precision) * next,
        "the hyperplane is not unique: the two smallest principal variances are equal"
    );
    let stored = stored_precisions(cx, entries)?;
    require!(
        independent(cx, entries.part(0..rows, 0..last), &stored)?,
        "the best hyperplane is vertical: columns of X are constant or linearly dependent, to \
         within their rounding"
    );
    let (data, axes) = (&spectrum.data, spectrum.axes.into_array::<f64>()?);
    let normal = axes.row(last);
    // Two rounding errors tilt the normal: the solver's, and that of entries far from the origin.
    let offset = |j: usize| {
        stored[j].epsilon() * (data.moments.mean[j] * data.standardizer.inverse_scale[j]).abs()
    };
    let rounding = (0..columns).map(offset).fold(precision.epsilon() * top, f64::max);
    require!(
        normal[last].abs() > (8.0 * rounding / gap).min(0.5),
        "the best hyperplane is vertical, so y is not a function of X along it"
    );
    let coefficients: Vec<_> = (0..last).map(|j| -normal[j] / normal[last]).collect();
    let [mean, _] = spectrum.data.moments.mean_terms();
    let intercept = mean[last] - coefficients.iter().zip(&mean).map(|(c, m)| c * m).sum::<f64>();
    Ok((coefficients, intercept))
}
