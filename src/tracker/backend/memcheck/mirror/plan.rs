//! Translates the mirror's actions into client requests, and appends them to the current plan.
//!
//! Memcheck aborts if two chunks overlap during a leak search (`MC_(detect_memory_leaks)` in `mc_leakcheck.c`),
//! and another thread can start a search between any two requests. So a plan always removes a chunk before it
//! adds the chunk that takes its place.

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

/// A pool that never has a chunk. We free an address in it to make Memcheck report an "Invalid free()".
const EMPTY_POOL: Id = 0;

pub(crate) struct Planner {
    pub(crate) requests: Requests,
    pub(super) scratch: Scratch,
    /// Two addresses that keep chunks reachable: the placeholder block (see `supply`), and the work area, where
    /// another thread's leak search may find a chunk in transit.
    roots: Table<usize>,
    /// The size that a chunk is given before it is freed. See [`Self::remove_chunk`].
    size_to_free: usize,
    /// The stub for requests whose stack trace no report will show. It saves Valgrind from unwinding the stack.
    pub(super) stackless_stub: Option<RequestStub>,
}

impl Planner {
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
        if !options::tracks_origins(proof) && !options::freelist_may_be_enlarged(proof) {
            self.size_to_free = options::DEFAULT_VOLUME + 1;
        }
        tell(Tool::Memcheck, codes::CREATE_MEMPOOL, [self.scratch.pool_address(EMPTY_POOL)]);
        // Memcheck skips its leak search if no heap block is live, so keep a zero-sized placeholder block.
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
        // Memcheck stores a stack trace only for undefined bytes, as their origin. Other marks need none.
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

    /// Sets the same marks as [`Self::add_chunk`], but creates no chunk and records no stack trace.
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

    /// Plans a new pool. Its new chunks start as defined if `defines` is set, and otherwise as undefined.
    pub(super) fn create_pool(&mut self, pool: Id, red_zone: u16, defines: bool) {
        let pool = self.scratch.pool_address(pool);
        self.push_stackless(codes::CREATE_MEMPOOL, [pool, red_zone as usize, defines as usize]);
    }

    /// Destroys a pool. The bytes of its chunks become inaccessible, and Memcheck keeps no record of them.
    pub(super) fn destroy_pool(&mut self, pool: Id) {
        self.push_stackless(codes::DESTROY_MEMPOOL, [self.scratch.pool_address(pool)]);
    }

    /// Adds a chunk. Its body becomes defined or undefined, as the pool says, and its red zones inaccessible.
    pub(super) fn add_chunk(&mut self, stub: RequestStub, pool: Id, body: Extent) {
        self.allow_chunk_at(body);
        let pool = self.scratch.pool_address(pool);
        self.push(stub, codes::MEMPOOL_ALLOC, [pool, body.lo, chunk_size(body)]);
    }

    /// Adds a chunk without changing the marks on `body`, by creating it in the work area and then moving it.
    pub(super) fn add_chunk_unmarked(&mut self, stub: RequestStub, pool: Id, body: Extent) {
        let elsewhere = self.scratch.work_area(0);
        self.add_chunk(stub, pool, elsewhere);
        self.move_chunk(pool, elsewhere.lo, body);
    }

    /// Moves a chunk without changing any marks. This is slow, because Memcheck sorts the pool twice
    /// (`MC_(mempool_change)` in `mc_malloc_wrappers.c`).
    pub(super) fn move_chunk(&mut self, pool: Id, from: usize, to: Extent) {
        self.allow_chunk_at(to);
        let pool = self.scratch.pool_address(pool);
        self.push_stackless(codes::MEMPOOL_CHANGE, [pool, from, to.lo, chunk_size(to)]);
        self.requests.hold_until_made(from);
    }

    /// Removes one chunk, and changes no marks.
    ///
    /// Freeing the chunk in place would put it in Memcheck's queue of freed blocks. There it would be blamed
    /// for later errors at its address, and would push out the program's own freed blocks. So we first move the
    /// chunk to the work area, and make it larger than the whole queue. Memcheck releases such a block before
    /// any other (`add_to_freed_queue` in `mc_malloc_wrappers.c`).
    ///
    /// The chunk gets size 0 instead if the queue may be larger than the default, or if Memcheck tracks
    /// origins, which makes large ranges slow to mark. A zero-sized chunk pushes nothing out of the queue
    /// either, but its record uses memory until the program's own frees push that record out.
    pub(super) fn remove_chunk(&mut self, pool: Id, at: usize) {
        let elsewhere = self.scratch.work_area(self.size_to_free);
        self.move_chunk(pool, at, elsewhere);
        self.push_stackless(codes::MEMPOOL_FREE, [self.scratch.pool_address(pool), elsewhere.lo]);
    }

    #[inline(always)]
    fn allow_chunk_at(&mut self, chunk: Extent) {
        // An unaligned chunk only trips Memcheck's heuristics for interior pointers, and nothing can point into
        // the middle of a zero-sized chunk.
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

    /// Logs `text`, which must have no `%` and must outlive the plan. With a `stub`, a stack trace follows it.
    pub(super) fn print(&mut self, stub: Option<RequestStub>, text: *const u8) {
        /// A dummy `va_list`. Valgrind copies the list, even though the text has no format specifiers.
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

/// Returns the size of the chunk for `body`. It is capped, because Memcheck stores chunk sizes in 32 bits.
#[inline(always)]
pub(crate) fn chunk_size(body: Extent) -> usize {
    if body.len() > u32::MAX as usize { u32::MAX as usize } else { body.len() }
}
