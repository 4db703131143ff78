//! The count, mean and scatter of consecutive rows, which can be merged and are never subtracted.

use ndarray::{ArrayView2, Axis, aview1};

use super::results::BatchRequest;
use crate::error::Result;
use crate::kernels::{MatrixView, Scatter, cross_of, vectorized, worst_rounding_error};
use crate::memory::{copy, zeroed};
use crate::models::incremental::decompose;
use crate::models::pca::Pca;
use crate::moments::Moments;
use crate::parallel::Ctx;
use crate::real::{Precision, largest, two_sum, unit_for};
use crate::spectrum::RESOLVED;

/// Sums of squares outside this range need per-column units, which only a single fit has.
pub const ORDINARY: (f64, f64) = (1e-200, 1e200);
/// The first discarded eigenvalue decides how well the noise variance is known. A scatter matrix
/// resolves that eigenvalue down to this fraction of the largest.
pub const NOISE_RESOLVED: f64 = 1e-7;
/// From this many rows and columns on, rows join a scatter matrix by a matrix product.
const BLOCKED: usize = 24;

/// The rows that are added one after another before merging takes over, which limits the growth of
/// rounding errors.
pub fn leaf_rows(columns: usize) -> usize {
    (4 * columns).max(64)
}

/// How the sums of products are held.
#[derive(Clone, Copy, PartialEq)]
pub enum WindowForm {
    /// The scatter matrix itself, which is the cheaper to update.
    Scatter,
    /// The triangular `R` whose `RᵀR` is the scatter matrix. Nothing is squared, so `R` resolves
    /// every variance that the rows do, at any scale.
    Factor,
}

#[derive(Clone)]
pub struct Running {
    pub form: WindowForm,
    pub rows: f64,
    /// False once a row has held NaN or infinity. The other fields then mean nothing.
    pub finite: bool,
    /// The mean is `pivot + offset`.
    pivot: Vec<f64>,
    offset: Vec<f64>,
    /// Square and row-major, in the given form.
    pub matrix: Vec<f64>,
    /// Working space for one row.
    step: Vec<f64>,
}

impl Running {
    pub fn new(columns: usize, form: WindowForm) -> Result<Self> {
        let ([pivot, offset, step], matrix) =
            ([(); 3].map(|()| vec![0.0; columns]), zeroed(columns * columns)?);
        Ok(Self { form, rows: 0.0, finite: true, pivot, offset, matrix, step })
    }

    pub fn clear(&mut self) {
        (self.rows, self.finite) = (0.0, true);
        self.offset.fill(0.0);
        self.matrix.fill(0.0);
    }

    pub fn assign(&mut self, other: &Self) {
        (self.rows, self.finite) = (other.rows, other.finite);
        self.pivot.copy_from_slice(&other.pivot);
        self.offset.copy_from_slice(&other.offset);
        self.matrix.copy_from_slice(&other.matrix);
    }

    /// Folds the row `step` into the factor by Givens rotations.
    #[inline(always)]
    fn rotate_in(&mut self) {
        for (j, line) in self.matrix.chunks_exact_mut(self.step.len()).enumerate() {
            if self.step[j] == 0.0 {
                continue;
            }
            let unit = unit_for(line[j].abs().max(self.step[j].abs()), Precision::Double);
            let (a, b) = (line[j] * unit, self.step[j] * unit);
            let length = (a * a + b * b).sqrt();
            let (cosine, sine) = (a / length, b / length);
            for (x, y) in line[j..].iter_mut().zip(&mut self.step[j..]) {
                (*x, *y) = (cosine * *x + sine * *y, cosine * *y - sine * *x);
            }
        }
    }

    /// Takes in `rows` rows whose mean lies `step` from this mean, without their own scatter.
    #[inline(always)]
    fn join(&mut self, rows: f64) {
        let fraction = rows / (self.rows + rows);
        let weight = self.rows * fraction;
        self.offset.iter_mut().zip(&self.step).for_each(|(sum, step)| *sum += step * fraction);
        self.rows += rows;
        if self.form == WindowForm::Factor {
            self.step.iter_mut().for_each(|step| *step *= weight.sqrt());
            return self.rotate_in();
        }
        for (line, &step) in self.matrix.chunks_exact_mut(self.step.len()).zip(&self.step) {
            let factor = step * weight;
            line.iter_mut().zip(&self.step).for_each(|(sum, other)| *sum += factor * other);
        }
    }

    /// Takes in the rows of `other`, which has the same form.
    pub fn merge(&mut self, other: &Self) {
        if self.rows == 0.0 {
            return self.assign(other);
        }
        self.finite &= other.finite;
        if other.rows == 0.0 {
            return;
        }
        vectorized(
            #[inline(always)]
            || {
                for (j, step) in self.step.iter_mut().enumerate() {
                    *step = (other.pivot[j] - self.pivot[j]) + (other.offset[j] - self.offset[j]);
                }
                self.join(other.rows);
                if self.form == WindowForm::Scatter {
                    self.matrix.iter_mut().zip(&other.matrix).for_each(|(sum, more)| *sum += more);
                    return;
                }
                for line in other.matrix.chunks_exact(self.pivot.len()) {
                    self.step.copy_from_slice(line);
                    self.rotate_in();
                }
                // A pivot that is an outlier would otherwise round every later step.
                for (pivot, offset) in self.pivot.iter_mut().zip(&mut self.offset) {
                    (*pivot, *offset) = two_sum(*pivot, *offset);
                }
            },
        );
    }

