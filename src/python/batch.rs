//! Many fits in one call.

use ndarray::Array2;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{Array, Dict, Out, dict, precision};
use super::attributes::{Attribute, Model, exact_mean, get, is_square_of};
use super::job::run;
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView, with_precision};
use crate::models::batch::{Batch, Maps, Members, Options, aligned, apply, member};
use crate::parallel::Ctx;
use crate::real::Real;

super::exports!(
    batch_fit,
    batch_fit_rolling,
    batch_longest,
    batch_align,
    batch_apply,
    batch_member
);

enum Sets {
    Stack(Array),
    /// One table, and where each member's rows start, with the end of the last.
    Runs(Array, Array),
    List {
        arrays: Vec<Array>,
    },
    /// Positions in one table: a row for each member, or one row and where each member's start.
    Picked {
        table: Array,
        positions: Array,
        starts: Option<Array>,
    },
}

/// A derived conversion would report lack of memory as a wrong type.
impl FromPyObject<'_, '_> for Sets {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyTuple>() {
            return object.extract().map(|(table, starts)| Self::Runs(table, starts));
        }
        if let Some(positions) = object.getattr_opt("positions")? {
            let (table, starts) =
                (object.getattr("table")?.extract()?, object.getattr("starts")?.extract()?);
            return Ok(Self::Picked { table, positions: positions.extract()?, starts });
        }
        match object.getattr_opt("arrays")? {
            Some(arrays) => Ok(Self::List { arrays: arrays.extract()? }),
            None => object.extract().map(Self::Stack),
        }
    }
}

impl Sets {
    fn with_members<R>(&self, job: impl FnOnce(Members) -> Result<R>) -> Result<R> {
        let starts: Vec<_> = match self {
            Self::Runs(_, starts) | Self::Picked { starts: Some(starts), .. } => {
                starts.vector()?.into_iter().map(|start| start as usize).collect()
            }
            Self::Stack(_) | Self::List { .. } | Self::Picked { starts: None, .. } => Vec::new(),
        };
        let count = match self {
            Self::Stack(array) => array.layers(),
            Self::Runs(table, _) => {
                require!(
                    starts.is_sorted() && starts.last() == Some(&table.entries().rows()),
                    "the groups do not fit X"
                );
                starts.len() - 1
            }
            Self::List { arrays } => arrays.len(),
            Self::Picked { positions, starts: None, .. } => positions.entries().rows(),
            Self::Picked { positions, starts: Some(_), .. } => {
                let entries = positions.entries();
                require!(
                    starts.is_sorted()
                        && starts.first() == Some(&0)
                        && starts.last() == Some(&entries.columns())
                        && entries.rows() == 1,
                    "the lists do not fit their indices"
                );
                starts.len() - 1
            }
        };
        require!(count > 0, "the batch has no members");
        let get = |i: usize| -> MatrixView {
            match self {
                Self::Stack(array) => array.layer(i),
                Self::Runs(table, _) => table.entries().row_range(starts[i]..starts[i + 1]),
                Self::List { arrays } => arrays[i].entries(),
                Self::Picked { positions, starts: None, .. } => {
                    positions.entries().row_range(i..i + 1)
                }
                Self::Picked { positions, starts: Some(_), .. } => {
                    positions.entries().part(0..1, starts[i]..starts[i + 1])
                }
            }
        };
        job(match self {
            Self::Stack(array) => {
                let (rows, columns) = (array.entries().rows(), array.entries().columns());
                Members { count, columns, rows: count * rows, get: &get, table: None }
            }
            Self::Picked { table, positions, .. } => {
                let (table, rows) =
                    (table.entries(), positions.entries().rows() * positions.entries().columns());
                Members { count, columns: table.columns(), rows, get: &get, table: Some(table) }
            }
            Self::Runs(..) | Self::List { .. } => Members::checked(count, &get)?,
        })
    }
}

/// The arrays of [`Batch`], and its [`Batch::oddities`].
type Fitted<'py> = (Dict<'py>, [usize; 3]);

fn fitted<T: Real>(
    py: Python,
    fit: impl FnOnce(&Ctx) -> Result<Batch<Array2<T>, Array2<f64>>> + Send,
) -> PyResult<Fitted> {
    let (oddities, batch) =
        run(py, f64::INFINITY, |cx| fit(cx).and_then(|batch| Ok((batch.oddities(cx)?, batch))))?;
    let state = dict!(py,
        components_: Out::from(batch.axes),
        explained_variance_: Out::from(batch.variances),
        explained_variance_ratio_: Out::from(batch.ratios),
        _mean: Out::from(batch.mean),
        _mean_low: Out::from(batch.mean_low),
        _scale: Out::from(batch.scale),
        _deviations: Out::from(batch.deviations),
        _sizes: Out::from(batch.sizes),
        _single: T::PRECISION == precision(true),
    );
    Ok((state, oddities))
}

#[pyfunction]
fn batch_fit(py: Python, sets: Sets, count: usize, how: (bool, bool, bool)) -> PyResult<Fitted> {
    let (scale, tolerant, single) = how;
    let options = Options { count, scale, tolerant };
    with_precision!(precision(single), T => fitted::<T>(py, |cx| sets.with_members(|members| Batch::fit(cx, members, options))))
}

