//! The wrapper for an `allocator-api2` allocator.

use core::alloc::Layout;
use core::fmt;
use core::panic::Location;
use core::ptr::NonNull;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::padding::{RED_ZONE, padded};
use super::quarantine::SharedQuarantine;
use crate::names::Site;
use crate::sys::{self, Slot};
use crate::tools::valgrind;
use crate::tracker::Birth;
use crate::tracker::backend;
use crate::{Name, Tracker};

const HELD_BYTES: usize = 4 << 20;
/// The least size that a block counts as in the quarantine, to allow for the cost of tracking the block.
const LEAST_WEIGHT: usize = 1024;

/// Makes Memcheck check and name the blocks of any `Allocator` of the allocator-api2 crate.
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
/// Under a checker each block gets red zones, and up to 4 MB of freed blocks are held back from reuse until the
/// wrapper is dropped. Outside a checker every call goes straight to the inner allocator.
pub struct Tracked<A> {
    /// Has one region per block. Declared first, so that the regions are removed before `inner` is dropped.
    tracker: Tracker,
    name: Name,
    /// The line that called `new`. Reports give this line as the allocation site of every block.
    site: Slot<Site>,
    held: Slot<SharedQuarantine<Held>>,
    has_been_reset: Slot<AtomicBool>,
    inner: A,
}

/// The inner allocator's methods, from one version of the `Allocator` trait. Each takes `&inner` untyped.
#[derive(Clone, Copy)]
struct Methods {
    allocate: unsafe fn(*const (), Layout, Birth) -> Option<NonNull<u8>>,
    deallocate: unsafe fn(*const (), NonNull<u8>, Layout),
}

/// A quarantined block, with the address and layout that the inner allocator knows it by.
#[derive(Clone, Copy)]
struct Held {
    base: usize,
    layout: Layout,
    methods: Methods,
}

impl<A> Tracked<A> {
    /// Wraps `inner`. Reports call every block `name`, and give the line of this call as the allocation site,
    /// because the line that really asks for a block is usually inside a collection's code.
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
            has_been_reset: Slot::new(AtomicBool::new(false)),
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

    /// Calls `reset`, which should make the inner allocator free all of its blocks at once. Memcheck then
    /// reports any use of an old block, until its bytes are allocated again.
    ///
    /// From then on, allocate only through this wrapper. The old blocks' bytes are inaccessible, so a block
    /// that came directly from [`inner`](Self::inner) would be inaccessible too.
    ///
    /// ```
    /// # use grindmark::{Name, Tracked};
    /// let mut arena = Tracked::new(blink_alloc::BlinkAlloc::new(), Name::new("Token"));
    /// arena.reset_with(|inner| inner.reset());
    /// ```
    pub fn reset_with<R>(&mut self, reset: impl FnOnce(&mut A) -> R) -> R {
        if !backend::is_active() {
            return reset(&mut self.inner);
        }
        self.release_all();
        self.tracker.retire();
        self.has_been_reset = Slot::new(AtomicBool::new(true));
        let result = self.tracker.access_all(|| reset(&mut self.inner));
        self.tracker.remove_freed_regions();
        result
    }

    /// Calls a method of the inner allocator. After a reset, that method may legitimately use the inaccessible
    /// bytes of old blocks, so errors are disabled during the call. AddressSanitizer can't disable them, so
    /// there the old blocks are handed back first.
    fn call_inner<R>(&self, method: impl FnOnce(*const ()) -> R) -> R {
        let has_been_reset = self.has_been_reset.get().filter(|it| it.load(Relaxed));
        if let Some(has_been_reset) = has_been_reset.filter(|_| sys::under_asan()) {
            self.tracker.remove_retired_regions();
            has_been_reset.store(false, Relaxed);
        }
        let _no_errors = has_been_reset.map(|_| valgrind::disable_errors());
        method((&raw const self.inner).cast())
    }

    fn release(&self, Held { base, layout, methods }: Held) {
        self.tracker.remove_region(base as *const u8);
        if let Some(base) = NonNull::new(base as *mut u8) {
            // SAFETY: the inner allocator gave out this block with this layout, and it is not in use.
            self.call_inner(|inner| unsafe { (methods.deallocate)(inner, base, layout) });
        }
    }

    fn release_all(&self) -> bool {
        self.held.get().is_some_and(|held| held.release_all(|block| self.release(block)))
    }

