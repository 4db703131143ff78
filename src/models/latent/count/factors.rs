//! A rough factor analysis of a [`CountedTable`], which is good enough to give its residuals.
//!
//! It is parameter-expanded EM. Each noise variance is the column's residual sum of squares over its
//! residual degrees of freedom. That allows for few rows, and reaches a noise variance far below the
//! column's variance in a few steps, where the textbook update takes thousands.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, concatenate, s};

use super::table::{CountedTable, LEAST_FREEDOM};
use crate::error::Result;
use crate::kernels::{Update, product, product_into};
use crate::memory::{copy, tabulate, zeros};
use crate::parallel::{Ctx, Split};
use crate::solvers::{eigh, inverse_factor};

/// The least noise variance, as a fraction of the column's variance.
const LEAST_NOISE: f64 = 1e-11;
/// A noise variance falls at most this many times in one step.
const STEEPEST_FALL: f64 = 100.0;
/// A column's leverage is taken to stay this far below 1, where the update would be 0 over 0.
const LEAST_UNEXPLAINED: f64 = 1e-3;
/// The fit stops once no noise variance moves by this fraction of its standard error.
const TOLERANCE: f64 = 0.07;
const MOST_STEPS: usize = 40;

pub struct Factors {
    /// One row for each factor.
    pub loadings: Array2<f64>,
    mean: Array1<f64>,
    /// The noise variance of each column.
    pub noise: Array1<f64>,
}

/// The distribution of the factors, given the observed entries of each row.
pub struct FactorPosterior<'a> {
    table: &'a CountedTable,
    loadings: ArrayView2<'a, f64>,
    /// The loadings over the noise variances.
    weighted: Array2<f64>,
    /// For each row, or once for complete data, a flattened `F` whose `FᵀF` is the covariance.
    roots: Array2<f64>,
}

/// The loadings, mean and residuals of one regression of the columns on the factors.
struct Regression {
    loadings: Array2<f64>,
    mean: Array1<f64>,
    squares: Array1<f64>,
    /// For each column, the mean posterior variance of its fitted values.
    uncertainty: Array1<f64>,
    /// The sum of the rows' posterior covariances.
    covariance: Array2<f64>,
}

fn square(flat: ArrayView1<'_, f64>) -> ArrayView2<'_, f64> {
    let order = flat.len().isqrt();
    flat.into_shape_with_order((order, order)).expect("a square matrix")
}

/// A matrix of `width` columns, whose row `i` holds the values of `row(cx, i)`.
fn by_rows<I: IntoIterator<Item = f64>>(
    cx: &Ctx,
    (rows, width): (usize, usize),
    work: usize,
    row: impl Fn(&Ctx, usize) -> Result<I> + Sync,
) -> Result<Array2<f64>> {
    let (mut out, split) = (zeros(rows, width)?, Split::new(rows, 8 * work + 4096, 1));
    cx.each(
        split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)),
        |(part, mut out)| {
            let cx = &cx.serial();
            for (i, out) in part.zip(out.outer_iter_mut()) {
                out.into_iter().zip(row(cx, i)?).for_each(|(to, value)| *to = value);
            }
            Ok(())
        },
    )?;
    Ok(out)
}

pub fn column_squares(matrix: &Array2<f64>) -> Array1<f64> {
    let mut squares = Array1::zeros(matrix.ncols());
    for row in matrix.outer_iter() {
        squares.zip_mut_with(&row, |sum, value| *sum += value * value);
    }
    squares
}

impl<'a> FactorPosterior<'a> {
    pub fn new(cx: &Ctx, table: &'a CountedTable, model: &'a Factors) -> Result<Self> {
        let (loadings, (count, columns)) = (model.loadings.view(), model.loadings.dim());
        let weighted = copy(loadings)? / &model.noise;
        let precisions = match &table.observed {
            None => product(cx, weighted.view(), loadings.t())?.into_flat().insert_axis(Axis(0)),
            Some(observed) => {
                let term =
                    |(j, at): (usize, usize)| weighted[[at / count, j]] * loadings[[at % count, j]];
                product(cx, observed.view(), tabulate((columns, count * count), term)?.view())?
            }
        };
        let roots = by_rows(cx, precisions.dim(), count.pow(3), |cx, i| {
            let precision = Array2::eye(count) + square(precisions.row(i));
            Ok(inverse_factor(cx, precision.view(), 0.0)?.0)
        })?;
        Ok(Self { table, loadings, weighted, roots })
    }

    /// The posterior means of centred rows, which hold zeros for their missing values.
    fn means(&self, cx: &Ctx, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
        let sums = product(cx, rows, self.weighted.t())?;
        if self.table.observed.is_none() {
            let root = square(self.roots.row(0));
            return product(cx, product(cx, sums.view(), root.t())?.view(), root);
        }
        by_rows(cx, sums.dim(), self.roots.ncols(), |_, i| {
            let root = square(self.roots.row(i));
            Ok(root.dot(&sums.row(i)).dot(&root))
        })
    }

