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

/// Called before this copy of the library is unloaded.
pub(crate) fn leave() {
    if let Some(hook) = hook() {
        sys::reclaim_hook(hook);
    }
}

#[inline(always)]
fn hook() -> Option<MappingHook> {
    // SAFETY: only `install` stores a pointer, and it is a `MappingHook`.
    unsafe { core::mem::transmute::<*mut (), Option<MappingHook>>(HOOK.load(Relaxed)) }
}

#[inline(always)]
pub(crate) fn notify(event: MappingEvent, memory: Span) {
    if let Some(hook) = if sys::under_memcheck() { hook() } else { None } {
        hook(event as usize, memory.start, memory.len);
    }
}
