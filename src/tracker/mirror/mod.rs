//! The mirror turns the ledger's changes into the requests that keep Memcheck in step with it.
//!
//! Each object, live or dead, is a chunk in one of Memcheck's pools. The request that makes a chunk
//! comes from a stub, so the stack that Memcheck keeps for the chunk starts with the object's name.
//!
//! The mirror only writes the requests down, in a [`Plan`]. The driver makes them.

mod blocks;
mod plan;
mod pools;
mod scratch;

use super::ledger::{Extent, Mark, Marks, Mistake, Object, Observer, Pause, Step};
use crate::names::{Fate, LabelId, Labels, Name, Naming, Site};
use crate::support::cpu::{RealCpu, SimulatedCpu};
use crate::support::store::{Id, NONE, Store};
use crate::support::table::Table;
use blocks::Blocks;
pub(super) use plan::Plan;
use plan::chunk_size;
use pools::{Pools, Role};

/// What Memcheck has for one object.
#[derive(Clone, Copy, Default)]
struct Chunk {
    /// The pool that holds it, or `NONE` if the object has no chunk.
    pool: Id,
    /// Its slot in [`Blocks`], counted from 1, or 0.
    block: u16,
    /// Whether it is a host's, and so lies in the scratch range.
    is_parked: bool,
}

pub(super) struct Mirror {
    /// By the object's id.
    chunks: Table<Chunk, true>,
    /// By id: an address for the leak search to find, or 0. The search can't see the other tables.
    roots: Table<usize>,
    /// Gives out the numbers of parking spots.
    parking: Store<u8>,
    pools: Pools,
    blocks: Blocks,
    pub(super) labels: Labels,
    /// The label that an operation has paused for.
    wanted_label: Option<(Name, Site)>,
    pub(super) plan: Plan,
    /// How many pools [`Self::tidy_for_exit`] has been through.
    tidied_pools: Id,
}

impl Mirror {
    pub(super) const fn new() -> Self {
        Self {
            chunks: Table::new(),
            roots: Table::new(),
            parking: Store::new(),
            pools: Pools::new(),
            blocks: Blocks::new(),
            labels: Labels::new(),
            wanted_label: None,
            plan: Plan::new(),
            tidied_pools: 0,
        }
    }

    /// Removes the dead objects' chunks, which Memcheck would list at exit as still reachable.
    pub(super) fn tidy_for_exit(&mut self, _: RealCpu<'_>) -> Step {
        while self.tidied_pools < self.pools.highest() {
            self.room()?;
            self.tidied_pools += 1;
            self.pools.destroy_if_dead(&mut self.plan, self.tidied_pools);
        }
        if !self.pools.holds_live_chunks() {
            self.plan.drop_placeholder_block();
        }
        Ok(())
    }

    /// Keeps a chunk reachable, unless it is a live object whose loss would be a leak.
    #[inline(always)]
    fn keep_reachable(&mut self, object: &Object, is_live: bool) {
        let root = if is_live && object.can_leak { 0 } else { object.body.lo };
        *self.roots.entry(object.id as usize) = root;
    }

    /// Names an object whose label has no stubs.
    #[inline(always)]
    fn add_block(&mut self, object: &Object, naming: Naming) {
        if !naming.block_text.is_null() {
            if let Some(oldest) = self.blocks.next_to_lose_its_name() {
                self.remove_block(oldest);
            }
            let slot = self.blocks.add(&mut self.plan, object, naming.block_text);
            self.chunks[object.id as usize].block = slot;
        }
    }

    #[inline(always)]
    fn remove_block(&mut self, id: Id) {
        let chunk = self.chunks.entry(id as usize);
        if chunk.block != 0 {
            self.blocks.remove(&mut self.plan, core::mem::take(&mut chunk.block));
        }
    }

    /// Where the object's chunk starts.
    fn chunk_address(&self, object: &Object) -> usize {
        match self.chunks[object.id as usize].is_parked {
            true => self.roots[object.id as usize],
            false => object.body.lo,
        }
    }
}

impl Observer for Mirror {
    #[inline(always)]
    fn room(&self) -> Step {
        if !self.pools.has_room() || !self.parking.has_room() {
            Err(Pause::Supply)
        } else if !self.plan.has_room() {
            Err(Pause::Flush)
        } else {
            Ok(())
        }
    }

