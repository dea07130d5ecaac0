//! What the ledger says about each change that it makes.

use super::Extent;
use crate::names::{Fate, LabelId, Name, Site};
use crate::support::cpu::SimulatedCpu;
use crate::support::store::Id;

/// Why an operation has stopped short. It goes on when it is called again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    /// The observer must first act on what it has been told.
    Flush,
    /// The ledger or the observer needs [`Ledger::supply`](super::Ledger::supply).
    Supply,
}

pub(crate) type Step = Result<(), Pause>;

/// What the program may do with a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    NoAccess,
    Undefined,
    Defined,
}

/// A call that contradicts the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mistake {
    NoLiveObject,
    ObjectOverlaps,
    OutsideRegions,
    RangeCutsObject,
    RegionOverlaps,
    NoRegion,
}

/// A live or dead object. Its `id` is unique until it is removed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Object {
    pub(crate) id: Id,
    /// Its bytes, without the red zones.
    pub(crate) body: Extent,
    pub(crate) red_zone: u16,
    pub(crate) label: LabelId,
    /// Whether its region counts an unreachable object as a leak.
    pub(crate) can_leak: bool,
}

/// What adding an object does to the marks on its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Marks {
    /// Its body becomes undefined, and its red zones off limits.
    Replace,
    Keep,
}

/// Follows the ledger. The mirror is the real one, and the ledger's tests have their own.
///
/// The ledger never adds an object that overlaps one which it has not yet removed, unless that one
/// is a host.
pub(crate) trait Observer {
    /// Whether it can take the events of one more step. A step adds or removes a few objects.
    fn room(&self) -> Step;

    /// Gets whatever [`Self::room`] or [`Self::label`] paused for, and room for ids up to
    /// `highest_id`. `None` if memory has run out.
    fn supply(&mut self, cpu: SimulatedCpu<'_>, highest_id: usize) -> Option<()>;

    /// The label of objects that are called `name` and born at `site`.
    fn label(&mut self, name: Name, site: Site) -> Result<LabelId, Pause>;

    fn mistake(&mut self, mistake: Mistake, at: usize);

    fn mark(&mut self, mark: Mark, extent: Extent);

    /// Marks bytes undefined, with an object of this label as their origin.
    fn mark_unwritten(&mut self, label: LabelId, extent: Extent);

    /// Gives each named part of a new, undefined object its own origin.
    fn mark_parts_unwritten(&mut self, object: &Object);

    fn add(&mut self, object: &Object, fate: Fate, marks: Marks);

    /// This operation will remove the object, and from now on its bytes may become off limits.
    fn condemn(&mut self, id: Id);

    /// Changes no marks, except those of condemned objects.
    fn remove(&mut self, object: &Object);

    /// The object's body was `from`. Changes no marks.
    fn relocate(&mut self, object: &Object, from: Extent);

    /// A live object has got its first nested region, or has lost its last.
    fn set_host(&mut self, object: &Object, is_host: bool);

    /// The region with this entry has no live object and starts at `start`. `None` once it has one,
    /// or is removed.
    fn set_vacant(&mut self, entry: Id, start: Option<usize>);
}
