//! The back end that reaches Valgrind, through `shim.c`, `mappings.c` and `search.c`.

#[path = "linux.rs"]
pub(crate) mod os;

use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::{Builtin, Driver, Host, Job, MappingHook, Request, RequestStub, Words, codes};

unsafe extern "C" {
    fn grindmark_request(unanswered: usize, words: *const Words) -> usize;
    fn grindmark_print(code: usize, format: *const c_char, ...) -> usize;
    fn grindmark_watch_mappings(hook: MappingHook);
    fn grindmark_reclaim_hook(hook: MappingHook);
    fn grindmark_bind_memory_functions();
    fn grindmark_clear_registers(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize);

    /// Whether this copy's hook will hear of [`MappingEvent::Exiting`](super::MappingEvent::Exiting).
    #[link_name = "grindmark_wraps_freeres"]
    pub(crate) safe fn wraps_freeres() -> bool;

    /// Has Valgrind take writable pages for read-only ones, while they stay writable. They must not
    /// hold the caller's frame. `is_alone` says that the process has no other thread.
    #[link_name = "grindmark_hide_pages"]
    pub(crate) fn hide_pages(start: usize, len: usize, is_executable: bool, is_alone: bool);

    /// Undoes [`hide_pages`].
    #[link_name = "grindmark_show_pages"]
    pub(crate) fn show_pages(start: usize, len: usize, is_executable: bool);
}

// These are called with no wrapper, which would be one more line in each stack.
unsafe extern "C" {
    /// Runs the job on the real CPU, and returns its result.
    #[link_name = "grindmark_run_job"]
    pub(crate) fn run_job(job: *mut Job) -> usize;

    /// Carries a call through, if this is Memcheck. The driver's steps must plan only sound requests.
    #[cold]
    #[link_name = "grindmark_run"]
    pub(crate) fn run(driver: &Driver, owner: *const (), argument: *mut ());

    /// [`run`] for a birth.
    #[cold]
    #[link_name = "grindmark_run_alloc"]
    pub(crate) fn run_alloc(
        driver: &Driver,
        owner: *const (),
        at: usize,
        size: usize,
        name: usize,
        name_len: usize,
        site: *const (),
    );

    /// [`run`] for a birth in a C program.
    #[cold]
    #[link_name = "grindmark_run_c_alloc"]
    pub(crate) fn run_c_alloc(
        driver: &Driver,
        owner: *const (),
        at: *const u8,
        size: usize,
        name: *const c_char,
        site: *const c_char,
    );

    /// [`run`] for the beginning of a move.
    #[cold]
    #[link_name = "grindmark_run_move"]
    pub(crate) fn run_move(
        driver: &Driver,
        owner: *const (),
        from: *const u8,
        to: *const u8,
        size: usize,
        places: *mut (),
    );
}

/// Declares the shim's stubs, and defines [`stub`] to pick one.
macro_rules! stubs {
    ($($builtin:ident => $symbol:ident,)*) => {
        unsafe extern "C" {
            $(fn $symbol(request: *mut Request) -> usize;)*
        }

        pub(crate) fn stub(builtin: Builtin) -> RequestStub {
            match builtin {
                $(Builtin::$builtin => $symbol,)*
            }
        }
    };
}

stubs! {
    Object => grindmark_object,
    NoObject => grindmark_no_object,
    Unnamed => grindmark_names_need_GRINDMARK_DETAIL_full,
    BadArgument => grindmark_error_bad_argument,
    DanglingPointer => grindmark_error_dangling_pointer,
    NoLiveObject => grindmark_error_no_live_object_starts_here,
    ObjectOverlaps => grindmark_error_object_overlaps_a_live_object,
    OutsideRegions => grindmark_error_outside_every_region,
    RangeCutsObject => grindmark_error_range_cuts_through_an_object,
    RangeSpansRegions => grindmark_error_range_spans_two_regions,
    RegionOverlaps => grindmark_error_region_overlaps_another,
    NoRegion => grindmark_error_no_region_starts_here,
    RegionWasFreed => grindmark_error_region_was_freed_before_it_was_removed,
}

/// A value that only exists when the shim does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot<T>(T);

