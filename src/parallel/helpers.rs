//! Brief jobs, which stay on their caller's thread while the pool's threads help with their loops.
//!
//! Handing a job to the pool and waiting for it wakes three threads one after another, which can
//! take as long as a thousand rows' scores. The caller of a brief job starts at once. It sleeps only
//! in `join` and `reduce`, which run in the pool.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rayon::ThreadPool;

use super::Ctx;
use super::pool::Lease;
use crate::error::Result;

/// A job of fewer multiply-adds than this, about 50 µs, gains less than calling a helper costs.
const UNHELPED_JOB: f64 = 2.5e6;
/// A job of fewer multiply-adds than this, about 20 ms, ends before the first check for signals.
pub const BRIEF_JOB: f64 = 4e8;

thread_local! {
    /// Whether this thread is in a shared loop. All threads are busy then, so the two tasks of a
    /// fork run one after the other.
    static SHARING: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn is_sharing() -> bool {
    SHARING.get()
}

/// Runs an unwatched `job` of about `work` multiply-adds, most of them in a few calls of
/// [`Ctx::each`]. Any other fork must wake the pool, so this does not suit a fit.
pub fn run_brief<R: Send>(work: f64, job: impl FnOnce(&Ctx) -> Result<R> + Send) -> Result<R> {
    crate::memory::check()?;
    let result = job(&context(work))?;
    crate::memory::check().map(|()| result)
}

fn context(work: f64) -> Ctx {
    #[cfg(test)]
    let work = if super::INLINE.get() { 0.0 } else { work };
    if work < UNHELPED_JOB {
        return Ctx::default();
    }
    #[cfg(feature = "meter")]
    if super::meter::is_on() {
        return Ctx { threaded: true, ..Ctx::default() };
    }
    let helpers = Lease::take_if_alone().map(Arc::new);
    Ctx { threaded: helpers.is_some(), helpers, ..Ctx::default() }
}

impl Ctx {
    /// The pool, if this is the caller's thread in a brief job and no other thread is at work.
    pub(super) fn idle_helpers(&self) -> Option<&ThreadPool> {
        let pool = self.helpers.as_ref()?.threads()?;
        (!is_sharing() && pool.current_thread_index().is_none()).then_some(pool)
    }
}

/// Lets helpers into a shared loop until its caller has run out of tasks. A helper that wakes later
/// finds the gate closed, so the caller never waits for a thread to wake.
struct Gate {
    /// The number of helpers that are inside, plus [`CLOSED`].
    state: AtomicUsize,
    /// The loop, which borrows from the caller's stack.
    work: *const (dyn Fn() + Sync),
}

const CLOSED: usize = 1 << (usize::BITS - 1);

// SAFETY: the loop is `Sync`, and the gate does nothing with the pointer but call it.
unsafe impl Send for Gate {}
// SAFETY: as for `Send`.
unsafe impl Sync for Gate {}

impl Gate {
    fn enter(&self) {
        if self.state.fetch_add(1, SeqCst) < CLOSED {
            // SAFETY: the gate was open, so `close` does not return before this helper has left.
            unsafe { (*self.work)() };
        }
        self.state.fetch_sub(1, SeqCst);
    }

    fn close(&self) {
        self.state.fetch_or(CLOSED, SeqCst);
        // The last tasks end sooner than a sleeping thread would wake.
        while self.state.load(SeqCst) > CLOSED {
            std::thread::yield_now();
        }
    }
}

/// How a task failed: by an error, or by a panic.
type Failure = std::result::Result<Result<()>, Box<dyn Any + Send>>;

/// Runs `task` for each index, on this thread and on all but one of the pool's. Indices are handed
/// out in order, so the error of the lowest failing index is the one returned.
pub(super) fn share(
    pool: &ThreadPool,
    count: usize,
    task: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Result<()> {
    let (next, failures) = (AtomicUsize::new(0), Mutex::new(Vec::<(usize, Failure)>::new()));
    let work = || {
        SHARING.set(true);
        while let Some(index) = Some(next.fetch_add(1, SeqCst)).filter(|&index| index < count) {
            let run = || crate::memory::check().and_then(|()| task(index));
            let outcome = catch_unwind(AssertUnwindSafe(run));
            if !matches!(outcome, Ok(Ok(()))) {
                next.fetch_max(count, SeqCst);
                failures.lock().expect("never poisoned").push((index, outcome));
            }
        }
        SHARING.set(false);
    };
    // SAFETY: only the lifetime changes. Nothing from here to `close` unwinds, since `work` catches
    // every panic, and after `close` no helper uses the pointer.
    let erased =
        unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(&work) };
    let gate = Arc::new(Gate { state: AtomicUsize::new(0), work: erased });
    for _ in 1..pool.current_num_threads().min(count) {
        let gate = gate.clone();
        pool.spawn(move || gate.enter());
    }
    work();
    gate.close();
    let failures = std::mem::take(&mut *failures.lock().expect("never poisoned"));
    let earliest = failures.into_iter().min_by_key(|&(index, _)| index);
    earliest.map_or(Ok(()), |(_, failure)| failure.unwrap_or_else(|panic| resume_unwind(panic)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::parallel::Split;

    #[test]
    fn loops_and_forks_nest_in_either_order_and_run_each_task_once() {
        let sum = AtomicUsize::new(0);
        let add = |cx: &Ctx| cx.each(1..=20, |i| Ok(_ = sum.fetch_add(i, SeqCst)));
        let job = |cx: &Ctx| {
            cx.each(0..5, |_| cx.join(|| add(cx), || add(cx)).map(drop))?;
            cx.reduce(Split::sized(7, 1), |_| add(cx), |(), ()| Ok(()))
        };
        run_brief(UNHELPED_JOB, job).unwrap();
        assert_eq!(sum.into_inner(), (5 * 2 + 7) * 210);
    }

    #[test]
    #[should_panic(expected = "a task failed")]
    fn a_panic_in_any_thread_reaches_the_caller() {
        let task = |i| if i < 40 { Ok(()) } else { panic!("a task failed") };
        run_brief(UNHELPED_JOB, |cx| cx.each(0..50, task)).unwrap();
    }

    #[test]
    fn the_earliest_error_is_returned() {
        let task =
            |column| if column % 7 == 3 { Err(Error::EmptyColumn { column }) } else { Ok(()) };
        for _ in 0..50 {
            let found = run_brief(UNHELPED_JOB, |cx| cx.each(0..50, task));
            assert_eq!(found, Err(Error::EmptyColumn { column: 3 }));
        }
    }
}
