//! Answers what a leak search must know: which objects can leak, and what memory they are in.

use crate::support::context::InStep;
use crate::support::store::{Id, NONE};
use crate::tracker::ledger::entry::{Entry, Kind};
use crate::tracker::ledger::regions::Region;
use crate::tracker::ledger::{Backing, Extent, Ledger, Observer, Unreachable};

/// A live or dead object, an unnamed region, or a live block of `Global`.
#[derive(Clone, Copy)]
pub(crate) struct Searched {
    /// The id by which the observer knows this item, or `None` for a block of `Global`.
    pub(crate) entry: Option<Id>,
    pub(crate) body: Extent,
    /// Whether the item is a leak if nothing points at it.
    pub(crate) can_leak: bool,
    /// The heap block that contains the item. Empty if there is none.
    pub(crate) heap_block: Extent,
    /// Whether the item is in memory that Memcheck would scan as roots, such as a mapping or a static.
    pub(crate) is_in_roots: bool,
}

impl<O: Observer> Ledger<O> {
    pub(crate) fn each_searched(&self, _: InStep<'_>, visit: &mut dyn FnMut(Searched)) {
        for id in (NONE + 1..=self.regions.highest()).filter(|&id| self.regions[id].serial != 0) {
            let region = &self.regions[id];
            let (heap_block, is_in_roots) = match region.health.backing {
                Backing::HeapBlock(block) => {
                    (block, self.index.at(self.blocks, block.lo).is_some())
                }
                Backing::Other(_) => (Extent::EMPTY, true),
                Backing::Stack => (Extent::EMPTY, false),
            };
            let mut visit = |entry, body, can_leak| {
                visit(Searched { entry: Some(entry), body, can_leak, heap_block, is_in_roots });
            };
            if region.is_unnamed {
                visit(region.entry, region.extent, false);
            }
            for map in [region.live, region.dead, region.empty] {
                for entry in self.index.all_in(map, Extent::ALL) {
                    let found = &self.index.entries[entry];
                    visit(entry, found.body(), self.is_searched_alone(region, found));
                }
            }
        }
        for block in self.index.all_in(self.blocks, Extent::ALL).map(|id| &self.index.entries[id]) {
            if block.is_live() {
                let (body, heap_block) = (block.body(), Extent::EMPTY);
                visit(Searched {
                    entry: None,
                    body,
                    can_leak: true,
                    heap_block,
                    is_in_roots: true,
                });
            }
        }
    }

    /// Whether the leak search can judge this object. It can't if another chunk would overlap the object's.
    fn is_searched_alone(&self, region: &Region, entry: &Entry) -> bool {
        let is_free = match entry.kind {
            Kind::Live => true,
            Kind::Host => !self.holds_leaks(region, entry.extent),
            Kind::Empty { .. } => {
                let around = self.index.at(region.live, entry.extent.lo);
                region.extent.contains(entry.extent)
                    && around.is_none_or(|it| !self.index.entries[it].body().contains(entry.extent))
            }
            _ => false,
        };
        is_free
            && region.unreachable == Unreachable::Leak
            && !entry.is_reported
            && !entry.holds_foreign_chunks
    }

    /// Whether a region that is nested in this part of `parent` has an object that can leak.
    fn holds_leaks(&self, parent: &Region, part: Extent) -> bool {
        self.index.all_in(parent.nested, part).any(|entry| {
            let region = &self.regions[self.index.entries[entry].value];
            let has_objects = !region.live.is_empty() || !region.empty.is_empty();
            region.unreachable == Unreachable::Leak && has_objects
                || self.holds_leaks(region, Extent::ALL)
        })
    }

    /// Emits the parts of `range` that are known to be inaccessible. Other parts may be inaccessible too.
    pub(crate) fn each_closed(&self, _: InStep<'_>, range: Extent, emit: &mut dyn FnMut(Extent)) {
        let mut previous = NONE;
        while let Some(id) = self.next_region_in(range, previous) {
            let Region { extent, live, health, .. } = &self.regions[id];
            let is_sure = !health.has_stray_bytes && !health.is_open && !health.is_freed;
            let mut rest = if is_sure { range.within(*extent) } else { Extent::EMPTY };
            while let Some(closed) = self.first_closed(id, rest) {
                // The red zones of an object that is being moved are only closed when the move ends.
                if self.moves == 0 || self.index.first_in(*live, closed).is_none() {
                    emit(closed);
                }
                rest.lo = closed.hi;
            }
            previous = id;
        }
        for block in self.index.all_in(self.blocks, range).map(|id| &self.index.entries[id]) {
            let open = if block.is_live() { block.body() } else { Extent::EMPTY };
            block.extent.outside(open).into_iter().for_each(|it| emit(it.within(range)));
        }
    }
}
