//! Kernel PCA.

use std::ops::Range;

use ndarray::Array1;
use pyo3::prelude::*;

use super::arrays::{Array, Dict, Out, dict, precision};
use super::attributes::{Model, get, is_square_of, place_by_signature, signatures, unknown};
use super::input::Input;
use super::job::{Callback, run, run_with, work};
use crate::error::Result;
use crate::kernels::{Floats, MatrixView};
use crate::maps::{Standardizer, inverse_or_zero};
use crate::models::kernel::{
    Among, Eigenmap, Evaluator, Kernel, KernelMap, KernelRows, Origin, PreImage, Search,
    ensure_exact, training_scores,
};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::Source;

super::exports!(
    kernel_ensure,
    kernel_fit_linear,
    kernel_fit,
    kernel_fit_landmarks,
    kernel_fit_given_landmarks,
    kernel_fit_inverse,
    kernel_training_scores,
    kernel_transform,
    kernel_inverse_transform,
);

/// Work for a row that is not known, and may be too long to run unwatched.
const LONG: usize = 1 << 30;

/// From the name, gamma, degree and constant term.
impl FromPyObject<'_, '_> for Kernel {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, gamma, degree, offset): (String, f64, f64, f64) = object.extract()?;
        Ok(match name.as_str() {
            "poly" => Self::Polynomial { gamma, degree, offset },
            "rbf" => Self::Rbf { gamma },
            "sigmoid" => Self::Sigmoid { gamma, offset },
            "cosine" => Self::Cosine,
            "linear" => Self::Linear,
            other => return Err(unknown(other)),
        })
    }
}

#[derive(Clone, Copy, FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    count: Option<usize>,
    direct: bool,
    to_rounding: bool,
    single: bool,
    /// Keep components whose eigenvalue is zero.
    keep_null: bool,
}

impl Options {
    fn search(self) -> Search {
        let Self { count, direct, to_rounding, .. } = self;
        Search { count, direct, to_rounding, precision: precision(self.single) }
    }
}

/// The attributes, and notes for the warnings.
type State<'py> = (Dict<'py>, Dict<'py>);

fn state(
    py: Python,
    (found, evaluator): (Eigenmap, Option<Evaluator>),
    options: Options,
) -> PyResult<State> {
    let (rank, precision) = (found.rank(), precision(options.single));
    let found = if options.keep_null { found } else { found.without_null()? };
    let in_range = found.values[..rank].iter().all(|&value| precision.holds(value));
    let (coefficients, offsets, axes, origin) = match found.map {
        KernelMap::Dual { coefficients, offsets } => {
            let origin = evaluator.map(|own| [own.standardizer.mean, own.standardizer.mean_low]);
            (Some(coefficients), Some(offsets), None, origin)
        }
        KernelMap::Primal { mean, axes } => (None, None, Some(axes), Some(mean)),
    };
    let [origin, origin_low] =
        origin.map_or([None, None], |terms| terms.map(|term| Some(Out::from(term))));
    let vectors = Floats::from(found.vectors).into_precision(precision)?;
    let state = dict!(py,
        eigenvalues_: Out::Vector(found.values, precision),
        _signatures: Out::from(signatures(vectors.entries())?),
        eigenvectors_: Out::from(vectors),
        _single: options.single,
        _roots: Out::from(found.roots),
        _coefficients: coefficients.map(Out::from),
        _offsets: offsets.map(Out::from),
        _axes: axes.map(Out::from),
        _origin: origin,
        _origin_low: origin_low,
    );
    Ok((
        state,
        dict!(py, rank: rank, converged: found.converged, indefinite: found.indefinite, in_range: in_range),
    ))
}

/// Refuses an exact fit that cannot fit in memory beside its kernel matrix.
#[pyfunction]
fn kernel_ensure(rows: usize, count: Option<usize>) -> PyResult<()> {
    Ok(ensure_exact(rows, count, true)?)
}

#[pyfunction]
fn kernel_fit_linear(py: Python, rows: Input, options: Options) -> PyResult<State> {
    let found = run(py, f64::INFINITY, |cx| {
        rows.source(|rows| Eigenmap::fit_linear(cx, rows, options.search()))
    })?;
    state(py, (found, None), options)
}

