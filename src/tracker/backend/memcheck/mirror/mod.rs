//! The mirror turns the ledger's changes into the client requests that keep Memcheck's state in sync with it.
//!
//! Each object, live or dead, is a chunk in one of Memcheck's pools. The request that makes a chunk comes from
//! a stub, so the stack trace that Memcheck stores for the chunk starts with the object's name.
//!
//! Objects in an unnamed region have no chunks. A single chunk spans that region instead. The leak search scans
//! that chunk for the objects' pointers, and its stack trace tells the user how to get names.
//!
//! The mirror only records the requests, through a [`Planner`]. The driver has them made after the step.

mod blocks;
mod busy;
mod detail;
mod lost;
mod parking;
mod plan;
mod pools;
mod requests;
mod scratch;
mod watch;

use super::stubs::{Naming, Stubs};
use crate::Tool;
use crate::names::{Fate, LabelKey};
use crate::request::{ask, tell};
use crate::support::context::Locked;
use crate::support::store::{Id, NONE};
use crate::support::table::Table;
use crate::sys::{self, Builtin, codes};
use crate::tracker::ledger::{
    Capacity, Extent, LabelId, Mark, Marks, Mistake, Object, Observer, Pause, Step,
};
use blocks::Blocks;
use busy::Busy;
use detail::Detail;
use lost::Lost;
use plan::Planner;
pub(super) use plan::chunk_size;
use pools::{Class, Pools};
use watch::{Event, Watch};

/// A sweep of at least this many objects groups their dead chunks into pools by page (`Pools::join_page`).
const LARGE_SWEEP: usize = 256;

/// The mirror's record of one object's Memcheck chunk.
#[derive(Clone, Copy, Default)]
struct Chunk {
    /// The pool that holds the chunk, or `NONE` if the object has no chunk.
    pool: Id,
    /// The slot of the object's named block in [`Blocks`], counted from 1, or 0 if it has none.
    block: u16,
    /// Whether the chunk has been moved to an unused address, because its object has no size or holds a nested
    /// region. `Mirror::roots` then stores that address.
    is_parked: bool,
    is_condemned: bool,
}

/// Where Memcheck has an object's chunk now.
pub(super) struct ChunkPlace {
    pub(super) pool: usize,
    pub(super) extent: Extent,
    pub(super) is_parked: bool,
}

pub(crate) struct Mirror {
    /// Indexed by the ledger's entry id.
    chunks: Table<Chunk, true>,
    /// Indexed by entry id: an address that the leak search should find, so that the chunk there is not
    /// reported as lost, or 0. The search scans this table, but can't see the hidden tables.
    roots: Table<usize>,
    /// The handle of a named block over `roots`, so that `who_points_at` shows that the table is grindmark's.
    roots_block: Option<usize>,
    pools: Pools,
    blocks: Blocks,
    lost: Lost,
    busy: Busy,
    /// `None` until the environment has been read.
    detail: Option<Detail>,
    watch: Watch,
    is_in_large_sweep: bool,
    /// How many large sweeps have begun.
    large_sweeps: u64,
    swept_range: Extent,
    pub(super) stubs: Stubs,
    /// The label for which `prepare` paused. The next `supply` creates the texts of its named blocks.
    wanted_block_texts: Option<LabelId>,
    pub(super) plan: Planner,
    /// How many pools [`Observer::exit`] has processed, so that it can resume after a pause.
    tidied_pools: Id,
}

impl Mirror {
    pub(super) const fn new() -> Self {
        Self {
            chunks: Table::new(),
            roots: Table::new(),
            roots_block: None,
            pools: Pools::new(),
            blocks: Blocks::new(),
            lost: Lost::new(),
            busy: Busy::new(),
            detail: None,
            watch: Watch::new(),
            is_in_large_sweep: false,
            large_sweeps: 0,
            swept_range: Extent::EMPTY,
            stubs: Stubs::new(),
            wanted_block_texts: None,
            plan: Planner::new(),
            tidied_pools: 0,
        }
    }

