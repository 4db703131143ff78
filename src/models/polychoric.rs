//! Polychoric correlations: those of Gaussian variables that ordinal answers cut at thresholds.
//!
//! Each pair of columns is estimated in two steps (Olsson, 1979), on the rows where both are observed. The
//! thresholds come from the margins of the pair's table, and the correlation maximises its likelihood.

use std::f64::consts::{FRAC_PI_2, TAU};

use ndarray::{Array2, ArrayView2, Axis, s};

use super::{Element, run_fit};
use crate::error::{Error, Result, require};
use crate::maps::chi_square::quantile;
use crate::memory::{ensure, zeros};
use crate::parallel::Ctx;
use crate::sources::{Dense, Source, check_weights, each_dense};

/// The most distinct values of an ordinal column.
const MOST_LEVELS: usize = 32;
/// The code of a missing value.
const MISSING: u8 = MOST_LEVELS as u8;
/// The step of the tanh-sinh rule, and its nodes on each side of the middle.
const QUADRATURE: (f64, i32) = (0.125, 22);
/// The search for a correlation ends at a step under this.
const SETTLED: f64 = 1e-9;
const MOST_STEPS: usize = 100;

/// Each column's values as ranks among its distinct values, with a row per column, and the numbers of those.
fn ranks(cx: &Ctx, source: &dyn Source) -> Result<(Array2<u8>, Vec<usize>)> {
    let (rows, columns) = source.shape();
    let (mut codes, mut levels) = (zeros::<u8>(columns, rows)?, vec![Vec::<f64>::new(); columns]);
    let mut values = vec![0.0; columns];
    each_dense(cx, source, |first, entries| {
        for row in 0..entries.rows() {
            entries.read_run(row, &mut values);
            for (column, (&value, seen)) in values.iter().zip(&mut levels).enumerate() {
                codes[[column, first + row]] = match seen.iter().position(|&level| level == value) {
                    Some(code) => code as u8,
                    None if value.is_nan() => MISSING,
                    None if value.is_infinite() => {
                        return Err(Error::NonFinite { row, column, value });
                    }
                    None if seen.len() == MOST_LEVELS => {
                        return Err(Error::NotOrdinal { column, most: MOST_LEVELS });
                    }
                    None => {
                        seen.push(value);
                        seen.len() as u8 - 1
                    }
                };
            }
            cx.check()?;
        }
        Ok(())
    })?;
    for (column, (mut codes, seen)) in codes.outer_iter_mut().zip(&levels).enumerate() {
        match seen.len() {
            0 => return Err(Error::EmptyColumn { column }),
            1 => return Err(Error::ConstantColumn { column }),
            _ => {}
        }
        let rank = |level: &f64| seen.iter().filter(|&other| other < level).count() as u8;
        let ranks: Vec<_> = seen.iter().map(rank).collect();
        codes.mapv_inplace(|code| ranks.get(usize::from(code)).copied().unwrap_or(MISSING));
    }
    Ok((codes, levels.iter().map(Vec::len).collect()))
}

/// The standard Gaussian's quantile.
fn probit(probability: f64) -> f64 {
    let central = (2.0 * probability - 1.0).abs().min(1.0 - f64::EPSILON);
    if central < 1e-12 { 0.0 } else { quantile(central, 1).sqrt().copysign(probability - 0.5) }
}

/// The table of a pair of columns, without its empty rows and columns.
struct Contingency {
    proportions: Array2<f64>,
    /// For each of the two columns, its cumulative proportions from 0 to 1.
    margins: [Vec<f64>; 2],
    /// The Gaussian quantiles of the inner ones of those.
    thresholds: [Vec<f64>; 2],
}

