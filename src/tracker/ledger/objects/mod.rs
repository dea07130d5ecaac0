//! Allocating, renaming and freeing objects.

pub(super) mod openings;

mod gaps;
mod moves;
mod sweep;

use super::entry::{Entry, Kind};
use super::{
    Birth, Extent, LabelId, Ledger, Mark, Marks, Mistake, Object, Observer, Pause, Step,
    Unreachable,
};
use crate::Span;
use crate::names::{Fate, Name};
use crate::support::store::{Id, NONE};

#[derive(Clone, Copy)]
pub(crate) struct NewObject {
    pub(crate) body: Span,
    pub(crate) red_zone: u16,
    pub(crate) label: LabelId,
    pub(crate) birth: Birth,
}

impl<O: Observer> Ledger<O> {
    pub(crate) fn alloc(&mut self, object: NewObject) -> Step {
        let NewObject { body, red_zone, label, birth } = object;
        if body.len == 0 {
            self.add_empty(body.start, red_zone, label);
            return Ok(());
        }
        self.observer.prepare(label, body.len)?;
        let (body, extent) = (body.extent(), body.extent().grown(red_zone as usize));
        let Some(region) = self.region_or_report(extent, body.lo) else { return Ok(()) };
        if !self.inspect_if_due(region, body.lo)? {
            return Ok(());
        }
        self.make_way(region, extent, NONE)?;
        self.end_exposure(region, extent)?;

        let id =
            self.index.entries.add(Entry { red_zone, label, ..Entry::new(Kind::Live, extent) });
        self.link_live(region, id);
        let object = self.object(region, id);
        // Keep the existing marks if the object is adopted, or if a window must keep its red zones open.
        if birth == Birth::Adopted || red_zone > 0 && self.is_open(region, extent) {
            self.observer.add(&object, Fate::Live, Marks::Keep);
            self.close_at_end(region, extent);
            match birth {
                Birth::Undefined => self.observer.mark_unwritten(label, body),
                Birth::Zeroed => self.observer.mark(Mark::Defined, body),
                Birth::Adopted => {}
            }
        } else {
            let marks = if birth == Birth::Zeroed { Marks::Define } else { Marks::Replace };
            self.observer.add(&object, Fate::Live, marks);
        }
        if birth == Birth::Undefined {
            self.observer.mark_parts_unwritten(&object);
        }
        Ok(())
    }

    /// Builds the [`Object`] that describes entry `id` to the observer.
    #[inline(always)]
    pub(crate) fn object(&self, region: Id, id: Id) -> Object {
        let entry = &self.index.entries[id];
        let (body, red_zone, label) = (entry.body(), entry.red_zone, entry.label);
        let can_leak = matches!(self.regions[region].unreachable, Unreachable::Leak);
        let is_unnamed = self.regions[region].is_unnamed;
        Object { id, region, body, red_zone, label, can_leak, is_unnamed }
    }

    /// Tells the observer that entry `id` is being removed, if the observer knows the entry as an object.
    #[inline(always)]
    pub(crate) fn withdraw(&mut self, region: Id, id: Id) {
        let is_known = match self.index.entries[id].kind {
            Kind::Live | Kind::Host | Kind::Dead => true,
            Kind::Empty { .. } => self.regions[region].unreachable == Unreachable::Leak,
            _ => false,
        };
        if is_known {
            self.observer.remove(&self.object(region, id));
        }
    }

    pub(crate) fn link_live(&mut self, id: Id, entry: Id) {
        let (region, placed) = (&mut self.regions[id], &self.index.entries[entry]);
        let (was_vacant, extent) = (region.live.is_empty(), placed.extent);
        (region.health.latest, region.health.placed) = (placed.body().lo, region.health.placed + 1);
        region.latest_end = extent.hi;
        self.index.link(&mut region.live, entry);
        self.touch(id, extent);
        if was_vacant {
            self.announce_vacancy(id);
        }
    }

