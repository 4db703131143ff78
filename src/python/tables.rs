//! Dense, sparse and remote tables, and the passes that Dask workers run on their blocks.

use ndarray::{Array2, ArrayView2};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{Array, Out, precision};
use super::job::{Callback, run, work};
use crate::data::{Dense, Frame, Matrix, Side, Sparse};
use crate::error::{Error, Result, require};
use crate::linalg::Floats;
use crate::moments::{Detail, Moments, Storage, Table};
use crate::parallel::Ctx;
use crate::real::Precision;

pub enum Source {
    Dense(Array),
    /// The shape, whether it is compressed by columns, and indptr, indices and data.
    Sparse(Box<((usize, usize), bool, [Array; 3])>),
    Remote(Remote),
}

impl FromPyObject<'_, '_> for Source {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<numpy::PyUntypedArray>() {
            Ok(Self::Dense(object.extract()?))
        } else if object.is_instance_of::<PyTuple>() {
            Ok(Self::Sparse(Box::new(object.extract()?)))
        } else {
            let (shape, single) =
                (object.getattr("shape")?.extract()?, object.getattr("single")?.extract()?);
            Ok(Self::Remote(Remote {
                object: object.extract()?,
                shape,
                precision: precision(single),
            }))
        }
    }
}

impl Source {
    /// About the work of a full decomposition.
    pub fn work(&self) -> f64 {
        match self {
            Self::Dense(array) => {
                work(array.cells(), 4 * array.cells().columns().min(array.cells().rows()))
            }
            _ => f64::INFINITY,
        }
    }

    /// The same where a square matrix is formed on `side`, even if that is the long one.
    pub fn work_on(&self, side: Side) -> f64 {
        let Self::Dense(array) = self else { return self.work() };
        let order = side.orient((array.cells().rows(), array.cells().columns())).1;
        self.work() + 4.0 * (order as f64).powi(3)
    }

    /// A remote table applies its weights itself.
    pub fn with_table<R>(
        &self,
        cx: &Ctx,
        weights: Option<&Array>,
        job: impl FnOnce(&dyn Table) -> Result<R>,
    ) -> Result<R> {
        let weights = weights.map(Array::vector).transpose()?;
        let weights = weights.as_deref();
        match self {
            Self::Dense(array) => job(&Dense { cells: array.cells(), weights }),
            Self::Sparse(parts) => {
                let mut sparse =
                    Sparse::new(cx, parts.0, parts.1, parts.2.each_ref().map(Array::cells))?;
                sparse.weights = weights;
                job(&sparse)
            }
            Self::Remote(remote) => job(remote),
        }
    }
}

/// Weight, rows, the four vectors of [`Moments`] in rows, and the scatter matrix.
type Packed<A> = (f64, usize, A, Option<A>);

impl FromPyObject<'_, '_> for Moments {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (weight, rows, vectors, scatter): Packed<Array> = object.extract()?;
        let ([unit, mean, rest, squares], scatter) =
            (vectors.vectors()?, scatter.map(|s| s.matrix()).transpose()?);
        let square =
            scatter.as_ref().is_none_or(|scatter| scatter.dim() == (unit.len(), unit.len()));
        if !square || rows == 0 || unit.is_empty() {
            return Err(Error::Invalid("the moments' arrays do not fit each other".into()).into());
        }
        Ok(Self { weight, rows, unit, mean, rest, squares, scatter })
    }
}

impl<'py> IntoPyObject<'py> for Moments {
    type Target = PyTuple;
    type Output = Bound<'py, PyTuple>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let vectors = Out::rows(&[&self.unit, &self.mean, &self.rest, &self.squares]);
        (self.weight, self.rows, vectors, self.scatter.map(Out::from)).into_pyobject(py)
    }
}

/// A table whose passes a Python object hands out to other machines.
pub struct Remote {
    object: Callback,
    shape: (usize, usize),
    precision: Precision,
}

impl Table for Remote {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn precision(&self) -> Precision {
        self.precision
    }

    fn storage(&self) -> Storage {
        Storage::Remote
    }

    fn moments(&self, cx: &Ctx, detail: Detail) -> Result<Moments> {
        let arguments = (detail.full, detail.compute == Precision::Single);
        self.object.call(cx, move |object| object.call_method1("moments", arguments)?.extract())
    }

    fn matrix<'a>(&'a self, _: &Ctx, frame: &'a Frame, side: Side) -> Result<Box<dyn Matrix + 'a>> {
        Ok(Box::new(RemoteMatrix { table: self, frame, side }))
    }
}

