//! The methods for an object's birth and death, and for counting the live ones.

use core::panic::Location;
use core::sync::atomic::Ordering::Relaxed;

use super::Tracker;
use crate::names::{Fate, Site};
use crate::tracker::backend;
use crate::tracker::ledger::{Birth, Op};
use crate::tracker::query::census::Census;
use crate::{Error, Name, Span, Tool};

impl Tracker {
    /// A new object: its bytes are addressable, and undefined.
    ///
    /// Reports give the line of this call as the place of birth. Put `#[track_caller]` on the
    /// allocator's own function to make that its caller's line, or give one with
    /// [`Name::born_at`].
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// tracker.alloc(start, 24, Name::from_static("Pair"));
    /// unsafe { start.write_bytes(0, 24) };
    /// ```
    #[doc(alias = "VALGRIND_MEMPOOL_ALLOC")]
    #[inline(always)]
    #[track_caller]
    pub fn alloc(&self, at: *const u8, size: usize, name: Name) {
        announce!(self, at, size, name, Birth::Undefined, Location::caller());
    }

    /// A new object whose bytes are defined: zeroed, or loaded from an image.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// tracker.alloc_zeroed(start, 24, Name::from_static("Pair"));
    /// assert_eq!(unsafe { start.read() }, 0);
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn alloc_zeroed(&self, at: *const u8, size: usize, name: Name) {
        announce!(self, at, size, name, Birth::Zeroed, Location::caller());
    }

    /// A new object that was written first, in bytes opened with [`reserve`](Self::reserve).
    /// Those that were written stay defined, and the rest undefined.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// tracker.reserve(start, 1024);
    /// unsafe { start.write_bytes(7, 16) };
    /// tracker.adopt(start, 24, Name::from_static("Pair")); // its last 8 bytes are undefined
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn adopt(&self, at: *const u8, size: usize, name: Name) {
        announce!(self, at, size, name, Birth::Adopted, Location::caller());
    }

    /// A new object, born at a line that the caller has kept.
    #[inline(always)]
    pub(crate) fn announce(
        &self,
        at: *const u8,
        size: usize,
        name: Name,
        birth: Birth,
        site: Site,
    ) {
        announce!(self, at, size, name, birth, site);
    }

    /// Gives the live object at `at` a new name, for when its type is known only after it has been
    /// allocated. Its bytes and the line of its birth stay as they are.
    ///
    /// Memcheck can't change a block's stack, so reports show this call's in place of the birth's.
    /// Bytes that are still undefined keep the old name as their origin.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// tracker.alloc_zeroed(start, 24, Name::from_static("Object"));
    /// tracker.rename(start, Name::from_static("Closure"));
    /// ```
    #[inline(always)]
    pub fn rename(&self, at: *const u8, name: Name) {
        perform!(self, Op::Rename { at: at as usize, name });
    }

    /// The object at `at` is freed.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// tracker.free(start); // a use of it is now inside "Pair (freed; born at …)"
    /// ```
    #[doc(alias = "VALGRIND_MEMPOOL_FREE")]
    #[inline(always)]
    pub fn free(&self, at: *const u8) {
        perform!(self, Op::Free { at: at as usize });
    }

    /// Every object in the range is freed, as by a sweep. The range lies in one region.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// tracker.free_range(start, 1024); // nothing in these bytes was marked
    /// ```
    #[inline(always)]
    pub fn free_range(&self, start: *const u8, len: usize) {
        perform!(self, Op::SweepRange(Span::new(start, len), Fate::Freed));
    }

    /// Every object in the range dies by a reset, as when a bump pointer is rewound.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// let (mark, top) = (start, start.wrapping_add(24));
    /// tracker.reset_range(mark, top as usize - mark as usize);
    /// ```
    #[doc(alias = "rewind")]
    #[inline(always)]
    pub fn reset_range(&self, start: *const u8, len: usize) {
        perform!(self, Op::SweepRange(Span::new(start, len), Fate::Reset));
    }

    /// Every object dies in the region that starts at `start`. Those that had died before are still
    /// described as they were.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// tracker.reset_region(start); // a from-space, after a collection
    /// ```
    #[inline(always)]
    pub fn reset_region(&self, start: *const u8) {
        perform!(self, Op::ResetRegion { start: start as usize });
    }

    /// Every object dies, in every region.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// tracker.reset(); // a use of the object is now inside "Pair (reset; born at …)"
    /// ```
    #[inline(always)]
    pub fn reset(&self) {
        perform!(self, Op::Reset);
    }

    /// [`reset`](Self::reset), for an allocator that then frees or reuses the regions' memory with no
    /// further call. The objects stay dead until a new region overlaps theirs, or the tracker is dropped.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// tracker.retire();
    /// drop(memory); // no mistake, though the region was not removed
    /// ```
    #[inline(always)]
    pub fn retire(&self) {
        perform!(self, Op::Retire);
    }

    #[cfg(feature = "tracked")]
    pub(crate) fn remove_freed_regions(&self) {
        perform!(self, Op::RemoveFreedRegions);
    }

    /// Counts the live objects of each name. Objects of no size are left out.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// if let Ok(census) = tracker.census() {
    ///     assert_eq!(census.get("Pair").blocks, 1);
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::NotRunning`] outside Memcheck.
    pub fn census(&self) -> Result<Census, Error> {
        let state = self.active().ok_or(Error::NotRunning(Tool::Memcheck))?;
        Ok(Census::take(state.owner.load(Relaxed)))
    }

    /// Makes each object that is still live a leak, whatever points at it, and returns how many
    /// there are. Call it as a pool is destroyed, since removing a region forgets its objects.
    ///
    /// Memcheck's next leak search, or the one at exit, reports them as definitely lost, each with
    /// its name and the stack of its birth. As for any leak, plain Valgrind needs
    /// `--leak-check=full`. Regions of [`Garbage`](crate::Unreachable::Garbage), and objects
    /// that were reported before are left out.
    ///
    /// ```
    /// struct Pool {
    ///     tracker: grindmark::Tracker,
    ///     memory: Vec<u8>,
    /// }
    ///
    /// impl Drop for Pool {
    ///     fn drop(&mut self) {
    ///         let _ = self.tracker.report_leaks();
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::NotRunning`] outside Memcheck.
    pub fn report_leaks(&self) -> Result<usize, Error> {
        let state = self.active().ok_or(Error::NotRunning(Tool::Memcheck))?;
        let owner = state.owner.load(Relaxed);
        let count = backend::query(|ledger, proof| {
            let mut count = 0;
            ledger.each_live_object(proof, owner, |object| count += usize::from(object.would_leak));
            count
        });
        run!(&state.owner, &mut Op::ReportLeaks);
        count.ok_or(Error::NotRunning(Tool::Memcheck))
    }
}
