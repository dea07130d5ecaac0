//! Parking spots: addresses in the scratch range where a chunk can wait, with no size.
//!
//! A host's chunk waits there for its nested regions to go. The old chunk of an object that has left
//! a busy region waits there for its pool to be destroyed, which is cheaper than freeing it.

use super::scratch::Scratch;
use crate::support::context::Locked;
use crate::support::store::{Id, NONE, Store};
use crate::support::table::Table;

pub(super) struct Parking {
    /// The spots in use. Each holds the next of its list, or `NONE`.
    spots: Store<Id>,
    /// Each spot's address, for the leak search to find.
    roots: Table<usize>,
}

impl Parking {
    pub(super) const fn new() -> Self {
        Self { spots: Store::new(), roots: Table::new() }
    }

    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.spots.has_room()
    }

    pub(super) fn supply(&mut self, proof: Locked<'_>) -> Option<()> {
        let highest =
            self.spots.supply(proof).filter(|&highest| highest < Scratch::PARKING_SPOTS)?;
        self.roots.reserve(highest + 1 - self.roots.len())
    }

    /// Takes a spot, and puts it at the head of the list `next`. Returns its number.
    pub(super) fn take(&mut self, scratch: Scratch, next: Id) -> Id {
        let spot = self.spots.add(next);
        *self.roots.entry(spot as usize) = scratch.parking_spot(spot).lo;
        spot
    }

    pub(super) fn release(&mut self, mut list: Id) {
        while list != NONE {
            self.spots.remove(list);
            list = self.spots[list];
        }
    }
}
