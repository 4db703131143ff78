//! The multivariate Gaussian, held as column deviations and a triangular root `R` of the
//! correlation matrix `RᵀR`. Everything is done on the root, which has half the condition number's
//! digits to lose, and no step sees the columns' units.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::eigen::read_symmetric;
use crate::error::{Error, Result, require};
use crate::linalg::{Cells, eigh, invert_upper, make_diagonal_positive, triangular_factor_of};
use crate::memory::{ensure, zeros};
use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::{Dense, Detail, Source, distances};
use crate::spectrum::{Count, Prepared, Request, Spectrum};

/// How far to move the correlations toward zero.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Shrinkage {
    /// Not at all.
    #[default]
    None,
    /// By this share, from 0 to 1.
    Fixed(f64),
    /// By the share that Ledoit and Wolf's formula gives for the standardised columns.
    LedoitWolf,
}

#[derive(Debug, Clone)]
pub struct Gaussian {
    /// The mean is the sum of the two terms.
    pub mean: [Vec<f64>; 2],
    pub scale: Vec<f64>,
    pub root: Array2<f64>,
    /// `R⁻¹`.
    pub inverse: Array2<f64>,
    pub shrinkage: f64,
}

/// Names the columns that take part in any of the null axes.
fn singular<'a>(null_axes: impl Iterator<Item = ArrayView1<'a, f64>>, columns: usize) -> Error {
    let shares = null_axes.fold(Array1::<f64>::zeros(columns), |sum, axis| sum + &axis * &axis);
    Error::Singular { columns: (0..columns).filter(|&j| shares[j] > 1e-8).collect() }
}

impl Gaussian {
    pub fn fit(cx: &Ctx, data: Dense, ddof: f64, shrinkage: Shrinkage) -> Result<Self> {
        let (rows, columns) = data.shape();
        let request = Request { scale: true, ddof, ..Request::centred(Count::All) };
        if matches!(shrinkage, Shrinkage::None | Shrinkage::Fixed(0.0)) {
            if rows <= columns {
                data.moments(cx, Detail::COLUMNS)?.divisor(ddof.max(1.0))?;
                return Err(Error::Singular { columns: (0..columns).collect() });
            }
            return Self::of_spectrum(cx, Spectrum::of(cx, &data, &request)?);
        }
        ensure(
            48.0 * (columns as f64).powi(2),
            "PPCA models many columns without a full covariance",
        )?;
        let (prepared, cross) =
            Prepared::new(data.moments(cx, Detail::FULL)?, &request, data.precision())?;
        let mut correlation = cross.expect("measured").into_matrix(cx)?;
        let share = match shrinkage {
            Shrinkage::Fixed(share) => share,
            _ => ledoit_wolf(cx, data.cells, &prepared.standardizer, correlation.view())?,
        };
        require!((0.0..=1.0).contains(&share), "shrinkage must be between 0 and 1, not {share}");
        correlation *= 1.0 - share;
        correlation.diag_mut().mapv_inplace(|value| value + share);
        let fitted = Self::of_correlation(
            cx,
            prepared.moments.mean_terms(),
            prepared.scales(),
            correlation,
            Precision::Double,
        )?;
        Ok(Self { shrinkage: share, ..fitted })
    }

    fn of_spectrum(cx: &Ctx, spectrum: Spectrum) -> Result<Self> {
        let (data, axes) = (&spectrum.data, spectrum.axes.into_array::<f64>()?);
        if spectrum.null.contains(&true) {
            let null = axes.outer_iter().zip(&spectrum.null).filter(|(_, null)| **null);
            return Err(singular(null.map(|(axis, _)| axis), axes.ncols()));
        }
        let roots = Array1::from(spectrum.values).mapv(f64::sqrt).insert_axis(Axis(1));
        Self::of_root(cx, data.moments.mean_terms(), data.scales(), (axes * roots).view())
    }

    pub fn from_parameters(cx: &Ctx, mean: Vec<f64>, covariance: Cells) -> Result<Self> {
        let order = mean.len();
        require!(
            covariance.rows() == order,
            "the covariance must be {order} by {order}, like the mean"
        );
        let (matrix, unit) = read_symmetric(cx, covariance)?;
        let mut matrix = matrix.to_full::<f64>(cx, 1.0)?;
        require!(matrix.diag().iter().all(|&v| v >= 0.0), "the covariance has a negative variance");
        let roots =
            matrix.diag().mapv(|variance| if variance > 0.0 { variance.sqrt() } else { 1.0 });
        matrix.indexed_iter_mut().for_each(|((i, j), value)| *value /= roots[i] * roots[j]);
        let scale = (roots / unit.sqrt()).to_vec();
        Self::of_correlation(cx, [mean, vec![0.0; order]], scale, matrix, covariance.precision())
    }

