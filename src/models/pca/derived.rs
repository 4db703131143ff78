//! A PCA without the rows: from a covariance, or from a larger PCA.

use ndarray::{ArrayView1, ArrayView2};

use super::{Pca, PcaOptions, Scaling};
use crate::error::{Result, require};
use crate::kernels::{MatrixView, Scatter, with_precision, worst_rounding_error};
use crate::memory::tabulate;
use crate::models::given_covariance::GivenCovariance;
use crate::models::run_fit;
use crate::moments::Moments;
use crate::parallel::Ctx;
use crate::real::{Precision, Real, unit_for};
use crate::spectrum::{Count, Prepared, Spectrum};
use crate::state::Field;

impl Pca<'static> {
    /// The PCA of a covariance matrix. Without `rows`, the model's singular values and its count of
    /// rows mean nothing.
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
        let GivenCovariance { mut matrix, unit: stored, indefinite, printing_error } =
            GivenCovariance::read(cx, covariance)?;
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
            let fraction = precision.storage_ratio(seen as f64, order) * seen as f64;
            for j in
                (0..order).filter(|&j| matrix[[j, j]] <= fraction * (mean[j] * unit[j]).powi(2))
            {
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
        let (data, cross) = Prepared::new(cx, moments, &request, precision)?;
        let spectrum = Spectrum::of_given(
            cx,
            data,
            cross.expect("given"),
            options.count,
            (indefinite, printing_error),
        )?;
        let found = Self::of_spectrum(spectrum, request.scale);
        Ok(Self { mean: [mean, vec![0.0; order]], whiten: options.whiten, ..found })
    }

    /// The PCA of `rows` rows with this covariance, whose divisor is `rows − 1`, and this mean. A
    /// slightly indefinite covariance gives its positive part. An asymmetric covariance is an error, and
    /// so is a negative eigenvalue that rivals a kept one.
    pub fn from_covariance(
        covariance: ArrayView2<f64>,
        mean: ArrayView1<f64>,
        rows: usize,
        options: &PcaOptions,
    ) -> Result<Self> {
        require!(mean.iter().all(|x| x.is_finite()), "the mean is not finite");
        let mut found = run_fit(covariance, |cx, matrix| {
            Self::of_covariance(cx, matrix.entries, Some(mean.to_vec()), Some(rows), options)
        })?;
        found.widen()?;
        Ok(found)
    }
}

impl Pca<'_> {
    /// The model that a fit of `count` components gives. `count` cannot exceed the present number
    /// of components.
    pub fn truncate(&self, count: usize) -> Result<Pca<'static>> {
        let deviations = self.deviations.truncated(count, self.standardizer().known())?;
        let (axes, first) =
            (self.axes.entries(), |all: &Vec<f64>| all.iter().copied().take(count).collect());
        let axes = with_precision!(axes.precision(), T => {
            tabulate((count, axes.columns()), |(i, j)| T::of(axes.get(i, j)))?.into()
        });
        Ok(Pca {
            axes,
            deviations,
            singular_values: first(&self.singular_values),
            ratios: first(&self.ratios),
            score_lengths: self.score_lengths.as_ref().map(first),
            mean: self.mean.clone(),
            scale: self.scale.clone(),
            missing_values: self.missing_values.clone(),
            solver: self.solver.clone(),
            whiten: self.whiten,
            rows: self.rows,
            weight: self.weight,
            effective_rows: self.effective_rows,
            precision: self.precision,
            converged: self.converged,
        })
    }
}
