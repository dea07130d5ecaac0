//! Following the system calls that change the marks on a region's memory.
//!
//! When `mprotect` or `mmap` makes memory accessible, Memcheck marks every byte accessible
//! (`mc_new_mem_mprotect` and `mc_new_mem_mmap` in `mc_main.c`). That suits live objects, so the ledger only
//! closes the gaps again.

use core::iter::successors;

use crate::support::store::{Id, NONE};
use crate::tracker::ledger::{Extent, Ledger, Mapping, Mark, Observer, Step};

impl<O: Observer> Ledger<O> {
    pub(crate) fn follow_mapping(&mut self, extent: Extent, mapping: Mapping) -> Step {
        if mapping == Mapping::Shared {
            return self.give_up_on(extent);
        }
        if self.progress.region == NONE && !self.progress.has_begun {
            self.progress.region = self.next_region_in(extent, NONE).unwrap_or(NONE);
        }
        while self.progress.region != NONE {
            let region = self.progress.region;
            self.follow_in(region, extent.within(self.regions[region].extent), mapping)?;
            self.progress.go_to(self.next_region_in(extent, region).unwrap_or(NONE));
        }
        self.progress.has_begun = true;
        // Remove the regions that were unmapped while in use. `remove_region` reports that mistake.
        if mapping == Mapping::Reassigned {
            while let Some(region) = self.first_released(extent) {
                self.remove_region(region)?;
            }
        }
        Ok(())
    }

    /// Removes each region that overlaps `extent`, and stops reporting the mistakes of those regions' trackers.
    fn give_up_on(&mut self, extent: Extent) -> Step {
        let mut previous = NONE;
        while let Some(id) = self.next_region_in(extent, previous) {
            // The other process may have written any byte of the region.
            self.regions[id].plain = Mark::Defined;
            self.owners[self.regions[id].owner].is_excused = true;
            previous = id;
        }
        while let Some(id) = self.next_region_in(extent, NONE) {
            self.remove_region(id)?;
        }
        Ok(())
    }

    fn first_released(&self, extent: Extent) -> Option<Id> {
        let mut regions =
            successors(self.next_region_in(extent, NONE), |&it| self.next_region_in(extent, it));
        regions.find(|&id| {
            self.regions[id].handing_back.is_some() || self.unmapped_while_in_use(id).is_some()
        })
    }

    /// Returns the start of an unmapped run, if the whole region was unmapped or the run held a live object.
    /// Otherwise returns `None`, because an allocator may unmap a part of a region that it no longer needs.
    pub(crate) fn unmapped_while_in_use(&self, id: Id) -> Option<usize> {
        let region = &self.regions[id];
        let is_gone = self.unmapped_in(id, Extent::ALL).map(Extent::len).sum::<usize>()
            == region.extent.len();
        let mut runs = self.unmapped_in(id, Extent::ALL);
        runs.find(|&run| is_gone || self.index.first_in(region.live, run).is_some())
            .map(|run| run.lo)
    }

    fn follow_in(&mut self, region: Id, extent: Extent, mapping: Mapping) -> Step {
        match mapping {
            Mapping::Protected => self.close_gaps(region, extent),
            Mapping::Replaced => {
                self.change_runs(region, extent, |reasons| reasons.unmapped(false))?;
                self.close_gaps(region, extent)
            }
            Mapping::Unmapped => self.change_runs(region, extent, |reasons| reasons.unmapped(true)),
            Mapping::Reassigned => {
                // Forget the dead objects, or reports would describe the new mapping's bytes as those objects.
                while let Some(id) = self.index.first_in(self.regions[region].dead, extent) {
                    self.room()?;
                    self.withdraw(region, id);
                    self.index.delete(&mut self.regions[region].dead, id);
                }
                self.follow_in(region, extent, Mapping::Unmapped)
            }
            Mapping::OpenedByHand => self.expose_gaps(region, extent, None),
            Mapping::ForeignChunk => {
                if let Some(id) = self.index.at(self.regions[region].live, extent.lo) {
                    self.index.entries[id].holds_foreign_chunks = true;
                }
                Ok(())
            }
            Mapping::Shared => Ok(()),
        }
    }
}