    /// What the factors leave of centred rows.
    pub fn residuals(&self, cx: &Ctx, mut rows: Array2<f64>) -> Result<Array2<f64>> {
        let means = self.means(cx, rows.view())?;
        product_into(cx, rows.view_mut(), Update::Subtract, means.view(), self.loadings)?;
        Ok(self.table.masked(rows))
    }

    /// All columns share one system of equations, and their means stay zero.
    fn regress_complete(&self, cx: &Ctx) -> Result<(Array2<f64>, Regression)> {
        let table = self.table;
        let mut rows = copy(table.condensed.as_ref().unwrap_or(&table.values).view())?;
        let (means, root) = (self.means(cx, rows.view())?, square(self.roots.row(0)));
        let covariance = product(cx, root.t(), root)? * table.values.nrows() as f64;
        let system = product(cx, means.t(), means.view())? + &covariance;
        let (inverse, sums) =
            (inverse_factor(cx, system.view(), 0.0)?.0, product(cx, means.t(), rows.view())?);
        let loadings = product(cx, inverse.t(), product(cx, inverse.view(), sums.view())?.view())?;
        product_into(cx, rows.view_mut(), Update::Subtract, means.view(), loadings.view())?;
        let uncertainty = column_squares(&product(cx, root, loadings.view())?);
        let (mean, squares) = (Array1::zeros(rows.ncols()), column_squares(&rows));
        Ok((means, Regression { loadings, mean, squares, uncertainty, covariance }))
    }

    /// Each column has a system of its own, with an intercept as the last factor.
    fn regress_observed(
        &self,
        cx: &Ctx,
        observed: &Array2<f64>,
        centred: Array2<f64>,
    ) -> Result<(Array2<f64>, Regression)> {
        let (table, means) = (self.table, self.means(cx, centred.view())?);
        let ((rows, count), columns, order) = (means.dim(), observed.ncols(), means.ncols() + 1);
        let design = tabulate((rows, order), |(i, p)| if p < count { means[[i, p]] } else { 1.0 })?;
        let covariances = by_rows(cx, self.roots.dim(), count.pow(3), |cx, i| {
            let root = square(self.roots.row(i));
            product(cx, root.t(), root)
        })?;
        let outers = by_rows(cx, (rows, order * order), order * order, |_, i| {
            let row = design.row(i);
            Ok(&row.insert_axis(Axis(1)) * &row)
        })?;
        let [spreads, systems, sums] =
            [(observed, &covariances), (observed, &outers), (&table.values, &design)]
                .map(|(entries, terms)| product(cx, entries.t(), terms.view()));
        let (spreads, systems, sums) = (spreads?, systems?, sums?);
        // Each row holds a column's coefficients, and then its uncertainty.
        let solved = by_rows(cx, (columns, order + 1), order.pow(3), |cx, j| {
            let (mut system, spread) = (square(systems.row(j)).to_owned(), square(spreads.row(j)));
            system.slice_mut(s![..count, ..count]).scaled_add(1.0, &spread);
            // The ridge keeps a column with fewer entries than coefficients solvable.
            system.diag_mut().mapv_inplace(|value| value * (1.0 + 1e-13));
            let inverse = inverse_factor(cx, system.view(), 0.0)?.0;
            let coefficients = inverse.dot(&sums.row(j)).dot(&inverse);
            let loadings = coefficients.slice(s![..count]);
            let uncertainty = loadings.dot(&spread.dot(&loadings)) / table.counts[j];
            Ok(coefficients.into_iter().chain([uncertainty]))
        })?;
        let (mut residuals, coefficients) = (centred, solved.slice(s![.., ..order]));
        residuals.assign(&table.values);
        product_into(cx, residuals.view_mut(), Update::Subtract, design.view(), coefficients.t())?;
        let found = Regression {
            loadings: copy(solved.slice(s![.., ..count]).t())?,
            mean: solved.column(count).to_owned(),
            squares: column_squares(&table.masked(residuals)),
            uncertainty: solved.column(order).to_owned(),
            covariance: square(covariances.sum_axis(Axis(0)).view()).to_owned(),
        };
        Ok((means, found))
    }
}

impl CountedTable {
    fn masked(&self, rows: Array2<f64>) -> Array2<f64> {
        match &self.observed {
            Some(observed) => rows * observed,
            None => rows,
        }
    }

    /// Each column's residual degrees of freedom beside `count` factors, or 0 if it has too few.
    pub fn freedom(&self, count: usize) -> Array1<f64> {
        let left = |entries: f64| entries - (count + 1) as f64;
        self.counts.mapv(|n| if left(n) >= LEAST_FREEDOM as f64 { left(n) } else { 0.0 })
    }
}

impl Factors {
    /// Independent columns.
    pub fn none(columns: usize) -> Self {
        let loadings = Array2::zeros((0, columns));
        Self { loadings, mean: Array1::zeros(columns), noise: Array1::ones(columns) }
    }

