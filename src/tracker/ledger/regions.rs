//! Regions: whose they are, where they are, and how they come and go.
//!
//! Regions do not overlap, with one exception: a region may be a *guest* inside a live object of
//! another, as when an arena gets its memory from an arena.

use super::entry::{Entry, Kind};
use super::index::Map;
use super::{Extent, Ledger, Mark, Mistake, Observer, Pause, Step};
use crate::support::store::{Id, NONE};

/// What it means when no pointer to a live object is left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unreachable {
    /// It is a leak, as in a pool whose objects are each freed.
    #[default]
    Leak,
    /// It is only garbage, as in a nursery or an arena.
    Garbage,
}

/// A tracker.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub(super) first_region: Id,
    /// Whether it has added a region of no size, which is not recorded.
    has_empty_region: bool,
}

impl Owner {
    pub(super) const NEW: Self = Self { first_region: NONE, has_empty_region: false };
}

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub(super) extent: Extent,
    /// Its entry in the top map, or among its parent's nested.
    entry: Id,
    pub(super) parent: Id,
    /// The object in `parent` that holds it.
    host: Id,
    pub(super) owner: Id,
    /// Its neighbours in its owner's list.
    previous: Id,
    pub(super) next: Id,

    /// No entry in `live` overlaps one in `dead`.
    pub(super) live: Map,
    pub(super) dead: Map,
    pub(super) empty: Map,
    pub(super) nested: Map,

    pub(super) unreachable: Unreachable,
    /// Every byte outside this is off limits.
    pub(super) touched: Extent,
    /// Whether bytes have been opened since the last reset, other than through a window.
    pub(super) is_exposed: bool,
    /// What its bytes become when it is handed back.
    plain: Mark,
    is_closing: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NewRegion {
    pub(crate) extent: Extent,
    pub(crate) unreachable: Unreachable,
    pub(crate) was_undefined: bool,
}

impl<O: Observer> Ledger<O> {
    /// The innermost region that holds `at`, of `owner` if one is given.
    #[inline(always)]
    pub(super) fn region_at(&self, owner: Option<Id>, at: usize) -> Option<Id> {
        self.region_around(owner, Extent { lo: at, hi: at.saturating_add(1) })
    }

    /// The innermost region that holds all of `extent`, of `owner` if one is given.
    pub(super) fn region_around(&self, owner: Option<Id>, extent: Extent) -> Option<Id> {
        let recent = self.recent_region.get();
        if recent != NONE {
            let region = &self.regions[recent];
            let is_owned = owner.is_none() || owner == Some(region.owner);
            if is_owned && region.nested.is_empty() && region.extent.contains(extent) {
                return Some(recent);
            }
        }
        let (mut level, mut found) = (self.top, None);
        while let Some(entry) = self.index.at(level, extent.lo) {
            let id = self.index.entries[entry].link;
            let region = &self.regions[id];
            if !region.extent.contains(extent) {
                break;
            }
            if owner.is_none() || owner == Some(region.owner) {
                found = Some(id);
            }
            level = region.nested;
        }
        self.recent_region.set(found.unwrap_or(recent));
        found
    }

    pub(super) fn region_starting_at(&mut self, owner: Id, start: usize) -> Option<Id> {
        let found = self.region_at(Some(owner), start);
        let found = found.filter(|&region| self.regions[region].extent.lo == start);
        if found.is_none() && !self.owners[owner].has_empty_region {
            self.observer.mistake(Mistake::NoRegion, start);
        }
        found
    }

    pub(super) fn add_region(&mut self, owner: Id, new: NewRegion) -> Step {
        let NewRegion { extent, unreachable, was_undefined } = new;
        if extent.is_empty() {
            self.owners[owner].has_empty_region = true;
            return Ok(());
        }
        // No real memory is at either end of the address space.
        if extent.lo < 4096 || extent.hi == usize::MAX {
            self.observer.mistake(Mistake::OutsideRegions, extent.lo);
            return Ok(());
        }
        let (parent, host) = self.find_place(extent)?;

        let map = Map::new(extent.lo);
        let id = self.regions.add(Region {
            extent,
            entry: NONE,
            parent,
            host,
            owner,
            previous: NONE,
            next: NONE,
            live: map,
            dead: map,
            empty: map,
            nested: map,
            unreachable,
            touched: Extent::EMPTY,
            is_exposed: false,
            plain: if was_undefined { Mark::Undefined } else { Mark::Defined },
            is_closing: false,
        });
        let siblings =
            if parent == NONE { &mut self.top } else { &mut self.regions[parent].nested };
        let entry = Entry { link: id, ..Entry::new(Kind::Region, extent) };
        self.regions[id].entry = self.index.add(siblings, entry);
        self.announce_vacancy(id);
        self.enlist(id, owner);
        if host != NONE {
            self.set_host(parent, host, true);
        }
        self.observer.mark(Mark::NoAccess, extent);
        Ok(())
    }

