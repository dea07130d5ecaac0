//! The implementation of `sys` that talks to Valgrind, through `shim.c`, `mappings.c` and `search.c`.

#[path = "linux.rs"]
pub(crate) mod os;

use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::{Builtin, Driver, Host, Job, MappingHook, Request, RequestStub, Words, codes};

unsafe extern "C" {
    fn grindmark_request(unanswered: usize, words: *const Words) -> usize;
    fn grindmark_print(code: usize, format: *const c_char, ...) -> usize;
    fn grindmark_watch_mappings(hook: MappingHook);
    fn grindmark_reclaim_hook(hook: MappingHook);
    fn grindmark_bind_memory_functions();
    fn grindmark_clear_registers(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize);

    /// Whether this copy's callback will receive [`MappingEvent::Exiting`](super::MappingEvent::Exiting).
    #[link_name = "grindmark_wraps_freeres"]
    pub(crate) safe fn wraps_freeres() -> bool;

    /// Makes Valgrind record writable pages as read-only, so that a leak search skips them. They stay writable,
    /// and must not hold the caller's frame. `is_alone` means that the process has no other thread.
    #[link_name = "grindmark_hide_pages"]
    pub(crate) fn hide_pages(start: usize, len: usize, is_executable: bool, is_alone: bool);

    /// Undoes [`hide_pages`].
    #[link_name = "grindmark_show_pages"]
    pub(crate) fn show_pages(start: usize, len: usize, is_executable: bool);
}

// These functions have no Rust wrappers, because a wrapper would add a frame to every stack trace.
unsafe extern "C" {
    /// Runs the job on the real CPU, and returns its result.
    #[link_name = "grindmark_run_job"]
    pub(crate) fn run_job(job: *mut Job) -> usize;

    /// Runs one tracker call, under Memcheck or AddressSanitizer. `driver` must plan only requests that are safe to make.
    #[cold]
    #[link_name = "grindmark_run"]
    pub(crate) fn run(driver: &Driver, owner: *const (), argument: *mut ());

    /// Like [`run`], for an allocation.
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

    /// Like [`run`], for an allocation through the C API.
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

    /// Like [`run`], for the beginning of a move.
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

/// Holds a `T` in builds that have the shim. The `Slot` in `noop.rs` is zero-sized, and holds nothing.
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

/// The cached [`Host`], or 0 until it is detected. It is not an `AtomicU8`, because on riscv64 Valgrind stores
/// the wrong value in a one-byte compare-and-swap.
static HOST: AtomicU32 = AtomicU32::new(0);

/// Returns `false` once the program is known to run under no checker. A native call costs only this check.
#[inline(always)]
pub(crate) fn maybe_checked() -> bool {
    HOST.load(Relaxed) != Host::Cpu as u32
}

/// A fast check that avoids calling [`host`], because function calls are slow under Memcheck.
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
        5 => Host::Asan,
        _ => {
            let host = detect();
            settle(&HOST, 0, host as u32);
            host
        }
    }
}

fn detect() -> Host {
    // SAFETY: neither of the two requests that `answers` is used for touches memory.
    let answers = |code: usize| unsafe { request(0, &[code, 0, 0, 0, 0, 0]) } != 0;
    let is_dhat = |preload: &CStr| preload.to_bytes().windows(14).any(|it| it == b"vgpreload_dhat");
    if super::asan::is_present() {
        Host::Asan
    } else if !answers(codes::RUNNING_ON_VALGRIND) {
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
/// Any memory or function that the arguments point at must be valid for what the request does with it.
#[inline(always)]
pub(crate) unsafe fn request(unanswered: usize, words: &Words) -> usize {
    // SAFETY: the shim reads six words, and the caller guarantees that what they point at is valid.
    unsafe { grindmark_request(unanswered, words) }
}

/// Writes `text` to Valgrind's log. `code` selects the request: with or without a stack trace.
#[inline(always)]
pub(crate) fn print(code: usize, text: &CStr) {
    // SAFETY: `%ps` takes one C string. It is Valgrind's form of `%s` that escapes the text in XML mode.
    unsafe { grindmark_print(code, c"%ps".as_ptr(), text.as_ptr()) };
}

/// From now on, the wrappers of libc's mapping calls tell `hook` what each call does.
pub(crate) fn watch_mappings(hook: MappingHook) {
    // SAFETY: the function only stores the pointer.
    unsafe { grindmark_watch_mappings(hook) }
}

/// Withdraws `hook` from the wrappers of another copy of this library, before this copy is unloaded.
pub(crate) fn reclaim_hook(hook: MappingHook) {
    // SAFETY: the function only compares the pointer.
    unsafe { grindmark_reclaim_hook(hook) }
}

/// Overwrites the caller-saved registers, because an address left in a register would hide a leak.
#[inline(always)]
pub(crate) fn clear_registers() {
    // SAFETY: the function does nothing with its arguments.
    unsafe { grindmark_clear_registers(0, 0, 0, 0, 0, 0) }
}

/// Stores `new` if `word` holds `old`, and returns whether it did.
pub(crate) fn replace_if(word: &AtomicUsize, old: usize, new: usize) -> bool {
    word.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
}

/// Like [`replace_if`], and orders this thread's later accesses after those that came before `old` was stored.
#[inline(always)]
pub(crate) fn acquire_if(word: &AtomicUsize, old: usize, new: usize) -> bool {
    word.compare_exchange(old, new, AcqRel, Relaxed).is_ok()
}

/// Increments `counter` and returns its old value. It is here as some targets of `noop.rs` lack `fetch_add`.
pub(crate) fn count(counter: &AtomicUsize) -> usize {
    counter.fetch_add(1, Relaxed)
}

/// Stores `value` if `cache` still holds `empty`. Helgrind and DRD would report a plain store as a race.
pub(crate) fn settle(cache: &AtomicU32, empty: u32, value: u32) {
    let _ = cache.compare_exchange(empty, value, Relaxed, Relaxed);
}
