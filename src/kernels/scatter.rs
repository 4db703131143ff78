//! A matrix of cross products `AᵀA`, with a bound on its rounding error.
//!
//! It is held as `G·(B + Σ (a·bᵀ + b·aᵀ))·G`, with `G` diagonal. The few terms take a mean's
//! correction and any deflated axes. Adding them to `B` would round away the smallest variances,
//! and cost a pass over the matrix each.

use std::ops::Range;

use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis};

use super::cross::mirror_lower;
use super::product::product;
use super::simd::{axpy, dot, vectorized};
use super::symmetric::Symmetric;
use crate::error::Result;
use crate::parallel::{Ctx, Split, steps};
use crate::real::{Precision, largest};

/// The rounding error of a float64 matrix that was exact before it was stored, corrected and
/// multiplied.
pub const LEAST_ROUNDING_ERROR: f64 = 3.0 * f64::EPSILON;
/// Equal terms round the same way all along a block, which comes to this many units in the last
/// place.
const WORST_UNITS: f64 = 25.0;
/// The norm of errors with unrelated signs, over the largest of them and √order: see [`Rounding`].
const NORM_OF_ERRORS: f64 = 0.75;
/// The most that noise moves an isolated singular value, in standard deviations of the noise.
const NOISE_ENTRY: f64 = 5.0;
/// Singular values within this many standard deviations of the noise, times √order, form a cluster.
const NOISE_CLUSTER: f64 = 12.0;

/// The rounding error to assume where none was measured.
pub fn worst_rounding_error(compute: Precision) -> f64 {
    WORST_UNITS * compute.epsilon()
}

#[derive(Clone, Debug)]
pub struct Scatter {
    /// `B`. Only its lower triangle counts.
    base: Array2<f64>,
    terms: Vec<[Vec<f64>; 2]>,
    gain: Option<Vec<f64>>,
    pub rounding: Rounding,
}

/// The error of a scatter matrix along `v` is at most `Σ columns[j]·v[j]² + Σ (axis·v)²`.
/// `docs/error-bound.md` derives this bound.
///
/// The rounding error of summed products is the largest error of an entry, over the lengths of the
/// two columns that made it. Such errors have unrelated signs, so as a matrix they have a norm of
/// about `√order` times a typical one, which is a third of the largest.
#[derive(Clone, Debug)]
pub struct Rounding {
    columns: Vec<f64>,
    axes: Vec<Vec<f64>>,
    /// A bound on the standard deviation of the independent noise that rounding to a grid added to
    /// each entry.
    pub noise: f64,
}

impl Rounding {
    fn level(rounding_error: f64, order: usize) -> f64 {
        rounding_error * (1.0 + NORM_OF_ERRORS * (order as f64).sqrt())
    }

    /// Adds the error of products whose columns have these sums of squares.
    pub fn add(&mut self, rounding_error: f64, squares: impl IntoIterator<Item = f64>) {
        let level = Self::level(rounding_error, self.columns.len());
        self.columns.iter_mut().zip(squares).for_each(|(error, sum)| *error += level * sum.abs());
    }

    /// The bound along a unit `vector`.
    pub fn along(&self, vector: ArrayView1<f64>) -> f64 {
        let vector = vector.to_slice().expect("a row");
        vectorized(
            #[inline(always)]
            || {
                let squares: Vec<_> = vector.iter().map(|v| v * v).collect();
                let mut bound = dot(&squares, &self.columns);
                for axis in &self.axes {
                    bound += dot(axis, vector).powi(2);
                }
                bound
            },
        )
    }

    /// The bound along each row of `vectors`, plus `shared`.
    pub fn along_each(&self, cx: &Ctx, vectors: ArrayView2<f64>, shared: f64) -> Result<Vec<f64>> {
        let split = Split::new(vectors.nrows(), 4 * vectors.ncols() * (self.axes.len() + 4), 1);
        let part =
            |rows: Range<usize>| Ok(rows.map(|i| self.along(vectors.row(i)) + shared).collect());
        cx.reduce(split, part, |a: Vec<f64>, b| Ok([a, b].concat()))
    }

    /// Accounts for noise of this standard deviation in `rows` rows. The noise's own squares add to
    /// every eigenvalue.
    pub(crate) fn add_noise(&mut self, std_dev: f64, rows: usize) {
        let most = (std_dev * ((rows as f64).sqrt() + (self.columns.len() as f64).sqrt())).powi(2);
        self.columns.iter_mut().for_each(|error| *error += most);
        self.noise = std_dev;
    }

