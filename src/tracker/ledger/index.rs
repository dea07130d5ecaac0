//! Finds entries by address, in a time that does not depend on how many there are.
//!
//! A [`Map`] is a radix tree with 64 children per node. Addresses are divided into 64-byte *granules*. Each
//! child of a level-0 node is a short sorted list of the entries that start in one granule. No node is empty.

use core::cell::Cell;

use super::Extent;
use super::entry::Entry;
use crate::support::context::Locked;
use crate::support::store::{Id, NONE, Store};

const BITS: u32 = 6;

#[derive(Clone, Copy)]
struct Node {
    /// Bit `n` is set if `children[n]` is in use.
    used: u64,
    /// The ids of child nodes or, at level 0, of the first entry in each granule.
    children: [Id; 64],
}

const EMPTY_NODE: Node = Node { used: 0, children: [NONE; 64] };

/// A set of entries that do not overlap.
#[derive(Clone, Copy)]
pub(crate) struct Map {
    /// Granules are counted from this address. No entry starts below it.
    base: usize,
    root: Id,
    /// The level of the root node. Leaves are at level 0.
    level: u32,
}

impl Map {
    pub(crate) const fn new(base: usize) -> Self {
        Self { base, root: NONE, level: 0 }
    }

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.root == NONE
    }

    #[inline(always)]
    fn granule(self, address: usize) -> u64 {
        address.saturating_sub(self.base) as u64 >> BITS
    }

    #[inline(always)]
    fn reaches(self, granule: u64) -> bool {
        granule >> (BITS * self.level) < 64
    }
}

#[inline(always)]
fn digit(granule: u64, level: u32) -> usize {
    (granule >> (BITS * level)) as usize & 63
}

/// Caches the leaf that a map last used, because an allocator's next call usually needs the same leaf.
#[derive(Clone, Copy)]
struct RecentLeaf {
    root: Id,
    /// `granule >> BITS`, which is the same for all granules of the leaf.
    prefix: u64,
    node: Id,
}

const NO_RECENT_LEAF: RecentLeaf = RecentLeaf { root: NONE, prefix: u64::MAX, node: NONE };
const RECENT_LEAVES: usize = 31;

/// Stores the nodes and entries of every [`Map`].
pub(crate) struct Index {
    pub(crate) entries: Store<Entry>,
    nodes: Store<Node>,
    /// Indexed by the id of a map's root, modulo `RECENT_LEAVES`.
    recent_leaves: [Cell<RecentLeaf>; RECENT_LEAVES],
}

impl Index {
    pub(crate) const fn new() -> Self {
        Self {
            entries: Store::new(),
            nodes: Store::new(),
            recent_leaves: [const { Cell::new(NO_RECENT_LEAF) }; RECENT_LEAVES],
        }
    }

