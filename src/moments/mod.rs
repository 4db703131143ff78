//! Count, mean and scatter: measured in one pass, and mergeable.

mod standardizer;

use ndarray::Array2;

pub use standardizer::Standardizer;

use crate::error::{Error, Result, require};
use crate::kernels::Scatter;
use crate::parallel::{Ctx, Split};
use crate::real::{Precision, two_sum, unit_for};

/// The moments of `x·unit`, with a power of two per column that keeps squares in range.
#[derive(Clone, Debug, Default)]
pub struct Moments {
    /// The sum of the weights.
    pub weight: f64,
    /// `Σw − Σw²/Σw`, which is `rows − 1` without weights. It is summed from the products of pairs of
    /// weights, because the difference cancels where one weight dominates.
    pub pair_weight: f64,
    /// The rows of positive weight.
    pub rows: usize,
    pub unit: Vec<f64>,
    /// The mean is `mean + mean_low`.
    pub mean: Vec<f64>,
    pub mean_low: Vec<f64>,
    /// Each column's sum of squared deviations.
    pub squares: Vec<f64>,
    /// All sums of products of deviations, if measured.
    pub scatter: Option<Scatter>,
}

/// The relative rounding error of a sum of weights.
const WEIGHT_ROUNDING: f64 = 64.0 * f64::EPSILON;

/// The weight and the pair weight of two sets of rows together.
fn join_weights([a, a_pairs]: [f64; 2], [b, b_pairs]: [f64; 2]) -> [f64; 2] {
    let weight = a + b;
    if weight == 0.0 {
        return [0.0; 2];
    }
    [weight, a_pairs * (a / weight) + b_pairs * (b / weight) + 2.0 * a * (b / weight)]
}

/// The weight, the pair weight and the number of rows of positive weight, as [`Moments`] holds them.
pub fn total_weights(weights: Option<&[f64]>, rows: usize) -> (f64, f64, usize) {
    /// Sums by halves, which keeps the rounding error near that of one addition.
    fn sums(weights: &[f64]) -> [f64; 2] {
        if weights.len() > 32 {
            let (left, right) = weights.split_at(weights.len() / 2);
            return join_weights(sums(left), sums(right));
        }
        let [sum, pairs] = weights.iter().fold([0.0; 2], |[s, p], w| [s + w, p + s * w]);
        [sum, if sum > 0.0 { 2.0 * pairs / sum } else { 0.0 }]
    }
    let Some(weights) = weights else { return (rows as f64, rows as f64 - 1.0, rows) };
    let [weight, pair_weight] = sums(weights);
    (weight, pair_weight, weights.iter().filter(|&&weight| weight > 0.0).count())
}

impl Moments {
    pub fn columns(&self) -> usize {
        self.unit.len()
    }

    /// A copy of all but the scatter matrix.
    pub fn without_scatter(&self) -> Self {
        let [unit, mean, mean_low, squares] =
            [&self.unit, &self.mean, &self.mean_low, &self.squares].map(Vec::clone);
        Self { unit, mean, mean_low, squares, scatter: None, ..*self }
    }

    /// The weight that stands for one row: `min(1, Σw²/Σw)`.
    fn row_weight(&self) -> f64 {
        let typical = self.weight - self.pair_weight;
        if typical >= 1.0 - WEIGHT_ROUNDING * self.weight { 1.0 } else { typical }
    }

    /// The sample size for any formula that needs one. It is `Σw` where weights count rows, and Kish's
    /// `(Σw)²/Σw²` for smaller weights.
    pub fn effective_rows(&self) -> f64 {
        self.weight / self.row_weight()
    }

    /// The total weight less that of `rows` rows.
    fn weight_less(&self, rows: f64) -> f64 {
        let one = self.row_weight();
        match one == 1.0 && self.weight >= 2.0 {
            true => self.weight - rows,
            false => (self.weight - rows).max(self.pair_weight + (1.0 - rows) * one),
        }
    }

    /// The divisor of a variance, `Σw − ddof·min(1, Σw²/Σw)`, which must be positive.
    pub fn divisor(&self, ddof: f64) -> Result<f64> {
        let (rows, divisor) = (self.rows, self.weight_less(ddof));
        let positive = divisor > WEIGHT_ROUNDING * (ddof - 1.0).max(0.0) * self.weight;
        require!(
            positive || (rows > 1 && self.weight != rows as f64),
            "found {rows} sample(s) (n_samples = {rows}), and more than ddof = {ddof} are needed"
        );
        require!(
            positive,
            "sample_weight leaves {:.3} effective rows, and more than ddof = {ddof} are needed",
            self.effective_rows()
        );
        Ok(divisor)
    }

