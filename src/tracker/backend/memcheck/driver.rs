//! Carries a call through: runs each of its steps on the real CPU, makes the requests that the step
//! has planned, and does for it what can't be done there.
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

/// For `sys::run`, with a tracker's number and an [`Op`].
pub(crate) static OPERATION: Driver = driver(plan_operation);

/// For `sys::run`, with the [`Caller`] that has waited too long for another's call.
static HELP: Driver = driver(plan_help);

pub(super) const fn driver(
    plan_on_real_cpu: unsafe extern "C" fn(usize, *mut Task) -> Plan,
) -> Driver {
    extern "C" fn is_memcheck() -> bool {
        sys::under_memcheck()
    }
    Driver { plan_on_real_cpu, attend, is_memcheck }
}

/// Reads the ledger, in one step. `None` if tracking has stopped.
pub(crate) fn query<R>(mut read: impl FnMut(&mut Ledger<Mirror>, InStep<'_>) -> R) -> Option<R> {
    TURNS.in_step(|turns, proof| read(&mut turns.ledger, proof))
}

/// # Safety
///
/// This runs on the real CPU, and the task is of a call of [`OPERATION`].
unsafe extern "C" fn plan_operation(thread: usize, task: *mut Task) -> Plan {
    // SAFETY: as the caller promised. Nothing else uses the task or the operation meanwhile.
    unsafe {
        let task = &mut *task;
        let op = &mut *(task.arguments.pointer.cast::<Op>());
        plan_on_real_cpu(InStep::assume(), thread, &*task.owner.cast(), task, op)
    }
}

/// # Safety
///
/// This runs on the real CPU, and the task is of a call of [`HELP`].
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
    /// For a birth in a C program: whether its name has been made, and its arguments are now `alloc`.
    pub(super) has_name: bool,
    /// Whether `blocked` holds a value, which the end of the call drops.
    has_blocked_signals: bool,
    blocked: MaybeUninit<os::Uninterrupted>,
}

#[inline(always)]
pub(super) fn state_of_call(task: &mut Task) -> &mut CallState {
    // SAFETY: the shim has zeroed the room, and zeros are a call that has not begun.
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

/// Does what an unfinished task needs. Returns whether it goes on.
///
/// # Safety
///
/// The task is the shim's, which calls this.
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
        // SAFETY: it was written above, at an earlier step.
        unsafe { blocked.assume_init_drop() };
    }
    goes_on
}

/// In a report, the frames below this function are not those of the call that it finishes. The
/// report crate knows it by its name, and drops them.
#[inline(never)]
fn finish_interrupted_call(waiter: &Caller) {
    // The copy keeps this function's frame on the stack.
    let waiter = *waiter;
    // SAFETY: the argument is what the driver takes.
    unsafe { sys::run(&HELP, ptr::null(), (&raw const waiter).cast_mut().cast()) };
}

/// Runs `work`, which may make system calls, under the lock. Returns `None` if tracking has stopped.
pub(super) fn locked<R>(work: impl FnOnce(&mut Ledger<Mirror>, Locked<'_>) -> R) -> Option<R> {
    TURNS.locked(|turns, proof| {
        let result = work(&mut turns.ledger, proof);
        // The addresses in it would hide leaks, but the leak search skips undefined words.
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
    let Some(Some(beliefs)) = TURNS.in_step(|turns, proof| turns.inspection(proof, &caller)) else {
        return;
    };
    let findings = probe::inspect(&beliefs);
    let counts = TURNS.in_step(|turns, proof| turns.conclude(proof, &caller, findings));
    if let (Some(true), Findings::Opened(at)) = (counts, findings) {
        probe::say_opened(at);
    }
}
