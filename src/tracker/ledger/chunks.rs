//! Gives entries their Memcheck chunks, and takes them away with nothing left to mislead.
//!
//! Memcheck has no cheap way to forget a chunk. There are two others:
//!
//! - **exactly**: move it to the grave and free it there. No trace is left, but a move is slow.
//! - **quickly**: free it in place. Its record stays in Memcheck's queue of freed blocks, and would
//!   be blamed for any address near it that no chunk covers.
//!
//! A region starts out exact. Once it has proved busy it goes quick, and is *soiled*. From then
//! on no byte near a freed chunk is left uncovered: where there is no object or tombstone, a
//! nameless *blank* is put. A region on Memcheck's heap needs none, since its own block is blamed
//! before any record. When a soiled region is handed back, the queue is flushed.

use super::entry::{Entry, Kind};
use super::plan::chunk_size;
use super::pools::Role;
use super::store::{Id, NONE};
use super::{Extent, Ledger, Mark, Step};
use crate::Unreachable;
use crate::names::{Fate, Speaker};

/// How many chunks a region removes exactly.
const BUSY_AFTER: u32 = 16_384;
/// How far from a freed block Memcheck still blames it, at the default `--redzone-size`.
pub(super) const REACH: usize = 32;
/// Blanks start at this size beside an object, and double, so that splitting one stays cheap.
const FIRST_BLANK: usize = 256;
const LARGEST_BLANK: usize = 1 << 30;

impl Ledger {
    /// Makes entry `id`'s chunk. Unless `keep_marks`, its bytes become undefined.
    pub(super) fn add_chunk(&mut self, region: Id, id: Id, speaker: Speaker, keep_marks: bool) {
        let Entry { kind, red_zone, .. } = self.index.entries[id];
        let (body, space) = (self.index.entries[id].body(), &self.regions[region]);
        let role = match kind {
            Kind::Live => Role::Live,
            _ if space.is_soiled && !keep_marks && !self.is_exposed(region) => Role::DeadInBulk,
            _ => Role::Dead,
        };
        let pool = self.pools.join(&mut self.plan, role, red_zone);
        self.index.entries[id].pool = pool;
        if keep_marks {
            self.plan.alloc(speaker.voice, pool, self.plan.grave());
            self.plan.change(pool, self.plan.grave().lo, body);
        } else {
            self.plan.alloc(speaker.voice, pool, body);
            if chunk_size(body) < body.len() {
                self.plan.mark_as(speaker.voice, Mark::Undefined, body);
            }
        }
        self.anchor(region, id);
        self.name_without_stub(id, speaker);
    }

    #[inline(always)]
    pub(super) fn name_without_stub(&mut self, id: Id, speaker: Speaker) {
        if !speaker.block_text.is_null() {
            self.blocks.name(&mut self.plan, &mut self.index.entries, id, speaker.block_text);
        }
    }

    /// Keeps the chunk reachable, unless it is an object whose loss would be a leak.
    pub(super) fn anchor(&mut self, region: Id, id: Id) {
        let entry = &self.index.entries[id];
        let can_leak = self.regions[region].unreachable == Unreachable::Leak;
        let at = if entry.kind == Kind::Live && can_leak { 0 } else { entry.body().lo };
        self.set_root(id, at);
    }

    pub(super) fn label_speaker(&self, id: Id, fate: Fate) -> Speaker {
        self.labels.speaker(self.index.entries[id].label, fate)
    }

    /// Whether the chunk at `extent` may be freed in place.
    pub(super) fn can_be_quick(&self, region: Id, extent: Extent) -> bool {
        let region = &self.regions[region];
        region.exact_removals >= BUSY_AFTER
            && region.guests.is_empty()
            && region.extent.contains(extent.grown(REACH))
    }

    /// Removes entry `id`'s chunk, if it has one. Done `quickly`, its bytes become off limits, and
    /// the caller must see that they, and `REACH` more on each side, stay covered.
    pub(super) fn remove_chunk(&mut self, region: Id, id: Id, quickly: bool) {
        self.set_root(id, 0);
        let entry = &mut self.index.entries[id];
        self.blocks.unname(&mut self.plan, entry);
        let (pool, at) = (core::mem::replace(&mut entry.pool, NONE), entry.body().lo);
        if pool == NONE {
            return;
        }
        if self.pools.holds_chunk(&mut self.plan, pool) {
            let region = &mut self.regions[region];
            if quickly {
                self.plan.free(pool, at);
                region.is_soiled = true;
            } else {
                self.plan.change(pool, at, self.plan.grave());
                self.plan.free(pool, self.plan.grave().lo);
                region.exact_removals = region.exact_removals.saturating_add(1);
            }
        }
        self.pools.leave(&mut self.plan, pool);
    }

    /// Covers with blanks whatever is uncovered in `extent`, on both sides of `object`.
    pub(super) fn cover_around(&mut self, region: Id, object: Extent, extent: Extent) -> Step {
        if !self.regions[region].heap_block.is_empty() {
            return Ok(());
        }
        let [below, above] = extent.within(self.regions[region].extent).outside(object);
        while let Some(gap) = self.first_gap(region, below) {
            let len = (below.hi - gap.hi).clamp(FIRST_BLANK, LARGEST_BLANK);
            self.add_blank(region, gap.from(gap.hi.saturating_sub(len)))?;
        }
        while let Some(gap) = self.first_gap(region, above) {
            let len = (gap.lo - above.lo).clamp(FIRST_BLANK, LARGEST_BLANK);
            self.add_blank(region, Extent { hi: gap.lo + len.min(gap.len()), ..gap })?;
        }
        Ok(())
    }

    fn first_gap(&self, region: Id, mut rest: Extent) -> Option<Extent> {
        let (region, entries) = (&self.regions[region], &self.index.entries);
        while !rest.is_empty() {
            let covering = match self.index.at(region.dead, rest.lo) {
                None => self.index.at(region.live, rest.lo),
                found => found,
            };
            let Some(covering) = covering else {
                for map in [region.live, region.dead] {
                    if let Some(next) = self.index.first_in(map, rest) {
                        rest.hi = entries[next].extent.lo;
                    }
                }
                return Some(rest);
            };
            rest.lo = entries[covering].extent.hi;
        }
        None
    }

    fn add_blank(&mut self, region: Id, extent: Extent) -> Step {
        self.room()?;
        let id = self.index.add(&mut self.regions[region].dead, Entry::new(Kind::Dead, extent));
        let speaker = Speaker { voice: self.plan.quiet_voice(), block_text: core::ptr::null() };
        let keep_marks = self.is_exposed(region);
        self.add_chunk(region, id, speaker, keep_marks);
        if !keep_marks {
            self.plan.mark(Mark::NoAccess, extent);
        }
        Ok(())
    }
}
