//! One data set's fit as a function of rows: their scores, their reconstruction, or their distance.

use ndarray::{Array2, ArrayViewMut2, Axis, aview1};

use super::model::{PcaBatch, SetFit};
use crate::error::{Result, require};
use crate::kernels::{MatrixView, axpy, dot, times_vector, vectorized};
use crate::memory::{collect, resize};
use crate::models::traits::Density;
use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::real::{Precision, Real, largest, unit_for};
use crate::sources::{Dense, Finish, distances, project};
use crate::spectrum::{Count, rules, svd};

/// Above this many multiply-adds, a data set is worth the blocked product's set-up.
const BLOCKED: usize = 1 << 14;
/// Up to this many rows are multiplied by the axes as they lie in memory, however large those are.
const FEW_ROWS: usize = 4;
/// Axes of up to this many entries are copied, after which a product needs no call.
const TINY: usize = 256;

#[derive(Clone, Copy)]
pub enum Method {
    Transform,
    Inverse,
    /// The Mahalanobis distance under the fit's covariance, with `ridge` added to its diagonal.
    Distance {
        ridge: f64,
        squared: bool,
    },
}

impl Method {
    /// The columns of the input and of the result, for fits of this shape.
    pub(super) fn widths(self, (count, columns): (usize, usize)) -> Result<(usize, usize)> {
        Ok(match self {
            Self::Transform => (columns, count),
            Self::Inverse => (count, columns),
            Self::Distance { ridge, .. } => {
                require!(
                    (0.0..f64::INFINITY).contains(&ridge),
                    "ridge must be finite and at least 0"
                );
                (columns, 1)
            }
        })
    }
}

pub(super) struct SetMap<'a> {
    batch: &'a PcaBatch<'a>,
    method: Method,
    fit: SetFit,
    axes: MatrixView<'a>,
    /// A row-major copy of tiny axes, or the axes of a scaled fit with a ridge. Otherwise this
    /// vector is empty.
    own_axes: Vec<f64>,
    /// The factor on each score, and the factor on the residual.
    factors: Vec<f64>,
    residual_factor: f64,
    row: Vec<f64>,
    scores: Vec<f64>,
    narrow: Vec<f32>,
}

/// Adds `matrix·x` to `out`, in float32 if both the matrix and the result have that precision.
fn add_product(matrix: MatrixView, x: &[f64], narrow: Option<&mut Vec<f32>>, out: &mut [f64]) {
    let done = match narrow.filter(|_| matrix.precision() == Precision::Single) {
        Some(narrow) => {
            narrow.clear();
            narrow.extend(x.iter().map(|&value| value as f32));
            times_vector(matrix, false, narrow, out)
        }
        None => times_vector(matrix, false, x, out),
    };
    for (i, out) in out.iter_mut().enumerate().filter(|_| !done) {
        *out += x.iter().enumerate().map(|(j, x)| matrix.get(i, j) * x).sum::<f64>();
    }
}

impl<'a> SetMap<'a> {
    pub fn new(batch: &'a PcaBatch<'a>, method: Method) -> Result<Self> {
        let ((count, columns), fit) = (batch.shape()?, SetFit::new(batch)?);
        Ok(Self {
            batch,
            method,
            fit,
            axes: batch.axes.of(0),
            own_axes: Vec::new(),
            factors: vec![1.0; count],
            residual_factor: 0.0,
            row: vec![0.0; columns],
            scores: vec![0.0; count],
            narrow: Vec::new(),
        })
    }

    pub fn mean(&self) -> &[f64] {
        &self.fit.standardizer.mean
    }

    /// Turns to the fit of another data set. Returns false if that fit failed.
    pub fn load(&mut self, cx: &Ctx, set: usize) -> Result<bool> {
        if !self.fit.load(self.batch, set)? {
            return Ok(false);
        }
        let (columns, size) = (self.row.len(), self.row.len() * self.scores.len());
        self.axes = self.batch.axes.of(set);
        if size > TINY {
            // The hardware prefetcher follows the large axes, and loses track of the short vectors.
            self.batch.prefetch(set + 1);
        }
        resize(&mut self.own_axes, if size <= TINY { size } else { 0 }, 0.0)?;
        for (i, axis) in self.own_axes.chunks_exact_mut(columns).enumerate() {
            self.axes.read_row(i, axis, 1);
        }
        if let Method::Distance { ridge, .. } = self.method {
            self.load_distance(cx, set, ridge)?;
        } else if self.batch.whiten {
            self.fit.load_deviations(self.batch, set)?;
            for (factor, &along) in self.factors.iter_mut().zip(&self.fit.along) {
                *factor = match self.method {
                    Method::Inverse => along.abs(),
                    _ if along > 0.0 => along.recip(),
                    _ => 0.0,
                };
            }
        }
        Ok(true)
    }

