//! What the ledger knows about one range of addresses.

use super::{Extent, LabelId};
use crate::support::store::{Id, NONE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A live object. `value` is 0, or the number from `Ledger::number_of`, which stays the same across moves.
    Live,
    /// A live object that holds nested regions. `value` is as for `Live`.
    Host,
    /// An object's old bytes during a move. `value` is 1 if this is only the part outside the new location.
    MoveSource,
    /// A dead object whose bytes have not been handed out again. `value` is its [`Fate`](crate::names::Fate).
    Dead,
    /// Zero-sized objects. `value` counts how many share this address.
    Empty {
        /// Whether the latest zero-sized object was allocated after the live object that starts at the same address.
        is_newer: bool,
    },
    /// A region. `value` is the region's id.
    Region,
    /// Bytes that the ledger must not close. `value` holds the bits of their `Reasons`.
    Opening,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    /// For an object, its body and its red zones.
    pub(crate) extent: Extent,
    pub(crate) kind: Kind,
    /// Whether the object has been reported as a leak.
    pub(crate) is_reported: bool,
    /// Whether the program has made Memcheck pool chunks inside this object, without going through a tracker.
    pub(crate) holds_foreign_chunks: bool,
    pub(crate) red_zone: u16,
    pub(crate) label: LabelId,
    /// The meaning depends on `kind`: see [`Kind`].
    pub(crate) value: u32,
    /// The next entry in the index's sorted list for this granule, or `NONE`.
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
