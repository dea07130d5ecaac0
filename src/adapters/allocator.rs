//! The wrapper for an `allocator-api2` allocator.

use core::alloc::Layout;
use core::fmt;
use core::panic::Location;
use core::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use super::padding::{RED_ZONE, padded};
use super::quarantine::SharedQuarantine;
use crate::names::Site;
use crate::sys::{self, Slot};
use crate::tools::valgrind;
use crate::tracker::Birth;
use crate::{Name, Tracker};

const HELD_BYTES: usize = 4 << 20;
/// A block weighs at least this much, for the records that it needs.
const LEAST_WEIGHT: usize = 1024;

/// Makes Memcheck check and name the blocks of any [`Allocator`].
///
/// ```
/// use allocator_api2::{alloc::Global, vec::Vec};
/// use grindmark::{Name, Tracked};
///
/// let allocator = Tracked::new(Global, Name::new("Token"));
/// let mut tokens = Vec::new_in(&allocator);
/// tokens.push(1);
/// ```
///
/// Under Memcheck each block gets red zones, and up to 4 MB of freed blocks are held back until
/// this is dropped. Outside Memcheck every call goes straight through.
pub struct Tracked<A: Allocator> {
    /// Each block is a region of its own. First, so that they are handed back before `inner` goes.
    tracker: Tracker,
    name: Name,
    /// Where it was made, which is given as the place of birth of its blocks.
    site: Slot<Site>,
    held: Slot<SharedQuarantine<(usize, Layout)>>,
    inner: A,
}

impl<A: Allocator> Tracked<A> {
    /// Wraps `inner`. Reports call each of its blocks `name`, and give the line of this call as their
    /// place of birth: the line that asks for a block is usually inside a collection.
    ///
    /// ```
    /// # use allocator_api2::alloc::Global;
    /// # use grindmark::{Name, Tracked};
    /// let symbols = Tracked::new(Global, Name::new("Symbols"));
    /// ```
    #[track_caller]
    pub const fn new(inner: A, name: Name) -> Self {
        Self {
            tracker: Tracker::with_red_zone(RED_ZONE),
            name,
            site: Slot::new(Location::caller()),
            held: Slot::new(SharedQuarantine::new(HELD_BYTES)),
            inner,
        }
    }

    /// The wrapped allocator.
    ///
    /// ```
    /// # use allocator_api2::alloc::Global;
    /// # use grindmark::{Name, Tracked};
    /// let symbols = Tracked::new(Global, Name::new("Symbols"));
    /// let _untracked: &Global = symbols.inner();
    /// ```
    pub const fn inner(&self) -> &A {
        &self.inner
    }

    fn release(&self, (base, layout): (usize, Layout)) {
        self.tracker.remove_region(base as *const u8);
        if let Some(base) = NonNull::new(base as *mut u8) {
            // SAFETY: the inner allocator gave out this block with this layout, and it is not in use.
            unsafe { self.inner.deallocate(base, layout) };
        }
    }

    fn release_all(&self) -> bool {
        self.held.get().is_some_and(|held| held.release_all(|block| self.release(block)))
    }

    #[cold]
    fn allocate_tracked(
        &self,
        layout: Layout,
        is_zeroed: bool,
    ) -> Result<NonNull<[u8]>, AllocError> {
        let (outer, before) = padded(layout).ok_or(AllocError)?;
        let ask = || {
            if is_zeroed { self.inner.allocate_zeroed(outer) } else { self.inner.allocate(outer) }
        };
        let base = ask()
            .or_else(|error| if self.release_all() { ask() } else { Err(error) })?
            .cast::<u8>();
        // SAFETY: `before` is inside the block.
        let block = unsafe { base.add(before) };
        self.tracker.add_region(base.as_ptr(), outer.size());
        if let Some(site) = self.site.get() {
            let birth = if is_zeroed { Birth::Zeroed } else { Birth::Undefined };
            self.tracker.announce(block.as_ptr(), layout.size(), self.name, birth, site);
        }
        Ok(NonNull::slice_from_raw_parts(block, layout.size()))
    }

    #[cold]
    fn free_tracked(&self, block: NonNull<u8>, layout: Layout) {
        let errors = valgrind::error_count();
        self.tracker.free(block.as_ptr());
        // After a double free, the inner allocator must not get the block twice.
        let outer = padded(layout).filter(|_| valgrind::error_count() == errors);
        if let Some(((outer, before), held)) = outer.zip(self.held.get()) {
            let block = (block.as_ptr() as usize - before, outer);
            held.hold(block, outer.size().max(LEAST_WEIGHT), |block| self.release(block));
        }
    }

    /// # Safety
    ///
    /// `block` is a live block of this allocator, with the layout `old`.
    #[cold]
    unsafe fn move_tracked(
        &self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
        is_zeroed: bool,
    ) -> Result<NonNull<[u8]>, AllocError> {
        let moved = self.allocate_tracked(new, is_zeroed)?;
        // SAFETY: both blocks are live, and at least this long.
        unsafe { block.copy_to_nonoverlapping(moved.cast(), old.size().min(new.size())) };
        self.free_tracked(block, old);
        Ok(moved)
    }
}

macro_rules! resizing {
    ($($method:ident: $is_zeroed:literal),*) => {$(
        #[inline]
        unsafe fn $method(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Result<NonNull<[u8]>, AllocError> {
            // SAFETY: as the caller promised.
            unsafe {
                match sys::under_memcheck() {
                    true => self.move_tracked(block, old, new, $is_zeroed),
                    false => self.inner.$method(block, old, new),
                }
            }
        }
    )*};
}

// SAFETY: a block is either the inner allocator's own, or lies inside one of the inner allocator's
// that is aligned as strictly. Which it is never changes, so each is freed the way it was made.
unsafe impl<A: Allocator> Allocator for Tracked<A> {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if sys::under_memcheck() {
            self.allocate_tracked(layout, false)
        } else {
            self.inner.allocate(layout)
        }
    }

    #[inline]
    fn allocate_zeroed(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if sys::under_memcheck() {
            self.allocate_tracked(layout, true)
        } else {
            self.inner.allocate_zeroed(layout)
        }
    }

    #[inline]
    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        match sys::under_memcheck() {
            true => self.free_tracked(block, layout),
            // SAFETY: as the caller promised.
            false => unsafe { self.inner.deallocate(block, layout) },
        }
    }

    resizing!(grow: false, grow_zeroed: true, shrink: false);
}

impl<A: Allocator> Drop for Tracked<A> {
    fn drop(&mut self) {
        if sys::under_memcheck() {
            self.release_all();
        }
    }
}

impl<A: Allocator + fmt::Debug> fmt::Debug for Tracked<A> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Tracked").field(&self.inner).finish()
    }
}
