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
        let (set, cause) = match error {
            Error::Member { index, cause } => (Some(index), *cause),
            other => (None, other),
        };
        let text = match cause {
            Error::Memory { .. } => return PyMemoryError::new_err(whole),
            Error::Unset { .. } => return PyAttributeError::new_err(whole),
            Error::Interrupted => return PyKeyboardInterrupt::new_err(whole),
            Error::NotConverged => return PyRuntimeError::new_err(whole),
            Error::Invalid(_) if set.is_none() => return PyValueError::new_err(whole),
            Error::NonFinite { .. } => cause.clone().kind_and_place().0.into(),
            Error::Marked { value, .. }
            | Error::NotGenotype { value, .. }
            | Error::Negative { value, .. } => value.to_string(),
            _ => cause.to_string(),
        };
        let (kind, row, columns) = cause.kind_and_place();
        Refusal::new_err((kind, text, row, columns, set))
    }
}

/// Converts a Dask worker's refusal of a NaN back to the core's error.
pub fn as_missing_value(py: Python, error: &PyErr) -> Option<Error> {
    let arguments = error.is_instance_of::<Refusal>(py).then(|| error.value(py).getattr("args"))?;
    let (kind, _, row, [column], _): (String, String, _, [usize; 1], Option<usize>) =
        arguments.ok()?.extract().ok()?;
    (kind == "NaN").then_some(Error::NonFinite { row, column, value: f64::NAN })
}
