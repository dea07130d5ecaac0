//! Remembers the answer to a question that is slow to ask.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::sys;

const NOT_ASKED: u32 = u32::MAX;
const UNKNOWN: u32 = u32::MAX - 1;

/// A lazily computed number. Threads that race on the first call may each compute it.
pub(crate) struct Once(AtomicU32);

impl Once {
    pub(crate) const fn new() -> Self {
        Self(AtomicU32::new(NOT_ASKED))
    }

    /// Returns the cached answer. Only the first call runs `find`. A result of `None` is cached too.
    pub(crate) fn get(&self, find: impl FnOnce() -> Option<u32>) -> Option<u32> {
        if self.0.load(Relaxed) == NOT_ASKED {
            sys::settle(&self.0, NOT_ASKED, find().unwrap_or(UNKNOWN));
        }
        Some(self.0.load(Relaxed)).filter(|&value| value != UNKNOWN)
    }
}
