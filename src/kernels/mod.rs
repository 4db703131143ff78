//! Dense kernels: borrowed matrices, packed blocks, register tiles and SIMD lanes.

mod affine;
pub(crate) mod block;
pub(crate) mod bytes;
pub(crate) mod cross;
mod dots;
mod elementary;
pub(crate) mod floats;
mod gather;
pub(crate) mod gemm;
mod half;
pub mod lanes;
mod load;
mod matvec;
mod observed;
mod pick;
pub(crate) mod product;
pub(crate) mod scatter;
pub(crate) mod simd;
mod symmetric;
#[cfg(test)]
pub(crate) mod testing;
mod tile;
#[cfg(target_arch = "x86_64")]
mod tile_avx2;
pub(crate) mod tuning;
pub(crate) mod view;

pub use affine::Affine;
pub use block::Block;
pub use bytes::Bytes;
pub use cross::{cross_of, transpose};
pub use dots::add_dots;
pub use elementary::Elementary;
pub use floats::Floats;
pub(crate) use floats::{with_floats, with_precision};
pub use gemm::Update;
pub use load::Conversion;
pub use matvec::{times_vector, times_vector_in_bands};
pub use observed::add_observed;
pub use pick::{is_stray, pick_into_lanes};
pub use product::{product, product_into};
pub use scatter::{LEAST_ROUNDING_ERROR, Rounding, Scatter, worst_rounding_error};
pub use simd::{Float, axpy, dot, prefetch, vectorized};
pub use symmetric::Symmetric;
pub use tile::{Product, multiply};
pub use tuning::DEPTH;
pub use view::{Kind, Lookahead, MatrixView};
