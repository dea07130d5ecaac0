//! [`Tracker`], in four layers. Each uses only the ones below it.
//!
//! - `api` has the public methods. Each one describes what the allocator did as an `Op`.
//! - `query` answers `census`, `describe` and `verify`.
//! - `backend` runs each `Op` on the ledger, and keeps the checker in step with the result.
//! - `ledger` records what is where and what it is called. It knows no checker.
//!
//! `docs/architecture.md` follows one object through all of them.

#[macro_use]
pub(crate) mod backend;

mod api;
mod ledger;
mod query;

pub use api::guards::{Access, Move};
pub use api::hook::AllocHook;
pub use api::{Tracker, in_c};
#[cfg(feature = "tracked")]
pub(crate) use ledger::Birth;
#[cfg(feature = "global-alloc")]
pub(crate) use ledger::BlockEvent;
pub use ledger::Unreachable;
pub use query::census::{Census, CensusIter};
pub use query::description::{Description, ObjectState};
pub use query::verify::{Field, Width};
