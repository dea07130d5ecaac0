//! Spreads chunks over many small Memcheck pools.
//!
//! Moving or removing one chunk makes Memcheck sort the chunk's pool, so we keep pools small. Destroying a pool
//! removes all of its chunks with one request, so chunks that are likely to be removed together share a pool.

use super::parking::Parking;
use super::plan::Planner;
use crate::support::context::Locked;
use crate::support::store::{Id, NONE, Store};
use crate::support::table::Table;
use crate::tracker::ledger::{Extent, Object};

/// Small pools are faster to sort, but even an empty pool takes 6 KB of Valgrind's memory. So a pool holds
/// `SMALL_CAPACITY` chunks until `MANY_POOLS` pools have been needed, and `CAPACITY` chunks after that.
const SMALL_CAPACITY: u16 = 32;
const CAPACITY: u16 = 64;
const MANY_POOLS: Id = 8192;
const PAGE_CAPACITY: u16 = 192;
/// Dead objects are grouped into pools by *pages* of this many bytes, whatever the system's page size is.
const PAGE: usize = 8192;
const BUCKETS: usize = 1 << 17;

/// What the chunks of a pool have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Class {
    pub(super) is_live: bool,
    /// Whether new chunks start as defined. This is set for dead objects, whose open bytes must stay defined.
    pub(super) defines: bool,
    pub(super) red_zone: u16,
    /// The busy region that has these pools to itself, or `NONE` for the pools that all other regions share.
    pub(super) region: Id,
}

#[derive(Clone, Copy)]
enum Place {
    /// The pool belongs to `class`. While it has room it is on that class's stack, on top of the pool `below`.
    InClass { class: Id, is_stacked: bool, below: Id },
    /// The pool holds objects that died in a collection, and that all start in the same page.
    InPage(PagePool),
}

#[derive(Clone, Copy)]
struct PagePool {
    page: usize,
    region: Id,
    red_zone: u16,
    /// The number of the sweep that filled this pool, or 0 while it holds only objects that moved away.
    /// Different sweeps get different pools, because their memory may be reused at different times.
    sweep: u64,
    /// A range that covers all of the pool's objects and their red zones.
    extent: Extent,
    /// Whether a neighbouring pool has been emptied by reuse, so the allocator will probably come here next.
    is_next_for_reuse: bool,
    /// The next pool in its bucket of `Pools::pages`.
    next: Id,
}

#[derive(Clone, Copy)]
struct Pool {
    place: Place,
    /// How many objects have this pool in their `Chunk::pool`.
    members: u16,
    /// How many members the current operation is about to remove.
    condemned: u16,
    /// The head and length of the list of parking spots that hold the chunks of former members.
    parked: (Id, u16),
    /// Whether any member has moved since the pool was created in Memcheck.
    has_moved_member: bool,
    /// Whether the pool exists in Memcheck. If not, its members have no chunks.
    exists: bool,
}

pub(super) struct Pools {
    pools: Store<Pool>,
    /// Each class, with the top of its stack of pools. A pool is pushed on the stack when it has room.
    classes: Store<(Class, Id)>,
    /// A hash table from page number to a linked list of page pools.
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

