//! The truncated SVD.

use pyo3::prelude::*;

use super::arrays::{Dict, Out, dict};
use super::attributes::{Model, get};
use super::input::Input;
use super::job::run;
use crate::maps::{LinearMap, Standardizer};
use crate::models::truncated_svd::TruncatedSvd;

super::exports!(truncated_svd_fit, truncated_svd_map);

/// The attributes, whether the fit converged, and whether its variances fit their dtype.
#[pyfunction]
fn truncated_svd_fit(py: Python, rows: Input, count: usize) -> PyResult<(Dict, bool, bool)> {
    let fit =
        |cx: &_| rows.source(|rows| Ok((TruncatedSvd::solve(cx, rows, count)?, rows.precision())));
    let (found, precision) = run(py, 2.0 * rows.work(), fit)?;
    let (variances, top) =
        (found.explained_variance().to_vec(), crate::real::largest(&found.deviations));
    let state = dict!(py,
        n_features_in_: found.axes.entries().columns(),
        components_: Out::narrowed(found.axes, precision)?,
        singular_values_: Out::Vector(found.singular_values, precision),
        explained_variance_: Out::Vector(variances, precision),
        explained_variance_ratio_: Out::Vector(found.ratios.to_vec(), precision),
    );
    Ok((state, found.converged, top == 0.0 || precision.holds(top * top)))
}

#[pyfunction]
fn truncated_svd_map(rows: Input, model: Model, inverse: bool) -> PyResult<Out> {
    let axes = get!(model.components_).matrix()?;
    let plain = Standardizer::identity(axes.columns());
    let map = LinearMap::new(&plain, axes);
    let job = |cx: &_, rows: &dyn crate::sources::Source| {
        if inverse { map.backward(cx, rows) } else { map.forward(cx, rows) }
    };
    rows.map(model.py(), axes.rows() * axes.columns(), job).map(Out::Matrix)
}
