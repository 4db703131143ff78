//! One module per method.

pub mod batch;
pub mod covariance;
pub mod eigen;
pub mod gaussian;
pub mod ica;
pub mod kernel;
pub mod latent;
pub mod pca;
pub mod stream;
pub mod total_least_squares;
pub mod varimax;
pub mod whiten;
