//! Remembers the objects of removed regions, so that `verify` can still name them.
//!
//! They are kept in two generations. When the newer one is full, the older one is forgotten.

use crate::names::Fate;
use crate::support::store::Id;
use crate::tracker::ledger::entry::Kind;
use crate::tracker::ledger::index::{Index, Map};
use crate::tracker::ledger::{Extent, Ledger, Observer};

const GENERATION: usize = 1 << 19;

pub(crate) struct Released {
    /// The newer generation comes first. No entry in one generation overlaps an entry in the other.
    generations: [Map; 2],
    /// How many entries have been added to the newer generation.
    count: usize,
}

impl Released {
    pub(crate) const fn new() -> Self {
        Self { generations: [Map::new(0); 2], count: 0 }
    }

    pub(crate) fn maps(&self) -> [Map; 2] {
        self.generations
    }
}

fn forget(index: &mut Index, map: &mut Map, range: Extent) {
    while let Some(id) = index.first_in(*map, range) {
        index.delete(map, id);
    }
}

impl<O: Observer> Ledger<O> {
    /// Call this before releasing the objects in `part`. It starts a new generation if the newer generation is
    /// full. Nothing else does that, so all of these objects end up in the same generation.
    pub(crate) fn begin_release(&mut self, part: Extent) {
        let Released { generations, count } = &mut self.released;
        if *count >= GENERATION {
            forget(&mut self.index, &mut generations[1], Extent::ALL);
            generations.swap(0, 1);
            *count = 0;
        }
        self.forget_released(part);
    }

    /// Forgets the released objects in `range`, whose memory has been reused. This does not notify the
    /// observer, so it need not wait for a call in progress.
    pub(crate) fn forget_released(&mut self, range: Extent) {
        self.released.generations.iter_mut().for_each(|map| forget(&mut self.index, map, range));
    }

    /// Remembers entry `id`, which must not be in any map. An object that was still live is recorded as freed.
    pub(crate) fn release(&mut self, id: Id) {
        let entry = &mut self.index.entries[id];
        match entry.kind {
            Kind::Live | Kind::Host => (entry.kind, entry.value) = (Kind::Dead, Fate::Freed as u32),
            Kind::Dead => {}
            _ => return self.index.entries.remove(id),
        }
        // A dead object may extend beyond the part that `begin_release` cleared, so clear its whole extent.
        let extent = entry.extent;
        self.forget_released(extent);
        self.index.link(&mut self.released.generations[0], id);
        self.released.count += 1;
    }
}