    pub(crate) fn unlink_live(&mut self, id: Id, entry: Id) {
        self.index.unlink(&mut self.regions[id].live, entry);
        if self.regions[id].live.is_empty() {
            self.announce_vacancy(id);
        }
    }

    /// Removes every object that overlaps `extent`, except the entry `spared`. On success, the caller can make
    /// one more update to the ledger without checking `room()`.
    pub(crate) fn make_way(&mut self, region: Id, extent: Extent, spared: Id) -> Step {
        let maybe_live = extent.within(self.regions[region].touched);
        let mut in_the_way = self.index.first_in(self.regions[region].live, maybe_live);
        if in_the_way == Some(spared) {
            let rest = extent.from(self.index.entries[spared].extent.hi);
            in_the_way = self.index.first_in(self.regions[region].live, rest);
        }
        if let Some(id) = in_the_way {
            self.evict(region, id, extent)?;
            // Evicting can remove regions, so the caller's ids may be stale. Pausing restarts the operation.
            return Err(Pause::Flush);
        }
        let (mut rest, mut starts_at_boundary) =
            (extent, extent.lo == self.regions[region].latest_end);
        while let Some(id) = self.index.next_in(self.regions[region].dead, rest, starts_at_boundary)
        {
            self.room()?;
            let dead = self.index.entries[id].extent;
            if !core::mem::replace(&mut self.regions[region].health.is_reused, true) {
                self.observer.begin_reuse(self.regions[region].extent);
            }
            self.observer.reuse(&self.object(region, id), self.closed_around(region, dead));
            self.index.delete(&mut self.regions[region].dead, id);
            (rest.lo, starts_at_boundary) = (dead.hi, true);
        }
        self.room()
    }

    /// Reports that the allocator has handed out a live object's bytes again, and forgets that object. The
    /// object's other bytes stay accessible, so that the one mistake does not cause further errors.
    fn evict(&mut self, region: Id, id: Id, wanted: Extent) -> Step {
        self.room()?;
        let entry = self.index.entries[id];
        if entry.is_live() {
            self.mistake(Mistake::ObjectOverlaps, entry.extent.within(wanted).lo);
        }
        self.remove_nested(region, entry.extent)?;
        self.withdraw(region, id);
        self.unlink_live(region, id);
        self.index.entries.remove(id);
        self.regions[region].health.has_stray_bytes = true;
        Ok(())
    }

    pub(crate) fn rename(&mut self, at: usize, name: Name) -> Step {
        // If a zero-sized object and a normal object start at the same address, rename the newer of the two.
        let is_meant = |&(_, id): &(Id, Id)| {
            self.index.entries[id].kind == Kind::Empty { is_newer: true }
                || self.find_live(at).is_none()
        };
        if let Some((region, id)) = self.find_empty(at).filter(is_meant) {
            let label = self.labels.find_renamed(self.index.entries[id].label, name)?;
            self.withdraw(region, id);
            self.index.entries[id].label = label;
            self.announce_empty(region, id);
        } else if let Some((region, id)) = self.find_or_report(at) {
            let label = self.labels.find_renamed(self.index.entries[id].label, name)?;
            self.observer.prepare(label, self.index.entries[id].body().len())?;
            if core::mem::replace(&mut self.index.entries[id].label, label) != label {
                self.observer.rename(&self.object(region, id));
            }
        }
        Ok(())
    }

    pub(crate) fn free(&mut self, at: usize) -> Step {
        if self.take_empty(at).is_some() {
            return Ok(());
        }
        let Some((region, id)) = self.find_or_report(at) else { return Ok(()) };
        self.free_entry(region, id)
    }

    pub(crate) fn free_entry(&mut self, region: Id, id: Id) -> Step {
        let body = self.index.entries[id].body();
        self.remove_nested(region, body)?;
        self.kill(region, id, Fate::Freed);
        self.close_at_end(region, body);
        Ok(())
    }

    /// Turns a live object into a dead object. The caller must then close its bytes.
    pub(crate) fn kill(&mut self, region: Id, id: Id, fate: Fate) {
        self.withdraw(region, id);
        self.unlink_live(region, id);
        self.add_dead(region, id, fate);
    }

