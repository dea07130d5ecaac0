//! The steps of the most frequent calls: allocating and moving an object.
//!
//! Memcheck slows down each load and store in simulated code. So these calls pass only a few words, and the
//! `Op` is built from those words on the real CPU. Each function's safety condition is that it gets the task of a
//! call that uses its driver in `calls.rs`, and that a `plan_` function runs on the real CPU.

use super::driver::{self, plan_on_real_cpu, state_of_call};
use crate::support::context::InStep;
use crate::sys::{CAllocArguments, Plan, Task, Verdict};
use crate::tracker::backend::NO_OWNER;
use crate::tracker::backend::arguments::{self, Names};
use crate::tracker::ledger::{Op, Places};

pub(crate) unsafe extern "C" fn plan_allocation<const BIRTH: usize>(
    thread: usize,
    task: *mut Task,
) -> Plan {
    // SAFETY: as the caller promised.
    unsafe {
        let (state, mut op) = arguments::allocation::<BIRTH>(task);
        plan_on_real_cpu(InStep::assume(), thread, &state.owner, &mut *task, &mut op)
    }
}

pub(crate) unsafe extern "C" fn plan_allocation_in_c<N: Names, const BIRTH: usize>(
    thread: usize,
    task: *mut Task,
) -> Plan {
    // SAFETY: as the caller promised.
    unsafe {
        if !state_of_call(&mut *task).has_name {
            let CAllocArguments { name, site, .. } = (*task).arguments.c_alloc;
            let Some(name) = N::find(name, site) else { return Verdict::Name.with_no_requests() };
            arguments::set_name(task, name);
            state_of_call(&mut *task).has_name = true;
        }
        plan_allocation::<BIRTH>(thread, task)
    }
}

pub(crate) unsafe extern "C" fn attend_in_c<N: Names>(task: *mut Task, verdict: Verdict) -> bool {
    // SAFETY: as the caller promised.
    unsafe {
        if verdict == Verdict::Name {
            let CAllocArguments { name, site, .. } = (*task).arguments.c_alloc;
            arguments::set_name(task, N::add(name, site));
            state_of_call(&mut *task).has_name = true;
        }
        driver::attend(task, verdict)
    }
}

pub(crate) unsafe extern "C" fn plan_move_beginning<const TARGET: usize>(
    thread: usize,
    task: *mut Task,
) -> Plan {
    // SAFETY: as the caller promised.
    unsafe {
        let ((state, mut op), task) = (arguments::move_beginning::<TARGET>(task), &mut *task);
        let has_begun = state_of_call(task).caller.has_begun();
        let plan = plan_on_real_cpu(InStep::assume(), thread, &state.owner, task, &mut op);
        // Only the step that begins the call computes `places`, so later steps must not overwrite them.
        if let (false, Op::BeginMove(moving)) = (has_begun, op) {
            task.arguments.moving.places.cast::<Places>().write(moving.places);
        }
        plan
    }
}

pub(crate) unsafe extern "C" fn plan_move_ending(thread: usize, task: *mut Task) -> Plan {
    // SAFETY: as the caller promised.
    unsafe {
        let mut op = Op::EndMove(*(*task).arguments.pointer.cast::<Places>());
        plan_on_real_cpu(InStep::assume(), thread, &NO_OWNER, &mut *task, &mut op)
    }
}
