//! Dense, sparse and remote tables, and the passes that Dask workers run on their blocks.

use ndarray::{Array2, ArrayView2};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{Array, Out, precision};
use super::job::{Callback, run, work};
use crate::error::{Error, Result, require};
use crate::linalg::{Floats, Scatter, worst_slip};
use crate::memory::{Reserve, copy};
use crate::moments::{Moments, Standardizer};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::{Dense, Detail, Operator, Side, Source, Sparse, Storage};

/// The shape, whether it is compressed by columns, and indptr, indices and data.
type Compressed = ((usize, usize), bool, [Array; 3]);

pub fn sparse((shape, by_columns, arrays): &Compressed) -> Result<Sparse<'_>> {
    Sparse::new(*shape, *by_columns, arrays.each_ref().map(Array::cells))
}

pub enum Input {
    Dense(Array),
    Sparse(Box<Compressed>, #[expect(dead_code, reason = "it is held for its drop")] Reserve),
    Remote(Remote),
}

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<numpy::PyUntypedArray>() {
            Ok(Self::Dense(object.extract()?))
        } else if object.is_instance_of::<PyTuple>() {
            let reserve = Reserve::covering(object.get_item(0)?.get_item(1)?.extract()?)?;
            Ok(Self::Sparse(Box::new(object.extract()?), reserve))
        } else {
            let (shape, single): ((usize, usize), bool) =
                (object.getattr("shape")?.extract()?, object.getattr("single")?.extract()?);
            Ok(Self::Remote(Remote {
                object: object.extract()?,
                shape,
                precision: precision(single),
                _reserve: Reserve::covering(shape.1)?,
            }))
        }
    }
}

impl Input {
    /// About the work of a full decomposition.
    pub fn work(&self) -> f64 {
        match self {
            Self::Dense(array) => {
                let (rows, columns) = (array.cells().rows(), array.cells().columns());
                // A wide table is read once more for its means, and again for its axes.
                let passes = if rows < columns { 2 * rows + 48 } else { 3 * columns / 5 + 16 };
                work(array.cells(), passes) + 4.0 * (rows.min(columns) as f64).powi(3)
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
    pub fn with_source<R>(
        &self,
        weights: Option<&Array>,
        job: impl FnOnce(&dyn Source) -> Result<R>,
    ) -> Result<R> {
        let weights = weights.map(Array::vector).transpose()?;
        let weights = weights.as_deref();
        match self {
            Self::Dense(array) => job(&Dense { cells: array.cells(), weights }),
            Self::Sparse(parts, _) => {
                let mut sparse = sparse(parts)?;
                sparse.weights = weights;
                job(&sparse)
            }
            Self::Remote(remote) => job(remote),
        }
    }
}

/// Weight, rows, the four vectors of [`Moments`] in rows, and the scatter matrix.
pub type Packed<A> = (f64, usize, A, Option<A>);

impl FromPyObject<'_, '_> for Moments {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (weight, rows, vectors, scatter): Packed<Array> = object.extract()?;
        let ([unit, mean, mean_low, squares], scatter) =
            (vectors.vectors()?, scatter.map(|s| s.matrix()).transpose()?);
        let square =
            scatter.as_ref().is_none_or(|scatter| scatter.dim() == (unit.len(), unit.len()));
        if !square || rows == 0 || unit.is_empty() {
            return Err(Error::Invalid("the moments' arrays do not fit each other".into()).into());
        }
        let scatter = scatter.map(|matrix| Scatter::new(matrix, worst_slip(Precision::Double)));
        Ok(Self { weight, rows, unit, mean, mean_low, squares, scatter })
    }
}

pub fn packed(cx: &Ctx, moments: Moments) -> Result<Packed<Out>> {
    let vectors = Out::rows(&[&moments.unit, &moments.mean, &moments.mean_low, &moments.squares]);
    let scatter = moments.scatter.map(|scatter| scatter.into_matrix(cx)).transpose()?;
    Ok((moments.weight, moments.rows, vectors, scatter.map(Out::from)))
}

/// A table whose passes a Python object hands out to other machines.
pub struct Remote {
    object: Callback,
    shape: (usize, usize),
    precision: Precision,
    _reserve: Reserve,
}

impl Source for Remote {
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
        let mut moments: Moments = self
            .object
            .call(cx, move |object| object.call_method1("moments", arguments)?.extract())?;
        if let Some(scatter) = moments.scatter.as_mut().filter(|_| arguments.1) {
            scatter.rounding.add(worst_slip(Precision::Single), moments.squares.iter().copied());
        }
        Ok(moments)
    }

    fn operator<'a>(
        &'a self,
        _: &Ctx,
        standardizer: &'a Standardizer,
        side: Side,
    ) -> Result<Box<dyn Operator + 'a>> {
        Ok(Box::new(RemoteOperator { table: self, standardizer, side }))
    }
}

