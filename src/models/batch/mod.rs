//! PCA of many data sets in one call.
//!
//! Small members go eight at a time through [`small`]. Large ones, and any that hold something out
//! of the ordinary, go through the same code as a single fit.

mod apply;
mod small;

use ndarray::{Array2, ArrayViewMut2, Axis};

pub use apply::{Maps, apply};

use super::pca::Pca;
use crate::error::{Error, Result, require};
use crate::linalg::lanes::LANES;
use crate::linalg::{Cells, vectorized, with_floats};
use crate::memory::{ensure, zeros};
use crate::parallel::{Ctx, Split, steps};
use crate::real::Real;
use crate::sources::Dense;
use crate::spectrum::{Count, Request};
use small::Workspace;

/// Data sets with the same columns.
#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub count: usize,
    pub columns: usize,
    /// The rows of all members together.
    pub rows: usize,
    pub get: &'a (dyn Fn(usize) -> Cells<'a> + Sync),
}

#[derive(Clone, Copy)]
pub struct Options {
    pub count: usize,
    pub scale: bool,
    /// Mark a bad member and go on, rather than fail.
    pub tolerant: bool,
}

/// Results with a row per member. A member that failed has NaN throughout.
#[derive(Debug, Clone)]
pub struct Batch<M, W> {
    /// The axes, one after another.
    pub axes: M,
    pub variances: M,
    pub ratios: M,
    /// The mean is the sum of the two terms.
    pub mean: W,
    pub mean_low: W,
    /// No columns unless the data is scaled.
    pub scale: W,
    /// The deviation along each axis, negated if it is null, and then that of the noise.
    pub deviations: W,
}

type Part<'a, T> = Batch<ArrayViewMut2<'a, T>, ArrayViewMut2<'a, f64>>;

impl<T: Real> Batch<Array2<T>, Array2<f64>> {
    pub fn fit(cx: &Ctx, members: Members, options: Options) -> Result<Self> {
        let (size, columns, count) = (members.count, members.columns, options.count);
        require!(size > 0 && columns > 0, "the batch has {size} members of {columns} columns");
        require!(count <= columns, "n_components={count} must be at most n_features={columns}");
        ensure(
            8.0 * size as f64 * (count + 3) as f64 * columns as f64,
            "fit fewer members at a time",
        )?;
        // Clearing the results takes long enough to share.
        let narrow =
            || Ok([zeros(size, count * columns)?, zeros(size, count)?, zeros(size, count)?]);
        let wide = || {
            let scale = zeros(size, if options.scale { columns } else { 0 })?;
            let terms = [zeros(size, columns)?, zeros(size, columns)?];
            Ok((terms, scale, zeros(size, count + 1)?))
        };
        let ([axes, variances, ratios], ([mean, mean_low], scale, deviations)) =
            cx.join(narrow, wide)?;
        let mut batch = Self { axes, variances, ratios, mean, mean_low, scale, deviations };
        let rows = members.rows / size + 1;
        let split = Split::new(size, (rows + 20 * columns) * columns * (columns + 4), 1);
        let split = if Workspace::suits(rows, columns) { split.aligned(LANES) } else { split };
        // With few tasks, each must use the threads itself.
        let inner = if split.count() < 64 { cx.silent() } else { cx.serial() };
        cx.each(split.parts().zip(batch.parts(split.size)), |(range, mut part)| {
            let mut workspace = Workspace::default();
            for group in steps(range.clone(), LANES) {
                let at = group.start - range.start;
                let done = workspace.fit(members, group.clone(), options, &mut part, at);
                for (lane, index) in group.enumerate().filter(|(lane, _)| !done[*lane]) {
                    match part.fit_one(&inner, (members.get)(index), options, at + lane) {
                        Err(Error::NonFinite { .. } | Error::Invalid(_)) if options.tolerant => {
                            part.fail(at + lane);
                        }
                        Err(Error::Interrupted) => return Err(Error::Interrupted),
                        result => {
                            result.map_err(|cause| Error::Member { index, cause: cause.into() })?
                        }
                    }
                }
                cx.check()?;
            }
            Ok(())
        })?;
        Ok(batch)
    }

