//! Spreads chunks over many small Memcheck pools.
//!
//! Moving or removing one chunk makes Memcheck sort its pool, so pools are small. Destroying a pool
//! removes all of its chunks for the price of one, so chunks that will go together share a pool.

use super::plan::Plan;
use crate::support::cpu::SimulatedCpu;
use crate::support::store::{Id, NONE, Store};
use crate::tracker::ledger::Extent;

/// An empty pool takes 6 KB of Valgrind's memory.
const CAPACITY: u16 = 48;

/// What the chunks of a pool have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Class {
    pub(super) is_live: bool,
    pub(super) red_zone: u16,
    /// A busy region has pools of its own. `NONE` for those that the others share.
    pub(super) region: Id,
}

#[derive(Clone, Copy)]
enum Place {
    /// It belongs to the class with this number. If it has room, it is on that class's stack.
    InClass { class: Id, is_stacked: bool, below: Id },
    /// It holds neighbouring objects that died in one large sweep, and takes no others.
    InSweep(Swept),
}

#[derive(Clone, Copy)]
struct Swept {
    red_zone: u16,
    /// Holds all of its objects and their red zones.
    extent: Extent,
    /// The pools of the same sweep just below it and just above it, while they last.
    neighbours: [Id; 2],
    /// Whether the bytes of a neighbouring pool have all been handed out again.
    is_next_for_reuse: bool,
}

#[derive(Clone, Copy)]
struct Pool {
    place: Place,
    /// How many objects name it as their pool.
    members: u16,
    /// How many of those the current operation is about to remove.
    condemned: u16,
    /// Whether a member has moved since Memcheck was given the pool.
    has_moved_member: bool,
    /// Whether Memcheck has it. If not, its members have no chunks.
    exists: bool,
}

pub(super) struct Pools {
    pools: Store<Pool>,
    /// Each with the top of its stack of pools that had room when they were pushed.
    classes: Store<(Class, Id)>,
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
    pub(super) fn join(&mut self, plan: &mut Plan, wanted: Class) -> Id {
        let class = self.number_of(wanted);
        loop {
            let id = self.classes[class].1;
            if id == NONE {
                let place = Place::InClass { class, is_stacked: true, below: NONE };
                self.classes[class].1 = self.pools.add(Pool {
                    place,
                    members: 0,
                    condemned: 0,
                    has_moved_member: false,
                    exists: false,
                });
                continue;
            }
            let pool = &mut self.pools[id];
            if !pool.exists && pool.members == 0 {
                plan.create_pool(id, wanted.red_zone);
                (pool.exists, pool.has_moved_member) = (true, false);
            }
            if pool.exists && pool.members < CAPACITY {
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

    /// Picks the pool for the next dead object of a large sweep. `last` is the previous one's.
    pub(super) fn join_sweep(
        &mut self,
        plan: &mut Plan,
        last: Id,
        body: Extent,
        red_zone: u16,
    ) -> Id {
        let extent = body.grown(red_zone as usize);
        if last != NONE {
            if let Pool { place: Place::InSweep(swept), members: members @ ..CAPACITY, .. } =
                &mut self.pools[last]
            {
                if swept.red_zone == red_zone {
                    (swept.extent.hi, *members) = (extent.hi, *members + 1);
                    return last;
                }
            }
        }
        let swept = Swept { red_zone, extent, neighbours: [last, NONE], is_next_for_reuse: false };
        let id = self.pools.add(Pool {
            place: Place::InSweep(swept),
            members: 1,
            condemned: 0,
            has_moved_member: false,
            exists: true,
        });
        plan.create_pool(id, red_zone);
        if let Some(below) = self.swept(last) {
            below.neighbours[1] = id;
        }
        id
    }

    fn swept(&mut self, id: Id) -> Option<&mut Swept> {
        match (id != NONE).then(|| &mut self.pools[id].place) {
            Some(Place::InSweep(swept)) => Some(swept),
            _ => None,
        }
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

    pub(super) fn is_from_a_sweep(&self, id: Id) -> bool {
        matches!(self.pools[id].place, Place::InSweep(_))
    }

    /// Destroys a sweep's pool if the allocator is working its way through the sweep's memory and
    /// has just come to it. All of its objects must lie in `closed`.
    pub(super) fn destroy_if_next_for_reuse(&mut self, plan: &mut Plan, id: Id, closed: Extent) {
        if self.swept(id).is_some_and(|it| it.is_next_for_reuse && closed.contains(it.extent)) {
            self.destroy(plan, id);
        }
    }

    fn destroy(&mut self, plan: &mut Plan, id: Id) {
        if core::mem::replace(&mut self.pools[id].exists, false) {
            plan.destroy_pool(id);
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
        if pool.condemned == pool.members && pool.members > 1 {
            self.destroy(plan, id);
        }
        self.pools[id].exists
    }

    /// Ends a member's leaving, once its chunk is gone.
    pub(super) fn leave(&mut self, plan: &mut Plan, id: Id, was_condemned: bool) {
        let pool = &mut self.pools[id];
        (pool.members, pool.condemned) = (pool.members - 1, pool.condemned - was_condemned as u16);
        match &mut pool.place {
            Place::InClass { class, is_stacked: is_stacked @ false, below } => {
                (*is_stacked, *below) = (true, core::mem::replace(&mut self.classes[*class].1, id));
            }
            _ if pool.members > 0 => {}
            // The pool on top is kept, or one object's life could cost a pool's.
            &mut Place::InClass { class, .. } if self.classes[class].1 == id => {}
            Place::InClass { .. } => self.destroy(plan, id),
            &mut Place::InSweep(Swept { neighbours, .. }) => {
                self.destroy(plan, id);
                self.pools.remove(id);
                for (side, neighbour) in neighbours.into_iter().enumerate() {
                    if let Some(swept) = self.swept(neighbour) {
                        (swept.neighbours[1 - side], swept.is_next_for_reuse) = (NONE, true);
                    }
                }
            }
        }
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
