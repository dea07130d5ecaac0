//! Extra functions for the C library and for the annotated copies of arena crates. They are not part of the
//! public API, so any release may change them.

#[cfg(grindmark_shim)]
mod arenas;

use core::ffi::c_char;

use crate::request::words;
use crate::sys::{self, Builtin, Request, codes};
use crate::{Name, tracker};

/// Returns the address of the interned `name`. Names made at run time have different addresses if they differ
/// in text, parts or allocation site. For a name from [`Name::new`], the address points at a C string.
#[inline(always)]
pub fn address_of(name: Name) -> *const c_char {
    name.to_words().0 as *const c_char
}

pub fn text_of(name: Name) -> &'static str {
    name.text()
}

pub fn has_birthplace(name: Name) -> bool {
    !name.birthplace().is_empty()
}

/// The begin and end halves of [`Tracker::remap`](crate::Tracker::remap).
pub use tracker::backend::{begin_remap, end_remap};

pub use tracker::backend::{Names, log};
pub use tracker::in_c::*;

/// Whether the program runs under a checker that sees tracked objects.
#[inline(always)]
pub fn is_tracking() -> bool {
    tracker::backend::is_active()
}

/// Has the checker report an error. Under Memcheck its top frame is `grindmark_error_bad_argument`.
#[cold]
#[inline(never)]
pub fn report_bad_argument(value: usize) {
    if sys::under_asan() {
        return tracker::backend::report_bad_argument_to_asan(value);
    }
    let mut request = Request::new(words(codes::MEMPOOL_FREE, [value]));
    // SAFETY: the request touches no memory. It fails on purpose, as `value` is not a pool's address.
    unsafe { sys::stub(Builtin::BadArgument)(&mut request) };
}
