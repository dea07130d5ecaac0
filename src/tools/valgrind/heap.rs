//! Blocks that a tool treats as if they came from `malloc`.

use crate::Span;
use crate::Tool::Valgrind;
use crate::request::{tell, unaligned, watch};
use crate::sys::{MappingEvent, codes};

/// What a new block holds.
///
/// ```
/// # use grindmark::valgrind;
/// # let arena = vec![0u8; 256];
/// unsafe { valgrind::malloclike_block(&arena[..24], 0, valgrind::Contents::Zeroed) }; // as `calloc`
/// # unsafe { valgrind::freelike_block(arena.as_ptr(), 0) };
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Contents {
    /// Uninitialised bytes. Memcheck reports any use of their value before they are written.
    #[default]
    Undefined,
    /// Zeros, or any other value that may be used.
    Zeroed,
}

/// Announces a heap block, with `red_zone` bytes on each side of it that become inaccessible.
///
/// Blocks must not overlap each other, or Memcheck aborts at its next leak search. A
/// [`Tracker`](crate::Tracker) checks for overlaps for you.
///
/// ```
/// # use grindmark::valgrind;
/// # let arena = vec![0u8; 256];
/// unsafe { valgrind::malloclike_block(&arena[..24], 0, valgrind::Contents::Undefined) };
/// # unsafe { valgrind::freelike_block(arena.as_ptr(), 0) };
/// ```
///
/// # Safety
///
/// The block must not start at null. If it starts at the same address as a block from `malloc`, Memcheck may
/// confuse the two. The `malloc` block must then not be reallocated, and its contents may be lost once the
/// announced block is freed.
#[doc(alias = "VALGRIND_MALLOCLIKE_BLOCK")]
#[inline(always)]
pub unsafe fn malloclike_block(block: impl Into<Span>, red_zone: u16, contents: Contents) {
    let block = block.into();
    watch::notify(MappingEvent::ForeignChunk, block);
    let Span { start, len } = block;
    unaligned::allow_chunk_at(start);
    tell(Valgrind, codes::MALLOCLIKE_BLOCK, [start, len, red_zone.into(), contents as usize]);
}

/// Resizes a block from [`malloclike_block`] in place. `block` is the range at its old size.
///
/// ```
/// # use grindmark::valgrind;
/// # let arena = vec![0u8; 256];
/// # unsafe { valgrind::malloclike_block(&arena[..24], 0, valgrind::Contents::Undefined) };
/// unsafe { valgrind::resize_block(&arena[..24], 40, 0) };
/// # unsafe { valgrind::freelike_block(arena.as_ptr(), 0) };
/// ```
///
/// # Safety
///
/// The block must be from [`malloclike_block`]. Given a block from `malloc`, Memcheck would change its recorded
/// size, and `realloc` would then copy the wrong number of bytes.
#[doc(alias = "VALGRIND_RESIZEINPLACE_BLOCK")]
#[inline(always)]
pub unsafe fn resize_block(block: impl Into<Span>, new_size: usize, red_zone: u16) {
    let Span { start, len } = block.into();
    tell(Valgrind, codes::RESIZEINPLACE_BLOCK, [start, len, new_size, red_zone.into()]);
}

/// Frees the block from [`malloclike_block`] that starts at `at`.
///
/// ```
/// # use grindmark::valgrind;
/// # let arena = vec![0u8; 256];
/// # unsafe { valgrind::malloclike_block(&arena[..24], 0, valgrind::Contents::Undefined) };
/// unsafe { valgrind::freelike_block(arena.as_ptr(), 0) };
/// ```
///
/// # Safety
///
/// `at` must not be the start of a `malloc` block that is still in use. Memcheck would really free that block.
#[doc(alias = "VALGRIND_FREELIKE_BLOCK")]
#[inline(always)]
pub unsafe fn freelike_block(at: *const u8, red_zone: u16) {
    tell(Valgrind, codes::FREELIKE_BLOCK, [at as usize, red_zone.into()]);
}
