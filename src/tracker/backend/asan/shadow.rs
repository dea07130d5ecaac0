//! The ledger's observer. It poisons and unpoisons bytes, and remembers where each object was born and died.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::stacks::{MOST_FRAMES, StackId, Stacks};
use crate::names::Fate;
use crate::support::context::Locked;
use crate::support::store::Id;
use crate::support::table::Table;
use crate::sys::asan::{self, Frame};
use crate::tracker::ledger::{
    Backing, Capacity, Extent, LabelId, Mark, Marks, Mistake, Object, Observer, Step,
};

/// Every object has a birth, so those traces are short. A death's is whole, to show the call that a pointer was
/// held across.
const BIRTH_FRAMES: usize = 16;
/// How many moves may be in progress at once and still pass the stack of the birth on to their dead objects.
const MOVES: usize = 8;

/// An error to report once the lock is free.
#[derive(Clone, Copy)]
pub(super) enum Error {
    Mistake(Mistake, usize),
    Leak(usize),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Life {
    pub(super) birth: StackId,
    pub(super) death: StackId,
}

#[derive(Clone, Copy, Default)]
struct Region {
    extent: [usize; 2],
    /// Whether LeakSanitizer has been told to read it.
    is_root: bool,
}

pub(crate) struct Shadow {
    /// By the id of an object's entry.
    pub(super) lives: Table<Life, true>,
    pub(super) stacks: Stacks,
    regions: Table<Region, true>,
    /// The ranges that an `access_all` keeps open.
    unchecked: Table<Extent, true>,
    /// The ranges whose `access_all` has ended, and whose gaps the ledger must close again.
    pub(super) to_close: Table<Extent, true>,
    pub(super) errors: Table<Error, true>,
    /// The old address and the birth of each of the latest moves.
    moves: [(usize, StackId); MOVES],
    move_count: usize,
    /// `verify` can't tell an unwritten field from a written one. So once a program uses it, a new object that
    /// reuses a dead one's bytes has the old pointers in them overwritten.
    pub(crate) overwrites_pointers: bool,
    /// A range that covers every region that there has been.
    hull: Extent,
    /// What is known of the call in progress.
    frame: Frame,
    stack: StackId,
    has_reused: bool,
    last_closed: Extent,
}

/// Where `Shadow::regions` is, and its length, for [`open_all_regions`].
static REGIONS: AtomicPtr<Region> = AtomicPtr::new(ptr::null_mut());
static REGION_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Unpoisons every region. This needs no lock, as it is for when the lock's holder has been interrupted.
#[cold]
pub(super) fn open_all_regions() {
    for at in 0..REGION_COUNT.load(Acquire) {
        // SAFETY: a table of regions is never unmapped once it is published, and each extent in it is a region's.
        unsafe {
            let [lo, hi] = REGIONS.load(Relaxed).add(at).read_volatile().extent;
            asan::open(lo, hi);
        }
    }
}

#[inline(always)]
fn open(extent: Extent) {
    // SAFETY: the ledger marks only the bytes of regions, and the lock is held.
    unsafe { asan::open(extent.lo, extent.hi) }
}

impl Shadow {
    pub(super) const fn new() -> Self {
        Self {
            lives: Table::new(),
            stacks: Stacks::new(),
            regions: Table::new(),
            unchecked: Table::new(),
            to_close: Table::new(),
            errors: Table::new(),
            moves: [(0, StackId::NONE); MOVES],
            move_count: 0,
            overwrites_pointers: false,
            hull: Extent::EMPTY,
            frame: ptr::null(),
            stack: StackId::NONE,
            has_reused: false,
            last_closed: Extent::EMPTY,
        }
    }

    /// # Safety
    ///
    /// `frame` must be that of the call in progress, and stay so until the ledger has finished its operation.
    #[inline(always)]
    pub(super) unsafe fn begin_call(&mut self, frame: Frame) {
        (self.frame, self.stack, self.has_reused) = (frame, StackId::NONE, false);
        self.last_closed = Extent::EMPTY;
    }

    /// Returns the stack of the call in progress. Only the first use in a call walks it.
    #[inline(always)]
    fn stack(&mut self, most: usize) -> StackId {
        if self.stack == StackId::NONE {
            // SAFETY: as the caller of `begin_call` promised.
            self.stack = unsafe { self.stacks.add(self.frame, most) };
        }
        self.stack
    }

    /// Poisons the parts of `extent` that no `access_all` keeps open.
    fn close(&self, extent: Extent) {
        match self.unchecked.iter().find(|it| !it.within(extent).is_empty()) {
            Some(&kept) => extent
                .outside(kept)
                .into_iter()
                .filter(|it| !it.is_empty())
                .for_each(|it| self.close(it)),
            // SAFETY: as in `open`.
            None => unsafe { asan::close(extent.lo, extent.hi) },
        }
    }

    #[inline(always)]
    fn overwrite_old_pointers(&self, extent: Extent) {
        if self.overwrites_pointers && self.has_reused {
            // SAFETY: the bytes have been in use, and the allocator has said that they now hold nothing.
            unsafe { asan::overwrite_pointers(extent.lo, extent.hi, self.hull.lo, self.hull.hi) }
        }
    }

