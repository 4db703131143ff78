//! The models for what PCA cannot separate.

use ndarray::{Array2, ArrayView1, ArrayView2};

use super::{Element, if_converged, project, run};
use crate::error::Result;
use crate::linalg::Cells;
use crate::models::ica;
use crate::models::kernel::{self, Evaluator, Kernel, Map};
use crate::parallel;
use crate::sources::Dense;

/// A fitted kernel PCA. An indefinite kernel keeps its positive part.
#[derive(Debug, Clone)]
pub struct KernelPca {
    fitted: kernel::KernelPca,
    evaluator: Evaluator,
    rows: Array2<f64>,
}

impl KernelPca {
    /// The exact fit, which holds half of the kernel matrix in memory.
    pub fn fit<T: Element>(rows: ArrayView2<T>, kernel: Kernel, count: usize) -> Result<Self> {
        let options = kernel::Options {
            count: Some(count),
            direct: false,
            to_rounding: false,
            precision: T::PRECISION,
        };
        parallel::run(f64::INFINITY, |cx| {
            let evaluator = Evaluator::for_data(cx, kernel, rows.into())?;
            let fitted = match kernel {
                Kernel::Linear => {
                    kernel::KernelPca::fit_linear(cx, &Dense::from(Cells::from(rows)), options)?
                }
                _ => kernel::KernelPca::fit(cx, &evaluator, rows.into(), options)?,
            };
            if_converged(fitted.converged, Self { fitted, evaluator, rows: rows.mapv(T::wide) })
        })
    }

    /// The eigenvalues of the centred kernel matrix, falling.
    pub fn eigenvalues(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.fitted.values)
    }

    /// The scores of rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        let (coefficients, offsets) = match &self.fitted.map {
            Map::Dual { coefficients, offsets } => (coefficients.view(), offsets),
            Map::Primal { standardizer, axes } => {
                return project(rows, standardizer, axes.view().into(), None);
            }
        };
        let basis = self.evaluator.points(self.rows.view().into())?;
        let scores = parallel::run(f64::INFINITY, |cx| {
            self.evaluator.times(cx, rows.into(), &basis, coefficients.into())
        })?;
        Ok((scores - offsets).mapv(T::of))
    }
}

/// A fitted independent component analysis, with sources of unit variance.
#[derive(Debug, Clone)]
pub struct FastIca(ica::Ica);

impl FastIca {
    /// Finds `count` sources, or as many as the data's rank allows, with the logcosh contrast.
    pub fn fit<T: Element>(rows: ArrayView2<T>, count: usize, seed: u64) -> Result<Self> {
        let options = ica::Options {
            count,
            whiten: true,
            deflation: false,
            contrast: ica::Contrast::LogCosh(1.0),
            tolerance: 1e-4,
            most_steps: 200,
            start: None,
            seed,
        };
        run(rows, |cx, cells| ica::Ica::fit(cx, cells, &options)).map(Self)
    }

    /// Whether the iteration met its tolerance before it ran out of steps.
    pub fn converged(&self) -> bool {
        self.0.converged
    }

    /// The mixing matrix, with a column per source.
    pub fn mixing(&self) -> ArrayView2<'_, f64> {
        self.0.mixing.t()
    }

    /// The sources of rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        project(rows, &self.0.standardizer, self.0.components.view().into(), None)
    }
}