/// Without a kernel, `rows` is the kernel matrix.
#[pyfunction]
fn kernel_fit(
    py: Python,
    rows: Array,
    kernel: Option<Kernel>,
    options: Options,
) -> PyResult<State> {
    let (entries, search) = (rows.entries(), options.search());
    let found =
        run(py, work(entries, entries.rows()) + 4.0 * (entries.rows() as f64).powi(3), |cx| {
            let Some(kernel) = kernel else {
                return Ok((Eigenmap::fit_precomputed(cx, entries, search)?, None));
            };
            let evaluator = Evaluator::for_data(cx, kernel, entries)?;
            Ok((Eigenmap::fit(cx, &evaluator, entries, search)?, Some(evaluator)))
        })?;
    state(py, found, options)
}

#[pyfunction]
fn kernel_fit_landmarks(
    py: Python,
    rows: Array,
    basis: (Kernel, Array),
    options: Options,
    progress: Option<Py<PyAny>>,
) -> PyResult<State> {
    let (kernel, landmarks) = basis;
    let fit = |cx: &_| {
        Eigenmap::fit_landmarks(cx, kernel, rows.entries(), landmarks.entries(), options.search())
    };
    let (found, evaluator) = run_with(py, f64::INFINITY, progress, fit)?;
    state(py, (found, Some(evaluator)), options)
}

/// Asks `function(start, end)` for the kernel values of a range of rows.
fn asking<'a>(
    cx: &'a Ctx,
    function: &'a Callback,
) -> impl Fn(Range<usize>) -> Result<ndarray::Array2<f64>> + Sync + 'a {
    |range| {
        function.call(cx, move |f| {
            Ok(f.call1((range.start, range.end))?.extract::<Array>()?.matrix()?)
        })
    }
}

/// From the landmarks' kernel matrix, and a function of a range of rows.
#[pyfunction]
fn kernel_fit_given_landmarks(
    py: Python,
    rows: Input,
    kernel: (Array, Callback),
    options: Options,
    progress: Option<Py<PyAny>>,
) -> PyResult<State> {
    let (among, values) = kernel;
    let found = run_with(py, f64::INFINITY, progress, |cx| {
        let among =
            Among { matrix: among.matrix()?, constant: 0.0, known: among.entries().precision() };
        rows.source(|rows| {
            Eigenmap::fit_nystrom(cx, rows.shape().0, among, &asking(cx, &values), options.search())
        })
    })?;
    state(py, (found, None), options)
}

/// Where the kernel values of some rows come from.
enum Values {
    /// One of our kernels, and the basis.
    Own(Kernel, Array),
    /// A function of a range of those rows.
    Given(Callback),
}

impl FromPyObject<'_, '_> for Values {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.is_callable() {
            true => object.extract().map(Self::Given),
            false => object.extract().map(|(kernel, basis)| Self::Own(kernel, basis)),
        }
    }
}

impl Values {
    /// Our own kernels measure rows from `origin`, or else from zero.
    fn of<R>(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        origin: Option<&[Vec<f64>; 2]>,
        job: impl FnOnce(KernelRows) -> Result<R>,
    ) -> Result<R> {
        match self {
            Self::Own(kernel, basis) => {
                let mut evaluator = Evaluator::plain(*kernel, basis.entries().columns());
                if let Some(origin) = origin {
                    evaluator.standardizer = Standardizer::fitted(origin.clone(), None);
                }
                job(KernelRows::Own { rows, evaluator: &evaluator, basis: basis.entries() })
            }
            Self::Given(function) => job(KernelRows::Given { rows, values: &asking(cx, function) }),
        }
    }

    /// The multiply-adds for one row.
    fn size(&self) -> usize {
        match self {
            Self::Own(_, basis) => basis.entries().rows() * (basis.entries().columns() + 64),
            Self::Given(_) => LONG,
        }
    }
}

/// The weights and the mean of the way back from `scores` to `rows`.
#[pyfunction]
fn kernel_fit_inverse(
    py: Python,
    rows: Input,
    scores: Input,
    values: Values,
    ridge: f64,
) -> PyResult<(Out, Out)> {
    let found = run(py, f64::INFINITY, |cx| {
        rows.source(|rows| {
            scores.source(|scores| {
                values.of(cx, scores, None, |scores| PreImage::fit(cx, scores, rows, ridge))
            })
        })
    })?;
    Ok((found.weights.into(), found.mean.into()))
}

#[pyfunction]
fn kernel_training_scores(vectors: Array, roots: Array) -> PyResult<Out> {
    Ok(training_scores(vectors.entries(), &roots.vector()?)?.into())
}

