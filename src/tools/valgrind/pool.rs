//! Valgrind's raw memory pool requests.

use core::sync::atomic::AtomicUsize;

use super::Contents;
use crate::Tool::Valgrind;
use crate::request::{ask, reaches, tell, unaligned, watch};
use crate::sys::{self, MappingEvent, Slot, codes};
use crate::{Error, Span};

/// What a pool's chunks are for.
///
/// ```
/// # use grindmark::valgrind;
/// use valgrind::{Contents, Pool, PoolKind};
///
/// let superblocks = Pool::with_options(0, Contents::Undefined, PoolKind::Meta);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoolKind {
    /// The chunks are the program's objects.
    #[default]
    Plain = 0,
    /// The chunks hold blocks from [`malloclike_block`](super::malloclike_block).
    #[doc(alias = "VALGRIND_MEMPOOL_METAPOOL")]
    Meta = 2,
}

/// A Valgrind memory pool. Dropping it destroys it, and its chunks become inaccessible.
///
/// These are Valgrind's raw requests. Reports give objects no names, and describe the wrong object once an
/// address is reused. Chunks must not overlap, or Memcheck aborts at its next leak search. A
/// [`Tracker`](crate::Tracker) has none of these problems.
///
/// ```
/// use grindmark::valgrind::Pool;
/// use grindmark::memcheck;
///
/// let arena = vec![0u8; 256];
/// memcheck::make_no_access(&arena[..]);
/// let pool = Pool::new();
/// pool.alloc(&arena[..24]);
/// pool.free(arena.as_ptr());
/// ```
#[doc(alias = "VALGRIND_DESTROY_MEMPOOL")]
#[derive(Debug)]
pub struct Pool {
    /// Valgrind's key for the pool. It is a unique number rather than our address, because a `Pool` can move.
    anchor: Slot<usize>,
}

impl Pool {
    /// A plain pool with no red zones, whose chunks start undefined.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// let chunks = valgrind::Pool::new();
    /// ```
    #[doc(alias = "VALGRIND_CREATE_MEMPOOL")]
    #[inline]
    #[must_use]
    pub fn new() -> Self {
        Self::with_options(0, Contents::Undefined, PoolKind::Plain)
    }

    /// A pool that makes `red_zone` bytes on each side of a chunk inaccessible. The allocator must
    /// set those bytes aside.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// use valgrind::{Contents, Pool, PoolKind};
    ///
    /// let guarded = Pool::with_options(16, Contents::Zeroed, PoolKind::Plain);
    /// ```
    #[doc(alias = "VALGRIND_CREATE_MEMPOOL_EXT")]
    #[inline]
    #[must_use]
    pub fn with_options(red_zone: u16, contents: Contents, kind: PoolKind) -> Self {
        Self::with_flags(red_zone, contents, kind as usize)
    }

    /// A [`PoolKind::Meta`] pool in which freeing a chunk also frees the blocks in it.
    ///
    /// ```
    /// use grindmark::valgrind::{Contents, Pool};
    ///
    /// let superblocks = unsafe { Pool::with_auto_free(0, Contents::Undefined) };
    /// ```
    ///
    /// # Safety
    ///
    /// A chunk must not be freed while it contains a whole `malloc` block that is still in use. Memcheck would
    /// really free that block.
    #[doc(alias = "VALGRIND_MEMPOOL_AUTO_FREE")]
    #[inline]
    #[must_use]
    pub unsafe fn with_auto_free(red_zone: u16, contents: Contents) -> Self {
        const AUTO_FREE: usize = 1;
        Self::with_flags(red_zone, contents, PoolKind::Meta as usize | AUTO_FREE)
    }

    #[inline]
    fn with_flags(red_zone: u16, contents: Contents, flags: usize) -> Self {
        let anchor = if reaches(Valgrind) { unused_anchor() } else { 0 };
        let arguments = [anchor, red_zone.into(), contents as usize, flags];
        tell(Valgrind, codes::CREATE_MEMPOOL, arguments);
        Self { anchor: Slot::new(anchor) }
    }

    #[inline(always)]
    fn anchor(&self) -> usize {
        self.anchor.get().map_or(0, |anchor| *anchor)
    }

