//! What a batch fit is asked for, and the arrays that it fills.

use ndarray::{Array2, ArrayViewMut2, Axis, aview1, s};

use crate::error::Result;
use crate::kernels::lanes::{Lanes, deinterleave};
use crate::kernels::{vectorized, with_floats};
use crate::memory::{ensure, zeros};
use crate::models::pca::{Pca, PcaOptions};
use crate::parallel::Ctx;
use crate::real::Real;
use crate::solvers::orthonormalize_after;
use crate::spectrum::{Count, rules};

#[derive(Clone, Copy)]
pub struct BatchRequest {
    pub count: usize,
    /// A data set with fewer rows than this fails. One with fewer than `count` gets null components.
    pub least_rows: usize,
    pub scale: bool,
    /// Mark a bad data set and go on, rather than fail.
    pub tolerant: bool,
}

impl BatchRequest {
    /// The options for the single fit of a data set with this many rows.
    pub fn of_one(self, rows: usize) -> PcaOptions {
        let count = if self.least_rows > 2 { self.count } else { self.count.min(rows) };
        PcaOptions::of(Count::Fixed(count), self.scale)
    }
}

/// Results with a row per data set. A data set that failed has NaN throughout.
pub struct Results<M, W> {
    /// The axes, one after another.
    pub axes: M,
    pub variances: M,
    pub ratios: M,
    /// The mean is the sum of the two terms.
    pub mean: W,
    pub mean_low: W,
    /// No columns unless the data is scaled.
    pub scale: W,
    /// The standard deviation along each axis, negated if it is null, and then that of the noise.
    pub deviations: W,
    /// One column, with each data set's number of rows.
    pub sizes: W,
}

/// The rows of the results that one task fills.
pub type Part<'a, T> = Results<ArrayViewMut2<'a, T>, ArrayViewMut2<'a, f64>>;

impl<T: Real> Results<Array2<T>, Array2<f64>> {
    pub fn zeros(cx: &Ctx, (size, columns): (usize, usize), request: BatchRequest) -> Result<Self> {
        let count = request.count;
        let bytes = 8.0 * size as f64 * (count + 3) as f64 * columns as f64;
        ensure(bytes, "fit fewer data sets at a time")?;
        Ok(Self {
            axes: cx.zeros(size, count * columns)?,
            variances: cx.zeros(size, count)?,
            ratios: cx.zeros(size, count)?,
            mean: cx.zeros(size, columns)?,
            mean_low: cx.zeros(size, columns)?,
            scale: cx.zeros(size, if request.scale { columns } else { 0 })?,
            deviations: cx.zeros(size, count + 1)?,
            sizes: cx.zeros(size, 1)?,
        })
    }

    pub fn parts(&mut self, size: usize) -> impl Iterator<Item = Part<'_, T>> {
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
            Some(Results {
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
    /// Writes a single fit to row `at`. The components that it lacks are null, and complete its axes.
    pub fn put(&mut self, cx: &Ctx, pca: Pca, at: usize) -> Result<()> {
        let (found, count) = (pca.ratios.len(), self.ratios.ncols());
        let shape = (count, self.mean.ncols());
        let mut axes = self.axes.row_mut(at).into_shape_with_order(shape).expect("row-major");
        let own = pca.axes.into_floats()?;
        with_floats!(&own, own => axes.iter_mut().zip(own).for_each(|(to, x)| *to = T::of(x.wide())));
        if found < count {
            let mut whole = zeros::<f64>(count, shape.1)?;
            whole.slice_mut(s![..found, ..]).assign(&own.into_array::<f64>()?);
            orthonormalize_after(cx, whole.view_mut(), found)?;
            rules::fix_signs(cx, whole.slice_mut(s![found.., ..]), T::PRECISION)?;
            axes.zip_mut_with(&whole, |to, &entry| *to = T::of(entry));
        }
        for i in 0..count {
            let deviation = pca.deviations.along.get(i).copied().unwrap_or(0.0);
            let null = pca.deviations.null.get(i).is_none_or(|&null| null);
            self.variances[[at, i]] = T::of(deviation * deviation);
            self.ratios[[at, i]] = T::of(pca.ratios.get(i).copied().unwrap_or(0.0));
            self.deviations[[at, i]] = if null { -deviation } else { deviation };
        }
        self.deviations[[at, count]] = pca.deviations.noise;
        self.sizes[[at, 0]] = pca.rows as f64;
        let ([mean, mean_low], scale) = (pca.mean, pca.scale.0.unwrap_or_default());
        for (to, from) in
            [(&mut self.mean, mean), (&mut self.mean_low, mean_low), (&mut self.scale, scale)]
        {
            to.row_mut(at).assign(&aview1(&from));
        }
        Ok(())
    }

    /// Writes the results of eight data sets, one in each lane, to the rows from `at` on that exist.
    #[inline(never)]
    pub fn put_lanes(&mut self, found: &Results<&mut [Lanes], &mut [Lanes]>, at: usize) {
        deinterleave(found.axes, &mut self.axes, at);
        deinterleave(found.variances, &mut self.variances, at);
        deinterleave(found.ratios, &mut self.ratios, at);
        deinterleave(found.mean, &mut self.mean, at);
        deinterleave(found.mean_low, &mut self.mean_low, at);
        deinterleave(found.scale, &mut self.scale, at);
        deinterleave(found.deviations, &mut self.deviations, at);
        deinterleave(found.sizes, &mut self.sizes, at);
    }

    pub fn fail(&mut self, at: usize) {
        for matrix in [&mut self.axes, &mut self.variances, &mut self.ratios] {
            matrix.row_mut(at).fill(T::nan());
        }
        for matrix in [&mut self.mean, &mut self.mean_low, &mut self.scale, &mut self.deviations] {
            matrix.row_mut(at).fill(f64::NAN);
        }
    }

    /// Sets `ok` for each data set, and counts those that call for a warning.
    pub fn review(&self, ok: &mut [bool]) -> Oddities {
        let (width, mut found) = (self.deviations.ncols(), Oddities::default());
        let entries = self.deviations.as_slice().expect("row-major");
        let plain = |d: f64| d.is_sign_positive() & ((d == 0.0) | T::PRECISION.holds(d * d));
        if vectorized(
            #[inline(always)]
            || entries.iter().fold(width > 1, |all, &d| all & plain(d)),
        ) {
            ok.fill(true);
            return found;
        }
        for (set, ok) in entries.chunks_exact(width).zip(ok) {
            let kept = &set[..width - 1];
            let nulls = kept.iter().filter(|deviation| deviation.is_sign_negative()).count();
            let lost = kept.iter().any(|&d| d > 0.0 && !T::PRECISION.holds(d * d));
            *ok = !set[0].is_nan();
            found.constant += usize::from(nulls == kept.len());
            found.deficient += usize::from(nulls > 0);
            found.out_of_range += usize::from(lost);
        }
        found
    }
}

/// How many data sets have only null components, have any, and have a variance out of range.
#[derive(Debug, Clone, Copy, Default)]
pub struct Oddities {
    pub constant: usize,
    pub deficient: usize,
    pub out_of_range: usize,
}

impl std::ops::Add for Oddities {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            constant: self.constant + other.constant,
            deficient: self.deficient + other.deficient,
            out_of_range: self.out_of_range + other.out_of_range,
        }
    }
}