    /// What the noise's products with the data add to the error of the leading `values[i]`.
    ///
    /// Between singular vectors, the noise is a random symmetric matrix. A singular value moves by
    /// its own entry, by the norm of the block of those that lie close to it, and in second order
    /// by the others. Values that are not given may all equal the last.
    pub fn noise_in(&self, values: &[f64], i: usize) -> f64 {
        let (order, root) = (self.columns.len(), values[i].max(0.0).sqrt());
        let spread = (order as f64).sqrt();
        let reach = NOISE_CLUSTER * spread * self.noise;
        let above = |level: f64| values.partition_point(|value| value.max(0.0).sqrt() > level);
        let end = Some(above(root - reach)).filter(|&end| end < values.len()).unwrap_or(order);
        let close = end.saturating_sub(above(root + reach)) as f64;
        2.0 * root
            * self.noise
            * (NOISE_ENTRY + (2.0 * close).sqrt() + spread / (2.0 * NOISE_CLUSTER))
    }

    /// What the noise adds to a residual `‖Cv − λv‖`, over the largest value `top`.
    pub fn noise_in_residual(&self, top: f64) -> f64 {
        self.noise * (2.0 * self.columns.len() as f64 / top).sqrt()
    }

    /// The sum of the errors along any orthonormal basis.
    pub fn total(&self) -> f64 {
        self.columns.iter().sum::<f64>() + self.axes.iter().map(|axis| dot(axis, axis)).sum::<f64>()
    }
}

impl Scatter {
    /// Takes `B` from the lower triangle of a row-major matrix.
    pub fn new(base: Array2<f64>, rounding_error: f64) -> Self {
        let mut rounding =
            Rounding { columns: vec![0.0; base.nrows()], axes: Vec::new(), noise: 0.0 };
        rounding.add(rounding_error, base.diag().iter().copied());
        Self { base, terms: Vec::new(), gain: None, rounding }
    }

    pub fn copy(&self) -> Result<Self> {
        self.copy_in_parallel(&Ctx::default())
    }

    pub fn copy_in_parallel(&self, cx: &Ctx) -> Result<Self> {
        let (base, terms) = (cx.copy(self.base.view())?, self.terms.clone());
        Ok(Self { base, terms, gain: self.gain.clone(), rounding: self.rounding.clone() })
    }

    pub fn order(&self) -> usize {
        self.base.nrows()
    }

    /// Adds `a·bᵀ + b·aᵀ`, which is no larger than the rest. It must come before any scaling.
    pub fn add_term(&mut self, term: [Vec<f64>; 2]) {
        assert!(self.gain.is_none());
        self.terms.push(term);
    }

    /// Adds `axis·otherᵀ + other·axisᵀ`, made from products with a column whose sum of squares is
    /// `squares`.
    pub(crate) fn add_deflated(
        &mut self,
        [axis, other]: [Vec<f64>; 2],
        rounding_error: f64,
        squares: f64,
    ) {
        let root = (Rounding::level(rounding_error, self.order()) * squares).sqrt();
        self.rounding.axes.push(axis.iter().map(|value| value * root).collect());
        self.add_term([axis, other]);
    }

    /// Adds `weight·step·stepᵀ`.
    pub fn add_outer(&mut self, weight: f64, step: &[f64]) {
        self.rounding.add(LEAST_ROUNDING_ERROR, step.iter().map(|x| weight * x * x));
        self.add_term([step.to_vec(), step.iter().map(|x| 0.5 * weight * x).collect()]);
    }

    /// Multiplies row and column `j` by `gain[j]`.
    pub fn scale(&mut self, gain: &[f64]) {
        let times = |values: &mut Vec<f64>| values.iter_mut().zip(gain).for_each(|(x, g)| *x *= g);
        times(self.gain.get_or_insert_with(|| vec![1.0; gain.len()]));
        times(&mut self.rounding.columns);
        times(&mut self.rounding.columns);
        self.rounding.axes.iter_mut().for_each(times);
        self.rounding.noise *= largest(gain);
    }

    /// Applies the terms and `G` to some `columns` of row `i` of `B`.
    #[inline(always)]
    fn complete(&self, i: usize, columns: Range<usize>, out: &mut [f64]) {
        for [a, b] in &self.terms {
            axpy(out, a[i], &b[columns.clone()]);
            axpy(out, b[i], &a[columns.clone()]);
        }
        if let Some(gain) = &self.gain {
            out.iter_mut().zip(&gain[columns]).for_each(|(x, other)| *x *= gain[i] * other);
        }
    }

    #[inline(always)]
    fn write(&self, i: usize, columns: Range<usize>, out: &mut [f64]) {
        out.copy_from_slice(&self.base.row(i).to_slice().expect("row-major")[columns.clone()]);
        self.complete(i, columns, out);
    }

