//! A drop-in replacement for the `bumpalo` crate. Memcheck checks each value, and names it by its type.
//!
//! ```
//! use grindmark::bumpalo; // the one line
//! use bumpalo::{Bump, collections::Vec};
//!
//! let mut bump = Bump::new();
//! let point = bump.alloc((1, 2));
//! let mut path = Vec::new_in(&bump);
//! path.push(*point);
//! drop(path);
//! bump.reset();
//! ```
//!
//! Under a checker each value has red zones, and up to 16 MB of reset or dropped arenas are held back from
//! reuse. Outside a checker every call goes straight to the real crate.

pub mod boxed;
pub mod collections;

mod allocator;
mod arena;

use alloc::boxed::Box;
use core::alloc::Layout;
use core::cell::Cell;
use core::panic::Location;
use core::ptr::{self, NonNull};
use core::{fmt, ops};

pub use bumpalo::{AllocErr, AllocOrInitError};

use crate::Name;
use crate::names::Site;
use crate::sys::Slot;
use crate::tools::memcheck;
use crate::tracker::backend;
#[doc(inline)]
pub use crate::{__bumpalo_format as format, __bumpalo_vec as vec};
use arena::Arena;

/// An arena, as [`bumpalo::Bump`].
///
/// This type dereferences to the real `bumpalo::Bump`, for limits and statistics, and for code that needs
/// exactly that type. Such code's allocations work, but are not tracked. Under a checker, tracked values live
/// outside the real arena's chunks, and are copied there only by this type's `iter_allocated_chunks*` methods.
///
/// ```
/// # use grindmark::bumpalo::Bump;
/// assert_eq!(*Bump::new().alloc(7), 7);
/// ```
pub struct Bump {
    inner: bumpalo::Bump,
    /// The tracked memory, created by the first allocation under a checker.
    arena: Slot<Cell<Option<Box<Arena>>>>,
    /// The line that created this arena: the allocation site of blocks from `&Bump` used as an `Allocator`.
    site: Slot<Site>,
}

/// The kinds of value that bumpalo allocates: sized values, slices and `str`.
trait Value {
    /// Returns a pointer to `start`, with the same type and length as `self`.
    fn at(&self, start: *mut u8) -> *mut Self;
}

impl<T> Value for T {
    fn at(&self, start: *mut u8) -> *mut T {
        start.cast()
    }
}

impl<T> Value for [T] {
    fn at(&self, start: *mut u8) -> *mut [T] {
        ptr::slice_from_raw_parts_mut(start.cast(), self.len())
    }
}

impl Value for str {
    fn at(&self, start: *mut u8) -> *mut str {
        self.as_bytes().at(start) as *mut str
    }
}

/// Defines methods that allocate a value in the real arena, and then move the value to tracked memory.
macro_rules! forward {
    ($(fn $name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*) -> $result:ty $(| $error:ty)?;)*) => {$(
        #[doc = concat!("As [`bumpalo::Bump::", stringify!($name), "`].")]
        #[inline(always)]
        #[track_caller]
        pub fn $name<$($generics)*>(&self, $($argument: $type),*) -> forward!(@type $result $(, $error)?) {
            forward!(@track self, self.inner.$name($($argument),*) $(, $error)?)
        }
    )*};
    (@type $result:ty) => { &mut $result };
    (@type $result:ty, $error:ty) => { Result<&mut $result, $error> };
    (@track $bump:expr, $made:expr) => { $bump.track($made) };
    (@track $bump:expr, $made:expr, $error:ty) => { Ok($bump.track($made?)) };
}

#[allow(clippy::mut_from_ref, reason = "each call returns new memory")]
impl Bump {
    /// As [`bumpalo::Bump::new`].
    ///
    /// ```
    /// # use grindmark::bumpalo::Bump;
    /// let arena = Bump::new();
    /// ```
    #[must_use]
    #[track_caller]
    pub fn new() -> Self {
        Self::from(bumpalo::Bump::new())
    }

    /// As [`bumpalo::Bump::try_new`].
    ///
    /// ```
    /// # use grindmark::bumpalo::Bump;
    /// assert!(Bump::try_new().is_ok());
    /// ```
    #[track_caller]
    pub fn try_new() -> Result<Self, AllocErr> {
        Ok(Self::from(bumpalo::Bump::try_new()?))
    }

