//! Text for Valgrind's log.

use core::fmt::Display;

use crate::Tool::Valgrind;
use crate::request::reaches;
use crate::support::text::{Escaped, Use, with_c_string};
use crate::sys::{self, codes};

/// Writes a line in Valgrind's log. Control characters other than newline and tab are escaped.
///
/// ```
/// # let cycle = 3;
/// grindmark::valgrind::print(format_args!("collection {cycle} begins"));
/// ```
#[doc(alias = "VALGRIND_PRINTF")]
#[inline(always)]
pub fn print(message: impl Display) {
    send(codes::PRINTF_VALIST_BY_REF, message);
}

/// Like [`print()`], and also writes the current stack trace.
///
/// ```
/// # use grindmark::valgrind;
/// valgrind::print_backtrace("the heap grows here");
/// ```
#[doc(alias = "VALGRIND_PRINTF_BACKTRACE")]
#[inline(always)]
pub fn print_backtrace(message: impl Display) {
    send(codes::PRINTF_BACKTRACE_VALIST_BY_REF, message);
}

#[inline(always)]
fn send(code: usize, message: impl Display) {
    if reaches(Valgrind) {
        let line = Escaped(message, Use::Message);
        with_c_string(format_args!("{line}\n"), |line| sys::print(code, line));
    }
}
