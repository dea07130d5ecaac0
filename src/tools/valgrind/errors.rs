//! Counting errors, and turning them off.

use crate::Error;
use crate::Tool::Valgrind;
use crate::request::{ask, tell};
use crate::sys::codes;
use crate::tools::guard::{ThisThread, guard};

/// How many errors the tool has found so far, in all threads. Suppressed ones don't count.
///
/// ```
/// # use grindmark::valgrind;
/// if valgrind::error_count().is_ok_and(|count| count > 0) {
///     eprintln!("the heap may be corrupt from here on");
/// }
/// ```
#[doc(alias = "VALGRIND_COUNT_ERRORS")]
#[inline]
pub fn error_count() -> Result<usize, Error> {
    ask(Valgrind, codes::COUNT_ERRORS, [])
}

/// Ignores this thread's errors until the guard is dropped. Guards nest.
///
/// ```
/// # use grindmark::valgrind;
/// let _quiet = valgrind::disable_errors(); // while a crash handler dumps the heap
/// ```
#[doc(alias = "VALGRIND_DISABLE_ERROR_REPORTING")]
#[inline(always)]
pub fn disable_errors() -> ErrorsDisabled {
    tell(Valgrind, codes::CHANGE_ERR_DISABLEMENT, [1]);
    ErrorsDisabled::new(())
}

guard! {
    /// The guard from [`disable_errors`]. It can't be sent to another thread.
    #[doc(alias = "VALGRIND_ENABLE_ERROR_REPORTING")]
    ErrorsDisabled((), ThisThread), |()| tell(Valgrind, codes::CHANGE_ERR_DISABLEMENT, [-1isize as usize])
}
