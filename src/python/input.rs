//! The rows that Python hands over, as a [`Source`].

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::arrays::Array;
use super::in_memory::InMemory;
use super::job::{run, run_map};
use super::on_disk::OnDisk;
use super::remote::Remote;
use crate::error::Result;
use crate::memory::Reserve;
use crate::models::traits::{decomposition_work, work_with_square};
use crate::parallel::Ctx;
use crate::sources::{Blocks, Borrower, Columns, Side, Source, Storage, Streamed, borrowing};

pub enum Input {
    InMemory(InMemory),
    /// Each column's buffers.
    Columns(Vec<Vec<Array>>, #[allow(dead_code, reason = "it is held for its drop")] Reserve),
    /// An on-disk array, and its number of stored entries.
    OnDisk(OnDisk, usize),
    Remote(Arc<OnDisk>),
}

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<numpy::PyUntypedArray>() || object.is_instance_of::<PyTuple>() {
            object.extract().map(Self::InMemory)
        } else if object.is_instance_of::<PyList>() {
            let reserve = Reserve::covering(object.len()?)?;
            Ok(Self::Columns(object.extract()?, reserve))
        } else if let Some(stored) = object.getattr_opt("stored")? {
            Ok(Self::OnDisk(object.extract()?, stored.extract()?))
        } else {
            object.extract().map(Arc::new).map(Self::Remote)
        }
    }
}

impl Input {
    /// `work(shape)` for a dense array in memory. Any other input gets infinity, so that
    /// its job never runs on the calling thread.
    pub fn work_by(&self, work: impl FnOnce((usize, usize)) -> f64) -> f64 {
        let Self::InMemory(InMemory::Dense(array)) = self else { return f64::INFINITY };
        work((array.entries().rows(), array.entries().columns()))
    }

    /// About the work of a full decomposition.
    pub fn work(&self) -> f64 {
        self.work_by(decomposition_work)
    }

    /// About the work of a decomposition that forms a square matrix on `side`, even the long one.
    pub fn work_on(&self, side: Side) -> f64 {
        self.work_by(|shape| work_with_square(shape, side.orient(shape).1))
    }

    pub fn weighted<R>(
        &self,
        weights: Option<&Array>,
        job: impl FnOnce(&dyn Source) -> Result<R>,
    ) -> Result<R> {
        borrowing(job, &|job| self.lend(weights, job))
    }

    fn lend(&self, weights: Option<&Array>, job: Borrower) -> Result<()> {
        let weights = weights.map(Array::vector).transpose()?;
        let weights = weights.as_deref();
        match self {
            Self::InMemory(rows) => rows.lend(weights, job),
            Self::Columns(columns, _) => {
                let buffers = columns.iter().map(|buffers| buffers.iter().map(Array::entries));
                job(&Streamed { weights, ..Streamed::from(&Columns::new(buffers)? as &dyn Blocks) })
            }
            Self::OnDisk(blocks, stored) => {
                let storage = Storage::OnDisk { stored: *stored };
                job(&Streamed { blocks, weights, missing_values: None, storage })
            }
            Self::Remote(blocks) => job(&Remote { blocks: blocks.clone(), weights }),
        }
    }

    pub fn source<R>(&self, job: impl FnOnce(&dyn Source) -> Result<R>) -> Result<R> {
        self.weighted(None, job)
    }

    /// Runs `job`, of about `work` multiply-adds, on the rows with any weights.
    pub fn run<R: Send>(
        &self,
        py: Python,
        (weights, work): (Option<Array>, f64),
        job: impl FnOnce(&Ctx, &dyn Source) -> Result<R> + Send,
    ) -> PyResult<R> {
        run(py, work, |cx| self.weighted(weights.as_ref(), |rows| job(cx, rows)))
    }

    /// Runs a fitted model on the rows, at `size` multiply-adds for each.
    pub fn map<R: Send>(
        &self,
        py: Python,
        size: usize,
        job: impl FnOnce(&Ctx, &dyn Source) -> Result<R> + Send,
    ) -> PyResult<R> {
        // Preparing the model costs as much as some rows. Sparse rows cost no more than dense ones.
        let work = |(rows, columns)| (rows as f64 + 4.0) * (size as f64 + 16.0 * columns as f64);
        let work = match self {
            Self::InMemory(InMemory::Sparse(parts, _)) => work(parts.0),
            _ => self.work_by(work),
        };
        run_map(py, work, |cx| self.source(|rows| job(cx, rows)))
    }
}
