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
    /// A unique number, or 0 once the region has been removed.
    pub(crate) serial: u64,
    /// This region's entry in `Ledger::top`, or in the `nested` map of `parent`.
    pub(crate) entry: Id,
    pub(crate) parent: Id,
    pub(crate) host: Id,
    pub(crate) owner: Id,
    // The links of the owner's doubly linked list of regions.
    pub(crate) previous: Id,
    pub(crate) next: Id,

    /// No entry in `live` overlaps one in `dead`.
    pub(crate) live: Map,
    pub(crate) dead: Map,
    pub(crate) empty: Map,
    pub(crate) openings: Map,
    pub(crate) nested: Map,

    pub(crate) unreachable: Unreachable,
    /// Whether objects here get only marks (see `unnamed.rs`), and whether `name_objects` is in progress.
    pub(crate) is_unnamed: bool,
    pub(crate) is_being_named: bool,
    /// Whether [`Op::Retire`](super::Op::Retire) has reset this region.
    pub(crate) is_retired: bool,
    /// The end of the most recently placed object, with its red zone. No dead object straddles this address.
    pub(crate) latest_end: usize,
    /// The range that may contain accessible bytes. The rest of the region is closed.
    pub(crate) touched: Extent,
    /// The mark that the bytes get when they are handed back to the program as plain memory.
    pub(crate) plain: Mark,
    /// While `hand_back` is in progress: the address at which it resumes, and the mark that it is setting.
    pub(crate) handing_back: Option<(usize, Mark)>,
    pub(crate) health: Health,
}

/// The state that inspections of a region need, and what they have found.
#[derive(Clone, Copy)]
pub(crate) struct Health {
    pub(crate) backing: Backing,
    /// A range that covers every byte that has ever been in an object or an opening.
    pub(crate) used: Extent,
    /// The start address of the most recently placed object.
    pub(crate) latest: usize,
    /// How many objects have been placed in the region. An inspection is due when this reaches `due_at`.
    pub(crate) placed: u64,
    pub(crate) due_at: u64,
    /// Whether the region's heap block has been freed. If so, the marks on its bytes must not be changed.
    pub(crate) is_freed: bool,
    /// Whether an inspection found closed bytes accessible, and they have not been closed again yet.
    pub(crate) is_open: bool,
    /// Whether `evict` has left accessible bytes that belong to no object.
    pub(crate) has_stray_bytes: bool,
    /// Whether a dead object's bytes have been allocated again since the region was added or resized.
    pub(crate) is_reused: bool,
}

impl<O: Observer> Ledger<O> {
    /// Returns the innermost region that contains `at`. If `owner` is `Some`, only its regions count.
    #[inline(always)]
    pub(crate) fn region_at(&self, owner: Option<Id>, at: usize) -> Option<Id> {
        self.region_around(owner, Extent::new(at, 1))
    }

    /// Returns the innermost region that contains all of `extent`. If `owner` is `Some`, only its regions
    /// count.
    #[inline(always)]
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

    /// Finds the current tracker's region that contains `extent`, or reports a mistake at the address `at`.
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

    /// Returns the end address of the region of `owner` that starts at `start`.
    pub(crate) fn end_of_region(&self, _: InStep<'_>, owner: Id, start: usize) -> Option<usize> {
        let extent = self.regions[self.region_at(Some(owner), start)?].extent;
        (extent.lo == start).then_some(extent.hi)
    }

    /// Returns the next region that overlaps `extent`, in pre-order: a region comes before the regions nested
    /// in it. Pass the last result as `previous`, or `NONE` to start.
    pub(crate) fn next_region_in(&self, extent: Extent, mut previous: Id) -> Option<Id> {
        let mut found = self.index.first_in(self.nested_in(previous), extent);
        while found.is_none() && previous != NONE {
            let Region { parent, extent: passed, .. } = self.regions[previous];
            found = self.index.first_in(self.nested_in(parent), extent.from(passed.hi));
            previous = parent;
        }
        found.map(|entry| self.index.entries[entry].value)
    }

    /// Returns the map of the regions directly inside `parent`, or of the top-level regions for `NONE`.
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

    /// Returns the backing of the address `at`, if it was already found when an earlier region was added.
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
                // Small one-block regions are common and are inspected on removal, so skip the first
                // inspection.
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
        self.observer.set_extent(id, extent, backing);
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

    /// Returns the parent region and the host object for a new region at `extent`, or `NONE` for both if it is
    /// not nested. An existing region that overlaps `extent` in any other way is reported and removed.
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
        let Region { owner, extent, .. } = self.regions[region];
        if owner != self.owner && self.owners[owner].yields {
            self.owners[owner].is_excused = true;
        } else {
            self.mistake_in(region, Mistake::RegionOverlaps, extent.within(wanted).lo);
        }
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
        self.observer.set_extent(id, new, self.regions[id].health.backing);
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

    /// Records that `extent` may now contain accessible bytes.
    #[inline(always)]
    pub(crate) fn touch(&mut self, id: Id, extent: Extent) {
        let region = &mut self.regions[id];
        region.touched = region.touched.hull(extent);
        region.health.used = region.health.used.hull(extent);
    }
}

/// Rejects ranges at either end of the address space, where there is no real memory. A chunk near the top would
/// make Memcheck's leak search wrap around and never end (`lc_scan_memory` in `mc_leakcheck.c`).
fn can_be_memory(extent: Extent) -> bool {
    extent.lo >= 4096 && extent.hi <= usize::MAX - (1 << 17)
}
