//! Many fits in one call.

use pyo3::prelude::*;

use super::arrays::{Array, Out, precision};
use super::job::{run, run_map};
use super::record::{Object, State, written};
use crate::error::Result;
use crate::kernels::{MatrixView, with_precision};
use crate::memory::collect;
use crate::models::batch::{DataSets, Method, PcaBatch, solve, solve_windows};
use crate::state::Purpose;

super::exports! { batch_fit batch_fit_rolling batch_align batch_apply batch_single }

/// Data sets as a stack, as a list of matrices, or as runs of the rows of one matrix. Where there is
/// a `table`, each data set is a column of positions in it.
struct Sets {
    arrays: Vec<Array>,
    /// Where each run starts, and where the last one ends.
    starts: Option<Array>,
    table: Option<Array>,
    /// Whether results are float32.
    single: bool,
}

/// The conversion is written by hand, because a derived one would report a lack of memory as a
/// wrong type.
impl FromPyObject<'_, '_> for Sets {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (arrays, starts, table, single) = object.extract()?;
        Ok(Self { arrays, starts, table, single })
    }
}

fn positions(array: &Array) -> Result<Vec<usize>> {
    collect(array.vector()?.into_iter().map(|position| position as usize))
}

impl Sets {
    fn visit<R>(&self, job: impl FnOnce(DataSets) -> PyResult<R>) -> PyResult<R> {
        let (table, starts) = (self.table.as_ref().map(Array::entries), self.starts.as_ref());
        let oriented = |rows| if table.is_some() { MatrixView::t(rows) } else { rows };
        match (&self.arrays[..], starts.map(positions).transpose()?) {
            ([stack], _) if stack.dimensions == 3 => {
                job(DataSets::alike(stack.layers(), &|i| oriented(stack.layer(i)), table)?)
            }
            ([rows], Some(starts)) => {
                DataSets::check_runs(&starts, rows.entries().rows())?;
                let get = |i: usize| oriented(rows.entries().row_range(starts[i]..starts[i + 1]));
                job(DataSets::ragged(starts.len() - 1, &get, table)?)
            }
            (list, _) => job(DataSets::ragged(list.len(), &|i| list[i].entries(), None)?),
        }
    }
}

#[pyfunction]
fn batch_fit<'py>(sets: Sets, options: Object<'py>) -> PyResult<State<'py>> {
    let (py, options, precision) = (options.py(), options.options()?, precision(sets.single));
    let fit =
        |cx: &_, sets: DataSets| with_precision!(precision, T => solve::<T>(cx, sets, &options));
    written(py, sets.visit(|sets| run(py, f64::INFINITY, |cx| fit(cx, sets)))?)
}

#[pyfunction]
fn batch_fit_rolling<'py>(
    table: Array,
    window: usize,
    step: usize,
    options: Object<'py>,
) -> PyResult<State<'py>> {
    let (py, options, rows) = (options.py(), options.options()?, table.entries());
    let fit = |cx: &_| with_precision!(rows.precision(), T => solve_windows::<T>(cx, rows, (window, step), &options));
    written(py, run(py, f64::INFINITY, fit)?)
}

/// The axes with their new signs, one below another. `reference` has the shape of the axes.
#[pyfunction]
fn batch_align(model: Object, reference: Option<Array>, single: bool) -> PyResult<Out> {
    let batch: PcaBatch = model.read(Purpose::Any)?;
    let toward = reference.as_ref().map(|stack| |i: usize| stack.layer(i));
    run(model.py(), f64::INFINITY, |cx| {
        let toward = toward.as_ref().map(|toward| toward as _);
        with_precision!(precision(single), T => Ok(batch.aligned_axes::<T>(cx, toward)?.into()))
    })
}

/// Data set `i` uses the fit `fits[i]`. A `ridge` asks for distances, and `inverse` for rows.
#[pyfunction]
#[pyo3(signature = (sets, model, fits, /, *, inverse=false, ridge=None, squared=false))]
fn batch_apply(
    sets: Sets,
    model: Object,
    fits: Option<Array>,
    inverse: bool,
    ridge: Option<f64>,
    squared: bool,
) -> PyResult<Out> {
    let (method, purpose) = match ridge {
        Some(ridge) => (Method::Distance { ridge, squared }, Purpose::Density),
        None if inverse => (Method::Inverse, Purpose::Inverse),
        None => (Method::Transform, Purpose::Transform),
    };
    let (batch, precision): (PcaBatch, _) = (model.read(purpose)?, precision(sets.single));
    let fits = fits.as_ref().map(positions).transpose()?;
    sets.visit(|sets| {
        run_map(model.py(), batch.work(sets), |cx| {
            with_precision!(precision, T => Ok(batch.apply::<T>(cx, sets, fits.as_deref(), method)?.into()))
        })
    })
}

/// The attributes of one data set's fit as a PCA.
#[pyfunction]
fn batch_single<'py>(model: Object<'py>, index: usize) -> PyResult<super::arrays::Dict<'py>> {
    Ok(written(model.py(), model.read::<PcaBatch>(Purpose::Spectrum)?.single(index)?)?.0)
}
