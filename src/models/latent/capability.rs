//! What every model with latent factors can do: imputation, sampling and an information criterion.

use ndarray::{Array2, ArrayView2};

use super::distribution::Distribution;
use crate::error::Result;
use crate::kernels::{Floats, axpy};
use crate::memory::tabulate;
use crate::models::traits::Model;
use crate::models::{Element, run_fit, run_map};
use crate::parallel::{self, Ctx};
use crate::random::Random;
use crate::real::Precision;
use crate::sources::Source;

/// A kind of random number.
#[derive(Clone, Copy, PartialEq)]
pub enum Draw {
    /// Uniform between 0 and 1.
    Uniform,
    /// Standard normal.
    Normal,
}

/// Gives a row-major matrix of random numbers of some kind and shape.
type Generator<'a> = &'a mut dyn FnMut(Draw, (usize, usize)) -> Result<Array2<f64>>;

/// A model of rows as latent factors plus noise. NaN is a missing value.
pub trait Latent: Model {
    #[doc(hidden)]
    fn distribution(&self, cx: &Ctx) -> Result<Distribution>;

    /// The precision of the fitted data.
    #[doc(hidden)]
    fn fitted_precision(&self) -> Precision;

    #[doc(hidden)]
    fn bic_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<f64> {
        self.distribution(cx)?.bic(cx, rows)
    }

    /// Draws `count` rows, with the random numbers of any generator.
    #[doc(hidden)]
    fn sample_from(&self, cx: &Ctx, count: usize, draw: Generator) -> Result<Floats> {
        let model = self.distribution(cx)?;
        let (standardizer, columns) = (&model.standardizer, model.standardizer.columns());
        model.check(columns)?;
        let picks = draw(Draw::Uniform, (count, 1))?;
        let mut rows = draw(Draw::Normal, (count, columns))?;
        let factors = draw(Draw::Normal, (count, model.latent()))?;
        for ((row, factors), mut pick) in rows.outer_iter_mut().zip(factors.outer_iter()).zip(picks)
        {
            let (last, others) = model.clusters.split_last().expect("checked");
            let reached = others.iter().find(|cluster| {
                pick -= cluster.weight;
                pick < 0.0
            });
            let (row, cluster) = (row.into_slice().expect("row-major"), reached.unwrap_or(last));
            let noise = cluster.noise.sqrt();
            row.iter_mut()
                .zip(&cluster.mean)
                .for_each(|(value, mean)| *value = *value * noise + mean);
            for (&factor, loadings) in factors.iter().zip(cluster.loadings.outer_iter()) {
                axpy(row, factor, loadings.to_slice().expect("row-major"));
            }
            for (j, value) in row.iter_mut().enumerate() {
                *value = *value / standardizer.inverse_scale[j] + standardizer.mean[j];
            }
            cx.check()?;
        }
        Ok(rows.into())
    }

    /// The rows, with conditional means in place of their missing values.
    fn impute<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>>
    where
        Self: Sized,
    {
        run_map(rows, self.size(), |cx, rows| {
            self.distribution(cx)?.impute(cx, rows, false).map(|[filled, _]| filled)
        })
    }

    /// The conditional standard deviation of each entry, which is 0 where the entry is observed.
    fn imputation_deviations<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>>
    where
        Self: Sized,
    {
        run_map(rows, self.size(), |cx, rows| {
            self.distribution(cx)?.impute(cx, rows, true).map(|[_, spread]| spread)
        })
    }

    /// The Bayesian information criterion on these rows; lower is better.
    fn bic<T: Element>(&self, rows: ArrayView2<T>) -> Result<f64>
    where
        Self: Sized,
    {
        run_fit(rows, |cx, rows| self.bic_of(cx, rows))
    }

    /// Draws `count` rows.
    fn sample(&self, count: usize, seed: u64) -> Result<Array2<f64>> {
        parallel::run(count as f64 * self.size() as f64, |cx| {
            let mut random = Random::new(seed);
            self.sample_from(cx, count, &mut |kind, shape| match kind {
                Draw::Uniform => tabulate(shape, |_| random.uniform()),
                Draw::Normal => tabulate(shape, |_| random.normal()),
            })
        })?
        .into_array()
    }
}
