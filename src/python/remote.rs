//! A table on other machines: the passes that the core asks of it, and those that its workers run on
//! their blocks.

use ndarray::{Array2, ArrayView2};
use pyo3::prelude::*;

use super::arrays::{Array, Out, precision};
use super::errors::as_gap;
use super::input::Input;
use super::job::{run, work};
use super::store::Store;
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, Kind, Scatter, worst_rounding_error};
use crate::memory::copy;
use crate::moments::{Moments, Standardizer};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::solvers::triangular_factor_of;
use crate::sources::{Blocks, Detail, Operator, Side, Source, Storage, Visit, cross_of_moments};

super::exports!(block_moments, merge_moments, block_pass, block_factor);

/// [`Moments`] in transit: the two weights, the rows, the four vectors, and the scatter matrix.
type Packed<A> = ([f64; 2], usize, [A; 4], Option<A>);

fn vectors(arrays: [Array; 4]) -> Result<[Vec<f64>; 4]> {
    let [a, b, c, d] = arrays.map(|array| array.vector());
    let all = [a?, b?, c?, d?];
    require!(all.iter().all(|v| v.len() == all[0].len()), "the vectors differ in length");
    Ok(all)
}

impl FromPyObject<'_, '_> for Moments {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let ([weight, pair_weight], rows, columns, scatter): Packed<Array> = object.extract()?;
        let ([unit, mean, mean_low, squares], scatter) =
            (vectors(columns)?, scatter.map(|s| s.matrix()).transpose()?);
        if rows == 0
            || scatter.as_ref().is_some_and(|scatter| scatter.dim() != (unit.len(), unit.len()))
        {
            return Err(Error::Invalid("the moments' arrays do not fit each other".into()).into());
        }
        let scatter =
            scatter.map(|matrix| Scatter::new(matrix, worst_rounding_error(Precision::Double)));
        Ok(Self { weight, pair_weight, rows, unit, mean, mean_low, squares, scatter })
    }
}

fn packed(cx: &Ctx, moments: Moments) -> Result<Packed<Out>> {
    let Moments { weight, pair_weight, rows, unit, mean, mean_low, squares, scatter } = moments;
    let scatter = scatter.map(|scatter| scatter.into_matrix(cx)).transpose()?;
    Ok((
        [weight, pair_weight],
        rows,
        [unit, mean, mean_low, squares].map(Out::from),
        scatter.map(Out::from),
    ))
}

/// A table whose passes a Python object hands out to other machines. That object has the weights too.
pub struct Remote<'a> {
    pub blocks: &'a Store,
    pub weights: Option<&'a [f64]>,
}

impl Blocks for Remote<'_> {
    fn shape(&self) -> (usize, usize) {
        self.blocks.shape()
    }

    fn precision(&self) -> Precision {
        self.blocks.precision()
    }

    fn kind(&self, column: usize) -> Kind {
        self.blocks.kind(column)
    }

    fn each_block(&self, cx: &Ctx, visit: Visit) -> Result<()> {
        self.blocks.each_block(cx, visit)
    }
}

impl Source for Remote<'_> {
    fn weights(&self) -> Option<&[f64]> {
        self.weights
    }

    fn storage(&self) -> Storage {
        Storage::Remote
    }

    fn moments(&self, cx: &Ctx, detail: Detail) -> Result<Moments> {
        let arguments = (detail.full, detail.compute == Precision::Single);
        let mut moments: Moments = self.blocks.object.call(cx, move |object| {
            match object.call_method1("moments", arguments) {
                Ok(moments) => moments.extract().map(Ok),
                Err(error) => as_gap(object.py(), &error).map(Err).ok_or(error),
            }
        })??;
        if let Some(scatter) = moments.scatter.as_mut().filter(|_| arguments.1) {
            scatter
                .rounding
                .add(worst_rounding_error(Precision::Single), moments.squares.iter().copied());
        }
        Ok(moments)
    }

    fn operator<'a>(
        &'a self,
        _: &Ctx,
        standardizer: &'a Standardizer,
        side: Side,
    ) -> Result<Box<dyn Operator + 'a>> {
        Ok(Box::new(RemoteOperator { table: self, standardizer, side }))
    }
}

struct RemoteOperator<'a> {
    table: &'a Remote<'a>,
    standardizer: &'a Standardizer,
    side: Side,
}

