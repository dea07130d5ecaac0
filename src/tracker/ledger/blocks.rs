//! Names for objects that have no stub: a bounded ring of Memcheck's named blocks.

use core::ffi::c_char;

use super::entry::Entry;
use super::plan::Plan;
use super::store::{Id, NONE, Store};
use crate::support::table::Table;

/// Memcheck walks all its blocks to add one. A plan has no room to go round the ring, so a handle
/// is always stored before it is needed.
const MOST_BLOCKS: usize = 2048;

#[derive(Clone, Copy)]
struct Block {
    entry: Id,
    handle: usize,
}

pub(super) struct Blocks {
    ring: Table<Block>,
    /// The next slot to use.
    oldest: usize,
}

impl Blocks {
    pub(super) const fn new() -> Self {
        Self { ring: Table::new(), oldest: 0 }
    }

    pub(super) fn prepare(&mut self) -> Option<()> {
        self.ring.reserve(MOST_BLOCKS)
    }

    /// Names entry `id`, which may cost the oldest named entry its name.
    pub(super) fn name(
        &mut self,
        plan: &mut Plan,
        entries: &mut Store<Entry>,
        id: Id,
        text: *const c_char,
    ) {
        let slot = self.oldest;
        self.oldest = (slot + 1) % MOST_BLOCKS;
        if slot == self.ring.len() {
            self.ring.push(Block { entry: NONE, handle: 0 });
        }
        if self.ring[slot].entry != NONE {
            self.unname(plan, &mut entries[self.ring[slot].entry]);
        }
        self.ring[slot].entry = id;
        entries[id].block = slot as u16 + 1;
        plan.create_block(entries[id].body(), text, &raw mut self.ring[slot].handle);
    }

    #[inline(always)]
    pub(super) fn unname(&mut self, plan: &mut Plan, entry: &mut Entry) {
        if entry.block != 0 {
            let block = &mut self.ring[entry.block as usize - 1];
            plan.discard_block(block.handle);
            (block.entry, entry.block) = (NONE, 0);
        }
    }
}
