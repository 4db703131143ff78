//! ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005).
//!
//! The rows that stand out least in any direction give a first subspace, and those near that give a
//! second. Within it, the minimum covariance determinant gives the centre, the axes and the variances.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::mcd::reweighted;
use super::univariate::{
    KEPT, Univariate, column_scales, least, median, median_and_deviation, of_columns, sample,
    standardized,
};
use crate::error::{Error, Result, require};
use crate::kernels::{MatrixView, product};
use crate::maps::chi_square::quantile;
use crate::memory::{collect, copy, ensure, select, tabulate, zeroed};
use crate::models::gaussian::GaussianOptions;
use crate::models::pca::{Deviations, Pca, PcaOptions, Statistic};
use crate::models::traits::{Fit, Monitor, Scores};
use crate::models::{Element, only_column, run_fit};
use crate::parallel::{Ctx, Split, steps};
use crate::random::Random;
use crate::real::{Precision, largest, two_sum, unit_for};
use crate::solvers::squared_svd;
use crate::sources::{Dense, Picked, Source, load};
use crate::spectrum::{Count, rules};
use crate::state::Field;

/// Directions run through two rows: all pairs if there are at most the second number, and else the first.
const DIRECTIONS: (usize, usize) = (500, 3000);
/// The most rows that a direction's location and scale are taken from.
const SAMPLE: usize = 1000;
/// A sample may hold this much more than its share of outliers: about four standard errors.
const SAMPLING_MARGIN: f64 = 0.06;
/// A deviation along a direction under this share of the columns' is rounding.
const FLAT: f64 = 1e-12;
/// The standard Gaussian's quantile at [`KEPT`].
const KEPT_DEVIATIONS: f64 = 1.959_963_984_540_054;

/// The options of [`RobustPca::fit_with`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct RobustPcaOptions {
    /// The number of components; 2 by default.
    pub count: usize,
    /// Divide each column by a robust deviation.
    pub scale: bool,
    /// The share of rows that is known to be clean, from 0.5 to 1; 0.75 by default.
    pub support: f64,
    /// That of the directions and the starts.
    pub seed: u64,
}

impl Default for RobustPcaOptions {
    fn default() -> Self {
        Self { count: 2, scale: false, support: 0.75, seed: 0 }
    }
}

/// A PCA that outliers cannot steer.
#[derive(Debug, Clone)]
pub struct RobustPca {
    pub(crate) pca: Pca<'static>,
    pub(crate) cutoffs: [f64; 2],
    pub(crate) outliers: Vec<bool>,
}

/// Each row's largest distance from the others, in robust deviations along a direction (Stahel, Donoho).
fn outlyingness(
    cx: &Ctx,
    rows: ArrayView2<f64>,
    trusted: usize,
    random: &mut Random,
) -> Result<Vec<f64>> {
    let (all, columns) = rows.dim();
    let pairs: Vec<_> = match all * (all - 1) / 2 <= DIRECTIONS.1 {
        true => (0..all).flat_map(|i| (0..i).map(move |j| (i, j))).collect(),
        false => (0..DIRECTIONS.0).map(|_| (random.below(all), random.below(all))).collect(),
    };
    let some = sample(rows, SAMPLE, random)?;
    let size = some.nrows();
    let count = if size == all {
        trusted
    } else {
        ((trusted as f64 / all as f64 - SAMPLING_MARGIN) * size as f64) as usize
    };
    let estimate = Univariate::new(count.max(size / 2 + 1), size);
    let mut found = zeroed::<f64>(all)?;
    // With many columns, directions are formed a few at a time.
    for pairs in pairs.chunks(((1 << 20) / columns).max(32)) {
        let mut directions = tabulate((pairs.len(), columns), |(i, j)| {
            rows[[pairs[i].0, j]] - rows[[pairs[i].1, j]]
        })?;
        for mut direction in directions.outer_iter_mut() {
            direction /= direction.dot(&direction).sqrt().max(f64::MIN_POSITIVE);
        }
        let along = product(cx, directions.view(), some.t())?;
        let [centres, scales] = of_columns(cx, along.t().into(), |values| estimate.of(values))?;
        let factors = scales.mapv(|scale| scale.max(FLAT).recip());
        let raise = |along: ArrayView2<f64>, found: &mut [f64]| {
            for (line, (centre, factor)) in along.outer_iter().zip(centres.iter().zip(&factors)) {
                let line = line.to_slice().expect("row-major");
                found
                    .iter_mut()
                    .zip(line)
                    .for_each(|(found, x)| *found = found.max((x - centre).abs() * factor));
            }
        };
        if size == all {
            raise(along.view(), &mut found);
            continue;
        }
        let split = Split::new(all, directions.len(), 128);
        cx.each(split.parts().zip(found.chunks_mut(split.size)), |(part, found)| {
            for (block, found) in steps(part, 128).zip(found.chunks_mut(128)) {
                raise(
                    product(
                        &cx.serial(),
                        directions.view(),
                        rows.slice_axis(Axis(0), block.into()).t(),
                    )?
                    .view(),
                    found,
                );
                cx.check()?;
            }
            Ok(())
        })?;
    }
    Ok(found)
}

