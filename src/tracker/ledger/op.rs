//! The operations that the ledger takes. Each is plain data, so any thread can finish it.

use super::{Extent, LabelId, Mark};
use crate::Span;
use crate::names::{Fate, Name, Site};
use crate::support::store::{Id, NONE};

/// What it means when no pointer to a live object is left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unreachable {
    /// It is a leak, as in a pool whose objects are each freed.
    #[default]
    Leak,
    /// It is only garbage, as in a nursery or an arena.
    Garbage,
}

/// What an allocator, or the process around it, has done.
#[derive(Clone, Copy)]
pub(crate) enum Op {
    /// Only waits for its turn.
    Nothing,
    /// Only gives the tracker its number.
    AddOwner,
    RemoveOwner,
    /// A region of this tracker is left untracked or was handed back for it, so its calls can no longer be judged.
    ExcuseOwner,

    AddRegion(Memory, Unreachable),
    /// The region that starts where this memory does now has its length.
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
    /// Resets every region. From now on the allocator may free or reuse their memory without a word.
    Retire,
    /// Removes each region whose heap block has been freed.
    #[cfg_attr(not(feature = "tracked"), expect(dead_code, reason = "only `Tracked` needs it"))]
    RemoveFreedRegions,
    ReportLeaks,

    /// [`Ledger::begin`](super::Ledger::begin) completes the move, for the `EndMove` that follows.
    BeginMove(Move),
    EndMove(Places),
    Expose(Span, Mark),
    /// `begin` fills in the handle here too.
    BeginAccess(Access),
    EndAccess(Access),

    /// These two are about every tracker's regions.
    Mapping(Extent, Mapping),
    Exit,
}

/// A region's memory, and what was found out about it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    pub(crate) extent: Extent,
    pub(crate) was_undefined: bool,
    pub(crate) backing: Backing,
}

/// What a range of memory is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// This block on Memcheck's heap.
    HeapBlock(Extent),
    /// No heap block that could be found starts in this range, or holds it.
    Other(Extent),
    /// Perhaps a thread's stack, which is reused without notice once its frame has returned.
    Stack,
}

/// What a new object's bytes hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Birth {
    Undefined,
    Zeroed,
    /// Whatever was written there before it was announced.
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

/// What a move finds at its new place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// Room for the object as it is.
    SameSize,
    /// Room for this many bytes.
    NewSize(usize),
    /// A live object, whose place and size it takes.
    Object,
}

/// Where a move is from and to, with the red zones. Both are empty if there is nothing to do at its end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Places {
    pub(crate) old: Extent,
    pub(crate) new: Extent,
    pub(crate) label: LabelId,
    /// Whether the new place was an object, and so keeps what has been written there.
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

/// An opening that lasts until it is ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Access {
    /// A window on some bytes of one region.
    Window { extent: Extent, region: Handle },
    /// All of one tracker's regions.
    All { owner: Handle },
}

/// Refers to a region or an owner that may be gone, and whose id may have been reused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handle {
    pub(crate) id: Id,
    /// No other region or owner ever has the same.
    pub(crate) serial: u64,
}

impl Handle {
    pub(crate) const NONE: Self = Self { id: NONE, serial: 0 };
}

/// What has happened to a range behind the tracker's back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mapping {
    /// Its bytes have become accessible.
    Protected,
    /// It has been mapped anew by the program, which still means it for the region.
    Replaced,
    /// It has been given to whoever asked for any free address.
    Reassigned,
    Unmapped,
    /// The program opens it on purpose.
    OpenedByHand,
    /// The program makes a pool chunk or a heap block of its own there.
    ForeignChunk,
    /// Another process may allocate there, so it can't be tracked.
    Shared,
}
