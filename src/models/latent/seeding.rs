//! Starts for a mixture.
//!
//! A start fits each cluster to the neighbours of a seed row. There are two kinds of seed: far from the
//! subspaces so far, with few neighbours, which finds subspaces that cross; and far from their means, with
//! many, which finds clusters. All of it is local, so distant clusters and outliers cost no digits.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::distribution::Cluster;
use super::observed::{Observed, guess};
use crate::error::Result;
use crate::kernels::MatrixView;
use crate::memory::{select, zeroed, zeros};
use crate::order::ascending;
use crate::parallel::{Ctx, Split};
use crate::random::{Random, spread};

/// A start has at least this fraction of its rows' variance as noise: a few can lie on a subspace by chance.
const LEAST_NOISE: f64 = 1e-4;

/// Starts are drawn from at most this many rows.
const SAMPLE: usize = 4000;
/// Seeds tried for each cluster; the one that leaves least unexplained is kept.
const CANDIDATES: usize = 4;
/// The rows whose nearest neighbours give the typical distance between neighbouring rows.
const PROBES: usize = 32;

/// Some standardized rows, with NaN in their missing values.
pub struct SeedRows(Array2<f64>);

impl SeedRows {
    pub fn draw(
        entries: MatrixView,
        observed: &Observed,
        clusters: usize,
        random: &mut Random,
    ) -> Result<Self> {
        let (all, count) = (entries.rows(), entries.rows().min(SAMPLE.max(20 * clusters)));
        let mut rows = zeros(count, entries.columns())?;
        for (i, row) in rows.outer_iter_mut().enumerate() {
            let row = row.into_slice().expect("row-major");
            entries.read_run(if count == all { i } else { random.below(all) }, row);
            observed.standardizer.apply_to_row(row);
        }
        Ok(Self(rows))
    }

    /// Each row's mean squared distance, over the entries it shares with `centre`, from the subspace through
    /// that along unit `axes`. It is NaN where they share none.
    fn distances(
        &self,
        cx: &Ctx,
        centre: ArrayView1<f64>,
        axes: &[Array1<f64>],
    ) -> Result<Vec<f64>> {
        let (mut distances, columns) = (zeroed(self.0.nrows())?, self.0.ncols());
        let split = Split::new(distances.len(), 4 * columns * (axes.len() + 4), 1);
        cx.each(split.parts().zip(distances.chunks_mut(split.size)), |(rows, distances)| {
            let mut step = Array1::zeros(columns);
            for (row, distance) in rows.zip(distances) {
                step.assign(&self.0.row(row));
                step -= &centre;
                let shared = step.iter().filter(|x: &&f64| !x.is_nan()).count();
                step.mapv_inplace(|x| if x.is_nan() { 0.0 } else { x });
                let along: f64 = axes.iter().map(|axis| axis.dot(&step).powi(2)).sum();
                *distance = (step.dot(&step) - along).max(0.0) / shared as f64;
                cx.check()?;
            }
            Ok(())
        })?;
        Ok(distances)
    }

    /// The typical squared distance, per entry, from a row to the nearest that differs from it.
    pub fn grain(&self, cx: &Ctx) -> Result<Option<f64>> {
        let mut nearest = Vec::new();
        for i in spread(self.0.nrows(), PROBES.min(self.0.nrows())) {
            let distances = self.distances(cx, self.0.row(i), &[])?;
            nearest.extend(distances.into_iter().filter(|&d| d > 0.0).min_by(f64::total_cmp));
        }
        nearest.sort_unstable_by(f64::total_cmp);
        Ok(nearest.get(nearest.len().saturating_sub(1) / 2).copied())
    }

    /// A cluster for the rows nearest to one.
    fn around(
        &self,
        cx: &Ctx,
        seed: usize,
        [count, latent]: [usize; 2],
        floor: f64,
    ) -> Result<Cluster> {
        let distances = self.distances(cx, self.0.row(seed), &[])?;
        let nearest = ascending(distances.len(), &|i| distances[i].abs());
        let (mut rows, mut entries) = (select(self.0.view(), &nearest[..count])?, 0);
        let centre = rows.map_axis_mut(Axis(0), |mut column| {
            let seen = || column.iter().filter(|x| !x.is_nan());
            let (count, sum) = (seen().count(), seen().sum::<f64>());
            let mean = sum / count.max(1) as f64;
            column.mapv_inplace(|x| if x.is_nan() { 0.0 } else { x - mean });
            entries += count;
            mean
        });
        let floor =
            floor.max(LEAST_NOISE * rows.fold(0.0, |sum, x| sum + x * x) / rows.len() as f64);
        let density = entries.max(1) as f64 / rows.len() as f64;
        Ok(Cluster { mean: centre, ..guess(cx, rows.view().into(), density, latent, floor)? })
    }

    pub fn start(
        &self,
        cx: &Ctx,
        [count, latent]: [usize; 2],
        subspaces: bool,
        floor: f64,
        random: &mut Random,
    ) -> Result<Vec<Cluster>> {
        let (rows, columns) = self.0.dim();
        let neighbours =
            (rows / count / if subspaces { 8 } else { 2 }).max(2 * latent + 3).min(rows);
        let known =
            |distances: Vec<f64>| distances.into_iter().map(|d| d.max(0.0)).collect::<Vec<_>>();
        let mut unexplained = known(self.distances(cx, Array1::zeros(columns).view(), &[])?);
        let mut clusters = Vec::new();
        while clusters.len() < count {
            let mut best: Option<(f64, Vec<f64>, Cluster)> = None;
            for candidate in 0..CANDIDATES {
                // Every second seed is drawn in proportion to a root of the distance. Otherwise one
                // outlier would win every draw.
                let power = if candidate % 2 == 0 { 1.0 } else { 0.25 };
                let mut left =
                    random.uniform() * unexplained.iter().map(|d| d.powf(power)).sum::<f64>();
                let passed = |distance: &f64| {
                    left -= distance.powf(power);
                    left < 0.0
                };
                let seed =
                    unexplained.iter().position(passed).unwrap_or_else(|| random.below(rows));
                let cluster = self.around(cx, seed, [neighbours, latent], floor)?;
                let unit =
                    |axis: ArrayView1<f64>| &axis / axis.dot(&axis).sqrt().max(f64::MIN_POSITIVE);
                let axes: Vec<_> =
                    cluster.loadings.outer_iter().filter(|_| subspaces).map(unit).collect();
                let mut after = known(self.distances(cx, cluster.mean.view(), &axes)?);
                if !clusters.is_empty() {
                    after.iter_mut().zip(&unexplained).for_each(|(new, old)| *new = new.min(*old));
                }
                // The cost sums roots of the distances, so that fitting some rows closely beats
                // fitting all of them loosely.
                let cost: f64 = after.iter().map(|distance| distance.powf(0.25)).sum();
                if best.as_ref().is_none_or(|best| cost < best.0) {
                    best = Some((cost, after, cluster));
                }
            }
            let (_, after, mut cluster) = best.expect("there was a candidate");
            // The neighbours show a subspace's direction, but not how far it reaches.
            cluster.loadings *= if subspaces { 3.0 } else { 1.0 };
            unexplained = after;
            clusters.push(Cluster { weight: (count as f64).recip(), ..cluster });
        }
        Ok(clusters)
    }
}
