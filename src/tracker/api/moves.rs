//! The methods that move an object, or change its size.

use core::mem::ManuallyDrop;

use super::Tracker;
use super::guards::Move;
use crate::tracker::backend;
use crate::tracker::ledger::Target;

/// Ends a move. Dropping it would do the same, with more frames in the stack of the object's death.
macro_rules! end {
    ($moving:expr) => {
        if let Some(&Some(places)) = ManuallyDrop::new($moving).0.get() {
            end_move!(places.as_ptr());
        }
    };
}

/// A whole move, around `$copy`.
macro_rules! moving {
    ($begin:expr, $copy:expr) => {{
        if !backend::is_active() {
            return $copy;
        }
        let moving = $begin;
        let result = $copy;
        end!(moving);
        result
    }};
}

impl Tracker {
    /// Moves the object at `from` to `to`. `copy` does the copying, with both places open, and
    /// is always called. The name, the birth and which bytes are defined go with the object.
    ///
    /// The two places may overlap. `to` may be in another region, whose leak policy then applies,
    /// or in another tracker with the same red zone, which then owns the object.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// let to = start.wrapping_add(2048);
    /// tracker.relocate(start, to, || unsafe { start.copy_to(to, 24) });
    /// ```
    #[doc(alias = "promote", alias = "VALGRIND_MEMPOOL_CHANGE")]
    #[inline(always)]
    pub fn relocate<R>(&self, from: *const u8, to: *const u8, copy: impl FnOnce() -> R) -> R {
        moving!(self.begin_move(from, to), copy())
    }

    /// [`relocate`](Self::relocate), to a new size. Afterwards the bytes past the old size are
    /// undefined, so fill them after the call, not in `copy`.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// let to = start.wrapping_add(2048);
    /// tracker.reallocate(start, to, 64, || unsafe { start.copy_to(to, 24) });
    /// ```
    #[doc(alias = "realloc")]
    #[inline(always)]
    pub fn reallocate<R>(
        &self,
        from: *const u8,
        to: *const u8,
        new_size: usize,
        copy: impl FnOnce() -> R,
    ) -> R {
        moving!(self.begin_reallocate(from, to, new_size), copy())
    }

    /// [`relocate`](Self::relocate), for a collector that first allocates the new place as an object.
    /// The moved object replaces the live one at `to`, and gets its size. Bytes that were written there
    /// stay defined.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// let to = start.wrapping_add(2048);
    /// tracker.alloc(to, 24, Name::from_static("Object")); // in the ordinary allocator
    /// tracker.relocate_into(start, to, || unsafe { start.copy_to(to, 24) });
    /// ```
    #[inline(always)]
    pub fn relocate_into<R>(&self, from: *const u8, to: *const u8, copy: impl FnOnce() -> R) -> R {
        moving!(self.begin_move_into(from, to), copy())
    }

    /// Grows or shrinks an object where it stands. New bytes are undefined.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// tracker.resize(start, 32); // it still fits its cell
    /// ```
    #[inline(always)]
    pub fn resize(&self, at: *const u8, new_size: usize) {
        self.reallocate(at, at, new_size, || ());
    }

    /// The first half of [`relocate`](Self::relocate), for a copy that needs more than a closure
    /// can borrow. Both places are open until [`end_move`](Self::end_move).
    ///
    /// ```
    /// # use grindmark::Tracker;
    /// struct Heap {
    ///     tracker: Tracker,
    ///     bytes_copied: usize,
    /// }
    ///
    /// impl Heap {
    ///     unsafe fn evacuate(&mut self, from: *mut u8, to: *mut u8, size: usize) {
    ///         let moving = self.tracker.begin_move(from, to);
    ///         unsafe { self.copy(from, to, size) };
    ///         self.tracker.end_move(moving);
    ///     }
    ///
    ///     unsafe fn copy(&mut self, from: *mut u8, to: *mut u8, size: usize) {
    ///         unsafe { from.copy_to(to, size) };
    ///         self.bytes_copied += size;
    ///     }
    /// }
    /// ```
    #[inline(always)]
    pub fn begin_move(&self, from: *const u8, to: *const u8) -> Move {
        Move::begin(self.0.get(), from, to, Target::SameSize)
    }

    /// The first half of [`reallocate`](Self::reallocate). [`end_move`](Self::end_move) is the other.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// let to = start.wrapping_add(2048);
    /// let moving = tracker.begin_reallocate(start, to, 64);
    /// unsafe { start.copy_to(to, 24) };
    /// tracker.end_move(moving);
    /// ```
    #[inline(always)]
    pub fn begin_reallocate(&self, from: *const u8, to: *const u8, new_size: usize) -> Move {
        Move::begin(self.0.get(), from, to, Target::NewSize(new_size))
    }

    /// The first half of [`relocate_into`](Self::relocate_into). [`end_move`](Self::end_move) is the other.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// # let to = start.wrapping_add(2048);
    /// # tracker.alloc(to, 24, Name::from_static("Object"));
    /// let moving = tracker.begin_move_into(start, to);
    /// unsafe { start.copy_to(to, 24) };
    /// tracker.end_move(moving);
    /// ```
    #[inline(always)]
    pub fn begin_move_into(&self, from: *const u8, to: *const u8) -> Move {
        Move::begin(self.0.get(), from, to, Target::Object)
    }

    /// Ends a move: the old place is now a dead object. Its bytes close, except those that
    /// [`expose`](Self::expose) or an [access](Self::access) has opened. See
    /// [`begin_move`](Self::begin_move) for an example.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// let to = start.wrapping_add(64);
    /// let moving = tracker.begin_move(start, to);
    /// unsafe { start.copy_to(to, 24) };
    /// tracker.end_move(moving);
    /// ```
    #[inline(always)]
    pub fn end_move(&self, moving: Move) {
        end!(moving);
    }
}