    /// The chunk of the ledger's entry `id`, if it has one.
    pub(super) fn chunk_of(&self, id: Id, body: Extent) -> Option<ChunkPlace> {
        let &Chunk { pool, is_parked, .. } = self.chunks.get(id as usize)?;
        (pool != NONE && self.pools.exists(pool)).then(|| ChunkPlace {
            pool: self.plan.scratch.pool_address(pool),
            extent: match is_parked {
                true => Extent::new(self.roots[id as usize], 0),
                false => Extent::new(body.lo, chunk_size(body)),
            },
            is_parked,
        })
    }

    pub(super) fn roots_table(&self) -> Extent {
        Extent::new(self.roots.as_ptr() as usize, size_of_val(&*self.roots))
    }

    fn supply_roots(&mut self, _: Locked<'_>, len: usize) -> Option<()> {
        if self.roots.len() + self.roots.spare() >= len {
            return Some(());
        }
        self.roots.reserve(len - self.roots.len())?;
        if let Some(handle) = self.roots_block {
            tell(Tool::Memcheck, codes::DISCARD, [0, handle]);
        }
        // Memcheck also uses a block's name for the 16 bytes on each side, so leave those out of the block.
        let bytes = (self.roots.len() + self.roots.spare()) * size_of::<usize>();
        let (start, name) = (self.roots.as_ptr() as usize, c"table of grindmark's own");
        let block = [start + 16, bytes - 32, name.as_ptr() as usize];
        self.roots_block = ask(Tool::Memcheck, codes::CREATE_BLOCK, block).ok();
        Some(())
    }

    fn pick_pool(&mut self, object: &Object, fate: Fate, marks: Marks) -> Id {
        let Object { region, red_zone, .. } = *object;
        let is_live = matches!(fate, Fate::Live | Fate::LiveInNewChunk);
        let is_busy = self.busy.is_busy(region);
        if !is_live && (self.is_in_large_sweep || is_busy && matches!(fate, Fate::Moved)) {
            let sweep = if self.is_in_large_sweep { self.large_sweeps } else { 0 };
            return self.pools.join_page(&mut self.plan, object, sweep, self.swept_range);
        }
        // Give the new chunk of a moved object a pool of its region. In a shared pool, the chunk could land in
        // the very pool that the object has just left, and keep that pool from being destroyed.
        let has_own_pools =
            is_live && is_busy || matches!(fate, Fate::LiveInNewChunk) && self.busy.is_any_busy();
        let region = if has_own_pools { region } else { NONE };
        let defines = !is_live || marks == Marks::Define;
        self.pools.join(&mut self.plan, Class { is_live, defines, red_zone, region })
    }

    /// Keeps the object's chunk reachable through `roots`, unless the object is live and can leak.
    #[inline(always)]
    fn keep_reachable(&mut self, object: &Object, is_live: bool) {
        let root = if is_live && object.can_leak { 0 } else { object.body.lo };
        *self.roots.entry(object.id as usize) = root;
    }

    fn add_chunk(&mut self, object: &Object, fate: Fate, marks: Marks) {
        let mark = if marks == Marks::Define { Mark::Defined } else { Mark::Undefined };
        if object.is_unnamed {
            *self.chunks.entry(object.id as usize) = Chunk::default();
            *self.roots.entry(object.id as usize) = 0;
            if marks == Marks::Define || marks == Marks::Replace && fate.word().is_none() {
                self.plan.mark_as_chunk(mark, object.body, object.red_zone);
            }
            return;
        }
        let (body, naming) = (object.body, self.stubs.naming(object.label, fate));
        let pool = self.pick_pool(object, fate, marks);
        *self.chunks.entry(object.id as usize) = Chunk { pool, ..Chunk::default() };
        match marks {
            Marks::Keep => self.plan.add_chunk_unmarked(naming.stub, pool, body),
            Marks::Replace | Marks::Define => {
                self.plan.add_chunk(naming.stub, pool, body);
                if chunk_size(body) < body.len() {
                    self.plan.mark_from(naming.stub, mark, body);
                }
            }
        }
        self.keep_reachable(object, matches!(fate, Fate::Live | Fate::LiveInNewChunk));
        self.add_block(object, naming);
    }

