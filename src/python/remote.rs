//! A table on other machines, and the passes that the core asks of it.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use pyo3::prelude::*;

use super::arrays::{Array, Out};
use super::errors::as_missing_value;
use super::on_disk::OnDisk;
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, Kind, Scatter, worst_rounding_error};
use crate::memory::copy;
use crate::moments::{Moments, Standardizer};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::{Blocks, Detail, Operator, Side, Source, Storage, Visit, cross_of_moments};

/// [`Moments`] in transit: the two weights, the rows, the four vectors, and the scatter matrix.
pub type MomentArrays<A> = ([f64; 2], usize, [A; 4], Option<A>);

pub fn vectors(arrays: [Array; 4]) -> Result<[Vec<f64>; 4]> {
    let [a, b, c, d] = arrays.map(|array| array.vector());
    let all = [a?, b?, c?, d?];
    require!(all.iter().all(|v| v.len() == all[0].len()), "the vectors differ in length");
    Ok(all)
}

impl FromPyObject<'_, '_> for Moments {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let ([weight, pair_weight], rows, columns, scatter): MomentArrays<Array> =
            object.extract()?;
        let ([unit, mean, mean_low, squares], scatter) =
            (vectors(columns)?, scatter.map(|s| s.matrix()).transpose()?);
        let fits = scatter.as_ref().is_none_or(|all| all.dim() == (unit.len(), unit.len()));
        if rows == 0 || !fits {
            return Err(Error::Invalid("the moments' arrays do not fit each other".into()).into());
        }
        let scatter =
            scatter.map(|matrix| Scatter::new(matrix, worst_rounding_error(Precision::Double)));
        Ok(Self { weight, pair_weight, rows, unit, mean, mean_low, squares, scatter })
    }
}

pub fn packed(cx: &Ctx, moments: Moments) -> Result<MomentArrays<Out>> {
    let Moments { weight, pair_weight, rows, unit, mean, mean_low, squares, scatter } = moments;
    let scatter = scatter.map(|scatter| scatter.into_matrix(cx)).transpose()?;
    let columns = [unit, mean, mean_low, squares].map(Out::from);
    Ok(([weight, pair_weight], rows, columns, scatter.map(Out::from)))
}

/// A table whose passes a Python object hands out to other machines. That object has the weights too.
pub struct Remote<'a> {
    pub blocks: Arc<OnDisk>,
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
    fn remote_under<'a>(
        &self,
        cx: &Ctx,
        weights: &'a [f64],
    ) -> Result<Option<Box<dyn Source + 'a>>> {
        let given = (Out::from(weights.to_vec()),);
        let under = move |object: &Bound<PyAny>| object.call_method1("under", given)?.extract();
        let blocks = Arc::new(self.blocks.object.call(cx, under)?);
        Ok(Some(Box::new(Remote { blocks, weights: Some(weights) })))
    }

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
                Err(error) => as_missing_value(object.py(), &error).map(Err).ok_or(error),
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
