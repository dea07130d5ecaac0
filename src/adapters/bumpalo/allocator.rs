//! A [`Bump`] as an `allocator-api2` allocator, which is how collections get their memory.

use core::alloc::Layout;
use core::panic::Location;
use core::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use super::Bump;
use crate::Name;
use crate::names::Site;
use crate::sys::Slot;
use crate::tracker::backend;

/// The allocator of one collection: an arena, plus the name and allocation site that its blocks get.
#[derive(Clone, Copy, Debug)]
pub struct Named<'bump>(pub(super) &'bump Bump, Name, Slot<Site>);

impl<'bump> Named<'bump> {
    /// The allocation site is the line that creates the collection, since a collection may grow anywhere.
    #[inline(always)]
    #[track_caller]
    pub(super) fn new(bump: &'bump Bump, name: Name) -> Self {
        Self(bump, name, Slot::new(Location::caller()))
    }

    /// Returns a tracked block to stand in for the real arena's block `twin`, or `twin` outside a checker.
    #[inline(always)]
    fn place(&self, twin: NonNull<[u8]>, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let Self(bump, name, site) = *self;
        match bump.with_arena(layout, |arena| arena.alloc(twin.cast(), layout, name, site.get()?)) {
            None => Ok(twin),
            Some(place) => {
                Ok(NonNull::slice_from_raw_parts(place.ok_or(AllocError)?, layout.size()))
            }
        }
    }

    /// The reverse of `place`: returns the real arena's block for `block`, or `None` if `block` is not live.
    #[inline(always)]
    fn twin_of(&self, block: NonNull<u8>, layout: Layout) -> Option<NonNull<u8>> {
        self.0.with_arena(layout, |arena| arena.twin_of(block)).unwrap_or(Some(block))
    }

    /// Moves `block` to a new tracked block. `resize` grows or shrinks its twin in the real arena to match.
    ///
    /// # Safety
    ///
    /// `block` is a live block of this arena, with the layout `old`.
    #[cold]
    unsafe fn moved(
        &self,
        block: NonNull<u8>,
        [old, new]: [Layout; 2],
        resize: impl FnOnce(NonNull<u8>) -> Result<NonNull<[u8]>, AllocError>,
    ) -> Result<NonNull<[u8]>, AllocError> {
        let twin =
            self.twin_of(block, old).map_or_else(|| (&self.0.inner).allocate(new), resize)?;
        let moved = self.place(twin, new)?;
        // SAFETY: both blocks are live, and we copy only the smaller of their sizes.
        unsafe { block.copy_to_nonoverlapping(moved.cast(), old.size().min(new.size())) };
        self.0.with_arena(old, |arena| arena.free(block));
        Ok(moved)
    }
}

macro_rules! allocator {
    ($type:ty, |$this:ident| $named:expr) => {
        // SAFETY: outside a checker this forwards to bumpalo's allocator. Under a checker, each block is new
        // memory of the right layout, which lasts as long as the borrow of the arena.
        unsafe impl Allocator for $type {
            #[inline]
            fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
                let $this = self;
                let named = $named;
                named.place((&named.0.inner).allocate(layout)?, layout)
            }

            #[inline]
            unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
                let $this = self;
                let named = $named;
                if let Some(twin) = named.twin_of(block, layout) {
                    // SAFETY: as the caller promised.
                    unsafe { (&named.0.inner).deallocate(twin, layout) };
                }
                named.0.with_arena(layout, |arena| arena.free(block));
            }

            allocator!(@resize grow, |$this| $named);
            allocator!(@resize shrink, |$this| $named);
        }
    };
    (@resize $method:ident, |$this:ident| $named:expr) => {
        #[inline]
        unsafe fn $method(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Result<NonNull<[u8]>, AllocError> {
            let $this = self;
            let named = $named;
            // SAFETY: as the caller promised.
            unsafe {
                let resize = |block| (&named.0.inner).$method(block, old, new);
                if backend::is_active() { named.moved(block, [old, new], resize) } else { resize(block) }
            }
        }
    };
}

allocator!(Named<'_>, |this| *this);
allocator!(&Bump, |this| Named(this, Name::of::<[u8]>(), this.site));
