//! Repeatable, cancellable parallelism.
//!
//! Work is cut by its shape alone and combined in a fixed tree, so the thread count decides who
//! does a task and never what is added to what. A job runs in the pool while its caller waits,
//! watches for a reason to stop, and runs the callbacks that must happen on the caller's own
//! thread. A brief job can instead stay on its caller's thread: see `helpers`.

mod arrays;
mod helpers;
#[cfg(feature = "meter")]
pub mod meter;
mod pool;

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use crate::error::{Error, Result};
pub use helpers::{BRIEF_JOB, run_brief};
pub use pool::{num_threads, set_num_threads, set_processors};

/// A job of fewer multiply-adds than this, about 0.7 ms, gains less than waking the pool costs.
const SMALL_JOB: f64 = 1.5e7;
/// A task of fewer multiply-adds than this costs less than handing it to another thread.
const SMALL_TASK: f64 = 1.5e5;
/// The most tasks one piece of work is cut into: four each for 64 threads.
pub const MOST_TASKS: usize = 256;
const WATCH_INTERVAL: Duration = Duration::from_millis(25);

#[cfg(test)]
thread_local! {
    /// Keeps this thread's jobs out of the pool, so that a test's thread-local settings reach them.
    pub static INLINE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// How far the current stage of a job has come.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// Counts the stages begun; 0 before the first.
    pub stage: usize,
    pub label: &'static str,
    pub done: usize,
    pub total: usize,
}

#[derive(Default)]
struct JobState {
    stop: AtomicBool,
    /// The stages that ended since the last report, and then the current one.
    stages: Mutex<Vec<Progress>>,
    done: AtomicUsize,
}

impl JobState {
    /// Each stage that has not been reported as ended. There is always one.
    fn report(&self) -> Vec<Progress> {
        let mut stages = self.stages.lock().expect("never poisoned");
        let now = Progress { done: self.done.load(Relaxed), ..stages.pop().unwrap_or_default() };
        let mut report = std::mem::replace(&mut *stages, vec![now]);
        report.push(now);
        report
    }
}

type CallerTask = Box<dyn FnOnce() + Send>;

/// The result of a callback, once the caller has run it. All types share one channel's code.
pub struct Pending<R>(mpsc::Receiver<Box<dyn Any + Send>>, PhantomData<R>);

impl<R: 'static> Pending<R> {
    pub fn wait(self) -> Result<R> {
        let answer = self.0.recv().map_err(|_| Error::Interrupted)?;
        Ok(*answer.downcast().expect("the callback's own type"))
    }
}

/// What a running job knows of its threads and its caller. The default runs inline, unwatched.
#[derive(Clone, Default)]
pub struct Ctx {
    threaded: bool,
    silent: bool,
    caller: Option<Arc<(Arc<JobState>, mpsc::Sender<CallerTask>)>>,
    /// The pool of a job that runs on its caller's thread.
    helpers: Option<Arc<pool::Lease>>,
}

/// Runs `job`, of about `work` multiply-adds. Meanwhile `watch` is called on this thread, and
/// returns false to stop the job.
pub fn run_watched<R: Send>(
    work: f64,
    mut watch: impl FnMut(Progress) -> bool,
    job: impl FnOnce(&Ctx) -> Result<R> + Send,
) -> Result<R> {
    let (mut job, mut result) = (Some(job), None);
    run_erased(work, &mut watch, &mut |cx| {
        result = Some(job.take().expect("a job runs once")(cx)?);
        crate::memory::check()
    })?;
    Ok(result.expect("the job has run"))
}

/// The body of [`run_watched`]. It is not generic, so it is compiled once for all jobs.
fn run_erased(
    work: f64,
    watch: &mut dyn FnMut(Progress) -> bool,
    job: &mut (dyn FnMut(&Ctx) -> Result<()> + Send),
) -> Result<()> {
    crate::memory::check()?;
    #[cfg(test)]
    let work = if INLINE.get() { 0.0 } else { work };
    if work < SMALL_JOB {
        return job(&Ctx::default());
    }
    #[cfg(feature = "meter")]
    if meter::is_on() {
        return job(&Ctx { threaded: true, ..Ctx::default() });
    }
    let lease = pool::Lease::take();
    let Some(threads) = lease.threads() else { return job(&Ctx::default()) };
    let shared = Arc::new(JobState::default());
    let (sender, callbacks) = mpsc::channel();
    let cx = Ctx {
        threaded: threads.current_num_threads() > 1,
        silent: false,
        caller: Some(Arc::new((shared.clone(), sender))),
        helpers: None,
    };
    let mut result = Err(Error::Interrupted);
    threads.in_place_scope(|scope| {
        let result = &mut result;
        // The job owns the only sender, so the channel closes when it returns or panics.
        scope.spawn(move |_| *result = job(&cx));
        // A second thread wakes meanwhile, in time for the job's first fork.
        scope.spawn(|_| ());
        let mut finished = false;
        while !finished {
            match callbacks.recv_timeout(WATCH_INTERVAL) {
                Ok(callback) if !shared.stop.load(Relaxed) => callback(),
                Err(mpsc::RecvTimeoutError::Disconnected) => finished = true,
                _ => {}
            }
            if !shared.stop.load(Relaxed) && !shared.report().into_iter().all(&mut *watch) {
                shared.stop.store(true, Relaxed);
            }
        }
    });
    if shared.stop.load(Relaxed) { Err(Error::Interrupted) } else { result }
}

