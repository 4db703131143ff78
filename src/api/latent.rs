//! The models that take NaN as a missing cell.

use ndarray::{Array1, Array2, ArrayView2, s};

use super::{Element, narrowed, run};
use crate::error::{Result, require};
use crate::models::latent::{Fitted, Stopping, Wanted, infer, mixture, ppca};
use crate::spectrum::Count;

/// Probabilistic PCA, fitted by maximum likelihood. NaN is a missing cell.
#[derive(Debug, Clone)]
pub struct Ppca(Fitted);

/// A mixture of probabilistic PCA models. NaN is a missing cell.
#[derive(Debug, Clone)]
pub struct MixturePpca(Fitted);

impl Ppca {
    /// [`Count::All`] keeps one dimension for the noise. A fraction is an error.
    pub fn fit<T: Element>(rows: ArrayView2<T>, count: Count) -> Result<Self> {
        require!(
            !matches!(count, Count::Fraction(_)),
            "probabilistic PCA takes no variance fraction"
        );
        let stop = Stopping { tolerance: 1e-6, most_steps: 1000 };
        let options =
            ppca::Options { count, solver: ppca::Solver::Auto, scale: false, stop, seed: 0 };
        Ok(Self(run(rows, |cx, cells| ppca::Ppca::fit(cx, cells, options))?.fitted))
    }

    /// The posterior mean of each row's latent coordinates.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        let wanted = Wanted { latent: true, ..Wanted::default() };
        Ok(run(rows, |cx, cells| infer(cx, cells, &self.0.model, wanted))?.latent)
    }
}

impl MixturePpca {
    /// The best of five seeded starts, with `clusters` flats of dimension `latent`.
    pub fn fit<T: Element>(
        rows: ArrayView2<T>,
        clusters: usize,
        latent: usize,
        seed: u64,
    ) -> Result<Self> {
        let stop = Stopping { tolerance: 1e-4, most_steps: 500 };
        let options = mixture::Options { clusters, latent, starts: 5, stop, seed };
        run(rows, |cx, cells| mixture::fit(cx, cells, options)).map(Self)
    }

    /// The probability of each cluster, for each row.
    pub fn probabilities<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        let found = run(rows, |cx, cells| infer::<T>(cx, cells, &self.0.model, Wanted::default()))?;
        Ok(found.scores.slice(s![.., 1..]).mapv(T::of))
    }
}

macro_rules! common_methods {
    ($($model:ty),*) => {$(
        impl $model {
            /// Whether EM met its tolerance before it ran out of steps, with no noise variance at a floor.
            pub fn converged(&self) -> bool {
                self.0.converged()
            }

            /// The log density of each row's observed cells.
            pub fn log_density<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
                let found = run(rows, |cx, cells| infer::<T>(cx, cells, &self.0.model, Wanted::default()))?;
                Ok(narrowed(found.scores.column(0).iter().copied()))
            }

            /// The rows, with conditional means in their missing cells.
            pub fn impute<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
                let wanted = Wanted { filled: true, ..Wanted::default() };
                Ok(run(rows, |cx, cells| infer(cx, cells, &self.0.model, wanted))?.filled)
            }
        }
    )*};
}
common_methods!(Ppca, MixturePpca);
