//! What a table with missing entries says about its columns, and a first guess at a cluster from it.

use std::f64::consts::TAU;
use std::ops::Range;

use ndarray::{Array2, Axis};

use super::distribution::Cluster;
use crate::error::{Error, Result, require};
use crate::kernels::{MatrixView, vectorized};
use crate::memory::zeros;
use crate::moments::{Moments, Standardizer};
use crate::parallel::{Ctx, Split, steps};
use crate::real::{Precision, unit_for};
use crate::sources::{Dense, refuse_non_finite};
use crate::spectrum::{Count, Request, Spectrum};

pub struct Observed {
    /// Centres on the observed means. Unlike other standardizers, it does not zero constant columns.
    pub standardizer: Standardizer,
    /// The observed entries of each column.
    pub counts: Vec<f64>,
    /// The fraction of entries that are observed.
    pub density: f64,
    /// The mean variance of the standardized columns.
    pub variance: f64,
    /// Converts a standardized log-likelihood to the data's units.
    pub offset: f64,
}

/// Folds `update(state, column, value)` over each column's entries, in parallel.
fn fold_columns(
    cx: &Ctx,
    entries: MatrixView,
    update: impl Fn([&mut [f64]; 3], &[f64]) + Sync,
    merge: fn(usize, f64, f64) -> f64,
) -> Result<[Vec<f64>; 3]> {
    let part = |rows: Range<usize>| {
        let mut row = vec![0.0; entries.columns()];
        let mut state = [row.clone(), row.clone(), row.clone()];
        for rows in steps(rows, 64) {
            vectorized(
                #[inline(always)]
                || {
                    for i in rows {
                        entries.read_row(i, &mut row, 1);
                        update(state.each_mut().map(|terms| &mut terms[..]), &row);
                    }
                },
            );
            cx.check()?;
        }
        Ok(state)
    };
    cx.reduce(Split::new(entries.rows(), 16 * entries.columns(), 16), part, |mut a, b| {
        for (term, (a, b)) in a.iter_mut().zip(b).enumerate() {
            a.iter_mut().zip(b).for_each(|(a, b)| *a = merge(term, *a, b));
        }
        Ok(a)
    })
}

impl Observed {
    pub fn new(cx: &Ctx, entries: MatrixView, scale: bool) -> Result<Self> {
        let (rows, columns) = (entries.rows(), entries.columns());
        require!(
            rows > 1 && columns > 0,
            "found {rows} sample(s) (n_samples = {rows}), and 2 are needed"
        );
        // The count, the largest magnitude, and any one observed value.
        let [counts, top, pivot] = fold_columns(
            cx,
            entries,
            #[inline(always)]
            |[counts, top, pivot], row| {
                for (((count, top), pivot), &x) in counts.iter_mut().zip(top).zip(pivot).zip(row) {
                    *count += if x.is_nan() { 0.0 } else { 1.0 };
                    *top = if x.abs() > *top { x.abs() } else { *top };
                    *pivot = if x.is_nan() { *pivot } else { x };
                }
            },
            |term, a, b| [a + b, a.max(b), if a == 0.0 { b } else { a }][term],
        )?;
        if top.contains(&f64::INFINITY) {
            refuse_non_finite(cx, entries, f64::is_infinite)?;
        }
        if let Some(column) = counts.iter().position(|&count| count == 0.0) {
            return Err(Error::EmptyColumn { column });
        }
        let unit: Vec<_> = top.iter().map(|&top| unit_for(top, Precision::Double)).collect();
        let mut mean: Vec<_> = pivot.iter().zip(&unit).map(|(x, unit)| x * unit).collect();
        let (mut mean_low, mut squares) = (vec![0.0; columns], Vec::new());
        // The second round measures from the first one's mean.
        for _ in 0..2 {
            let [sums, second, _] = fold_columns(
                cx,
                entries,
                #[inline(always)]
                |[sums, squares, _], row| {
                    for ((sum, squares), ((x, unit), mean)) in
                        sums.iter_mut().zip(squares).zip(row.iter().zip(&unit).zip(&mean))
                    {
                        let deviation = if x.is_nan() { 0.0 } else { x * unit - mean };
                        *sum += deviation;
                        *squares += deviation * deviation;
                    }
                },
                |_, a, b| a + b,
            )?;
            for j in 0..columns {
                (mean[j], mean_low[j]) = crate::real::two_sum(mean[j], sums[j] / counts[j]);
            }
            // As if every row were observed.
            let variance = |j: usize| {
                (second[j] - sums[j] * sums[j] / counts[j]).max(0.0) / (counts[j] - 1.0).max(1.0)
            };
            squares = (0..columns).map(|j| variance(j) * (rows - 1) as f64).collect();
        }
        let (weight, pair_weight) = (rows as f64, rows as f64 - 1.0);
        let moments =
            Moments { weight, pair_weight, rows, unit, mean, mean_low, squares, scatter: None };
        let moments = if scale { moments.without_rounding(entries.precision()) } else { moments };
        let standardizer = standardizer(cx, &moments, scale)?;
        let standardized = |j: usize| standardized_variance(&moments, &standardizer, j);
        Ok(Self {
            density: counts.iter().sum::<f64>() / (rows as f64 * columns as f64),
            variance: (0..columns).map(standardized).sum::<f64>() / columns as f64,
            offset: (0..columns)
                .map(|j| {
                    counts[j] * (standardizer.unit[j].ln() + standardizer.inverse_scale[j].ln())
                })
                .sum(),
            standardizer,
            counts,
        })
    }

