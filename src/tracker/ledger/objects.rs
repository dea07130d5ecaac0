//! An object's birth and death.

use super::entry::{Entry, Kind};
use super::{Extent, Ledger, Mark, Marks, Mistake, Object, Observer, Pause, Step, Unreachable};
use crate::Span;
use crate::names::{Fate, LabelId};
use crate::support::store::{Id, NONE};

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

impl<O: Observer> Ledger<O> {
    pub(super) fn alloc(&mut self, owner: Id, object: NewObject) -> Step {
        let NewObject { body, red_zone, label, birth } = object;
        if body.len == 0 {
            self.add_empty(owner, body.start, red_zone, label);
            return Ok(());
        }
        let (body, extent) = (body.extent(), body.extent().grown(red_zone as usize));
        let Some(region) = self.region_around(Some(owner), extent) else {
            self.observer.mistake(Mistake::OutsideRegions, body.lo);
            return Ok(());
        };
        self.make_way(region, extent, NONE)?;

        let id =
            self.index.entries.add(Entry { red_zone, label, ..Entry::new(Kind::Live, extent) });
        self.link_live(region, id);
        let object = self.object(region, id);
        let marks = if birth == Birth::Adopted { Marks::Keep } else { Marks::Replace };
        self.observer.add(&object, Fate::Live, marks);
        match birth {
            Birth::Undefined => self.observer.mark_parts_unwritten(&object),
            Birth::Zeroed => self.observer.mark(Mark::Defined, body),
            Birth::Adopted => self.close_red_zones(extent, body),
        }
        Ok(())
    }

    /// Entry `id`, as the observer is told of it.
    #[inline(always)]
    pub(super) fn object(&self, region: Id, id: Id) -> Object {
        let entry = &self.index.entries[id];
        let can_leak = matches!(self.regions[region].unreachable, Unreachable::Leak);
        Object { id, body: entry.body(), red_zone: entry.red_zone, label: entry.label, can_leak }
    }

    /// Tells the observer that entry `id` is going, if it is an object.
    #[inline(always)]
    pub(super) fn withdraw(&mut self, region: Id, id: Id) {
        if matches!(self.index.entries[id].kind, Kind::Live | Kind::Host | Kind::Dead) {
            self.observer.remove(&self.object(region, id));
        }
    }

    pub(super) fn close_red_zones(&mut self, extent: Extent, body: Extent) {
        for zone in extent.outside(body) {
            self.observer.mark(Mark::NoAccess, zone);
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
            return Err(Pause::Flush);
        }
        let mut rest = extent;
        while let Some(id) = self.index.first_in(self.regions[region].dead, rest) {
            self.room()?;
            let dead = self.index.entries[id].extent;
            rest.lo = dead.hi;
            self.withdraw(region, id);
            self.index.delete(&mut self.regions[region].dead, id);
        }
        self.room()
    }

    /// Reports that the allocator has handed out a live object's bytes, and forgets that object.
    fn evict(&mut self, region: Id, id: Id, wanted: Extent) -> Step {
        self.room()?;
        let Entry { extent, kind, .. } = self.index.entries[id];
        if kind != Kind::MoveSource && !core::mem::replace(&mut self.progress.has_reported, true) {
            self.observer.mistake(Mistake::ObjectOverlaps, extent.within(wanted).lo);
        }
        self.remove_nested(region, extent)?;
        self.withdraw(region, id);
        self.unlink_live(region, id);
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
        self.remove_nested(region, body)?;
        self.bury(region, id, Fate::Freed)?;
        self.observer.mark(Mark::NoAccess, body);
        Ok(())
    }

    /// Turns a live entry into a tombstone. The caller then makes its bytes off limits.
    pub(super) fn bury(&mut self, region: Id, id: Id, fate: Fate) -> Step {
        self.room()?;
        self.withdraw(region, id);
        self.unlink_live(region, id);
        self.add_tombstone(region, id, fate);
        Ok(())
    }

    pub(super) fn add_tombstone(&mut self, region: Id, id: Id, fate: Fate) {
        self.index.entries[id].kind = Kind::Dead;
        self.index.link(&mut self.regions[region].dead, id);
        self.observer.add(&self.object(region, id), fate, Marks::Replace);
    }

    /// The live object that starts at `at`, and its region.
    pub(super) fn find_or_report(&mut self, owner: Id, at: usize) -> Option<(Id, Id)> {
        let mut region = self.region_at(Some(owner), at).unwrap_or(NONE);
        while region != NONE && self.regions[region].owner == owner {
            if let Some(id) = self.index.at(self.regions[region].live, at) {
                let entry = &self.index.entries[id];
                if entry.kind != Kind::MoveSource && entry.body().lo == at {
                    return Some((region, id));
                }
            }
            region = self.regions[region].parent;
        }
        self.observer.mistake(Mistake::NoLiveObject, at);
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
