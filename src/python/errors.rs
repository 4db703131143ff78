//! The core's errors as exceptions.

use pyo3::create_exception;
use pyo3::exceptions::{
    PyAttributeError, PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;

use crate::error::Error;

create_exception!(
    pcakit._pcakit,
    Refusal,
    PyValueError,
    "An error that Python adds labels to. Its arguments are the kind, the text or the entry's value, \
     the row, the columns and the position of the data set in a batch."
);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let whole = error.to_string();
        let (member, cause) = match error {
            Error::Member { index, cause } => (Some(index), *cause),
            other => (None, other),
        };
        let text = match cause {
            Error::NonFinite { value, .. } => {
                (if value.is_nan() { "NaN" } else { "infinity" }).into()
            }
            Error::Marked { value, .. }
            | Error::NotGenotype { value, .. }
            | Error::Negative { value, .. } => value.to_string(),
            _ => cause.to_string(),
        };
        let (kind, row, columns) = match cause {
            Error::Memory { .. } => return PyMemoryError::new_err(whole),
            Error::Unset { .. } => return PyAttributeError::new_err(whole),
            Error::Interrupted => return PyKeyboardInterrupt::new_err(whole),
            Error::NotConverged => return PyRuntimeError::new_err(whole),
            Error::Invalid(_) if member.is_none() => return PyValueError::new_err(whole),
            Error::Invalid(_) | Error::Member { .. } => ("invalid", None, Vec::new()),
            Error::Overflow => ("overflow", None, Vec::new()),
            Error::NonFinite { row, column, value } => {
                (if value.is_nan() { "NaN" } else { "infinity" }, Some(row), vec![column])
            }
            Error::Marked { row, column, .. } => ("marked", Some(row), vec![column]),
            Error::NotGenotype { row, column, .. } => ("genotype", Some(row), vec![column]),
            Error::Negative { row, column, .. } => ("negative", Some(row), vec![column]),
            Error::EmptyRow { row } => ("empty row", Some(row), Vec::new()),
            Error::Identifier { column, .. } => ("identifier", None, vec![column]),
            Error::EmptyColumn { column } | Error::ConstantColumn { column } => {
                ("column", None, vec![column])
            }
            Error::NotOrdinal { column, .. } => ("column", None, vec![column]),
            Error::NoOverlap { columns } => ("column", None, columns),
            Error::Hyperplane { columns } => ("hyperplane", None, columns),
            Error::Singular { columns } => ("singular", None, columns),
        };
        Refusal::new_err((kind, text, row, columns, member))
    }
}

/// Converts a Dask worker's refusal of a NaN back to the core's error.
pub fn as_gap(py: Python, error: &PyErr) -> Option<Error> {
    let arguments = error.is_instance_of::<Refusal>(py).then(|| error.value(py).getattr("args"))?;
    let (kind, _, row, [column], _): (String, String, _, [usize; 1], Option<usize>) =
        arguments.ok()?.extract().ok()?;
    (kind == "NaN").then_some(Error::NonFinite { row, column, value: f64::NAN })
}
