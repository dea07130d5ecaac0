//! Detects changes to a region's memory that the ledger was not told about.
//!
//! The region's heap block may have been freed, or a raw system call may have made its closed bytes accessible.
//! A region is inspected before it is reset or removed, at exit, and periodically as objects are placed in it.

use super::Region;
use crate::support::context::InStep;
use crate::support::store::{Id, NONE};
use crate::tracker::ledger::{
    Backing, Extent, Findings, Inspection, Ledger, Mistake, Observer, Pause, Step,
};

/// A region is inspected after 1, 2, 4, 8 and so on objects, until the interval reaches this many objects.
const LONGEST_INTERVAL: u64 = 4096;
/// System calls open whole pages, so it is enough to sample one byte per page.
const PAGE: usize = 4096;

impl<O: Observer> Ledger<O> {
    /// Returns the inspection that the operation requested when it returned [`Pause::Inspect`].
    pub(crate) fn inspection(&self, _: InStep<'_>) -> Option<Inspection> {
        self.inspection
    }

    pub(crate) fn conclude_inspection(&mut self, _: InStep<'_>, findings: Findings) {
        self.findings = self.inspection.take().map(|_| findings);
    }

    pub(crate) fn make_inspection_due(&mut self, region: Id) {
        self.regions[region].health.due_at = 0;
    }

    /// Inspects region `id` if that is due, including a sample byte near the address `near`. Call this before
    /// working on a region. Returns `false` if the region's memory was freed, and the region is now removed.
    #[inline(always)]
    pub(crate) fn inspect_if_due(&mut self, id: Id, near: usize) -> Result<bool, Pause> {
        let health = &self.regions[id].health;
        if health.placed < health.due_at && !health.is_freed && !health.is_open {
            self.progress.has_inspected = true;
            return Ok(true);
        }
        self.inspect_and_repair(id, near)
    }

    fn inspect_and_repair(&mut self, id: Id, near: usize) -> Result<bool, Pause> {
        if !self.progress.has_inspected {
            self.inspect(id, near)?;
            self.progress.has_inspected = true;
        }
        if self.regions[id].health.is_freed {
            self.remove_region(id)?;
            return Ok(false);
        }
        if self.regions[id].health.is_open {
            self.close_gaps(id, self.regions[id].extent)?;
            (self.regions[id].health.is_open, self.progress.gap_cursor) = (false, 0);
            self.room()?;
        }
        Ok(true)
    }

    /// Has the back end inspect the region, and records the findings in `Region::health`.
    pub(crate) fn inspect(&mut self, id: Id, near: usize) -> Step {
        if self.regions[id].health.is_freed {
            return Ok(());
        }
        let findings = self.findings_of(|ledger| ledger.beliefs_about(id, near))?;
        let Region { extent, health, .. } = &mut self.regions[id];
        health.due_at = health.placed + health.placed.clamp(1, LONGEST_INTERVAL);
        health.is_open = matches!(findings, Findings::Opened(_));
        health.is_freed = findings == Findings::BlockWasFreed;
        if health.is_freed {
            let start = extent.lo;
            self.mistake_in(id, Mistake::RegionWasFreed, start);
        }
        Ok(())
    }

    /// The first call returns `Pause::Inspect`. When the operation resumes, the next call returns the findings.
    fn findings_of(&mut self, expected: impl Fn(&Self) -> Inspection) -> Result<Findings, Pause> {
        self.findings.take().ok_or_else(|| {
            self.inspection = Some(expected(self));
            Pause::Inspect
        })
    }

    fn beliefs_about(&self, id: Id, near: usize) -> Inspection {
        let Region { extent, live, health, .. } = &self.regions[id];
        let mut expected = Inspection::default();
        if let Backing::HeapBlock(block) = health.backing {
            expected.heap_block = block;
        }
        if health.has_stray_bytes || self.regions[id].is_retired {
            return expected;
        }
        // Sample one closed byte at or just above `near`, and spread the others over the used pages.
        let used = health.used.grown(1).within(*extent);
        let stride = used.len().div_ceil(expected.closed_bytes.len() - 2).next_multiple_of(PAGE);
        let pages = (used.lo & !(PAGE - 1)..used.hi).step_by(stride.max(PAGE));
        let closed_in = |page| self.first_closed(id, Extent::new(page, PAGE).within(*extent));
        let bytes = [near].into_iter().chain(pages).filter_map(closed_in).map(|closed| closed.lo);
        // The red zones of an object that is being moved are only closed when the move ends.
        let bytes = bytes.filter(|&byte| self.moves == 0 || self.index.at(*live, byte).is_none());
        expected.closed_bytes.iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = byte);
        expected
    }

    pub(crate) fn exit(&mut self) -> Step {
        while self.progress.region < self.regions.highest() {
            self.room()?;
            self.inspect_at_exit(self.progress.region + 1)?;
            self.progress.region += 1;
        }
        // `Observer::exit` may close every dead object's bytes. Skip it if any region has an opening, because a
        // thread that is still running may need those bytes to stay accessible.
        let mut regions = (NONE + 1..=self.regions.highest()).map(|id| &self.regions[id]);
        if regions.any(|region| region.serial != 0 && !region.openings.is_empty()) {
            return Ok(());
        }
        self.observer.exit()
    }

    /// A program may release a region's memory and then exit without removing the region. That is only reported
    /// as a mistake if the program placed an object in the region after releasing the memory.
    fn inspect_at_exit(&mut self, id: Id) -> Step {
        let Region { serial, extent, health, .. } = self.regions[id];
        if serial == 0 || health.placed == 0 || health.backing == Backing::Stack {
            return Ok(());
        }
        let only_if_in_use = health.latest;
        let expected = |ledger: &Self| Inspection { only_if_in_use, ..ledger.beliefs_about(id, 0) };
        if self.findings_of(expected)? == Findings::BlockWasFreed {
            self.mistake_in(id, Mistake::RegionWasFreed, extent.lo);
        }
        Ok(())
    }
}
