//! Requests to Memcheck, the memory checker. From `memcheck.h`.
//!
//! Outside Memcheck a command does nothing, and a query returns
//! [`Error::NotRunning`](crate::Error::NotRunning). Each works on every Valgrind from 3.19 on,
//! unless it names a version.

mod block;
mod checks;
mod leaks;
mod marks;

pub use block::Block;
pub use checks::{Check, check_addressable, check_defined, get_validity, set_validity};
pub use leaks::{Amount, LeakReport, Leaks, last_leaks, search_leaks};
pub use marks::{
    RangeIgnored, defined_copy, filled_unseen, ignore_range, make_defined,
    make_defined_if_addressable, make_no_access, make_undefined,
};

/// Whether the program runs under Memcheck, and not natively or under another tool.
///
/// ```
/// # use grindmark::memcheck;
/// let rounds = if memcheck::is_running() { 100 } else { 100_000 };
/// ```
#[inline(always)]
#[must_use]
pub fn is_running() -> bool {
    crate::request::reaches(crate::Tool::Memcheck)
}
