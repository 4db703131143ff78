//! The extension module `pcakit._pcakit`. It holds no state: models travel as NumPy arrays.

mod analysis;
mod arrays;
mod batch;
mod gaussian;
mod ica;
mod job;
mod kernel;
mod latent;
mod linear;
mod pca;
mod stream;
mod tables;

use pyo3::prelude::*;

#[pyfunction]
fn get_num_threads() -> usize {
    crate::num_threads()
}

#[pyfunction]
fn set_num_threads(count: usize) {
    crate::set_num_threads(count);
}

#[pyfunction]
fn set_processors(processors: Vec<usize>) {
    crate::parallel::set_processors(processors);
}

/// Whether this many bytes can be had.
#[pyfunction]
fn fits(bytes: f64) -> bool {
    crate::memory::fits(bytes)
}

#[pymodule]
mod _pcakit {
    #[pymodule_export]
    use super::{
        analysis::{all_variances, null_shares, total_least_squares, varimax},
        batch::{batch_apply, batch_fit},
        fits,
        gaussian::{gaussian_fit, gaussian_from, gaussian_part},
        get_num_threads,
        ica::ica_fit,
        kernel::{
            kernel_ensure, kernel_fit, kernel_fit_linear, kernel_fit_nystrom, kernel_pre_image,
            kernel_times,
        },
        latent::{latent_infer, mixture_fit, ppca_fit},
        linear::{distances, eigh, project, svd},
        pca::{pca_fit, whitener_fit},
        set_num_threads, set_processors,
        stream::{
            stream_absorb, stream_complete, stream_decompose, stream_decompose_beside,
            stream_extend, stream_link, stream_truncate,
        },
        tables::{matrix_pass, merge_moments, moments, scatter},
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const version: &str = env!("CARGO_PKG_VERSION");
}
