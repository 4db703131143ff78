//! Cross-validation of a PCA of tall data, in two passes whatever the number of folds.

use ndarray::{Array2, s};

use super::{Missing, Pca, PcaOptions};
use crate::error::{Error, Result};
use crate::memory::zeros;
use crate::models::traits::Statistic;
use crate::moments::Moments;
use crate::parallel::Ctx;
use crate::sources::{Detail, GroupMoments, Source, check_entries, each_group};
use crate::spectrum::{Prepared, Spectrum};

/// A scatter matrix gives four digits of a standard deviation down to this fraction of the largest.
const RESOLVED: f64 = 1e-5;

/// How far each row lies from the fit of the other folds, and from the fit of all rows.
pub(crate) struct HeldOut {
    /// The roots of T² and SPE under the fit of the other folds, and then under that of all rows.
    pub distances: Array2<f64>,
    /// The fit of all rows.
    pub whole: Pca<'static>,
}

impl PcaOptions {
    /// Whether some entry of `source` is NaN, or equals `marker`.
    pub(crate) fn finds_missing(
        cx: &Ctx,
        source: &dyn Source,
        marker: Option<f64>,
    ) -> Result<bool> {
        let options = Self { missing: Missing::Mean, marker, ..Self::default() };
        options.prepared(cx, source, |rows, means| match means {
            Some(_) => Ok(true),
            None => check_entries(cx, rows).map(|()| false),
        })
    }

    /// The fit of some moments, unless a scatter matrix cannot resolve it.
    fn fit_moments(
        &self,
        cx: &Ctx,
        source: &dyn Source,
        moments: Option<Moments>,
        count: usize,
        empty: &[bool],
    ) -> Result<Option<Pca<'static>>> {
        let moments = moments.ok_or(Error::Invalid("one fold holds all of the weight".into()))?;
        let (data, cross) = Prepared::new(cx, moments, &self.request(), source.precision())?;
        let spectrum = Spectrum::of_cross(cx, data, cross.expect("measured"), count, None)?;
        let mut fit = Pca::of_spectrum(spectrum, self.request().scale);
        (fit.missing_values.missing, fit.missing_values.marker) = (self.missing, self.marker);
        let along = &fit.deviations.along;
        let resolved = along.last().is_none_or(|&least| least > RESOLVED * along[0]);
        resolved.then(|| fit.without(cx, empty)).transpose()
    }

    /// Fits `count` components to the rows outside each fold, by merging the moments of the other
    /// folds. Missing values are filled from all rows. `None` means that each fold must be fitted
    /// from its rows, because a variance is too small.
    pub(crate) fn held_out(
        &self,
        cx: &Ctx,
        source: &dyn Source,
        folds: &[usize],
        count: usize,
    ) -> Result<Option<HeldOut>> {
        let (moments, means) = self.prepared(cx, source, |rows, means| {
            Ok((GroupMoments::measure(cx, rows, folds, Detail::FULL)?, means.map(<[f64]>::to_vec)))
        })?;
        let empty: Vec<_> = means.iter().flatten().map(|mean| mean.is_nan()).collect();
        let fills: Option<Vec<_>> =
            means.map(|all| all.iter().map(|&m| if m.is_nan() { 0.0 } else { m }).collect());
        let mut fits = Vec::new();
        moments.each_complement(cx, |_, others| {
            fits.push(self.fit_moments(cx, source, others, count, &empty)?);
            Ok(())
        })?;
        fits.push(self.fit_moments(cx, source, moments.total(cx)?, count, &empty)?);
        let Some(mut fits) = fits.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        if !self.center && self.missing == Missing::Mean {
            fits.iter_mut().for_each(|fit| fit.missing_values.fills.clone_from(&fills));
        }
        let (whole, mut distances) = (fits.pop().expect("pushed"), zeros(folds.len(), 4)?);
        each_group(cx, source, folds, |fold, positions, rows| {
            let pairs = [&fits[fold], &whole]
                .into_iter()
                .flat_map(|fit| [Statistic::T2, Statistic::Spe].map(|statistic| (fit, statistic)));
            for (column, (fit, statistic)) in pairs.enumerate() {
                let found = fit.distances(cx, rows, statistic)?.into_array::<f64>()?;
                for (&row, &value) in positions.iter().zip(found.slice(s![.., 0])) {
                    distances[[row, column]] = value;
                }
            }
            Ok(())
        })?;
        Ok(Some(HeldOut { distances, whole }))
    }
}
