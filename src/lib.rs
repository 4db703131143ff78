#![allow(dead_code)]
mod data;
mod error;
mod linalg;
mod memory;
mod models;
mod moments;
mod parallel;
#[cfg(feature = "python")]
mod python;
mod random;
mod real;
mod spectrum;
pub use parallel::{num_threads, set_num_threads};
