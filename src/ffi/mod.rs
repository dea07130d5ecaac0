//! What the C library and the copies of arena crates call, besides the public API. Nothing here is part
//! of that API, so any release may change it.

#[cfg(grindmark_shim)]
mod arenas;

use core::ffi::c_char;

use crate::request::words;
use crate::sys::{self, Builtin, Request, codes};
use crate::{Name, tracker};

/// Differs for any two names that were made at run time and differ in text, parts or place of birth.
/// For one from [`Name::new`] it is a C string.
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

/// The halves of [`Tracker::remap`](crate::Tracker::remap).
pub use tracker::backend::{begin_remap, end_remap};

pub use tracker::backend::Names;
pub use tracker::in_c::*;

/// Has Memcheck report an error under the frame `grindmark_error_bad_argument`.
#[cold]
#[inline(never)]
pub fn report_bad_argument(value: usize) {
    let mut request = Request::new(words(codes::MEMPOOL_FREE, [value]));
    // SAFETY: the request touches no memory. It fails, as there is no pool at that address.
    unsafe { sys::stub(Builtin::BadArgument)(&mut request) };
}
