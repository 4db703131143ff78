//! The Gaussian of standardized rows `x = Wᵀz + noise·ε`, for standard normal `z` and `ε`. Its
//! covariance is `WᵀW + noise²·I`.
//!
//! It is held as the SVD `W = rotation·diag(lengths)·axes`, with standard deviations, so that
//! it stays in range whenever the data does.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::{LinearMap, Ranged, Standardizer, column, inverse_or_zero};
use crate::error::Result;
use crate::kernels::{Floats, MatrixView, product};
use crate::memory::{copy, ensure};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::{ByPrecision, Precision, largest};
use crate::sources::{Blocks, Dense, map_blocks};
use crate::spectrum::{Count, svd};

/// Axes count as orthonormal within ten times what a fit promises, in float32 and in float64.
const ORTHONORMAL: ByPrecision = ByPrecision { single: 1e-4, double: 1e-9 };

pub struct LowRankGaussian {
    pub(super) standardizer: Standardizer,
    /// The axes, in rows. They are orthonormal, except that an axis of length zero is all zeros.
    pub(super) axes: Array2<f64>,
    pub(super) lengths: Vec<f64>,
    /// The transposed rotation; `None` is the identity.
    rotation: Option<Array2<f64>>,
    /// The standard deviation along each axis, with the noise.
    pub(super) deviations: Vec<f64>,
    pub(super) noise: f64,
}

/// Whether the rows of `axes` are orthonormal, apart from those of zeros. One random combination of
/// them shows it.
fn orthonormal(axes: &Array2<f64>, precision: Precision) -> bool {
    let mut random = Random::new(0);
    let weights = axes.map_axis(Axis(1), |axis| random.signed() * f64::from(largest(axis) > 0.0));
    let back = axes.dot(&weights.dot(axes));
    (back - weights).iter().all(|error| error.abs() <= ORTHONORMAL.at(precision))
}

impl LowRankGaussian {
    /// The Gaussian with the given standard deviation along each axis. A standard deviation below
    /// that of the noise is raised to it.
    pub fn on_axes(
        cx: &Ctx,
        standardizer: Standardizer,
        axes: MatrixView,
        (deviations, noise): (&[f64], f64),
    ) -> Result<Self> {
        let deviations: Vec<_> = deviations.iter().map(|along| along.max(noise)).collect();
        let length =
            |&along: &f64| along * (1.0 - (noise * inverse_or_zero(along)).powi(2)).max(0.0).sqrt();
        let lengths = deviations.iter().map(length).collect();
        Self { standardizer, axes: axes.to_array()?, lengths, rotation: None, deviations, noise }
            .straightened(cx, axes.precision())
    }

    /// The Gaussian with the loadings `W`, which have a row per factor.
    pub fn of_loadings(
        cx: &Ctx,
        standardizer: Standardizer,
        loadings: &Array2<f64>,
        noise: f64,
    ) -> Result<Self> {
        let lengths = loadings.map_axis(Axis(1), |row| row.dot(&row).sqrt());
        let axes = copy(loadings.view())? * lengths.mapv(inverse_or_zero).insert_axis(Axis(1));
        let deviations = lengths.iter().map(|length| length.hypot(noise)).collect();
        Self { standardizer, axes, lengths: lengths.to_vec(), rotation: None, deviations, noise }
            .straightened(cx, Precision::Double)
    }

    /// This distribution, on orthonormal axes.
    fn straightened(self, cx: &Ctx, precision: Precision) -> Result<Self> {
        if self.axes.is_empty() || orthonormal(&self.axes, precision) {
            return Ok(self);
        }
        let loadings = self.axes * ArrayView1::from(&self.lengths).insert_axis(Axis(1));
        let found = svd(&cx.silent(), &Dense::from(MatrixView::from(loadings.view())), Count::All)?;
        Ok(Self {
            axes: found.right.into_array()?,
            rotation: Some(found.left.into_array()?),
            deviations: found.values.iter().map(|length| length.hypot(self.noise)).collect(),
            lengths: found.values,
            ..self
        })
    }

