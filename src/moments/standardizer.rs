//! How stored cells become the matrix that is worked on.

use crate::error::Result;
use crate::linalg::{Affine, Float};

/// Column `j` becomes `((x·unit − mean) − mean_low)·inverse_scale`.
///
/// `unit` is a power of two. `mean + mean_low` is the column's mean times `unit`, in two terms because
/// one would be off by more than the deviations of data far from the origin allow.
#[derive(Clone, Debug)]
pub struct Standardizer {
    pub unit: Vec<f64>,
    pub mean: Vec<f64>,
    pub mean_low: Vec<f64>,
    pub inverse_scale: Vec<f64>,
}

impl Standardizer {
    /// Leaves cells as they are.
    pub fn identity(columns: usize) -> Self {
        Self::centred(vec![0.0; columns], vec![0.0; columns], vec![1.0; columns])
    }

    /// Subtracts `mean + mean_low`, then multiplies by `inverse_scale`.
    pub fn centred(mean: Vec<f64>, mean_low: Vec<f64>, inverse_scale: Vec<f64>) -> Self {
        Self { unit: vec![1.0; mean.len()], mean, mean_low, inverse_scale }
    }

    pub fn columns(&self) -> usize {
        self.unit.len()
    }

    #[inline(always)]
    pub fn apply(&self, column: usize, value: f64) -> f64 {
        ((value * self.unit[column] - self.mean[column]) - self.mean_low[column])
            * self.inverse_scale[column]
    }

    pub fn apply_to_row(&self, row: &mut [f64]) {
        let terms =
            self.unit.iter().zip(&self.mean).zip(self.mean_low.iter().zip(&self.inverse_scale));
        for (value, ((unit, mean), (mean_low, inverse_scale))) in row.iter_mut().zip(terms) {
            *value = ((*value * unit - mean) - mean_low) * inverse_scale;
        }
    }

    pub fn affine<T: Float>(&self) -> Result<Affine<T>> {
        Affine::new(self.columns(), |j| {
            [
                self.unit[j],
                -self.mean[j],
                self.inverse_scale[j],
                -self.mean_low[j] * self.inverse_scale[j],
            ]
        })
    }
}