struct RemoteOperator<'a> {
    table: &'a Remote,
    standardizer: &'a Standardizer,
    side: Side,
}

impl RemoteOperator<'_> {
    fn pass(
        &self,
        cx: &Ctx,
        name: &'static str,
        compute: Precision,
        vectors: Option<ArrayView2<f64>>,
    ) -> Result<Array2<f64>> {
        let vectors = vectors.map(copy).transpose()?.map(Out::from);
        let arguments = (
            name,
            Out::standardizer(self.standardizer),
            self.side == Side::Rows,
            compute == Precision::Single,
            vectors,
        );
        self.table.object.call(cx, move |object| {
            Ok(object.call_method1("matrix_pass", arguments)?.extract::<Array>()?.matrix()?)
        })
    }
}

impl Operator for RemoteOperator<'_> {
    fn cross(&self, cx: &Ctx, compute: Precision) -> Result<Scatter> {
        Ok(Scatter::new(self.pass(cx, "cross", compute, None)?, worst_slip(compute)))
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
    source: Input,
    weights: Option<Array>,
    full: bool,
    single: bool,
) -> PyResult<Packed<Out>> {
    let detail = Detail { full, compute: precision(single), ..Detail::COLUMNS };
    let work = if full { source.work_on(Side::Columns) } else { source.work() };
    run(py, work, |cx| {
        source.with_source(weights.as_ref(), |table| packed(cx, table.moments(cx, detail)?))
    })
}

#[pyfunction]
pub fn merge_moments(py: Python, a: Moments, b: Moments) -> PyResult<Packed<Out>> {
    let cells = a.scatter.as_ref().map_or(0, |scatter| scatter.order().pow(2));
    run(py, 8.0 * cells as f64, |cx| packed(cx, a.merge(cx, b)?))
}

/// The covariance, or without `ddof` the correlation, in the data's precision.
#[pyfunction]
pub fn scatter(
    py: Python,
    source: Input,
    weights: Option<Array>,
    ddof: Option<f64>,
) -> PyResult<(Out, bool)> {
    let (matrix, in_range) = run(py, source.work_on(Side::Columns), |cx| {
        source.with_source(weights.as_ref(), |table| {
            crate::models::covariance::covariance(cx, table, ddof)
        })
    })?;
    Ok((matrix.into(), in_range))
}

/// One method of [`Operator`], by name, on one block.
#[pyfunction]
pub fn matrix_pass(
    py: Python,
    block: Array,
    weights: Option<Array>,
    task: (String, Array, bool, bool, Option<Array>),
) -> PyResult<Out> {
    let (name, standardizer, by_rows, single, vectors) = task;
    let (cells, side) = (block.cells(), if by_rows { Side::Rows } else { Side::Columns });
    let order = side.orient((cells.rows(), cells.columns())).1;
    run(py, work(cells, 64) + (order as f64).powi(3), |cx| {
        let (weights, standardizer) =
            (weights.map(|w| w.vector()).transpose()?, standardizer.standardizer()?);
        let vectors = vectors.map(|v| v.matrix()).transpose()?;
        require!(
            standardizer.columns() == cells.columns()
                && weights.as_ref().is_none_or(|weights| weights.len() == cells.rows())
                && vectors.as_ref().is_none_or(|vectors| vectors.ncols() == order)
                && cells.rows() * cells.columns() > 0,
            "a block is {} by {}, which is not the shape that its Dask array declares",
            cells.rows(),
            cells.columns()
        );
        let (matrix, compute) = (
            Dense { cells, weights: weights.as_deref() }.standardized(&standardizer, side),
            precision(single),
        );
        Ok(match (name.as_str(), vectors.as_ref().map(|vectors| vectors.view())) {
            ("normal", Some(vectors)) => matrix.normal(cx, compute, vectors)?.into(),
            ("lift", Some(vectors)) => matrix.lift(cx, compute, vectors)?.into(),
            ("remainder", Some(vectors)) => vec![matrix.remainder(cx, vectors)?].into(),
            ("factor", vectors) => matrix.factor(cx, vectors)?.into(),
            _ => matrix.cross(cx, compute)?.into_matrix(cx)?.into(),
        })
    })
}
