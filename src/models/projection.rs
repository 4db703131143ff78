//! A snapshot of a model's affine map from rows to scores, for serving.

use ndarray::{Array2, ArrayView1};

use crate::error::Result;
use crate::maps::LinearMap;
use crate::state::Mean;

/// The map `t = M·(x − mean)` of a fitted model, which no later edit of the model changes.
#[derive(Debug, Clone)]
pub struct Projection {
    pub(crate) matrix: Array2<f64>,
    pub(crate) mean: Mean,
}

impl Projection {
    /// The projection that gives the scores of `map.forward`.
    pub(crate) fn of(map: LinearMap) -> Result<Self> {
        let standardizer = map.standardizer;
        let matrix = map.weighted_matrix()? * ArrayView1::from(&standardizer.inverse_scale);
        Ok(Self { matrix, mean: [standardizer.mean.clone(), standardizer.mean_low.clone()] })
    }
}
