//! Drives a tracker call to completion: runs each step on the real CPU, has the shim make the requests that the
//! step has planned, and does the work that is not allowed on the real CPU.
//!
//! ```text
//! a method ─> shim ─> Valgrind ─> plan_on_real_cpu: the ledger decides, the mirror plans
//!              ├────> each planned request, from its stub
//!              └────> attend: wait for a turn, get memory or a label, inspect a region
//! ```

use crate::tracker::backend::NO_OWNER;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::lock::{self, Entry, Shared};
use super::mirror::Mirror;
use super::probe;
use super::turns::{Caller, Turns};
use crate::Tool;
use crate::request::tell;
use crate::support::context::{InStep, Locked};
use crate::sys::{self, Driver, Plan, Task, Verdict, codes, os};
use crate::tracker::ledger::{Findings, Ledger, Op};

pub(super) static TURNS: Shared<Turns> = Shared::new(Turns::new());

/// The driver that finishes a stalled call. Pass it to `sys::run` with the [`Caller`] of the thread that helps.
static HELP: Driver = driver(plan_help);

/// Returns a driver that has only its half for Memcheck.
pub(crate) const fn driver(
    plan_on_real_cpu: unsafe extern "C" fn(usize, *mut Task) -> Plan,
) -> Driver {
    extern "C" fn is_memcheck() -> bool {
        sys::under_memcheck()
    }
    Driver { plan_on_real_cpu, attend, is_memcheck, run_under_asan: None }
}

/// Runs `read` on the ledger as one step. Returns `None` if tracking has stopped.
pub(crate) fn query<R>(mut read: impl FnMut(&mut Ledger<Mirror>, InStep<'_>) -> R) -> Option<R> {
    TURNS.in_step(|turns, proof| read(&mut turns.ledger, proof))
}

/// # Safety
///
/// Must run on the real CPU, with the `task` of a call that uses `calls::OPERATION`.
pub(crate) unsafe extern "C" fn plan_operation(thread: usize, task: *mut Task) -> Plan {
    // SAFETY: as the caller promised. Nothing else uses the task or the operation meanwhile.
    unsafe {
        let task = &mut *task;
        let op = &mut *(task.arguments.pointer.cast::<Op>());
        plan_on_real_cpu(InStep::assume(), thread, &*task.owner.cast(), task, op)
    }
}

/// # Safety
///
/// Must run on the real CPU, with the `task` of a call that uses [`HELP`].
unsafe extern "C" fn plan_help(thread: usize, task: *mut Task) -> Plan {
    // SAFETY: as the caller promised.
    unsafe {
        let task = &mut *task;
        let waiter = &*(task.arguments.pointer.cast::<Caller>());
        state_of_call(task).caller.help(waiter);
        plan_on_real_cpu(InStep::assume(), thread, &NO_OWNER, task, &mut Op::AddOwner)
    }
}

/// What a call keeps from one step to the next.
pub(super) struct CallState {
    pub(super) caller: Caller,
    /// For an allocation from C: whether `set_name` has replaced the task's `c_alloc` arguments with `alloc`.
    pub(super) has_name: bool,
    /// Whether `blocked` is initialised. If so, `attend` drops it when the call ends, which unblocks signals.
    has_blocked_signals: bool,
    blocked: MaybeUninit<os::Uninterrupted>,
}

#[inline(always)]
pub(super) fn state_of_call(task: &mut Task) -> &mut CallState {
    // SAFETY: the shim has zeroed `progress`, and an all-zero `CallState` is a call that has not begun.
    unsafe { &mut *task.progress.cast() }
}

pub(super) fn plan_on_real_cpu(
    proof: InStep<'_>,
    thread: usize,
    owner: &AtomicU32,
    task: &mut Task,
    op: &mut Op,
) -> Plan {
    match lock::entry(proof, thread) {
        Entry::Refused => Verdict::Refused.with_no_requests(),
        Entry::Busy => Verdict::Wait.with_no_requests(),
        Entry::Granted => {
            let (mut number, progress) = (owner.load(Relaxed), state_of_call(task));
            let (caller, is_blocked) = (&mut progress.caller, progress.has_blocked_signals);
            // SAFETY: entry is granted, and this is the only borrow.
            let turns = unsafe { TURNS.get(proof) };
            let plan = turns.step(proof, thread, caller, is_blocked, &mut number, op);
            owner.store(number, Relaxed);
            plan
        }
    }
}

/// Does the work that `verdict` asks for between two steps. Returns whether the call needs another step.
///
/// # Safety
///
/// `task` must be the shim's task for the current call.
pub(super) unsafe extern "C" fn attend(task: *mut Task, verdict: Verdict) -> bool {
    // SAFETY: as the caller promised.
    let CallState { caller, has_blocked_signals, blocked, .. } =
        state_of_call(unsafe { &mut *task });
    match verdict {
        Verdict::Wait => {
            lock::wait(caller.waits);
            caller.waits = caller.waits.saturating_add(1);
        }
        Verdict::Help => finish_interrupted_call(caller),
        Verdict::Supply => supply(),
        Verdict::Inspect => inspect(*caller),
        Verdict::BlockSignals => {
            blocked.write(os::Uninterrupted::new());
            *has_blocked_signals = true;
        }
        Verdict::Again | Verdict::Name | Verdict::Done | Verdict::Refused => {}
    }
    let goes_on = !matches!(verdict, Verdict::Refused | Verdict::Done);
    if !goes_on && *has_blocked_signals {
        // SAFETY: `has_blocked_signals` shows that an earlier call of `attend` initialised `blocked`.
        unsafe { blocked.assume_init_drop() };
    }
    goes_on
}

/// Finishes the stalled call that `waiter` has been waiting for. In a stack trace, the frames below this
/// function belong to the waiter and not to that call, so the report crate looks for this name and drops them.
#[inline(never)]
fn finish_interrupted_call(waiter: &Caller) {
    // Passing the address of a local prevents a tail call, which would remove this frame from the stack.
    let waiter = *waiter;
    // SAFETY: `HELP` takes no owner, and a pointer to a `Caller`.
    unsafe { sys::run(&HELP, ptr::null(), (&raw const waiter).cast_mut().cast()) };
}

/// Runs `work`, which may make system calls, under the lock. Returns `None` if tracking has stopped.
pub(crate) fn locked<R>(work: impl FnOnce(&mut Ledger<Mirror>, Locked<'_>) -> R) -> Option<R> {
    TURNS.locked(|turns, proof| {
        let result = work(&mut turns.ledger, proof);
        // The addresses in `Turns` would hide leaks, so mark it undefined: the leak search skips such words.
        let bytes = [ptr::from_mut(turns) as usize, size_of::<Turns>()];
        tell(Tool::Memcheck, codes::MAKE_MEM_UNDEFINED, bytes);
        result
    })
}

pub(super) fn supply() {
    let supplied = locked(Ledger::supply);
    if supplied == Some(None) {
        lock::stop(
            c"grindmark: out of memory. Tracking has stopped, so reports about tracked memory are \
              wrong from here on.\n",
        );
    }
}

fn inspect(caller: Caller) {
    let Some(Some(expected)) = TURNS.in_step(|turns, proof| turns.inspection(proof, &caller))
    else {
        return;
    };
    let findings = probe::inspect(&expected);
    let counts = TURNS.in_step(|turns, proof| turns.conclude(proof, &caller, findings));
    if let (Some(true), Findings::Opened(at)) = (counts, findings) {
        probe::say_opened(at);
    }
}