impl RemoteOperator<'_> {
    fn pass(
        &self,
        cx: &Ctx,
        name: &'static str,
        compute: Precision,
        vectors: Option<ArrayView2<f64>>,
    ) -> Result<Array2<f64>> {
        let vectors = vectors.map(copy).transpose()?.map(Out::from);
        let Standardizer { unit, mean, mean_low, inverse_scale } = self.standardizer.clone();
        let arguments = (
            name,
            [unit, mean, mean_low, inverse_scale].map(Out::from),
            self.side == Side::Rows,
            compute == Precision::Single,
            vectors,
        );
        self.table.blocks.object.call(cx, move |object| {
            Ok(object.call_method1("run_pass", arguments)?.extract::<Array>()?.matrix()?)
        })
    }
}

impl Operator for RemoteOperator<'_> {
    fn cross(&self, cx: &Ctx, compute: Precision) -> Result<Scatter> {
        if self.side == Side::Columns {
            return cross_of_moments(cx, self.table, self.standardizer, compute);
        }
        Ok(Scatter::new(self.pass(cx, "cross", compute, None)?, worst_rounding_error(compute)))
    }

    fn normal(
        &self,
        cx: &Ctx,
        compute: Precision,
        vectors: ArrayView2<f64>,
    ) -> Result<Array2<f64>> {
        self.pass(cx, "normal", compute, Some(vectors))
    }

    fn back_project(
        &self,
        cx: &Ctx,
        compute: Precision,
        vectors: ArrayView2<f64>,
    ) -> Result<Floats> {
        Floats::from(self.pass(cx, "back_project", compute, Some(vectors))?)
            .into_precision(self.table.precision())
    }

    fn factor(&self, cx: &Ctx, vectors: Option<ArrayView2<f64>>) -> Result<Array2<f64>> {
        self.pass(cx, "factor", Precision::Double, vectors)
    }

    fn remainder(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<f64> {
        Ok(self.pass(cx, "remainder", Precision::Double, Some(vectors))?.sum())
    }
}

#[pyfunction]
fn block_moments(
    py: Python,
    block: Input,
    weights: Option<Array>,
    full: bool,
    single: bool,
) -> PyResult<Packed<Out>> {
    let detail = Detail { full, compute: precision(single), ..Detail::COLUMNS };
    let work = if full { block.work_on(Side::Columns) } else { block.work() };
    run(py, work, |cx| {
        block.weighted(weights.as_ref(), |block| packed(cx, block.moments(cx, detail)?))
    })
}

#[pyfunction]
fn merge_moments(py: Python, a: Moments, b: Moments) -> PyResult<Packed<Out>> {
    let entries = a.scatter.as_ref().map_or(0, |scatter| scatter.order().pow(2));
    run(py, 8.0 * entries as f64, |cx| packed(cx, a.merge(cx, b)?))
}

/// One method of [`Operator`], by name, on one block.
#[pyfunction]
fn block_pass(
    py: Python,
    block: Input,
    weights: Option<Array>,
    task: (String, [Array; 4], bool, bool, Option<Array>),
) -> PyResult<Out> {
    let (name, standardizer, by_rows, single, vectors) = task;
    let (side, compute) = (if by_rows { Side::Rows } else { Side::Columns }, precision(single));
    let [unit, mean, mean_low, inverse_scale] = self::vectors(standardizer)?;
    let standardizer = Standardizer { unit, mean, mean_low, inverse_scale };
    let vectors = vectors.map(|v| v.matrix()).transpose()?;
    let pass = |cx: &Ctx, block: &dyn Source| {
        let (rows, columns) = block.shape();
        require!(
            standardizer.columns() == columns
                && block.weights().is_none_or(|weights| weights.len() == rows)
                && vectors
                    .as_ref()
                    .is_none_or(|vectors| vectors.ncols() == side.orient((rows, columns)).1)
                && rows * columns > 0,
            "a block is {rows} by {columns}, which is not the shape that its Dask array declares"
        );
        let matrix = block.operator(cx, &standardizer, side)?;
        Ok(match (name.as_str(), vectors.as_ref().map(|vectors| vectors.view())) {
            ("normal", Some(vectors)) => matrix.normal(cx, compute, vectors)?.into(),
            ("back_project", Some(vectors)) => matrix.back_project(cx, compute, vectors)?.into(),
            ("remainder", Some(vectors)) => vec![matrix.remainder(cx, vectors)?].into(),
            ("factor", vectors) => matrix.factor(cx, vectors)?.into(),
            _ => matrix.cross(cx, compute)?.into_matrix(cx)?.into(),
        })
    };
    run(py, block.work_on(side), |cx| block.weighted(weights.as_ref(), |block| pass(cx, block)))
}

/// The `R` of the QR decomposition of some blocks' own, one below another.
#[pyfunction]
fn block_factor(py: Python, stack: Array) -> PyResult<Out> {
    let entries = stack.entries();
    run(
        py,
        work(entries, 2 * entries.columns()),
        |cx| Ok(triangular_factor_of(cx, entries)?.into()),
    )
}