    pub(crate) fn node_count(&self) -> usize {
        self.nodes.highest() as usize
    }

    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.entries.has_room() && self.nodes.has_room()
    }

    /// Grows the stores. Returns the highest entry id that now fits, or `None` if memory has run out.
    pub(crate) fn supply(&mut self, proof: Locked<'_>) -> Option<usize> {
        self.nodes.supply(proof)?;
        self.entries.supply(proof)
    }

    pub(crate) fn add(&mut self, map: &mut Map, entry: Entry) -> Id {
        let id = self.entries.add(entry);
        self.link(map, id);
        id
    }

    pub(crate) fn delete(&mut self, map: &mut Map, id: Id) {
        self.unlink(map, id);
        self.entries.remove(id);
    }

    #[inline(always)]
    pub(crate) fn link(&mut self, map: &mut Map, id: Id) {
        let start = self.entries[id].extent.lo;
        let granule = map.granule(start);
        let mut node = if map.is_empty() { NONE } else { self.leaf(*map, granule) };
        if node == NONE {
            node = self.add_leaf(map, granule);
        }
        let first = self.nodes[node].children[digit(granule, 0)];
        match self.last_in_list(first, start) {
            NONE => {
                self.entries[id].next = first;
                self.set_child(node, digit(granule, 0), id);
            }
            before => {
                self.entries[id].next = core::mem::replace(&mut self.entries[before].next, id)
            }
        }
    }

    /// Returns the leaf for `granule`, or `NONE` if no entry starts near it. The map must not be empty.
    #[inline(always)]
    fn leaf(&self, map: Map, granule: u64) -> Id {
        let recent = self.recent_leaves[map.root as usize % RECENT_LEAVES].get();
        if recent.root == map.root && recent.prefix == granule >> BITS {
            recent.node
        } else {
            self.descend_to_leaf(map, granule)
        }
    }

    #[inline(never)]
    fn descend_to_leaf(&self, map: Map, granule: u64) -> Id {
        let (mut node, mut level) = (if map.reaches(granule) { map.root } else { NONE }, map.level);
        while level > 0 && node != NONE {
            (node, level) = (self.nodes[node].children[digit(granule, level)], level - 1);
        }
        if node != NONE {
            let recent = RecentLeaf { root: map.root, prefix: granule >> BITS, node };
            self.recent_leaves[map.root as usize % RECENT_LEAVES].set(recent);
        }
        node
    }

    #[inline(never)]
    fn add_leaf(&mut self, map: &mut Map, granule: u64) -> Id {
        while !map.reaches(granule) {
            map.level += 1;
            if !map.is_empty() {
                let mut parent = Node { used: 1, ..EMPTY_NODE };
                parent.children[0] = map.root;
                map.root = self.nodes.add(parent);
            }
        }
        if map.is_empty() {
            map.root = self.nodes.add(EMPTY_NODE);
        }
        let (mut node, mut level) = (map.root, map.level);
        while level > 0 {
            let digit = digit(granule, level);
            if self.nodes[node].children[digit] == NONE {
                let child = self.nodes.add(EMPTY_NODE);
                self.set_child(node, digit, child);
            }
            (node, level) = (self.nodes[node].children[digit], level - 1);
        }
        node
    }

    #[inline(always)]
    pub(crate) fn unlink(&mut self, map: &mut Map, id: Id) {
        let Entry { extent, next, .. } = self.entries[id];
        let granule = map.granule(extent.lo);
        let (leaf, digit) = (self.leaf(*map, granule), digit(granule, 0));
        let first = self.nodes[leaf].children[digit];
        if first != id {
            let before = self.last_in_list(first, extent.lo - 1);
            self.entries[before].next = next;
            return;
        }
        self.set_child(leaf, digit, next);
        if self.nodes[leaf].used == 0 {
            map.root = self.prune(map.root, map.level, granule);
        }
    }

    /// Removes the empty nodes from `node` down to `granule`. Returns `node`, or `NONE` if it was removed.
    fn prune(&mut self, node: Id, level: u32, granule: u64) -> Id {
        if level > 0 {
            let digit = digit(granule, level);
            let child = self.prune(self.nodes[node].children[digit], level - 1, granule);
            self.set_child(node, digit, child);
        }
        if self.nodes[node].used != 0 {
            return node;
        }
        self.nodes.remove(node);
        for recent in &self.recent_leaves {
            if recent.get().node == node {
                recent.set(NO_RECENT_LEAF);
            }
        }
        NONE
    }

    #[inline(always)]
    fn set_child(&mut self, node: Id, digit: usize, child: Id) {
        let node = &mut self.nodes[node];
        node.children[digit] = child;
        node.used = node.used & !(1 << digit) | ((child != NONE) as u64) << digit;
    }

    /// The entry that holds `address`.
    #[inline(always)]
    pub(crate) fn at(&self, map: Map, address: usize) -> Option<Id> {
        match self.last_starting_by(map, address) {
            Some(id) if address < self.entries[id].extent.hi => Some(id),
            _ => None,
        }
    }

    /// The last entry that starts at `address` or before.
    pub(crate) fn last_starting_by(&self, map: Map, address: usize) -> Option<Id> {
        if map.is_empty() {
            return None;
        }
        let granule = map.granule(address);
        let mut id = match self.leaf(map, granule) {
            NONE => NONE,
            leaf => self.last_under(leaf, 0, granule, address),
        };
        if id == NONE {
            let granule = if map.reaches(granule) { granule } else { u64::MAX };
            id = self.last_below(map.root, map.level, granule, address);
        }
        if id == NONE { None } else { Some(id) }
    }

    /// The entries that overlap `rest`, from the lowest up.
    pub(crate) fn all_in(&self, map: Map, mut rest: Extent) -> impl Iterator<Item = Id> {
        core::iter::from_fn(move || {
            let id = self.first_in(map, rest)?;
            rest.lo = self.entries[id].extent.hi;
            Some(id)
        })
    }

    /// Returns the lowest entry that overlaps `rest`. If the caller knows that no entry straddles `rest.lo`, it
    /// passes `starts_at_boundary`, which saves a lookup.
    #[inline(always)]
    pub(crate) fn next_in(&self, map: Map, rest: Extent, starts_at_boundary: bool) -> Option<Id> {
        if starts_at_boundary {
            self.first_starting_in(map, rest)
        } else {
            self.first_in(map, rest)
        }
    }

    /// The lowest entry that overlaps `extent`.
    #[inline(always)]
    pub(crate) fn first_in(&self, map: Map, extent: Extent) -> Option<Id> {
        if extent.is_empty() || map.is_empty() {
            return None;
        }
        match self.first_starting_in(map, extent) {
            Some(id) if self.entries[id].extent.lo == extent.lo => Some(id),
            later => self.at(map, extent.lo).or(later),
        }
    }

    /// The lowest entry that starts in `extent`.
    #[inline(always)]
    pub(crate) fn first_starting_in(&self, map: Map, extent: Extent) -> Option<Id> {
        if extent.is_empty() || map.is_empty() {
            return None;
        }
        let granule = map.granule(extent.lo);
        let mut id = match self.leaf(map, granule) {
            NONE => NONE,
            leaf => self.first_under(leaf, 0, granule, extent.lo),
        };
        let goes_past_leaf = || map.granule(extent.hi - 1) >> BITS != granule >> BITS;
        if id == NONE && goes_past_leaf() && map.reaches(granule) {
            id = self.first_below(map.root, map.level, granule, extent.lo);
        }
        if id != NONE && self.entries[id].extent.lo < extent.hi { Some(id) } else { None }
    }

    /// Returns the last entry under `node` that starts at or before `address`. `granule` contains `address`.
    fn last_below(&self, node: Id, level: u32, granule: u64, address: usize) -> Id {
        self.last_under(node, level, granule, address)
    }

    /// [`Self::last_below`], inlined so that a search of one leaf makes no call.
    #[inline(always)]
    fn last_under(&self, node: Id, level: u32, mut granule: u64, address: usize) -> Id {
        let (node, own) = (&self.nodes[node], digit(granule, level));
        let mut candidates = node.used & u64::MAX >> (63 - own);
        while candidates != 0 {
            let digit = 63 - candidates.leading_zeros() as usize;
            if digit != own {
                granule = u64::MAX;
            }
            let found = match level {
                0 => self.last_in_list(node.children[digit], address),
                _ => self.last_below(node.children[digit], level - 1, granule, address),
            };
            if found != NONE {
                return found;
            }
            candidates ^= 1 << digit;
        }
        NONE
    }

    /// Returns the first entry under `node` that starts at or after `address`. `granule` contains `address`.
    fn first_below(&self, node: Id, level: u32, granule: u64, address: usize) -> Id {
        self.first_under(node, level, granule, address)
    }

    /// [`Self::first_below`], inlined so that a search of one leaf makes no call.
    #[inline(always)]
    fn first_under(&self, node: Id, level: u32, mut granule: u64, address: usize) -> Id {
        let (node, own) = (&self.nodes[node], digit(granule, level));
        let mut candidates = node.used & u64::MAX << own;
        while candidates != 0 {
            let digit = candidates.trailing_zeros() as usize;
            if digit != own {
                granule = 0;
            }
            let mut found = node.children[digit];
            if level > 0 {
                found = self.first_below(found, level - 1, granule, address);
            }
            while found != NONE && self.entries[found].extent.lo < address {
                found = self.entries[found].next;
            }
            if found != NONE {
                return found;
            }
            candidates ^= 1 << digit;
        }
        NONE
    }

    #[inline(always)]
    fn last_in_list(&self, mut next: Id, address: usize) -> Id {
        let mut last = NONE;
        while next != NONE && self.entries[next].extent.lo <= address {
            (last, next) = (next, self.entries[next].next);
        }
        last
    }
}

