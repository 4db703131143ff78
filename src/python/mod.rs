//! The extension module `pcakit._pcakit`. It holds no state.
//!
//! A binding converts its arguments, calls one function of a model, and converts back. A fit returns
//! the estimator's attributes, and notes for its warnings. Every other function reads those
//! attributes from the estimator, in place, through [`attributes::Model`].

mod arrays;
mod attributes;
mod errors;
mod input;
mod job;
mod remote;
mod store;

mod batch;
mod factor;
mod functions;
mod gaussian;
mod ica;
mod incremental;
mod kernel;
mod latent;
mod monitoring;
mod pca;
mod robust;
mod truncated_svd;
mod whiten;

use pyo3::prelude::*;

/// Defines a binding's `register`, which adds these functions to the module.
macro_rules! exports {
    ($($name:ident),* $(,)?) => {
        pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($name, module)?)?;)*
            Ok(())
        }
    };
}
use exports;

#[pymodule]
fn _pcakit(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("version", env!("CARGO_PKG_VERSION"))?;
    module.add("Refusal", module.py().get_type::<errors::Refusal>())?;
    [
        attributes::register,
        remote::register,
        batch::register,
        factor::register,
        functions::register,
        gaussian::register,
        ica::register,
        incremental::register,
        kernel::register,
        latent::register,
        monitoring::register,
        pca::register,
        robust::register,
        truncated_svd::register,
        whiten::register,
    ]
    .into_iter()
    .try_for_each(|register| register(module))
}
