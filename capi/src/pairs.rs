//! The `begin_*` and `end_*` calls. A move or an access keeps its state in the caller's struct between the two.

use core::mem::MaybeUninit;

use grindmark::{Access, Tracker, ffi};

use crate::arguments::{addressable, reject};
use crate::calls::tracker;

/// The layout of the C types `grindmark_move` and `grindmark_access`.
#[repr(C)]
struct Room {
    /// `MOVE` or `ACCESS` if `words` holds that kind of value. Otherwise `FAILED`, or 0 after the end call.
    mark: usize,
    words: [MaybeUninit<usize>; 23],
}

const MOVE: usize = 0x6d6f_7665;
const ACCESS: usize = 0x6163_6365;
/// The begin call got a bad handle and reported it, so the end call must do nothing.
const FAILED: usize = 0x6661_696c;

/// Sets `room.mark`, and returns the tracker and the address in `room` at which to store the value.
#[inline(always)]
fn begin<'call, T>(
    room: *mut Room,
    mark: usize,
    handle: *mut Tracker,
) -> Option<(&'call Tracker, *mut T)> {
    const { assert!(size_of::<T>() + align_of::<T>() <= size_of::<Room>()) };
    let (room, tracker) = (addressable(room, 1)?.as_ptr(), tracker(handle));
    // SAFETY: the room is addressable.
    unsafe {
        (*room).mark = if tracker.is_some() { mark } else { FAILED };
        Some((tracker?, (&raw mut (*room).words).cast()))
    }
}

/// Returns the address of the value that the begin call stored. Clears the mark, so a second end is an error.
#[inline(always)]
fn take<T>(room: *mut Room, mark: usize) -> Option<*const T> {
    let room = addressable(room, 1)?.as_ptr();
    // SAFETY: the room is addressable.
    unsafe {
        match (&raw mut (*room).mark).replace(0) {
            FAILED => None,
            found if found == mark => Some((&raw const (*room).words).cast()),
            _ => reject(room as usize),
        }
    }
}

#[inline(always)]
fn begin_move(
    handle: *mut Tracker,
    room: *mut Room,
    from: *const u8,
    to: *const u8,
    size: Option<usize>,
) {
    if let Some((tracker, room)) = begin(room, MOVE, handle) {
        // SAFETY: `begin` has written to the room.
        unsafe { ffi::begin_move_in_c(tracker, from, to, size, room) };
    }
}

#[inline(always)]
fn begin_access(handle: *mut Tracker, room: *mut Room, make: impl FnOnce(&Tracker) -> Access) {
    if let Some((tracker, room)) = begin::<Access>(room, ACCESS, handle) {
        // SAFETY: `begin` has written to the room, and the value fits in it.
        unsafe { room.write_unaligned(make(tracker)) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_move(
    handle: *mut Tracker,
    room: *mut Room,
    from: *const u8,
    to: *const u8,
) {
    begin_move(handle, room, from, to, None);
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_reallocate(
    handle: *mut Tracker,
    room: *mut Room,
    from: *const u8,
    to: *const u8,
    new_size: usize,
) {
    begin_move(handle, room, from, to, Some(new_size));
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_move_into(
    handle: *mut Tracker,
    room: *mut Room,
    from: *const u8,
    to: *const u8,
) {
    if let Some((tracker, room)) = begin(room, MOVE, handle) {
        // SAFETY: `begin` has written to the room.
        unsafe { ffi::begin_move_into_in_c(tracker, from, to, room) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_end_move(_: *mut Tracker, room: *mut Room) {
    if let Some(room) = take(room, MOVE) {
        // SAFETY: the mark shows that a move has begun with this room.
        unsafe { ffi::end_move_in_c(room) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_access(
    handle: *mut Tracker,
    room: *mut Room,
    at: *const u8,
    len: usize,
) {
    begin_access(handle, room, |it| it.begin_access(at, len));
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_access_all(handle: *mut Tracker, room: *mut Room) {
    begin_access(handle, room, Tracker::begin_access_all);
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_end_access(_: *mut Tracker, room: *mut Room) {
    // SAFETY: the mark shows that the room holds an access, which has not been taken since.
    drop(take::<Access>(room, ACCESS).map(|room| unsafe { room.read_unaligned() }));
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_begin_remap(handle: *mut Tracker, start: *const u8, len: usize) {
    let _ = tracker(handle);
    ffi::begin_remap(start, len);
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_end_remap(handle: *mut Tracker, start: *const u8, len: usize) {
    let _ = tracker(handle);
    ffi::end_remap(start, len);
}
