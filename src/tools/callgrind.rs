//! Requests to Callgrind, the call-graph profiler. From `callgrind.h`.
//!
//! Each does nothing outside Callgrind, and works on every Valgrind from 3.19 on.

use core::fmt::Display;

use crate::request::{announce, announce_text};
use crate::sys::codes;
use crate::tools::guard::{AnyThread, ThisThread, guard};

/// Writes the counts so far to a new profile file, and resets them to zero.
///
/// ```
/// # use grindmark::callgrind;
/// callgrind::dump_stats(); // the counts of starting up
/// ```
#[doc(alias = "CALLGRIND_DUMP_STATS")]
#[inline(always)]
pub fn dump_stats() {
    announce(codes::DUMP_STATS, []);
}

/// Like [`dump_stats`], and writes `label` in the file.
///
/// ```
/// # use grindmark::callgrind;
/// callgrind::dump_stats_at(format_args!("collection {}", 3));
/// ```
#[doc(alias = "CALLGRIND_DUMP_STATS_AT")]
#[inline(always)]
pub fn dump_stats_at(label: impl Display) {
    announce_text(codes::DUMP_STATS_AT, label);
}

/// Zeroes the counts.
///
/// ```
/// # use grindmark::callgrind;
/// callgrind::zero_stats(); // warming up is over
/// ```
#[doc(alias = "CALLGRIND_ZERO_STATS")]
#[inline(always)]
pub fn zero_stats() {
    announce(codes::ZERO_STATS, []);
}

/// Turns this thread's counting on if it is off, or off if it is on, until the guard is dropped.
/// With `--collect-atstart=no`, only the guard's scope is counted.
///
/// ```
/// # use grindmark::callgrind;
/// let _counted = callgrind::toggle_collect();
/// let _sum: u32 = (1..100).sum();
/// ```
#[doc(alias = "CALLGRIND_TOGGLE_COLLECT")]
#[inline(always)]
pub fn toggle_collect() -> Toggled {
    announce(codes::TOGGLE_COLLECT, []);
    Toggled::new(())
}

guard! {
    /// The guard from [`toggle_collect`]. It can't be sent to another thread.
    Toggled((), ThisThread), |()| announce(codes::TOGGLE_COLLECT, [])
}

/// Instruments the whole process until the guard is dropped. With `--instr-atstart=no`, the rest
/// of the program runs much faster.
///
/// ```
/// # use grindmark::callgrind;
/// let _instrumented = callgrind::instrument();
/// let _sum: u32 = (1..100).sum();
/// ```
#[doc(alias = "CALLGRIND_START_INSTRUMENTATION")]
#[inline(always)]
pub fn instrument() -> Instrumented {
    announce(codes::START_INSTRUMENTATION, []);
    Instrumented::new(())
}

/// Stops instrumenting, as dropping the guard from [`instrument`] does.
///
/// ```
/// # use grindmark::callgrind;
/// callgrind::stop_instrumenting(); // the rest of the run is of no interest
/// ```
#[doc(alias = "CALLGRIND_STOP_INSTRUMENTATION")]
#[inline(always)]
pub fn stop_instrumenting() {
    announce(codes::STOP_INSTRUMENTATION, []);
}

guard! {
    /// The guard from [`instrument`].
    Instrumented((), AnyThread), |()| stop_instrumenting()
}
