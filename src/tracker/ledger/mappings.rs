//! Following the system calls that change the marks on a region's memory.
//!
//! Memcheck makes every byte accessible that `mprotect` or `mmap` does (`mc_new_mem_mprotect` and
//! `mc_new_mem_mmap` in `mc_main.c`). That is right for live objects, so only the gaps are closed.

use super::{Extent, Ledger, Mapping, Observer, Step};
use crate::support::store::{Id, NONE};

impl<O: Observer> Ledger<O> {
    pub(super) fn follow_mapping(&mut self, extent: Extent, mapping: Mapping) -> Step {
        if self.progress.region == NONE && !self.progress.has_begun {
            self.progress.region = self.next_region_in(extent, NONE).unwrap_or(NONE);
        }
        while self.progress.region != NONE {
            let region = self.progress.region;
            self.follow_in(region, extent.within(self.regions[region].extent), mapping)?;
            self.progress.go_to(self.next_region_in(extent, region).unwrap_or(NONE));
        }
        self.progress.has_begun = true;
        if mapping == Mapping::Reassigned {
            // Removing them reports that their memory was unmapped first.
            while let Some(region) = self.next_region_in(extent, NONE) {
                self.remove_region(region)?;
            }
        }
        Ok(())
    }

    fn follow_in(&mut self, region: Id, extent: Extent, mapping: Mapping) -> Step {
        match mapping {
            Mapping::Protected => self.close_gaps(region, extent),
            Mapping::Replaced => {
                self.change_runs(region, extent, |reasons| reasons.unmapped(false))?;
                self.close_gaps(region, extent)
            }
            Mapping::Unmapped | Mapping::Reassigned => {
                self.change_runs(region, extent, |reasons| reasons.unmapped(true))
            }
            Mapping::OpenedByHand => self.expose_gaps(region, extent, None),
        }
    }
}
