//! A [`Bump`] as an `allocator-api2` allocator, which is how collections get their memory.

use core::alloc::Layout;
use core::panic::Location;
use core::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use super::Bump;
use super::arena::TRACKER;
use crate::Name;
use crate::names::Site;
use crate::sys::{self, Slot};

/// An arena, with the name and the place of birth of the blocks that a collection takes from it.
#[derive(Clone, Copy, Debug)]
pub struct Named<'bump>(pub(super) &'bump Bump, Name, Slot<Site>);

impl<'bump> Named<'bump> {
    /// Its blocks are born where the collection is made, as it may grow anywhere.
    #[inline(always)]
    #[track_caller]
    pub(super) fn new(bump: &'bump Bump, name: Name) -> Self {
        Self(bump, name, Slot::new(Location::caller()))
    }

    /// # Safety
    ///
    /// `block` is a live block of this arena, with the layout `old`.
    #[cold]
    unsafe fn moved(
        &self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        let moved = self.allocate(new)?;
        // SAFETY: both blocks are live, and at least this long.
        unsafe {
            block.copy_to_nonoverlapping(moved.cast(), old.size().min(new.size()));
            self.deallocate(block, old);
        }
        Ok(moved)
    }
}

macro_rules! allocator {
    ($type:ty, |$this:ident| $named:expr) => {
        // SAFETY: outside Memcheck this is the real crate's allocator. Under it, each block is new
        // memory of the right layout, which lasts as long as the borrow of the arena.
        unsafe impl Allocator for $type {
            #[inline]
            fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
                let $this = self;
                let Named(bump, name, site) = $named;
                let real = (&bump.inner).allocate(layout)?;
                if !sys::under_memcheck() || layout.size() == 0 {
                    return Ok(real);
                }
                let place = site.get().and_then(|site| bump.place_born_at(layout, name, site));
                let place = place.ok_or(AllocError)?;
                Ok(NonNull::slice_from_raw_parts(place, layout.size()))
            }

            #[inline]
            unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
                let $this = self;
                if !sys::under_memcheck() {
                    // SAFETY: as the caller promised.
                    unsafe { (&$named.0.inner).deallocate(block, layout) };
                } else if layout.size() > 0 {
                    TRACKER.free(block.as_ptr());
                }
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
                match sys::under_memcheck() {
                    true => named.moved(block, old, new),
                    false => (&named.0.inner).$method(block, old, new),
                }
            }
        }
    };
}

allocator!(Named<'_>, |this| *this);
allocator!(&Bump, |this| Named(this, Name::of::<[u8]>(), this.site));
