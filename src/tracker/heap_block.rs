//! Asks whether memory is a block on Memcheck's own heap.

use crate::support::once::Once;
use crate::support::procfs;
use crate::sys::{self, os};

/// The size of the live heap block that starts at `start`. 0 if there is none, or if there is no
/// safe way to ask.
pub(crate) fn size(start: usize) -> usize {
    static CAN_ASK: Once = Once::new();
    let is_replaced =
        || (sys::under_memcheck() && is_in_glibc(os::usable_size_code())).then_some(0);
    if CAN_ASK.get(is_replaced).is_none() {
        return 0;
    }
    // SAFETY: Memcheck always replaces the shared glibc's function, by a look-up in its own table.
    unsafe { os::usable_size(start) }
}

/// `dladdr` would say, but it takes the loader's lock, and the caller may hold an allocator's.
fn is_in_glibc(code: usize) -> bool {
    let holds_code = |line: &[u8]| addresses(line).filter(|range| range.contains(&code));
    procfs::find_mapping(b"/libc.so.6\n", holds_code).is_some()
}

/// Reads the start of `04a00000-04b55000 r-xp …`.
fn addresses(line: &[u8]) -> Option<core::ops::Range<usize>> {
    let mut fields = line.split(|byte| matches!(byte, b'-' | b' '));
    let mut hex = || usize::from_str_radix(core::str::from_utf8(fields.next()?).ok()?, 16).ok();
    Some(hex()?..hex()?)
}
