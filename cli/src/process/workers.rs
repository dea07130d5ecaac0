//! Keeps the number of processes that run at once within `-j`.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

pub struct Workers {
    count: usize,
    idle: Mutex<usize>,
    has_changed: Condvar,
}

impl Workers {
    pub fn new(count: NonZeroUsize) -> Self {
        Self { count: count.get(), idle: Mutex::new(count.get()), has_changed: Condvar::new() }
    }

    /// Calls `work` on the items in parallel. Starts them in order, and returns the results in that order.
    pub fn map<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        let next = AtomicUsize::new(0);
        let take_turns = || {
            let mut results = Vec::new();
            loop {
                let _busy = self.occupy();
                let at = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(at) else { return results };
                results.push((at, work(item)));
            }
        };
        let mut results: Vec<(usize, R)> = thread::scope(|scope| {
            let threads: Vec<_> =
                (0..self.count.min(items.len())).map(|_| scope.spawn(take_turns)).collect();
            let joined = threads.into_iter().map(|it| it.join());
            joined
                .flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        results.sort_by_key(|(at, _)| *at);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Like [`Self::map`], but for a caller that is already running as a worker. The caller gives up its slot
    /// while it waits, so that the new items can use that slot.
    pub fn map_within<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        drop(Busy(self));
        let results = self.map(items, work);
        std::mem::forget(self.occupy());
        results
    }

    pub fn count(&self) -> usize {
        self.count
    }

    fn occupy(&self) -> Busy<'_> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = self.has_changed.wait_while(idle, |idle| *idle == 0);
        *idle.unwrap_or_else(PoisonError::into_inner) -= 1;
        Busy(self)
    }
}

struct Busy<'a>(&'a Workers);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        *self.0.idle.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.0.has_changed.notify_one();
    }
}