    /// The standard deviation along each axis over that of the noise, and its explained variance ratio.
    pub fn spectrum(&self) -> (Vec<f64>, Vec<f64>) {
        let total = self.lengths.iter().map(|length| length * length).sum::<f64>()
            + self.axes.ncols() as f64 * self.noise * self.noise;
        self.deviations.iter().map(|along| (along / self.noise, along * along / total)).unzip()
    }

    /// The dimensions in which there is only noise.
    pub(super) fn others(&self) -> usize {
        self.standardizer.known().saturating_sub(self.axes.nrows())
    }

    /// Whether some direction has the noise's standard deviation.
    fn is_noisy(&self) -> bool {
        self.others() > 0 || self.deviations.contains(&self.noise)
    }

    /// The least standard deviation in any direction.
    pub(super) fn least(&self) -> f64 {
        let along = self.deviations.iter().copied().fold(f64::INFINITY, f64::min);
        if self.others() > 0 { self.noise } else { along }
    }

    /// The log density of complete rows, in the input's units. The covariance must be invertible.
    pub fn log_density(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        let (size, columns) = (self.least(), self.standardizer.known());
        let logs = |values: &[f64]| {
            values.iter().filter(|&&value| value != 0.0).map(|value| value.abs().ln()).sum::<f64>()
        };
        let peak = logs(&self.standardizer.inverse_scale)
            - logs(&self.deviations)
            - self.others() as f64 * size.ln()
            - 0.5 * columns as f64 * TAU.ln();
        let standardizer = self.standardizer.in_units_of(size);
        let factors: Vec<_> = self.deviations.iter().map(|along| size / along).collect();
        let map = LinearMap::new(&standardizer, self.axes.view().into()).times(&factors);
        map_blocks(cx, rows, |block| {
            let squares = map.squared_distances(cx, block, [true, self.is_noisy()])?;
            column(peak - 0.5 * squares, rows.precision())
        })
    }

    /// The mean of `z`, given each complete row.
    pub fn posterior_means(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        let shrunk = |(length, along): (&f64, &f64)| length / along / along;
        let factors: Vec<_> = self.lengths.iter().zip(&self.deviations).map(shrunk).collect();
        let map = LinearMap::new(&self.standardizer, self.axes.view().into()).times(&factors);
        let Some(rotation) = &self.rotation else { return map.forward(cx, rows) };
        let matrix = product(cx, rotation.t(), map.weighted_matrix()?.view())?;
        LinearMap::new(&self.standardizer, matrix.view().into()).forward(cx, rows)
    }

    /// The symmetric matrix with the values `along` on the axes, and `outside` elsewhere.
    pub fn symmetric(
        cx: &Ctx,
        axes: &Array2<f64>,
        along: Array1<f64>,
        outside: f64,
    ) -> Result<Array2<f64>> {
        ensure(12.0 * (axes.ncols() as f64).powi(2), "work with the components instead")?;
        let weighted = copy(axes.view())? * (along - outside).insert_axis(Axis(1));
        let mut matrix = product(cx, axes.t(), weighted.view())?;
        matrix.diag_mut().mapv_inplace(|value| value + outside);
        Ok(matrix)
    }

    /// The covariance, in the input's units.
    pub fn covariance(&self, cx: &Ctx, precision: Precision) -> Result<Ranged> {
        let size = Some(largest(&self.deviations).max(self.noise))
            .filter(|&size| size > 0.0)
            .unwrap_or(1.0);
        let along = self.deviations.iter().map(|along| (along / size).powi(2)).collect();
        let matrix = Self::symmetric(cx, &self.axes, along, (self.noise / size).powi(2))?;
        let factors: Vec<_> = self
            .standardizer
            .inverse_scale
            .iter()
            .map(|&f| if f != 0.0 { size / f } else { f64::NAN })
            .collect();
        Ranged::symmetric(cx, matrix, &factors, precision)
    }

    /// The inverse of the covariance. The covariance must not be singular.
    pub fn precision(&self, cx: &Ctx, precision: Precision) -> Result<Ranged> {
        let size = self.least();
        let along = self.deviations.iter().map(|along| (size / along).powi(2)).collect();
        let matrix = Self::symmetric(cx, &self.axes, along, f64::from(self.is_noisy()))?;
        Ranged::symmetric(cx, matrix, &self.standardizer.in_units_of(size).inverse_scale, precision)
    }
}
