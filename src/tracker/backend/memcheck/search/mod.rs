//! Prepares each leak search, so that Memcheck classifies tracked objects as it does blocks from `malloc`.
//!
//! Left alone, Memcheck's search (`mc_leakcheck.c`) gets two things wrong about pool chunks:
//!
//! - It skips a heap block that holds any chunk. It then misses the pointers in that block's header, and never
//!   reports the block as lost.
//! - It treats all writable memory outside its heap as roots, including any chunks there. A lost cycle in a
//!   mapping or a static then keeps itself reachable.
//!
//! [`Preparation`] corrects both for the duration of one search. This module applies it around each search that
//! the program or `cargo grind` asks for, and before the search that Memcheck makes at exit.

mod lost_blocks;
mod pages;
mod preparation;
mod ranges;

use super::driver::TURNS;
use super::lock;
use super::mirror::Mirror;
use crate::request::tell;
use crate::support::context::{InStep, Locked};
use crate::support::table::Table;
use crate::tools::valgrind;
use crate::tracker::backend::NO_OWNER;
use crate::tracker::ledger::{Extent, Ledger, Op};
use crate::{Tool, sys};
use preparation::Preparation;

/// Runs `search`, which asks Memcheck for a leak search, with everything prepared for it.
pub(super) fn around_search(search: &mut dyn FnMut()) {
    let has_searched = freeze(|frozen| {
        let preparation = Preparation::new(frozen, &[])?;
        sys::clear_registers();
        search();
        preparation.undo();
        Some(())
    });
    if has_searched.is_none() {
        search();
    }
}

/// Prepares for the search at exit, and stops tracking. No other thread may be running.
pub(super) fn before_last_search() {
    freeze(|frozen| {
        let frozen = Frozen { is_at_exit: true, ..frozen };
        let preparation = Preparation::new(frozen, &[])?;
        let preparation = match preparation.blocks_with_pointers() {
            None => preparation,
            Some(suspects) => {
                preparation.undo();
                Preparation::new(frozen, &lost_blocks::find(frozen, suspects)?)?
            }
        };
        preparation.make_permanent();
        lock::stop_quietly();
        Some(())
    });
    sys::clear_registers();
}

/// Proves that this thread holds the lock and no call is in progress, so the ledger can't change.
#[derive(Clone, Copy)]
struct Frozen<'lock> {
    proof: Locked<'lock>,
    /// Whether it is known that no other thread is left.
    is_at_exit: bool,
}

/// Runs `work` under the lock, once no call is in progress. Returns `None` if tracking has stopped or `work`
/// fails.
fn freeze(mut work: impl FnMut(Frozen<'_>) -> Option<()>) -> Option<()> {
    loop {
        // Another thread's call may have requests left to make. An empty operation waits for it, or finishes
        // it.
        run!(&NO_OWNER, &mut Op::Nothing);
        let outcome = lock::with(|proof| {
            let is_idle = TURNS.in_step_under_lock(proof, |turns, proof| turns.is_idle(proof));
            is_idle.then(|| work(Frozen { proof, is_at_exit: false }))
        })?;
        if let Some(outcome) = outcome {
            return outcome;
        }
    }
}

impl Frozen<'_> {
    /// Runs `work` on the real CPU, where it can read the ledger and is quick with long lists.
    fn in_step<R>(self, mut work: impl FnMut(&Ledger<Mirror>, InStep<'_>) -> R) -> R {
        TURNS.in_step_under_lock(self.proof, |turns, proof| work(&turns.ledger, proof))
    }

    /// Collects what `produce` emits. It runs `produce` twice, first to count, as a step can't grow a table.
    fn list<T>(
        self,
        produce: impl Fn(&Ledger<Mirror>, InStep<'_>, &mut dyn FnMut(T)),
    ) -> Option<Table<T>> {
        let count = self.in_step(|ledger, proof| {
            let mut count = 0;
            produce(ledger, proof, &mut |_| count += 1);
            count
        });
        let mut items = Table::new();
        items.reserve(count)?;
        self.in_step(|ledger, proof| produce(ledger, proof, &mut |item| items.push(item)));
        Some(items)
    }

    /// Like [`Self::list`] for ranges, but sorts the result and joins ranges that touch or overlap.
    fn set(
        self,
        produce: impl Fn(&Ledger<Mirror>, InStep<'_>, &mut dyn FnMut(Extent)),
    ) -> Option<Table<Extent>> {
        let mut set = self.list(|ledger, proof, emit| {
            produce(ledger, proof, &mut |it: Extent| {
                if !it.is_empty() {
                    emit(it);
                }
            });
        })?;
        let count = self.in_step(|_, _| ranges::join(&mut set, 0));
        set.truncate(count);
        Some(set)
    }

    /// Returns the parts of `set` that the ledger knows to be inaccessible.
    fn closed_in(self, set: &[Extent]) -> Option<Table<Extent>> {
        self.set(|ledger, proof, emit| {
            set.iter().for_each(|&it| ledger.each_closed(proof, it, emit))
        })
    }
}

/// Returns the address range of a table's memory, including its spare capacity.
fn bytes_of<T>(table: &Table<T>) -> Extent {
    Extent::new(table.as_ptr() as usize, (table.len() + table.spare()) * size_of::<T>())
}

fn say_no_proc<T>() -> Option<T> {
    valgrind::print(
        "grindmark: not checked: the leak search may be wrong about tracked objects. It needs /proc, a \
         free descriptor, and a process that may be dumped.",
    );
    None
}

/// Marks `bytes` by making the request `code`, which is one of Memcheck's `MAKE_MEM` requests.
fn mark(code: usize, bytes: Extent) {
    tell(Tool::Memcheck, code, [bytes.lo, bytes.len()]);
}
