//! Address space that is held back, so that a plain allocation under a cap fails the call and not
//! the process.
//!
//! Matrices, and vectors with a value per row, are allocated by functions that can fail. Vectors
//! with a value per column, and those of libraries, are not. If the system refuses one, the
//! allocator gives up a reserve and asks again, and the job stops at its next check.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The reserves that were given up, and whose calls have not ended.
static SPENT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Whether this thread is in an allocation that can fail by itself.
    static FALLIBLE: Cell<bool> = const { Cell::new(false) };
}

/// Whether the process is living on a reserve.
pub fn exhausted() -> bool {
    SPENT.load(SeqCst) > 0
}

/// Runs an allocation whose failure is handled, and so must not cost a reserve.
pub fn sparing<R>(allocate: impl FnOnce() -> R) -> R {
    FALLIBLE.set(true);
    let result = allocate();
    FALLIBLE.set(false);
    result
}

#[cfg(all(feature = "python", target_os = "linux"))]
pub use capped::{Reserve, with_room_for};

/// Other systems enforce no such cap, and a Rust program has its own allocator.
#[cfg(not(all(feature = "python", target_os = "linux")))]
pub struct Reserve;

#[cfg(not(all(feature = "python", target_os = "linux")))]
impl Reserve {
    #[cfg(feature = "python")]
    pub fn covering(_columns: usize) -> crate::error::Result<Self> {
        Ok(Self)
    }

    pub fn for_threads(_count: usize) -> crate::error::Result<Self> {
        Ok(Self)
    }
}

#[cfg(not(all(feature = "python", target_os = "linux")))]
pub fn with_room_for(_bytes: impl FnOnce() -> usize, allocate: impl FnOnce()) -> bool {
    allocate();
    true
}

#[cfg(all(feature = "python", target_os = "linux"))]
mod capped {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::cell::{Cell, RefCell};
    use std::ptr::null_mut;
    use std::sync::atomic::{AtomicBool, AtomicPtr};
    use std::sync::{Arc, Weak};

    use super::{FALLIBLE, SPENT, SeqCst};
    use crate::error::{Error, Result};

    /// The most bytes that are allocated between two checks: for each column, and regardless of the
    /// columns.
    const PER_COLUMN: usize = 16 * size_of::<f64>();
    const FIXED: usize = 8 << 20;
    /// The most bytes that each further thread allocates between two checks.
    const PER_THREAD: usize = 5 << 20;
    /// Attempts a millisecond apart, which give another thread time to free its reserve.
    const MOST_RETRIES: usize = 100;
    /// The alignment of the buffer that [`with_room_for`] prepares.
    const PAGE: usize = 4096;
    /// glibc keeps free blocks of up to this size for each thread, but `calloc` does not use them.
    const THREAD_CACHED: usize = 1024;
    /// Marks a slot whose reserve was given up.
    const GIVEN_UP: *mut usize = std::ptr::dangling_mut();

    /// Each is null, [`GIVEN_UP`], or a mapping that starts with its own size.
    static SLOTS: [AtomicPtr<usize>; 64] = [const { AtomicPtr::new(null_mut()) }; 64];

    /// Asking the system about a cap takes a fifth of a call on one row. So one reserve for up to
    /// this many columns stays mapped between calls, and a call that takes it need not ask.
    const SPARE_COLUMNS: usize = 1 << 12;
    const SPARE_BYTES: usize = SPARE_COLUMNS * PER_COLUMN + FIXED;
    /// The spare reserve, or null before it is mapped and while a call holds it.
    static SPARE: AtomicPtr<usize> = AtomicPtr::new(null_mut());
    static SPARE_WAS_MADE: AtomicBool = AtomicBool::new(false);

    thread_local! {
        static CURRENT: RefCell<Weak<Held>> = const { RefCell::new(Weak::new()) };
        /// The block that [`with_room_for`] holds for this thread's next page-aligned request, and its size.
        static PREPARED: Cell<Option<(*mut u8, usize)>> = const { Cell::new(None) };
    }

