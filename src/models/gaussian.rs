//! The multivariate Gaussian, held as column deviations and a triangular root `R` of the
//! correlation matrix `RᵀR`. Everything is done on the root, which has half the condition number's
//! digits to lose, and no step sees the columns' units.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::eigen::read_symmetric;
use super::robust::mcd::reweighted;
use super::{Element, only_column, run_fit, run_map};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, MatrixView, product};
use crate::maps::{LinearMap, Ranged, Standardizer, column};
use crate::memory::{ensure, tabulate, zeros};
use crate::parallel::{self, Ctx};
use crate::random::Random;
use crate::real::{Precision, two_sum};
use crate::solvers::{eigh, invert_upper, make_diagonal_positive, triangular_factor_of};
use crate::sources::{Blocks, Detail, Source, each_dense, load, map_dense};
use crate::spectrum::{Count, INDEFINITE, Prepared, Request, Spectrum};

/// A column with less of its square in the null axes than this is there by rounding.
const INVOLVED: f64 = 1e-8;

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

/// The options of [`Gaussian::fit_with`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct GaussianOptions {
    /// The divisor of the covariance is the number of rows less this; 1 by default.
    pub ddof: f64,
    /// How far to move the correlations toward zero.
    pub shrinkage: Shrinkage,
    /// Fit the rows that the reweighted minimum covariance determinant keeps.
    pub robust: bool,
}

impl Default for GaussianOptions {
    fn default() -> Self {
        Self { ddof: 1.0, shrinkage: Shrinkage::None, robust: false }
    }
}

/// A multivariate Gaussian.
#[derive(Debug, Clone)]
pub struct Gaussian {
    /// The mean is the sum of the two terms.
    pub(crate) mean: [Vec<f64>; 2],
    pub(crate) scale: Vec<f64>,
    pub(crate) root: Array2<f64>,
    /// `R⁻¹`; empty if the covariance is singular.
    pub(crate) inverse: Array2<f64>,
    pub(crate) shrinkage: f64,
    pub(crate) support: Option<Vec<bool>>,
}

/// Names the columns that take part in any of the null axes.
fn singular<'a>(null_axes: impl Iterator<Item = ArrayView1<'a, f64>>, columns: usize) -> Error {
    let shares = null_axes.fold(Array1::<f64>::zeros(columns), |sum, axis| sum + &axis * &axis);
    Error::Singular { columns: (0..columns).filter(|&j| shares[j] > INVOLVED).collect() }
}

