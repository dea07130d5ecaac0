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
//! | `process`, `copies` | follow mapping calls, exit, and other copies of this library |

pub(super) mod dangling;
pub(super) mod driver;
pub(super) mod frequent;
pub(super) mod lock;
pub(super) mod probe;
pub(super) mod process;

mod copies;
mod mirror;
mod options;
mod search;
mod stubs;
mod turns;
