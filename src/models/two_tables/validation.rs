//! The held-out error of a regression with every count of components.
//!
//! Rows that every split treats alike form a group. One pass summarises each group, and the two
//! sides of a split are merged from those summaries. Nothing is subtracted from a total, so an
//! outlier in one fold costs the other folds no digit.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::pair::{Job, Pair, form_of, if_small};
use super::regression::{Components, subtract};
use super::summary::Summary;
use super::table::{Form, TOLERATED, Table, standardized};
use crate::error::{Result, require};
use crate::memory::{collect, fits, zeroed};
use crate::moments::Standardizer;
use crate::parallel::{Ctx, steps};
use crate::sources::reweighted;
use crate::state::{Field, Item, Reader, Slot};

/// The summaries of one pass hold at most this many entries, and are at most this many.
const SUMMARY_ENTRIES: usize = 1 << 25;
const MOST_GROUPS: usize = 1 << 13;
/// This many folds share a pass whatever their size, if memory allows.
const USUAL_FOLDS: usize = 16;
/// One pass serves this many splits, unless they cut the rows into more groups than that.
const SHARED_SPLITS: usize = 64;

/// Which rows cross-validation holds out.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Folds {
    /// This many blocks of consecutive rows. The first blocks take any spare rows.
    Contiguous(usize),
    /// Each row by itself.
    LeaveOneOut,
    /// Each row's fold, counted from 0.
    Labels(Vec<usize>),
    /// The positions of the training rows and of the held-out rows of each split.
    Splits(Vec<[Vec<usize>; 2]>),
}

/// Folds are given as a count, as "loo", as labels, or as a tuple of one-row matrices of positions.
impl Field<'_> for Folds {
    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        Ok(match from.require(slot)? {
            Item::Text("loo") => Self::LeaveOneOut,
            Item::Array(_) => Self::Labels(Field::read(slot, from)?),
            Item::List(_) => {
                let sides = Vec::<Array2<f64>>::read(slot, from)?;
                let rows = |side: &Array2<f64>| side.iter().map(|&row| row as usize).collect();
                Self::Splits(
                    sides.chunks_exact(2).map(|two| [rows(&two[0]), rows(&two[1])]).collect(),
                )
            }
            _ => Self::Contiguous(Field::read(slot, from)?),
        })
    }
}

impl Folds {
    /// The fold of a row, unless the folds are `Splits`.
    fn of_row(&self, row: usize, rows: usize) -> usize {
        match *self {
            Self::Contiguous(count) => {
                let (size, spare) = (rows / count, rows % count);
                if row < spare * (size + 1) { row / (size + 1) } else { (row - spare) / size }
            }
            Self::Labels(ref labels) => labels[row],
            _ => row,
        }
    }

    /// Each split's numbers of training and of held-out rows.
    fn sizes(&self, rows: usize) -> Result<Vec<[usize; 2]>> {
        let count = match self {
            Self::Contiguous(count) => {
                require!(
                    (2..=rows).contains(count),
                    "cv={count} folds cannot be made of n_samples={rows} rows: there must be at \
                     least 2 folds, and a row for each"
                );
                *count
            }
            Self::LeaveOneOut => rows,
            Self::Labels(labels) => {
                let sound = labels.len() == rows && labels.iter().all(|&fold| fold < rows);
                require!(sound, "cv must label each of the {rows} rows with a fold below {rows}");
                labels.iter().max().map_or(0, |last| last + 1)
            }
            Self::Splits(splits) => {
                let inside = splits.iter().flatten().flatten().all(|&row| row < rows);
                require!(inside && !splits.is_empty(), "cv must give splits of the {rows} rows");
                return collect(splits.iter().map(|sides| sides.each_ref().map(Vec::len)));
            }
        };
        let mut held = zeroed::<usize>(count)?;
        (0..rows).for_each(|row| held[self.of_row(row, rows)] += 1);
        collect(held.into_iter().map(|held| [rows - held, held]))
    }

