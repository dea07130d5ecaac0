//! Tells the tracker of changes to Memcheck's marks that it did not make itself.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use crate::Span;
use crate::sys::{self, MappingEvent, MappingHook};

/// A [`MappingHook`], or null while no tracker has had a region.
static HOOK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// From now on, `hook` hears of libc's mapping calls, and of whatever [`notify`] is given.
pub(crate) fn install(hook: MappingHook) {
    HOOK.store(hook as *mut (), Relaxed);
    sys::watch_mappings(hook);
}

#[inline(always)]
pub(crate) fn notify(event: MappingEvent, memory: Span) {
    if sys::under_memcheck() && !HOOK.load(Relaxed).is_null() {
        // SAFETY: only `install` stores a pointer, and it is a `MappingHook`.
        let hook = unsafe { core::mem::transmute::<*mut (), MappingHook>(HOOK.load(Relaxed)) };
        hook(event as usize, memory.start, memory.len);
    }
}