    /// The two terms of the mean, in the data's units.
    pub fn mean_terms(&self) -> [Vec<f64>; 2] {
        [&self.mean, &self.mean_low]
            .map(|term| term.iter().zip(&self.unit).map(|(x, u)| x / u).collect())
    }

    /// [`Self::mean_terms`] in the memory of the moments' own mean, which is left empty.
    pub fn take_mean_terms(&mut self) -> [Vec<f64>; 2] {
        let mut terms = [&mut self.mean, &mut self.mean_low].map(std::mem::take);
        terms
            .iter_mut()
            .for_each(|term| term.iter_mut().zip(&self.unit).for_each(|(x, u)| *x /= u));
        terms
    }

    /// Moves to the given units, none larger than the present ones.
    fn rescale(&mut self, unit: &[f64]) {
        if self.unit == unit {
            return;
        }
        let ratios: Vec<_> = unit.iter().zip(&self.unit).map(|(new, old)| new / old).collect();
        for (j, ratio) in ratios.iter().enumerate() {
            self.mean[j] *= ratio;
            self.mean_low[j] *= ratio;
            self.squares[j] = self.squares[j] * ratio * ratio;
        }
        if let Some(scatter) = &mut self.scatter {
            scatter.scale(&ratios);
        }
        self.unit = unit.to_vec();
    }

    /// Adds `weight·step·stepᵀ` to the scatter.
    pub fn add_outer(&mut self, weight: f64, step: &[f64]) {
        self.squares.iter_mut().zip(step).for_each(|(sum, x)| *sum += weight * (x * x));
        if let Some(scatter) = &mut self.scatter {
            scatter.add_outer(weight, step);
        }
    }

    /// A column of zeros has no size of its own, so it takes the unit that `other` has.
    fn yield_units(&mut self, other: &Self) {
        for j in (0..self.unit.len()).filter(|&j| self.mean[j] == 0.0 && self.squares[j] == 0.0) {
            self.unit[j] = other.unit[j];
        }
    }

    /// Brings both to common units, and returns how far the mean of `other` lies from this one.
    pub fn step_to(&mut self, other: &mut Self) -> Result<Vec<f64>> {
        let (ours, theirs) = (self.columns(), other.columns());
        require!(ours == theirs, "cannot merge {theirs} columns into {ours}");
        self.yield_units(other);
        other.yield_units(self);
        let unit: Vec<_> = self.unit.iter().zip(&other.unit).map(|(a, b)| a.min(*b)).collect();
        self.rescale(&unit);
        other.rescale(&unit);
        Ok((0..ours)
            .map(|j| (other.mean[j] - self.mean[j]) + (other.mean_low[j] - self.mean_low[j]))
            .collect())
    }

    /// The moments of both sets of rows together (Chan, Golub and LeVeque).
    pub fn merge(mut self, cx: &Ctx, mut other: Self) -> Result<Self> {
        if self.weight < other.weight {
            std::mem::swap(&mut self, &mut other);
        }
        if other.rows == 0 {
            return Ok(self);
        }
        let step = self.step_to(&mut other)?;
        let [weight, pair_weight] =
            join_weights([self.weight, self.pair_weight], [other.weight, other.pair_weight]);
        for (j, step) in step.iter().enumerate() {
            let (mean, lost) = two_sum(self.mean[j], step * (other.weight / weight));
            (self.mean[j], self.mean_low[j]) = two_sum(mean, self.mean_low[j] + lost);
            self.squares[j] += other.squares[j];
        }
        self.scatter = self.scatter.zip(other.scatter).map(|(a, b)| a.plus(cx, &b)).transpose()?;
        self.add_outer(self.weight * (other.weight / weight), &step);
        Ok(Self { weight, pair_weight, rows: self.rows + other.rows, ..self })
    }

    /// The most of column `j`'s sum of squared deviations that storing its entries can have made.
    pub fn rounding(&self, j: usize, stored: Precision) -> f64 {
        self.rounding_fraction(stored) * self.uncentred_squares(j)
    }

    /// [`Self::rounding`] over [`Self::uncentred_squares`], which is the same for every column.
    pub fn rounding_fraction(&self, stored: Precision) -> f64 {
        let kept = self.weight_less(1.0) / self.weight;
        stored.storage_ratio(self.effective_rows(), self.columns()) * kept
    }

