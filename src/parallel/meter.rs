//! Measures work and span, and from them the greatest speed-up that a call's forks allow.
//!
//! While the meter is on, a job stays on its caller's thread and each fork runs its two sides in
//! turn. A region's work is the sum of their times. On `cores` cores it takes at least as long as
//! its longer side, and at least its work over `cores`. The time between regions is serial. Memory
//! bandwidth is left out, so the speed-up is an upper bound.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::panic::Location;

/// The seconds charged to every fork.
const FORK: f64 = 1e-6;
/// The further seconds charged to an outermost region, for waking the other threads.
const WAKING: f64 = 5e-6;

/// The seconds that some code takes on one core, and at least on many.
#[derive(Clone, Copy, Default)]
struct Cost {
    work: f64,
    time: f64,
}

/// The totals of the outermost regions that one line of the source opens.
#[derive(Default)]
struct Site {
    count: usize,
    cost: Cost,
    /// The serial seconds between the previous region and each of these.
    serial_before: f64,
}

#[derive(Default)]
struct Meter {
    /// The cost of the side of a fork that is running. At the end, the cost of the whole call.
    cost: Cost,
    sites: BTreeMap<&'static Location<'static>, Site>,
    cores: f64,
    depth: usize,
    last_reading: f64,
    reading_seconds: f64,
}

thread_local! {
    static METER: RefCell<Option<Meter>> = const { RefCell::new(None) };
    static READING: RefCell<CString> = RefCell::default();
}

/// This thread's processor time, which other programs on the machine hardly disturb.
#[cfg(target_os = "linux")]
fn clock() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 + 1e-9 * now.tv_nsec as f64
}

#[cfg(not(target_os = "linux"))]
fn clock() -> f64 {
    use std::{sync::LazyLock, time::Instant};
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}

impl Meter {
    /// Adds the seconds since the last reading of the clock to the running side, and returns them.
    fn tick(&mut self) -> f64 {
        let now = clock();
        let seconds = (now - self.last_reading - self.reading_seconds).max(0.0);
        self.cost = Cost { work: self.cost.work + seconds, time: self.cost.time + seconds };
        self.last_reading = now;
        seconds
    }

    /// Ends the running side of a fork, and returns its cost.
    fn end_side(&mut self) -> Cost {
        self.tick();
        std::mem::take(&mut self.cost)
    }
}

/// The cost on `cores` cores of a region with these two sides.
fn region([a, b]: [Cost; 2], cores: f64, outermost: bool) -> Cost {
    let (work, charge) = (a.work + b.work, FORK + if outermost { WAKING } else { 0.0 });
    Cost { work, time: a.time.max(b.time).max(work / cores) + charge }
}

fn with_meter<R>(use_it: impl FnOnce(&mut Meter) -> R) -> R {
    METER.with_borrow_mut(|meter| use_it(meter.as_mut().expect("the meter is on")))
}

pub fn is_on() -> bool {
    METER.with_borrow(Option::is_some)
}

/// Switches the meter on for this thread. `benches/cores.py` calls it through ctypes, so that the
/// Python module has the same names with and without the feature.
#[unsafe(no_mangle)]
extern "C" fn pcakit_start_meter(cores: usize) {
    let reading_seconds = (0..100).map(|_| -clock() + clock()).fold(f64::INFINITY, f64::min);
    let (cores, last_reading) = (cores as f64, clock());
    METER.set(Some(Meter { cores, last_reading, reading_seconds, ..Meter::default() }));
}

/// Switches the meter off, and returns `[work, time, sites]` as JSON, valid until the next call.
#[unsafe(no_mangle)]
extern "C" fn pcakit_stop_meter() -> *const c_char {
    let mut meter = METER.take().unwrap_or_default();
    let Cost { work, time } = meter.end_side();
    let sites = meter.sites.iter().map(|(at, Site { count, cost, serial_before })| {
        let line = format!("{}:{}", at.file(), at.line());
        format!("[{line:?}, {count}, {}, {}, {serial_before}]", cost.work, cost.time)
    });
    let json = format!("[{work}, {time}, [{}]]", sites.collect::<Vec<_>>().join(", "));
    READING.set(CString::new(json).unwrap_or_default());
    READING.with_borrow(|reading| reading.as_ptr())
}

/// Runs and times the two sides of a fork in turn.
#[track_caller]
pub fn fork(a: &mut dyn FnMut(), b: &mut dyn FnMut()) {
    let caller = Location::caller();
    let (serial, before) = with_meter(|meter| {
        meter.depth += 1;
        (meter.tick(), std::mem::take(&mut meter.cost))
    });
    a();
    let first = with_meter(Meter::end_side);
    b();
    with_meter(|meter| {
        meter.depth -= 1;
        let cost = region([first, meter.end_side()], meter.cores, meter.depth == 0);
        meter.cost = Cost { work: before.work + cost.work, time: before.time + cost.time };
        if meter.depth == 0 {
            let site = meter.sites.entry(caller).or_default();
            site.cost = Cost { work: site.cost.work + cost.work, time: site.cost.time + cost.time };
            site.count += 1;
            site.serial_before += serial;
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_takes_its_longer_side_or_its_work_over_the_cores() {
        let sides = [Cost { work: 8.0, time: 1.0 }, Cost { work: 4.0, time: 2.0 }];
        assert_eq!(region(sides, 16.0, false).time, 2.0 + FORK);
        assert_eq!(region(sides, 4.0, true).time, 3.0 + (FORK + WAKING));
    }

    #[test]
    fn only_outermost_regions_are_listed() {
        pcakit_start_meter(16);
        crate::parallel::run(f64::INFINITY, |cx| cx.each(0..8, |_| Ok(()))).unwrap();
        let sites = METER.take().unwrap().sites;
        let found: Vec<_> = sites.iter().map(|(at, site)| (at.file(), site.count)).collect();
        assert_eq!(found, [(file!(), 1)]);
    }
}
