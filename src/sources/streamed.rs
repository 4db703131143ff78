//! Makes a [`Source`] of any [`Blocks`]: each pass reads the blocks in order, and adds up what the
//! dense or sparse kernels make of them.

use ndarray::{Array2, ArrayView2, Axis, concatenate, s};

use super::{
    Blocks, Detail, MissingValues, Operator, Rows, Side, Source, Storage, Visit, check_weights,
    each_dense, ensure_scatter, load,
};
use crate::error::{Result, require};
use crate::kernels::{
    Floats, Kind, MatrixView, Scatter, Update, product_into, worst_rounding_error,
};
use crate::memory::{trim, zeros};
use crate::moments::{Moments, Standardizer};
use crate::parallel::{Ctx, steps};
use crate::real::Precision;
use crate::solvers::{ErrorTracking, triangular_factor_of};

/// The most float64 entries of standardized rows that are held at once.
const PANEL_ENTRIES: usize = 1 << 21;
/// From this many columns, the scatter matrix of a block outweighs the block.
const MANY_COLUMNS: usize = 1500;

pub struct Streamed<'a> {
    pub blocks: &'a dyn Blocks,
    pub weights: Option<&'a [f64]>,
    pub missing_values: Option<&'a MissingValues>,
    pub storage: Storage,
}

impl<'a> From<&'a dyn Blocks> for Streamed<'a> {
    /// Blocks that are in memory.
    fn from(blocks: &'a dyn Blocks) -> Self {
        Self { blocks, weights: None, missing_values: None, storage: Storage::Dense }
    }
}

impl<'a> Streamed<'a> {
    /// With the weights and the costs of `source`.
    pub fn like(blocks: &'a dyn Blocks, source: &'a dyn Source) -> Self {
        Self { blocks, weights: source.weights(), missing_values: None, storage: source.storage() }
    }
}

impl Blocks for Streamed<'_> {
    fn shape(&self) -> (usize, usize) {
        self.blocks.shape()
    }

    fn precision(&self) -> Precision {
        self.blocks.precision()
    }

    fn kind(&self, column: usize) -> Kind {
        self.blocks.kind(column)
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        let Some(missing_values) = self.missing_values else {
            return self.blocks.each_block(cx, visit);
        };
        self.blocks
            .each_block(cx, &mut |first, rows| missing_values.each_block(cx, first, rows, visit))
    }
}

impl Streamed<'_> {
    /// Visits each block that has rows, with its first row and its weights.
    fn each_source(
        &self,
        cx: &Ctx,
        mut visit: impl FnMut(usize, Rows, Option<&[f64]>) -> Result<()>,
    ) -> Result<()> {
        self.blocks.each_block(cx, &mut |first, rows| {
            let weights = self.weights.map(|all| &all[first..first + rows.len()]);
            if rows.len() > 0 {
                visit(first, rows, weights).map_err(|error| error.in_block(first))?;
            }
            cx.check()
        })
    }
}

impl Source for Streamed<'_> {
    fn weights(&self) -> Option<&[f64]> {
        self.weights
    }

    fn storage(&self) -> Storage {
        self.storage
    }

    fn moments(&self, cx: &Ctx, detail: Detail) -> Result<Moments> {
        let ((rows, columns), quiet) = (self.shape(), &cx.silent());
        require!(rows > 0 && columns > 0, "the data has {rows} rows and {columns} columns");
        check_weights(self.weights, rows)?;
        if detail.full {
            ensure_scatter(columns)?;
        }
        // Float64 products of float32 entries need no error tracking.
        let ample = (detail.compute, self.precision()) == (Precision::Double, Precision::Single);
        let detail = Detail {
            tracking: if ample { ErrorTracking::Assume } else { detail.tracking },
            ..detail
        };
        let mut total: Option<Moments> = None;
        self.each_source(cx, |_, rows, weights| {
            if !super::any_counts(weights) {
                // The entries of a block without weight are still checked.
                return rows
                    .as_source(None, self.missing_values, |block| {
                        block.moments(quiet, Detail::COLUMNS)
                    })
                    .map(drop);
            }
            let part =
                rows.as_source(weights, self.missing_values, |block| block.moments(quiet, detail))?;
            total = Some(match total.take() {
                Some(total) => total.merge(quiet, part)?,
                None => part,
            });
            if detail.full && columns >= MANY_COLUMNS {
                trim();
            }
            Ok(())
        })?;
        Ok(total.expect("some row counts"))
    }

    fn operator<'a>(
        &'a self,
        _: &Ctx,
        standardizer: &'a Standardizer,
        side: Side,
    ) -> Result<Box<dyn Operator + 'a>> {
        let passes = StreamedOperator { table: self, standardizer };
        Ok(match side {
            Side::Columns => Box::new(passes),
            Side::Rows => Box::new(Transposed(passes)),
        })
    }
}

