//! What a fitted latent model says about rows: densities, shares, latent means and missing cells.

use ndarray::{Array2, ArrayViewMut2, Axis, s};

use super::Model;
use super::posterior::{Evaluator, HEIGHT, Rows};
use crate::error::Result;
use crate::linalg::lanes::packed;
use crate::linalg::{Block, Cells, Lookahead, Map, Product, multiply};
use crate::memory::zeros;
use crate::parallel::{Ctx, steps};
use crate::real::Real;

/// Which results to compute beside the densities and shares.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub latent: bool,
    pub filled: bool,
    pub spread: bool,
}

/// A row per row of data. What was not wanted has no columns.
pub struct Inferred<T> {
    /// The log density of the observed cells, and then each cluster's share in the row.
    pub scores: Array2<f64>,
    /// The posterior mean of `z` under the first cluster.
    pub latent: Array2<T>,
    /// The data, with conditional means in the missing cells.
    pub filled: Array2<T>,
    /// The conditional deviation of each cell; 0 where it is observed.
    pub spread: Array2<T>,
}

pub fn infer<T: Real>(
    cx: &Ctx,
    cells: Cells,
    model: &Model,
    wanted: Wanted,
) -> Result<Inferred<T>> {
    let evaluator = Evaluator::new(cells, model)?;
    let (count, columns, split) = (cells.rows(), cells.columns(), evaluator.split());
    let width = |wanted: bool, width: usize| if wanted { width } else { 0 };
    let mut out = Inferred {
        scores: zeros(count, 1 + model.clusters.len())?,
        latent: zeros(count, width(wanted.latent, model.latent()))?,
        filled: zeros(count, width(wanted.filled, columns))?,
        spread: zeros(count, width(wanted.spread, columns))?,
    };
    let log_gains = ndarray::Array1::from(model.log_gains()).insert_axis(Axis(0));
    let [latent, filled, spread] = [&mut out.latent, &mut out.filled, &mut out.spread]
        .map(|m| m.axis_chunks_iter_mut(Axis(0), split.size));
    let parts =
        out.scores.axis_chunks_iter_mut(Axis(0), split.size).zip(latent).zip(filled.zip(spread));
    cx.each(
        split.parts().zip(parts),
        |(part, ((mut scores, mut latent), (mut filled, mut spread)))| {
            let (mut rows, mut gains) = (evaluator.workspace()?, zeros::<f64>(1, HEIGHT)?);
            for range in steps(part.clone(), HEIGHT) {
                evaluator.evaluate(cx, range.clone(), &mut rows)?;
                multiply(
                    log_gains.view(),
                    &rows.pattern,
                    gains.view_mut(),
                    Product::default(),
                    Lookahead::none(),
                );
                let place = range.start - part.start..range.end - part.start;
                for (i, at) in place.clone().enumerate() {
                    scores[[at, 0]] =
                        if rows.is_empty(i) { 0.0 } else { rows.log_density[i] + gains[[0, i]] };
                    rows.clusters
                        .iter()
                        .enumerate()
                        .for_each(|(m, cluster)| scores[[at, 1 + m]] = cluster.shares[i]);
                    let means = &rows.clusters[0].means;
                    latent
                        .row_mut(at)
                        .iter_mut()
                        .enumerate()
                        .for_each(|(p, to)| *to = T::of(means.line(p)[i]));
                }
                if wanted.filled {
                    let out =
                        [filled.slice_mut(s![place.clone(), ..]), spread.slice_mut(s![place, ..])];
                    fill(&evaluator, &mut rows, cells.row_range(range), out)?;
                }
            }
            Ok(())
        },
    )?;
    Ok(out)
}

/// Mixes the clusters' conditional means and variances by their shares.
fn fill<T: Real>(
    evaluator: &Evaluator,
    rows: &mut Rows,
    cells: Cells,
    [mut filled, mut spread]: [ArrayViewMut2<T>; 2],
) -> Result<()> {
    let (model, columns) = (evaluator.model, cells.columns());
    let (mut means, mut variances) =
        (zeros::<f64>(columns, HEIGHT)?, zeros::<f64>(columns, HEIGHT)?);
    let (mut own, mut weights) = (zeros::<f64>(columns, HEIGHT)?, [0.0; HEIGHT]);
    for ((cluster, post), outer) in
        model.clusters.iter().zip(&mut rows.clusters).zip(&evaluator.outers)
    {
        multiply(
            cluster.loadings.t(),
            &post.means,
            rows.fitted.view_mut(),
            Product::default(),
            Lookahead::none(),
        );
        if !spread.is_empty() {
            // Entries off the diagonal stand for two.
            (0..model.latent()).for_each(|p| {
                post.covariances
                    .slice_mut(s![packed(p)..packed(p) + p, ..])
                    .mapv_inplace(|c| 2.0 * c)
            });
            let mut covariances = Block::panels(post.covariances.nrows(), HEIGHT)?;
            covariances.load(post.covariances.view().into(), Map::Copy);
            multiply(
                outer.t(),
                &covariances,
                own.view_mut(),
                Product::default(),
                Lookahead::none(),
            );
        }
        for (i, &share) in post.shares.iter().enumerate().filter(|(_, share)| **share > 0.0) {
            let earlier = weights[i] / (weights[i] + share);
            weights[i] += share;
            for j in 0..columns {
                let value = cluster.mean[j] + rows.fitted[[j, i]];
                let step = value - means[[j, i]];
                means[[j, i]] += step * (share / weights[i]);
                variances[[j, i]] +=
                    share * (own[[j, i]].max(0.0) + cluster.noise + earlier * step * step);
            }
        }
    }
    let (standardizer, mut row) = (&model.standardizer, vec![0.0; columns]);
    for i in 0..cells.rows() {
        cells.read_row(i, &mut row, 1);
        for (j, &value) in row.iter().enumerate() {
            let guess = (standardizer.mean[j]
                + (standardizer.mean_low[j] + means[[j, i]] / standardizer.inverse_scale[j]))
                / standardizer.unit[j];
            filled[[i, j]] = T::of(if value.is_nan() { guess } else { value });
            if value.is_nan() && !spread.is_empty() {
                spread[[i, j]] = T::of(
                    variances[[j, i]].sqrt() / standardizer.inverse_scale[j] / standardizer.unit[j],
                );
            }
        }
    }
    Ok(())
}
