//! Text for Valgrind's log, and commands for its monitor.

use core::ffi::CStr;
use core::fmt::Display;

use crate::Error;
use crate::Tool::Valgrind;
use crate::request::{ask_unchecked, reaches};
use crate::sys::{self, codes};
use crate::text::{Escaped, Use, with_c_string};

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

/// [`print()`], followed by the current stack.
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

/// Runs a command of Valgrind's gdb monitor, such as `c"who_points_at 0x4a5b040"`. Its output
/// goes to the log. Returns whether the command was recognised.
///
/// # Safety
///
/// Some commands end the program or read any address, so the caller answers for the command.
#[doc(alias = "VALGRIND_MONITOR_COMMAND")]
#[inline]
pub unsafe fn monitor_command(command: &CStr) -> Result<bool, Error> {
    let arguments = [command.as_ptr() as usize];
    // SAFETY: the argument is a C string, and the caller answers for what it says.
    unsafe { ask_unchecked(Valgrind, codes::GDB_MONITOR_COMMAND, arguments) }.map(|it| it == 0)
}
