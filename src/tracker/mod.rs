//! [`Tracker`]: the allocator says what happened, the ledger records it, and the mirror picks the
//! requests that tell Memcheck. `docs/architecture.md` follows one object through all of them.

// These are macros, and not functions, so that they leave no line in a report's stacks.

/// Carries out an operation for the tracker whose number is in `$owner`, if this is Memcheck.
macro_rules! run {
    ($owner:expr, $op:expr) => {{
        let owner: &core::sync::atomic::AtomicU32 = $owner;
        let op: *mut $crate::tracker::ledger::Op = $op;
        let (driver, owner) = (&$crate::tracker::driver::OPERATION, core::ptr::from_ref(owner));
        // SAFETY: the arguments are what the driver takes. The mirror plans only requests that
        // touch no memory of the program's.
        unsafe { $crate::sys::run(driver, owner.cast(), op as usize) }
    }};
}

/// Carries out a tracker's operation, which is not built outside Valgrind.
macro_rules! perform {
    ($tracker:expr, $op:expr) => {
        if let (true, Some(state)) = ($crate::sys::maybe_valgrind(), $tracker.0.get()) {
            run!(&state.owner, &mut $op);
        }
    };
}

/// Tells a tracker of a new object.
macro_rules! announce {
    ($tracker:expr, $at:expr, $size:expr, $name:expr, $birth:expr, $site:expr) => {
        if let (true, Some(state)) = ($crate::sys::maybe_valgrind(), $tracker.0.get()) {
            let driver = &$crate::tracker::frequent::ALLOCATION[$birth as usize];
            let (state, (name, len)) = (core::ptr::from_ref(state).cast(), $name.to_words());
            let (at, site) = ($at as usize, core::ptr::from_ref($site) as usize);
            // SAFETY: as in `run`.
            unsafe { $crate::sys::run_alloc(driver, state, at, $size, name, len, site) }
        }
    };
}

/// Begins a move under Memcheck, and has its places written to `$places`.
macro_rules! begin_move {
    ($state:expr, $from:expr, $to:expr, $target:expr, $places:expr) => {{
        let (state, places): (
            &$crate::tracker::driver::State,
            *mut $crate::tracker::ledger::Places,
        ) = ($state, $places);
        let (driver, size) = $crate::tracker::frequent::move_driver($target);
        let state = core::ptr::from_ref(state).cast();
        // SAFETY: as in `run`.
        unsafe {
            $crate::sys::run_with(
                driver,
                state,
                $from as usize,
                $to as usize,
                size,
                places as usize,
            )
        }
    }};
}

/// Ends the move whose places have been written to `$places`.
macro_rules! end_move {
    ($places:expr) => {{
        let places: *const $crate::tracker::ledger::Places = $places;
        // SAFETY: as in `run`.
        unsafe {
            $crate::sys::run(
                &$crate::tracker::frequent::END_MOVE,
                core::ptr::null(),
                places as usize,
            )
        }
    }};
}

mod api;
mod census;
mod copies;
mod dangling;
mod description;
mod driver;
mod end_pointers;
mod frequent;
mod hook;
mod in_c;
mod ledger;
mod mirror;
mod pairs;
mod probe;
mod process;
mod scan;
mod search;
mod sharing;
mod turns;

pub use api::Tracker;
pub use census::{Census, CensusIter};
pub use description::{Description, ObjectState};
pub use frequent::Names;
pub use hook::AllocHook;
pub use in_c::{
    ADOPTED, UNDEFINED, ZEROED, alloc_in_c, begin_move_in_c, begin_move_into_in_c, end_move_in_c,
};
#[cfg(feature = "tracked")]
pub(crate) use ledger::Birth;
pub use ledger::Unreachable;
pub use pairs::{Access, Move};
pub use process::{begin_remap, end_remap};
pub use scan::{Field, Width};
#[cfg(feature = "global-alloc")]
pub(crate) use {ledger::BlockEvent, process::note_block};
