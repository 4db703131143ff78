//! The one list of models: each Python name, its Rust type, and the traits that Python may call.
//! `Trait of Part` serves a trait by the attributes of a model that this one holds.

use pyo3::prelude::*;

use super::generic::{Core, fit};
use crate::models as m;
use crate::state::{Field, Reader, Slot};

macro_rules! models {
    ($($name:ident = $Model:ty: $($Trait:ident $(of $Part:ty)?),*;)*) => {
        pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
            module.add_class::<Core>()?;
            $(
                let mut core = Core { $($Trait: Some(models!(@ $Trait $($Part,)? $Model)),)* ..Core::default() };
                <$Model>::describe(&Slot::NONE, &mut core.schema);
                module.add(stringify!($name), core)?;
            )*
            Ok(())
        }
    };
    (@ Fit $Model:ty) => { fit::<$Model> };
    (@ $Trait:ident $Model:ty $(, $Whole:ty)?) => { |record, purpose| Ok(Box::new(Reader::read::<$Model>(record, purpose)?)) };
}

models! {
    CA = m::tables::Ca: Fit, Scores;
    CLASSICAL_MDS = m::kernel::ClassicalMds: Fit, Scores;
    FACTOR_ANALYSIS = m::factor::FactorAnalysis: Fit, Scores, Density, Covariance, Monitor, Latent;
    FAMD = m::tables::Famd: Fit, Scores;
    FAST_ICA = m::ica::FastIca: Fit, Scores;
    GAUSSIAN = m::gaussian::Gaussian: Fit, Density, Covariance;
    KERNEL_PCA = m::kernel::KernelPca: Fit;
    MCA = m::tables::Mca: Fit, Scores;
    MIXTURE_PPCA = m::latent::mixture::MixturePpca: Fit, Density, Latent;
    PCA = m::pca::Pca: Fit, Scores, Density, Covariance, Monitor;
    PCA_BATCH = m::batch::PcaBatch: ;
    PPCA = m::latent::ppca::Ppca: Fit, Scores, Density, Covariance, Monitor, Latent;
    PROJECTION = m::projection::Projection: ;
    ROBUST_PCA = m::robust::pca::RobustPca:
        Fit, Scores of m::pca::Pca, Density of m::pca::Pca, Covariance of m::pca::Pca, Monitor of m::pca::Pca;
    ROTATED_PCA = m::rotated_pca::RotatedPca: Fit, Scores, Monitor;
    STREAM = m::incremental::Stream: ;
    TRUNCATED_SVD = m::truncated_svd::TruncatedSvd: Fit, Scores;
    TWO_TABLES = m::two_tables::Paired: Scores, Monitor;
    TWO_TABLES_CCA = m::two_tables::Cca: ;
    TWO_TABLES_CV = m::two_tables::RegressionCv: ;
    TWO_TABLES_PLS = m::two_tables::PlsRegression: ;
    TWO_TABLES_SVD = m::two_tables::PlsSvd: ;
    TWO_TABLES_TARGETS = m::two_tables::Targets: Scores;
    WHITENER = m::whiten::Whitener: Fit, Scores;
}
