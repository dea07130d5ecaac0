//! The C library. `include/grindmark.h` is its header and its documentation, and
//! `scripts/install-c` builds it.
//!
//! The header's inline function `grindmark_m` calls `grindmark_call_m` here, only under Memcheck.
//! Addresses arrive as numbers. Each handle and each pointer that is followed is checked first, and a
//! bad one becomes a Memcheck error.

#![no_std]

mod arguments;
mod calls;
mod handles;
mod names;
mod pairs;
mod quarantine;
mod questions;

/// The library is written not to panic, and C can't be unwound.
#[cfg(all(feature = "standalone", panic = "abort"))]
#[panic_handler]
fn abort(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: it has no precondition.
    unsafe { libc::abort() }
}
