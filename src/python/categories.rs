//! The distinct values of a column of Python objects.

use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::memory::with_capacity;

super::exports! { factorize }

/// Each object's code, and a dict from the distinct objects to their codes, in order of appearance.
#[pyfunction]
fn factorize<'py>(
    objects: Bound<'py, PyArray1<Py<PyAny>>>,
) -> PyResult<(Bound<'py, PyArray1<u32>>, Bound<'py, PyDict>)> {
    let (py, objects) = (objects.py(), objects.try_readonly()?);
    let (known, mut codes) = (PyDict::new(py), with_capacity(objects.as_array().len())?);
    // A reader of files makes one object for each distinct text, so most are known by their address.
    let mut recent = [(0, 0); 4096];
    for object in objects.as_array() {
        let address = object.as_ptr() as usize;
        let slot = &mut recent[((address >> 4) ^ (address >> 16)) % 4096];
        if slot.0 != address {
            let object = object.bind(py).clone();
            let code = known.get_item(&object)?.map(|code| code.extract()).transpose()?;
            *slot = (address, code.unwrap_or(known.len() as u32));
            if code.is_none() {
                known.set_item(object, slot.1)?;
            }
        }
        codes.push(slot.1);
    }
    Ok((codes.into_pyarray(py), known))
}
