//! Raises our own errors, and adds the object to each of AddressSanitizer's reports.
//!
//! ASan has no way to give an error our words. So a line with the error's address comes before its report, and the
//! description of that address follows. The report crate reads both.

use core::fmt::Display;
use core::ptr;

use super::shadow::Error;
use super::{lock, query};
use crate::names::{Dangling, Place, Whereabouts};
use crate::support::map::Map;
use crate::support::text::with_c_string;
use crate::sys::asan::{self, Frame};
use crate::tracker::backend::Shared;
use crate::tracker::ledger::{DanglingPointer, Found, Holder, Mistake};

pub(crate) fn log(text: impl Display) {
    // SAFETY: `line` is a C string.
    with_c_string(text, |line| unsafe { asan::say(line.as_ptr()) });
}

/// Writes a stack trace under `title`, unless it is empty.
fn log_stack(title: impl Display, addresses: &[usize]) {
    if !addresses.is_empty() {
        log(title);
        // SAFETY: the pointer and the count are those of one slice.
        unsafe { asan::say_stack(addresses.as_ptr(), addresses.len()) };
    }
}

/// # Safety
///
/// `frame` must be null, or that of the call in progress.
pub(crate) unsafe fn report(frame: Frame, at: usize, what: impl Display) {
    log(format_args!("grindmark: error at {at:#x}: {what}"));
    // SAFETY: as the caller promised.
    unsafe { asan::report(frame, at) }
}

/// # Safety
///
/// `frame` must be that of the call in progress.
pub(super) unsafe fn raise(error: Error, frame: Frame) {
    let (at, what) = match error {
        Error::Leak(at) => (at, "this object was never freed"),
        Error::Mistake(Mistake::NoLiveObject, at) => (at, "no live object starts here"),
        Error::Mistake(Mistake::ObjectOverlaps, at) => (at, "object overlaps a live object"),
        Error::Mistake(Mistake::OutsideRegions, at) => (at, "outside every region"),
        Error::Mistake(Mistake::RangeCutsObject, at) => (at, "range cuts through an object"),
        Error::Mistake(Mistake::RangeSpansRegions, at) => (at, "range spans two regions"),
        Error::Mistake(Mistake::RegionOverlaps, at) => (at, "region overlaps another"),
        Error::Mistake(Mistake::NoRegion, at) => (at, "no region starts here"),
        Error::Mistake(Mistake::RegionWasFreed, at) => {
            (at, "region was freed before it was removed")
        }
    };
    // SAFETY: as the caller promised.
    unsafe { report(frame, at, what) }
}

pub(crate) fn dangling(pointer: &DanglingPointer) -> bool {
    static SEEN: Shared<Map<()>> = Shared::new(Map::new());
    let DanglingPointer { at, offset, value, holder, holder_name: name, target, .. } = *pointer;
    let is_new = SEEN.locked(|seen, _| {
        seen.get(pointer.key()).is_none().then(|| seen.insert(pointer.key(), ()))
    });
    let labels = query(|ledger, _| {
        let of_holder = if let Holder::Object { label, .. } = holder {
            Some(ledger.labels.key(label))
        } else {
            None
        };
        (of_holder, ledger.labels.key(target.label))
    });
    let Some((holder, label)) = is_new.flatten().and(labels) else { return false };
    let text = Dangling { place: Place { name, offset }, holder, target: label, fate: target.fate };
    let byte = value.min(target.body.hi - 1);
    // SAFETY: the frame is null.
    unsafe { report(ptr::null(), byte, format_args!("dangling pointer at {at:#x}: {text}")) };
    true
}

/// ASan calls this at the end of each report.
pub(super) extern "C" fn describe(at: usize) {
    // A crash may come from inside a call, if a region is not really memory.
    if lock::is_held_by_this_thread() {
        return;
    }
    let found = query(|ledger, proof| {
        let Found { id, body, label, fate, .. } = ledger.object_at(proof, at)?;
        let (label, offset) = (ledger.labels.key(label), at.wrapping_sub(body.lo) as isize);
        let life = ledger.observer.lives[id as usize];
        let traces = [life.birth, life.death].map(|it| ledger.observer.stacks.get(it));
        Some((Whereabouts { label, size: body.len(), offset, fate }, traces))
    });
    let Some((whereabouts, [birth, death])) = found.flatten() else { return };
    log(format_args!("grindmark: {at:#x} is {whereabouts}"));
    log_stack("born here:", birth.addresses());
    if let Some(fate) = whereabouts.fate.word() {
        log_stack(format_args!("{fate} here:"), death.addresses());
    }
}
