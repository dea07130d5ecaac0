//! Writes down each thing that the mirror wants of Memcheck as the requests that do it.
//!
//! Memcheck aborts if two chunks overlap at a leak search (`MC_(detect_memory_leaks)` in
//! `mc_leakcheck.c`), which another thread can start between any two requests. So a plan always
//! removes a chunk before it adds the one that takes its place.

use core::ffi::c_char;
use core::ptr;

use super::requests::Requests;
use super::scratch::Scratch;
use crate::Tool;
use crate::request::{tell, unaligned, words};
use crate::support::context::Locked;
use crate::support::store::Id;
use crate::support::table::Table;
use crate::sys::{self, Builtin, RequestStub, codes};
use crate::tracker::backend::memcheck::options;
use crate::tracker::ledger::{Extent, Mark, Mistake};

/// A pool that stays empty. Freeing a chunk of it is an error.
const EMPTY_POOL: Id = 0;

pub(crate) struct Plan {
    pub(crate) requests: Requests,
    pub(super) scratch: Scratch,
    /// Keeps the placeholder block reachable, and a chunk that another thread's leak search finds
    /// passing through the work area.
    roots: Table<usize>,
    /// The size that a chunk is given before it is freed. See [`Self::remove_chunk`].
    size_to_free: usize,
    /// Makes the requests whose stack no report will show, so that Valgrind need not unwind one.
    pub(super) stackless_stub: Option<RequestStub>,
}

impl Plan {
    pub(super) const fn new() -> Self {
        let (requests, scratch) = (Requests::new(), Scratch::UNMAPPED);
        Self { requests, scratch, roots: Table::new(), size_to_free: 0, stackless_stub: None }
    }

    /// Gets the plan's memory, and tells Memcheck what it must know before any plan.
    pub(super) fn supply(&mut self, proof: Locked<'_>) -> Option<()> {
        self.requests.supply(proof)?;
        if self.scratch.is_mapped() {
            return Some(());
        }
        self.scratch = Scratch::map(proof)?;
        let range = self.scratch.extent();
        tell(Tool::Memcheck, codes::MAKE_MEM_NOACCESS, [range.lo, range.len()]);
        if !options::tracks_origins(proof) && !options::may_be_enlarged(proof) {
            self.size_to_free = options::DEFAULT_VOLUME + 1;
        }
        tell(Tool::Memcheck, codes::CREATE_MEMPOOL, [self.scratch.pool_address(EMPTY_POOL)]);
        // Memcheck does not search for leaks while no heap block is live, so keep one of no size.
        self.roots.extend(&[range.lo, self.scratch.work_area(0).lo])?;
        tell(Tool::Memcheck, codes::MALLOCLIKE_BLOCK, [range.lo]);
        Some(())
    }

    pub(super) fn drop_placeholder_block(&mut self) {
        self.push_stackless(codes::FREELIKE_BLOCK, [self.scratch.extent().lo]);
    }

    #[inline(always)]
    fn push<const N: usize>(&mut self, stub: RequestStub, code: usize, arguments: [usize; N]) {
        self.requests.push(stub, words(code, arguments), ptr::null_mut());
    }

    #[inline(always)]
    fn cheapest_stub(&self) -> RequestStub {
        match self.stackless_stub {
            Some(stub) => stub,
            None => sys::stub(Builtin::NoObject),
        }
    }

    #[inline(always)]
    fn push_stackless<const N: usize>(&mut self, code: usize, arguments: [usize; N]) {
        self.push(self.cheapest_stub(), code, arguments);
    }

    pub(super) fn mark(&mut self, mark: Mark, extent: Extent) {
        // Only undefined bytes remember a stack, as their origin.
        let stub = match mark {
            Mark::Undefined => sys::stub(Builtin::NoObject),
            _ => self.cheapest_stub(),
        };
        self.mark_from(stub, mark, extent);
    }

    pub(super) fn mark_from(&mut self, stub: RequestStub, mark: Mark, extent: Extent) {
        let code = match mark {
            Mark::NoAccess => codes::MAKE_MEM_NOACCESS,
            Mark::Undefined => codes::MAKE_MEM_UNDEFINED,
            Mark::Defined => codes::MAKE_MEM_DEFINED,
        };
        if !extent.is_empty() {
            self.push(stub, code, [extent.lo, extent.len()]);
        }
    }

    /// Marks bytes as [`Self::add_chunk`] would, with no chunk and no stack.
    pub(super) fn mark_as_chunk(&mut self, mark: Mark, body: Extent, red_zone: u16) {
        for zone in body.grown(red_zone as usize).outside(body) {
            self.mark(Mark::NoAccess, zone);
        }
        let stub = self.stackless_stub.unwrap_or(sys::stub(Builtin::Unnamed));
        self.mark_from(stub, mark, body);
    }

    pub(super) fn set_unchecked(&mut self, extent: Extent, is_unchecked: bool) {
        let code = match is_unchecked {
            true => codes::DISABLE_ADDR_ERROR_REPORTING_IN_RANGE,
            false => codes::ENABLE_ADDR_ERROR_REPORTING_IN_RANGE,
        };
        self.push_stackless(code, [extent.lo, extent.len()]);
    }

    /// `defines` says whether its new chunks become defined, or undefined.
    pub(super) fn create_pool(&mut self, pool: Id, red_zone: u16, defines: bool) {
        let pool = self.scratch.pool_address(pool);
        self.push_stackless(codes::CREATE_MEMPOOL, [pool, red_zone as usize, defines as usize]);
    }

