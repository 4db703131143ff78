//! Python objects as records that models are read from, and the dicts that models are written to.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use numpy::PyUntypedArray;
use pyo3::exceptions::{PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use super::arrays::{Array, Dict, Out, vector};
use super::job::Callback;
use crate::error::{Error, Result};
use crate::kernels::MatrixView;
use crate::memory::collect;
use crate::real::Precision;
use crate::state::{Field, Function, Item, Layers, Name, Purpose, Reader, Record, Value};
use crate::state::{Writer, Written};

/// An estimator, whose attributes are read, or a dict, whose items are read.
pub struct Object<'py> {
    pub object: Bound<'py, PyAny>,
    /// The arrays and strings that have been lent. None is dropped before this object is.
    lent: RefCell<Vec<Box<dyn Any>>>,
    /// The exception behind the last `Error::Interrupted`.
    raised: RefCell<Option<PyErr>>,
    /// The keys of a dict that have been asked for and found.
    asked: RefCell<Vec<&'static str>>,
}

impl<'py> FromPyObject<'_, 'py> for Object<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (lent, (raised, asked)) = (Vec::with_capacity(16).into(), Default::default());
        Ok(Self { object: object.to_owned(), lent, raised, asked })
    }
}

impl Layers for Array {
    fn dimensions(&self) -> usize {
        self.dimensions
    }

    fn layers(&self) -> usize {
        self.layers()
    }

    fn layer(&self, index: usize) -> MatrixView<'_> {
        self.layer(index)
    }

    fn owner(&self) -> Box<dyn Any + Send> {
        Box::new(Python::attach(|py| self.owner.clone_ref(py)))
    }
}

/// `None` for a value that the core cannot read in place. A lack of memory stays an error.
fn as_array(value: &Bound<PyAny>) -> PyResult<Option<Array>> {
    match value.extract::<Array>() {
        Err(error) if error.is_instance_of::<PyMemoryError>(value.py()) => Err(error),
        other => Ok(other.ok()),
    }
}

fn interned<'py>(py: Python<'py>, name: &'static Name) -> &'py Bound<'py, PyString> {
    let cached = name.cached.get_or_init(|| Box::new(PyString::intern(py, name.text).unbind()));
    cached.downcast_ref::<Py<PyString>>().expect("only this module caches names").bind(py)
}

