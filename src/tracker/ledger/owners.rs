//! An *owner* is the ledger's record of a tracker. This module has the operations on all of an owner's regions.

use super::entry::{Entry, Kind};
use super::{Extent, Handle, LabelId, Ledger, Mistake, Observer, Pause, Step, Unreachable};
use crate::support::context::InStep;
use crate::support::store::{Id, NONE};

#[derive(Clone, Copy)]
pub(crate) struct Owner {
    /// A unique number, or 0 once the owner has been removed.
    pub(crate) serial: u64,
    /// The head of the linked list of this owner's regions.
    pub(crate) first_region: Id,
    /// The policy of the owner's latest zero-length region, if any. Such regions get no `Region` record.
    pub(crate) empty_region: Option<Unreachable>,
    /// How many `access_all` calls are in progress.
    pub(crate) accesses: u32,
    /// Whether this owner's mistakes go unreported. See `Op::ExcuseOwner`.
    pub(crate) is_excused: bool,
    /// Whether another tracker's region may replace one of its regions.
    pub(crate) yields: bool,
}

/// A live object, as a census sees it. All zero-sized objects at one address count as a single object.
pub(crate) struct LiveObject {
    pub(crate) label: LabelId,
    pub(crate) size: usize,
    /// Whether [`Op::ReportLeaks`](super::Op::ReportLeaks) would report it.
    pub(crate) would_leak: bool,
}

impl<O: Observer> Ledger<O> {
    pub(crate) fn add_owner(&mut self) -> Result<Id, Pause> {
        if !self.owners.has_room() {
            return Err(Pause::Supply);
        }
        let (serial, empty_region) = (self.next_serial(), None);
        let owner = Owner {
            serial,
            first_region: NONE,
            empty_region,
            accesses: 0,
            is_excused: false,
            yields: false,
        };
        Ok(self.owners.add(owner))
    }

    pub(crate) fn remove_owner(&mut self) -> Step {
        while self.owners[self.owner].first_region != NONE {
            self.remove_region(self.owners[self.owner].first_region)?;
        }
        self.owners[self.owner].serial = 0;
        self.owners.remove(self.owner);
        Ok(())
    }

    /// Calls `act` on the current tracker's region that starts at `start`, or reports that there is none.
    pub(crate) fn with_region(
        &mut self,
        start: usize,
        act: impl FnOnce(&mut Self, Id) -> Step,
    ) -> Step {
        match self.region_starting_at(start) {
            Some(region) => return act(self, region),
            None if self.owners[self.owner].empty_region.is_some() => {}
            None => self.mistake(Mistake::NoRegion, start),
        }
        Ok(())
    }

    /// Calls `act` on each of the current tracker's regions, and resets the `Cursor` between them.
    pub(crate) fn each_own_region(&mut self, act: impl Fn(&mut Self, Id) -> Step) -> Step {
        if self.progress.region == NONE {
            self.progress.region = self.owners[self.owner].first_region;
        }
        while self.progress.region != NONE {
            self.room()?;
            act(self, self.progress.region)?;
            // Even if `act` has removed the region, its record still has a valid `next`.
            self.progress.go_to(self.regions[self.progress.region].next);
        }
        Ok(())
    }

    pub(crate) fn enlist(&mut self, id: Id, owner: Id) {
        let next = core::mem::replace(&mut self.owners[owner].first_region, id);
        let region = &mut self.regions[id];
        (region.owner, region.previous, region.next) = (owner, NONE, next);
        if next != NONE {
            self.regions[next].previous = id;
        }
    }

    pub(crate) fn delist(&mut self, id: Id) {
        let region = &self.regions[id];
        let (owner, previous, next) = (region.owner, region.previous, region.next);
        match previous {
            NONE => self.owners[owner].first_region = next,
            _ => self.regions[previous].next = next,
        }
        if next != NONE {
            self.regions[next].previous = previous;
        }
    }

    pub(crate) fn give_region(&mut self, id: Id, new_owner: Id) -> Step {
        let was_unchecked = self.is_unchecked(id);
        self.delist(id);
        self.enlist(id, new_owner);
        if self.is_unchecked(id) != was_unchecked {
            self.observer.set_unchecked(self.regions[id].extent, !was_unchecked);
        }
        Ok(())
    }