    /// How many times a split trains on each row, and how many times it holds each row out.
    fn weights(&self, split: usize, rows: usize) -> Result<[Vec<f64>; 2]> {
        let mut both = [zeroed(rows)?, zeroed(rows)?];
        if let Self::Splits(splits) = self {
            for (weights, side) in both.iter_mut().zip(&splits[split]) {
                side.iter().for_each(|&row| weights[row] += 1.0);
            }
        } else {
            (0..rows).for_each(|row| both[usize::from(self.of_row(row, rows) == split)][row] = 1.0);
        }
        Ok(both)
    }
}

pub struct Validation<'a> {
    pub pair: Pair<'a>,
    pub folds: &'a Folds,
    /// The largest number of components to try.
    pub count: usize,
    pub scale: bool,
    pub principal: bool,
}

/// A fit to the training rows of a split, which predicts targets that are only centred, and are
/// all multiplied by `unit`.
struct Trained {
    rotations: Array2<f64>,
    y_loadings: Array2<f64>,
    standardizers: [Standardizer; 2],
    unit: f64,
}

impl Trained {
    /// The sum of squared errors with each count of components, and a bound on its rounding error.
    fn errors(
        &self,
        cx: &Ctx,
        x: &Form,
        mut targets: Array2<f64>,
        count: usize,
    ) -> Result<Array2<f64>> {
        let (scores, mut sums) =
            (x.scores(cx, self.rotations.view())?, Array2::zeros((2, count + 1)));
        for a in 0..=count {
            if (1..=scores.nrows()).contains(&a) {
                let last = s![a - 1..a, ..];
                subtract(
                    cx,
                    targets.view_mut(),
                    self.y_loadings.slice(last).t(),
                    scores.slice(last),
                )?;
            }
            sums[[0, a]] = x.squares(targets.view()).iter().sum();
            sums[[1, a]] = x.errors(targets.view()).iter().sum();
        }
        Ok(sums)
    }

    fn errors_on_rows(
        &self,
        cx: &Ctx,
        x: &Form,
        y: ArrayView2<f64>,
        count: usize,
    ) -> Result<Array2<f64>> {
        self.errors(cx, x, crate::memory::copy(y.t())?, count)
    }

    /// The root of each sum of squared errors, in the targets' units.
    fn roots(&self, sums: Array2<f64>) -> Array1<f64> {
        sums.row(0).sqrt() / self.unit
    }
}

type Groups = Vec<Option<Summary>>;

/// Adds roots of sums of squares, which stay in range where the squares would not.
fn pool(total: &mut Array1<f64>, more: &Array1<f64>) {
    total.zip_mut_with(more, |total, &more| *total = total.hypot(more));
}