    /// How many members have only null components, have any, and have a variance out of range.
    pub fn oddities(&self, cx: &Ctx) -> Result<[usize; 3]> {
        let (size, width) = self.deviations.dim();
        let cells = self.deviations.as_slice().expect("row-major");
        let part = |members: std::ops::Range<usize>| {
            let mut counts = [0; 3];
            let cells = &cells[members.start * width..members.end * width];
            let plain = |d: f64| d.is_sign_positive() & ((d == 0.0) | T::PRECISION.holds(d * d));
            let all_plain = vectorized(
                #[inline(always)]
                || cells.iter().fold(width > 1, |all, &d| all & plain(d)),
            );
            for member in cells.chunks_exact(width).take_while(|_| !all_plain) {
                let kept = &member[..width - 1];
                let nulls = kept.iter().filter(|deviation| deviation.is_sign_negative()).count();
                let lost = kept.iter().any(|&d| d > 0.0 && !T::PRECISION.holds(d * d));
                counts[0] += usize::from(nulls == kept.len());
                counts[1] += usize::from(nulls > 0);
                counts[2] += usize::from(lost);
            }
            Ok(counts)
        };
        cx.reduce(Split::new(size, 8 * width, 1), part, |a, b| Ok([0, 1, 2].map(|i| a[i] + b[i])))
    }

    fn parts(&mut self, size: usize) -> impl Iterator<Item = Part<'_, T>> {
        let mut narrow = [&mut self.axes, &mut self.variances, &mut self.ratios]
            .map(|matrix| matrix.axis_chunks_iter_mut(Axis(0), size));
        let mut wide = [&mut self.mean, &mut self.mean_low, &mut self.scale, &mut self.deviations]
            .map(|matrix| matrix.axis_chunks_iter_mut(Axis(0), size));
        std::iter::from_fn(move || {
            Some(Batch {
                axes: narrow[0].next()?,
                variances: narrow[1].next()?,
                ratios: narrow[2].next()?,
                mean: wide[0].next()?,
                mean_low: wide[1].next()?,
                scale: wide[2].next()?,
                deviations: wide[3].next()?,
            })
        })
    }
}

impl<T: Real> Part<'_, T> {
    fn fit_one(&mut self, cx: &Ctx, cells: Cells, options: Options, at: usize) -> Result<()> {
        let request =
            Request { scale: options.scale, ..Request::centred(Count::Fixed(options.count)) };
        let pca = Pca::fit(cx, &Dense::from(cells), &request)?;
        if !pca.converged {
            return Err(Error::NotConverged);
        }
        let mut row = self.axes.row_mut(at);
        with_floats!(&pca.axes, axes => row.iter_mut().zip(axes).for_each(|(to, x)| *to = T::of(x.wide())));
        for (i, &deviation) in pca.deviations.iter().enumerate() {
            self.variances[[at, i]] = T::of(deviation * deviation);
            self.ratios[[at, i]] = T::of(pca.ratios[i]);
            self.deviations[[at, i]] = if pca.null[i] { -deviation } else { deviation };
        }
        self.deviations[[at, options.count]] = pca.noise_deviation;
        let ([mean, mean_low], scale) = (pca.mean, pca.scale.unwrap_or_default());
        for (to, from) in
            [(&mut self.mean, mean), (&mut self.mean_low, mean_low), (&mut self.scale, scale)]
        {
            to.row_mut(at).assign(&ndarray::aview1(&from));
        }
        Ok(())
    }

    fn fail(&mut self, at: usize) {
        for matrix in [&mut self.axes, &mut self.variances, &mut self.ratios] {
            matrix.row_mut(at).fill(T::nan());
        }
        for matrix in [&mut self.mean, &mut self.mean_low, &mut self.scale, &mut self.deviations] {
            matrix.row_mut(at).fill(f64::NAN);
        }
    }
}
