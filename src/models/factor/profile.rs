//! Factor analysis of complete data. Given the uniquenesses `ψ`, the best loadings come from the
//! leading eigenpairs `θ, v` of `Ψ^(−1/2)·R·Ψ^(−1/2)`, so only `x = ln ψ` is searched:
//!
//! `−2·ℓ/n = Σ (x + 1/ψ) + Σ (ln θ − θ + 1)`, over the first k values that are above 1.

use std::cell::RefCell;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::error::Result;
use crate::kernels::product;
use crate::memory::{copy, tabulate};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::{Precision, largest};
use crate::solvers::lanczos::{Accuracy, BLOCK, End, LanczosOptions};
use crate::solvers::{
    Minimum, Pairs, Probe, eigh_cost, eigh_top, inverse_factor, lbfgs, orthonormalize,
};

/// The least uniqueness. Below it, rounding `1/ψ` would hide the likelihood's sixth digit.
pub const FLOOR: f64 = 1e-9;
/// A slope under this leaves a uniqueness right to about as many digits.
const FLAT: f64 = 1e-7;
/// A search also ends at a slope under this, if a step would gain less than so many times the rounding.
const NEARLY_FLAT: f64 = 3e-6;
const VISIBLE_GAIN: f64 = 16.0;
/// Two maxima within this of each other, per row, are the same one.
const SAME: f64 = 1e-6;
/// No further start is tried once this many have reached the best maximum.
const AGREEING: usize = 8;
/// Past the first number of columns a start is costly, so the second number of starts suffices if
/// all of them reach the same maximum.
const UNANIMOUS: (usize, usize) = (40, 3);
/// One more factor may deserve the place of another if its eigenvalue exceeds the first number, where it
/// gains 0.5 for each row, and exceeds the largest eigenvalue of noise by the second factor.
const LEFT_OVER: (f64, f64) = (2.36, 1.1);
/// The steps of subspace iteration that estimate that eigenvalue.
const LEFT_OVER_STEPS: usize = 10;
/// The number of extra factors that then compete for the places.
const RIVALS: usize = 5;
/// The most starts, up to the second number of columns. Past that they fall with the square of the columns.
const MOST_STARTS: (f64, f64) = (40.0, 200.0);
/// A column whose variance the others explain to within this fraction makes the correlations singular.
const SINGULAR: f64 = 1e-11;
/// The multiply-adds that a product with a block of vectors is worth, for each entry that it reads.
const PRODUCT_WORK: f64 = 2.0 * BLOCK as f64;

pub enum Correlation {
    Matrix(Array2<f64>),
    /// `F` with `FᵀF` for the matrix, and fewer rows than columns.
    Factor(Array2<f64>),
}

pub struct ProfileMaximum {
    /// The minimum is at `ln ψ`, and holds `Λᵀ`. Its values are `−2·ℓ/n`, but for their constant.
    pub minimum: Minimum<Array2<f64>>,
    /// The value for the best of all Gaussians, where that has a density.
    pub saturated: Option<f64>,
}

/// The diagonal of a correlation matrix's inverse and, unless the matrix is singular, the logarithm of its
/// determinant. A singular matrix gets a small ridge, which gives its dependent columns huge entries.
fn inverted(cx: &Ctx, matrix: &Array2<f64>) -> Result<(Array1<f64>, Option<f64>)> {
    let diagonal =
        |inverse: Array2<f64>| inverse.mapv_into(|entry| entry * entry).sum_axis(Axis(0));
    let (inverse, pivots) = inverse_factor(cx, matrix.view(), SINGULAR)?;
    let plain = diagonal(inverse);
    if pivots.iter().all(|&pivot| pivot > 0.0) && largest(&plain) < SINGULAR.recip() {
        return Ok((plain, Some(pivots.iter().map(|pivot| pivot.ln()).sum())));
    }
    let mut ridged = copy(matrix.view())?;
    ridged.diag_mut().mapv_inplace(|entry| entry + SINGULAR);
    Ok((diagonal(inverse_factor(cx, ridged.view(), 0.0)?.0), None))
}

impl Correlation {
    pub fn columns(&self) -> usize {
        let (Self::Matrix(matrix) | Self::Factor(matrix)) = self;
        matrix.ncols()
    }