    #[inline(always)]
    fn open_body(&self, object: &Object) {
        if object.red_zone > 0 {
            object
                .body
                .grown(object.red_zone as usize)
                .outside(object.body)
                .into_iter()
                .for_each(|it| self.close(it));
        }
        open(object.body);
    }
}

impl Observer for Shadow {
    const GRANULE: usize = 8;
    const WANTS_CONDEMNED: bool = false;

    #[inline]
    fn mark(&mut self, mark: Mark, mut extent: Extent) {
        if mark != Mark::NoAccess {
            self.last_closed = Extent::EMPTY;
            return open(extent);
        }
        // The first bytes of a granule can be closed only along with the rest, or after it.
        if self.last_closed.hi == extent.lo {
            extent.lo = self.last_closed.lo.max(extent.lo - extent.lo % Self::GRANULE);
        }
        self.last_closed = extent;
        self.close(extent);
    }

    fn set_unchecked(&mut self, extent: Extent, is_unchecked: bool) {
        if is_unchecked {
            open(extent);
            self.unchecked.extend(&[extent]);
            return;
        }
        while let Some(at) = self.unchecked.iter().position(|it| !it.within(extent).is_empty()) {
            let (old, last) = (self.unchecked[at], self.unchecked.len() - 1);
            self.unchecked.swap(at, last);
            self.unchecked.truncate(last);
            old.outside(extent)
                .into_iter()
                .filter(|it| !it.is_empty())
                .for_each(|it| _ = self.unchecked.extend(&[it]));
        }
        self.to_close.extend(&[extent]);
    }

    #[inline(always)]
    fn add(&mut self, object: &Object, fate: Fate, marks: Marks) {
        let id = object.id as usize;
        if fate == Fate::Live {
            self.lives[id] = Life { birth: self.stack(BIRTH_FRAMES), death: StackId::NONE };
            if marks != Marks::Keep {
                self.open_body(object);
            }
            if marks == Marks::Replace {
                self.overwrite_old_pointers(object.body);
            }
            return;
        }
        // A moved object keeps its entry, and what it leaves behind is a new one.
        if fate == Fate::Moved {
            let mut latest_first =
                (1..=MOVES).map(|age| self.moves[self.move_count.wrapping_sub(age) % MOVES]);
            self.lives[id].birth =
                latest_first.find(|it| it.0 == !object.body.lo).map_or(StackId::NONE, |it| it.1);
        }
        self.lives[id].death = self.stack(MOST_FRAMES);
    }

    #[inline(always)]
    fn remove(&mut self, _: &Object) {}

    #[inline(always)]
    fn reuse(&mut self, _: &Object, _: Extent) {
        self.has_reused = true;
    }

    fn mistake(&mut self, mistake: Mistake, at: usize) {
        self.errors.extend(&[Error::Mistake(mistake, at)]);
    }

    fn report_leak(&mut self, object: &Object) -> Step {
        self.errors.extend(&[Error::Leak(object.body.lo)]);
        Ok(())
    }

    fn supply(&mut self, _: Locked<'_>, capacity: Capacity) -> Option<()> {
        self.lives.resize(capacity.entries + 1, Life::default())?;
        if self.regions.len() <= capacity.regions {
            // An interrupted holder may leave the old table in use, so it is copied and kept.
            let mut larger = Table::new();
            larger.extend(&self.regions)?;
            larger.resize(capacity.regions + 1, Region::default())?;
            core::mem::forget(core::mem::replace(&mut self.regions, larger));
            REGIONS.store(self.regions.as_mut_ptr(), Relaxed);
            REGION_COUNT.store(self.regions.len(), Release);
        }
        Some(())
    }

    fn mark_unwritten(&mut self, _: LabelId, extent: Extent) {
        open(extent);
        self.overwrite_old_pointers(extent);
    }

    fn add_empty(&mut self, object: &Object) {
        self.lives[object.id as usize] =
            Life { birth: self.stack(BIRTH_FRAMES), death: StackId::NONE };
    }

    fn relocate(&mut self, from: &Object, to: &Object, marks: Marks) -> Marks {
        // The address is inverted, or LeakSanitizer would take it for a pointer.
        self.moves[self.move_count % MOVES] = (!from.body.lo, self.lives[from.id as usize].birth);
        self.move_count = self.move_count.wrapping_add(1);
        if marks == Marks::Replace {
            self.open_body(to);
            self.overwrite_old_pointers(to.body);
        }
        marks
    }

    /// LeakSanitizer reads heap blocks and stacks anyway, but no mapping unless it is told to.
    fn set_extent(&mut self, region: Id, extent: Extent, backing: Backing) {
        let new = Region {
            extent: [extent.lo, extent.hi],
            is_root: matches!(backing, Backing::Other(_)),
        };
        let old = core::mem::replace(&mut self.regions[region as usize], new);
        for (Region { extent: [lo, hi], is_root }, is_new) in [(new, true), (old, false)] {
            if is_root {
                asan::set_root(lo, hi.saturating_sub(lo), is_new);
            }
        }
        self.hull = self.hull.hull(extent);
    }

    /// `malloc` unpoisons a block when it reuses it. Nothing would do that for other memory.
    fn retire(&mut self, extent: Extent, backing: Backing) {
        if !matches!(backing, Backing::HeapBlock(_)) {
            open(extent);
        }
    }
}
