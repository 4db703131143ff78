//! ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005).
//!
//! The columns are brought to robust units, in which `subspace` finds the axes. Each row is then judged by
//! its distance within the axes and its distance from them.

use ndarray::{Array1, ArrayView2};

use super::mcd::trusted_rows;
use super::outlyingness::FLAT;
use super::subspace::{RobustAxes, SubspaceSearch};
use super::univariate::{KEPT, column_scales, median, standardized};
use crate::error::{Result, require};
use crate::maps::chi_square::quantile;
use crate::memory::{collect, ensure};
use crate::models::pca::{Deviations, Pca, PcaOptions, Scaling};
use crate::models::traits::{Fit, Statistic};
use crate::models::{Element, only_column, run_fit};
use crate::parallel::Ctx;
use crate::real::{Precision, largest, two_sum, unit_for};
use crate::sources::{Source, load};
use crate::spectrum::{Count, rules};
use crate::state::{Scale, model, options};

options! {
    /// The options of a [`RobustPca`].
    pub struct RobustPcaOptions {
        /// The number of components; 2 by default.
        pub count: usize = 2,
        /// What to divide the columns by. Standard deviations are robust ones.
        pub scale: Scaling = Scaling::None,
        /// The fraction of rows that is known to be clean, from 0.5 to 1; 0.75 by default.
        pub support_fraction: f64 = 0.75,
        /// The seed of the random directions and starting subsets.
        pub seed: u64 = 0,
    }
}

model! {
    /// A PCA that outliers cannot steer.
    pub struct RobustPca<'a> {
        pca: Pca<'a> = => Any;
        cutoffs: Vec<f64> = cutoffs_.exact;
        outliers: Vec<bool> = outliers_;
    }
}

/// The divisor of each column under `scaling`, given the robust standard deviations.
fn divisors(
    cx: &Ctx,
    source: &dyn Source,
    scaling: &Scaling,
    deviations: &Array1<f64>,
) -> Result<Option<Vec<f64>>> {
    let positive = || deviations.mapv(|deviation| if deviation > 0.0 { deviation } else { 1.0 });
    Ok(match scaling {
        Scaling::None => None,
        Scaling::Standard => Some(positive().to_vec()),
        Scaling::Pareto => Some(positive().sqrt().to_vec()),
        // Genotypes are bounded, so no outlier can move their mean far.
        Scaling::Binomial | Scaling::Divisors(_) => {
            let options =
                PcaOptions { scale: scaling.clone(), ..PcaOptions::of(Count::Fixed(0), true) };
            Pca::solve(cx, source, &options)?.scale.0
        }
    })
}

impl Fit for RobustPca<'static> {
    type Options = RobustPcaOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &RobustPcaOptions) -> Result<Self> {
        let ((all, columns), count, cx) = (source.shape(), options.count, &cx.silent());
        let trusted = trusted_rows(options.support_fraction, all, (all + count) / 2 + 1)?;
        require!(
            (1..=columns).contains(&count),
            "n_components={count} must be between 1 and n_features={columns}"
        );
        require!(
            all >= 2 * count + 4,
            "found {all} sample(s) (n_samples = {all}), too few rows for a robust fit of {count} \
             components, which needs at least {}",
            2 * count + 4
        );
        ensure(16.0 * all as f64 * columns as f64, "fit a random sample of the rows")?;
        let (loaded, precision) = (load(cx, source)?, source.precision());
        let [centres, deviations, _] = column_scales(cx, loaded.entries())?;
        let scale = divisors(cx, source, &options.scale, &deviations)?;
        let divisors = scale.clone().map_or_else(|| Array1::ones(columns), Array1::from);
        // One more power of two keeps the squares in range.
        let mut sizes = (&deviations / &divisors).to_vec();
        sizes.retain(|&size| size > 0.0);
        let usual = if sizes.is_empty() { 1.0 } else { median(&mut sizes) };
        let size = unit_for(usual.max(FLAT * largest(&sizes)), Precision::Double).recip();
        let units = Array1::from_shape_fn(columns, |j| match deviations[j] > 0.0 {
            true => divisors[j] * size,
            false => f64::MAX,
        });
        let rows = standardized(cx, loaded.entries(), [&centres, &units])?;
        let search =
            SubspaceSearch { rows: rows.view(), count, trusted, precision, seed: options.seed };
        let RobustAxes { mut subspace, spe_cutoff, fitted } = search.run(cx)?;
        rules::fix_signs(cx, subspace.axes.view_mut(), precision)?;

        let ([t2, spe], t2_cutoff) = (subspace.squares(cx, rows.view())?, quantile(KEPT, count));
        let beyond = |(&t2, &spe): (&f64, &f64)| t2 > t2_cutoff || spe > spe_cutoff;
        let near = spe.iter().filter(|&&spe| spe <= spe_cutoff);
        let residual = near.clone().sum::<f64>() / near.count().max(1) as f64;
        let residual = (residual * fitted as f64 / (fitted - 1) as f64).sqrt() * size;
        let along = (&subspace.deviations * size).to_vec();
        let deviations = Deviations {
            null: vec![false; count],
            noise: residual / ((columns - count).max(1) as f64).sqrt(),
            total: along.iter().fold(residual, |sum, along| sum.hypot(*along)),
            along,
        };
        let scores = subspace.scores(cx, rows.view())?;
        let mean =
            (0..columns).map(|j| two_sum(centres[j], subspace.centre[j] * divisors[j] * size));
        let lengths = scores.columns().into_iter().map(|t| t.dot(&t).sqrt() * size);
        let pca = Pca {
            mean: <(Vec<_>, Vec<_>)>::from_iter(mean).into(),
            scale: Scale(scale),
            singular_values: (subspace.deviations * size * ((all - 1) as f64).sqrt()).to_vec(),
            axes: subspace.axes.into(),
            ratios: deviations.ratios(),
            deviations,
            score_lengths: Some(lengths.collect()),
            rows: all,
            weight: all as f64,
            effective_rows: all as f64,
            solver: "robust".into(),
            converged: true,
            precision,
            ..Pca::default()
        };
        Ok(Self {
            pca,
            cutoffs: vec![t2_cutoff.sqrt(), spe_cutoff.sqrt() * size],
            outliers: collect(t2.iter().zip(&spe).map(beyond))?,
        })
    }

    fn work(_: (usize, usize), _: &RobustPcaOptions) -> f64 {
        f64::INFINITY
    }

    fn converged(&self) -> bool {
        true
    }
}

impl<'a> RobustPca<'a> {
    /// The centre, axes and variances, with all that a PCA does.
    pub fn pca(&self) -> &Pca<'a> {
        &self.pca
    }

    /// Each row's distance within the components, in their standard deviations, and its distance from them.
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
        [self.cutoffs[0], self.cutoffs[1]]
    }

    /// Which training rows lie beyond either cutoff.
    pub fn outliers(&self) -> &[bool] {
        &self.outliers
    }
}