    /// Begins (`change` is 1) or ends (-1) an access to all of an owner's regions. The time taken depends on
    /// the number of regions, and not on the number of objects.
    pub(crate) fn count_access_to_all(&mut self, owner: Handle, change: i32) -> Step {
        if owner.id == NONE || self.owners[owner.id].serial != owner.serial {
            return Ok(());
        }
        self.owner = owner.id;
        if self.progress.region == NONE {
            let accesses = &mut self.owners[owner.id].accesses;
            let before = *accesses;
            *accesses = before.saturating_add_signed(change);
            if (before == 0) == (*accesses == 0) {
                return Ok(());
            }
        }
        self.each_own_region(Self::announce_checking)
    }

    fn announce_checking(&mut self, id: Id) -> Step {
        let (extent, is_unchecked) = (self.regions[id].extent, self.is_unchecked(id));
        if !core::mem::replace(&mut self.progress.has_begun, true) {
            self.observer.set_unchecked(extent, is_unchecked);
            self.progress.nested = id;
        }
        let others_are_accessed =
            || (1..=self.owners.highest()).any(|it| self.owners[it].accesses > 0);
        if is_unchecked || self.regions[id].nested.is_empty() || !others_are_accessed() {
            return Ok(());
        }
        // Checks have just been turned on for the whole extent, including nested regions. Turn them off again
        // in each nested region whose own tracker is still inside an `access_all`.
        while let Some(nested) = self.next_region_in(extent, self.progress.nested) {
            self.room()?;
            if self.owners[self.regions[nested].owner].accesses > 0 {
                self.observer.set_unchecked(self.regions[nested].extent, true);
            }
            self.progress.nested = nested;
        }
        Ok(())
    }

    /// Whether the owner of `region`, or of any region that encloses it, is inside an `access_all`.
    pub(crate) fn is_unchecked(&self, mut region: Id) -> bool {
        while region != NONE && self.owners[self.regions[region].owner].accesses == 0 {
            region = self.regions[region].parent;
        }
        region != NONE
    }

    pub(crate) fn report_leaks(&mut self, region: Id) -> Step {
        while let Some(id) = self.next_object(region, self.rest(Extent::ALL)) {
            self.room()?;
            let start = self.index.entries[id].extent.lo;
            // A zero-sized object may start at the same address as a normal object, so look in both maps.
            let both = [self.regions[region].live, self.regions[region].empty];
            for id in both.map(|map| self.index.first_starting_in(map, Extent::new(start, 1))) {
                if let Some(id) = id.filter(|&id| self.would_leak(region, &self.index.entries[id]))
                {
                    self.observer.report_leak(&self.object(region, id))?;
                    self.index.entries[id].is_reported = true;
                }
            }
            self.progress.object_cursor = start + 1;
        }
        Ok(())
    }

    /// Returns the lowest live object that starts in `range`, including zero-sized objects.
    fn next_object(&self, region: Id, range: Extent) -> Option<Id> {
        let both = [self.regions[region].live, self.regions[region].empty];
        let firsts = both.into_iter().filter_map(|map| self.index.first_starting_in(map, range));
        firsts.min_by_key(|&id| self.index.entries[id].extent.lo)
    }

    fn would_leak(&self, region: Id, entry: &Entry) -> bool {
        (entry.is_live() || matches!(entry.kind, Kind::Empty { .. }))
            && !entry.is_reported
            && self.regions[region].unreachable == Unreachable::Leak
    }

    pub(crate) fn each_live_object(
        &self,
        _: InStep<'_>,
        owner: Id,
        mut visit: impl FnMut(LiveObject),
    ) {
        let mut region = if owner == NONE { NONE } else { self.owners[owner].first_region };
        while region != NONE {
            let both = [self.regions[region].live, self.regions[region].empty];
            for id in both.into_iter().flat_map(|map| self.index.all_in(map, Extent::ALL)) {
                let entry = &self.index.entries[id];
                if entry.kind != Kind::MoveSource {
                    let would_leak = self.would_leak(region, entry);
                    visit(LiveObject { label: entry.label, size: entry.body().len(), would_leak });
                }
            }
            region = self.regions[region].next;
        }
    }
}
