//! The E step for a block of rows, with a row in each lane.
//!
//! For a row with observed part `r = x − mean`, and `W` cut to the same columns, the posterior of
//! `z` has mean `M⁻¹·Wᵀr` and covariance `σ²·M⁻¹`, where `M = WᵀW + σ²·I`. Every row's `M` comes
//! from one product of the columns' outer products with the block's 0/1 pattern.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};

use super::distribution::{Cluster, Distribution};
use crate::error::{Error, Result};
use crate::kernels::lanes::{self, LANES, Lanes, packed, per_lane};
use crate::kernels::{Block, Lookahead, MatrixView, Product, multiply, vectorized};
use crate::memory::{ensure, zeros};
use crate::parallel::{Ctx, Split};
use crate::sources::{Loader, refuse_non_finite};

/// Smaller responsibilities count as zero: subnormal ones would slow every product that they enter.
const LEAST_RESPONSIBILITY: f64 = 1e-100;

/// Rows in a block: two register tiles.
pub const HEIGHT: usize = 48;

/// A line of a row-major block, in groups of lanes.
#[inline(always)]
fn groups(line: &[f64]) -> &[[f64; LANES]] {
    line.as_chunks().0
}

/// A table and a model, ready for passes over the rows.
pub struct RowInference<'a> {
    entries: MatrixView<'a>,
    loader: Loader<'a, f64>,
    pub model: &'a Distribution,
    /// For each cluster, the packed outer product of each column's loadings.
    pub outers: Vec<Array2<f64>>,
}

/// One cluster's view of a block. Every matrix has a column per row of data.
pub struct Posterior {
    /// The centred entries `r`, with zeros in missing entries.
    pub centred: Block<f64>,
    /// `‖r‖²`.
    pub squares: [f64; HEIGHT],
    /// The posterior means.
    pub means: Block<f64>,
    /// The packed posterior covariances.
    pub covariances: Array2<f64>,
    /// The log density of each row, with the cluster's weight; then the cluster's responsibility for each row.
    pub responsibilities: [f64; HEIGHT],
}

/// A block of rows, transposed, and what the model makes of it.
pub struct InferredRows {
    values: Block<f64>,
    /// 1 where an entry is observed, and else 0.
    pub pattern: Block<f64>,
    /// `W·z` for the cluster last worked on.
    pub fitted: Array2<f64>,
    pub clusters: Vec<Posterior>,
    /// Each row's log density, in standardized units.
    pub log_density: [f64; HEIGHT],
    counts: [f64; HEIGHT],
    system: Vec<Lanes>,
}

