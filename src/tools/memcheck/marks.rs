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

/// Makes `memory` accessible. Tells the trackers first, or they would warn that dead bytes became accessible.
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

/// Marks `memory` accessible but undefined, so that using its value before writing it is an error.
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

/// Marks `memory` accessible and defined, so that its value may be used.
///
/// Pass a variable as `&mut`. With `&`, the compiler may keep using an undefined copy in a register.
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

/// Like [`make_defined`], but only for the bytes that are already addressable.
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

/// Returns a copy of `value` that Memcheck considers defined. The original is unchanged. A conservative
/// collector needs such a copy of each word that it scans.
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

/// Runs `fill`, and then marks `buffer` defined. Use this when a driver or a device writes the buffer, as
/// Memcheck can't see such writes. Inaccessible bytes stay inaccessible.
///
/// Pass only the part that is really written, or Memcheck will miss uses of the uninitialised rest.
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
/// Guards do not nest. If two ranges overlap, dropping either guard turns checks back on for the shared bytes.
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
