//! The rows of a table by fold or group, and the moments of each group from one pass.
//!
//! The moments of all groups but one are merged from the others. Subtracting a group from the total
//! would cancel wherever that group holds most of a column's variance.

use std::ops::Range;

use super::{Blocks, Detail, Picked, Rows, Source, Streamed, Visit, any_counts, check_weights};
use crate::error::{Result, require};
use crate::kernels::{Kind, Scatter, with_precision};
use crate::memory::{collect, ensure};
use crate::moments::Moments;
use crate::parallel::{Ctx, steps};
use crate::real::Precision;

/// The most entries that are gathered at once from rows that are not consecutive.
const GATHERED_ENTRIES: usize = 1 << 20;
/// The most dense rows that are sorted by group at once, so that memory does not grow with the rows.
const SORTED_ROWS: usize = 1 << 16;

/// Some rows of a table, whose columns keep the types that they have in the table.
struct GroupRows<'a> {
    rows: Rows<'a>,
    table: &'a dyn Blocks,
}

impl Blocks for GroupRows<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.table.shape().1)
    }

    fn precision(&self) -> Precision {
        self.table.precision()
    }

    fn kind(&self, column: usize) -> Kind {
        self.table.kind(column)
    }

    fn each_block(&self, _: &Ctx, visit: Visit) -> Result<()> {
        visit(0, self.rows)
    }
}

/// Runs `job` on the rows of a block at some rising positions. Consecutive rows are not copied.
fn with_rows(
    cx: &Ctx,
    block: Rows,
    positions: &[usize],
    job: &mut dyn FnMut(Rows) -> Result<()>,
) -> Result<()> {
    match (block, consecutive(positions)) {
        (Rows::Sparse(sparse), _) => {
            sparse.with_rows(cx, positions, |rows| job(Rows::Sparse(rows)))
        }
        (Rows::Dense(table), Some(range)) => job(Rows::Dense(table.row_range(range))),
        (Rows::Dense(table), None) => with_precision!(table.precision(), T => {
            job(Rows::Dense(Picked { table, rows: positions }.gathered::<T>()?.view().into()))
        }),
    }
}

/// The range that some rising positions fill, if they fill one.
pub(super) fn consecutive(positions: &[usize]) -> Option<Range<usize>> {
    let range = *positions.first()?..positions.last()? + 1;
    (range.len() == positions.len()).then_some(range)
}

/// Reads `source` once, and calls `visit(group, positions, rows)` on parts of it that each lie in
/// one group. `groups` holds each row's group, and `positions` are the part's rows in the table.
/// A part has no weights, and an entry that `visit` refuses is named by its row in the table.
pub fn each_group(
    cx: &Ctx,
    source: &dyn Blocks,
    groups: &[usize],
    visit: impl FnMut(usize, &[usize], &dyn Source) -> Result<()>,
) -> Result<()> {
    let rows = source.shape().0;
    require!(groups.len() == rows, "there are {} group labels for {rows} rows", groups.len());
    each_group_by(cx, source, |row| groups[row], visit)
}

/// [`each_group`] for a function that gives each row's group.
pub fn each_group_by(
    cx: &Ctx,
    source: &dyn Blocks,
    group_of: impl Fn(usize) -> usize,
    mut visit: impl FnMut(usize, &[usize], &dyn Source) -> Result<()>,
) -> Result<()> {
    let columns = source.shape().1;
    let mut in_block = |first: usize, block: Rows| {
        let mut order = collect(0..block.len())?;
        order.sort_unstable_by_key(|&row| (group_of(first + row), row));
        for group in order.chunk_by(|&a, &b| group_of(first + a) == group_of(first + b)) {
            let height = match (block, consecutive(group)) {
                (Rows::Dense(_), None) => (GATHERED_ENTRIES / columns.max(1)).max(columns),
                _ => group.len(),
            };
            for within in group.chunks(height) {
                let positions = collect(within.iter().map(|row| first + row))?;
                with_rows(cx, block, within, &mut |rows| {
                    let part = GroupRows { rows, table: source };
                    visit(group_of(positions[0]), &positions, &Streamed::from(&part as &dyn Blocks))
                        .map_err(|error| error.moved(|row| positions[row]))
                })?;
                cx.check()?;
            }
        }
        Ok(())
    };
    source.each_block(cx, &mut |first, block| match block {
        Rows::Dense(table) => steps(0..table.rows(), SORTED_ROWS)
            .try_for_each(|part| in_block(first + part.start, Rows::Dense(table.row_range(part)))),
        Rows::Sparse(_) => in_block(first, block),
    })
}

