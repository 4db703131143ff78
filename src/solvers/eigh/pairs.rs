//! The result of an eigensolver.

use ndarray::{Array2, ArrayView2, s};

use crate::error::Result;
use crate::kernels::{Float, Floats};
use crate::memory::copy;
use crate::order::ascending;

/// Eigenvalues in descending order, and eigenvectors in rows for the first of them.
pub struct Pairs<T = f64> {
    pub values: Vec<f64>,
    pub vectors: Array2<T>,
}

impl Pairs {
    /// The indices that sort `values` from the largest down.
    pub fn falling_order(values: &[f64]) -> Vec<usize> {
        ascending(values.len(), &|i| -values[i])
    }

    /// Sorts eigenvalues that have an eigenvector each.
    pub(super) fn sorted(values: &[f64], vectors: ArrayView2<f64>) -> Self {
        let order = Self::falling_order(values);
        Self {
            values: order.iter().map(|&i| values[i]).collect(),
            vectors: Array2::from_shape_fn(vectors.dim(), |(i, j)| vectors[[order[i], j]]),
        }
    }

    pub(super) fn converted<T: Float>(self) -> Result<Pairs<T>> {
        Ok(Pairs { values: self.values, vectors: Floats::from(self.vectors).into_array()? })
    }

    /// Lowers each eigenvalue that rounding, in separate computations, has left above the one
    /// before it.
    pub fn enforce_order(&mut self) {
        for i in 1..self.values.len() {
            self.values[i] = self.values[i].min(self.values[i - 1]);
        }
    }

    /// Drops all but the first `count` vectors.
    pub fn keep_vectors(&mut self, count: usize) -> Result<()> {
        if count < self.vectors.nrows() {
            self.vectors = copy(self.vectors.slice(s![..count, ..]))?;
        }
        Ok(())
    }
}

/// Given the eigenvalues, says how many leading vectors are wanted.
pub type Wanted<'a> = &'a (dyn Fn(&[f64]) -> usize + Sync);