    /// The `count` leading eigenpairs of `W·R·W`, for the diagonal `weights`. Block Lanczos finds them from
    /// the loadings of a nearby point, unless the whole problem is cheaper.
    pub fn leading(
        &self,
        cx: &Ctx,
        weights: &Array1<f64>,
        count: usize,
        near: Option<&Array2<f64>>,
    ) -> Result<Pairs> {
        let (Self::Matrix(matrix) | Self::Factor(matrix)) = self;
        let (order, wide) = (matrix.nrows(), matches!(self, Self::Factor(_)));
        let (count, gram) = (count.min(order), if wide { order * matrix.len() } else { 0 });
        let lanczos = LanczosOptions {
            order,
            count,
            block: BLOCK,
            accuracy: Accuracy { precision: Precision::Double, to_rounding: true },
            resolves: 0.0,
            one_scale: false,
            product_work: PRODUCT_WORK * (matrix.len() * (1 + usize::from(wide))) as f64,
            alternative: eigh_cost(order, count) + gram as f64,
        };
        // A wide factor `F` is decomposed by way of its Gram matrix `F·W²·Fᵀ`.
        let to_columns =
            |vectors: ArrayView2<f64>| Ok(product(cx, vectors, matrix.view())? * weights);
        let from_columns =
            |vectors: Array2<f64>| product(cx, (vectors * weights).view(), matrix.t());
        let apply = |vectors: ArrayView2<f64>| match wide {
            true => from_columns(to_columns(vectors)?),
            false => to_columns((copy(vectors)? * weights).view()),
        };
        let mut found = None;
        if lanczos.has_room() && lanczos.typical_cost() < lanczos.alternative {
            let start = near.map(|loadings| -> Result<_> {
                let start = loadings * weights;
                let start = if wide { from_columns(start)? } else { start };
                let lengths = start.map_axis(Axis(1), |row| row.dot(&row).sqrt());
                Ok(start / (lengths + f64::MIN_POSITIVE).insert_axis(Axis(1)))
            });
            let start = start.transpose()?;
            let search = lanczos.run(cx, &apply, start.as_ref().map(|start| start.view()))?;
            found = (search.end == End::Converged).then_some(search.pairs);
        }
        let mut pairs = match found {
            Some(pairs) => pairs,
            None => {
                let half = copy(matrix.view())? * weights;
                let whole = match wide {
                    true => product(cx, half.view(), half.t())?,
                    false => half * weights.view().insert_axis(Axis(1)),
                };
                eigh_top(cx, whole, count, &|_| count)?.0
            }
        };
        if wide {
            let roots = Array1::from_shape_fn(count, |i| pairs.values[i].max(1.0).sqrt());
            pairs.vectors = to_columns(pairs.vectors.view())? / roots.insert_axis(Axis(1));
        }
        Ok(pairs)
    }

