//! Spreads chunks over many small Memcheck pools, because a move costs as much as its pool is big.

use super::plan::Plan;
use crate::support::cpu::SimulatedCpu;
use crate::support::store::{Id, NONE, Store};

/// What a pool is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Live,
    Dead,
}

/// An empty pool takes 6 KB of Valgrind's memory.
const CAPACITY: u16 = 48;

/// Destroying a pool and making another costs about as much as removing this many chunks.
const WORTH_DESTROYING: u16 = 4;

/// The pools with one role and one size of red zone.
#[derive(Clone, Copy)]
struct Class {
    role: Role,
    red_zone: u16,
    /// A stack of the pools that had room when they were pushed.
    roomy: Id,
}

#[derive(Clone, Copy)]
struct Pool {
    class: Id,
    /// How many entries name it as their pool.
    members: u16,
    /// How many of those a sweep is about to remove.
    condemned: u16,
    /// Whether Memcheck has it. If not, its members have no chunks.
    exists: bool,
    is_stacked: bool,
    below: Id,
}

pub(super) struct Pools {
    pools: Store<Pool>,
    classes: Store<Class>,
}

impl Pools {
    pub(super) const fn new() -> Self {
        Self { pools: Store::new(), classes: Store::new() }
    }

    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.pools.has_room() && self.classes.has_room()
    }

    pub(super) fn supply(&mut self, cpu: SimulatedCpu<'_>) -> Option<()> {
        self.pools.supply(cpu).and(self.classes.supply(cpu)).map(drop)
    }

    /// Picks the pool for a new chunk.
    pub(super) fn join(&mut self, plan: &mut Plan, role: Role, red_zone: u16) -> Id {
        let class = self.class(role, red_zone);
        loop {
            let id = self.classes[class].roomy;
            if id == NONE {
                let (exists, is_stacked) = (false, true);
                let pool =
                    Pool { class, members: 0, condemned: 0, exists, is_stacked, below: NONE };
                self.classes[class].roomy = self.pools.add(pool);
                continue;
            }
            let pool = &mut self.pools[id];
            if !pool.exists && pool.members == 0 {
                plan.create_pool(id, red_zone);
                pool.exists = true;
            }
            if pool.exists && pool.members < CAPACITY {
                pool.members += 1;
                return id;
            }
            pool.is_stacked = false;
            self.classes[class].roomy = pool.below;
        }
    }

    fn class(&mut self, role: Role, red_zone: u16) -> Id {
        let mut id = self.classes.highest();
        while id != NONE {
            if self.classes[id].role == role && self.classes[id].red_zone == red_zone {
                return id;
            }
            id -= 1;
        }
        self.classes.add(Class { role, red_zone, roomy: NONE })
    }

    /// Says that a member will leave in the sweep that is starting.
    pub(super) fn condemn(&mut self, id: Id) {
        if id != NONE {
            self.pools[id].condemned += 1;
        }
    }

    /// Begins a member's leaving. Returns whether its chunk is still there for the caller to
    /// remove: a pool whose members are all condemned goes in one request.
    pub(super) fn still_holds_chunks(&mut self, plan: &mut Plan, id: Id) -> bool {
        let pool = &mut self.pools[id];
        if pool.exists && pool.condemned == pool.members && pool.members >= WORTH_DESTROYING {
            plan.destroy_pool(id);
            pool.exists = false;
        }
        pool.exists
    }

    /// Ends a member's leaving, once its chunk is gone.
    pub(super) fn leave(&mut self, plan: &mut Plan, id: Id) {
        let pool = &mut self.pools[id];
        let class = &mut self.classes[pool.class];
        pool.members -= 1;
        pool.condemned = pool.condemned.saturating_sub(1);
        if !pool.is_stacked {
            (pool.below, pool.is_stacked, class.roomy) = (class.roomy, true, id);
            return;
        }
        // The pool on top is kept, or one object's life could cost a pool's.
        let is_idle = pool.exists && pool.members == 0;
        if is_idle && class.roomy != id {
            plan.destroy_pool(id);
            pool.exists = false;
        }
    }

    pub(super) fn highest(&self) -> Id {
        self.pools.highest()
    }

    /// Destroys the pool if it holds the chunks of dead objects.
    pub(super) fn destroy_if_dead(&mut self, plan: &mut Plan, id: Id) {
        let pool = &mut self.pools[id];
        if pool.exists && self.classes[pool.class].role != Role::Live {
            plan.destroy_pool(id);
            pool.exists = false;
        }
    }

    pub(super) fn holds_live_chunks(&self) -> bool {
        (1..=self.highest())
            .map(|id| &self.pools[id])
            .any(|pool| pool.members > 0 && self.classes[pool.class].role == Role::Live)
    }
}
