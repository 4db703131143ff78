//! A PCA without the rows: from a covariance, or from a larger PCA.

use ndarray::{ArrayView1, ArrayView2, s};

use super::{Deviations, Pca, PcaOptions, Scaling};
use crate::error::{Result, require};
use crate::kernels::{MatrixView, Scatter, with_floats, worst_rounding_error};
use crate::models::eigen::read_covariance;
use crate::models::run_fit;
use crate::moments::Moments;
use crate::parallel::Ctx;
use crate::real::{Precision, unit_for};
use crate::spectrum::{Count, Prepared, Spectrum};

impl Deviations {
    /// The standard deviations of a fit of `count` components to the same `columns` columns.
    pub fn truncated(&self, count: usize, columns: usize) -> Result<Self> {
        let held = self.along.len();
        require!(
            count <= held,
            "k={count} is more than the model's {held} components; fit again for more"
        );
        let others = self.noise * (columns.saturating_sub(held) as f64).sqrt();
        let dropped = self.along[count..].iter().fold(others, |sum, along| sum.hypot(*along));
        let noise = dropped / ((columns.max(held) - count).max(1) as f64).sqrt();
        Ok(Self {
            along: self.along[..count].to_vec(),
            null: self.null[..count].to_vec(),
            noise,
            ..*self
        })
    }
}

impl Pca {
    /// Without `rows`, the singular values and the count of rows mean nothing.
    pub(crate) fn of_covariance(
        cx: &Ctx,
        covariance: MatrixView,
        mean: Option<Vec<f64>>,
        rows: Option<usize>,
        options: &PcaOptions,
    ) -> Result<Self> {
        let (order, precision) = (covariance.rows(), covariance.precision());
        require!(rows.is_none_or(|rows| rows > 1), "n_samples must be at least 2");
        require!(
            rows.is_some() || options.count != Count::Evidence,
            "n_components='mle' needs n_samples"
        );
        let (mut matrix, stored) = read_covariance(cx, covariance)?;
        let mean = mean.unwrap_or_else(|| vec![0.0; order]);
        require!(mean.len() == order, "the mean has {} values for {order} columns", mean.len());
        let seen = rows.unwrap_or(order + 1);
        let unit_of = |variance: f64| {
            if variance > 0.0 {
                unit_for((variance / stored).sqrt(), Precision::Double)
            } else {
                1.0
            }
        };
        let unit = matrix.diag().mapv(unit_of);
        let factors = &unit * ((seen - 1) as f64).sqrt() / stored.sqrt();
        matrix
            .indexed_iter_mut()
            .for_each(|((i, j), entry)| *entry = *entry * factors[i] * factors[j]);
        let (mut squares, zeros) = (matrix.diag().to_vec(), vec![0.0; order]);
        if matches!(options.scale, Scaling::Standard | Scaling::Pareto) {
            // As in a fit, a column that varies by the rounding of its mean is constant.
            let share = precision.storage_share(seen as f64, order) * seen as f64;
            for j in (0..order).filter(|&j| matrix[[j, j]] <= share * (mean[j] * unit[j]).powi(2)) {
                squares[j] = 0.0;
            }
        }
        let scatter = Some(Scatter::new(matrix, worst_rounding_error(precision)));
        let moments = Moments {
            weight: seen as f64,
            pair_weight: (seen - 1) as f64,
            rows: seen,
            unit: unit.to_vec(),
            mean: zeros.clone(),
            mean_low: zeros,
            squares,
            scatter,
        };
        require!(options.scale != Scaling::Binomial, "a covariance cannot be scaled as genotypes");
        let request = options.request();
        let (data, cross) = Prepared::new(moments, &request, precision)?;
        let spectrum = Spectrum::of_given(cx, data, cross.expect("given"), options.count)?;
        let found = Self::of_spectrum(spectrum, request.scale);
        Ok(Self { mean: [mean, vec![0.0; order]], whiten: options.whiten, ..found })
    }

    /// The PCA of `rows` rows with this covariance, whose divisor is `rows − 1`, and this mean. An
    /// asymmetric or indefinite covariance is an error.
    pub fn from_covariance(
        covariance: ArrayView2<f64>,
        mean: ArrayView1<f64>,
        rows: usize,
        options: &PcaOptions,
    ) -> Result<Self> {
        require!(mean.iter().all(|x| x.is_finite()), "the mean is not finite");
        run_fit(covariance, |cx, matrix| {
            Self::of_covariance(cx, matrix.entries, Some(mean.to_vec()), Some(rows), options)
        })?
        .published()
    }

    /// The model that a fit of `count` components gives. It cannot grow.
    pub fn truncate(&self, count: usize) -> Result<Self> {
        let columns = self.view().standardizer.known();
        let mut model =
            Self { deviations: self.deviations.truncated(count, columns)?, ..self.clone() };
        with_floats!(&mut model.axes, axes => axes.slice_collapse(s![..count, ..]));
        model.singular_values.truncate(count);
        model.ratios.truncate(count);
        Ok(model)
    }
}
