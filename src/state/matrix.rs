//! A matrix that a model owns, or borrows from the attribute that stores it.

use std::fmt;

use ndarray::{Array2, ArrayView2};

use super::{Field, Reader, Slot, Value, Writer};
use crate::error::Result;
use crate::kernels::{Floats, Kind, MatrixView, with_floats};
use crate::real::{Precision, Real};

/// A float32 or float64 matrix of a model.
#[derive(Clone)]
pub enum Matrix<'a> {
    Owned(Floats),
    Borrowed(MatrixView<'a>),
}

impl Matrix<'_> {
    pub fn entries(&self) -> MatrixView<'_> {
        match self {
            Self::Owned(matrix) => matrix.entries(),
            Self::Borrowed(view) => *view,
        }
    }

    pub fn rows(&self) -> usize {
        self.entries().rows()
    }

    pub fn columns(&self) -> usize {
        self.entries().columns()
    }

    /// The number of entries, which is the multiply-adds of a product with one row.
    pub fn size(&self) -> usize {
        self.rows() * self.columns()
    }

    /// The matrix of a model that the public API has fitted.
    pub fn view(&self) -> ArrayView2<'_, f64> {
        match self {
            Self::Owned(Floats::Double(matrix)) => matrix.view(),
            _ => unreachable!("`Fit::fit` widens the matrices of the model that it returns"),
        }
    }

    /// The matrix in its own precision. A borrowed one is copied.
    pub fn into_floats(self) -> Result<Floats> {
        match self {
            Self::Owned(matrix) => Ok(matrix),
            Self::Borrowed(view) => Floats::from(view.to_array()?).into_precision(view.precision()),
        }
    }
}

impl Default for Matrix<'_> {
    fn default() -> Self {
        Array2::<f64>::default((0, 0)).into()
    }
}

impl From<Floats> for Matrix<'_> {
    fn from(matrix: Floats) -> Self {
        Self::Owned(matrix)
    }
}

impl<T: Real> From<Array2<T>> for Matrix<'_> {
    fn from(matrix: Array2<T>) -> Self {
        Self::Owned(matrix.into())
    }
}

impl fmt::Debug for Matrix<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Owned(matrix) => matrix.fmt(f),
            Self::Borrowed(_) => write!(f, "a borrowed {}×{} matrix", self.rows(), self.columns()),
        }
    }
}

/// The attribute of a slot, transposed if the field holds its transpose.
fn oriented<'a>(slot: &Slot, from: &mut Reader<'a>) -> Result<MatrixView<'a>> {
    let view = from.array(slot, 2)?.layer(0);
    Ok(if slot.is_transposed { view.t() } else { view })
}

fn checked_copy(slot: &Slot, view: MatrixView) -> Result<Array2<f64>> {
    let copy = view.to_array()?;
    slot.check(copy.as_slice().expect("row-major"))?;
    Ok(copy)
}

/// A float attribute is read in place.
impl<'r: 'a, 'a> Field<'r> for Matrix<'a> {
    const KIND: &'static str = "matrix";

    fn read(slot: &Slot, from: &mut Reader<'r>) -> Result<Self> {
        let view = oriented(slot, from)?;
        if !matches!(view.kind(), Kind::F32 | Kind::F64) {
            return Ok(checked_copy(slot, view)?.into());
        }
        if slot.is_checked() {
            checked_copy(slot, view)?;
        }
        Ok(Self::Borrowed(view))
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        let mut matrix = self.into_floats()?;
        if slot.is_transposed {
            with_floats!(&mut matrix, matrix => matrix.swap_axes(0, 1));
        }
        to.put(slot, Value::Matrix(matrix))
    }

    fn widen(&mut self) -> Result<()> {
        *self = std::mem::take(self).into_floats()?.into_precision(Precision::Double)?.into();
        Ok(())
    }
}

/// The attribute is copied, and its values must be finite.
impl Field<'_> for Array2<f64> {
    const KIND: &'static str = "matrix";

    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        checked_copy(&slot.checked(), oriented(slot, from)?)
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        Matrix::from(self).write(slot, to)
    }
}
