//! Kernel PCA: the leading eigenpairs of the doubly centred kernel matrix.
//!
//! A row's scores are `k·coefficients − offsets`, with `k` its kernel values against a basis: all
//! training rows, or the landmarks of a Nyström approximation.

mod function;

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

pub use function::{Evaluator, Kernel};

use super::eigen::read_symmetric;
use crate::data::{Dense, Frame};
use crate::error::{Result, require};
use crate::linalg::{Cells, Symmetric, eigh, product, solve_symmetric};
use crate::memory::{copy, ensure};
use crate::moments::{Detail, Moments, Table};
use crate::parallel::{Ctx, steps};
use crate::real::{Precision, largest, unit_for};
use crate::spectrum::{leading_pairs, rules};

const ADVICE: &str =
    "set n_landmarks for a Nyström approximation, whose memory does not grow with the rows";

#[derive(Clone, Copy)]
pub struct Options {
    /// `None` keeps every component with a positive eigenvalue.
    pub count: Option<usize>,
    /// Rule out the Krylov search.
    pub direct: bool,
    /// That of the data.
    pub precision: Precision,
}

#[derive(Debug, Clone)]
pub struct KernelPca {
    /// Falling, with zeros for those that are null or negative.
    pub values: Vec<f64>,
    /// Their square roots, which stay in range whenever the data does.
    pub roots: Vec<f64>,
    /// Unit eigenvectors, in columns.
    pub vectors: Array2<f64>,
    pub coefficients: Array2<f64>,
    pub offsets: Array1<f64>,
    /// The kernel was seen to have a negative eigenvalue.
    pub indefinite: bool,
    pub converged: bool,
}

/// The kernel between some training rows and the landmarks, less a constant.
pub type Against<'a> = &'a (dyn Fn(Range<usize>) -> Result<Array2<f64>> + Sync);

/// Refuses an exact fit that cannot fit in memory.
pub fn ensure_exact(rows: usize, count: Option<usize>, given_matrix: bool) -> Result<()> {
    let vectors = count.map_or(rows, |count| count.min(rows)) as f64;
    let extra = rows as f64
        * ((60.0 * vectors).min(44.0 * rows as f64)
            + if given_matrix { 8.0 * rows as f64 } else { 0.0 });
    ensure(Symmetric::bytes(rows) + extra, ADVICE)
}

impl Evaluator {
    /// Measures rows from their mean where the kernel allows, so that an offset costs no digits.
    pub fn for_data(cx: &Ctx, kernel: Kernel, cells: Cells) -> Result<Self> {
        let moments = Dense::from(cells).moments(&cx.silent(), Detail::COLUMNS)?;
        let mut frame = Frame::identity(cells.columns());
        if kernel.ignores_origin() {
            [frame.mean, frame.rest] = moments.mean_terms();
        }
        if kernel == Kernel::Linear {
            frame.gain.fill(moments.common_frame().1);
        }
        Ok(Self { kernel, frame })
    }
}

/// Zeroes the values up to `noise`, and says how many to keep.
fn clear_null(values: &mut [f64], noise: f64, count: Option<usize>) -> usize {
    values.iter_mut().filter(|value| **value <= noise).for_each(|value| *value = 0.0);
    count.unwrap_or(values.partition_point(|&value| value > 0.0)).min(values.len())
}

fn inverse_roots(values: &[f64]) -> Array1<f64> {
    values.iter().map(|&value| if value > 0.0 { value.sqrt().recip() } else { 0.0 }).collect()
}

impl KernelPca {
    pub fn fit(cx: &Ctx, evaluator: &Evaluator, cells: Cells, options: Options) -> Result<Self> {
        ensure_exact(cells.rows(), options.count, false)?;
        let points = evaluator.points(cells)?;
        let matrix = Symmetric::build(
            cx,
            points.len(),
            |range| points.columns(range),
            |rows, columns, tile| evaluator.tile(&points, rows, columns, tile),
        )?;
        Ok(Self::of_matrix(cx, (&matrix, 1.0), Precision::Double, options)?.without_gain(evaluator))
    }

