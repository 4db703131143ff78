//! From rows to scores, `t = factors ⊙ (M·standardize(x))`, and from scores to rows,
//! `x = standardize⁻¹(Mᵀ·(factors ⊙ t))`.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::{Standardizer, inverse_or_zero};
use crate::error::{Result, require};
use crate::kernels::{Floats, Kind, MatrixView, dot, times_vector_in_bands, vectorized};
use crate::memory::{tabulate, zeros};
use crate::parallel::Ctx;
use crate::real::{Precision, Real};
use crate::sources::{Blocks, Finish, Rows, all_finite, distances, map_blocks, map_dense, project};

/// Up to this many rows, reading the matrix once for each costs less than preparing a block.
const FEW_ROWS: usize = 2;
/// A factor in this range can be applied after a product, whose result then stays in range.
const MODERATE_FACTOR: std::ops::Range<f64> = 1e-10..1e10;
/// A vector whose squared length is within this range loses nothing in float32 products.
const MODERATE: std::ops::Range<f64> = 1e-30..1e30;

#[derive(Clone, Copy)]
pub struct LinearMap<'a> {
    /// Centres and scales the rows. For [`Self::backward`], the standardizer's `unit` must be 1.
    pub standardizer: &'a Standardizer,
    /// `M`, with a row per score.
    pub matrix: MatrixView<'a>,
    pub factors: Option<&'a [f64]>,
}

/// `finish(matrix·start(row))` for a few rows, on the arrays as they lie. `None` leaves the rows to
/// the blocked product, which takes any layout and range, and explains what is not finite.
fn few_rows<T: Real>(
    cx: &Ctx,
    entries: MatrixView,
    (matrix, lower): (MatrixView, bool),
    start: impl Fn(&mut [f64]),
    finish: impl Fn(&mut [f64]),
) -> Result<Option<Array2<T>>> {
    if entries.rows() > FEW_ROWS || !matches!(matrix.kind(), Kind::F32 | Kind::F64) {
        return Ok(None);
    }
    let mut out = zeros::<T>(entries.rows(), matrix.rows())?;
    let (mut row, mut result) = (vec![0.0; entries.columns()], vec![0.0; matrix.rows()]);
    for (i, out) in out.outer_iter_mut().enumerate() {
        entries.read_run(i, &mut row);
        result.fill(0.0);
        let length = vectorized(
            #[inline(always)]
            || {
                start(&mut row);
                dot(&row, &row)
            },
        );
        let done = match (matrix.precision(), T::PRECISION) {
            (Precision::Single, Precision::Single) if MODERATE.contains(&length) => {
                let mut narrow = vec![0.0; row.len()];
                vectorized(
                    #[inline(always)]
                    || narrow.iter_mut().zip(&row).for_each(|(to, &x)| *to = x as f32),
                );
                times_vector_in_bands(cx, (matrix, lower), &narrow, &mut result)?
            }
            (Precision::Single | Precision::Double, _) => {
                times_vector_in_bands(cx, (matrix, lower), &row, &mut result)?
            }
        };
        let out = out.into_slice().expect("row-major");
        vectorized(
            #[inline(always)]
            || {
                finish(&mut result);
                out.iter_mut().zip(&result).for_each(|(to, &value)| *to = T::of(value));
            },
        );
        if !(done && all_finite(out)) {
            return Ok(None);
        }
    }
    Ok(Some(out))
}

/// [`few_rows`] in the entries' precision.
fn few_floats(
    cx: &Ctx,
    entries: MatrixView,
    matrix: MatrixView,
    start: impl Fn(&mut [f64]),
    finish: impl Fn(&mut [f64]),
) -> Result<Option<Floats>> {
    Ok(match entries.precision() {
        Precision::Single => {
            few_rows(cx, entries, (matrix, false), start, finish)?.map(Floats::Single)
        }
        Precision::Double => {
            few_rows(cx, entries, (matrix, false), start, finish)?.map(Floats::Double)
        }
    })
}

fn are_moderate(factors: &[f64]) -> bool {
    let moderate = |size: f64| MODERATE_FACTOR.contains(&size);
    vectorized(
        #[inline(always)]
        || {
            factors
                .iter()
                .fold(true, |all, &factor| all & ((factor == 0.0) | moderate(factor.abs())))
        },
    )
}

impl<'a> LinearMap<'a> {
    pub fn new(standardizer: &'a Standardizer, matrix: MatrixView<'a>) -> Self {
        Self { standardizer, matrix, factors: None }
    }

    pub fn times(self, factors: &'a [f64]) -> Self {
        Self { factors: Some(factors), ..self }
    }

    fn check(&self, columns: usize) -> Result<()> {
        let (scores, own) = (self.matrix.rows(), self.matrix.columns());
        require!(columns == own, "X has {columns} columns, but the model has {own}");
        require!(
            self.standardizer.columns() == own && self.factors.is_none_or(|f| f.len() == scores),
            "the model's arrays do not fit each other"
        );
        Ok(())
    }

