//! The extension module `pcakit._pcakit`. It holds no state, except for the packed matrix of a
//! projection.
//!
//! [`generic`] binds the fit and the traits of every model in the list of [`models`]. Any other
//! binding converts its arguments, calls one function of a model, and converts back.

mod arrays;
mod batch;
mod categories;
mod dlpack;
mod errors;
mod factor;
mod functions;
mod gaussian;
mod generic;
mod in_memory;
mod incremental;
mod input;
mod job;
mod kernel;
mod latent;
mod models;
mod monitoring;
mod on_disk;
mod pca;
mod projection;
mod record;
mod remote;
mod two_tables;
mod workers;

use pyo3::prelude::*;

/// Defines a binding's `register`, which adds these functions to the module.
macro_rules! exports {
    ($($name:ident)*) => {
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
    module.add_class::<projection::PackedProjection>()?;
    [
        dlpack::register,
        workers::register,
        batch::register,
        categories::register,
        factor::register,
        functions::register,
        gaussian::register,
        incremental::register,
        kernel::register,
        latent::register,
        monitoring::register,
        pca::register,
        two_tables::register,
        generic::register,
        models::register,
    ]
    .into_iter()
    .try_for_each(|register| register(module))
}
