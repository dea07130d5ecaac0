//! Tells the tracker of an arena's objects. It knows no arena crate.
//!
//! With padding, each block is followed by room for two red zones: its own, and its neighbour's.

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
    /// Whether the tracker has been told.
    is_told: bool,
}

super::std::thread_local! {
    /// For the next allocation of the call that is running.
    static BIRTH: Cell<Option<Birth>> = const { Cell::new(None) };
    static CHANGE: Cell<Option<Change>> = const { Cell::new(None) };
    static NAMES: [Cell<Option<(Birth, Name)>>; RECENT_NAMES] = const { [const { Cell::new(None) }; RECENT_NAMES] };
}

/// What an allocation returns.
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

/// How a new size is given.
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

/// Runs a function when it is dropped.
pub struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Names the next allocation after `T`, unless an outer call has named it. None of the user's code may
/// run before that allocation, or the name could go to another.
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

/// Runs code that may use another arena, as the global allocator may.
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
        // SAFETY: both texts are those of a `str`.
        let new = || unsafe { (table.name)(Text::new(text), Text::new(site.file()), site.line()) };
        let name = recent[slot].get().filter(is_it).map_or_else(new, |(_, name)| name);
        recent[slot].set(Some((birth, name)));
        name
    });
    // SAFETY: the name is from this table.
    unsafe { (table.alloc)(is_padded, at, size, name) };
}

fn padded(layout: Layout) -> Layout {
    let size = layout.size().saturating_add(2 * RED_ZONE);
    let padded = Layout::from_size_align(size, layout.align()).ok();
    padded.filter(|_| IS_PADDED && layout.size() > 0).unwrap_or(layout)
}

/// Wraps the arena's own allocation.
#[track_caller]
pub fn allocate<R: Outcome>(layout: Layout, real: impl FnOnce(Layout) -> R) -> R {
    let Some(table) = table() else { return real(layout) };
    let (birth, outcome) = (take_birth(), real(padded(layout)));
    // The new place of a block that is changing is announced as a move.
    if let Some(at) = outcome.address().filter(|_| layout.size() > 0 && CHANGE.get().is_none()) {
        announce(table, IS_PADDED, at, layout.size(), birth);
    }
    outcome
}

/// Returns whether the arena must not take the bytes back, so that they stay dead.
pub fn free(at: NonNull<u8>, layout: Layout) -> bool {
    let Some(table) = table() else { return false };
    if layout.size() > 0 && CHANGE.get().is_none() {
        (table.free)(IS_PADDED, at.as_ptr());
    }
    IS_PADDED
}

/// Wraps the arena's own growing or shrinking of a block.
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
/// `copied` bytes can be read from the old block, and written at `to`.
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

/// What to allocate when the last block would grow in place by `more`. With padding it is a whole new
/// block, so that a stale pointer finds the old one dead.
pub fn extension(more: Layout) -> Layout {
    let Some(change) = CHANGE.get().filter(|_| IS_PADDED) else { return more };
    // A block of no size has no padding to grow from, so it asks for what can't be had.
    let size = if change.old_size == 0 { isize::MAX as usize / 2 } else { change.new_size };
    Layout::from_size_align(size, more.align()).map_or(more, padded)
}

/// Takes the place of the arena's own copy of a block that is changing.
///
/// # Safety
///
/// As for `ptr::copy`.
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    let Some((table, change)) = table().zip(CHANGE.get().filter(|it| !it.is_told)) else {
        // SAFETY: as the caller promised.
        return unsafe { from.copy_to(to, len) };
    };
    // What the arena would copy from past the block's end is read first, while the block has its name.
    for offset in change.old_size..len.min(change.old_size + RED_ZONE) {
        // SAFETY: as the caller promised.
        core::hint::black_box(unsafe { from.add(offset).read_volatile() });
    }
    // SAFETY: as the caller promised.
    unsafe { tell(table, change, to, len.min(change.old_size).min(change.new_size)) };
}