    /// As [`bumpalo::Bump::with_capacity`].
    ///
    /// ```
    /// # use grindmark::bumpalo::Bump;
    /// let arena = Bump::with_capacity(4096);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn with_capacity(capacity: usize) -> Self {
        Self::from(bumpalo::Bump::with_capacity(capacity))
    }

    /// As [`bumpalo::Bump::try_with_capacity`].
    ///
    /// ```
    /// # use grindmark::bumpalo::Bump;
    /// assert!(Bump::try_with_capacity(4096).is_ok());
    /// ```
    #[track_caller]
    pub fn try_with_capacity(capacity: usize) -> Result<Self, AllocErr> {
        Ok(Self::from(bumpalo::Bump::try_with_capacity(capacity)?))
    }

    /// As [`bumpalo::Bump::reset`].
    ///
    /// ```
    /// # let mut bump = grindmark::bumpalo::Bump::new();
    /// let stale: *const u8 = bump.alloc(7);
    /// bump.reset(); // a read of `stale` is now inside "u8 (reset; born at …)"
    /// ```
    #[inline(always)]
    pub fn reset(&mut self) {
        self.retire();
        self.inner.reset();
    }

    /// As [`bumpalo::Bump::alloc_layout`]. Reports call the block `[u8]`.
    ///
    /// ```
    /// # let mut bump = grindmark::bumpalo::Bump::new();
    /// let unwritten = bump.alloc_layout(core::alloc::Layout::new::<u64>());
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn alloc_layout(&self, layout: Layout) -> NonNull<u8> {
        let real = self.inner.alloc_layout(layout);
        self.place(real, layout, Name::of::<[u8]>()).unwrap_or(real)
    }

    /// As [`bumpalo::Bump::try_alloc_layout`].
    ///
    /// ```
    /// # let mut bump = grindmark::bumpalo::Bump::new();
    /// assert!(bump.try_alloc_layout(core::alloc::Layout::new::<u64>()).is_ok());
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn try_alloc_layout(&self, layout: Layout) -> Result<NonNull<u8>, AllocErr> {
        let real = self.inner.try_alloc_layout(layout)?;
        Ok(self.place(real, layout, Name::of::<[u8]>()).unwrap_or(real))
    }

    /// As [`bumpalo::Bump::iter_allocated_chunks`].
    ///
    /// ```
    /// # let mut bump = grindmark::bumpalo::Bump::new();
    /// bump.alloc(7u8);
    /// assert_eq!(bump.iter_allocated_chunks().count(), 1);
    /// ```
    pub fn iter_allocated_chunks(&mut self) -> bumpalo::ChunkIter<'_> {
        // SAFETY: `self` is borrowed mutably, so no value in the arena is borrowed.
        let _ = unsafe { self.iter_allocated_chunks_raw() };
        self.inner.iter_allocated_chunks()
    }

    /// As [`bumpalo::Bump::iter_allocated_chunks_raw`]. Under a checker the chunks hold copies of the values, so
    /// writing to a chunk does not change any value.
    ///
    /// ```
    /// # let mut bump = grindmark::bumpalo::Bump::new();
    /// // SAFETY: nothing is allocated meanwhile.
    /// let bytes: usize = unsafe { bump.iter_allocated_chunks_raw() }.map(|(_, len)| len).sum();
    /// ```
    ///
    /// # Safety
    ///
    /// The same as for [`bumpalo::Bump::iter_allocated_chunks_raw`].
    pub unsafe fn iter_allocated_chunks_raw(&self) -> bumpalo::ChunkRawIter<'_> {
        // SAFETY: the caller has promised that no value is borrowed mutably.
        unsafe {
            self.with_arena(Layout::new::<u8>(), |arena| arena.update_twins());
            self.inner.iter_allocated_chunks_raw()
        }
    }

    forward! {
        fn alloc[T](value: T) -> T;
        fn try_alloc[T](value: T) -> T | AllocErr;
        fn alloc_with[F: FnOnce() -> T, T](make: F) -> T;
        fn try_alloc_with[F: FnOnce() -> T, T](make: F) -> T | AllocErr;
        fn alloc_try_with[F: FnOnce() -> Result<T, E>, T, E](make: F) -> T | E;
        fn try_alloc_try_with[F: FnOnce() -> Result<T, E>, T, E](make: F) -> T | AllocOrInitError<E>;
        fn alloc_str[](text: &str) -> str;
        fn try_alloc_str[](text: &str) -> str | AllocErr;
        fn alloc_slice_copy[T: Copy](items: &[T]) -> [T];
        fn try_alloc_slice_copy[T: Copy](items: &[T]) -> [T] | AllocErr;
        fn alloc_slice_clone[T: Clone](items: &[T]) -> [T];
        fn try_alloc_slice_clone[T: Clone](items: &[T]) -> [T] | AllocErr;
        fn alloc_slice_fill_with[T, F: FnMut(usize) -> T](len: usize, make: F) -> [T];
        fn try_alloc_slice_fill_with[T, F: FnMut(usize) -> T](len: usize, make: F) -> [T] | AllocErr;
        fn alloc_slice_try_fill_with[T, F: FnMut(usize) -> Result<T, E>, E](len: usize, make: F) -> [T] | E;
        fn alloc_slice_fill_copy[T: Copy](len: usize, value: T) -> [T];
        fn try_alloc_slice_fill_copy[T: Copy](len: usize, value: T) -> [T] | AllocErr;
        fn alloc_slice_fill_clone[T: Clone](len: usize, value: &T) -> [T];
        fn try_alloc_slice_fill_clone[T: Clone](len: usize, value: &T) -> [T] | AllocErr;
        fn alloc_slice_fill_default[T: Default](len: usize) -> [T];
        fn try_alloc_slice_fill_default[T: Default](len: usize) -> [T] | AllocErr;
        fn alloc_slice_fill_iter[T, I: IntoIterator<Item = T, IntoIter: ExactSizeIterator>](items: I) -> [T];
        fn try_alloc_slice_fill_iter[T, I: IntoIterator<Item = T, IntoIter: ExactSizeIterator>](items: I) -> [T] | AllocErr;
        fn alloc_slice_try_fill_iter[T, I: IntoIterator<Item = Result<T, E>, IntoIter: ExactSizeIterator>, E](items: I) -> [T] | E;
    }

    /// Moves a value that the real arena has just made into tracked memory.
    #[inline(always)]
    #[track_caller]
    fn track<'a, T: Value + ?Sized>(&'a self, made: &'a mut T) -> &'a mut T {
        let (layout, twin) = (Layout::for_value(made), NonNull::from(&mut *made).cast());
        let Some(place) = self.place(twin, layout, Name::of::<T>()) else { return made };
        let moved = T::at(made, place.as_ptr());
        // SAFETY: `place` is new, has the value's layout, and lasts until `self` is reset or
        // dropped. The old copy is never used again, and an arena drops nothing.
        unsafe {
            place.as_ptr().copy_from_nonoverlapping(ptr::from_ref(made).cast(), size_of_val(made));
            // Pointers left in the old copy would hide leaks. The leak search skips undefined bytes.
            memcheck::make_undefined(made);
            &mut *moved
        }
    }

    /// Allocates tracked memory for the real arena's block `twin`. `None` outside a checker, or for size 0.
    #[inline(always)]
    #[track_caller]
    fn place(&self, twin: NonNull<u8>, layout: Layout, name: Name) -> Option<NonNull<u8>> {
        let site = Location::caller();
        self.with_arena(layout, |arena| arena.alloc(twin, layout, name, site))?
    }

    /// Runs `work` on the tracked memory. Returns `None` outside a checker, or if `layout` has size 0.
    #[inline(always)]
    fn with_arena<R>(&self, layout: Layout, work: impl FnOnce(&mut Arena) -> R) -> Option<R> {
        let cell = self.arena.get().filter(|_| backend::is_active() && layout.size() > 0)?;
        let mut arena = cell.take().unwrap_or_default();
        let result = work(&mut arena);
        cell.set(Some(arena));
        Some(result)
    }

    #[inline(always)]
    fn retire(&mut self) {
        if let Some(arena) = self.arena.get().and_then(Cell::take) {
            arena.retire();
        }
    }
}

impl From<bumpalo::Bump> for Bump {
    #[track_caller]
    fn from(inner: bumpalo::Bump) -> Self {
        Self { inner, arena: Slot::new(Cell::new(None)), site: Slot::new(Location::caller()) }
    }
}

impl Default for Bump {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl ops::Deref for Bump {
    type Target = bumpalo::Bump;

    fn deref(&self) -> &bumpalo::Bump {
        &self.inner
    }
}

impl Drop for Bump {
    #[inline(always)]
    fn drop(&mut self) {
        self.retire();
    }
}

impl fmt::Debug for Bump {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(out)
    }
}
