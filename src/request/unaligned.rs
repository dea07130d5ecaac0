//! Keeps chunks that are not word-aligned from aborting Memcheck.
//!
//! When a leak search finds a pointer into the middle of a chunk, Memcheck tries heuristics for C++ layouts,
//! which assert that the chunk is aligned. So we turn the heuristics off before the first unaligned chunk.

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::Tool::Memcheck;
use crate::request::{ask_unchecked, reaches};
use crate::sys::codes;

static ARE_OFF: AtomicBool = AtomicBool::new(false);

/// The option that the caller must pass to Memcheck before it makes a chunk at `at`, if any.
#[inline(always)]
pub(crate) fn option_needed_for(at: usize) -> Option<&'static CStr> {
    if at & 7 == 0 || ARE_OFF.load(Relaxed) {
        return None;
    }
    ARE_OFF.store(true, Relaxed);
    Some(c"--leak-check-heuristics=none")
}

#[inline(always)]
pub(crate) fn allow_chunk_at(at: usize) {
    if let Some(option) = if reaches(Memcheck) { option_needed_for(at) } else { None } {
        // SAFETY: the request reads a C string.
        let _ = unsafe { ask_unchecked(Memcheck, codes::CLO_CHANGE, [option.as_ptr() as usize]) };
    }
}
