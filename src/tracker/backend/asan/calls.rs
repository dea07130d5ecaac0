//! Carries each call through the ledger. Each `extern` function's safety condition is that it gets the task of a
//! call that uses its driver in `backend/calls.rs`, and that call's frame.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::shadow::Shadow;
use super::{lock, memory, reports, step};
use crate::support::context::{InStep, Locked};
use crate::support::store::{Id, NONE};
use crate::support::table::Table;
use crate::sys::asan::Frame;
use crate::sys::{CAllocArguments, Task};
use crate::tracker::backend::NO_OWNER;
use crate::tracker::backend::arguments::{self, Names};
use crate::tracker::ledger::{Ledger, Mapping, Op, Pause, Places};

pub(crate) unsafe extern "C" fn operation(task: *mut Task, frame: Frame) {
    // SAFETY: as the caller promised.
    unsafe { run(&*(*task).owner.cast(), &mut *(*task).arguments.pointer.cast(), frame) }
}

pub(crate) unsafe extern "C" fn allocation<const BIRTH: usize>(task: *mut Task, frame: Frame) {
    // SAFETY: as the caller promised.
    unsafe {
        let (state, mut op) = arguments::allocation::<BIRTH>(task);
        run(&state.owner, &mut op, frame);
    }
}

pub(crate) unsafe extern "C" fn allocation_in_c<N: Names, const BIRTH: usize>(
    task: *mut Task,
    frame: Frame,
) {
    // SAFETY: as the caller promised.
    unsafe {
        let CAllocArguments { name, site, .. } = (*task).arguments.c_alloc;
        arguments::set_name(task, N::find(name, site).unwrap_or_else(|| N::add(name, site)));
        allocation::<BIRTH>(task, frame);
    }
}

pub(crate) unsafe extern "C" fn move_beginning<const TARGET: usize>(task: *mut Task, frame: Frame) {
    // SAFETY: as the caller promised.
    unsafe {
        let (state, mut op) = arguments::move_beginning::<TARGET>(task);
        run(&state.owner, &mut op, frame);
        if let Op::BeginMove(moving) = op {
            (*task).arguments.moving.places.cast::<Places>().write(moving.places);
        }
    }
}

pub(crate) unsafe extern "C" fn move_ending(task: *mut Task, frame: Frame) {
    // SAFETY: as the caller promised.
    unsafe { run(&NO_OWNER, &mut Op::EndMove(*(*task).arguments.pointer.cast::<Places>()), frame) }
}

/// # Safety
///
/// `frame` must be that of the call in progress.
#[inline(always)]
unsafe fn run(owner: &AtomicU32, op: &mut Op, frame: Frame) {
    let errors = step(|ledger, in_step, locked| {
        // SAFETY: as the caller promised.
        unsafe { ledger.observer.begin_call(frame) };
        let number = finish(ledger, in_step, locked, owner.load(Relaxed), op)?;
        if number != NONE {
            owner.store(number, Relaxed);
        }
        while let [.., extent] = *ledger.observer.to_close {
            ledger.observer.to_close.truncate(ledger.observer.to_close.len() - 1);
            finish(ledger, in_step, locked, NONE, &mut Op::Mapping(extent, Mapping::Protected))?;
        }
        (!ledger.observer.errors.is_empty())
            .then(|| core::mem::replace(&mut ledger.observer.errors, Table::new()))
    });
    // A report calls back into the ledger, so the lock must be free.
    if let Some(errors) = errors.flatten() {
        // SAFETY: as the caller promised.
        errors.iter().for_each(|&error| unsafe { reports::raise(error, frame) });
    }
}

/// Runs `op` to its end, and returns its tracker's number. Returns `None` if memory has run out.
#[inline(always)]
fn finish(
    ledger: &mut Ledger<Shadow>,
    in_step: InStep<'_>,
    locked: Locked<'_>,
    owner: Id,
    op: &mut Op,
) -> Option<Id> {
    let number = loop {
        match ledger.begin(in_step, owner, op) {
            Ok(number) => break number,
            Err(pause) => attend(ledger, in_step, locked, pause)?,
        }
    };
    while let Err(pause) = ledger.advance(in_step, op) {
        attend(ledger, in_step, locked, pause)?;
    }
    Some(number)
}

#[cold]
fn attend(
    ledger: &mut Ledger<Shadow>,
    in_step: InStep<'_>,
    locked: Locked<'_>,
    pause: Pause,
) -> Option<()> {
    match pause {
        Pause::Flush => {}
        Pause::Inspect => {
            ledger.conclude_inspection(in_step, memory::inspect(&ledger.inspection(in_step)?))
        }
        Pause::Supply if ledger.supply(locked).is_some() => {}
        Pause::Supply => {
            lock::stop(c"grindmark: out of memory. Tracking has stopped.");
            return None;
        }
    }
    Some(())
}
