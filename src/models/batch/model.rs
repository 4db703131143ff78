//! The fitted state of a batch, and the fit of one data set as the methods see it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::OnceLock;

use ndarray::Array2;

use super::per_set::PerSet;
use super::results::{Oddities, Results};
use crate::error::{Result, require};
use crate::kernels::{Floats, Lookahead, MatrixView, vectorized};
use crate::models::pca::{Deviations, Pca};
use crate::moments::Standardizer;
use crate::real::{Precision, Real};
use crate::state::{Scale, as_fitted, model};

model! {
    /// The PCA of each of many data sets. The data set comes first in every shape.
    pub struct PcaBatch<'a> {
        precision: Precision = _single => Any;
        whiten: bool = _whiten => Any;
        axes: PerSet<'a, 3> = components_ [sets, components, columns] => Any;
        variances: PerSet<'a, 2> = explained_variance_ [sets, components]
            => Density | Spectrum => Transform | Inverse if |m| m.whiten;
        ratios: PerSet<'a, 2> = explained_variance_ratio_ => Spectrum;
        /// A fit leaves the public mean and scale to their twins.
        mean: Option<PerSet<'a, 2>> = mean_ [sets, columns] => Any;
        scale: Option<PerSet<'a, 2>> = scale_ [sets, columns].assigned => Any;
        ok: Vec<bool> = ok_;
        /// The twins keep the order of the fit, whatever a user does to the public attributes.
        fitted_mean: PerSet<'a, 2> = _mean [fitted, columns] => Any;
        fitted_mean_low: PerSet<'a, 2> = _mean_low [fitted, columns] => Any;
        /// No columns unless the fit scaled.
        fitted_scale: PerSet<'a, 2> = _scale [fitted] => Any;
        /// The standard deviation along each axis, negated if it is null, and then that of the noise.
        deviations: PerSet<'a, 2> = _deviations [fitted] => Any;
        sizes: PerSet<'a, 1> = _sizes [fitted] => Any;
        /// Each data set's position in the fit, by a hash of its mean. It is made when first needed.
        places: OnceLock<HashMap<u64, usize>>;
        oddities: Oddities;
    }
    notes {
        constant: usize = |m| m.oddities.constant;
        deficient: usize = |m| m.oddities.deficient;
        out_of_range: usize = |m| m.oddities.out_of_range;
    }
}

/// The fit of one data set, in buffers that serve one data set after another.
pub(super) struct SetFit {
    pub standardizer: Standardizer,
    pub scale: Vec<f64>,
    pub scaled: bool,
    /// The standard deviation along each axis, negated if it is null.
    pub along: Vec<f64>,
    /// The position in the twins, if they have this data set.
    place: Option<usize>,
    twin: Vec<f64>,
    /// The high term of the fitted mean at that position.
    fitted_mean: Vec<f64>,
}