fn too_flat(count: usize) -> Error {
    Error::Invalid(format!(
        "most rows lie on a hyperplane of fewer than n_components={count} dimensions, or are equal; use fewer components"
    ))
}

/// Each row's T² and SPE under `pca`, and the SPE that rounding may leave.
fn squares(cx: &Ctx, pca: &Pca, rows: ArrayView2<f64>) -> Result<([Array1<f64>; 2], f64)> {
    let rows = Dense::from(MatrixView::from(rows));
    let of = |statistic| {
        pca.statistic_of(cx, &rows, statistic)?.values.into_array::<f64>().map(only_column)
    };
    Ok(([of(Statistic::T2)?, of(Statistic::Spe)?], pca.spe_limit(0.0)?.values.entries().get(0, 0)))
}

/// The cube root of an SPE is nearly Gaussian (Wilson and Hilferty).
fn spe_cutoff(spe: &Array1<f64>, estimate: impl Fn(&mut [f64]) -> (f64, f64)) -> Result<f64> {
    let (centre, deviation) = estimate(&mut collect(spe.iter().map(|square| square.cbrt()))?);
    Ok((centre + KEPT_DEVIATIONS * deviation).powi(3))
}

/// The PCA of the rows that lie near the subspace of the `core`, and those rows.
fn subspace(
    cx: &Ctx,
    rows: ArrayView2<f64>,
    core: &[usize],
    count: usize,
    precision: Precision,
) -> Result<(Pca<'static>, Vec<usize>)> {
    let fit = |chosen: &[usize]| {
        let options = PcaOptions::of(Count::Fixed(count), false);
        let pca = Picked { table: rows.into(), rows: chosen }
            .as_source(|rows| Pca::solve(cx, rows, &options))?;
        let (along, stored) = (&pca.deviations.along, rules::null_share(precision).sqrt());
        if pca.rank() < count || along[count - 1] <= stored * along[0] {
            Err(too_flat(count))
        } else {
            Ok(Pca { precision, ..pca })
        }
    };
    let ([t2, mut spe], rounding) = squares(cx, &fit(core)?, rows)?;
    // A subspace lies nearer to the rows that it was fitted to, by their leverage. On wide data that
    // would set all other rows apart.
    let (size, usual) = (core.len() as f64, quantile(KEPT, count));
    for (row, (spe, t2)) in spe.iter_mut().zip(t2).enumerate() {
        *spe /= match core.binary_search(&row) {
            Ok(_) => (1.0 - size.recip() - t2 / (size - 1.0)).max(size.recip()),
            Err(_) => 1.0 + size.recip() + t2.min(usual) / (size - 1.0),
        };
    }
    let estimate = Univariate::new(core.len(), rows.nrows());
    let inner = least(spe.as_slice().expect("a vector"), core.len())?
        .into_iter()
        .map(|row| spe[row])
        .fold(rounding, f64::max);
    let cutoff = spe_cutoff(&spe, |roots| estimate.of(roots))?.max(inner);
    let near =
        least(spe.as_slice().expect("a vector"), spe.iter().filter(|&&spe| spe <= cutoff).count())?;
    Ok((fit(&near)?, near))
}

