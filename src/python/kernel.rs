//! Kernel PCA.

use std::ops::Range;

use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, dict, precision};
use super::job::{Callback, run, run_with, work};
use super::tables::Input;
use crate::models::kernel::{self, Among, Evaluator, Kernel, KernelPca, Map, Options};

/// From the name, gamma, degree and constant term.
impl FromPyObject<'_, '_> for Kernel {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, gamma, degree, offset): (String, f64, f64, f64) = object.extract()?;
        Ok(match name.as_str() {
            "poly" => Self::Polynomial { gamma, degree, offset },
            "rbf" => Self::Rbf { gamma },
            "sigmoid" => Self::Sigmoid { gamma, offset },
            "cosine" => Self::Cosine,
            _ => Self::Linear,
        })
    }
}

/// From the count, whether to solve directly or to rounding, and whether the data is float32.
impl FromPyObject<'_, '_> for Options {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (count, direct, to_rounding, single) = object.extract()?;
        Ok(Self { count, direct, to_rounding, precision: precision(single) })
    }
}

fn state(
    py: Python,
    (found, evaluator): (KernelPca, Option<Evaluator>),
) -> PyResult<(Dict, bool, bool)> {
    let (coefficients, offsets, axes, standardizer) = match found.map {
        Map::Dual { coefficients, offsets } => {
            (Some(coefficients), Some(offsets), None, evaluator.map(|e| e.standardizer))
        }
        Map::Primal { standardizer, axes } => (None, None, Some(axes), Some(standardizer)),
    };
    let attributes = dict!(py,
        "eigenvalues_" => Out::from(found.values),
        "_roots" => Out::from(found.roots),
        "eigenvectors_" => Out::from(found.vectors),
        "_coefficients" => coefficients.map(Out::from),
        "_offsets" => offsets.map(Out::from),
        "_axes" => axes.map(Out::from),
        "_frame" => standardizer.as_ref().map(Out::standardizer),
    );
    Ok((attributes, found.converged, found.indefinite))
}

/// Refuses an exact fit that cannot fit in memory beside its kernel matrix.
#[pyfunction]
pub fn kernel_ensure(rows: usize, count: Option<usize>) -> PyResult<()> {
    Ok(kernel::ensure_exact(rows, count, true)?)
}

#[pyfunction]
pub fn kernel_fit_linear(
    py: Python,
    source: Input,
    options: Options,
) -> PyResult<(Dict, bool, bool)> {
    let found = run(py, f64::INFINITY, |cx| {
        source.with_source(None, |table| KernelPca::fit_linear(cx, table, options))
    })?;
    state(py, (found, None))
}

/// Without a kernel, `rows` is the kernel matrix.
#[pyfunction]
pub fn kernel_fit(
    py: Python,
    rows: Array,
    kernel: Option<Kernel>,
    options: Options,
) -> PyResult<(Dict, bool, bool)> {
    let cells = rows.cells();
    let found =
        run(
            py,
            work(cells, cells.rows()) + 4.0 * (cells.rows() as f64).powi(3),
            |cx| match kernel {
                None => Ok((KernelPca::fit_precomputed(cx, cells, options)?, None)),
                Some(kernel) => {
                    let evaluator = Evaluator::for_data(cx, kernel, cells)?;
                    Ok((KernelPca::fit(cx, &evaluator, cells, options)?, Some(evaluator)))
                }
            },
        )?;
    state(py, found)
}

/// Where a Nyström fit gets its kernel values.
pub enum Values {
    /// From the kernel, the rows and the landmarks.
    Own(Kernel, Array, Array),
    /// From the number of rows, the landmarks' kernel matrix, and a function of a range of rows.
    Given(usize, Array, Callback),
}

/// A derived conversion would report lack of memory as a wrong type.
impl FromPyObject<'_, '_> for Values {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.get_item(2)?.is_callable() {
            true => object.extract().map(|(rows, among, values)| Self::Given(rows, among, values)),
            false => object.extract().map(|(kernel, rows, basis)| Self::Own(kernel, rows, basis)),
        }
    }
}

#[pyfunction]
pub fn kernel_fit_nystrom(
    py: Python,
    values: Values,
    options: Options,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Dict, bool, bool)> {
    let found = run_with(py, f64::INFINITY, progress, |cx| match &values {
        Values::Own(kernel, rows, landmarks) => {
            let (found, evaluator) =
                KernelPca::fit_landmarks(cx, *kernel, rows.cells(), landmarks.cells(), options)?;
            Ok((found, Some(evaluator)))
        }
        Values::Given(rows, among, function) => {
            let against = |range: Range<usize>| {
                function.call(cx, move |f| {
                    Ok(f.call1((range.start, range.end))?.extract::<Array>()?.matrix()?)
                })
            };
            let among =
                Among { matrix: among.matrix()?, constant: 0.0, known: among.cells().precision() };
            Ok((KernelPca::fit_nystrom(cx, *rows, among, &against, options)?, None))
        }
    })?;
    state(py, found)
}

/// The kernel between `rows` and `basis`, less its constant, times `coefficients` if given.
#[pyfunction]
pub fn kernel_times(
    py: Python,
    kernel: Kernel,
    standardizer: Array,
    rows: Array,
    basis: Array,
    coefficients: Option<Array>,
) -> PyResult<Out> {
    run(py, work(basis.cells(), 8 * rows.cells().rows()), |cx| {
        let evaluator = Evaluator { kernel, standardizer: standardizer.standardizer()? };
        let basis = evaluator.points(basis.cells())?;
        Ok(Out::from(match coefficients {
            Some(coefficients) => {
                evaluator.times(cx, rows.cells(), &basis, coefficients.cells())?
            }
            None => evaluator.matrix(cx, rows.cells(), &basis)?,
        }))
    })
}

#[pyfunction]
pub fn kernel_pre_image(py: Python, matrix: Array, ridge: f64, rows: Array) -> PyResult<Out> {
    run(py, work(matrix.cells(), matrix.cells().rows()), |cx| {
        Ok(kernel::pre_image(cx, matrix.matrix()?, ridge, rows.matrix()?.view())?.into())
    })
}
