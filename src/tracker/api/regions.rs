//! The methods that register and unregister the memory that a tracker covers.

use core::sync::atomic::Ordering::Relaxed;

use super::Tracker;
use crate::Span;
use crate::tracker::backend;
use crate::tracker::ledger::{Extent, Op, Unreachable};

impl Tracker {
    /// Registers `len` bytes as a region. The bytes are inaccessible until they are allocated. An object in the
    /// region that becomes unreachable counts as a leak.
    ///
    /// The memory may come from anywhere, a live object of another tracker included. It may be
    /// address space that is committed later, with libc's `mprotect` or `mmap`.
    ///
    /// **The memory must not move**, so don't use a `Vec` that may grow, or an array in a struct that may be
    /// moved. Unregister the region before you release the memory, with [`remove_region`](Self::remove_region)
    /// or by dropping the tracker. In a struct, declare the tracker before the memory, so that it is dropped
    /// first.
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

    /// Like [`add_region`](Self::add_region), with a choice of whether unreachable objects are leaks.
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

    /// Grows or shrinks, in place, the region that starts at `start`. An object may then span the old end.
    ///
    /// Added bytes are inaccessible, and removed bytes become plain memory, as after
    /// [`remove_region`](Self::remove_region). So call this after getting more memory, and before releasing
    /// any. The new end must not cut through a live object.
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

    /// Unregisters the region that starts at `start`. Its objects are forgotten, and not reported as leaks. To
    /// have them reported, call [`report_leaks`](Self::report_leaks) first.
    ///
    /// The bytes become plain memory again. They are undefined if they were undefined when the region was added
    /// and no object in it is live, and otherwise defined. If the memory was already freed or unmapped, it
    /// stays inaccessible, and Memcheck reports `grindmark_error_region_was_freed_before_it_was_removed`.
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

    /// Transfers the region that starts at `start`, and everything in it, to the tracker `to`.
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

    /// Runs `change`, which makes a raw `mprotect` or `mmap` system call on the `len` bytes at `start`. Then
    /// marks the dead bytes in that range inaccessible again, in the regions of every tracker.
    ///
    /// Such a system call makes Memcheck mark the whole range accessible. The tracker sees calls through libc
    /// by itself, so you need this method only for raw calls, such as those of the `rustix` crate.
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

    /// From now on, another tracker's region silently replaces any region of this tracker that it overlaps.
    #[cfg_attr(
        not(grindmark_shim),
        expect(dead_code, reason = "only the copies of arena crates need it")
    )]
    pub(crate) fn yield_to_others(&self) {
        perform!(self, Op::YieldToOthers);
    }

    #[cfg_attr(
        not(grindmark_shim),
        expect(dead_code, reason = "only the copies of arena crates need it")
    )]
    pub(crate) fn has_region(&self, start: *const u8) -> bool {
        self.active().is_some_and(|state| gained(state, Extent::new(start as usize, 1)).is_empty())
    }
}

/// Returns the part of `extent` that a resize adds: the bytes past the end of the region at `extent.lo`.
#[cold]
fn gained(state: &backend::State, extent: Extent) -> Extent {
    let owner = state.owner.load(Relaxed);
    let end = query!(|ledger, proof| ledger.end_of_region(proof, owner, extent.lo));
    extent.from(end.flatten().unwrap_or(0))
}
