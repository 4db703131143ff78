//! A Gaussian from rows, from the bulk of rows, or from its parameters.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::{Gaussian, root};
use crate::error::{Error, Result, require};
use crate::kernels::{MatrixView, Rounding};
use crate::maps::{LinearMap, Standardizer};
use crate::memory::ensure;
use crate::models::eigen::read_symmetric;
use crate::models::robust::mcd::{self, Subset};
use crate::models::run_fit;
use crate::models::traits::{Fit, work_with_square};
use crate::parallel::Ctx;
use crate::real::{ByPrecision, Precision};
use crate::solvers::ErrorTracking;
use crate::sources::{Blocks, Detail, Picked, Source, each_dense, load};
use crate::spectrum::{Count, Prepared, Request, Spectrum};
use crate::state::{Field, Item, Reader, Slot, options};

/// From this many columns, and up to this many rows for each, an eigendecomposition would take a tenth of
/// a fit or more. Cholesky's factorisation is then tried first.
const WORTH_CHOLESKY: (usize, usize) = (96, 100);
/// The relative error that rounding may leave in the variance along any direction: half of what is promised.
const ALLOWED_ERROR: ByPrecision = ByPrecision { single: 1e-4, double: 1e-9 };

/// How far to move the correlations toward zero.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Shrinkage {
    /// The correlations are left as they are.
    #[default]
    None,
    /// The correlations shrink by this fraction, from 0 to 1.
    Fixed(f64),
    /// Ledoit and Wolf's formula for the standardised columns gives the fraction.
    LedoitWolf,
}

impl Field<'_> for Shrinkage {
    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        match from.require(slot)? {
            Item::Text("ledoit_wolf") => Ok(Self::LedoitWolf),
            _ => f64::read(slot, from).map(Self::Fixed),
        }
    }
}

options! {
    /// The options of a [`Gaussian`].
    pub struct GaussianOptions {
        /// The divisor of the covariance is the number of rows less this; 1 by default.
        pub ddof: f64 = 1.0,
        /// How far to move the correlations toward zero.
        pub shrinkage: Shrinkage = Shrinkage::None,
        /// A number that is added to the covariance's diagonal, in the data's units.
        pub ridge: f64 = 0.0,
        /// Fit the rows that the reweighted minimum covariance determinant keeps.
        pub robust: bool = false,
        /// The fraction of rows, from 0.5 to 1, that a robust fit trusts; half of them by default.
        pub support_fraction: Option<f64> = None,
    }
}

/// A correlation matrix after shrinkage and the ridge, and the rest of its Gaussian.
struct Measured {
    matrix: Array2<f64>,
    data: Prepared,
    rounding: Rounding,
    scale: Vec<f64>,
    shrinkage: f64,
}

impl Measured {
    fn new(cx: &Ctx, rows: &dyn Source, detail: Detail, options: &GaussianOptions) -> Result<Self> {
        let advice = "PPCA models many columns without a full covariance";
        ensure(48.0 * (rows.shape().1 as f64).powi(2), advice)?;
        let (data, cross) =
            Prepared::new(cx, rows.moments(cx, detail)?, &options.request(), rows.precision())?;
        let cross = cross.expect("measured");
        let (rounding, mut matrix) = (cross.rounding.clone(), cross.into_matrix(cx)?);
        let shrinkage = match options.shrinkage {
            Shrinkage::None => 0.0,
            Shrinkage::Fixed(fraction) => fraction,
            Shrinkage::LedoitWolf => ledoit_wolf(cx, rows, &data.standardizer, matrix.view())?,
        };
        require!(
            (0.0..=1.0).contains(&shrinkage),
            "shrinkage must be between 0 and 1, not {shrinkage}"
        );
        if shrinkage > 0.0 {
            matrix *= 1.0 - shrinkage;
            matrix.diag_mut().mapv_inplace(|value| value + shrinkage);
        }
        let mut scale = Array1::from(data.scales());
        if options.ridge > 0.0 {
            let plain = matrix.diag().sqrt() * &scale;
            let widened = plain.mapv(|deviation| deviation.hypot(options.ridge.sqrt()));
            let ratios = scale / &widened;
            matrix = matrix * &ratios * ratios.view().insert_axis(Axis(1));
            matrix.diag_mut().fill(1.0);
            scale = widened;
        }
        Ok(Self { matrix, data, rounding, scale: scale.to_vec(), shrinkage })
    }

    /// The root by Cholesky's factorisation, if the rounding of the products and of the stored entries is
    /// too small to matter along any direction.
    fn cholesky(&self, cx: &Ctx) -> Result<Option<Gaussian<'static>>> {
        let Prepared { moments, precision, .. } = &self.data;
        let stored = Array1::from_shape_fn(moments.columns(), |j| {
            moments.rounding(j, *precision) * crate::maps::inverse_or_zero(moments.squares[j])
        });
        root::cholesky(cx, self.matrix.view(), |direction| {
            let products = self.rounding.along(direction) / ALLOWED_ERROR.at(*precision);
            products.max(100.0 * direction.pow2().dot(&stored))
        })
    }

    fn with_root(self, root: Gaussian<'static>) -> Gaussian<'static> {
        let Self { data, scale, shrinkage, .. } = self;
        Gaussian {
            mean: data.moments.mean_terms(),
            scale,
            shrinkage,
            precision: data.precision,
            ..root
        }
    }
}

