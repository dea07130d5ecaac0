//! A slab: records are identified by number, and the numbers of removed records are reused.

use core::ops::{Index, IndexMut};

use super::context::Locked;
use super::table::Table;

/// A record's number.
pub(crate) type Id = u32;
pub(crate) const NONE: Id = 0;

/// The most records that the ledger may add after one successful [`Store::has_room`] check.
const STEP: usize = 64;

/// A slab of records. Its tables are hidden from Memcheck, so only code on the real CPU may access the records.
pub(crate) struct Store<T: Copy> {
    /// The record numbered `id` is at index `id - 1`.
    records: Table<T, true>,
    /// The free list of ids. Its capacity covers every record, so `remove` never needs to grow it.
    unused: Table<Id, true>,
}

impl<T: Copy> Store<T> {
    pub(crate) const fn new() -> Self {
        Self { records: Table::new(), unused: Table::new() }
    }

    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.records.spare() >= STEP
    }

    /// Grows the tables until [`Self::has_room`] is true. Returns the highest id that now fits.
    pub(crate) fn supply(&mut self, _: Locked<'_>) -> Option<usize> {
        self.records.reserve(STEP)?;
        let capacity = self.records.len() + self.records.spare();
        Id::try_from(capacity).ok()?;
        self.unused.reserve(capacity - self.unused.len())?;
        Some(capacity)
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, record: T) -> Id {
        if let [.., id] = *self.unused {
            self.unused.truncate(self.unused.len() - 1);
            self[id] = record;
            return id;
        }
        self.records.push(record);
        self.records.len() as Id
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, id: Id) {
        self.unused.push(id);
    }

    /// The highest number ever given out.
    pub(crate) fn highest(&self) -> Id {
        self.records.len() as Id
    }
}

impl<T: Copy> Index<Id> for Store<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id) -> &T {
        &self.records[id as usize - 1]
    }
}

impl<T: Copy> IndexMut<Id> for Store<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.records[id as usize - 1]
    }
}
