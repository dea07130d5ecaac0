//! Finds out which heap blocks are lost, among those that hold both objects and pointers of their own.
//!
//! A pool's header often points at the pool's objects. While the objects are searched one by one, the
//! header's pointers count as roots, which would hide the loss of the whole pool. So Memcheck is first
//! asked about the blocks as wholes. It only gives totals, so a block is lost if the total falls when
//! that block is made a root.
//!
//! These searches would spoil the next one that reports only new leaks, so they are made only at exit.

use super::preparation::Preparation;
use super::{Frozen, bytes_of, mark, ranges};
use crate::Tool;
use crate::request::tell;
use crate::support::table::Table;
use crate::sys::{self, codes};
use crate::tools::{memcheck, valgrind};
use crate::tracker::ledger::Extent;

/// After so many searches, all of a group that holds a lost block are taken to be lost. Memcheck then
/// judges each of them as a whole.
const MOST_SEARCHES: usize = 256;
/// A lost object in one block can keep another block reachable in a trial. So if there are at most this
/// many, each also gets a trial of its own.
const MOST_TRIED_ALONE: usize = 8;

/// Returns the lost ones among `suspects`, in their order.
pub(super) fn find(frozen: Frozen<'_>, suspects: Table<Extent>) -> Option<Table<Extent>> {
    let mut trial = Trial { suspects, roots: Table::new(), lost: Table::new(), searches: 0 };
    let count = trial.suspects.len();
    trial.roots.resize(count, 0)?;
    trial.lost.reserve(2 * count)?;
    // Each search would write a summary in the log.
    tell(Tool::Memcheck, codes::CLO_CHANGE, [c"-q".as_ptr() as usize]);
    let alone = (0..count).filter(|_| (2..=MOST_TRIED_ALONE).contains(&count)).map(|at| at..at + 1);
    for group in core::iter::once(0..count).chain(alone) {
        let Some(preparation) = Preparation::new(frozen, &trial.suspects[group.clone()]) else {
            break;
        };
        let total = trial.count_lost(0..0);
        if total > 0 {
            trial.bisect(group, total);
        }
        preparation.undo();
    }
    tell(Tool::Memcheck, codes::CLO_CHANGE, [c"-v".as_ptr() as usize]);
    if trial.searches >= MOST_SEARCHES {
        valgrind::print(
            "grindmark: so many pools are lost that the objects of some others were not searched. Free \
             the lost ones, and run this again.",
        );
    }
    let count = ranges::join(&mut trial.lost, 0);
    trial.lost.truncate(count);
    Some(trial.lost)
}

struct Trial {
    suspects: Table<Extent>,
    /// For each suspect: its address while it is to be reachable, or else 0.
    roots: Table<usize>,
    lost: Table<Extent>,
    searches: usize,
}

impl Trial {
    /// `total` is how many blocks are lost while no suspect is a root.
    fn bisect(&mut self, group: core::ops::Range<usize>, total: usize) {
        if self.searches < MOST_SEARCHES && self.count_lost(group.clone()) == total {
            return;
        }
        if group.len() == 1 || self.searches >= MOST_SEARCHES {
            return group.for_each(|at| self.lost.push(self.suspects[at]));
        }
        let middle = group.start + group.len() / 2;
        self.bisect(group.start..middle, total);
        self.bisect(middle..group.end, total);
    }

    /// How many blocks are lost while the suspects in `rooted` are roots.
    fn count_lost(&mut self, rooted: core::ops::Range<usize>) -> usize {
        self.set_roots(rooted);
        let tables = [bytes_of(&self.suspects), bytes_of(&self.lost)];
        tables.into_iter().for_each(|it| mark(codes::MAKE_MEM_UNDEFINED, it));
        sys::clear_registers();
        const TOTALS_ONLY: usize = 1;
        tell(Tool::Memcheck, codes::DO_LEAK_CHECK, [TOTALS_ONLY]);
        tables.into_iter().for_each(|it| mark(codes::MAKE_MEM_DEFINED, it));
        self.searches += 1;
        memcheck::last_leaks().map_or(0, |it| it.lost.blocks)
    }

    /// Out of line, so that no address is left in a live frame.
    #[inline(never)]
    fn set_roots(&mut self, rooted: core::ops::Range<usize>) {
        self.roots.fill(0);
        rooted.for_each(|at| self.roots[at] = self.suspects[at].lo);
    }
}
