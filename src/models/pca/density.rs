//! A PCA as a Gaussian, with its variances along the axes and the noise variance in all other directions.

use super::{Deviations, Pca};
use crate::error::{Result, require};
use crate::kernels::Floats;
use crate::maps::{LowRankGaussian, Ranged};
use crate::models::traits::{Covariance, Density};
use crate::parallel::Ctx;
use crate::real::largest;
use crate::sources::Source;
use crate::spectrum::rules;

/// A column whose squared entries in the axes sum to less than this is constant: rounding alone
/// leaves 1e-32 in each.
const NO_PART: f64 = 1e-28;

impl Density for Pca<'_> {
    fn log_density_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let gaussian = self.gaussian(cx)?;
        self.require_invertible()?;
        self.completed(cx, rows, |rows| gaussian.log_density(cx, rows))?
            .into_precision(rows.precision())
    }
}

impl Covariance for Pca<'_> {
    fn order(&self) -> usize {
        self.axes.columns()
    }

    fn covariance_of(&self, cx: &Ctx) -> Result<Ranged> {
        self.gaussian(cx)?.covariance(cx, self.axes.entries().precision())
    }

    fn precision_of(&self, cx: &Ctx) -> Result<Ranged> {
        let gaussian = self.gaussian(cx)?;
        self.require_invertible()?;
        gaussian.precision(cx, self.axes.entries().precision())
    }
}

impl Pca<'_> {
    fn gaussian(&self, cx: &Ctx) -> Result<LowRankGaussian> {
        self.gaussian_with(cx, &self.deviations.along, self.deviations.noise)
    }

    /// The Gaussian with these standard deviations along the axes and outside them.
    pub(super) fn gaussian_with(
        &self,
        cx: &Ctx,
        along: &[f64],
        noise: f64,
    ) -> Result<LowRankGaussian> {
        let axes = self.axes.entries();
        require!(
            axes.find(|value| !value.is_finite()).is_none(),
            "The model's components_ contains NaN or infinity."
        );
        LowRankGaussian::on_axes(cx, self.standardizer(), axes, (along, noise))
    }

    /// Refuses a model with a null component, or with noise that is only rounding.
    fn require_invertible(&self) -> Result<()> {
        let (axes, standardizer) = (self.axes.entries(), self.standardizer());
        let (count, all, columns) = (axes.rows(), axes.columns(), standardizer.known());
        let (mut inside, mut axis) = (vec![0.0; all], vec![0.0; all]);
        for i in 0..count {
            axes.read_run(i, &mut axis);
            inside.iter_mut().zip(&axis).for_each(|(sum, element)| *sum += element * element);
        }
        // Rounding reaches the noise from a column's part outside the axes. A constant column is exact.
        let offset = |j: usize| {
            let outside = (1.0 - inside[j]).max(0.0) / columns.saturating_sub(count).max(1) as f64;
            standardizer.mean[j] * outside.sqrt() * standardizer.inverse_scale[j]
        };
        let offsets = (0..all).filter(|&j| inside[j] > NO_PART).map(offset).fold(0.0, f64::hypot);
        let Deviations { along, noise, .. } = &self.deviations;
        let rows = if self.effective_rows > 0.0 { self.effective_rows } else { f64::INFINITY };
        let floor = (rules::null_ratio(self.precision).sqrt() * largest(along))
            .max(self.precision.storage_ratio(rows, columns).sqrt() * offsets);
        let rank = self.deviations.rank();
        require!(
            rank == count && (count >= columns || *noise > floor),
            "The model's covariance is singular: the data has rank {rank} in {columns} columns. \
             Keep fewer components than that, so that some noise remains."
        );
        Ok(())
    }
}
