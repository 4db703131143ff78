//! An owned matrix whose precision is chosen at run time.

use ndarray::Array2;

use super::view::MatrixView;
use crate::error::Result;
use crate::memory::converted;
use crate::real::{Precision, Real};

#[derive(Debug, Clone)]
pub enum Floats {
    Single(Array2<f32>),
    Double(Array2<f64>),
}

/// Evaluates `$body` with `$matrix` bound to the typed contents.
macro_rules! with_floats {
    ($floats:expr, $matrix:ident => $body:expr) => {
        match $floats {
            $crate::kernels::Floats::Single($matrix) => $body,
            $crate::kernels::Floats::Double($matrix) => $body,
        }
    };
}
pub(crate) use with_floats;

/// Evaluates `$body` with `$T` naming the float type of `$precision`.
macro_rules! with_precision {
    ($precision:expr, $T:ident => $body:expr) => {
        match $precision {
            $crate::real::Precision::Single => {
                type $T = f32;
                $body
            }
            $crate::real::Precision::Double => {
                type $T = f64;
                $body
            }
        }
    };
}
pub(crate) use with_precision;

/// Changes the element type. It copies only if the types differ.
fn convert<A: Real, B: Real>(matrix: Array2<A>) -> Result<Array2<B>> {
    let mut slot = Some(matrix);
    if let Some(same) = (&mut slot as &mut dyn std::any::Any).downcast_mut::<Option<Array2<B>>>() {
        return Ok(same.take().expect("just filled"));
    }
    converted(slot.expect("just filled").view())
}

impl<T: Real> From<Array2<T>> for Floats {
    fn from(matrix: Array2<T>) -> Self {
        const SAME: &str = "nothing is allocated for the same type";
        match T::PRECISION {
            Precision::Single => Self::Single(convert(matrix).expect(SAME)),
            Precision::Double => Self::Double(convert(matrix).expect(SAME)),
        }
    }
}

impl Floats {
    pub fn entries(&self) -> MatrixView<'_> {
        with_floats!(self, matrix => matrix.view().into())
    }

    pub fn into_array<T: Real>(self) -> Result<Array2<T>> {
        with_floats!(self, matrix => convert(matrix))
    }

    pub fn into_precision(self, precision: Precision) -> Result<Self> {
        with_precision!(precision, T => Ok(self.into_array::<T>()?.into()))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn only_a_change_of_precision_copies() {
        let matrix = array![[0.1f64, 0.2]];
        let address = matrix.as_ptr();
        let same = Floats::from(matrix).into_array::<f64>().unwrap();
        assert_eq!(same.as_ptr(), address);
        let narrow = Floats::from(same).into_precision(Precision::Single).unwrap();
        assert!(matches!(narrow, Floats::Single(entries) if entries == array![[0.1f32, 0.2]]));
    }
}