impl PcaBatch<'_> {
    pub(super) fn new<T: Real>(
        results: Results<Array2<T>, Array2<f64>>,
        ok: Vec<bool>,
        oddities: Oddities,
        whiten: bool,
    ) -> Self {
        let ((sets, count), columns) = (results.ratios.dim(), results.mean.ncols());
        let axes = results.axes.into_shape_with_order((sets * count, columns)).expect("row-major");
        Self {
            precision: T::PRECISION,
            axes: PerSet::new(axes, count),
            variances: PerSet::new(results.variances, 1),
            ratios: PerSet::new(results.ratios, 1),
            fitted_mean: PerSet::new(results.mean, 1),
            fitted_mean_low: PerSet::new(results.mean_low, 1),
            fitted_scale: PerSet::new(results.scale, 1),
            deviations: PerSet::new(results.deviations, 1),
            sizes: PerSet::new(results.sizes, 1),
            ok,
            oddities,
            whiten,
            ..Self::default()
        }
    }

    /// The numbers of components and of columns, once the arrays are known to fit each other.
    pub(crate) fn shape(&self) -> Result<(usize, usize)> {
        require!(self.axes.len() > 0 && self.deviations.len() > 0, "the batch is empty");
        let (count, columns) = (self.axes.of(0).rows(), self.axes.of(0).columns());
        require!(count > 0 && columns > 0, "the batch has no components");
        require!(
            [0, columns].contains(&self.fitted_scale.of(0).columns())
                && self.deviations.of(0).columns() > 0
                && (self.mean.is_some() || self.fitted_mean.len() == self.axes.len()),
            "the batch's arrays do not fit each other"
        );
        Ok((count, columns))
    }

    /// Prefetches the vectors of a data set's fit, each of which lies in a separate array.
    pub(super) fn prefetch(&self, set: usize) {
        let own = [&self.fitted_mean, &self.fitted_mean_low, &self.deviations, &self.variances];
        for vectors in own.into_iter().chain(&self.mean).filter(|all| set < all.len()) {
            Lookahead::over(vectors.of(set)).fetch(usize::MAX);
        }
    }

    /// Whether `mean` is that of the fit at `place`, which is read into `twin`.
    fn is_fitted_mean(&self, mean: &[f64], place: usize, twin: &mut [f64]) -> bool {
        self.fitted_mean.of(place).read_run(0, twin);
        let (pairs, precision) = (mean.iter().zip(&*twin), self.precision);
        vectorized(
            #[inline(always)]
            || pairs.fold(true, |all, (&value, &twin)| all & (precision.round(twin) == value)),
        )
    }

    /// Where the data set with this mean was in the fit, if a user has reordered the batch.
    fn moved_from(&self, mean: &[f64], twin: &mut [f64]) -> Option<usize> {
        let hash = |mean: MatrixView| {
            let mut hasher = DefaultHasher::new();
            (0..mean.columns())
                .for_each(|j| hasher.write_u64(self.precision.round(mean.get(0, j)).to_bits()));
            hasher.finish()
        };
        let every = (0..self.fitted_mean.len()).rev().map(|at| (hash(self.fitted_mean.of(at)), at));
        let places = self.places.get_or_init(|| every.collect());
        let key = hash(ndarray::aview1(mean).insert_axis(ndarray::Axis(0)).into());
        places.get(&key).copied().filter(|&place| self.is_fitted_mean(mean, place, twin))
    }
}

impl SetFit {
    pub fn new(batch: &PcaBatch) -> Result<Self> {
        let ((count, columns), width) = (batch.shape()?, batch.deviations.of(0).columns());
        Ok(Self {
            standardizer: Standardizer::identity(columns),
            scale: vec![1.0; columns],
            scaled: false,
            along: vec![1.0; count],
            place: None,
            twin: vec![0.0; width],
            fitted_mean: vec![0.0; columns],
        })
    }

