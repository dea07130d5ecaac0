//! Spreads chunks over many small Memcheck pools.
//!
//! Moving or removing one chunk makes Memcheck sort its pool, so pools are small. Destroying a pool
//! removes all of its chunks for the price of one, so chunks that will go together share a pool.

use super::parking::Parking;
use super::plan::Plan;
use crate::support::context::Locked;
use crate::support::store::{Id, NONE, Store};
use crate::support::table::Table;
use crate::tracker::ledger::{Extent, Object};

/// A small pool is sorted sooner. But an empty one takes 6 KB of Valgrind's memory, so pools are small
/// only until there have been many.
const SMALL_CAPACITY: u16 = 32;
const CAPACITY: u16 = 64;
const MANY_POOLS: Id = 8192;
const PAGE_CAPACITY: u16 = 192;
/// The length of the address ranges by which dead objects are put in pools. They are called pages
/// here, whatever size the system's pages are.
const PAGE: usize = 8192;
const BUCKETS: usize = 1 << 17;

/// What the chunks of a pool have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Class {
    pub(super) is_live: bool,
    /// Whether new chunks are defined. Those of dead objects are, as their open bytes must stay so.
    pub(super) defines: bool,
    pub(super) red_zone: u16,
    /// A busy region has pools of its own. `NONE` for those that the others share.
    pub(super) region: Id,
}

#[derive(Clone, Copy)]
enum Place {
    /// It belongs to the class with this number. If it has room, it is on that class's stack.
    InClass { class: Id, is_stacked: bool, below: Id },
    /// It holds objects that died in a collection, and that start in one page.
    InPage(PagePool),
}

#[derive(Clone, Copy)]
struct PagePool {
    page: usize,
    region: Id,
    red_zone: u16,
    /// The sweep that has put objects in it, or 0 while it has only those that moved away. Another
    /// sweep may be of memory that is not reused at the same time.
    sweep: u64,
    /// Holds all of its objects and their red zones.
    extent: Extent,
    /// Whether the bytes of a neighbouring pool's objects have all been handed out again.
    is_next_for_reuse: bool,
    /// The next pool in its bucket of `Pools::pages`.
    next: Id,
}

#[derive(Clone, Copy)]
struct Pool {
    place: Place,
    /// How many objects name it as their pool.
    members: u16,
    /// How many of those the current operation is about to remove.
    condemned: u16,
    /// The list of spots where the chunks of former members are parked, and its length.
    parked: (Id, u16),
    /// Whether a member has moved since Memcheck was given the pool.
    has_moved_member: bool,
    /// Whether Memcheck has it. If not, its members have no chunks.
    exists: bool,
}

pub(super) struct Pools {
    pools: Store<Pool>,
    /// Each with the top of its stack of pools that had room when they were pushed.
    classes: Store<(Class, Id)>,
    /// A hash table by page number, of lists of page pools.
    pages: Table<Id, true>,
    pub(super) parking: Parking,
}

