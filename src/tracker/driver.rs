//! Carries a call through: runs each of its steps on the real CPU, makes the requests that the step
//! has planned, and does for it what can't be done there.
//!
//! ```text
//! a method ─> shim ─> Valgrind ─> plan_on_real_cpu: the ledger decides, the mirror plans
//!              ├────> each planned request, from its stub
//!              └────> attend: wait for a turn, get memory or a label, inspect a region
//! ```

use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use super::ledger::{Findings, Ledger, Op};
use super::mirror::Mirror;
use super::probe;
use super::turns::{Caller, Turns, Verdict};
use crate::Tool;
use crate::request::tell;
use crate::support::cpu::{RealCpu, SimulatedCpu};
use crate::support::lock::{self, Entry, Shared};
use crate::sys::{self, Driver, Task, codes, os};

pub(super) static TURNS: Shared<Turns> = Shared::new(Turns::new());

/// What a tracker holds.
#[derive(Debug)]
pub(super) struct State {
    /// Its number in the ledger, or 0 until it has one.
    pub(super) owner: AtomicU32,
    pub(super) red_zone: u16,
    /// Whether `verify` takes each pointer to a live object's end as meant for that object.
    pub(super) has_end_pointers: AtomicBool,
}

/// For the operations that are no one tracker's.
pub(super) static NO_OWNER: AtomicU32 = AtomicU32::new(0);

/// For `sys::run`, with a tracker's number and an [`Op`].
pub(super) static OPERATION: Driver = driver(plan_operation);

/// For `sys::run`, with the [`Caller`] that has waited too long for another's call.
static HELP: Driver = driver(plan_help);

pub(super) const fn driver(
    plan_on_real_cpu: unsafe extern "C" fn(usize, *mut Task) -> usize,
) -> Driver {
    extern "C" fn is_memcheck() -> bool {
        sys::under_memcheck()
    }
    Driver { plan_on_real_cpu, attend, is_memcheck }
}

/// Reads the ledger, in one step. `None` if tracking has stopped.
pub(super) fn query<R>(mut read: impl FnMut(&Ledger<Mirror>, RealCpu<'_>) -> R) -> Option<R> {
    TURNS.on_real_cpu(|turns, cpu| read(&turns.ledger, cpu))
}

/// # Safety
///
/// This runs on the real CPU, and the task is of a call of [`OPERATION`].
unsafe extern "C" fn plan_operation(thread: usize, task: *mut Task) -> usize {
    // SAFETY: as the caller promised. Nothing else uses the task or the operation meanwhile.
    unsafe {
        let task = &mut *task;
        let op = &mut *(task.arguments[0].assume_init() as *mut Op);
        plan_on_real_cpu(RealCpu::assume(), thread, &*task.owner.cast(), task, op)
    }
}

/// # Safety
///
/// This runs on the real CPU, and the task is of a call of [`HELP`].
unsafe extern "C" fn plan_help(thread: usize, task: *mut Task) -> usize {
    // SAFETY: as the caller promised.
    unsafe {
        let task = &mut *task;
        let waiter = &*(task.arguments[0].assume_init() as *const Caller);
        state_of_call(task).caller.help(waiter);
        plan_on_real_cpu(RealCpu::assume(), thread, &NO_OWNER, task, &mut Op::AddOwner)
    }
}

/// What a call keeps from one step to the next.
pub(super) struct CallState {
    pub(super) caller: Caller,
    /// Whether the task's arguments have been given a name in place of what stood for it.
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
    cpu: RealCpu<'_>,
    thread: usize,
    owner: &AtomicU32,
    task: &mut Task,
    op: &mut Op,
) -> usize {
    let (plan, verdict) = match lock::entry(cpu, thread) {
        Entry::Refused => (None, Verdict::Refused),
        Entry::Busy => (None, Verdict::Wait),
        Entry::Granted => {
            let (mut number, progress) = (owner.load(Relaxed), state_of_call(task));
            let (caller, is_blocked) = (&mut progress.caller, progress.has_blocked_signals);
            // SAFETY: entry is granted, and this is the only borrow.
            let turns = unsafe { TURNS.get(cpu) };
            let orders = turns.step(cpu, thread, caller, is_blocked, &mut number, op);
            owner.store(number, Relaxed);
            orders
        }
    };
    plan.map_or(verdict as usize, |first| first as usize)
}

/// Does what an unfinished task needs. Returns whether it goes on.
///
/// # Safety
///
/// The task is the shim's, which calls this.
pub(super) unsafe extern "C" fn attend(task: *mut Task, verdict: usize) -> bool {
    // SAFETY: as the caller promised.
    let CallState { caller, has_blocked_signals, blocked, .. } =
        state_of_call(unsafe { &mut *task });
    let is = |candidate: Verdict| verdict == candidate as usize;
    if is(Verdict::Wait) {
        lock::wait(caller.waits);
        caller.waits = caller.waits.saturating_add(1);
    } else if is(Verdict::Help) {
        finish_interrupted_call(caller);
    } else if is(Verdict::Supply) {
        supply();
    } else if is(Verdict::Inspect) {
        inspect(*caller);
    } else if is(Verdict::BlockSignals) {
        blocked.write(os::Uninterrupted::new());
        *has_blocked_signals = true;
    }
    let goes_on = !is(Verdict::Refused) && !is(Verdict::Done);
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
    unsafe { sys::run(&HELP, ptr::null(), (&raw const waiter) as usize) };
}

/// Changes the ledger where that needs system calls. `None` if tracking has stopped.
pub(super) fn locked<R>(
    work: impl FnOnce(&mut Ledger<Mirror>, SimulatedCpu<'_>) -> R,
) -> Option<R> {
    TURNS.locked(|turns, cpu| {
        let result = work(&mut turns.ledger, cpu);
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
    let Some(Some(beliefs)) = TURNS.on_real_cpu(|turns, cpu| turns.inspection(cpu, &caller)) else {
        return;
    };
    let findings = probe::inspect(&beliefs);
    let counts = TURNS.on_real_cpu(|turns, cpu| turns.conclude(cpu, &caller, findings));
    if let (Some(true), Findings::Opened(at)) = (counts, findings) {
        probe::say_opened(at);
    }
}
