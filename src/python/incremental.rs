//! `IncrementalPCA`. Each step returns the attributes of a new stream, which share the arrays that
//! it left alone.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{Array, Dict, Out, dict};
use super::attributes::{Model, get};
use super::input::Input;
use super::job::run;
use super::pca::State;
use crate::kernels::{Floats, MatrixView};
use crate::models::incremental::{Options, Shared, Stream};
use crate::moments::Moments;
use crate::real::Precision;

super::exports!(stream_extend, stream_merge, stream_decompose, stream_variances);

#[derive(Clone)]
enum Matrix {
    Python(Arc<Array>),
    New(Arc<Floats>),
}

impl From<Floats> for Matrix {
    fn from(matrix: Floats) -> Self {
        Self::New(Arc::new(matrix))
    }
}

impl Shared for Matrix {
    fn entries(&self) -> MatrixView<'_> {
        match self {
            Self::Python(array) => array.entries(),
            Self::New(matrix) => matrix.entries(),
        }
    }
}

impl<'py> IntoPyObject<'py> for Matrix {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::Python(array) => Ok(array.owner.bind(py).clone()),
            Self::New(matrix) => Out::from(Arc::unwrap_or_clone(matrix)).into_pyobject(py),
        }
    }
}

/// From its fields, in their order.
impl FromPyObject<'_, '_> for Options {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        object.extract().map(|(count, memory, halflife)| Self { count, memory, halflife })
    }
}

fn stream(model: &Model) -> PyResult<Stream<Matrix>> {
    let held = |array: Array| Matrix::Python(Arc::new(array));
    let factor: Vec<_> = get!(model._factor).arrays()?.into_iter().map(held).collect();
    let waiting: Vec<_> = get!(model._waiting).arrays()?.into_iter().map(held).collect();
    let seen: usize = get!(model.n_samples_seen_).extract()?;
    let rows = seen.saturating_sub(waiting.iter().map(|block| block.entries().rows()).sum());
    let unit = get!(model._column_units).values()?;
    let columns = (unit.len(), "_column_units");
    let weight: f64 = get!(model._column_weight).extract()?;
    let stream = Stream {
        moments: Moments {
            weight,
            pair_weight: weight - 1.0,
            rows,
            unit,
            mean: get!(model._column_means).values_of(columns)?,
            mean_low: get!(model._column_means_low).values_of(columns)?,
            squares: get!(model._column_squares).values_of(columns)?,
            scatter: None,
        },
        scatter: get!(model._scatter)
            .optional()
            .map(|scatter| scatter.array(2).map(held))
            .transpose()?,
        start: get!(model._start).optional().map(|start| start.array(2).map(held)).transpose()?,
        factor,
        waiting,
        precision: model.precision()?,
        exact: get!(model.exact_).truth()?,
    };
    stream.check()?;
    Ok(stream)
}

fn state(py: Python, stream: Stream<Matrix>) -> PyResult<Dict> {
    Ok(dict!(py,
        n_features_in_: stream.columns(),
        n_samples_seen_: stream.rows(),
        exact_: stream.exact,
        _single: stream.precision == Precision::Single,
        _column_weight: stream.moments.weight,
        _column_units: Out::from(stream.moments.unit),
        _column_means: Out::from(stream.moments.mean),
        _column_means_low: Out::from(stream.moments.mean_low),
        _column_squares: Out::from(stream.moments.squares),
        _scatter: stream.scatter,
        _factor: PyTuple::new(py, stream.factor)?,
        _waiting: PyTuple::new(py, stream.waiting)?,
        _start: stream.start,
    ))
}

#[pyfunction]
fn stream_extend<'py>(
    py: Python<'py>,
    batch: Input,
    before: Option<Model>,
    options: Options,
) -> PyResult<Dict<'py>> {
    let before = before.as_ref().map(stream).transpose()?;
    let work =
        before.as_ref().filter(|seen| options.halflife.is_none() || seen.columns() < 64).map_or(
            batch.work() + batch.work_by(|_, columns| 16.0 * (columns as f64).powi(2)),
            |seen| batch.work_by(|rows, _| seen.work_to_add(rows)),
        );
    let job = |cx: &_| batch.source(|batch| Stream::extended(before, cx, batch, options));
    state(py, run(py, work, job)?)
}

/// Without `ours`, a stream like `theirs`.
#[pyfunction]
fn stream_merge<'py>(
    ours: Option<Model>,
    theirs: Model<'py>,
    options: Options,
) -> PyResult<Dict<'py>> {
    let (py, other) = (theirs.py(), stream(&theirs)?);
    let Some(ours) = ours.as_ref().map(stream).transpose()? else { return state(py, other) };
    let work = 2.0 * (ours.columns() as f64).powi(3);
    state(py, run(py, work, |cx| ours.followed_by(cx, other, options))?)
}

/// The stream with the work that this has done on it, and its components.
#[pyfunction]
fn stream_decompose(model: Model<'_>, count: Option<usize>) -> PyResult<(Dict<'_>, State<'_>)> {
    let (py, stream) = (model.py(), stream(&model)?);
    let work = 8.0 * stream.columns() as f64 * (stream.columns().min(stream.rows()) as f64).powi(2);
    let (stream, pca) = run(py, work, |cx| stream.decomposed(cx, count))?;
    Ok((state(py, stream)?, super::pca::state(py, pca)?))
}

#[pyfunction]
fn stream_variances(model: Model) -> PyResult<Out> {
    let stream = stream(&model)?;
    let variances =
        run(model.py(), 16.0 * (stream.columns() as f64).powi(2), |cx| stream.variances(cx))?;
    Ok(Out::Vector(variances, stream.precision))
}
