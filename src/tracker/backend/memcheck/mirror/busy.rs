//! Decides when a region is busy enough to give up some descriptions for speed.
//!
//! Removing one chunk takes ten times as long as making it, while a whole pool goes almost free.
//! A region that is swept again and again can't remove whole pools if a few chunks hold them:
//!
//! - An object that moved away is still in the pool of those that were born beside it. So an
//!   object that leaves a busy region gets a new chunk, whose stack is of the move.
//! - Dead objects' bytes are handed out again one at a time. So when the allocator is working its
//!   way through a busy region, the pool of the next page's dead objects is destroyed as it comes
//!   to that page.

use core::ffi::CStr;

use crate::support::context::Locked;
use crate::support::store::Id;
use crate::support::table::Table;
use crate::sys::os;
use crate::tools::valgrind;

/// How many such chunks a region removes one by one, unless `GRINDMARK_BUSY_AFTER` says otherwise.
const DEFAULT_LIMIT: u64 = 20_000;

/// A collector may take turns among many spaces. Once one is busy, the others need this much less.
const DISCOUNT: u64 = 10;

#[derive(Clone, Copy, Default)]
struct Region {
    /// How many chunks it has removed one by one, or will, that the rules above would have saved.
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
