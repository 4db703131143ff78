//! PCA of many data sets in one call.
//!
//! Small members go eight at a time through [`small`]. Large ones, and any that hold something out
//! of the ordinary, go through the same code as a single fit. Long windows of one table
//! start from moments that [`rolling`] shares between them.

mod align;
mod apply;
mod fits;
mod members;
mod rolling;
mod small;
mod workspace;

use ndarray::{Array2, ArrayView1, ArrayViewMut2, Axis};

pub use align::aligned;
pub use apply::{Maps, apply};
pub use fits::{BatchOptions, PcaBatch, fit_batch, fit_batch_picked, fit_batch_with, fit_rolling};
pub use members::Members;

use super::pca::{Deviations, Pca, PcaOptions};
use crate::error::{Error, Result, require};
use crate::kernels::lanes::LANES;
use crate::kernels::{Floats, MatrixView, vectorized, with_floats};
use crate::memory::{ensure, zeros};
use crate::parallel::{Ctx, Split, steps};
use crate::real::Real;
use crate::sources::{Dense, Picked, Source};
use crate::spectrum::{Count, SolverKind};
use rolling::{Slider, Windows};
use workspace::Workspace;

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
    /// Of picked members, one column with their rows.
    pub sizes: W,
}

type Part<'a, T> = Batch<ArrayViewMut2<'a, T>, ArrayViewMut2<'a, f64>>;

impl<T: Real> Batch<Array2<T>, Array2<f64>> {
    pub fn fit(cx: &Ctx, members: Members, options: Options) -> Result<Self> {
        Self::fit_any(cx, members, (0, None), options)
    }

    /// Member `b` is the `length` rows from row `b·step`.
    pub fn fit_windows(
        cx: &Ctx,
        table: MatrixView,
        (length, step): (usize, usize),
        options: Options,
    ) -> Result<Self> {
        let windows = Windows::new(cx, table, length, step)?;
        require!(
            options.count <= length,
            "n_components={} must be at most window={length}",
            options.count
        );
        let (count, columns, get) =
            (windows.count, table.columns(), |index| windows.entries(index));
        let members =
            Members { count, columns, rows: count.saturating_mul(length), get: &get, table: None };
        Self::fit_any(cx, members, (step, windows.run().map(|run| (&windows, run))), options)
    }

