//! Regions: whose they are, where they are, and how they come and go.
//!
//! Regions do not overlap, with one exception: a region may be a *guest* inside a live object of
//! another, as when an arena gets its memory from an arena.

use super::entry::{Entry, Kind};
use super::index::Map;
use super::store::{Id, NONE};
use super::{Extent, Ledger, Mark, Pause, Step};
use crate::Unreachable;
use crate::sys::Builtin;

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
    /// Its entry in the top map, or among its parent's guests.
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
    pub(super) guests: Map,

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

impl Ledger {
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
            if is_owned && region.guests.is_empty() && region.extent.contains(extent) {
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
            level = region.guests;
        }
        self.recent_region.set(found.unwrap_or(recent));
        found
    }

    pub(super) fn region_starting_at(&mut self, owner: Id, start: usize) -> Option<Id> {
        let found = self.region_at(Some(owner), start);
        let found = found.filter(|&region| self.regions[region].extent.lo == start);
        if found.is_none() && !self.owners[owner].has_empty_region {
            self.plan.report(Builtin::NoRegion, start);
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
            self.plan.report(Builtin::OutsideRegions, extent.lo);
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
            guests: map,
            unreachable,
            touched: Extent::EMPTY,
            is_exposed: false,
            plain: if was_undefined { Mark::Undefined } else { Mark::Defined },
            is_closing: false,
        });
        let siblings =
            if parent == NONE { &mut self.top } else { &mut self.regions[parent].guests };
        let entry = Entry { link: id, ..Entry::new(Kind::Region, extent) };
        self.regions[id].entry = self.index.add(siblings, entry);
        self.anchor_region(id);
        self.enlist(id, owner);
        if host != NONE {
            self.park(host);
        }
        self.plan.mark(Mark::NoAccess, extent);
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
                host.kind != Kind::Leaving && host.body().contains(extent)
            });
            let Some(host) = host.filter(|_| !self.regions[region].is_closing) else {
                if !core::mem::replace(&mut self.progress.reported, true) {
                    let overlap = self.regions[region].extent.within(extent);
                    self.plan.report(Builtin::RegionOverlaps, overlap.lo);
                }
                self.remove_region(region)?;
                return Err(Pause::Again);
            };
            (level, place) = (self.regions[region].guests, (region, host));
        }
        Ok(place)
    }

    /// A heap block that holds chunks is left out of the leak search, and so are the links in it.
    /// So a region with no live object, which is in the search, may seem lost: keep it reachable.
    fn anchor_region(&mut self, id: Id) {
        let Region { entry, extent, live, .. } = self.regions[id];
        self.set_root(entry, if live.is_empty() { extent.lo } else { 0 });
    }

    pub(super) fn move_in(&mut self, id: Id, entry: Id) {
        let region = &mut self.regions[id];
        let was_empty = region.live.is_empty();
        self.index.link(&mut region.live, entry);
        region.touched = region.touched.hull(self.index.entries[entry].extent);
        if was_empty {
            self.anchor_region(id);
        }
    }

    pub(super) fn move_out(&mut self, id: Id, entry: Id) {
        self.index.unlink(&mut self.regions[id].live, entry);
        if self.regions[id].live.is_empty() {
            self.anchor_region(id);
        }
    }

    fn park(&mut self, host: Id) {
        let entry = self.index.entries[host];
        if entry.kind == Kind::Host {
            return;
        }
        let number = self.parking.add(0);
        let spot = self.plan.parking_spot(number);
        self.plan.change(entry.pool, entry.body().lo, spot);
        self.set_root(host, spot.lo);
        let entry = &mut self.index.entries[host];
        self.blocks.unname(&mut self.plan, entry);
        (entry.kind, entry.link) = (Kind::Host, number);
    }

    fn unpark(&mut self, region: Id, host: Id) {
        let entry = &mut self.index.entries[host];
        entry.kind = Kind::Live;
        self.plan.change(entry.pool, self.plan.parking_spot(entry.link).lo, entry.body());
        self.parking.remove(entry.link);
        self.anchor(region, host);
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
    pub(super) fn retire(&mut self, owner: Id) -> Step {
        while self.owners[owner].first_region != NONE {
            self.remove_region(self.owners[owner].first_region)?;
        }
        self.owners.remove(owner);
        Ok(())
    }

    /// Removes the guests that overlap `extent`. If this succeeds, there is room for one more step.
    #[inline(always)]
    pub(super) fn remove_guests(&mut self, region: Id, extent: Extent) -> Step {
        while let Some(entry) = self.index.first_in(self.regions[region].guests, extent) {
            self.remove_region(self.index.entries[entry].link)?;
        }
        self.room()
    }

    /// Removes a region, after its guests and theirs.
    pub(super) fn remove_region(&mut self, id: Id) -> Step {
        loop {
            let mut innermost = id;
            while let Some(entry) = self.index.first_in(self.regions[innermost].guests, Extent::ALL)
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
            self.doom(self.regions[id].live, Extent::ALL);
            self.doom(self.regions[id].dead, Extent::ALL);
        }
        let maps: [fn(&mut Region) -> &mut Map; 3] =
            [|it| &mut it.live, |it| &mut it.dead, |it| &mut it.empty];
        for map in maps {
            while let Some(entry) = self.index.first_in(*map(&mut self.regions[id]), Extent::ALL) {
                self.room()?;
                self.remove_chunk(entry);
                self.index.delete(map(&mut self.regions[id]), entry);
            }
        }
        self.room()
    }

    fn hand_back(&mut self, id: Id) {
        let Region { extent, entry, parent, host, plain, .. } = self.regions[id];
        self.plan.mark(plain, extent);
        self.forget_windows(id);
        self.delist(id);
        self.set_root(entry, 0);
        let siblings =
            if parent == NONE { &mut self.top } else { &mut self.regions[parent].guests };
        self.index.delete(siblings, entry);
        if host != NONE && self.index.first_in(*siblings, self.index.entries[host].extent).is_none()
        {
            self.unpark(parent, host);
        }
        self.regions[id].is_exposed = false;
        self.regions.remove(id);
        self.recent_region.set(NONE);
    }
}
