//! The hooks that need bumpalo's `ChunkFooter`. `cli/src/instrument/arenas/bumpalo.rs` inserts calls to them.

use core::cell::Cell;
use core::ptr::NonNull;

use super::chunks::replace_chunk;
use super::objects::Finally;
use super::tracker::table;
use super::{ChunkFooter, IS_PADDED};

/// The fields of a `Bump` that point at a footer. The first one points at the current chunk's footer.
type Footers<'a> = &'a [&'a Cell<NonNull<ChunkFooter>>];

super::std::thread_local! {
    static IS_COUNTING: Cell<bool> = const { Cell::new(false) };
}

/// Dereferences `footer`. Returns `None` for the sentinel that empty arenas share, whose `data` is itself.
fn real<'a>(footer: NonNull<ChunkFooter>) -> Option<&'a ChunkFooter> {
    // SAFETY: an arena's footers are valid.
    Some(unsafe { footer.as_ref() }).filter(|it| {
        it.data.cast() != footer || it.layout.size() != core::mem::size_of::<ChunkFooter>()
    })
}

/// Runs after bumpalo's own reset, which has released all chunks but one. That one is exchanged for a new chunk,
/// so that its objects stay dead.
pub fn after_reset(footers: Footers<'_>) {
    let Some(old) = real(footers[0].get()) else { return };
    let (data, layout) = (old.data.as_ptr(), old.layout);
    // SAFETY: both chunks have the same layout, so an offset in the old chunk is valid in the new one. The old
    // chunk is not used afterwards.
    unsafe {
        replace_chunk::<ChunkFooter>(data, layout, |fresh| {
            let moved =
                |at: *mut u8| NonNull::new_unchecked(fresh.add(at as usize - data as usize));
            let footer = moved(footers[0].get().as_ptr().cast()).cast::<ChunkFooter>();
            let ptr = Cell::new(moved(old.ptr.get().as_ptr()));
            footer.write(ChunkFooter { data: moved(data), ptr, ..footers[0].get().read() });
            footers.iter().for_each(|it| it.set(footer));
        });
    }
}

/// A guard for bumpalo functions that undo their own allocation by moving the bump pointer back, and may still
/// read the bytes afterwards. The tracker is told of the free only when the guard is dropped.
#[derive(Default)]
pub struct Rewinding(Cell<Option<(NonNull<ChunkFooter>, NonNull<u8>)>>);

impl Rewinding {
    pub fn note(&self, footer: NonNull<ChunkFooter>, is_last: bool) -> bool {
        self.0.set(real(footer).filter(|_| is_last).map(|it| (footer, it.ptr.get())));
        is_last
    }
}

impl Drop for Rewinding {
    fn drop(&mut self) {
        let Some((table, (footer, before))) = table().zip(self.0.get()) else { return };
        let after = real(footer).map_or(0, |it| it.ptr.get().as_ptr() as usize);
        (table.free_range)(
            IS_PADDED,
            before.as_ptr(),
            after.saturating_sub(before.as_ptr() as usize),
        );
    }
}

/// Returns a guard that disables `before_walk`, for bumpalo functions that walk the chunks only to count them.
pub fn counting() -> impl Sized {
    IS_COUNTING.set(true);
    Finally(|| IS_COUNTING.set(false))
}

/// Makes the used part of each chunk accessible, because the program is about to read it, gaps and all.
#[track_caller]
pub fn before_walk(
    footers: Footers<'_>,
    next: fn(&ChunkFooter) -> Option<NonNull<ChunkFooter>>,
    bumps_down: bool,
) {
    let Some(table) = table().filter(|_| !IS_COUNTING.get()) else { return };
    if IS_PADDED {
        panic!(
            "this arena's chunks can't be walked under `cargo grind --arenas=padded`, which has put red zones \
         between their values. Use plain `--arenas` for this program."
        );
    }
    let first = real(footers[footers.len() - 1].get());
    for footer in core::iter::successors(first, |it| real(next(it)?)) {
        let (data, finger) = (footer.data.as_ptr() as usize, footer.ptr.get().as_ptr() as usize);
        let used =
            if bumps_down { finger..footer as *const ChunkFooter as usize } else { data..finger };
        (table.expose)(false, used.start as *const u8, used.len());
    }
}
