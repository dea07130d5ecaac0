//! Delays the reuse of freed memory, so that an access through a stale pointer is still an error.

use core::fmt;
use core::mem::MaybeUninit;

use crate::support::table::Table;
use crate::sys::Slot;
use crate::tracker::backend;

/// Delays the reuse of memory under a checker.
///
/// Once a dead object's bytes hold a new object, a stale pointer to them is a valid address, and Memcheck can't
/// report its use. So an allocator passes memory through a quarantine before reusing it. An item can be a
/// from-space, a free cell, or anything else. Outside a checker each item is returned immediately.
///
/// A quarantine never calls the global allocator. When dropped, it drops the items that it still holds.
///
/// ```
/// use grindmark::{Quarantine, memcheck};
///
/// let mut held = Quarantine::new(4 << 20);
/// let from_space = vec![0u8; 1 << 20];
/// // After a collection, and after `reset_region`:
/// let reusable = held.hold(from_space, 1 << 20);
/// assert_eq!(reusable.is_none(), memcheck::is_running());
/// let to_space = reusable.unwrap_or_else(|| vec![0u8; 1 << 20]);
/// ```
pub struct Quarantine<T>(Slot<Queue<T>>);

struct Queue<T> {
    /// Each item with its size in bytes, oldest first. The entries before `first` have been released.
    items: Table<(MaybeUninit<T>, usize)>,
    first: usize,
    bytes: usize,
    max_bytes: usize,
}

impl<T> Quarantine<T> {
    /// An empty quarantine that gives items back once more than `max_bytes` are held.
    ///
    /// ```
    /// let held = grindmark::Quarantine::<*mut u8>::new(1 << 20);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn new(max_bytes: usize) -> Self {
        Self(Slot::new(Queue { items: Table::new(), first: 0, bytes: 0, max_bytes }))
    }

    /// Adds `item`, whose size is `bytes` (0 counts as 1). Returns an item that may be reused now: the oldest
    /// if more than `max_bytes` are held, or else `None`. Outside a checker, returns `item` itself.
    ///
    /// ```
    /// let mut held = grindmark::Quarantine::new(32);
    /// let reusable = [1, 2, 3].map(|cell| held.hold(cell, 16));
    /// match grindmark::memcheck::is_running() {
    ///     true => assert_eq!(reusable, [None, None, Some(1)]),
    ///     false => assert_eq!(reusable, [Some(1), Some(2), Some(3)]),
    /// }
    /// ```
    #[inline(always)]
    #[must_use = "an item that is given back and not reused is lost to the allocator"]
    pub fn hold(&mut self, item: T, bytes: usize) -> Option<T> {
        if !backend::is_active() {
            return Some(item);
        }
        self.make_room();
        self.push(item, bytes).err().or_else(|| self.release_excess())
    }

    /// Removes and returns the oldest item if more than `max_bytes` are still held. [`hold`](Self::hold)
    /// returns at most one item, which may not be enough if items differ in size.
    ///
    /// ```
    /// # let (mut held, mut free_cells) = (grindmark::Quarantine::new(32), Vec::new());
    /// free_cells.extend(held.hold("a large cell", 64));
    /// free_cells.extend(std::iter::from_fn(|| held.release_excess()));
    /// assert_eq!(free_cells, ["a large cell"]);
    /// ```
    #[inline(always)]
    #[must_use]
    pub fn release_excess(&mut self) -> Option<T> {
        self.0.get_mut().filter(|queue| queue.bytes > queue.max_bytes)?.pop()
    }

    /// Removes and returns the oldest item, even below the limit. Use this when memory runs out.
    ///
    /// ```
    /// # let mut held = grindmark::Quarantine::new(32);
    /// let cell = held.hold("a cell", 16).or_else(|| held.release());
    /// assert_eq!(cell, Some("a cell"));
    /// ```
    #[inline(always)]
    #[must_use]
    pub fn release(&mut self) -> Option<T> {
        self.0.get_mut()?.pop()
    }

    /// Tries to reserve room for one more item. Adding or releasing an item makes no other system call.
    pub(crate) fn make_room(&mut self) {
        self.0.get_mut().and_then(|queue| queue.items.reserve(1));
    }

    /// Adds `item` and returns whether the limit is now exceeded. Returns `Err(item)` if there is no room.
    pub(crate) fn push(&mut self, item: T, bytes: usize) -> Result<bool, T> {
        const { assert!(align_of::<T>() <= 4096, "an item's alignment must be at most a page") };
        let Some(queue) = self.0.get_mut().filter(|queue| queue.items.spare() > 0) else {
            return Err(item);
        };
        let bytes = bytes.max(1).min(usize::MAX - queue.bytes);
        queue.items.push((MaybeUninit::new(item), bytes));
        queue.bytes += bytes;
        Ok(queue.bytes > queue.max_bytes)
    }
}

impl<T> Queue<T> {
    fn pop(&mut self) -> Option<T> {
        // Zero the vacated entry, as a leftover copy of an address would hide a leak of that block.
        let vacant = || (MaybeUninit::zeroed(), 0);
        let (item, bytes) = core::mem::replace(self.items.get_mut(self.first)?, vacant());
        (self.first, self.bytes) = (self.first + 1, self.bytes - bytes);
        if self.first * 2 > self.items.len() {
            let (first, len) = (core::mem::take(&mut self.first), self.items.len());
            (first..len).for_each(|at| self.items.swap(at - first, at));
            self.items.truncate(len - first);
        }
        // SAFETY: `push` wrote each item from `first` on, and `first` has now moved past this item.
        Some(unsafe { item.assume_init() })
    }
}

impl<T> Drop for Queue<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

impl<T> fmt::Debug for Quarantine<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.0.get().map_or(0, |queue| queue.bytes);
        out.debug_struct("Quarantine").field("bytes", &bytes).finish_non_exhaustive()
    }
}