/// `windows` is their length and their step.
#[pyfunction]
fn batch_fit_rolling(
    py: Python,
    table: Array,
    windows: (usize, usize),
    count: usize,
    how: (bool, bool),
) -> PyResult<Fitted> {
    let (entries, options) = (table.entries(), Options { count, scale: how.0, tolerant: how.1 });
    with_precision!(entries.precision(), T => fitted::<T>(py, |cx| Batch::fit_windows(cx, entries, windows, options)))
}

/// The rows of the longest picked member, up to its number of columns.
#[pyfunction]
fn batch_longest(py: Python, sets: Sets) -> PyResult<usize> {
    run(py, f64::INFINITY, |_| sets.with_members(|members| members.longest(members.columns)))
}

/// The axes with their new signs, a row per member. `reference` has their shape.
#[pyfunction]
fn batch_align(batch: Model, reference: Option<Array>) -> PyResult<Out> {
    let stack = get!(batch.components_).array(3)?;
    let shape = |stack: &Array| [stack.layers(), stack.entries().rows(), stack.entries().columns()];
    run(batch.py(), f64::INFINITY, |cx| {
        require!(!shape(&stack).contains(&0), "the batch has no components");
        require!(
            reference.as_ref().is_none_or(|all| shape(all) == shape(&stack)),
            "reference has another shape"
        );
        let (axes, toward) =
            (|i: usize| stack.layer(i), reference.as_ref().map(|all| |i: usize| all.layer(i)));
        let toward = toward.as_ref().map(|toward| toward as _);
        with_precision!(stack.entries().precision(), T => Ok(aligned::<T>(cx, stack.layers(), &axes, toward)?.into()))
    })
}

fn flat(attribute: Attribute) -> PyResult<Vec<f64>> {
    Ok(attribute.array(2)?.vector()?)
}

/// From `explained_variance_`, with the sign of a null one while that is as fitted.
fn deviations(batch: &Model, size: usize, count: usize) -> PyResult<Array2<f64>> {
    let (attribute, fitted, precision) =
        (get!(batch.explained_variance_), get!(batch._deviations).matrix()?, batch.precision()?);
    let mut found = attribute
        .matrix_of(Some((size, "components_")), Some((count, "components_")))?
        .to_array()?;
    if found.iter().any(|&variance| variance < 0.0) {
        return Err(attribute.refuse("must be at least 0"));
    }
    for ((member, at), variance) in found.indexed_iter_mut() {
        let count = if member < fitted.rows() { fitted.columns().saturating_sub(1) } else { 0 };
        let place = super::attributes::fitted_place(at, count, |i| {
            is_square_of(*variance, fitted.get(member, i), precision)
        });
        *variance = place.map_or(variance.sqrt(), |i| fitted.get(member, i));
    }
    Ok(found)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct How {
    scale: bool,
    whiten: bool,
    inverse: bool,
    /// Return float32.
    single: bool,
}

/// Member `i` of `sets` uses the fit `models[i]`.
#[pyfunction]
fn batch_apply(sets: Sets, batch: Model, models: Option<Array>, how: How) -> PyResult<Out> {
    let How { scale, whiten, inverse, single } = how;
    let stack = get!(batch.components_).array(3)?;
    let (size, count, columns) =
        (stack.layers(), stack.entries().rows(), stack.entries().columns());
    let public =
        get!(batch.mean_).matrix_of(Some((size, "components_")), Some((columns, "components_")))?;
    let twin = [flat(get!(batch._mean))?, flat(get!(batch._mean_low))?];
    let [mean, mean_low] =
        exact_mean(public.to_array()?.into_raw_vec_and_offset().0, twin, batch.precision()?)
            .map(|term| Array2::from_shape_vec((size, columns), term).expect("of that shape"));
    let scale = match scale {
        true => get!(batch.scale_)
            .matrix_of(Some((size, "components_")), Some((columns, "components_")))?
            .to_array()?,
        false => Array2::zeros((size, 0)),
    };
    let whiten = whiten.then(|| deviations(&batch, size, count)).transpose()?;
    run(batch.py(), f64::INFINITY, |cx| {
        let (axes, whiten) = (|i: usize| stack.layer(i), whiten.as_ref().map(|all| all.view()));
        let maps = Maps {
            axes: &axes,
            mean: mean.view(),
            mean_low: mean_low.view(),
            scale: scale.view(),
            whiten,
            inverse,
        };
        let models = models.map(|models| models.vector()).transpose()?;
        let model = |i: usize| {
            models.as_ref().map_or(i, |models| models.get(i).map_or(usize::MAX, |&m| m as usize))
        };
        sets.with_members(|members| with_precision!(precision(single), T => Ok(apply::<T>(cx, members, maps, &model)?.into())))
    })
}

/// The attributes of one member as a PCA, from its rows of the batch's private arrays.
#[pyfunction]
fn batch_member(py: Python, vectors: [Array; 3], rows: usize, single: bool) -> PyResult<Dict> {
    let [mean, low, deviations] = vectors;
    let (mean, deviations) = ([mean.vector()?, low.vector()?], deviations.vector()?);
    let axes = crate::memory::zeros::<f64>(deviations.len().saturating_sub(1), mean[0].len())?;
    let axes = Floats::from(axes).into_precision(precision(single))?;
    Ok(super::pca::state(py, member((mean, Vec::new()), axes, (&deviations).into(), rows)?)?.0)
}
