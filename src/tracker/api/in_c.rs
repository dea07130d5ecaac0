//! Allocations and moves for the C library. Memcheck slows each load and store, so unlike the `Tracker` methods
//! these functions copy nothing, and end in a tail call to the shim. Call them only under a checker.

use core::ffi::c_char;
use core::ptr;

use crate::sys;
use crate::tracker::Tracker;
use crate::tracker::backend::Names;
use crate::tracker::backend::calls::allocation_in_c;
use crate::tracker::ledger::{Birth, Places, Target};

/// Storage for the `Places` that the beginning of a move passes to its end.
type Room = [usize; 6];

const _: () = assert!(size_of::<Places>() <= size_of::<Room>());

/// The `BIRTH` parameter that makes [`alloc_in_c`] act as `Tracker::alloc`.
pub const UNDEFINED: usize = Birth::Undefined as usize;
/// The `BIRTH` parameter for `Tracker::alloc_zeroed`.
pub const ZEROED: usize = Birth::Zeroed as usize;
/// The `BIRTH` parameter for `Tracker::adopt`.
pub const ADOPTED: usize = Birth::Adopted as usize;

/// # Safety
///
/// `site` is null or a C string. `N::find` reads it on the real CPU.
#[inline(always)]
pub unsafe fn alloc_in_c<N: Names, const BIRTH: usize>(
    tracker: &Tracker,
    at: *const u8,
    size: usize,
    word: *const c_char,
    site: *const c_char,
) {
    let Some(state) = tracker.0.get() else { return };
    let (driver, state) = (allocation_in_c::<N, BIRTH>(), ptr::from_ref(state).cast());
    // SAFETY: the arguments are what the driver takes.
    unsafe { sys::run_c_alloc(driver, state, at, size, word, site) }
}

/// Acts as `Tracker::begin_move`, or as `Tracker::begin_reallocate` if `size` is given.
///
/// # Safety
///
/// `room` is valid for writes.
#[inline(always)]
pub unsafe fn begin_move_in_c(
    tracker: &Tracker,
    from: *const u8,
    to: *const u8,
    size: Option<usize>,
    room: *mut Room,
) {
    if let Some(state) = tracker.0.get() {
        begin_move!(state, from, to, size.map_or(Target::SameSize, Target::NewSize), room.cast());
    }
}

/// Acts as `Tracker::begin_move_into`.
///
/// # Safety
///
/// `room` is valid for writes.
#[inline(always)]
pub unsafe fn begin_move_into_in_c(
    tracker: &Tracker,
    from: *const u8,
    to: *const u8,
    room: *mut Room,
) {
    if let Some(state) = tracker.0.get() {
        begin_move!(state, from, to, Target::Object, room.cast());
    }
}

/// # Safety
///
/// `room` must have been passed to [`begin_move_in_c`] or [`begin_move_into_in_c`].
#[inline(always)]
pub unsafe fn end_move_in_c(room: *const Room) {
    end_move!(room.cast());
}
