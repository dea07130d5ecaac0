//! The requests that a step has decided on, in order.

use core::ffi::c_char;
use core::mem::offset_of;
use core::ptr;

use super::Extent;
use super::store::Id;
use crate::Tool;
use crate::request::unaligned;
use crate::request::{tell, words};
use crate::support::table::Table;
use crate::sys::{self, Builtin, Planned, Protection, Voice, Words, codes, os};

const CAPACITY: usize = 2048;
/// How many requests one step of the ledger may add, at the most.
const STEP: usize = 128;

// The yard is address space that is never touched. Chunks can be put there to be out of the way.
const YARD_SIZE: usize = 64 << 20;
/// Where a chunk goes to be freed, if Memcheck must not remember its real address.
const GRAVE: usize = 128 << 10;
const PARKING: usize = 2 << 20;

/// One byte more than Memcheck's queue of freed blocks holds, unless `--freelist-vol` is given.
const OVERSIZED: usize = 20_000_001;
const OVERSIZED_AT: usize = 40 << 20;

/// What a mark makes of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    NoAccess,
    Undefined,
    Defined,
}

pub(super) struct Plan {
    requests: Table<Planned>,
    yard: usize,
    /// Makes the requests whose stack no report will show.
    pub(super) quiet: Option<Voice>,
}

impl Plan {
    pub(super) const fn new() -> Self {
        Self { requests: Table::new(), yard: 0, quiet: None }
    }

    /// Gets the plan's memory. Returns whether this was the first time.
    pub(super) fn prepare(&mut self) -> Option<bool> {
        if self.yard != 0 {
            return Some(false);
        }
        self.requests.reserve(CAPACITY)?;
        // An address left behind in a request would hide that object's leak. But the search skips
        // undefined words, and these stay so, because they are only written on the real CPU.
        for slot in 0..self.requests.spare() {
            let words =
                self.requests.as_ptr().wrapping_add(slot) as usize + offset_of!(Planned, words);
            tell(Tool::Memcheck, codes::MAKE_MEM_UNDEFINED, [words, size_of::<Words>()]);
        }
        self.yard = os::map(YARD_SIZE, Protection::Read)?.as_ptr() as usize;
        Some(true)
    }

    /// What Memcheck needs to hear before anything else.
    pub(super) fn begin(&mut self) {
        self.mark(Mark::NoAccess, Extent { lo: self.yard, hi: self.yard + YARD_SIZE });
        self.create_pool(0, 0);
        // Memcheck does not search for leaks while no heap block is live.
        self.push(sys::voice(Builtin::NoObject), codes::MALLOCLIKE_BLOCK, [self.yard]);
    }

