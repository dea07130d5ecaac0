//! The C functions that create trackers, and tell a tracker what the allocator has done.

use core::ffi::{c_char, c_int};

use grindmark::{Tracker, Unreachable, ffi, memcheck, suppressions};

use crate::arguments::{probed, reject};
use crate::handles::Handles;
use crate::names::{self, Word};

static TRACKERS: Handles<Tracker> = Handles::new();

/// Returns the tracker that `handle` refers to. `grindmark.h` forbids deleting a tracker during a call.
#[inline(always)]
pub fn tracker<'call>(handle: *mut Tracker) -> Option<&'call Tracker> {
    // SAFETY: `check` has found a live tracker there.
    TRACKERS.check(handle).map(|it| unsafe { &*it })
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_is_running() -> c_int {
    ffi::is_tracking().into()
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_new(red_zone: usize) -> *mut Tracker {
    let red_zone = u16::try_from(red_zone).ok().or_else(|| reject(red_zone));
    TRACKERS.add(Tracker::with_red_zone(red_zone.unwrap_or(0)))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_delete(handle: *mut Tracker) {
    TRACKERS.delete(handle);
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_red_zone(handle: *mut Tracker) -> usize {
    tracker(handle).map_or(0, Tracker::red_zone)
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_add_region(
    handle: *mut Tracker,
    start: *const u8,
    len: usize,
    unreachable: c_int,
) {
    let known = [Unreachable::Leak, Unreachable::Garbage].get(unreachable as usize).copied();
    let unreachable = known.or_else(|| reject(unreachable as usize)).unwrap_or(Unreachable::Leak);
    tracker(handle).inspect(|it| it.add_region_with(start, len, unreachable));
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_give_region(handle: *mut Tracker, start: *const u8, to: *mut Tracker) {
    if let Some((giver, heir)) = tracker(handle).zip(tracker(to)) {
        giver.give_region(start, heir);
    }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_rename(handle: *mut Tracker, at: *const u8, name: Word) {
    if let Some(tracker) = tracker(handle) {
        tracker.rename(at, names::name_of(name));
    }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_load_suppressions(set: c_int) -> c_int {
    let all = [suppressions::RUST, suppressions::CUDA, suppressions::CUDA_BROAD];
    let set = all.get(set as usize).or_else(|| reject(set as usize));
    if set.is_some_and(|it| it.load().is_ok()) { 0 } else { -1 }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_defined_copy(word: usize) -> usize {
    memcheck::defined_copy(word)
}

macro_rules! births {
    ($($symbol:ident: $birth:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $symbol(handle: *mut Tracker, at: *const u8, size: usize, name: Word, site: *const c_char) {
            if let Some(tracker) = tracker(handle) {
                let site = probed(site);
                // SAFETY: `grindmark.h` requires `site` to be a C string.
                unsafe { ffi::alloc_in_c::<names::BornAtSite, { ffi::$birth }>(tracker, at, size, name, site) };
            }
        }
    )*};
}

births! {
    grindmark_call_alloc_from: UNDEFINED;
    grindmark_call_alloc_zeroed_from: ZEROED;
    grindmark_call_adopt_from: ADOPTED;
}

/// Defines C functions that pass their arguments unchanged to a `Tracker` method.
macro_rules! plain {
    ($($symbol:ident: $method:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $symbol(handle: *mut Tracker $(, $argument: $type)*) {
            if let Some(tracker) = tracker(handle) {
                tracker.$method($($argument),*);
            }
        }
    )*};
}

plain! {
    grindmark_call_resize_region: resize_region(start: *const u8, new_len: usize);
    grindmark_call_remove_region: remove_region(start: *const u8);
    grindmark_call_resize: resize(at: *const u8, new_size: usize);
    grindmark_call_free: free(at: *const u8);
    grindmark_call_free_range: free_range(start: *const u8, len: usize);
    grindmark_call_reset_range: reset_range(start: *const u8, len: usize);
    grindmark_call_reset_region: reset_region(start: *const u8);
    grindmark_call_reset: reset();
    grindmark_call_retire: retire();
    grindmark_call_allow_end_pointers: allow_end_pointers();
    grindmark_call_expose: expose(at: *const u8, len: usize);
    grindmark_call_reserve: reserve(at: *const u8, len: usize);
}
