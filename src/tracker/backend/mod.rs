//! The seam between the tracker and the checker that it runs under.
//!
//! A back end does three things:
//!
//! - It implements the ledger's [`Observer`](super::ledger::Observer) trait, and so hears of each change.
//! - It makes each step on the ledger exclusive, in whatever way is safe under its checker.
//! - It answers a few questions about the program's memory, such as whether a byte is defined.
//!
//! The rest of the library uses only what this file exports, and the macros `run!`, `perform!`,
//! `announce!`, `begin_move!` and `end_move!`.

#[macro_use]
mod memcheck;

use core::sync::atomic::{AtomicBool, AtomicU32};

pub(super) use memcheck::dangling::report as report_dangling;
pub(super) use memcheck::driver::{locked, query};
pub use memcheck::frequent::Names;
pub(crate) use memcheck::lock::Shared;
#[cfg(feature = "global-alloc")]
pub(crate) use memcheck::lock::with as with_lock;
pub(super) use memcheck::probe::{is_addressable, is_defined};
pub(super) use memcheck::process::admit;
#[cfg(feature = "global-alloc")]
pub(crate) use memcheck::process::note_block;
pub use memcheck::process::{begin_remap, end_remap};
pub(super) use memcheck::{driver::OPERATION, frequent};

/// Writes a line in the checker's log.
pub(super) use crate::tools::valgrind::print as log;

/// Whether the program runs under a checker that has a back end. Outside one, this costs one load and
/// one branch.
pub(crate) use crate::sys::under_memcheck as is_active;

/// The fields of a `Tracker`.
#[derive(Debug)]
pub(crate) struct State {
    /// The tracker's number in the ledger, or 0 until its first call.
    pub(crate) owner: AtomicU32,
    pub(crate) red_zone: u16,
    /// Whether `verify` treats every pointer to the end of a live object as a valid one-past-the-end pointer.
    pub(crate) has_end_pointers: AtomicBool,
}

/// Stands in for [`State::owner`] in the operations that belong to no one tracker.
pub(crate) static NO_OWNER: AtomicU32 = AtomicU32::new(0);