/// Runs `job`, of about `work` multiply-adds, to its end.
pub fn run<R: Send>(work: f64, job: impl FnOnce(&Ctx) -> Result<R> + Send) -> Result<R> {
    run_watched(work, |_| true, job)
}

/// Runs `job` on this thread, and also returns the labels of the stages that it began.
#[cfg(test)]
pub fn with_stages<R>(job: impl FnOnce(&Ctx) -> Result<R>) -> (R, Vec<&'static str>) {
    let shared = Arc::new(JobState::default());
    let caller = Some(Arc::new((shared.clone(), mpsc::channel().0)));
    let result = job(&Ctx { caller, ..Ctx::default() }).expect("the job succeeds");
    (result, shared.report().iter().filter(|now| now.stage > 0).map(|now| now.label).collect())
}

impl Ctx {
    fn shared(&self) -> Option<&JobState> {
        self.caller.as_ref().map(|caller| &*caller.0)
    }

    /// Fails once the caller has asked to stop, or memory has run out. Every long loop calls this.
    pub fn check(&self) -> Result<()> {
        match self.shared() {
            Some(shared) if shared.stop.load(Relaxed) => Err(Error::Interrupted),
            _ => crate::memory::check(),
        }
    }

    /// The most threads that can take this context's tasks. No result may depend on the number.
    pub fn threads(&self) -> usize {
        if self.threaded { num_threads() } else { 1 }
    }

    /// A context for the same job whose stages are left out of the progress report.
    pub fn silent(&self) -> Self {
        Self { silent: true, ..self.clone() }
    }

    /// A context for the same job that reports no progress and stays on the current thread.
    pub fn serial(&self) -> Self {
        Self { threaded: false, ..self.silent() }
    }

    /// Starts a stage of `total` steps in the progress report.
    pub fn begin(&self, label: &'static str, total: usize) {
        if let Some(shared) = self.shared().filter(|_| !self.silent) {
            let mut stages = shared.stages.lock().expect("never poisoned");
            let ended =
                Progress { done: shared.done.swap(0, Relaxed), ..stages.pop().unwrap_or_default() };
            stages.extend([ended, Progress { stage: ended.stage + 1, label, done: 0, total }]);
        }
    }

    /// Reports `steps` more as done, and fails if the caller has asked to stop.
    pub fn advance(&self, steps: usize) -> Result<()> {
        if let Some(shared) = self.shared().filter(|_| !self.silent) {
            shared.done.fetch_add(steps, Relaxed);
        }
        self.check()
    }

    /// Has `callback` run on the thread that started the job.
    pub fn ask_caller<R: Send + 'static>(
        &self,
        callback: impl FnOnce() -> R + Send + 'static,
    ) -> Pending<R> {
        let (reply, answer) = mpsc::channel::<Box<dyn Any + Send>>();
        let callback: CallerTask = Box::new(move || drop(reply.send(Box::new(callback()))));
        match &self.caller {
            // A callback that is not taken is dropped, and its answer fails.
            Some(caller) => drop(caller.1.send(callback)),
            None => callback(),
        }
        Pending(answer, PhantomData)
    }

    /// Runs two tasks, on two threads if one is idle.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn join<A: Send, B: Send>(
        &self,
        a: impl FnOnce() -> Result<A> + Send,
        b: impl FnOnce() -> Result<B> + Send,
    ) -> Result<(A, B)> {
        if !self.threaded {
            return Ok((a()?, b()?));
        }
        let (mut a, mut b, mut first, mut second) = (Some(a), Some(b), None, None);
        self.fork(&mut || first = a.take().map(|a| a()), &mut || second = b.take().map(|b| b()));
        Ok((first.expect("the task has run")?, second.expect("the task has run")?))
    }

    /// Runs `task` on each item. Of several errors, the earliest item's is returned.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn each<I: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        task: impl Fn(I) -> Result<()> + Sync,
    ) -> Result<()> {
        // Behind `dyn`, a task is compiled once and not in both of its calls.
        let (mut items, task): (_, &(dyn Fn(I) -> Result<()> + Sync)) =
            (items.into_iter(), std::hint::black_box(&task));
        if !self.threaded {
            return items.try_for_each(|item| self.check().and_then(|()| task(item)));
        }
        let items: Vec<_> = items.map(|item| Mutex::new(Some(item))).collect();
        let take = |i: usize| items[i].lock().ok().and_then(|mut item| item.take());
        self.each_index(items.len(), &|i| task(take(i).expect("each item is taken once")))
    }

    #[cfg_attr(feature = "meter", track_caller)]
    fn each_index(&self, count: usize, task: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
        match self.idle_helpers() {
            _ if count == 0 => Ok(()),
            Some(pool) if count > 1 => helpers::share(pool, count, task),
            _ => self.tree(0..count, task, &|(), ()| Ok(())),
        }
    }

    /// Maps each part of `split` and merges the results in a fixed binary tree. Only the results
    /// on the paths being worked on are alive at once.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn reduce<R: Send>(
        &self,
        split: Split,
        part: impl Fn(Range<usize>) -> Result<R> + Sync,
        merge: impl Fn(R, R) -> Result<R> + Sync,
    ) -> Result<R> {
        self.tree(0..split.count(), &|i| part(split.part(i)), &merge)
    }

    #[cfg_attr(feature = "meter", track_caller)]
    fn tree<R: Send>(
        &self,
        tasks: Range<usize>,
        task: &(dyn Fn(usize) -> Result<R> + Sync),
        merge: &(dyn Fn(R, R) -> Result<R> + Sync),
    ) -> Result<R> {
        self.check()?;
        if tasks.len() == 1 {
            return task(tasks.start);
        }
        let middle = tasks.start + tasks.len() / 2;
        let (a, b) = self.join(
            || self.tree(tasks.start..middle, task, merge),
            || self.tree(middle..tasks.end, task, merge),
        )?;
        merge(a, b)
    }

    /// Every fork but a brief job's shared loop goes through here. It is not generic, so
    /// rayon's machinery is compiled once.
    #[cfg_attr(feature = "meter", track_caller)]
    fn fork(&self, a: &mut (dyn FnMut() + Send), b: &mut (dyn FnMut() + Send)) {
        #[cfg(feature = "meter")]
        if meter::is_on() {
            return meter::fork(a, b);
        }
        match self.idle_helpers() {
            Some(pool) => pool.join(a, b),
            None if helpers::is_sharing() => (a(), b()),
            None => rayon::join(a, b),
        };
    }
}

