//! The methods that make dead bytes accessible for the allocator's own use.

use super::Tracker;
use super::guards::Access;
use crate::Span;
use crate::tracker::backend;
use crate::tracker::ledger::{self, Handle, Mark, Op};

impl Tracker {
    /// Makes bytes accessible for the allocator's own data, such as a moved object's forwarding word. They
    /// count as defined until they are allocated or their range is reset.
    ///
    /// Bytes of a live object are unchanged, and stay accessible when the object is moved away or freed. So if
    /// a collector's threads read each other's old objects, expose the bytes *before* the move. Memcheck can't
    /// report a stale pointer that reads exposed bytes, so [`access`](Self::access) finds more bugs.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// let to = start.wrapping_add(2048);
    /// tracker.expose(start, 8);
    /// tracker.relocate(start, to, || unsafe { start.copy_to(to, 24) });
    /// unsafe { start.cast::<*mut u8>().write(to) }; // the forwarding word
    /// ```
    #[inline(always)]
    pub fn expose(&self, at: *const u8, len: usize) {
        perform!(self, Op::Expose(Span::new(at, len), Mark::Defined));
    }

    /// Makes bytes accessible but undefined, so that you can write objects there and then
    /// [`adopt`](Self::adopt) them. The bytes stay accessible until they are allocated or their range is reset.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// tracker.reserve(start, 1024); // a thread's own allocation buffer
    /// unsafe { start.write_bytes(7, 24) };
    /// tracker.adopt(start, 24, Name::from_static("Pair"));
    /// ```
    #[inline(always)]
    pub fn reserve(&self, at: *const u8, len: usize) {
        perform!(self, Op::Expose(Span::new(at, len), Mark::Undefined));
    }

    /// Makes bytes accessible while `work` runs: to follow a free list's link, to read a header or a forwarding
    /// word, or to fill dead memory with poison.
    ///
    /// Bytes of live objects are unchanged. All other bytes in the range, including those of objects that move
    /// away or die during `work`, count as defined until `work` returns, and are then inaccessible. The cost
    /// grows with the number of objects in the range, so use [`access_all`](Self::access_all) for a whole heap.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// # let (cell, head) = (start, std::ptr::null_mut());
    /// tracker.free(cell);
    /// tracker.access(cell, 8, || unsafe { cell.cast::<*mut u8>().write(head) });
    /// ```
    #[inline(always)]
    pub fn access<R>(&self, at: *const u8, len: usize, work: impl FnOnce() -> R) -> R {
        if !backend::is_active() {
            return work();
        }
        let _access = self.begin_access(at, len);
        work()
    }

    /// Lets the allocator use any byte of this tracker's regions while `work` runs. Use this if the allocator
    /// can't say which bytes it will visit, as when a free list merges adjacent holes. The cost depends on the
    /// number of regions, and not on the number of objects.
    ///
    /// Memcheck can't suspend these checks for just one thread, so other threads' uses of dead bytes in these
    /// regions also go unreported meanwhile. All other memory is still checked.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// # let first_fit = |_size: usize| { unsafe { start.read_volatile() }; start };
    /// let at = tracker.access_all(|| first_fit(24));
    /// tracker.alloc(at, 24, Name::from_static("Pair"));
    /// ```
    #[inline(always)]
    pub fn access_all<R>(&self, work: impl FnOnce() -> R) -> R {
        if !backend::is_active() {
            return work();
        }
        let _access = self.begin_access_all();
        work()
    }

    /// The first half of [`access`](Self::access), for when the borrow checker won't let a closure do the work.
    /// Accesses may overlap, and may end in any order and on any thread.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// let access = tracker.begin_access(start, 1024);
    /// unsafe { start.write_bytes(0xdd, 1024) };
    /// tracker.end_access(access);
    /// ```
    #[inline(always)]
    pub fn begin_access(&self, at: *const u8, len: usize) -> Access {
        let extent = Span::new(at, len).extent();
        Access::begin(self.0.get(), ledger::Access::Window { extent, region: Handle::NONE })
    }

    /// The first half of [`access_all`](Self::access_all).
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// let access = tracker.begin_access_all();
    /// unsafe { start.cast::<usize>().write(4096) }; // the first hole's size
    /// tracker.end_access(access);
    /// ```
    #[inline(always)]
    pub fn begin_access_all(&self) -> Access {
        Access::begin(self.0.get(), ledger::Access::All { owner: Handle::NONE })
    }

    /// Ends an access. Its dead bytes become inaccessible again, unless they are exposed, reserved, or covered
    /// by another access or a move. See also [`begin_access`](Self::begin_access).
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// let access = tracker.begin_access(start, 8);
    /// unsafe { start.write(0xdd) };
    /// tracker.end_access(access);
    /// ```
    #[inline(always)]
    pub fn end_access(&self, access: Access) {
        drop(access);
    }
}
