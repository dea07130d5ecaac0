//! The seam between the tracker and the checker that it runs under.
//!
//! A back end does three things:
//!
//! - It implements the ledger's [`Observer`](super::ledger::Observer) trait, and so hears of each change.
//! - It makes each step on the ledger exclusive, in whatever way is safe under its checker.
//! - It answers a few questions about the program's memory, such as whether a byte is defined.
//!
//! There are two: `memcheck` and `asan`. The rest of the library uses only what this file exports, and the macros.

#[macro_use]
mod macros;

pub(super) mod calls;

mod arguments;
mod asan;
mod memcheck;
mod pairs;
mod sharing;

use core::fmt::Display;
use core::sync::atomic::{AtomicBool, AtomicU32};

use super::ledger::{DanglingPointer, DeadWords, Extent, Memory};
use crate::support::context::{InStep, Locked};
use crate::sys::under_asan;
pub use arguments::Names;
pub(super) use asan::query as query_under_asan;
pub(super) use memcheck::driver::query as query_under_memcheck;
#[cfg(feature = "global-alloc")]
pub(crate) use memcheck::{lock::with as with_lock, process::note_block};

/// Whether the program runs under a checker that has a back end. Outside one, this costs one load and
/// one branch.
pub(crate) use crate::sys::under_memory_checker as is_active;

/// Defines functions that call the active back end's function of the same meaning.
macro_rules! of_active_back_end {
    ($($(#[$doc:meta])* $visibility:vis fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = $memcheck:path, $asan:path;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name($($argument: $type),*) $(-> $result)? {
            if under_asan() { $asan($($argument),*) } else { $memcheck($($argument),*) }
        }
    )*};
}

of_active_back_end! {
    /// Examines `extent` before it becomes a region of `owner`. `fresh` is the part that is not yet in the region.
    /// Returns `None` if the memory can't be tracked.
    pub(super) fn admit(owner: &AtomicU32, extent: Extent, fresh: Extent) -> Option<Memory> = memcheck::process::admit, asan::memory::admit;
    pub(super) fn is_addressable(at: usize) -> bool = memcheck::probe::is_addressable, asan::memory::is_addressable;
    /// Reports `pointer`, or returns `false` if it has been reported before.
    pub(super) fn report_dangling(pointer: &DanglingPointer) -> bool = memcheck::dangling::report, asan::reports::dangling;
    /// Says that a raw system call announced by [`begin_remap`] has returned.
    pub fn end_remap(start: *const u8, len: usize) = memcheck::process::end_remap, asan::memory::end_remap;
    /// Writes a line in the checker's log.
    pub fn log(text: impl Display) = crate::tools::valgrind::print, asan::reports::log;
}

/// Says that a raw system call is about to change the mapping or the protection of these bytes.
pub fn begin_remap(start: *const u8, len: usize) {
    if !under_asan() {
        memcheck::process::begin_remap(start, len);
    }
}

/// Whether a field of at most 8 bytes has been written. AddressSanitizer does not know, so there it is taken to be.
pub(super) fn is_defined(at: usize, width: usize) -> bool {
    under_asan() || memcheck::probe::is_defined(at, width)
}

/// Says that the program uses `verify`.
pub(super) fn expect_verify() {
    if under_asan() {
        asan::query(|ledger, _| ledger.observer.overwrites_pointers = true);
    }
}

pub(crate) fn report_bad_argument_to_asan(value: usize) {
    // SAFETY: the frame is null.
    unsafe { asan::reports::report(core::ptr::null(), value, "bad argument") }
}

/// Gets `summary` enough memory for all the regions.
pub(super) fn supply_dead_words(summary: &mut DeadWords) {
    match under_asan() {
        true => asan::locked(|ledger, proof| summary.supply(proof, ledger.pages_in_use())),
        false => {
            memcheck::driver::locked(|ledger, proof| summary.supply(proof, ledger.pages_in_use()))
        }
    };
}

/// A value that all threads share. Only for use under a checker. Each method returns `None` if tracking has stopped.
pub(crate) struct Shared<T>(memcheck::lock::Shared<T>);

impl<T> Shared<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(memcheck::lock::Shared::new(value))
    }

    /// Runs `work` as one indivisible step. `work` should return its results, and not write them out.
    pub(crate) fn in_step<R>(&self, mut work: impl FnMut(&mut T, InStep<'_>) -> R) -> Option<R> {
        match under_asan() {
            // SAFETY: under ASan, every use of the value holds this lock.
            true => asan::lock::with(|proof, _| work(unsafe { &mut *self.0.as_ptr() }, proof)),
            false => self.0.in_step(work),
        }
    }

    /// Runs `work`, which may make system calls and must not panic, under the back end's lock.
    pub(crate) fn locked<R>(&self, work: impl FnOnce(&mut T, Locked<'_>) -> R) -> Option<R> {
        match under_asan() {
            // SAFETY: as in `in_step`.
            true => asan::lock::with(|_, proof| work(unsafe { &mut *self.0.as_ptr() }, proof)),
            false => self.0.locked(work),
        }
    }
}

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
