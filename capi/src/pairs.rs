//! The calls that come in pairs. The first leaves a value in the caller's struct, for the second.

use core::mem::MaybeUninit;

use grindmark::{Access, Move, Tracker, for_c};

use crate::arguments::{addressable, reject};
use crate::calls::tracker;

/// `grindmark_move` and `grindmark_access`.
#[repr(C)]
struct Room {
    /// Says which kind of value it holds, if any.
    mark: usize,
    words: [MaybeUninit<usize>; 23],
}

const MOVE: usize = 0x6d6f_7665;
const ACCESS: usize = 0x6163_6365;
/// The first call has failed, and has been reported.
const FAILED: usize = 0x6661_696c;

#[inline(always)]
fn begin<T>(room: *mut Room, mark: usize, handle: *mut Tracker, make: impl FnOnce(&Tracker) -> T) {
    const { assert!(size_of::<T>() + align_of::<T>() <= size_of::<Room>()) };
    let Some(room) = addressable(room, 1).map(|it| it.as_ptr()) else { return };
    let tracker = tracker(handle);
    // SAFETY: the room is addressable, and the value fits in it.
    unsafe {
        (*room).mark = if tracker.is_some() { mark } else { FAILED };
        if let Some(tracker) = tracker {
            (&raw mut (*room).words).cast::<T>().write_unaligned(make(tracker));
        }
    }
}

#[inline(always)]
fn take<T>(room: *mut Room, mark: usize) -> Option<T> {
    let room = addressable(room, 1)?.as_ptr();
    // SAFETY: the room is addressable.
    match unsafe { (&raw mut (*room).mark).replace(0) } {
        FAILED => None,
        found if found == mark => {
            // SAFETY: the mark shows that `begin` has written a `T`, which has not been taken since.
            Some(unsafe { (&raw const (*room).words).cast::<T>().read_unaligned() })
        }
        _ => reject(room as usize),
    }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_move(
    handle: *mut Tracker,
    room: *mut Room,
    from: *const u8,
    to: *const u8,
) {
    begin(room, MOVE, handle, |it| it.begin_move(from, to));
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_reallocate(
    handle: *mut Tracker,
    room: *mut Room,
    from: *const u8,
    to: *const u8,
    new_size: usize,
) {
    begin(room, MOVE, handle, |it| it.begin_reallocate(from, to, new_size));
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_end_move(_: *mut Tracker, room: *mut Room) {
    drop(take::<Move>(room, MOVE));
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_access(
    handle: *mut Tracker,
    room: *mut Room,
    at: *const u8,
    len: usize,
) {
    begin(room, ACCESS, handle, |it| it.begin_access(at, len));
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_access_all(handle: *mut Tracker, room: *mut Room) {
    begin(room, ACCESS, handle, Tracker::begin_access_all);
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_end_access(_: *mut Tracker, room: *mut Room) {
    drop(take::<Access>(room, ACCESS));
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_remap(handle: *mut Tracker, start: *const u8, len: usize) {
    let _ = tracker(handle);
    for_c::begin_remap(start, len);
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_end_remap(handle: *mut Tracker, start: *const u8, len: usize) {
    let _ = tracker(handle);
    for_c::end_remap(start, len);
}
