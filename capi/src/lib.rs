//! The C library. `include/grindmark.h` is its header and its documentation, and
//! `scripts/install-c` builds it.
//!
//! Each inline function `grindmark_m` in the header calls `grindmark_call_m` here, but only under Memcheck.
//! Addresses in the allocator's memory are treated as plain numbers. Each handle, and each pointer that we
//! dereference, is checked first. A bad argument becomes a Memcheck error.

#![no_std]

mod arguments;
mod calls;
mod handles;
mod names;
mod pairs;
mod quarantine;
mod questions;

/// Aborts on a panic, as C frames can't be unwound. The library is written not to panic.
#[cfg(all(feature = "standalone", panic = "abort"))]
#[panic_handler]
fn abort(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: `abort` has no precondition.
    unsafe { libc::abort() }
}
