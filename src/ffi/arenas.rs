//! The calls that `cargo grind --arenas` adds to a copy of an arena crate.
//!
//! The copy can't depend on this crate, so it finds `TABLE` by its symbol. It prefers the program's own
//! grindmark, as regions can nest only within one copy of this library. The two sides may be of different
//! releases, so give the symbol a new number if `Table` changes. `cli/arenas/tracker.rs` also declares `Table`.

use core::{slice, str};

use crate::{Name, Tracker, Unreachable};

/// Indexed by `is_padded`: only the second tracker has red zones.
static TRACKERS: [Tracker; 2] = [Tracker::new(), Tracker::with_red_zone(16)];

#[repr(C)]
struct Text(*const u8, usize);

#[repr(C)]
struct NameWords(usize, usize);

/// Most functions take `is_padded` as their first argument, which selects the tracker with red zones.
#[repr(C)]
struct Table {
    is_running: extern "C" fn() -> bool,
    name: unsafe extern "C" fn(Text, Text, u32) -> NameWords,
    add_region: extern "C" fn(bool, *const u8, usize),
    has_region: extern "C" fn(bool, *const u8) -> bool,
    remove_region: extern "C" fn(bool, *const u8),
    reset_region: extern "C" fn(bool, *const u8),
    alloc: unsafe extern "C" fn(bool, *const u8, usize, NameWords),
    reallocate: unsafe extern "C" fn(bool, *const u8, *mut u8, usize, usize),
    free: extern "C" fn(bool, *const u8),
    free_range: extern "C" fn(bool, *const u8, usize),
    expose: extern "C" fn(bool, *const u8, usize),
}

#[unsafe(export_name = "grindmark_for_arenas_2")]
static TABLE: Table = Table {
    is_running,
    name,
    add_region,
    has_region,
    remove_region,
    reset_region,
    alloc,
    reallocate,
    free,
    free_range,
    expose,
};

#[inline(always)]
fn tracker(is_padded: bool) -> &'static Tracker {
    &TRACKERS[is_padded as usize]
}

extern "C" fn is_running() -> bool {
    super::is_tracking()
}

/// # Safety
///
/// `text` and `file` must each hold the pointer and length of a valid `str`.
unsafe extern "C" fn name(text: Text, file: Text, line: u32) -> NameWords {
    // SAFETY: as the caller promised.
    let read =
        |Text(start, len)| unsafe { str::from_utf8_unchecked(slice::from_raw_parts(start, len)) };
    let (start, len) = Name::new(read(text)).born_at(read(file), line).to_words();
    NameWords(start, len)
}

/// The program may put a tracker of its own over the same chunk. Its region then replaces this one.
extern "C" fn add_region(is_padded: bool, start: *const u8, len: usize) {
    tracker(is_padded).yield_to_others();
    tracker(is_padded).add_region_with(start, len, Unreachable::Garbage);
}

extern "C" fn has_region(is_padded: bool, start: *const u8) -> bool {
    tracker(is_padded).has_region(start)
}

extern "C" fn remove_region(is_padded: bool, start: *const u8) {
    tracker(is_padded).remove_region(start);
}

extern "C" fn reset_region(is_padded: bool, start: *const u8) {
    tracker(is_padded).reset_region(start);
}

/// # Safety
///
/// The `name` argument must have been returned by the function [`name`].
unsafe extern "C" fn alloc(is_padded: bool, at: *const u8, size: usize, name: NameWords) {
    // SAFETY: as the caller promised.
    tracker(is_padded).alloc(at, size, unsafe { Name::from_words(name.0, name.1) });
}

/// Moves an object, and copies its first `copied` bytes.
///
/// # Safety
///
/// `copied` bytes must be readable at `from` and writable at `to`.
unsafe extern "C" fn reallocate(
    is_padded: bool,
    from: *const u8,
    to: *mut u8,
    size: usize,
    copied: usize,
) {
    // SAFETY: as the caller promised.
    tracker(is_padded).reallocate(from, to, size, || unsafe { from.copy_to(to, copied) });
}

extern "C" fn free(is_padded: bool, at: *const u8) {
    tracker(is_padded).free(at);
}

extern "C" fn free_range(is_padded: bool, start: *const u8, len: usize) {
    tracker(is_padded).free_range(start, len);
}

extern "C" fn expose(is_padded: bool, at: *const u8, len: usize) {
    tracker(is_padded).expose(at, len);
}
