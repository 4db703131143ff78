//! Factor analysis of complete data. Given the uniquenesses `ψ`, the best loadings come from the
//! leading eigenpairs `θ, v` of `Ψ^(−1/2)·R·Ψ^(−1/2)`, so only `x = ln ψ` is searched:
//!
//! `−2·ℓ/n = Σ (x + 1/ψ) + Σ (ln θ − θ + 1)`, over the first k values that are above 1.

use ndarray::{Array1, Array2, Axis};

use crate::error::Result;
use crate::kernels::product;
use crate::memory::copy;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::solvers::{Minimum, Probe, eigh, eigh_top, lbfgs};

/// The least uniqueness. Below it, rounding `1/ψ` would hide the likelihood's sixth digit.
pub const FLOOR: f64 = 1e-9;
/// A slope under this leaves a uniqueness right to about as many digits.
const FLAT: f64 = 1e-7;
/// Two maxima within this of each other, per row, are the same one.
const SAME: f64 = 1e-6;
/// Starts end once this many have met the best.
const AGREEING: usize = 8;
/// Past this many columns a start is dear, and this many suffice if none has ended elsewhere.
const UNANIMOUS: (usize, usize) = (40, 3);
/// If one more factor would gain this much for each row, it may deserve the place of another.
const LEFT_OVER: f64 = 0.5;
/// How many more then compete for the places.
const RIVALS: usize = 5;
const MOST_STARTS: usize = 40;
/// A correlation matrix with an eigenvalue under this has no usable inverse or determinant.
const SINGULAR: f64 = 1e-12;

pub enum Correlation {
    Matrix(Array2<f64>),
    /// `F` with `FᵀF` for the matrix, and fewer rows than columns.
    Factor(Array2<f64>),
}

pub struct Found {
    /// It is at `ln ψ`, and has found `Λᵀ`. Its values are `−2·ℓ/n`, but for their constant.
    pub minimum: Minimum<Array2<f64>>,
    /// The value for the best of all Gaussians, where that has a density.
    pub saturated: Option<f64>,
}

impl Correlation {
    fn columns(&self) -> usize {
        let (Self::Matrix(matrix) | Self::Factor(matrix)) = self;
        matrix.ncols()
    }

    fn at(&self, cx: &Ctx, logs: &Array1<f64>, count: usize) -> Result<Probe<Array2<f64>>> {
        let weights = logs.mapv(|log| (-0.5 * log).exp());
        let (values, vectors) = match self {
            _ if count == 0 => (Vec::new(), Array2::zeros((0, logs.len()))),
            Self::Matrix(matrix) => {
                let matrix = copy(matrix.view())? * &weights * weights.view().insert_axis(Axis(1));
                let pairs = eigh_top(cx, matrix, count, &|_| count)?.0;
                (pairs.values, pairs.vectors)
            }
            Self::Factor(factor) => {
                let (factor, most) = (copy(factor.view())? * &weights, count.min(factor.nrows()));
                let pairs =
                    eigh_top(cx, product(cx, factor.view(), factor.t())?, most, &|_| most)?.0;
                let roots = Array1::from_shape_fn(most, |i| pairs.values[i].max(1.0).sqrt());
                (
                    pairs.values,
                    product(cx, pairs.vectors.view(), factor.view())? / roots.insert_axis(Axis(1)),
                )
            }
        };
        let (mut value, mut loadings) =
            (logs.sum() + weights.dot(&weights), crate::memory::zeros(count, logs.len())?);
        for ((vector, &theta), mut out) in
            vectors.outer_iter().zip(&values).zip(loadings.outer_iter_mut())
        {
            let theta = theta.max(1.0);
            value += theta.ln() - theta + 1.0;
            out.assign(&(&vector * (theta - 1.0).sqrt()));
        }
        let slope = loadings.pow2().sum_axis(Axis(0)) + 1.0 - weights.pow2();
        Ok((value, slope, loadings / weights))
    }

    /// The `ln ψ` that is left when the factors that matter least have become noise, one at a time.
    fn pruned(&self, cx: &Ctx, grown: Minimum<Array2<f64>>, count: usize) -> Result<Array1<f64>> {
        let (mut logs, mut loadings) = (grown.at, grown.found);
        for fewer in (count..loadings.nrows()).rev() {
            let mut best = (f64::INFINITY, logs.clone(), loadings.clone());
            for factor in loadings.outer_iter() {
                let without = (logs.exp() + factor.pow2()).ln();
                let (value, _, rest) = self.at(cx, &without, fewer)?;
                if value < best.0 {
                    best = (value, without, rest);
                }
            }
            (_, logs, loadings) = best;
        }
        Ok(logs)
    }

    /// The best of several starts: any that is `given`, that of R's `factanal`, even ones, and random ones.
    pub fn maximise(
        &self,
        cx: &Ctx,
        count: usize,
        given: Option<Array1<f64>>,
        most_steps: usize,
        seed: u64,
    ) -> Result<Found> {
        let (columns, mut starts, mut saturated) = (self.columns(), Vec::from_iter(given), None);
        if let Self::Matrix(matrix) = self {
            let pairs = eigh(cx, copy(matrix.view())?, &|all| all.len())?;
            let values = Array1::from(pairs.values).mapv(|value| value.max(SINGULAR));
            let inverse_diagonal = values.recip().dot(&pairs.vectors.pow2());
            starts.push((1.0 - 0.5 * count as f64 / columns as f64) / inverse_diagonal);
            saturated =
                (values[columns - 1] > SINGULAR).then(|| values.ln().sum() + columns as f64);
        }
        starts.push(Array1::from_elem(columns, 0.5));
        let (mut random, mut best, mut reached) = (Random::new(seed), None::<Minimum<_>>, 0);
        let floors = Array1::from_elem(columns, FLOOR.ln());
        let search = |start, count| {
            lbfgs(cx, (start, &floors), (FLAT, most_steps), |logs| self.at(cx, logs, count))
        };
        let drawn =
            std::iter::repeat_with(|| Array1::from_shape_simple_fn(columns, || random.uniform()));
        for (before, start) in starts.into_iter().chain(drawn).take(MOST_STARTS).enumerate() {
            let found = search(start.mapv(|start| start.clamp(FLOOR, 1.0).ln()), count)?;
            let gain = best.as_ref().map_or(f64::INFINITY, |best| best.value - found.value);
            reached = if gain > SAME { 1 } else { reached + usize::from(gain > -SAME) };
            if gain > SAME {
                best = Some(found);
            }
            let unanimous = columns > UNANIMOUS.0 && reached > before;
            if reached >= if unanimous { UNANIMOUS.1 } else { AGREEING } {
                break;
            }
        }
        let mut minimum = best.expect("there was a start");
        let most = columns.min(count + RIVALS);
        if 0 < count
            && count < most
            && minimum.value - self.at(cx, &minimum.at, count + 1)?.0 > LEFT_OVER
        {
            let grown = search(minimum.at.clone(), most)?;
            let found = search(self.pruned(cx, grown, count)?, count)?;
            if minimum.value - found.value > SAME {
                minimum = found;
            }
        }
        Ok(Found { minimum, saturated })
    }
}
