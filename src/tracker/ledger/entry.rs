//! What the ledger knows about one range of addresses.

use super::Extent;
use super::store::{Id, NONE};
use crate::names::LabelId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Live,
    /// A live object that holds regions. Their chunks can't lie inside its own, so that is parked
    /// in the yard, at the spot numbered `link`.
    Host,
    /// Where an object was, while its copy is being made. It has no chunk.
    Leaving,
    /// A dead object's tombstone.
    Dead,
    /// Objects of no size, `link` of them at one address. They have no chunks.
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
    /// Which of the named blocks is its own, counted from 1, or 0.
    pub(super) block: u16,
    pub(super) label: LabelId,
    /// The pool that holds its chunk, if it has one.
    pub(super) pool: Id,
    pub(super) link: Id,
    /// The next entry in its granule of the index.
    pub(super) next: Id,
}

impl Entry {
    #[inline(always)]
    pub(super) fn new(kind: Kind, extent: Extent) -> Self {
        let label = LabelId::FIRST;
        Self { extent, kind, red_zone: 0, block: 0, label, pool: NONE, link: NONE, next: NONE }
    }

    /// The object without its red zones.
    #[inline(always)]
    pub(super) fn body(&self) -> Extent {
        self.extent.shrunk(self.red_zone as usize)
    }
}
