//! Requests to Valgrind's core, which work under every tool. From `valgrind.h`.
//!
//! Outside Valgrind a command does nothing, and a query returns [`Error::NotRunning`].

mod code;
mod errors;
mod heap;
mod messages;
mod pool;

pub use code::{Stack, discard_translations};
pub use errors::{ErrorsDisabled, disable_errors, error_count};
pub use heap::{Contents, freelike_block, malloclike_block, resize_block};
pub use messages::{monitor_command, print, print_backtrace};
pub use pool::{Pool, PoolKind};

use crate::Tool::Valgrind;
use crate::sys::codes;
use crate::{Error, request};

/// Whether the program runs under Valgrind, with any tool. Valgrind is asked only once.
#[doc(alias = "RUNNING_ON_VALGRIND")]
#[inline(always)]
#[must_use]
pub fn is_running() -> bool {
    request::reaches(Valgrind)
}

/// How many Valgrinds deep the program runs: 1, unless Valgrind is running under itself.
#[doc(alias = "RUNNING_ON_VALGRIND")]
#[inline]
pub fn depth() -> Result<usize, Error> {
    request::ask(Valgrind, codes::RUNNING_ON_VALGRIND, [])
}
