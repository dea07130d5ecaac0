//! The wrapper for a global allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use core::{fmt, ptr};

use super::padding::{RED_ZONE, padded};
use super::quarantine::SharedQuarantine;
use super::twins::Twins;
use crate::Span;
use crate::sys::{self, Slot};
use crate::tools::memcheck;
use crate::tools::valgrind::{self, Contents};
use crate::tracker::BlockEvent;
use crate::tracker::backend::{note_block, with_lock};

/// The quarantine's size. It exceeds Memcheck's own queue of freed blocks, so that Memcheck has forgotten a
/// block before the block's address is reused.
const HELD_BYTES: usize = 21_000_000;

const UNKNOWN: u8 = 0;
const ALREADY_SEEN: u8 = 1;
const UNSEEN: u8 = 2;

/// Makes Memcheck check a global allocator's blocks in the same way as blocks from `malloc`.
///
/// ```
/// # use std::alloc::System as Jemalloc;
/// #[global_allocator]
/// static ALLOCATOR: grindmark::Global<Jemalloc> = grindmark::Global::new(Jemalloc);
/// ```
///
/// Under Memcheck each block gets red zones, and 21 MB of freed blocks are held back from reuse. So the inner
/// allocator sees larger requests and later frees, and you must not pass a block to that allocator's own
/// functions. Outside Memcheck, or if the inner allocator is built on `malloc`, every call goes straight
/// through.
pub struct Global<A> {
    inner: A,
    state: Slot<State>,
}

struct State {
    /// `ALREADY_SEEN` if Memcheck tracks the inner allocator's blocks without our help, or else `UNSEEN`.
    kind: AtomicU8,
    /// The quarantined blocks, each with the address and layout that the inner allocator knows it by.
    held: SharedQuarantine<(usize, Layout)>,
    twins: Twins,
}

impl<A> Global<A> {
    /// Wraps `inner`.
    ///
    /// ```
    /// # use grindmark::Global;
    /// # use std::alloc::System;
    /// static ALLOCATOR: Global<System> = Global::new(System);
    /// ```
    pub const fn new(inner: A) -> Self {
        Self {
            inner,
            state: Slot::new(State {
                kind: AtomicU8::new(UNKNOWN),
                held: SharedQuarantine::new(HELD_BYTES),
                twins: Twins::new(),
            }),
        }
    }

    /// The wrapped allocator.
    ///
    /// ```
    /// # use grindmark::Global;
    /// # use std::alloc::System;
    /// static ALLOCATOR: Global<System> = Global::new(System);
    /// let _untracked: &System = ALLOCATOR.inner();
    /// ```
    pub const fn inner(&self) -> &A {
        &self.inner
    }
}

impl<A: GlobalAlloc> Global<A> {
    /// Returns `None` if calls should go straight to the inner allocator.
    #[inline(always)]
    fn active(&self) -> Option<&State> {
        self.state.get().filter(|state| {
            sys::under_memory_checker() && (sys::under_asan() || self.is_unseen(state))
        })
    }

    #[cold]
    fn is_unseen(&self, state: &State) -> bool {
        if state.kind.load(Relaxed) == UNKNOWN {
            // `cargo grind` looks for this string in programs that use jemalloc or a similar allocator.
            core::hint::black_box("grindmark::Global is in use");
            let layout = Layout::new::<[u64; 8]>();
            let is_closed = |at: *mut u8| memcheck::get_validity(at, &mut [0; 128]).is_err();
            // SAFETY: the layout's size is not zero, and the block is freed with the same layout.
            let has_red_zones = unsafe {
                let block = self.inner.alloc(layout);
                let has_red_zones =
                    !block.is_null() && is_closed(block) && is_closed(block.wrapping_sub(128));
                if !block.is_null() {
                    self.inner.dealloc(block, layout);
                }
                has_red_zones
            };
            // The first result wins: a later probe may mistake our own red zones for those of `malloc`.
            with_lock(|_| {
                if state.kind.load(Relaxed) == UNKNOWN {
                    state.kind.store(if has_red_zones { ALREADY_SEEN } else { UNSEEN }, Relaxed);
                }
            });
        }
        state.kind.load(Relaxed) == UNSEEN
    }

