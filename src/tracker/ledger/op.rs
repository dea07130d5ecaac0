//! The operations that the ledger accepts. They are plain data, so a thread can finish another thread's.

use super::{Extent, LabelId, Mark};
use crate::Span;
use crate::names::{Fate, Name, Site};
use crate::support::store::{Id, NONE};

/// How to treat a live object that no pointer refers to any more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unreachable {
    /// The object is a leak, as in a pool whose objects must each be freed.
    #[default]
    Leak,
    /// The object is garbage and is not reported, as in a nursery or an arena.
    Garbage,
}

/// What an allocator, or the process around it, has done.
#[derive(Clone, Copy)]
pub(crate) enum Op {
    /// Changes nothing. A caller runs this to wait until any call in progress has finished.
    Nothing,
    /// Assigns the tracker an owner number if it has none, and does nothing else.
    AddOwner,
    RemoveOwner,
    /// Stops reporting this tracker's mistakes. One of its regions is untracked, so they could be false.
    ExcuseOwner,
    /// Lets other trackers' regions replace this tracker's, with no mistake reported.
    YieldToOthers,

    AddRegion(Memory, Unreachable),
    /// Resizes the region that starts at this memory's start address, to this memory's length.
    ResizeRegion(Memory),
    RemoveRegion {
        start: usize,
    },
    GiveRegion {
        start: usize,
        to: Id,
    },

    Alloc {
        body: Span,
        red_zone: u16,
        name: Name,
        site: Site,
        birth: Birth,
    },
    Rename {
        at: usize,
        name: Name,
    },
    Free {
        at: usize,
    },
    SweepRange(Span, Fate),
    ResetRegion {
        start: usize,
    },
    Reset,
    /// Resets all of the tracker's regions. The allocator may then free or reuse their memory without notice.
    Retire,
    /// Removes each region whose heap block has been freed.
    #[cfg_attr(not(feature = "tracked"), expect(dead_code, reason = "only `Tracked` needs it"))]
    RemoveFreedRegions,
    #[cfg_attr(not(feature = "tracked"), expect(dead_code, reason = "only `Tracked` needs it"))]
    RemoveRetiredRegions,
    ReportLeaks,

    /// [`Ledger::begin`](super::Ledger::begin) fills in the move's `places`, which `EndMove` needs.
    BeginMove(Move),
    EndMove(Places),
    Expose(Span, Mark),
    /// `Ledger::begin` fills in the access's `Handle`, which `EndAccess` needs.
    BeginAccess(Access),
    EndAccess(Access),

    /// `Mapping` and `Exit` apply to the regions of all trackers.
    Mapping(Extent, Mapping),
    Exit,
}

/// A region's address range, with what the back end found out about that memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    pub(crate) extent: Extent,
    pub(crate) was_undefined: bool,
    pub(crate) backing: Backing,
}

/// The kind of memory that a region lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// A block on Memcheck's heap, with this extent.
    HeapBlock(Extent),
    /// Taken to be a mapping or a static: no heap block was found that starts in this range or contains it.
    Other(Extent),
    /// Possibly a thread's stack, whose memory is reused without notice when a function returns.
    Stack,
}

/// What a new object's bytes hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Birth {
    Undefined,
    Zeroed,
    /// The bytes keep whatever the allocator wrote there before it called `adopt`.
    Adopted,
}

/// A move in progress.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Move {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) target: Target,
    pub(crate) places: Places,
}

/// The kind of destination that a move has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// Free memory. The object keeps its size.
    SameSize,
    /// Free memory. The object gets this new size.
    NewSize(usize),
    /// A live object. The moved object replaces it, and takes its size.
    Object,
}

/// A move's source and destination, including red zones. Both are empty if `EndMove` has nothing to do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Places {
    pub(crate) old: Extent,
    pub(crate) new: Extent,
    pub(crate) label: LabelId,
    /// Whether the destination was already an object, in which case its bytes keep their marks.
    pub(crate) was_object: bool,
}

impl Move {
    #[inline(always)]
    pub(crate) fn new(from: usize, to: usize, target: Target) -> Self {
        let places = Places {
            old: Extent::EMPTY,
            new: Extent::EMPTY,
            label: LabelId::FIRST,
            was_object: false,
        };
        Self { from, to, target, places }
    }
}

/// Dead bytes that are accessible between an `Op::BeginAccess` and its `Op::EndAccess`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Access {
    /// A window on some bytes of one region.
    Window { extent: Extent, region: Handle },
    /// All of one tracker's regions.
    All { owner: Handle },
}

/// A weak reference to a region or an owner, which may have been removed and had its id reused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handle {
    pub(crate) id: Id,
    /// Serial numbers are never reused, so a mismatch shows that the handle is stale.
    pub(crate) serial: u64,
}

impl Handle {
    pub(crate) const NONE: Self = Self { id: NONE, serial: 0 };
}

/// A change to a range of memory that the program made without calling a tracker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mapping {
    /// `mprotect` has made the bytes accessible.
    Protected,
    /// The program has mapped new pages at this address on purpose, so they still belong to the region.
    Replaced,
    /// The kernel has chosen these addresses for a new mapping, so they now belong to unrelated code.
    Reassigned,
    Unmapped,
    /// The program has made the bytes accessible on purpose, with a client request of its own.
    OpenedByHand,
    /// The program has made a pool chunk or a heap block there, with a client request of its own.
    ForeignChunk,
    /// The memory is shared. Another process may allocate in it, so it can't be tracked.
    Shared,
}
