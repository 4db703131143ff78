//! Dense kernels and factorisations. No other module imports faer, nalgebra or pulp.

mod affine;
mod block;
mod bytes;
mod cells;
mod cross;
mod deflate;
mod descent;
mod eigh;
mod elementary;
mod floats;
mod gather;
mod half;
mod householder;
pub mod krylov;
pub mod lanes;
mod matvec;
mod observed;
mod orthonormal;
mod pick;
mod product;
mod qr;
mod scatter;
mod simd;
mod svd;
mod symmetric;
#[cfg(test)]
pub(crate) mod testing;
mod tile;
#[cfg(target_arch = "x86_64")]
mod tile_avx2;
mod triangular;

pub use affine::Affine;
pub use block::{Block, DEPTH, Map};
pub use bytes::Bytes;
pub use cells::{Cells, Kind, Lookahead};
pub use cross::cross_of;
pub use deflate::{Care, can_deflate, cross};
pub use descent::{Minimum, Probe, descend};
pub use eigh::{Pairs, eigh, eigh_cost, eigh_top};
pub use elementary::Elementary;
pub use floats::Floats;
pub(crate) use floats::{with_floats, with_precision};
pub use matvec::times_vector;
pub use observed::add_observed;
pub use orthonormal::{inverse_factor, orthonormalize, orthonormalize_after};
pub use pick::{is_stray, pick_into_lanes};
pub use product::{Store, product, product_into};
pub use qr::{FillColumns, triangular_factor, triangular_factor_of};
pub use scatter::{LEAST_SLIP, Rounding, Scatter, worst_slip};
pub use simd::{Float, axpy, dot, prefetch, vectorized};
pub use svd::{SETTLED, nearest_orthogonal, squared_svd};
pub use symmetric::Symmetric;
pub use tile::{Product, multiply};
pub use triangular::{invert_upper, make_diagonal_positive, solve_symmetric};