    /// Announces a chunk. A chunk at null, or of 4 GiB or more, is skipped because Valgrind can't record it.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// # let arena = vec![0u8; 256];
    /// # let mut pool = valgrind::Pool::new();
    /// pool.alloc(&arena[..24]);
    /// ```
    #[doc(alias = "VALGRIND_MEMPOOL_ALLOC")]
    #[inline(always)]
    pub fn alloc(&self, chunk: impl Into<Span>) {
        let chunk = chunk.into();
        if can_hold(chunk) {
            watch::notify(MappingEvent::ForeignChunk, chunk);
            unaligned::allow_chunk_at(chunk.start);
            tell(Valgrind, codes::MEMPOOL_ALLOC, [self.anchor(), chunk.start, chunk.len]);
        }
    }

    /// Frees the chunk that starts at `at`.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// # let arena = vec![0u8; 256];
    /// # let mut pool = valgrind::Pool::new();
    /// pool.alloc(&arena[..24]);
    /// pool.free(arena.as_ptr());
    /// ```
    #[doc(alias = "VALGRIND_MEMPOOL_FREE")]
    #[inline(always)]
    pub fn free(&self, at: *const u8) {
        tell(Valgrind, codes::MEMPOOL_FREE, [self.anchor(), at as usize]);
    }

    /// Frees every chunk outside `keep`. If a chunk is only partly inside `keep`, Memcheck gets its size wrong.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// # let arena = vec![0u8; 256];
    /// # let mut pool = valgrind::Pool::new();
    /// pool.alloc(&arena[..24]);
    /// pool.alloc(&arena[24..48]);
    /// pool.trim(&arena[..24]); // the second is freed
    /// ```
    #[doc(alias = "VALGRIND_MEMPOOL_TRIM")]
    #[inline(always)]
    pub fn trim(&self, keep: impl Into<Span>) {
        let Span { start, len } = keep.into();
        tell(Valgrind, codes::MEMPOOL_TRIM, [self.anchor(), start, len]);
    }

    /// Gives the chunk at `from` a new place and size. No byte becomes more or less accessible,
    /// and the time taken grows with the number of chunks in the pool.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// # let arena = vec![0u8; 256];
    /// # let mut pool = valgrind::Pool::new();
    /// pool.alloc(&arena[..24]);
    /// pool.change(arena.as_ptr(), &arena[64..88]);
    /// ```
    #[doc(alias = "VALGRIND_MEMPOOL_CHANGE")]
    #[inline(always)]
    pub fn change(&self, from: *const u8, to: impl Into<Span>) {
        let to = to.into();
        if can_hold(to) {
            watch::notify(MappingEvent::ForeignChunk, to);
            unaligned::allow_chunk_at(to.start);
            tell(Valgrind, codes::MEMPOOL_CHANGE, [self.anchor(), from as usize, to.start, to.len]);
        }
    }

    /// Gives the pool a new anchor, which is Valgrind's key for it. You don't need this call to move a `Pool`.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// # let mut pool = valgrind::Pool::new();
    /// pool.reanchor();
    /// ```
    #[doc(alias = "VALGRIND_MOVE_MEMPOOL")]
    #[inline]
    pub fn reanchor(&mut self) {
        if reaches(Valgrind) {
            let anchor = unused_anchor();
            tell(Valgrind, codes::MOVE_MEMPOOL, [self.anchor(), anchor]);
            self.anchor = Slot::new(anchor);
        }
    }

    /// Whether the tool knows this pool. Only Memcheck keeps pools.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// # let mut pool = valgrind::Pool::new();
    /// assert_ne!(pool.exists(), Ok(false));
    /// ```
    #[doc(alias = "VALGRIND_MEMPOOL_EXISTS")]
    #[inline]
    pub fn exists(&self) -> Result<bool, Error> {
        exists(self.anchor())
    }
}

impl Default for Pool {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Pool {
    #[inline]
    fn drop(&mut self) {
        tell(Valgrind, codes::DESTROY_MEMPOOL, [self.anchor()]);
    }
}

#[inline(always)]
fn can_hold(chunk: Span) -> bool {
    chunk.start != 0 && u32::try_from(chunk.len).is_ok()
}

#[inline(always)]
fn exists(anchor: usize) -> Result<bool, Error> {
    ask(Valgrind, codes::MEMPOOL_EXISTS, [anchor]).map(|answer| answer != 0)
}

/// Returns an anchor that no pool has, because Valgrind aborts if two pools share an anchor. Ours count down
/// from the top of the address space, so they can't clash with the real addresses that other code uses.
#[cold]
fn unused_anchor() -> usize {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    loop {
        let anchor = !sys::count(&MADE);
        if !matches!(exists(anchor), Ok(true)) {
            return anchor;
        }
    }
}