impl Contingency {
    /// `None` if either column is constant in the rows that the pair shares.
    ///
    /// One empty entry in a 2 × 2 table would make the correlation ±1, however rare the answers are. That
    /// entry therefore gets half of `row_weight`, the usual continuity correction.
    fn new(mut counts: Array2<f64>, row_weight: f64) -> Option<Self> {
        for axis in [0, 1] {
            let sums = counts.sum_axis(Axis(1 - axis));
            let used = Vec::from_iter((0..sums.len()).filter(|&level| sums[level] > 0.0));
            if used.len() < 2 {
                return None;
            }
            counts = counts.select(Axis(axis), &used);
        }
        if counts.len() == 4 && counts.iter().filter(|&&count| count == 0.0).count() == 1 {
            counts.mapv_inplace(|count| if count == 0.0 { 0.5 * row_weight } else { count });
        }
        let proportions = &counts / counts.sum();
        let margins = [1, 0].map(|axis| {
            let mut sums = proportions.sum_axis(Axis(axis));
            sums.accumulate_axis_inplace(Axis(0), |before, sum| *sum += before);
            Vec::from_iter([0.0].into_iter().chain(sums))
        });
        let inner =
            |margin: &Vec<f64>| margin[1..margin.len() - 1].iter().map(|&p| probit(p)).collect();
        Some(Self { thresholds: margins.each_ref().map(inner), proportions, margins })
    }

    /// Whether no two rows are ordered differently by the columns, if `rising`, or alike, if not. The
    /// likelihood is then highest at a correlation of 1, or of −1.
    fn is_monotone(&self, rising: bool) -> bool {
        let used = self.proportions.indexed_iter().filter(|(_, proportion)| **proportion > 0.0);
        let used: Vec<_> = used.map(|(place, _)| place).collect();
        let ordered = |a: &(usize, usize), b: &(usize, usize)| {
            a.0 >= b.0 || if rising { a.1 <= b.1 } else { a.1 >= b.1 }
        };
        used.iter().all(|a| used.iter().all(|b| ordered(a, b)))
    }

    /// The slope of the log-likelihood at `rho`, and the mean square of each row's slope.
    ///
    /// The distribution function is its value at a correlation of ±1, less the integral of the density
    /// over the correlations in between (Plackett, 1954). Entries far from the diagonal have no part at
    /// ±1, so their tiny probabilities keep their digits.
    fn slope(&self, rho: f64, nodes: &[[f64; 2]]) -> (f64, f64) {
        let (sign, angle) = (rho.signum(), rho.abs().acos());
        let at = |angle: f64| [0.5 / angle.sin().powi(2), (1.0 + angle.cos()).recip()];
        let nodes: Vec<_> =
            nodes.iter().map(|[x, weight]| (at(x * angle), weight * angle)).collect();
        let (end, shape) = (at(angle), (self.margins[0].len(), self.margins[1].len()));
        let (mut integrals, mut densities) = (Array2::zeros(shape), Array2::zeros(shape));
        for (i, h) in self.thresholds[0].iter().enumerate() {
            for (j, k) in self.thresholds[1].iter().map(|k| sign * k).enumerate() {
                let height = |[a, b]: [f64; 2]| (-(h - k).powi(2) * a - h * k * b).exp() / TAU;
                integrals[[i + 1, j + 1]] =
                    nodes.iter().map(|&(node, w)| w * height(node)).sum::<f64>();
                densities[[i + 1, j + 1]] = height(end) / angle.sin();
            }
        }
        let (mut slope, mut square) = (0.0, 0.0);
        for ((i, j), &proportion) in self.proportions.indexed_iter().filter(|(_, p)| **p > 0.0) {
            let within =
                |f: &Array2<f64>| f[[i + 1, j + 1]] - f[[i, j + 1]] - f[[i + 1, j]] + f[[i, j]];
            let ([first, second], flip) =
                (&self.margins, |p: f64| if sign < 0.0 { 1.0 - p } else { p });
            let (a, b) = (flip(second[j]), flip(second[j + 1]));
            let at_limit = (first[i + 1].min(a.max(b)) - first[i].max(a.min(b))).max(0.0);
            let probability = at_limit - sign * within(&integrals);
            if probability <= 0.0 {
                return (-sign * f64::INFINITY, f64::INFINITY);
            }
            let own = within(&densities) / probability;
            (slope, square) = (slope + proportion * own, square + proportion * own * own);
        }
        (slope, square)
    }

