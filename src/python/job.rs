//! Runs a job without the GIL.

use std::cell::Cell;
use std::sync::Arc;

use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::parallel::{BRIEF_JOB, Ctx, Pending, Progress, run_brief, run_watched};

thread_local! {
    /// The exception that stopped this thread's job: from a signal handler or a callback.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs `job` while this thread handles signals, and tells `progress` of
/// `(stage, label, done, total)`.
pub fn run_with<R: Send>(
    py: Python,
    work: f64,
    progress: Option<Py<PyAny>>,
    job: impl FnOnce(&Ctx) -> Result<R> + Send,
) -> PyResult<R> {
    // Only a job in the pool is watched.
    let work = if progress.is_some() { f64::INFINITY } else { work };
    raising(py.detach(|| run_watched(work, |now| watch(progress.as_ref(), now), job)))
}

/// Handles signals and reports progress. Returns whether the job goes on.
fn watch(progress: Option<&Py<PyAny>>, now: Progress) -> bool {
    let report = (now.stage, now.label, now.done, now.total);
    let looked = Python::attach(|py| {
        py.check_signals()?;
        progress.filter(|_| now.stage > 0).map_or(Ok(()), |to| to.call1(py, report).map(drop))
    });
    looked.map_err(|error| RAISED.set(Some(error))).is_ok()
}

pub fn run<R: Send>(
    py: Python,
    work: f64,
    job: impl FnOnce(&Ctx) -> Result<R> + Send,
) -> PyResult<R> {
    run_with(py, work, None, job)
}

/// [`run`] for a job that applies a fitted model to rows in memory.
pub fn run_map<R: Send>(
    py: Python,
    work: f64,
    job: impl FnOnce(&Ctx) -> Result<R> + Send,
) -> PyResult<R> {
    if work < BRIEF_JOB { raising(py.detach(|| run_brief(work, job))) } else { run(py, work, job) }
}

/// The result of a job, or the exception that stopped it.
fn raising<R>(result: Result<R>) -> PyResult<R> {
    RAISED.take().map_or_else(|| Ok(result?), Err)
}

/// A Python object that a job calls, always on the thread that started the job.
#[derive(Clone)]
pub struct Callback(Arc<Py<PyAny>>);

impl FromPyObject<'_, '_> for Callback {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(object.to_owned().unbind())))
    }
}

impl Callback {
    /// An exception in `call` stops the job, and is raised from it.
    pub fn call<R: Send + 'static>(
        &self,
        cx: &Ctx,
        call: impl FnOnce(&Bound<PyAny>) -> PyResult<R> + Send + 'static,
    ) -> Result<R> {
        self.ask(cx, call).wait()?
    }

    /// [`Self::call`] without waiting for the result.
    pub fn ask<R: Send + 'static>(
        &self,
        cx: &Ctx,
        call: impl FnOnce(&Bound<PyAny>) -> PyResult<R> + Send + 'static,
    ) -> Pending<Result<R>> {
        let object = self.0.clone();
        cx.ask_caller(move || {
            Python::attach(|py| call(object.bind(py))).map_err(|error| {
                RAISED.set(Some(error));
                Error::Interrupted
            })
        })
    }
}
