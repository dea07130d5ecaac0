//! The one lock of this back end.
//!
//! A thread must not be interrupted while it holds the lock. A signal handler that calls the tracker would wait for
//! its own thread, and a collector would wait for a thread that it has parked. Blocking signals prevents both, but
//! costs more than the rest of a call. So we block them only once the program has such a handler. If a holder is
//! interrupted all the same, we stop tracking and open all the regions. That gives no hang and no false finding.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::shadow;
use crate::support::context::{InStep, Locked};
use crate::support::procfs;
use crate::sys::{self, asan, os};

/// libc's handle for the thread that holds the lock, or 0. With `FORKING` set, that thread is inside `fork`.
static HOLDER: AtomicUsize = AtomicUsize::new(0);
const FORKING: usize = 1;
/// The kernel's id for the latest thread to fork.
static FORKER: AtomicUsize = AtomicUsize::new(0);
/// Counts the times that the lock was taken, so that a waiter can tell a busy lock from a stuck one.
static TURNS: AtomicUsize = AtomicUsize::new(0);
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

const SPINS: usize = 200;
/// After this many waits, about a fifth of a second, a thread takes the lock from one that is asleep inside `fork`.
/// That thread may be waiting for an allocator's own lock, which this one holds.
const FORK_PATIENCE: usize = 1000;
/// After this many waits for one holder, at least ten seconds, we take it that the holder will never go on.
const PATIENCE: usize = 50_000;

/// Runs `work`, which must not panic, under the lock. Returns `None` if tracking has stopped.
#[inline(always)]
pub(crate) fn with<R>(work: impl FnOnce(InStep<'_>, Locked<'_>) -> R) -> Option<R> {
    let _uninterrupted = asan::has_handlers().then(os::Uninterrupted::new);
    let before = take(os::thread_handle())?;
    // SAFETY: this thread holds the lock. Under ASan a step is ordinary code, so it has both proofs.
    let result = unsafe { work(InStep::assume(), Locked::assume()) };
    HOLDER.store(before, Release);
    if HAS_STOPPED.load(Relaxed) {
        // We were the interrupted holder, and may have closed bytes since the others gave up on us.
        shadow::open_all_regions();
    }
    Some(result)
}

/// Makes `holder` the lock's holder. Returns the value to store when it is done.
#[inline(always)]
fn take(holder: usize) -> Option<usize> {
    if HAS_STOPPED.load(Relaxed) {
        return None;
    }
    let before = if sys::acquire_if(&HOLDER, 0, holder) { 0 } else { wait_and_take(holder)? };
    let turns = TURNS.load(Relaxed);
    TURNS.store(turns.wrapping_add(1).max(1), Relaxed);
    if turns == 0 {
        os::around_fork(before_fork, after_fork);
    }
    Some(before)
}

#[cold]
fn wait_and_take(holder: usize) -> Option<usize> {
    let (thread, mut turn, mut attempts) = (holder & !FORKING, 0, 0usize);
    while !HAS_STOPPED.load(Acquire) {
        let current = HOLDER.load(Relaxed);
        let is_own_fork = current == thread | FORKING;
        // A fork that is only slow keeps the lock, or its child would get half of a call.
        let is_stuck_fork = current & FORKING != 0
            && attempts > FORK_PATIENCE
            && procfs::is_asleep(FORKER.load(Relaxed));
        let may_take = current == 0 || is_own_fork || is_stuck_fork;
        if may_take && sys::acquire_if(&HOLDER, current, holder) {
            return Some(if is_own_fork { current } else { 0 });
        } else if current == thread || attempts > PATIENCE {
            stop(c"grindmark: not checked: a signal, a jump or a fork interrupted a tracker's call, so tracking has \
                   stopped. Install signal handlers before the first call, and fork with libc's `fork`.");
        } else if let Some(waits) = attempts.checked_sub(SPINS) {
            os::wait(waits);
        }
        core::hint::spin_loop();
        let has_moved_on = core::mem::replace(&mut turn, TURNS.load(Relaxed)) != turn;
        attempts = if has_moved_on { attempts.min(SPINS + 4) } else { attempts } + 1;
    }
    // Another thread may not have finished opening them.
    shadow::open_all_regions();
    None
}

pub(super) fn is_held_by_this_thread() -> bool {
    HOLDER.load(Relaxed) == os::thread_handle()
}

/// Refuses all calls from now on, and writes `message` in ASan's log.
#[cold]
pub(super) fn stop(message: &CStr) {
    shadow::open_all_regions();
    if !HAS_STOPPED.load(SeqCst) {
        HAS_STOPPED.store(true, SeqCst);
        // SAFETY: `message` is a C string.
        unsafe { asan::say(message.as_ptr()) };
    }
}

/// Waits until no call is in progress, so that the child gets a whole ledger.
extern "C" fn before_fork() {
    take(os::thread_handle() | FORKING);
    FORKER.store(os::thread_id(), Relaxed);
}

extern "C" fn after_fork() {
    sys::acquire_if(&HOLDER, os::thread_handle() | FORKING, 0);
}
