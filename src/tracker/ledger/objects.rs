//! An object's birth and death.

use super::entry::{Entry, Kind};
use super::store::{Id, NONE};
use super::{Extent, Ledger, Mark, Pause, Stage, Step};
use crate::Span;
use crate::names::{Fate, LabelId};
use crate::sys::Builtin;

/// What a new object's bytes hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Birth {
    Undefined,
    Zeroed,
    /// Whatever was written there before it was announced.
    Adopted,
}

#[derive(Clone, Copy)]
pub(super) struct NewObject {
    pub(super) body: Span,
    pub(super) red_zone: u16,
    pub(super) label: LabelId,
    pub(super) birth: Birth,
}

impl Ledger {
    pub(super) fn alloc(&mut self, owner: Id, object: NewObject) -> Step {
        let NewObject { body, red_zone, label, birth } = object;
        if body.len == 0 {
            self.add_empty(owner, body.start, red_zone, label);
            return Ok(());
        }
        let (body, extent) = (body.extent(), body.extent().grown(red_zone as usize));
        if self.progress.stage == Stage::Start {
            let Some(region) = self.region_around(Some(owner), extent) else {
                self.plan.report(Builtin::OutsideRegions, body.lo);
                return Ok(());
            };
            let keep_marks = birth == Birth::Adopted;
            self.make_way(region, extent, NONE)?;

            let entry = Entry { red_zone, label, ..Entry::new(Kind::Live, extent) };
            let id = self.index.entries.add(entry);
            self.move_in(region, id);
            self.add_chunk(region, id, self.label_speaker(id, Fate::Live), keep_marks);
            match birth {
                Birth::Undefined => {
                    for part in self.labels.parts(label) {
                        let [lo, hi] = [part.start, part.end].map(|it| body.lo.saturating_add(it));
                        self.plan.mark_as(
                            part.voice,
                            Mark::Undefined,
                            Extent { lo, hi }.within(body),
                        );
                    }
                }
                Birth::Zeroed => self.plan.mark(Mark::Defined, body),
                Birth::Adopted => self.close_red_zones(extent, body),
            }
        }
        Ok(())
    }

    pub(super) fn close_red_zones(&mut self, extent: Extent, body: Extent) {
        for zone in extent.outside(body) {
            self.plan.mark(Mark::NoAccess, zone);
        }
    }

    /// Removes everything that overlaps `extent`, except the entry `spared`. If this succeeds,
    /// there is room for one more step.
    pub(super) fn make_way(&mut self, region: Id, extent: Extent, spared: Id) -> Step {
        let mut in_the_way = self.index.first_in(self.regions[region].live, extent);
        if in_the_way == Some(spared) {
            let rest = extent.from(self.index.entries[spared].extent.hi);
            in_the_way = self.index.first_in(self.regions[region].live, rest);
        }
        if let Some(id) = in_the_way {
            self.evict(region, id, extent)?;
            // Evicting can remove regions, so whatever the caller has looked up is stale.
            return Err(Pause::Again);
        }
        let mut rest = extent;
        while let Some(id) = self.index.first_in(self.regions[region].dead, rest) {
            self.room()?;
            let dead = self.index.entries[id].extent;
            rest.lo = dead.hi;
            self.remove_chunk(id);
            self.index.delete(&mut self.regions[region].dead, id);
        }
        self.room()
    }

    /// Reports that the allocator has handed out a live object's bytes, and forgets that object.
    fn evict(&mut self, region: Id, id: Id, wanted: Extent) -> Step {
        self.room()?;
        let Entry { extent, kind, .. } = self.index.entries[id];
        if kind != Kind::Leaving && !core::mem::replace(&mut self.progress.reported, true) {
            self.plan.report(Builtin::ObjectOverlaps, extent.within(wanted).lo);
        }
        self.remove_guests(region, extent)?;
        self.remove_chunk(id);
        self.move_out(region, id);
        self.index.entries.remove(id);
        Ok(())
    }

    pub(super) fn free(&mut self, owner: Id, at: usize) -> Step {
        if self.take_empty(owner, at).is_some() {
            return Ok(());
        }
        let Some((region, id)) = self.find_or_report(owner, at) else { return Ok(()) };
        self.free_entry(region, id)
    }

    pub(super) fn free_entry(&mut self, region: Id, id: Id) -> Step {
        let body = self.index.entries[id].body();
        self.remove_guests(region, body)?;
        self.bury(region, id, Fate::Freed)?;
        self.plan.mark(Mark::NoAccess, body);
        Ok(())
    }

    /// Turns a live entry into a tombstone. The caller then makes its bytes off limits.
    pub(super) fn bury(&mut self, region: Id, id: Id, fate: Fate) -> Step {
        self.room()?;
        self.remove_chunk(id);
        self.move_out(region, id);
        self.add_tombstone(region, id, fate);
        Ok(())
    }

    pub(super) fn add_tombstone(&mut self, region: Id, id: Id, fate: Fate) {
        self.index.entries[id].kind = Kind::Dead;
        self.index.link(&mut self.regions[region].dead, id);
        self.add_chunk(region, id, self.label_speaker(id, fate), false);
    }

    /// The live object that starts at `at`, and its region.
    pub(super) fn find_or_report(&mut self, owner: Id, at: usize) -> Option<(Id, Id)> {
        let mut region = self.region_at(Some(owner), at).unwrap_or(NONE);
        while region != NONE && self.regions[region].owner == owner {
            if let Some(id) = self.index.at(self.regions[region].live, at) {
                let entry = &self.index.entries[id];
                if entry.kind != Kind::Leaving && entry.body().lo == at {
                    return Some((region, id));
                }
            }
            region = self.regions[region].parent;
        }
        self.plan.report(Builtin::NoLiveObject, at);
        None
    }

    /// An object of no size may be at the very end of its region.
    fn region_of_empty(&self, owner: Id, at: usize) -> Option<Id> {
        let before = || self.region_at(Some(owner), at.checked_sub(1)?);
        self.region_at(Some(owner), at).or_else(before).filter(|_| at != usize::MAX)
    }

    /// Objects of no size are only counted: their chunks would overlap their neighbours'.
    pub(super) fn add_empty(&mut self, owner: Id, at: usize, red_zone: u16, label: LabelId) {
        let Some(region) = self.region_of_empty(owner, at) else { return };
        let empties = &mut self.regions[region].empty;
        let entry = Entry::new(Kind::Empty, Extent { lo: at, hi: at + 1 });
        let known = self.index.at(*empties, at);
        let id = known.unwrap_or_else(|| self.index.add(empties, entry));
        let entry = &mut self.index.entries[id];
        (entry.link, entry.red_zone, entry.label) = (entry.link.saturating_add(1), red_zone, label);
    }

    pub(super) fn take_empty(&mut self, owner: Id, at: usize) -> Option<Entry> {
        let region = self.region_of_empty(owner, at)?;
        let id = self.index.at(self.regions[region].empty, at)?;
        self.index.entries[id].link -= 1;
        let entry = self.index.entries[id];
        if entry.link == 0 {
            self.index.delete(&mut self.regions[region].empty, id);
        }
        Some(entry)
    }
}
