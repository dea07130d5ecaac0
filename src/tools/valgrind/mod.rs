//! Requests to Valgrind's core, which work under every tool. From `valgrind.h`.
//!
//! Outside Valgrind a command does nothing, and a query returns
//! [`Error::NotRunning`](crate::Error::NotRunning). Each works on every Valgrind from 3.19 on,
//! unless it names a version.

mod about;
mod code;
mod control;
mod errors;
mod heap;
mod messages;
mod pool;

pub use crate::error::Version;
pub use about::{depth, is_running, replaces_malloc, source_location, tool_name, version};
pub use code::{Stack, discard_translations};
pub use control::{
    call_natively0, call_natively1, call_natively2, call_natively3, change_option, inner_threads,
    load_pdb_debuginfo, monitor_command,
};
pub use errors::{ErrorsDisabled, disable_errors, error_count};
pub use heap::{Contents, freelike_block, malloclike_block, resize_block};
pub use messages::{print, print_backtrace};
pub use pool::{Pool, PoolKind};