impl Gaussian {
    pub(crate) fn solve(cx: &Ctx, data: &dyn Source, options: GaussianOptions) -> Result<Self> {
        let ((rows, columns), GaussianOptions { ddof, shrinkage, robust }) =
            (data.shape(), options);
        require!(ddof >= 0.0, "ddof must be at least 0, not {ddof}");
        if robust {
            let half = (rows + columns).div_ceil(2);
            return reweighted(cx, load(cx, data)?.entries(), (half, None, 0), options);
        }
        let request = Request { scale: true, ddof, ..Request::centred(Count::All) };
        if matches!(shrinkage, Shrinkage::None | Shrinkage::Fixed(0.0)) {
            if rows <= columns {
                data.moments(cx, Detail::COLUMNS)?.divisor(ddof.max(1.0))?;
                return Err(Error::Singular { columns: (0..columns).collect() });
            }
            return Self::of_spectrum(cx, Spectrum::of(cx, data, &request)?);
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
            Shrinkage::None => 0.0,
            Shrinkage::LedoitWolf => {
                ledoit_wolf(cx, data, &prepared.standardizer, correlation.view())?
            }
        };
        require!((0.0..=1.0).contains(&share), "shrinkage must be between 0 and 1, not {share}");
        correlation *= 1.0 - share;
        correlation.diag_mut().mapv_inplace(|value| value + share);
        let fitted = Self::of_correlation(
            cx,
            prepared.moments.mean_terms(),
            prepared.scales(),
            correlation,
            (Precision::Double, false),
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

    pub(crate) fn of_covariance(
        cx: &Ctx,
        mean: Vec<f64>,
        covariance: MatrixView,
        allow_singular: bool,
    ) -> Result<Self> {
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
        Self::of_correlation(
            cx,
            [mean, vec![0.0; order]],
            scale,
            matrix,
            (covariance.precision(), allow_singular),
        )
    }

    fn of_correlation(
        cx: &Ctx,
        mean: [Vec<f64>; 2],
        scale: Vec<f64>,
        matrix: Array2<f64>,
        (known, allow_singular): (Precision, bool),
    ) -> Result<Self> {
        let (order, pairs) = (scale.len(), eigh(cx, matrix, &|all| all.len())?);
        let (top, least) = (pairs.values[0], pairs.values[order - 1]);
        require!(least >= -INDEFINITE.at(known) * top, "the covariance is not positive definite");
        let noise = known.pick(4.0, 16.0) * known.epsilon() * top;
        let rank = pairs.values.partition_point(|&value| value > noise);
        if rank < order && allow_singular {
            let roots =
                Array1::from_shape_fn(
                    order,
                    |i| if i < rank { pairs.values[i].sqrt() } else { 0.0 },
                );
            let root = pairs.vectors * roots.insert_axis(Axis(1));
            return Ok(Self {
                mean,
                scale,
                root,
                inverse: Array2::zeros((0, 0)),
                shrinkage: 0.0,
                support: None,
            });
        }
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
        Ok(Self {
            mean,
            scale,
            inverse: invert_upper(cx, &root)?,
            root,
            shrinkage: 0.0,
            support: None,
        })
    }

    pub(crate) fn view(&self) -> Factored<'_> {
        let (root, inverse) = (self.root.view().into(), self.inverse.view().into());
        Factored { mean: self.mean.clone(), scale: self.scale.clone(), root, inverse }
    }

    /// Estimates the mean and the covariance, with divisor n − 1.
    pub fn fit<T: Element>(rows: ArrayView2<T>, shrinkage: Shrinkage) -> Result<Self> {
        Self::fit_with(rows, GaussianOptions { shrinkage, ..GaussianOptions::default() })
    }

    /// The same with any options.
    pub fn fit_with<T: Element>(rows: ArrayView2<T>, options: GaussianOptions) -> Result<Self> {
        run_fit(rows, |cx, rows| Self::solve(cx, rows, options))
    }

    /// The Gaussian with this mean and this positive definite covariance.
    pub fn from_parameters(mean: ArrayView1<f64>, covariance: ArrayView2<f64>) -> Result<Self> {
        require!(mean.iter().all(|x| x.is_finite()), "the mean is not finite");
        run_fit(covariance, |cx, matrix| {
            Self::of_covariance(cx, mean.to_vec(), matrix.entries, false)
        })
    }

    /// The mean row.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// The share by which the correlations were shrunk.
    pub fn shrinkage(&self) -> f64 {
        self.shrinkage
    }

    /// Of a robust fit: which rows it kept.
    pub fn support(&self) -> Option<&[bool]> {
        self.support.as_deref()
    }

    /// The covariance, formed from its root.
    pub fn covariance(&self) -> Result<Array2<f64>> {
        run_fit(self.root.view(), |cx, _| self.view().covariance(cx, Precision::Double))?
            .values
            .into_array()
    }

    /// Its inverse.
    pub fn precision(&self) -> Result<Array2<f64>> {
        run_fit(self.root.view(), |cx, _| self.view().precision(cx, Precision::Double))?
            .values
            .into_array()
    }

    /// Each row's distance from the mean, in deviations.
    pub fn mahalanobis<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        run_map(rows, self.root.len(), |cx, rows| self.view().distances(cx, rows, false))
            .map(only_column)
    }

    /// Each row's log density.
    pub fn log_density<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        run_map(rows, self.root.len(), |cx, rows| self.view().log_density(cx, rows))
            .map(only_column)
    }

    /// Draws `count` rows.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Array2<f64>> {
        let mut random = Random::new(seed);
        let white = tabulate((count, self.scale.len()), |_| random.normal())?;
        run_map(white.view(), self.root.len(), |cx, white| self.view().colour(cx, white))
    }

    /// The distribution of some columns, in the order given.
    pub fn marginal(&self, columns: &[usize]) -> Result<Self> {
        let part = parallel::run(f64::INFINITY, |cx| self.view().marginal(cx, columns))?;
        Ok(Self { shrinkage: self.shrinkage, ..part })
    }

    /// The distribution of the other columns, given the values of some.
    pub fn condition(&self, columns: &[usize], values: &[f64]) -> Result<Self> {
        let part = parallel::run(f64::INFINITY, |cx| self.view().condition(cx, columns, values))?;
        Ok(Self { shrinkage: self.shrinkage, ..part })
    }
}

/// Each row's distance from the mean and covariance of `reference`.
pub fn mahalanobis<T: Element>(rows: ArrayView2<T>, reference: ArrayView2<T>) -> Result<Array1<T>> {
    Gaussian::fit(reference, Shrinkage::None)?.mahalanobis(rows)
}

/// A Gaussian in use, with the fields of [`Gaussian`].
pub(crate) struct Factored<'a> {
    pub mean: [Vec<f64>; 2],
    pub scale: Vec<f64>,
    pub root: MatrixView<'a>,
    pub inverse: MatrixView<'a>,
}

