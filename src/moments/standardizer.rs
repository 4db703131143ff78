//! How stored entries become the matrix that is worked on.

use ndarray::{Array2, Axis};

use crate::error::{Result, require};
use crate::kernels::{Affine, Float, MatrixView, vectorized};
use crate::parallel::{Ctx, Split};

/// Column `j` becomes `((x·unit − mean) − mean_low)·inverse_scale`.
///
/// `unit` is a power of two. `mean + mean_low` is the column's mean times `unit`, in two terms because
/// one would be off by too much for data whose mean dwarfs its standard deviation.
#[derive(Clone, Debug)]
pub struct Standardizer {
    pub unit: Vec<f64>,
    pub mean: Vec<f64>,
    pub mean_low: Vec<f64>,
    pub inverse_scale: Vec<f64>,
}

fn differs(values: &[f64], from: f64) -> bool {
    vectorized(
        #[inline(always)]
        || values.iter().fold(false, |any, &value| any | (value != from)),
    )
}

impl Standardizer {
    /// Leaves entries as they are.
    pub fn identity(columns: usize) -> Self {
        Self::centred(vec![0.0; columns], vec![0.0; columns], vec![1.0; columns])
    }

    /// Subtracts `mean + mean_low`, then multiplies by `inverse_scale`.
    pub fn centred(mean: Vec<f64>, mean_low: Vec<f64>, inverse_scale: Vec<f64>) -> Self {
        Self { unit: vec![1.0; mean.len()], mean, mean_low, inverse_scale }
    }

    /// The standardizer of a fitted model, which subtracts a mean of two terms, and divides by any `scale`.
    pub fn fitted([mean, mean_low]: [Vec<f64>; 2], scale: Option<&[f64]>) -> Self {
        let inverse_scale = match scale {
            Some(scale) => {
                let mut inverses = scale.to_vec();
                vectorized(
                    #[inline(always)]
                    || inverses.iter_mut().for_each(|scale| *scale = scale.recip()),
                );
                inverses
            }
            None => vec![1.0; mean.len()],
        };
        Self::centred(mean, mean_low, inverse_scale)
    }

    /// Makes zeros of the columns whose mean is not known.
    pub fn ignoring_unknown(mut self) -> Self {
        for j in 0..self.columns() {
            if self.mean[j].is_nan() {
                (self.mean[j], self.mean_low[j], self.inverse_scale[j]) = (0.0, 0.0, 0.0);
            }
        }
        self
    }

    /// Whether it subtracts anything from some column.
    pub fn centres(&self) -> bool {
        differs(&self.mean, 0.0) || differs(&self.mean_low, 0.0)
    }

    /// Whether it multiplies some column by another number than 1.
    pub fn scales(&self) -> bool {
        differs(&self.unit, 1.0) || differs(&self.inverse_scale, 1.0)
    }

    /// How many columns it does not make zeros of.
    pub fn known(&self) -> usize {
        self.inverse_scale.iter().filter(|&&factor| factor != 0.0).count()
    }

    /// A standardizer that also divides by `size`, which keeps squares in range.
    pub fn in_units_of(&self, size: f64) -> Self {
        let inverse_scale = self.inverse_scale.iter().map(|factor| factor / size).collect();
        Self { inverse_scale, ..self.clone() }
    }

    /// A standardized copy.
    pub fn rows(&self, cx: &Ctx, entries: MatrixView) -> Result<Array2<f64>> {
        let columns = self.columns();
        require!(
            entries.columns() == columns,
            "X has {} columns, not {columns}",
            entries.columns()
        );
        let (mut rows, split) =
            (cx.zeros(entries.rows(), columns)?, Split::new(entries.rows(), 8 * columns, 1));
        cx.each(
            split.parts().zip(rows.axis_chunks_iter_mut(Axis(0), split.size)),
            |(part, mut out)| {
                for (i, row) in part.zip(out.outer_iter_mut()) {
                    let row = row.into_slice().expect("row-major");
                    entries.read_run(i, row);
                    self.apply_to_row(row);
                }
                Ok(())
            },
        )?;
        Ok(rows)
    }

    pub fn columns(&self) -> usize {
        self.unit.len()
    }

    #[inline(always)]
    pub fn apply(&self, column: usize, value: f64) -> f64 {
        ((value * self.unit[column] - self.mean[column]) - self.mean_low[column])
            * self.inverse_scale[column]
    }

    #[inline(always)]
    pub fn apply_to_row(&self, row: &mut [f64]) {
        let terms =
            self.unit.iter().zip(&self.mean).zip(self.mean_low.iter().zip(&self.inverse_scale));
        for (value, ((unit, mean), (mean_low, inverse_scale))) in row.iter_mut().zip(terms) {
            *value = ((*value * unit - mean) - mean_low) * inverse_scale;
        }
    }

    pub fn affine<T: Float>(&self, cx: &Ctx) -> Result<Affine<T>> {
        Affine::centring(cx, [&self.unit, &self.mean, &self.mean_low, &self.inverse_scale])
    }
}
