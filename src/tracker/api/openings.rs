//! The methods that open dead bytes for the allocator's own use.

use super::Tracker;
use super::guards::Access;
use crate::Span;
use crate::tracker::backend;
use crate::tracker::ledger::{self, Handle, Mark, Op};

impl Tracker {
    /// Opens bytes that the allocator keeps its own data in, such as a moved object's forwarding
    /// word. They count as defined, until they are allocated or their range is reset.
    ///
    /// Bytes of a live object are left as they are, and stay open when it moves away or is freed.
    /// So a collector whose threads read each other's old objects exposes them *before* the move.
    /// A stale pointer can read open bytes unseen, so [`access`](Self::access) finds more bugs.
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

    /// Opens bytes, as undefined, for objects that will be written and then adopted. They stay open
    /// until they are allocated or their range is reset. [`adopt`](Self::adopt) has an example.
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

    /// Opens bytes for the length of `work`: to follow a free list's link, to read a header or a
    /// forwarding word, or to fill dead memory with poison.
    ///
    /// Bytes of live objects are left as they are. The others count as defined meanwhile, as do
    /// those of objects that move away or die, and are off limits afterwards. It takes longer the
    /// more objects the bytes hold: for a whole heap, use [`access_all`](Self::access_all).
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

    /// Lets the allocator use any byte of this tracker's regions for the length of `work`. It is
    /// for one that can't say which bytes it will visit, such as a free list that joins its holes.
    /// The time that it takes depends on the number of regions, and not on their objects.
    ///
    /// Memcheck has no such setting for one thread, so other threads' uses of dead bytes in these
    /// regions go unreported meanwhile. All other memory is still checked.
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

    /// The first half of [`access`](Self::access), for work that needs more than a closure can
    /// borrow. Accesses may overlap, and may end in any order and on any thread.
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

    /// Ends an access. Its bytes close, except those that are still open for another reason. See
    /// [`begin_access`](Self::begin_access) for an example.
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
