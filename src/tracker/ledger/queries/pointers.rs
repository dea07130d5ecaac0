//! Queries for `verify` and `describe`: which object an address is in, and which memory to scan for pointers.

use crate::Name;
use crate::names::{FATES, Fate};
use crate::support::context::InStep;
use crate::support::store::{Id, NONE};
use crate::tracker::ledger::entry::Kind;
use crate::tracker::ledger::index::Map;
use crate::tracker::ledger::{DeadWords, Extent, Handle, LabelId, Ledger, Observer};

/// The bits of a pointer that may be a tag.
const TAG: usize = 7;

/// A live or dead object.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub(crate) id: Id,
    /// The unique serial number of the object's region, or 0 if the region has been removed.
    pub(crate) region_serial: u64,
    pub(crate) body: Extent,
    pub(crate) label: LabelId,
    pub(crate) fate: Fate,
}

#[derive(Clone, Copy)]
pub(crate) enum Holder {
    /// The pointer is in a live object. `number` identifies that object, and stays the same when it moves.
    Object {
        label: LabelId,
        number: u32,
    },
    Roots(Name),
}

#[derive(Clone, Copy)]
pub(crate) struct DanglingPointer {
    /// The address where the pointer is stored. `offset` is its distance from the start of the holder.
    pub(crate) at: usize,
    pub(crate) offset: usize,
    pub(crate) value: usize,
    pub(crate) holder: Holder,
    /// The holder's name and bytes.
    pub(crate) holder_name: Name,
    pub(crate) holder_body: Extent,
    pub(crate) target: Found,
}

impl Found {
    /// Whether the object's region has been removed, in which case its bytes may now be used for anything.
    pub(crate) fn is_released(&self) -> bool {
        self.region_serial == 0
    }
}

/// A slice of a region that `verify` scans in one go. It starts and ends inside live objects.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    region: Handle,
    pub(crate) extent: Extent,
}

impl Window {
    pub(crate) const BEFORE_ALL: Self = Self { region: Handle::NONE, extent: Extent::EMPTY };
}

impl<O: Observer> Ledger<O> {
    fn found(&self, region_serial: u64, id: Id) -> Found {
        let entry = &self.index.entries[id];
        let fate = match entry.kind {
            Kind::Dead => FATES[entry.value as usize],
            Kind::MoveSource => Fate::Moved,
            _ => Fate::Live,
        };
        Found { id, region_serial, body: entry.body(), label: entry.label, fate }
    }

    /// Finds the object whose body or red zones contain `at`, in the innermost region at that address.
    pub(crate) fn object_at(&self, _: InStep<'_>, at: usize) -> Option<Found> {
        let region = &self.regions[self.region_at(None, at)?];
        let id = self.index.at(region.live, at).or_else(|| self.index.at(region.dead, at))?;
        // During an overlapping move, the leftover part of the old location does not count as an object.
        let entry = &self.index.entries[id];
        (entry.kind != Kind::MoveSource || entry.value == 0).then(|| self.found(region.serial, id))
    }

    /// Returns the smallest range that covers every region, and every remembered object of a removed region.
    pub(crate) fn hull(&self, _: InStep<'_>) -> Extent {
        let ends =
            |map| [self.index.first_in(map, Extent::ALL), self.index.last_starting_by(map, !0)];
        let ends = self.released.maps().into_iter().chain([self.top]).flat_map(ends).flatten();
        ends.map(|id| self.index.entries[id].extent).fold(Extent::EMPTY, Extent::hull)
    }

    /// Finds the object in `map` that `pointer` points into, even if tag bits push it past a small object's
    /// end.
    #[inline(always)]
    fn target_in(&self, map: Map, pointer: usize) -> Option<Id> {
        let id = self.index.last_starting_by(map, pointer)?;
        let body = self.index.entries[id].body();
        ((body.lo..body.hi).contains(&pointer) || body.lo == pointer & !TAG).then_some(id)
    }

    /// The live or dead object whose last byte is just below `at`.
    pub(crate) fn object_ending_at(&self, proof: InStep<'_>, at: usize) -> Option<Found> {
        self.object_at(proof, at.checked_sub(1)?).filter(|it| it.body.hi == at)
    }

