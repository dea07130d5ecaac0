//! What the ledger knows about one range of addresses.

use super::Extent;
use crate::names::LabelId;
use crate::support::store::{Id, NONE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Live,
    /// A live object that holds nested regions.
    Host,
    /// Where an object was, while the allocator copies it.
    MoveSource,
    /// A dead object whose bytes have not been handed out again.
    Dead,
    /// Objects of no size, `link` of them at one address.
    Empty,
    /// The region numbered `link`.
    Region,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    /// The object and its red zones.
    pub(super) extent: Extent,
    pub(super) kind: Kind,
    pub(super) red_zone: u16,
    pub(super) label: LabelId,
    pub(super) link: Id,
    /// The next entry in its granule of the index.
    pub(super) next: Id,
}

impl Entry {
    #[inline(always)]
    pub(super) fn new(kind: Kind, extent: Extent) -> Self {
        let label = LabelId::FIRST;
        Self { extent, kind, red_zone: 0, label, link: NONE, next: NONE }
    }

    /// The object without its red zones.
    #[inline(always)]
    pub(super) fn body(&self) -> Extent {
        self.extent.shrunk(self.red_zone as usize)
    }
}
