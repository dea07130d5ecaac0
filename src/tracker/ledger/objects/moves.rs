//! Moving an object, in two operations with the allocator's copy between them.
//!
//! ```text
//! begin    the entry moves to the new location, whose bytes open; the old bytes stay open
//! (copy)   Memcheck sees the loads and stores, which carry definedness and origins along
//! end      the old bytes close, and become a dead object unless the two locations overlap
//! ```

use super::NewObject;
use crate::Span;
use crate::names::Fate;
use crate::support::store::Id;
use crate::tracker::ledger::entry::{Entry, Kind};
use crate::tracker::ledger::{
    Birth, Extent, Ledger, Marks, Move, Observer, Pause, Places, Step, Target,
};

impl<O: Observer> Ledger<O> {
    /// Fills in `moving.places`. The move may still be refused, so `end_move` checks both places again.
    pub(crate) fn measure_move(&mut self, moving: &mut Move) {
        let found = self.find_live(moving.from).filter(|_| self.find_empty(moving.from).is_none());
        let Some((_, id)) = found else { return };
        let entry = &self.index.entries[id];
        let size = match moving.target {
            Target::SameSize => entry.body().len(),
            Target::NewSize(size) => size,
            Target::Object => {
                self.find_live(moving.to).map_or(0, |(_, it)| self.index.entries[it].body().len())
            }
        };
        if size == 0 {
            return;
        }
        let new = Extent::new(moving.to, size).grown(entry.red_zone as usize);
        let was_object = moving.target == Target::Object;
        moving.places = Places { old: entry.extent, new, label: entry.label, was_object };
        self.moves += 1;
    }

    pub(crate) fn begin_move(&mut self, moving: &Move) -> Step {
        if moving.target == Target::Object && !self.progress.has_begun {
            if !self.vacate_target(moving)? {
                return Ok(());
            }
            self.progress.has_begun = true;
        }
        if !core::mem::replace(&mut self.progress.has_begun, true) {
            let size = if let Target::NewSize(size) = moving.target { size } else { 0 };
            self.progress.reborn = self.take_empty(moving.from).map(|empty| NewObject {
                body: Span::new(moving.to as *const u8, size),
                red_zone: empty.red_zone,
                label: empty.label,
                birth: Birth::Undefined,
            });
        }
        if let Some(object) = self.progress.reborn {
            return self.alloc(object);
        }
        let Some((source, id)) = self.find_or_report(moving.from) else { return Ok(()) };
        let Entry { extent: old, red_zone, label, .. } = self.index.entries[id];
        if moving.target == Target::NewSize(0) {
            self.free_entry(source, id)?;
            self.add_empty(moving.to, red_zone, label);
            return Ok(());
        }
        let new = moving.places.new;
        self.observer.prepare(label, new.len())?;
        // A host that changes its size in place keeps the regions that still fit in it.
        let stays = new.lo == old.lo && self.regions[source].extent.contains(new);
        let left = if stays { old.from(new.shrunk(red_zone as usize).hi) } else { old };
        self.remove_nested(source, left)?;

        let own_region =
            if stays { Some(source) } else { self.region_around(Some(self.owner), new) };
        let Some(target) = own_region.or_else(|| self.region_around(None, new)) else {
            self.report_no_region(new, moving.to);
            return Ok(());
        };
        if !self.inspect_if_due(target, moving.to)? {
            return Ok(());
        }
        self.make_way(target, new, id)?;
        for taken in new.outside(old) {
            self.end_exposure(target, taken)?;
        }
        self.move_entry(id, source, target, moving.places);
        Ok(())
    }

    /// For `Target::Object`: forgets the live object at the destination, without changing the marks on its
    /// bytes. Returns `false` if the move must be abandoned.
    fn vacate_target(&mut self, moving: &Move) -> Result<bool, Pause> {
        let source = self.find_or_report(moving.from).filter(|_| !moving.places.old.is_empty());
        let Some((source, (region, id))) = source.zip(self.find_or_report(moving.to)) else {
            return Ok(false);
        };
        if source.1 != id {
            self.remove_nested(region, self.index.entries[id].extent)?;
            self.withdraw(region, id);
            self.unlink_live(region, id);
            self.index.entries.remove(id);
            // Put off the next inspection until the moved object is here, or it would find these bytes open.
            let health = &mut self.regions[region].health;
            health.due_at = health.due_at.max(health.placed + 1);
        }
        Ok(true)
    }

    fn move_entry(&mut self, id: Id, source: Id, target: Id, places: Places) {
        let Places { new, was_object, .. } = places;
        let (old, from) = (self.index.entries[id].extent, self.object(source, id));
        self.unlink_live(source, id);
        self.index.entries[id].extent = new;
        self.link_live(target, id);

        let to = self.object(target, id);
        let must_keep = was_object || !old.within(new).is_empty() || self.is_open(target, new);
        let allowed = if must_keep { Marks::Keep } else { Marks::Replace };
        if self.observer.relocate(&from, &to, allowed) == Marks::Keep && !was_object {
            for opened in to.body.outside(from.body) {
                self.observer.mark_unwritten(to.label, opened);
            }
        }
        for left in old.outside(new) {
            if !left.is_empty() {
                let red_zone = if left == old { from.red_zone } else { 0 };
                let (label, value) = (from.label, (left != old).into());
                let entry = Entry { red_zone, label, value, ..Entry::new(Kind::MoveSource, left) };
                self.index.add(&mut self.regions[source].live, entry);
            }
        }
    }

    /// Finishes a move. Looks both places up again, as the copy or another thread may have freed, reused or
    /// removed either.
    pub(crate) fn end_move(&mut self, Places { old, new, label, was_object }: Places) -> Step {
        if old.is_empty() {
            return Ok(());
        }
        (self.moves, self.ended_pairs) = (self.moves.saturating_sub(1), self.ended_pairs + 1);
        for left in old.outside(new) {
            let Some((region, id)) = self.entry_at(left, |it| it.kind == Kind::MoveSource) else {
                continue;
            };
            self.unlink_live(region, id);
            if left == old {
                self.add_dead(region, id, Fate::Moved);
            } else {
                self.index.entries.remove(id);
                self.define_if_open(region, left);
            }
        }
        // If the places overlap, the new object's red zones may have been part of the old body.
        if let Some(region) = self.region_around(None, old) {
            self.close_at_end(region, old);
        }
        if let Some((region, id)) = self.entry_at(new, Entry::is_live) {
            let entry = &self.index.entries[id];
            let (body, red_zone) = (entry.body(), entry.red_zone as usize);
            // If the object grew, its new tail may overlap its old location and so wrongly look defined.
            let old_size = old.len().saturating_sub(2 * red_zone);
            if !was_object {
                self.observer.mark_unwritten(label, body.from(body.lo.saturating_add(old_size)));
            }
            if red_zone > 0 {
                for zone in new.outside(body) {
                    self.define_if_open(region, zone.within(old));
                }
                self.close_at_end(region, new);
            }
        }
        Ok(())
    }

    /// Finds the entry in a `live` map that has exactly `extent`. Returns (region id, entry id).
    fn entry_at(&self, extent: Extent, is_wanted: impl Fn(&Entry) -> bool) -> Option<(Id, Id)> {
        let region = self.region_around(None, extent)?;
        let id = self.index.first_in(self.regions[region].live, extent)?;
        let entry = &self.index.entries[id];
        (entry.extent == extent && is_wanted(entry)).then_some((region, id))
    }
}
