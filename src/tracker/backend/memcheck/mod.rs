//! The back end for Valgrind's Memcheck.
//!
//! | Module | Job |
//! |---|---|
//! | `driver`, `frequent`, `turns`, `lock` | run each step on the real CPU, where no other thread can interleave |
//! | `mirror` | turns the ledger's changes into client requests |
//! | `stubs` | gets objects' names into Memcheck's stack traces |
//! | `probe`, `options` | ask Memcheck about memory, and read its options |
//! | `dangling` | reports what `verify` finds |
//! | `search` | prepares each leak search |
//! | `process`, `copies`, `sharing` | follow mapping calls, forks, exit, and other copies of this library |

// The entry points are macros, so that they add no frame to a report's stack traces.

/// Runs an `Op` for the tracker whose number is in `$owner`. It does nothing under another tool.
macro_rules! run {
    ($owner:expr, $op:expr) => {{
        let owner: &core::sync::atomic::AtomicU32 = $owner;
        let op: *mut $crate::tracker::ledger::Op = $op;
        let (driver, owner) = (&$crate::tracker::backend::OPERATION, core::ptr::from_ref(owner));
        // SAFETY: `OPERATION` takes an owner and an `Op`. The mirror plans no request that touches the
        // program's memory.
        unsafe { $crate::sys::run(driver, owner.cast(), op.cast()) }
    }};
}

/// Runs an `Op` for a tracker. Outside Valgrind it does not even build the `Op`.
macro_rules! perform {
    ($tracker:expr, $op:expr) => {
        if let (true, Some(state)) = ($crate::sys::maybe_valgrind(), $tracker.0.get()) {
            run!(&state.owner, &mut $op);
        }
    };
}

/// Tells a tracker about a new object.
macro_rules! announce {
    ($tracker:expr, $at:expr, $size:expr, $name:expr, $birth:expr, $site:expr) => {
        if let (true, Some(state)) = ($crate::sys::maybe_valgrind(), $tracker.0.get()) {
            let driver = &$crate::tracker::backend::frequent::ALLOCATION[$birth as usize];
            let (state, (name, len)) = (core::ptr::from_ref(state).cast(), $name.to_words());
            let site = core::ptr::from_ref($site).cast();
            // SAFETY: as in `run`.
            unsafe { $crate::sys::run_alloc(driver, state, $at as usize, $size, name, len, site) }
        }
    };
}

/// Begins a move, and writes what `end_move!` needs to `$places`.
macro_rules! begin_move {
    ($state:expr, $from:expr, $to:expr, $target:expr, $places:expr) => {{
        let state: &$crate::tracker::backend::State = $state;
        let places: *mut $crate::tracker::ledger::Places = $places;
        let (driver, size) = $crate::tracker::backend::frequent::move_driver($target);
        let state = core::ptr::from_ref(state).cast();
        // SAFETY: as in `run`.
        unsafe { $crate::sys::run_move(driver, state, $from, $to, size, places.cast()) }
    }};
}

/// Ends the move that `begin_move!` described in `$places`.
macro_rules! end_move {
    ($places:expr) => {{
        let places: *const $crate::tracker::ledger::Places = $places;
        let driver = &$crate::tracker::backend::frequent::END_MOVE;
        // SAFETY: as in `run`.
        unsafe { $crate::sys::run(driver, core::ptr::null(), places.cast_mut().cast()) }
    }};
}

pub(super) mod dangling;
pub(super) mod driver;
pub(crate) mod frequent;
pub(super) mod lock;
pub(super) mod probe;
pub(super) mod process;

mod copies;
mod mirror;
mod options;
mod search;
mod sharing;
mod stubs;
mod turns;
