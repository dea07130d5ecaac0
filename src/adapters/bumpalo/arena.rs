//! The memory that a [`Bump`](super::Bump)'s values live in under Memcheck.
//!
//! It is a second arena of the real crate, so that its chunks can be off limits as a whole. The
//! first still gets every request, so its limit and its counts behave as they do outside Valgrind.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::alloc::Layout;
use core::ops::Range;
use core::ptr::NonNull;

use crate::adapters::padding::{RED_ZONE, padded};
use crate::adapters::quarantine::SharedQuarantine;
use crate::names::Site;
use crate::tracker::Birth;
use crate::{Name, Tracker, Unreachable};

const HELD_BYTES: usize = 16 << 20;
/// An arena weighs at least this much, for the records that it needs.
const LEAST_WEIGHT: usize = 64 << 10;

/// One for all arenas, as their objects are still named after they are gone.
pub(super) static TRACKER: Tracker = Tracker::with_red_zone(RED_ZONE / 2);
/// The addresses of boxed arenas that were reset or dropped.
static HELD: SharedQuarantine<usize> = SharedQuarantine::new(HELD_BYTES);

#[derive(Debug, Default)]
pub(super) struct Arena {
    bump: bumpalo::Bump,
    /// The newest is last.
    chunks: Vec<Range<usize>>,
}

impl Arena {
    pub(super) fn alloc(&mut self, layout: Layout, name: Name, site: Site) -> Option<NonNull<u8>> {
        let (outer, before) = padded(layout)?;
        let base = self.bump.try_alloc_layout(outer).ok()?;
        if !self.chunks.last().is_some_and(|chunk| chunk.contains(&(base.as_ptr() as usize))) {
            // SAFETY: nothing is allocated while the iterator lives, and no chunk is read.
            let (used, len) = unsafe { self.bump.iter_allocated_chunks_raw() }.next()?;
            let start = used.wrapping_sub(self.bump.chunk_capacity());
            let chunk = start as usize..used as usize + len;
            TRACKER.add_region_with(start, chunk.len(), Unreachable::Garbage);
            self.chunks.push(chunk);
        }
        // SAFETY: `before` is inside the block.
        let block = unsafe { base.add(before) };
        TRACKER.announce(block.as_ptr(), layout.size(), name, Birth::Undefined, site);
        Some(block)
    }

    /// Every object dies. The memory is held back, so that they keep their names for a while.
    #[inline(always)]
    pub(super) fn retire(self: Box<Self>) {
        for chunk in &self.chunks {
            TRACKER.reset_region(chunk.start as *const u8);
        }
        let weight = self.bump.allocated_bytes().clamp(LEAST_WEIGHT, HELD_BYTES);
        HELD.hold(Box::into_raw(self) as usize, weight, |address| {
            // SAFETY: the address is from `into_raw`, and the queue gives each out once.
            let arena = unsafe { Box::from_raw(address as *mut Self) };
            arena.chunks.iter().for_each(|chunk| TRACKER.remove_region(chunk.start as *const u8));
        });
    }
}
