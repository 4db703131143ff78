//! FastICA (Hyvärinen, 1999): on whitened rows `x`, each unmixing vector moves to
//! `E[x·g(wᵀx)] − E[g′(wᵀx)]·w`, and the vectors are made orthonormal again.

mod iteration;
mod whitening;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::projection::Projection;
use super::traits::{Fit, Model, Scores};
use crate::error::{Result, require};
use crate::kernels::{Floats, product, with_precision};
use crate::maps::{LinearMap, Standardizer};
use crate::memory::{copy, select, tabulate};
use crate::order::ascending;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;
use crate::sources::{Source, load, refuse_non_finite};
use crate::spectrum::{Count, rules};
use crate::state::{Function, Matrix, Mean, choices, model, options};
use iteration::White;
use whitening::WhiteningMaps;

/// From this tolerance up, the iteration runs in float32. That moves a vector by about 1e-7, and so
/// its cosine by 1e-14.
const COARSE: f64 = 1e-7;

choices! {
    /// The derivative `g` of the function that measures how far a source is from Gaussian.
    pub enum Contrast {
        /// `g(u) = tanh(alpha·u)`.
        #[default]
        LogCosh = "logcosh",
        /// `g(u) = u·exp(−u²/2)`.
        Exp = "exp",
        /// `g(u) = u³`.
        Cube = "cube",
    }
}

choices! {
    /// The size of the sources.
    pub enum IcaWhitening {
        /// Each source has variance 1, with divisor n.
        #[default]
        UnitVariance = "unit-variance",
        /// Each source has a sum of squares of 1.
        UnitLength = "arbitrary-variance",
        /// The rows are white already, and are only rotated.
        None = "none",
    }
}

options! {
    /// The options of a [`FastIca`].
    pub struct IcaOptions {
        /// How many principal components to unmix; all by default.
        pub count: Count = Count::All,
        /// The size of the sources.
        pub whitening: IcaWhitening = IcaWhitening::UnitVariance,
        /// Find one source after another, and not all at once.
        pub deflation: bool = false,
        /// The contrast function; logcosh by default.
        pub contrast: Contrast = Contrast::LogCosh,
        /// The factor in the logcosh contrast; 1 by default.
        pub alpha: f64 = 1.0,
        /// Takes the place of `contrast`. Given sources in rows, it returns `g` of them, and the mean
        /// of `g′` for each source.
        pub(crate) custom: Option<Function> = None,
        /// The largest `1 − |cos|` between a vector and its update; 1e-4 by default.
        pub tolerance: f64 = 1e-4,
        /// The most iterations; 200 by default.
        pub most_steps: usize = 200,
        /// The first unmixing vectors, in rows.
        pub start: Option<Array2<f64>> = None,
        /// The seed of a random start, where no start is given.
        pub seed: u64 = 0,
    }
}

model! {
    /// A fitted independent component analysis.
    pub struct FastIca<'a> {
        /// The map from centred rows to sources.
        components: Matrix<'a> = components_ [components, features] => Transform;
        /// The pseudo-inverse of `components`, with a row for each source.
        mixing: Matrix<'a> = mixing_ [features, components].transposed => Inverse;
        /// `None` where the rows were taken as white.
        mean: Option<Mean> = mean_ + _mean + _mean_low [features] => Transform | Inverse;
        /// The map from centred rows to white ones with a sum of squares of 1.
        whitening: Option<Matrix<'a>> = whitening_;
        steps: usize = n_iter_;
        precision: Precision = _single.optional;
        /// How many whitened directions are as weak as float32 rounding, and far below the rest.
        doubtful: usize;
        converged: bool;
    }
    notes { doubtful: usize = |m| m.doubtful; }
}

