//! Runs the ledger on the real CPU, and does for it what can't be done there.
//!
//! ```text
//! perform ─> shim ─> Valgrind ─> plan_on_real_cpu: take the lock, advance the ledger
//!               └──> each planned request, through its stub
//!    └─ then: release the lock, or get memory or a label and go round again
//! ```

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::State;
use super::census::Row;
use super::ledger::{Birth, Ledger, Op, OwnerCell, Pause, Step};
use super::mirror::Mirror;
use crate::names::Site;
use crate::support::cpu::{RealCpu, SimulatedCpu};
use crate::support::lock::{self, Attempt, Guarded};
use crate::support::table::Table;
use crate::sys::{self, Job, os};
use crate::tools::memcheck::Amount;
use crate::tools::valgrind;
use crate::{Name, Span};

static LEDGER: Guarded<Ledger<Mirror>> = Guarded::new(Ledger::new(Mirror::new()));
/// Set if memory ran out in the middle of an operation. The ledger is then left alone.
static BROKEN: AtomicBool = AtomicBool::new(false);

// What `plan_on_real_cpu` returns.
const SKIPPED: usize = 0;
const DONE: usize = 1;
const BUSY: usize = 2;
const AGAIN: usize = 3;
const NEEDS_MEMORY: usize = 4;

enum Work<'a, 'op> {
    Op(&'a mut Op<'op>),
    Census(&'a mut Table<Row>),
    Exit,
}

#[repr(C)]
struct Task<'a, 'op> {
    /// First, so that `plan_on_real_cpu` can find the rest.
    job: Job,
    owner: &'a OwnerCell,
    work: Work<'a, 'op>,
    has_lock: bool,
    waits: u32,
}

/// Carries out `op`, if this is Memcheck.
#[cold]
#[inline(never)]
pub(super) fn perform(owner: &OwnerCell, op: &mut Op<'_>) {
    drive(owner, Work::Op(op));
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
    drive(&state.owner, Work::Op(&mut Op::Alloc { body, red_zone, name, site, birth }));
}

/// Inlined, to leave one frame between the shim and the allocator. Valgrind merges errors whose top
/// four frames are equal, so one more would merge all of an allocator's mistakes of one kind.
/// Memcheck makes each load, store and saved register here costly, so all that is rare is elsewhere.
#[inline(always)]
fn drive<'a>(owner: &'a OwnerCell, work: Work<'a, '_>) {
    let mut task = Task { job: Job::new(plan_on_real_cpu), owner, work, has_lock: false, waits: 0 };
    if !sys::surely_memcheck() && !sys::under_memcheck() {
        return;
    }
    loop {
        // SAFETY: `plan_on_real_cpu` runs only the ledger, which keeps to a job's limits and plans only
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
        NEEDS_MEMORY => {
            if supply(&mut task.work).is_none() {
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
unsafe extern "C" fn plan_on_real_cpu(thread: usize, job: *mut Job) -> usize {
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
    // SAFETY: as the caller promised.
    let cpu = unsafe { RealCpu::assume() };
    ledger.observer.plan.clear();
    let outcome = match &mut task.work {
        Work::Op(op) => ledger.advance(cpu, task.owner, op),
        Work::Census(rows) => count(cpu, ledger, task.owner, rows),
        // Destroying a pool closes its chunks, and a thread that runs on may need them open.
        Work::Exit if ledger.has_openings(cpu) => Ok(()),
        Work::Exit => ledger.observer.tidy_for_exit(cpu),
    };
    let plan = ledger.observer.plan.requests().as_mut_ptr_range();
    (task.job.next, task.job.end) = (plan.start, plan.end);
    match outcome {
        Ok(()) => DONE,
        Err(Pause::Flush) => AGAIN,
        Err(Pause::Supply) => NEEDS_MEMORY,
    }
}

pub(super) fn census(owner: &OwnerCell, rows: &mut Table<Row>) {
    drive(owner, Work::Census(rows));
}

fn count(
    cpu: RealCpu<'_>,
    ledger: &Ledger<Mirror>,
    owner: &OwnerCell,
    rows: &mut Table<Row>,
) -> Step {
    let names = ledger.observer.labels.names();
    if rows.spare() < names.len() {
        return Err(Pause::Supply);
    }
    names.for_each(|name| rows.push((name, Amount::default())));
    ledger.each_live_object(cpu, owner.load(Relaxed), |label, size| {
        let (_, amount) = &mut rows[label.number()];
        (amount.blocks, amount.bytes) = (amount.blocks + 1, amount.bytes + size);
    });
    Ok(())
}

/// Called with the lock held. `None` if memory has run out.
fn supply(work: &mut Work<'_, '_>) -> Option<()> {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    // SAFETY: `plan_on_real_cpu` took the lock and has returned, so its borrow has ended.
    let (ledger, cpu) = unsafe { (LEDGER.get(), SimulatedCpu::assume()) };
    // Memcheck has not seen what the real CPU wrote there.
    crate::memcheck::make_defined(&mut *ledger);
    if let Work::Census(rows) = work {
        return rows.reserve(ledger.observer.labels.names().len());
    }
    if !HAS_BEGUN.load(Relaxed) {
        HAS_BEGUN.store(true, Relaxed);
        os::at_exit(tidy_for_exit);
    }
    ledger.supply(cpu)
}

extern "C" fn tidy_for_exit() {
    drive(&OwnerCell::new(0), Work::Exit);
}
