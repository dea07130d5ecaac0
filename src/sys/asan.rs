//! The functions of `asan.c`. All but [`is_present`] are only for use under AddressSanitizer.

use core::ffi::c_char;

/// The frame of the function that the allocator called, where a stack trace starts. Null stands for the caller's.
pub(crate) type Frame = *const ();

/// The kind of memory at an address.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
#[expect(dead_code, reason = "only `asan.c` makes these")]
pub(crate) enum Place {
    Other,
    Heap,
    Stack,
}

/// Declares each function of `asan.c`. Without the shim nothing calls them, so they have no bodies to link.
macro_rules! functions {
    ($($(#[$doc:meta])* $symbol:literal $safety:tt fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[cfg(grindmark_shim)]
        unsafe extern "C" {
            $($(#[$doc])* #[link_name = $symbol] pub(crate) $safety fn $name($($argument: $type),*) $(-> $result)?;)*
        }
        $(#[cfg(not(grindmark_shim))] functions!(@absent $safety $name($($type),*) $($result)?);)*
    };
    (@absent safe $name:ident($($type:ty),*) $($result:ty)?) => {
        #[allow(dead_code, reason = "only the shim's own module calls some of these")]
        pub(crate) fn $name($(_: $type),*) $(-> $result)? { unreachable!() }
    };
    (@absent unsafe $name:ident($($type:ty),*) $($result:ty)?) => {
        pub(crate) unsafe fn $name($(_: $type),*) $(-> $result)? { unreachable!() }
    };
}

functions! {
    "grindmark_asan_is_present" safe fn is_present() -> bool;

    /// Makes the bytes from `lo` to `hi` accessible, and perhaps up to 7 before them. They must be the program's
    /// memory, and no other thread may be changing the same granules.
    "grindmark_asan_open" unsafe fn open(lo: usize, hi: usize);

    /// Makes the bytes from `lo` to `hi` inaccessible, except those that have an accessible byte after them in
    /// their granule. The conditions of [`open`] apply.
    "grindmark_asan_close" unsafe fn close(lo: usize, hi: usize);

    /// `at` must be in the program's memory.
    "grindmark_asan_is_addressable" unsafe fn is_addressable(at: usize) -> bool;

    /// Overwrites each aligned word from `lo` to `hi` whose value is from `lowest` to `highest`. The bytes must
    /// be writable, and their values must not matter.
    "grindmark_asan_overwrite_pointers" unsafe fn overwrite_pointers(lo: usize, hi: usize, lowest: usize, highest: usize);

    /// Returns the size of the live heap block that starts at `start`, or 0.
    "grindmark_asan_block_size" safe fn block_size(start: usize) -> usize;

    /// For the heap, also stores the start of the nearest block. It takes a lock that ASan holds during a report.
    "grindmark_asan_locate" safe fn locate(at: usize, block: &mut usize) -> Place;

    /// Has the leak search take a range for roots, or stop doing so. It can only stop for a range that it was given.
    "grindmark_asan_set_root" safe fn set_root(start: usize, len: usize, is_root: bool);

    /// Stores at most `most` return addresses from `frame` outwards, and returns how many.
    "grindmark_asan_walk" unsafe fn walk(frame: Frame, addresses: *mut usize, most: usize) -> usize;

    /// Writes a C string in ASan's log, as one line.
    "grindmark_asan_say" unsafe fn say(line: *const c_char);

    /// Writes `count` return addresses in ASan's log, as a stack trace.
    "grindmark_asan_say_stack" unsafe fn say_stack(addresses: *const usize, count: usize);

    /// Has ASan report an error at `at`. That ends the process, unless the program is built to recover.
    "grindmark_asan_report" unsafe fn report(frame: Frame, at: usize);

    /// From now on, `describe` is called with the address of each of ASan's reports.
    "grindmark_asan_describe_with" safe fn describe_with(describe: extern "C" fn(usize));

    /// Whether the program has a signal handler that may interrupt a tracker's call. Looking takes some sixty system
    /// calls, so a thread looks at its first call, and then ever less often.
    "grindmark_asan_has_handlers" safe fn has_handlers() -> bool;
}
