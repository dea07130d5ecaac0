//! The only module that knows whether the shim exists. `shim.rs` and `noop.rs` have the same signatures.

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
    /// Known apart because it prints a warning for each request of another tool.
    Dhat,
    OtherTool,
}

/// Code that makes the request it is given. Its symbol heads the stack that Memcheck records.
pub(crate) type RequestStub = unsafe extern "C" fn(*mut Request) -> usize;

/// What a stub is given. Matches `struct request` in the shim.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Request {
    pub(crate) words: Words,
    /// The stub stores 0 here as it makes the request, and no other thread can run in between.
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

/// Gets a [`MappingEvent`] as a number, and a range's start and length.
pub(crate) type MappingHook = extern "C" fn(usize, usize, usize) -> usize;

/// Asks Memcheck for a leak search. It is the start of whatever its function needs for that.
#[repr(C)]
pub(crate) struct SearchJob(pub(crate) unsafe extern "C" fn(*mut SearchJob));

/// What a [`MappingHook`] hears. The numbers match `enum event` in `mappings.c`. Copies of this
/// library pass these numbers to each other, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MappingEvent {
    /// A call that may change marks begins. Its range is not known yet.
    Begin = 0,
    End = 1,
    /// `mprotect` has made the range accessible.
    Protected = 2,
    /// The range has been mapped anew, at an address that the caller chose.
    Replaced = 3,
    /// The range has been mapped at an address that the kernel chose, so it was not mapped before.
    PlacedByKernel = 4,
    Unmapped = 5,
    /// The program is about to open the range with a request of its own.
    OpenedByHand = 6,
    /// A question from another copy of this library: the answer is 1 if a region overlaps the range.
    IsTracked = 7,
    /// Another question: the answer is 1 if the calling thread is changing this copy's tables.
    IsOwnCall = 8,
    /// The program is about to make a pool chunk or a heap block of its own in the range.
    ForeignChunk = 9,
    /// In place of a range there is the address of a [`SearchJob`]. The hook runs it, and answers 1.
    Search = 10,
    /// Memcheck is about to make its last leak search, and only this thread is left.
    Exiting = 11,
    /// The process is exiting, and the destructors of the file that holds this copy have run.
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

/// Whether requests of Memcheck's own will be answered. Outside Valgrind: one load, one branch.
#[inline(always)]
pub(crate) fn under_memcheck() -> bool {
    maybe_valgrind() && (is_known_to_be_memcheck() || matches!(host(), Host::Memcheck))
}

#[inline(always)]
pub(crate) fn under_valgrind() -> bool {
    maybe_valgrind() && !matches!(host(), Host::Cpu)
}