    /// Undoes the power of two that keeps a linear kernel in range.
    fn without_gain(mut self, evaluator: &Evaluator) -> Self {
        let gain = evaluator.frame.gain[0];
        self.values.iter_mut().for_each(|value| *value = *value / gain / gain);
        self.roots.iter_mut().for_each(|root| *root /= gain);
        Self { coefficients: self.coefficients / gain, offsets: self.offsets / gain, ..self }
    }

    pub fn fit_precomputed(cx: &Ctx, cells: Cells, options: Options) -> Result<Self> {
        ensure_exact(cells.rows(), options.count, false)?;
        let (matrix, unit) = read_symmetric(cx, cells)?;
        Self::of_matrix(cx, (&matrix, unit), cells.precision(), options)
    }

    /// `matrix` is the kernel times `stored`, and its cells are good to `known`.
    fn of_matrix(
        cx: &Ctx,
        (matrix, stored): (&Symmetric, f64),
        known: Precision,
        options: Options,
    ) -> Result<Self> {
        let order = matrix.order;
        require!(order > 1, "found {order} sample(s) (n_samples = {order}), and 2 are needed");
        // A first product gives the column means, and with random signs the size of the cells.
        let mut random = crate::random::Random::new(0);
        let probes =
            Array2::from_shape_fn((2, order), |(i, _)| if i == 0 { 1.0 } else { random.signed() });
        let images = matrix.times(cx, (probes / order as f64).view())?;
        let size = largest(images.row(0)).max(largest(images.row(1)));
        let (unit, count) =
            (unit_for(size, Precision::Double), options.count.map_or(order, |k| k.min(order)));
        let mut found =
            leading_pairs(cx, (matrix, unit), count, options.precision, [true, options.direct])?;
        let top = largest(&found.pairs.values);
        let noise = (known.pick(2e-7, 1e-12) * top).max(4.0 * known.epsilon() * order as f64);
        let indefinite = found.lowest < -(known.pick(5e-3, 1e-5) * top).max(noise);
        let kept = clear_null(&mut found.pairs.values, noise, options.count);
        found.pairs.keep_vectors(kept);
        rules::fix_signs(cx, found.pairs.vectors.view_mut(), options.precision)?;
        let values: Vec<_> =
            found.pairs.values[..kept].iter().map(|value| value / unit / stored).collect();
        let vectors = copy(found.pairs.vectors.t())?;
        let means = vectors.mean_axis(Axis(0)).expect("there are rows");
        let coefficients = (&vectors - &means) * inverse_roots(&values);
        let offsets = (&images.row(0) / stored).dot(&coefficients);
        let (roots, converged) =
            (values.iter().map(|value| value.sqrt()).collect(), found.converged);
        Ok(Self { values, roots, vectors, coefficients, offsets, indefinite, converged })
    }

    /// The Nyström fit for one of our own kernels.
    pub fn fit_landmarks(
        cx: &Ctx,
        kernel: Kernel,
        cells: Cells,
        landmarks: Cells,
        options: Options,
    ) -> Result<(Self, Evaluator)> {
        ensure(64.0 * (landmarks.rows() as f64).powi(2), "use fewer landmarks (n_landmarks)")?;
        let evaluator = Evaluator::for_data(cx, kernel, cells)?;
        let basis = evaluator.points(landmarks)?;
        let among = evaluator.matrix(cx, landmarks, &basis)? + kernel.constant();
        let against = |rows: Range<usize>| evaluator.matrix(cx, cells.row_range(rows), &basis);
        let found = Self::fit_nystrom(cx, cells.rows(), among, &against, options)?;
        Ok((found.without_gain(&evaluator), evaluator))
    }

