//! EM for the observed-data likelihood, with parameter expansion (Liu, Rubin and Wu, 1998).
//!
//! Only `z` is hidden; missing entries are integrated out. The M step regresses each column's observed
//! entries on `(z, 1)`. It also fits a mean and covariance for `z`, and folds them back into the
//! model, which removes the slow drift of plain EM and keeps its guarantee.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, s};

use super::distribution::{Cluster, Distribution, Fitted, Stopping};
use super::posterior::{HEIGHT, InferredRows, RowInference};
use crate::error::Result;
use crate::kernels::lanes::{self, LANES, Lanes, packed, per_lane};
use crate::kernels::{
    Block, Conversion, Lookahead, MatrixView, Product, dot, multiply, product, vectorized,
};
use crate::memory::{tabulate, zeros};
use crate::parallel::{Ctx, Split, steps};
use crate::solvers::eigh;

/// A cluster's weight stays above this, so that its logarithm is finite.
const LEAST_WEIGHT: f64 = 1e-100;
/// A cluster with a smaller total responsibility has nothing to be estimated from.
const LEAST_ROWS: f64 = 1e-6;
/// A bound on the rounding of a log-likelihood, as a fraction of its terms.
const SUM_ROUNDING: f64 = 1e-10;

/// One cluster's sums over rows, each weighted by its responsibility.
struct Sums {
    /// Per column, over the rows that observe it: packed `E[(z, 1)·(z, 1)ᵀ]`. Then over all rows.
    second: Array2<f64>,
    /// Per column: `r·E[(z, 1)]`.
    cross: Array2<f64>,
    squares: f64,
    /// Each column's sum of squares, if the columns have noise variances of their own.
    column_squares: Array1<f64>,
    /// `E[z]·E[z]ᵀ`, in the lower triangle.
    mean_products: Array2<f64>,
}

struct Totals {
    clusters: Vec<Sums>,
    log_likelihood: f64,
}

/// Working space for the sums.
struct Buffers {
    second: Array2<f64>,
    by_row: Block<f64>,
    first_by_row: Block<f64>,
}

impl Sums {
    fn add(&mut self, rows: &InferredRows, index: usize, buffers: &mut Buffers) {
        let (post, (columns, order)) = (&rows.clusters[index], self.cross.dim());
        let responsibilities: [f64; HEIGHT] =
            std::array::from_fn(|i| if rows.is_empty(i) { 0.0 } else { post.responsibilities[i] });
        let second = buffers.second.as_slice_mut().expect("row-major").as_chunks_mut::<HEIGHT>().0;
        let covariances = post.covariances.as_slice().expect("row-major").as_chunks::<HEIGHT>().0;
        let (mut overall, latent) = (self.second.row_mut(columns), order - 1);
        vectorized(
            #[inline(always)]
            || {
                for p in 0..latent {
                    let z = &post.means.line(p)[..HEIGHT];
                    for q in 0..=p {
                        let (other, at) = (&post.means.line(q)[..HEIGHT], packed(p) + q);
                        for i in 0..HEIGHT {
                            second[at][i] =
                                responsibilities[i] * (covariances[at][i] + z[i] * other[i]);
                        }
                    }
                    for i in 0..HEIGHT {
                        second[packed(latent) + p][i] = responsibilities[i] * z[i];
                    }
                }
                second[packed(order) - 1] = responsibilities;
                for (p, mut sums) in self.mean_products.outer_iter_mut().enumerate() {
                    for q in 0..=p {
                        sums[q] += dot(&second[packed(latent) + p], &post.means.line(q)[..HEIGHT]);
                    }
                }
            },
        );
        buffers.by_row.load(buffers.second.t().into(), Conversion::Copy);
        buffers
            .first_by_row
            .load(buffers.second.slice(s![packed(latent).., ..]).t().into(), Conversion::Copy);
        let add = Product { add: true, ..Product::default() };
        let ones = ndarray::aview2(&[[1.0; HEIGHT]]);
        multiply(
            ones,
            &buffers.by_row,
            overall.view_mut().insert_axis(Axis(0)),
            add,
            Lookahead::none(),
        );
        let out = self.second.slice_mut(s![..columns, ..]);
        multiply(rows.pattern.view(), &buffers.by_row, out, add, Lookahead::none());
        multiply(
            post.centred.view(),
            &buffers.first_by_row,
            self.cross.view_mut(),
            add,
            Lookahead::none(),
        );
        self.squares += dot(&responsibilities, &post.squares);
        for (j, sum) in self.column_squares.iter_mut().enumerate() {
            *sum += dot(post.centred.line(j), post.centred.line(j));
        }
    }

