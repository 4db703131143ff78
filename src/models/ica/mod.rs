//! FastICA (Hyvärinen, 1999): on whitened rows `x`, each unmixing vector moves to
//! `E[x·g(wᵀx)] − E[g′(wᵀx)]·w`, and the vectors are made orthonormal again.

mod iteration;
mod whitening;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::{Element, run_fit, run_map};
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView, product, with_precision};
use crate::maps::{LinearMap, Standardizer};
use crate::memory::{copy, select, tabulate};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;
use crate::sources::{Blocks, Source, load, refuse_non_finite};
use crate::spectrum::{Count, rules};
use iteration::White;
use whitening::Whitening;

/// From this tolerance up, the iteration runs in float32. That moves a vector by about 1e-7, and so
/// its cosine by 1e-14.
const COARSE: f64 = 1e-7;

/// Given sources in rows, returns `g` of them and the mean of `g′` for each.
pub type Custom<'a> = &'a (dyn Fn(Array2<f64>) -> Result<(Array2<f64>, Vec<f64>)> + Sync);

/// The derivative `g` of the function that measures how far a source is from Gaussian.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Contrast {
    /// `g(u) = tanh(alpha·u)`.
    LogCosh(f64),
    /// `g(u) = u·exp(−u²/2)`.
    Exp,
    /// `g(u) = u³`.
    Cube,
}

/// The size of the sources.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum IcaWhitening {
    /// Each has variance 1, with divisor n.
    #[default]
    UnitVariance,
    /// Each has a sum of squares of 1.
    UnitLength,
    /// The rows are white already, and are only rotated.
    None,
}

/// The options of [`FastIca::fit_with`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct IcaOptions {
    /// How many principal components to unmix; all by default.
    pub count: Count,
    /// The size of the sources.
    pub whitening: IcaWhitening,
    /// Find one source after another, and not all at once.
    pub deflation: bool,
    /// Logcosh by default.
    pub contrast: Contrast,
    /// The largest `1 − |cos|` between a vector and its update; 1e-4 by default.
    pub tolerance: f64,
    /// 200 by default.
    pub most_steps: usize,
    /// The first unmixing vectors, in rows.
    pub start: Option<Array2<f64>>,
    /// That of a random start, where none is given.
    pub seed: u64,
}

impl Default for IcaOptions {
    fn default() -> Self {
        Self {
            count: Count::All,
            whitening: IcaWhitening::UnitVariance,
            deflation: false,
            contrast: Contrast::LogCosh(1.0),
            tolerance: 1e-4,
            most_steps: 200,
            start: None,
            seed: 0,
        }
    }
}

/// A fitted independent component analysis.
#[derive(Debug, Clone)]
pub struct FastIca {
    /// The mean is the sum of the two terms.
    pub(crate) mean: [Vec<f64>; 2],
    /// From centred rows to white ones with a sum of squares of 1.
    pub(crate) whitening: Option<Array2<f64>>,
    /// From centred rows to sources.
    pub(crate) components: Array2<f64>,
    /// Its pseudo-inverse, transposed.
    pub(crate) mixing: Array2<f64>,
    /// How many of the whitened directions are as weak as float32 rounding, and far below the rest.
    pub(crate) doubtful: usize,
    pub(crate) steps: usize,
    pub(crate) converged: bool,
}

impl FastIca {
    /// A `custom` contrast takes the place of the options'.
    pub(crate) fn solve(
        cx: &Ctx,
        source: &dyn Source,
        options: &IcaOptions,
        custom: Option<Custom>,
    ) -> Result<Self> {
        let (all, whiten) = (load(cx, source)?, options.whitening != IcaWhitening::None);
        let (entries, columns) = (all.entries(), source.shape().1);
        require!(options.most_steps > 0, "max_iter must be positive");
        let Whitening { standardizer, forward: whitening, backward: colouring, doubtful } =
            if whiten {
                Whitening::fit(cx, entries, options.count)?
            } else {
                refuse_non_finite(cx, entries, |value| !value.is_finite())?;
                crate::memory::ensure(
                    80.0 * (columns as f64).powi(2),
                    "whiten, and ask for fewer components",
                )?;
                let identity = || tabulate((columns, columns), |(i, j)| f64::from(i == j));
                Whitening {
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
        let coarse = whiten && options.tolerance >= COARSE && custom.is_none();
        let (rotation, steps, converged) = with_precision!(if coarse { Precision::Single } else { Precision::Double }, T => {
            White::<T>::new(cx, entries, &standardizer, whitening.view())?.unmix(cx, start, (options, custom))?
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
        let mut places: Vec<_> = (0..order).collect();
        places.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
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
            mean: [standardizer.mean, standardizer.mean_low],
            whitening: whiten.then(|| whitening / root),
            components: components * spread,
            mixing: arrange(mixing)? / spread,
            doubtful,
            steps,
            converged,
        })
    }

    fn view(&self) -> Unmixing<'_> {
        let (components, mixing) = (self.components.view().into(), self.mixing.view().into());
        Unmixing { standardizer: Standardizer::fitted(self.mean.clone(), None), components, mixing }
    }

    /// Finds `count` sources, or as many as the data's rank allows, with the logcosh contrast.
    pub fn fit<T: Element>(rows: ArrayView2<T>, count: usize, seed: u64) -> Result<Self> {
        Self::fit_with(
            rows,
            &IcaOptions { count: Count::Fixed(count), seed, ..IcaOptions::default() },
        )
    }

    /// The same with any options.
    pub fn fit_with<T: Element>(rows: ArrayView2<T>, options: &IcaOptions) -> Result<Self> {
        run_fit(rows, |cx, rows| Self::solve(cx, rows, options, None))
    }

    /// Whether the iteration met its tolerance before it ran out of steps.
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// The most steps that any vector took.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The mean row; zeros if the rows were taken as white.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// The unmixing matrix, with a row per source.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.components.view()
    }

    /// The mixing matrix, with a column per source.
    pub fn mixing(&self) -> ArrayView2<'_, f64> {
        self.mixing.t()
    }

    /// The sources of rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(rows, self.mixing.len(), |cx, rows| self.view().transform(cx, rows))
    }

    /// Mixes sources.
    pub fn inverse_transform<T: Element>(&self, sources: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(sources, self.mixing.len(), |cx, sources| {
            self.view().inverse_transform(cx, sources)
        })
    }
}

/// An ICA in use. Both matrices have a row per source.
pub(crate) struct Unmixing<'a> {
    pub standardizer: Standardizer,
    pub components: MatrixView<'a>,
    pub mixing: MatrixView<'a>,
}

impl Unmixing<'_> {
    pub fn transform(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        LinearMap::new(&self.standardizer, self.components).forward(cx, rows)
    }

    pub fn inverse_transform(&self, cx: &Ctx, sources: &dyn Blocks) -> Result<Floats> {
        LinearMap::new(&self.standardizer, self.mixing).backward(cx, sources)
    }
}
