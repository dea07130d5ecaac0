//! Telling Memcheck what state memory is in.

use crate::Span;
use crate::Tool::Memcheck;
use crate::request::{tell, watch};
use crate::sys::{MappingEvent, codes};
use crate::tools::guard::{AnyThread, guard};

#[inline(always)]
fn mark(code: usize, memory: Span) {
    tell(Memcheck, code, [memory.start, memory.len]);
}

/// A tracker is told first, or it would take these bytes for ones that were opened behind its back.
#[inline(always)]
fn open(code: usize, memory: Span) {
    watch::notify(MappingEvent::OpenedByHand, memory);
    mark(code, memory);
}

/// Makes any read or write of `memory` an error.
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// memcheck::make_no_access(&mut buffer[8..]); // a guard
/// memcheck::make_undefined(&mut buffer[8..]); // before it is put to another use
/// ```
#[doc(alias = "VALGRIND_MAKE_MEM_NOACCESS")]
#[inline(always)]
pub fn make_no_access(memory: impl Into<Span>) {
    mark(codes::MAKE_MEM_NOACCESS, memory.into());
}

/// Makes `memory` addressable, and any use of its value before a write an error.
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// memcheck::make_undefined(&mut buffer); // it is handed out again
/// ```
#[doc(alias = "VALGRIND_MAKE_MEM_UNDEFINED")]
#[inline(always)]
pub fn make_undefined(memory: impl Into<Span>) {
    open(codes::MAKE_MEM_UNDEFINED, memory.into());
}

/// Makes `memory` addressable, and its value fit to use.
///
/// Pass a variable as `&mut`. After a `&`, the compiler may go on with a copy in a register.
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// memcheck::make_defined(&mut buffer); // another process has written it
/// ```
#[doc(alias = "VALGRIND_MAKE_MEM_DEFINED")]
#[inline(always)]
pub fn make_defined(memory: impl Into<Span>) {
    open(codes::MAKE_MEM_DEFINED, memory.into());
}

/// [`make_defined`], for only those bytes that are addressable already.
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// memcheck::make_defined_if_addressable(&mut buffer); // a guard in it stays off limits
/// ```
#[doc(alias = "VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE")]
#[inline(always)]
pub fn make_defined_if_addressable(memory: impl Into<Span>) {
    mark(codes::MAKE_MEM_DEFINED_IF_ADDRESSABLE, memory.into());
}

/// A copy of `value` that counts as defined, while the original stays as it is. A conservative
/// collector needs one of each word that it scans.
///
/// ```
/// # use grindmark::memcheck;
/// let (stack_word, heap) = (0usize, 0x1000..0x2000);
/// assert!(!heap.contains(&memcheck::defined_copy(stack_word)));
/// ```
#[inline(always)]
#[must_use]
pub fn defined_copy<T: Copy>(value: T) -> T {
    if !super::is_running() {
        return value;
    }
    let mut copy = value;
    mark(codes::MAKE_MEM_DEFINED, Span::from(&mut copy));
    copy
}

/// Runs `fill`, which has a driver or a device write `buffer` where Memcheck can't see, and then
/// marks the buffer defined. Bytes that are off limits stay so.
///
/// Pass only the part that is really written: the mark hides any use of the rest before a write.
///
/// ```
/// # fn copy_from_device(_to: &mut [f32]) {}
/// let mut results = [0.0f32; 64];
/// grindmark::memcheck::filled_unseen(&mut results[..], |results| copy_from_device(results));
/// ```
#[inline(always)]
pub fn filled_unseen<T: ?Sized, R>(buffer: &mut T, fill: impl FnOnce(&mut T) -> R) -> R {
    let result = fill(buffer);
    make_defined_if_addressable(buffer);
    result
}

/// Ignores every thread's invalid reads and writes of `memory` until the guard is dropped.
///
/// Guards do not nest: the first to be dropped ends it for the bytes that they share.
///
/// ```
/// # use grindmark::memcheck;
/// # let mut buffer = [0u8; 16];
/// let _ignored = memcheck::ignore_range(&buffer);
/// ```
#[doc(alias = "VALGRIND_DISABLE_ADDR_ERROR_REPORTING_IN_RANGE")]
#[inline(always)]
pub fn ignore_range(memory: impl Into<Span>) -> RangeIgnored {
    let memory = memory.into();
    mark(codes::DISABLE_ADDR_ERROR_REPORTING_IN_RANGE, memory);
    RangeIgnored::new(memory)
}

guard! {
    /// The guard from [`ignore_range`].
    #[doc(alias = "VALGRIND_ENABLE_ADDR_ERROR_REPORTING_IN_RANGE")]
    RangeIgnored(Span, AnyThread), |memory| mark(codes::ENABLE_ADDR_ERROR_REPORTING_IN_RANGE, memory)
}
