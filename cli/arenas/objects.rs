//! Reports an arena's allocations, frees and resizes to the tracker. Nothing here is specific to bumpalo.
//!
//! In padded mode, each block is followed by room for two red zones: one for it, and one for the next block.

use core::alloc::Layout;
use core::cell::Cell;
use core::panic::Location;
use core::ptr::NonNull;

use super::IS_PADDED;
use super::tracker::{Name, Table, Text, table};

pub const RED_ZONE: usize = 16;
const RECENT_NAMES: usize = 61;

/// A type's name, and the line that allocates it.
type Birth = (&'static str, &'static Location<'static>);

/// A block that is growing or shrinking.
#[derive(Clone, Copy)]
struct Change {
    old: *mut u8,
    old_size: usize,
    new_size: usize,
    birth: Birth,
    /// Whether this resize has been reported to the tracker yet.
    is_told: bool,
}

super::std::thread_local! {
    /// The type name and call site that `naming` has set for the next allocation.
    static BIRTH: Cell<Option<Birth>> = const { Cell::new(None) };
    static CHANGE: Cell<Option<Change>> = const { Cell::new(None) };
    static NAMES: [Cell<Option<(Birth, Name)>>; RECENT_NAMES] = const { [const { Cell::new(None) }; RECENT_NAMES] };
}

/// The return type of one of the arena's allocating functions.
pub trait Outcome {
    fn address(&self) -> Option<*mut u8>;
}

impl<T: ?Sized> Outcome for NonNull<T> {
    fn address(&self) -> Option<*mut u8> {
        Some(self.as_ptr().cast())
    }
}

impl<T: Outcome, E> Outcome for Result<T, E> {
    fn address(&self) -> Option<*mut u8> {
        self.as_ref().ok()?.address()
    }
}

/// A type in which the arena passes a block's new size: `usize` or `Layout`.
pub trait Size {
    fn bytes(self) -> usize;
}

impl Size for usize {
    fn bytes(self) -> usize {
        self
    }
}

impl Size for Layout {
    fn bytes(self) -> usize {
        self.size()
    }
}

pub struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Names the next allocation after `T` until the returned guard is dropped, unless an outer call has named it.
/// No user code may run before that allocation, or a different allocation could take the name.
#[track_caller]
pub fn naming<T: ?Sized>() -> impl Sized {
    let birth = (core::any::type_name::<T>(), Location::caller());
    BIRTH.set(BIRTH.get().or(Some(birth)));
    Finally(|| BIRTH.set(None))
}

#[track_caller]
fn take_birth() -> Birth {
    BIRTH.take().unwrap_or(("[u8]", Location::caller()))
}

/// Runs `work` with `BIRTH` and `CHANGE` cleared, because the global allocator may itself use an arena.
pub fn apart<R>(work: impl FnOnce() -> R) -> R {
    let (birth, change) = (BIRTH.take(), CHANGE.take());
    let _restore = Finally(|| (BIRTH.set(birth), CHANGE.set(change)).0);
    work()
}

pub fn announce(table: &Table, is_padded: bool, at: *const u8, size: usize, birth: Birth) {
    let (text, site) = birth;
    let slot = (text.as_ptr() as usize ^ site as *const Location<'_> as usize) % RECENT_NAMES;
    let is_it =
        |((other, at), _): &(Birth, Name)| core::ptr::eq(*other, text) && core::ptr::eq(*at, site);
    let name = NAMES.with(|recent| {
        // SAFETY: both `Text` values were made from a `str`.
        let new = || unsafe { (table.name)(Text::new(text), Text::new(site.file()), site.line()) };
        let name = recent[slot].get().filter(is_it).map_or_else(new, |(_, name)| name);
        recent[slot].set(Some((birth, name)));
        name
    });
    // SAFETY: `name` came from `table.name`.
    unsafe { (table.alloc)(is_padded, at, size, name) };
}

fn padded(layout: Layout) -> Layout {
    let size = layout.size().saturating_add(2 * RED_ZONE);
    let padded = Layout::from_size_align(size, layout.align()).ok();
    padded.filter(|_| IS_PADDED && layout.size() > 0).unwrap_or(layout)
}

/// Calls `real`, the arena's own allocation, with any padding added, and reports the new object.
#[track_caller]
pub fn allocate<R: Outcome>(layout: Layout, real: impl FnOnce(Layout) -> R) -> R {
    let Some(table) = table() else { return real(layout) };
    let (birth, outcome) = (take_birth(), real(padded(layout)));
    // During a resize, `tell` reports the new block as a move, so do not report an allocation here.
    if let Some(at) = outcome.address().filter(|_| layout.size() > 0 && CHANGE.get().is_none()) {
        announce(table, IS_PADDED, at, layout.size(), birth);
    }
    outcome
}

/// Reports a free. Returns `true` in padded mode, where the arena must not reuse the bytes.
pub fn free(at: NonNull<u8>, layout: Layout) -> bool {
    let Some(table) = table() else { return false };
    if layout.size() > 0 && CHANGE.get().is_none() {
        (table.free)(IS_PADDED, at.as_ptr());
    }
    IS_PADDED
}

/// Calls `real`, the arena's own grow or shrink, and reports the resize unless `copy` has already done so.
#[track_caller]
pub fn change<R: Outcome>(
    old: NonNull<u8>,
    layout: Layout,
    new: impl Size,
    real: impl FnOnce() -> R,
) -> R {
    let Some(table) = table().filter(|_| CHANGE.get().is_none()) else { return real() };
    let (old, old_size, new_size) = (old.as_ptr(), layout.size(), new.bytes());
    CHANGE.set(Some(Change { old, old_size, new_size, birth: take_birth(), is_told: false }));
    let _end = Finally(|| CHANGE.set(None));
    let outcome = real();
    if let Some((change, at)) = CHANGE.get().filter(|it| !it.is_told).zip(outcome.address()) {
        // SAFETY: nothing is copied.
        unsafe { tell(table, change, at, 0) };
    }
    outcome
}

/// # Safety
///
/// `copied` bytes must be readable at `change.old` and writable at `to`.
unsafe fn tell(table: &Table, change: Change, to: *mut u8, copied: usize) {
    CHANGE.set(Some(Change { is_told: true, ..change }));
    match (change.old_size, change.new_size) {
        (0, 0) => {}
        (0, size) => announce(table, IS_PADDED, to, size, change.birth),
        (_, 0) => (table.free)(IS_PADDED, change.old),
        // SAFETY: as the caller promised.
        (_, size) => unsafe { (table.reallocate)(IS_PADDED, change.old, to, size, copied) },
    }
}

/// Returns the layout to allocate when the arena tries to grow its last block in place by `more`. In padded
/// mode this is a whole new block, so that the old block dies and stale pointers to it are caught.
pub fn extension(more: Layout) -> Layout {
    let Some(change) = CHANGE.get().filter(|_| IS_PADDED) else { return more };
    // An empty block has no padding, so it can't grow in place. Ask for an impossible size to make that fail.
    let size = if change.old_size == 0 { isize::MAX as usize / 2 } else { change.new_size };
    Layout::from_size_align(size, more.align()).map_or(more, padded)
}

/// Replaces the arena's `ptr::copy` during a resize, so that the tracker sees the copy as a move.
///
/// # Safety
///
/// As for `ptr::copy`.
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    let Some((table, change)) = table().zip(CHANGE.get().filter(|it| !it.is_told)) else {
        // SAFETY: as the caller promised.
        return unsafe { from.copy_to(to, len) };
    };
    // If the arena copies too much, read the excess bytes now, so the error names the block while it is live.
    for offset in change.old_size..len.min(change.old_size + RED_ZONE) {
        // SAFETY: as the caller promised.
        core::hint::black_box(unsafe { from.add(offset).read_volatile() });
    }
    // SAFETY: as the caller promised.
    unsafe { tell(table, change, to, len.min(change.old_size).min(change.new_size)) };
}
