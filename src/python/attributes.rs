//! An estimator's attributes, which are the model, whatever a user has done to them.
//!
//! Some have a private twin that is more precise, or has a wider range. A twin applies only where the
//! public value is still what it rounds to.

use std::cell::{OnceCell, RefCell};

use ndarray::Array2;
use pyo3::exceptions::{PyAttributeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{Borrowed, intern};

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};

use super::arrays::{Array, Out, precision};
use crate::kernels::{MatrixView, vectorized};
use crate::maps::Standardizer;
use crate::memory::zeroed;
use crate::real::Precision;
use crate::sources::all_finite;
pub use crate::state::as_fitted::{is_square_of, mean as exact_mean, signatures};

super::exports!(column_signatures);

/// A fitted Python object. It keeps every array that was read from it alive.
pub struct Model<'py> {
    object: Bound<'py, PyAny>,
    held: RefCell<Vec<Array>>,
    precision: OnceCell<Precision>,
}

impl<'py> FromPyObject<'_, 'py> for Model<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self { object: object.to_owned(), held: RefCell::default(), precision: OnceCell::new() })
    }
}

/// `get!(model.name)` is the [`Attribute`] of that name.
macro_rules! get {
    ($model:ident . $name:ident) => {
        $model.attribute(pyo3::intern!($model.py(), stringify!($name)))?
    };
}
pub(super) use get;

/// A length that an attribute must have, and the attribute that says so.
pub type Length = (usize, &'static str);

pub struct Attribute<'m, 'py> {
    model: &'m Model<'py>,
    name: Bound<'py, PyString>,
    value: Option<Bound<'py, PyAny>>,
}

impl<'m, 'py> Attribute<'m, 'py> {
    /// `None` if it is missing, or is Python's `None`.
    pub fn optional(self) -> Option<Self> {
        self.value.is_some().then_some(self)
    }

    pub fn refuse(&self, problem: impl std::fmt::Display) -> PyErr {
        PyValueError::new_err(format!("{} {problem}.", self.name))
    }

    fn value(&self) -> PyResult<&Bound<'py, PyAny>> {
        let missing = || {
            PyAttributeError::new_err(format!("This method reads {}, which is not set.", self.name))
        };
        self.value.as_ref().ok_or_else(missing)
    }

    pub fn extract<T: FromPyObjectOwned<'py>>(&self) -> PyResult<T> {
        let value = self.value()?;
        value
            .extract()
            .map_err(|error: T::Error| self.refuse(format!("is not usable: {}", error.into())))
    }

    pub fn truth(&self) -> PyResult<bool> {
        self.value.as_ref().map_or(Ok(false), |value| value.is_truthy())
    }

    /// An array of `dimensions` dimensions. Whatever else NumPy converts is copied.
    pub fn array(&self, dimensions: usize) -> PyResult<Array> {
        let value = self.value()?;
        let is_plain = |array: &&Bound<PyUntypedArray>| {
            let dtype = array.dtype();
            dtype.kind() == b'f'
                && matches!(dtype.itemsize(), 4 | 8)
                && dtype.is_native_byteorder() != Some(false)
        };
        let array = match value.cast::<PyUntypedArray>().ok().filter(is_plain) {
            Some(array) => array.clone(),
            None => {
                let converted = value.py().import("numpy")?.call_method1("asarray", (value, "d"));
                converted
                    .map_err(|error| self.refuse(format!("is not numeric: {error}")))?
                    .cast_into()?
            }
        };
        if array.ndim() != dimensions {
            return Err(self.refuse(format!(
                "must have {dimensions} dimension(s), but has the shape {:?}",
                array.shape()
            )));
        }
        array.extract()
    }

    /// A matrix, in place.
    pub fn matrix(&self) -> PyResult<MatrixView<'m>> {
        let array = self.array(2)?;
        // SAFETY: the entries lie in NumPy's memory and not in `array`, which the model now keeps, and
        // never lets go of while it is borrowed.
        let entries =
            unsafe { std::mem::transmute::<MatrixView<'_>, MatrixView<'m>>(array.entries()) };
        self.model.held.borrow_mut().push(array);
        Ok(entries)
    }

    /// A float64 copy of a matrix, whose entries must be finite.
    pub fn finite_matrix(&self) -> PyResult<Array2<f64>> {
        self.finite(self.matrix()?)
    }

    /// The same for some of its entries.
    pub fn finite(&self, entries: MatrixView) -> PyResult<Array2<f64>> {
        let copy = entries.to_array()?;
        match all_finite(copy.as_slice().expect("row-major")) {
            true => Ok(copy),
            false => Err(self.refuse("contains NaN or infinity")),
        }
    }

    pub fn check_length(&self, found: usize, what: &str, (wanted, owner): Length) -> PyResult<()> {
        if found == wanted {
            return Ok(());
        }
        Err(self.refuse(format!("has {found} {what}, but {owner} calls for {wanted}")))
    }

    /// A matrix with that many rows and columns, where they are given.
    pub fn matrix_of(
        &self,
        rows: Option<Length>,
        columns: Option<Length>,
    ) -> PyResult<MatrixView<'m>> {
        let entries = self.matrix()?;
        rows.map_or(Ok(()), |rows| self.check_length(entries.rows(), "rows", rows))?;
        columns
            .map_or(Ok(()), |columns| self.check_length(entries.columns(), "columns", columns))?;
        Ok(entries)
    }

    /// A float64 copy of a vector.
    pub fn values(&self) -> PyResult<Vec<f64>> {
        let array = self.array(1)?;
        Ok(array.entries().row_copy(0)?)
    }

    pub fn values_of(&self, length: Length) -> PyResult<Vec<f64>> {
        let values = self.values()?;
        self.check_length(values.len(), "values", length)?;
        Ok(values)
    }

    /// The same, all `allowed`, which `rule` puts in words.
    pub fn values_where(
        &self,
        length: Length,
        rule: &str,
        allowed: impl Fn(f64) -> bool,
    ) -> PyResult<Vec<f64>> {
        self.all_of(self.values_of(length)?, rule, allowed)
    }

    fn all_of(
        &self,
        values: Vec<f64>,
        rule: &str,
        allowed: impl Fn(f64) -> bool,
    ) -> PyResult<Vec<f64>> {
        if vectorized(
            #[inline(always)]
            || values.iter().fold(true, |all, &value| all & allowed(value)),
        ) {
            return Ok(values);
        }
        let at = values.iter().position(|&value| !allowed(value)).expect("one is not");
        Err(self.refuse(format!("must be {rule}, but has {} at position {at}", values[at])))
    }
}