    fn supply(&mut self, cpu: SimulatedCpu<'_>, highest_id: usize) -> Option<()> {
        self.plan.supply(cpu)?;
        self.blocks.supply(cpu)?;
        self.chunks.reserve(highest_id + 1 - self.chunks.len())?;
        self.roots.reserve(highest_id + 1 - self.roots.len())?;
        self.parking.supply(cpu)?;
        self.pools.supply(cpu)?;
        if let Some((name, site)) = self.wanted_label.take() {
            self.labels.add(cpu, name, site)?;
            self.plan.stackless_stub = self.labels.stackless_stub();
        }
        Some(())
    }

    #[inline(always)]
    fn label(&mut self, name: Name, site: Site) -> Result<LabelId, Pause> {
        let Some(label) = self.labels.find(name, site) else {
            self.wanted_label = Some((name, site));
            return Err(Pause::Supply);
        };
        Ok(label)
    }

    fn mistake(&mut self, mistake: Mistake, at: usize) {
        self.plan.report(mistake, at);
    }

    #[inline(always)]
    fn mark(&mut self, mark: Mark, extent: Extent) {
        self.plan.mark(mark, extent);
    }

    fn mark_unwritten(&mut self, label: LabelId, extent: Extent) {
        self.plan.mark_from(self.labels.naming(label, Fate::Live).stub, Mark::Undefined, extent);
    }

    #[inline(always)]
    fn mark_parts_unwritten(&mut self, &Object { body, label, .. }: &Object) {
        for part in self.labels.parts(label) {
            let [lo, hi] = [part.start, part.end].map(|offset| body.lo.saturating_add(offset));
            self.plan.mark_from(part.stub, Mark::Undefined, Extent { lo, hi }.within(body));
        }
    }

    fn add(&mut self, object: &Object, fate: Fate, marks: Marks) {
        let (body, naming) = (object.body, self.labels.naming(object.label, fate));
        let is_live = matches!(fate, Fate::Live);
        let role = if is_live { Role::Live } else { Role::Dead };
        let pool = self.pools.join(&mut self.plan, role, object.red_zone);
        *self.chunks.entry(object.id as usize) = Chunk { pool, block: 0, is_parked: false };
        match marks {
            Marks::Keep => self.plan.add_chunk_unmarked(naming.stub, pool, body),
            Marks::Replace => {
                self.plan.add_chunk(naming.stub, pool, body);
                if chunk_size(body) < body.len() {
                    self.plan.mark_from(naming.stub, Mark::Undefined, body);
                }
            }
        }
        self.keep_reachable(object, is_live);
        self.add_block(object, naming);
    }

    #[inline(always)]
    fn condemn(&mut self, id: Id) {
        self.pools.condemn(self.chunks.entry(id as usize).pool);
    }

    fn remove(&mut self, object: &Object) {
        let at = self.chunk_address(object);
        self.roots[object.id as usize] = 0;
        self.remove_block(object.id);
        let pool = core::mem::replace(&mut self.chunks[object.id as usize].pool, NONE);
        if pool == NONE {
            return;
        }
        if self.pools.still_holds_chunks(&mut self.plan, pool) {
            self.plan.remove_chunk(pool, at);
        }
        self.pools.leave(&mut self.plan, pool);
    }

    fn relocate(&mut self, object: &Object, from: Extent) {
        self.remove_block(object.id);
        self.keep_reachable(object, true);
        self.plan.move_chunk(self.chunks[object.id as usize].pool, from.lo, object.body);
        self.add_block(object, self.labels.naming(object.label, Fate::Live));
    }

    /// Chunks can't lie inside another, so a host's waits in the scratch range, with no size.
    fn set_host(&mut self, object: &Object, is_host: bool) {
        let (from, chunk) = (self.chunk_address(object), &mut self.chunks[object.id as usize]);
        chunk.is_parked = is_host;
        if is_host {
            let spot = self.plan.scratch.parking_spot(self.parking.add(0));
            self.plan.move_chunk(chunk.pool, from, spot);
            self.roots[object.id as usize] = spot.lo;
            self.remove_block(object.id);
        } else {
            self.plan.move_chunk(chunk.pool, from, object.body);
            self.parking.remove(self.plan.scratch.parking_number(from));
            self.keep_reachable(object, true);
        }
    }

    /// The leak search leaves out a heap block that holds chunks, and so misses the links in it
    /// (`get_sorted_array_of_active_chunks` in `mc_leakcheck.c`). A block that only such a link
    /// points at would seem lost, so a region with no live object is kept reachable.
    #[inline(always)]
    fn set_vacant(&mut self, entry: Id, start: Option<usize>) {
        *self.roots.entry(entry as usize) = start.unwrap_or(0);
    }
}