    /// Picks or creates a pool of the class `wanted` for a new chunk, and counts the chunk as a member.
    pub(super) fn join(&mut self, plan: &mut Planner, wanted: Class) -> Id {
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

    /// Picks a dead object's pool by address, so that a pool's objects are reused at about the same time.
    /// `sweep` is the sweep's number, or 0 for a moved object. A sweep also takes over pools of moved objects
    /// within `swept`.
    pub(super) fn join_page(
        &mut self,
        plan: &mut Planner,
        object: &Object,
        sweep: u64,
        swept: Extent,
    ) -> Id {
        let Object { region, red_zone, body, .. } = *object;
        let (page, extent) = (body.lo / PAGE, body.grown(red_zone as usize));
        // On first use, this initialises every bucket to `NONE`.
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

    /// Forgets an empty page pool, and flags the pools of the same and adjacent pages as next for reuse.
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

    /// Removes a member from pool `id`, and parks its chunk, now at `at`, until the pool is destroyed.
    pub(super) fn leave_parked(&mut self, plan: &mut Planner, id: Id, at: usize) {
        let (list, len) = self.pools[id].parked;
        let spot = self.parking.take(plan.scratch, list);
        self.pools[id].parked = (spot, len + 1);
        plan.move_chunk(id, at, plan.scratch.parking_spot(spot));
        self.leave(plan, id, false);
    }

    /// Records that a member has moved, which stops a sweep from destroying the pool as a whole. Returns how
    /// many other members must therefore be removed one by one, or 0 if an earlier move has counted them.
    pub(super) fn note_move(&mut self, id: Id) -> u16 {
        let pool = &mut self.pools[id];
        if core::mem::replace(&mut pool.has_moved_member, true) { 0 } else { pool.members - 1 }
    }

    /// Whether [`Self::note_move`] has already counted this pool's members.
    pub(super) fn has_moved_member(&self, id: Id) -> bool {
        self.pools[id].has_moved_member
    }

    pub(super) fn is_a_page_pool(&self, id: Id) -> bool {
        matches!(self.pools[id].place, Place::InPage(_))
    }

    /// Destroys a page pool if the allocator is advancing through the pages and has just reached this one.
    /// Destroying a pool closes its objects' bytes, so this is only done if they all lie within `closed`.
    pub(super) fn destroy_if_next_for_reuse(&mut self, plan: &mut Planner, id: Id, closed: Extent) {
        if self.page_pool(id).is_some_and(|it| it.is_next_for_reuse && closed.contains(it.extent)) {
            self.destroy(plan, id);
        }
    }

    fn destroy(&mut self, plan: &mut Planner, id: Id) {
        if core::mem::replace(&mut self.pools[id].exists, false) {
            plan.destroy_pool(id);
            self.parking.release(core::mem::take(&mut self.pools[id].parked).0);
        }
    }

    /// Records that the current operation will remove a member of pool `id`, and that its bytes may be closed.
    #[inline(always)]
    pub(super) fn condemn(&mut self, id: Id) {
        self.pools[id].condemned += 1;
    }

    /// Call this before removing a member. If all members are condemned, it destroys the pool with one request.
    /// Returns whether the pool still exists, in which case the caller must remove the member's chunk.
    #[inline(always)]
    pub(super) fn still_holds_chunks(&mut self, plan: &mut Planner, id: Id) -> bool {
        let pool = &self.pools[id];
        if pool.condemned == pool.members && pool.members + pool.parked.1 > 1 {
            self.destroy(plan, id);
        }
        self.pools[id].exists
    }

    /// Removes a member whose chunk is already gone from the pool's counts. May destroy a pool that is now
    /// empty.
    pub(super) fn leave(&mut self, plan: &mut Planner, id: Id, was_condemned: bool) {
        let pool = &mut self.pools[id];
        (pool.members, pool.condemned) = (pool.members - 1, pool.condemned - was_condemned as u16);
        if let Place::InClass { class, is_stacked: is_stacked @ false, below } = &mut pool.place {
            (*is_stacked, *below) = (true, core::mem::replace(&mut self.classes[*class].1, id));
        }
        match pool.place {
            _ if pool.members > 0 => {}
            // Keep the class's top pool, or a loop of alloc and free would create and destroy a pool each time.
            Place::InClass { class, .. } if self.classes[class].1 == id && pool.parked.1 == 0 => {}
            Place::InClass { .. } => self.destroy(plan, id),
            Place::InPage(page_pool) => {
                self.destroy(plan, id);
                self.remove_page_pool(id, page_pool);
            }
        }
    }

    /// Whether the pool exists in Memcheck. If not, its members have no chunks.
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
    pub(super) fn destroy_if_dead(&mut self, plan: &mut Planner, id: Id) {
        if !self.is_live(id) {
            self.destroy(plan, id);
        }
    }

    pub(super) fn holds_live_chunks(&self) -> bool {
        (1..=self.highest()).any(|id| self.pools[id].members > 0 && self.is_live(id))
    }
}