    #[inline(always)]
    fn log(&mut self, object: &Object, fate: Fate, event: Event) {
        if self.watch.is_on() {
            let stub = self.stubs.naming(object.label, fate).stub;
            self.watch.log(&mut self.plan, stub, object.body, event);
        }
    }

    /// Adds a named block for an object whose label has no stubs, or that is too large for a chunk.
    #[inline(always)]
    fn add_block(&mut self, object: &Object, naming: Naming) {
        let is_huge = chunk_size(object.body) < object.body.len();
        if !naming.block_text.is_null() && (is_huge || !naming.has_own_stub) {
            if let Some(oldest) = self.blocks.next_to_lose_its_name() {
                self.remove_block(oldest);
            }
            let slot = self.blocks.add(&mut self.plan, object, naming.block_text);
            self.chunks[object.id as usize].block = slot;
        }
    }

    #[inline(always)]
    fn remove_block(&mut self, id: Id) {
        let chunk = &mut self.chunks[id as usize];
        if chunk.block != 0 {
            self.blocks.remove(&mut self.plan, core::mem::take(&mut chunk.block));
        }
    }

    /// Clears the record of the object's chunk. Returns that record, and the chunk's address in Memcheck.
    #[inline(always)]
    fn take_chunk(&mut self, object: &Object) -> (Chunk, usize) {
        self.remove_block(object.id);
        let chunk = core::mem::take(&mut self.chunks[object.id as usize]);
        let root = core::mem::take(&mut self.roots[object.id as usize]);
        if !chunk.is_parked {
            return (chunk, object.body.lo);
        }
        self.pools.parking.release(self.plan.scratch.parking_number(root));
        (chunk, root)
    }

    fn add_parked_chunk(&mut self, object: &Object, fate: Fate) {
        let pool = self.pick_pool(object, fate, Marks::Keep);
        *self.chunks.entry(object.id as usize) = Chunk { pool, ..Chunk::default() };
        let spot = self.park(object.id);
        self.plan.add_chunk(self.stubs.naming(object.label, fate).stub, pool, spot);
    }

    /// Assigns entry `id` a parking spot. Chunks can't nest, so a host's chunk waits there with size 0.
    fn park(&mut self, id: Id) -> Extent {
        let spot = self.plan.scratch.parking_spot(self.pools.parking.take(self.plan.scratch, NONE));
        (self.chunks[id as usize].is_parked, self.roots[id as usize]) = (true, spot.lo);
        spot
    }
}

impl Observer for Mirror {
    #[inline(always)]
    fn room(&self) -> Step {
        if self.pools.has_room() { self.plan.requests.room() } else { Err(Pause::Supply) }
    }

    fn supply(&mut self, proof: Locked<'_>, capacity: Capacity) -> Option<()> {
        self.plan.supply(proof)?;
        self.blocks.supply(proof)?;
        self.lost.supply(proof)?;
        self.watch.supply(proof)?;
        self.detail.get_or_insert_with(|| Detail::read(proof));
        self.busy.supply(proof, capacity.regions)?;
        self.chunks.reserve(capacity.entries + 1 - self.chunks.len())?;
        self.supply_roots(proof, capacity.entries + 1)?;
        self.pools.supply(proof)?;
        self.wanted_block_texts.take().map_or(Some(()), |it| self.stubs.add_block_texts(proof, it))
    }

    #[inline(always)]
    fn prepare(&mut self, label: LabelId, size: usize) -> Step {
        if size > u32::MAX as usize && self.stubs.naming(label, Fate::Live).block_text.is_null() {
            self.wanted_block_texts = Some(label);
            return Err(Pause::Supply);
        }
        Ok(())
    }

    fn add_label(&mut self, proof: Locked<'_>, label: LabelId, key: LabelKey) -> Option<()> {
        self.stubs.add(proof, label, key)?;
        self.plan.stackless_stub = self.stubs.stackless_stub();
        Some(())
    }

