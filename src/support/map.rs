//! A hash map that needs no allocator.

use super::lookup::{Lookup, mix};
use super::table::Table;

pub(crate) type Key = [usize; 4];

pub(crate) struct Map<T> {
    items: Table<(Key, T)>,
    lookup: Lookup,
}

impl<T: Copy> Map<T> {
    pub(crate) const fn new() -> Self {
        Self { items: Table::new(), lookup: Lookup::new() }
    }

    pub(crate) fn get(&self, key: Key) -> Option<T> {
        let item = self.lookup.find(key.into_iter().fold(0, mix), |it| self.items[it].0 == key)?;
        Some(self.items[item].1)
    }

    /// `key` must be new. If memory has run out, the item is dropped.
    pub(crate) fn insert(&mut self, key: Key, value: T) {
        if self.items.extend(&[(key, value)]).is_some() {
            self.lookup.insert(key.into_iter().fold(0, mix), self.items.len() - 1);
        }
    }
}
