//! The memory that a [`Bump`](super::Bump)'s values live in under a checker.
//!
//! Each value lives here between red zones, and has a *twin*: a block of the same layout in the real bumpalo
//! arena. The real arena still gets every request, so its limit and statistics behave as they do natively.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::alloc::Layout;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use crate::adapters::padding::{RED_ZONE, padded};
use crate::adapters::quarantine::SharedQuarantine;
use crate::names::Site;
use crate::tracker::Birth;
use crate::{Name, Tracker, Unreachable};

const HELD_BYTES: usize = 16 << 20;
/// The least size that an arena counts as in the quarantine, to allow for the cost of tracking the arena.
const LEAST_WEIGHT: usize = 64 << 10;
const FIRST_CHUNK: usize = 1024;

/// Shared by all arenas, so that reports can still name an object after its arena has been dropped.
static TRACKER: Tracker = Tracker::with_red_zone(RED_ZONE / 2);
/// The quarantine of arenas that were reset or dropped. Each item is a `Box<Arena>` as a raw address.
static HELD: SharedQuarantine<usize> = SharedQuarantine::new(HELD_BYTES);

/// The newest chunk is last.
#[derive(Debug, Default)]
pub(super) struct Arena(Vec<Chunk>);

#[derive(Debug)]
struct Chunk {
    /// Always empty: the vector's spare capacity is the chunk's memory.
    memory: Vec<MaybeUninit<u8>>,
    used: usize,
    /// Sorted by offset.
    blocks: Vec<Block>,
}

#[derive(Debug)]
struct Block {
    offset: usize,
    /// 0 once the block is freed.
    size: usize,
    twin: usize,
}

impl Chunk {
    /// Takes room for the padded layout `outer`, and returns the offset `before` bytes into it. `None` if full.
    fn fit(&mut self, outer: Layout, before: usize) -> Option<usize> {
        let start = self.memory.as_ptr() as usize;
        let base = (start + self.used).checked_next_multiple_of(outer.align())? - start;
        self.used = base.checked_add(outer.size()).filter(|&end| end <= self.memory.capacity())?;
        Some(base + before)
    }
}

impl Arena {
    /// Allocates a tracked block. `twin` is the block that the real arena returned for the same request.
    pub(super) fn alloc(
        &mut self,
        twin: NonNull<u8>,
        layout: Layout,
        name: Name,
        site: Site,
    ) -> Option<NonNull<u8>> {
        let (outer, before) = padded(layout)?;
        let offset = match self.0.last_mut().and_then(|chunk| chunk.fit(outer, before)) {
            Some(offset) => offset,
            None => self.add_chunk(outer.size().checked_add(outer.align())?)?.fit(outer, before)?,
        };
        let chunk = self.0.last_mut()?;
        chunk.blocks.push(Block { offset, size: layout.size(), twin: twin.as_ptr() as usize });
        let block = NonNull::new(chunk.memory.as_mut_ptr().wrapping_add(offset).cast())?;
        TRACKER.announce(block.as_ptr(), layout.size(), name, Birth::Undefined, site);
        Some(block)
    }

    fn add_chunk(&mut self, least: usize) -> Option<&mut Chunk> {
        let usual =
            self.0.last().map_or(FIRST_CHUNK, |it| (2 * it.memory.capacity()).min(HELD_BYTES));
        let mut memory = Vec::<MaybeUninit<u8>>::new();
        memory.try_reserve_exact(usual.max(least)).ok()?;
        TRACKER.add_region_with(memory.as_ptr().cast(), memory.capacity(), Unreachable::Garbage);
        self.0.push(Chunk { memory, used: 0, blocks: Vec::new() });
        self.0.last_mut()
    }

    fn block_at(&mut self, at: NonNull<u8>) -> Option<&mut Block> {
        self.0.iter_mut().rev().find_map(|chunk| {
            let offset = (at.as_ptr() as usize).checked_sub(chunk.memory.as_ptr() as usize)?;
            let number = chunk.blocks.binary_search_by_key(&offset, |it| it.offset).ok()?;
            Some(&mut chunk.blocks[number]).filter(|it| it.size > 0)
        })
    }

    /// Returns the twin of the live block that starts at `at`, or `None` if there is no such block.
    pub(super) fn twin_of(&mut self, at: NonNull<u8>) -> Option<NonNull<u8>> {
        NonNull::new(self.block_at(at)?.twin as *mut u8)
    }

    /// Frees the block at `at`. If no live block starts there, Memcheck reports an invalid free.
    #[inline(always)]
    pub(super) fn free(&mut self, at: NonNull<u8>) {
        self.block_at(at).into_iter().for_each(|block| block.size = 0);
        TRACKER.free(at.as_ptr());
    }

    /// Copies each block's bytes to its twin, for a program that is about to read the real arena's chunks.
    ///
    /// # Safety
    ///
    /// The real arena has not been reset, and nothing is writing to a block.
    pub(super) unsafe fn update_twins(&self) {
        for chunk in &self.0 {
            for &Block { offset, size, twin } in &chunk.blocks {
                // SAFETY: as the caller promised. A live block and its twin both have this size.
                unsafe {
                    chunk.memory.as_ptr().add(offset).copy_to_nonoverlapping(twin as *mut _, size)
                };
            }
        }
    }

    /// Marks every object dead, and quarantines the memory so that reports can name the objects for a while.
    #[inline(always)]
    pub(super) fn retire(mut self: Box<Self>) {
        for chunk in &mut self.0 {
            TRACKER.reset_region(chunk.memory.as_ptr().cast());
            chunk.blocks = Vec::new();
        }
        let weight = self
            .0
            .iter()
            .map(|it| it.memory.capacity())
            .sum::<usize>()
            .clamp(LEAST_WEIGHT, HELD_BYTES);
        HELD.hold(Box::into_raw(self) as usize, weight, |address| {
            // SAFETY: the address is from `into_raw`, and the quarantine releases each item only once.
            let arena = unsafe { Box::from_raw(address as *mut Self) };
            arena.0.iter().for_each(|chunk| TRACKER.remove_region(chunk.memory.as_ptr().cast()));
        });
    }
}
