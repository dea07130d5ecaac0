//! Tells the tracker when the program uses this crate's requests to change marks or to search for leaks.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use crate::Span;
use crate::sys::{self, MappingEvent, MappingHook, SearchJob};

/// The installed [`MappingHook`], or null until some tracker has added a region.
static HOOK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// From now on, `hook` is called for libc's mapping calls, and for each event passed to [`notify`].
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

/// Runs `search` once, after every tracker has prepared for a leak search.
pub(crate) fn around_search(search: &mut dyn FnMut()) {
    match hook() {
        Some(hook) => search_through(hook, search),
        None => search(),
    }
}

/// Passes `search` to `hook` as a [`SearchJob`]. If `hook` does not run the job, calls `search` directly.
pub(crate) fn search_through(hook: MappingHook, search: &mut dyn FnMut()) {
    #[repr(C)]
    struct Closure<'a>(SearchJob, &'a mut dyn FnMut());
    unsafe extern "C" fn run(job: *mut SearchJob) {
        // SAFETY: `job` points at the first field of `closure` below.
        unsafe { (*job.cast::<Closure<'_>>()).1() }
    }
    let mut closure = Closure(SearchJob(run), search);
    if hook(MappingEvent::Search as usize, (&raw mut closure) as usize, 0) == 0 {
        closure.1();
    }
}
