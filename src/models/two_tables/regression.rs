//! Regression on a few score vectors: those of partial least squares, or the principal components.
//!
//! Each score vector is made orthogonal to the earlier ones twice, and the targets are deflated.
//! That is the variant of NIPALS that is stable on a steep spectrum, and `X` is never changed.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, s};

use super::model::{Directions, Paired};
use super::table::{Form, Table, weighted_squares};
use crate::error::Result;
use crate::kernels::{Update, cross_of, product, product_into};
use crate::memory::{copy, zeros};
use crate::parallel::Ctx;
use crate::real::{Precision, largest, unit_for};
use crate::solvers::{eigh_top, squared_svd};
use crate::spectrum::rules::{deciding_entry, flips};

/// The rounding error of an inner product, in units of `eps` times the lengths of its factors.
const ROUNDING: f64 = 4.0;
/// Updated covariances are measured afresh once they have shrunk by this factor.
const SHRUNK: f64 = 16.0;

/// The components that are not null, in rows. Each one's scores have a length of 1.
pub struct Components {
    weights: Array2<f64>,
    pub rotations: Array2<f64>,
    loadings: Array2<f64>,
    pub y_loadings: Array2<f64>,
    /// The length of the scores of each unit weight vector.
    lengths: Vec<f64>,
}

pub fn subtract(
    cx: &Ctx,
    from: ArrayViewMut2<f64>,
    amounts: ArrayView2<f64>,
    vectors: ArrayView2<f64>,
) -> Result<()> {
    product_into(cx, from, Update::Subtract, amounts, vectors)
}

/// Makes one row a unit vector that is orthogonal to the orthonormal `earlier` ones. Returns the
/// length that was left of it.
pub fn orthonormal_to(cx: &Ctx, row: &mut Array2<f64>, earlier: ArrayView2<f64>) -> Result<f64> {
    let mut left = 1.0;
    // A round that removes most of the row leaves rounding errors along the earlier ones.
    for round in 0..32 {
        let unit = unit_for(largest(&*row), Precision::Double);
        *row *= unit;
        let overlaps = product(cx, row.view(), earlier.t())?;
        subtract(cx, row.view_mut(), overlaps.view(), earlier)?;
        let length = row.pow2().sum().sqrt();
        left *= length / unit;
        if length > 0.0 {
            *row /= length;
        }
        if round > 0 && length > 0.5 {
            break;
        }
    }
    Ok(left)
}

/// What the components so far have left of the targets.
struct Residuals {
    scores: Array2<f64>,
    /// Their products with the columns of `X`, and each one's largest when it was last measured.
    cross: Array2<f64>,
    measured: Vec<f64>,
    /// The sum of the lengths of all that was added up to make each residual.
    reach: Vec<f64>,
}

impl Residuals {
    fn new(cx: &Ctx, x: &Table, y: &Table) -> Result<Self> {
        let scores = y.form.columns(cx)?;
        let reach = x.form.squares(scores.view()).into_iter().map(f64::sqrt).collect();
        let cross = x.form.sums(cx, scores.view())?;
        Ok(Self { measured: cross.outer_iter().map(largest).collect(), cross, scores, reach })
    }

    /// Removes the last of the orthonormal score vectors `earlier`, which has these loadings and
    /// was summed from terms of this `reach`.
    fn deflate(
        &mut self,
        cx: &Ctx,
        x: &Table,
        earlier: ArrayView2<f64>,
        (loadings, reach): (ArrayView2<f64>, f64),
    ) -> Result<()> {
        let last = earlier.slice(s![-1.., ..]);
        let amounts = x.form.inner(cx, self.scores.view(), last)?;
        subtract(cx, self.scores.view_mut(), amounts.view(), last)?;
        subtract(cx, self.cross.view_mut(), amounts.view(), loadings)?;
        self.reach.iter_mut().zip(&amounts).for_each(|(sum, amount)| *sum += amount.abs() * reach);
        let shrunk = |(row, before): (ArrayView1<f64>, &f64)| SHRUNK * largest(row) < *before;
        if self.cross.outer_iter().zip(&self.measured).any(shrunk) {
            let amounts = x.form.inner(cx, self.scores.view(), earlier)?;
            subtract(cx, self.scores.view_mut(), amounts.view(), earlier)?;
            self.cross = x.form.sums(cx, self.scores.view())?;
            self.measured = self.cross.outer_iter().map(largest).collect();
        }
        Ok(())
    }