    fn mistake(&mut self, mistake: Mistake, at: usize) {
        self.plan.report(mistake, at);
    }

    #[inline(always)]
    fn mark(&mut self, mark: Mark, extent: Extent) {
        self.plan.mark(mark, extent);
    }

    fn mark_unwritten(&mut self, label: LabelId, extent: Extent) {
        self.plan.mark_from(self.stubs.naming(label, Fate::Live).stub, Mark::Undefined, extent);
    }

    #[inline(always)]
    fn mark_parts_unwritten(&mut self, &Object { body, label, is_unnamed, .. }: &Object) {
        if is_unnamed {
            return;
        }
        for part in self.stubs.parts(label) {
            let [lo, hi] = [part.start, part.end].map(|offset| body.lo.saturating_add(offset));
            self.plan.mark_from(part.stub, Mark::Undefined, Extent { lo, hi }.within(body));
        }
    }

    fn set_unchecked(&mut self, extent: Extent, is_unchecked: bool) {
        self.plan.set_unchecked(extent, is_unchecked);
    }

    fn add_region(&mut self, region: Id, tracker: u64) {
        self.busy.add_region(region, tracker);
    }

    fn omits_names(&self) -> bool {
        self.detail == Some(Detail::Checks)
    }

    fn set_unnamed(&mut self, entry: Id, old: Extent, new: Extent) {
        let chunk = self.chunks.entry(entry as usize);
        if old.is_empty() {
            let class = Class { is_live: true, defines: false, red_zone: 0, region: NONE };
            *chunk = Chunk { pool: self.pools.join(&mut self.plan, class), ..Chunk::default() };
            self.plan.add_chunk_unmarked(sys::stub(Builtin::Unnamed), chunk.pool, new);
        } else if new.is_empty() {
            let pool = core::mem::take(chunk).pool;
            self.plan.remove_chunk(pool, old.lo);
            self.pools.leave(&mut self.plan, pool, false);
        } else {
            self.plan.move_chunk(chunk.pool, old.lo, new);
        }
    }

    /// Keeps a region with no live object reachable, for a leak search that we did not prepare, such as one
    /// from gdb. That search skips any heap block that holds chunks, and so misses the pointers in its header.
    /// A region's block that is reachable only through such a pointer would otherwise be reported as lost.
    #[inline(always)]
    fn set_vacant(&mut self, entry: Id, start: Option<usize>) {
        *self.roots.entry(entry as usize) = start.unwrap_or(0);
    }

    fn add(&mut self, object: &Object, fate: Fate, marks: Marks) {
        self.add_chunk(object, fate, marks);
        self.log(
            object,
            fate,
            if matches!(fate, Fate::Live) { Event::Born } else { Event::Died(fate) },
        );
    }

    /// Parks the chunk of a zero-sized object in the scratch range, as another object may start at its address.
    fn add_empty(&mut self, object: &Object) {
        self.roots.entry(object.id as usize);
        self.add_parked_chunk(object, Fate::Live);
    }

    #[inline(always)]
    fn condemn(&mut self, id: Id) {
        let chunk = &mut self.chunks[id as usize];
        if chunk.pool != NONE && !core::mem::replace(&mut chunk.is_condemned, true) {
            self.pools.condemn(chunk.pool);
        }
    }

    fn set_sweep(&mut self, count: usize, range: Extent) {
        self.swept_range = range;
        self.is_in_large_sweep = count >= LARGE_SWEEP;
        self.large_sweeps += self.is_in_large_sweep as u64;
    }

    fn remove(&mut self, object: &Object) {
        let (Chunk { pool, is_condemned, .. }, at) = self.take_chunk(object);
        if pool == NONE {
            return;
        }
        if self.pools.still_holds_chunks(&mut self.plan, pool) {
            self.plan.remove_chunk(pool, at);
            let is_counted = !object.can_leak && self.pools.has_moved_member(pool);
            if self.is_in_large_sweep && !is_counted || self.pools.is_a_page_pool(pool) {
                self.busy.count_removals(object.region, 1);
            }
        }
        self.pools.leave(&mut self.plan, pool, is_condemned);
    }

