//! [`Tracker`]: the allocator says what happened, the ledger records it, and the mirror picks the
//! requests that tell Memcheck. `docs/architecture.md` follows one object through all of them.

/// Carries out an operation, which is not built outside Valgrind. A macro, so that it leaves no
/// frame and no closure in a debug build.
macro_rules! perform {
    ($tracker:expr, $op:expr) => {
        if let (true, Some(state)) = ($crate::sys::maybe_valgrind(), $tracker.0.get()) {
            $crate::tracker::driver::perform(&state.owner, &mut $op);
        }
    };
}

mod api;
mod census;
mod copies;
mod driver;
mod hook;
mod ledger;
mod mirror;
mod pairs;
mod probe;
mod process;
mod turns;

pub use api::Tracker;
pub use census::{Census, CensusIter};
pub use hook::AllocHook;
#[cfg(feature = "allocator-api2")]
pub(crate) use ledger::Birth;
pub use ledger::Unreachable;
pub use pairs::{Access, Move};