    /// Column `j`'s sum of squares about zero.
    #[inline]
    pub fn uncentred_squares(&self, j: usize) -> f64 {
        self.squares[j] + self.weight * self.mean[j].powi(2)
    }

    /// Makes constant the columns that vary by rounding alone, which standardising would inflate.
    pub fn without_rounding(mut self, stored: Precision) -> Self {
        for j in 0..self.columns() {
            if self.squares[j] <= self.rounding(j, stored) {
                self.squares[j] = 0.0;
            }
        }
        self
    }

    /// The moments about zero.
    pub fn uncentred(mut self) -> Self {
        let zeros = vec![0.0; self.columns()];
        let mean = std::mem::replace(&mut self.mean, zeros.clone());
        self.add_outer(self.weight, &mean);
        Self { mean_low: zeros, ..self }
    }

    /// Centres, and multiplies column `j` by `inverse_scale(j)` as well as its unit. A constant column
    /// becomes exactly zero.
    pub fn standardizer(
        &self,
        cx: &Ctx,
        inverse_scale: impl Fn(usize) -> f64 + Sync,
    ) -> Result<Standardizer> {
        let copy = |values: &[f64]| cx.vector(values.len(), |j| values[j]);
        let inverse_scale =
            cx.vector(
                self.columns(),
                |j| if self.squares[j] > 0.0 { inverse_scale(j) } else { 0.0 },
            )?;
        Ok(Standardizer {
            unit: copy(&self.unit)?,
            mean: copy(&self.mean)?,
            mean_low: copy(&self.mean_low)?,
            inverse_scale,
        })
    }

    /// The standardizer that gives every column a sum of squares of 1.
    pub fn unit_standardizer(&self, cx: &Ctx) -> Result<Standardizer> {
        self.standardizer(cx, |j| self.squares[j].sqrt().recip())
    }

    /// The power of two that brings the widest column's standard deviation near 1.
    pub fn common_unit(&self, cx: &Ctx) -> Result<f64> {
        let deviation = |j: usize| (self.squares[j] / self.weight).sqrt() / self.unit[j];
        let widest = |part: std::ops::Range<usize>| Ok(part.map(deviation).fold(0.0, f64::max));
        let widest = cx.reduce(Split::new(self.columns(), 64, 1), widest, |a, b| Ok(a.max(b)))?;
        Ok(if widest > 0.0 { unit_for(widest, Precision::Double) } else { 1.0 })
    }

    /// The standardizer that multiplies every column by [`Self::common_unit`], and that unit.
    pub fn common_standardizer(&self, cx: &Ctx) -> Result<(Standardizer, f64)> {
        let common = self.common_unit(cx)?;
        Ok((self.standardizer(cx, |j| common / self.unit[j])?, common))
    }

    /// Takes the scatter matrix, as it is for the standardized data.
    pub fn take_scatter(&mut self, standardizer: &Standardizer) -> Option<Scatter> {
        let mut scatter = self.scatter.take()?;
        scatter.scale(&standardizer.inverse_scale);
        Some(scatter)
    }

    /// Takes the scatter matrix, as a covariance in the data's units.
    pub fn take_covariance(&mut self, cx: &Ctx, ddof: f64) -> Result<Array2<f64>> {
        let (divisor, scatter) = (self.divisor(ddof)?, self.scatter.take().expect("measured"));
        let sizes: Vec<_> = self.unit.iter().map(|unit| unit.recip()).collect();
        scatter.into_matrix_with(
            cx,
            #[inline(always)]
            |i, row| {
                // The smaller size goes first, so that nothing overflows on the way.
                for (value, &size) in row.iter_mut().zip(&sizes) {
                    let (small, large) =
                        if size < sizes[i] { (size, sizes[i]) } else { (sizes[i], size) };
                    *value = *value / divisor * small * large;
                }
            },
        )
    }

    /// Takes the scatter matrix, as correlations.
    pub fn take_correlation(&mut self, cx: &Ctx) -> Result<Array2<f64>> {
        require!(self.rows > 1, "found {} sample(s), and a correlation needs 2", self.rows);
        if let Some(column) = self.squares.iter().position(|&sum| sum <= 0.0) {
            return Err(Error::ConstantColumn { column });
        }
        self.take_scatter(&self.unit_standardizer(cx)?).expect("measured").into_matrix_with(
            cx,
            #[inline(always)]
            |i, row| {
                row.iter_mut().for_each(|value| *value = value.clamp(-1.0, 1.0));
                row[i] = 1.0;
            },
        )
    }
}
