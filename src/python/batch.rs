//! Many fits in one call.

use ndarray::Array2;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{Array, Out, precision};
use super::job::run;
use crate::error::{Error, Result, require};
use crate::linalg::{Cells, with_precision};
use crate::models::batch::{Batch, Maps, Members, Options, apply};

pub enum Sets {
    Stack(Array),
    /// One table, and where each member's rows start, with the end of the last.
    Runs(Array, Array),
    List {
        arrays: Vec<Array>,
    },
}

/// A derived conversion would report lack of memory as a wrong type.
impl FromPyObject<'_, '_> for Sets {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyTuple>() {
            return object.extract().map(|(table, starts)| Self::Runs(table, starts));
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
            Self::Runs(_, starts) => {
                starts.vector()?.into_iter().map(|start| start as usize).collect()
            }
            _ => Vec::new(),
        };
        let count = match self {
            Self::Stack(array) => array.layers(),
            Self::Runs(table, _) => {
                require!(
                    starts.is_sorted() && starts.last() == Some(&table.cells().rows()),
                    "the groups do not fit X"
                );
                starts.len() - 1
            }
            Self::List { arrays } => arrays.len(),
        };
        require!(count > 0, "the batch has no members");
        let get = |i: usize| -> Cells {
            match self {
                Self::Stack(array) => array.layer(i),
                Self::Runs(table, _) => table.cells().row_range(starts[i]..starts[i + 1]),
                Self::List { arrays } => arrays[i].cells(),
            }
        };
        let (columns, mut rows) = (get(0).columns(), 0);
        if let Self::Stack(array) = self {
            rows = count * array.cells().rows();
        } else {
            for index in 0..count {
                rows += get(index).rows();
                if get(index).columns() != columns {
                    let text = format!(
                        "it has {} columns, and the first has {columns}",
                        get(index).columns()
                    );
                    return Err(Error::Member { index, cause: Error::Invalid(text).into() });
                }
            }
        }
        job(Members { count, columns, rows, get: &get })
    }
}

/// The arrays of [`Batch`], in its order, and its [`Batch::oddities`].
#[pyfunction]
pub fn batch_fit(
    py: Python,
    sets: Sets,
    count: usize,
    scale: bool,
    tolerant: bool,
    single: bool,
) -> PyResult<([Out; 7], [usize; 3])> {
    run(py, f64::INFINITY, |cx| {
        sets.with_members(|members| {
            with_precision!(precision(single), T => {
                let options = Options { count, scale, tolerant };
                let b = Batch::<Array2<T>, _>::fit(cx, members, options)?;
                let oddities = b.oddities(cx)?;
                let [axes, variances, ratios] = [b.axes, b.variances, b.ratios].map(Out::from);
                let [mean, mean_low, scale, deviations] =
                    [b.mean, b.mean_low, b.scale, b.deviations].map(Out::from);
                Ok(([axes, variances, ratios, mean, mean_low, scale, deviations], oddities))
            })
        })
    })
}

/// `state` is the axes, mean, rest, scale and deviations. `how` says whether to whiten, to invert,
/// and to return float32.
#[pyfunction]
pub fn batch_apply(
    py: Python,
    sets: Sets,
    state: [Array; 5],
    models: Option<Array>,
    how: [bool; 3],
) -> PyResult<Out> {
    let ([axes, wide @ ..], [whiten, inverse, single]) = (&state, how);
    run(py, f64::INFINITY, |cx| {
        let view = |i: usize| -> Result<ndarray::CowArray<f64, ndarray::Ix2>> {
            wide[i]
                .cells()
                .view()
                .map_or_else(|| wide[i].matrix().map(Into::into), |view| Ok(view.into()))
        };
        let (mean, mean_low, scale, deviations) = (view(0)?, view(1)?, view(2)?, view(3)?);
        let (mean, mean_low, scale, deviations) =
            (mean.view(), mean_low.view(), scale.view(), deviations.view());
        let maps = Maps { axes: axes.cells(), mean, mean_low, scale, deviations, whiten, inverse };
        let models = models.map(|models| models.vector()).transpose()?;
        let model = |i: usize| {
            models.as_ref().map_or(i, |models| models.get(i).map_or(usize::MAX, |&m| m as usize))
        };
        sets.with_members(|members| with_precision!(precision(single), T => Ok(apply::<T>(cx, members, maps, &model)?.into())))
    })
}
