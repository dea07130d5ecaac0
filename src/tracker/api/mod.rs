//! The tracker's public methods. Each describes what the allocator did as an `Op`, for the back end to run.

pub(super) mod guards;
pub(super) mod hook;
pub mod in_c;

mod moves;
mod names;
mod objects;
mod openings;
mod pointers;
mod regions;

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use super::backend::State;
use super::ledger::Op;
use crate::sys::Slot;
use crate::tracker::backend;

/// Tells Memcheck about an allocator's objects, so that it checks them and names them.
///
/// | The address is in | The report gives |
/// |---|---|
/// | a live object, or its red zone | name, size, offset, and the allocation's stack trace, even after moves |
/// | a dead object whose bytes are not yet reused | name, size, offset, how it died, the stack trace of its death, and the allocation's line |
/// | no object, as after an overrun with no red zone | no name: Memcheck describes the region's own memory |
/// | a leaked object, or undefined bytes under `--track-origins` | name, and the allocation's stack trace |
///
/// A report never names a neighbour, or an earlier object at the same address. The allocator's own mistakes,
/// such as a double free, an overlap or an unknown pointer, become Memcheck errors with a stack trace.
///
/// No method writes the allocator's memory or can fault on it, so all are safe with any address. The methods do
/// nothing outside a checker, and never call the global allocator. Any thread may call them, even from a signal
/// handler. If a thread is suspended in the middle of a call, other callers wait only briefly.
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
pub struct Tracker(pub(super) Slot<State>);

impl Tracker {
    /// A tracker with no regions, whose objects have no red zones.
    ///
    /// ```
    /// static TRACKER: grindmark::Tracker = grindmark::Tracker::new();
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn new() -> Self {
        Self::with_red_zone(0)
    }

    /// A tracker whose objects each have a red zone of `bytes` inaccessible bytes on both sides. Without red
    /// zones, an overrun into a live neighbour is not detected.
    ///
    /// The allocator sets those bytes aside, as the example of [`red_zone`](Self::red_zone) shows.
    ///
    /// ```
    /// # use grindmark::{Name, Tracker};
    /// let tracker = Tracker::with_red_zone(16);
    /// let room_for_a_pair = 24 + 2 * tracker.red_zone();
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn with_red_zone(bytes: u16) -> Self {
        Self(Slot::new(State {
            owner: AtomicU32::new(0),
            red_zone: bytes,
            has_end_pointers: AtomicBool::new(false),
        }))
    }

    /// How many bytes to leave before each object, and again after it. 0 outside a checker.
    ///
    /// ```
    /// # let (mut top, size) = (0, 24);
    /// let tracker = grindmark::Tracker::with_red_zone(16);
    /// let at = top + tracker.red_zone();
    /// top = at + size + tracker.red_zone();
    /// assert_eq!(top, if grindmark::memcheck::is_running() { 56 } else { 24 });
    /// ```
    #[inline(always)]
    #[must_use]
    pub fn red_zone(&self) -> usize {
        self.active().map_or(0, |state| state.red_zone as usize)
    }

    /// Returns the tracker's state, or `None` outside a checker.
    #[inline(always)]
    fn active(&self) -> Option<&State> {
        match self.0.get() {
            Some(state) if backend::is_active() => Some(state),
            _ => None,
        }
    }
}

impl Default for Tracker {
    #[inline(always)]
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Tracker {
    /// Unregisters every region, as [`Tracker::remove_region`] does.
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.get().is_some_and(|state| state.owner.load(Relaxed) != 0) {
            perform!(self, Op::RemoveOwner);
        }
    }
}
