//! Kernel PCA. Python keeps the basis, which may be sparse, and computes the kernels that the core
//! cannot, so each method also takes the basis and the options.

use pyo3::prelude::*;

use super::arrays::Out;
use super::input::Input;
use super::job::run;
use super::record::{Object, State, written};
use crate::models::kernel::KernelPca;
use crate::models::traits::{Model, Scores, Statistic};
use crate::state::Purpose;

super::exports! {
    kernel_training_scores kernel_transform kernel_inverse_transform kernel_projection
    kernel_statistic kernel_spectrum
}

fn read<'a>(model: &'a Object, options: &Object, purpose: Purpose) -> PyResult<KernelPca<'a>> {
    Ok(KernelPca { options: options.options()?, ..model.read(purpose)? })
}

#[pyfunction]
fn kernel_training_scores(model: Object) -> PyResult<Out> {
    Ok(model.read::<KernelPca>(Purpose::Spectrum)?.training_scores()?.into())
}

#[pyfunction]
fn kernel_transform(rows: Input, model: Object, basis: Input, options: Object) -> PyResult<Out> {
    let fitted = read(&model, &options, Purpose::Transform)?;
    rows.map(model.py(), fitted.size(), |cx, rows| {
        basis.source(|basis| fitted.scores_by(cx, rows, basis))
    })
    .map(Out::Matrix)
}

#[pyfunction]
fn kernel_inverse_transform(scores: Input, model: Object, options: Object) -> PyResult<Out> {
    let fitted = read(&model, &options, Purpose::Inverse)?;
    scores.map(model.py(), fitted.size(), |cx, scores| fitted.rows_of(cx, scores)).map(Out::Matrix)
}

#[pyfunction]
fn kernel_projection<'py>(
    basis: Input,
    model: Object<'py>,
    options: Object,
) -> PyResult<State<'py>> {
    let (py, fitted) = (model.py(), read(&model, &options, Purpose::Transform)?);
    written(py, run(py, f64::INFINITY, |cx| basis.source(|basis| fitted.affine_by(cx, basis)))?)
}

/// Each row's statistic, and whether all are within the range of their dtype.
#[pyfunction]
fn kernel_statistic(
    rows: Input,
    model: Object,
    basis: Input,
    options: Object,
    which: Statistic,
) -> PyResult<(Out, bool)> {
    let fitted = read(&model, &options, Purpose::Monitor)?;
    let found = rows.map(model.py(), fitted.size(), |cx, rows| {
        basis.source(|basis| fitted.statistic_by(cx, [rows, basis], which))
    })?;
    Ok((Out::Column(found.values), found.in_range))
}

#[pyfunction]
fn kernel_spectrum(model: Object) -> PyResult<(Out, Out)> {
    Ok(model.read::<KernelPca>(Purpose::Spectrum)?.spectrum().map(Out::from).into())
}
