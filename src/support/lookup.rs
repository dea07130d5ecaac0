//! A hash index that maps a hash to an item's number. The caller stores the items.

use crate::support::table::Table;

#[derive(Clone, Copy)]
struct Bucket {
    hash: u32,
    /// The item's number with its bits inverted, so that 0 means empty and no bucket looks like an address.
    item: u32,
}

const EMPTY: Bucket = Bucket { hash: 0, item: 0 };

/// An open-addressing hash table. The bucket count is a power of two, and at most half of them are in use.
pub(crate) struct Lookup {
    buckets: Table<Bucket>,
    items: usize,
}

impl Lookup {
    pub(crate) const fn new() -> Self {
        Self { buckets: Table::new(), items: 0 }
    }

    #[inline(always)]
    pub(crate) fn find(&self, hash: u32, matches: impl Fn(usize) -> bool) -> Option<usize> {
        let mask = self.buckets.len().checked_sub(1)?;
        let mut at = hash as usize;
        loop {
            let bucket = self.buckets[at & mask];
            if bucket.item == 0 {
                return None;
            }
            if bucket.hash == hash && matches(!bucket.item as usize) {
                return Some(!bucket.item as usize);
            }
            at = at.wrapping_add(1);
        }
    }

    pub(crate) fn insert(&mut self, hash: u32, item: usize) -> Option<()> {
        if self.items * 2 >= self.buckets.len() {
            let mut larger = Table::new();
            larger.resize((self.buckets.len() * 2).max(64), EMPTY)?;
            let old = core::mem::replace(&mut self.buckets, larger);
            old.iter().filter(|bucket| bucket.item != 0).for_each(|&bucket| self.place(bucket));
        }
        self.place(Bucket { hash, item: !(item as u32) });
        self.items += 1;
        Some(())
    }

    fn place(&mut self, bucket: Bucket) {
        let mask = self.buckets.len() - 1;
        let mut at = bucket.hash as usize & mask;
        while self.buckets[at].item != 0 {
            at = (at + 1) & mask;
        }
        self.buckets[at] = bucket;
    }
}

/// Folds `value` into `hash`, by Fibonacci hashing.
#[inline(always)]
pub(crate) fn mix(hash: u32, value: usize) -> u32 {
    ((value as u64 ^ (hash as u64) << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}
