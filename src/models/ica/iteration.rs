//! The fixed-point iteration on whitened rows.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::{Contrast, IcaOptions};
use crate::error::{Result, require};
use crate::kernels::{Block, Float, Lookahead, MatrixView, Product, multiply, product, vectorized};
use crate::memory::{converted, copy, zeros};
use crate::moments::Standardizer;
use crate::parallel::{Ctx, Split, steps};
use crate::real::Precision;
use crate::solvers::{nearest_orthogonal, orthonormalize};
use crate::sources::Loader;
use crate::state::{Function, Value};

/// Rows in a block.
const HEIGHT: usize = 96;

/// The whitened data, a row per sample.
pub struct White<T>(Array2<T>);

impl<T: Float> White<T> {
    pub fn new(
        cx: &Ctx,
        entries: MatrixView,
        standardizer: &Standardizer,
        whitening: ArrayView2<f64>,
    ) -> Result<Self> {
        let (loader, matrix) = (
            Loader::<f64>::new(cx, entries.into(), standardizer)?,
            Block::<f64>::of(whitening.t().into())?,
        );
        let height = ((1 << 15) / entries.columns()).clamp(8, HEIGHT);
        let mut out = cx.zeros::<T>(entries.rows(), whitening.nrows())?;
        let split = Split::new(entries.rows(), whitening.len(), height).aligned(height);
        cx.each(
            split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)),
            |(part, mut out)| {
                let mut block = loader.flat((height, entries.columns()))?;
                for (rows, out) in
                    steps(part, height).zip(out.axis_chunks_iter_mut(Axis(0), height))
                {
                    let ahead = Lookahead::over(entries.row_range(rows.end..rows.end + height));
                    let centred = loader.view((rows, 0..entries.columns()), &mut block);
                    multiply(centred.view(), &matrix, out, Product::default(), ahead);
                    cx.check()?;
                }
                Ok(())
            },
        )?;
        Ok(Self(out))
    }

    /// The update of each vector, in one pass.
    fn update(
        &self,
        cx: &Ctx,
        vectors: ArrayView2<f64>,
        options: &IcaOptions,
    ) -> Result<Array2<f64>> {
        let ((rows, order), count) = (self.0.dim(), vectors.nrows());
        let (sums, slopes) = if let Some(Function(function)) = &options.custom {
            let data = MatrixView::from(self.0.view()).to_array()?;
            let sources = Value::Matrix(product(cx, vectors, data.t())?.into());
            let mut results = function(cx, vec![sources])?.into_iter();
            let (values, slopes) = results.next().zip(results.next()).unwrap_or_default();
            let slopes = slopes.into_raw_vec_and_offset().0;
            require!(
                values.dim() == (count, rows) && slopes.len() == count,
                "fun returned the wrong shapes"
            );
            (product(cx, values.view(), data.view())?, Array1::from(slopes) * rows as f64)
        } else {
            let narrow = converted::<_, T>(vectors)?;
            let part = |range: Range<usize>| {
                let (mut sums, mut slopes) = (zeros::<f64>(count, order)?, Array1::zeros(count));
                let mut blocks = [Block::panels(order, HEIGHT)?, Block::panels(HEIGHT, order)?];
                let mut sources = zeros::<T>(count, HEIGHT)?;
                for range in steps(range, HEIGHT) {
                    let all = MatrixView::from(self.0.view());
                    let (entries, next) = (
                        all.row_range(range.clone()),
                        all.row_range(range.end..range.end + HEIGHT),
                    );
                    blocks[0].load(entries.t(), crate::kernels::Conversion::Copy);
                    blocks[1].load(entries, crate::kernels::Conversion::Copy);
                    let mut sources = sources.slice_mut(s![.., ..range.len()]);
                    multiply(
                        narrow.view(),
                        &blocks[0],
                        sources.view_mut(),
                        Product::default(),
                        Lookahead::none(),
                    );
                    vectorized(
                        #[inline(always)]
                        || {
                            for (line, slope) in sources.outer_iter_mut().zip(&mut slopes) {
                                *slope +=
                                    apply_contrast(line.into_slice().expect("contiguous"), options);
                            }
                        },
                    );
                    let add = Product { add: true, ..Product::default() };
                    multiply(
                        sources.view(),
                        &blocks[1],
                        sums.view_mut(),
                        add,
                        Lookahead::over(next),
                    );
                    cx.check()?;
                }
                Ok((sums, slopes))
            };
            let split = Split::new(rows, 2 * count * (order + 16), 4 * HEIGHT).aligned(HEIGHT);
            cx.reduce(split, part, |a, b| Ok((a.0 + b.0, a.1 + b.1)))?
        };
        let update = sums - copy(vectors)? * slopes.insert_axis(Axis(1));
        require!(
            update.iter().all(|x| x.is_finite()),
            "the contrast function is not finite on this data"
        );
        Ok(update)
    }

    /// Moves `vectors`, kept orthogonal to `fixed`, until they settle. Returns the steps if they did.
    fn iterate(
        &self,
        cx: &Ctx,
        vectors: &mut Array2<f64>,
        fixed: Option<ArrayView2<f64>>,
        options: &IcaOptions,
    ) -> Result<Option<usize>> {
        let tidy = |vectors: Array2<f64>| match fixed {
            None => nearest_orthogonal(cx, vectors.view()),
            Some(fixed) => {
                let unit = crate::real::unit_for(crate::real::largest(&vectors), Precision::Double);
                let mut all = zeros(fixed.nrows() + 1, fixed.ncols())?;
                all.slice_mut(s![..-1, ..]).assign(&fixed);
                all.slice_mut(s![-1.., ..]).assign(&(vectors * unit));
                orthonormalize(cx, all.view_mut(), 0)?;
                Ok(all.slice_move(s![-1.., ..]))
            }
        };
        *vectors = tidy(copy(vectors.view())?)?;
        cx.begin("FastICA", options.most_steps);
        for step in 1..=options.most_steps {
            let next = tidy(self.update(cx, vectors.view(), options)?)?;
            let cosines = next.outer_iter().zip(vectors.outer_iter()).map(|(a, b)| a.dot(&b));
            let change = cosines.fold(0.0, |top: f64, cos| top.max((1.0 - cos.abs()).abs()));
            *vectors = next;
            if change < options.tolerance {
                return Ok(Some(step));
            }
            cx.advance(1)?;
        }
        Ok(None)
    }

    /// The rotation, the most steps that any vector took, and whether all settled.
    pub fn unmix(
        &self,
        cx: &Ctx,
        mut vectors: Array2<f64>,
        options: &IcaOptions,
    ) -> Result<(Array2<f64>, usize, bool)> {
        let mut outcomes = Vec::new();
        if options.deflation {
            for i in 0..vectors.nrows() {
                let mut vector = vectors.slice(s![i..=i, ..]).to_owned();
                outcomes.push(self.iterate(
                    cx,
                    &mut vector,
                    Some(vectors.slice(s![..i, ..])),
                    options,
                )?);
                vectors.slice_mut(s![i..=i, ..]).assign(&vector);
            }
        } else {
            outcomes.push(self.iterate(cx, &mut vectors, None, options)?);
        }
        let steps = outcomes.iter().map(|steps| steps.unwrap_or(options.most_steps)).max();
        Ok((vectors, steps.unwrap_or(1), outcomes.iter().all(Option::is_some)))
    }
}

