//! Parking spots: addresses in the scratch range where a chunk can wait, with no size.
//!
//! A host's chunk is parked until the host's nested regions are removed. When an object leaves a busy region,
//! its old chunk is parked until the chunk's pool is destroyed, which is cheaper than freeing the chunk.

use super::scratch::Scratch;
use crate::support::context::Locked;
use crate::support::store::{Id, NONE, Store};
use crate::support::table::Table;

pub(super) struct Parking {
    /// The spots in use, as linked lists. Each record holds the id of the next spot, or `NONE`.
    spots: Store<Id>,
    /// Each spot's address. The leak search scans this table, so parked chunks are not reported as leaks.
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

    /// Allocates a spot and prepends it to the list that starts at `next`. Returns the new spot's id.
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