impl<T> Slot<T> {
    #[inline(always)]
    pub(crate) const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub(crate) const fn get(&self) -> Option<&T> {
        Some(&self.0)
    }

    #[inline(always)]
    pub(crate) const fn get_mut(&mut self) -> Option<&mut T> {
        Some(&mut self.0)
    }
}

/// A [`Host`], or 0 before anyone has asked. It is a word because on riscv64 Valgrind stores the
/// wrong value in a byte's compare-and-swap.
static HOST: AtomicU32 = AtomicU32::new(0);

/// False once the program is known to run outside Valgrind. This is all that a call costs there.
#[inline(always)]
pub(crate) fn maybe_valgrind() -> bool {
    HOST.load(Relaxed) != Host::Cpu as u32
}

/// Saves a call to [`host`], which Memcheck makes slow.
#[inline(always)]
pub(crate) fn is_known_to_be_memcheck() -> bool {
    HOST.load(Relaxed) == Host::Memcheck as u32
}

#[cold]
#[inline(never)]
pub(crate) fn host() -> Host {
    match HOST.load(Relaxed) {
        1 => Host::Cpu,
        2 => Host::Memcheck,
        3 => Host::Dhat,
        4 => Host::OtherTool,
        _ => {
            let host = detect();
            settle(&HOST, 0, host as u32);
            host
        }
    }
}

fn detect() -> Host {
    // SAFETY: neither request that this is given touches memory.
    let answers = |code: usize| unsafe { request(0, &[code, 0, 0, 0, 0, 0]) } != 0;
    let is_dhat = |preload: &CStr| preload.to_bytes().windows(14).any(|it| it == b"vgpreload_dhat");
    if !answers(codes::RUNNING_ON_VALGRIND) {
        Host::Cpu
    } else if os::with_env(c"LD_PRELOAD", is_dhat) == Some(true) {
        Host::Dhat
    } else if answers(codes::MAKE_MEM_DEFINED) {
        // SAFETY: the function has no precondition.
        unsafe { grindmark_bind_memory_functions() };
        Host::Memcheck
    } else {
        Host::OtherTool
    }
}

/// Makes a request, and returns `unanswered` if nothing answers it.
///
/// # Safety
///
/// What the request reads, writes or calls must be valid for that.
#[inline(always)]
pub(crate) unsafe fn request(unanswered: usize, words: &Words) -> usize {
    // SAFETY: the shim reads six words; the caller answers for what they point at.
    unsafe { grindmark_request(unanswered, words) }
}

/// Sends `text` with one of the two message requests.
#[inline(always)]
pub(crate) fn print(code: usize, text: &CStr) {
    // SAFETY: `%ps` takes one C string. It is Valgrind's `%s` that escapes in XML mode.
    unsafe { grindmark_print(code, c"%ps".as_ptr(), text.as_ptr()) };
}

/// From now on, the wrappers of libc's mapping calls tell `hook` what each call does.
pub(crate) fn watch_mappings(hook: MappingHook) {
    // SAFETY: the function only stores the pointer.
    unsafe { grindmark_watch_mappings(hook) }
}

/// Takes `hook` back from another copy's wrappers, before this copy is unloaded.
pub(crate) fn reclaim_hook(hook: MappingHook) {
    // SAFETY: the function only compares the pointer.
    unsafe { grindmark_reclaim_hook(hook) }
}

/// Overwrites the registers that a call may change. An address that is left in one would hide a leak.
#[inline(always)]
pub(crate) fn clear_registers() {
    // SAFETY: the function does nothing with its arguments.
    unsafe { grindmark_clear_registers(0, 0, 0, 0, 0, 0) }
}

/// Stores `new` if `word` holds `old`, and returns whether it did.
pub(crate) fn replace_if(word: &AtomicUsize, old: usize, new: usize) -> bool {
    word.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
}

/// Adds one to `counter`, and returns what it held. Some no-op targets have no such instruction.
pub(crate) fn count(counter: &AtomicUsize) -> usize {
    counter.fetch_add(1, Relaxed)
}

/// Fills a cache that still holds `empty`. Helgrind and DRD would take a plain store for a race.
pub(crate) fn settle(cache: &AtomicU32, empty: u32, value: u32) {
    let _ = cache.compare_exchange(empty, value, Relaxed, Relaxed);
}
