//! Ties the ledger to the process around it: its mapping calls, its other copies of this library,
//! and its end. Nothing here is set up until a tracker adds a region under Memcheck.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use super::driver::{self, NO_OWNER};
use super::ledger::{Extent, Mapping, Memory, Op};
use super::{copies, probe};
use crate::Span;
use crate::request::watch;
use crate::support::lock;
use crate::sys::{self, MappingEvent, os};
use crate::tools::valgrind;

/// Looks at memory that is to be a region of `owner`. `fresh` is the part that is not one yet.
/// `None` if it can't be tracked.
#[cold]
pub(super) fn admit(owner: &AtomicU32, extent: Extent, fresh: Extent) -> Option<Memory> {
    set_up();
    if copies::is_tracked_by_another(fresh) {
        static SAID: AtomicUsize = AtomicUsize::new(0);
        if sys::count(&SAID) == 0 {
            valgrind::print(format_args!(
                "grindmark: not checked: the region at {:#x} overlaps one of another copy of \
                 grindmark in this process, so the objects in it are not tracked. Link one copy, or \
                 give each copy's regions memory of their own.",
                extent.lo
            ));
        }
        run!(owner, &mut Op::ExcuseOwner);
        return None;
    }
    let known = |at| driver::query(|ledger, cpu| ledger.known_backing(cpu, at))?;
    Some(probe::survey(extent, fresh, known))
}

/// Says that a raw system call is about to change the mapping or the protection of these bytes.
pub fn begin_remap(start: *const u8, len: usize) {
    set_up();
    watch::notify(MappingEvent::Begin, Span::new(start, len));
}

/// Says that it has.
pub fn end_remap(start: *const u8, len: usize) {
    // The hook takes whole pages, as the system calls do.
    let skipped = start as usize % os::page_size();
    let pages = Span::new(start.wrapping_sub(skipped), len.saturating_add(skipped));
    watch::notify(MappingEvent::Replaced, pages);
    watch::notify(MappingEvent::End, pages);
}

fn set_up() {
    static IS_SET_UP: AtomicBool = AtomicBool::new(false);
    if IS_SET_UP.load(Relaxed) {
        return;
    }
    let is_first = lock::with(|_| {
        let is_first = !IS_SET_UP.load(Relaxed);
        if is_first {
            copies::join(follow);
            watch::install(follow_in_all_copies);
            IS_SET_UP.store(true, Relaxed);
        }
        is_first
    });
    // This takes one of libc's locks, so ours must not be held.
    if is_first == Some(true) {
        os::at_exit(finish);
    }
}

/// Runs at exit, and when the library that holds this copy is unloaded.
extern "C" fn finish() {
    warn_of_endless_access();
    run!(&NO_OWNER, &mut Op::Exit);
    watch::leave();
    if driver::query(|ledger, cpu| copies::leave(ledger.regions_in_use(cpu))).is_none() {
        copies::leave([Extent { lo: 1, ..Extent::ALL }].into_iter());
    }
}

/// An access to all of a tracker's regions that is never ended turns their checks off for good.
fn warn_of_endless_access() {
    let counts = || driver::query(|ledger, cpu| ledger.accesses_to_all(cpu)).unwrap_or_default();
    let (begun, ended) = counts();
    // Another thread may simply be in its allocator now.
    let goes_on = |attempt| {
        os::wait(attempt);
        counts().1 > ended
    };
    if begun > ended && !(0..10 * lock::PATIENCE).any(goes_on) {
        valgrind::print(
            "grindmark: not checked: an access_all was never ended, so the uses of that tracker's \
             dead memory have gone unreported since it began. Don't leave it by a jump or a fork.",
        );
    }
}

extern "C" fn follow_in_all_copies(event: usize, start: usize, len: usize) -> usize {
    // A copy maps its own tables under its lock, and must not wait for another's meanwhile.
    if lock::is_held_by_this_thread() || copies::is_call_of_another() {
        return 0;
    }
    copies::tell_others(event, start, len);
    follow(event, start, len)
}

/// This copy's [`MappingHook`](sys::MappingHook).
extern "C" fn follow(event: usize, start: usize, len: usize) -> usize {
    let is_tracked = |extent| driver::query(|ledger, cpu| ledger.overlaps_a_region(cpu, extent));
    let bytes = Extent::new(start, len);
    let mapping = match MappingEvent::from_number(event) {
        None => return 0,
        Some(MappingEvent::Begin) => return sys::count(&probe::MAPPING_CALLS_BEGUN),
        Some(MappingEvent::End) => return sys::count(&probe::MAPPING_CALLS_ENDED),
        // A copy that has stopped tracking may have chunks anywhere.
        Some(MappingEvent::IsTracked) => return is_tracked(bytes).unwrap_or(true).into(),
        Some(MappingEvent::IsOwnCall) => return lock::is_held_by_this_thread().into(),
        Some(MappingEvent::Protected) => Mapping::Protected,
        Some(MappingEvent::Replaced) => Mapping::Replaced,
        Some(MappingEvent::PlacedByKernel) => Mapping::Reassigned,
        Some(MappingEvent::Unmapped) => Mapping::Unmapped,
        Some(MappingEvent::OpenedByHand) => Mapping::OpenedByHand,
    };
    let extent = if mapping == Mapping::OpenedByHand { bytes } else { pages_of(bytes) };
    if is_tracked(extent) == Some(true) {
        run!(&NO_OWNER, &mut Op::Mapping(extent, mapping));
    }
    0
}

/// The kernel rounds lengths up to whole pages. A call with an unaligned start fails.
fn pages_of(bytes: Extent) -> Extent {
    let page = os::page_size();
    let [lo, hi] =
        [bytes.lo, bytes.hi].map(|at| at.checked_next_multiple_of(page).unwrap_or(usize::MAX));
    Extent { lo, hi }
}
