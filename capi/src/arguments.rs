//! Checks the pointers that a C program passes, before they are followed.

use core::ffi::{CStr, c_char};
use core::ptr::NonNull;

use grindmark::{Span, ffi, memcheck};

/// Has Memcheck report `value` as a bad argument.
#[inline(always)]
pub fn reject<T>(value: usize) -> Option<T> {
    ffi::report_bad_argument(value);
    None
}

/// `pointer`, if `count` values there can be addressed.
#[inline(always)]
pub fn addressable<T>(pointer: *const T, count: usize) -> Option<NonNull<T>> {
    let Some(len) =
        size_of::<T>().checked_mul(count).filter(|_| !pointer.is_null() && pointer.is_aligned())
    else {
        return reject(pointer as usize);
    };
    // Asking Memcheck would slow each move, and a local of the caller needs no asking.
    let is_local = (pointer as usize).wrapping_sub(&raw const len as usize) < 1024 && len < 1024;
    if is_local || check(pointer as usize, len) { NonNull::new(pointer.cast_mut()) } else { None }
}

/// Whether the bytes can be addressed. If not, Memcheck has reported it.
#[inline(never)]
fn check(start: usize, len: usize) -> bool {
    memcheck::check_addressable(Span::new(start as *const u8, len)) == Ok(memcheck::Check::Passed)
}

/// `text`, or null if it is empty. Its first byte is loaded where Memcheck sees it, so that a string
/// that has been freed or unmapped is the program's error before the real CPU reads it.
#[inline(always)]
pub fn probed(text: *const c_char) -> *const c_char {
    // SAFETY: the header asks for a terminated string.
    if text.is_null() || unsafe { *text } == 0 { core::ptr::null() } else { text }
}

/// The bytes of a C string, which the caller must not keep.
pub fn string<'call>(text: *const c_char) -> Option<&'call [u8]> {
    // SAFETY: its first byte is addressable, and the header asks for a terminated string.
    addressable(text, 1).map(|_| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// `len` bytes, which the caller must not keep.
pub fn bytes<'call>(start: *const u8, len: usize) -> Option<&'call [u8]> {
    if len == 0 {
        return Some(&[]);
    }
    // SAFETY: they are all addressable.
    addressable(start, len).map(|_| unsafe { core::slice::from_raw_parts(start, len) })
}
