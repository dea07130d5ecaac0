//! A [`Quarantine`] that any thread may use, also from inside the global allocator.

use crate::Quarantine;
use crate::tracker::backend::Shared;

/// Only for use under a checker.
pub(super) struct SharedQuarantine<T: Copy>(Shared<Quarantine<T>>);

impl<T: Copy> SharedQuarantine<T> {
    pub(super) const fn new(max_bytes: usize) -> Self {
        Self(Shared::new(Quarantine::new(max_bytes)))
    }

    /// Holds `item`, then passes the oldest items to `release` until the quarantine is within its limit.
    /// `release` runs outside any step or lock, so it may allocate.
    pub(super) fn hold(&self, item: T, bytes: usize, mut release: impl FnMut(T)) {
        let grow_and_push = || {
            self.0.locked(|held, _| {
                held.make_room();
                held.push(item, bytes).ok()
            })?
        };
        match self.0.in_step(|held, _| held.push(item, bytes).ok()).flatten().or_else(grow_and_push)
        {
            None => release(item),
            Some(true) => _ = self.release_each(Quarantine::release_excess, release),
            Some(false) => {}
        }
    }

    /// Passes every held item to `release`, and returns whether there were any.
    pub(super) fn release_all(&self, release: impl FnMut(T)) -> bool {
        self.release_each(Quarantine::release, release)
    }

    fn release_each(
        &self,
        next: fn(&mut Quarantine<T>) -> Option<T>,
        release: impl FnMut(T),
    ) -> bool {
        core::iter::from_fn(|| self.0.in_step(|held, _| next(held))?).map(release).count() > 0
    }
}
