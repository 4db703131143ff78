//! Kernel PCA: the leading eigenpairs `λ, v` of the doubly centred kernel matrix. A row whose centred
//! kernel values against the training rows are `k` has the score `k·v/√λ`.

mod direct;
mod exact;
mod fit;
mod function;
mod map;
mod mds;
mod model;
mod monitoring;
mod nystrom;

pub use function::Kernel;
pub use mds::{ClassicalMds, ClassicalMdsOptions};
pub use model::{KernelPca, KernelPcaOptions};