impl Factored<'_> {
    /// The distribution of some columns, in the order given.
    pub fn marginal(&self, cx: &Ctx, columns: &[usize]) -> Result<Gaussian> {
        let mut seen = vec![false; self.scale.len()];
        require!(!columns.is_empty(), "at least one column must remain");
        for &j in columns {
            require!(j < seen.len(), "index {j} is out of range for {} columns", seen.len());
            require!(!std::mem::replace(&mut seen[j], true), "index {j} is repeated");
        }
        let pick = |all: &Vec<f64>| columns.iter().map(|&j| all[j]).collect();
        let mut root = zeros(self.root.rows(), columns.len())?;
        for (i, to) in root.outer_iter_mut().enumerate() {
            to.into_iter().zip(columns).for_each(|(to, &j)| *to = self.root.get(i, j));
            cx.check()?;
        }
        let (mean, scale) = (self.mean.each_ref().map(pick), pick(&self.scale));
        if self.inverse.rows() > 0 {
            return Gaussian::of_root(cx, mean, scale, root.view());
        }
        Gaussian::of_correlation(
            cx,
            mean,
            scale,
            product(cx, root.t(), root.view())?,
            (Precision::Double, true),
        )
    }

    /// The distribution of the other columns, given the values of some.
    pub fn condition(&self, cx: &Ctx, columns: &[usize], values: &[f64]) -> Result<Gaussian> {
        self.require_inverse()?;
        let (given, order) = (columns.len(), self.scale.len());
        require!(values.len() == given, "{} values were given for {given} indices", values.len());
        let others = (0..order).filter(|j| !columns.contains(j));
        let joint =
            self.marginal(cx, &columns.iter().copied().chain(others).collect::<Vec<_>>())?;
        require!(given < order, "at least one column must remain");
        let standardizer = Standardizer::fitted(joint.mean.clone(), Some(&joint.scale));
        let standard =
            Array1::from_iter(values.iter().enumerate().map(|(j, &x)| standardizer.apply(j, x)));
        let white = standard.dot(&joint.inverse.slice(s![..given, ..given]));
        let shift = white.dot(&joint.root.slice(s![..given, given..]));
        let moved = |j: usize| {
            two_sum(joint.mean[0][j], joint.mean[1][j] + shift[j - given] * joint.scale[j])
        };
        let (mean, mean_low) = (given..order).map(moved).unzip();
        Gaussian::of_root(
            cx,
            [mean, mean_low],
            joint.scale[given..].to_vec(),
            joint.root.slice(s![given.., given..]),
        )
    }

    fn require_inverse(&self) -> Result<()> {
        require!(
            self.inverse.rows() > 0,
            "The covariance is singular, so this Gaussian has no density, distances or conditionals. \
             It can be sampled."
        );
        Ok(())
    }

    /// `finish` of each row's squared distance.
    fn of_squares(
        self,
        cx: &Ctx,
        rows: &dyn Blocks,
        finish: impl Fn(f64) -> f64,
    ) -> Result<Floats> {
        self.require_inverse()?;
        let standardizer = Standardizer::fitted(self.mean, Some(&self.scale));
        let whiten = LinearMap::new(&standardizer, self.inverse.t());
        map_dense(cx, rows, |entries| {
            column(
                whiten.squared_lengths(cx, entries, true)?.mapv_into(&finish),
                entries.precision(),
            )
        })
    }

    pub fn distances(self, cx: &Ctx, rows: &dyn Blocks, squared: bool) -> Result<Floats> {
        self.of_squares(cx, rows, |square| if squared { square } else { square.sqrt() })
    }

    pub fn log_density(self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        let term = |(j, scale): (usize, &f64)| {
            scale.ln() + self.root.get(j, j).ln() + 0.5 * std::f64::consts::TAU.ln()
        };
        let peak = -self.scale.iter().enumerate().map(term).sum::<f64>();
        self.of_squares(cx, rows, |square| peak - 0.5 * square)
    }

    /// Turns standard normal rows into rows of this distribution.
    pub fn colour(self, cx: &Ctx, white: &dyn Blocks) -> Result<Floats> {
        LinearMap::new(&Standardizer::fitted(self.mean, Some(&self.scale)), self.root)
            .backward(cx, white)
    }

    pub fn covariance(&self, cx: &Ctx, precision: Precision) -> Result<Ranged> {
        let root = self.root.to_array()?;
        Ranged::symmetric(cx, product(cx, root.t(), root.view())?, &self.scale, precision)
    }

    pub fn precision(&self, cx: &Ctx, precision: Precision) -> Result<Ranged> {
        self.require_inverse()?;
        let inverse = self.inverse.to_array()?;
        let factors: Vec<_> = self.scale.iter().map(|scale| scale.recip()).collect();
        Ranged::symmetric(cx, product(cx, inverse.view(), inverse.t())?, &factors, precision)
    }
}

/// The estimated error of the correlation matrix over its distance from the target. `standardizer`
/// gives each column a sum of squares of 1.
fn ledoit_wolf(
    cx: &Ctx,
    rows: &dyn Blocks,
    standardizer: &Standardizer,
    correlation: ArrayView2<f64>,
) -> Result<f64> {
    let (none, mut fourth) = (Array2::<f64>::zeros((0, rows.shape().1)), 0.0);
    each_dense(cx, rows, |_, entries| {
        let lengths =
            LinearMap::new(standardizer, none.view().into()).lengths_and_residuals(cx, entries)?.1;
        fourth += lengths.dot(&lengths);
        Ok(())
    })?;
    let squares = correlation.fold(0.0, |sum, value| sum + value * value);
    let error = fourth - squares / rows.shape().0 as f64;
    let distance = squares - correlation.diag().dot(&correlation.diag());
    Ok(if distance > 0.0 { (error / distance).clamp(0.0, 1.0) } else { 1.0 })
}
