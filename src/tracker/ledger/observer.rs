//! The [`Observer`] trait, through which the ledger reports each change, and the types that it uses.

use super::{Backing, Extent, LabelId, Step};
use crate::names::{Fate, LabelKey};
use crate::support::context::Locked;
use crate::support::store::Id;

/// The checker's state for a byte: inaccessible, accessible but undefined, or defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    NoAccess,
    Undefined,
    Defined,
}

/// The ways in which an allocator's call can contradict the ledger. Each is reported as an error.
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

/// A live or dead object. No other object has the same `id` until this object is removed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Object {
    pub(crate) id: Id,
    pub(crate) region: Id,
    pub(crate) body: Extent,
    pub(crate) red_zone: u16,
    pub(crate) label: LabelId,
    /// Whether its region counts an unreachable object as a leak.
    pub(crate) can_leak: bool,
    /// Whether the object is in an unnamed region, where the observer sets marks but records no objects.
    pub(crate) is_unnamed: bool,
}

/// What placing an object does to the marks on its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Marks {
    /// The body becomes undefined, and the red zones inaccessible. For a dead object the observer may give the
    /// body any mark, because the ledger closes it next.
    Replace,
    /// Like `Replace`, but the body becomes defined, and must not be undefined even for a moment.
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

/// What the ledger expects of a region's memory. The back end compares this with the checker's real state.
#[derive(Clone, Copy, Default)]
pub(crate) struct Inspection {
    /// The heap block that holds the region, and that should still be allocated. Empty if there is none.
    pub(crate) heap_block: Extent,
    /// The addresses of sample bytes that should be inaccessible. Unused slots hold 0.
    pub(crate) closed_bytes: [usize; 32],
    /// An address in the region, or 0. If set, a freed `heap_block` counts only once that byte is in use again.
    pub(crate) only_if_in_use: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Findings {
    AsExpected,
    BlockWasFreed,
    /// The byte at this address should be closed, but is accessible.
    Opened(usize),
}

/// The trait that a back end implements to be told of each change in the ledger.
///
/// The first five methods are all that a checker needs. The others have defaults: they are hints that
/// let the Memcheck back end name objects and save requests.
///
/// The ledger removes an object before it places another over the same bytes, unless the first is a host.
#[expect(unused_variables, reason = "the defaults ignore their arguments")]
pub(crate) trait Observer {
    /// How many aligned bytes share one mark. The ledger closes whole granules where it can, because a checker may
    /// be unable to close one part of a granule until the others are dead too.
    const GRANULE: usize = 1;

    /// Whether to call `condemn`, which takes one more walk through the objects of a sweep.
    const WANTS_CONDEMNED: bool = true;

    /// Marks the bytes of `extent` as inaccessible, undefined or defined.
    fn mark(&mut self, mark: Mark, extent: Extent);

    /// Suppresses reports about closed bytes in `extent` if `is_unchecked`, and otherwise enables them again.
    fn set_unchecked(&mut self, extent: Extent, is_unchecked: bool);

    /// Records a new object, or a dead one if `fate` is a death. `marks` says how to mark its bytes.
    fn add(&mut self, object: &Object, fate: Fate, marks: Marks);

    /// The ledger has forgotten `object`. No marks may change, except on objects passed to `condemn`.
    fn remove(&mut self, object: &Object);

    /// The allocator has made a call that contradicts the ledger.
    fn mistake(&mut self, mistake: Mistake, at: usize);

    /// Returns `Ok` if the observer can take the events of one more update, which adds or removes a few
    /// objects.
    fn room(&self) -> Step {
        Ok(())
    }

    /// Allocates the memory for which a method returned `Pause::Supply`. Returns `None` if memory has run out.
    fn supply(&mut self, proof: Locked<'_>, capacity: Capacity) -> Option<()> {
        Some(())
    }

    /// The ledger is adding a label. Returns `None` if memory has run out.
    fn add_label(&mut self, proof: Locked<'_>, label: LabelId, key: LabelKey) -> Option<()> {
        Some(())
    }

    /// An object of `size` bytes is about to get `label`. The observer may pause to get ready for it.
    fn prepare(&mut self, label: LabelId, size: usize) -> Step {
        Ok(())
    }

    /// Marks `extent` undefined, and records an object with `label` as the origin of the undefined bytes.
    fn mark_unwritten(&mut self, label: LabelId, extent: Extent) {
        self.mark(Mark::Undefined, extent);
    }

    /// Records each named part (field) of a new, undefined object as the origin of that part's bytes.
    fn mark_parts_unwritten(&mut self, object: &Object) {}

    /// A tracker has added `region`. `tracker` is that tracker's serial number, which is never reused.
    fn add_region(&mut self, region: Id, tracker: u64) {}

    /// The bytes of `region` are now `extent`, which is empty once the region is removed. No marks change.
    fn set_extent(&mut self, region: Id, extent: Extent, backing: Backing) {}

    /// A region has been reset, and its memory may now be freed or unmapped without notice.
    fn retire(&mut self, extent: Extent, backing: Backing) {}

    /// Whether the ledger should make garbage regions unnamed, so that their objects get only marks.
    fn omits_names(&self) -> bool {
        false
    }

    /// The extent of the unnamed region whose entry is `entry` has changed from `old` to `new`. `old` is empty
    /// when the region becomes unnamed, and `new` is empty when it stops being unnamed. No marks change.
    fn set_unnamed(&mut self, entry: Id, old: Extent, new: Extent) {}

    /// `Some(start)` says that the region whose entry is `entry` starts at `start`, and is *vacant*: it has no
    /// live, named object. `None` says that the region now has such an object, or has been removed.
    fn set_vacant(&mut self, entry: Id, start: Option<usize>) {}

    /// A zero-sized object has been allocated in a region where it can leak. No marks change.
    fn add_empty(&mut self, object: &Object) {}

    /// The current operation will remove this object, so the observer may close its bytes from now on.
    fn condemn(&mut self, id: Id) {}

    /// A sweep is about to kill roughly `count` objects in `range`. A `count` of 0 says that it has ended.
    fn set_sweep(&mut self, count: usize, range: Extent) {}

    /// A dead object's bytes in `region` are about to be reused, for the first time since it was added or
    /// resized.
    fn begin_reuse(&mut self, region: Extent) {}

    /// Removes a dead object because its bytes are being allocated again. The observer may also close any other
    /// dead objects that lie within `closed`, a range that contains no opening.
    fn reuse(&mut self, object: &Object, closed: Extent) {
        self.remove(object);
    }

    /// A live object has moved from `from` to `to`. The observer may apply `marks` to the new bytes and return
    /// `marks`, or leave the bytes as they are and return `Marks::Keep`.
    fn relocate(&mut self, from: &Object, to: &Object, marks: Marks) -> Marks {
        Marks::Keep
    }

    /// A live object has a new label. This changes no marks.
    fn rename(&mut self, object: &Object) {}

    /// A live object has gained its first nested region (`is_host`), or has lost its last.
    fn set_host(&mut self, object: &Object, is_host: bool) {}

    /// Reports a live object as a leak. The object stays live.
    fn report_leak(&mut self, object: &Object) -> Step {
        Ok(())
    }

    /// The process is exiting, so the observer may close the bytes of every dead object.
    fn exit(&mut self) -> Step {
        Ok(())
    }
}
