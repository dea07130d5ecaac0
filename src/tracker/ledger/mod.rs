//! The ledger records what is where: every tracker's regions, and the objects and openings in them.
//!
//! The ledger makes no client requests. An [`Op`] goes in, and an [`Observer`] is told of each change. The
//! ledger can therefore run on the real CPU, and its tests need no Valgrind.
//!
//! An operation can make any number of changes, and may need memory that only a system call can provide. So it
//! works in small *updates* of bounded size, and checks [`Ledger::room`] before each. If there is no room, the
//! operation returns a [`Pause`], and is later called again from the top. It then skips the work that is
//! already recorded in the ledger itself or in the [`Cursor`].

mod entry;
mod extent;
mod index;
mod labels;
mod objects;
mod observer;
mod op;
mod owners;
mod queries;
mod regions;
#[cfg(all(test, grindmark_shim))]
mod tests;

use core::cell::Cell;

pub(crate) use extent::Extent;
pub(crate) use labels::{LabelId, Labels};
pub(crate) use observer::{Capacity, Findings, Inspection, Mark, Marks, Mistake, Object, Observer};
pub(crate) use op::Birth;
pub use op::Unreachable;
pub(crate) use op::{Access, Backing, Handle, Mapping, Memory, Move, Op, Places, Target};
#[cfg(feature = "global-alloc")]
pub(crate) use queries::blocks::BlockEvent;
pub(crate) use queries::dead_words::DeadWords;
pub(crate) use queries::pointers::{DanglingPointer, Found, Holder, Window};
pub(crate) use queries::search::Searched;

use crate::names::{Fate, LabelKey};
use crate::support::context::{InStep, Locked};
use crate::support::store::{Id, NONE, Store};
use index::{Index, Map};
use objects::NewObject;
use owners::Owner;
use regions::Region;
use regions::released::Released;

/// The progress of the current operation, which lets it resume after a [`Pause`].
#[derive(Clone, Copy)]
struct Cursor {
    /// Whether the operation's one-time setup is done, so that resuming does not repeat it.
    has_begun: bool,
    /// Whether `apply` has finished, so that only `to_close` is left to do.
    is_applied: bool,
    /// Whether a mistake has been reported. An operation reports at most one.
    has_reported: bool,
    /// Whether the current region has been inspected, or was found not to be due for inspection.
    has_inspected: bool,
    /// The region being worked on, and the last region visited in a walk through its nested regions.
    region: Id,
    nested: Id,
    // The addresses at which the walks through objects, openings and gaps resume.
    object_cursor: usize,
    opening_cursor: usize,
    gap_cursor: usize,
    /// Up to two (region, range) pairs. The last phase closes their bytes that are neither live nor open.
    to_close: [(Id, Extent); 2],
    /// When a zero-sized object is moved or resized, the new object that replaces it.
    reborn: Option<NewObject>,
}

impl Cursor {
    const START: Self = Self {
        has_begun: false,
        is_applied: false,
        has_reported: false,
        has_inspected: false,
        region: NONE,
        nested: NONE,
        object_cursor: 0,
        opening_cursor: 0,
        gap_cursor: 0,
        to_close: [(NONE, Extent::EMPTY); 2],
        reborn: None,
    };

    /// Resets the cursor for the next region of an operation that visits several. Keeps `has_reported`.
    fn go_to(&mut self, region: Id) {
        *self = Self { region, has_reported: self.has_reported, ..Self::START };
    }
}

/// Why an operation has stopped before its end. The operation resumes when it is called again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    /// The observer must first act on the events that it has buffered.
    Flush,
    /// The ledger or the observer needs [`Ledger::supply`].
    Supply,
    /// An [`Inspection`] is waiting for its [`Findings`].
    Inspect,
}

pub(crate) type Step = Result<(), Pause>;