#[cfg(all(test, grindmark_shim))]
mod tests {
    use std::collections::BTreeMap;

    use super::super::entry::Kind;
    use super::*;

    #[test]
    fn agrees_with_a_btree() {
        let mut random = fastrand::Rng::with_seed(1);
        for (base, width) in [(0, 300), (0x1003, 100_000), (0, usize::MAX - 1000)] {
            let (mut index, mut map) = (Index::new(), Map::new(base));
            let mut model = BTreeMap::<usize, (usize, Id)>::new();
            for _ in 0..20_000 {
                // SAFETY: this is an ordinary test.
                index.supply(unsafe { Locked::assume() }).unwrap();
                let lo = base + random.usize(..width);
                let extent = Extent { lo, hi: lo + random.usize(1..100) };
                let before = model.range(..=lo).next_back().filter(|(_, (hi, _))| lo < *hi);
                let first = before.or(model.range(lo..extent.hi).next());
                let first = first.map(|(&lo, &(_, id))| (lo, id));
                assert_eq!(index.at(map, lo), before.map(|(_, &(_, id))| id));
                assert_eq!(index.first_in(map, extent), first.map(|(_, id)| id));
                if let Some((lo, id)) = first {
                    index.delete(&mut map, id);
                    model.remove(&lo);
                } else {
                    let id = index.add(&mut map, Entry::new(Kind::Live, extent));
                    model.insert(lo, (extent.hi, id));
                }
            }
            for (_, id) in model.into_values() {
                assert_eq!(index.first_in(map, Extent::ALL), Some(id));
                index.delete(&mut map, id);
            }
            assert!(map.is_empty());
        }
    }
}
