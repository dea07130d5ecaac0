//! Gives entries their Memcheck chunks, and takes them away with nothing left to mislead.

use super::entry::{Entry, Kind};
use super::plan::chunk_size;
use super::pools::Role;
use super::store::{Id, NONE};
use super::{Ledger, Mark};
use crate::Unreachable;
use crate::names::{Fate, Speaker};

impl Ledger {
    /// Makes entry `id`'s chunk. Unless `keep_marks`, its bytes become undefined.
    pub(super) fn add_chunk(&mut self, region: Id, id: Id, speaker: Speaker, keep_marks: bool) {
        let Entry { kind, red_zone, .. } = self.index.entries[id];
        let body = self.index.entries[id].body();
        let role = match kind {
            Kind::Live => Role::Live,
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

    /// Removes entry `id`'s chunk, if it has one.
    pub(super) fn remove_chunk(&mut self, id: Id) {
        self.set_root(id, 0);
        let entry = &mut self.index.entries[id];
        self.blocks.unname(&mut self.plan, entry);
        let (pool, at) = (core::mem::replace(&mut entry.pool, NONE), entry.body().lo);
        if pool == NONE {
            return;
        }
        if self.pools.holds_chunk(&mut self.plan, pool) {
            self.plan.discard_chunk(pool, at);
        }
        self.pools.leave(&mut self.plan, pool);
    }
}