impl Pools {
    pub(super) const fn new() -> Self {
        Self {
            pools: Store::new(),
            classes: Store::new(),
            pages: Table::new(),
            parking: Parking::new(),
        }
    }

    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.pools.has_room() && self.classes.has_room() && self.parking.has_room()
    }

    pub(super) fn supply(&mut self, proof: Locked<'_>) -> Option<()> {
        self.parking.supply(proof)?;
        self.pages.reserve(BUCKETS - self.pages.len())?;
        self.pools.supply(proof).and(self.classes.supply(proof)).map(drop)
    }

    /// Picks the pool for a new chunk.
    pub(super) fn join(&mut self, plan: &mut Plan, wanted: Class) -> Id {
        let class = self.number_of(wanted);
        let capacity = if self.highest() < MANY_POOLS { SMALL_CAPACITY } else { CAPACITY };
        loop {
            let id = self.classes[class].1;
            if id == NONE {
                let place = Place::InClass { class, is_stacked: true, below: NONE };
                self.classes[class].1 = self.pools.add(Pool {
                    place,
                    members: 0,
                    condemned: 0,
                    parked: (NONE, 0),
                    has_moved_member: false,
                    exists: false,
                });
                continue;
            }
            let pool = &mut self.pools[id];
            if !pool.exists && pool.members == 0 {
                plan.create_pool(id, wanted.red_zone, wanted.defines);
                (pool.exists, pool.has_moved_member) = (true, false);
            }
            if pool.exists && pool.members + pool.parked.1 < capacity {
                pool.members += 1;
                return id;
            }
            if let Place::InClass { is_stacked, below, .. } = &mut pool.place {
                (*is_stacked, self.classes[class].1) = (false, *below);
            }
        }
    }

    fn number_of(&mut self, class: Class) -> Id {
        let mut id = self.classes.highest();
        while id != NONE && self.classes[id].0 != class {
            id -= 1;
        }
        if id == NONE { self.classes.add((class, NONE)) } else { id }
    }

    /// Picks the pool for a dead object by its address, so that the pool's objects are reused together.
    /// `sweep` is 0 for an object that has moved away. A sweep joins those that are in `swept`.
    pub(super) fn join_page(
        &mut self,
        plan: &mut Plan,
        object: &Object,
        sweep: u64,
        swept: Extent,
    ) -> Id {
        let Object { region, red_zone, body, .. } = *object;
        let (page, extent) = (body.lo / PAGE, body.grown(red_zone as usize));
        // The first use fills the table.
        self.pages.entry(BUCKETS - 1);
        let first = self.pages[page % BUCKETS];
        let mut id = first;
        while id != NONE {
            let Pool { place: Place::InPage(it), members, exists, .. } = &mut self.pools[id] else {
                break;
            };
            if it.page == page
                && it.region == region
                && it.red_zone == red_zone
                && (it.sweep == sweep || it.sweep == 0 && swept.contains(it.extent))
                && *exists
                && *members < PAGE_CAPACITY
            {
                (it.extent, it.is_next_for_reuse, *members) =
                    (it.extent.hull(extent), false, *members + 1);
                it.sweep = sweep;
                return id;
            }
            id = it.next;
        }
        let place = Place::InPage(PagePool {
            page,
            region,
            red_zone,
            extent,
            sweep,
            is_next_for_reuse: false,
            next: first,
        });
        let id = self.pools.add(Pool {
            place,
            members: 1,
            condemned: 0,
            parked: (NONE, 0),
            has_moved_member: false,
            exists: true,
        });
        self.pages[page % BUCKETS] = id;
        plan.create_pool(id, red_zone, true);
        id
    }

    fn page_pool(&mut self, id: Id) -> Option<&mut PagePool> {
        match (id != NONE).then(|| &mut self.pools[id].place) {
            Some(Place::InPage(pool)) => Some(pool),
            _ => None,
        }
    }

    /// Forgets an empty pool. The allocator is taken to be on its way to the pages beside it.
    fn remove_page_pool(&mut self, id: Id, PagePool { page, next, .. }: PagePool) {
        if self.pages[page % BUCKETS] == id {
            self.pages[page % BUCKETS] = next;
        }
        for beside in page - 1..=page + 1 {
            let mut other = self.pages[beside % BUCKETS];
            while let Some(pool) = self.page_pool(other) {
                pool.is_next_for_reuse |= pool.page == beside;
                if pool.next == id {
                    pool.next = next;
                }
                other = pool.next;
            }
        }
        self.pools.remove(id);
    }

    /// A member leaves, and its chunk, which is at `at`, is parked until the pool is destroyed.
    pub(super) fn leave_parked(&mut self, plan: &mut Plan, id: Id, at: usize) {
        let (list, len) = self.pools[id].parked;
        let spot = self.parking.take(plan.scratch, list);
        self.pools[id].parked = (spot, len + 1);
        plan.move_chunk(id, at, plan.scratch.parking_spot(spot));
        self.leave(plan, id, false);
    }

    /// Notes that a member moves away from the others. Returns how many of them, for that reason,
    /// will have to be removed one by one.
    pub(super) fn note_move(&mut self, id: Id) -> u16 {
        let pool = &mut self.pools[id];
        if core::mem::replace(&mut pool.has_moved_member, true) { 0 } else { pool.members - 1 }
    }

    /// Whether [`Self::note_move`] has counted its members.
    pub(super) fn has_moved_member(&self, id: Id) -> bool {
        self.pools[id].has_moved_member
    }

    pub(super) fn is_a_page_pool(&self, id: Id) -> bool {
        matches!(self.pools[id].place, Place::InPage(_))
    }

    /// Destroys a page's pool if the allocator is working its way through the pages and has just
    /// come to this one. All of its objects must lie in `closed`.
    pub(super) fn destroy_if_next_for_reuse(&mut self, plan: &mut Plan, id: Id, closed: Extent) {
        if self.page_pool(id).is_some_and(|it| it.is_next_for_reuse && closed.contains(it.extent)) {
            self.destroy(plan, id);
        }
    }

    fn destroy(&mut self, plan: &mut Plan, id: Id) {
        if core::mem::replace(&mut self.pools[id].exists, false) {
            plan.destroy_pool(id);
            self.parking.release(core::mem::take(&mut self.pools[id].parked).0);
        }
    }

    /// Says that a member will leave in the current operation, and that its bytes may close.
    #[inline(always)]
    pub(super) fn condemn(&mut self, id: Id) {
        self.pools[id].condemned += 1;
    }

    /// Begins a member's leaving. Returns whether its chunk is still there for the caller to
    /// remove: a pool whose members are all condemned goes in one request.
    #[inline(always)]
    pub(super) fn still_holds_chunks(&mut self, plan: &mut Plan, id: Id) -> bool {
        let pool = &self.pools[id];
        if pool.condemned == pool.members && pool.members + pool.parked.1 > 1 {
            self.destroy(plan, id);
        }
        self.pools[id].exists
    }

    /// Ends a member's leaving, once its chunk is gone.
    pub(super) fn leave(&mut self, plan: &mut Plan, id: Id, was_condemned: bool) {
        let pool = &mut self.pools[id];
        (pool.members, pool.condemned) = (pool.members - 1, pool.condemned - was_condemned as u16);
        if let Place::InClass { class, is_stacked: is_stacked @ false, below } = &mut pool.place {
            (*is_stacked, *below) = (true, core::mem::replace(&mut self.classes[*class].1, id));
        }
        match pool.place {
            _ if pool.members > 0 => {}
            // The pool on top is kept, or one object's life could cost a pool's.
            Place::InClass { class, .. } if self.classes[class].1 == id && pool.parked.1 == 0 => {}
            Place::InClass { .. } => self.destroy(plan, id),
            Place::InPage(page_pool) => {
                self.destroy(plan, id);
                self.remove_page_pool(id, page_pool);
            }
        }
    }

    /// Whether Memcheck has the pool. If not, its members have no chunks.
    pub(super) fn exists(&self, id: Id) -> bool {
        self.pools[id].exists
    }

    pub(super) fn highest(&self) -> Id {
        self.pools.highest()
    }

    fn is_live(&self, id: Id) -> bool {
        matches!(self.pools[id].place, Place::InClass { class, .. } if self.classes[class].0.is_live)
    }

    /// Destroys the pool if it holds the chunks of dead objects.
    pub(super) fn destroy_if_dead(&mut self, plan: &mut Plan, id: Id) {
        if !self.is_live(id) {
            self.destroy(plan, id);
        }
    }

    pub(super) fn holds_live_chunks(&self) -> bool {
        (1..=self.highest()).any(|id| self.pools[id].members > 0 && self.is_live(id))
    }
}
