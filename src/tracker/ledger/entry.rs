//! What the ledger knows about one range of addresses.

use super::{Extent, LabelId};
use crate::support::store::{Id, NONE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// `value` is 0, or a number that it keeps through its moves. So it is for a host.
    Live,
    /// A live object that holds nested regions.
    Host,
    /// Where an object was, while the allocator copies it. `value` is 1 if it is only a part of that.
    MoveSource,
    /// A dead object whose bytes have not been handed out again. `value` is its [`Fate`](crate::names::Fate).
    Dead,
    /// Objects of no size, `value` of them at one address.
    Empty {
        /// Whether the latest came after a live object that starts there too.
        is_newer: bool,
    },
    /// The region numbered `value`.
    Region,
    /// Bytes that the ledger must not close, for the reasons in `value`.
    Opening,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    /// For an object, its body and its red zones.
    pub(crate) extent: Extent,
    pub(crate) kind: Kind,
    /// Whether the object has been reported as a leak.
    pub(crate) is_reported: bool,
    /// Whether the program has made pool chunks of its own in the object.
    pub(crate) holds_foreign_chunks: bool,
    pub(crate) red_zone: u16,
    pub(crate) label: LabelId,
    /// What it means depends on `kind`.
    pub(crate) value: u32,
    /// The next entry in its granule of the index.
    pub(crate) next: Id,
}

impl Entry {
    #[inline(always)]
    pub(crate) fn new(kind: Kind, extent: Extent) -> Self {
        let label = LabelId::FIRST;
        Self {
            extent,
            kind,
            is_reported: false,
            holds_foreign_chunks: false,
            red_zone: 0,
            label,
            value: 0,
            next: NONE,
        }
    }

    /// The object without its red zones.
    #[inline(always)]
    pub(crate) fn body(&self) -> Extent {
        match self.kind {
            Kind::Empty { .. } => Extent::new(self.extent.lo, 0),
            _ => self.extent.shrunk(self.red_zone as usize),
        }
    }

    #[inline(always)]
    pub(crate) fn is_live(&self) -> bool {
        matches!(self.kind, Kind::Live | Kind::Host)
    }
}