    /// Each column's regression on `(z, 1)`. A slight pull toward the present values keeps a column
    /// that the cluster hardly sees where it is.
    fn regress(&self, cx: &Ctx, cluster: &Cluster) -> Result<Array2<f64>> {
        const PULL: f64 = 1e-12;
        let (columns, order) = self.cross.dim();
        let (mut out, split) = (zeros(columns, order)?, Split::new(columns, order.pow(3), LANES));
        cx.each(split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)), |(part, mut out)| {
            let mut system = Lanes::zeros(packed(order) + order)?;
            let (matrix, x) = system.split_at_mut(packed(order));
            for group in steps(part.clone(), LANES) {
                let column = |lane: usize| (group.start + lane).min(group.end - 1);
                let present = |i: usize, j: usize| cluster.loadings.get((i, j)).copied().unwrap_or(0.0);
                for (p, element) in matrix.iter_mut().enumerate() {
                    *element = per_lane!(lane => self.second[[column(lane), p]]);
                }
                for (i, x) in x.iter_mut().enumerate() {
                    matrix[packed(i) + i] += Lanes::all(PULL);
                    *x = per_lane!(lane => self.cross[[column(lane), i]] + PULL * present(i, column(lane)));
                }
                vectorized(
                    #[inline(always)]
                    || {
                        lanes::cholesky(matrix, order, Lanes::all(PULL));
                        lanes::solve(matrix, x);
                    },
                );
                for (lane, j) in group.enumerate() {
                    out.row_mut(j - part.start).iter_mut().zip(&*x).for_each(|(to, x)| *to = x.0[lane]);
                }
                cx.check()?;
            }
            Ok(())
        })?;
        Ok(out)
    }

    fn rows(&self) -> f64 {
        *self.second.last().expect("not empty")
    }

    fn maximise(&self, cx: &Ctx, cluster: &Cluster, all_rows: f64, floor: f64) -> Result<Cluster> {
        let ((columns, order), rows) = (self.cross.dim(), self.rows());
        let (latent, weight) = (order - 1, (rows / all_rows).max(LEAST_WEIGHT));
        if rows < LEAST_ROWS {
            return Ok(Cluster { weight, ..cluster.copy()? });
        }
        let solved = self.regress(cx, cluster)?;
        let entries = self.second.slice(s![..columns, packed(order) - 1]).sum();
        let explained =
            ndarray::Zip::from(&solved).and(&self.cross).fold(0.0, |sum, a, b| sum + a * b);
        let noise = ((self.squares - explained) / entries).max(cluster.floor(floor));
        let noises = cluster.noises.as_ref().map(|_| {
            let left = &self.column_squares - (&solved * &self.cross).sum_axis(Axis(1));
            (left / self.second.slice(s![..columns, packed(order) - 1]))
                .mapv(|noise| noise.max(floor))
        });
        let noise = if noises.is_some() { 1.0 } else { noise };
        let overall = &self.second.row(columns) / rows;
        let centre: Array1<f64> = overall.slice(s![packed(latent)..packed(order) - 1]).to_owned();
        let loadings = solved.slice(s![.., ..latent]);
        let mean = &cluster.mean + &solved.column(latent) + loadings.dot(&centre);
        let spread = tabulate((latent, latent), |(i, j)| {
            overall[packed(i.max(j)) + i.min(j)] - centre[i] * centre[j]
        })?;
        // The symmetric root leaves the axes where they are, which lets steps be extrapolated.
        let mut pairs = eigh(cx, spread, &|all| all.len())?;
        for (mut vector, value) in pairs.vectors.outer_iter_mut().zip(&pairs.values) {
            vector *= value.max(0.0).powf(0.25);
        }
        let root = product(cx, pairs.vectors.t(), pairs.vectors.view())?;
        Ok(Cluster {
            weight,
            mean,
            loadings: product(cx, root.view(), loadings.t())?,
            noise,
            noises,
        })
    }
}

