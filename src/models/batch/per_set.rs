//! An array with an entry for each data set of a batch, which is read one data set at a time.

use std::fmt;

use ndarray::{ArrayView3, s};

use crate::error::Result;
use crate::kernels::{Floats, MatrixView};
use crate::state::{Attribute, Field, Layers, Matrix, Reader, Slot, Value, Writer};

/// An array of `N` dimensions, whose first counts the data sets. NaN marks a fit that failed. The
/// values of a borrowed array are not looked at, so a call on one data set costs the same in any batch.
#[derive(Clone)]
pub enum PerSet<'a, const N: usize> {
    /// The matrices of all data sets, one below another, and the rows of each.
    Owned(Matrix<'static>, usize),
    Borrowed(&'a dyn Layers),
}

impl<const N: usize> PerSet<'_, N> {
    pub fn new(matrix: impl Into<Floats>, rows_of_each: usize) -> Self {
        Self::Owned(matrix.into().into(), rows_of_each)
    }

    pub fn len(&self) -> usize {
        match (self, N) {
            (Self::Owned(matrix, each), _) => matrix.rows() / each,
            (Self::Borrowed(array), 1) => array.layer(0).columns(),
            (Self::Borrowed(array), 2) => array.layer(0).rows(),
            (Self::Borrowed(array), _) => array.layers(),
        }
    }

    /// The entries of one data set. A vector is one row.
    pub fn of(&self, set: usize) -> MatrixView<'_> {
        match (self, N) {
            (Self::Owned(matrix, each), _) => {
                matrix.entries().row_range(set * each..(set + 1) * each)
            }
            (Self::Borrowed(array), 1) => array.layer(0).part(0..1, set..set + 1),
            (Self::Borrowed(array), 2) => array.layer(0).row_range(set..set + 1),
            (Self::Borrowed(array), _) => array.layer(set),
        }
    }

    /// The whole array of a batch that the public API has fitted.
    pub fn view(&self) -> ArrayView3<'_, f64> {
        let Self::Owned(matrix, each) = self else { unreachable!("a fit owns its arrays") };
        let shape = (self.len(), *each, matrix.columns());
        matrix.view().into_shape_with_order(shape).expect("row-major")
    }

    /// The whole array of vectors, with a row for each data set.
    pub fn rows(&self) -> ndarray::ArrayView2<'_, f64> {
        self.view().slice_move(s![.., 0, ..])
    }
}

impl<const N: usize> Default for PerSet<'_, N> {
    fn default() -> Self {
        Self::Owned(Matrix::default(), 1)
    }
}

impl<const N: usize> fmt::Debug for PerSet<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "an array for {} data sets", self.len())
    }
}

impl<'r: 'a, 'a, const N: usize> Field<'r> for PerSet<'a, N> {
    const KIND: &'static str = ["vector", "matrix", "stack"][N - 1];

    fn read(slot: &Slot, from: &mut Reader<'r>) -> Result<Self> {
        from.array(slot, N).map(Self::Borrowed)
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        let sets = self.len();
        let Self::Owned(matrix, each) = self else { return Err(slot.refuse("is only borrowed")) };
        let shape = match N {
            1 => vec![sets],
            2 => vec![sets, matrix.columns()],
            _ => vec![sets, each, matrix.columns()],
        };
        to.put(slot, Value::Shaped(matrix.into_floats()?, shape))
    }

    fn describe(slot: &Slot, schema: &mut Vec<Attribute>) {
        schema.push(slot.or_nan().column(0, Self::KIND));
    }

    fn widen(&mut self) -> Result<()> {
        if let Self::Owned(matrix, _) = self { Field::<'static>::widen(matrix) } else { Ok(()) }
    }
}
