//! Requests to Cachegrind, the instruction counter. From `cachegrind.h`.
//!
//! Each needs Valgrind 3.22, and returns [`Error::NotRunning`] outside Cachegrind.

use crate::request::{ask, require};
use crate::sys::codes;
use crate::tools::guard::{AnyThread, guard};
use crate::{Error, Tool};

#[inline(always)]
fn send(code: usize) -> Result<(), Error> {
    require(Tool::Cachegrind, 22)?;
    ask(Tool::Cachegrind, code, []).map(drop)
}

/// Counts instructions until the guard is dropped. With `--instr-at-start=no`, nothing else is counted.
///
/// ```
/// # use grindmark::cachegrind;
/// let counting = cachegrind::instrument();
/// let _sum: u32 = (1..100).sum();
/// drop(counting);
/// ```
#[doc(alias = "CACHEGRIND_START_INSTRUMENTATION")]
#[inline(always)]
pub fn instrument() -> Result<Instrumented, Error> {
    send(codes::CG_START_INSTRUMENTATION).map(Instrumented::new)
}

/// Stops counting, as dropping the guard from [`instrument`] does.
///
/// ```
/// # use grindmark::cachegrind;
/// let was_counting = cachegrind::stop_instrumenting().is_ok();
/// ```
#[doc(alias = "CACHEGRIND_STOP_INSTRUMENTATION")]
#[inline(always)]
pub fn stop_instrumenting() -> Result<(), Error> {
    send(codes::CG_STOP_INSTRUMENTATION)
}

guard! {
    /// The guard from [`instrument`].
    Instrumented((), AnyThread), |()| stop_instrumenting().ok()
}
