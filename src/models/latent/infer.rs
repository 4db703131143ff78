//! What a fitted latent model says about rows: densities, responsibilities, latent means and missing entries.

use ndarray::{Array2, ArrayViewMut2, Axis, s};

use super::distribution::Distribution;
use super::posterior::{HEIGHT, InferredRows, RowInference};
use crate::error::{Result, require};
use crate::kernels::lanes::packed;
use crate::kernels::{
    Block, Conversion, Floats, Lookahead, MatrixView, Product, multiply, with_precision,
};
use crate::maps::{LowRankGaussian, Ranged};
use crate::memory::{copy, zeros};
use crate::parallel::{Ctx, steps};
use crate::real::{Precision, Real};
use crate::sources::{Blocks, Dense, Source, load, map_dense};

impl Distribution {
    /// The first cluster, for complete rows.
    pub fn gaussian(&self, cx: &Ctx) -> Result<LowRankGaussian> {
        self.check(self.standardizer.columns())?;
        let cluster = &self.clusters[0];
        LowRankGaussian::of_loadings(
            cx,
            self.standardizer.clone(),
            &cluster.loadings,
            cluster.noise.sqrt(),
        )
    }

    /// Some columns of [`Inferred::scores`].
    fn scores(
        &self,
        cx: &Ctx,
        entries: MatrixView,
        columns: std::ops::Range<usize>,
    ) -> Result<Floats> {
        let found = infer::<f64>(cx, entries, self, Outputs::default())?;
        Floats::from(copy(found.scores.slice(s![.., columns]))?).into_precision(entries.precision())
    }

    /// A column with the log density of each row's observed entries, in the input's units.
    pub fn log_density(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        let only = (self.clusters.len() == 1).then(|| self.gaussian(cx)).transpose()?;
        map_dense(cx, rows, |entries| {
            match only.as_ref().map(|only| only.log_density(cx, &Dense::from(entries))) {
                Some(Err(error)) if !error.is_missing() => Err(error),
                Some(Ok(found)) => Ok(found),
                Some(Err(_)) | None => self.scores(cx, entries, 0..1),
            }
        })
    }

    /// The probability of each cluster, for each row.
    pub fn probabilities(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        map_dense(cx, rows, |entries| self.scores(cx, entries, 1..1 + self.clusters.len()))
    }

    /// The posterior mean of `z` under the only cluster. Rows with missing values each need a system of their own.
    pub fn posterior_means(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        let (complete, wanted) =
            (self.gaussian(cx)?, Outputs { latent: true, ..Outputs::default() });
        map_dense(cx, rows, |entries| match complete.posterior_means(cx, &Dense::from(entries)) {
            Err(error) if error.is_missing() => {
                with_precision!(entries.precision(), T => Ok(infer::<T>(cx, entries, self, wanted)?.latent.into()))
            }
            result => result,
        })
    }

    /// [`LowRankGaussian::monitor`] of the only cluster.
    pub fn monitor(
        &self,
        cx: &Ctx,
        rows: &dyn Blocks,
        residual: bool,
        summed: bool,
    ) -> Result<Array2<f64>> {
        let only = self.gaussian(cx)?;
        map_dense(cx, rows, |entries| Ok(only.monitor(cx, entries, residual, summed)?.into()))?
            .into_array()
    }

    /// The covariance of the only cluster, in the input's units.
    pub fn covariance(&self, cx: &Ctx, precision: Precision) -> Result<Ranged> {
        self.gaussian(cx)?.covariance(cx, precision)
    }

    /// The rows with conditional means in their missing values and, if `spread` is wanted, each entry's
    /// conditional standard deviation.
    pub fn impute(&self, cx: &Ctx, rows: &dyn Source, spread: bool) -> Result<[Floats; 2]> {
        let (all, wanted) = (load(cx, rows)?, Outputs { latent: false, filled: true, spread });
        with_precision!(rows.precision(), T => {
            let found = infer::<T>(cx, all.entries(), self, wanted)?;
            Ok([found.filled.into(), found.spread.into()])
        })
    }

    /// The Bayesian information criterion; lower is better.
    pub fn bic(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<f64> {
        let (count, latent, columns) = (rows.shape().0, self.latent(), self.standardizer.columns());
        require!(count > 0, "X has no rows to score.");
        let each =
            (columns * (latent + 1) + 2) as f64 - (latent * latent.saturating_sub(1) / 2) as f64;
        let log_likelihood = self.log_density(cx, rows)?.into_array::<f64>()?.sum();
        Ok((self.clusters.len() as f64 * each - 1.0) * (count as f64).ln() - 2.0 * log_likelihood)
    }
}

/// Which results to compute beside the densities and responsibilities.
#[derive(Clone, Copy, Default)]
struct Outputs {
    latent: bool,
    filled: bool,
    spread: bool,
}

/// A row per row of data. What was not wanted has no columns.
struct Inferred<T> {
    /// The log density of the observed entries, and then each cluster's responsibility for the row.
    scores: Array2<f64>,
    /// The posterior mean of `z` under the first cluster.
    latent: Array2<T>,
    /// The data, with conditional means in the missing entries.
    filled: Array2<T>,
    /// The conditional standard deviation of each entry; 0 where it is observed.
    spread: Array2<T>,
}

fn infer<T: Real>(
    cx: &Ctx,
    entries: MatrixView,
    model: &Distribution,
    wanted: Outputs,
) -> Result<Inferred<T>> {
    let evaluator = RowInference::new(entries, model)?;
    let (count, columns, split) = (entries.rows(), entries.columns(), evaluator.split());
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
                        .for_each(|(m, cluster)| scores[[at, 1 + m]] = cluster.responsibilities[i]);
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
                    fill(&evaluator, &mut rows, entries.row_range(range), out)?;
                }
            }
            Ok(())
        },
    )?;
    Ok(out)
}

/// Mixes the clusters' conditional means and variances by their responsibilities.
fn fill<T: Real>(
    evaluator: &RowInference,
    rows: &mut InferredRows,
    entries: MatrixView,
    [mut filled, mut spread]: [ArrayViewMut2<T>; 2],
) -> Result<()> {
    let (model, columns) = (evaluator.model, entries.columns());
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
            covariances.load(post.covariances.view().into(), Conversion::Copy);
            multiply(
                outer.t(),
                &covariances,
                own.view_mut(),
                Product::default(),
                Lookahead::none(),
            );
        }
        for (i, &responsibility) in post
            .responsibilities
            .iter()
            .enumerate()
            .filter(|(_, responsibility)| **responsibility > 0.0)
        {
            let earlier = weights[i] / (weights[i] + responsibility);
            weights[i] += responsibility;
            for j in 0..columns {
                let value = cluster.mean[j] + rows.fitted[[j, i]];
                let step = value - means[[j, i]];
                means[[j, i]] += step * (responsibility / weights[i]);
                variances[[j, i]] +=
                    responsibility * (own[[j, i]].max(0.0) + cluster.noise + earlier * step * step);
            }
        }
    }
    let (standardizer, mut row) = (&model.standardizer, vec![0.0; columns]);
    for i in 0..entries.rows() {
        entries.read_row(i, &mut row, 1);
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
