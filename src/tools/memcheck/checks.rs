//! Asking Memcheck what state memory is in.

use crate::Tool::Memcheck;
use crate::request::{ask, ask_unchecked};
use crate::sys::codes;
use crate::{Error, Span};

/// What a check found.
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// if let Ok(memcheck::Check::Failed { offset, .. }) = memcheck::check_defined(&buffer) {
///     println!("byte {offset} was never written");
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Check {
    /// Every byte passed.
    Passed,
    /// Memcheck has reported an error.
    Failed {
        /// The offset of the first byte that failed the check.
        offset: usize,
    },
}

#[inline(always)]
fn check(code: usize, memory: Span) -> Result<Check, Error> {
    let bad_address = ask(Memcheck, code, [memory.start, memory.len])?;
    // Memcheck returns the first bad address, or 0 for none. If the range starts at null, 0 is a bad address.
    let passed = bad_address == 0 && (memory.start != 0 || memory.len == 0);
    Ok(if passed { Check::Passed } else { Check::Failed { offset: bad_address - memory.start } })
}

/// Has Memcheck report an error if any byte of `memory` is inaccessible.
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// if let Ok(check) = memcheck::check_addressable(&buffer) {
///     assert_eq!(check, memcheck::Check::Passed);
/// }
/// ```
#[doc(alias = "VALGRIND_CHECK_MEM_IS_ADDRESSABLE")]
#[inline(always)]
pub fn check_addressable(memory: impl Into<Span>) -> Result<Check, Error> {
    check(codes::CHECK_MEM_IS_ADDRESSABLE, memory.into())
}

/// Has Memcheck report an error if any byte of `memory` is inaccessible or undefined. A struct's
/// padding is undefined.
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// let _ = memcheck::check_defined(&buffer); // before it is sent
/// ```
#[doc(alias = "VALGRIND_CHECK_MEM_IS_DEFINED", alias = "VALGRIND_CHECK_VALUE_IS_DEFINED")]
#[inline(always)]
pub fn check_defined(memory: impl Into<Span>) -> Result<Check, Error> {
    check(codes::CHECK_MEM_IS_DEFINED, memory.into())
}

/// Fills `bits` with the validity bits of `bits.len()` bytes from `at`. A 1 means that the bit is undefined.
///
/// If a byte is inaccessible, this returns [`Error::Unaddressable`] and Memcheck reports nothing.
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// let mut bits = [0xff; 16];
/// if memcheck::get_validity(buffer.as_ptr(), &mut bits).is_ok() {
///     assert_eq!(bits, [0; 16]);
/// }
/// ```
#[doc(alias = "VALGRIND_GET_VBITS")]
#[inline]
pub fn get_validity(at: *const u8, bits: &mut [u8]) -> Result<(), Error> {
    let arguments = [at as usize, bits.as_mut_ptr() as usize, bits.len()];
    // SAFETY: the request writes `bits.len()` bytes to `bits`, and does not dereference `at`.
    copied(unsafe { ask_unchecked(Memcheck, codes::GET_VBITS, arguments) }?)
}

/// Sets the validity of `bits.len()` bytes from `at`: the reverse of [`get_validity`].
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// let _ = memcheck::set_validity(buffer.as_mut_ptr(), &[0xf0]); // four bits are undefined
/// ```
#[doc(alias = "VALGRIND_SET_VBITS")]
#[inline]
pub fn set_validity(at: *const u8, bits: &[u8]) -> Result<(), Error> {
    let arguments = [at as usize, bits.as_ptr() as usize, bits.len()];
    // SAFETY: the request reads `bits.len()` bytes from `bits`, and does not dereference `at`.
    copied(unsafe { ask_unchecked(Memcheck, codes::SET_VBITS, arguments) }?)
}

#[inline]
fn copied(answer: usize) -> Result<(), Error> {
    if answer == 1 { Ok(()) } else { Err(Error::Unaddressable) }
}
