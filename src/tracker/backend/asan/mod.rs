//! The back end for AddressSanitizer. `docs/architecture.md` explains its design.
//!
//! | Module | Job |
//! |---|---|
//! | `calls` | carries each call through the ledger |
//! | `lock` | makes a call exclusive, and never hangs in a signal handler or after a fork |
//! | `shadow` | is the ledger's observer: it poisons bytes, and remembers each object's stacks |
//! | `stacks` | stores each distinct stack trace once |
//! | `memory` | asks ASan what a region's memory is |
//! | `reports` | raises our own errors, and adds the object to ASan's reports |

pub(super) mod calls;
pub(super) mod lock;
pub(super) mod memory;
pub(crate) mod reports;

mod shadow;
mod stacks;

use core::cell::UnsafeCell;

use crate::support::context::{InStep, Locked};
use crate::tracker::ledger::Ledger;
use shadow::Shadow;

struct Shared(UnsafeCell<Ledger<Shadow>>);

// SAFETY: only `step` reaches the ledger, and it holds the lock.
unsafe impl Sync for Shared {}

static LEDGER: Shared = Shared(UnsafeCell::new(Ledger::new(Shadow::new())));

/// Runs `work`, which must not panic, under the lock. Returns `None` if tracking has stopped.
#[inline(always)]
fn step<R>(work: impl FnOnce(&mut Ledger<Shadow>, InStep<'_>, Locked<'_>) -> R) -> Option<R> {
    // SAFETY: the lock is held, and the borrow ends with the closure.
    lock::with(|in_step, locked| work(unsafe { &mut *LEDGER.0.get() }, in_step, locked))
}

pub(crate) fn query<R>(read: impl FnOnce(&mut Ledger<Shadow>, InStep<'_>) -> R) -> Option<R> {
    step(|ledger, proof, _| read(ledger, proof))
}

pub(super) fn locked<R>(work: impl FnOnce(&mut Ledger<Shadow>, Locked<'_>) -> R) -> Option<R> {
    step(|ledger, _, proof| work(ledger, proof))
}
