//! Unnamed regions: those whose objects the observer follows only by their marks.
//!
//! The ledger keeps their objects like any others. Only a garbage region can be unnamed, since no
//! leak is ever reported in one, and only while no region is nested in it.

use crate::support::store::Id;
use crate::tracker::ledger::{Backing, Extent, Ledger, Observer, Step, Unreachable};

impl<O: Observer> Ledger<O> {
    /// Makes a new region an unnamed one, if it can be and the observer wants that.
    pub(crate) fn omit_names_if_allowed(&mut self, id: Id) {
        let region = &mut self.regions[id];
        // The leak search skips a heap block that holds a chunk, and scans 4 GiB of a chunk at most.
        let is_too_large = matches!(region.health.backing, Backing::HeapBlock(block) if block.len() > u32::MAX as usize);
        if region.unreachable == Unreachable::Garbage
            && !is_too_large
            && self.observer.omits_names()
        {
            region.is_unnamed = true;
            self.observer.set_unnamed(region.entry, Extent::EMPTY, region.extent);
        }
    }

    /// An unnamed region has changed its size, or is being removed if `new` is empty.
    pub(crate) fn resize_if_unnamed(&mut self, id: Id, new: Extent) {
        let region = &self.regions[id];
        if region.is_unnamed && !region.is_being_named {
            self.observer.set_unnamed(region.entry, region.extent, new);
        }
    }

    /// Gives the live objects of an unnamed region their names, so that one of them can be a host.
    /// If this succeeds, there is room for one more step.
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
