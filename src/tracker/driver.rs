//! Runs the ledger on the real CPU, and does for it what can't be done there.
//!
//! ```text
//! perform ─> shim ─> Valgrind ─> think: take the lock, advance the ledger
//!               └──> each planned request, through its voice
//!    └─ then: release the lock, or get memory or a label and go round again
//! ```

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::State;
use super::ledger::{Birth, Ledger, Op, OwnerCell, Pause};
use crate::names::Site;
use crate::support::lock::{self, Attempt, Guarded};
use crate::sys::{self, Job, os};
use crate::tools::valgrind;
use crate::{Name, Span};

static LEDGER: Guarded<Ledger> = Guarded::new(Ledger::new());
/// Set if memory ran out in the middle of an operation. The ledger is then left alone.
static BROKEN: AtomicBool = AtomicBool::new(false);

// What `think` returns.
const SKIPPED: usize = 0;
const DONE: usize = 1;
const BUSY: usize = 2;
const AGAIN: usize = 3;
const NEEDS_MEMORY: usize = 4;
const NEEDS_LABEL: usize = 5;

#[repr(C)]
struct Task<'a, 'op> {
    /// First, so that `think` can find the rest.
    job: Job,
    owner: &'a OwnerCell,
    op: &'a mut Op<'op>,
    has_lock: bool,
    waits: u32,
}

/// Carries out `op`, if this is Memcheck.
#[cold]
#[inline(never)]
pub(super) fn perform(owner: &OwnerCell, op: &mut Op<'_>) {
    drive(owner, op);
}

/// [`perform`] for an allocation. It takes registers, to add little code to an allocator's fast path.
#[cold]
#[inline(never)]
pub(super) fn alloc(
    state: &State,
    at: *const u8,
    size: usize,
    name: Name,
    site: Site,
    birth: Birth,
) {
    let (body, red_zone) = (Span::new(at, size), state.red_zone);
    drive(&state.owner, &mut Op::Alloc { body, red_zone, name, site, birth });
}

/// Inlined, to leave one frame between the shim and the allocator. Valgrind merges errors whose top
/// four frames are equal, so one more would merge all of an allocator's mistakes of one kind.
/// Memcheck makes each load, store and saved register here costly, so all that is rare is elsewhere.
#[inline(always)]
fn drive(owner: &OwnerCell, op: &mut Op<'_>) {
    let mut task = Task { job: Job::new(think), owner, op, has_lock: false, waits: 0 };
    if !sys::surely_memcheck() && !sys::under_memcheck() {
        return;
    }
    loop {
        // SAFETY: `think` runs only the ledger, which keeps to a job's limits and plans only
        // requests that touch no memory of the program's. The pointer is to the whole of `task`.
        match unsafe { sys::run((&raw mut task).cast()) } {
            DONE => return lock::release(),
            verdict if attend(&mut task, verdict) => {}
            _ => return,
        }
    }
}

/// Does what an unfinished task needs. Returns whether it goes on.
#[inline(never)]
fn attend(task: &mut Task<'_, '_>, verdict: usize) -> bool {
    match verdict {
        AGAIN => {}
        BUSY => {
            os::wait(task.waits);
            task.waits = task.waits.saturating_add(1);
        }
        NEEDS_MEMORY | NEEDS_LABEL => {
            if supply(verdict, task.op).is_none() {
                BROKEN.store(true, Relaxed);
                lock::release();
                valgrind::print(
                    "grindmark: out of memory. Tracking has stopped, so reports about tracked \
                     memory are wrong from here on.",
                );
                return false;
            }
        }
        _ => return false,
    }
    true
}

/// # Safety
///
/// `job` is the start of a [`Task`], and this is running on the real CPU.
unsafe extern "C" fn think(thread: usize, job: *mut Job) -> usize {
    // SAFETY: the shim passes the task that `drive` made, and nothing else uses it meanwhile.
    let task = unsafe { &mut *job.cast::<Task<'_, '_>>() };
    if !task.has_lock {
        if BROKEN.load(Relaxed) {
            return SKIPPED;
        }
        match lock::try_take(thread) {
            Attempt::Taken => task.has_lock = true,
            Attempt::Busy => return BUSY,
            Attempt::Reentered => return SKIPPED,
        }
    }
    // SAFETY: the lock is held until the plan has been made, and there is no other borrow.
    let ledger = unsafe { LEDGER.get() };
    let outcome = ledger.advance(task.owner, task.op);
    let plan = ledger.plan().as_mut_ptr_range();
    (task.job.next, task.job.end) = (plan.start, plan.end);
    match outcome {
        Ok(()) => DONE,
        Err(Pause::Again) => AGAIN,
        Err(Pause::Memory) => NEEDS_MEMORY,
        Err(Pause::Label) => NEEDS_LABEL,
    }
}

/// Called with the lock held. `None` if memory has run out.
fn supply(need: usize, op: &mut Op<'_>) -> Option<()> {
    // SAFETY: `think` took the lock, and its borrow has ended.
    let ledger = unsafe { LEDGER.get() };
    match (need, op) {
        (NEEDS_LABEL, Op::Alloc { name, site, .. }) => return ledger.add_label(*name, site),
        (NEEDS_LABEL, Op::Census(rows)) => return rows.reserve(ledger.label_count()),
        _ => {}
    }
    if ledger.grow()? {
        os::at_exit(tidy_for_exit);
    }
    Some(())
}

extern "C" fn tidy_for_exit() {
    perform(&OwnerCell::new(0), &mut Op::Exit);
}
