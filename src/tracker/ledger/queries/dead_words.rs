//! A bitmap of the dead objects, which makes `verify` several times as fast on a large heap.
//!
//! Looking a pointer up in the index takes several reads far apart in memory. The bitmap takes one, and rules
//! out nearly every pointer. A page's bits are computed when the scan first meets a pointer into that page.

use crate::support::context::{InStep, Locked};
use crate::support::store::{Id, NONE};
use crate::support::table::Table;
use crate::tracker::ledger::{Extent, Ledger, Observer};

const PAGE: usize = 4096;
/// How many bytes a bit stands for.
const STEP: usize = 8;

#[derive(Clone, Copy, Default)]
struct Page {
    /// `NONE` while the slot is free.
    region: Id,
    number: usize,
    /// One bit for each 8 bytes of the page, set if a dead object has a byte there.
    bits: [u64; PAGE / STEP / 64],
}

/// Each page's bitmap of dead bytes. A page whose slot is taken has none, and uses the slower index.
pub(crate) struct DeadWords {
    pages: Table<Page>,
    /// A power of two, or 0.
    slots: usize,
}

impl DeadWords {
    /// The table rules out no pointer until `supply` has given it memory.
    pub(crate) const fn new() -> Self {
        Self { pages: Table::new(), slots: 0 }
    }

    /// Makes room for this many pages. If memory is short, the table stays empty.
    pub(crate) fn supply(&mut self, _: Locked<'_>, pages: usize) {
        if self.slots == 0 && self.pages.reserve(pages.next_power_of_two()).is_some() {
            self.slots = pages.next_power_of_two();
        }
    }
}

impl<O: Observer> Ledger<O> {
    /// An upper bound on the number of pages in which an object starts.
    pub(crate) fn pages_in_use(&self) -> usize {
        self.index.node_count()
    }

    /// False only if no dead object of `region` has a byte in the aligned 8 bytes around `pointer`.
    #[inline(always)]
    pub(crate) fn may_be_dead(
        &self,
        _: InStep<'_>,
        summary: &mut DeadWords,
        region: Id,
        pointer: usize,
    ) -> bool {
        let (number, step) = (pointer / PAGE, pointer % PAGE / STEP);
        let Some(mask) = summary.slots.checked_sub(1) else { return true };
        let page = summary.pages.entry(number & mask);
        if page.region == NONE {
            *page = self.summarise(region, number);
        }
        page.region != region
            || page.number != number
            || page.bits[step / 64] >> (step % 64) & 1 == 1
    }

    fn summarise(&self, region: Id, number: usize) -> Page {
        let (mut page, extent) =
            (Page { region, number, ..Page::default() }, Extent::new(number * PAGE, PAGE));
        for id in self.index.all_in(self.regions[region].dead, extent) {
            let Extent { lo, hi } = self.index.entries[id].extent.within(extent);
            for step in (lo - extent.lo) / STEP..(hi - extent.lo).div_ceil(STEP) {
                page.bits[step / 64] |= 1 << (step % 64);
            }
        }
        page
    }
}
