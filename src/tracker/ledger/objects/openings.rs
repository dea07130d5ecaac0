//! Openings: bytes that the ledger must not close, although they are in no live object.
//!
//! An opening may also cover a live object. It has no effect until the object dies or moves away, and then it
//! keeps those bytes accessible when they would otherwise be closed.
//!
//! A region's openings are kept as *runs*: ranges that do not overlap, each with its [`Reasons`].
//!
//! ```text
//! window A    [==============)
//! window B            [==============)
//! exposed                         [======)
//! runs        [   1   |  2   | 1  |1+e| e)
//! ```

use crate::support::store::Id;
use crate::tracker::ledger::entry::{Entry, Kind};
use crate::tracker::ledger::{Extent, Ledger, Observer, Step};

/// Why a run of bytes must not be closed. The low three bits are flags, and the higher bits count windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reasons(u32);

impl Reasons {
    pub(crate) const NONE: Self = Self(0);
    /// The bytes stay open until they are allocated or reset.
    const EXPOSED: u32 = 1;
    /// The bytes have been unmapped. Other code may now own the addresses, so their marks must not change.
    const UNMAPPED: u32 = 2;
    /// The bytes are reserved for objects that will be adopted, so a pointer into them is not dangling.
    const RESERVED: u32 = 4;
    const WINDOW: u32 = 8;

    pub(crate) fn is_unmapped(self) -> bool {
        self.0 & Self::UNMAPPED != 0
    }

    pub(crate) fn exposed(self, is_exposed: bool) -> Self {
        self.with_flag(Self::EXPOSED, is_exposed).reserved(is_exposed && self.is_reserved())
    }

    pub(crate) fn is_reserved(self) -> bool {
        self.0 & Self::RESERVED != 0
    }

    pub(crate) fn reserved(self, is_reserved: bool) -> Self {
        self.with_flag(Self::RESERVED, is_reserved)
    }

    pub(crate) fn unmapped(self, is_unmapped: bool) -> Self {
        self.with_flag(Self::UNMAPPED, is_unmapped)
    }

    pub(crate) fn with_another_window(self) -> Self {
        Self(self.0.checked_add(Self::WINDOW).unwrap_or(self.0))
    }

    pub(crate) fn with_a_window_less(self) -> Self {
        Self(self.0.checked_sub(Self::WINDOW).unwrap_or(self.0))
    }

    fn with_flag(self, flag: u32, is_set: bool) -> Self {
        Self(if is_set { self.0 | flag } else { self.0 & !flag })
    }
}

impl<O: Observer> Ledger<O> {
    /// Whether any byte of `extent` is in an opening.
    #[inline(always)]
    pub(crate) fn is_open(&self, region: Id, extent: Extent) -> bool {
        let openings = self.regions[region].openings;
        !openings.is_empty() && self.index.first_in(openings, extent).is_some()
    }

    /// Returns the largest range around `extent` that has no opening, or an empty range if `extent` has one.
    #[inline(always)]
    pub(crate) fn closed_around(&self, region: Id, extent: Extent) -> Extent {
        let openings = self.regions[region].openings;
        if openings.is_empty() {
            return Extent::ALL;
        }
        let (above, _) = self.first_run(region, Extent::ALL.from(extent.lo));
        if self.is_open(region, extent) {
            return Extent::EMPTY;
        }
        let below = self.index.last_starting_by(openings, extent.lo);
        Extent { lo: below.map_or(0, |id| self.index.entries[id].extent.hi), hi: above.hi }
    }

    /// The runs that overlap `extent` and have been unmapped.
    pub(crate) fn unmapped_in(&self, region: Id, extent: Extent) -> impl Iterator<Item = Extent> {
        let runs = self.index.all_in(self.regions[region].openings, extent);
        let runs = runs.map(|id| &self.index.entries[id]);
        runs.filter(|run| Reasons(run.value).is_unmapped()).map(|run| run.extent)
    }

    /// Returns the longest prefix of `extent` whose bytes all have the same `Reasons`, and those reasons.
    #[inline(always)]
    pub(crate) fn first_run(&self, region: Id, extent: Extent) -> (Extent, Reasons) {
        let Some(id) = self.index.first_in(self.regions[region].openings, extent) else {
            return (extent, Reasons::NONE);
        };
        let run = &self.index.entries[id];
        match run.extent.lo > extent.lo {
            true => (Extent { hi: run.extent.lo, ..extent }, Reasons::NONE),
            false => (run.extent.within(extent), Reasons(run.value)),
        }
    }

    /// Sets why the bytes of `run` are open, all or part of a range from [`Self::first_run`]. Check `room()` first.
    pub(crate) fn set_run(&mut self, region: Id, mut run: Extent, reasons: Reasons) {
        let (index, map) = (&mut self.index, &mut self.regions[region].openings);
        if let Some(id) = index.at(*map, run.lo) {
            let old = index.entries[id];
            index.delete(map, id);
            for extent in old.extent.outside(run).into_iter().filter(|it| !it.is_empty()) {
                index.add(map, Entry { extent, ..old });
            }
        }
        if reasons == Reasons::NONE {
            return;
        }
        for beside in [run.lo - 1, run.hi] {
            if let Some(id) =
                index.at(*map, beside).filter(|&id| index.entries[id].value == reasons.0)
            {
                run = run.hull(index.entries[id].extent);
                index.delete(map, id);
            }
        }
        index.add(map, Entry { value: reasons.0, ..Entry::new(Kind::Opening, run) });
    }

    /// Applies `change` to the reasons of each byte in `extent` exactly once, even if the operation pauses.
    pub(crate) fn change_runs(
        &mut self,
        region: Id,
        extent: Extent,
        change: impl Fn(Reasons) -> Reasons,
    ) -> Step {
        while self.progress.opening_cursor < extent.hi && !extent.is_empty() {
            self.room()?;
            let (run, reasons) = self.first_run(region, extent.from(self.progress.opening_cursor));
            self.set_run(region, run, change(reasons));
            self.progress.opening_cursor = run.hi;
        }
        self.room()
    }

    /// Clears the `EXPOSED` and `RESERVED` flags in `rest`, without changing any marks. Windows there stay
    /// open. If the ledger had `room()` for one more update before a successful call, it still has afterwards.
    #[inline(always)]
    pub(crate) fn end_exposure(&mut self, region: Id, mut rest: Extent) -> Step {
        while self.is_open(region, rest) {
            let (run, reasons) = self.first_run(region, rest);
            if reasons != reasons.exposed(false) {
                self.set_run(region, run, reasons.exposed(false));
                self.room()?;
            }
            rest.lo = run.hi;
        }
        Ok(())
    }
}
