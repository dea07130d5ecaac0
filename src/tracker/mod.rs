//! [`Tracker`]: the allocator says what happened, and the ledger picks the requests.

mod census;
mod driver;
#[expect(dead_code)]
mod heap_block;
mod hook;
mod ledger;
mod mirror;

use core::panic::Location;
use core::sync::atomic::Ordering::Relaxed;

pub use census::Census;
pub use hook::AllocHook;
pub use ledger::Unreachable;

use crate::names::{Fate, Site};
use crate::support::lock;
use crate::support::table::Table;
use crate::sys::{self, Slot};
use crate::tools::memcheck;
use crate::{Error, Name, Span, Tool};
use ledger::{Birth, Mark, Move, NewRegion, Op, OwnerCell};

/// Tells Memcheck about an allocator's objects, so that it checks them and names them.
///
/// | The address is in | The report gives |
/// |---|---|
/// | a live object, or its red zone | name, size, offset, and the stack of its birth, also after moves |
/// | a dead object whose bytes are not yet reused | name, size, offset, how it died, the stack there, and the line of its birth |
/// | a leaked object, or undefined bytes under `--track-origins` | name, and the stack of its birth |
///
/// It never names a neighbour or an earlier occupant. The allocator's own mistakes, such as a
/// double free, an overlap or an unknown pointer, become Memcheck errors with a stack.
///
/// No method reads or writes the allocator's memory, so all are safe with any address. They do
/// nothing outside Memcheck, and never call the global allocator.
///
/// ```
/// use grindmark::{Name, Tracker, Unreachable};
///
/// let mut heap = vec![0u64; 512];
/// let (from_space, to_space) = (heap.as_mut_ptr(), heap.as_mut_ptr().wrapping_add(256));
///
/// let tracker = Tracker::new();
/// tracker.add_region_with(from_space.cast(), 2048, Unreachable::Garbage);
/// tracker.add_region_with(to_space.cast(), 2048, Unreachable::Garbage);
///
/// tracker.alloc(from_space.cast(), 16, Name::from_static("Pair"));
/// tracker.relocate(from_space.cast(), to_space.cast(), || unsafe {
///     from_space.copy_to(to_space, 2);
/// });
/// tracker.reset_region(from_space.cast());
///
/// drop(tracker); // before the heap
/// ```
#[derive(Debug)]
pub struct Tracker(Slot<State>);

#[derive(Debug)]
struct State {
    owner: OwnerCell,
    red_zone: u16,
}

/// Carries out an operation, which is not built outside Valgrind. A macro, so that it leaves no
/// frame and no closure in a debug build.
macro_rules! perform {
    ($tracker:expr, $op:expr) => {
        if let (true, Some(state)) = (sys::maybe_valgrind(), $tracker.0.get()) {
            driver::perform(&state.owner, &mut $op);
        }
    };
}

impl Tracker {
    /// A tracker with no regions, whose objects have no red zones.
    #[inline(always)]
    #[must_use]
    pub const fn new() -> Self {
        Self::with_red_zone(0)
    }

    /// A tracker whose objects each own `bytes` more on both sides, which are off limits. Without
    /// them, an overrun into a live neighbour goes unseen.
    ///
    /// The allocator sets those bytes aside, as many as [`red_zone`](Self::red_zone) says.
    #[inline(always)]
    #[must_use]
    pub const fn with_red_zone(bytes: u16) -> Self {
        Self(Slot::new(State { owner: OwnerCell::new(0), red_zone: bytes }))
    }

    /// How many bytes to leave before each object, and again after it. 0 outside Memcheck.
    ///
    /// ```
    /// # let (tracker, mut top, size) = (grindmark::Tracker::with_red_zone(16), 0, 24);
    /// let at = top + tracker.red_zone();
    /// top = at + size + tracker.red_zone();
    /// assert_eq!(top, if grindmark::memcheck::is_running() { 56 } else { 24 });
    /// ```
    #[inline(always)]
    #[must_use]
    pub fn red_zone(&self) -> usize {
        match self.0.get() {
            Some(state) if sys::under_memcheck() => state.red_zone as usize,
            _ => 0,
        }
    }

