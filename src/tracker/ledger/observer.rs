//! What the ledger says about each change that it makes, and what it asks in return.

use super::{Extent, LabelId};
use crate::names::{Fate, LabelKey};
use crate::support::context::Locked;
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

/// What a back end implements, to hear of each change in the ledger.
///
/// The first five methods are all that a checker needs. The others have defaults: they are hints that
/// let the Memcheck back end name objects and save requests.
///
/// The ledger removes an object before it places another over it, unless the first is a host.
#[expect(unused_variables, reason = "the defaults ignore their arguments")]
pub(crate) trait Observer {
    /// Sets what the program may do with these bytes.
    fn mark(&mut self, mark: Mark, extent: Extent);

    /// Turns the reports about closed bytes in `extent` off, or on again.
    fn set_unchecked(&mut self, extent: Extent, is_unchecked: bool);

    /// An object has been born, or has died with this fate. `marks` says what to do to its bytes.
    fn add(&mut self, object: &Object, fate: Fate, marks: Marks);

    /// The ledger has forgotten an object. This changes no marks, except those of condemned objects.
    fn remove(&mut self, object: &Object);

    /// The allocator has made a call that contradicts the ledger.
    fn mistake(&mut self, mistake: Mistake, at: usize);

    /// Returns `Ok` if the observer can take the events of one more step, which adds or removes a few
    /// objects.
    fn room(&self) -> Step {
        Ok(())
    }

    /// Gets the memory that one of these methods has paused for. Returns `None` if there is none.
    fn supply(&mut self, proof: Locked<'_>, capacity: Capacity) -> Option<()> {
        Some(())
    }

    /// The ledger is adding a label. Returns `None` if memory has run out.
    fn add_label(&mut self, proof: Locked<'_>, label: LabelId, key: LabelKey) -> Option<()> {
        Some(())
    }

    /// An object of `size` bytes is about to get this label.
    fn prepare(&mut self, label: LabelId, size: usize) -> Step {
        Ok(())
    }

    /// Marks bytes undefined, with an object of this label as their origin.
    fn mark_unwritten(&mut self, label: LabelId, extent: Extent) {
        self.mark(Mark::Undefined, extent);
    }

    /// Gives each named part of a new, undefined object its own origin.
    fn mark_parts_unwritten(&mut self, object: &Object) {}

    /// A tracker has added a region. `tracker` is a number that no other tracker ever has.
    fn add_region(&mut self, region: Id, tracker: u64) {}

    /// Whether garbage regions are to be unnamed.
    fn omits_names(&self) -> bool {
        false
    }

    /// The unnamed region with this entry spanned `old`, and now spans `new`. `old` is empty when the
    /// region becomes unnamed, and `new` when it stops being so. This changes no marks.
    fn set_unnamed(&mut self, entry: Id, old: Extent, new: Extent) {}

    /// The region with this entry starts at `start` and has no live, named object. `start` is `None` once
    /// it has one, or is removed.
    fn set_vacant(&mut self, entry: Id, start: Option<usize>) {}

    /// An object of no size has been born, in a region where it can leak. This changes no marks.
    fn add_empty(&mut self, object: &Object) {}

    /// The current operation will remove this object, so the observer may close its bytes from now on.
    fn condemn(&mut self, id: Id) {}

    /// A sweep of about `count` objects in `range` begins. A count of 0 ends it.
    fn set_sweep(&mut self, count: usize, range: Extent) {}

    /// Some bytes of this region are about to get their second occupant.
    fn begin_reuse(&mut self, region: Extent) {}

    /// Removes a dead object because its bytes are handed out again. The observer may also close other
    /// dead objects that lie in `closed`, where no byte is open.
    fn reuse(&mut self, object: &Object, closed: Extent) {
        self.remove(object);
    }

    /// The live object `from` is now `to`. The observer may apply `marks` to `to`, or keep its marks.
    /// It returns which it did.
    fn relocate(&mut self, from: &Object, to: &Object, marks: Marks) -> Marks {
        Marks::Keep
    }

    /// A live object has a new label. This changes no marks.
    fn rename(&mut self, object: &Object) {}

    /// A live object has got its first nested region, or has lost its last.
    fn set_host(&mut self, object: &Object, is_host: bool) {}

    /// Reports a live object as a leak. The object stays live.
    fn report_leak(&mut self, object: &Object) -> Step {
        Ok(())
    }

    /// The process is ending, so every dead object's bytes may be closed.
    fn exit(&mut self) -> Step {
        Ok(())
    }
}
