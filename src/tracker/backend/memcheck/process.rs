//! Connects the ledger to process-wide events: mapping calls, other copies of this library, and exit. Nothing
//! here is set up until a tracker adds a region under Memcheck.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use super::{copies, driver, lock, options, probe, search};
use crate::Span;
use crate::request::watch;
use crate::support::procfs;
use crate::sys::{self, MappingEvent, MappingHook, SearchJob, os};
use crate::tools::valgrind;
use crate::tracker::backend::{NO_OWNER, pairs, sharing};
use crate::tracker::ledger::{Backing, Extent, Mapping, Memory, Op};

/// Examines `extent` before it becomes a region of `owner`. `fresh` is the part that is not yet in the region.
/// Returns `None` if the memory can't be tracked, because it is shared or another copy tracks it.
#[cold]
pub(crate) fn admit(owner: &AtomicU32, extent: Extent, fresh: Extent) -> Option<Memory> {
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
    let known = |at| driver::query(|ledger, proof| ledger.known_backing(proof, at))?;
    let memory = probe::survey(extent, fresh, known);
    let is_new_mapping = matches!(memory.backing, Backing::Other(_)) && known(extent.lo).is_none();
    if is_new_mapping && sharing::is_shared_memory(extent) {
        run!(owner, &mut Op::ExcuseOwner);
        return None;
    }
    Some(memory)
}

/// Records a block of the `Global` adapter in the ledger, for the leak search.
#[cfg(feature = "global-alloc")]
pub(crate) fn note_block(event: crate::tracker::BlockEvent, body: Span, red_zone: u16) {
    set_up();
    let note = |turns: &mut super::turns::Turns, proof: crate::support::context::InStep<'_>| {
        turns.ledger.note_block(proof, event, body.extent(), red_zone).is_ok()
    };
    while driver::TURNS.in_step(note) == Some(false) {
        driver::supply();
    }
}

/// Says that a raw system call is about to change the mapping or the protection of these bytes.
pub(crate) fn begin_remap(start: *const u8, len: usize) {
    set_up();
    watch::notify(MappingEvent::Begin, Span::new(start, len));
}

/// Says that the raw system call announced by [`begin_remap`] has returned.
pub(crate) fn end_remap(start: *const u8, len: usize) {
    // The callback takes whole pages, as the system calls do.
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
    // Registering these handlers takes one of libc's locks, so our lock must not be held here.
    if is_first == Some(true) {
        extern "C" fn after_fork() {}
        os::around_fork(sharing::before_fork, after_fork);
        os::at_exit(finish);
    }
}

/// Runs at exit, and when the library that holds this copy is unloaded.
extern "C" fn finish() {
    pairs::warn_if_unended();
    close_ledger();
    watch::leave();
    if driver::query(|ledger, proof| copies::leave(ledger.regions_in_use(proof))).is_none() {
        copies::leave([Extent { lo: 1, ..Extent::ALL }].into_iter());
    }
}

/// Runs `Op::Exit`, which inspects each region and drops dead objects' chunks. Later calls do nothing.
fn close_ledger() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    if sys::count(&CALLS) == 0 {
        run!(&NO_OWNER, &mut Op::Exit);
    }
}

/// Prepares the final leak search, unless a thread held the lock when Valgrind ended all other threads.
fn prepare_for_exit() {
    if !lock::is_held() {
        close_ledger();
        search::before_last_search();
    }
}

/// Whether [`MappingEvent::Exiting`] will be sent. If not, we must prepare for exit at `DestructorsRun`.
fn will_hear_of_exit() -> bool {
    sys::wraps_freeres()
        && !options::any_option(|options| procfs::find(options, b"run-libc-freeres=no").is_some())
}

/// Runs `search` nested inside each of `hooks`, so that every copy of the library has prepared for it.
fn search_through(hooks: &mut dyn Iterator<Item = MappingHook>, search: &mut dyn FnMut()) {
    match hooks.next() {
        Some(hook) => watch::search_through(hook, &mut || search_through(hooks, search)),
        None => search(),
    }
}

/// # Safety
///
/// `job` must be the `SearchJob` address that came with a [`MappingEvent::Search`].
unsafe fn run_search(job: usize) {
    let job = job as *mut SearchJob;
    // SAFETY: as the caller promised.
    unsafe { ((*job).0)(job) }
}

extern "C" fn follow_in_all_copies(event: usize, start: usize, len: usize) -> usize {
    // Ignore a mapping call that a copy of the library makes for its own tables. That copy holds its lock, and
    // must not wait for another copy's lock meanwhile.
    if lock::is_held_by_this_thread() || copies::is_call_of_another() {
        return 0;
    }
    if event == MappingEvent::Search as usize {
        let mut hooks = copies::hooks_of_others().chain([follow as MappingHook]);
        // SAFETY: for a `Search` event, `start` is the address of the job.
        search_through(&mut hooks, &mut || unsafe { run_search(start) });
        return 1;
    }
    if event != MappingEvent::DestructorsRun as usize {
        copies::hooks_of_others().for_each(|hook| _ = hook(event, start, len));
    }
    follow(event, start, len)
}

/// This copy's [`MappingHook`](sys::MappingHook).
extern "C" fn follow(event: usize, start: usize, len: usize) -> usize {
    let is_tracked =
        |extent| driver::query(|ledger, proof| ledger.overlaps_a_region(proof, extent));
    let bytes = Extent::new(start, len);
    let mapping = match MappingEvent::from_number(event) {
        None => return 0,
        Some(MappingEvent::Search) => {
            // SAFETY: for a `Search` event, `start` is the address of the job.
            search::around_search(&mut || unsafe { run_search(start) });
            return 1;
        }
        Some(MappingEvent::Exiting) => {
            prepare_for_exit();
            return 0;
        }
        Some(MappingEvent::DestructorsRun) => {
            if !will_hear_of_exit() && procfs::thread_count() == Some(1) {
                prepare_for_exit();
            }
            return 0;
        }
        Some(MappingEvent::Begin) => {
            // A leak search holds the lock, and afterwards restores the page protections that it found. Wait
            // for the search to end, or it would undo this mapping call.
            if lock::is_held() {
                driver::query(|_, _| ());
            }
            return sys::count(&probe::MAPPING_CALLS_BEGUN);
        }
        Some(MappingEvent::End) => return sys::count(&probe::MAPPING_CALLS_ENDED),
        // A copy that has stopped tracking may have chunks anywhere.
        Some(MappingEvent::IsTracked) => return is_tracked(bytes).unwrap_or(true).into(),
        Some(MappingEvent::IsOwnCall) => return lock::is_held_by_this_thread().into(),
        Some(MappingEvent::Protected) => Mapping::Protected,
        Some(MappingEvent::Replaced) => Mapping::Replaced,
        Some(MappingEvent::PlacedByKernel) => Mapping::Reassigned,
        Some(MappingEvent::Unmapped) => Mapping::Unmapped,
        Some(MappingEvent::OpenedByHand) => Mapping::OpenedByHand,
        Some(MappingEvent::ForeignChunk) => Mapping::ForeignChunk,
    };
    let is_request = matches!(mapping, Mapping::OpenedByHand | Mapping::ForeignChunk);
    let extent = if is_request { bytes } else { pages_of(bytes) };
    if matches!(mapping, Mapping::Replaced | Mapping::Reassigned) {
        driver::TURNS.in_step(|turns, _| turns.ledger.forget_released(extent));
    }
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
