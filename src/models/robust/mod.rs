//! Fits that outliers cannot steer. They rest on the subset of rows that lies tightest together.

mod cutoff;
mod ellipsoid;
pub(crate) mod mcd;
mod outlyingness;
pub mod pca;
mod starts;
mod subspace;
mod univariate;
