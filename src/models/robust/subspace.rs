//! The robust axes of rows in robust units, and the rows that they are fitted to.
//!
//! The rows that stand out least in any direction give a first subspace, and the rows near that give
//! the next. Within a subspace, the minimum covariance determinant of the scores gives the centre, the
//! axes and the variances. Outliers that lie close beside a dominant axis can pass the first step and
//! claim an axis of their own. Their scores then give them away, and the subspace is fitted without them.

use std::collections::HashMap;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::cutoff::{skew, spe_cutoff};
use super::mcd::{self, Subset};
use super::outlyingness::outlyingness;
use super::univariate::{KEPT, least, places};
use crate::error::{Error, Result};
use crate::kernels::{Update, product, product_into};
use crate::maps::chi_square::quantile;
use crate::maps::{LinearMap, Standardizer};
use crate::memory::{collect, copy, select, with_capacity};
use crate::models::pca::{Pca, PcaOptions};
use crate::models::traits::Fit;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::{ByPrecision, Precision};
use crate::solvers::{squared_svd, triangular_factor_of};
use crate::sources::Picked;
use crate::spectrum::{Count, rules};

/// A row whose T² is rarer than this among clean rows takes no part in the next subspace.
const GROSS: f64 = 1e-3;
/// The most times that the subspace is fitted again without such rows.
const MOST_REFITS: usize = 6;
/// Leverage corrects the SPE of a fitted row well enough while `(k + 1)·√d / n` is under this for n
/// distinct rows, where the correction is small beside the spread of the SPE. Past it, rows are held out.
const SLIGHT_LEVERAGE: f64 = 0.25;
/// The fewest folds of held-out rows, and the most rows in all folds' fits where there are more folds.
const FOLDS: (usize, usize) = (5, 600);
/// Fewer distinct rows than this, if they outnumber the columns, are the patterns of discrete data.
/// New rows repeat those patterns, so equal rows are not held out together.
const MOST_PATTERNS: usize = 20;
/// The most rows whose residuals give the skew of the SPE.
const SKEW_ROWS: usize = 400;
/// Rounding leaves this fraction of the scores' standard deviation in the residual of a row that lies
/// within the components.
const RESIDUAL_ROUNDING: ByPrecision = ByPrecision { single: 3e-6, double: 1e-10 };

/// A centre, orthonormal axes in rows, and the standard deviation along each axis.
pub struct Subspace {
    pub centre: Array1<f64>,
    pub axes: Array2<f64>,
    pub deviations: Array1<f64>,
}

impl Subspace {
    fn centring(&self) -> Standardizer {
        Standardizer::fitted([self.centre.to_vec(), vec![0.0; self.centre.len()]], None)
    }

    pub fn scores(&self, cx: &Ctx, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
        let rows = crate::sources::Dense::from(crate::kernels::MatrixView::from(rows));
        LinearMap::new(&self.centring(), self.axes.view().into()).forward(cx, &rows)?.into_array()
    }

    /// Each row's T² and SPE.
    pub fn squares(&self, cx: &Ctx, rows: ArrayView2<f64>) -> Result<[Array1<f64>; 2]> {
        let (centring, axes) = (self.centring(), self.axes.view().into());
        let inverses = self.deviations.mapv(crate::maps::inverse_or_zero).to_vec();
        let map = LinearMap::new(&centring, axes).times(&inverses);
        let (t2, spe) = map.lengths_and_residuals(cx, rows.into())?;
        Ok([t2, spe * f64::from(self.axes.nrows() < self.axes.ncols())])
    }

    /// The most SPE that rounding leaves of a row within the subspace.
    fn rounding(&self, precision: Precision) -> f64 {
        let leaves_residual = f64::from(self.axes.nrows() < self.axes.ncols());
        leaves_residual * RESIDUAL_ROUNDING.at(precision).powi(2) * self.deviations.pow2().sum()
    }
}

/// What the search finds.
pub struct RobustAxes {
    pub subspace: Subspace,
    /// The SPE that a fraction [`KEPT`] of clean rows stays within, when they took no part in the fit.
    pub spe_cutoff: f64,
    /// How many rows the subspace was fitted to.
    pub fitted: usize,
}

/// The rows, in robust units, and what is sought in them.
pub struct SubspaceSearch<'a> {
    pub rows: ArrayView2<'a, f64>,
    pub count: usize,
    /// How many rows are known to be clean.
    pub trusted: usize,
    /// The precision that the rows were stored in.
    pub precision: Precision,
    pub seed: u64,
}