    /// The region and the object that a new region at `extent` is inside, if any. A region that
    /// it overlaps in any other way is reported, and gives way.
    fn find_place(&mut self, extent: Extent) -> Result<(Id, Id), Pause> {
        let (mut level, mut place) = (self.top, (NONE, NONE));
        while let Some(entry) = self.index.first_in(level, extent) {
            let region = self.index.entries[entry].link;
            let host = self.index.at(self.regions[region].live, extent.lo).filter(|&host| {
                let host = &self.index.entries[host];
                host.kind != Kind::MoveSource && host.body().contains(extent)
            });
            let Some(host) = host.filter(|_| !self.regions[region].is_closing) else {
                if !core::mem::replace(&mut self.progress.has_reported, true) {
                    let overlap = self.regions[region].extent.within(extent);
                    self.observer.mistake(Mistake::RegionOverlaps, overlap.lo);
                }
                self.remove_region(region)?;
                return Err(Pause::Flush);
            };
            (level, place) = (self.regions[region].nested, (region, host));
        }
        Ok(place)
    }

    fn announce_vacancy(&mut self, id: Id) {
        let Region { entry, extent, live, .. } = self.regions[id];
        self.observer.set_vacant(entry, live.is_empty().then_some(extent.lo));
    }

    pub(super) fn link_live(&mut self, id: Id, entry: Id) {
        let region = &mut self.regions[id];
        let was_empty = region.live.is_empty();
        self.index.link(&mut region.live, entry);
        region.touched = region.touched.hull(self.index.entries[entry].extent);
        if was_empty {
            self.announce_vacancy(id);
        }
    }

    pub(super) fn unlink_live(&mut self, id: Id, entry: Id) {
        self.index.unlink(&mut self.regions[id].live, entry);
        if self.regions[id].live.is_empty() {
            self.announce_vacancy(id);
        }
    }

    fn set_host(&mut self, region: Id, id: Id, is_host: bool) {
        let kind = if is_host { Kind::Host } else { Kind::Live };
        if core::mem::replace(&mut self.index.entries[id].kind, kind) != kind {
            self.observer.set_host(&self.object(region, id), is_host);
        }
    }

    fn enlist(&mut self, id: Id, owner: Id) {
        let next = core::mem::replace(&mut self.owners[owner].first_region, id);
        let region = &mut self.regions[id];
        (region.owner, region.previous, region.next) = (owner, NONE, next);
        if next != NONE {
            self.regions[next].previous = id;
        }
    }

    fn delist(&mut self, id: Id) {
        let Region { owner, previous, next, .. } = self.regions[id];
        match previous {
            NONE => self.owners[owner].first_region = next,
            _ => self.regions[previous].next = next,
        }
        if next != NONE {
            self.regions[next].previous = previous;
        }
    }

    pub(super) fn give_region(&mut self, id: Id, new_owner: Id) {
        self.delist(id);
        self.enlist(id, new_owner);
    }

    /// Removes all of a tracker's regions, and the tracker.
    pub(super) fn remove_owner(&mut self, owner: Id) -> Step {
        while self.owners[owner].first_region != NONE {
            self.remove_region(self.owners[owner].first_region)?;
        }
        self.owners.remove(owner);
        Ok(())
    }

    /// Removes the nested that overlap `extent`. If this succeeds, there is room for one more step.
    #[inline(always)]
    pub(super) fn remove_nested(&mut self, region: Id, extent: Extent) -> Step {
        while let Some(entry) = self.index.first_in(self.regions[region].nested, extent) {
            self.remove_region(self.index.entries[entry].link)?;
        }
        self.room()
    }

    /// Removes a region, after its nested and theirs.
    pub(super) fn remove_region(&mut self, id: Id) -> Step {
        loop {
            let mut innermost = id;
            while let Some(entry) = self.index.first_in(self.regions[innermost].nested, Extent::ALL)
            {
                innermost = self.index.entries[entry].link;
            }
            self.empty_out(innermost)?;
            self.hand_back(innermost);
            if innermost == id {
                return Ok(());
            }
        }
    }

    fn empty_out(&mut self, id: Id) -> Step {
        let region = &mut self.regions[id];
        if !core::mem::replace(&mut region.is_closing, true) {
            // The program may go on to read what its objects hold.
            if !region.live.is_empty() {
                region.plain = Mark::Defined;
            }
            self.condemn(self.regions[id].live, Extent::ALL);
            self.condemn(self.regions[id].dead, Extent::ALL);
        }
        let maps: [fn(&mut Region) -> &mut Map; 3] =
            [|it| &mut it.live, |it| &mut it.dead, |it| &mut it.empty];
        for map in maps {
            while let Some(entry) = self.index.first_in(*map(&mut self.regions[id]), Extent::ALL) {
                self.room()?;
                self.withdraw(id, entry);
                self.index.delete(map(&mut self.regions[id]), entry);
            }
        }
        self.room()
    }

    fn hand_back(&mut self, id: Id) {
        let Region { extent, entry, parent, host, plain, .. } = self.regions[id];
        self.observer.mark(plain, extent);
        self.forget_windows(id);
        self.delist(id);
        self.observer.set_vacant(entry, None);
        let siblings =
            if parent == NONE { &mut self.top } else { &mut self.regions[parent].nested };
        self.index.delete(siblings, entry);
        if host != NONE && self.index.first_in(*siblings, self.index.entries[host].extent).is_none()
        {
            self.set_host(parent, host, false);
        }
        self.regions[id].is_exposed = false;
        self.regions.remove(id);
        self.recent_region.set(NONE);
    }
}