struct RemoteMatrix<'a> {
    table: &'a Remote,
    frame: &'a Frame,
    side: Side,
}

impl RemoteMatrix<'_> {
    fn pass(
        &self,
        cx: &Ctx,
        name: &'static str,
        compute: Precision,
        vectors: Option<ArrayView2<f64>>,
    ) -> Result<Array2<f64>> {
        let vectors = vectors.map(|vectors| Out::from(vectors.to_owned()));
        let arguments = (
            name,
            Out::frame(self.frame),
            self.side == Side::Rows,
            compute == Precision::Single,
            vectors,
        );
        self.table.object.call(cx, move |object| {
            Ok(object.call_method1("matrix_pass", arguments)?.extract::<Array>()?.matrix()?)
        })
    }
}

impl Matrix for RemoteMatrix<'_> {
    fn cross(&self, cx: &Ctx, compute: Precision) -> Result<Array2<f64>> {
        self.pass(cx, "cross", compute, None)
    }

    fn normal(
        &self,
        cx: &Ctx,
        compute: Precision,
        vectors: ArrayView2<f64>,
    ) -> Result<Array2<f64>> {
        self.pass(cx, "normal", compute, Some(vectors))
    }

    fn lift(&self, cx: &Ctx, compute: Precision, vectors: ArrayView2<f64>) -> Result<Floats> {
        Floats::from(self.pass(cx, "lift", compute, Some(vectors))?)
            .into_precision(self.table.precision)
    }

    fn factor(&self, cx: &Ctx, vectors: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        self.pass(cx, "factor", Precision::Double, vectors)
    }

    fn remainder(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        Ok(self.pass(cx, "remainder", Precision::Double, Some(vectors))?.sum())
    }
}

#[pyfunction]
pub fn moments(
    py: Python,
    source: Source,
    weights: Option<Array>,
    full: bool,
    single: bool,
) -> PyResult<Moments> {
    let detail = Detail { full, compute: precision(single), each_column: true };
    let work = if full { source.work_on(Side::Columns) } else { source.work() };
    run(py, work, |cx| source.with_table(cx, weights.as_ref(), |table| table.moments(cx, detail)))
}

#[pyfunction]
pub fn merge_moments(py: Python, a: Moments, b: Moments) -> PyResult<Moments> {
    Ok(py.detach(|| a.merge(b))?)
}

/// The covariance, or without `ddof` the correlation, in the data's precision.
#[pyfunction]
pub fn scatter(
    py: Python,
    source: Source,
    weights: Option<Array>,
    ddof: Option<f64>,
) -> PyResult<(Out, bool)> {
    let (matrix, in_range) = run(py, source.work_on(Side::Columns), |cx| {
        source.with_table(cx, weights.as_ref(), |table| crate::moments::covariance(cx, table, ddof))
    })?;
    Ok((matrix.into(), in_range))
}

/// One method of [`Matrix`], by name, on one block.
#[pyfunction]
pub fn matrix_pass(
    py: Python,
    block: Array,
    weights: Option<Array>,
    task: (String, Array, bool, bool, Option<Array>),
) -> PyResult<Out> {
    let (name, frame, by_rows, single, vectors) = task;
    let (cells, side) = (block.cells(), if by_rows { Side::Rows } else { Side::Columns });
    let order = side.orient((cells.rows(), cells.columns())).1;
    run(py, work(cells, 64) + (order as f64).powi(3), |cx| {
        let (weights, frame) = (weights.map(|w| w.vector()).transpose()?, frame.frame()?);
        let vectors = vectors.map(|v| v.matrix()).transpose()?;
        require!(
            frame.columns() == cells.columns()
                && weights.as_ref().is_none_or(|weights| weights.len() == cells.rows())
                && vectors.as_ref().is_none_or(|vectors| vectors.ncols() == order)
                && cells.rows() * cells.columns() > 0,
            "a block is {} by {}, which is not the shape that its Dask array declares",
            cells.rows(),
            cells.columns()
        );
        let (matrix, compute) =
            (Dense { cells, weights: weights.as_deref() }.framed(&frame, side), precision(single));
        Ok(match (name.as_str(), vectors.as_ref().map(|vectors| vectors.view())) {
            ("normal", Some(vectors)) => matrix.normal(cx, compute, vectors)?.into(),
            ("lift", Some(vectors)) => matrix.lift(cx, compute, vectors)?.into(),
            ("remainder", Some(vectors)) => vec![matrix.remainder(cx, vectors)?].into(),
            ("factor", vectors) => matrix.factor(cx, vectors)?.into(),
            _ => matrix.cross(cx, compute)?.into(),
        })
    })
}
