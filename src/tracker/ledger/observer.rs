//! What the ledger says about each change that it makes, and what it asks in return.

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
    /// An [`Inspection`] is waiting for its [`Findings`].
    Inspect,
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
    RangeSpansRegions,
    RegionOverlaps,
    NoRegion,
    RegionWasFreed,
}

/// A live or dead object. Its `id` is unique until it is removed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Object {
    pub(crate) id: Id,
    pub(crate) region: Id,
    /// Its bytes, without the red zones.
    pub(crate) body: Extent,
    pub(crate) red_zone: u16,
    pub(crate) label: LabelId,
    /// Whether its region counts an unreachable object as a leak.
    pub(crate) can_leak: bool,
    /// Whether the observer follows its region's objects only by their marks.
    pub(crate) is_unnamed: bool,
}

/// What placing an object does to the marks on its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Marks {
    /// Its body becomes undefined, and its red zones off limits. A dead object's body may get any
    /// mark, as the ledger closes it next.
    Replace,
    /// The same, but its body becomes defined, and is not undefined even for a moment.
    Define,
    /// No mark changes, even for a moment: another thread may be using the bytes.
    Keep,
}

/// The highest ids that the observer must have room for.
#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    pub(crate) entries: usize,
    pub(crate) regions: usize,
}

/// What the ledger believes about a region's memory, to be compared with the facts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Inspection {
    /// The heap block that holds the region, or empty.
    pub(crate) heap_block: Extent,
    /// Some bytes that should be off limits. Unused places hold 0.
    pub(crate) closed_bytes: [usize; 32],
    /// If not 0, a freed block only counts while this byte is accessible.
    pub(crate) only_if_in_use: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Findings {
    AsExpected,
    BlockWasFreed,
    /// This byte is accessible.
    Opened(usize),
}

/// Follows the ledger. The mirror is the real one, and the ledger's tests have their own.
///
/// The ledger never places an object over one that it has not yet removed, unless that is a host.
pub(crate) trait Observer {
    /// Whether it can take the events of one more step. A step adds or removes a few objects.
    fn room(&self) -> Step;

    /// Gets whatever one of its methods paused for. `None` if memory has run out.
    fn supply(&mut self, cpu: SimulatedCpu<'_>, capacity: Capacity) -> Option<()>;

    /// The label of objects that are called `name` and born at `site`.
    fn label(&mut self, name: Name, site: Site) -> Result<LabelId, Pause>;

    /// The label of objects that are called `name`, and born where those of `old` are.
    fn relabel(&mut self, old: LabelId, name: Name) -> Result<LabelId, Pause>;

    /// Called before an object of `size` bytes gets this label.
    fn prepare(&mut self, label: LabelId, size: usize) -> Step;

    fn mistake(&mut self, mistake: Mistake, at: usize);

    fn mark(&mut self, mark: Mark, extent: Extent);

    /// Marks bytes undefined, with an object of this label as their origin.
    fn mark_unwritten(&mut self, label: LabelId, extent: Extent);

    /// Gives each named part of a new, undefined object its own origin.
    fn mark_parts_unwritten(&mut self, object: &Object);

    /// Whether a use of bytes in `extent` that are off limits is let through.
    fn set_unchecked(&mut self, extent: Extent, is_unchecked: bool);

    /// `tracker` is a number that no other tracker ever has.
    fn add_region(&mut self, region: Id, tracker: u64);

    /// Whether garbage regions are to be unnamed.
    fn omits_names(&self) -> bool;

    /// The unnamed region with this entry spanned `old`, and now spans `new`. `old` is empty when it
    /// begins to be one, and `new` when it stops. Changes no marks.
    fn set_unnamed(&mut self, entry: Id, old: Extent, new: Extent);

    /// The region with this entry has no live, named object and starts at `start`. `None` once it has
    /// one, or is removed.
    fn set_vacant(&mut self, entry: Id, start: Option<usize>);

    fn add(&mut self, object: &Object, fate: Fate, marks: Marks);

    /// The first object of no size at its address, in a region where it can leak. Changes no marks.
    fn add_empty(&mut self, object: &Object);

    /// This operation will remove the object, and from now on its bytes may become off limits.
    fn condemn(&mut self, id: Id);

    /// A sweep of about `count` objects in `range` begins. 0 ends it.
    fn set_sweep(&mut self, count: usize, range: Extent);

    /// Changes no marks, except those of condemned objects.
    fn remove(&mut self, object: &Object);

    /// Bytes of this region are about to get their second occupant.
    fn begin_reuse(&mut self, region: Extent);

    /// Removes a dead object because its bytes are handed out again. It may close other dead
    /// objects that lie in `closed`, where no byte is open.
    fn reuse(&mut self, object: &Object, closed: Extent);

    /// The live object `from` is now `to`. With `Marks::Replace` the observer may replace the marks
    /// of `to`. Returns whether it did.
    fn relocate(&mut self, from: &Object, to: &Object, marks: Marks) -> Marks;

    /// A live object has a new label. Changes no marks.
    fn rename(&mut self, object: &Object);

    /// A live object has got its first nested region, or has lost its last.
    fn set_host(&mut self, object: &Object, is_host: bool);

    /// Reports a live object as a leak. It stays live.
    fn report_leak(&mut self, object: &Object) -> Step;

    /// The process is ending, and every dead object's bytes may be closed.
    fn exit(&mut self) -> Step;
}
