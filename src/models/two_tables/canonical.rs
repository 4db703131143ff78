//! The pairs of directions with the greatest covariance, or with the greatest correlation.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::model::{Directions, Paired};
use super::regression::orthonormal_to;
use super::table::{Table, inverse_root, weighted_squares};
use crate::error::{Result, require};
use crate::kernels::{MatrixView, product};
use crate::memory::{copy, select, zeros};
use crate::parallel::Ctx;
use crate::real::{Precision, largest};
use crate::solvers::orthonormalize;
use crate::sources::Dense;
use crate::spectrum::{Count, Request, rules, svd_of};

/// A covariance under this fraction of the lengths of its two sums is the rounding of products.
const ROUNDING: f64 = 16.0 * f64::EPSILON;
/// Correlations that differ by less are tied.
const TIED: f64 = 1e-10;
/// scikit-learn's estimator checks fit up to this many rows, and one column fewer.
const TOY_ROWS: usize = 11;

/// Up to `count` singular values, with their left and right vectors in rows.
fn singular(
    cx: &Ctx,
    matrix: ArrayView2<f64>,
    count: usize,
) -> Result<(Vec<f64>, [Array2<f64>; 2])> {
    if matrix.is_empty() || count == 0 {
        return Ok((Vec::new(), [zeros(0, matrix.nrows())?, zeros(0, matrix.ncols())?]));
    }
    let count = Count::Fixed(count.min(matrix.nrows()).min(matrix.ncols()));
    let request =
        Request { center: false, ddof: 0.0, to_rounding: true, ..Request::centred(count) };
    let found = svd_of(cx, &Dense::from(MatrixView::from(matrix)), &request)?;
    Ok((found.values, [found.left.into_array()?, found.right.into_array()?]))
}

/// The singular vectors of `XᵀY`, and the covariance of each pair of scores.
pub fn by_covariance(
    cx: &Ctx,
    x: &Table,
    y: &Table,
    count: usize,
    scale: bool,
) -> Result<(Paired<'static>, Array1<f64>)> {
    let columns = y.form.columns(cx)?;
    let cross = x.form.sums(cx, columns.view())?;
    let (values, [mut right, mut left]) = singular(cx, cross.view(), count)?;
    let x_scores = x.form.scores(cx, left.view())?;
    if right.ncols() < y.width() {
        right = y.form.sums(cx, x_scores.view())?;
        orthonormalize(cx, right.view_mut(), 0)?;
    }
    let (y_scores, mut real, mut squares) = (y.form.scores(cx, right.view())?, vec![], vec![]);
    for (i, &value) in values.iter().enumerate() {
        let (w, v, own) = (left.row(i), right.row(i), s![i..=i, ..]);
        let floor = (rules::null_ratio(x.data.precision).sqrt() * values[0]).max(
            ROUNDING * (weighted_squares(w, &x.squares) * weighted_squares(v, &y.squares)).sqrt(),
        );
        if value > floor
            && let Some(t) = x.real_square(w, x_scores.slice(own))
            && let Some(u) = y.real_square(v, y_scores.slice(own))
        {
            real.push(i);
            squares.push([t, u]);
        }
    }
    let signs = signs_of(left.view(), x.data.precision);
    (left, right) = (left * &signs, right * &signs);
    let of = |side: usize| Array1::from_iter(squares.iter().map(|both| both[side]));
    let side = |at: usize, table: &Table, weights: Array2<f64>| -> Result<Directions> {
        let ratios = of(at) / table.data.total;
        Ok(Directions { weights: select(weights.view(), &real)?, maps: None, ratios })
    };
    let sides = ((x, side(0, x, left)?), (y, side(1, y, right)?));
    let covariance = |&i: &usize| values[i] / x.data.divisor / x.data.unit / y.data.unit;
    let covariances = real.iter().map(covariance).chain(std::iter::repeat(0.0)).take(count);
    Ok((Paired::new(cx, sides, of(0).sqrt() / x.data.unit, count, scale)?, covariances.collect()))
}

/// A column of the factors that put each row under the sign rule.
fn signs_of(rows: ArrayView2<f64>, precision: Precision) -> Array2<f64> {
    let signs = rules::flips(rows, precision).into_iter().map(|flip| if flip { -1.0 } else { 1.0 });
    Array1::from_iter(signs).insert_axis(Axis(1))
}