    /// Reads the mean and the scale of a data set. Returns false if its fit failed.
    pub fn load(&mut self, batch: &PcaBatch, set: usize) -> Result<bool> {
        let Standardizer { mean, mean_low, inverse_scale, .. } = &mut self.standardizer;
        batch.mean.as_ref().unwrap_or(&batch.fitted_mean).of(set).read_run(0, mean);
        if mean[0].is_nan() {
            return Ok(false);
        }
        let (precision, high) = (batch.precision, &mut self.fitted_mean);
        if batch.mean.is_none() {
            mean.iter_mut().for_each(|mean| *mean = precision.round(*mean));
        }
        let own = (set < batch.fitted_mean.len()).then_some(set);
        let kept = own.is_some_and(|at| batch.is_fitted_mean(mean, at, high));
        self.place = if kept { own } else { batch.moved_from(mean, high).or(own) };
        if let Some(place) = self.place {
            if !kept {
                batch.fitted_mean.of(place).read_run(0, high);
            }
            batch.fitted_mean_low.of(place).read_run(0, mean_low);
            vectorized(
                #[inline(always)]
                || {
                    for ((mean, low), &high) in mean.iter_mut().zip(mean_low).zip(&*high) {
                        [*mean, *low] = as_fitted::mean_entry(*mean, [high, *low], precision);
                    }
                },
            );
        } else {
            mean_low.fill(0.0);
        }
        let fitted = self.place.map(|place| batch.fitted_scale.of(place));
        match (&batch.scale, fitted.filter(|scale| scale.columns() > 0)) {
            (Some(scale), _) => scale.of(set).read_row(0, &mut self.scale, 1),
            (None, Some(scale)) => {
                scale.read_row(0, &mut self.scale, 1);
                self.scale.iter_mut().for_each(|scale| *scale = batch.precision.round(*scale));
            }
            (None, None) if self.scaled => self.scale.fill(1.0),
            (None, None) => return Ok(true),
        }
        require!(
            self.scale.iter().all(|&scale| scale > 0.0 && scale.is_finite()),
            "scale_ must be finite and above 0."
        );
        inverse_scale.iter_mut().zip(&self.scale).for_each(|(to, scale)| *to = scale.recip());
        self.scaled = self.scale.iter().any(|&scale| scale != 1.0);
        Ok(true)
    }

    /// Reads the standard deviations of the data set that was loaded, and returns that of its noise.
    pub fn load_deviations(&mut self, batch: &PcaBatch, set: usize) -> Result<f64> {
        match self.place {
            Some(place) => batch.deviations.of(place).read_run(0, &mut self.twin),
            None => self.twin.fill(0.0),
        }
        let (&noise, twin) = self.twin.split_last().expect("there is a column for the noise");
        batch.variances.of(set).read_run(0, &mut self.along);
        if as_fitted::are_squares_of(&self.along, twin, batch.precision) {
            self.along.copy_from_slice(twin);
            return Ok(noise);
        }
        for (at, value) in self.along.iter_mut().enumerate() {
            require!(*value >= 0.0, "explained_variance_ must be at least 0.");
            let same = |i: usize| as_fitted::is_square_of(*value, twin[i], batch.precision);
            *value =
                as_fitted::place(at, twin.len(), same).map_or_else(|| value.sqrt(), |i| twin[i]);
        }
        Ok(noise)
    }

    /// The fit of a data set as a model of its own, once its standard deviations are loaded too.
    pub fn to_pca(&self, batch: &PcaBatch, set: usize) -> Result<Pca<'static>> {
        let (axes, ratios) = (batch.axes.of(set), &batch.ratios);
        let rows = self.place.map_or(2.0, |place| batch.sizes.of(place).get(0, 0).max(2.0));
        let (&noise, twin) = self.twin.split_last().expect("there is a column for the noise");
        let others = axes.columns().saturating_sub(twin.len()) as f64;
        let total = twin.iter().fold(noise * others.sqrt(), |sum, along| sum.hypot(*along));
        let along: Vec<_> = self.along.iter().map(|deviation| deviation.abs()).collect();
        let null = self.along.iter().map(|deviation| deviation.is_sign_negative()).collect();
        Ok(Pca {
            mean: [self.standardizer.mean.clone(), self.standardizer.mean_low.clone()],
            scale: Scale(self.scaled.then(|| self.scale.clone())),
            singular_values: along.iter().map(|along| along * (rows - 1.0).sqrt()).collect(),
            ratios: if set < ratios.len() { ratios.of(set).row_copy(0)? } else { Vec::new() },
            deviations: Deviations { along, null, noise, total },
            whiten: batch.whiten,
            rows: rows as usize,
            weight: rows,
            effective_rows: rows,
            solver: "batch".into(),
            converged: true,
            precision: batch.precision,
            axes: Floats::from(axes.to_array()?).into_precision(axes.precision())?.into(),
            ..Pca::default()
        })
    }
}
