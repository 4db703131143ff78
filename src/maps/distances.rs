//! The squared lengths of rows' scores and residuals, for dense and sparse rows alike.

use ndarray::{Array1, Axis};

use super::LinearMap;
use crate::error::Result;
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::{Rows, map_dense};

/// A dense product does about this many multiply-adds in the time that a sparse one does one.
const DENSE_SPEEDUP: usize = 4;

impl LinearMap<'_> {
    /// For each row, the squared length of its scores (`within`), its squared distance from the span of
    /// an orthonormal matrix (`outside`), or their sum.
    pub fn squared_distances(
        &self,
        cx: &Ctx,
        rows: Rows,
        [within, outside]: [bool; 2],
    ) -> Result<Array1<f64>> {
        let (count, columns) = (self.matrix.rows(), self.matrix.columns());
        let (scores, residuals) = match rows {
            Rows::Dense(entries) if !outside => return self.squared_lengths(cx, entries, false),
            Rows::Dense(entries) => self.lengths_and_residuals(cx, entries)?,
            Rows::Sparse(sparse)
                if DENSE_SPEEDUP * (sparse.stored() / rows.len().max(1) + 2 * count) < columns =>
            {
                let axes = self.matrix.to_array()?;
                let factors = self.factors.map_or_else(|| vec![1.0; count], <[f64]>::to_vec);
                sparse.distances(cx, self.standardizer, (axes.view(), &factors), outside)?
            }
            Rows::Sparse(sparse) => {
                let found = map_dense(cx, sparse, |entries| {
                    let found = self.squared_distances(cx, Rows::Dense(entries), [within, outside]);
                    super::column(found?, Precision::Double)
                })?;
                return Ok(found.into_array()?.remove_axis(Axis(1)));
            }
        };
        Ok(if within { scores + residuals } else { residuals })
    }
}