pub(crate) struct Ledger<O> {
    index: Index,
    /// The regions that are not nested in any other.
    top: Map,
    regions: Store<Region>,
    /// Caches the latest results of `search_for_region`. A collector alternates among a few regions.
    recent_regions: Cell<[Id; 4]>,
    /// Caches the backings of the latest regions, newest first, because finding a backing is slow.
    recent_backings: [Backing; 4],
    owners: Store<Owner>,
    /// How many moves have begun and not ended.
    moves: usize,
    /// How many accesses have begun and not ended.
    accesses: usize,
    /// How many moves and accesses have ended.
    ended_pairs: u64,
    released: Released,
    /// The blocks that the `Global` adapter has allocated, or has freed but not yet released.
    blocks: Map,
    /// The last serial number that `next_serial` gave out, to a region, an owner or an object.
    serial: u64,
    /// The tracker whose operation is in progress.
    owner: Id,
    progress: Cursor,
    /// The inspection that a [`Pause::Inspect`] is waiting for. Its result is stored in `findings`.
    inspection: Option<Inspection>,
    findings: Option<Findings>,
    pub(crate) labels: Labels,
    pub(crate) observer: O,
}

impl<O: Observer> Ledger<O> {
    pub(crate) const fn new(observer: O) -> Self {
        Self {
            index: Index::new(),
            top: Map::new(0),
            regions: Store::new(),
            recent_regions: Cell::new([NONE; 4]),
            recent_backings: [Backing::Stack; 4],
            owners: Store::new(),
            moves: 0,
            accesses: 0,
            ended_pairs: 0,
            released: Released::new(),
            blocks: Map::new(0),
            serial: 0,
            owner: NONE,
            progress: Cursor::START,
            inspection: None,
            findings: None,
            labels: Labels::new(),
            observer,
        }
    }

    /// Starts an operation for the tracker numbered `owner`. Returns that number, or a new number if `owner`
    /// was `NONE`. Fills in the fields of `op` that the caller needs in order to end a move or an access, and
    /// does not notify the observer. If this returns a `Pause`, the operation has not started.
    #[inline(always)]
    pub(crate) fn begin(&mut self, _: InStep<'_>, owner: Id, op: &mut Op) -> Result<Id, Pause> {
        let has_owner = !matches!(
            op,
            Op::EndMove(_) | Op::EndAccess(_) | Op::Mapping(..) | Op::Exit | Op::Nothing
        );
        self.owner = if owner == NONE && has_owner { self.add_owner()? } else { owner };
        self.progress = Cursor::START;
        match op {
            Op::BeginMove(moving) => self.measure_move(moving),
            Op::BeginAccess(access) => self.locate_access(access),
            Op::EndAccess(_) => {
                self.accesses = self.accesses.saturating_sub(1);
                self.ended_pairs += 1;
            }
            _ => {}
        }
        Ok(self.owner)
    }

    /// Works on the operation that has begun, until it is done or must pause.
    pub(crate) fn advance(&mut self, _: InStep<'_>, op: &Op) -> Step {
        self.room()?;
        if !self.progress.is_applied {
            self.apply(op)?;
            (self.progress.is_applied, self.progress.gap_cursor) = (true, 0);
        }
        while self.progress.to_close[0].0 != NONE {
            let [(region, extent), next] = self.progress.to_close;
            self.close_gaps(region, extent)?;
            self.progress.to_close = [next, (NONE, Extent::EMPTY)];
            self.progress.gap_cursor = 0;
        }
        Ok(())
    }