    fn begin_reuse(&mut self, region: Extent) {
        self.watch.log_reuse(&mut self.plan, region);
    }

    #[inline(always)]
    fn reuse(&mut self, object: &Object, closed: Extent) {
        if self.busy.is_busy(object.region) {
            let pool = self.chunks[object.id as usize].pool;
            self.pools.destroy_if_next_for_reuse(&mut self.plan, pool, closed);
        }
        self.remove(object);
    }

    fn relocate(&mut self, from: &Object, to: &Object, marks: Marks) -> Marks {
        // An overlapping move leaves no dead object for `add` to log, so log the old location's death here.
        if from.body.lo == to.body.lo {
            self.log(&Object { body: from.body.hull(to.body), ..*to }, Fate::Live, Event::Resized);
        } else if self.watch.is_on() {
            if !from.body.grown(2 * from.red_zone as usize).within(to.body).is_empty() {
                self.log(from, Fate::Moved, Event::Died(Fate::Moved));
            }
            self.log(to, Fate::Live, Event::Arrived { from: from.body.lo });
        }
        let Chunk { pool, is_parked, .. } = self.chunks[to.id as usize];
        if is_parked {
            // A host can only be resized in place. Its chunk gets the new size when it is unparked.
            return Marks::Keep;
        }
        if to.is_unnamed && pool != NONE {
            self.remove(from);
        }
        let pool = if to.is_unnamed { NONE } else { pool };
        if pool == NONE || matches!(marks, Marks::Replace) && self.busy.is_busy(from.region) {
            let (_, at) = self.take_chunk(from);
            if pool != NONE {
                self.pools.leave_parked(&mut self.plan, pool, at);
            }
            self.add_chunk(to, Fate::LiveInNewChunk, marks);
            return marks;
        }
        // In a nursery, the pool's other objects are sure to be swept, so count their removals in advance.
        if !from.can_leak {
            self.busy.count_removals(from.region, self.pools.note_move(pool));
        }
        self.remove_block(to.id);
        self.keep_reachable(to, true);
        self.plan.move_chunk(pool, from.body.lo, to.body);
        self.add_block(to, self.stubs.naming(to.label, Fate::Live));
        Marks::Keep
    }

    /// Gives the object a new chunk, because the stack trace that holds a chunk's name can't be changed.
    fn rename(&mut self, object: &Object) {
        self.log(object, Fate::Live, Event::Renamed);
        let is_host = self.chunks[object.id as usize].is_parked;
        self.remove(object);
        if !is_host {
            return self.add_chunk(object, Fate::LiveInNewChunk, Marks::Keep);
        }
        self.add_parked_chunk(object, Fate::LiveInNewChunk);
    }

    fn set_host(&mut self, object: &Object, is_host: bool) {
        let (Chunk { pool, .. }, from) = self.take_chunk(object);
        self.chunks[object.id as usize].pool = pool;
        let to = if is_host { self.park(object.id) } else { object.body };
        if pool != NONE {
            self.plan.move_chunk(pool, from, to);
        }
        if !is_host {
            self.keep_reachable(object, true);
        }
    }

    /// Moves the chunk to an unreachable address for good. The object stays live, but has no chunk.
    fn report_leak(&mut self, object: &Object) -> Step {
        let place = self.lost.take(chunk_size(object.body))?;
        let (Chunk { pool, is_parked, .. }, from) = self.take_chunk(object);
        if pool != NONE {
            self.plan.move_chunk(pool, from, place);
        }
        if is_parked {
            self.park(object.id);
        }
        Ok(())
    }

    /// Removes the dead objects' chunks, which Memcheck would list at exit as still reachable.
    fn exit(&mut self) -> Step {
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
}

#[cfg(all(test, grindmark_shim))]
mod tests;