    /// One call's reserve, which all its arguments share.
    pub struct Reserve(#[expect(dead_code, reason = "it is held for its drop")] Arc<Held>);

    struct Held {
        columns: usize,
        slot: Option<&'static AtomicPtr<usize>>,
    }

    fn is_capped() -> bool {
        [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| {
            let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
            // SAFETY: the call only writes to `limit`.
            unsafe { libc::getrlimit(resource, &mut limit) };
            limit.rlim_cur != libc::RLIM_INFINITY
        })
    }

    /// # Safety
    /// `mapping` must come from [`map`], and be in no slot.
    unsafe fn unmap(mapping: *mut usize) {
        // SAFETY: the caller's guarantee; the mapping starts with its size.
        unsafe { libc::munmap(mapping.cast(), mapping.read()) };
    }

    /// A new mapping, which starts with its size.
    fn map(bytes: usize) -> Result<*mut usize> {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing.
        let mapping = unsafe { libc::mmap(null_mut(), bytes, access, kind, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(Error::Memory { bytes: bytes as u64, advice: super::super::CAP_ADVICE });
        }
        // SAFETY: the mapping is writable, aligned and ours.
        unsafe { mapping.cast::<usize>().write(bytes) };
        Ok(mapping.cast())
    }

    impl Held {
        fn new(columns: usize, besides: usize) -> Result<Self> {
            let bytes = columns.saturating_mul(PER_COLUMN).saturating_add(besides);
            let spare =
                if bytes == SPARE_BYTES { SPARE.swap(null_mut(), SeqCst) } else { null_mut() };
            let mapping = if !spare.is_null() {
                spare
            } else if is_capped() || (bytes == SPARE_BYTES && !SPARE_WAS_MADE.swap(true, SeqCst)) {
                map(bytes)?
            } else {
                return Ok(Self { columns: usize::MAX, slot: None });
            };
            let claim = |slot: &&AtomicPtr<usize>| {
                slot.compare_exchange(null_mut(), mapping, SeqCst, SeqCst).is_ok()
            };
            let slot = SLOTS.iter().find(claim);
            if slot.is_none() {
                // SAFETY: no slot took it. The other calls' reserves serve this one too.
                unsafe { unmap(mapping) };
            }
            Ok(Self { columns, slot })
        }
    }

    impl Drop for Held {
        fn drop(&mut self) {
            match self.slot.map(|slot| slot.swap(null_mut(), SeqCst)) {
                None => {}
                Some(GIVEN_UP) => drop(SPENT.fetch_sub(1, SeqCst)),
                Some(mapping)
                    if self.columns == SPARE_COLUMNS
                        && SPARE.compare_exchange(null_mut(), mapping, SeqCst, SeqCst).is_ok() => {}
                // SAFETY: the swap took the mapping out of its slot.
                Some(mapping) => unsafe { unmap(mapping) },
            }
        }
    }

    impl Reserve {
        /// Holds back enough, under any cap, for work on this many columns.
        pub fn covering(columns: usize) -> Result<Self> {
            if let Some(held) =
                CURRENT.with_borrow(Weak::upgrade).filter(|held| held.columns >= columns)
            {
                return Ok(Self(held));
            }
            let held = Arc::new(Held::new(columns.max(SPARE_COLUMNS), FIXED)?);
            CURRENT.set(Arc::downgrade(&held));
            Ok(Self(held))
        }

        /// Under a cap, holds back what this many threads may ask for at once.
        pub fn for_threads(count: usize) -> Result<Self> {
            Ok(Self(Arc::new(Held::new(0, count * PER_THREAD)?)))
        }
    }

    /// Frees every reserve, after which each job stops at its next check.
    fn give_up_reserves() {
        for slot in &SLOTS {
            let give_up =
                |held: *mut usize| (!held.is_null() && held != GIVEN_UP).then_some(GIVEN_UP);
            if let Ok(mapping) = slot.fetch_update(SeqCst, SeqCst, give_up) {
                SPENT.fetch_add(1, SeqCst);
                // SAFETY: the update took the mapping out of its slot.
                unsafe { unmap(mapping) };
            }
        }
    }

    /// Lets a library `allocate` one page-aligned buffer of up to `bytes`, which is more than a reserve
    /// covers. If a cap leaves no room for the buffer, this returns false instead, and the job stops at
    /// its next check.
    ///
    /// The buffer is allocated here and handed to the library's request. Room that was only tested
    /// for could go to another thread first.
    pub fn with_room_for(bytes: impl FnOnce() -> usize, allocate: impl FnOnce()) -> bool {
        if !is_capped() {
            allocate();
            return true;
        }
        let layout = Layout::from_size_align(bytes().max(1), PAGE).expect("a buffer's size");
        // SAFETY: the size is not zero.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() {
            give_up_reserves();
            return false;
        }
        PREPARED.set(Some((block, layout.size())));
        allocate();
        if PREPARED.take().is_some() {
            // SAFETY: no request took the block, which was allocated with this layout.
            unsafe { System.dealloc(block, layout) };
        }
        true
    }

    /// Takes this thread's prepared block, if the block suits the request.
    #[inline(always)]
    fn prepared(layout: Layout) -> Option<*mut u8> {
        let (block, bytes) = (layout.align() == PAGE).then(|| PREPARED.get())??;
        (layout.size() <= bytes).then(|| PREPARED.set(None)).and(Some(block))
    }

    /// Asks again after giving up the reserves. Another thread may be about to free one.
    #[cold]
    fn retry(allocate: impl Fn() -> *mut u8) -> *mut u8 {
        for _ in (0..MOST_RETRIES).take_while(|_| !FALLIBLE.get()) {
            give_up_reserves();
            let found = allocate();
            if !found.is_null() {
                return found;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        null_mut()
    }

    #[inline(always)]
    fn insist(allocate: impl Fn() -> *mut u8) -> *mut u8 {
        let found = allocate();
        if found.is_null() { retry(allocate) } else { found }
    }

    struct Allocator;

    #[global_allocator]
    static ALLOCATOR: Allocator = Allocator;

    // SAFETY: every block comes from the system's allocator, with the layout that was asked for. A call
    // that failed has changed nothing, so it can be repeated. A prepared block is handed out once. It may
    // be larger than asked, which is sound because `malloc` keeps each block's size itself.
    unsafe impl GlobalAlloc for Allocator {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: the caller's guarantee.
            prepared(layout).unwrap_or_else(|| insist(|| unsafe { System.alloc(layout) }))
        }

        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            if layout.size() > THREAD_CACHED {
                // SAFETY: the caller's guarantee.
                return insist(|| unsafe { System.alloc_zeroed(layout) });
            }
            // SAFETY: the caller's guarantee, and only the new block is written. Unless the pointer is
            // hidden, the compiler joins the two steps into `calloc`.
            unsafe {
                let block = std::hint::black_box(self.alloc(layout));
                if !block.is_null() {
                    block.write_bytes(0, layout.size());
                }
                block
            }
        }

        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            // SAFETY: the caller's guarantee.
            insist(|| unsafe { System.realloc(block, layout, size) })
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            // SAFETY: the caller's guarantee.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