    fn of_correlation(
        cx: &Ctx,
        mean: [Vec<f64>; 2],
        scale: Vec<f64>,
        matrix: Array2<f64>,
        known: Precision,
    ) -> Result<Self> {
        let (order, pairs) = (scale.len(), eigh(cx, matrix, &|all| all.len())?);
        let (top, least) = (pairs.values[0], pairs.values[order - 1]);
        require!(least >= -known.pick(1e-5, 1e-7) * top, "the covariance is not positive definite");
        let noise = known.pick(4.0, 16.0) * known.epsilon() * top;
        let rank = pairs.values.partition_point(|&value| value > noise);
        if rank < order {
            return Err(singular(pairs.vectors.outer_iter().skip(rank), order));
        }
        let roots = Array1::from(pairs.values).mapv(f64::sqrt).insert_axis(Axis(1));
        Self::of_root(cx, mean, scale, (pairs.vectors * roots).view())
    }

    /// From any `root` with `rootᵀ·root` the covariance of the columns over `scale`.
    fn of_root(
        cx: &Ctx,
        mean: [Vec<f64>; 2],
        scale: Vec<f64>,
        root: ArrayView2<f64>,
    ) -> Result<Self> {
        let mut root = triangular_factor_of(cx, root.into())?;
        make_diagonal_positive(root.view_mut());
        Ok(Self { mean, scale, inverse: invert_upper(cx, &root)?, root, shrinkage: 0.0 })
    }

    /// The distribution of some columns, in the order given.
    pub fn marginal(&self, cx: &Ctx, columns: &[usize]) -> Result<Self> {
        let mut seen = vec![false; self.scale.len()];
        require!(!columns.is_empty(), "at least one column must remain");
        for &j in columns {
            require!(j < seen.len(), "index {j} is out of range for {} columns", seen.len());
            require!(!std::mem::replace(&mut seen[j], true), "index {j} is repeated");
        }
        let pick = |all: &Vec<f64>| columns.iter().map(|&j| all[j]).collect();
        let mut root = zeros(self.root.nrows(), columns.len())?;
        for (to, from) in root.outer_iter_mut().zip(self.root.outer_iter()) {
            to.into_iter().zip(columns).for_each(|(to, &j)| *to = from[j]);
            cx.check()?;
        }
        Self::of_root(cx, self.mean.each_ref().map(pick), pick(&self.scale), root.view())
    }

    /// The distribution of the other columns, given the values of some.
    pub fn condition(&self, cx: &Ctx, columns: &[usize], values: &[f64]) -> Result<Self> {
        let (given, order) = (columns.len(), self.scale.len());
        require!(values.len() == given, "{} values were given for {given} indices", values.len());
        let others = (0..order).filter(|j| !columns.contains(j));
        let joint =
            self.marginal(cx, &columns.iter().copied().chain(others).collect::<Vec<_>>())?;
        require!(given < order, "at least one column must remain");
        let standardizer = joint.standardizer();
        let standard =
            Array1::from_iter(values.iter().enumerate().map(|(j, &x)| standardizer.apply(j, x)));
        let white = standard.dot(&joint.inverse.slice(s![..given, ..given]));
        let shift = white.dot(&joint.root.slice(s![..given, given..]));
        let moved = |j: usize| {
            crate::real::two_sum(
                joint.mean[0][j],
                joint.mean[1][j] + shift[j - given] * joint.scale[j],
            )
        };
        let (mean, mean_low) = (given..order).map(moved).unzip();
        Self::of_root(
            cx,
            [mean, mean_low],
            joint.scale[given..].to_vec(),
            joint.root.slice(s![given.., given..]),
        )
    }

    pub fn standardizer(&self) -> Standardizer {
        let [mean, mean_low] = self.mean.clone();
        Standardizer::centred(
            mean,
            mean_low,
            self.scale.iter().map(|scale| scale.recip()).collect(),
        )
    }

    pub fn squared_distances(&self, cx: &Ctx, cells: Cells) -> Result<Array1<f64>> {
        let ones = vec![1.0; self.scale.len()];
        Ok(distances(cx, cells, &self.standardizer(), (self.inverse.t(), &ones), false)?.within)
    }

    /// The log density at the mean.
    pub fn log_peak(&self) -> f64 {
        let term = |(scale, pivot): (&f64, &f64)| {
            scale.ln() + pivot.ln() + 0.5 * std::f64::consts::TAU.ln()
        };
        -self.scale.iter().zip(self.root.diag()).map(term).sum::<f64>()
    }
}

/// The estimated error of the correlation matrix over its distance from the target. `standardizer` gives
/// each column a sum of squares of 1.
fn ledoit_wolf(
    cx: &Ctx,
    cells: Cells,
    standardizer: &Standardizer,
    correlation: ArrayView2<f64>,
) -> Result<f64> {
    let none = Array2::zeros((0, cells.columns()));
    let lengths = distances(cx, cells, standardizer, (none.view(), &[]), true)?.outside;
    let squares = correlation.fold(0.0, |sum, value| sum + value * value);
    let error = lengths.dot(&lengths) - squares / cells.rows() as f64;
    let distance = squares - correlation.diag().dot(&correlation.diag());
    Ok(if distance > 0.0 { (error / distance).clamp(0.0, 1.0) } else { 1.0 })
}