    pub(super) fn drop_heap_block(&mut self) {
        self.quietly(codes::FREELIKE_BLOCK, [self.yard]);
    }

    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.requests.spare() >= STEP
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.requests.truncate(0);
    }

    #[inline(always)]
    pub(super) fn requests(&mut self) -> &mut [Planned] {
        &mut self.requests
    }

    #[inline(always)]
    fn push<const N: usize>(&mut self, voice: Voice, code: usize, arguments: [usize; N]) {
        let words = words(code, arguments);
        self.requests.push(Planned { voice, answer: ptr::null_mut(), words });
    }

    #[inline(always)]
    pub(super) fn quiet_voice(&self) -> Voice {
        match self.quiet {
            Some(voice) => voice,
            None => sys::voice(Builtin::NoObject),
        }
    }

    #[inline(always)]
    fn quietly<const N: usize>(&mut self, code: usize, arguments: [usize; N]) {
        self.push(self.quiet_voice(), code, arguments);
    }

    pub(super) fn mark(&mut self, mark: Mark, extent: Extent) {
        // Only undefined bytes remember a stack, as their origin.
        let voice = match mark {
            Mark::Undefined => sys::voice(Builtin::NoObject),
            _ => self.quiet_voice(),
        };
        self.mark_as(voice, mark, extent);
    }

    pub(super) fn mark_as(&mut self, voice: Voice, mark: Mark, extent: Extent) {
        let code = match mark {
            Mark::NoAccess => codes::MAKE_MEM_NOACCESS,
            Mark::Undefined => codes::MAKE_MEM_UNDEFINED,
            Mark::Defined => codes::MAKE_MEM_DEFINED,
        };
        if !extent.is_empty() {
            self.push(voice, code, [extent.lo, extent.len()]);
        }
    }

    /// The yard's addresses are ours, so no one else's anchor is among them.
    #[inline(always)]
    fn anchor(&self, pool: Id) -> usize {
        self.yard + pool as usize
    }

    pub(super) fn create_pool(&mut self, pool: Id, red_zone: u16) {
        self.quietly(codes::CREATE_MEMPOOL, [self.anchor(pool), red_zone as usize]);
    }

    /// Its chunks become off limits, and Memcheck keeps no record of them.
    pub(super) fn destroy_pool(&mut self, pool: Id) {
        self.quietly(codes::DESTROY_MEMPOOL, [self.anchor(pool)]);
    }

    /// The chunk becomes undefined, and its red zones off limits.
    pub(super) fn alloc(&mut self, voice: Voice, pool: Id, body: Extent) {
        self.allow_chunk_at(body.lo);
        self.push(voice, codes::MEMPOOL_ALLOC, [self.anchor(pool), body.lo, chunk_size(body)]);
    }

    /// The chunk becomes off limits, and Memcheck keeps a record of it in its queue.
    pub(super) fn free(&mut self, pool: Id, at: usize) {
        self.quietly(codes::MEMPOOL_FREE, [self.anchor(pool), at]);
    }

    /// Marks nothing. Slow: Memcheck sorts the pool twice.
    pub(super) fn change(&mut self, pool: Id, from: usize, to: Extent) {
        self.allow_chunk_at(to.lo);
        self.quietly(codes::MEMPOOL_CHANGE, [self.anchor(pool), from, to.lo, chunk_size(to)]);
    }

    #[inline(always)]
    fn allow_chunk_at(&mut self, at: usize) {
        if let Some(option) = unaligned::option_needed_for(at) {
            self.quietly(codes::CLO_CHANGE, [option.as_ptr() as usize]);
        }
    }

    /// It has a size, or its record would never age out of the queue.
    pub(super) fn grave(&self) -> Extent {
        Extent { lo: self.yard + GRAVE, hi: self.yard + GRAVE + 32 }
    }

    pub(super) fn parking_spot(&self, number: Id) -> Extent {
        let at = self.yard + PARKING + number as usize * 8;
        Extent { lo: at, hi: at }
    }

    /// Removes a chunk, and leaves its bytes and the queue of freed blocks as they are.
    pub(super) fn discard_chunk(&mut self, pool: Id, at: usize) {
        let lo = self.yard + OVERSIZED_AT;
        self.change(pool, at, Extent { lo, hi: lo + OVERSIZED });
        self.free(pool, lo);
    }

    /// Has Memcheck report an error about `at`, under a frame that names the mistake.
    pub(super) fn report(&mut self, mistake: Builtin, at: usize) {
        // Pool 0 is empty, so the first is an "Invalid free()". The second names `at` as a pool.
        let arguments =
            if mistake == Builtin::NoLiveObject { [self.anchor(0), at] } else { [at, 0] };
        self.push(sys::voice(mistake), codes::MEMPOOL_FREE, arguments);
    }

    pub(super) fn create_block(&mut self, body: Extent, text: *const c_char, handle: *mut usize) {
        let words = words(codes::CREATE_BLOCK, [body.lo, body.len(), text as usize]);
        self.requests.push(Planned { voice: sys::voice(Builtin::Object), answer: handle, words });
    }

    pub(super) fn discard_block(&mut self, handle: usize) {
        self.quietly(codes::DISCARD, [0, handle]);
    }
}

/// Memcheck takes a chunk's size as 32 bits.
#[inline(always)]
pub(super) fn chunk_size(body: Extent) -> usize {
    if body.len() > u32::MAX as usize { u32::MAX as usize } else { body.len() }
}