impl RobustPca {
    pub(crate) fn solve(cx: &Ctx, source: &dyn Source, options: RobustPcaOptions) -> Result<Self> {
        let ((all, columns), count, cx) = (source.shape(), options.count, &cx.silent());
        require!(
            (0.5..=1.0).contains(&options.support),
            "support_fraction must be between 0.5 and 1"
        );
        require!(
            (1..=columns).contains(&count),
            "n_components={count} must be between 1 and n_features={columns}"
        );
        require!(
            all > 4 * count,
            "found {all} sample(s) (n_samples = {all}), too few rows for a robust fit of {count} components, which needs over {}",
            4 * count
        );
        ensure(16.0 * all as f64 * columns as f64, "fit a random sample of the rows")?;
        let (loaded, precision) = (load(cx, source)?, source.precision());
        let [centres, deviations] = column_scales(cx, loaded.entries(), true)?;
        let varying = collect(deviations.iter().map(|&deviation| deviation > 0.0))?;
        // Without scaling, one power of two keeps the squares in range.
        let mut sizes: Vec<_> =
            deviations.iter().copied().filter(|&deviation| deviation > 0.0).collect();
        let size = if options.scale || sizes.is_empty() {
            1.0
        } else {
            unit_for(median(&mut sizes).max(FLAT * largest(&deviations)), Precision::Double).recip()
        };
        let scales = deviations
            .mapv(|deviation| if options.scale && deviation > 0.0 { deviation } else { size });
        let divisors =
            Array1::from_shape_fn(columns, |j| if varying[j] { scales[j] } else { f64::MAX });
        let rows = standardized(cx, loaded.entries(), [&centres, &divisors])?;
        let trusted = ((options.support * all as f64 * (1.0 - FLAT)).ceil() as usize)
            .max((all + count) / 2 + 1)
            .min(all);
        let core = least(
            &outlyingness(cx, rows.view(), trusted, &mut Random::new(options.seed))?,
            trusted,
        )?;
        let (mut pca, near) = subspace(cx, rows.view(), &core, count, precision)?;
        let scores =
            pca.scores_of(cx, &Dense::from(MatrixView::from(rows.view())))?.into_array::<f64>()?;
        // The trusted rows are all near, but for those that chance put beyond the cutoff.
        let chance = (1.0 - KEPT) * all as f64;
        let lost = (all - near.len()).min((chance + 2.0 * chance.sqrt()).ceil() as usize);
        let tight = (trusted - lost).max((near.len() + count).div_ceil(2));
        let mut start = collect(0..near.len())?;
        start.retain(|&at| core.binary_search(&near[at]).is_ok());
        let how = (tight, Some(&start[..]).filter(|start| start.len() > count), options.seed);
        let within = reweighted(
            cx,
            select(scores.view(), &near)?.view().into(),
            how,
            GaussianOptions::default(),
        )
        .map_err(|error| match error {
            Error::Hyperplane { .. } | Error::MostlyConstant { .. } => too_flat(count),
            other => other,
        })?;
        let pairs = squared_svd(cx, copy(within.root.view())? * ArrayView1::from(&within.scale))?;
        if pairs.values[count - 1] <= rules::null_share(precision) * pairs.values[0] {
            return Err(too_flat(count));
        }
        let first = pca.axes.into_floats()?.into_array::<f64>()?;
        let shift = ArrayView1::from(&within.mean[0]).dot(&first);
        let mut axes = product(cx, pairs.vectors.view(), first.view())?;
        rules::fix_signs(cx, axes.view_mut(), precision)?;
        pca.mean[0].iter_mut().zip(shift).for_each(|(mean, shift)| *mean += shift);
        (pca.axes, pca.deviations.along) =
            (axes.into(), pairs.values.iter().map(|value| value.sqrt()).collect());
        Self::judged(cx, pca, rows, near.len())
            .map(|found| found.in_units(size, centres, scales, options.scale))
    }

