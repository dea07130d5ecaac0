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
            let driver = &$crate::tracker::driver::ALLOCATION[$birth as usize];
            let (state, (name, len)) = (core::ptr::from_ref(state).cast(), $name.to_words());
            let (at, site) = ($at as usize, core::ptr::from_ref($site) as usize);
            // SAFETY: as in `run`.
            unsafe { $crate::sys::run_alloc(driver, state, at, $size, name, len, site) }
        }
    };
}

mod api;
mod census;
mod copies;
mod dangling;
mod description;
mod driver;
mod hook;
mod ledger;
mod mirror;
mod pairs;
mod probe;
mod process;
mod scan;
mod turns;

pub use api::Tracker;
#[cfg(grindmark_shim)]
pub(crate) use api::hand_back_for_good;
pub use census::{Census, CensusIter};
pub use description::{Description, ObjectState};
pub use hook::AllocHook;
#[cfg(feature = "allocator-api2")]
pub(crate) use ledger::Birth;
pub use ledger::Unreachable;
pub use pairs::{Access, Move};
pub use process::{begin_remap, end_remap};
pub use scan::{Field, Width};