    /// Its chunks become off limits, and Memcheck keeps no record of them.
    pub(super) fn destroy_pool(&mut self, pool: Id) {
        self.push_stackless(codes::DESTROY_MEMPOOL, [self.scratch.pool_address(pool)]);
    }

    /// The chunk gets its pool's mark, and its red zones become off limits.
    pub(super) fn add_chunk(&mut self, stub: RequestStub, pool: Id, body: Extent) {
        self.allow_chunk_at(body);
        let pool = self.scratch.pool_address(pool);
        self.push(stub, codes::MEMPOOL_ALLOC, [pool, body.lo, chunk_size(body)]);
    }

    /// Changes no marks, as the chunk is made elsewhere and then moved.
    pub(super) fn add_chunk_unmarked(&mut self, stub: RequestStub, pool: Id, body: Extent) {
        let elsewhere = self.scratch.work_area(0);
        self.add_chunk(stub, pool, elsewhere);
        self.move_chunk(pool, elsewhere.lo, body);
    }

    /// Changes no marks. It is slow, as Memcheck sorts the pool twice (`MC_(mempool_change)` in
    /// `mc_malloc_wrappers.c`).
    pub(super) fn move_chunk(&mut self, pool: Id, from: usize, to: Extent) {
        self.allow_chunk_at(to);
        let pool = self.scratch.pool_address(pool);
        self.push_stackless(codes::MEMPOOL_CHANGE, [pool, from, to.lo, chunk_size(to)]);
        self.requests.hold_until_made(from);
    }

    /// Removes one chunk, and changes no marks.
    ///
    /// Freeing it where it is would put it in Memcheck's queue of freed blocks. There it would be
    /// blamed for later errors at its address, and would push out the program's own freed blocks.
    /// So it is moved away, and made larger than the whole queue. Memcheck releases such a block
    /// before any other (`add_to_freed_queue` in `mc_malloc_wrappers.c`).
    ///
    /// Where the queue is larger, or Memcheck tracks origins and so marks bytes slowly, the chunk gets no size instead.
    /// It then pushes nothing out either, but its record takes memory until the program's own frees
    /// age it.
    pub(super) fn remove_chunk(&mut self, pool: Id, at: usize) {
        let elsewhere = self.scratch.work_area(self.size_to_free);
        self.move_chunk(pool, at, elsewhere);
        self.push_stackless(codes::MEMPOOL_FREE, [self.scratch.pool_address(pool), elsewhere.lo]);
    }

    #[inline(always)]
    fn allow_chunk_at(&mut self, chunk: Extent) {
        // Nothing can point into the middle of a chunk that has no size.
        if chunk.is_empty() {
            return;
        }
        if let Some(option) = unaligned::option_needed_for(chunk.lo) {
            self.push_stackless(codes::CLO_CHANGE, [option.as_ptr() as usize]);
        }
    }

    /// Has Memcheck report an error about `at`, under a frame that names the mistake.
    pub(super) fn report(&mut self, mistake: Mistake, at: usize) {
        let frame = match mistake {
            Mistake::NoLiveObject => Builtin::NoLiveObject,
            Mistake::ObjectOverlaps => Builtin::ObjectOverlaps,
            Mistake::OutsideRegions => Builtin::OutsideRegions,
            Mistake::RangeCutsObject => Builtin::RangeCutsObject,
            Mistake::RangeSpansRegions => Builtin::RangeSpansRegions,
            Mistake::RegionWasFreed => Builtin::RegionWasFreed,
            Mistake::RegionOverlaps => Builtin::RegionOverlaps,
            Mistake::NoRegion => Builtin::NoRegion,
        };
        let arguments = match mistake {
            // "Invalid free()"
            Mistake::NoLiveObject => [self.scratch.pool_address(EMPTY_POOL), at],
            // "Illegal memory pool address"
            _ => [at, 0],
        };
        self.push(sys::stub(frame), codes::MEMPOOL_FREE, arguments);
    }

    /// Writes `text`, which has no `%` and lasts, in the log. If it is from a stub, the stack follows.
    pub(super) fn print(&mut self, stub: Option<RequestStub>, text: *const u8) {
        /// Valgrind copies the list of arguments, although the text takes none from it.
        static NO_ARGUMENTS: [u64; 8] = [0; 8];
        let arguments = [text as usize, NO_ARGUMENTS.as_ptr() as usize];
        match stub {
            Some(stub) => self.push(stub, codes::PRINTF_BACKTRACE_VALIST_BY_REF, arguments),
            None => self.push_stackless(codes::PRINTF_VALIST_BY_REF, arguments),
        }
    }

    pub(super) fn create_block(&mut self, body: Extent, text: *const c_char, handle: *mut usize) {
        let words = words(codes::CREATE_BLOCK, [body.lo, body.len(), text as usize]);
        self.requests.push(sys::stub(Builtin::Object), words, handle);
    }

    pub(super) fn discard_block(&mut self, handle: usize) {
        self.push_stackless(codes::DISCARD, [0, handle]);
    }
}

/// Memcheck takes a chunk's size as 32 bits.
#[inline(always)]
pub(crate) fn chunk_size(body: Extent) -> usize {
    if body.len() > u32::MAX as usize { u32::MAX as usize } else { body.len() }
}
