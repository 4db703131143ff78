//! Probabilistic PCA and mixtures of it: `x = mean + W·z + noise`, with `z ~ N(0, I)` and noise of
//! one variance in every column. NaN is a missing value.

// Each module imports only from those above it in this list.
mod distribution;

mod observed;
mod posterior;
mod support;

pub mod count;
mod em;
mod infer;
mod seeding;

mod capability;
mod course;
mod restart;

mod column_noises;
mod maximum;

pub mod mixture;
pub mod ppca;

pub use capability::{Draw, Latent};
pub use column_noises::with_own_noises;
pub use distribution::{Distribution, Parameters};
pub use maximum::{PpcaOptions, PpcaSolver};
pub use support::Doubts;
