//! The methods that find dangling pointers, and that look up the object at an address.

use core::sync::atomic::Ordering::Relaxed;

use super::Tracker;
use crate::tracker::query::description::Description;
use crate::tracker::query::verify::{self, Field, Width};
use crate::{Error, Name, Span, Tool};

const NOT_RUNNING: Error = Error::NotRunning(Tool::Memcheck);

impl Tracker {
    /// Reports each live object of this tracker that points at a dead object. Call it after a
    /// collection, while no other thread frees or moves objects.
    ///
    /// The scan looks at each aligned, defined word. A word that points into a dead object of any tracker is a
    /// Memcheck error. The report shows where the pointer's holder was allocated, and where its target died:
    ///
    /// ```text
    /// Tally.count, 8 bytes inside Tally, points at Pair, which was reset
    /// ```
    ///
    /// A pointer into a removed region is also an error, as long as that memory is freed or unmapped.
    ///
    /// Tags in a pointer's low three bits are handled automatically. If a number can look like an address, use
    /// [`verify_with`](Self::verify_with).
    ///
    /// Without red zones, a dead object may start where a live object ends. A pointer to that address counts as
    /// dangling, unless a nearby field points into the live object, as the start pointer of a slice does. See
    /// [`allow_end_pointers`](Self::allow_end_pointers).
    ///
    /// Returns how many pointers this call reported. Each pointer is reported only by the first call that finds
    /// it, and Memcheck merges pointers with the same cause into one error.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// tracker.reset_region(start); // the end of a collection
    /// assert_eq!(tracker.verify().unwrap_or(0), 0);
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::NotRunning`] outside a checker. [`Error::Unaddressable`] if a live object's memory can't be
    /// read; this is also written to Valgrind's log.
    #[inline(always)]
    pub fn verify(&self) -> Result<usize, Error> {
        verify::verify(self.active().ok_or(NOT_RUNNING)?, None, None)
    }

    /// Tells the tracker that the program keeps one-past-the-end pointers with no start pointer beside them.
    /// [`verify`](Self::verify) and its variants then never report a pointer to the end of a live object. So
    /// they also miss a dangling pointer to a dead object that starts at that address.
    ///
    /// ```
    /// let tracker = grindmark::Tracker::new();
    /// tracker.allow_end_pointers();
    /// ```
    #[inline(always)]
    pub fn allow_end_pointers(&self) {
        self.active().inspect(|state| state.has_end_pointers.store(true, Relaxed));
    }

    /// Like [`verify`](Self::verify), for pointers that are boxed, compressed or weak. `decode` is called for
    /// each field of each live object, and returns the address that the field must keep alive, if any.
    ///
    /// ```
    /// # use grindmark::{Name, Tracker, Width};
    /// # let (tracker, heap_start) = (Tracker::new(), std::ptr::null::<u8>());
    /// const WEAK_BOX: Name = Name::from_static("WeakBox");
    ///
    /// // NaN boxing, with one weak field.
    /// let _ = tracker.verify_with(Width::U64, |field| {
    ///     let is_weak = field.offset == 8 && field.name == WEAK_BOX;
    ///     let is_pointer = field.value >> 48 == 0xfffc;
    ///     (is_pointer && !is_weak).then_some((field.value & 0xffff_ffff_ffff) as *const u8)
    /// });
    ///
    /// // Offsets from the heap's start, whose lowest bit is set.
    /// let _ = tracker.verify_with(Width::U32, |field| {
    ///     (field.value & 1 == 1).then(|| heap_start.wrapping_add(field.value as usize))
    /// });
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`verify`](Self::verify).
    #[inline(always)]
    pub fn verify_with(
        &self,
        width: Width,
        mut decode: impl FnMut(Field) -> Option<*const u8>,
    ) -> Result<usize, Error> {
        verify::verify(self.active().ok_or(NOT_RUNNING)?, None, Some((width, &mut decode)))
    }

    /// Like [`verify`](Self::verify), but scans memory outside any tracked object: a value stack, a table of
    /// handles, or an array of slots from `malloc`. Reports call that memory `name`.
    ///
    /// ```
    /// # use grindmark::{Name, Tracker};
    /// # let (tracker, stack) = (Tracker::new(), vec![0usize; 4]);
    /// let _ = tracker.verify_roots(&stack[..], Name::from_static("the value stack"));
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`verify`](Self::verify).
    #[inline(always)]
    pub fn verify_roots(&self, roots: impl Into<Span>, name: Name) -> Result<usize, Error> {
        let state = self.active().ok_or(NOT_RUNNING)?;
        verify::verify(state, Some((name, roots.into().extent())), None)
    }

    /// Like [`verify_roots`](Self::verify_roots), with a decoder as in [`verify_with`](Self::verify_with).
    ///
    /// ```
    /// # use grindmark::{Name, Tracker, Width};
    /// # let (tracker, stack) = (Tracker::new(), vec![0u64; 4]);
    /// let name = Name::from_static("the value stack");
    /// let _ = tracker.verify_roots_with(&stack[..], name, Width::U64, |field| {
    ///     let is_integer = field.value & 1 == 1;
    ///     (!is_integer).then_some(field.value as *const u8)
    /// });
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`verify`](Self::verify).
    #[inline(always)]
    pub fn verify_roots_with(
        &self,
        roots: impl Into<Span>,
        name: Name,
        width: Width,
        mut decode: impl FnMut(Field) -> Option<*const u8>,
    ) -> Result<usize, Error> {
        let state = self.active().ok_or(NOT_RUNNING)?;
        verify::verify(state, Some((name, roots.into().extent())), Some((width, &mut decode)))
    }

    /// Returns the live or dead object, of any tracker, whose bytes or red zones contain `at`. This reports no
    /// error and does not allocate, so it suits a VM's own assertions and its crash handler.
    ///
    /// ```
    /// # use grindmark::{Name, ObjectState, Tracker};
    #[doc = example_setup!(region)]
    /// # tracker.alloc_zeroed(start, 24, Name::from_static("Pair"));
    /// if let Ok(Some(object)) = tracker.describe(start) {
    ///     assert!(object.state == ObjectState::Live, "pushed a pointer {object}");
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::NotRunning`] outside a checker.
    #[inline(always)]
    pub fn describe(&self, at: *const u8) -> Result<Option<Description>, Error> {
        self.active().ok_or(NOT_RUNNING)?;
        Description::of(at as usize).ok_or(NOT_RUNNING)
    }
}