impl<'a> RowInference<'a> {
    pub fn new(entries: MatrixView<'a>, model: &'a Distribution) -> Result<Self> {
        model.check(entries.columns())?;
        let (latent, columns) = (model.latent(), entries.columns());
        let size = (model.clusters.len() * packed(latent + 1)) as f64 * (columns + HEIGHT) as f64;
        ensure(8.0 * 12.0 * size, "with missing entries, ask for fewer components")?;
        let outer = |cluster: &Cluster| {
            let mut outer = zeros(packed(latent), columns)?;
            for (i, j) in (0..latent).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                outer
                    .row_mut(packed(i) + j)
                    .assign(&(&cluster.loadings.row(i) * &cluster.loadings.row(j)));
            }
            Ok(outer)
        };
        let outers = model.clusters.iter().map(outer).collect::<Result<_>>()?;
        Ok(Self {
            entries,
            loader: Loader::new(&Ctx::default(), entries.into(), &model.standardizer)?,
            model,
            outers,
        })
    }

    pub fn split(&self) -> Split {
        let work = self.model.clusters.len()
            * (packed(self.model.latent() + 2) + 16)
            * self.entries.columns();
        Split::new(self.entries.rows(), 2 * work, 8 * HEIGHT).aligned(HEIGHT)
    }

    pub fn workspace(&self) -> Result<InferredRows> {
        let (latent, columns) = (self.model.latent(), self.entries.columns());
        let cluster = |_| {
            Ok(Posterior {
                centred: Block::flat(columns, HEIGHT)?,
                squares: [0.0; HEIGHT],
                means: Block::flat(latent, HEIGHT)?,
                covariances: zeros(packed(latent), HEIGHT)?,
                responsibilities: [0.0; HEIGHT],
            })
        };
        Ok(InferredRows {
            values: Block::flat(columns, HEIGHT)?,
            pattern: Block::flat(columns, HEIGHT)?,
            fitted: zeros(columns, HEIGHT)?,
            clusters: self.model.clusters.iter().map(cluster).collect::<Result<_>>()?,
            log_density: [0.0; HEIGHT],
            counts: [0.0; HEIGHT],
            system: Lanes::zeros(packed(latent) + latent)?,
        })
    }

    /// Works out up to [`HEIGHT`] rows. The block is filled up with empty rows that have no responsibility.
    pub fn evaluate(&self, cx: &Ctx, range: Range<usize>, rows: &mut InferredRows) -> Result<()> {
        let columns = self.entries.columns();
        self.loader.columns(range.clone(), 0..columns, &mut rows.values);
        rows.values.resize(columns, HEIGHT);
        rows.values.view_mut().slice_mut(s![.., range.len()..]).fill(f64::NAN);
        rows.find_pattern();
        for (index, (cluster, outer)) in self.model.clusters.iter().zip(&self.outers).enumerate() {
            let next =
                self.entries.row_range(range.end..range.end + if index == 0 { HEIGHT } else { 0 });
            rows.condition(index, cluster, outer.view(), Lookahead::over(next));
            cx.check()?;
        }
        rows.normalize(range.len());
        if rows.log_density.iter().any(|density| !density.is_finite()) {
            refuse_non_finite(cx, self.entries, f64::is_infinite)?;
            return Err(Error::Invalid("a row is too far from the model to be scored".into()));
        }
        Ok(())
    }
}

fn times(a: ArrayView2<f64>, block: &Block<f64>, out: ArrayViewMut2<f64>) {
    multiply(a, block, out, Product::default(), Lookahead::none());
}

impl InferredRows {
    fn find_pattern(&mut self) {
        let mut counts = [0.0; HEIGHT];
        vectorized(
            #[inline(always)]
            || {
                for j in 0..self.fitted.nrows() {
                    let (values, pattern) =
                        (&self.values.line(j)[..HEIGHT], &mut self.pattern.line_mut(j)[..HEIGHT]);
                    for i in 0..HEIGHT {
                        pattern[i] = if values[i].is_nan() { 0.0 } else { 1.0 };
                        counts[i] += pattern[i];
                    }
                }
            },
        );
        self.counts = counts;
    }

