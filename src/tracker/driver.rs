//! Carries a call through: runs each of its steps on the real CPU, makes the requests that the step
//! has planned, and does for it what can't be done there.
//!
//! ```text
//! perform ─> shim ─> Valgrind ─> plan_on_real_cpu: the ledger decides, the mirror plans
//!    ^          └──> each planned request, from its stub
//!    └─ attend: wait for a turn, get memory or a label, inspect a region
//! ```

use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::ledger::{Birth, Findings, Ledger, Op};
use super::mirror::Mirror;
use super::probe;
use super::turns::{Caller, Turns, Verdict};
use crate::names::Site;
use crate::request::tell;
use crate::support::cpu::RealCpu;
use crate::support::lock::{self, Entry, Shared};
use crate::sys::{self, Job, codes, os};
use crate::{Name, Span, Tool};

static TURNS: Shared<Turns> = Shared::new(Turns::new());

/// What a tracker holds.
#[derive(Debug)]
pub(super) struct State {
    /// Its number in the ledger, or 0 until it has one.
    pub(super) owner: AtomicU32,
    pub(super) red_zone: u16,
}

/// For the operations that are no one tracker's.
pub(super) static NO_OWNER: AtomicU32 = AtomicU32::new(0);

#[repr(C)]
struct Task<'a> {
    /// First, so that `plan_on_real_cpu` can find the rest.
    job: Job,
    owner: &'a AtomicU32,
    op: &'a mut Op,
    caller: Caller,
    blocked_signals: Option<os::Uninterrupted>,
}

/// Carries out `op`, if this is Memcheck.
#[cold]
#[inline(never)]
pub(super) fn perform(owner: &AtomicU32, op: &mut Op) {
    drive(owner, op, None);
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
    drive(&state.owner, &mut Op::Alloc { body, red_zone, name, site, birth }, None);
}

/// Reads the ledger, in one step. `None` if tracking has stopped.
pub(super) fn query<R>(mut read: impl FnMut(&Ledger<Mirror>, RealCpu<'_>) -> R) -> Option<R> {
    TURNS.on_real_cpu(|turns, cpu| read(&turns.ledger, cpu))
}

/// Inlined, to leave one frame between the shim and the allocator. Valgrind merges errors whose top
/// four frames are equal, so one more would merge all of an allocator's mistakes of one kind.
/// Memcheck makes each load, store and saved register here costly, so all that is rare is elsewhere.
#[inline(always)]
fn drive(owner: &AtomicU32, op: &mut Op, helping: Option<&Caller>) {
    if !sys::surely_memcheck() && !sys::under_memcheck() {
        return;
    }
    let caller = match helping {
        None => Caller::NEW,
        Some(waiter) => waiter.helper(),
    };
    let mut task =
        Task { job: Job::new(plan_on_real_cpu), owner, op, caller, blocked_signals: None };
    loop {
        // SAFETY: the ledger and the mirror keep to a job's limits, and plan only requests that touch
        // no memory of the program's. The pointer is to the whole of `task`.
        let verdict = unsafe { sys::run((&raw mut task).cast()) };
        if verdict == Verdict::Done as usize || !attend(&mut task, verdict) {
            return;
        }
    }
}

/// # Safety
///
/// `job` is the start of a [`Task`], and this is running on the real CPU.
unsafe extern "C" fn plan_on_real_cpu(thread: usize, job: *mut Job) -> usize {
    // SAFETY: the shim passes the task that `drive` made, and nothing else uses it meanwhile.
    let (task, cpu) = unsafe { (&mut *job.cast::<Task<'_>>(), RealCpu::assume()) };
    let (plan, verdict) = match lock::entry(cpu, thread) {
        Entry::Refused => (None, Verdict::Refused),
        Entry::Busy => (None, Verdict::Wait),
        Entry::Granted => {
            let mut owner = task.owner.load(Relaxed);
            // SAFETY: entry is granted, and this is the only borrow.
            let turns = unsafe { TURNS.get(cpu) };
            let is_blocked = task.blocked_signals.is_some();
            let orders = turns.step(cpu, thread, &mut task.caller, is_blocked, &mut owner, task.op);
            task.owner.store(owner, Relaxed);
            orders
        }
    };
    let plan = plan.unwrap_or(ptr::null_mut()..ptr::null_mut());
    (task.job.next, task.job.end) = (plan.start, plan.end);
    verdict as usize
}

/// Does what an unfinished task needs. Returns whether it goes on.
#[inline(never)]
fn attend(task: &mut Task<'_>, verdict: usize) -> bool {
    let is = |candidate: Verdict| verdict == candidate as usize;
    if is(Verdict::Wait) {
        lock::wait(task.caller.waits);
        task.caller.waits = task.caller.waits.saturating_add(1);
    } else if is(Verdict::Help) {
        finish_interrupted_call(&task.caller);
    } else if is(Verdict::Supply) {
        supply();
    } else if is(Verdict::Inspect) {
        inspect(task.caller);
    } else if is(Verdict::BlockSignals) {
        task.blocked_signals = Some(os::Uninterrupted::new());
    }
    !is(Verdict::Refused)
}

/// In a report, the frames below this function are not those of the call that it finishes. The
/// report crate knows it by its name, and drops them.
#[inline(never)]
fn finish_interrupted_call(waiter: &Caller) {
    drive(&NO_OWNER, &mut Op::AddOwner, Some(waiter));
}

fn supply() {
    let supplied = TURNS.locked(|turns, cpu| {
        let supplied = turns.ledger.supply(cpu);
        // The addresses in it would hide leaks, but the leak search skips undefined words.
        tell(
            Tool::Memcheck,
            codes::MAKE_MEM_UNDEFINED,
            [ptr::from_mut(turns) as usize, size_of::<Turns>()],
        );
        supplied
    });
    if supplied == Some(None) {
        lock::stop(
            c"grindmark: out of memory. Tracking has stopped, so reports about tracked memory are \
              wrong from here on.\n",
        );
    }
}

fn inspect(caller: Caller) {
    let Some(Some(beliefs)) = TURNS.on_real_cpu(|turns, cpu| turns.inspection(cpu, &caller)) else {
        return;
    };
    let findings = probe::inspect(&beliefs);
    let counts = TURNS.on_real_cpu(|turns, cpu| turns.conclude(cpu, &caller, findings));
    if let (Some(true), Findings::Opened(at)) = (counts, findings) {
        probe::say_opened(at);
    }
}
