//! The bindings that serve every model: its fit, its schema, and the methods of each trait.

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;

use super::arrays::{Array, Out};
use super::input::Input;
use super::job::{run, run_with};
use super::record::{Object, State, written};
use crate::error::Result;
use crate::models::latent::Latent;
use crate::models::traits::{Covariance, Density, Fit, Model, Monitor, Scores, Statistic};
use crate::parallel::Ctx;
use crate::sources::Source;
use crate::state::{Attribute, Field, Purpose, Record};

super::exports! {
    transform inverse_transform projection log_density model_covariance statistic contributions
}

/// Reads a model from a record, as the trait object `$Trait`.
macro_rules! reader {
    ($Trait:ident) => {
        Option<for<'a> fn(&'a dyn Record, Purpose) -> Result<Box<dyn $Trait + 'a>>>
    };
}

type Fitter =
    for<'py> fn(Input, Option<Array>, Object<'py>, Option<Py<PyAny>>) -> PyResult<State<'py>>;

/// The core of one model, which its Python class holds as `_core`. Each field is named after a trait.
#[pyclass(frozen, generic, module = "pcakit._pcakit")]
#[derive(Default)]
#[allow(non_snake_case, reason = "the list of models sets each field by its trait's name")]
pub struct Core {
    pub schema: Vec<Attribute>,
    pub Fit: Option<Fitter>,
    pub Scores: reader!(Scores),
    pub Density: reader!(Density),
    pub Covariance: reader!(Covariance),
    pub Monitor: reader!(Monitor),
    pub Latent: reader!(Latent),
}

pub fn lacks(what: &str) -> PyErr {
    PyTypeError::new_err(format!("This model does not implement {what}."))
}

#[pymethods]
impl Core {
    /// The attributes and the notes of a fit, whose options are given by name.
    #[pyo3(signature = (rows, weights, options, progress=None, /))]
    fn fit<'py>(
        &self,
        rows: Input,
        weights: Option<Array>,
        options: Object<'py>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<State<'py>> {
        self.Fit.ok_or_else(|| lacks("Fit"))?(rows, weights, options, progress)
    }

    /// Each stored attribute's name, its kind, whether it is optional, and whether it may hold NaN.
    fn schema(&self) -> Vec<(&str, &str, bool, bool)> {
        self.schema.iter().map(|one| (one.name, one.kind, one.optional, one.may_hold_nan)).collect()
    }
}

pub fn fit<'py, M: Fit>(
    rows: Input,
    weights: Option<Array>,
    options: Object<'py>,
    progress: Option<Py<PyAny>>,
) -> PyResult<State<'py>> {
    let (py, options) = (options.py(), options.options()?);
    let work = rows.work_by(|shape| M::work(shape, &options));
    let job = |cx: &_| rows.weighted(weights.as_ref(), |rows| M::solve(cx, rows, &options));
    let model = run_with(py, work, progress, job)?;
    let (converged, (attributes, notes)) = (model.converged(), written(py, model)?);
    notes.set_item(intern!(py, "converged"), converged)?;
    Ok((attributes, notes))
}

/// Runs a method of one type of model on rows.
pub fn map<'a, M: Field<'a> + Model, R: Send>(
    rows: &Input,
    model: &'a Object,
    purpose: Purpose,
    method: impl FnOnce(&M, &Ctx, &dyn Source) -> Result<R> + Send,
) -> PyResult<R> {
    let fitted: M = model.read(purpose)?;
    rows.map(model.py(), 2 * fitted.size(), |cx, rows| method(&fitted, cx, rows))
}

/// Runs a method of one type of model that takes no rows, and costs at most `passes` rows' work.
pub fn derive<'a, M: Field<'a> + Model, R: Send>(
    model: &'a Object,
    purpose: Purpose,
    passes: f64,
    method: impl FnOnce(&M, &Ctx) -> Result<R> + Send,
) -> PyResult<R> {
    let fitted: M = model.read(purpose)?;
    run(model.py(), passes * fitted.size() as f64, |cx| method(&fitted, cx))
}

/// The estimator `$model` as the trait object `$Trait`, read for `$purpose`.
macro_rules! capability {
    ($model:ident, $Trait:ident, $purpose:expr) => {{
        let core = $model.object.getattr(pyo3::intern!($model.py(), "_core"))?;
        let read = core.cast::<$crate::python::generic::Core>()?.get().$Trait;
        let read = read.ok_or_else(|| $crate::python::generic::lacks(stringify!($Trait)))?;
        $model.explain(read(&$model, $purpose))?
    }};
}
pub(super) use capability;

#[pyfunction]
fn transform(rows: Input, model: Object) -> PyResult<Out> {
    let fitted = capability!(model, Scores, Purpose::Transform);
    rows.map(model.py(), fitted.size(), |cx, rows| fitted.scores_of(cx, rows)).map(Out::Matrix)
}

#[pyfunction]
fn inverse_transform(scores: Input, model: Object) -> PyResult<Out> {
    let fitted = capability!(model, Scores, Purpose::Inverse);
    scores.map(model.py(), fitted.size(), |cx, scores| fitted.rows_of(cx, scores)).map(Out::Matrix)
}

/// The attributes of the model's projection.
#[pyfunction]
fn projection(model: Object) -> PyResult<State> {
    let (py, fitted) = (model.py(), capability!(model, Scores, Purpose::Transform));
    written(py, run(py, 8.0 * fitted.size() as f64, |cx| fitted.affine(cx))?)
}

#[pyfunction]
fn log_density(rows: Input, model: Object) -> PyResult<Out> {
    let fitted = capability!(model, Density, Purpose::Density);
    rows.map(model.py(), 2 * fitted.size(), |cx, rows| fitted.log_density_of(cx, rows))
        .map(Out::Column)
}

/// The covariance or its `inverse`, and whether it is within the range of its dtype.
#[pyfunction]
fn model_covariance(model: Object, inverse: bool) -> PyResult<(Out, bool)> {
    let fitted = capability!(model, Covariance, Purpose::Covariance);
    let work = (fitted.size() + 16 * fitted.order()) as f64 * fitted.order() as f64;
    let job = |cx: &_| if inverse { fitted.precision_of(cx) } else { fitted.covariance_of(cx) };
    run(model.py(), work, job).map(Out::ranged)
}

/// Each row's statistic, and whether all are within the range of their dtype.
#[pyfunction]
fn statistic(rows: Input, model: Object, which: Statistic) -> PyResult<(Out, bool)> {
    let fitted = capability!(model, Monitor, Purpose::Monitor);
    let found =
        rows.map(model.py(), 2 * fitted.size(), |cx, rows| fitted.statistic_of(cx, rows, which))?;
    Ok((Out::Column(found.values), found.in_range))
}

/// Each entry's part of its row's statistic, and whether all are within the range of their dtype.
#[pyfunction]
fn contributions(rows: Input, model: Object, which: Statistic) -> PyResult<(Out, bool)> {
    let fitted = capability!(model, Monitor, Purpose::Monitor);
    rows.map(model.py(), 2 * fitted.size(), |cx, rows| fitted.contributions_of(cx, rows, which))
        .map(Out::ranged)
}
