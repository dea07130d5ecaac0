//! Going through many objects at once.

use super::entry::Kind;
use super::index::Map;
use super::{Extent, Ledger, Mark, Mistake, Observer, Progress, Step};
use crate::names::{Fate, LabelId};
use crate::support::cpu::RealCpu;
use crate::support::store::{Id, NONE};

impl<O: Observer> Ledger<O> {
    pub(super) fn reset_all(&mut self, owner: Id) -> Step {
        if self.progress.region == NONE {
            self.progress.region = self.owners[owner].first_region;
        }
        while self.progress.region != NONE {
            let region = self.progress.region;
            self.sweep(region, self.regions[region].extent, Fate::Reset)?;
            self.progress = Progress { region: self.regions[region].next, ..Progress::START };
        }
        Ok(())
    }

    pub(super) fn sweep_range(&mut self, owner: Id, range: Extent, fate: Fate) -> Step {
        if range.is_empty() {
            return Ok(());
        }
        if self.progress.region == NONE {
            let Some(region) = self.region_around(Some(owner), range) else {
                self.observer.mistake(Mistake::OutsideRegions, range.lo);
                return Ok(());
            };
            self.progress.region = region;
        }
        self.sweep(self.progress.region, range, fate)
    }

    /// Buries every object in `range`, and makes the range off limits.
    pub(super) fn sweep(&mut self, region: Id, range: Extent, fate: Fate) -> Step {
        let is_whole = range == self.regions[region].extent;
        if !self.progress.is_walking {
            self.remove_nested(region, range)?;
            self.condemn(self.regions[region].live, range);
            let empties = if is_whole { Extent::ALL } else { range };
            while let Some(id) = self.index.first_in(self.regions[region].empty, empties) {
                self.index.delete(&mut self.regions[region].empty, id);
            }
            self.regions[region].is_exposed &= !is_whole;
            self.progress.is_walking = true;
        }

        loop {
            self.room()?;
            let rest = range.from(self.progress.cursor);
            let Some(id) = self.index.first_in(self.regions[region].live, rest) else { break };
            let entry = self.index.entries[id];
            if entry.kind != Kind::MoveSource && range.contains(entry.body()) {
                self.bury(region, id, fate)?;
            } else {
                let cut = entry.body().within(range);
                if entry.kind != Kind::MoveSource && !cut.is_empty() {
                    self.observer.mistake(Mistake::RangeCutsObject, cut.lo);
                }
                self.close_up_to(region, range, entry.extent.lo);
                self.progress.closed_to = entry.extent.hi;
            }
            self.progress.cursor = entry.extent.hi;
        }

        self.close_up_to(region, range, range.hi);
        if is_whole && self.regions[region].live.is_empty() {
            self.regions[region].touched = Extent::EMPTY;
        }
        Ok(())
    }

    fn close_up_to(&mut self, region: Id, range: Extent, hi: usize) {
        let open = Extent { lo: self.progress.closed_to, hi }.within(range);
        self.observer.mark(Mark::NoAccess, open.within(self.regions[region].touched));
    }

    /// Tells the observer which of the objects in `map` this operation is about to remove.
    pub(super) fn condemn(&mut self, map: Map, range: Extent) {
        let mut rest = range;
        while let Some(id) = self.index.first_in(map, rest) {
            let entry = &self.index.entries[id];
            if entry.kind != Kind::MoveSource && range.contains(entry.body()) {
                self.observer.condemn(id);
            }
            rest.lo = entry.extent.hi;
        }
    }

    /// Calls `visit` with the label and the size of each of a tracker's live objects.
    pub(crate) fn each_live_object(
        &self,
        _: RealCpu<'_>,
        owner: Id,
        mut visit: impl FnMut(LabelId, usize),
    ) {
        let mut region = if owner == NONE { NONE } else { self.owners[owner].first_region };
        while region != NONE {
            let mut rest = Extent::ALL;
            while let Some(id) = self.index.first_in(self.regions[region].live, rest) {
                let entry = &self.index.entries[id];
                if entry.kind != Kind::MoveSource {
                    visit(entry.label, entry.body().len());
                }
                rest.lo = entry.extent.hi;
            }
            region = self.regions[region].next;
        }
    }

    /// Whether any bytes outside live objects are open.
    pub(crate) fn has_openings(&self, _: RealCpu<'_>) -> bool {
        (1..=self.regions.highest()).any(|region| self.is_exposed(region))
    }
}
