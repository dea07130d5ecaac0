//! The ledger: every tracker's regions and objects, and the requests that keep Memcheck in step.
//!
//! It only decides. An [`Op`] goes in, a plan of requests comes out, and the driver makes them.
//! So it can run on the real CPU, under the limits in [`Job`](crate::sys::Job).
//!
//! An operation can need any number of requests, and memory that only the driver can get. So it
//! works in bounded steps, and asks for [`Ledger::room`] before each. When there is none it
//! returns a [`Pause`], and is called again from the top: what it has done shows in the ledger
//! itself, or in [`Progress`].
//!
//! Memcheck aborts if two chunks overlap at a leak search, which another thread can start between
//! any two requests. So a plan always removes a chunk before it adds the one that replaces it.

mod blocks;
mod chunks;
mod entry;
mod exposure;
mod extent;
mod index;
mod moves;
mod objects;
mod plan;
mod pools;
mod regions;
mod store;
mod sweep;

use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

pub(super) use extent::Extent;
pub(super) use moves::Move;
pub(super) use objects::Birth;
pub(super) use plan::Mark;
pub(super) use regions::NewRegion;

use super::census::Row;
use crate::Span;
use crate::names::{Fate, Labels, Name, Site};
use crate::support::table::Table;
use crate::sys::Planned;
use blocks::Blocks;
use exposure::Window;
use index::{Index, Map};
use objects::NewObject;
use plan::Plan;
use pools::Pools;
use regions::{Owner, Region};
use store::{Id, NONE, Store};

/// A tracker's number in the ledger, or 0 until it has one.
pub(super) type OwnerCell = AtomicU32;

/// What an allocator has done.
pub(super) enum Op<'a> {
    AddRegion(NewRegion),
    RemoveRegion {
        start: usize,
    },
    GiveRegion {
        start: usize,
        to: &'a OwnerCell,
    },
    Retire,
    Alloc {
        body: Span,
        red_zone: u16,
        name: Name,
        site: Site,
        birth: Birth,
    },
    Free {
        at: usize,
    },
    SweepRange(Span, Fate),
    ResetRegion {
        start: usize,
    },
    Reset,
    Depart(&'a mut Move),
    Vacate(&'a Move),
    Expose(Span, Mark),
    OpenWindow(Span),
    CloseWindow(Span),
    /// Fills a row for each label.
    Census(&'a mut Table<Row>),
    Exit,
}

/// Why an operation has stopped short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pause {
    /// It goes on once the plan has been carried out.
    Again,
    /// It needs [`Ledger::grow`].
    Memory,
    /// It needs [`Ledger::add_label`], or as a census, room for every label.
    Label,
}

type Step = Result<(), Pause>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Start,
    /// Going through a range, from `cursor`.
    Walk,
}

/// How far the current operation has come.
#[derive(Clone, Copy)]
struct Progress {
    stage: Stage,
    region: Id,
    cursor: usize,
    /// A sweep has closed everything below this.
    closed_to: usize,
    /// What an object of no size is growing into.
    reborn: Option<NewObject>,
    reported: bool,
    any_live: bool,
}

impl Progress {
    const START: Self = Self {
        stage: Stage::Start,
        region: NONE,
        cursor: 0,
        closed_to: 0,
        reborn: None,
        reported: false,
        any_live: false,
    };
}

pub(super) struct Ledger {
    index: Index,
    /// By entry: an address for the leak search to find, or 0. It sees no other that is kept here.
    roots: Table<usize>,
    /// The regions that are no one's guests.
    top: Map,
    regions: Store<Region>,
    /// The last region that was looked up, which is most often the next one too.
    recent_region: Cell<Id>,
    owners: Store<Owner>,
    /// Gives out the numbers of parking spots.
    parking: Store<u8>,
    windows: Table<Window, true>,
    pools: Pools,
    blocks: Blocks,
    labels: Labels,
    plan: Plan,
    progress: Progress,
    has_begun: bool,
}

impl Ledger {
    pub(super) const fn new() -> Self {
        Self {
            index: Index::new(),
            roots: Table::new(),
            top: Map::new(0),
            regions: Store::new(),
            recent_region: Cell::new(NONE),
            owners: Store::new(),
            parking: Store::new(),
            windows: Table::new(),
            pools: Pools::new(),
            blocks: Blocks::new(),
            labels: Labels::new(),
            plan: Plan::new(),
            progress: Progress::START,
            has_begun: false,
        }
    }

    /// Works on `op` until it is done or must pause. Either way, the plan is then to be made.
    pub(super) fn advance(&mut self, owner: &OwnerCell, op: &mut Op<'_>) -> Step {
        self.plan.clear();
        self.room()?;
        if !self.has_begun {
            self.plan.begin();
            self.has_begun = true;
        }
        let owner = self.number(owner);
        self.dispatch(owner, op)?;
        // It also holds addresses, which would hide a leak.
        self.progress = Progress::START;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn plan(&mut self) -> &mut [Planned] {
        self.plan.requests()
    }

    fn dispatch(&mut self, owner: Id, op: &mut Op<'_>) -> Step {
        match *op {
            Op::Alloc { body, red_zone, name, site, birth } => {
                let Some(label) = self.labels.find(name, site) else { return Err(Pause::Label) };
                self.alloc(owner, NewObject { body, red_zone, label, birth })
            }
            Op::Free { at } => self.free(owner, at),
            Op::Depart(ref mut job) => self.depart(owner, job),
            Op::Vacate(job) => self.vacate(job),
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
            Op::Retire => self.retire(owner),
            Op::Expose(bytes, mark) => self.expose(owner, bytes.extent(), mark),
            Op::OpenWindow(bytes) => self.open_window(owner, bytes.extent()),
            Op::CloseWindow(bytes) => self.close_window(bytes.extent()),
            Op::Census(ref mut rows) => self.census(owner, rows),
            Op::Exit => self.tidy_for_exit(),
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

    /// Whether one more step fits in the plan and in every table.
    fn room(&self) -> Step {
        let has_memory = self.index.has_room()
            && self.pools.has_room()
            && self.regions.has_room()
            && self.owners.has_room()
            && self.parking.has_room()
            && self.windows.spare() > 0;
        match (has_memory, self.plan.has_room()) {
            (false, _) => Err(Pause::Memory),
            (_, false) => Err(Pause::Again),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn set_root(&mut self, entry: Id, address: usize) {
        while self.roots.len() <= entry as usize {
            self.roots.push(0);
        }
        self.roots[entry as usize] = address;
    }

    /// Gets more memory. Returns whether this was the first time, or `None` if there is no more.
    pub(super) fn grow(&mut self) -> Option<bool> {
        let is_first = self.plan.prepare()?;
        if is_first {
            self.blocks.prepare()?;
        }
        let entries = self.index.grow()?;
        self.roots.reserve(entries + 1 - self.roots.len())?;
        self.pools.grow()?;
        self.regions.grow()?;
        self.owners.grow()?;
        self.parking.grow()?;
        self.windows.reserve(1)?;
        Some(is_first)
    }

    pub(super) fn label_count(&self) -> usize {
        self.labels.names().len()
    }

    /// `None` if there is no memory for it.
    pub(super) fn add_label(&mut self, name: Name, site: Site) -> Option<()> {
        self.labels.add(name, site)?;
        self.plan.quiet = self.labels.quiet_voice();
        Some(())
    }
}
