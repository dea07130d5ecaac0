//! Specialised drivers for the most frequent calls: allocating and moving an object.
//!
//! Memcheck slows down each load and store in simulated code. So these calls pass only a few words, and the
//! `Op` is built from those words on the real CPU.

use core::ffi::c_char;
use core::panic::Location;

use super::driver::{self, driver, plan_on_real_cpu, state_of_call};
use crate::names::Site;
use crate::support::context::InStep;
use crate::sys::{AllocArguments, CAllocArguments, Driver, MoveArguments, Plan, Task, Verdict};
use crate::tracker::backend::{NO_OWNER, State};
use crate::tracker::ledger::{Birth, Move, Op, Places, Target};
use crate::{Name, Span};

const BIRTHS: [Birth; 3] = [Birth::Undefined, Birth::Zeroed, Birth::Adopted];

/// The allocation drivers, indexed by [`Birth`]. Pass one to `sys::run_alloc` with a tracker's [`State`].
pub(crate) static ALLOCATION: [Driver; 3] =
    [driver(plan_allocation::<0>), driver(plan_allocation::<1>), driver(plan_allocation::<2>)];

const SAME_SIZE: usize = 0;
const NEW_SIZE: usize = 1;
const INTO_OBJECT: usize = 2;

/// Returns the driver that begins a move, and the size argument for it. Pass both to `sys::run_move`, with a
/// tracker's [`State`], the source and destination addresses, and a pointer that receives the [`Places`].
#[inline(always)]
pub(crate) fn move_driver(target: Target) -> (&'static Driver, usize) {
    match target {
        Target::SameSize => (const { &driver(plan_move_beginning::<SAME_SIZE>) }, 0),
        Target::NewSize(size) => (const { &driver(plan_move_beginning::<NEW_SIZE>) }, size),
        Target::Object => (const { &driver(plan_move_beginning::<INTO_OBJECT>) }, 0),
    }
}

/// The driver that ends a move. Pass it to `sys::run` with a pointer to the move's [`Places`].
pub(crate) static END_MOVE: Driver = driver(plan_move_ending);

/// How the C API gets the [`Name`] for an allocation, from the name and site that the C program has passed.
///
/// # Safety
///
/// `find` runs on the real CPU, so it must not fault, panic, make a system call or a request, or touch
/// thread-local storage.
pub unsafe trait Names {
    /// # Safety
    ///
    /// `site` is null or a C string.
    unsafe fn find(word: *const c_char, site: *const c_char) -> Option<Name>;

    /// Creates the name after [`Self::find`] has returned `None`. This runs as ordinary code, outside a step.
    fn add(word: *const c_char, site: *const c_char) -> Name;
}

/// Returns the driver for `sys::run_c_alloc`, which takes a [`State`], an address, a size, a name and a site.
#[inline(always)]
pub(crate) fn allocation_in_c<N: Names, const BIRTH: usize>() -> &'static Driver {
    const { &Driver { attend: attend_in_c::<N>, ..driver(plan_allocation_in_c::<N, BIRTH>) } }
}

/// # Safety
///
/// Must run on the real CPU, with the `task` of a call that uses [`ALLOCATION`].
unsafe extern "C" fn plan_allocation<const BIRTH: usize>(thread: usize, task: *mut Task) -> Plan {
    // SAFETY: as the caller promised. `announce!` has passed a name's words and a site.
    unsafe {
        let AllocArguments { at, size, name, name_len, site } = (*task).arguments.alloc;
        let (body, name) = (Span::new(at as *const u8, size), Name::from_words(name, name_len));
        let (state, site, birth) = (&*(*task).owner.cast::<State>(), &*site.cast(), BIRTHS[BIRTH]);
        let mut op = Op::Alloc { body, red_zone: state.red_zone, name, site, birth };
        plan_on_real_cpu(InStep::assume(), thread, &state.owner, &mut *task, &mut op)
    }
}

/// # Safety
///
/// Must run on the real CPU, with the `task` of a call that uses [`allocation_in_c`].
unsafe extern "C" fn plan_allocation_in_c<N: Names, const BIRTH: usize>(
    thread: usize,
    task: *mut Task,
) -> Plan {
    // SAFETY: as the caller promised.
    unsafe {
        if !state_of_call(&mut *task).has_name {
            let CAllocArguments { name, site, .. } = (*task).arguments.c_alloc;
            let Some(name) = N::find(name, site) else { return Verdict::Name.with_no_requests() };
            set_name(&mut *task, name);
        }
        plan_allocation::<BIRTH>(thread, task)
    }
}

/// Replaces the task's `c_alloc` arguments with the equivalent `alloc` arguments, which use `name`.
///
/// # Safety
///
/// The active field of `task.arguments` must be `c_alloc`.
#[inline(always)]
unsafe fn set_name(task: &mut Task, name: Name) {
    /// A placeholder that reports never show, because a name from C carries its own allocation site.
    static SITE: Site = Location::caller();
    // SAFETY: as the caller promised.
    let CAllocArguments { at, size, .. } = unsafe { task.arguments.c_alloc };
    let ((name, name_len), site) = (name.to_words(), core::ptr::from_ref(SITE).cast());
    task.arguments.alloc = AllocArguments { at: at as usize, size, name, name_len, site };
    state_of_call(task).has_name = true;
}

/// # Safety
///
/// `task` must be the shim's task for a call that uses [`allocation_in_c`].
unsafe extern "C" fn attend_in_c<N: Names>(task: *mut Task, verdict: Verdict) -> bool {
    // SAFETY: as the caller promised.
    unsafe {
        if verdict == Verdict::Name {
            let CAllocArguments { name, site, .. } = (*task).arguments.c_alloc;
            set_name(&mut *task, N::add(name, site));
        }
        driver::attend(task, verdict)
    }
}

/// # Safety
///
/// Must run on the real CPU, with the `task` of a call that uses [`move_driver`].
unsafe extern "C" fn plan_move_beginning<const TARGET: usize>(
    thread: usize,
    task: *mut Task,
) -> Plan {
    // SAFETY: as the caller promised.
    unsafe {
        let task = &mut *task;
        let MoveArguments { from, to, size, places } = task.arguments.moving;
        let state = &*task.owner.cast::<State>();
        let has_begun = state_of_call(task).caller.has_begun();
        let target = match TARGET {
            SAME_SIZE => Target::SameSize,
            NEW_SIZE => Target::NewSize(size),
            _ => Target::Object,
        };
        let mut op = Op::BeginMove(Move::new(from as usize, to as usize, target));
        let plan = plan_on_real_cpu(InStep::assume(), thread, &state.owner, task, &mut op);
        // Only the step that begins the call computes `places`, so later steps must not overwrite them.
        if let (false, Op::BeginMove(moving)) = (has_begun, op) {
            places.cast::<Places>().write(moving.places);
        }
        plan
    }
}

/// # Safety
///
/// Must run on the real CPU, with the `task` of a call that uses [`END_MOVE`].
unsafe extern "C" fn plan_move_ending(thread: usize, task: *mut Task) -> Plan {
    // SAFETY: as the caller promised.
    unsafe {
        let mut op = Op::EndMove(*(*task).arguments.pointer.cast::<Places>());
        plan_on_real_cpu(InStep::assume(), thread, &NO_OWNER, &mut *task, &mut op)
    }
}
