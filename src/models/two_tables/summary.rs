//! What one pass keeps of some rows of both tables. Summaries of different rows can be merged.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, Axis, concatenate, s};

use super::pair::Pair;
use super::table::{Form, standardized};
use crate::error::Result;
use crate::kernels::Scatter;
use crate::memory::{collect, copy};
use crate::moments::{Moments, Standardizer};
use crate::parallel::Ctx;
use crate::solvers::triangular_factor_of;
use crate::sources::{Detail, Joined, Picked, Side, Source, Storage, each_group_by, reweighted};

/// Workers reduce a remote table once for each of up to this many groups.
const REMOTE_GROUPS: usize = 64;

pub struct Summary {
    /// The moments have a scatter matrix, unless there is a `factor`.
    pub moments: Moments,
    /// A matrix whose cross products are the scatter matrix. It keeps the digits that squares lose.
    factor: Option<Array2<f64>>,
}

/// The moments of some columns, without a scatter matrix.
pub fn of_columns(moments: &Moments, columns: Range<usize>) -> Moments {
    let Moments { unit, mean, mean_low, squares, .. } = moments;
    let [unit, mean, mean_low, squares] =
        [unit, mean, mean_low, squares].map(|all| all[columns.clone()].to_vec());
    Moments { unit, mean, mean_low, squares, scatter: None, ..*moments }
}

impl Summary {
    fn of(cx: &Ctx, source: &dyn Source, factored: bool) -> Result<Self> {
        let moments = source.moments(cx, if factored { Detail::COLUMNS } else { Detail::FULL })?;
        let (centring, (rows, columns)) = (moments.standardizer(cx, |_| 1.0)?, source.shape());
        let factor = match factored {
            true if rows < columns => Some(standardized(cx, source, &centring)?),
            true => Some(source.operator(cx, &centring, Side::Columns)?.factor(cx, None)?),
            false => None,
        };
        Ok(Self { moments, factor })
    }

    pub fn of_pair(cx: &Ctx, pair: &Pair, factored: bool) -> Result<Self> {
        match pair.in_place.filter(|_| !factored) {
            Some(right) => {
                Ok(Self { moments: Joined { left: pair.x, right }.moments(cx)?, factor: None })
            }
            None => Self::of(cx, pair.joined, factored),
        }
    }

    /// The summary of each of `count` groups of rows, from one pass. An empty group has none.
    pub fn by_group(
        cx: &Ctx,
        pair: &Pair,
        (count, group_of): (usize, &dyn Fn(usize) -> usize),
        factored: bool,
    ) -> Result<Vec<Option<Self>>> {
        let (mut all, quiet) = (collect((0..count).map(|_| None))?, &cx.silent());
        let source = if pair.in_place.is_some() { pair.x } else { pair.joined };
        if source.storage() == Storage::Remote && count <= REMOTE_GROUPS {
            for (group, summary) in all.iter_mut().enumerate() {
                let weights =
                    collect((0..source.shape().0).map(|i| f64::from(group_of(i) == group)))?;
                let measure =
                    || reweighted(cx, source, &weights, |rows| Self::of(cx, rows, factored));
                *summary = weights.contains(&1.0).then(measure).transpose()?;
            }
            return Ok(all);
        }
        each_group_by(cx, source, group_of, |group, positions, rows| {
            let part = match pair.in_place {
                Some(table) => {
                    let y = Picked { table, rows: positions }.gathered::<f64>()?;
                    Pair::of(rows, y.view().into(), |part| Self::of_pair(quiet, &part, factored))?
                }
                None => Self::of(quiet, rows, factored)?,
            };
            all[group] = Some(part.after(quiet, all[group].take())?);
            Ok(())
        })?;
        Ok(all)
    }

    pub fn copy(&self) -> Result<Self> {
        let scatter = self.moments.scatter.as_ref().map(Scatter::copy).transpose()?;
        let factor = self.factor.as_ref().map(|factor| copy(factor.view())).transpose()?;
        Ok(Self { moments: Moments { scatter, ..self.moments.without_scatter() }, factor })
    }

    /// The summary of these rows and of any `earlier` ones.
    fn after(mut self, cx: &Ctx, earlier: Option<Self>) -> Result<Self> {
        let Some(mut other) = earlier else { return Ok(self) };
        let units = [&self, &other].map(|part| part.moments.unit.clone());
        let step = Array1::from(self.moments.step_to(&mut other.moments)?);
        if let (Some(ours), Some(theirs)) = (self.factor.take(), other.factor) {
            // Units only shrink, unless a column holds nothing but zeros.
            let ratios = |old: &[f64]| {
                Array1::from_iter(self.moments.unit.iter().zip(old).map(|(a, b)| (a / b).min(1.0)))
            };
            let (a, b) = (self.moments.weight, other.moments.weight);
            let between = (step * (a * b / (a + b)).sqrt()).insert_axis(Axis(0));
            let stack = concatenate![
                Axis(0),
                ours * ratios(&units[0]),
                theirs * ratios(&units[1]),
                between
            ];
            self.factor = Some(match stack.nrows() > 2 * stack.ncols() {
                true => triangular_factor_of(cx, stack.view().into())?,
                false => stack,
            });
        }
        Ok(Self { moments: self.moments.merge(cx, other.moments)?, factor: self.factor })
    }

    /// `start`, merged with copies of `parts`.
    pub fn merged<'a>(
        cx: &Ctx,
        start: Option<Self>,
        parts: impl IntoIterator<Item = &'a Option<Self>>,
    ) -> Result<Option<Self>> {
        let add = |total, part: &Self| Ok(Some(part.copy()?.after(cx, total)?));
        parts.into_iter().flatten().try_fold(start, add)
    }

    /// Runs `job` on the forms of the two tables about their own mean, in the units of the two
    /// standardizers. It also gets that mean, standardized.
    pub fn with_forms<R>(
        self,
        cx: &Ctx,
        by: [&Standardizer; 2],
        job: impl FnOnce([Form; 2], Array1<f64>) -> Result<R>,
    ) -> Result<R> {
        let Self { moments: Moments { unit, mean, mean_low, scatter, .. }, factor } = self;
        let columns = by.iter().flat_map(|by| (0..by.columns()).map(move |j| (by, j)));
        let terms = columns.enumerate().map(|(at, (by, j))| {
            let (ratio, factor) = (by.unit[j] / unit[at], by.inverse_scale[j]);
            let step = (mean[at] * ratio - by.mean[j]) + (mean_low[at] * ratio - by.mean_low[j]);
            if factor == 0.0 { (0.0, 0.0) } else { (ratio * factor, step * factor) }
        });
        let (gains, centre): (Vec<_>, Vec<_>) = terms.unzip();
        let ranges = [0..by[0].columns(), by[0].columns()..gains.len()];
        if let Some(factor) = factor {
            let factor = copy(factor.view())? * ArrayView1::from(&gains);
            return job(ranges.map(|own| Form::Held(factor.slice(s![.., own]))), centre.into());
        }
        let mut scatter = scatter.expect("a summary without a factor has a scatter matrix");
        scatter.scale(&gains);
        let (rounding, matrix) = (&scatter.rounding.clone(), scatter.into_matrix(cx)?);
        job(ranges.map(|own| Form::Cross { matrix: matrix.view(), rounding, own }), centre.into())
    }
}
