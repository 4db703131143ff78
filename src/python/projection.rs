//! Projections. A packed projection is the one object of the core that outlives a call.

use pyo3::prelude::*;

use super::arrays::{Array, Out};
use super::in_memory::InMemory;
use super::input::Input;
use super::record::Object;
use crate::kernels::Floats;
use crate::models::projection::Projection;
use crate::state::Purpose;

/// A projection whose matrix the core holds. It never changes, so threads can share it.
#[pyclass(frozen, module = "pcakit._pcakit")]
pub struct PackedProjection(Projection);

impl PackedProjection {
    fn scores(&self, py: Python, rows: Input, normalize: bool) -> PyResult<Floats> {
        rows.map(py, self.0.size(), |cx, rows| self.0.scores_of(cx, rows, normalize))
    }
}

#[pymethods]
impl PackedProjection {
    #[new]
    fn new(projection: Object) -> PyResult<Self> {
        projection.read(Purpose::Whole).map(Self)
    }

    fn transform(&self, py: Python, rows: Input, normalize: bool) -> PyResult<Out> {
        self.scores(py, rows, normalize).map(Out::Matrix)
    }

    /// The scores of one vector or of rows in a plain float array, and `None` for any other value.
    fn transform_plain(
        &self,
        value: &Bound<PyAny>,
        normalize: &Bound<PyAny>,
    ) -> PyResult<Option<Out>> {
        let Some(array) = Array::plain(value)?.filter(|array| matches!(array.dimensions, 1 | 2))
        else {
            return Ok(None);
        };
        let shaped = if array.dimensions == 1 { Out::Column } else { Out::Matrix };
        self.scores(value.py(), Input::InMemory(InMemory::Dense(array)), normalize.is_truthy()?)
            .map(shaped)
            .map(Some)
    }
}
