//! The arithmetic behind the diagnostics.

use pyo3::prelude::*;

use super::arrays::{Array, Out, precision};
use super::job::{run, work};
use super::tables::Input;
use crate::sources::refuse_non_finite;
use crate::spectrum::{Count, Request, all_values, evidence, rules};

/// Every principal variance over the square of the unit that is returned next; if asked, the log
/// evidence for 1, 2, … components; and the columns' means, in two terms, and scales.
#[pyfunction]
pub fn all_variances(
    py: Python,
    source: Input,
    weights: Option<Array>,
    center: bool,
    scale: bool,
    with_evidence: bool,
) -> PyResult<(Out, f64, Out, Out)> {
    let request = Request { center, scale, ..Request::centred(Count::All) };
    run(py, source.work(), |cx| {
        let (data, values) =
            source.with_source(weights.as_ref(), |table| all_values(cx, table, &request))?;
        let curve = if with_evidence { evidence::curve(&data, &values) } else { Vec::new() };
        let variances: Vec<_> = values.iter().map(|value| value / data.divisor).collect();
        let ([mean, mean_low], scales) = (data.moments.mean_terms(), data.scales());
        Ok((
            variances.into(),
            data.unit.recip(),
            curve.into(),
            Out::rows(&[&mean, &mean_low, &scales]),
        ))
    })
}

/// A variance is null up to these shares of the largest one, and of its uncentred mean square.
#[pyfunction]
pub fn null_shares(single: bool, rows: f64, columns: usize) -> (f64, f64) {
    (rules::null_share(precision(single)), precision(single).storage_share(rows, columns))
}

#[pyfunction]
pub fn total_least_squares(py: Python, table: Array) -> PyResult<(Out, f64)> {
    let cells = table.cells();
    run(py, work(cells, 4 * cells.columns()), |cx| {
        let (coefficients, intercept) = crate::models::total_least_squares::fit(cx, cells)?;
        Ok((Out::Vector(coefficients, cells.precision()), intercept))
    })
}

/// The rotation, and whether it converged.
#[pyfunction]
pub fn varimax(py: Python, loadings: Array, normalize: bool) -> PyResult<(Out, bool)> {
    run(py, f64::INFINITY, |cx| {
        refuse_non_finite(cx, loadings.cells(), |value| !value.is_finite())?;
        let (rotation, converged) =
            crate::models::varimax::rotation(cx, loadings.cells(), normalize)?;
        Ok((rotation.into(), converged))
    })
}
