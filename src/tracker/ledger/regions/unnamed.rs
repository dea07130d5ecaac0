//! Unnamed regions, in which the observer marks each object's bytes but keeps no record of the object.
//!
//! The ledger still records their objects as usual. Only a garbage region can be unnamed, because no leak is
//! ever reported there. A region stops being unnamed when another region is nested in it.

use crate::support::store::Id;
use crate::tracker::ledger::{Backing, Extent, Ledger, Observer, Step, Unreachable};

impl<O: Observer> Ledger<O> {
    /// Makes a new region unnamed, if the region qualifies and `Observer::omits_names` asks for that.
    pub(crate) fn omit_names_if_allowed(&mut self, id: Id) {
        let region = &mut self.regions[id];
        // The leak search skips a heap block that holds a chunk, and scans at most 4 GiB of the chunk. In a
        // larger block, it could miss pointers that lie beyond the region's single chunk.
        let is_too_large = matches!(region.health.backing, Backing::HeapBlock(block) if block.len() > u32::MAX as usize);
        if region.unreachable == Unreachable::Garbage
            && !is_too_large
            && self.observer.omits_names()
        {
            region.is_unnamed = true;
            self.observer.set_unnamed(region.entry, Extent::EMPTY, region.extent);
        }
    }

    /// If the region is unnamed, tells the observer its `new` extent. An empty `new` means removal.
    pub(crate) fn resize_if_unnamed(&mut self, id: Id, new: Extent) {
        let region = &self.regions[id];
        if region.is_unnamed && !region.is_being_named {
            self.observer.set_unnamed(region.entry, region.extent, new);
        }
    }

    /// Turns an unnamed region into a normal region, so that one of its objects can become a host. Announces
    /// each live object to the observer. On success, the caller can make one more update without checking
    /// `room()`.
    pub(crate) fn name_objects(&mut self, id: Id) -> Step {
        if !self.regions[id].is_unnamed {
            return Ok(());
        }
        self.resize_if_unnamed(id, Extent::EMPTY);
        self.regions[id].is_being_named = true;
        while let Some(entry) = self.index.first_in(self.regions[id].live, self.rest(Extent::ALL)) {
            self.room()?;
            if self.index.entries[entry].is_live() {
                let mut object = self.object(id, entry);
                object.is_unnamed = false;
                self.observer.rename(&object);
            }
            self.progress.object_cursor = self.index.entries[entry].extent.hi;
        }
        (self.regions[id].is_unnamed, self.regions[id].is_being_named) = (false, false);
        self.announce_vacancy(id);
        self.room()
    }
}
