//! Removing or shrinking a region, which *hands back* its bytes to the program as plain memory.

use super::Region;
use crate::support::store::{Id, NONE};
use crate::tracker::ledger::index::Map;
use crate::tracker::ledger::objects::openings::Reasons;
use crate::tracker::ledger::{Extent, Ledger, Mark, Mistake, Observer, Step};

impl<O: Observer> Ledger<O> {
    /// Removes the regions nested in `region` that overlap `extent`. On success, the caller can make one more
    /// update to the ledger without checking `room()`.
    #[inline(always)]
    pub(crate) fn remove_nested(&mut self, region: Id, extent: Extent) -> Step {
        while let Some(entry) = self.index.first_in(self.regions[region].nested, extent) {
            self.remove_region(self.index.entries[entry].value)?;
        }
        self.room()
    }

    /// Removes a region, after first removing all regions nested in it.
    pub(crate) fn remove_region(&mut self, id: Id) -> Step {
        loop {
            let mut innermost = id;
            while let Some(entry) = self.index.first_in(self.regions[innermost].nested, Extent::ALL)
            {
                innermost = self.index.entries[entry].value;
            }
            self.hand_back(innermost, self.regions[innermost].extent)?;
            self.forget_region(innermost);
            if innermost == id {
                return Ok(());
            }
        }
    }

    /// Forgets the objects and openings in `part`, and marks its bytes as plain memory. `part` must extend to
    /// the region's end and contain no nested region. Memory that has been freed or unmapped keeps its marks.
    /// On success, the caller can make one more update to the ledger without checking `room()`.
    pub(crate) fn hand_back(&mut self, id: Id, part: Extent) -> Step {
        if self.regions[id].handing_back.is_none() {
            self.start_handing_back(id, part)?;
        }
        // A zero-sized object may sit exactly at a region's end. Drop one at the old end, but keep one at the
        // new end.
        let shrinks = part != self.regions[id].extent;
        let empties = Extent { lo: part.lo + shrinks as usize, hi: usize::MAX };
        type Pick = fn(&mut Region) -> &mut Map;
        let maps: [(Pick, Extent); 3] =
            [(|it| &mut it.live, part), (|it| &mut it.dead, part), (|it| &mut it.empty, empties)];
        for (map, range) in maps {
            while let Some(entry) = self.index.first_in(*map(&mut self.regions[id]), range) {
                self.room()?;
                self.withdraw(id, entry);
                self.index.unlink(map(&mut self.regions[id]), entry);
                self.release(entry);
            }
        }
        while let Some((cursor, plain)) = self.regions[id].handing_back.filter(|it| it.0 < part.hi)
        {
            self.room()?;
            let (run, reasons) = self.first_run(id, part.from(cursor));
            if !self.regions[id].health.is_freed && !reasons.is_unmapped() {
                self.observer.mark(plain, run);
            }
            self.set_run(id, run, Reasons::NONE);
            self.regions[id].handing_back = Some((run.hi, plain));
        }
        self.room()?;
        self.regions[id].handing_back = None;
        self.announce_vacancy(id);
        if self.is_unchecked(id) && !self.is_unchecked(self.regions[id].parent) {
            self.observer.set_unchecked(part, false);
        }
        Ok(())
    }

    fn start_handing_back(&mut self, id: Id, part: Extent) -> Step {
        self.room()?;
        self.inspect(id, 0)?;
        let Region { extent, live, dead, plain, health, .. } = self.regions[id];
        if let Some(at) = self.unmapped_while_in_use(id).filter(|_| part == extent) {
            self.mistake_in(id, Mistake::RegionWasFreed, at);
        }
        if !health.is_freed {
            self.condemn(id, live, part);
            self.condemn(id, dead, part);
        }
        self.begin_release(part);
        // If objects are still live, the program may go on to read them, so hand the bytes back as defined.
        let plain = if self.index.first_in(live, part).is_some() { Mark::Defined } else { plain };
        self.regions[id].handing_back = Some((part.lo, plain));
        Ok(())
    }

    fn forget_region(&mut self, id: Id) {
        let Region { entry, parent, host, .. } = self.regions[id];
        self.delist(id);
        self.resize_if_unnamed(id, Extent::EMPTY);
        self.observer.set_vacant(entry, None);
        self.observer.set_extent(id, Extent::EMPTY, self.regions[id].health.backing);
        let mut siblings = self.nested_in(parent);
        self.index.delete(&mut siblings, entry);
        self.set_nested_in(parent, siblings);
        if host != NONE && self.index.first_in(siblings, self.index.entries[host].extent).is_none()
        {
            self.set_host(parent, host, false);
        }
        self.regions[id].serial = 0;
        self.regions.remove(id);
        self.recent_regions.set([NONE; 4]);
    }
}
