//! Asks whether memory is a block on Memcheck's own heap.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use crate::procfs;
use crate::sys::{self, os};

/// The size of the live heap block that starts at `start`. 0 if there is none, or if there is no
/// safe way to ask.
pub(crate) fn size(start: usize) -> usize {
    const YES: u8 = 1;
    const NO: u8 = 2;
    static CAN_ASK: AtomicU8 = AtomicU8::new(0);
    if CAN_ASK.load(Relaxed) == 0 {
        let is_replaced = sys::under_memcheck() && is_in_glibc(os::usable_size_code());
        CAN_ASK.store(if is_replaced { YES } else { NO }, Relaxed);
    }
    if CAN_ASK.load(Relaxed) == NO {
        return 0;
    }
    // SAFETY: Memcheck always replaces the shared glibc's function, by a look-up in its own table.
    unsafe { os::usable_size(start) }
}

/// `dladdr` would say, but it takes the loader's lock, and the caller may hold an allocator's.
fn is_in_glibc(code: usize) -> bool {
    let Some(maps) = procfs::read(c"/proc/self/maps") else { return false };
    let mut rest = &maps[..];
    while let Some(after) = procfs::find(rest, b"/libc.so.6\n") {
        let line = maps[..maps.len() - after.len() - 1].rsplit(|&byte| byte == b'\n').next();
        if line.and_then(addresses).is_some_and(|range| range.contains(&code)) {
            return true;
        }
        rest = after;
    }
    false
}

/// Reads the start of `04a00000-04b55000 r-xp …`.
fn addresses(line: &[u8]) -> Option<core::ops::Range<usize>> {
    let mut fields = line.split(|byte| matches!(byte, b'-' | b' '));
    let mut hex = || usize::from_str_radix(core::str::from_utf8(fields.next()?).ok()?, 16).ok();
    Some(hex()?..hex()?)
}