/// Columns with noises of their own are measured in units of those.
fn expect(cx: &Ctx, entries: MatrixView, model: &Distribution) -> Result<Totals> {
    let only = &model.clusters[0];
    let Some(noises) = &only.noises else { return expect_even(cx, entries, model, false) };
    let (roots, mut standardizer) = (noises.sqrt(), model.standardizer.clone());
    standardizer.inverse_scale.iter_mut().zip(&roots).for_each(|(factor, root)| *factor /= root);
    let even = Cluster {
        mean: &only.mean / &roots,
        loadings: only.copy()?.loadings / &roots,
        noises: None,
        ..*only
    };
    let mut totals =
        expect_even(cx, entries, &Distribution { standardizer, clusters: vec![even] }, true)?;
    let sums = &mut totals.clusters[0];
    let counts = sums.second.column(sums.second.ncols() - 1);
    totals.log_likelihood -=
        counts.iter().zip(&roots).map(|(count, root)| count * root.ln()).sum::<f64>();
    sums.cross *= &roots.insert_axis(Axis(1));
    sums.column_squares *= noises;
    Ok(totals)
}

/// For one cluster with noises of its own: the log-likelihood, and for each column its slopes in the
/// loadings, the mean and the logarithm of the noise variance. They are those of the expected sums.
pub(super) fn slopes(
    cx: &Ctx,
    entries: MatrixView,
    model: &Distribution,
) -> Result<(f64, Array2<f64>)> {
    let (totals, only, latent) = (expect(cx, entries, model)?, &model.clusters[0], model.latent());
    let (sums, mut slopes) = (&totals.clusters[0], zeros(entries.columns(), latent + 2)?);
    for (j, (mut out, noise)) in
        slopes.outer_iter_mut().zip(only.noises.iter().flatten()).enumerate()
    {
        let (own, mut squares) = (only.loadings.column(j), sums.column_squares[j]);
        for p in 0..=latent {
            let second = |q: usize| sums.second[[j, packed(p.max(q)) + p.min(q)]];
            let left = sums.cross[[j, p]] - (0..latent).map(|q| second(q) * own[q]).sum::<f64>();
            squares -= own.get(p).map_or(0.0, |loading| loading * (sums.cross[[j, p]] + left));
            out[p] = left / noise;
        }
        out[latent + 1] = 0.5 * (squares / noise - sums.second[[j, packed(latent + 1) - 1]]);
    }
    Ok((totals.log_likelihood, slopes))
}

fn expect_even(
    cx: &Ctx,
    entries: MatrixView,
    model: &Distribution,
    by_column: bool,
) -> Result<Totals> {
    let evaluator = RowInference::new(entries, model)?;
    let (columns, order) = (entries.columns(), model.latent() + 1);
    let part = |range: Range<usize>| {
        let empty = |_| {
            Ok(Sums {
                second: zeros(columns + 1, packed(order))?,
                cross: zeros(columns, order)?,
                squares: 0.0,
                column_squares: Array1::zeros(if by_column { columns } else { 0 }),
                mean_products: zeros(order - 1, order - 1)?,
            })
        };
        let mut clusters = model.clusters.iter().map(empty).collect::<Result<Vec<_>>>()?;
        let (mut rows, mut log_likelihood) = (evaluator.workspace()?, 0.0);
        let mut buffers = Buffers {
            second: zeros(packed(order), HEIGHT)?,
            by_row: Block::panels(HEIGHT, packed(order))?,
            first_by_row: Block::panels(HEIGHT, order)?,
        };
        for range in steps(range, HEIGHT) {
            evaluator.evaluate(cx, range, &mut rows)?;
            log_likelihood += rows.log_density.iter().sum::<f64>();
            clusters
                .iter_mut()
                .enumerate()
                .for_each(|(index, sums)| sums.add(&rows, index, &mut buffers));
        }
        Ok(Totals { clusters, log_likelihood })
    };
    cx.reduce(evaluator.split(), part, |mut total, other| {
        total.log_likelihood += other.log_likelihood;
        for (sums, other) in total.clusters.iter_mut().zip(other.clusters) {
            sums.second += &other.second;
            sums.cross += &other.cross;
            sums.squares += other.squares;
            sums.column_squares += &other.column_squares;
            sums.mean_products += &other.mean_products;
        }
        Ok(total)
    })
}

