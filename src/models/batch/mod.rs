//! PCA of many data sets in one call.
//!
//! Small members go eight at a time through [`small`]. Large ones, and any that hold something out
//! of the ordinary, go through the same code as a single fit.

mod apply;
mod fits;
mod small;

use ndarray::{Array2, ArrayView1, ArrayViewMut2, Axis};

pub use apply::{Maps, apply};
pub use fits::{BatchOptions, PcaBatch, fit_batch, fit_batch_with};

use super::pca::{Deviations, Pca, PcaOptions};
use crate::error::{Error, Result, require};
use crate::linalg::lanes::LANES;
use crate::linalg::{Cells, Floats, vectorized, with_floats};
use crate::memory::{ensure, zeros};
use crate::parallel::{Ctx, Split, steps};
use crate::real::Real;
use crate::sources::Dense;
use crate::spectrum::{Count, Route};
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

impl<'a> Members<'a> {
    /// Members that may differ in their number of rows.
    pub fn checked(count: usize, get: &'a (dyn Fn(usize) -> Cells<'a> + Sync)) -> Result<Self> {
        require!(count > 0, "the batch has no members");
        let (columns, mut rows) = (get(0).columns(), 0);
        for index in 0..count {
            let (cells, own) = (get(index), get(index).columns());
            if own != columns {
                let cause =
                    Error::Invalid(format!("it has {own} columns, and the first has {columns}"));
                return Err(Error::Member { index, cause: cause.into() });
            }
            rows += cells.rows();
        }
        Ok(Self { count, columns, rows, get })
    }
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
        let pca = Pca::solve(
            cx,
            &Dense::from(cells),
            &PcaOptions::of(Count::Fixed(options.count), options.scale),
        )?;
        if !pca.converged {
            return Err(Error::NotConverged);
        }
        let mut row = self.axes.row_mut(at);
        with_floats!(&pca.axes, axes => row.iter_mut().zip(axes).for_each(|(to, x)| *to = T::of(x.wide())));
        for (i, &deviation) in pca.deviations.along.iter().enumerate() {
            self.variances[[at, i]] = T::of(deviation * deviation);
            self.ratios[[at, i]] = T::of(pca.ratios[i]);
            self.deviations[[at, i]] = if pca.deviations.null[i] { -deviation } else { deviation };
        }
        self.deviations[[at, options.count]] = pca.deviations.noise;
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

/// One member of a [`Batch`] as a fit of its own. `deviations` is its row of that matrix.
pub(crate) fn member(
    (mean, scale): ([Vec<f64>; 2], Vec<f64>),
    axes: Floats,
    deviations: ArrayView1<f64>,
    rows: usize,
) -> Result<Pca> {
    let (count, columns) = (axes.cells().rows(), axes.cells().columns());
    require!(deviations.len() == count + 1 && rows > 0, "the batch's arrays do not fit each other");
    let noise = deviations[count];
    require!(
        !noise.is_nan(),
        "this member's fit failed: it has a cell that is not finite, or too few rows"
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
        gaps: Default::default(),
        rows,
        weight: rows as f64,
        route: Route::Covariance,
        converged: true,
        precision: axes.cells().precision(),
        axes,
    })
}