    fn condition(
        &mut self,
        index: usize,
        cluster: &Cluster,
        outer: ArrayView2<f64>,
        ahead: Lookahead,
    ) {
        let (post, (latent, columns)) = (&mut self.clusters[index], cluster.loadings.dim());
        post.squares = vectorized(
            #[inline(always)]
            || {
                let mut squares = [Lanes::ZERO; HEIGHT / LANES];
                for (j, &mean) in cluster.mean.iter().enumerate() {
                    let values = groups(&self.values.line(j)[..HEIGHT]);
                    let out = post.centred.line_mut(j)[..HEIGHT].as_chunks_mut().0;
                    for group in 0..HEIGHT / LANES {
                        let r = Lanes(values[group]) - Lanes::all(mean);
                        let r = r.abs().if_above(Lanes::ZERO, r, Lanes::ZERO);
                        out[group] = r.0;
                        squares[group] += r * r;
                    }
                }
                bytemuck::cast(squares)
            },
        );
        times(cluster.loadings.view(), &post.centred, post.means.view_mut());
        multiply(outer, &self.pattern, post.covariances.view_mut(), Product::default(), ahead);
        // `log det(M / σ²) + ‖z‖²`.
        let mut penalties = [0.0; HEIGHT];
        let covariances =
            post.covariances.as_slice_mut().expect("row-major").as_chunks_mut::<LANES>().0;
        let ((matrix, z), noise) =
            (self.system.split_at_mut(packed(latent)), Lanes::all(cluster.noise));
        vectorized(
            #[inline(always)]
            || {
                for (group, penalties) in
                    penalties.as_chunks_mut::<LANES>().0.iter_mut().enumerate()
                {
                    for (p, element) in matrix.iter_mut().enumerate() {
                        *element = Lanes(covariances[p * (HEIGHT / LANES) + group]);
                    }
                    for (i, z) in z.iter_mut().enumerate() {
                        matrix[packed(i) + i] += noise;
                        *z = Lanes(groups(post.means.line(i))[group]);
                    }
                    lanes::cholesky(matrix, latent, noise);
                    lanes::solve(matrix, z);
                    let mut penalty = lanes::dot(z, z);
                    // Sixteen pivots at a time have one logarithm without leaving the range.
                    for run in crate::parallel::steps(0..latent, 16) {
                        let mut ratio = Lanes::ONE;
                        for i in run {
                            ratio *= matrix[packed(i) + i] * Lanes::all(cluster.noise.sqrt());
                        }
                        penalty -= per_lane!(lane => 2.0 * ratio.0[lane].ln());
                    }
                    *penalties = penalty.0;
                    lanes::invert(matrix, latent);
                    for (p, &element) in matrix.iter().enumerate() {
                        covariances[p * (HEIGHT / LANES) + group] = (element * noise).0;
                    }
                    for (i, z) in z.iter().enumerate() {
                        post.means.line_mut(i)[group * LANES..][..LANES].copy_from_slice(&z.0);
                    }
                }
            },
        );
        // The misfit is summed from the residuals: `‖r‖² − rᵀWz` would cancel when the noise is small.
        times(cluster.loadings.t(), &post.means, self.fitted.view_mut());
        let (fitted, mut misfit) = (self.fitted.as_slice().expect("row-major"), [0.0; HEIGHT]);
        vectorized(
            #[inline(always)]
            || {
                for j in 0..columns {
                    let (r, pattern) =
                        (&post.centred.line(j)[..HEIGHT], &self.pattern.line(j)[..HEIGHT]);
                    let fitted = &fitted[j * HEIGHT..][..HEIGHT];
                    for i in 0..HEIGHT {
                        misfit[i] += (r[i] - pattern[i] * fitted[i]).powi(2);
                    }
                }
            },
        );
        let (log_weight, per_entry) =
            (cluster.weight.ln(), (std::f64::consts::TAU * cluster.noise).ln());
        for i in 0..HEIGHT {
            post.responsibilities[i] = log_weight
                - 0.5 * (self.counts[i] * per_entry + penalties[i] + misfit[i] / cluster.noise);
        }
    }

    fn normalize(&mut self, count: usize) {
        if let [only] = &mut self.clusters[..] {
            self.log_density = std::mem::replace(&mut only.responsibilities, [1.0; HEIGHT]);
        } else {
            for (i, density) in self.log_density.iter_mut().enumerate() {
                let top = self
                    .clusters
                    .iter()
                    .map(|cluster| cluster.responsibilities[i])
                    .fold(f64::MIN, f64::max);
                self.clusters.iter_mut().for_each(|cluster| {
                    cluster.responsibilities[i] = (cluster.responsibilities[i] - top).exp()
                });
                let sum: f64 =
                    self.clusters.iter().map(|cluster| cluster.responsibilities[i]).sum();
                let responsibility =
                    |value: f64| if value > LEAST_RESPONSIBILITY { value / sum } else { 0.0 };
                self.clusters.iter_mut().for_each(|cluster| {
                    cluster.responsibilities[i] = responsibility(cluster.responsibilities[i])
                });
                *density = top + sum.ln();
            }
        }
        self.log_density[count..].fill(0.0);
        self.clusters.iter_mut().for_each(|cluster| cluster.responsibilities[count..].fill(0.0));
    }

    /// Whether row `i` has no observed entry.
    pub fn is_empty(&self, i: usize) -> bool {
        self.counts[i] == 0.0
    }
}