    /// Sets the factors that turn scores and residuals into a distance.
    fn load_distance(&mut self, cx: &Ctx, set: usize, ridge: f64) -> Result<()> {
        let mut noise = self.fit.load_deviations(self.batch, set)?;
        let mut root = ridge.sqrt();
        if ridge == 0.0 {
            self.require_invertible(cx, set, noise)?;
        }
        let SetFit { standardizer, scale, along, scaled, .. } = &mut self.fit;
        if *scaled && ridge > 0.0 {
            // The ridge is in the data's units, so it differs between scaled columns. Dividing each
            // column by the root of its noise and ridge makes both 1, and moves the axes.
            let widths: Vec<_> = scale.iter().map(|scale| noise.hypot(root / scale)).collect();
            let signal = |a: &f64| (a.abs() - noise).max(0.0).sqrt() * (a.abs() + noise).sqrt();
            let signals: Vec<_> = along.iter().map(signal).collect();
            let loadings =
                self.axes.to_array()? * aview1(&signals).insert_axis(Axis(1)) / aview1(&widths);
            let loadings = Dense::from(MatrixView::from(loadings.view()));
            let found = svd(&cx.silent(), &loadings, Count::Fixed(along.len()))?;
            scale.iter_mut().zip(widths).for_each(|(scale, width)| *scale *= width);
            self.own_axes = collect(found.right.into_array::<f64>()?.iter().copied())?;
            (*along, noise, root) = (found.values, 0.0, 1.0);
        }
        // Lengths are measured in a unit that keeps their squares in range.
        let unit = unit_for(largest(&*along).max(noise).max(root), Precision::Double);
        let inverse = |value: f64| ((value * unit).powi(2) + (root * unit).powi(2)).sqrt().recip();
        vectorized(
            #[inline(always)]
            || {
                self.factors.iter_mut().zip(&*along).for_each(|(to, &along)| *to = inverse(along));
                let gains = standardizer.inverse_scale.iter_mut().zip(&*scale);
                gains.for_each(|(to, scale)| *to = unit / scale);
            },
        );
        self.residual_factor = inverse(noise);
        Ok(())
    }

    fn require_invertible(&self, cx: &Ctx, set: usize, noise: f64) -> Result<()> {
        let (precision, (count, columns)) =
            (self.batch.precision, (self.scores.len(), self.row.len()));
        let offset: f64 = self.mean().iter().zip(&self.fit.scale).map(|(m, s)| m.abs() / s).sum();
        let floor = (rules::null_ratio(precision).sqrt() * largest(&self.fit.along))
            .max(precision.storage_ratio(1.0, columns).sqrt() * offset);
        // Only noise that may be rounding needs the closer look of a single fit's density.
        let mean = Dense::from(MatrixView::from(aview1(self.mean()).insert_axis(Axis(0))));
        let invertible = self.fit.along.iter().all(|&along| along > 0.0)
            && (count >= columns
                || noise > floor
                || self.fit.to_pca(self.batch, set)?.log_density_of(cx, &mean).is_ok());
        require!(
            invertible,
            "its covariance is singular, so there is no distance. Pass a ridge above 0, or fit \
             fewer components, so that some noise remains"
        );
        Ok(())
    }

    /// `scores = axes·standardized(row)`.
    #[inline(always)]
    fn project_row(&mut self, single: bool) {
        self.fit.standardizer.apply_to_row(&mut self.row);
        if self.own_axes.is_empty() {
            self.scores.fill(0.0);
            let narrow = single.then_some(&mut self.narrow);
            return add_product(self.axes, &self.row, narrow, &mut self.scores);
        }
        for (score, axis) in self.scores.iter_mut().zip(self.own_axes.chunks_exact(self.row.len()))
        {
            *score = dot(axis, &self.row);
        }
    }

