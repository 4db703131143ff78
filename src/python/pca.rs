//! PCA and whitening.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString};

use super::arrays::{Array, Dict, Out, dict};
use super::job::run_with;
use super::tables::Input;
use crate::models::pca::Pca;
use crate::models::whiten::{Whitener, Whitening};
use crate::sources::Side;
use crate::spectrum::{Count, Request, Route};

/// None, a count, a fraction, or any text for the evidence.
impl FromPyObject<'_, '_> for Count {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(match object {
            _ if object.is_none() => Self::All,
            _ if object.is_instance_of::<PyString>() => Self::Evidence,
            _ if object.is_instance_of::<PyFloat>() => Self::Fraction(object.extract()?),
            _ => Self::Fixed(object.extract()?),
        })
    }
}

/// An estimator's attributes, whether the fit converged, and whether its variances fit their dtype.
pub type State<'py> = (Dict<'py>, bool, bool);

pub fn state(py: Python, mut pca: Pca) -> PyResult<State> {
    let precision = pca.precision;
    let (columns, count) = (pca.mean[0].len(), pca.deviations.len());
    let variances: Vec<_> = pca.deviations.iter().map(|deviation| deviation * deviation).collect();
    let in_range =
        variances.iter().zip(&pca.null).all(|(&variance, &null)| null || precision.holds(variance));
    let vector = |values: Vec<f64>| Out::Vector(values, precision);
    let mean = std::mem::take(&mut pca.mean);
    let public_mean = vector(mean[0].clone()).into_pyobject(py)?;
    let standardizer = Out::standardizer(&pca.standardizer_about(mean));
    let attributes = dict!(py,
        "components_" => Out::from(pca.axes.into_precision(precision)?),
        "explained_variance_" => vector(variances),
        "explained_variance_ratio_" => vector(pca.ratios),
        "singular_values_" => vector(pca.singular_values),
        "mean_" => public_mean,
        "scale_" => vector(pca.scale.unwrap_or_else(|| vec![1.0; columns])),
        "noise_variance_" => vector(vec![pca.noise_deviation.powi(2)]).into_pyobject(py)?.get_item(0)?,
        "n_components_" => count,
        "n_samples_" => pca.rows,
        "_weight" => pca.weight,
        "n_features_in_" => columns,
        "rank_" => pca.null.iter().filter(|&&null| !null).count(),
        "solver_" => pca.route.name(),
        "_frame" => standardizer,
        "_deviations" => Out::from(pca.deviations),
        "_noise_deviation" => pca.noise_deviation,
        "_null" => pca.null.into_pyarray(py),
    );
    Ok((attributes, pca.converged, in_range))
}

/// `request` is the count, and whether to centre, to scale and to search to rounding. `randomized`
/// holds the oversamples, the iterations and the seed.
#[pyfunction]
pub fn pca_fit<'py>(
    py: Python<'py>,
    source: Input,
    weights: Option<Array>,
    request: (Count, bool, bool, bool),
    solver: &str,
    randomized: Option<(usize, Option<usize>, u64)>,
    progress: Option<Py<PyAny>>,
) -> PyResult<State<'py>> {
    let named = [Route::Covariance, Route::Gram, Route::Qr, Route::Krylov]
        .into_iter()
        .find(|route| route.name() == solver);
    let randomized = randomized.map(|(oversamples, iterations, seed)| Route::Randomized {
        oversamples,
        iterations,
        seed,
    });
    let (count, center, scale, to_rounding) = request;
    let request =
        Request { count, route: named.or(randomized), center, scale, ddof: 1.0, to_rounding };
    let work = match named {
        Some(Route::Covariance) => source.work_on(Side::Columns),
        Some(Route::Gram) => source.work_on(Side::Rows),
        _ if randomized.is_some() => f64::INFINITY,
        _ => source.work(),
    };
    let pca = run_with(py, work, progress, |cx| {
        source.with_source(weights.as_ref(), |table| Pca::fit(cx, table, &request))
    })?;
    state(py, pca)
}

#[pyfunction]
pub fn whitener_fit<'py>(
    py: Python<'py>,
    source: Input,
    method: &str,
    count: Count,
    ridge: f64,
) -> PyResult<State<'py>> {
    let method = match method {
        "pca" => Whitening::Pca,
        "cholesky" => Whitening::Cholesky,
        "zca_cor" => Whitening::ZcaCor,
        "pca_cor" => Whitening::PcaCor,
        _ => Whitening::Zca,
    };
    let square = method == Whitening::Cholesky;
    let work = if square { source.work_on(Side::Columns) } else { source.work() };
    let fitted = run_with(py, work, None, |cx| {
        source.with_source(None, |table| Whitener::fit(cx, table, method, count, ridge))
    })?;
    let found = state(py, fitted.pca)?;
    let [forward, backward] =
        fitted.triangles.map_or([None, None], |both| both.map(|matrix| Some(Out::from(matrix))));
    let more = dict!(py,
        "_gains" => Out::rows(&[&fitted.gains[0], &fitted.gains[1]]),
        "_outside" => Out::from(fitted.outside.to_vec()),
        "_triangle" => forward,
        "_triangle_inverse" => backward,
    );
    found.0.update(more.as_mapping())?;
    Ok(found)
}
