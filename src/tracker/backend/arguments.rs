//! Builds an `Op` from the few words that an allocation or a move passes in registers.

use core::ffi::c_char;
use core::panic::Location;

use super::State;
use crate::names::Site;
use crate::sys::{AllocArguments, CAllocArguments, MoveArguments, Task};
use crate::tracker::ledger::{Birth, Move, Op, Target};
use crate::{Name, Span};

const BIRTHS: [Birth; 3] = [Birth::Undefined, Birth::Zeroed, Birth::Adopted];

// The kinds of `Target`, as a constant parameter.
pub(super) const SAME_SIZE: usize = 0;
pub(super) const NEW_SIZE: usize = 1;
pub(super) const INTO_OBJECT: usize = 2;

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

/// # Safety
///
/// The task's owner must be a [`State`], and its arguments `alloc`, with a name's words and a site.
#[inline(always)]
pub(super) unsafe fn allocation<'a, const BIRTH: usize>(task: *mut Task) -> (&'a State, Op) {
    // SAFETY: as the caller promised.
    unsafe {
        let AllocArguments { at, size, name, name_len, site } = (*task).arguments.alloc;
        let (body, name) = (Span::new(at as *const u8, size), Name::from_words(name, name_len));
        let (state, site, birth) = (&*(*task).owner.cast::<State>(), &*site.cast(), BIRTHS[BIRTH]);
        (state, Op::Alloc { body, red_zone: state.red_zone, name, site, birth })
    }
}

/// # Safety
///
/// The task's owner must be a [`State`], and its arguments `moving`.
#[inline(always)]
pub(super) unsafe fn move_beginning<'a, const TARGET: usize>(task: *mut Task) -> (&'a State, Op) {
    // SAFETY: as the caller promised.
    let (state, MoveArguments { from, to, size, .. }) =
        unsafe { (&*(*task).owner.cast(), (*task).arguments.moving) };
    let target = match TARGET {
        SAME_SIZE => Target::SameSize,
        NEW_SIZE => Target::NewSize(size),
        _ => Target::Object,
    };
    (state, Op::BeginMove(Move::new(from as usize, to as usize, target)))
}

/// Replaces the task's `c_alloc` arguments with the equivalent `alloc` arguments, which use `name`.
///
/// # Safety
///
/// The task's arguments must be `c_alloc`.
#[inline(always)]
pub(super) unsafe fn set_name(task: *mut Task, name: Name) {
    /// A placeholder that reports never show, because a name from C carries its own allocation site.
    static SITE: Site = Location::caller();
    let ((name, name_len), site) = (name.to_words(), core::ptr::from_ref(SITE).cast());
    // SAFETY: as the caller promised.
    unsafe {
        let CAllocArguments { at, size, .. } = (*task).arguments.c_alloc;
        (*task).arguments.alloc = AllocArguments { at: at as usize, size, name, name_len, site };
    }
}
