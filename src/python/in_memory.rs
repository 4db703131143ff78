//! Dense or sparse rows that Python holds in memory.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::Array;
use crate::error::Result;
use crate::memory::Reserve;
use crate::sources::{Borrower, Dense, Sparse};

/// The shape, whether it is compressed by columns, and indptr, indices and data.
type ScipyParts = ((usize, usize), bool, [Array; 3]);

pub enum InMemory {
    Dense(Array),
    Sparse(Box<ScipyParts>, #[allow(dead_code, reason = "it is held for its drop")] Reserve),
}

impl FromPyObject<'_, '_> for InMemory {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if !object.is_instance_of::<PyTuple>() {
            return object.extract().map(Self::Dense);
        }
        let reserve = Reserve::covering(object.get_item(0)?.get_item(1)?.extract()?)?;
        Ok(Self::Sparse(Box::new(object.extract()?), reserve))
    }
}

impl InMemory {
    pub fn lend(&self, weights: Option<&[f64]>, job: Borrower) -> Result<()> {
        match self {
            Self::Dense(array) => {
                job(&Dense { entries: array.entries(), weights, missing_values: None })
            }
            Self::Sparse(parts, _) => {
                let (shape, by_columns, arrays) = &**parts;
                let arrays = arrays.each_ref().map(Array::entries);
                job(&Sparse::new(*shape, *by_columns, arrays)?.with(weights, None))
            }
        }
    }
}
