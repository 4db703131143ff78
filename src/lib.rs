//! Exact, multithreaded principal component analysis and its relatives.
//!
//! Rows are samples. Input is any `f32` or `f64` [`ndarray`] view, read in place; results come in the
//! same type, and a model's parameters in `f64`. No result depends on the number of threads.
//!
//! ```
//! use pcakit::ndarray::array;
//! use pcakit::{Count, Fit, Pca, PcaOptions, Scores};
//!
//! let rows = array![[0.0_f64, 0.0], [3.0, 4.0], [6.0, 8.0]];
//! let mut options = PcaOptions::default();
//! options.count = Count::Fixed(1);
//! let pca = Pca::fit(rows.view(), &options)?;
//! assert!((pca.explained_variance()[0] - 25.0).abs() < 1e-12);
//! assert!((pca.transform(rows.view())?[[2, 0]] - 5.0).abs() < 1e-12);
//! # Ok::<(), pcakit::Error>(())
//! ```
//!
//! A model's `fit` takes its options: start from their `default()`, and set the fields that differ.
//! Traits such as [`Fit`], [`Scores`] and [`Monitor`] hold the methods that models share. A fit that
//! runs out of steps still returns its model, and [`Fit::converged`] is then false.

#![warn(missing_docs)]
// Sparse input, callbacks and progress reports are reached through the Python bindings alone.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

// Each layer imports only from those above it in this list.
mod error;
mod order;
mod real;

mod memory;
mod parallel;
mod random;

mod kernels;

mod solvers;

mod moments;

mod sources;

mod spectrum;

mod maps;

mod state;

mod models;

#[cfg(feature = "python")]
mod python;

pub use error::Error;
pub use models::Element;
pub use models::batch::{BatchOptions, PcaBatch};
pub use models::covariance::{correlation, covariance};
pub use models::eigen::{eigh, svd};
pub use models::factor::{
    Adequacy, ChiSquareTest, FactorAnalysis, FactorCount, FactorOptions, FitTest, adequacy,
    count_factors,
};
pub use models::gaussian::{Gaussian, GaussianOptions, Shrinkage, mahalanobis};
pub use models::ica::{Contrast, FastIca, IcaOptions, IcaWhitening};
pub use models::incremental::{IncrementalOptions, IncrementalPca};
pub use models::kernel::{ClassicalMds, ClassicalMdsOptions, Kernel, KernelPca, KernelPcaOptions};
pub use models::latent::count::ComponentCount;
pub use models::latent::mixture::{MixtureOptions, MixturePpca};
pub use models::latent::ppca::Ppca;
pub use models::latent::{Doubts, Latent, PpcaOptions, PpcaSolver};
pub use models::pca::{Missing, Pca, PcaOptions, Scaling, Solver};
pub use models::polychoric::polychoric;
pub use models::projection::Projection;
pub use models::robust::pca::{RobustPca, RobustPcaOptions};
pub use models::rotated_pca::{RotatedPca, RotatedPcaOptions};
pub use models::rotation::{Rotated, Rotation, rotate};
pub use models::tables::{Ca, CaOptions, Famd, FamdOptions, InertiaAxes, Mca, McaOptions};
pub use models::total_least_squares::total_least_squares;
pub use models::traits::{
    Covariance, Density, Fit, FitWeighted, Model, Monitor, Scores, Statistic,
};
pub use models::truncated_svd::{TruncatedSvd, TruncatedSvdOptions};
pub use models::two_tables::{
    Cca, CcaOptions, FitPair, Folds, Paired, PlsOptions, PlsRegression, PlsSvd, Predictors,
    RegressionCv, RegressionCvOptions, Targets,
};
pub use models::whiten::{Whitener, WhitenerOptions, Whitening};
pub use ndarray;
pub use parallel::{num_threads, set_num_threads};
pub use spectrum::Count;
