//! The operations that the ledger takes. Each is plain data, so any thread can finish it.

use super::{Extent, Mark};
use crate::Span;
use crate::names::{Fate, LabelId, Name, Site};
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
    pub(super) from: usize,
    pub(super) to: usize,
    /// The new size, if it changes.
    pub(super) size: Option<usize>,
    pub(crate) places: Places,
}

/// Where a move is from and to, with the red zones. Both are empty if there is nothing to do at its end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Places {
    pub(super) old: Extent,
    pub(super) new: Extent,
    pub(super) label: LabelId,
}

impl Move {
    #[inline(always)]
    pub(crate) fn new(from: usize, to: usize, size: Option<usize>) -> Self {
        let places = Places { old: Extent::EMPTY, new: Extent::EMPTY, label: LabelId::FIRST };
        Self { from, to, size, places }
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
    pub(super) id: Id,
    /// No other region or owner ever has the same.
    pub(super) serial: u64,
}

impl Handle {
    pub(crate) const NONE: Self = Self { id: NONE, serial: 0 };
}

/// How a range's marks were changed behind the tracker's back.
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
}