impl GaussianOptions {
    fn request(&self) -> Request<'static> {
        Request { scale: true, ddof: self.ddof, ..Request::centred(Count::All) }
    }
}

impl Fit for Gaussian<'static> {
    type Options = GaussianOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &GaussianOptions) -> Result<Self> {
        let ((rows, columns), &GaussianOptions { ddof, ridge, .. }) = (source.shape(), options);
        require!(ddof >= 0.0, "ddof must be at least 0, not {ddof}");
        require!((0.0..f64::INFINITY).contains(&ridge), "ridge must be at least 0, not {ridge}");
        if options.robust {
            return Self::of_support(cx, source, options);
        }
        let plain =
            ridge == 0.0 && matches!(options.shrinkage, Shrinkage::None | Shrinkage::Fixed(0.0));
        if plain && rows <= columns {
            source.moments(cx, Detail::COLUMNS)?.divisor(ddof.max(1.0))?;
            return Err(Error::Singular { columns: (0..columns).collect() });
        }
        if plain && columns >= WORTH_CHOLESKY.0 && rows <= WORTH_CHOLESKY.1 * columns {
            let (compute, tracking) = (source.precision(), ErrorTracking::Measure);
            let measured =
                Measured::new(cx, source, Detail { compute, tracking, ..Detail::FULL }, options)?;
            if let Some(root) = measured.cholesky(cx)? {
                return Ok(measured.with_root(root));
            }
        }
        if plain {
            return Self::of_spectrum(cx, Spectrum::of(cx, source, &options.request())?);
        }
        let mut measured = Measured::new(cx, source, Detail::FULL, options)?;
        let matrix = std::mem::take(&mut measured.matrix);
        Ok(measured.with_root(root::of_correlation(cx, matrix, Precision::Double, false)?))
    }

    fn work(shape: (usize, usize), options: &GaussianOptions) -> f64 {
        if options.robust { f64::INFINITY } else { work_with_square(shape, shape.1) }
    }

    fn converged(&self) -> bool {
        true
    }
}

impl Gaussian<'static> {
    /// The Gaussian of the rows that the minimum covariance determinant keeps.
    fn of_support(cx: &Ctx, source: &dyn Source, options: &GaussianOptions) -> Result<Self> {
        let (rows, columns) = source.shape();
        let least = (2 * columns).max(columns + 2);
        require!(
            rows >= least,
            "found {rows} sample(s) (n_samples = {rows}), too few rows for a robust fit of {columns} \
             columns, which needs at least {least}; RobustPCA takes wide data"
        );
        let count = match options.support_fraction {
            Some(fraction) => mcd::trusted_rows(fraction, rows, columns + 1)?,
            None => (rows + columns).div_ceil(2),
        };
        let all = load(cx, source)?;
        let support = mcd::support(cx, all.entries(), Subset { count, start: None, seed: 0 })?;
        // The ridge must not be widened with the covariance.
        let ridge = options.ridge / support.widening.powi(2);
        let plain = GaussianOptions { robust: false, ridge, ..options.clone() };
        let mut found = Picked { table: all.entries(), rows: &support.rows }
            .as_source(|rows| Self::solve(&cx.silent(), rows, &plain))
            .map_err(|error| match error {
                Error::Singular { columns } => Error::Hyperplane { columns },
                other => other,
            })?;
        found.scale.iter_mut().for_each(|scale| *scale *= support.widening);
        Ok(Self { support: Some(support.mask), ..found })
    }

    fn of_spectrum(cx: &Ctx, spectrum: Spectrum) -> Result<Self> {
        let (data, axes) = (&spectrum.data, spectrum.axes.into_array::<f64>()?);
        if spectrum.null.contains(&true) {
            let null = axes.outer_iter().zip(&spectrum.null).filter(|(_, null)| **null);
            return Err(root::singular(null.map(|(axis, _)| axis), axes.ncols()));
        }
        let roots = Array1::from(spectrum.values).mapv(f64::sqrt).insert_axis(Axis(1));
        Ok(Self {
            mean: data.moments.mean_terms(),
            scale: data.scales(),
            precision: data.precision,
            ..root::triangular(cx, (axes * roots).view())?
        })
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
        Ok(Self {
            mean: [mean, vec![0.0; order]],
            scale: (roots / unit.sqrt()).to_vec(),
            ..root::of_correlation(cx, matrix, covariance.precision(), allow_singular)?
        })
    }

    /// The Gaussian with this mean and this positive definite covariance.
    pub fn from_parameters(mean: ArrayView1<f64>, covariance: ArrayView2<f64>) -> Result<Self> {
        require!(mean.iter().all(|x| x.is_finite()), "the mean is not finite");
        run_fit(covariance, |cx, matrix| {
            Self::of_covariance(cx, mean.to_vec(), matrix.entries, false)
        })
    }
}

/// The estimated error of the correlation matrix over its distance from the identity. `standardizer`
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
