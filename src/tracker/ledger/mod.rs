//! The ledger records what is where: every tracker's regions, and the objects in them.
//!
//! It makes no request. An [`Op`] goes in, and an [`Observer`] is told of each change. So it can run
//! on the real CPU, and its tests need no Valgrind.
//!
//! An operation can make any number of changes, and can need memory that only a system call gets.
//! So it works in bounded steps, and asks for [`Ledger::room`] before each. When there is none it
//! returns a [`Pause`], and is later called again from the top. What it has done so far shows in
//! the ledger itself, or in [`Progress`].

mod entry;
mod extent;
mod index;
mod moves;
mod objects;
mod observer;
mod openings;
mod regions;
mod sweep;

use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

pub(super) use extent::Extent;
pub(super) use moves::Move;
pub(super) use objects::Birth;
pub(super) use observer::{Mark, Marks, Mistake, Object, Observer, Pause, Step};
pub(super) use regions::NewRegion;
pub use regions::Unreachable;

use crate::Span;
use crate::names::{Fate, Name, Site};
use crate::support::cpu::{RealCpu, SimulatedCpu};
use crate::support::store::{Id, NONE, Store};
use crate::support::table::Table;
use index::{Index, Map};
use objects::NewObject;
use openings::Window;
use regions::{Owner, Region};

/// A tracker's number in the ledger, or 0 until it has one.
pub(super) type OwnerCell = AtomicU32;

/// What an allocator has done.
pub(super) enum Op<'a> {
    AddRegion(NewRegion),
    RemoveRegion { start: usize },
    GiveRegion { start: usize, to: &'a OwnerCell },
    RemoveOwner,
    Alloc { body: Span, red_zone: u16, name: Name, site: Site, birth: Birth },
    Free { at: usize },
    SweepRange(Span, Fate),
    ResetRegion { start: usize },
    Reset,
    BeginMove(&'a mut Move),
    EndMove(&'a Move),
    Expose(Span, Mark),
    OpenWindow(Span),
    CloseWindow(Span),
}

/// How far the current operation has come.
#[derive(Clone, Copy)]
struct Progress {
    /// Whether its checks are done, and it is going through a range.
    is_walking: bool,
    region: Id,
    /// Where in the range it goes on.
    cursor: usize,
    /// A sweep has closed everything below this.
    closed_to: usize,
    /// What an object of no size is growing into.
    reborn: Option<NewObject>,
    /// Whether it has reported a mistake, which it does only once.
    has_reported: bool,
}

impl Progress {
    const START: Self = Self {
        is_walking: false,
        region: NONE,
        cursor: 0,
        closed_to: 0,
        reborn: None,
        has_reported: false,
    };
}

pub(super) struct Ledger<O> {
    index: Index,
    /// The regions that are not nested in any other.
    top: Map,
    regions: Store<Region>,
    /// The last region that was looked up, which is most often the next one too.
    recent_region: Cell<Id>,
    owners: Store<Owner>,
    windows: Table<Window, true>,
    progress: Progress,
    pub(super) observer: O,
}

impl<O: Observer> Ledger<O> {
    pub(super) const fn new(observer: O) -> Self {
        Self {
            index: Index::new(),
            top: Map::new(0),
            regions: Store::new(),
            recent_region: Cell::new(NONE),
            owners: Store::new(),
            windows: Table::new(),
            progress: Progress::START,
            observer,
        }
    }

    /// Works on `op` until it is done or must pause.
    pub(super) fn advance(&mut self, _: RealCpu<'_>, owner: &OwnerCell, op: &mut Op<'_>) -> Step {
        self.room()?;
        let owner = self.number(owner);
        self.dispatch(owner, op)?;
        // It also holds addresses, which would hide a leak.
        self.progress = Progress::START;
        Ok(())
    }

    fn dispatch(&mut self, owner: Id, op: &mut Op<'_>) -> Step {
        match *op {
            Op::Alloc { body, red_zone, name, site, birth } => {
                let label = self.observer.label(name, site)?;
                self.alloc(owner, NewObject { body, red_zone, label, birth })
            }
            Op::Free { at } => self.free(owner, at),
            Op::BeginMove(ref mut job) => self.begin_move(owner, job),
            Op::EndMove(job) => self.end_move(job),
            Op::SweepRange(range, fate) => self.sweep_range(owner, range.extent(), fate),
            Op::Reset => self.reset_all(owner),
            Op::ResetRegion { start } => self.with_region(owner, start, |ledger, region| {
                ledger.sweep(region, ledger.regions[region].extent, Fate::Reset)
            }),
            Op::AddRegion(region) => self.add_region(owner, region),
            Op::RemoveRegion { start } => self.with_region(owner, start, Self::remove_region),
            Op::GiveRegion { start, to } => self.with_region(owner, start, |ledger, region| {
                let new_owner = ledger.number(to);
                ledger.give_region(region, new_owner);
                Ok(())
            }),
            Op::RemoveOwner => self.remove_owner(owner),
            Op::Expose(bytes, mark) => self.expose(owner, bytes.extent(), mark),
            Op::OpenWindow(bytes) => self.open_window(owner, bytes.extent()),
            Op::CloseWindow(bytes) => self.close_window(bytes.extent()),
        }
    }

    fn with_region(
        &mut self,
        owner: Id,
        start: usize,
        act: impl FnOnce(&mut Self, Id) -> Step,
    ) -> Step {
        self.region_starting_at(owner, start).map_or(Ok(()), |region| act(self, region))
    }

    #[inline(always)]
    fn number(&mut self, owner: &OwnerCell) -> Id {
        let mut number = owner.load(Relaxed);
        if number == NONE {
            number = self.owners.add(Owner::NEW);
            owner.store(number, Relaxed);
        }
        number
    }

    /// Whether one more step fits in every table, and in the observer.
    fn room(&self) -> Step {
        let has_memory = self.index.has_room()
            && self.regions.has_room()
            && self.owners.has_room()
            && self.windows.spare() > 0;
        if has_memory { self.observer.room() } else { Err(Pause::Supply) }
    }

    /// Gets what an operation has paused for. `None` if memory has run out.
    pub(super) fn supply(&mut self, cpu: SimulatedCpu<'_>) -> Option<()> {
        let highest_id = self.index.supply(cpu)?;
        self.regions.supply(cpu)?;
        self.owners.supply(cpu)?;
        self.windows.reserve(1)?;
        self.observer.supply(cpu, highest_id)
    }
}
