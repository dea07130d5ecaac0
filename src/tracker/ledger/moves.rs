//! Moving an object, in two halves with the allocator's copy between them.
//!
//! ```text
//! depart   the chunk moves, so its birth stack does; the new bytes open; the old ones stay open
//! (copy)   Memcheck sees the loads and stores, which carry definedness and origins along
//! vacate   the old bytes close, and get a tombstone if none of them is in the new object
//! ```

use super::entry::{Entry, Kind};
use super::objects::{Birth, NewObject};
use super::{Extent, Ledger, Mark, Mistake, Observer, Step};
use crate::Span;
use crate::names::{Fate, LabelId};
use crate::support::store::Id;

/// A move in progress.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Move {
    from: usize,
    to: usize,
    /// The new size, if it changes.
    size: Option<usize>,
    // Both with their red zones, and empty if there is nothing to vacate.
    old: Extent,
    new: Extent,
    red_zone: usize,
    label: LabelId,
}

impl Move {
    #[inline(always)]
    pub(crate) fn new(from: usize, to: usize, size: Option<usize>) -> Self {
        let (old, new) = (Extent::EMPTY, Extent::EMPTY);
        Self { from, to, size, old, new, red_zone: 0, label: LabelId::FIRST }
    }
}

impl<O: Observer> Ledger<O> {
    pub(super) fn begin_move(&mut self, owner: Id, job: &mut Move) -> Step {
        if !self.progress.is_walking && self.progress.reborn.is_none() {
            self.progress.reborn = self.take_empty(owner, job.from).map(|empty| NewObject {
                body: Span::new(job.to as *const u8, job.size.unwrap_or(0)),
                red_zone: empty.red_zone,
                label: empty.label,
                birth: Birth::Undefined,
            });
        }
        if let Some(object) = self.progress.reborn {
            return self.alloc(owner, object);
        }
        if !self.progress.is_walking {
            let Some((source, id)) = self.find_or_report(owner, job.from) else { return Ok(()) };
            let Entry { extent: old, red_zone, label, .. } = self.index.entries[id];
            let size = job.size.unwrap_or(self.index.entries[id].body().len());
            if size == 0 {
                self.free_entry(source, id)?;
                self.add_empty(owner, job.to, red_zone, label);
                return Ok(());
            }
            self.remove_nested(source, old)?;

            let new = Span::new(job.to as *const u8, size).extent().grown(red_zone as usize);
            let own_region = self.region_around(Some(owner), new);
            let Some(target) = own_region.or_else(|| self.region_around(None, new)) else {
                self.observer.mistake(Mistake::OutsideRegions, job.to);
                return Ok(());
            };
            self.make_way(target, new, id)?;
            self.move_entry(id, source, target, new);
            (job.old, job.new, job.red_zone, job.label) = (old, new, red_zone as usize, label);
        }
        Ok(())
    }

    fn move_entry(&mut self, id: Id, source: Id, target: Id, new: Extent) {
        let old = self.index.entries[id];
        self.unlink_live(source, id);
        self.index.entries[id].extent = new;
        self.link_live(target, id);

        let object = self.object(target, id);
        self.observer.relocate(&object, old.body());
        for opened in object.body.outside(old.body()) {
            self.observer.mark_unwritten(object.label, opened);
        }
        for left in old.extent.outside(new) {
            if !left.is_empty() {
                let red_zone = if left == old.extent { old.red_zone } else { 0 };
                let entry =
                    Entry { red_zone, label: old.label, ..Entry::new(Kind::MoveSource, left) };
                self.index.add(&mut self.regions[source].live, entry);
            }
        }
    }

    pub(super) fn end_move(&mut self, job: &Move) -> Step {
        let Some(region) = self.region_around(None, job.old).filter(|_| !job.old.is_empty()) else {
            return Ok(());
        };
        if !self.progress.is_walking {
            for left in job.old.outside(job.new) {
                // The closure or another thread may have reset these bytes, or reused them.
                let Some(id) = self.index.first_in(self.regions[region].live, left) else {
                    continue;
                };
                let Entry { kind, extent, .. } = self.index.entries[id];
                if kind != Kind::MoveSource || extent != left {
                    continue;
                }
                self.index.unlink(&mut self.regions[region].live, id);
                if left == job.old {
                    self.add_tombstone(region, id, Fate::Moved);
                } else {
                    self.index.entries.remove(id);
                }
                self.observer.mark(Mark::NoAccess, left);
            }
            let (old_body, body) = (job.old.shrunk(job.red_zone), job.new.shrunk(job.red_zone));
            self.close_red_zones(job.new, body);
            // What it has grown by may lie where it was, and so look written.
            self.observer.mark_unwritten(job.label, body.from(body.lo + old_body.len()));
        }
        Ok(())
    }
}
