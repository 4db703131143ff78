//! Where the search for the tightest subset starts. Each start is a number per row, low for those
//! that look clean. The rows are in robust units, about their medians.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::ellipsoid::RobustRows;
use super::univariate::{least, median_and_deviation, of_columns, tightest};
use crate::error::Result;
use crate::kernels::{Update, cross_of, product, product_into, vectorized};
use crate::memory::{collect, copy, select};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::solvers::eigh;

/// A standard deviation under this fraction of a column's is rounding.
const FLAT: f64 = 1e-12;
/// The directions that a search for two groups starts from: this many for each `d²/n`, within the bounds.
const DIRECTIONS: (usize, usize, usize) = (192, 32, 512);
const STEPS: usize = 20;
/// The most groups that are split off, one after another.
const GROUPS: usize = 4;
/// A row is in such a group beyond this many standard deviations of the tightest half: five of a Gaussian's.
const APART: f64 = 13.0;

/// Each row's squared length along the eigenvectors of `AᵀA`, in robust units of its own along each.
fn in_basis(cx: &Ctx, rows: ArrayView2<f64>, tamed: ArrayView2<f64>) -> Result<Array1<f64>> {
    let axes = eigh(cx, cross_of::<f64>(cx, tamed.into())?, &|all| all.len())?.vectors;
    let scores = product(cx, axes.view(), rows.t())?.reversed_axes();
    let [centres, scales] =
        of_columns(cx, scores.view().into(), |values| median_and_deviation(values).into())?;
    Ok(lengths(((scores - centres) / scales.mapv(|scale| scale.max(FLAT))).view()))
}

fn lengths(rows: ArrayView2<f64>) -> Array1<f64> {
    rows.map_axis(Axis(1), |row| row.dot(&row))
}

/// The deterministic starts, after Hubert, Rousseeuw and Verdonck (2012): the distance from the medians,
/// and those in the axes of bounded entries, of directions, of the nearer half, and of all rows.
pub fn deterministic(cx: &Ctx, rows: ArrayView2<f64>, start: usize) -> Result<Array1<f64>> {
    let squares = lengths(rows);
    let tamed = match start {
        0 => return Ok(squares),
        1 => copy(rows)?.mapv_into(|entry| entry / entry.hypot(1.0)),
        2 => copy(rows)? / squares.mapv(|square| square.sqrt().max(FLAT)).insert_axis(Axis(1)),
        3 => {
            select(rows, &least(squares.as_slice().expect("a vector"), rows.nrows().div_ceil(2))?)?
        }
        _ => copy(rows)? - rows.mean_axis(Axis(0)).expect("there are rows"),
    };
    in_basis(cx, rows, tamed.view())
}

pub const DETERMINISTIC: usize = 5;

/// Replaces each projection `x` by `x²` if `skew`, and else by `x/√(1 + 4x²)`. Returns the sum of that
/// function's slopes, which is 0 for the first because the projections are centred.
#[inline(always)]
fn contrast(projections: &mut [f64], skew: bool) -> f64 {
    if skew {
        projections.iter_mut().for_each(|x| *x *= *x);
        return 0.0;
    }
    let (mut slopes, (groups, rest)) = ([0.0; 8], projections.as_chunks_mut::<8>());
    let damp = |x: &mut f64, slope: &mut f64| {
        // A start needs few digits, and float32 roots are several times quicker.
        let damping = f64::from((1.0 + 4.0 * (*x * *x) as f32).sqrt().recip());
        (*x, *slope) = (*x * damping, *slope + damping * damping * damping);
    };
    for group in groups {
        for lane in 0..8 {
            damp(&mut group[lane], &mut slopes[lane]);
        }
    }
    rest.iter_mut().for_each(|x| damp(x, &mut slopes[0]));
    slopes.iter().sum()
}

/// Fixed-point steps on whitened rows, as in FastICA: toward the most skewed directions if `skew`, and
/// else toward the least Gaussian ones.
fn least_gaussian(
    cx: &Ctx,
    white: ArrayView2<f64>,
    mut directions: Array2<f64>,
    skew: bool,
) -> Result<Array2<f64>> {
    for step in 0..=STEPS {
        let lengths = lengths(directions.view()).mapv(|square| square.sqrt().max(FLAT));
        directions /= &lengths.insert_axis(Axis(1));
        if step == STEPS {
            break;
        }
        let mut along = product(cx, directions.view(), white.t())?;
        for (along, mut direction) in along.outer_iter_mut().zip(directions.outer_iter_mut()) {
            let along = along.into_slice().expect("row-major");
            direction *= -vectorized(
                #[inline(always)]
                || contrast(along, skew),
            );
        }
        product_into(cx, directions.view_mut(), Update::Add, along.view(), white)?;
        cx.check()?;
    }
    Ok(directions)
}

/// Distances from the tightest `count` rows, along directions that split a group off. A group that
/// lies off a thin direction of the others shows in no column, and only whitening brings it out.
pub fn splits(
    cx: &Ctx,
    table: RobustRows,
    count: usize,
    random: &mut Random,
) -> Result<Vec<Array1<f64>>> {
    let rows = table.rows;
    let ((all, columns), mut found) = (rows.dim(), Vec::<Array1<f64>>::new());
    let (mut kept, tries) = (
        collect(0..all)?,
        (DIRECTIONS.0 * columns * columns / all).clamp(DIRECTIONS.1, DIRECTIONS.2),
    );
    while found.len() < GROUPS {
        let whole = table.ellipsoid(cx, &kept)?;
        let white = product(cx, (copy(rows)? - &whole.mean).view(), whole.whitening.t())?;
        let (inner, picks) = (
            select(white.view(), &kept)?,
            Vec::from_iter((0..tries).map(|_| kept[random.below(kept.len())])),
        );
        let mut directions = select(white.view(), &picks)?;
        cx.each(directions.axis_chunks_iter_mut(Axis(0), 4).enumerate(), |(part, mut some)| {
            least_gaussian(&cx.serial(), inner.view(), copy(some.view())?, part % 4 == 0)
                .map(|ends| some.assign(&ends))
        })?;
        let along = product(cx, directions.view(), inner.t())?;
        let [centres, variances] =
            of_columns(cx, along.t().into(), |values| tightest(values, count).into())?;
        let best = least(variances.as_slice().expect("a vector"), 1)?[0];
        let mut distances = (white.dot(&directions.row(best)) - centres[best]).abs()
            / variances[best].sqrt().max(FLAT);
        if let Some(earlier) = found.last() {
            distances.zip_mut_with(earlier, |distance, earlier| *distance = distance.max(*earlier));
        }
        let before = kept.len();
        kept.retain(|&row| distances[row] < APART);
        found.push(distances);
        if kept.len() < count || 50 * (before - kept.len()) < all {
            break;
        }
    }
    Ok(found)
}