    /// The standardized data, with zeros in missing entries: rough, but only starts are taken from it.
    pub fn filled(&self, cx: &Ctx, entries: MatrixView) -> Result<Array2<f32>> {
        let (rows, columns, standardizer) = (entries.rows(), entries.columns(), &self.standardizer);
        let mut filled = zeros(rows, columns)?;
        let split = Split::new(rows, 16 * columns, 1);
        cx.each(
            split.parts().zip(filled.axis_chunks_iter_mut(Axis(0), split.size)),
            |(rows, mut out)| {
                let mut row = vec![0.0; columns];
                for (i, out) in rows.zip(out.outer_iter_mut()) {
                    entries.read_row(i, &mut row, 1);
                    standardizer.apply_to_row(&mut row);
                    let out = out.into_slice().expect("row-major");
                    out.iter_mut()
                        .zip(&row)
                        .for_each(|(to, x)| *to = if x.is_nan() { 0.0 } else { *x as f32 });
                }
                Ok(())
            },
        )?;
        Ok(filled)
    }
}

/// The best loading lengths and noise variance for axes with these variances, when `outside` is the
/// variance off them; and the mean log-likelihood of a row.
pub fn closed_form(
    variances: Vec<f64>,
    mut outside: f64,
    columns: usize,
    floor: f64,
) -> (Vec<f64>, f64, f64) {
    let mut used = variances.len();
    let noise = |outside: f64, used: usize| (outside / (columns - used).max(1) as f64).max(floor);
    // An axis with less variance than the noise joins it.
    while used > 0 && variances[used - 1] < noise(outside, used) {
        (outside, used) = (outside + variances[used - 1], used - 1);
    }
    let noise = noise(outside, used);
    let along: f64 = variances[..used].iter().map(|variance| variance.ln() + 1.0).sum();
    let off = (columns - used) as f64 * noise.ln() + outside / noise;
    let lengths = variances.iter().map(|variance| (variance - noise).max(0.0).sqrt()).collect();
    (lengths, noise, -0.5 * (columns as f64 * TAU.ln() + along + off))
}

/// The closed form for rows with zeros in their missing values, corrected for those.
pub fn guess(
    cx: &Ctx,
    rows: MatrixView,
    density: f64,
    latent: usize,
    floor: f64,
) -> Result<Cluster> {
    let count = latent.min(rows.rows());
    let request = Request { ddof: 0.0, ..Request::centred(Count::Fixed(count)) };
    let spectrum = Spectrum::of(&cx.silent(), &Dense::from(rows), &request)?;
    let (unit, [mean, _]) = (spectrum.data.unit, spectrum.data.moments.mean_terms());
    let variances = spectrum.values.iter().map(|value| value / spectrum.data.divisor).collect();
    let total = spectrum.remainder / spectrum.data.divisor;
    let (lengths, noise, _) = closed_form(variances, total, rows.columns(), floor * unit * unit);
    let mut loadings = zeros(latent, rows.columns())?;
    for ((mut to, axis), length) in
        loadings.outer_iter_mut().zip(spectrum.axes.into_array::<f64>()?.outer_iter()).zip(lengths)
    {
        // An axis of length zero could never grow.
        to.assign(&(&axis * (length.max(0.03 * noise.sqrt()) / unit / density)));
    }
    let mean = ndarray::Array1::from(mean) / density;
    Ok(Cluster { weight: 1.0, mean, loadings, noise: noise / unit / unit / density, noises: None })
}

/// A column's variance, with divisor n, in a [`standardizer`].
pub fn standardized_variance(moments: &Moments, standardizer: &Standardizer, j: usize) -> f64 {
    ((moments.squares[j] / moments.weight).sqrt() / moments.unit[j] * standardizer.inverse_scale[j])
        .powi(2)
}

/// The standardizer of a latent model. It gives unit variances (divisor n − 1) with `scale`, and else
/// multiplies all columns by one power of two. Means are in the data's units.
pub fn standardizer(cx: &Ctx, moments: &Moments, scale: bool) -> Result<Standardizer> {
    require!(
        moments.squares.iter().any(|&sum| sum > 0.0),
        "all rows are equal, so there is no variance to model"
    );
    let ([mean, mean_low], common) = (moments.mean_terms(), moments.common_unit(cx)?);
    let inverse_scale = |(&sum, unit): (&f64, &f64)| match scale {
        true if sum > 0.0 => unit * ((moments.weight - 1.0) / sum).sqrt(),
        true => 1.0,
        false => common,
    };
    Ok(Standardizer::centred(
        mean,
        mean_low,
        moments.squares.iter().zip(&moments.unit).map(inverse_scale).collect(),
    ))
}