    #[inline(always)]
    fn apply(&mut self, op: &Op) -> Step {
        match *op {
            Op::Alloc { body, red_zone, name, site, birth } => {
                let label = self.labels.find(LabelKey::new(name, site))?;
                self.alloc(NewObject { body, red_zone, label, birth })
            }
            Op::Rename { at, name } => self.rename(at, name),
            Op::Free { at } => self.free(at),
            Op::BeginMove(ref moving) => self.begin_move(moving),
            Op::EndMove(places) => self.end_move(places),
            Op::SweepRange(range, fate) => self.sweep_range(range.extent(), fate),
            Op::ResetRegion { start } => self.with_region(start, |ledger, region| {
                ledger.sweep(region, ledger.regions[region].extent, Fate::Reset)
            }),
            Op::Reset => self.each_own_region(|ledger, region| {
                ledger.sweep(region, ledger.regions[region].extent, Fate::Reset)
            }),
            Op::Retire => self.each_own_region(Self::retire),
            Op::RemoveFreedRegions => self.each_own_region(|ledger, region| {
                ledger.make_inspection_due(region);
                ledger.inspect_if_due(region, 0).map(drop)
            }),
            Op::RemoveRetiredRegions => self.each_own_region(|ledger, region| {
                if ledger.regions[region].is_retired {
                    ledger.remove_region(region)
                } else {
                    Ok(())
                }
            }),
            Op::ReportLeaks => self.each_own_region(Self::report_leaks),

            Op::AddRegion(memory, unreachable) => self.add_region(memory, unreachable),
            Op::ResizeRegion(memory) => self.resize_region(memory),
            Op::RemoveRegion { start } => self.with_region(start, Self::remove_region),
            Op::GiveRegion { start, to } => {
                self.with_region(start, |ledger, region| ledger.give_region(region, to))
            }
            Op::AddOwner | Op::Nothing => Ok(()),
            Op::RemoveOwner => self.remove_owner(),
            Op::YieldToOthers => {
                self.owners[self.owner].yields = true;
                Ok(())
            }
            Op::ExcuseOwner => {
                self.owners[self.owner].is_excused = true;
                Ok(())
            }

            Op::Expose(bytes, mark) => self.expose(bytes.extent(), mark),
            Op::BeginAccess(Access::Window { extent, .. }) => self.open_window(extent),
            Op::EndAccess(Access::Window { extent, region }) => self.close_window(region, extent),
            Op::BeginAccess(Access::All { owner }) => self.count_access_to_all(owner, 1),
            Op::EndAccess(Access::All { owner }) => self.count_access_to_all(owner, -1),

            Op::Mapping(extent, mapping) => self.follow_mapping(extent, mapping),
            Op::Exit => self.exit(),
        }
    }

    /// Schedules the bytes of `extent` that are neither live nor open to be closed when the operation ends.
    #[inline(always)]
    fn close_at_end(&mut self, region: Id, extent: Extent) {
        let slot = (self.progress.to_close[0].0 != NONE) as usize;
        self.progress.to_close[slot] = (region, extent);
    }

    fn mistake(&mut self, mistake: Mistake, at: usize) {
        let is_excused = self.owner != NONE && self.owners[self.owner].is_excused;
        if !core::mem::replace(&mut self.progress.has_reported, true) && !is_excused {
            self.observer.mistake(mistake, at);
        }
    }

    /// Reports a mistake in how the region's memory was used, unless the region is retired.
    fn mistake_in(&mut self, region: Id, mistake: Mistake, at: usize) {
        if !self.regions[region].is_retired {
            self.mistake(mistake, at);
        }
    }

    /// Returns the number of moves and accesses in progress, and the number that have ended.
    pub(crate) fn pairs(&self, _: InStep<'_>) -> (usize, u64) {
        (self.moves + self.accesses, self.ended_pairs)
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Returns `Ok` if every table and the observer have room for one more update, or else the `Pause` to take.
    #[inline(always)]
    fn room(&self) -> Step {
        if self.index.has_room() && self.regions.has_room() {
            self.observer.room()
        } else {
            Err(Pause::Supply)
        }
    }

    /// Grows the tables and adds the label that an operation has paused for. Both need system calls, which
    /// a step may not make. Returns `None` if memory has run out.
    pub(crate) fn supply(&mut self, proof: Locked<'_>) -> Option<()> {
        let capacity =
            Capacity { entries: self.index.supply(proof)?, regions: self.regions.supply(proof)? };
        self.owners.supply(proof)?;
        self.observer.supply(proof, capacity)?;
        self.labels.supply(proof, |label, key| self.observer.add_label(proof, label, key))
    }
}