fn merged(cx: &Ctx, a: Option<Moments>, b: Option<Moments>) -> Result<Option<Moments>> {
    Ok(match (a, b) {
        (Some(a), Some(b)) => Some(a.merge(cx, b)?),
        (a, b) => a.or(b),
    })
}

/// The weighted moments of each group of rows. A group with no weight has none.
pub struct GroupMoments(pub Vec<Option<Moments>>);

impl GroupMoments {
    /// Measures `source` in one pass. `groups` holds each row's group, counted from 0.
    pub fn measure(
        cx: &Ctx,
        source: &dyn Source,
        groups: &[usize],
        detail: Detail,
    ) -> Result<Self> {
        let ((rows, columns), quiet) = (source.shape(), &cx.silent());
        check_weights(source.weights(), rows)?;
        let count = groups.iter().max().map_or(0, |last| last + 1);
        let each = columns as f64 * if detail.full { columns as f64 + 4.0 } else { 4.0 };
        ensure(8.0 * (count as f64 + 4.0) * each, "use fewer folds or fewer columns")?;
        let mut all = collect((0..count).map(|_| None))?;
        each_group(cx, source, groups, |group, positions, part| {
            let picked = |all: &[f64]| collect(positions.iter().map(|&row| all[row]));
            let weights = source.weights().map(picked).transpose()?;
            if !any_counts(weights.as_deref()) {
                // The entries of rows without weight are still checked.
                return part.moments(quiet, Detail::COLUMNS).map(drop);
            }
            let weighted = Streamed { weights: weights.as_deref(), ..Streamed::like(part, part) };
            all[group] = merged(quiet, all[group].take(), Some(weighted.moments(quiet, detail)?))?;
            Ok(())
        })?;
        Ok(Self(all))
    }

    /// A copy of `start`, merged with the moments of `groups`.
    fn joined(
        &self,
        cx: &Ctx,
        start: &Option<Moments>,
        groups: Range<usize>,
    ) -> Result<Option<Moments>> {
        let mut parts = start.iter().chain(self.0[groups].iter().flatten());
        parts.try_fold(None, |total, part| {
            let scatter = part.scatter.as_ref().map(Scatter::copy).transpose()?;
            merged(cx, total, Some(Moments { scatter, ..part.without_scatter() }))
        })
    }

    /// The moments of all groups together.
    pub fn total(&self, cx: &Ctx) -> Result<Option<Moments>> {
        self.joined(cx, &None, 0..self.0.len())
    }

    /// Calls `visit(group, moments of all other groups)` for each group in turn. Halving the groups
    /// takes about `g·log₂ g` merges for `g` groups.
    pub fn each_complement(
        &self,
        cx: &Ctx,
        mut visit: impl FnMut(usize, Option<Moments>) -> Result<()>,
    ) -> Result<()> {
        let mut pending = Vec::from_iter((!self.0.is_empty()).then_some((0..self.0.len(), None)));
        while let Some((groups, outside)) = pending.pop() {
            if groups.len() == 1 {
                visit(groups.start, outside)?;
                continue;
            }
            let middle = groups.start + groups.len() / 2;
            let (early, late) = (groups.start..middle, middle..groups.end);
            pending.push((late.clone(), self.joined(cx, &outside, early.clone())?));
            pending.push((early, self.joined(cx, &outside, late)?));
            cx.check()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::MatrixView;
    use crate::kernels::testing::{assert_close, uniform};
    use crate::sources::Dense;

    #[test]
    fn a_complement_has_the_moments_of_the_other_rows_beside_a_huge_entry() {
        let (cx, mut table) = (&Ctx::default(), uniform::<f64>((40, 3), 0));
        table[[2, 1]] = 1e12;
        let whole = Dense::from(MatrixView::from(table.view()));
        for group_of in [|row: usize| row / 8, |row: usize| row % 5] {
            let groups: Vec<_> = (0..40).map(group_of).collect();
            let found = GroupMoments::measure(cx, &whole, &groups, Detail::FULL).unwrap();
            let mut visited = Vec::new();
            let check = |group: usize, moments: Option<Moments>| {
                let weights: Vec<_> = groups.iter().map(|&g| f64::from(g != group)).collect();
                let others = Dense { weights: Some(&weights), ..whole }.moments(cx, Detail::FULL);
                let [ours, expected] = [moments.unwrap(), others?]
                    .map(|mut moments| moments.take_correlation(cx).unwrap());
                assert_close(&ours, &expected, 1e-12);
                visited.push(group);
                Ok(())
            };
            found.each_complement(cx, check).unwrap();
            assert_eq!(visited, [0, 1, 2, 3, 4]);
        }
    }
}
