//! Regions: finding them, adding them and resizing them.
//!
//! Regions do not overlap, with one exception. A region may be *nested* in a live object of another,
//! as when an arena gets its memory from an arena. That object is its *host*.

pub(super) mod released;

mod inspection;
mod mappings;
mod removal;
mod unnamed;

use super::entry::{Entry, Kind};
use super::index::Map;
use super::{Backing, Extent, Ledger, Mark, Memory, Mistake, Observer, Pause, Step, Unreachable};
use crate::support::context::InStep;
use crate::support::store::{Id, NONE};

#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub(crate) extent: Extent,
    /// 0 once it is removed.
    pub(crate) serial: u64,
    /// Its entry in the top map, or among the regions that are nested in `parent`.
    pub(crate) entry: Id,
    pub(crate) parent: Id,
    pub(crate) host: Id,
    pub(crate) owner: Id,
    // Its neighbours in its owner's list.
    pub(crate) previous: Id,
    pub(crate) next: Id,

    /// No entry in `live` overlaps one in `dead`.
    pub(crate) live: Map,
    pub(crate) dead: Map,
    pub(crate) empty: Map,
    pub(crate) openings: Map,
    pub(crate) nested: Map,

    pub(crate) unreachable: Unreachable,
    /// Whether the observer follows its objects only by their marks, and whether that is ending.
    pub(crate) is_unnamed: bool,
    pub(crate) is_being_named: bool,
    /// Whether [`Op::Retire`](super::Op::Retire) has reset it.
    pub(crate) is_retired: bool,
    /// Where the latest object's extent ended when it was placed. No dead object lies across that.
    pub(crate) latest_end: usize,
    /// Every byte outside this is off limits.
    pub(crate) touched: Extent,
    /// What its bytes become when they are handed back.
    pub(crate) plain: Mark,
    /// While a part of it is being handed back: where that goes on, and what the bytes become.
    pub(crate) handing_back: Option<(usize, Mark)>,
    pub(crate) health: Health,
}

/// What inspections of a region have found, and what they need.
#[derive(Clone, Copy)]
pub(crate) struct Health {
    pub(crate) backing: Backing,
    /// Holds every byte that has ever been in an object or open.
    pub(crate) used: Extent,
    /// Where the latest object was placed.
    pub(crate) latest: usize,
    /// How many objects have been placed in it, and at which count the next inspection is due.
    pub(crate) placed: u64,
    pub(crate) due_at: u64,
    /// Whether its memory is no longer the program's, so that no mark in it may be changed.
    pub(crate) is_freed: bool,
    /// Whether it was found open, and has not yet been closed again.
    pub(crate) is_open: bool,
    /// Whether a mistake has left bytes accessible that are in no object.
    pub(crate) has_stray_bytes: bool,
    /// Whether a dead object's bytes have been handed out again, since it last changed its size.
    pub(crate) is_reused: bool,
}

impl<O: Observer> Ledger<O> {
    /// The innermost region that holds `at`, of `owner` if one is given.
    #[inline(always)]
    pub(crate) fn region_at(&self, owner: Option<Id>, at: usize) -> Option<Id> {
        self.region_around(owner, Extent::new(at, 1))
    }

    /// The innermost region that holds all of `extent`, of `owner` if one is given.
    #[inline]
    pub(crate) fn region_around(&self, owner: Option<Id>, extent: Extent) -> Option<Id> {
        let is_it = |&id: &Id| {
            id != NONE && {
                let region = &self.regions[id];
                let is_owned = owner.is_none() || owner == Some(region.owner);
                is_owned && region.nested.is_empty() && region.extent.contains(extent)
            }
        };
        let recent = self.recent_regions.get().into_iter().find(is_it);
        recent.or_else(|| self.search_for_region(owner, extent))
    }

    fn search_for_region(&self, owner: Option<Id>, extent: Extent) -> Option<Id> {
        let (mut level, mut found) = (self.top, None);
        while let Some(entry) = self.index.at(level, extent.lo) {
            let id = self.index.entries[entry].value;
            let region = &self.regions[id];
            if !region.extent.contains(extent) {
                break;
            }
            if owner.is_none() || owner == Some(region.owner) {
                found = Some(id);
            }
            level = region.nested;
        }
        if let Some(id) = found {
            let [a, b, c, _] = self.recent_regions.get();
            self.recent_regions.set([id, a, b, c]);
        }
        found
    }

    /// The tracker's region that holds all of `extent`. If it has none, reports that about `at`.
    #[inline(always)]
    pub(crate) fn region_or_report(&mut self, extent: Extent, at: usize) -> Option<Id> {
        let found = self.region_around(Some(self.owner), extent);
        if found.is_none() {
            self.report_no_region(extent, at);
        }
        found
    }

