//! Finds the lost heap blocks among those that hold both tracked objects and other pointers, as in a header.
//!
//! A pool's header often points at the pool's objects. While the objects are searched individually, the
//! header's pointers count as roots, which would hide the loss of the whole pool. So we first run trial
//! searches that treat each such block as a whole. Memcheck only returns totals, so we detect a lost block by
//! making it a root and seeing whether the number of lost blocks falls.
//!
//! The trials run only at exit, because they would spoil a later search that reports only new leaks.

use super::preparation::Preparation;
use super::{Frozen, bytes_of, mark, ranges};
use crate::Tool;
use crate::request::tell;
use crate::support::table::Table;
use crate::sys::{self, codes};
use crate::tools::{memcheck, valgrind};
use crate::tracker::ledger::Extent;

/// After this many searches we stop bisecting, and treat every block in the remaining groups as lost. Memcheck
/// then judges each of those blocks as a whole.
const MOST_SEARCHES: usize = 256;
/// In a trial, a lost object in one block can keep another block reachable. So if there are at most this many
/// suspects, each suspect also gets a trial of its own.
const MOST_TRIED_ALONE: usize = 8;

/// Returns the blocks in `suspects` that are lost, in address order.
pub(super) fn find(frozen: Frozen<'_>, suspects: Table<Extent>) -> Option<Table<Extent>> {
    let mut trial = Trial { suspects, roots: Table::new(), lost: Table::new(), searches: 0 };
    let count = trial.suspects.len();
    trial.roots.resize(count, 0)?;
    trial.lost.reserve(2 * count)?;
    // Make Valgrind quiet, or each trial would write a leak summary in the log.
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
    /// For each suspect: its address while the trial treats it as a root, and otherwise 0.
    roots: Table<usize>,
    lost: Table<Extent>,
    searches: usize,
}

impl Trial {
    /// Adds the lost suspects in `group` to `self.lost`. `total` counts the lost blocks when no suspect is a
    /// root.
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

    /// Runs a leak search with the suspects in `rooted` as roots, and returns the number of lost blocks.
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

    /// Not inlined, so that no suspect's address is left in a live stack frame for the search to find.
    #[inline(never)]
    fn set_roots(&mut self, rooted: core::ops::Range<usize>) {
        self.roots.fill(0);
        rooted.for_each(|at| self.roots[at] = self.suspects[at].lo);
    }
}