    /// The direction of `X` that covaries most with the residuals, unless they are only rounding.
    /// Where none covaries, it is the column of which the earlier `loadings` have left the most.
    fn direction(
        &self,
        cx: &Ctx,
        x: &Table,
        loadings: ArrayView2<f64>,
    ) -> Result<Option<Array2<f64>>> {
        let passes = matches!(x.form, Form::Passes { .. });
        let error = ROUNDING * if passes { x.data.precision.epsilon() } else { f64::EPSILON };
        let squares = x.form.squares(self.scores.view());
        let is_real = |&i: &usize| {
            let cross = matches!(x.form, Form::Cross { .. });
            let length = if cross { self.reach[i] } else { squares[i].sqrt() };
            let mut sums = self.cross.row(i).into_iter().zip(&x.squares);
            length > error * self.reach[i]
                && sums.any(|(sum, square)| sum.abs() > error * length * square.sqrt())
        };
        let real: Vec<_> = (0..squares.len()).filter(is_real).collect();
        let mut cross = crate::memory::select(self.cross.view(), &real)?;
        if real.is_empty() {
            let mut floors = x.form.errors(self.scores.view()).into_iter().zip(&self.reach);
            let is_left = |square: &f64| {
                floors
                    .next()
                    .is_some_and(|(floor, reach)| *square > floor + (error * reach).powi(2))
            };
            let left = &ArrayView1::from(&x.squares) - loadings.pow2().sum_axis(Axis(0));
            let column = deciding_entry(left.as_slice().expect("a vector"), x.data.precision);
            let unit = Array2::from_shape_fn((1, x.width()), |(_, j)| f64::from(j == column));
            return Ok(squares.iter().any(is_left).then_some(unit));
        } else if real.len() == 1 {
            return Ok(Some(cross));
        }
        cross *= unit_for(largest(&cross), Precision::Double);
        let short = if cross.nrows() < cross.ncols() { cross.t() } else { cross.view() };
        let leading = eigh_top(cx, cross_of::<f64>(cx, short.into())?, 1, &|_| 1)?.0.vectors;
        match cross.nrows() < cross.ncols() {
            true => product(cx, leading.view(), cross.view()).map(Some),
            false => Ok(Some(leading)),
        }
    }
}