    pub(crate) fn report_no_region(&mut self, extent: Extent, at: usize) {
        let own_at = |address| self.region_at(Some(self.owner), address);
        let first_end = own_at(extent.lo).map(|first| self.regions[first].extent.hi);
        let spans_two = first_end.and_then(own_at).and(own_at(extent.hi - 1)).is_some();
        self.mistake(
            if spans_two { Mistake::RangeSpansRegions } else { Mistake::OutsideRegions },
            at,
        );
    }

    pub(crate) fn region_starting_at(&self, start: usize) -> Option<Id> {
        self.region_at(Some(self.owner), start).filter(|&id| self.regions[id].extent.lo == start)
    }

    /// Where `owner`'s region that starts at `start` ends.
    pub(crate) fn end_of_region(&self, _: InStep<'_>, owner: Id, start: usize) -> Option<usize> {
        let extent = self.regions[self.region_at(Some(owner), start)?].extent;
        (extent.lo == start).then_some(extent.hi)
    }

    /// Goes through the regions that overlap `extent`, each before those that are nested in it.
    /// `previous` is the last one that it returned, or `NONE` for the first.
    pub(crate) fn next_region_in(&self, extent: Extent, mut previous: Id) -> Option<Id> {
        let mut found = self.index.first_in(self.nested_in(previous), extent);
        while found.is_none() && previous != NONE {
            let Region { parent, extent: passed, .. } = self.regions[previous];
            found = self.index.first_in(self.nested_in(parent), extent.from(passed.hi));
            previous = parent;
        }
        found.map(|entry| self.index.entries[entry].value)
    }

    /// The regions that are directly in `parent`, or in no other if that is `NONE`.
    pub(crate) fn nested_in(&self, parent: Id) -> Map {
        if parent == NONE { self.top } else { self.regions[parent].nested }
    }

    pub(crate) fn set_nested_in(&mut self, parent: Id, map: Map) {
        *(if parent == NONE { &mut self.top } else { &mut self.regions[parent].nested }) = map;
    }

    pub(crate) fn overlaps_a_region(&self, _: InStep<'_>, extent: Extent) -> bool {
        self.index.first_in(self.top, extent).is_some()
    }

    /// The outermost regions that hold a live object, or in which bytes are open.
    pub(crate) fn regions_in_use(&self, _: InStep<'_>) -> impl Iterator<Item = Extent> {
        let regions = self.index.all_in(self.top, Extent::ALL);
        let regions = regions.map(|entry| &self.regions[self.index.entries[entry].value]);
        regions.filter(|it| !it.live.is_empty() || !it.openings.is_empty()).map(|it| it.extent)
    }

    /// What the byte at `at` was found to be part of, when a region at or near it was added.
    pub(crate) fn known_backing(&self, _: InStep<'_>, at: usize) -> Option<Backing> {
        let holds_it = |backing: &Backing| match backing {
            Backing::HeapBlock(extent) | Backing::Other(extent) => {
                extent.contains(Extent::new(at, 1))
            }
            Backing::Stack => false,
        };
        let of_region = self.region_at(None, at).map(|id| self.regions[id].health.backing);
        of_region.or_else(|| self.recent_backings.into_iter().find(holds_it))
    }

    pub(crate) fn add_region(&mut self, memory: Memory, unreachable: Unreachable) -> Step {
        let Memory { extent, was_undefined, backing } = memory;
        if extent.is_empty() {
            self.owners[self.owner].empty_region = Some(unreachable);
            return Ok(());
        }
        if !can_be_memory(extent) {
            self.mistake(Mistake::OutsideRegions, extent.lo);
            return Ok(());
        }
        let (parent, host) = self.find_place(extent)?;
        if parent != NONE {
            self.name_objects(parent)?;
        }
        if !self.recent_backings.contains(&backing) {
            self.recent_backings.rotate_right(1);
            self.recent_backings[0] = backing;
        }

        let (map, serial) = (Map::new(extent.lo), self.next_serial());
        let id = self.regions.add(Region {
            extent,
            serial,
            entry: NONE,
            parent,
            host,
            owner: self.owner,
            previous: NONE,
            next: NONE,
            live: map,
            dead: map,
            empty: map,
            openings: map,
            nested: map,
            unreachable,
            is_unnamed: false,
            is_being_named: false,
            is_retired: false,
            latest_end: 0,
            touched: Extent::EMPTY,
            plain: if was_undefined { Mark::Undefined } else { Mark::Defined },
            handing_back: None,
            health: Health {
                backing,
                used: Extent::EMPTY,
                latest: 0,
                placed: 0,
                // A region for one small block is common, and is inspected when it is removed.
                due_at: if extent.len() < 4096 && matches!(backing, Backing::HeapBlock(_)) {
                    1
                } else {
                    0
                },
                is_freed: false,
                is_open: false,
                has_stray_bytes: false,
                is_reused: false,
            },
        });
        let mut siblings = self.nested_in(parent);
        let entry = Entry { value: id, ..Entry::new(Kind::Region, extent) };
        self.regions[id].entry = self.index.add(&mut siblings, entry);
        self.set_nested_in(parent, siblings);
        self.enlist(id, self.owner);
        self.observer.add_region(id, self.owners[self.owner].serial);
        if host != NONE {
            self.set_host(parent, host, true);
        }
        self.omit_names_if_allowed(id);
        self.announce_vacancy(id);
        self.take_charge(id, extent);
        Ok(())
    }

