//! Tells the tracker of an arena's chunks, and holds them back once they are released. It knows no arena
//! crate, only that a chunk may end in a footer.
//!
//! ```text
//! | slack, with padding | objects: a region of garbage | footer: one object, in a region of its own |
//! ```
//!
//! Memcheck leaves a heap block that holds objects out of its leak search. So the footer is an object
//! that can leak, and a lost arena is still found. A pointer to a value does not keep that footer, so the
//! library hands the chunks back at exit where it can, and Memcheck then judges them as it would alone.

use core::alloc::Layout;

use super::IS_PADDED;
use super::objects::{RED_ZONE, apart};
use super::std::alloc;
use super::std::sync::{Mutex, PoisonError};
use super::tracker::{Table, table};

const HELD_BYTES: usize = 16 << 20;
const HELD_CHUNKS: usize = 1024;

#[derive(Clone, Copy)]
struct Chunk {
    // Each keeps the chunk reachable: the first once it has been handed back, and the second until then.
    start: usize,
    footer: usize,
    layout: Layout,
}

/// A ring of released chunks. It uses no allocator, as the program may be counting its calls.
struct Held {
    chunks: [Option<Chunk>; HELD_CHUNKS],
    oldest: usize,
    count: usize,
    bytes: usize,
}

static HELD: Mutex<Held> =
    Mutex::new(Held { chunks: [None; HELD_CHUNKS], oldest: 0, count: 0, bytes: 0 });

/// Room for the red zone before the first object.
fn slack(layout: Layout) -> usize {
    if IS_PADDED { layout.align().max(RED_ZONE) } else { 0 }
}

fn with_slack(layout: Layout) -> Option<Layout> {
    Layout::from_size_align(layout.size().checked_add(slack(layout))?, layout.align()).ok()
}

/// Takes the place of `alloc::alloc`.
///
/// # Safety
///
/// As for that. The layout is larger than an `F`, which is the footer.
#[track_caller]
pub unsafe fn new_chunk<F>(layout: Layout) -> *mut u8 {
    // SAFETY: as the caller promised.
    let allocate = |layout| apart(|| unsafe { alloc::alloc(layout) });
    let Some(table) = table() else { return allocate(layout) };
    let attempt = || with_slack(layout).map_or(core::ptr::null_mut(), allocate);
    let mut start = attempt();
    // The global allocator may have a limit, which the program itself would not have reached.
    while start.is_null() {
        let Some(oldest) = exchange(None, true) else { return start };
        // SAFETY: the ring has given it out.
        unsafe { free_held(table, oldest) };
        start = attempt();
    }
    let footer_size = core::mem::size_of::<F>();
    let len = slack(layout) + layout.size() - footer_size;
    if len > 0 {
        (table.add_region)(IS_PADDED, start, len, false);
    }
    start.wrapping_add(slack(layout))
}

/// Every object dies in the chunk whose first byte, to the arena, is `data`.
pub fn reset_chunk<F>(data: *mut u8, layout: Layout) {
    if let Some(table) =
        table().filter(|_| slack(layout) + layout.size() > core::mem::size_of::<F>())
    {
        (table.reset_region)(IS_PADDED, data.wrapping_sub(slack(layout)));
    }
}

/// Takes the place of `alloc::dealloc`. The chunk is freed later, so its objects keep their names.
///
/// # Safety
///
/// As for that. The chunk is from [`new_chunk`].
pub unsafe fn release_chunk<F>(data: *mut u8, layout: Layout) {
    let Some(table) = table() else {
        // SAFETY: as the caller promised.
        return unsafe { alloc::dealloc(data, layout) };
    };
    reset_chunk::<F>(data, layout);
    let footer = data as usize + layout.size() - core::mem::size_of::<F>();
    let mut newest = Some(Chunk { start: data as usize - slack(layout), footer, layout });
    while let Some(oldest) = exchange(newest.take(), false) {
        // SAFETY: the ring has given it out.
        unsafe { free_held(table, oldest) };
    }
}

/// # Safety
///
/// The chunk is from [`exchange`], which gives each out once.
unsafe fn free_held(table: &Table, Chunk { start, footer, layout }: Chunk) {
    let (start, len) = (start as *mut u8, footer - start);
    if len > 0 {
        (table.remove_region)(IS_PADDED, start);
    }
    // SAFETY: `new_chunk` has allocated it so.
    apart(|| unsafe { alloc::dealloc(start, with_slack(layout).unwrap_or(layout)) });
}

/// Holds `newest`, and gives the oldest if too much is held or memory is short. Otherwise the latest stays,
/// however large it is.
fn exchange(newest: Option<Chunk>, is_memory_short: bool) -> Option<Chunk> {
    let held = &mut *HELD.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(chunk) = newest {
        held.chunks[(held.oldest + held.count) % HELD_CHUNKS] = newest;
        (held.count, held.bytes) = (held.count + 1, held.bytes + chunk.layout.size());
    }
    let fits = held.count < HELD_CHUNKS && (held.bytes <= HELD_BYTES || held.count == 1);
    if fits && !is_memory_short {
        return None;
    }
    let oldest = held.chunks[held.oldest].take()?;
    held.oldest = (held.oldest + 1) % HELD_CHUNKS;
    (held.count, held.bytes) = (held.count - 1, held.bytes - oldest.layout.size());
    Some(oldest)
}