    pub fn diagonal(&self) -> Vec<f64> {
        let entry = |i: usize| {
            let mut out = [0.0];
            self.write(i, i..i + 1, &mut out);
            out[0]
        };
        (0..self.order()).map(entry).collect()
    }

    /// The lower triangle. `finish(i, entries)` may change each row of it, and must be inlined.
    fn into_lower(
        mut self,
        cx: &Ctx,
        finish: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Array2<f64>> {
        let mut matrix = std::mem::take(&mut self.base);
        let split = Split::new(matrix.nrows(), 4 * matrix.nrows(), 1);
        let parts = split.parts().zip(matrix.axis_chunks_iter_mut(Axis(0), split.size));
        cx.each(parts, |(rows, mut part)| {
            vectorized(
                #[inline(always)]
                || {
                    for (i, row) in rows.zip(part.outer_iter_mut()) {
                        let row = &mut row.into_slice().expect("row-major")[..=i];
                        self.complete(i, 0..i + 1, row);
                        finish(i, row);
                    }
                },
            );
            Ok(())
        })?;
        Ok(matrix)
    }

    /// Both triangles, after `finish` as in [`Self::into_lower`].
    pub fn into_matrix_with(
        self,
        cx: &Ctx,
        finish: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Array2<f64>> {
        let mut matrix = self.into_lower(cx, finish)?;
        mirror_lower(cx, matrix.view_mut())?;
        Ok(matrix)
    }

    pub fn into_matrix(self, cx: &Ctx) -> Result<Array2<f64>> {
        self.into_matrix_with(cx, |_, _| {})
    }

    /// Adds two scatter matrices in one pass. Their error bounds add too.
    pub fn plus(self, cx: &Ctx, other: &Self) -> Result<Self> {
        let mut rounding = self.rounding.clone();
        axpy(&mut rounding.columns, 1.0, &other.rounding.columns);
        rounding.noise = rounding.noise.max(other.rounding.noise);
        rounding.axes.extend_from_slice(&other.rounding.axes);
        let base = self.into_lower(
            cx,
            #[inline(always)]
            |i, row| {
                let mut more = [0.0; 256];
                for (part, columns) in row.chunks_mut(256).zip(steps(0..i + 1, 256)) {
                    other.write(i, columns, &mut more[..part.len()]);
                    axpy(part, 1.0, &more);
                }
            },
        )?;
        rounding.add(LEAST_ROUNDING_ERROR, base.diag().iter().copied());
        Ok(Self { base, terms: Vec::new(), gain: None, rounding })
    }

    /// A copy for products, whose own rounding is that of [`LEAST_ROUNDING_ERROR`] on its diagonal.
    pub fn to_symmetric(&self, cx: &Ctx) -> Result<Symmetric> {
        let fill = |rows: Range<usize>, columns: &Range<usize>, mut tile: ArrayViewMut2<f64>| {
            vectorized(
                #[inline(always)]
                || {
                    for (i, out) in rows.zip(tile.outer_iter_mut()) {
                        self.write(i, columns.clone(), out.into_slice().expect("a row"));
                    }
                },
            );
            Ok(())
        };
        Symmetric::build(cx, self.order(), Ok, fill)
    }

    /// `basis·AᵀA·basisᵀ`, with no more error than [`Rounding`] says.
    pub fn within(&mut self, cx: &Ctx, basis: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut basis = cx.copy(basis)?;
        if let Some(gain) = &self.gain {
            basis *= &ArrayView1::from(gain);
        }
        mirror_lower(cx, self.base.view_mut())?;
        let base = product(cx, product(cx, basis.view(), self.base.view())?.view(), basis.t())?;
        let along = |vector: &Vec<f64>| basis.dot(&ArrayView1::from(vector)).to_vec();
        let terms = self.terms.iter().map(|term| term.each_ref().map(along)).collect();
        Self { terms, ..Self::new(base, 0.0) }.into_matrix(cx)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{array, aview1};

    use super::*;
    use crate::kernels::testing::*;

    fn outer(a: ArrayView1<f64>, b: ArrayView1<f64>) -> Array2<f64> {
        Array2::from_shape_fn((a.len(), b.len()), |(i, j)| a[i] * b[j])
    }

    /// A `Scatter` with every kind of part, and the matrix that it stands for.
    fn example(order: usize, seed: u64) -> (Scatter, Array2<f64>) {
        let (base, vectors) = (random_symmetric(order, seed), uniform::<f64>((4, order), seed + 1));
        let [a, b, step, gain] = [0, 1, 2, 3].map(|i| vectors.row(i));
        let mut scatter = Scatter::new(lower(&base), LEAST_ROUNDING_ERROR);
        scatter.add_term([a.to_vec(), b.to_vec()]);
        scatter.add_outer(-3.0, &step.to_vec());
        scatter.scale(&gain.to_vec());
        scatter.scale(&vec![2.0; order]);
        let sum = base + outer(a, b) + outer(b, a) - outer(step, step) * 3.0;
        (scatter, sum * outer(gain, gain) * 4.0)
    }

    #[test]
    fn every_reading_gives_the_same_matrix() {
        let (cx, (scatter, expected)) = (&Ctx::default(), example(75, 0));
        let basis = orthonormal_rows(3, 75);
        let projected = basis.dot(&expected).dot(&basis.t());
        on_each_instruction_set(|_| {
            assert_values(&scatter.diagonal(), &expected.diag().to_vec(), 1e-14);
            assert_close(&scatter.copy().unwrap().into_matrix(cx).unwrap(), &expected, 1e-14);
            let tiled = scatter.to_symmetric(cx).unwrap();
            assert_close(&tiled.to_full::<f64>(cx, 1.0).unwrap(), &expected, 1e-14);
            assert_close(&scatter.clone().within(cx, basis.view()).unwrap(), &projected, 1e-13);
        });
    }

    #[test]
    fn a_sum_adds_matrices_and_their_roundings() {
        let (cx, (mut a, first), (mut b, second)) =
            (&Ctx::default(), example(260, 0), example(260, 2));
        a.rounding.add(1e-7, [1.0; 260]);
        b.rounding.add(2e-7, [1.0; 260]);
        let roundings = a.rounding.total() + b.rounding.total();
        let sum = a.plus(cx, &b).unwrap();
        assert_relative(&[sum.rounding.total()], &[roundings], 1e-6);
        assert_close(&sum.into_matrix(cx).unwrap(), &(first + second), 2e-14);
    }

    #[test]
    fn a_large_term_does_not_round_away_a_small_variance() {
        let mut scatter = Scatter::new(Array2::eye(2) * 1e-20, LEAST_ROUNDING_ERROR);
        scatter.add_outer(1.0, &[1.0, 1.0]);
        let found = scatter.within(&Ctx::default(), array![[1.0, -1.0]].view()).unwrap();
        assert_eq!(found, array![[2e-20]]);
    }

    #[test]
    fn a_column_in_large_units_burdens_only_its_own_axes() {
        let mut scatter = Scatter::new(Array2::eye(4), 1e-7);
        scatter.scale(&[1e3, 1.0, 1.0, 1.0]);
        let along = |vector: [f64; 4]| scatter.rounding.along(aview1(&vector));
        // The rounding error times (1 + ¾·√4), times the columns' squares.
        let found = [along([1.0, 0.0, 0.0, 0.0]), along([0.0, 0.6, 0.8, 0.0])];
        assert_relative(&found, &[0.25, 2.5e-7], 1e-14);
    }

    #[test]
    fn the_total_rounding_is_the_sum_along_any_basis() {
        let mut scatter = Scatter::new(plain_cross(&uniform::<f64>((9, 5), 0)), 1e-7);
        let before = scatter.rounding.total();
        scatter.add_deflated([vec![0.5; 5], vec![0.0; 5]], 1e-7, 100.0);
        let (rounding, basis) = (&scatter.rounding, orthonormal_rows(5, 5));
        let sum = basis.outer_iter().map(|vector| rounding.along(vector)).sum();
        assert_relative(&[sum], &[rounding.total()], 1e-14);
        assert!(rounding.total() > 5.0 * before);
    }

    #[test]
    fn the_bound_on_noise_covers_real_noise_and_grows_in_a_cluster() {
        let (rows, deviation) = (300, 1e-5);
        let roots = [[9.0, 5.0].as_slice(), &[1.0; 18]].concat();
        let values: Vec<_> = roots.iter().map(|root| root * root).collect();
        let noise = uniform::<f64>((rows, 20), 0).mapv(|x| deviation * x.signum());
        let found = eigenvalues(&plain_cross(&(with_singular_values((rows, 20), &roots) + noise)));
        let mut rounding = Scatter::new(Array2::zeros((20, 20)), 0.0).rounding;
        rounding.add_noise(deviation, rows);
        for i in 0..20 {
            assert!((found[i] - values[i]).abs() < rounding.noise_in(&values, i), "value {i}");
        }
        let per_root = |i: usize| rounding.noise_in(&values, i) / roots[i];
        assert!(per_root(2) > 1.5 * per_root(1));
    }
}
