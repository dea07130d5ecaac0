//! Holds freed memory back for a while, so that a stale pointer finds it still dead.

use crate::support::lock::{self, Guarded};
use crate::support::table::Table;

/// A queue with a bound on its total weight. Only for use under Memcheck.
pub(super) struct Quarantine<T: Copy>(Guarded<Queue<T>>);

struct Queue<T: Copy> {
    /// The items from `first` on are held, oldest first.
    items: Table<(T, usize)>,
    first: usize,
    weight: usize,
}

impl<T: Copy> Quarantine<T> {
    pub(super) const fn new() -> Self {
        Self(Guarded::new(Queue { items: Table::new(), first: 0, weight: 0 }))
    }

    /// Holds `item`, then releases the oldest items while they weigh more than `limit` in all.
    pub(super) fn hold(&self, item: T, weight: usize, limit: usize, mut release: impl FnMut(T)) {
        let held = self.with(|queue| {
            queue.items.extend(&[(item, weight)])?;
            queue.weight += weight;
            Some(queue.weight > limit)
        });
        match held {
            None => release(item),
            Some(true) => _ = self.shrink_to(limit, release),
            Some(false) => {}
        }
    }

    /// Returns whether it released any. `release` runs outside the lock, so it may allocate.
    pub(super) fn shrink_to(&self, limit: usize, release: impl FnMut(T)) -> bool {
        let oldest = |queue: &mut Queue<T>| {
            let (item, weight) = *queue.items.get(queue.first).filter(|_| queue.weight > limit)?;
            (queue.first, queue.weight) = (queue.first + 1, queue.weight - weight);
            if queue.first * 2 > queue.items.len() {
                let (first, len) = (core::mem::take(&mut queue.first), queue.items.len());
                queue.items.copy_within(first.., 0);
                queue.items.truncate(len - first);
            }
            Some(item)
        };
        core::iter::from_fn(|| self.with(oldest)).map(release).count() > 0
    }

    fn with<R>(&self, work: impl FnOnce(&mut Queue<T>) -> Option<R>) -> Option<R> {
        // SAFETY: the lock is held, and the borrow ends with the closure.
        lock::with(|| work(unsafe { self.0.get() })).flatten()
    }
}
