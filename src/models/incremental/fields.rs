//! How a stream's matrices and moments are stored as attributes.

use std::fmt;
use std::sync::Arc;

use ndarray::Array2;

use crate::error::Result;
use crate::kernels::{Floats, MatrixView};
use crate::moments::Moments;
use crate::state::{Attribute, Field, Item, Layers, Reader, Slot, Value, Writer, model};

/// A matrix that successive states of a stream share, so that a small batch copies none of them.
#[derive(Clone)]
pub enum Shared<'a> {
    Lent(&'a dyn Layers),
    New(Arc<Floats>),
}

impl Shared<'_> {
    pub fn entries(&self) -> MatrixView<'_> {
        match self {
            Self::Lent(array) => array.layer(0),
            Self::New(matrix) => matrix.entries(),
        }
    }

    fn into_value(self) -> Value {
        match self {
            Self::Lent(array) => Value::Lent(array.owner()),
            Self::New(matrix) => Value::Matrix(Arc::unwrap_or_clone(matrix)),
        }
    }
}

impl From<Floats> for Shared<'_> {
    fn from(matrix: Floats) -> Self {
        Self::New(Arc::new(matrix))
    }
}

impl From<Array2<f64>> for Shared<'_> {
    fn from(matrix: Array2<f64>) -> Self {
        Floats::from(matrix).into()
    }
}

impl fmt::Debug for Shared<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a {}×{} matrix", self.entries().rows(), self.entries().columns())
    }
}

impl<'r: 'a, 'a> Field<'r> for Shared<'a> {
    const KIND: &'static str = "matrix";

    fn read(slot: &Slot, from: &mut Reader<'r>) -> Result<Self> {
        from.array(slot, 2).map(Self::Lent)
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        to.put(slot, self.into_value())
    }
}

impl<'r: 'a, 'a> Field<'r> for Vec<Shared<'a>> {
    const KIND: &'static str = "matrices";

    fn read(slot: &Slot, from: &mut Reader<'r>) -> Result<Self> {
        let refusal = || slot.refuse("must be a tuple of matrices");
        let Item::List(items) = from.require(slot)? else { return Err(refusal()) };
        let lent = |item| match item {
            Item::Array(array) => Ok(Shared::Lent(array)),
            _ => Err(refusal()),
        };
        items.into_iter().map(lent).collect()
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        to.put(slot, Value::List(self.into_iter().map(Shared::into_value).collect()))
    }
}

model! {
    /// [`Moments`] without a scatter matrix.
    struct StoredMoments {
        rows: usize = _column_rows;
        weight: f64 = _column_weight.non_negative;
        pair_weight: f64 = _pair_weight.non_negative;
        unit: Vec<f64> = _column_units [features].positive;
        mean: Vec<f64> = _column_means [features];
        mean_low: Vec<f64> = _column_means_low [features];
        squares: Vec<f64> = _column_squares [features];
    }
}

impl Field<'_> for Moments {
    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        let StoredMoments { rows, weight, pair_weight, unit, mean, mean_low, squares } =
            StoredMoments::read(slot, from)?;
        Ok(Self { rows, weight, pair_weight, unit, mean, mean_low, squares, scatter: None })
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        let Self { rows, weight, pair_weight, unit, mean, mean_low, squares, .. } = self;
        StoredMoments { rows, weight, pair_weight, unit, mean, mean_low, squares }.write(slot, to)
    }

    fn describe(slot: &Slot, schema: &mut Vec<Attribute>) {
        StoredMoments::describe(slot, schema);
    }
}
