//! Holds freed memory back for a while, so that a stale pointer finds it still dead.

use crate::support::lock::Shared;
use crate::support::table::Table;

/// A queue with a bound on its total weight. Only for use under Memcheck.
pub(super) struct Quarantine<T: Copy>(Shared<Queue<T>>);

struct Queue<T: Copy> {
    /// The items from `first` on are held, oldest first.
    items: Table<(T, usize)>,
    first: usize,
    weight: usize,
}

impl<T: Copy> Quarantine<T> {
    pub(super) const fn new() -> Self {
        Self(Shared::new(Queue { items: Table::new(), first: 0, weight: 0 }))
    }

    /// Holds `item`, then releases the oldest items while they weigh more than `limit` in all.
    pub(super) fn hold(&self, item: T, weight: usize, limit: usize, mut release: impl FnMut(T)) {
        let push = |queue: &mut Queue<T>| {
            (queue.items.spare() > 0).then(|| {
                queue.items.push((item, weight));
                queue.weight += weight;
                queue.weight > limit
            })
        };
        let grow_and_push =
            || self.0.locked(|queue, _| queue.items.reserve(1).and_then(|()| push(queue)));
        match self.0.on_real_cpu(|queue, _| push(queue)).flatten().or_else(|| grow_and_push()?) {
            None => release(item),
            Some(true) => _ = self.shrink_to(limit, release),
            Some(false) => {}
        }
    }

    /// Returns whether it released any. `release` runs as ordinary code, so it may allocate.
    pub(super) fn shrink_to(&self, limit: usize, release: impl FnMut(T)) -> bool {
        let oldest = || self.0.on_real_cpu(|queue, _| queue.pop_if_over(limit))?;
        core::iter::from_fn(oldest).map(release).count() > 0
    }
}

impl<T: Copy> Queue<T> {
    fn pop_if_over(&mut self, limit: usize) -> Option<T> {
        let (item, weight) = *self.items.get(self.first).filter(|_| self.weight > limit)?;
        (self.first, self.weight) = (self.first + 1, self.weight - weight);
        if self.first * 2 > self.items.len() {
            let (first, len) = (core::mem::take(&mut self.first), self.items.len());
            self.items.copy_within(first.., 0);
            self.items.truncate(len - first);
        }
        Some(item)
    }
}
