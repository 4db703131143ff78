//! `RobustPCA`.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Out, dict};
use super::attributes::Model;
use super::input::Input;
use super::job::run;
use super::pca::{Reads, State, state, view};
use crate::models::pca::Statistic;
use crate::models::robust::pca::{RobustPca, RobustPcaOptions};

super::exports!(robust_pca_fit, pca_distances);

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
        solver_: "robust",
        cutoffs_: Out::from(found.cutoffs.to_vec()),
        outliers_: found.outliers.into_pyarray(py),
        _score_lengths: Out::from(found.score_lengths),
    );
    let state = state(py, found.pca)?;
    state.0.update(own.as_mapping())?;
    Ok(state)
}

#[pyfunction]
fn pca_distances(rows: Input, model: Model, statistic: Statistic) -> PyResult<Out> {
    let pca = view(&model, Reads::Variances)?;
    rows.map(model.py(), 2 * pca.size(), |cx, rows| pca.distances(cx, rows, statistic))
        .map(Out::Column)
}
