//! The mean and covariance of a subset of rows, and the concentration steps that improve the subset.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::univariate::least;
use crate::error::Result;
use crate::kernels::cross_of;
use crate::maps::{LinearMap, Standardizer};
use crate::memory::{select, zeros};
use crate::parallel::{Ctx, Split};
use crate::solvers::inverse_factor;

/// Added to a subset's correlations, so that a search can pass through a singular subset.
const RIDGE: f64 = 1e-13;
/// A smaller fall in the logarithm of the determinant moves only rows at the edge of the subset.
const SETTLED: f64 = 1e-4;
/// The fewest rows that one task gathers and multiplies.
const TASK_ROWS: usize = 256;

/// Rows in robust units, about their column medians.
#[derive(Clone, Copy)]
pub struct RobustRows<'a> {
    pub rows: ArrayView2<'a, f64>,
    /// Added to each column's variance, so that no subset collapses onto tied values.
    pub tie_variances: ArrayView1<'a, f64>,
}

/// The mean and the covariance of some rows.
#[derive(Clone)]
pub struct Ellipsoid {
    pub mean: Array1<f64>,
    /// The inverse of the covariance's lower Cholesky factor.
    pub whitening: Array2<f64>,
    pub log_determinant: f64,
}

impl RobustRows<'_> {
    /// The mean of a subset and its sums of centred products. Parts merge as in Chan's update.
    fn scatter(self, cx: &Ctx, subset: &[usize]) -> Result<(f64, Array1<f64>, Array2<f64>)> {
        let columns = self.rows.ncols();
        let split = Split::new(subset.len(), columns * (columns + 32), TASK_ROWS.max(8 * columns));
        let part = |part: std::ops::Range<usize>| {
            let mut chosen = select(self.rows, &subset[part])?;
            let Some(mean) = chosen.mean_axis(Axis(0)) else {
                return Ok((0.0, Array1::zeros(columns), zeros(columns, columns)?));
            };
            chosen -= &mean;
            Ok((chosen.nrows() as f64, mean, cross_of::<f64>(cx, chosen.view().into())?))
        };
        cx.reduce(split, part, |(m, mean, mut scatter), (n, other_mean, other)| {
            let step = other_mean - &mean;
            scatter += &other;
            for (mut line, along) in scatter.outer_iter_mut().zip(&step) {
                line.scaled_add(along * m * n / (m + n), &step);
            }
            Ok((m + n, mean + step * (n / (m + n)), scatter))
        })
    }

    /// The ellipsoid of the rows in `subset`.
    pub fn ellipsoid(self, cx: &Ctx, subset: &[usize]) -> Result<Ellipsoid> {
        let (count, mean, scatter) = self.scatter(cx, subset)?;
        let covariance = scatter / (count - 1.0).max(1.0);
        let roots = (&covariance.diag() + &self.tie_variances + RIDGE * RIDGE).sqrt();
        let mut correlation = covariance / &roots / roots.view().insert_axis(Axis(1));
        correlation.diag_mut().fill(1.0 + RIDGE);
        let (inverse, pivots) = inverse_factor(cx, correlation.view(), 0.0)?;
        let term = |(pivot, root): (&f64, &f64)| pivot.max(RIDGE).ln() + 2.0 * root.ln();
        let log_determinant = pivots.iter().zip(&roots).map(term).sum();
        Ok(Ellipsoid { mean, whitening: inverse / roots, log_determinant })
    }

    /// The ellipsoid of the `count` rows with the least `distances`.
    pub fn nearest(self, cx: &Ctx, distances: &Array1<f64>, count: usize) -> Result<Ellipsoid> {
        self.ellipsoid(cx, &least(distances.as_slice().expect("a vector"), count)?)
    }

    /// The squared Mahalanobis distance of each row.
    pub fn squared_distances(self, cx: &Ctx, from: &Ellipsoid) -> Result<Array1<f64>> {
        let centring = Standardizer::fitted([from.mean.to_vec(), vec![0.0; from.mean.len()]], None);
        let whiten = LinearMap::new(&centring, from.whitening.view().into());
        whiten.squared_lengths(cx, self.rows.into(), true)
    }

    /// One step to the `count` rows nearest to `start`, and up to `more` while the determinant falls.
    pub fn concentrate(
        self,
        cx: &Ctx,
        start: &Ellipsoid,
        count: usize,
        more: usize,
    ) -> Result<Ellipsoid> {
        let mut found = self.nearest(cx, &self.squared_distances(cx, start)?, count)?;
        for _ in 0..more {
            let before = found.log_determinant;
            found = self.nearest(cx, &self.squared_distances(cx, &found)?, count)?;
            if found.log_determinant > before - SETTLED {
                break;
            }
        }
        cx.check().map(|()| found)
    }
}