/// The standardized rows `Z`.
#[derive(Clone, Copy)]
struct StreamedOperator<'a> {
    table: &'a Streamed<'a>,
    standardizer: &'a Standardizer,
}

impl StreamedOperator<'_> {
    /// Visits each block's rows, and the block as an operator on `side`.
    fn each(
        &self,
        cx: &Ctx,
        side: Side,
        mut visit: impl FnMut(&Ctx, std::ops::Range<usize>, &dyn Operator) -> Result<()>,
    ) -> Result<()> {
        let quiet = &cx.silent();
        self.table.each_source(cx, |first, rows, weights| {
            rows.as_source(weights, self.table.missing_values, |block| {
                let operator = block.operator(quiet, self.standardizer, side)?;
                visit(quiet, first..first + rows.len(), &*operator)
            })
        })
    }

    /// Visits weighted float64 copies of a few rows at a time, with their first row.
    fn each_panel(
        &self,
        cx: &Ctx,
        mut visit: impl FnMut(usize, Array2<f64>) -> Result<()>,
    ) -> Result<()> {
        let height = (PANEL_ENTRIES / self.standardizer.columns()).max(1);
        each_dense(cx, self.table, |first, entries| {
            for part in steps(0..entries.rows(), height) {
                let (first, mut panel) =
                    (first + part.start, self.standardizer.rows(cx, entries.row_range(part))?);
                let weights = self.table.weights.map_or(&[][..], |all| &all[first..]);
                for (mut row, &weight) in panel.outer_iter_mut().zip(weights) {
                    // A row of weight 0 is absent, even if it overflowed.
                    row.mapv_inplace(
                        |value| if weight > 0.0 { value * weight.sqrt() } else { 0.0 },
                    );
                }
                visit(first, panel)?;
            }
            Ok(())
        })
    }

    /// `vectors·Zᵀ`, in float64.
    fn scores(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut scores = zeros(vectors.nrows(), self.table.shape().0)?;
        self.each_panel(cx, |first, panel| {
            let out = scores.slice_mut(s![.., first..first + panel.nrows()]);
            product_into(cx, out, Update::Replace, vectors, panel.t())
        })?;
        Ok(scores)
    }

    /// `vectors·Z`, in float64.
    fn sums(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut sums = zeros(vectors.nrows(), self.table.shape().1)?;
        self.each_panel(cx, |first, panel| {
            let part = vectors.slice(s![.., first..first + panel.nrows()]);
            product_into(cx, sums.view_mut(), Update::Add, part, panel.view())
        })?;
        Ok(sums)
    }
}

/// [`Operator::cross`] on the side of the columns, for a source whose blocks each have their own mean.
pub fn cross_of_moments(
    cx: &Ctx,
    source: &dyn Source,
    standardizer: &Standardizer,
    compute: Precision,
) -> Result<Scatter> {
    let moments =
        source.moments(cx, Detail { compute, tracking: ErrorTracking::Measure, ..Detail::FULL })?;
    let centred = standardizer.mean.iter().any(|&mean| mean != 0.0);
    let moments = if centred { moments } else { moments.uncentred() };
    let Standardizer { unit, inverse_scale, .. } = standardizer;
    let factor = |j: usize| inverse_scale[j] * (unit[j] / moments.unit[j]);
    let factors: Vec<_> = (0..unit.len()).map(factor).collect();
    let mut scatter = moments.scatter.expect("measured");
    scatter.scale(&factors);
    Ok(scatter)
}

impl Operator for StreamedOperator<'_> {
    fn cross(&self, cx: &Ctx, compute: Precision) -> Result<Scatter> {
        cross_of_moments(cx, self.table, self.standardizer, compute)
    }

    fn normal(
        &self,
        cx: &Ctx,
        compute: Precision,
        vectors: ArrayView2<f64>,
    ) -> Result<Array2<f64>> {
        let mut total = zeros::<f64>(vectors.nrows(), vectors.ncols())?;
        self.each(cx, Side::Columns, |cx, _, block| {
            total += &block.normal(cx, compute, vectors)?;
            Ok(())
        })?;
        Ok(total)
    }

    fn back_project(&self, cx: &Ctx, _: Precision, vectors: ArrayView2<f64>) -> Result<Floats> {
        Floats::from(self.scores(cx, vectors)?).into_precision(self.table.precision())
    }

    fn factor(&self, cx: &Ctx, vectors: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        let mut total = Array2::zeros((0, vectors.map_or(self.table.shape().1, |v| v.nrows())));
        self.each(cx, Side::Columns, |cx, _, block| {
            let both = concatenate![Axis(0), total, block.factor(cx, vectors)?];
            total = triangular_factor_of(cx, MatrixView::from(both.view()))?;
            Ok(())
        })?;
        Ok(total)
    }

    fn remainder(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        let mut total = 0.0;
        self.each(cx, Side::Columns, |cx, _, block| {
            total += block.remainder(cx, vectors)?;
            Ok(())
        })?;
        Ok(total)
    }
}

