//! The conditional means of a row's missing values, under a [`LowRankGaussian`].
//!
//! With orthonormal axes `V`, variances `λ` along them and `σ²` outside, three systems give the means of
//! the missing entries `M` from the observed entries `O`. The smallest one is solved.
//!
//! - One equation for each missing value: `P_MM·z_M = −P_MO·z_O`, where `P = I − Vᵀ·diag(1 − σ²/λ)·V`
//!   is the precision matrix times `σ²`.
//! - One equation for each axis: `(V_O·V_Oᵀ + D)·u = V_O·z_O` and `z_M = V_Mᵀ·u`, where
//!   `D = diag(σ²/(λ − σ²))`.
//! - One equation for each observed value: `(I + V_Oᵀ·D⁻¹·V_O)·a = z_O`, and `u = D⁻¹·V_O·a`.

use ndarray::{Array1, Array2, ArrayView1};

use super::LowRankGaussian;
use crate::error::Result;
use crate::kernels::{MatrixView, axpy, dot, vectorized};
use crate::memory::{copy, select, zeroed};
use crate::parallel::Ctx;
use crate::real::{ByPrecision, Precision};
use crate::sources::Dense;
use crate::spectrum::{Count, svd};

/// The least pivot of a matrix that is a difference from the identity. Rounding in the axes is
/// magnified by its inverse.
const DIFFERENCE_PIVOT: ByPrecision = ByPrecision { single: 1e-3, double: 1e-6 };
/// The least pivot of a sum of outer products, as a fraction of its diagonal entry.
const SUM_PIVOT: f64 = 1e-10;
/// The least such pivot where the solution is multiplied by the matrix' factor again, which cancels.
const OBSERVED_PIVOT: f64 = 1e-6;
/// A singular value of the observed loadings under this fraction of the largest is rounding.
const UNSEEN: f64 = 1e-14;
/// The least fraction of an axis' variance that is taken to lie above the noise.
const LEAST_SIGNAL: f64 = 1e-30;

pub struct Conditional {
    /// `Vᵀ`, with a row for each column of the data.
    columns: Array2<f64>,
    /// `σ²/λ` for each axis, and the diagonal of `D`.
    noise_ratios: Vec<f64>,
    ridges: Vec<f64>,
    /// Whether the axes span all columns. Then `P = Vᵀ·diag(σ²/λ)·V`, in which nothing cancels.
    spanning: bool,
    least_pivot: f64,
}

/// Solves positive definite equations in place, from their lower triangle. Fails at a pivot that is not
/// above `least` of its diagonal entry.
#[inline(always)]
fn solve(matrix: &mut [f64], right: &mut [f64], least: impl Fn(f64) -> f64) -> bool {
    let order = right.len();
    for i in 0..order {
        let (done, row) = matrix[..(i + 1) * order].split_at_mut(i * order);
        for (j, other) in done.chunks_exact(order).enumerate() {
            row[j] = (row[j] - dot(&row[..j], &other[..j])) / other[j];
        }
        let pivot = row[i] - dot(&row[..i], &row[..i]);
        if pivot.is_nan() || pivot <= least(row[i]) {
            return false;
        }
        row[i] = pivot.sqrt();
        right[i] = (right[i] - dot(&row[..i], &right[..i])) / row[i];
    }
    for (i, row) in matrix.chunks_exact(order.max(1)).enumerate().rev() {
        right[i] /= row[i];
        let solved = right[i];
        axpy(&mut right[..i], -solved, row);
    }
    true
}

impl LowRankGaussian {
    /// The conditional means under this distribution, with its noise variance times `noise_factor`. A
    /// tiny factor gives least squares. The axes are known to `precision`, and the noise is positive.
    pub fn conditional(&self, noise_factor: f64, precision: Precision) -> Result<Conditional> {
        let ratio = |along: &f64| noise_factor * (self.least() / along).powi(2);
        let noise_ratios: Vec<_> = self.deviations.iter().map(ratio).collect();
        Ok(Conditional {
            columns: copy(self.axes.t())?,
            ridges: noise_ratios.iter().map(|r| r / (1.0 - r).max(LEAST_SIGNAL)).collect(),
            noise_ratios,
            spanning: self.others() == 0,
            least_pivot: DIFFERENCE_PIVOT.at(precision),
        })
    }
}

impl Conditional {
    /// About the most multiply-adds for one row.
    pub fn size(&self) -> usize {
        (self.columns.len() + self.columns.nrows()) * (self.columns.ncols() / 8 + 8)
    }

    #[inline(always)]
    fn column(&self, j: usize) -> &[f64] {
        self.columns.row(j).to_slice().expect("row-major")
    }

