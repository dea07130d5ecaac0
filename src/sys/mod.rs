//! Hides whether the C shim was built. `shim.rs` and `noop.rs` provide the same functions for the two cases.

pub(crate) mod asan;
pub(crate) mod codes;

mod task;

#[cfg_attr(grindmark_shim, path = "shim.rs")]
#[cfg_attr(not(grindmark_shim), path = "noop.rs")]
mod platform;

pub(crate) use platform::*;
pub(crate) use task::*;

/// A request: its code, then five arguments.
pub(crate) type Words = [usize; 6];

/// What the program runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[cfg_attr(not(grindmark_shim), expect(dead_code, reason = "only the shim finds Valgrind"))]
pub(crate) enum Host {
    Cpu = 1,
    Memcheck,
    /// Separate from `OtherTool`, because DHAT warns about each request that is meant for another tool.
    Dhat,
    OtherTool,
    /// The real CPU, with AddressSanitizer linked into the program.
    Asan,
}

/// A function that makes the given request. Its symbol is the top frame of the recorded stack trace.
pub(crate) type RequestStub = unsafe extern "C" fn(*mut Request) -> usize;

/// The argument of a [`RequestStub`]. Matches `struct request` in `shim.c`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Request {
    pub(crate) words: Words,
    /// The stub clears this flag as it makes the request. No other thread can run between the two.
    pub(crate) is_pending: usize,
    /// Where [`Builtin::Object`] stores the answer, or null. Other stubs ignore it.
    pub(crate) answer: *mut usize,
}

impl Request {
    #[inline(always)]
    pub(crate) const fn new(words: Words) -> Self {
        Self { words, is_pending: 1, answer: core::ptr::null_mut() }
    }
}

/// The stubs that the shim has built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    Object,
    NoObject,
    Unnamed,
    BadArgument,
    DanglingPointer,
    NoLiveObject,
    ObjectOverlaps,
    OutsideRegions,
    RangeCutsObject,
    RangeSpansRegions,
    RegionOverlaps,
    NoRegion,
    RegionWasFreed,
}

/// The tracker's callback. It takes a [`MappingEvent`] as a number, and the start and length of a range.
pub(crate) type MappingHook = extern "C" fn(usize, usize, usize) -> usize;

/// A callback that runs a leak search. It is the first field of a larger struct that holds the callback's data.
#[repr(C)]
pub(crate) struct SearchJob(pub(crate) unsafe extern "C" fn(*mut SearchJob));

/// The events that a [`MappingHook`] receives. The numbers match `enum event` in `mappings.c`. Different copies
/// of this library pass these numbers to each other, so the numbers must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MappingEvent {
    /// A mapping call such as `mprotect` begins. Its range is not known yet.
    Begin = 0,
    End = 1,
    /// `mprotect` has made the range accessible.
    Protected = 2,
    /// The range has been mapped anew, at an address that the caller chose.
    Replaced = 3,
    /// The range has been mapped at an address that the kernel chose, so it was not mapped before.
    PlacedByKernel = 4,
    Unmapped = 5,
    /// The program is about to make the range accessible with a client request of its own.
    OpenedByHand = 6,
    /// A query from another copy of this library. The answer is 1 if a region of this copy overlaps the range.
    IsTracked = 7,
    /// A query from another copy. The callback returns 1 if the calling thread is changing this copy's tables.
    IsOwnCall = 8,
    /// The program is about to make a pool chunk or a heap block of its own in the range.
    ForeignChunk = 9,
    /// The range's start is the address of a [`SearchJob`]. The callback runs the job, and returns 1.
    Search = 10,
    /// Memcheck is about to make its last leak search, and only this thread is left.
    Exiting = 11,
    /// The process is exiting, and the executable or library that contains this copy has run its destructors.
    DestructorsRun = 12,
}

impl MappingEvent {
    pub(crate) fn from_number(number: usize) -> Option<Self> {
        use MappingEvent::*;
        let all = [
            Begin,
            End,
            Protected,
            Replaced,
            PlacedByKernel,
            Unmapped,
            OpenedByHand,
            IsTracked,
            IsOwnCall,
            ForeignChunk,
            Search,
            Exiting,
            DestructorsRun,
        ];
        all.get(number).copied()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Protection {
    Read,
    ReadWrite,
}

/// Returns whether the program runs under Memcheck. Outside Valgrind this costs one load and one branch.
#[inline(always)]
pub(crate) fn under_memcheck() -> bool {
    maybe_checked() && (is_known_to_be_memcheck() || matches!(host(), Host::Memcheck))
}

#[inline(always)]
pub(crate) fn under_valgrind() -> bool {
    maybe_checked() && !matches!(host(), Host::Cpu | Host::Asan)
}

#[inline(always)]
pub(crate) fn under_asan() -> bool {
    maybe_checked() && !is_known_to_be_memcheck() && matches!(host(), Host::Asan)
}

/// Whether the program runs under Memcheck or AddressSanitizer. Outside both this costs one load and one branch.
#[inline(always)]
pub(crate) fn under_memory_checker() -> bool {
    maybe_checked() && (is_known_to_be_memcheck() || matches!(host(), Host::Memcheck | Host::Asan))
}
