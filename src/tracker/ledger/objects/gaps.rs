//! Opening and closing the *gaps*: the bytes of a region that are in no live object's body.

use super::openings::Reasons;
use crate::support::store::{Id, NONE};
use crate::tracker::ledger::entry::Kind;
use crate::tracker::ledger::{Access, Extent, Handle, Ledger, Mark, Observer, Step};

impl<O: Observer> Ledger<O> {
    /// Makes `extent` accessible, with `mark`, until its bytes are allocated or reset.
    pub(crate) fn expose(&mut self, extent: Extent, mark: Mark) -> Step {
        let Some(region) = self.region_to_open(extent) else { return Ok(()) };
        if mark == Mark::Undefined {
            // This is `Tracker::reserve`. Only the gaps are reserved, not the live objects in the range.
            return self.expose_gaps(region, extent, Some(mark));
        }
        self.change_runs(region, extent, |reasons| reasons.exposed(true))?;
        self.mark_gaps(region, extent, mark)
    }

    /// Exposes only the gaps in `extent`, and sets their mark to `mark` if that is `Some`.
    pub(crate) fn expose_gaps(&mut self, region: Id, extent: Extent, mark: Option<Mark>) -> Step {
        while let Some(gap) = self.first_gap(region, extent.from(self.progress.gap_cursor)) {
            self.room()?;
            let (run, reasons) = self.first_run(region, gap);
            let is_reserved = reasons.is_reserved() || mark == Some(Mark::Undefined);
            self.set_run(region, run, reasons.exposed(true).reserved(is_reserved));
            self.touch(region, run);
            if let Some(mark) = mark {
                self.observer.mark(mark, run);
            }
            self.progress.gap_cursor = run.hi;
        }
        Ok(())
    }

    /// Counts a new access, and fills in the `Handle` that `Op::EndAccess` will need.
    pub(crate) fn locate_access(&mut self, access: &mut Access) {
        self.accesses += 1;
        match access {
            Access::All { owner } => {
                *owner = Handle { id: self.owner, serial: self.owners[self.owner].serial };
            }
            Access::Window { extent, region } => {
                if let Some(id) = self.region_around(Some(self.owner), *extent) {
                    *region = Handle { id, serial: self.regions[id].serial };
                }
            }
        }
    }

    pub(crate) fn open_window(&mut self, extent: Extent) -> Step {
        let Some(region) = self.region_to_open(extent) else { return Ok(()) };
        self.change_runs(region, extent, Reasons::with_another_window)?;
        self.mark_gaps(region, extent, Mark::Defined)
    }

    pub(crate) fn close_window(&mut self, region: Handle, extent: Extent) -> Step {
        if region.id == NONE || self.regions[region.id].serial != region.serial {
            return Ok(());
        }
        let extent = extent.within(self.regions[region.id].extent);
        self.change_runs(region.id, extent, Reasons::with_a_window_less)?;
        self.close_at_end(region.id, extent);
        Ok(())
    }

    fn region_to_open(&mut self, extent: Extent) -> Option<Id> {
        if extent.is_empty() {
            return None;
        }
        let region = self.region_or_report(extent, extent.lo)?;
        self.touch(region, extent);
        Some(region)
    }

    fn mark_gaps(&mut self, region: Id, extent: Extent, mark: Mark) -> Step {
        while let Some(gap) = self.first_gap(region, extent.from(self.progress.gap_cursor)) {
            self.room()?;
            self.observer.mark(mark, gap);
            self.progress.gap_cursor = gap.hi;
        }
        Ok(())
    }

    /// Marks as inaccessible each byte of `extent` that is neither in a live object nor in an opening.
    pub(crate) fn close_gaps(&mut self, region: Id, mut extent: Extent) -> Step {
        if O::GRANULE > 1 && !extent.is_empty() {
            let (lo, hi) =
                (extent.lo - extent.lo % O::GRANULE, extent.hi.next_multiple_of(O::GRANULE));
            extent = Extent { lo, hi }.within(self.regions[region].extent);
        }
        while let Some(closed) = self.first_closed(region, extent.from(self.progress.gap_cursor)) {
            self.room()?;
            self.observer.mark(Mark::NoAccess, closed);
            self.progress.gap_cursor = closed.hi;
        }
        Ok(())
    }

    /// The lowest range in `rest` that is neither live nor open.
    pub(crate) fn first_closed(&self, region: Id, mut rest: Extent) -> Option<Extent> {
        loop {
            let (run, reasons) = self.first_run(region, self.first_gap(region, rest)?);
            if reasons == Reasons::NONE {
                return Some(run);
            }
            rest.lo = run.hi;
        }
    }

    /// Returns the lowest gap in `rest`, or its first part. The source of a move in progress is not a gap.
    fn first_gap(&self, region: Id, mut rest: Extent) -> Option<Extent> {
        while !rest.is_empty() {
            let Some(id) = self.index.first_in(self.regions[region].live, rest) else {
                return Some(rest);
            };
            let entry = &self.index.entries[id];
            let taken = if entry.kind == Kind::MoveSource { entry.extent } else { entry.body() };
            if rest.lo < taken.lo {
                return Some(rest.outside(taken)[0]);
            } else if rest.lo >= taken.hi {
                // The red zone after the object.
                return Some(rest.within(entry.extent));
            }
            rest.lo = taken.hi;
        }
        None
    }
}
