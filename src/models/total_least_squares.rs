//! The hyperplane of least perpendicular distance: it passes through the mean, and its normal is the
//! last principal axis.

use crate::error::{Result, require};
use crate::moments::Table;
use crate::parallel::Ctx;
use crate::spectrum::{Count, Request, Spectrum};

/// Coefficients and intercept for the last column of `table` in terms of the others.
pub fn fit(cx: &Ctx, table: &dyn Table) -> Result<(Vec<f64>, f64)> {
    let (rows, columns) = table.shape();
    require!(columns > 1, "X must have at least one column");
    require!(
        rows >= columns,
        "the hyperplane is not unique: there are {rows} rows, and it takes {columns}"
    );
    let spectrum = Spectrum::of(cx, table, &Request::centred(Count::All))?;
    let (last, precision) = (columns - 1, table.precision());
    let [top, next, least] = [0, last - 1, last].map(|i| spectrum.values[i].sqrt());
    let gap = next - least;
    require!(
        !spectrum.null[last - 1] && gap > precision.pick(1e-4, 1e-9) * next,
        "the hyperplane is not unique: the two smallest principal variances are equal"
    );
    let axes = spectrum.axes.into_array::<f64>()?;
    let normal = axes.row(last);
    require!(
        normal[last].abs() > (8.0 * precision.epsilon() * top / gap).min(0.5),
        "the best hyperplane is vertical, so y is not a function of X along it"
    );
    let coefficients: Vec<_> = (0..last).map(|j| -normal[j] / normal[last]).collect();
    let [mean, _] = spectrum.data.moments.mean_terms();
    let intercept = mean[last] - coefficients.iter().zip(&mean).map(|(c, m)| c * m).sum::<f64>();
    Ok((coefficients, intercept))
}
