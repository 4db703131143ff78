//! The fit of a PCA to rows.

use super::{Deviations, Missing, Pca, PcaOptions, Solver, missing};
use crate::error::{Result, require};
use crate::maps::{Standardizer, inverse_or_zero};
use crate::models::traits::{Fit, FitWeighted, decomposition_work, work_with_square};
use crate::parallel::Ctx;
use crate::sources::{Detail, Source};
use crate::spectrum::{Count, Spectrum};
use crate::state::Scale;

impl Fit for Pca<'static> {
    type Options = PcaOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &PcaOptions) -> Result<Self> {
        require!(
            !matches!(options.solver, Solver::Randomized { .. })
                || matches!(options.count, Count::All | Count::Fixed(_)),
            "the randomized solver needs a count of components"
        );
        let (mut found, filled) = options.prepared(cx, source, |source, means| {
            Ok((Self::of_filled(cx, source, options, means)?, means.is_some()))
        })?;
        (found.whiten, found.missing_values.missing, found.missing_values.marker) =
            (options.whiten, options.missing, options.marker);
        if filled && options.missing == Missing::Project {
            found.score_lengths = Some(found.measure_scores(cx, source)?);
        }
        Ok(found)
    }

    fn work(shape: (usize, usize), options: &PcaOptions) -> f64 {
        // A solver that is asked for by name may form its square matrix on the long side.
        match options.solver {
            Solver::Covariance => work_with_square(shape, shape.1),
            Solver::Gram => work_with_square(shape, shape.0),
            Solver::Randomized { .. } => f64::INFINITY,
            Solver::Auto | Solver::Qr | Solver::Krylov { .. } => decomposition_work(shape),
        }
    }

    fn converged(&self) -> bool {
        self.converged
    }
}

impl FitWeighted for Pca<'static> {}

impl Pca<'static> {
    /// The fit of complete rows. Where missing values were filled, `means` are the observed means.
    fn of_filled(
        cx: &Ctx,
        source: &dyn Source,
        options: &PcaOptions,
        means: Option<&[f64]>,
    ) -> Result<Self> {
        let (mut request, (rows, columns)) = (options.request(), source.shape());
        let empty: Vec<_> = means.unwrap_or(&[]).iter().map(|mean| mean.is_nan()).collect();
        let observed = columns - empty.iter().filter(|&&empty| empty).count();
        require!(observed > 0 || columns == 0, "every entry of X is missing");
        match request.count {
            Count::All if observed < rows.min(columns) => request.count = Count::Fixed(observed),
            Count::Fixed(count) if observed < columns => {
                require!(
                    count <= observed,
                    "n_components={count} must be at most the {observed} columns that have an observed entry"
                );
            }
            Count::All | Count::Fixed(_) | Count::Fraction(_) | Count::Evidence => {}
        }
        let mut found = Self::of_spectrum(Spectrum::of(cx, source, &request)?, request.scale);
        if !options.center && options.missing == Missing::Mean {
            let observed = match means {
                Some(means) => {
                    means.iter().map(|mean| if mean.is_nan() { 0.0 } else { *mean }).collect()
                }
                None => source.moments(cx, Detail::COLUMNS)?.mean_terms()[0].clone(),
            };
            found.missing_values.fills = Some(observed);
        }
        found.without(cx, &empty)
    }

    /// Takes the `empty` columns, which were fitted as zeros, out of the model.
    pub(super) fn without(mut self, cx: &Ctx, empty: &[bool]) -> Result<Self> {
        let (columns, observed) = (empty.len(), empty.iter().filter(|&&empty| !empty).count());
        if observed < columns {
            // Empty columns hold none of the noise.
            let others = |columns: usize| (columns - self.ratios.len().min(observed)) as f64;
            self.deviations.noise *= (others(columns) * inverse_or_zero(others(observed))).sqrt();
            self.axes = missing::clear_empty(cx, self.axes.into_floats()?, empty)?.into();
            for j in (0..columns).filter(|&j| empty[j]) {
                self.mean[0][j] = f64::NAN;
                self.scale.0.iter_mut().for_each(|scale| scale[j] = 1.0);
            }
        }
        Ok(self)
    }

    /// A spectrum in the data's own units.
    pub(crate) fn of_spectrum(mut spectrum: Spectrum, scale: bool) -> Self {
        // On wide data, the vectors with a value per column are most of a fit's memory.
        spectrum.data.standardizer = Standardizer::identity(0);
        let mean = spectrum.data.moments.take_mean_terms();
        let (data, values) = (&spectrum.data, &spectrum.values);
        let others = data.moments.columns().saturating_sub(values.len());
        let noise = if others > 0 { spectrum.remainder / others as f64 } else { 0.0 };
        let ratio = |value: &f64| if data.total > 0.0 { value / data.total } else { 0.0 };
        let deviation = |squares: f64| (squares / data.divisor).sqrt() / data.unit;
        Self {
            mean,
            scale: Scale(scale.then(|| data.scales())),
            deviations: Deviations {
                along: spectrum.deviations(),
                null: spectrum.null,
                noise: deviation(noise),
                total: deviation(data.total),
            },
            singular_values: values.iter().map(|value| value.sqrt() / data.unit).collect(),
            ratios: values.iter().map(ratio).collect(),
            rows: data.moments.rows,
            weight: data.moments.weight,
            effective_rows: data.moments.effective_rows(),
            solver: spectrum.solver.name().into(),
            converged: spectrum.converged,
            precision: data.precision,
            axes: spectrum.axes.into(),
            ..Self::default()
        }
    }
}