    pub fn add(&mut self, cx: &Ctx, entries: MatrixView) -> Result<()> {
        let (rows, columns) = (entries.rows(), entries.columns());
        match self.form {
            WindowForm::Scatter if rows.min(columns) >= BLOCKED => self.add_block(cx, entries)?,
            WindowForm::Factor if rows > leaf_rows(columns) => {
                for half in [0..rows / 2, rows / 2..rows] {
                    let mut part = Self::new(columns, self.form)?;
                    part.add(cx, entries.row_range(half))?;
                    self.merge(&part);
                }
                cx.check()?;
            }
            _ => self.add_rows(entries),
        }
        // An entry that is not finite always shows in the mean.
        if self.finite && !self.offset.iter().all(|offset| offset.is_finite()) {
            self.finite = entries.find(|entry| !entry.is_finite()).is_none();
        }
        Ok(())
    }

    fn add_block(&mut self, cx: &Ctx, entries: MatrixView) -> Result<()> {
        let (mut rows, pivot) = (entries.to_array()?, entries.row_copy(0)?);
        rows -= &aview1(&pivot);
        let offset = rows.mean_axis(Axis(0)).expect("there are rows");
        rows -= &offset;
        self.merge(&Self {
            form: WindowForm::Scatter,
            rows: entries.rows() as f64,
            finite: true,
            pivot,
            offset: offset.to_vec(),
            matrix: cross_of::<f64>(cx, rows.view().into())?.into_raw_vec_and_offset().0,
            step: Vec::new(),
        });
        Ok(())
    }

    fn add_rows(&mut self, entries: MatrixView) {
        vectorized(
            #[inline(always)]
            || {
                for row in 0..entries.rows() {
                    entries.read_row(row, &mut self.step, 1);
                    if self.rows == 0.0 {
                        self.pivot.copy_from_slice(&self.step);
                    }
                    for (j, step) in self.step.iter_mut().enumerate() {
                        *step = (*step - self.pivot[j]) - self.offset[j];
                    }
                    self.join(1.0);
                }
            },
        );
    }

    /// The two terms of column `j`'s mean.
    #[inline(always)]
    pub fn mean(&self, j: usize) -> (f64, f64) {
        two_sum(self.pivot[j], self.offset[j])
    }

    fn moments(&self, unit: Vec<f64>, squares: Vec<f64>, scatter: Option<Scatter>) -> Moments {
        let term = |(j, unit): (usize, &f64)| (self.mean(j).0 * unit, self.mean(j).1 * unit);
        let (mean, mean_low) = unit.iter().enumerate().map(term).unzip();
        let (weight, rows, pair_weight) = (self.rows, self.rows as usize, self.rows - 1.0);
        Moments { weight, pair_weight, rows, unit, mean, mean_low, squares, scatter }
    }

    /// The PCA of the rows, or `None` if this form cannot give it accurately.
    pub fn pca(
        &self,
        cx: &Ctx,
        request: BatchRequest,
        precision: Precision,
    ) -> Result<Option<Pca<'static>>> {
        let (columns, options) = (self.pivot.len(), request.of_one(request.count));
        let matrix = ArrayView2::from_shape((columns, columns), &self.matrix).expect("square");
        if !self.finite || !self.matrix.iter().chain(&self.offset).all(|x| x.is_finite()) {
            return Ok(None);
        }
        if self.form == WindowForm::Factor {
            let measure = |j: usize| {
                let size = largest(matrix.column(j)).max(self.mean(j).0.abs());
                let unit = if size > 0.0 { unit_for(size, Precision::Double) } else { 1.0 };
                (unit, matrix.column(j).fold(0.0, |sum, x| sum + (x * unit).powi(2)))
            };
            let (unit, squares) = (0..columns).map(measure).unzip();
            let moments = self.moments(unit, squares, None);
            let pca = decompose(cx, moments, Some(matrix.into()), (&options, precision), None)?;
            return Ok(pca.converged.then_some(pca));
        }
        let (squares, ordinary) = (matrix.diag().to_vec(), ORDINARY.0..ORDINARY.1);
        let each = !request.scale || squares.iter().all(|sum| ordinary.contains(sum));
        if !each || !ordinary.contains(&squares.iter().sum()) {
            return Ok(None);
        }
        let scatter = Scatter::new(copy(matrix)?, worst_rounding_error(Precision::Double));
        let moments = self.moments(vec![1.0; columns], squares, Some(scatter));
        let pca = decompose(cx, moments, None, (&options, precision), None)?;
        let (along, noise) = (&pca.deviations.along, pca.deviations.noise);
        let resolved = along.iter().all(|value| (value / along[0]).powi(2) >= RESOLVED)
            && (along.len() == columns || (noise / along[0]).powi(2) >= NOISE_RESOLVED);
        Ok((resolved || precision == Precision::Single).then_some(pca))
    }
}
