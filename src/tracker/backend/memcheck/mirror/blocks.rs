//! The fallback for labels that have no stubs: names the most recent objects with Memcheck's named blocks.

use core::ffi::c_char;

use super::plan::Planner;
use crate::support::context::Locked;
use crate::support::store::{Id, NONE};
use crate::support::table::Table;
use crate::tracker::ledger::Object;

/// Memcheck walks all named blocks to add one (`alloc_client_block` in `mc_main.c`), so we keep few. A single
/// plan is too short to wrap around the ring, so a slot's handle is always stored before it is needed.
const MOST_BLOCKS: usize = 2048;

#[derive(Clone, Copy, Default)]
struct Block {
    object: Id,
    handle: usize,
}

/// A ring buffer of named blocks. When it is full, the oldest block is discarded.
pub(super) struct Blocks {
    ring: Table<Block>,
    /// The next slot to use.
    oldest: usize,
}

impl Blocks {
    pub(super) const fn new() -> Self {
        Self { ring: Table::new(), oldest: 0 }
    }

    pub(super) fn supply(&mut self, _: Locked<'_>) -> Option<()> {
        self.ring.reserve(MOST_BLOCKS - self.ring.len())
    }

    /// The object whose block must be removed before another is added.
    pub(super) fn next_to_lose_its_name(&self) -> Option<Id> {
        self.ring.get(self.oldest).map(|block| block.object).filter(|&object| object != NONE)
    }

    /// Plans a named block for `object`. Returns the block's slot number, counted from 1.
    pub(super) fn add(&mut self, plan: &mut Planner, object: &Object, text: *const c_char) -> u16 {
        let slot = self.oldest;
        self.oldest = (slot + 1) % MOST_BLOCKS;
        let block = self.ring.entry(slot);
        block.object = object.id;
        plan.create_block(object.body, text, &raw mut block.handle);
        slot as u16 + 1
    }

    pub(super) fn remove(&mut self, plan: &mut Planner, slot: u16) {
        let block = &mut self.ring[slot as usize - 1];
        plan.discard_block(block.handle);
        block.object = NONE;
    }
}