/// Replaces values with `g` of them, and returns the sum of `g′`.
#[inline(always)]
fn apply_contrast<T: Float>(values: &mut [T], options: &IcaOptions) -> f64 {
    let alpha = options.alpha;
    let (mut slopes, one) = ([T::zero(); HEIGHT], T::one());
    macro_rules! each {
        (|$u:ident| $both:expr) => {
            for (value, slope) in values.iter_mut().zip(&mut slopes) {
                let $u = *value;
                (*value, *slope) = $both;
            }
        };
    }
    match options.contrast {
        Contrast::LogCosh => each!(|u| {
            let g = (T::of(alpha) * u).fast_tanh();
            (g, T::of(alpha) * (one - g * g))
        }),
        Contrast::Exp => each!(|u| {
            let bell = (T::of(-0.5) * u * u).exp_m1_negative() + one;
            (u * bell, (one - u * u) * bell)
        }),
        Contrast::Cube => each!(|u| (u * u * u, T::of(3.0) * u * u)),
    }
    let mut sums = [T::zero(); 16];
    for group in slopes.as_chunks::<16>().0 {
        for lane in 0..16 {
            sums[lane] += group[lane];
        }
    }
    let quarter = |i: usize| ((sums[i] + sums[i + 4]) + (sums[i + 8] + sums[i + 12])).wide();
    (quarter(0) + quarter(1)) + (quarter(2) + quarter(3))
}
