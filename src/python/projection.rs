//! Projections. A packed projection is the one object of the core that outlives a call.

use pyo3::prelude::*;

use super::arrays::Out;
use super::input::Input;
use super::record::Object;
use crate::models::projection::Projection;
use crate::state::Purpose;

/// A projection whose matrix the core holds. It never changes, so threads can share it.
#[pyclass(frozen, module = "pcakit._pcakit")]
pub struct PackedProjection(Projection);

#[pymethods]
impl PackedProjection {
    #[new]
    fn new(projection: Object) -> PyResult<Self> {
        projection.read(Purpose::Whole).map(Self)
    }

    fn transform(&self, py: Python, rows: Input, normalize: bool) -> PyResult<Out> {
        rows.map(py, self.0.size(), |cx, rows| self.0.scores_of(cx, rows, normalize))
            .map(Out::Matrix)
    }
}
