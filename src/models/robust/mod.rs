//! Fits that outliers cannot steer. They rest on the subset of rows that lies tightest together.

pub mod mcd;
pub mod pca;
mod starts;
mod univariate;
