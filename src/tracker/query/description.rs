//! Describes the live or dead object at an address, for `Tracker::describe`.

use core::fmt;

use crate::Name;
use crate::names::{Fate, LabelKey, Whereabouts};
use crate::tracker::ledger::Extent;

/// Whether an object is live, or how it died.
///
/// ```
#[doc = example_setup!(pair)]
/// if let Ok(Some(object)) = tracker.describe(start) {
///     assert_eq!(object.state, grindmark::ObjectState::Live);
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ObjectState {
    /// The object is allocated.
    Live,
    /// The object was freed, individually or as part of a range.
    Freed,
    /// The object's range or region was reset.
    Reset,
    /// The object has moved to another address, or is being copied there now.
    Moved,
}

/// The object at an address, from [`Tracker::describe`](crate::Tracker::describe).
///
/// It displays as `8 bytes inside Closure (24 bytes), which was moved; born at src/vm.rs:56`.
///
/// ```
#[doc = example_setup!(pair)]
/// if let Ok(Some(object)) = tracker.describe(start.wrapping_add(8)) {
///     assert_eq!((object.offset, object.size), (8, 24));
/// }
/// ```
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Description {
    /// The object's name.
    pub name: Name,
    /// The address of the object's first byte.
    pub start: *const u8,
    /// The object's size in bytes, without its red zones.
    pub size: usize,
    /// The offset of the queried address from `start`. In a red zone it is negative, or at least `size`.
    pub offset: isize,
    /// Whether the object is live, or how it died.
    pub state: ObjectState,
    label: LabelKey,
    fate: Fate,
}

impl Description {
    /// Returns `None` if tracking has stopped, and `Some(None)` if there is no object at `at`.
    #[cold]
    pub(crate) fn of(at: usize) -> Option<Option<Self>> {
        query!(|ledger, proof| {
            let object = ledger.object_at(proof, at)?;
            Some(Self::new(at, object.body, ledger.labels.key(object.label), object.fate))
        })
    }

    fn new(at: usize, body: Extent, label: LabelKey, fate: Fate) -> Self {
        let state = match fate {
            Fate::Live | Fate::LiveInNewChunk => ObjectState::Live,
            Fate::Freed => ObjectState::Freed,
            Fate::Reset => ObjectState::Reset,
            Fate::Moved => ObjectState::Moved,
        };
        let (start, size, offset) =
            (body.lo as *const u8, body.len(), at.wrapping_sub(body.lo) as isize);
        Self { name: label.name, start, size, offset, state, label, fate }
    }
}

impl fmt::Display for Description {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { label, size, offset, fate, .. } = *self;
        Whereabouts { label, size, offset, fate }.fmt(out)
    }
}

impl fmt::Debug for Description {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Description({self})")
    }
}