    /// Here and in the functions below, `methods` must be the methods of `A`.
    #[cold]
    fn allocate_tracked(
        &self,
        methods: Methods,
        layout: Layout,
        birth: Birth,
    ) -> Option<NonNull<[u8]>> {
        let (outer, before) = padded(layout)?;
        // SAFETY: `methods.allocate` expects the address of an `A`, which `call_inner` passes.
        let ask = || self.call_inner(|inner| unsafe { (methods.allocate)(inner, outer, birth) });
        let base = ask().or_else(|| self.release_all().then(ask)?)?;
        // SAFETY: `before` is inside the block.
        let block = unsafe { base.add(before) };
        self.tracker.add_region(base.as_ptr(), outer.size());
        if let Some(site) = self.site.get() {
            self.tracker.announce(block.as_ptr(), layout.size(), self.name, birth, site);
        }
        Some(NonNull::slice_from_raw_parts(block, layout.size()))
    }

    #[cold]
    fn free_tracked(&self, methods: Methods, block: NonNull<u8>, layout: Layout) {
        let errors = valgrind::error_count();
        self.tracker.free(block.as_ptr());
        // After a double free, the inner allocator must not get the block twice.
        let outer = padded(layout).filter(|_| valgrind::error_count() == errors);
        if let Some(((layout, before), held)) = outer.zip(self.held.get()) {
            let block = Held { base: block.as_ptr() as usize - before, layout, methods };
            held.hold(block, layout.size().max(LEAST_WEIGHT), |block| self.release(block));
        }
    }

    /// # Safety
    ///
    /// `block` is a live block of this allocator, with the layout `old`.
    #[cold]
    unsafe fn move_tracked(
        &self,
        methods: Methods,
        block: NonNull<u8>,
        [old, new]: [Layout; 2],
        birth: Birth,
    ) -> Option<NonNull<[u8]>> {
        let moved = self.allocate_tracked(methods, new, birth)?;
        // SAFETY: both blocks are live, and we copy only the smaller of their sizes.
        unsafe { block.copy_to_nonoverlapping(moved.cast(), old.size().min(new.size())) };
        self.free_tracked(methods, block, old);
        Some(moved)
    }
}

/// Implements the `Allocator` trait of one version of allocator-api2.
macro_rules! implement {
    ($api:ident) => {
        const _: () = {
            use $api::alloc::{AllocError, Allocator};
            type Block = Result<NonNull<[u8]>, AllocError>;

            fn methods<A: Allocator>() -> Methods {
                Methods {
                    allocate: |inner, layout, birth| {
                        // SAFETY: `call_inner` passes the address of the `A`.
                        let inner = unsafe { &*inner.cast::<A>() };
                        let block = match birth {
                            Birth::Zeroed => inner.allocate_zeroed(layout),
                            _ => inner.allocate(layout),
                        };
                        block.ok().map(NonNull::cast)
                    },
                    // SAFETY: `inner` is the address of the `A`, and the caller passes a valid block.
                    deallocate: |inner, block, layout| unsafe {
                        (*inner.cast::<A>()).deallocate(block, layout);
                    },
                }
            }

            // SAFETY: outside a checker a block is the inner allocator's own. Under a checker it lies inside a
            // padded inner block that is at least as strictly aligned. The mode never changes, so each block is
            // freed the way it was allocated.
            unsafe impl<A: Allocator> Allocator for Tracked<A> {
                implement!(allocating allocate: Undefined, allocate_zeroed: Zeroed);
                implement!(resizing grow: Undefined, grow_zeroed: Zeroed, shrink: Undefined);

                #[inline]
                unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
                    match backend::is_active() {
                        true => self.free_tracked(methods::<A>(), block, layout),
                        // SAFETY: as the caller promised.
                        false => unsafe { self.inner.deallocate(block, layout) },
                    }
                }
            }
        };
    };
    (allocating $($method:ident: $birth:ident),*) => {$(
        #[inline]
        fn $method(&self, layout: Layout) -> Block {
            match backend::is_active() {
                true => self.allocate_tracked(methods::<A>(), layout, Birth::$birth).ok_or(AllocError),
                false => self.inner.$method(layout),
            }
        }
    )*};
    (resizing $($method:ident: $birth:ident),*) => {$(
        #[inline]
        unsafe fn $method(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Block {
            // SAFETY: as the caller promised.
            unsafe {
                match backend::is_active() {
                    true => self.move_tracked(methods::<A>(), block, [old, new], Birth::$birth).ok_or(AllocError),
                    false => self.inner.$method(block, old, new),
                }
            }
        }
    )*};
}

#[cfg(feature = "allocator-api2")]
implement!(allocator_api2);
#[cfg(feature = "allocator-api2-03")]
implement!(allocator_api2_03);
#[cfg(feature = "allocator-api2-04")]
implement!(allocator_api2_04);

impl<A> Drop for Tracked<A> {
    fn drop(&mut self) {
        if backend::is_active() {
            self.release_all();
        }
    }
}

impl<A: fmt::Debug> fmt::Debug for Tracked<A> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Tracked").field(&self.inner).finish()
    }
}
