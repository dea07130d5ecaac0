//! Storage for the values that C code refers to by address. It does not use `malloc`, because the program may
//! be implementing `malloc` itself.

use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use grindmark::{Span, ffi, memcheck};

use crate::arguments::reject;

const CAPACITY: usize = 1 << 20;
const FREE: u32 = 0;
const LIVE: u32 = 1;
/// The state of a slot while its value is being written or dropped.
const CHANGING: u32 = 2;

#[repr(C)]
struct Slot<T> {
    /// The first field, so that a handle is the address of both the value and the slot.
    value: MaybeUninit<T>,
    state: AtomicU32,
}

/// An array of slots in one memory mapping. A valid handle is the address of a `LIVE` slot.
pub struct Handles<T> {
    slots: AtomicPtr<Slot<T>>,
    /// How many slots are addressable. The rest are inaccessible, so that a leak search skips them.
    used: AtomicUsize,
    free: AtomicUsize,
    /// The index at which `reuse` resumes its search for a free slot.
    cursor: AtomicUsize,
}

impl<T> Handles<T> {
    pub const fn new() -> Self {
        let slots = AtomicPtr::new(ptr::null_mut());
        Self {
            slots,
            used: AtomicUsize::new(0),
            free: AtomicUsize::new(0),
            cursor: AtomicUsize::new(0),
        }
    }

    /// Stores `value` and returns its handle. If there is no room, logs a message and returns null.
    pub fn add(&self, value: T) -> *mut T {
        let Some(slot) = self.reuse().or_else(|| self.grow()) else {
            ffi::log("grindmark: not checked: the C library has no room for another handle.");
            return ptr::null_mut();
        };
        // SAFETY: the slot is mapped, and no other thread takes a slot that is `CHANGING`.
        unsafe {
            (*slot).value.write(value);
            (*slot).state.store(LIVE, Release);
        }
        slot.cast()
    }

    /// Claims a free slot, but only while more than half of the slots are free. This keeps the search short,
    /// and delays reuse, so that a deleted handle is still rejected for a while.
    fn reuse(&self) -> Option<*mut Slot<T>> {
        let used = self.used.load(Acquire);
        (self.free.load(Relaxed) > 64 + used / 2).then_some(())?;
        (0..used).find_map(|_| {
            let slot =
                self.slots.load(Relaxed).wrapping_add(self.cursor.fetch_add(1, Relaxed) % used);
            // SAFETY: the first `used` slots are mapped.
            unsafe { &(*slot).state }.compare_exchange(FREE, CHANGING, Acquire, Relaxed).ok()?;
            self.free.fetch_sub(1, Relaxed);
            Some(slot)
        })
    }

    fn grow(&self) -> Option<*mut Slot<T>> {
        let slots = self.map()?;
        loop {
            let number = Some(self.used.load(Acquire)).filter(|&it| it < CAPACITY)?;
            let slot = slots.wrapping_add(number);
            memcheck::make_defined(Span::new(slot, size_of::<Slot<T>>()));
            // SAFETY: the slot is in the mapping.
            let is_ours =
                unsafe { &(*slot).state }.compare_exchange(FREE, CHANGING, Acquire, Relaxed);
            let _ = self.used.compare_exchange(number, number + 1, AcqRel, Relaxed);
            if is_ours.is_ok() {
                return Some(slot);
            }
        }
    }

    fn map(&self) -> Option<*mut Slot<T>> {
        if self.slots.load(Acquire).is_null() {
            let (len, access) =
                (CAPACITY * size_of::<Slot<T>>(), libc::PROT_READ | libc::PROT_WRITE);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: a new mapping replaces nothing.
            let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, -1, 0) };
            (start != libc::MAP_FAILED).then_some(())?;
            memcheck::make_no_access(Span::new(start, len));
            // If another thread stored its mapping first, ours stays unused and costs only address space.
            let _ = self.slots.compare_exchange(ptr::null_mut(), start.cast(), AcqRel, Acquire);
        }
        Some(self.slots.load(Acquire))
    }

    /// Returns `handle` if it is valid. Otherwise has Memcheck report a bad argument, and returns `None`.
    #[inline(always)]
    pub fn check(&self, handle: *mut T) -> Option<*mut T> {
        let offset = (handle as usize).wrapping_sub(self.slots.load(Relaxed) as usize);
        let is_slot = offset < self.used.load(Acquire) * size_of::<Slot<T>>()
            && offset % size_of::<Slot<T>>() == 0;
        // SAFETY: `is_slot` shows that `handle` is the address of a mapped slot.
        if is_slot && unsafe { &(*handle.cast::<Slot<T>>()).state }.load(Acquire) == LIVE {
            return Some(handle);
        }
        reject(handle as usize)
    }

    /// Drops the value that `handle` refers to. As with `free`, a null handle is ignored.
    pub fn delete(&self, handle: *mut T) {
        let Some(value) = (!handle.is_null()).then(|| self.check(handle)).flatten() else { return };
        // SAFETY: `check` has found a slot there.
        let state = unsafe { &(*value.cast::<Slot<T>>()).state };
        if state.compare_exchange(LIVE, CHANGING, Acquire, Relaxed).is_ok() {
            // SAFETY: the slot was `LIVE`, and this thread has claimed it by making it `CHANGING`.
            unsafe { value.drop_in_place() };
            state.store(FREE, Release);
            self.free.fetch_add(1, Relaxed);
        }
    }
}