impl Fit for FastIca<'static> {
    type Options = IcaOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &IcaOptions) -> Result<Self> {
        let (all, whiten) = (load(cx, source)?, options.whitening != IcaWhitening::None);
        let (entries, columns) = (all.entries(), source.shape().1);
        require!(options.most_steps > 0, "max_iter must be positive");
        let WhiteningMaps { standardizer, forward: whitening, backward: colouring, doubtful } =
            if whiten {
                WhiteningMaps::fit(cx, entries, options.count)?
            } else {
                refuse_non_finite(cx, entries, |value| !value.is_finite())?;
                crate::memory::ensure(
                    80.0 * (columns as f64).powi(2),
                    "whiten, and ask for fewer components",
                )?;
                let identity = || tabulate((columns, columns), |(i, j)| f64::from(i == j));
                WhiteningMaps {
                    standardizer: Standardizer::identity(columns),
                    forward: identity()?,
                    backward: identity()?,
                    doubtful: 0,
                }
            };
        let (order, mut random) = (whitening.nrows(), Random::new(options.seed));
        let start = match &options.start {
            Some(start) => {
                require!(start.nrows() >= order && start.ncols() >= order, "w_init is too small");
                copy(start.slice(s![..order, ..order]))?
            }
            None => tabulate((order, order), |_| random.normal())?,
        };
        let coarse = whiten && options.tolerance >= COARSE && options.custom.is_none();
        let (rotation, steps, converged) = with_precision!(if coarse { Precision::Single } else { Precision::Double }, T => {
            White::<T>::new(cx, entries, &standardizer, whitening.view())?.unmix(cx, start, options)?
        });
        let mixing = product(cx, rotation.view(), colouring.view())?;
        let (precision, unit) = (entries.precision(), crate::real::largest(&mixing).recip());
        let length = |row: ArrayView1<f64>| row.fold(0.0, |sum, x| sum + (x * unit).powi(2));
        // Without whitening every length is 1, and the leading channel decides.
        let key = |row: ArrayView1<f64>| match whiten {
            true => -length(row),
            false => {
                rules::deciding_entry(&row.to_vec(), precision) as f64 - crate::real::largest(row)
            }
        };
        let keys: Vec<_> = mixing.outer_iter().map(key).collect();
        let places = ascending(order, &|i| keys[i]);
        let signs = Array1::from_iter(
            rules::flips(mixing.view(), precision)
                .iter()
                .map(|&flip| if flip { -1.0 } else { 1.0 }),
        );
        let arrange = |matrix: Array2<f64>| {
            select((matrix * signs.view().insert_axis(Axis(1))).view(), &places)
        };
        let components = product(cx, arrange(rotation)?.view(), whitening.view())?;
        let root = (entries.rows() as f64).sqrt();
        let spread = match options.whitening {
            IcaWhitening::UnitLength => root.recip(),
            IcaWhitening::UnitVariance | IcaWhitening::None => 1.0,
        };
        Ok(Self {
            mean: whiten.then_some([standardizer.mean, standardizer.mean_low]),
            whitening: whiten.then(|| (whitening / root).into()),
            components: (components * spread).into(),
            mixing: (arrange(mixing)? / spread).into(),
            precision: source.precision(),
            doubtful,
            steps,
            converged,
        })
    }

    fn work(_: (usize, usize), _: &IcaOptions) -> f64 {
        f64::INFINITY
    }

    fn converged(&self) -> bool {
        self.converged
    }
}

impl Model for FastIca<'_> {
    fn size(&self) -> usize {
        self.components.size().max(self.mixing.size())
    }
}

impl Scores for FastIca<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        self.with_map(&self.components, |map| map.forward(cx, rows))
    }

    fn rows_of(&self, cx: &Ctx, sources: &dyn Source) -> Result<Floats> {
        self.with_map(&self.mixing, |map| map.backward(cx, sources))
    }

    fn affine(&self, _: &Ctx) -> Result<Projection> {
        self.with_map(&self.components, Projection::of)
    }
}

impl FastIca<'_> {
    fn with_map<R>(&self, matrix: &Matrix, job: impl FnOnce(LinearMap) -> R) -> R {
        let standardizer = match self.mean.clone() {
            Some(mean) => Standardizer::fitted(mean, None),
            None => Standardizer::identity(matrix.columns()),
        };
        job(LinearMap::new(&standardizer, matrix.entries()))
    }

    /// The most iterations that any vector took.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The mean row, unless the rows were taken as white.
    pub fn mean(&self) -> Option<ArrayView1<'_, f64>> {
        self.mean.as_ref().map(|[mean, _]| mean.into())
    }

    /// The unmixing matrix, with a row per source.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.components.view()
    }

    /// The mixing matrix, with a column per source.
    pub fn mixing(&self) -> ArrayView2<'_, f64> {
        self.mixing.view().reversed_axes()
    }
}
