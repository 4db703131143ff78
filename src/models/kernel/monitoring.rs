//! Hotelling's T² and the squared prediction error in a kernel's feature space (Hoffmann, 2007).
//!
//! The squared distance of a row `x` from the training mean there is
//! `k(x, x) − 2·mean k(x, xⱼ) + mean k(xᵢ, xⱼ)`. The prediction error is what the scores leave of it.

use ndarray::{Array1, Array2, Axis};

use super::function::Kernel;
use super::map::{KernelMap, KernelRows};
use super::model::KernelPca;
use crate::error::{Error, Result};
use crate::kernels::MatrixView;
use crate::maps::{LinearMap, Ranged, Standardizer, inverse_or_zero};
use crate::memory::tabulate;
use crate::models::traits::Statistic;
use crate::parallel::Ctx;
use crate::sources::{Dense, Source, map_dense};

impl KernelPca<'_> {
    /// Each row's statistic, under a `basis` that the caller keeps.
    pub(crate) fn statistic_by(
        &self,
        cx: &Ctx,
        [rows, basis]: [&dyn Source; 2],
        which: Statistic,
    ) -> Result<Ranged> {
        let (map, given) = (self.map(cx, basis)?, self.options.row_values.as_ref());
        let squares = self.with_kernel(cx, [rows, basis], given, |kernel| match which {
            Statistic::T2 => {
                let spread = (self.vectors.rows() as f64 - 1.0).sqrt();
                let factors = self.current_roots().mapv(|root| spread * inverse_or_zero(root));
                Ok(squared_lengths(map.transform(cx, kernel)?.into_array::<f64>()? * factors))
            }
            Statistic::Spe => self.prediction_errors(cx, &map, kernel),
        })?;
        Ranged::squares(squares, 1.0, rows.precision())
    }

    fn prediction_errors(
        &self,
        cx: &Ctx,
        map: &KernelMap,
        kernel: KernelRows,
    ) -> Result<Array2<f64>> {
        match (map, kernel) {
            (KernelMap::Primal { mean, axes }, _) => {
                let centring = Standardizer::fitted(mean.clone(), None);
                let residuals = |entries: MatrixView| {
                    let map = LinearMap::new(&centring, axes.view().into());
                    Ok(map.lengths_and_residuals(cx, entries)?.1.insert_axis(Axis(1)).into())
                };
                map_dense(cx, kernel.rows(), residuals)?.into_array()
            }
            (KernelMap::Dual { coefficients, offsets }, KernelRows::Own { rows, evaluator, basis })
                if self.landmarks.is_none() && !matches!(evaluator.kernel, Kernel::Sigmoid { .. }) =>
            {
                // One more column of coefficients gives each row's mean kernel value.
                let (size, count) = coefficients.dim();
                let weights = tabulate((size, count + 1), |(j, i)| {
                    coefficients.get((j, i)).copied().unwrap_or(1.0 / size as f64)
                })?;
                let mean_of = |found: &Array2<f64>| found.column(count).to_owned();
                let overall = match self.kernel_mean {
                    Some(mean) => mean,
                    None => {
                        let training = KernelRows::Own { rows: &Dense::from(basis), evaluator, basis };
                        mean_of(&training.times(cx, weights.view())?).sum() / size as f64
                    }
                };
                let found = kernel.times(cx, weights.view())?;
                let diagonal = |entries: MatrixView| Ok(evaluator.diagonal(cx, entries)?.into());
                let own = map_dense(cx, rows, diagonal)?;
                let centred = own.into_array::<f64>()? - 2.0 * mean_of(&found).insert_axis(Axis(1)) + overall;
                let explained = squared_lengths(&found.slice(ndarray::s![.., ..count]) - offsets);
                // Rounding can leave a difference just below zero for a row that the scores explain.
                Ok((centred - explained).mapv_into(|error| error.max(0.0)))
            }
            _ => Err(Error::Invalid(
                "The squared prediction error of a KernelPCA needs an exact fit of dense rows, with \
                 the kernel 'linear', 'poly', 'rbf' or 'cosine'."
                    .into(),
            )),
        }
    }

    /// The standard deviation of each score, and its explained variance ratio in the feature space.
    /// The ratios of a model that did not store its total variance are NaN.
    pub(crate) fn spectrum(&self) -> [Array1<f64>; 2] {
        let (roots, total) = (self.current_roots(), self.total.unwrap_or(f64::NAN));
        let ratios = roots.mapv(|root| if root > 0.0 { root * root / total } else { 0.0 });
        [roots / (self.vectors.rows() as f64 - 1.0).sqrt(), ratios]
    }

    /// The root of each eigenvalue, after any edit.
    pub(crate) fn current_roots(&self) -> Array1<f64> {
        if self.landmarks.is_some() {
            return self.roots.clone().into();
        }
        let root = |(at, &value): (usize, &f64)| self.root_of(value, at);
        self.values.iter().enumerate().map(root).collect()
    }
}

fn squared_lengths(rows: Array2<f64>) -> Array2<f64> {
    rows.map_axis(Axis(1), |row| row.dot(&row)).insert_axis(Axis(1))
}
