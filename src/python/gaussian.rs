//! The multivariate Gaussian.

use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, dict};
use super::job::{run, work};
use crate::error::require;
use crate::models::gaussian::{Gaussian, Shrinkage};
use crate::sources::Dense;

fn state(py: Python, fitted: Gaussian) -> PyResult<Dict> {
    Ok(dict!(py,
        "n_features_in_" => fitted.scale.len(),
        "shrinkage_" => fitted.shrinkage,
        "_frame" => Out::standardizer(&fitted.standardizer()),
        "_log_peak" => fitted.log_peak(),
        "_root" => Out::from(fitted.root),
        "_inverse" => Out::from(fitted.inverse),
    ))
}

/// Without a `shrinkage`, Ledoit and Wolf's is used.
#[pyfunction]
pub fn gaussian_fit(py: Python, rows: Array, ddof: f64, shrinkage: Option<f64>) -> PyResult<Dict> {
    let (cells, shrinkage) =
        (rows.cells(), shrinkage.map_or(Shrinkage::LedoitWolf, Shrinkage::Fixed));
    let work = work(cells, cells.columns()) + 8.0 * (cells.columns() as f64).powi(3);
    state(py, run(py, work, |cx| Gaussian::fit(cx, Dense::from(cells), ddof, shrinkage))?)
}

#[pyfunction]
pub fn gaussian_from(py: Python, mean: Array, covariance: Array) -> PyResult<Dict> {
    let cells = covariance.cells();
    state(
        py,
        run(py, work(cells, 8 * cells.rows()), |cx| {
            Gaussian::from_parameters(cx, mean.vector()?, cells)
        })?,
    )
}

/// The marginal of some columns or, given their values, the conditional of the others.
#[pyfunction]
pub fn gaussian_part(
    py: Python,
    standardizer: Array,
    root: Array,
    columns: Vec<usize>,
    values: Option<Vec<f64>>,
) -> PyResult<Dict> {
    let found = run(py, work(root.cells(), 2 * root.cells().rows()), |cx| {
        let (standardizer, root) = (standardizer.standardizer()?, root.matrix()?);
        require!(
            root.dim() == (standardizer.columns(), standardizer.columns()),
            "the model's arrays do not fit each other"
        );
        let scale =
            standardizer.inverse_scale.iter().map(|inverse_scale| inverse_scale.recip()).collect();
        let whole = Gaussian {
            mean: [standardizer.mean, standardizer.mean_low],
            scale,
            root,
            inverse: Default::default(),
            shrinkage: 0.0,
        };
        match values {
            Some(values) => whole.condition(cx, &columns, &values),
            None => whole.marginal(cx, &columns),
        }
    })?;
    state(py, found)
}
