//! Registers an arena's chunks with the tracker, and delays freeing them after the arena releases them. This
//! module is not specific to any arena crate. It only assumes that a chunk may end in a footer.
//!
//! ```text
//! | slack (padded mode only) | objects: a garbage region | footer: not in any region |
//! ```
//!
//! Memcheck's leak search leaves out a heap block that holds tracked objects. The objects here are garbage, so
//! the library moves them out of the way for each search. Memcheck then treats an arena's chunk as an ordinary
//! heap block, and still reports an arena that was leaked.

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
    // A held chunk stays reachable through `start`, so Memcheck does not report it as leaked.
    start: usize,
    footer: usize,
    layout: Layout,
}

/// A ring buffer of released chunks. It never allocates, because the program may be counting allocations.
struct Held {
    chunks: [Option<Chunk>; HELD_CHUNKS],
    oldest: usize,
    count: usize,
    bytes: usize,
}

static HELD: Mutex<Held> =
    Mutex::new(Held { chunks: [None; HELD_CHUNKS], oldest: 0, count: 0, bytes: 0 });

/// Returns how many extra bytes to allocate before a chunk, for the red zone in front of its first object.
fn slack(layout: Layout) -> usize {
    if IS_PADDED { layout.align().max(RED_ZONE) } else { 0 }
}

fn with_slack(layout: Layout) -> Option<Layout> {
    Layout::from_size_align(layout.size().checked_add(slack(layout))?, layout.align()).ok()
}

/// Replaces the arena's call of `alloc::alloc`, and registers the new chunk as a region.
///
/// # Safety
///
/// As for `alloc::alloc`. Also, `layout` must be at least as large as the footer type `F`.
#[track_caller]
pub unsafe fn new_chunk<F>(layout: Layout) -> *mut u8 {
    // SAFETY: as the caller promised.
    let allocate = |layout| apart(|| unsafe { alloc::alloc(layout) });
    let Some(table) = table() else { return allocate(layout) };
    let attempt = || with_slack(layout).map_or(core::ptr::null_mut(), allocate);
    let mut start = attempt();
    // The chunks that we hold back may have exhausted a limited allocator, so free them one by one and retry.
    while start.is_null() {
        let Some(oldest) = exchange(None, true) else { return start };
        // SAFETY: `oldest` came from `exchange`.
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

/// Marks every object in a chunk as dead. `data` is the chunk's start as the arena sees it, after the slack.
pub fn reset_chunk<F>(data: *mut u8, layout: Layout) {
    if let Some(table) =
        table().filter(|_| slack(layout) + layout.size() > core::mem::size_of::<F>())
    {
        (table.reset_region)(IS_PADDED, data.wrapping_sub(slack(layout)));
    }
}

/// Replaces the arena's call of `alloc::dealloc`. The free is delayed, so the dead objects keep their names.
///
/// # Safety
///
/// As for `alloc::dealloc`. Also, the chunk must have come from [`new_chunk`].
pub unsafe fn release_chunk<F>(data: *mut u8, layout: Layout) {
    let Some(table) = table() else {
        // SAFETY: as the caller promised.
        return unsafe { alloc::dealloc(data, layout) };
    };
    reset_chunk::<F>(data, layout);
    let footer = data as usize + layout.size() - core::mem::size_of::<F>();
    let mut newest = Some(Chunk { start: data as usize - slack(layout), footer, layout });
    while let Some(oldest) = exchange(newest.take(), false) {
        // SAFETY: `oldest` came from `exchange`.
        unsafe { free_held(table, oldest) };
    }
}

/// # Safety
///
/// The chunk must have come from [`exchange`], which returns each chunk only once.
unsafe fn free_held(table: &Table, Chunk { start, footer, layout }: Chunk) {
    let (start, len) = (start as *mut u8, footer - start);
    if len > 0 {
        (table.remove_region)(IS_PADDED, start);
    }
    // SAFETY: `new_chunk` allocated `start` with this same layout.
    apart(|| unsafe { alloc::dealloc(start, with_slack(layout).unwrap_or(layout)) });
}

/// Adds `newest` to the ring. Removes and returns the oldest chunk if the ring is over its limits or
/// `is_memory_short`. The byte limit never evicts the only chunk in the ring, however large that chunk is.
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