    /// The value and the gradient at `logs`, and the best loadings there.
    fn at(
        &self,
        cx: &Ctx,
        logs: &Array1<f64>,
        count: usize,
        near: Option<&Array2<f64>>,
    ) -> Result<Probe<Array2<f64>>> {
        let weights = logs.mapv(|log| (-0.5 * log).exp());
        let Pairs { values, vectors } = match count {
            0 => Pairs { values: Vec::new(), vectors: Array2::zeros((0, logs.len())) },
            _ => self.leading(cx, &weights, count, near)?,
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

    /// A lower bound on the largest eigenvalue of `Ψ^(−1/2)·(R − Λ·Λᵀ)·Ψ^(−1/2)`, which is close where
    /// that eigenvalue stands apart. Resolving one within the noise would cost as much as the whole fit.
    fn left_over(&self, cx: &Ctx, fit: &Minimum<Array2<f64>>) -> Result<f64> {
        let (weights, mut random) = (fit.at.mapv(|log| (-0.5 * log).exp()), Random::new(0));
        let mut vectors = tabulate((BLOCK.min(weights.len()), weights.len()), |_| random.signed())?;
        for _ in 0..LEFT_OVER_STEPS {
            orthonormalize(cx, vectors.view_mut(), 0)?;
            let scaled = vectors * &weights;
            let whole = match self {
                Self::Matrix(matrix) => product(cx, scaled.view(), matrix.view())?,
                Self::Factor(rows) => {
                    product(cx, product(cx, scaled.view(), rows.t())?.view(), rows.view())?
                }
            };
            vectors = (whole - scaled.dot(&fit.found.t()).dot(&fit.found)) * &weights;
        }
        Ok(eigh_top(cx, vectors.dot(&vectors.t()), 1, &|_| 1)?.0.values[0].sqrt())
    }

    /// The `ln ψ` that is left when the factors that matter least have become noise, one at a time.
    fn pruned(&self, cx: &Ctx, grown: Minimum<Array2<f64>>, count: usize) -> Result<Array1<f64>> {
        let (mut logs, mut loadings) = (grown.at, grown.found);
        for fewer in (count..loadings.nrows()).rev() {
            let mut best = (f64::INFINITY, logs.clone(), loadings.clone());
            for factor in loadings.outer_iter() {
                let without = (logs.exp() + factor.pow2()).ln();
                let (value, _, rest) = self.at(cx, &without, fewer, Some(&loadings))?;
                if value < best.0 {
                    best = (value, without, rest);
                }
            }
            (_, logs, loadings) = best;
        }
        Ok(logs)
    }

    /// The minimum that is reached from the uniquenesses `start`.
    pub fn search(
        &self,
        cx: &Ctx,
        start: &Array1<f64>,
        count: usize,
        most_steps: usize,
    ) -> Result<Minimum<Array2<f64>>> {
        let (floors, last) = (Array1::from_elem(start.len(), FLOOR.ln()), RefCell::new(None));
        let start = start.mapv(|start| start.clamp(FLOOR, 1.0).ln());
        lbfgs(cx, (start, &floors), (FLAT, most_steps), |logs| {
            let (value, mut slope, loadings) = self.at(cx, logs, count, last.borrow().as_ref())?;
            // A step gains about half of the squared slope. Under the rounding of the value, no line search
            // could see that gain, and each would spend all of its probes.
            let rounding = f64::EPSILON * logs.mapv(|log| (-log).exp()).sum();
            if slope.dot(&slope) < VISIBLE_GAIN * rounding && largest(&slope) < NEARLY_FLAT {
                slope.fill(0.0);
            }
            last.replace(Some(loadings.clone()));
            Ok((value, slope, loadings))
        })
    }

    /// The best of several starts: any that is `given`, that of R's `factanal`, even ones, and random ones.
    /// The correlations are those of this many `rows`.
    pub fn maximise(
        &self,
        cx: &Ctx,
        (count, rows): (usize, f64),
        given: Option<Array1<f64>>,
        most_steps: usize,
        seed: u64,
    ) -> Result<ProfileMaximum> {
        let (columns, mut starts, mut saturated) = (self.columns(), Vec::from_iter(given), None);
        if let Self::Matrix(matrix) = self {
            let (inverse_diagonal, log_determinant) = inverted(cx, matrix)?;
            starts.push((1.0 - 0.5 * count as f64 / columns as f64) / inverse_diagonal);
            saturated = log_determinant.map(|log| log + columns as f64);
        }
        starts.push(Array1::from_elem(columns, 0.5));
        let (mut random, mut best, mut reached) = (Random::new(seed), None::<Minimum<_>>, 0);
        let search = |start: Array1<f64>, count| self.search(cx, &start, count, most_steps);
        let drawn =
            std::iter::repeat_with(|| Array1::from_shape_simple_fn(columns, || random.uniform()));
        let affordable = MOST_STARTS.0 * (MOST_STARTS.1 / columns as f64).min(1.0).powi(2);
        let most_starts = (affordable as usize).max(starts.len() + 1);
        for (before, start) in starts.into_iter().chain(drawn).take(most_starts).enumerate() {
            let found = search(start, count)?;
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
        let noise_edge = (1.0 + (columns as f64 / rows).sqrt()).powi(2);
        let strong = LEFT_OVER.0.max(LEFT_OVER.1 * noise_edge);
        if 0 < count && count < most && self.left_over(cx, &minimum)? > strong {
            let grown = search(minimum.at.exp(), most)?;
            let found = search(self.pruned(cx, grown, count)?.exp(), count)?;
            if minimum.value - found.value > SAME {
                minimum = found;
            }
        }
        Ok(ProfileMaximum { minimum, saturated })
    }
}