    /// The root of the slope: by secant steps, which fall back on bisection.
    fn correlation(&self, nodes: &[[f64; 2]]) -> f64 {
        if let Some(rising) = [true, false].into_iter().find(|&rising| self.is_monotone(rising)) {
            return if rising { 1.0 } else { -1.0 };
        }
        let ([mut low, mut high], mut rho, mut last) = ([-1.0, 1.0], 0.0, None::<[f64; 2]>);
        for _ in 0..MOST_STEPS {
            let (slope, square) = self.slope(rho, nodes);
            *(if slope > 0.0 { &mut low } else { &mut high }) = rho;
            let curvature = last.map_or(square, |[at, before]| (before - slope) / (rho - at));
            let step = slope / curvature;
            if (step.abs() < SETTLED && slope.abs() < SETTLED.sqrt()) || high - low < SETTLED {
                break;
            }
            last = Some([rho, slope]).filter(|_| slope.is_finite());
            rho =
                if low < rho + step && rho + step < high { rho + step } else { 0.5 * (low + high) };
        }
        rho
    }
}

/// The nodes and weights of the tanh-sinh rule on (0, 1), which crowd where the integrands turn sharply.
fn quadrature() -> Vec<[f64; 2]> {
    let (step, each_side) = QUADRATURE;
    let node = |i: i32| {
        let (u, t) = (f64::from(i) * step, FRAC_PI_2 * (f64::from(i) * step).sinh());
        [(1.0 + (-2.0 * t).exp()).recip(), 0.5 * step * FRAC_PI_2 * u.cosh() / t.cosh().powi(2)]
    };
    (-each_side..=each_side).map(node).collect()
}

pub(crate) fn polychoric_of(cx: &Ctx, source: &dyn Source) -> Result<Array2<f64>> {
    let ((rows, columns), weights) = (source.shape(), source.weights());
    check_weights(weights, rows)?;
    require!(rows > 1, "found {rows} sample(s), and a correlation needs 2");
    ensure((rows as f64 + 24.0 * columns as f64) * columns as f64, "use fewer rows or columns")?;
    let ((codes, levels), nodes) = (ranks(cx, source)?, quadrature());
    let row_weight = weights.map_or(1.0, |weights| {
        let total: f64 = weights.iter().sum();
        weights.iter().map(|weight| weight / total * weight).sum::<f64>().min(1.0)
    });
    let of_pair = |i: usize, j: usize| {
        let mut counts = Array2::zeros((MOST_LEVELS + 1, MOST_LEVELS + 1));
        for (row, (&a, &b)) in codes.row(i).iter().zip(codes.row(j)).enumerate() {
            counts[[usize::from(a), usize::from(b)]] += weights.map_or(1.0, |weights| weights[row]);
        }
        let table =
            Contingency::new(counts.slice(s![..levels[i], ..levels[j]]).to_owned(), row_weight);
        table.map(|table| table.correlation(&nodes)).ok_or(Error::NoOverlap { columns: vec![j, i] })
    };
    let mut matrix = zeros::<f64>(columns, columns)?;
    cx.each(matrix.outer_iter_mut().enumerate(), |(i, mut line)| {
        (0..i).try_for_each(|j| {
            line[j] = of_pair(i, j)?;
            cx.check()
        })
    })?;
    for i in 0..columns {
        matrix[[i, i]] = 1.0;
        (0..i).for_each(|j| matrix[[j, i]] = matrix[[i, j]]);
    }
    Ok(matrix)
}

/// The polychoric correlations of ordinal columns. NaN is a missing value, and weights count rows.
pub fn polychoric<T: Element>(rows: ArrayView2<T>, weights: Option<&[f64]>) -> Result<Array2<f64>> {
    run_fit(rows, |cx, rows| polychoric_of(cx, &Dense { weights, ..*rows }))
}
