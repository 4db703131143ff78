//! Whitens channels for ICA. It uses their own principal axes, as scikit-learn does, unless those
//! lose a source to the channels' units or gain a spurious source from rounding.

use ndarray::{Array1, Array2, Axis};

use crate::error::{Result, require};
use crate::kernels::MatrixView;
use crate::memory::{copy, select};
use crate::models::pca::Pca;
use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::real::{ByPrecision, Precision};
use crate::sources::{Dense, stored_precisions};
use crate::spectrum::{Count, Request, Spectrum, rules};

/// A fall in variance between two axes that marks the start of rounding.
const CLIFF: f64 = 1e6;
/// Rounding the axes to float32 or float64 leaks the largest variance into the variances under this
/// fraction of it.
const LEAKED: ByPrecision = ByPrecision { single: 1e-6, double: 1e-18 };

pub struct WhiteningMaps {
    pub standardizer: Standardizer,
    /// From centred rows to white ones, and its inverse, transposed.
    pub forward: Array2<f64>,
    pub backward: Array2<f64>,
    /// How many whitened directions are as weak as float32 rounding, and far below the rest.
    pub doubtful: usize,
}

/// The components that stand above the rounding of entries that were stored in `precision`.
fn real(spectrum: &Spectrum, precision: Precision) -> Vec<usize> {
    let levels = rules::rounding_levels(&spectrum.data, |_| precision);
    let null = rules::null_components((&spectrum.values, &spectrum.axes), precision, &levels);
    (0..null.len()).filter(|&i| !null[i]).collect()
}

impl WhiteningMaps {
    pub fn fit(cx: &Ctx, entries: MatrixView, count: Count) -> Result<Self> {
        let (table, request) = (Dense::from(entries), Request::centred(count));
        let plain = Spectrum::of(cx, &table, &request)?;
        let count = plain.values.len();
        let request = Request::centred(Count::Fixed(count));
        let accurate =
            |i: usize| plain.values[i] > LEAKED.at(entries.precision()) * plain.values[0];
        let mut kept = real(&plain, Precision::Single);
        if count > 0 && kept.len() == count && (count < entries.columns() || accurate(count - 1)) {
            return Self::on_axes(plain, &kept, false, 0);
        }
        let stored = stored_precisions(cx, entries)?;
        let mut varying = stored
            .iter()
            .zip(&plain.data.standardizer.inverse_scale)
            .filter(|(_, inverse_scale)| **inverse_scale > 0.0);
        let widened = varying.all(|(&stored, _)| stored == Precision::Single);
        let precision = if widened { Precision::Single } else { entries.precision() };
        let standard = Spectrum::of(cx, &table, &Request { scale: true, ..request })?;
        let (sources, coarse) =
            (real(&standard, precision), real(&standard, Precision::Single).len());
        let falls = |i: usize| i > 0 && standard.values[i - 1] > CLIFF * standard.values[i];
        let doubtful =
            if coarse < sources.len() && falls(coarse) { sources.len() - coarse } else { 0 };
        kept = real(&plain, precision);
        kept.truncate(sources.len());
        match kept.len() == sources.len() && kept.iter().all(|&i| accurate(i)) {
            true => Self::on_axes(plain, &kept, false, doubtful),
            false => Self::on_axes(standard, &sources, true, doubtful),
        }
    }

    fn on_axes(spectrum: Spectrum, kept: &[usize], scaled: bool, doubtful: usize) -> Result<Self> {
        require!(!kept.is_empty(), "all rows are equal, so there are no sources to find");
        let pca = Pca::of_spectrum(spectrum, scaled);
        let axes = select(pca.axes.entries().to_array()?.view(), kept)?;
        // Each axis starts with a positive entry, so that a given start means what it does in scikit-learn.
        let deviation = |(at, &i): (usize, &usize)| {
            (pca.singular_values[i] / pca.weight.sqrt()).copysign(axes[[at, 0]])
        };
        let deviations =
            Array1::from_iter(kept.iter().enumerate().map(deviation)).insert_axis(Axis(1));
        let ([mean, mean_low], ones) = (pca.mean, vec![1.0; axes.ncols()]);
        let scale = Array1::from(pca.scale.0.unwrap_or_else(|| ones.clone()));
        let forward = copy(axes.view())? / &deviations / &scale;
        let standardizer = Standardizer::centred(mean, mean_low, ones);
        Ok(Self { standardizer, forward, backward: axes * &deviations * &scale, doubtful })
    }
}
