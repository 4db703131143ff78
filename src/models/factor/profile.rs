//! Factor analysis of complete data. Given the uniquenesses `ψ`, the best loadings come from the
//! leading eigenpairs `θ, v` of `Ψ^(−1/2)·R·Ψ^(−1/2)`, so only `x = ln ψ` is searched:
//!
//! `−2·ℓ/n = Σ (x + 1/ψ) + Σ (ln θ − θ + 1)`, over the first k values that are above 1.

use ndarray::{Array1, Array2, Axis};

use crate::error::Result;
use crate::linalg::{Minimum, Probe, descend, eigh, eigh_top, product};
use crate::memory::copy;
use crate::parallel::Ctx;
use crate::random::Random;

/// The least uniqueness. Below it, rounding `1/ψ` would hide the likelihood's sixth digit.
pub const FLOOR: f64 = 1e-9;
/// A slope under this leaves a uniqueness right to about as many digits.
const FLAT: f64 = 1e-7;
/// Two maxima within this of each other, per row, are the same one.
const SAME: f64 = 1e-6;
/// Starts end once this many have met the best: for up to this many columns, where a start is cheap
/// and local maxima are common, and for more.
const AGREEING: (usize, usize, usize) = (8, 40, 3);
const MOST_STARTS: usize = 30;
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
        let drawn =
            std::iter::repeat_with(|| Array1::from_shape_simple_fn(columns, || random.uniform()));
        for start in starts.into_iter().chain(drawn).take(if columns <= AGREEING.1 {
            MOST_STARTS
        } else {
            MOST_STARTS / 5
        }) {
            let start = (start.mapv(|start| start.clamp(FLOOR, 1.0).ln()), &floors);
            let found = descend(cx, start, (FLAT, most_steps), |logs| self.at(cx, logs, count))?;
            let gain = best.as_ref().map_or(f64::INFINITY, |best| best.value - found.value);
            reached = if gain > SAME { 1 } else { reached + usize::from(gain > -SAME) };
            if gain > SAME {
                best = Some(found);
            }
            if reached >= if columns <= AGREEING.1 { AGREEING.0 } else { AGREEING.2 } {
                break;
            }
        }
        Ok(Found { minimum: best.expect("there was a start"), saturated })
    }
}