    /// Probabilistic PCA in the data's own units, unless those differ too much for it.
    pub fn with_equal_noise(cx: &Ctx, table: &CountedTable, count: usize) -> Result<Option<Self>> {
        let (rows, columns) = table.values.dim();
        if table.deviations.iter().any(|deviation| deviation.powi(2) < LEAST_NOISE) {
            return Ok(None);
        }
        let raw =
            copy(table.condensed.as_ref().unwrap_or(&table.values).view())? * &table.deviations;
        let pairs = eigh(cx, product(cx, raw.t(), raw.view())? / rows as f64, &|_| count)?;
        let noise = pairs.values[count..].iter().sum::<f64>() / (columns - count) as f64;
        let lengths =
            ArrayView1::from(&pairs.values[..count]).mapv(|v| (v - noise).max(0.0).sqrt());
        Ok(Some(Self {
            loadings: pairs.vectors * lengths.insert_axis(Axis(1)) / &table.deviations,
            mean: Array1::zeros(columns),
            noise: table.deviations.mapv(|size| (noise / (size * size)).clamp(LEAST_NOISE, 1.0)),
        }))
    }

    pub fn count(&self) -> usize {
        self.loadings.nrows()
    }

    pub fn centred(&self, table: &CountedTable) -> Result<Array2<f64>> {
        Ok(table.masked(copy(table.values.view())? - &self.mean))
    }

    /// Adds factors, whose loadings are given in units of the noise.
    pub fn extended(&self, loadings: Array2<f64>) -> Self {
        let loadings = concatenate![Axis(0), self.loadings, loadings * self.noise.sqrt()];
        Self { loadings, mean: self.mean.clone(), noise: self.noise.clone() }
    }

    /// Each factor's variance over that of the noise, falling, and the loadings in that order. A
    /// noise variance counts as `floor` at least.
    pub fn strengths(&self, cx: &Ctx, floor: f64) -> Result<(Vec<f64>, Array2<f64>)> {
        let whitened =
            copy(self.loadings.view())? / self.noise.mapv(|noise| noise.max(floor).sqrt());
        let pairs = eigh(cx, product(cx, whitened.view(), whitened.t())?, &|all| all.len())?;
        Ok((pairs.values, product(cx, pairs.vectors.view(), self.loadings.view())?))
    }

    /// Moves the weakest factor into the noise.
    pub fn reduced(&self, cx: &Ctx) -> Result<Self> {
        let (all, last) = (self.strengths(cx, 0.0)?.1, self.count() - 1);
        let noise = &self.noise + all.row(last).pow2();
        Ok(Self { loadings: all.slice_move(s![..last, ..]), mean: self.mean.clone(), noise })
    }

    /// One step, and the largest move of a noise variance in standard errors.
    fn step(&self, cx: &Ctx, table: &CountedTable) -> Result<(Self, f64)> {
        let posterior = FactorPosterior::new(cx, table, self)?;
        let (mut means, found) = match &table.observed {
            Some(observed) => posterior.regress_observed(cx, observed, self.centred(table)?)?,
            None => posterior.regress_complete(cx)?,
        };
        let Regression { loadings, mut mean, squares, uncertainty, covariance } = found;
        let (mut noise, mut moved) = (Array1::ones(mean.len()), 0.0f64);
        for (j, freedom) in table.freedom(self.count()).into_iter().enumerate() {
            let (before, unexplained) = (self.noise[j], 1.0 - uncertainty[j] / self.noise[j]);
            if freedom > 0.0 {
                let estimate = squares[j] / freedom / unexplained.max(LEAST_UNEXPLAINED);
                noise[j] = estimate.max(before / STEEPEST_FALL).clamp(LEAST_NOISE, 1.0);
                let error = (2.0 / freedom).sqrt();
                moved = moved.max((noise[j] / before).ln().abs() * unexplained / error);
            }
        }
        // The factors are brought back to zero mean and unit covariance.
        if table.observed.is_some() {
            let centre = means.mean_axis(Axis(0)).expect("there are rows");
            mean += &centre.dot(&loadings);
            means -= &centre;
        }
        let spread =
            (product(cx, means.t(), means.view())? + covariance) / table.values.nrows() as f64;
        let root = product(cx, inverse_factor(cx, spread.view(), 0.0)?.0.view(), spread.view())?;
        Ok((Self { loadings: product(cx, root.view(), loadings.view())?, mean, noise }, moved))
    }

    pub fn fitted(mut self, cx: &Ctx, table: &CountedTable) -> Result<Self> {
        if self.count() == 0 {
            return Ok(Self::none(self.noise.len()));
        }
        for step in 0..MOST_STEPS {
            let moved;
            (self, moved) = self.step(cx, table)?;
            cx.check()?;
            if moved < TOLERANCE && step > 0 {
                break;
            }
        }
        Ok(self)
    }
}
