//! Checks the pointers that a C program passes, before the library dereferences them.

use core::ffi::{CStr, c_char};
use core::ptr::NonNull;

use grindmark::{Span, ffi, memcheck};

/// Has Memcheck report `value` as a bad argument, and returns `None`.
#[inline(always)]
pub fn reject<T>(value: usize) -> Option<T> {
    ffi::report_bad_argument(value);
    None
}

/// Returns `pointer` if it is aligned and `count` values there are addressable. Otherwise reports an error.
#[inline(always)]
pub fn addressable<T>(pointer: *const T, count: usize) -> Option<NonNull<T>> {
    let Some(len) =
        size_of::<T>().checked_mul(count).filter(|_| !pointer.is_null() && pointer.is_aligned())
    else {
        return reject(pointer as usize);
    };
    // Skip the check for the caller's local variables, as a request to Memcheck would slow every move.
    let is_local = (pointer as usize).wrapping_sub(&raw const len as usize) < 1024 && len < 1024;
    if is_local || check(pointer as usize, len) { NonNull::new(pointer.cast_mut()) } else { None }
}

/// Returns whether the bytes are addressable. If they are not, Memcheck reports an error.
#[inline(never)]
fn check(start: usize, len: usize) -> bool {
    // Only Memcheck answers.
    !memcheck::check_addressable(Span::new(start as *const u8, len))
        .is_ok_and(|it| it != memcheck::Check::Passed)
}

/// Returns `text`, or null if the string is null or empty. Memcheck checks this read of the first byte, so a
/// freed or unmapped string is reported as the program's error before code on the real CPU reads it.
#[inline(always)]
pub fn probed(text: *const c_char) -> *const c_char {
    // SAFETY: `grindmark.h` requires a NUL-terminated string.
    if text.is_null() || unsafe { *text } == 0 { core::ptr::null() } else { text }
}

/// Returns the bytes of a C string, or `None` for a bad pointer. They are valid only during the C call.
pub fn string<'call>(text: *const c_char) -> Option<&'call [u8]> {
    // SAFETY: the first byte is addressable, and `grindmark.h` requires a NUL-terminated string.
    addressable(text, 1).map(|_| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// Returns the `len` bytes at `start`, or `None` for a bad pointer. They are valid only during the C call.
pub fn bytes<'call>(start: *const u8, len: usize) -> Option<&'call [u8]> {
    if len == 0 {
        return Some(&[]);
    }
    // SAFETY: all `len` bytes are addressable.
    addressable(start, len).map(|_| unsafe { core::slice::from_raw_parts(start, len) })
}