    /// The rows' verdicts under `pca`, with its noise and total from those that lie near it.
    fn judged(cx: &Ctx, mut pca: Pca<'static>, rows: Array2<f64>, fitted: usize) -> Result<Self> {
        let ((all, columns), count) = (rows.dim(), pca.deviations.along.len());
        let ([t2, spe], rounding) = squares(cx, &pca, rows.view())?;
        let limits = [quantile(KEPT, count), spe_cutoff(&spe, median_and_deviation)?.max(rounding)];
        let outliers =
            collect(t2.iter().zip(&spe).map(|(&t2, &spe)| t2 > limits[0] || spe > limits[1]))?;
        let near = spe.iter().filter(|&&spe| spe <= limits[1]);
        let rest =
            near.clone().sum::<f64>() / near.count() as f64 * fitted as f64 / (fitted - 1) as f64;
        let along = std::mem::take(&mut pca.deviations.along);
        let total = along.iter().fold(rest.sqrt(), |sum, along| sum.hypot(*along));
        let noise = (rest / (columns - count).max(1) as f64).sqrt();
        pca.deviations = Deviations { along, null: vec![false; count], noise, total };
        (pca.ratios, pca.rows, pca.weight) = (pca.deviations.ratios(), all, all as f64);
        pca.effective_rows = pca.weight;
        let scores =
            pca.scores_of(cx, &Dense::from(MatrixView::from(rows.view())))?.into_array::<f64>()?;
        let score_lengths =
            scores.columns().into_iter().map(|scores| scores.dot(&scores).sqrt()).collect();
        (pca.score_lengths, pca.solver) = (Some(score_lengths), "robust".into());
        Ok(Self { pca, cutoffs: limits.map(f64::sqrt), outliers })
    }

    /// From robust units to the data's. Lengths grow by `size`.
    fn in_units(
        mut self,
        size: f64,
        centres: Array1<f64>,
        scales: Array1<f64>,
        scaled: bool,
    ) -> Self {
        let Pca {
            mean,
            deviations: Deviations { along, noise, total, .. },
            rows,
            score_lengths,
            ..
        } = &mut self.pca;
        let lengths = along.iter_mut().chain(score_lengths.iter_mut().flatten()).chain([
            noise,
            total,
            &mut self.cutoffs[1],
        ]);
        lengths.for_each(|length| *length *= size);
        let terms =
            (0..centres.len()).map(|j| two_sum(centres[j], (mean[0][j] + mean[1][j]) * scales[j]));
        *mean = <(Vec<_>, Vec<_>)>::from_iter(terms).into();
        self.pca.singular_values =
            along.iter().map(|along| along * ((*rows - 1) as f64).sqrt()).collect();
        self.pca.scale.0 = scaled.then(|| scales.to_vec());
        self
    }

    /// Finds `count` components.
    pub fn fit<T: Element>(rows: ArrayView2<T>, count: usize) -> Result<Self> {
        Self::fit_with(rows, RobustPcaOptions { count, ..RobustPcaOptions::default() })
    }

    /// The same with any options.
    pub fn fit_with<T: Element>(rows: ArrayView2<T>, options: RobustPcaOptions) -> Result<Self> {
        let mut found = run_fit(rows, |cx, rows| Self::solve(cx, rows, options))?;
        found.pca.widen()?;
        Ok(found)
    }

    /// The centre, axes and variances, with all that a PCA does.
    pub fn pca(&self) -> &Pca<'static> {
        &self.pca
    }

    /// Each row's distance within the components, in their deviations, and its distance from them.
    pub fn distances<T: Element>(&self, rows: ArrayView2<T>) -> Result<[Array1<T>; 2]> {
        let of = |statistic| {
            run_fit(rows, |cx, rows| self.pca.distances(cx, rows, statistic))?
                .into_array()
                .map(only_column)
        };
        Ok([of(Statistic::T2)?, of(Statistic::Spe)?])
    }

    /// The distances that 97.5% of clean rows stay within.
    pub fn cutoffs(&self) -> [f64; 2] {
        self.cutoffs
    }

    /// Which training rows lie beyond either cutoff.
    pub fn outliers(&self) -> &[bool] {
        &self.outliers
    }
}