/// The canonical variates, and their correlations. `scale` is that of the model, which need not be
/// that of the tables.
pub fn by_correlation(
    cx: &Ctx,
    x: &Table,
    y: &Table,
    count: usize,
    (scale, ridge): (bool, f64),
) -> Result<(Paired<'static>, Array1<f64>, bool)> {
    let whitening = |table: &Table| {
        let Table { data, .. } = table;
        table.whitening(cx, (ridge * data.divisor * data.unit * data.unit).min(1e200))
    };
    let ([x_basis, x_scores], [y_basis, y_scores]) = (whitening(x)?, whitening(y)?);
    let (rows, x_rank, y_rank) = (x.data.moments.rows, x_basis.nrows(), y_basis.nrows());
    let forced = ridge == 0.0 && x_rank + y_rank >= rows && x_rank.min(y_rank) > 0;
    require!(
        !forced || (rows <= TOY_ROWS && x.width().max(y.width()) < rows),
        "{rows} rows are too few for X of rank {x_rank} and y of rank {y_rank}: the leading \
         canonical correlations would be 1 whatever the data. Set ridge above 0, or use fewer \
         columns or more than {} rows",
        x_rank + y_rank
    );
    let overlaps = x.form.inner(cx, x_scores.view(), y_scores.view())?;
    let (mut values, [left, right]) = singular(cx, overlaps.view(), usize::MAX)?;
    let floor = rules::null_ratio(Precision::Double).sqrt()
        * if ridge > 0.0 { largest(&values) } else { 1.0 };
    values.retain(|&value| value > floor);
    let (kept, mut first) = (values.len().min(count), 0);
    let mut turn = zeros::<f64>(values.len(), left.nrows())?;
    turn.diag_mut().fill(1.0);
    // Among tied pairs, the first is the nearest to the first column of y, and so on.
    for tied in values.chunk_by(|a, b| a - b < TIED * a) {
        let own = first..first + tied.len();
        if tied.len() > 1 && first < kept {
            let variates = product(cx, right.slice(s![own.clone(), ..]), y_scores.view())?;
            let mut nearest =
                copy(y.form.sums(cx, variates.view())?.t().slice(s![..tied.len(), ..]))?;
            orthonormalize(cx, nearest.view_mut(), 0)?;
            turn.slice_mut(s![own.clone(), own.clone()]).assign(&nearest);
        }
        first = own.end;
    }
    let side = |table: &Table, vectors: Array2<f64>, basis: Array2<f64>| {
        let vectors = product(cx, turn.slice(s![..kept, ..]), vectors.view())?;
        variates(cx, table, product(cx, vectors.view(), basis.view())?, scale)
    };
    let ((mut left, lengths), (mut right, _)) = (side(x, left, x_basis)?, side(y, right, y_basis)?);
    let signs = signs_of(left.weights.view(), x.data.precision);
    for Directions { weights, maps, .. } in [&mut left, &mut right] {
        maps.iter_mut().flatten().chain([weights]).for_each(|rows| *rows *= &signs);
    }
    values.truncate(kept);
    values.resize(count, 0.0);
    let model = Paired::new(cx, ((x, left), (y, right)), lengths, count, scale)?;
    Ok((model, values.into_iter().map(|value| value.min(1.0)).collect(), forced))
}

/// One table's variates as deflation gives them, and the lengths of their scores. Deflation's unit
/// weight vector is the part of a direction that is orthogonal to the earlier ones.
fn variates(
    cx: &Ctx,
    table: &Table,
    directions: Array2<f64>,
    scale: bool,
) -> Result<(Directions, Array1<f64>)> {
    let (Table { data, form, .. }, count) = (table, directions.nrows());
    let scores = form.scores(cx, directions.view())?;
    let gram = form.inner(cx, scores.view(), scores.view())?;
    let (mut lengths, root) = (gram.diag().sqrt(), inverse_root(cx, gram)?.0);
    // The loadings are those of a regression of the table on its scores.
    let explained = product(cx, root.view(), form.sums(cx, scores.view())?.view())?;
    // Column j of the model is `size·sizes[j]` times that of the table.
    let (by, divisors) = (&data.standardizer, data.scales());
    let size_of = |j: usize| match by.inverse_scale[j] * by.unit[j] {
        0.0 => 0.0,
        factor => 1.0 / (factor * if scale { divisors[j] } else { 1.0 }),
    };
    let sizes = Array1::from_shape_fn(table.width(), size_of);
    let size = largest(&sizes).max(f64::MIN_POSITIVE);
    let sizes = sizes / size;
    let mut rotations = directions * sizes.mapv(crate::maps::inverse_or_zero);
    let mut loadings = product(cx, root.t(), explained.view())? * &sizes;
    let mut ratios = (explained * &sizes).pow2().sum_axis(Axis(1)).to_vec();
    ratios.resize(count, 0.0);
    let ratios = &ArrayView1::from(&ratios) / weighted_squares(sizes.view(), &table.squares);
    let mut weights = zeros(count, table.width())?;
    for a in 0..count {
        let mut row = rotations.slice(s![a..=a, ..]).to_owned();
        let left = orthonormal_to(cx, &mut row, weights.slice(s![..a, ..]))?;
        weights.row_mut(a).assign(&row.row(0));
        rotations.row_mut(a).mapv_inplace(|value| value / left);
        loadings.row_mut(a).mapv_inplace(|value| value * left);
        lengths[a] *= size / left;
    }
    Ok((Directions { weights, maps: Some([rotations, loadings]), ratios }, lengths))
}
