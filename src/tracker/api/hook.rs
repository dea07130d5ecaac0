//! Telling a tracker about an allocation from generated code.

use core::panic::Location;

use super::Tracker;
use crate::Name;
use crate::names::Site;
use crate::sys::Slot;
use crate::tracker::ledger::Birth;

/// Lets generated machine code tell a tracker about the objects that it allocates inline.
///
/// After bumping its allocation pointer, the code calls [`AllocHook::call`] by the C calling convention, with
/// the hook's address as the first argument. So the hook must not move while that code can run. Emit the call
/// only if [`memcheck::is_running`](crate::memcheck::is_running). Keep a frame pointer, so that the
/// allocation's stack trace continues through the generated code. `examples/jit.rs` does all of this.
///
/// ```
#[doc = example_setup!(region)]
/// let hook = grindmark::AllocHook::new(&tracker, Name::from_static("Pair"));
/// // Generated code does what this does.
/// grindmark::AllocHook::call(&hook, start, 24);
/// ```
#[derive(Debug)]
pub struct AllocHook<'tracker> {
    tracker: &'tracker Tracker,
    name: Name,
    site: Slot<Site>,
}

impl<'tracker> AllocHook<'tracker> {
    /// Creates a hook for objects called `name`. Reports give the line of this call as their allocation site.
    ///
    /// ```
    /// # use grindmark::{Name, Tracker};
    /// static TRACKER: Tracker = Tracker::new();
    /// let hook = Box::new(grindmark::AllocHook::new(&TRACKER, Name::from_static("Pair")));
    /// ```
    #[must_use]
    #[track_caller]
    pub fn new(tracker: &'tracker Tracker, name: Name) -> Self {
        Self { tracker, name, site: Slot::new(Location::caller()) }
    }

    /// Records a new object, as [`Tracker::alloc`] does.
    pub extern "C" fn call(&self, at: *const u8, size: usize) {
        if let Some(site) = self.site.get() {
            self.tracker.announce(at, size, self.name, Birth::Undefined, site);
        }
    }
}