/// Where each column of `eigenvectors_` comes from; `None` if all is as fitted.
fn origins(model: &Model, vectors: MatrixView, fitted: Precision) -> PyResult<Option<Vec<Origin>>> {
    let length = (vectors.columns(), "eigenvectors_");
    let values =
        get!(model.eigenvalues_).values_where(length, "at least 0", |value| value >= 0.0)?;
    let (known, roots, now) =
        (get!(model._signatures).values()?, get!(model._roots).values()?, signatures(vectors)?);
    if now.iter().any(|signature| !signature.is_finite()) {
        return Err(get!(model.eigenvectors_).refuse("contains NaN or infinity"));
    }
    let origin = |(at, (&value, &signature)): (usize, (&f64, &f64))| {
        let place = place_by_signature(at, signature, &known).filter(|&i| i < roots.len());
        let twin = place
            .or(Some(at))
            .and_then(|i| roots.get(i))
            .filter(|&&root| is_square_of(value, root, fitted));
        let root = twin.copied().unwrap_or(value.sqrt());
        let sign = |i: usize| if known[i] == signature { 1.0 } else { -1.0 };
        match place {
            Some(i) if root == roots[i] => Origin::Fitted(i, sign(i)),
            Some(i) if roots[i] > 0.0 => {
                Origin::Fitted(i, sign(i) * roots[i] * inverse_or_zero(root))
            }
            Some(_) | None => Origin::Vector(
                Array1::from_shape_fn(vectors.rows(), |row| vectors.get(row, at)),
                root,
            ),
        }
    };
    let origins: Vec<_> = values.iter().zip(&now).enumerate().map(origin).collect();
    let unmoved =
        |(at, origin): (usize, &Origin)| matches!(origin, Origin::Fitted(i, 1.0) if *i == at);
    Ok((origins.len() != roots.len() || !origins.iter().enumerate().all(unmoved))
        .then_some(origins))
}

/// An exact fit also passes its `training` rows, and reads its eigenpairs.
#[pyfunction]
fn kernel_transform(
    rows: Input,
    model: Model,
    values: Values,
    training: Option<(Input, Values)>,
) -> PyResult<Out> {
    let origin = match get!(model._origin).optional().map(|origin| origin.values()).transpose()? {
        Some(origin) => {
            Some([get!(model._origin_low).values_of((origin.len(), "_origin"))?, origin])
        }
        None => None,
    };
    let origin = origin.map(|[low, mean]| [mean, low]);
    let map = match (get!(model._axes).optional(), origin.clone()) {
        (Some(axes), Some(mean)) => KernelMap::Primal { mean, axes: axes.matrix()?.to_array()? },
        _ => {
            let coefficients = get!(model._coefficients).matrix()?.to_array()?;
            let offsets =
                get!(model._offsets).values_of((coefficients.ncols(), "_coefficients"))?.into();
            KernelMap::Dual { coefficients, offsets }
        }
    };
    let edits = match training {
        Some(training) => origins(&model, get!(model.eigenvectors_).matrix()?, model.precision()?)?
            .zip(Some(training)),
        None => None,
    };
    let size = match &map {
        _ if edits.is_some() => LONG,
        KernelMap::Primal { axes, .. } => axes.len(),
        KernelMap::Dual { .. } => values.size(),
    };
    let scores = rows.map(model.py(), size, |cx, rows| {
        let map = match edits {
            Some((origins, (training, values))) => training.source(|training| {
                values.of(cx, training, origin.as_ref(), |training| {
                    map.rearranged(cx, &origins, training)
                })
            })?,
            None => map,
        };
        values.of(cx, rows, origin.as_ref(), |rows| map.transform(cx, rows))
    })?;
    Ok(scores.into())
}

#[pyfunction]
fn kernel_inverse_transform(scores: Input, model: Model, values: Values) -> PyResult<Out> {
    let weights = get!(model.dual_coef_).finite_matrix()?;
    let mean = get!(model._restored_mean).values_of((weights.ncols(), "dual_coef_"))?.into();
    let inverse = PreImage { weights, mean };
    let job = |cx: &Ctx, scores: &dyn Source| {
        values.of(cx, scores, None, |scores| inverse.restore(cx, scores))
    };
    scores.map(model.py(), values.size(), job).map(Out::Matrix)
}