    /// PCA of the features `k·K^(−1/2)`, for the landmarks' own kernel matrix `K`. One pass gives the
    /// moments of `k`, and a second, far cheaper one the eigenvectors.
    pub fn fit_nystrom(
        cx: &Ctx,
        rows: usize,
        among: Array2<f64>,
        against: Against,
        options: Options,
    ) -> Result<Self> {
        let (landmarks, quiet) = (among.nrows(), &cx.silent());
        require!(rows > 1, "found {rows} sample(s) (n_samples = {rows}), and 2 are needed");
        let outputs = options.count.map_or(landmarks, |count| count.min(landmarks));
        ensure(16.0 * rows as f64 * outputs as f64, "ask for fewer components")?;
        let mut basis = eigh(cx, (&among + &among.t()) * 0.5, &|all| all.len())?;
        let top = largest(&basis.values);
        let indefinite = basis.values[landmarks - 1] < -1e-5 * top;
        // Dividing by a smaller root would magnify the rounding in the moments past 1e-4.
        clear_null(&mut basis.values, 1e-12 * top, None);
        let whitening = basis.vectors * inverse_roots(&basis.values).insert_axis(Axis(1));
        let chunks = steps(0..rows, ((1 << 22) / landmarks).max(8 * landmarks));
        cx.begin("landmark kernel", rows);
        let mut total: Option<Moments> = None;
        for chunk in chunks.clone() {
            let kernel = against(chunk.clone())?;
            require!(kernel.dim() == (chunk.len(), landmarks), "the kernel has the wrong shape");
            let moments = Dense::from(Cells::from(kernel.view())).moments(quiet, Detail::FULL)?;
            total = Some(if let Some(total) = total { total.merge(cx, moments)? } else { moments });
            cx.advance(chunk.len())?;
        }
        let mut total = total.expect("there are rows");
        let ((frame, unit), [mean, _]) = (total.common_frame(), total.mean_terms());
        let (scatter, framed) =
            (total.take_scatter(&frame).expect("measured").into_matrix(cx)?, &whitening / unit);
        let features = product(cx, product(cx, framed.view(), scatter.view())?.view(), framed.t())?;
        let mut pairs = eigh(cx, (&features + &features.t()) * 0.5, &|_| outputs)?;
        let noise = 1e-12 * largest(&pairs.values);
        let kept = clear_null(&mut pairs.values, noise, options.count);
        let values = pairs.values[..kept].to_vec();
        let mut coefficients = product(cx, whitening.t(), pairs.vectors.slice(s![..kept, ..]).t())?;
        coefficients *= &Array1::from_iter(values.iter().map(|&value| f64::from(value > 0.0)));
        let (mean, mut vectors) = (ArrayView1::from(&mean), crate::memory::zeros(rows, kept)?);
        cx.begin("scores", rows);
        for chunk in chunks {
            let scores = product(quiet, against(chunk.clone())?.view(), coefficients.view())?
                - mean.dot(&coefficients);
            vectors.slice_mut(s![chunk.clone(), ..]).assign(&(scores * inverse_roots(&values)));
            cx.advance(chunk.len())?;
        }
        for i in 0..kept {
            if rules::flips(vectors.slice(s![.., i..=i]).t(), options.precision)[0] {
                [&mut vectors, &mut coefficients]
                    .into_iter()
                    .for_each(|m| m.column_mut(i).mapv_inplace(|x| -x));
            }
        }
        Ok(Self {
            roots: values.iter().map(|value| value.sqrt()).collect(),
            values,
            vectors,
            offsets: mean.dot(&coefficients),
            coefficients,
            indefinite,
            converged: true,
        })
    }
}

/// Kernel ridge regression of centred rows on their scores, whose kernel matrix is given.
pub fn pre_image(
    cx: &Ctx,
    mut kernel: Array2<f64>,
    ridge: f64,
    rows: ArrayView2<f64>,
) -> Result<Array2<f64>> {
    require!(kernel.dim() == (rows.nrows(), rows.nrows()), "the kernel has the wrong shape");
    kernel.diag_mut().mapv_inplace(|value| value + ridge);
    solve_symmetric(cx, kernel, rows)
}