    #[inline(always)]
    fn weigh(&self, scores: &mut [f64]) {
        scores.iter_mut().zip(self.factors.unwrap_or(&[])).for_each(|(score, f)| *score *= f);
    }

    /// A float64 copy of `factors ⊙ M`.
    pub fn weighted_matrix(&self) -> Result<Array2<f64>> {
        let mut matrix = self.matrix.to_array()?;
        if let Some(factors) = self.factors {
            matrix *= &ArrayView1::from(factors).insert_axis(Axis(1));
        }
        Ok(matrix)
    }

    /// The scores of rows, in their precision.
    pub fn forward(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        self.check(rows.shape().1)?;
        let mut weighted: Option<Array2<f64>> = None;
        map_blocks(cx, rows, |block| {
            let standardize = |row: &mut [f64]| self.standardizer.apply_to_row(row);
            let entries = match block {
                Rows::Dense(entries) => entries,
                Rows::Sparse(sparse) => {
                    return sparse.project(cx, self.standardizer, self.matrix, self.factors, None);
                }
            };
            if let Some(scores) =
                few_floats(cx, entries, self.matrix, standardize, |t| self.weigh(t))?
            {
                return Ok(scores);
            }
            if self.factors.is_none_or(are_moderate) {
                let finish = Finish { gains: self.factors, offsets: None };
                return project(cx, entries, self.standardizer, self.matrix, finish);
            }
            let matrix = match &mut weighted {
                Some(matrix) => matrix,
                empty => empty.insert(self.weighted_matrix()?),
            };
            project(cx, entries, self.standardizer, matrix.view().into(), Finish::default())
        })
    }

    /// The rows that have these scores, in their precision.
    pub fn backward(&self, cx: &Ctx, scores: &dyn Blocks) -> Result<Floats> {
        let (given, count) = (scores.shape().1, self.matrix.rows());
        require!(given == count, "X has {given} columns, but the model has {count} components");
        self.check(self.matrix.columns())?;
        let Standardizer { mean, inverse_scale, .. } = self.standardizer;
        let restore = |row: &mut [f64]| {
            for (value, (mean, factor)) in row.iter_mut().zip(mean.iter().zip(inverse_scale)) {
                *value = if *factor != 0.0 { *value / factor + mean } else { *mean };
            }
        };
        map_dense(cx, scores, |entries| {
            if count == 0 {
                let rows = tabulate((entries.rows(), mean.len()), |(_, j)| mean[j])?;
                return Floats::from(rows).into_precision(entries.precision());
            }
            if let Some(rows) =
                few_floats(cx, entries, self.matrix.t(), |t| self.weigh(t), restore)?
            {
                return Ok(rows);
            }
            let scales = ArrayView1::from(inverse_scale).mapv(inverse_or_zero);
            let (mut weights, offsets) = (Standardizer::identity(count), Some(&mean[..]));
            let gains = scales.as_slice().filter(|scales| scales.iter().any(|&scale| scale != 1.0));
            if gains.is_none_or(are_moderate) && self.factors.is_none_or(are_moderate) {
                self.weigh(&mut weights.inverse_scale);
                return project(cx, entries, &weights, self.matrix.t(), Finish { gains, offsets });
            }
            let matrix = self.weighted_matrix()? * &scales;
            project(cx, entries, &weights, matrix.t().into(), Finish { gains: None, offsets })
        })
    }

    /// The squared length of each row's scores, in float64. A `lower` triangular matrix is quicker.
    pub fn squared_lengths(
        &self,
        cx: &Ctx,
        entries: MatrixView,
        lower: bool,
    ) -> Result<Array1<f64>> {
        self.check(entries.columns())?;
        let standardize = |row: &mut [f64]| self.standardizer.apply_to_row(row);
        if let Some(scores) =
            few_rows::<f64>(cx, entries, (self.matrix, lower), standardize, |t| self.weigh(t))?
        {
            let lengths = scores.map_axis(Axis(1), |row| row.dot(&row));
            if lengths.iter().all(|length| length.is_finite()) {
                return Ok(lengths);
            }
        }
        Ok(self.lengths(cx, entries, false)?.0)
    }

    /// For orthonormal `M`, also the squared distance of each standardized row from its span.
    pub fn lengths_and_residuals(
        &self,
        cx: &Ctx,
        entries: MatrixView,
    ) -> Result<(Array1<f64>, Array1<f64>)> {
        self.check(entries.columns())?;
        self.lengths(cx, entries, true)
    }

    fn lengths(
        &self,
        cx: &Ctx,
        entries: MatrixView,
        residuals: bool,
    ) -> Result<(Array1<f64>, Array1<f64>)> {
        let (copy, ones);
        let matrix = match self.matrix.view::<f64>() {
            Some(view) => view,
            None => {
                copy = self.matrix.to_array()?;
                copy.view()
            }
        };
        let factors = match self.factors {
            Some(factors) => factors,
            None => {
                ones = vec![1.0; matrix.nrows()];
                &ones
            }
        };
        let found = distances(cx, entries, self.standardizer, (matrix, factors), residuals)?;
        Ok((found.within, found.outside))
    }
}