/// `Zᵀ`. Rows come whole, so most of its passes read them more than once.
struct Transposed<'a>(StreamedOperator<'a>);

impl Operator for Transposed<'_> {
    fn cross(&self, cx: &Ctx, _: Precision) -> Result<Scatter> {
        let rows = self.0.table.shape().0;
        let mut gram = zeros(rows, rows)?;
        self.0.each_panel(cx, |first, panel| {
            let scores = self.0.scores(cx, panel.view())?;
            gram.slice_mut(s![first..first + panel.nrows(), ..]).assign(&scores);
            Ok(())
        })?;
        Ok(Scatter::new(gram, worst_rounding_error(Precision::Double)))
    }

    fn normal(&self, cx: &Ctx, _: Precision, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.0.scores(cx, self.0.sums(cx, vectors)?.view())
    }

    fn back_project(&self, cx: &Ctx, _: Precision, vectors: ArrayView2<f64>) -> Result<Floats> {
        Floats::from(self.0.sums(cx, vectors)?).into_precision(self.0.table.precision())
    }

    fn factor(&self, cx: &Ctx, vectors: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        if let Some(vectors) = vectors {
            return triangular_factor_of(cx, self.0.sums(cx, vectors)?.t().into());
        }
        // The QR decomposition needs whole columns, so the table is loaded.
        let all = load(cx, self.0.table)?;
        Rows::Dense(all.entries()).as_source(self.0.table.weights, None, |all| {
            all.operator(cx, self.0.standardizer, Side::Rows)?.factor(cx, None)
        })
    }

    fn remainder(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        let (sums, mut total) = (self.0.sums(cx, vectors)?, 0.0);
        self.0.each_panel(cx, |first, mut panel| {
            let part = vectors.slice(s![.., first..first + panel.nrows()]);
            product_into(cx, panel.view_mut(), Update::Subtract, part.t(), sums.view())?;
            total += panel.fold(0.0, |sum, value| sum + value * value);
            Ok(())
        })?;
        Ok(total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::kernels::testing::{assert_close, uniform};
    use crate::sources::{Dense, Stack};

    /// Uneven blocks, one of them empty.
    fn cut(table: &Array2<f64>) -> Stack<'_> {
        Stack(
            [0..7, 7..7, 7..8, 8..table.nrows()]
                .map(|rows| MatrixView::from(table.view()).row_range(rows))
                .into(),
        )
    }

    #[test]
    fn every_pass_gives_that_of_the_whole_table() {
        let (cx, table) = (&Ctx::default(), uniform::<f64>((30, 12), 0) + 5.0);
        let weights: Vec<_> = (0..30).map(|row| f64::from(row / 8)).collect();
        let (blocks, weights) = (cut(&table), Some(&weights[..]));
        let both: [&dyn Source; 2] = [
            &Streamed { weights, ..Streamed::from(&blocks as &dyn Blocks) },
            &Dense { entries: table.view().into(), weights, missing_values: None },
        ];
        let standardizer =
            both[1].moments(cx, Detail::COLUMNS).unwrap().unit_standardizer(cx).unwrap();
        for (side, order) in [(Side::Columns, 12), (Side::Rows, 30)] {
            let vectors = crate::kernels::testing::orthonormal_rows(3, order);
            let (vectors, double) = (vectors.view(), Precision::Double);
            let [ours, whole] = both.map(|source| {
                let passes = source.operator(cx, &standardizer, side).unwrap();
                let square = |factor: Array2<f64>| factor.t().dot(&factor);
                [
                    passes.cross(cx, double).unwrap().into_matrix(cx).unwrap(),
                    passes.normal(cx, double, vectors).unwrap(),
                    passes.back_project(cx, double, vectors).unwrap().into_array().unwrap(),
                    square(passes.factor(cx, None).unwrap()),
                    square(passes.factor(cx, Some(vectors)).unwrap()),
                    Array2::from_elem((1, 1), passes.remainder(cx, vectors).unwrap()),
                ]
            });
            ours.iter().zip(&whole).for_each(|(ours, whole)| assert_close(ours, whole, 1e-12));
        }
    }

    #[test]
    fn a_bad_entry_has_its_row_in_the_whole_table() {
        let mut table = uniform::<f64>((30, 4), 0);
        table[[19, 2]] = f64::INFINITY;
        let found =
            Streamed::from(&cut(&table) as &dyn Blocks).moments(&Ctx::default(), Detail::FULL);
        assert!(matches!(found, Err(Error::NonFinite { row: 19, column: 2, .. })));
    }
}