impl SubspaceSearch<'_> {
    fn too_flat(&self) -> Error {
        Error::Invalid(format!(
            "most rows lie on a hyperplane of fewer than n_components={} dimensions, or are equal; \
             use fewer components",
            self.count
        ))
    }

    /// The ordinary PCA of the `chosen` rows.
    fn classical(&self, cx: &Ctx, chosen: &[usize]) -> Result<Subspace> {
        let options = PcaOptions::of(Count::Fixed(self.count), false);
        let pca = Picked { table: self.rows.into(), rows: chosen }
            .as_source(|rows| Pca::solve(cx, rows, &options))?;
        let along = pca.deviations.along.iter().zip(&pca.deviations.null);
        Ok(Subspace {
            centre: &ArrayView1::from(&pca.mean[0]) + &ArrayView1::from(&pca.mean[1]),
            deviations: along.map(|(&along, &null)| if null { 0.0 } else { along }).collect(),
            axes: pca.axes.into_floats()?.into_array()?,
        })
    }

    /// Refuses a subspace whose last axis is rounding.
    fn of_full_rank(&self, found: Subspace) -> Result<Subspace> {
        let least = rules::null_ratio(self.precision).sqrt() * found.deviations[0];
        if found.deviations[self.count - 1] > least { Ok(found) } else { Err(self.too_flat()) }
    }

    /// Each row's SPE under a fit that it took no part in. A subspace lies nearer to the `chosen` rows
    /// that it was fitted to, and on wide data that alone would set all other rows apart.
    fn held_out_spe(&self, cx: &Ctx, fit: &Subspace, chosen: &[usize]) -> Result<Array1<f64>> {
        let ([t2, mut spe], parameters) = (fit.squares(cx, self.rows)?, (self.count + 1) as f64);
        let enough =
            parameters * ((self.rows.ncols() - self.count) as f64).sqrt() / SLIGHT_LEVERAGE;
        let distinct = self.distinct(chosen.iter().map(|&i| [t2[i], spe[i]]), enough)?;
        let Some((kinds, size)) = distinct.filter(|&(_, size)| size > self.count + 1) else {
            let one = (chosen.len() as f64).recip();
            chosen.iter().for_each(|&i| spe[i] /= (1.0 - one * (1.0 + t2[i])).max(one).powi(2));
            return Ok(spe);
        };
        let spare = size - self.count - 1;
        let folds = (FOLDS.1 / size).max(FOLDS.0).max(size.div_ceil(spare.div_ceil(4))).min(size);
        for fold in 0..folds {
            let part = |held: bool| {
                let at = places(chosen.len(), |at| (kinds[at] % folds == fold) == held)?;
                collect(at.into_iter().map(|at| chosen[at]))
            };
            let (held, others) = (part(true)?, part(false)?);
            let [_, found] =
                self.classical(cx, &others)?.squares(cx, select(self.rows, &held)?.view())?;
            // The axes of fewer rows are further off, by a known factor.
            let excess = |rows: usize| 1.0 + parameters / (rows - self.count) as f64;
            let factor = excess(size) / excess(size - (size - fold).div_ceil(folds));
            held.iter().zip(found).for_each(|(&row, found)| spe[row] = found * factor);
        }
        Ok(spe)
    }

    /// Numbers the distinct rows, which are known by their `distances`, so that duplicates can be held
    /// out together. Returns each row's number and the count, or `None` if that is over `most`.
    fn distinct(
        &self,
        distances: impl ExactSizeIterator<Item = [f64; 2]>,
        most: f64,
    ) -> Result<Option<(Vec<usize>, usize)>> {
        let (rows, mut numbers) = (distances.len(), HashMap::new());
        let mut kinds = with_capacity(rows)?;
        for pair in distances {
            let next = numbers.len();
            kinds.push(*numbers.entry(pair.map(f64::to_bits)).or_insert(next));
            if numbers.len() as f64 > most {
                return Ok(None);
            }
        }
        if (self.rows.ncols() + 1..MOST_PATTERNS).contains(&numbers.len()) {
            return (rows as f64 <= most).then(|| Ok((collect(0..rows)?, rows))).transpose();
        }
        Ok(Some((kinds, numbers.len())))
    }

    /// The rows that lie near a `fit` of the `chosen` rows, and the SPE cutoff that decides that.
    fn near(&self, cx: &Ctx, fit: &Subspace, chosen: &[usize]) -> Result<(Vec<usize>, f64)> {
        let spe = self.held_out_spe(cx, fit, chosen)?;
        let some = Vec::from_iter(chosen.iter().copied().step_by(chosen.len().div_ceil(SKEW_ROWS)));
        let mut residuals = select(self.rows, &some)? - &fit.centre;
        let scores = product(cx, residuals.view(), fit.axes.t())?;
        product_into(cx, residuals.view_mut(), Update::Subtract, scores.view(), fit.axes.view())?;
        let cutoff =
            spe_cutoff(&spe, skew(cx, residuals.view())?)?.max(fit.rounding(self.precision));
        // The trusted rows are clean, so they are near whatever the cutoff says.
        let inner = least(spe.as_slice().expect("a vector"), self.trusted)?;
        let reach = inner.into_iter().map(|row| spe[row]).fold(cutoff, f64::max);
        Ok((places(spe.len(), |row| spe[row] <= reach)?, cutoff))
    }

    /// The same subspace, with the robust centre, axes and variances of the scores of the `near` rows.
    /// The `core` rows are one start of the search for those.
    fn robust_within(
        &self,
        cx: &Ctx,
        fit: &Subspace,
        near: &[usize],
        core: &[usize],
    ) -> Result<Subspace> {
        let scores = select(fit.scores(cx, self.rows)?.view(), near)?;
        // The trusted rows are all near, but for those that chance put beyond the cutoff.
        let chance = (1.0 - KEPT) * self.rows.nrows() as f64;
        let lost = (chance + 2.0 * chance.sqrt()).ceil() as usize;
        let lost = lost.min(self.rows.nrows() - near.len());
        let count = self.trusted.saturating_sub(lost).max((near.len() + self.count) / 2 + 1);
        let start = places(near.len(), |at| core.binary_search(&near[at]).is_ok())?;
        let start = Some(&start[..]).filter(|start| start.len() > self.count);
        let subset = Subset { count: count.min(near.len()), start, seed: self.seed };
        let support =
            mcd::support(cx, scores.view().into(), subset).map_err(|error| match error {
                Error::Hyperplane { .. } => self.too_flat(),
                other => other,
            })?;
        let mut kept = select(scores.view(), &support.rows)?;
        let shift = kept.mean_axis(Axis(0)).expect("the support has rows");
        kept -= &shift;
        let root = triangular_factor_of(cx, kept.view().into())?;
        let pairs = squared_svd(cx, copy(root.slice(s![..self.count, ..]))?)?;
        let variances = Array1::from(pairs.values) / (kept.nrows() - 1) as f64;
        self.of_full_rank(Subspace {
            centre: &fit.centre + shift.dot(&fit.axes),
            axes: product(cx, pairs.vectors.view(), fit.axes.view())?,
            deviations: variances.sqrt() * support.widening,
        })
    }

    pub fn run(&self, cx: &Ctx) -> Result<RobustAxes> {
        let fit_of = |chosen: &[usize]| self.of_full_rank(self.classical(cx, chosen)?);
        let standing_out = outlyingness(cx, self.rows, self.trusted, &mut Random::new(self.seed))?;
        let core = least(&standing_out, self.trusted)?;
        let (mut chosen, gross) = (core.clone(), quantile(1.0 - GROSS, self.count));
        let mut fit = fit_of(&chosen)?;
        for refits in 1.. {
            let (near, spe_cutoff) = self.near(cx, &fit, &chosen)?;
            let [t2, _] = self.robust_within(cx, &fit, &near, &core)?.squares(cx, self.rows)?;
            let steering = chosen.iter().filter(|&&row| t2[row] > gross).count();
            let next =
                places(t2.len(), |row| t2[row] <= gross && near.binary_search(&row).is_ok())?;
            let unchanged = next == chosen;
            if !unchanged {
                fit = fit_of(&next)?;
            }
            // The core is too small a sample for the cutoff, so the second round is the earliest to end.
            let settled = refits > 1 && steering as f64 <= 3.0 * GROSS * chosen.len() as f64;
            if unchanged || settled || refits == MOST_REFITS {
                let subspace = self.robust_within(cx, &fit, &near, &core)?;
                return Ok(RobustAxes { subspace, spe_cutoff, fitted: next.len() });
            }
            chosen = next;
        }
        unreachable!("the last refit returns")
    }
}
