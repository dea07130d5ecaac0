//! Going through many objects at once.

use super::entry::Kind;
use super::index::Map;
use super::store::{Id, NONE};
use super::{Extent, Ledger, Mark, Pause, Progress, Stage, Step};
use crate::names::Fate;
use crate::support::table::Table;
use crate::sys::Builtin;
use crate::tools::memcheck::Amount;
use crate::tracker::census::Row;

impl Ledger {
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
                self.plan.report(Builtin::OutsideRegions, range.lo);
                return Ok(());
            };
            self.progress.region = region;
        }
        self.sweep(self.progress.region, range, fate)
    }

    /// Buries every object in `range`, and makes the range off limits.
    pub(super) fn sweep(&mut self, region: Id, range: Extent, fate: Fate) -> Step {
        let is_whole = range == self.regions[region].extent;
        if self.progress.stage == Stage::Start {
            self.remove_guests(region, range)?;
            self.doom(self.regions[region].live, range);
            let empties = if is_whole { Extent::ALL } else { range };
            while let Some(id) = self.index.first_in(self.regions[region].empty, empties) {
                self.index.delete(&mut self.regions[region].empty, id);
            }
            self.regions[region].is_exposed &= !is_whole;
            self.progress.stage = Stage::Walk;
        }

        loop {
            self.room()?;
            let rest = range.from(self.progress.cursor);
            let Some(id) = self.index.first_in(self.regions[region].live, rest) else { break };
            let entry = self.index.entries[id];
            if entry.kind != Kind::Leaving && range.contains(entry.body()) {
                self.bury(region, id, fate)?;
            } else {
                let cut = entry.body().within(range);
                if entry.kind != Kind::Leaving && !cut.is_empty() {
                    self.plan.report(Builtin::RangeCutsObject, cut.lo);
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
        self.plan.mark(Mark::NoAccess, open.within(self.regions[region].touched));
    }

    /// Tells the pools which of their chunks are about to go.
    pub(super) fn doom(&mut self, map: Map, range: Extent) {
        let mut rest = range;
        while let Some(id) = self.index.first_in(map, rest) {
            let entry = &self.index.entries[id];
            if range.contains(entry.body()) {
                self.pools.doom(entry.pool);
            }
            rest.lo = entry.extent.hi;
        }
    }

    pub(super) fn census(&self, owner: Id, rows: &mut Table<Row>) -> Step {
        if rows.spare() < self.label_count() {
            return Err(Pause::Label);
        }
        self.labels.names().for_each(|name| rows.push((name, Amount::default())));
        let mut region = self.owners[owner].first_region;
        while region != NONE {
            let mut rest = Extent::ALL;
            while let Some(id) = self.index.first_in(self.regions[region].live, rest) {
                let entry = &self.index.entries[id];
                if entry.kind != Kind::Leaving {
                    let (_, amount) = &mut rows[entry.label.number()];
                    (amount.blocks, amount.bytes) =
                        (amount.blocks + 1, amount.bytes + entry.body().len());
                }
                rest.lo = entry.extent.hi;
            }
            region = self.regions[region].next;
        }
        Ok(())
    }

    /// At exit, drops the tombstones, which would be listed as still reachable.
    pub(super) fn tidy_for_exit(&mut self) -> Step {
        // Destroying a pool closes its chunks, and a thread that runs on may need them open.
        if (1..=self.regions.highest()).any(|region| self.is_exposed(region)) {
            return Ok(());
        }
        while self.progress.cursor < self.pools.highest() as usize {
            self.room()?;
            self.progress.cursor += 1;
            let pool = self.progress.cursor as Id;
            self.progress.any_live |= self.pools.destroy_if_dead(&mut self.plan, pool);
        }
        if !self.progress.any_live {
            self.plan.drop_heap_block();
        }
        Ok(())
    }
}
