//! NumPy arrays in and out. This is the one place that reads a dtype.

use ndarray::{Array1, Array2, Array3};
use numpy::prelude::*;
use numpy::{Element, PyUntypedArray, dtype};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::Result;
use crate::kernels::{Floats, Kind, MatrixView, with_floats};
use crate::maps::Ranged;
use crate::memory::Reserve;
use crate::real::{Precision, Real};

/// An array of up to three dimensions, read in place. Missing leading dimensions have length 1.
pub struct Array {
    /// Keeps the entries alive.
    pub owner: Py<PyAny>,
    _reserve: Reserve,
    pub dimensions: usize,
    first: usize,
    kind: Kind,
    shape: [usize; 3],
    strides: [isize; 3],
}

impl FromPyObject<'_, '_> for Array {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let array = object.cast::<PyUntypedArray>()?;
        let dtype = array.dtype();
        let kind = match (dtype.kind(), dtype.itemsize()) {
            _ if dtype.is_native_byteorder() == Some(false) => None,
            (b'f', 2) => Some(Kind::F16),
            // NumPy has no bfloat16, so Python passes its bits as a record of that name.
            (b'V', 2) if dtype.names().is_some_and(|names| names == ["bfloat16"]) => {
                Some(Kind::BF16)
            }
            (b'f', 4) => Some(Kind::F32),
            (b'f', 8) => Some(Kind::F64),
            (b'b', 1) => Some(Kind::Bool),
            (b'u', size @ (1 | 2 | 4 | 8)) => {
                Some([Kind::U8, Kind::U16, Kind::U32, Kind::U64][size.ilog2() as usize])
            }
            (b'i', size @ (1 | 2 | 4 | 8)) => {
                Some([Kind::I8, Kind::I16, Kind::I32, Kind::I64][size.ilog2() as usize])
            }
            _ => None,
        };
        let kind =
            kind.ok_or_else(|| PyTypeError::new_err(format!("cannot read the dtype {dtype}")))?;
        let skipped = 3usize
            .checked_sub(array.ndim())
            .ok_or_else(|| PyValueError::new_err("too many dimensions"))?;
        let (mut shape, mut strides) = ([1; 3], [0; 3]);
        shape[skipped..].copy_from_slice(array.shape());
        strides[skipped..].copy_from_slice(array.strides());
        // SAFETY: the pointer is that of a live NumPy array, and this thread is attached.
        let first = unsafe { (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }
            .expose_provenance();
        let _reserve = Reserve::covering(if array.ndim() > 1 { shape[2] } else { 0 })?;
        Ok(Self {
            owner: object.to_owned().unbind(),
            _reserve,
            dimensions: array.ndim(),
            first,
            kind,
            shape,
            strides,
        })
    }
}

impl Array {
    /// A float32 or float64 array of NumPy's own class, which needs no preparing in Python.
    pub fn plain(value: &Bound<PyAny>) -> PyResult<Option<Self>> {
        let Ok(array) = value.cast_exact::<PyUntypedArray>() else { return Ok(None) };
        let dtype = array.dtype();
        let native = dtype.is_native_byteorder() != Some(false) && array.ndim() < 3;
        (native && matches!(dtype.char(), b'f' | b'd')).then(|| value.extract()).transpose()
    }

    /// The length of the first of three dimensions.
    pub fn layers(&self) -> usize {
        self.shape[0]
    }

    pub fn layer(&self, index: usize) -> MatrixView<'_> {
        let ([layers, rows, columns], [step, down, across]) = (self.shape, self.strides);
        let rows = if index < layers { rows } else { 0 };
        let first = std::ptr::with_exposed_provenance::<u8>(self.first)
            .wrapping_offset(index as isize * step);
        // SAFETY: NumPy guarantees the entries within an array's shape, and we hold a reference to the
        // array. As with NumPy's own functions, the caller must not change it from another thread.
        unsafe { MatrixView::new(first, self.kind, [rows, columns], [down, across]) }
    }

    pub fn entries(&self) -> MatrixView<'_> {
        self.layer(0)
    }

    /// A float64 copy.
    pub fn matrix(&self) -> Result<Array2<f64>> {
        self.entries().to_array()
    }

    pub fn vector(&self) -> Result<Vec<f64>> {
        Ok(self.matrix()?.into_raw_vec_and_offset().0)
    }
}

pub fn precision(single: bool) -> Precision {
    if single { Precision::Single } else { Precision::Double }
}

/// A result on its way to Python, where it becomes an array without a copy.
pub enum Out {
    Vector(Vec<f64>, Precision),
    Matrix(Floats),
    /// A matrix of one column or of one row, as a vector.
    Column(Floats),
    Stack(Array3<f64>, Precision),
    /// A NumPy scalar.
    Scalar(f64, Precision),
}

impl Out {
    pub fn narrowed(matrix: impl Into<Floats>, precision: Precision) -> Result<Self> {
        Ok(Self::Matrix(matrix.into().into_precision(precision)?))
    }

    /// A matrix, and whether its values are within the range of its dtype.
    pub fn ranged(found: Ranged) -> (Self, bool) {
        (Self::Matrix(found.values), found.in_range)
    }
}

impl From<Vec<f64>> for Out {
    fn from(values: Vec<f64>) -> Self {
        Self::Vector(values, Precision::Double)
    }
}

impl From<Array1<f64>> for Out {
    fn from(values: Array1<f64>) -> Self {
        Self::from(values.into_raw_vec_and_offset().0)
    }
}

impl<T: Real> From<Array2<T>> for Out {
    fn from(matrix: Array2<T>) -> Self {
        Self::Matrix(matrix.into())
    }
}

impl From<Floats> for Out {
    fn from(matrix: Floats) -> Self {
        Self::Matrix(matrix)
    }
}

/// Copying a short vector into NumPy is faster than handing over its allocation.
pub fn vector<T: Element>(py: Python, values: Vec<T>) -> Bound<PyAny> {
    if values.len() <= 128 { values.to_pyarray(py) } else { values.into_pyarray(py) }.into_any()
}

impl<'py> IntoPyObject<'py> for Out {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(match self {
            Self::Vector(values, Precision::Double) => vector(py, values),
            Self::Vector(values, Precision::Single) => {
                vector(py, values.iter().map(|&value| value as f32).collect())
            }
            Self::Column(matrix) => {
                with_floats!(matrix, matrix => matrix.into_flat().into_pyarray(py).into_any())
            }
            Self::Stack(entries, Precision::Double) => entries.into_pyarray(py).into_any(),
            Self::Stack(entries, Precision::Single) => {
                entries.into_pyarray(py).call_method1("astype", ("f",))?
            }
            Self::Scalar(value, precision) => {
                let class = precision.pick(dtype::<f32>(py), dtype::<f64>(py)).typeobj();
                class.call1((precision.pick(f64::from(value as f32), value),))?
            }
            Self::Matrix(matrix) => {
                with_floats!(matrix, matrix => matrix.into_pyarray(py).into_any())
            }
        })
    }
}

pub type Dict<'py> = Bound<'py, pyo3::types::PyDict>;