impl<'py> Model<'py> {
    pub fn py(&self) -> Python<'py> {
        self.object.py()
    }

    pub fn attribute<'m>(&'m self, name: &Bound<'py, PyString>) -> PyResult<Attribute<'m, 'py>> {
        let value = self.object.getattr_opt(name)?.filter(|value| !value.is_none());
        Ok(Attribute { model: self, name: name.clone(), value })
    }

    /// That of the fit, which its public attributes were rounded to.
    pub fn precision(&self) -> PyResult<Precision> {
        if let Some(&known) = self.precision.get() {
            return Ok(known);
        }
        let single = get!(self._single).truth()?;
        Ok(*self.precision.get_or_init(|| precision(single)))
    }

    /// `mean_` in two terms; zeros if there is none.
    pub fn mean(&self, columns: Length) -> PyResult<[Vec<f64>; 2]> {
        self.mean_where(columns, f64::is_finite)
    }

    pub fn mean_where(
        &self,
        columns: Length,
        allowed: impl Fn(f64) -> bool,
    ) -> PyResult<[Vec<f64>; 2]> {
        let Some(public) = get!(self.mean_).optional() else {
            return Ok([zeroed(columns.0)?, zeroed(columns.0)?]);
        };
        let twin = match get!(self._mean).optional() {
            Some(mean) => [mean.values()?, get!(self._mean_low).values()?],
            None => Default::default(),
        };
        Ok(exact_mean(public.values_where(columns, "finite", allowed)?, twin, self.precision()?))
    }

    /// `scale_`, unless it is missing or all ones.
    pub fn scale(&self, columns: Length) -> PyResult<Option<Vec<f64>>> {
        let Some(scale) = get!(self.scale_).optional() else { return Ok(None) };
        let values = scale.values_of(columns)?;
        let ones = vectorized(
            #[inline(always)]
            || values.iter().fold(true, |all, &value| all & (value == 1.0)),
        );
        let usable = |scale: f64| (scale > 0.0) & scale.is_finite();
        (!ones).then(|| scale.all_of(values, "finite and above 0", usable)).transpose()
    }

    /// From `mean_` and `scale_`.
    pub fn standardizer(&self, columns: Length) -> PyResult<Standardizer> {
        Ok(Standardizer::fitted(self.mean(columns)?, self.scale(columns)?.as_deref()))
    }
}

/// For a name that Python should have refused.
pub fn unknown(name: &str) -> PyErr {
    PyValueError::new_err(format!("{name:?} is not one of the choices"))
}

#[pyfunction]
fn column_signatures(matrix: Array) -> PyResult<Out> {
    Ok(signatures(matrix.entries())?.into())
}

/// Adds `mean_` and its twin to a fit's attributes.
pub fn set_mean(
    state: &super::arrays::Dict,
    [mean, low]: [Vec<f64>; 2],
    fitted: Precision,
) -> PyResult<()> {
    let py = state.py();
    state.set_item(intern!(py, "mean_"), Out::Vector(mean.clone(), fitted))?;
    state.set_item(intern!(py, "n_features_in_"), mean.len())?;
    state.set_item(intern!(py, "_mean"), Out::from(mean))?;
    state.set_item(intern!(py, "_mean_low"), Out::from(low))?;
    state.set_item(intern!(py, "_single"), fitted == Precision::Single)
}
