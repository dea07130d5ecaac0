//! The methods that say which memory a tracker is in charge of.

use core::sync::atomic::Ordering::Relaxed;

use super::Tracker;
use crate::Span;
use crate::tracker::backend;
use crate::tracker::ledger::{Extent, Op, Unreachable};

impl Tracker {
    /// Takes charge of `len` bytes, which are off limits until they are allocated. An object in
    /// them that becomes unreachable is a leak.
    ///
    /// The memory may come from anywhere, a live object of another tracker included. It may be
    /// address space that is committed later, with libc's `mprotect` or `mmap`.
    ///
    /// **It must not move**, as a `Vec`'s does when it grows and an array's does with the struct
    /// that holds it. Hand it back before it is released: with
    /// [`remove_region`](Self::remove_region), or by dropping this. In a struct, that means putting
    /// the tracker before the memory.
    ///
    /// ```
    /// let memory = vec![0u8; 4096];
    /// let tracker = grindmark::Tracker::new(); // declared last, and so dropped first
    /// tracker.add_region(memory.as_ptr(), memory.len());
    /// ```
    #[inline(always)]
    pub fn add_region(&self, start: *const u8, len: usize) {
        self.add_region_with(start, len, Unreachable::Leak);
    }

    /// [`add_region`](Self::add_region), with a choice of what an unreachable object is.
    ///
    /// ```
    /// # use grindmark::{Name, Tracker};
    /// # let mut memory = vec![0u64; 512];
    /// # let (start, tracker) = (memory.as_mut_ptr().cast::<u8>(), Tracker::new());
    /// tracker.add_region_with(start, 4096, grindmark::Unreachable::Garbage); // a nursery
    /// ```
    #[inline(always)]
    pub fn add_region_with(&self, start: *const u8, len: usize, unreachable: Unreachable) {
        let Some(state) = self.active() else { return };
        let extent = Span::new(start, len).extent();
        if let Some(memory) = backend::admit(&state.owner, extent, extent) {
            run!(&state.owner, &mut Op::AddRegion(memory, unreachable));
        }
    }

    /// The region that starts at `start` grows or shrinks where it stands. An object may then lie
    /// across its old end.
    ///
    /// Bytes that it gains are off limits, and those that it loses are handed back, as by
    /// [`remove_region`](Self::remove_region). So call this after getting more memory, and before
    /// releasing any. The new end must not cut through a live object.
    ///
    /// ```
    /// # use grindmark::{Name, Tracker};
    /// # let mut memory = vec![0u64; 512];
    /// # let (start, tracker) = (memory.as_mut_ptr().cast::<u8>(), Tracker::new());
    /// tracker.add_region(start, 1024);
    /// tracker.resize_region(start, 4096);
    /// tracker.alloc(start.wrapping_add(1000), 64, Name::from_static("Buffer"));
    /// ```
    #[doc(alias = "extend", alias = "sbrk")]
    #[inline(always)]
    pub fn resize_region(&self, start: *const u8, new_len: usize) {
        let Some(state) = self.active() else { return };
        let extent = Span::new(start, new_len).extent();
        if let Some(memory) = backend::admit(&state.owner, extent, gained(state, extent)) {
            run!(&state.owner, &mut Op::ResizeRegion(memory));
        }
    }

    /// Hands back the region that starts at `start`. Its objects are forgotten, not leaked: see
    /// [`report_leaks`](Self::report_leaks).
    ///
    /// It is plain memory again: undefined if it came so and holds no live object, else defined.
    /// Memory that has already been freed or unmapped stays off limits, and Memcheck reports an error
    /// whose top frame is `grindmark_error_region_was_freed_before_it_was_removed`.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// tracker.remove_region(start);
    /// drop(memory);
    /// ```
    #[inline(always)]
    pub fn remove_region(&self, start: *const u8) {
        perform!(self, Op::RemoveRegion { start: start as usize });
    }

    /// Passes the region that starts at `start` to another tracker, with all that is in it.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// let heir = Tracker::new();
    /// tracker.give_region(start, &heir);
    /// heir.free(start);
    /// ```
    #[inline(always)]
    pub fn give_region(&self, start: *const u8, to: &Self) {
        let Some(heir) = to.active() else { return };
        run!(&heir.owner, &mut Op::AddOwner);
        perform!(self, Op::GiveRegion { start: start as usize, to: heir.owner.load(Relaxed) });
    }

    /// Runs `change`, which makes a raw `mprotect` or `mmap` system call on `len` bytes, and then
    /// makes the dead bytes there off limits again. It does so for every tracker.
    ///
    /// Memcheck opens every byte that such a call makes accessible. The tracker sees the calls that
    /// go through libc by itself. This is for the others, such as those of the `rustix` crate.
    ///
    /// ```
    #[doc = example_setup!(region)]
    /// # unsafe fn raw_mprotect(_: *mut u8, _: usize) -> i32 { 0 }
    /// let status = tracker.remap(start, 4096, || unsafe { raw_mprotect(start, 4096) });
    /// ```
    #[doc(alias = "mprotect", alias = "mmap", alias = "commit")]
    #[inline(always)]
    pub fn remap<R>(&self, start: *const u8, len: usize, change: impl FnOnce() -> R) -> R {
        struct Remapping(*const u8, usize);
        impl Drop for Remapping {
            #[inline(always)]
            fn drop(&mut self) {
                backend::end_remap(self.0, self.1);
            }
        }
        if !backend::is_active() {
            return change();
        }
        backend::begin_remap(start, len);
        let _remapping = Remapping(start, len);
        change()
    }
}

/// The part of `extent` that lies past the end of the tracker's region at its start.
#[cold]
fn gained(state: &backend::State, extent: Extent) -> Extent {
    let owner = state.owner.load(Relaxed);
    let end = backend::query(|ledger, proof| ledger.end_of_region(proof, owner, extent.lo));
    extent.from(end.flatten().unwrap_or(0))
}
