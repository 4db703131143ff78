//! PCA of categories and of counts. Each method chooses the weights of the rows and the divisors of
//! the columns, and leaves the rest to the solvers of PCA. The conventions are FactoMineR's.

mod ca;
mod famd;

use ndarray::{ArrayView1, ArrayView2};

pub use ca::{Ca, CaOptions};
pub use famd::{Famd, FamdOptions, Mca, McaOptions};

use crate::error::Result;
use crate::maps::{LinearMap, Standardizer, inverse_or_zero};
use crate::parallel::Ctx;
use crate::sources::Source;
use crate::spectrum::{Count, Divisors, Request, SolverKind, Spectrum};
use crate::state::{Matrix, Mean, model};

model! {
    /// The principal axes of a table's standardized columns, which [`Famd`], [`Mca`] and [`Ca`] share.
    pub struct InertiaAxes<'a> {
        axes: Matrix<'a> = components_ [components, expanded] => Any;
        mean: Mean = mean_ + _mean + _mean_low [expanded] => Any;
        scale: Vec<f64> = scale_ [expanded].positive => Any;
        variances: Vec<f64> = explained_variance_ [components];
        ratios: Vec<f64> = explained_variance_ratio_ [components];
        rows: usize = n_samples_;
        /// The sum of the rows' weights, which for counts is the table's total.
        weight: f64 = _total_weight;
        converged: bool;
    }
    derived {
        n_components_: usize = |m| m.axes.rows();
        rank_: usize = |m| m.variances.iter().filter(|&&variance| variance > 0.0).count();
    }
}

impl InertiaAxes<'static> {
    /// The PCA of `source` over its `divisors`, with divisor n. The table has at most this `rank`.
    fn solve(
        cx: &Ctx,
        source: &dyn Source,
        divisors: Vec<f64>,
        (count, rank): (Count, usize),
        solver: Option<SolverKind>,
    ) -> Result<Self> {
        let most = rank.min(source.shape().0 - 1).max(1);
        let request = Request {
            solver,
            scale: true,
            divisors: Some(Divisors::Given(&divisors)),
            ddof: 0.0,
            ..Request::centred(if count == Count::All { Count::Fixed(most) } else { count })
        };
        let found = Spectrum::of(cx, source, &request)?;
        let real = |i: usize| f64::from(i < rank && !found.null[i]);
        let (deviations, share) = (found.deviations(), inverse_or_zero(found.data.total));
        Ok(Self {
            variances: (0..).zip(deviations).map(|(i, root)| real(i) * root * root).collect(),
            ratios: (0..).zip(&found.values).map(|(i, value)| real(i) * value * share).collect(),
            mean: found.data.moments.mean_terms(),
            rows: found.data.moments.rows,
            weight: found.data.moments.weight,
            converged: found.converged,
            axes: found.axes.into(),
            scale: divisors,
        })
    }
}

impl InertiaAxes<'_> {
    fn with_map<R>(&self, job: impl FnOnce(LinearMap) -> R) -> R {
        let standardizer = Standardizer::fitted(self.mean.clone(), Some(&self.scale));
        job(LinearMap::new(&standardizer, self.axes.entries()))
    }

    /// Orthonormal axes in rows, each with its largest entry positive.
    pub fn components(&self) -> ArrayView2<'_, f64> {
        self.axes.view()
    }

    /// The mean of each column. That of an indicator is its category's proportion.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// The divisor of each column.
    pub fn scale(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.scale)
    }

    /// The eigenvalues, which are the variances of the scores with divisor n.
    pub fn explained_variance(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.variances)
    }

    /// Each eigenvalue over the total inertia.
    pub fn explained_variance_ratio(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.ratios)
    }
}
