//! A vector backed by its own `mmap`, because the library may be running inside the global allocator.

use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};
use core::slice;

use crate::sys::{self, Protection, codes, os};

const PAGE: usize = 4096;

/// A vector that never drops its items. Only [`Table::reserve`] (also called by `extend` and `resize`) and
/// `Drop` make system calls, so the other methods can run on the real CPU.
///
/// A `HIDDEN` table's memory is marked inaccessible, so only code on the real CPU may use it. Memcheck's leak
/// search skips that memory, so the addresses stored there can't hide a leak.
pub(crate) struct Table<T, const HIDDEN: bool = false> {
    start: *mut T,
    len: usize,
    capacity: usize,
}

// SAFETY: a table owns its items, as a `Vec` does.
unsafe impl<T: Send, const HIDDEN: bool> Send for Table<T, HIDDEN> {}
// SAFETY: as above.
unsafe impl<T: Sync, const HIDDEN: bool> Sync for Table<T, HIDDEN> {}

impl<T, const HIDDEN: bool> Table<T, HIDDEN> {
    pub(crate) const fn new() -> Self {
        Self { start: ptr::dangling_mut(), len: 0, capacity: 0 }
    }

    #[inline(always)]
    pub(crate) fn spare(&self) -> usize {
        self.capacity - self.len
    }

    /// Returns the start and byte size of the table's memory, or `None` if nothing is mapped yet.
    fn mapping(&self) -> Option<(NonNull<u8>, usize)> {
        let start = NonNull::new(self.start.cast()).filter(|_| self.capacity > 0)?;
        Some((start, (self.capacity * size_of::<T>()).next_multiple_of(PAGE)))
    }

    /// Makes room for `more` items, or returns `None` if memory has run out.
    pub(crate) fn reserve(&mut self, more: usize) -> Option<()> {
        if self.spare() >= more {
            return Some(());
        }
        let capacity = self.len.checked_add(more)?.max(self.capacity.checked_mul(2)?);
        let bytes = capacity.checked_mul(size_of::<T>())?.checked_next_multiple_of(PAGE)?;
        let start = match self.mapping() {
            None => os::map(bytes, Protection::ReadWrite)?,
            // SAFETY: the mapping is this table's own, and `&mut self` rules out borrows of it.
            Some((start, old_bytes)) => unsafe { os::remap(start, old_bytes, bytes) }?,
        };
        self.set_root(false);
        if HIDDEN && sys::under_memcheck() {
            let request = [codes::MAKE_MEM_NOACCESS, start.as_ptr() as usize, bytes, 0, 0, 0];
            // SAFETY: the request changes only Memcheck's own state.
            unsafe { sys::request(0, &request) };
        }
        (self.start, self.capacity) = (start.as_ptr().cast(), bytes / size_of::<T>());
        self.set_root(true);
        Some(())
    }

    /// Memcheck's leak search reads every mapping, but LeakSanitizer must be told.
    fn set_root(&self, is_root: bool) {
        if let Some((start, bytes)) = self.mapping().filter(|_| !HIDDEN && sys::under_asan()) {
            sys::asan::set_root(start.as_ptr() as usize, bytes, is_root);
        }
    }

    /// Appends an item. The caller must already have reserved room for it.
    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) {
        assert!(self.len < self.capacity);
        // SAFETY: the assertion shows that the slot is inside the mapping.
        unsafe { self.start.add(self.len).write(item) };
        self.len += 1;
    }

    /// Returns the item at `index`, first padding the table with defaults. The room must already be reserved.
    #[inline(always)]
    pub(crate) fn entry(&mut self, index: usize) -> &mut T
    where
        T: Default,
    {
        while self.len <= index {
            self.push(T::default());
        }
        &mut self[index]
    }

    pub(crate) fn extend(&mut self, items: &[T]) -> Option<()>
    where
        T: Copy,
    {
        self.reserve(items.len())?;
        // SAFETY: `reserve` made room, and `&mut self` shows that `items` lies elsewhere.
        unsafe { ptr::copy_nonoverlapping(items.as_ptr(), self.start.add(self.len), items.len()) };
        self.len += items.len();
        Some(())
    }

    pub(crate) fn resize(&mut self, len: usize, item: T) -> Option<()>
    where
        T: Copy,
    {
        self.truncate(len);
        self.reserve(len - self.len)?;
        (self.len..len).for_each(|_| self.push(item));
        Some(())
    }

    #[inline(always)]
    pub(crate) fn truncate(&mut self, len: usize) {
        if len < self.len {
            self.len = len;
        }
    }
}

impl<T, const HIDDEN: bool> Deref for Table<T, HIDDEN> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items were written by `push` or `extend`.
        unsafe { &*ptr::slice_from_raw_parts(self.start, self.len) }
    }
}

impl<T, const HIDDEN: bool> DerefMut for Table<T, HIDDEN> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T, const HIDDEN: bool> Drop for Table<T, HIDDEN> {
    fn drop(&mut self) {
        self.set_root(false);
        if let Some((start, bytes)) = self.mapping() {
            // SAFETY: the mapping is this table's own.
            unsafe { os::unmap(start, bytes) };
        }
    }
}

impl Table<u8> {
    /// Appends `count` zero bytes. Under Memcheck this is many times faster than pushing them one by one.
    pub(crate) fn extend_with_zeros(&mut self, count: usize) -> Option<()> {
        self.reserve(count)?;
        // SAFETY: `reserve` made room.
        unsafe { self.start.add(self.len).write_bytes(0, count) };
        self.len += count;
        Some(())
    }
}

impl core::fmt::Write for Table<u8> {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.extend(text.as_bytes()).ok_or(core::fmt::Error)
    }
}
