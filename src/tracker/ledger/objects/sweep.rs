//! Sweeps: all the objects in a range die at once.

use crate::names::Fate;
use crate::support::store::{Id, NONE};
use crate::tracker::ledger::entry::Kind;
use crate::tracker::ledger::index::Map;
use crate::tracker::ledger::{Extent, Ledger, Mark, Mistake, Observer, Step};

impl<O: Observer> Ledger<O> {
    pub(crate) fn sweep_range(&mut self, range: Extent, fate: Fate) -> Step {
        if range.is_empty() {
            return Ok(());
        }
        if self.progress.region == NONE {
            let Some(region) = self.region_or_report(range, range.lo) else { return Ok(()) };
            self.progress.region = region;
        }
        self.sweep(self.progress.region, range, fate)
    }

    /// Kills every object in `range` and closes its bytes. `Fate::Reset` also ends any exposure in the range.
    pub(crate) fn sweep(&mut self, region: Id, range: Extent, fate: Fate) -> Step {
        let is_whole = range == self.regions[region].extent;
        if !self.progress.has_begun {
            // Inspect now: the sweep closes the bytes, which would hide that a system call had opened them.
            if is_whole {
                self.make_inspection_due(region);
            }
            if !self.inspect_if_due(region, range.lo)? {
                return Ok(());
            }
            self.remove_nested(region, range)?;
            if fate == Fate::Reset {
                self.end_exposure(region, range)?;
            }
            let empties = if is_whole { Extent::ALL } else { range };
            while let Some(id) = self.index.first_in(self.regions[region].empty, empties) {
                self.withdraw(region, id);
                self.index.delete(&mut self.regions[region].empty, id);
                self.room()?;
            }
            let count = self.condemn(region, self.regions[region].live, range);
            self.observer.set_sweep(count, range);
            self.progress.has_begun = true;
        }

        while let Some(id) = self.index.next_in(
            self.regions[region].live,
            self.rest(range),
            self.rest(range) != range,
        ) {
            self.room()?;
            let entry = &self.index.entries[id];
            let (end, body, is_live) = (entry.extent.hi, entry.body(), entry.is_live());
            if is_live && range.contains(body) {
                self.kill(region, id, fate);
            } else if is_live && !body.within(range).is_empty() {
                self.mistake(Mistake::RangeCutsObject, body.within(range).lo);
            }
            self.progress.object_cursor = end;
        }
        self.observer.set_sweep(0, range);

        self.close_gaps(region, range.within(self.regions[region].touched))?;
        if is_whole {
            self.make_inspection_due(region);
            let region = &mut self.regions[region];
            if region.live.is_empty() && region.openings.is_empty() {
                region.touched = Extent::EMPTY;
            }
        }
        Ok(())
    }

    /// Resets a region and marks it retired: the allocator may now free or reuse its memory without notice.
    pub(crate) fn retire(&mut self, id: Id) -> Step {
        // The allocator may write to the closed bytes and read them after removal, so hand them back defined.
        (self.regions[id].is_retired, self.regions[id].plain) = (true, Mark::Defined);
        let (extent, backing) = (self.regions[id].extent, self.regions[id].health.backing);
        self.sweep(id, extent, Fate::Reset)?;
        self.observer.retire(extent, backing);
        Ok(())
    }

    /// The part of `range` that the operation's walk through objects has not yet reached.
    #[inline(always)]
    pub(crate) fn rest(&self, range: Extent) -> Extent {
        range.from(self.progress.object_cursor)
    }

    /// Calls `Observer::condemn` for each object in `map` and `range` that this operation will both remove and
    /// close. Returns their number. Skips an unnamed region, whose objects have no chunks to remove.
    pub(crate) fn condemn(&mut self, region: Id, map: Map, range: Extent) -> usize {
        if !O::WANTS_CONDEMNED || self.regions[region].is_unnamed {
            return 0;
        }
        let (mut rest, mut count) = (range, 0);
        while let Some(id) = self.index.next_in(map, rest, rest != range) {
            let entry = &self.index.entries[id];
            let is_inside = entry.kind != Kind::MoveSource && range.contains(entry.body());
            rest.lo = entry.extent.hi;
            if is_inside && !self.is_open(region, entry.extent) {
                self.observer.condemn(id);
                count += 1;
            }
        }
        count
    }
}
