//! Principal component analysis: a [`Spectrum`] in the data's own units.

use crate::error::Result;
use crate::linalg::Floats;
use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::Source;
use crate::spectrum::{Request, Route, Spectrum};

#[derive(Debug, Clone)]
pub struct Pca {
    pub rows: usize,
    /// The sum of the weights.
    pub weight: f64,
    /// The mean is the sum of the two terms.
    pub mean: [Vec<f64>; 2],
    pub scale: Option<Vec<f64>>,
    pub axes: Floats,
    pub singular_values: Vec<f64>,
    /// Variances are left as their roots, which stay in range whenever the data does.
    pub deviations: Vec<f64>,
    pub noise_deviation: f64,
    pub ratios: Vec<f64>,
    pub null: Vec<bool>,
    pub route: Route,
    pub converged: bool,
    /// That of the data.
    pub precision: Precision,
}

impl Pca {
    pub fn fit(cx: &Ctx, source: &dyn Source, request: &Request) -> Result<Self> {
        Ok(Self::new(Spectrum::of(cx, source, request)?, request.scale))
    }

    pub fn new(mut spectrum: Spectrum, scale: bool) -> Self {
        // On wide data, the vectors with a value per column are most of a fit's memory.
        spectrum.data.standardizer = Standardizer::identity(0);
        let (data, values) = (&spectrum.data, &spectrum.values);
        let others = data.dimension.saturating_sub(values.len());
        let noise = if others > 0 { spectrum.remainder / others as f64 } else { 0.0 };
        let ratio = |value: &f64| if data.total > 0.0 { value / data.total } else { 0.0 };
        Self {
            rows: data.moments.rows,
            weight: data.moments.weight,
            mean: data.moments.mean_terms(),
            scale: scale.then(|| data.scales()),
            singular_values: values.iter().map(|value| value.sqrt() / data.unit).collect(),
            deviations: spectrum.deviations(),
            noise_deviation: (noise / data.divisor).sqrt() / data.unit,
            ratios: values.iter().map(ratio).collect(),
            precision: data.precision,
            axes: spectrum.axes,
            null: spectrum.null,
            route: spectrum.route,
            converged: spectrum.converged,
        }
    }

    /// Centres and scales new rows as the fit did.
    pub fn standardizer(&self) -> Standardizer {
        self.standardizer_about(self.mean.clone())
    }

    /// The same, for a caller that has taken the mean out.
    pub fn standardizer_about(&self, [mean, mean_low]: [Vec<f64>; 2]) -> Standardizer {
        let inverse_scale = |j: usize| self.scale.as_ref().map_or(1.0, |scale| scale[j].recip());
        let inverse_scale = (0..mean.len()).map(inverse_scale).collect();
        Standardizer::centred(mean, mean_low, inverse_scale)
    }
}
