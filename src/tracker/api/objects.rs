//! The methods that allocate and free objects, and that count the live objects.

use core::panic::Location;
use core::sync::atomic::Ordering::Relaxed;

use super::Tracker;
use crate::names::{Fate, Site};
use crate::tracker::ledger::{Birth, Op};
use crate::tracker::query::census::Census;
use crate::{Error, Name, Span, Tool};

impl Tracker {
    /// Records a new object. Its bytes become accessible, but undefined.
    ///
    /// Reports give the line of this call as the allocation site. To get the line that called your allocator
    /// instead, mark the allocator's function `#[track_caller]`. [`Name::born_at`] can supply any other site.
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

    /// Records a new object whose bytes are defined, because they are zeroed or were loaded from an image.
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

    /// Records a new object that has already been written, in bytes that [`reserve`](Self::reserve) made
    /// accessible. The bytes that were written stay defined, and the rest stay undefined.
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

    /// Records a new object, with an allocation site that the caller saved earlier.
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

    /// Renames the live object at `at`. Use this when an object's type is known only after its allocation. The
    /// object's bytes and allocation site are unchanged.
    ///
    /// Memcheck can't edit a chunk's stack trace, so reports show the trace of this call instead of the
    /// allocation's trace. Bytes that are still undefined keep the old name as their origin.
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

    /// Marks the object at `at` dead. Reports say "freed".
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

    /// Marks every object in the range as freed, as after a sweep. The range must lie in one region.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// tracker.free_range(start, 1024); // nothing in these bytes was marked
    /// ```
    #[inline(always)]
    pub fn free_range(&self, start: *const u8, len: usize) {
        perform!(self, Op::SweepRange(Span::new(start, len), Fate::Freed));
    }

    /// Marks every object in the range dead, as when a bump pointer is rewound. Reports say "reset".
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

    /// Marks every object dead in the region that starts at `start`. Reports say "reset", except that objects
    /// which were already dead keep their description.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// tracker.reset_region(start); // a from-space, after a collection
    /// ```
    #[inline(always)]
    pub fn reset_region(&self, start: *const u8) {
        perform!(self, Op::ResetRegion { start: start as usize });
    }

    /// Marks every object dead, in all of this tracker's regions. Reports say "reset".
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// tracker.reset(); // a use of the object is now inside "Pair (reset; born at …)"
    /// ```
    #[inline(always)]
    pub fn reset(&self) {
        perform!(self, Op::Reset);
    }

    /// Like [`reset`](Self::reset), but the allocator may then free or reuse the regions' memory with no
    /// further call. The objects stay dead until a new region overlaps their region, or the tracker is dropped.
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

    #[cfg(feature = "tracked")]
    pub(crate) fn remove_retired_regions(&self) {
        perform!(self, Op::RemoveRetiredRegions);
    }

    /// Counts the live objects of each name. Zero-sized objects are left out.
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
    /// [`Error::NotRunning`] outside a checker.
    pub fn census(&self) -> Result<Census, Error> {
        let state = self.active().ok_or(Error::NotRunning(Tool::Memcheck))?;
        Ok(Census::take(state.owner.load(Relaxed)))
    }

    /// Marks every live object as leaked, even if it is reachable, and returns the number of such objects. Call
    /// this when you destroy a pool, since removing a region forgets its objects.
    ///
    /// Memcheck's next leak search, or the search at exit, reports the objects as definitely lost, each with
    /// its name and its allocation's stack trace. As for any leak, plain Valgrind needs `--leak-check=full`.
    /// Objects in [`Garbage`](crate::Unreachable::Garbage) regions, and objects that were reported before, are
    /// left out.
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
    /// [`Error::NotRunning`] outside a checker.
    pub fn report_leaks(&self) -> Result<usize, Error> {
        let state = self.active().ok_or(Error::NotRunning(Tool::Memcheck))?;
        let owner = state.owner.load(Relaxed);
        let count = query!(|ledger, proof| {
            let mut count = 0;
            ledger.each_live_object(proof, owner, |object| count += usize::from(object.would_leak));
            count
        });
        run!(&state.owner, &mut Op::ReportLeaks);
        count.ok_or(Error::NotRunning(Tool::Memcheck))
    }
}
