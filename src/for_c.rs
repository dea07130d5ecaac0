//! What the C library needs besides the public API. It is no part of that API, and may change in any
//! release.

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
pub use tracker::{begin_remap, end_remap};

pub use tracker::{
    ADOPTED, Names, UNDEFINED, ZEROED, alloc_in_c, begin_move_in_c, begin_move_into_in_c,
    end_move_in_c,
};

/// Has Memcheck report an error under the frame `grindmark_error_bad_argument`.
#[cold]
#[inline(never)]
pub fn report_bad_argument(value: usize) {
    let mut request = Request::new(words(codes::MEMPOOL_FREE, [value]));
    // SAFETY: the request touches no memory. It fails, as there is no pool at that address.
    unsafe { sys::stub(Builtin::BadArgument)(&mut request) };
}