    /// Closes bytes that have just become part of a region.
    fn take_charge(&mut self, id: Id, bytes: Extent) {
        self.observer.mark(Mark::NoAccess, bytes);
        if self.owners[self.owner].accesses > 0 && !self.is_unchecked(self.regions[id].parent) {
            self.observer.set_unchecked(bytes, true);
        }
    }

    /// The region and the object that a new region at `extent` is nested in, if any. A region that
    /// it overlaps in any other way is reported, and removed.
    fn find_place(&mut self, extent: Extent) -> Result<(Id, Id), Pause> {
        let mut place = (NONE, NONE);
        while let Some(entry) = self.index.first_in(self.nested_in(place.0), extent) {
            let region = self.index.entries[entry].value;
            let host = self.index.at(self.regions[region].live, extent.lo).filter(|&host| {
                let host = &self.index.entries[host];
                host.is_live() && host.body().contains(extent)
            });
            let Some(host) = host.filter(|_| self.regions[region].handing_back.is_none()) else {
                return Err(self.displace_region(region, extent));
            };
            place = (region, host);
        }
        Ok(place)
    }

    /// Reports and removes a region that is in the way of `wanted`. The operation then starts over.
    fn displace_region(&mut self, region: Id, wanted: Extent) -> Pause {
        self.mistake_in(
            region,
            Mistake::RegionOverlaps,
            self.regions[region].extent.within(wanted).lo,
        );
        self.remove_region(region).err().unwrap_or(Pause::Flush)
    }

    pub(crate) fn resize_region(&mut self, memory: Memory) -> Step {
        let new = memory.extent;
        let Some(id) = self.region_starting_at(new.lo) else {
            return match self.owners[self.owner].empty_region {
                Some(unreachable) => self.add_region(memory, unreachable),
                None => self.with_region(new.lo, |_, _| Ok(())),
            };
        };
        let Region { extent: old, parent, host, entry, unreachable, .. } = self.regions[id];
        if new.is_empty() {
            self.owners[self.owner].empty_region = Some(unreachable);
            return self.remove_region(id);
        }

        if new.hi < old.hi {
            let last = self.index.at(self.regions[id].live, new.hi - 1);
            if last.is_some_and(|object| self.index.entries[object].extent.hi > new.hi) {
                self.mistake(Mistake::RangeCutsObject, new.hi);
                return Ok(());
            }
            self.remove_nested(id, old.from(new.hi))?;
            self.hand_back(id, old.from(new.hi))?;
        } else {
            let added = new.from(old.hi);
            if !can_be_memory(new) || host != NONE && !self.index.entries[host].body().contains(new)
            {
                self.mistake(Mistake::OutsideRegions, old.hi);
                return Ok(());
            }
            if let Some(other) = self.index.first_in(self.nested_in(parent), added) {
                return Err(self.displace_region(self.index.entries[other].value, added));
            }
            self.take_charge(id, added);
            let region = &mut self.regions[id];
            if !memory.was_undefined && !added.is_empty() {
                region.plain = Mark::Defined;
            }
            if !matches!(region.health.backing, Backing::HeapBlock(_)) {
                region.health.backing = memory.backing;
            }
        }
        self.resize_if_unnamed(id, new);
        self.index.entries[entry].extent = new;
        let region = &mut self.regions[id];
        (region.extent, region.health.is_reused) = (new, false);
        (region.touched, region.health.used) =
            (region.touched.within(new), region.health.used.within(new));
        Ok(())
    }

    /// Tells the observer whether the region has a live object.
    pub(crate) fn announce_vacancy(&mut self, id: Id) {
        let region = &self.regions[id];
        let is_vacant = region.live.is_empty() || region.is_unnamed;
        self.observer.set_vacant(region.entry, is_vacant.then_some(region.extent.lo));
    }

    pub(crate) fn set_host(&mut self, region: Id, id: Id, is_host: bool) {
        let kind = if is_host { Kind::Host } else { Kind::Live };
        if core::mem::replace(&mut self.index.entries[id].kind, kind) != kind {
            self.observer.set_host(&self.object(region, id), is_host);
        }
    }

    /// Notes that bytes of the region may no longer be off limits.
    #[inline(always)]
    pub(crate) fn touch(&mut self, id: Id, extent: Extent) {
        let region = &mut self.regions[id];
        region.touched = region.touched.hull(extent);
        region.health.used = region.health.used.hull(extent);
    }
}

/// No real memory is at either end of the address space. A chunk near the top would make the leak
/// search wrap around, and never end (`lc_scan_memory` in `mc_leakcheck.c`).
fn can_be_memory(extent: Extent) -> bool {
    extent.lo >= 4096 && extent.hi <= usize::MAX - (1 << 17)
}
