//! The thread pool: ours alone, rebuilt after `fork()`, and never shared between two callers.
//!
//! No lock is held here, because a lock held at the moment of a fork stays held in the child.

use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::SeqCst};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::memory::Reserve;

/// Requests for more threads than this get this many.
const MOST_THREADS: usize = 1024;

/// The processors for our threads, where they must not inherit those of their creator.
static PROCESSORS: OnceLock<Vec<usize>> = OnceLock::new();
/// The thread limit; 0 until first read.
static LIMIT: AtomicUsize = AtomicUsize::new(0);
/// A pool that nobody is using, or null.
static IDLE: AtomicPtr<Pool> = AtomicPtr::new(null_mut());
/// The process id (high half) and how many of its callers hold a pool (low half).
static CALLERS: AtomicU64 = AtomicU64::new(0);
/// A brief job counts as this many callers, so that the remainder counts the other jobs.
const BRIEF: usize = 1 << 16;

/// The number of threads a computation may use: `OMP_NUM_THREADS` if set, else the processor count.
pub fn num_threads() -> usize {
    if LIMIT.load(SeqCst) == 0 {
        let asked = std::env::var("OMP_NUM_THREADS").ok().and_then(|list| {
            list.split(',').next()?.trim().parse().ok().filter(|&count: &usize| count > 0)
        });
        set_num_threads(asked.unwrap_or_else(processor_count));
    }
    LIMIT.load(SeqCst)
}

fn processor_count() -> usize {
    let count = || {
        unbind();
        std::thread::available_parallelism().map_or(1, usize::from)
    };
    match PROCESSORS.get() {
        None => count(),
        Some(_) => {
            std::thread::Builder::new().spawn(count).ok().and_then(|t| t.join().ok()).unwrap_or(1)
        }
    }
}

/// Lets our threads run on these processors. An OpenMP runtime can bind the thread that starts them
/// to a single one.
pub fn set_processors(processors: Vec<usize>) {
    PROCESSORS.get_or_init(|| processors);
}

fn unbind() {
    #[cfg(target_os = "linux")]
    if let Some(processors) = PROCESSORS.get() {
        let (bits, last) = (libc::c_ulong::BITS as usize, processors.iter().max());
        let mut mask: Vec<libc::c_ulong> = vec![0; last.map_or(0, |last| last / bits + 1)];
        processors.iter().for_each(|processor| mask[processor / bits] |= 1 << (processor % bits));
        // SAFETY: the call reads the given number of bytes of the mask. If it fails, nothing
        // changes.
        unsafe { libc::sched_setaffinity(0, size_of_val(&mask[..]), mask.as_ptr().cast()) };
    }
}

/// Limits later computations to `count` threads, from 1 to 1024. No result depends on it.
pub fn set_num_threads(count: usize) {
    LIMIT.store(count.clamp(1, MOST_THREADS), SeqCst);
}

struct Pool {
    process: u32,
    threads: ThreadPool,
}

/// Puts `pool` in the idle slot and returns what was there, unless that came through a fork.
fn exchange(pool: Option<Box<Pool>>) -> Option<Box<Pool>> {
    let previous = IDLE.swap(pool.map_or(null_mut(), Box::into_raw), SeqCst);
    // SAFETY: the slot holds only null or `Box::into_raw` pointers, and the swap made this one
    // ours.
    let previous = (!previous.is_null()).then(|| unsafe { Box::from_raw(previous) })?;
    if previous.process == std::process::id() {
        return Some(previous);
    }
    // Its threads do not exist in this process, so it cannot be shut down.
    std::mem::forget(previous);
    None
}

/// Changes this process's count of callers and returns the new count.
fn count_callers(change: i64) -> usize {
    let process = u64::from(std::process::id()) << 32;
    let update = |state: u64| {
        let count = if state >> 32 == process >> 32 { state - process } else { 0 };
        process + count.saturating_add_signed(change)
    };
    let (Ok(previous) | Err(previous)) = CALLERS.fetch_update(SeqCst, SeqCst, |s| Some(update(s)));
    (update(previous) - process) as usize
}

/// One caller's exclusive use of a pool. In a shared pool, work stealing could bury one caller's
/// job under another's, where it would not notice being cancelled.
pub struct Lease {
    pool: Option<Box<Pool>>,
    _reserve: Option<Reserve>,
    /// What the lease added to [`CALLERS`].
    callers: usize,
}

impl Lease {
    /// With `n` callers at once, the latest gets one `n`th of the thread limit. Brief jobs do not count,
    /// since they end at once.
    pub fn take() -> Self {
        Self::of_size((num_threads() / (count_callers(1) % BRIEF).max(1)).max(1), 1)
    }

    /// A lease of the whole pool, if it has several threads and no other caller holds one. A brief job
    /// is too short to repay starting a pool of another size.
    pub fn take_if_alone() -> Option<Self> {
        let size = Some(num_threads()).filter(|&size| size > 1)?;
        let lease = match count_callers(BRIEF as i64) {
            BRIEF => Self::of_size(size, BRIEF),
            _ => Self { pool: None, _reserve: None, callers: BRIEF },
        };
        lease.threads().is_some_and(|pool| pool.current_num_threads() > 1).then_some(lease)
    }

    fn of_size(size: usize, callers: usize) -> Self {
        let room = |size| Some((size, Reserve::for_threads(size).ok()?));
        let Some((size, reserve)) = room(size).or_else(|| room(1)) else {
            return Self { pool: None, _reserve: None, callers };
        };
        let idle = exchange(None).filter(|pool| pool.threads.current_num_threads() == size);
        let pool = idle.or_else(|| {
            // A thread's stack and thread-local data need new address space, for which the allocator's
            // free memory is no use. A second reserve, which is dropped at once, tests for that space.
            let size = [size, 1].into_iter().find(|&size| Reserve::for_threads(size).is_ok())?;
            let builder = ThreadPoolBuilder::new().thread_name(|i| format!("pcakit-{i}"));
            let threads = builder.start_handler(|_| unbind()).num_threads(size).build().ok()?;
            // The C library ends the process if a starting thread finds no memory for its thread-local
            // data, so every thread must have started before a job can use that memory up.
            threads.broadcast(|_| ());
            Some(Box::new(Pool { process: std::process::id(), threads }))
        });
        Self { pool, _reserve: Some(reserve), callers }
    }

    /// `None` when the system would start no thread.
    pub fn threads(&self) -> Option<&ThreadPool> {
        self.pool.as_ref().map(|pool| &pool.threads)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.pool.is_some() {
            exchange(self.pool.take());
        }
        count_callers(-(self.callers as i64));
    }
}
