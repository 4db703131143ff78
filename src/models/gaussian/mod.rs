//! The multivariate Gaussian, held as the columns' standard deviations and a triangular root `R` of the
//! correlation matrix `RᵀR`. Every method works on the root, which has half of the condition number's
//! digits to lose, and no step sees the columns' units.

mod fit;
mod root;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

pub use fit::{GaussianOptions, Shrinkage};

use super::traits::{Covariance, Density, Fit, Model};
use super::{Element, only_column, run_map};
use crate::error::{Result, require};
use crate::kernels::{Floats, product};
use crate::maps::{LinearMap, Ranged, Standardizer, column};
use crate::memory::{tabulate, zeros};
use crate::parallel::{self, Ctx};
use crate::random::Random;
use crate::real::{Precision, two_sum};
use crate::sources::{Blocks, Source, map_dense};
use crate::state::{Matrix, Mean, model};

model! {
    /// A multivariate Gaussian.
    pub struct Gaussian<'a> {
        /// Each column's standard deviation.
        scale: Vec<f64> = _scale [features] => Any;
        root: Matrix<'a> = _root [features, features] => Any;
        /// `R⁻¹`, which is empty if the covariance is singular.
        inverse: Matrix<'a> = _inverse_root => Any;
        mean: Mean = mean_ + _mean + _mean_low [features] => Density;
        shrinkage: f64 = shrinkage_.exact;
        support: Option<Vec<bool>> = support_;
        precision: Precision = _single => Any;
    }
}

impl Model for Gaussian<'_> {
    fn size(&self) -> usize {
        self.root.size() / 2
    }
}

impl Density for Gaussian<'_> {
    fn log_density_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let root = self.root.entries();
        let term = |(j, scale): (usize, &f64)| {
            scale.ln() + root.get(j, j).ln() + 0.5 * std::f64::consts::TAU.ln()
        };
        let peak = -self.scale.iter().enumerate().map(term).sum::<f64>();
        self.of_squared_distances(cx, rows, |square| peak - 0.5 * square)
    }
}

impl Covariance for Gaussian<'_> {
    fn order(&self) -> usize {
        self.scale.len()
    }

    fn covariance_of(&self, cx: &Ctx) -> Result<Ranged> {
        let root = self.root.entries().to_array()?;
        Ranged::symmetric(cx, product(cx, root.t(), root.view())?, &self.scale, self.precision)
    }

    fn precision_of(&self, cx: &Ctx) -> Result<Ranged> {
        self.require_inverse()?;
        let inverse = self.inverse.entries().to_array()?;
        let factors: Vec<_> = self.scale.iter().map(|scale| scale.recip()).collect();
        Ranged::symmetric(cx, product(cx, inverse.view(), inverse.t())?, &factors, self.precision)
    }
}