/// The point `a + 2t·(b − a) + t²·(c − 2b + a)` beyond three successive models, with the `t` of
/// Varadhan and Roland's SQUAREM. `None` if that is no further than `c`.
fn extrapolate([a, b, c]: [&[Cluster]; 3], floor: f64) -> Result<Option<Vec<Cluster>>> {
    fn terms(clusters: &[Cluster]) -> impl Iterator<Item = f64> {
        clusters.iter().flat_map(|cluster| {
            let arrays = cluster.mean.iter().chain(&cluster.loadings).copied();
            let noises = cluster.noises.iter().flatten().map(|noise| noise.sqrt());
            [cluster.weight.sqrt(), cluster.noise.sqrt()].into_iter().chain(arrays).chain(noises)
        })
    }
    let moves =
        || terms(a).zip(terms(b)).zip(terms(c)).map(|((a, b), c)| (a, b - a, c - 2.0 * b + a));
    let squares = moves().fold((0.0, 0.0), |sum, (_, step, curvature)| {
        (sum.0 + step * step, sum.1 + curvature * curvature)
    });
    let t = f64::min(f64::sqrt(squares.0 / squares.1), 64.0);
    let mut leap =
        moves().map(|(start, step, curvature)| start + step * (2.0 * t) + curvature * (t * t));
    let mut clusters = c.iter().map(Cluster::copy).collect::<Result<Vec<_>>>()?;
    for cluster in &mut clusters {
        let [weight, noise] = [(); 2].map(|()| leap.next().expect("one shape").powi(2));
        let arrays = cluster.mean.iter_mut().chain(&mut cluster.loadings);
        arrays.zip(&mut leap).for_each(|(to, from)| *to = from);
        let noises = cluster.noises.iter_mut().flatten();
        noises.zip(&mut leap).for_each(|(to, root)| *to = (root * root).max(floor));
        (cluster.weight, cluster.noise) =
            (weight.max(LEAST_WEIGHT), noise.max(cluster.floor(floor)));
    }
    let total: f64 = clusters.iter().map(|cluster| cluster.weight).sum();
    clusters.iter_mut().for_each(|cluster| cluster.weight /= total);
    Ok((t > 1.5).then_some(clusters))
}

#[derive(Clone, Copy)]
pub struct Bounds {
    /// Converts a standardized log-likelihood to the data's units.
    pub offset: f64,
    /// No noise variance falls below this.
    pub floor: f64,
}

/// Raises the likelihood from `model`.
pub fn run_em(
    cx: &Ctx,
    entries: MatrixView,
    mut model: Distribution,
    stop: Stopping,
    Bounds { offset, floor }: Bounds,
) -> Result<Fitted> {
    let quiet = &cx.silent();
    let mut totals = expect(quiet, entries, &model)?;
    let rows: f64 = totals.clusters.iter().map(Sums::rows).sum();
    let (mut history, mut settled, mut earlier) = (Vec::new(), false, None::<Vec<Cluster>>);
    cx.begin("EM", stop.most_steps);
    while !settled && history.len() < stop.most_steps {
        let step = |(sums, cluster): (&Sums, &Cluster)| sums.maximise(quiet, cluster, rows, floor);
        let plain =
            totals.clusters.iter().zip(&model.clusters).map(step).collect::<Result<Vec<_>>>()?;
        let present = std::mem::replace(&mut model.clusters, plain);
        let (before, mut leapt) = (totals.log_likelihood, false);
        // Every second step tries an extrapolation, and keeps it only if it gains more than the
        // tolerance.
        match earlier.take() {
            None => earlier = Some(present),
            Some(first) => {
                if let Some(clusters) = extrapolate([&first, &present, &model.clusters], floor)? {
                    let leap = Distribution { standardizer: model.standardizer.clone(), clusters };
                    let found = expect(quiet, entries, &leap)?;
                    if found.log_likelihood - before > stop.tolerance * rows {
                        (model, totals, leapt) = (leap, found, true);
                    }
                }
            }
        }
        if !leapt {
            totals = expect(quiet, entries, &model)?;
        }
        // A fall in the likelihood counts as convergence only if it is rounding error: that of the
        // sum, or that of a cluster whose noise variance is at its floor.
        let (gain, least) = (totals.log_likelihood - before, stop.tolerance * rows);
        let rounding = SUM_ROUNDING * (before.abs() + rows * entries.columns() as f64);
        let floored = model.clusters.iter().any(|cluster| cluster.is_floored(floor));
        settled = gain <= least && (gain >= -least.max(rounding) || floored);
        history.push(totals.log_likelihood + offset);
        cx.advance(1)?;
    }
    let floored =
        (0..model.clusters.len()).filter(|&i| model.clusters[i].is_floored(floor)).collect();
    let lower = &totals.clusters[0].mean_products;
    let mean_products = Some(tabulate(lower.dim(), |(i, j)| lower[[i.max(j), i.min(j)]])?);
    Ok(Fitted { model, history, settled, floored, mean_products })
}
