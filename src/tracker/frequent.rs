//! The drivers of the calls that are made for each object: births and moves.
//!
//! Memcheck slows each load and store. So these calls pass only a few words, and their operations are
//! put together on the real CPU.

use core::ffi::c_char;
use core::mem::MaybeUninit;
use core::panic::Location;

use super::driver::{self, NO_OWNER, State, driver, plan_on_real_cpu, state_of_call};
use super::ledger::{Birth, Move, Op, Places, Target};
use super::turns::Verdict;
use crate::names::Site;
use crate::support::cpu::RealCpu;
use crate::sys::{Driver, Task};
use crate::{Name, Span};

const BIRTHS: [Birth; 3] = [Birth::Undefined, Birth::Zeroed, Birth::Adopted];

/// For `sys::run_alloc`, with a tracker's [`State`]. They are in the order of [`Birth`].
pub(super) static ALLOCATION: [Driver; 3] =
    [driver(plan_allocation::<0>), driver(plan_allocation::<1>), driver(plan_allocation::<2>)];

const SAME_SIZE: usize = 0;
const NEW_SIZE: usize = 1;
const INTO_OBJECT: usize = 2;

/// The driver that begins a move, and the size to give it. It is for `sys::run_with`, with a tracker's
/// [`State`], the two addresses, that size, and where to write the [`Places`].
#[inline(always)]
pub(super) fn move_driver(target: Target) -> (&'static Driver, usize) {
    match target {
        Target::SameSize => (const { &driver(plan_move_beginning::<SAME_SIZE>) }, 0),
        Target::NewSize(size) => (const { &driver(plan_move_beginning::<NEW_SIZE>) }, size),
        Target::Object => (const { &driver(plan_move_beginning::<INTO_OBJECT>) }, 0),
    }
}

/// For `sys::run`, with the address of those places.
pub(super) static END_MOVE: Driver = driver(plan_move_ending);

/// How the C library finds the name for a birth, from the two words that the program has given it.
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

    /// Makes the name that [`Self::find`] lacks.
    fn add(word: *const c_char, site: *const c_char) -> Name;
}

/// For `sys::run_with`, with a tracker's [`State`], an address, a size, and the two words for `N`.
#[inline(always)]
pub(super) fn allocation_in_c<N: Names, const BIRTH: usize>() -> &'static Driver {
    const { &Driver { attend: attend_in_c::<N>, ..driver(plan_allocation_in_c::<N, BIRTH>) } }
}

/// # Safety
///
/// The call has set that many of the task's arguments.
#[inline(always)]
unsafe fn arguments<const COUNT: usize>(task: &Task) -> [usize; COUNT] {
    // SAFETY: as the caller promised.
    unsafe { task.arguments.as_ptr().cast::<[usize; COUNT]>().read() }
}

/// # Safety
///
/// This runs on the real CPU, and the task's owner is a [`State`]. Its arguments start with an address, a
/// size and a name's words.
#[inline(always)]
unsafe fn plan_birth(thread: usize, task: &mut Task, birth: Birth, site: Site) -> usize {
    // SAFETY: as the caller promised.
    unsafe {
        let ([at, size, name, name_len], state) = (arguments(task), &*task.owner.cast::<State>());
        let (body, name) = (Span::new(at as *const u8, size), Name::from_words(name, name_len));
        let mut op = Op::Alloc { body, red_zone: state.red_zone, name, site, birth };
        plan_on_real_cpu(RealCpu::assume(), thread, &state.owner, task, &mut op)
    }
}

/// # Safety
///
/// This runs on the real CPU, and the task is of a call of [`ALLOCATION`].
unsafe extern "C" fn plan_allocation<const BIRTH: usize>(thread: usize, task: *mut Task) -> usize {
    // SAFETY: as the caller promised. `announce!` has passed a name's words and a site.
    unsafe {
        let [.., site] = arguments::<5>(&*task);
        plan_birth(thread, &mut *task, BIRTHS[BIRTH], &*(site as *const _))
    }
}

/// # Safety
///
/// This runs on the real CPU, and the task is of a call of [`allocation_in_c`].
unsafe extern "C" fn plan_allocation_in_c<N: Names, const BIRTH: usize>(
    thread: usize,
    task: *mut Task,
) -> usize {
    // SAFETY: as the caller promised.
    unsafe {
        let task = &mut *task;
        if !state_of_call(task).has_name {
            let [_, _, word, site] = arguments(task);
            let Some(name) = N::find(word as _, site as _) else { return Verdict::Name as usize };
            set_name(task, name);
        }
        plan_birth(thread, task, BIRTHS[BIRTH], Location::caller())
    }
}

/// # Safety
///
/// The task is the shim's, of a call of [`allocation_in_c`].
unsafe extern "C" fn attend_in_c<N: Names>(task: *mut Task, verdict: usize) -> bool {
    // SAFETY: as the caller promised.
    unsafe {
        if verdict == Verdict::Name as usize {
            let [_, _, word, site] = arguments(&*task);
            set_name(&mut *task, N::add(word as _, site as _));
        }
        driver::attend(task, verdict)
    }
}

#[inline(always)]
fn set_name(task: &mut Task, name: Name) {
    let (start, len) = name.to_words();
    (task.arguments[2], task.arguments[3]) = (MaybeUninit::new(start), MaybeUninit::new(len));
    state_of_call(task).has_name = true;
}

/// # Safety
///
/// This runs on the real CPU, and the task is of a call of [`move_driver`].
unsafe extern "C" fn plan_move_beginning<const TARGET: usize>(
    thread: usize,
    task: *mut Task,
) -> usize {
    // SAFETY: as the caller promised.
    unsafe {
        let task = &mut *task;
        let ([from, to, size, places], state) = (arguments(task), &*task.owner.cast::<State>());
        let has_begun = state_of_call(task).caller.has_begun();
        let target = match TARGET {
            SAME_SIZE => Target::SameSize,
            NEW_SIZE => Target::NewSize(size),
            _ => Target::Object,
        };
        let mut op = Op::BeginMove(Move::new(from, to, target));
        let answer = plan_on_real_cpu(RealCpu::assume(), thread, &state.owner, task, &mut op);
        // Only the step that begins the call fills them in.
        if let (false, Op::BeginMove(moving)) = (has_begun, op) {
            (places as *mut Places).write(moving.places);
        }
        answer
    }
}

/// # Safety
///
/// This runs on the real CPU, and the task is of a call of [`END_MOVE`].
unsafe extern "C" fn plan_move_ending(thread: usize, task: *mut Task) -> usize {
    // SAFETY: as the caller promised.
    unsafe {
        let [places] = arguments(&*task);
        let mut op = Op::EndMove(*(places as *const Places));
        plan_on_real_cpu(RealCpu::assume(), thread, &NO_OWNER, &mut *task, &mut op)
    }
}
