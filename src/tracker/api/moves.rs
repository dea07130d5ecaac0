//! The methods that move an object, or change its size.

use core::mem::ManuallyDrop;

use super::Tracker;
use super::guards::Move;
use crate::tracker::backend;
use crate::tracker::ledger::Target;

/// Ends a move. Dropping the `Move` would do the same, but would add frames to the dead object's stack trace.
macro_rules! end {
    ($moving:expr) => {
        if let Some(&Some(places)) = ManuallyDrop::new($moving).0.get() {
            end_move!(places.as_ptr());
        }
    };
}

/// Begins a move with `$begin`, evaluates `$copy`, and ends the move. Outside a checker, only evaluates `$copy`.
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
    /// Moves the object at `from` to `to`. `copy` is always called, and must copy the bytes; both ranges are
    /// accessible while it runs. The object keeps its name, its allocation's stack trace, and Memcheck's record
    /// of which bytes are defined.
    ///
    /// The two ranges may overlap. `to` may be in another region, whose leak policy then applies. It may also
    /// be in another tracker with the same red zone size, which then owns the object.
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

    /// Like [`relocate`](Self::relocate), and also changes the object's size. The bytes past the old size are
    /// undefined afterwards, so fill them after this call and not in `copy`.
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

    /// Like [`relocate`](Self::relocate), for a collector that first allocates the destination as an object.
    /// The moved object replaces the live object at `to`, and takes its size. Bytes that were already written
    /// at `to` stay defined.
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

    /// Grows or shrinks an object in place. New bytes are undefined.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// tracker.resize(start, 32); // it still fits its cell
    /// ```
    #[inline(always)]
    pub fn resize(&self, at: *const u8, new_size: usize) {
        self.reallocate(at, at, new_size, || ());
    }

    /// The first half of [`relocate`](Self::relocate), for when the borrow checker won't let a closure do the
    /// copy. Both ranges are accessible until [`end_move`](Self::end_move).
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

    /// The first half of [`reallocate`](Self::reallocate). Finish with [`end_move`](Self::end_move).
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

    /// The first half of [`relocate_into`](Self::relocate_into). Finish with [`end_move`](Self::end_move).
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

    /// Ends a move. The old location becomes a dead object, and its bytes become inaccessible unless
    /// [`expose`](Self::expose) or an [access](Self::access) covers them. See also
    /// [`begin_move`](Self::begin_move).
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
