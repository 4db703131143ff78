//! Factorisations and iterative solvers, built on the kernels. Only these two layers import pulp.

mod cholesky;
mod deflate;
mod eigh;
mod householder;
pub mod lanczos;
mod lbfgs;
mod orthonormal;
mod qr;
mod svd;
mod triangular;

pub use cholesky::{factor_and_inverse, inverse_factor};
pub use deflate::{ErrorTracking, can_deflate, cross};
pub use eigh::{Pairs, eigh, eigh_cost, eigh_top};
pub use lbfgs::{Minimum, Probe, lbfgs};
pub use orthonormal::{orthonormalize, orthonormalize_after};
pub use qr::{FillColumns, triangular_factor, triangular_factor_of};
pub use svd::{SETTLED, nearest_orthogonal, squared_svd};
pub use triangular::{invert_upper, make_diagonal_positive, solve_symmetric};
