//! The rotation that maximises the variance of the squared loadings within each factor.
//!
//! Pairs of factors are turned by their best angle in turn (Kaiser, 1958). Unlike the iteration on
//! the gradient, this also leaves a start that is a minimum, as symmetric loadings are.

use ndarray::{Array2, ArrayView1, ArrayView2, Zip, s};

use super::{Element, if_converged};
use crate::error::{Result, require};
use crate::linalg::{Cells, Floats};
use crate::maps::{LinearMap, Standardizer};
use crate::parallel::{self, Ctx};
use crate::real::{Precision, largest, unit_for};
use crate::sources::{Dense, refuse_non_finite};
use crate::spectrum::rules::null_share;

const MOST_SWEEPS: usize = 5000;
/// A slope of the criterion under this share of its terms is their rounding.
const FLAT: f64 = 1e-12;

/// Rotates loadings (variables by factors) so that each factor leans on few variables. With
/// `normalize`, every variable counts equally. Returns `loadings·rotation` and the rotation.
pub fn varimax<T: Element>(
    loadings: ArrayView2<T>,
    normalize: bool,
) -> Result<(Array2<T>, Array2<T>)> {
    let ([rotated, turn], converged) =
        parallel::run(f64::INFINITY, |cx| rotate(cx, loadings.into(), normalize))?;
    if_converged(converged, (rotated.into_array()?, turn.into_array()?))
}

/// The same in the loadings' precision, and whether it converged.
pub(crate) fn rotate(cx: &Ctx, loadings: Cells, normalize: bool) -> Result<([Floats; 2], bool)> {
    refuse_non_finite(cx, loadings, |value| !value.is_finite())?;
    let ((turn, converged), plain) =
        (rotation(cx, loadings, normalize)?, Standardizer::identity(loadings.columns()));
    let rotated = LinearMap::new(&plain, turn.t().into()).forward(cx, &Dense::from(loadings))?;
    Ok(([rotated, Floats::from(turn).into_precision(loadings.precision())?], converged))
}

fn rotation(cx: &Ctx, loadings: Cells, normalize: bool) -> Result<(Array2<f64>, bool)> {
    let (variables, count) = (loadings.rows(), loadings.columns());
    require!(
        count <= variables,
        "loadings has {count} components of only {variables} variables; it needs a row per \
         variable, as loadings_ or components_.T has"
    );
    let mut factors = loadings.t().to_array()?;
    factors *= unit_for(largest(&factors), Precision::Double);
    let length = |variable: ArrayView1<f64>| variable.fold(0.0, |length: f64, &x| length.hypot(x));
    // A row of rounding has no direction, and must not be given the weight of a real one.
    let null = null_share(loadings.precision()).sqrt()
        * factors.outer_iter().map(length).fold(0.0, f64::max);
    let mut counted = variables as f64;
    for mut variable in factors.columns_mut().into_iter().filter(|_| normalize) {
        let length = length(variable.view());
        variable /= if length > null { length } else { f64::INFINITY };
        counted -= f64::from(length <= null && counted > 1.0);
    }
    let mut turn = crate::memory::tabulate((count, count), |(i, j)| f64::from(i == j))?;
    for _ in 0..MOST_SWEEPS {
        let mut settled = true;
        for (p, q) in (0..count).flat_map(|p| (p + 1..count).map(move |q| (p, q))) {
            cx.check()?;
            let (mut sums, mut size) = ([0.0; 4], 0.0);
            Zip::from(factors.row(p)).and(factors.row(q)).for_each(|x, y| {
                let (u, v) = (x * x - y * y, 2.0 * x * y);
                sums.iter_mut()
                    .zip([u, v, u * u - v * v, 2.0 * u * v])
                    .for_each(|(s, term)| *s += term);
                size += u * u + v * v;
            });
            let [u, v, real, imaginary] = sums;
            let sine = imaginary - 2.0 * u * v / counted;
            let cosine = real - (u * u - v * v) / counted;
            if sine.abs() <= FLAT * size && cosine >= -FLAT * size {
                continue;
            }
            settled = false;
            let (sin, cos) = (0.25 * sine.atan2(cosine)).sin_cos();
            for matrix in [&mut factors, &mut turn] {
                let (a, b) = matrix.multi_slice_mut((s![p, ..], s![q, ..]));
                Zip::from(a)
                    .and(b)
                    .for_each(|a, b| (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a));
            }
        }
        if settled {
            return Ok((turn.reversed_axes(), true));
        }
    }
    Ok((turn.reversed_axes(), false))
}