impl Components {
    /// Up to `count` components. The `principal` ones do not depend on `y`.
    pub fn of(cx: &Ctx, x: &Table, y: &Table, count: usize, principal: bool) -> Result<Self> {
        let axes = principal.then(|| x.axes(cx, count)).transpose()?;
        let count = axes.as_ref().map_or(count.min(x.data.most_rank), Array2::nrows);
        let mut residuals = (!principal).then(|| Residuals::new(cx, x, y)).transpose()?;
        let blank = zeros::<f64>(count, x.width())?;
        let mut scores = zeros(count, x.form.scores(cx, blank.slice(s![..0, ..]))?.ncols())?;
        let (mut weights, mut rotations, mut loadings) = (blank.clone(), blank.clone(), blank);
        let mut lengths = Vec::new();
        for a in 0..count {
            let next = match &residuals {
                Some(residuals) => residuals.direction(cx, x, loadings.slice(s![..a, ..]))?,
                None => axes.as_ref().map(|axes| axes.slice(s![a..=a, ..]).to_owned()),
            };
            let Some(mut rotation) = next else { break };
            orthonormal_to(cx, &mut rotation, weights.slice(s![..a, ..]))?;
            rotation *= if flips(rotation.view(), x.data.precision)[0] { -1.0 } else { 1.0 };
            weights.row_mut(a).assign(&rotation.row(0));
            let (mut own, earlier) =
                (x.form.scores(cx, rotation.view())?, scores.slice(s![..a, ..]));
            for _ in 0..2 {
                let overlaps = x.form.inner(cx, own.view(), earlier)?;
                subtract(cx, own.view_mut(), overlaps.view(), earlier)?;
                subtract(cx, rotation.view_mut(), overlaps.view(), rotations.slice(s![..a, ..]))?;
            }
            let Some(square) = x.real_square(rotation.row(0), own.view()) else { break };
            lengths.push(square.sqrt());
            scores.row_mut(a).assign(&(&own.row(0) / lengths[a]));
            rotations.row_mut(a).assign(&(&rotation.row(0) / lengths[a]));
            let loading = x.form.sums(cx, scores.slice(s![a..=a, ..]))?;
            loadings.row_mut(a).assign(&loading.row(0));
            if let Some(residuals) = residuals.as_mut().filter(|_| a + 1 < count) {
                let reach = weighted_squares(rotations.row(a), &x.squares).sqrt();
                residuals.deflate(cx, x, scores.slice(s![..=a, ..]), (loading.view(), reach))?;
            }
        }
        if lengths.len() < count && matches!(x.form, Form::Cross { .. }) && y.data.total > 0.0 {
            // A covariance may hide along a direction that the cross products do not resolve.
            x.whitening(cx, 0.0)?;
        }
        let real = s![..lengths.len(), ..];
        let [weights, rotations, loadings] =
            [weights, rotations, loadings].map(|rows| rows.slice_move(real));
        let y_loadings = y.form.sums(cx, scores.slice(real))?;
        Ok(Self { weights, rotations, loadings, y_loadings, lengths })
    }

    /// Each column's importance in the projection: `√d` times the root mean square of its weights,
    /// where a component counts by the variance of `y` that it explains.
    pub fn importances(&self) -> Array1<f64> {
        let explained = self.y_loadings.pow2().sum_axis(Axis(1));
        let mean = explained.sum() / self.weights.ncols() as f64;
        (explained.dot(&self.weights.pow2()) * crate::maps::inverse_or_zero(mean)).sqrt()
    }

    /// The model in scikit-learn's conventions, with null components up to `count`.
    pub fn into_model(
        self,
        cx: &Ctx,
        x: &Table,
        y: &Table,
        count: usize,
        scale: bool,
    ) -> Result<Paired<'static>> {
        let lengths = Array1::from(self.lengths);
        let column = lengths.view().insert_axis(Axis(1));
        let ratios = |loadings: &Array2<f64>, table: &Table| {
            loadings.pow2().sum_axis(Axis(1)) * crate::maps::inverse_or_zero(table.data.total)
        };
        let (x_ratios, y_ratios) = (ratios(&self.loadings, x), ratios(&self.y_loadings, y));
        let (y_loadings, units) = (self.y_loadings / column, x.data.unit / y.data.unit);
        let y_rotations = pseudo_inverse(cx, y_loadings.view())? / units;
        let y_loadings = y_loadings * units;
        let left = Directions {
            weights: self.weights,
            maps: Some([self.rotations * column, self.loadings / column]),
            ratios: x_ratios,
        };
        let maps = Some([y_rotations, y_loadings.clone()]);
        let right = Directions { weights: y_loadings, maps, ratios: y_ratios };
        Paired::new(cx, ((x, left), (y, right)), lengths / x.data.unit, count, scale)
    }
}

/// `(A·Aᵀ)⁺·A`, without the eigenvalues that `scipy.linalg.pinv` would drop.
fn pseudo_inverse(cx: &Ctx, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
    if rows.is_empty() {
        return copy(rows);
    }
    let pairs = squared_svd(cx, copy(rows.t())?)?;
    let floor = rows.nrows() as f64 * f64::EPSILON * pairs.values[0];
    let inverse = |&value: &f64| if value > floor { value.recip() } else { 0.0 };
    let inverses = Array1::from_iter(pairs.values.iter().map(inverse)).insert_axis(Axis(1));
    product(cx, pairs.vectors.t(), (product(cx, pairs.vectors.view(), rows)? * inverses).view())
}