    /// Takes charge of `len` bytes, which are off limits until they are allocated. An object in
    /// them that becomes unreachable is a leak.
    ///
    /// The memory may come from anywhere, a live object of another tracker included. Hand it back
    /// before it is released: with [`remove_region`](Self::remove_region), or by dropping this.
    #[inline(always)]
    pub fn add_region(&self, start: *const u8, len: usize) {
        self.add_region_with(start, len, Unreachable::Leak);
    }

    /// [`add_region`](Self::add_region), with a choice of what an unreachable object is.
    #[inline(always)]
    pub fn add_region_with(&self, start: *const u8, len: usize, unreachable: Unreachable) {
        if sys::under_memcheck() {
            perform!(self, Op::AddRegion(survey(Span::new(start, len), unreachable)));
        }
    }

    /// Hands back the region that starts at `start`. Its objects are forgotten, not leaked.
    ///
    /// It is plain memory again: undefined if it came so and holds no live object, else defined.
    #[inline(always)]
    pub fn remove_region(&self, start: *const u8) {
        perform!(self, Op::RemoveRegion { start: start as usize });
    }

    /// Passes the region that starts at `start` to another tracker, with all that is in it.
    #[inline(always)]
    pub fn give_region(&self, start: *const u8, to: &Self) {
        if let Some(to) = to.0.get() {
            perform!(self, Op::GiveRegion { start: start as usize, to: &to.owner });
        }
    }

    /// A new object: its bytes are addressable, and undefined.
    ///
    /// Reports give the line of this call as the place of birth. Put `#[track_caller]` on the
    /// allocator's own function to make that its caller's line.
    #[doc(alias = "VALGRIND_MEMPOOL_ALLOC")]
    #[inline(always)]
    #[track_caller]
    pub fn alloc(&self, at: *const u8, size: usize, name: Name) {
        self.announce(at, size, name, Birth::Undefined, Location::caller());
    }

    /// A new object whose bytes are defined: zeroed, or loaded from an image.
    #[inline(always)]
    #[track_caller]
    pub fn alloc_zeroed(&self, at: *const u8, size: usize, name: Name) {
        self.announce(at, size, name, Birth::Zeroed, Location::caller());
    }

    /// A new object that was written first, in bytes opened with [`reserve`](Self::reserve).
    /// Those that were written stay defined, and the rest undefined.
    #[inline(always)]
    #[track_caller]
    pub fn adopt(&self, at: *const u8, size: usize, name: Name) {
        self.announce(at, size, name, Birth::Adopted, Location::caller());
    }

    #[inline(always)]
    fn announce(&self, at: *const u8, size: usize, name: Name, birth: Birth, site: Site) {
        if let (true, Some(state)) = (sys::maybe_valgrind(), self.0.get()) {
            driver::alloc(state, at, size, name, site, birth);
        }
    }

    /// Moves the object at `from` to `to`. `copy` does the copying, with both places open, and
    /// is always called. The name, the birth and which bytes are defined go with the object.
    ///
    /// The two places may overlap. `to` may be in another region, whose leak policy then applies,
    /// or in another tracker with the same red zone, which then owns the object.
    #[doc(alias = "promote", alias = "VALGRIND_MEMPOOL_CHANGE")]
    #[inline(always)]
    pub fn relocate<R>(&self, from: *const u8, to: *const u8, copy: impl FnOnce() -> R) -> R {
        self.moving(from, to, None, copy)
    }

    /// [`relocate`](Self::relocate), to a new size. Afterwards the bytes past the old size are
    /// undefined, so fill them after the call, not in `copy`.
    #[doc(alias = "realloc")]
    #[inline(always)]
    pub fn reallocate<R>(
        &self,
        from: *const u8,
        to: *const u8,
        new_size: usize,
        copy: impl FnOnce() -> R,
    ) -> R {
        self.moving(from, to, Some(new_size), copy)
    }

    /// Grows or shrinks an object where it stands. New bytes are undefined.
    #[inline(always)]
    pub fn resize(&self, at: *const u8, new_size: usize) {
        self.moving(at, at, Some(new_size), || ());
    }