/// `0..len` cut into parts of one size, by the shape of the work alone.
#[derive(Clone, Copy)]
pub struct Split {
    len: usize,
    pub size: usize,
}

impl Split {
    /// Parts worth a task each, when an item costs `work` multiply-adds: at least `least` items
    /// long, and near a power of two in number so that they divide evenly among threads.
    pub fn new(len: usize, work: usize, least: usize) -> Self {
        let least = least.max((SMALL_TASK / work.max(1) as f64).ceil() as usize);
        let count = 1 << (len / least).clamp(1, MOST_TASKS).ilog2();
        Self { len, size: len.div_ceil(count).max(1) }
    }

    /// Parts of exactly `size` items, but for the last.
    pub fn sized(len: usize, size: usize) -> Self {
        Self { len, size }
    }

    /// Rounds the part size up to a multiple of `step`.
    pub fn aligned(self, step: usize) -> Self {
        Self { size: self.size.next_multiple_of(step), ..self }
    }

    pub fn count(self) -> usize {
        self.len.div_ceil(self.size).max(1)
    }

    fn part(self, index: usize) -> Range<usize> {
        index * self.size..((index + 1) * self.size).min(self.len)
    }

    pub fn parts(self) -> impl Iterator<Item = Range<usize>> {
        steps(0..self.len, self.size)
    }
}

/// `range` in consecutive pieces of at most `size`.
#[inline]
pub fn steps(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    range.clone().step_by(size).map(move |start| start..(start + size).min(range.end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watcher_stops_an_endless_job() {
        let endless = |cx: &Ctx| -> Result<()> {
            loop {
                cx.check()?;
            }
        };
        assert_eq!(run_watched(f64::INFINITY, |_| false, endless), Err(Error::Interrupted));
    }

    #[test]
    fn callbacks_run_on_the_calling_thread() {
        let seen = run(f64::INFINITY, |cx| cx.ask_caller(|| std::thread::current().id()).wait());
        assert_eq!(seen, Ok(std::thread::current().id()));
    }

    #[test]
    fn parts_cover_the_range_and_feed_64_threads() {
        let split = Split::new(500_001, 64 * 32, 384).aligned(8);
        assert!(split.count() >= 128);
        assert!(split.parts().flatten().eq(0..500_001));
    }

    #[test]
    fn results_merge_in_one_tree_with_or_without_threads() {
        let job = |cx: &Ctx| {
            cx.reduce(
                Split::sized(9, 2),
                |part| Ok(format!("{part:?}")),
                |a, b| Ok(format!("({a} {b})")),
            )
        };
        for found in [job(&Ctx::default()), run(f64::INFINITY, job)] {
            assert_eq!(found.unwrap(), "((0..2 2..4) (4..6 (6..8 8..9)))");
        }
    }

    #[test]
    fn the_earliest_error_is_returned() {
        let task =
            |column| if column % 7 == 3 { Err(Error::EmptyColumn { column }) } else { Ok(()) };
        assert_eq!(
            run(f64::INFINITY, |cx| cx.each(0..50, task)),
            Err(Error::EmptyColumn { column: 3 })
        );
    }

    #[test]
    fn silent_stages_are_not_reported() {
        let job = |cx: &Ctx| {
            cx.begin("first", 1);
            cx.silent().begin("hidden", 1);
            cx.begin("second", 1);
            Ok(())
        };
        assert_eq!(with_stages(job).1, ["first", "second"]);
    }
}
