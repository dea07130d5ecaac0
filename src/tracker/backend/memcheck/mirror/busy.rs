//! Decides when a region is busy enough to give up some descriptions for speed.
//!
//! Removing a single chunk takes ten times as long as making it, while destroying a whole pool is nearly free.
//! But a pool can't be destroyed while a few of its chunks are still needed. Busy regions avoid two such cases:
//!
//! - A moved object's chunk normally stays in the pool of the objects that were allocated beside it. An object
//!   that leaves a busy region gets a new chunk instead, whose stack trace is that of the move.
//! - Dead objects' chunks are normally removed one at a time, as their bytes are reused. In a busy region, the
//!   pool of a page's dead objects is destroyed as soon as the allocator reaches that page.

use core::ffi::CStr;

use crate::support::context::Locked;
use crate::support::store::Id;
use crate::support::table::Table;
use crate::sys::os;
use crate::tools::valgrind;

/// A region becomes busy after this many single-chunk removals, unless `GRINDMARK_BUSY_AFTER` is set.
const DEFAULT_LIMIT: u64 = 20_000;

/// Once a tracker has a busy region, each removal in its other regions counts this many times, so that they
/// become busy sooner. A collector may rotate among many regions.
const DISCOUNT: u64 = 10;

#[derive(Clone, Copy, Default)]
struct Region {
    /// The single-chunk removals, made or expected, that this region would have avoided if it were busy.
    removals: u64,
    tracker: u64,
}

pub(super) struct Busy {
    regions: Table<Region, true>,
    /// The serial number of the tracker whose region last became busy, or 0.
    busy_tracker: u64,
    /// `None` until the environment has been read.
    limit: Option<u64>,
}

impl Busy {
    pub(super) const fn new() -> Self {
        Self { regions: Table::new(), busy_tracker: 0, limit: None }
    }

    pub(super) fn supply(&mut self, _: Locked<'_>, highest_region: usize) -> Option<()> {
        self.limit.get_or_insert_with(|| {
            os::with_env(c"GRINDMARK_BUSY_AFTER", parse).unwrap_or(DEFAULT_LIMIT)
        });
        self.regions.reserve(highest_region + 1 - self.regions.len())
    }

    pub(super) fn add_region(&mut self, region: Id, tracker: u64) {
        *self.regions.entry(region as usize) = Region { removals: 0, tracker };
    }

    #[inline(always)]
    pub(super) fn count_removals(&mut self, region: Id, count: u16) {
        let Region { removals, tracker } = &mut self.regions[region as usize];
        *removals += count as u64 * if *tracker == self.busy_tracker { DISCOUNT } else { 1 };
        if self.limit.is_some_and(|limit| *removals >= limit) {
            self.busy_tracker = *tracker;
        }
    }

    pub(super) fn is_any_busy(&self) -> bool {
        self.busy_tracker != 0 || self.limit == Some(0)
    }

    #[inline(always)]
    pub(super) fn is_busy(&self, region: Id) -> bool {
        matches!(self.limit, Some(limit) if self.regions[region as usize].removals >= limit)
    }
}

fn parse(value: &CStr) -> u64 {
    match value.to_str().unwrap_or("").trim() {
        "never" => u64::MAX,
        number => number.parse().unwrap_or_else(|_| {
            valgrind::print("grindmark: GRINDMARK_BUSY_AFTER is neither a number nor \"never\", and is ignored.");
            DEFAULT_LIMIT
        }),
    }
}
