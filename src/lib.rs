//! Exact, multithreaded principal component analysis and its relatives.
//!
//! Rows are samples. Input is any `f32` or `f64` [`ndarray`] view, read in place; results come in the
//! same type, and a model's parameters in `f64`. No result depends on the number of threads.
//!
//! ```
//! use pcakit::ndarray::array;
//! use pcakit::{Count, Pca};
//!
//! let rows = array![[0.0_f64, 0.0], [3.0, 4.0], [6.0, 8.0]];
//! let pca = Pca::fit(rows.view(), Count::Fixed(1))?;
//! assert!((pca.explained_variance()[0] - 25.0).abs() < 1e-12);
//! assert!((pca.transform(rows.view())?[[2, 0]] - 5.0).abs() < 1e-12);
//! # Ok::<(), pcakit::Error>(())
//! ```

#![warn(missing_docs)]
// Sparse input, streams and progress reports are reached through the Python bindings alone.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

// Each layer imports only from those above it in this list.
mod error;
mod real;

mod memory;
mod parallel;
mod random;

mod linalg;

mod moments;

mod sources;

mod spectrum;

mod models;

mod api;
#[cfg(feature = "python")]
mod python;

pub use api::{
    Element, FastIca, Gaussian, KernelPca, MixturePpca, Pca, PcaBatch, Ppca, Whitener, correlation,
    covariance, eigh, fit_batch, svd,
};
pub use error::Error;
pub use models::gaussian::Shrinkage;
pub use models::kernel::Kernel;
pub use models::whiten::Whitening;
pub use ndarray;
pub use parallel::{num_threads, set_num_threads};
pub use spectrum::Count;