    #[cold]
    fn allocate(&self, state: &State, layout: Layout, contents: Contents) -> *mut u8 {
        if sys::under_asan() {
            // SAFETY: the layout is that of a call to `GlobalAlloc`, and the new block has its size.
            unsafe {
                let is_zeroed = contents == Contents::Zeroed;
                let twin = if is_zeroed {
                    self.inner.alloc_zeroed(layout)
                } else {
                    self.inner.alloc(layout)
                };
                let block = state.twins.serve(twin, layout);
                if is_zeroed && !block.is_null() {
                    block.write_bytes(0, layout.size());
                }
                return block;
            }
        }
        let Some((outer, before)) = padded(layout) else { return ptr::null_mut() };
        // SAFETY: the size of `outer` is not zero.
        let ask = || unsafe {
            if contents == Contents::Zeroed {
                self.inner.alloc_zeroed(outer)
            } else {
                self.inner.alloc(outer)
            }
        };
        let mut base = ask();
        if base.is_null() && state.held.release_all(|block| self.release(block)) {
            base = ask();
        }
        if base.is_null() {
            return base;
        }
        let block = base.wrapping_add(before);
        let body = Span::new(block, layout.size());
        // SAFETY: the block starts after a red zone, so no block from `malloc` starts at that address.
        unsafe { valgrind::malloclike_block(body, RED_ZONE, contents) };
        note_block(BlockEvent::Allocated, body, RED_ZONE);
        block
    }

    #[cold]
    fn free(&self, state: &State, block: *mut u8, layout: Layout) {
        if sys::under_asan() {
            // SAFETY: `allocate` has served this block.
            return unsafe { state.twins.free(&self.inner, block, layout) };
        }
        let errors = valgrind::error_count();
        // SAFETY: `allocate` has registered this block with `malloclike_block`.
        unsafe { valgrind::freelike_block(block, RED_ZONE) };
        // After a double free, the inner allocator must not get the block twice.
        if let Some((outer, before)) = padded(layout).filter(|_| valgrind::error_count() == errors)
        {
            note_block(BlockEvent::Freed, Span::new(block, layout.size()), RED_ZONE);
            let held = (block as usize - before, outer);
            state.held.hold(held, layout.size().max(8), |block| self.release(block));
        }
    }

    fn release(&self, (base, layout): (usize, Layout)) {
        let base = base as *mut u8;
        note_block(BlockEvent::Released, Span::new(base, layout.size()), 0);
        memcheck::make_undefined(Span::new(base, layout.size()));
        // SAFETY: the inner allocator gave out this block with this layout, and it is not in use.
        unsafe {
            // Zero the block: the allocator may read any of its bytes, and old pointers would hide leaks.
            base.write_bytes(0, layout.size());
            self.inner.dealloc(base, layout);
        }
    }
}

// SAFETY: a block is either the inner allocator's own, or lies inside a padded inner block that is at least as
// strictly aligned. The mode never changes, so each block is freed the way it was allocated.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Global<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.active() {
            // SAFETY: as the caller promised.
            None => unsafe { self.inner.alloc(layout) },
            Some(state) => self.allocate(state, layout, Contents::Undefined),
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match self.active() {
            // SAFETY: as the caller promised.
            None => unsafe { self.inner.alloc_zeroed(layout) },
            Some(state) => self.allocate(state, layout, Contents::Zeroed),
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.active() {
            // SAFETY: as the caller promised.
            None => unsafe { self.inner.dealloc(block, layout) },
            Some(state) => self.free(state, block, layout),
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller promised a live block of this layout, and a valid new size.
        unsafe {
            let Some(state) = self.active() else {
                return self.inner.realloc(block, layout, new_size);
            };
            let new_layout = Layout::from_size_align_unchecked(new_size, layout.align());
            if sys::under_asan() {
                return state.twins.reallocate(&self.inner, block, [layout, new_layout]);
            }
            let new_block = self.allocate(state, new_layout, Contents::Undefined);
            if !new_block.is_null() {
                block.copy_to_nonoverlapping(new_block, layout.size().min(new_size));
                self.free(state, block, layout);
            }
            new_block
        }
    }
}

impl<A: fmt::Debug> fmt::Debug for Global<A> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Global").field(&self.inner).finish()
    }
}