    /// `row += axesᵀ·scores`.
    #[inline(always)]
    fn add_components(&mut self, single: bool) {
        if self.own_axes.is_empty() {
            let narrow = single.then_some(&mut self.narrow);
            return add_product(self.axes.t(), &self.scores, narrow, &mut self.row);
        }
        for (&score, axis) in self.scores.iter().zip(self.own_axes.chunks_exact(self.row.len())) {
            axpy(&mut self.row, score, axis);
        }
    }

    /// Maps row `i`, and says whether the result is finite.
    #[inline(always)]
    fn apply_to_row<T: Real>(&mut self, entries: MatrixView, i: usize, out: &mut [T]) -> bool {
        let single = T::PRECISION == Precision::Single;
        match self.method {
            Method::Transform => {
                entries.read_row(i, &mut self.row, 1);
                self.project_row(single);
                let scores = self.scores.iter().zip(&self.factors);
                out.iter_mut().zip(scores).for_each(|(to, (t, factor))| *to = T::of(t * factor));
            }
            Method::Inverse => {
                entries.read_row(i, &mut self.scores, 1);
                self.scores.iter_mut().zip(&self.factors).for_each(|(t, factor)| *t *= factor);
                self.row.fill(0.0);
                self.add_components(single);
                let terms = self.row.iter().zip(&self.fit.scale).zip(&self.fit.standardizer.mean);
                out.iter_mut().zip(terms).for_each(|(to, ((z, s), m))| *to = T::of(z * s + m));
            }
            Method::Distance { squared, .. } => {
                entries.read_run(i, &mut self.row);
                self.project_row(single);
                let mut sum = 0.0;
                if self.scores.len() < self.row.len() {
                    self.scores.iter_mut().for_each(|score| *score = -*score);
                    self.add_components(single);
                    sum = dot(&self.row, &self.row) * self.residual_factor.powi(2);
                }
                self.scores.iter_mut().zip(&self.factors).for_each(|(t, factor)| *t *= factor);
                sum += dot(&self.scores, &self.scores);
                out[0] = T::of(if squared { sum } else { sum.sqrt() });
            }
        }
        out.iter().fold(true, |finite, value| finite & value.is_finite())
    }

    /// Maps rows one at a time if they are few. The blocked products also name any bad entry.
    pub fn apply<T: Real>(
        &mut self,
        cx: &Ctx,
        entries: MatrixView,
        mut out: ArrayViewMut2<T>,
    ) -> Result<()> {
        let (rows, width, shape) = (out.nrows(), out.ncols(), (self.scores.len(), self.row.len()));
        if rows <= FEW_ROWS || rows * shape.0 * shape.1 <= BLOCKED {
            let (results, mut finite) = (out.as_slice_mut().expect("row-major"), true);
            for (i, result) in results.chunks_exact_mut(width).enumerate() {
                finite &= self.apply_to_row(entries, i, result);
            }
            if finite {
                return Ok(());
            }
        }
        let axes = match self.own_axes.is_empty() {
            true => self.axes.to_array()?,
            false => Array2::from_shape_vec(shape, self.own_axes.clone()).expect("of that size"),
        };
        let (standardizer, factors) = (&self.fit.standardizer, aview1(&self.factors));
        let results = match self.method {
            Method::Transform => {
                let matrix = axes * factors.insert_axis(Axis(1));
                project(cx, entries, standardizer, matrix.view().into(), Finish::default())?
            }
            Method::Inverse => {
                let matrix = axes * factors.insert_axis(Axis(1)) * aview1(&self.fit.scale);
                let as_given = Standardizer::identity(shape.0);
                let finish = Finish { gains: None, offsets: Some(&standardizer.mean) };
                project(cx, entries, &as_given, matrix.t().into(), finish)?
            }
            Method::Distance { squared, .. } => {
                let form = (axes.view(), &self.factors[..]);
                let found = distances(cx, entries, standardizer, form, shape.0 < shape.1)?;
                for (i, to) in out.iter_mut().enumerate() {
                    let outside =
                        found.outside.get(i).map(|sum| sum * self.residual_factor.powi(2));
                    let sum = found.within[i] + outside.unwrap_or(0.0);
                    *to = T::of(if squared { sum } else { sum.sqrt() });
                }
                return Ok(());
            }
        };
        out.assign(&results.into_array::<T>()?);
        Ok(())
    }
}
