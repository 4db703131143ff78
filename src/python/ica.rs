//! FastICA.

use ndarray::Array2;
use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, dict};
use super::job::{Callback, run_with};
use crate::models::ica::{Contrast, Ica, Options};

#[derive(FromPyObject)]
pub enum Function {
    /// The name, and the `alpha` of logcosh.
    Named(String, f64),
    Custom(Callback),
}

/// `method` is the count, whether to whiten, and whether to deflate. `iteration` is the tolerance,
/// the most steps and the seed.
#[pyfunction]
pub fn ica_fit(
    py: Python,
    rows: Array,
    method: (usize, bool, bool),
    function: Function,
    iteration: (f64, usize, u64),
    start: Option<Array>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Dict> {
    let ((count, whiten, deflation), (tolerance, most_steps, seed)) = (method, iteration);
    let start = start.map(|start| start.matrix()).transpose()?;
    let found = run_with(py, f64::INFINITY, progress, |cx| {
        let custom;
        let contrast = match &function {
            Function::Named(name, _) if name == "exp" => Contrast::Exp,
            Function::Named(name, _) if name == "cube" => Contrast::Cube,
            Function::Named(_, alpha) => Contrast::LogCosh(*alpha),
            Function::Custom(callback) => {
                custom = |sources: Array2<f64>| {
                    callback.call(cx, move |function| {
                        let (values, slopes): (Array, Array) =
                            function.call1((Out::from(sources),))?.extract()?;
                        Ok((values.matrix()?, slopes.vector()?))
                    })
                };
                Contrast::Custom(&custom)
            }
        };
        let start = start.as_ref().map(|start| start.view());
        Ica::fit(
            cx,
            rows.cells(),
            &Options { count, whiten, deflation, contrast, tolerance, most_steps, start, seed },
        )
    })?;
    Ok(dict!(py,
        "frame" => Out::standardizer(&found.standardizer),
        "whitening" => Out::from(found.whitening),
        "components" => Out::from(found.components),
        "mixing" => Out::from(found.mixing),
        "doubtful" => found.doubtful,
        "steps" => found.steps,
        "converged" => found.converged,
    ))
}