    #[inline(always)]
    fn moving<R>(
        &self,
        from: *const u8,
        to: *const u8,
        size: Option<usize>,
        copy: impl FnOnce() -> R,
    ) -> R {
        struct Vacate<'a>(&'a Tracker, Move);
        impl Drop for Vacate<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                perform!(self.0, Op::EndMove(&self.1));
            }
        }
        if !sys::under_memcheck() {
            return copy();
        }
        let mut vacate = Vacate(self, Move::new(from as usize, to as usize, size));
        perform!(self, Op::BeginMove(&mut vacate.1));
        copy()
    }

    /// The object at `at` is freed.
    #[doc(alias = "VALGRIND_MEMPOOL_FREE")]
    #[inline(always)]
    pub fn free(&self, at: *const u8) {
        perform!(self, Op::Free { at: at as usize });
    }

    /// Every object in the range is freed, as by a sweep. The range lies in one region.
    #[inline(always)]
    pub fn free_range(&self, start: *const u8, len: usize) {
        perform!(self, Op::SweepRange(Span::new(start, len), Fate::Freed));
    }

    /// Every object in the range dies by a reset, as when a bump pointer is rewound.
    #[doc(alias = "rewind")]
    #[inline(always)]
    pub fn reset_range(&self, start: *const u8, len: usize) {
        perform!(self, Op::SweepRange(Span::new(start, len), Fate::Reset));
    }

    /// Every object dies in the region that starts at `start`. What had died keeps its story.
    #[inline(always)]
    pub fn reset_region(&self, start: *const u8) {
        perform!(self, Op::ResetRegion { start: start as usize });
    }

    /// Every object dies, in every region.
    #[inline(always)]
    pub fn reset(&self) {
        perform!(self, Op::Reset);
    }

    /// Counts the live objects of each name. Objects of no size are left out.
    pub fn census(&self) -> Result<Census, Error> {
        if !sys::under_memcheck() {
            return Err(Error::NotRunning(Tool::Memcheck));
        }
        let mut rows = Table::new();
        if let Some(state) = self.0.get() {
            driver::census(&state.owner, &mut rows);
        }
        Ok(Census::new(rows))
    }

    /// Opens bytes that the allocator keeps its own data in, such as a moved object's forwarding
    /// word. They count as defined, until they are allocated or their range is reset.
    ///
    /// Bytes of live objects are left as they are. A stale pointer can read the others unseen, so
    /// [`access`](Self::access) finds more bugs.
    #[inline(always)]
    pub fn expose(&self, at: *const u8, len: usize) {
        perform!(self, Op::Expose(Span::new(at, len), Mark::Defined));
    }

    /// Opens bytes, as undefined, for objects that will be written and then
    /// [adopted](Self::adopt). They close as those of [`expose`](Self::expose) do.
    #[inline(always)]
    pub fn reserve(&self, at: *const u8, len: usize) {
        perform!(self, Op::Expose(Span::new(at, len), Mark::Undefined));
    }

    /// Opens bytes for the length of `work`: to follow a free list's link, to read a header or a
    /// forwarding word, or to fill dead memory with poison.
    ///
    /// Bytes of live objects are left as they are. The others count as defined meanwhile, and are
    /// off limits afterwards.
    #[inline(always)]
    pub fn access<R>(&self, at: *const u8, len: usize, work: impl FnOnce() -> R) -> R {
        struct Close<'a>(&'a Tracker, Span);
        impl Drop for Close<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                perform!(self.0, Op::CloseWindow(self.1));
            }
        }
        if !sys::under_memcheck() {
            return work();
        }
        let close = Close(self, Span::new(at, len));
        perform!(self, Op::OpenWindow(close.1));
        work()
    }
}

impl Default for Tracker {
    #[inline(always)]
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Tracker {
    /// Hands every region back.
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.get().is_some_and(|state| state.owner.load(Relaxed) != 0) {
            perform!(self, Op::RemoveOwner);
        }
    }
}

/// Finds out what a new region is part of, and what to make of it when it is handed back.
#[cold]
fn survey(region: Span, unreachable: Unreachable) -> NewRegion {
    lock::hold_across_fork();
    let extent = region.extent();
    let is_undefined = |at: usize| {
        let mut bits = [0];
        memcheck::get_validity(at as *const u8, &mut bits).is_ok() && bits == [0xff]
    };
    let was_undefined =
        !extent.is_empty() && is_undefined(extent.lo) && is_undefined(extent.hi - 1);
    NewRegion { extent, unreachable, was_undefined }
}