    /// Members that are windows lie `step` rows apart. If `sliding`, runs of them share their moments.
    fn fit_any(
        cx: &Ctx,
        members: Members,
        (step, sliding): (usize, Option<(&Windows, usize)>),
        options: Options,
    ) -> Result<Self> {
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
        let sizes = zeros(size, usize::from(members.table.is_some()))?;
        let mut batch = Self { axes, variances, ratios, mean, mean_low, scale, deviations, sizes };
        let rows = sliding.map_or(members.rows / size + 1, |_| 4 * step);
        let split = Split::new(size, (rows + 20 * columns) * columns * (columns + 4), 1);
        let split = match sliding {
            Some((_, run)) => split.aligned(run),
            None if Workspace::suits(rows, columns) => split.aligned(LANES),
            None => split,
        };
        // With few tasks, each must use the threads itself.
        let inner = if split.count() < 64 { cx.silent() } else { cx.serial() };
        cx.each(split.parts().zip(batch.parts(split.size)), |(range, mut part)| {
            let (mut workspace, mut positions) = (Workspace::default(), Vec::new());
            let mut slider = sliding.map(|(windows, run)| Slider::new(windows, run)).transpose()?;
            for group in steps(range.clone(), LANES) {
                let at = group.start - range.start;
                let mut done = [false; LANES];
                if let Some(slider) = &mut slider {
                    group.clone().try_for_each(|index| slider.advance(&inner, index))?;
                    if Workspace::suits(0, columns) {
                        done = workspace.fit_moments(
                            (slider, columns),
                            group.clone(),
                            options,
                            &mut part,
                            at,
                        );
                    } else {
                        for (lane, index) in group.clone().enumerate() {
                            let pca = slider.moments(index).pca(&inner, options, T::PRECISION)?;
                            done[lane] = pca.map(|pca| part.put(pca, at + lane)).is_some();
                        }
                    }
                }
                if slider.is_none()
                    || (done.contains(&false) && Workspace::suits(members.height(0), columns))
                {
                    done = workspace.fit(members, group.clone(), options, &mut part, at);
                }
                for (lane, index) in group.enumerate().filter(|(lane, _)| !done[*lane]) {
                    if members.table.is_some() {
                        members.positions(index, None, &mut positions)?;
                        part.sizes[[at + lane, 0]] = positions.len() as f64;
                    }
                    let mut fit =
                        |rows: &dyn Source| part.fit_one(&inner, rows, options, at + lane);
                    let fitted = match members.table {
                        None => fit(&Dense::from((members.get)(index)))
                            .map_err(|error| error.in_block(index * step)),
                        Some(table) => Picked { table, rows: &positions }.as_source(fit),
                    };
                    match fitted {
                        Err(Error::NonFinite { .. } | Error::Invalid(_) | Error::Overflow)
                            if options.tolerant =>
                        {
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
        let entries = self.deviations.as_slice().expect("row-major");
        let part = |members: std::ops::Range<usize>| {
            let mut counts = [0; 3];
            let entries = &entries[members.start * width..members.end * width];
            let plain = |d: f64| d.is_sign_positive() & ((d == 0.0) | T::PRECISION.holds(d * d));
            let all_plain = vectorized(
                #[inline(always)]
                || entries.iter().fold(width > 1, |all, &d| all & plain(d)),
            );
            for member in entries.chunks_exact(width).take_while(|_| !all_plain) {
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
        let mut wide = [
            &mut self.mean,
            &mut self.mean_low,
            &mut self.scale,
            &mut self.deviations,
            &mut self.sizes,
        ]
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
                sizes: wide[4].next()?,
            })
        })
    }
}

impl<T: Real> Part<'_, T> {
    fn fit_one(&mut self, cx: &Ctx, rows: &dyn Source, options: Options, at: usize) -> Result<()> {
        let pca =
            Pca::solve(cx, rows, &PcaOptions::of(Count::Fixed(options.count), options.scale))?;
        super::if_converged(pca.converged, pca).map(|pca| self.put(pca, at))
    }

    fn put(&mut self, pca: Pca, at: usize) {
        let mut row = self.axes.row_mut(at);
        with_floats!(&pca.axes, axes => row.iter_mut().zip(axes).for_each(|(to, x)| *to = T::of(x.wide())));
        for (i, &deviation) in pca.deviations.along.iter().enumerate() {
            self.variances[[at, i]] = T::of(deviation * deviation);
            self.ratios[[at, i]] = T::of(pca.ratios[i]);
            self.deviations[[at, i]] = if pca.deviations.null[i] { -deviation } else { deviation };
        }
        self.deviations[[at, pca.ratios.len()]] = pca.deviations.noise;
        let ([mean, mean_low], scale) = (pca.mean, pca.scale.unwrap_or_default());
        for (to, from) in
            [(&mut self.mean, mean), (&mut self.mean_low, mean_low), (&mut self.scale, scale)]
        {
            to.row_mut(at).assign(&ndarray::aview1(&from));
        }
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

/// One member of a [`Batch`] as a fit of its own. `deviations` is its row of that matrix.
pub(crate) fn member(
    (mean, scale): ([Vec<f64>; 2], Vec<f64>),
    axes: Floats,
    deviations: ArrayView1<f64>,
    rows: usize,
) -> Result<Pca> {
    let (count, columns) = (axes.entries().rows(), axes.entries().columns());
    require!(deviations.len() == count + 1 && rows > 0, "the batch's arrays do not fit each other");
    let noise = deviations[count];
    require!(
        !noise.is_nan(),
        "this member's fit failed: it has an entry that is not finite, or too few rows"
    );
    let along: Vec<_> = deviations.iter().take(count).map(|deviation| deviation.abs()).collect();
    let others = rows.min(columns).saturating_sub(count) as f64;
    let total = along.iter().fold(noise * others.sqrt(), |sum, along| sum.hypot(*along));
    let null =
        deviations.iter().take(count).map(|deviation| deviation.is_sign_negative()).collect();
    let deviations = Deviations { along, null, noise, total };
    Ok(Pca {
        mean,
        scale: Some(scale).filter(|scale| !scale.is_empty()),
        singular_values: deviations
            .along
            .iter()
            .map(|along| along * ((rows - 1) as f64).sqrt())
            .collect(),
        ratios: deviations.shares(),
        deviations,
        whiten: false,
        missing_values: Default::default(),
        rows,
        weight: rows as f64,
        effective_rows: rows as f64,
        solver: SolverKind::Covariance,
        converged: true,
        precision: axes.entries().precision(),
        axes,
    })
}