impl Validation<'_> {
    fn train(&self, cx: &Ctx, x: &Table, y: &Table) -> Result<Trained> {
        let fit = Components::of(cx, x, y, self.count, self.principal)?;
        let (scaled, unit) = (&y.data.standardizer, y.data.moments.common_unit(cx)?);
        let inverse_scale = scaled.unit.iter().map(|own| unit / own).collect();
        let plain = Standardizer { inverse_scale, ..scaled.clone() };
        let ratio = |j: usize| {
            plain.inverse_scale[j] * crate::maps::inverse_or_zero(scaled.inverse_scale[j])
        };
        let y_loadings = fit.y_loadings * Array1::from_shape_fn(y.width(), ratio);
        let standardizers = [x.data.standardizer.clone(), plain];
        Ok(Trained { rotations: fit.rotations, y_loadings, standardizers, unit })
    }

    /// The errors of one split from summaries, unless cross products cannot resolve them.
    fn of_summaries(&self, cx: &Ctx, sides: [Option<Summary>; 2]) -> Result<Option<Array1<f64>>> {
        let [training, held] = sides.map(|side| side.expect("each side has rows"));
        let fit = self.pair.on_summary(cx, training, self.scale, &|x, y| self.train(cx, x, y))?;
        let (Some(fit), rows) = (fit, held.moments.weight) else { return Ok(None) };
        held.with_forms(cx, fit.standardizers.each_ref(), |[x, y], centre| {
            // The errors about the held-out rows' own mean, and then the error at that mean.
            let mut sums = match y {
                _ if rows == 1.0 => Array2::zeros((2, self.count + 1)),
                Form::Held(targets) => fit.errors_on_rows(cx, &x, targets, self.count)?,
                _ => fit.errors(cx, &x, y.columns(cx)?, self.count)?,
            };
            let centre = (centre * rows.sqrt()).insert_axis(Axis(0));
            let (x, y) = centre.view().split_at(Axis(1), fit.rotations.ncols());
            sums += &fit.errors_on_rows(cx, &Form::Held(x), y, self.count)?;
            let tolerated = TOLERATED.at(self.pair.x.precision());
            let resolved = sums.columns().into_iter().all(|sum| sum[1] <= tolerated * sum[0]);
            Ok(resolved.then(|| fit.roots(sums)))
        })
    }

    /// The errors of one split from passes over the rows, in which the other side has no weight.
    fn of_rows(&self, cx: &Ctx, split: usize) -> Result<Array1<f64>> {
        let Pair { x, y, .. } = self.pair;
        let [training, held] = &self.folds.weights(split, x.shape().0)?;
        let fit = reweighted(cx, x, training, |x| {
            reweighted(cx, y, training, |y| {
                Pair { x, y, joined: self.pair.joined, in_place: None }.on_rows(
                    cx,
                    self.scale,
                    &|x, y| self.train(cx, x, y),
                )
            })
        })?;
        let [by_x, by_y] = &fit.standardizers;
        let y = reweighted(cx, y, held, |y| standardized(cx, y, by_y))?;
        reweighted(cx, x, held, |x| {
            let rows = if_small(cx, x, by_x)?;
            let x = form_of(cx, rows.as_ref().map(|rows| rows.view()), x, (by_x, self.scale))?;
            Ok(fit.roots(fit.errors_on_rows(cx, &x, y.view(), self.count)?))
        })
    }

    /// The pooled errors of some folds, each against the other folds and `outside`. Halving the
    /// folds takes about `g·log₂ g` merges for `g` of them.
    fn of_folds(
        &self,
        cx: &Ctx,
        folds: &[Option<Summary>],
        outside: Option<Summary>,
    ) -> Result<Option<Array1<f64>>> {
        if let [_] = folds {
            return self.of_summaries(cx, [outside, Summary::merged(cx, None, folds)?]);
        }
        let ((early, late), copy) =
            (folds.split_at(folds.len() / 2), outside.as_ref().map(Summary::copy));
        let half =
            |own, other, outside| self.of_folds(cx, own, Summary::merged(cx, outside, other)?);
        let halves =
            cx.join(|| half(early, late, copy.transpose()?), || half(late, early, outside))?;
        Ok(halves.0.zip(halves.1).map(|(mut total, more)| {
            pool(&mut total, &more);
            total
        }))
    }

    /// The pooled errors of the first splits of `range` from one pass, and the summaries of that
    /// pass. The range is cut short to the splits that the pass served.
    fn of_pass(
        &self,
        cx: &Ctx,
        range: &mut Range<usize>,
        factored: bool,
    ) -> Result<Option<(Array1<f64>, Groups)>> {
        let (pair, (rows, order)) = (&self.pair, self.pair.joined.shape());
        let least = if fits(16.0 * (USUAL_FOLDS * order * order) as f64) { USUAL_FOLDS } else { 2 };
        let most = (SUMMARY_ENTRIES / (order * order)).clamp(least, MOST_GROUPS);
        let Folds::Splits(splits) = self.folds else {
            range.end = range.end.min(range.start + most);
            // The rows of all other folds form a last group.
            let group =
                |row| self.folds.of_row(row, rows).wrapping_sub(range.start).min(range.len());
            let groups = Summary::by_group(cx, pair, (range.len() + 1, &group), factored)?;
            let (folds, others) = groups.split_at(range.len());
            let errors = self.of_folds(cx, folds, Summary::merged(cx, None, others)?)?;
            return Ok(errors.map(|errors| (errors, groups)));
        };
        // Each row's group, and one row of each group.
        let (mut labels, mut members) = (zeroed::<usize>(rows)?, Vec::new());
        for split in steps(range.clone(), SHARED_SPLITS).next().expect("a split is left") {
            let [training, held] = self.folds.weights(split, rows)?;
            let (mut known, mut firsts) = (BTreeMap::new(), Vec::new());
            let finer = collect((0..rows).map(|row| {
                *known
                    .entry((labels[row], training[row] as usize, held[row] as usize))
                    .or_insert_with(|| {
                        firsts.push(row);
                        firsts.len() - 1
                    })
            }))?;
            if split > range.start && firsts.len() > most.min(SHARED_SPLITS) {
                break;
            }
            (labels, members, range.end) = (finer, firsts, split + 1);
        }
        let groups = Summary::by_group(cx, pair, (members.len(), &|row| labels[row]), factored)?;
        let mut total = Array1::zeros(self.count + 1);
        for split in &splits[range.clone()] {
            let [training, held] = split.each_ref().map(|side| {
                let firsts = side.iter().filter(|&&row| members[labels[row]] == row);
                Summary::merged(cx, None, firsts.map(|&row| &groups[labels[row]]))
            });
            let Some(errors) = self.of_summaries(cx, [training?, held?])? else { return Ok(None) };
            pool(&mut total, &errors);
        }
        Ok(Some((total, groups)))
    }

    /// The root mean squared error with each count, and `refit(best count)` of all rows.
    pub fn run<R>(
        mut self,
        cx: &Ctx,
        refit: impl Fn(usize, &Table, &Table) -> Result<R>,
    ) -> Result<(Array1<f64>, R)> {
        let (Pair { x, y, .. }, quiet) = (self.pair, &cx.silent());
        let sizes = self.folds.sizes(x.shape().0)?;
        for (fold, &[training, held]) in sizes.iter().enumerate() {
            require!(
                training > 1 && held > 0,
                "fold {fold} of cv has too few rows: it trains on {training} and holds out {held}, \
                 where a fit needs 2 and an error needs 1"
            );
            self.count = self.count.min(training - 1).min(x.shape().1);
        }
        let (tall, mut factored) = (self.pair.is_tall(self.count * sizes.len()), false);
        let (mut total, mut groups, mut done) = (Array1::zeros(self.count + 1), Vec::new(), 0);
        while done < sizes.len() {
            let mut range = done..if tall { sizes.len() } else { done + 1 };
            groups.clear();
            if !tall {
                pool(&mut total, &self.of_rows(quiet, done)?);
            } else if let Some(found) = self.of_pass(quiet, &mut range, factored)? {
                pool(&mut total, &found.0);
                groups = found.1;
            } else if factored {
                // Factors resolve every error that is finite.
                return Err(crate::Error::Overflow);
            } else {
                (factored, range.end) = (true, done);
            }
            done = range.end;
        }
        total /=
            (sizes.iter().map(|size| size[1]).sum::<usize>() as f64 * y.shape().1 as f64).sqrt();
        if !total.iter().all(|error| error.is_finite()) {
            return Err(crate::Error::Overflow);
        }
        let best = (0..=self.count).min_by(|&a, &b| total[a].total_cmp(&total[b])).unwrap_or(0);
        let job: Job<R> = &|x, y| refit(best, x, y);
        let merged = Summary::merged(cx, None, &groups)?;
        let fit =
            match merged.map(|all| self.pair.on_summary(cx, all, self.scale, job)).transpose()? {
                Some(Some(fit)) => fit,
                _ => self.pair.solve(cx, self.scale, tall, job)?,
            };
        Ok((total, fit))
    }
}