    /// Replaces the `missing` entries of a standardized row with their conditional means.
    pub fn fill(&self, cx: &Ctx, row: &mut [f64], missing: &[usize]) -> Result<()> {
        let mut absent = missing.iter().peekable();
        let observed: Vec<_> = (0..row.len()).filter(|j| absent.next_if_eq(&j).is_none()).collect();
        let mut scores = zeroed(self.ridges.len())?;
        vectorized(
            #[inline(always)]
            || {
                for &j in &observed {
                    axpy(&mut scores, row[j], self.column(j));
                }
                let mut found = None;
                if observed.len() < missing.len().min(scores.len()) {
                    found = self.by_observed(row, &observed)?;
                }
                if found.is_none()
                    && missing.len() <= scores.len()
                    && let Some(means) = self.by_missing(&scores, missing)?
                {
                    missing.iter().zip(means).for_each(|(&j, mean)| row[j] = mean);
                    return Ok(());
                }
                if missing.len() < observed.len() {
                    found = self.by_axes(&scores, missing, true)?;
                }
                if found.is_none() {
                    found = self.by_axes(&scores, &observed, false)?;
                }
                let found = found.map_or_else(|| self.by_svd(cx, row, &observed), Ok)?;
                for &j in missing {
                    row[j] = dot(self.column(j), &found);
                }
                Ok(())
            },
        )
    }

    /// `z_M` from `V_O·z_O`, unless its equations are ill-conditioned.
    #[inline(always)]
    fn by_missing(&self, scores: &[f64], missing: &[usize]) -> Result<Option<Vec<f64>>> {
        let (order, identity) = (missing.len(), f64::from(!self.spanning));
        let (mut matrix, mut means) = (zeroed(order * order)?, zeroed(order)?);
        let mut weighted = zeroed(scores.len())?;
        for (i, &j) in missing.iter().enumerate() {
            for ((to, v), ratio) in weighted.iter_mut().zip(self.column(j)).zip(&self.noise_ratios)
            {
                *to = v * (ratio - identity);
            }
            for (entry, &other) in matrix[i * order..].iter_mut().zip(&missing[..=i]) {
                *entry = dot(&weighted, self.column(other));
            }
            matrix[i * order + i] += identity;
            means[i] = -dot(&weighted, scores);
        }
        let least = |entry: f64| if self.spanning { SUM_PIVOT * entry } else { self.least_pivot };
        Ok(solve(&mut matrix, &mut means, least).then_some(means))
    }

    /// `u` from `z_O`, unless its equations are ill-conditioned.
    #[inline(always)]
    fn by_observed(&self, row: &[f64], observed: &[usize]) -> Result<Option<Vec<f64>>> {
        let (order, mut found) = (observed.len(), zeroed(self.ridges.len())?);
        let (mut matrix, mut entries) = (zeroed(order * order)?, zeroed(order)?);
        let weighted = select(self.columns.view(), observed)? / ArrayView1::from(&self.ridges);
        let weighted = |i: usize| weighted.row(i).to_slice().expect("row-major");
        for (i, &j) in observed.iter().enumerate() {
            for (entry, &other) in matrix[i * order..].iter_mut().zip(&observed[..=i]) {
                *entry = dot(weighted(i), self.column(other));
            }
            matrix[i * order + i] += 1.0;
            entries[i] = row[j];
        }
        let solved = solve(&mut matrix, &mut entries, |entry| OBSERVED_PIVOT * entry);
        for (i, &entry) in entries.iter().enumerate() {
            axpy(&mut found, entry, weighted(i));
        }
        Ok(solved.then_some(found))
    }

    /// `u` from `V_O·z_O`, unless its equations are ill-conditioned. `V_O·V_Oᵀ` is the sum over the
    /// `changed` columns, or with `subtract` the identity less that sum.
    #[inline(always)]
    fn by_axes(
        &self,
        scores: &[f64],
        changed: &[usize],
        subtract: bool,
    ) -> Result<Option<Vec<f64>>> {
        let (order, sign) = (scores.len(), if subtract { -1.0 } else { 1.0 });
        let (mut matrix, mut found) = (zeroed(order * order)?, scores.to_vec());
        for &j in changed {
            let column = self.column(j);
            for (i, line) in matrix.chunks_exact_mut(order.max(1)).enumerate() {
                // Whole groups of eight are quicker than the exact triangle.
                axpy(&mut line[..order.min(i / 8 * 8 + 8)], sign * column[i], column);
            }
        }
        for (i, ridge) in self.ridges.iter().enumerate() {
            matrix[i * order + i] += f64::from(subtract) + ridge;
        }
        let least = |entry: f64| if subtract { self.least_pivot } else { SUM_PIVOT * entry };
        Ok(solve(&mut matrix, &mut found, least).then_some(found))
    }

    /// `u` from the SVD of the observed loadings `V_Oᵀ·D^(−1/2)`, at any condition number.
    fn by_svd(&self, cx: &Ctx, row: &[f64], observed: &[usize]) -> Result<Vec<f64>> {
        let mut found = Array1::zeros(self.ridges.len());
        if observed.is_empty() {
            return Ok(found.to_vec());
        }
        let lengths = ArrayView1::from(&self.ridges).mapv(|ridge| ridge.sqrt().recip());
        let loadings = select(self.columns.view(), observed)? * &lengths;
        let parts = svd(&cx.serial(), &Dense::from(MatrixView::from(loadings.view())), Count::All)?;
        let entries = Array1::from_iter(observed.iter().map(|&j| row[j]));
        let (along, right) =
            (parts.left.into_array::<f64>()?.dot(&entries), parts.right.into_array::<f64>()?);
        for (i, &value) in parts.values.iter().enumerate() {
            if value > UNSEEN * parts.values[0] {
                found.scaled_add(along[i] / (value + value.recip()), &right.row(i));
            }
        }
        Ok((found * lengths).to_vec())
    }
}