    pub(crate) fn add_dead(&mut self, region: Id, id: Id, fate: Fate) {
        let extent = self.index.entries[id].extent;
        (self.index.entries[id].kind, self.index.entries[id].value) = (Kind::Dead, fate as u32);
        self.index.link(&mut self.regions[region].dead, id);
        let object = self.object(region, id);
        if !self.is_open(region, extent) {
            self.observer.add(&object, fate, Marks::Replace);
        } else if object.red_zone == 0 && self.unmapped_in(region, extent).next().is_none() {
            self.observer.add(&object, fate, Marks::Define);
        } else {
            self.observer.add(&object, fate, Marks::Keep);
            self.define_if_open(region, object.body);
        }
    }

    /// Marks `extent`, which an object has just vacated, as defined if it overlaps an opening and is all
    /// mapped. The caller must then close the bytes that are outside the openings.
    #[inline(always)]
    pub(crate) fn define_if_open(&mut self, region: Id, extent: Extent) {
        if self.is_open(region, extent) && self.unmapped_in(region, extent).next().is_none() {
            self.observer.mark(Mark::Defined, extent);
        }
    }

    /// Finds the current tracker's live object whose body starts at `at`. Returns (region id, entry id).
    pub(crate) fn find_live(&self, at: usize) -> Option<(Id, Id)> {
        let mut region = self.region_at(Some(self.owner), at)?;
        while region != NONE && self.regions[region].owner == self.owner {
            if let Some(id) = self.index.at(self.regions[region].live, at) {
                let entry = &self.index.entries[id];
                if entry.is_live() && entry.body().lo == at {
                    return Some((region, id));
                }
            }
            region = self.regions[region].parent;
        }
        None
    }

    pub(crate) fn find_or_report(&mut self, at: usize) -> Option<(Id, Id)> {
        let found = self.find_live(at);
        if found.is_none() {
            self.mistake(Mistake::NoLiveObject, at);
        }
        found
    }

    /// Finds the region for a zero-sized object at `at`, which may be one past the region's last byte.
    fn region_of_empty(&self, at: usize) -> Option<Id> {
        let before = || self.region_at(Some(self.owner), at.checked_sub(1)?);
        self.region_at(Some(self.owner), at).or_else(before).filter(|_| at != usize::MAX)
    }

    /// Adds a zero-sized object. Any number of them can share an address, so one entry counts them all.
    pub(crate) fn add_empty(&mut self, at: usize, red_zone: u16, label: LabelId) {
        let Some(region) = self.region_of_empty(at) else { return };
        let kind = Kind::Empty { is_newer: self.find_live(at).is_some() };
        let empties = &mut self.regions[region].empty;
        let known = self.index.at(*empties, at);
        let id =
            known.unwrap_or_else(|| self.index.add(empties, Entry::new(kind, Extent::new(at, 1))));
        let entry = &mut self.index.entries[id];
        entry.kind = kind;
        (entry.value, entry.red_zone, entry.label) =
            (entry.value.saturating_add(1), red_zone, label);
        if known.is_none() {
            self.announce_empty(region, id);
        }
    }

    fn announce_empty(&mut self, region: Id, id: Id) {
        if self.regions[region].unreachable == Unreachable::Leak {
            self.observer.add_empty(&self.object(region, id));
        }
    }

    pub(crate) fn find_empty(&self, at: usize) -> Option<(Id, Id)> {
        let region = self.region_of_empty(at)?;
        Some((region, self.index.at(self.regions[region].empty, at)?))
    }

    pub(crate) fn take_empty(&mut self, at: usize) -> Option<Entry> {
        let (region, id) = self.find_empty(at)?;
        self.index.entries[id].value -= 1;
        let entry = self.index.entries[id];
        if entry.value == 0 {
            self.withdraw(region, id);
            self.index.delete(&mut self.regions[region].empty, id);
        }
        Some(entry)
    }
}