    /// Returns the dead object that `pointer` points into, or `None` if it may be meant for a live object.
    #[inline(always)]
    pub(crate) fn dead_target(
        &self,
        proof: InStep<'_>,
        summary: &mut DeadWords,
        pointer: usize,
    ) -> Option<Found> {
        let Some(region_id) = self.region_at(None, pointer) else {
            let id = self.released.maps().into_iter().find_map(|it| self.target_in(it, pointer))?;
            return Some(self.found(0, id));
        };
        let region = &self.regions[region_id];
        if region.dead.is_empty() || !self.may_be_dead(proof, summary, region_id, pointer) {
            return None;
        }
        let (id, untagged) = (self.target_in(region.dead, pointer)?, pointer & !TAG);
        let live_at = |at: usize| {
            let id = self.index.at(self.regions[self.region_at(None, at)?].live, at)?;
            Some(self.index.entries[id].body())
        };
        let may_be_live = live_at(pointer).is_some_and(|it| it.lo <= pointer)
            || live_at(untagged).is_some_and(|it| it.lo == untagged)
            || self.index.at(region.empty, pointer).is_some()
            || self.first_run(region_id, Extent::new(pointer, 1)).1.is_reserved();
        (!may_be_live).then(|| self.found(region.serial, id))
    }

    /// Returns the next window after `previous` in the regions of `owner`, or `None` if there are no more. The
    /// window has at most `len` bytes, and never splits an aligned 8-byte field.
    pub(crate) fn next_window(
        &self,
        _: InStep<'_>,
        owner: Id,
        previous: Window,
        len: usize,
    ) -> Option<Window> {
        // If the previous window's region has been removed, its successor is unknown, so start over.
        let (mut id, mut rest) = match self.own_region(owner, previous.region) {
            Some(id) => (id, Extent::ALL.from(previous.extent.hi)),
            None if owner == NONE => return None,
            None => (self.owners[owner].first_region, Extent::ALL),
        };
        while id != NONE {
            let region = &self.regions[id];
            let mut bodies = self.index.all_in(region.live, rest);
            let first = bodies.find(|&it| self.index.entries[it].body().hi > rest.lo);
            if let Some(first) = first {
                let lo = rest.lo.max(self.index.entries[first].body().lo);
                let limit = (lo & !TAG) + len;
                let last = self.index.last_starting_by(region.live, limit - 1).unwrap_or(first);
                let hi = limit.min(self.index.entries[last].body().hi);
                let handle = Handle { id, serial: region.serial };
                return Some(Window { region: handle, extent: Extent { lo, hi } });
            }
            (id, rest) = (region.next, Extent::ALL);
        }
        None
    }

    fn own_region(&self, owner: Id, Handle { id, serial }: Handle) -> Option<Id> {
        (id != NONE && self.regions[id].serial == serial && self.regions[id].owner == owner)
            .then_some(id)
    }

    /// Yields the live objects that overlap the part of `window` at or above `start`.
    pub(crate) fn objects_in(
        &self,
        _: InStep<'_>,
        window: Window,
        start: usize,
    ) -> impl Iterator<Item = Found> {
        let region = &self.regions[window.region.id];
        let is_there = region.serial == window.region.serial;
        let rest = if is_there { window.extent.from(start) } else { Extent::EMPTY };
        let ids = self.index.all_in(region.live, rest);
        ids.filter(|&id| self.index.entries[id].is_live()).map(|id| self.found(region.serial, id))
    }

    /// Returns the live object in the window's region that contains all of `field`. Returns `None` if the field
    /// is in a nested region, because those bytes do not count as part of the host.
    pub(crate) fn holder_of(&self, _: InStep<'_>, window: Window, field: Extent) -> Option<Found> {
        let region = &self.regions[self.region_at(None, field.lo)?];
        (region.serial == window.region.serial).then_some(())?;
        let id = self.index.at(region.live, field.lo)?;
        let entry = &self.index.entries[id];
        (entry.is_live() && entry.body().contains(field)).then(|| self.found(region.serial, id))
    }

    /// Returns a unique number for a live object, assigned on first use. The object keeps it when it moves.
    pub(crate) fn number_of(&mut self, _: InStep<'_>, object: &Found) -> u32 {
        if self.index.entries[object.id].value == 0 {
            self.index.entries[object.id].value = (self.next_serial() as u32).max(1);
        }
        self.index.entries[object.id].value
    }
}

impl DanglingPointer {
    /// Returns a key that stays the same when the holder moves. Its addresses are inverted, or storing it would
    /// keep leaked objects reachable.
    pub(crate) fn key(&self) -> [usize; 4] {
        match self.holder {
            Holder::Object { number, .. } => [0, number as usize, self.offset, !self.value],
            Holder::Roots(_) => [1, self.target.region_serial as usize, !self.at, !self.value],
        }
    }
}
