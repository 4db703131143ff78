//! How stored cells become the matrix that is worked on.

use crate::error::Result;
use crate::linalg::{Affine, Float};

/// Column `j` becomes `((x·unit − mean) − rest)·gain`.
///
/// `unit` is a power of two. `mean + rest` is the column's mean times `unit`, in two terms because
/// one would be off by more than the deviations of data far from the origin allow.
#[derive(Clone, Debug)]
pub struct Frame {
    pub unit: Vec<f64>,
    pub mean: Vec<f64>,
    pub rest: Vec<f64>,
    pub gain: Vec<f64>,
}

impl Frame {
    /// Leaves cells as they are.
    pub fn identity(columns: usize) -> Self {
        Self::centred(vec![0.0; columns], vec![0.0; columns], vec![1.0; columns])
    }

    /// Subtracts `mean + rest`, then multiplies by `gain`.
    pub fn centred(mean: Vec<f64>, rest: Vec<f64>, gain: Vec<f64>) -> Self {
        Self { unit: vec![1.0; mean.len()], mean, rest, gain }
    }

    pub fn columns(&self) -> usize {
        self.unit.len()
    }

    #[inline(always)]
    pub fn apply(&self, column: usize, value: f64) -> f64 {
        ((value * self.unit[column] - self.mean[column]) - self.rest[column]) * self.gain[column]
    }

    pub fn apply_to_row(&self, row: &mut [f64]) {
        let terms = self.unit.iter().zip(&self.mean).zip(self.rest.iter().zip(&self.gain));
        for (value, ((unit, mean), (rest, gain))) in row.iter_mut().zip(terms) {
            *value = ((*value * unit - mean) - rest) * gain;
        }
    }

    pub fn affine<T: Float>(&self) -> Result<Affine<T>> {
        Affine::new(self.columns(), |j| {
            [self.unit[j], -self.mean[j], self.gain[j], -self.rest[j] * self.gain[j]]
        })
    }
}
