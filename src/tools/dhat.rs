//! Requests to DHAT, the heap profiler. From `dhat.h`.

use crate::request::{ask, require, tell};
use crate::sys::codes;
use crate::{Error, Tool};

/// Under `--mode=ad-hoc`, records an event of the given weight at the current stack trace. Does nothing outside
/// DHAT, and works on every Valgrind from 3.19 on.
///
/// ```
/// # use grindmark::dhat;
/// let line = String::from("one line");
/// dhat::ad_hoc_event(line.len());
/// ```
#[doc(alias = "DHAT_AD_HOC_EVENT")]
#[inline(always)]
pub fn ad_hoc_event(weight: usize) {
    tell(Tool::Dhat, codes::DHAT_AD_HOC_EVENT, [weight]);
}

/// Counts the accesses to each byte of the heap block at `at`. By default, DHAT does so only for blocks of up
/// to 1,024 bytes. Needs Valgrind 3.21, and returns [`Error::NotRunning`] outside DHAT.
///
/// ```
/// # use grindmark::dhat;
/// let table = vec![0u8; 4096];
/// let _ = dhat::histogram_memory(table.as_ptr());
/// ```
#[doc(alias = "DHAT_HISTOGRAM_MEMORY")]
#[inline(always)]
pub fn histogram_memory(at: *const u8) -> Result<(), Error> {
    require(Tool::Dhat, 21)?;
    ask(Tool::Dhat, codes::DHAT_HISTOGRAM_MEMORY, [at as usize]).map(drop)
}