impl<'py> Object<'py> {
    pub fn py(&self) -> Python<'py> {
        self.object.py()
    }

    /// The model, with the fields that `purpose` needs.
    pub fn read<'a, M: Field<'a>>(&'a self, purpose: Purpose) -> PyResult<M> {
        self.explain(Reader::read(self, purpose))
    }

    /// The options in a dict. A key that is no option is an error.
    pub fn options<'a, O: Field<'a>>(&'a self) -> PyResult<O> {
        let options = self.read(Purpose::Whole)?;
        for (key, _) in self.object.cast::<PyDict>()? {
            if !self.asked.borrow().contains(&key.cast::<PyString>()?.to_str()?) {
                return Err(PyTypeError::new_err(format!("{key} is not an option of this fit")));
            }
        }
        Ok(options)
    }

    /// The result of reading this record, with any exception that a lookup raised.
    pub fn explain<T>(&self, result: Result<T>) -> PyResult<T> {
        result.map_err(|error| self.raised.take().unwrap_or_else(|| error.into()))
    }

    fn lend<T: 'static>(&self, value: T) -> &T {
        let mut lent = self.lent.borrow_mut();
        lent.push(Box::new(value));
        let value: *const T = lent[lent.len() - 1].downcast_ref().expect("just pushed");
        // SAFETY: the value lies in a box that is neither changed nor dropped while `self` lives.
        unsafe { &*value }
    }

    fn item(&self, name: &str, value: &Bound<'py, PyAny>) -> PyResult<Item<'_>> {
        let array = if value.is_instance_of::<PyUntypedArray>() { as_array(value)? } else { None };
        Ok(match array {
            Some(array) if array.dimensions > 0 => Item::Array(self.lend(array)),
            Some(scalar) => Item::Number(scalar.entries().get(0, 0)),
            None if value.is_instance_of::<PyBool>() => Item::Flag(value.is_truthy()?),
            None if value.is_instance_of::<PyFloat>() => Item::Number(value.extract()?),
            None if value.is_instance_of::<PyString>() => {
                Item::Text(self.lend::<String>(value.extract()?))
            }
            None if value.is_instance_of::<PyInt>() => Item::Integer(value.extract()?),
            None if value.is_callable() => Item::Function(function(value.extract()?)),
            None => return self.converted(name, value),
        })
    }

    /// A NumPy integer, a tuple of matrices, or anything else that NumPy converts to floats.
    fn converted(&self, name: &str, value: &Bound<'py, PyAny>) -> PyResult<Item<'_>> {
        if let Ok(parts) = value.cast::<PyTuple>() {
            let arrays = parts.iter().map(|part| as_array(&part)).collect::<PyResult<Vec<_>>>()?;
            if arrays.iter().all(|array| array.as_ref().is_some_and(|array| array.dimensions == 2))
            {
                let items = arrays.into_iter().flatten().map(|array| Item::Array(self.lend(array)));
                return Ok(Item::List(items.collect()));
            }
        }
        if let Ok(integer) = value.extract() {
            return Ok(Item::Integer(integer));
        }
        let floats = self.py().import("numpy")?.call_method1("asarray", (value, "d"));
        match floats.and_then(|floats| floats.extract::<Array>().map(|_| floats)) {
            Ok(floats) => self.item(name, &floats),
            Err(error) if error.is_instance_of::<PyMemoryError>(self.py()) => Err(error),
            Err(error) => Err(PyValueError::new_err(format!("{name} is not numeric: {error}."))),
        }
    }

    fn lookup(&self, name: &'static Name, assigned: bool) -> PyResult<Option<Item<'_>>> {
        let key = interned(self.py(), name);
        let value = if let Ok(dict) = self.object.cast::<PyDict>() {
            let mut asked = self.asked.borrow_mut();
            // Once every key has been found, any other is known to be absent.
            let new = !asked.contains(&name.text);
            let value = if new && asked.len() == dict.len() { None } else { dict.get_item(key)? };
            value.inspect(|_| asked.extend(new.then_some(name.text)))
        } else if assigned {
            self.object.getattr(intern!(self.py(), "__dict__"))?.cast::<PyDict>()?.get_item(key)?
        } else {
            self.object.getattr_opt(key)?
        };
        value.filter(|value| !value.is_none()).map(|value| self.item(name.text, &value)).transpose()
    }
}

impl Record for Object<'_> {
    fn get(&self, name: &'static Name, assigned: bool) -> Result<Option<Item<'_>>> {
        self.lookup(name, assigned).map_err(|error| {
            self.raised.replace(Some(error));
            Error::Interrupted
        })
    }
}

/// A Python function that returns a tuple of arrays.
fn function(callback: Callback) -> Function {
    Function(Arc::new(move |cx, arguments| {
        callback.call(cx, move |function| {
            let arguments = to_python(function.py(), Value::List(arguments), None)?;
            let results: Vec<Array> = function.call1(arguments.cast::<PyTuple>()?)?.extract()?;
            Ok(results.iter().map(Array::matrix).collect::<Result<_>>()?)
        })
    }))
}

/// A value as a Python object, with its floats rounded to any `precision`.
fn to_python(py: Python, value: Value, precision: Option<Precision>) -> PyResult<Bound<PyAny>> {
    let floats = precision.unwrap_or(Precision::Double);
    match (value, precision) {
        (Value::Null, _) => Ok(py.None().into_bound(py)),
        (Value::Flag(flag), _) => flag.into_bound_py_any(py),
        (Value::Count(count), _) => count.into_bound_py_any(py),
        (Value::Text(text), _) => text.into_bound_py_any(py),
        (Value::Number(number), None) => number.into_bound_py_any(py),
        (Value::Number(number), Some(_)) => Out::Scalar(number, floats).into_pyobject(py),
        (Value::Flags(flags), _) => Ok(vector(py, flags)),
        (Value::Indices(all), _) => Ok(vector(py, collect(all.into_iter().map(|i| i as i64))?)),
        (Value::Vector(values), _) => Out::Vector(values, floats).into_pyobject(py),
        (Value::Matrix(matrix), None) => Out::Matrix(matrix).into_pyobject(py),
        (Value::Matrix(matrix), Some(_)) => Out::narrowed(matrix, floats)?.into_pyobject(py),
        (Value::Stack(stack), _) => Out::Stack(stack, floats).into_pyobject(py),
        (Value::Shaped(matrix, shape), _) => {
            to_python(py, Value::Matrix(matrix), precision)?.call_method1("reshape", (shape,))
        }
        (Value::Lent(owner), _) => {
            Ok(owner.downcast::<Py<PyAny>>().expect("an `Array` lent it").into_bound(py))
        }
        (Value::List(values), _) => {
            let values = values.into_iter().map(|value| to_python(py, value, precision));
            Ok(PyTuple::new(py, values.collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
    }
}

/// A model's attributes, and the notes of its fit.
pub type State<'py> = (Dict<'py>, Dict<'py>);

pub fn written<'py, 'a>(py: Python<'py>, model: impl Field<'a>) -> PyResult<State<'py>> {
    let Writer { attributes, notes, precision, features } = Writer::write(model)?;
    let dict = |all: Vec<Written>| {
        let dict = PyDict::new(py);
        for Written { name, value, rounded } in all {
            dict.set_item(interned(py, name), to_python(py, value, rounded.then_some(precision))?)?;
        }
        PyResult::Ok(dict)
    };
    let attributes = dict(attributes)?;
    if let Some(count) = features {
        attributes.set_item(intern!(py, "n_features_in_"), count)?;
    }
    Ok((attributes, dict(notes)?))
}
