//! `RobustPCA`.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Out, dict};
use super::input::Input;
use super::job::run;
use super::record::{State, written};
use crate::models::robust::pca::{RobustPca, RobustPcaOptions};

super::exports!(robust_pca_fit);

#[pyfunction]
fn robust_pca_fit(
    py: Python,
    rows: Input,
    count: usize,
    scale: bool,
    support: f64,
    seed: u64,
) -> PyResult<State> {
    let options = RobustPcaOptions { count, scale, support, seed };
    let found =
        run(py, f64::INFINITY, |cx| rows.source(|rows| RobustPca::solve(cx, rows, options)))?;
    let own = dict!(py,
        cutoffs_: Out::from(found.cutoffs.to_vec()),
        outliers_: found.outliers.into_pyarray(py),
    );
    let state = written(py, found.pca)?;
    state.0.update(own.as_mapping())?;
    Ok(state)
}