impl Gaussian<'_> {
    fn require_inverse(&self) -> Result<()> {
        require!(
            self.inverse.rows() > 0,
            "The covariance is singular, so this Gaussian has no density, distances or conditionals. \
             It can be sampled."
        );
        let (order, shape) = (self.scale.len(), (self.inverse.rows(), self.inverse.columns()));
        require!(shape == (order, order), "_inverse_root must be {order} by {order}, like _root.");
        Ok(())
    }

    fn standardizer(&self) -> Standardizer {
        Standardizer::fitted(self.mean.clone(), Some(&self.scale))
    }

    /// `finish` of each row's squared Mahalanobis distance.
    fn of_squared_distances(
        &self,
        cx: &Ctx,
        rows: &dyn Blocks,
        finish: impl Fn(f64) -> f64,
    ) -> Result<Floats> {
        self.require_inverse()?;
        let standardizer = self.standardizer();
        let whiten = LinearMap::new(&standardizer, self.inverse.entries().t());
        map_dense(cx, rows, |entries| {
            let squares = whiten.squared_lengths(cx, entries, true)?;
            column(squares.mapv_into(&finish), entries.precision())
        })
    }

    pub(crate) fn distances(&self, cx: &Ctx, rows: &dyn Blocks, squared: bool) -> Result<Floats> {
        self.of_squared_distances(cx, rows, |square| if squared { square } else { square.sqrt() })
    }

    /// Turns standard normal rows into rows of this distribution.
    pub(crate) fn colour(&self, cx: &Ctx, white: &dyn Blocks) -> Result<Floats> {
        LinearMap::new(&self.standardizer(), self.root.entries()).backward(cx, white)
    }

    /// The logarithm of the determinant of the correlation matrix.
    pub(crate) fn log_determinant(&self) -> f64 {
        (0..self.scale.len()).map(|j| 2.0 * self.root.entries().get(j, j).ln()).sum()
    }

    fn reordered(&self, cx: &Ctx, columns: &[usize]) -> Result<Gaussian<'static>> {
        let mut seen = vec![false; self.scale.len()];
        require!(!columns.is_empty(), "at least one column must remain");
        for &j in columns {
            require!(j < seen.len(), "index {j} is out of range for {} columns", seen.len());
            require!(!std::mem::replace(&mut seen[j], true), "index {j} is repeated");
        }
        let (whole, mut root) = (self.root.entries(), zeros(self.root.rows(), columns.len())?);
        for (i, to) in root.outer_iter_mut().enumerate() {
            to.into_iter().zip(columns).for_each(|(to, &j)| *to = whole.get(i, j));
            cx.check()?;
        }
        let part = match self.inverse.rows() {
            0 => root::of_correlation(
                cx,
                product(cx, root.t(), root.view())?,
                Precision::Double,
                true,
            )?,
            _ => root::triangular(cx, root.view())?,
        };
        let pick = |all: &Vec<f64>| columns.iter().map(|&j| all[j]).collect();
        Ok(Gaussian { mean: self.mean.each_ref().map(pick), scale: pick(&self.scale), ..part })
    }

    fn conditional(
        &self,
        cx: &Ctx,
        columns: &[usize],
        values: &[f64],
    ) -> Result<Gaussian<'static>> {
        self.require_inverse()?;
        let (given, order) = (columns.len(), self.scale.len());
        require!(values.len() == given, "{} values were given for {given} indices", values.len());
        let others = (0..order).filter(|j| !columns.contains(j));
        let joint = self.reordered(cx, &Vec::from_iter(columns.iter().copied().chain(others)))?;
        require!(given < order, "at least one column must remain");
        let (standardizer, root) = (joint.standardizer(), joint.root.view());
        let standard = Array1::from_shape_fn(given, |j| standardizer.apply(j, values[j]));
        let white = standard.dot(&joint.inverse.view().slice(s![..given, ..given]));
        let shift = white.dot(&root.slice(s![..given, given..]));
        let moved = |j: usize| {
            two_sum(joint.mean[0][j], joint.mean[1][j] + shift[j - given] * joint.scale[j])
        };
        Ok(Gaussian {
            mean: <(Vec<_>, Vec<_>)>::from_iter((given..order).map(moved)).into(),
            scale: joint.scale[given..].to_vec(),
            ..root::triangular(cx, root.slice(s![given.., given..]))?
        })
    }

    /// The marginal distribution of some columns or, given their `values`, the conditional distribution of
    /// the others.
    pub(crate) fn part(
        &self,
        cx: &Ctx,
        columns: &[usize],
        values: Option<&[f64]>,
    ) -> Result<Gaussian<'static>> {
        let part = match values {
            Some(values) => self.conditional(cx, columns, values)?,
            None => self.reordered(cx, columns)?,
        };
        Ok(Gaussian { shrinkage: self.shrinkage, precision: self.precision, ..part })
    }

    /// The mean row.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// The fraction by which the correlations were shrunk.
    pub fn shrinkage(&self) -> f64 {
        self.shrinkage
    }

    /// Which rows a robust fit kept.
    pub fn support(&self) -> Option<&[bool]> {
        self.support.as_deref()
    }

    /// Each row's distance from the mean, in standard deviations.
    pub fn mahalanobis<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        run_map(rows, self.root.size(), |cx, rows| self.distances(cx, rows, false)).map(only_column)
    }

    /// Draws `count` rows.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Array2<f64>> {
        let mut random = Random::new(seed);
        let white = tabulate((count, self.scale.len()), |_| random.normal())?;
        run_map(white.view(), self.root.size(), |cx, white| self.colour(cx, white))
    }

    /// The distribution of some columns, in the order given.
    pub fn marginal(&self, columns: &[usize]) -> Result<Gaussian<'static>> {
        parallel::run(f64::INFINITY, |cx| self.part(cx, columns, None))
    }

    /// The distribution of the other columns, given the values of some.
    pub fn condition(&self, columns: &[usize], values: &[f64]) -> Result<Gaussian<'static>> {
        parallel::run(f64::INFINITY, |cx| self.part(cx, columns, Some(values)))
    }
}

/// Each row's distance from the mean of `reference`, under its covariance.
pub fn mahalanobis<T: Element>(rows: ArrayView2<T>, reference: ArrayView2<T>) -> Result<Array1<T>> {
    Gaussian::fit(reference, &GaussianOptions::default())?.mahalanobis(rows)
}
