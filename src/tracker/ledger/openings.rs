//! Opening bytes that are in no live object, for the allocator's own use.

use super::entry::Kind;
use super::{Extent, Ledger, Mark, Mistake, Observer, Step};
use crate::support::store::{Id, NONE};

/// Bytes that are open for the length of a closure.
#[derive(Clone, Copy)]
pub(super) struct Window {
    extent: Extent,
    region: Id,
}

impl<O: Observer> Ledger<O> {
    /// Whether any bytes outside its objects may be open. They must not be closed by accident.
    pub(super) fn is_exposed(&self, region: Id) -> bool {
        self.regions[region].is_exposed
            || !self.windows.is_empty() && self.windows.iter().any(|it| it.region == region)
    }

    /// Opens `extent` until it is swept or allocated.
    pub(super) fn expose(&mut self, owner: Id, extent: Extent, mark: Mark) -> Step {
        if !self.progress.is_walking {
            let Some(region) = self.region_to_open(owner, extent) else { return Ok(()) };
            self.regions[region].is_exposed = true;
            (self.progress.is_walking, self.progress.region) = (true, region);
        }
        self.mark_between_objects(self.progress.region, extent, mark)
    }

    pub(super) fn open_window(&mut self, owner: Id, extent: Extent) -> Step {
        if !self.progress.is_walking {
            let Some(region) = self.region_to_open(owner, extent) else { return Ok(()) };
            self.windows.push(Window { extent, region });
            (self.progress.is_walking, self.progress.region) = (true, region);
        }
        self.mark_between_objects(self.progress.region, extent, Mark::Defined)
    }

    pub(super) fn close_window(&mut self, extent: Extent) -> Step {
        if !self.progress.is_walking {
            let Some(at) = self.windows.iter().position(|window| window.extent == extent) else {
                return Ok(());
            };
            (self.progress.is_walking, self.progress.region) = (true, self.windows[at].region);
            self.forget_window(at);
        }
        // Bytes that another window shows too are left for it to close.
        while self.progress.cursor < extent.hi {
            let rest = extent.from(self.progress.cursor);
            let shared = self.windows.iter().map(|window| window.extent.within(rest));
            let shared = shared.filter(|it| !it.is_empty()).min_by_key(|it| it.lo);
            let shared = shared.unwrap_or(Extent { lo: extent.hi, hi: extent.hi });
            let alone = Extent { hi: shared.lo, ..rest };
            self.mark_between_objects(self.progress.region, alone, Mark::NoAccess)?;
            self.progress.cursor = shared.hi;
        }
        Ok(())
    }

    pub(super) fn forget_windows(&mut self, region: Id) {
        while let Some(at) = self.windows.iter().position(|window| window.region == region) {
            self.forget_window(at);
        }
    }

    fn forget_window(&mut self, at: usize) {
        let last = self.windows.len() - 1;
        self.windows[at] = self.windows[last];
        self.windows.truncate(last);
    }

    fn region_to_open(&mut self, owner: Id, extent: Extent) -> Option<Id> {
        if extent.is_empty() {
            return None;
        }
        let region = self.region_around(Some(owner), extent).unwrap_or(NONE);
        if region == NONE {
            self.observer.mistake(Mistake::OutsideRegions, extent.lo);
            return None;
        }
        self.regions[region].touched = self.regions[region].touched.hull(extent);
        Some(region)
    }

    /// Marks the bytes of `extent`, from the cursor on, that are in no live object's body.
    fn mark_between_objects(&mut self, region: Id, extent: Extent, mark: Mark) -> Step {
        loop {
            self.room()?;
            let rest = extent.from(self.progress.cursor);
            let Some(id) = self.index.first_in(self.regions[region].live, rest) else {
                self.observer.mark(mark, rest);
                return Ok(());
            };
            let entry = self.index.entries[id];
            let body = if entry.kind == Kind::MoveSource { entry.extent } else { entry.body() };
            for part in (Extent { hi: entry.extent.hi, ..rest }).within(rest).outside(body) {
                self.observer.mark(mark, part);
            }
            self.progress.cursor = entry.extent.hi.min(extent.hi);
        }
    }
}
