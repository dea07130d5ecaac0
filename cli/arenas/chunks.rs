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
//!
//! The program may count what its global allocator hands out, so holding chunks back must not show there. The
//! chunks that the arena really uses come straight from `malloc`. For each one we also get an unused *twin* from
//! the global allocator, and we free the twin exactly when the arena releases the chunk.

use core::alloc::Layout;

use super::IS_PADDED;
use super::objects::{RED_ZONE, apart};
use super::std::alloc::{self, GlobalAlloc, System};
use super::std::sync::{Mutex, PoisonError};
use super::tracker::{Table, table};

const HELD_BYTES: usize = 16 << 20;
const HELD_CHUNKS: usize = 1024;

#[derive(Clone, Copy)]
struct Chunk {
    // A held chunk stays reachable through `start`, so Memcheck does not report it as leaked.
    start: usize,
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

/// What a twin holds. The twins form a hash table by their chunks' addresses, which also keeps them reachable.
#[derive(Clone, Copy)]
struct Twin {
    /// The address of the next twin in the same bucket, or 0.
    next: usize,
    /// Inverted, so that a lost chunk is still reported as a leak.
    hidden_data: usize,
}

const BUCKETS: usize = 4093;
static TWINS: Mutex<[usize; BUCKETS]> = Mutex::new([0; BUCKETS]);

/// # Safety
///
/// `twin` must be an unused block with room for a [`Twin`], and aligned for one.
unsafe fn add_twin(data: *mut u8, twin: *mut u8) {
    let first = &mut TWINS.lock().unwrap_or_else(PoisonError::into_inner)[data as usize % BUCKETS];
    // SAFETY: as the caller promised.
    unsafe { twin.cast::<Twin>().write(Twin { next: *first, hidden_data: !(data as usize) }) };
    *first = twin as usize;
}

/// # Safety
///
/// The chunk at `data` must have a twin.
unsafe fn take_twin(data: *mut u8) -> *mut u8 {
    let mut link =
        &mut TWINS.lock().unwrap_or_else(PoisonError::into_inner)[data as usize % BUCKETS];
    loop {
        // SAFETY: the chunk's twin is in this bucket, so the list does not end before it.
        let twin = unsafe { &mut *(*link as *mut Twin) };
        if twin.hidden_data == !(data as usize) {
            return core::mem::replace(link, twin.next) as *mut u8;
        }
        link = &mut twin.next;
    }
}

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
    let twin = apart(|| unsafe { alloc::alloc(layout) });
    let Some(table) = table().filter(|_| !twin.is_null()) else { return twin };
    let data = allocate::<F>(table, layout);
    // SAFETY: the twin is new. It is at least as large as a footer, which has several pointers in it.
    unsafe { if data.is_null() { alloc::dealloc(twin, layout) } else { add_twin(data, twin) } };
    data
}

/// Returns a chunk's start as the arena sees it, after the slack. Returns null if there is no memory.
fn allocate<F>(table: &Table, layout: Layout) -> *mut u8 {
    // SAFETY: a chunk has room for its footer, so its size is not 0.
    let start = with_slack(layout).map_or(core::ptr::null_mut(), |it| unsafe { System.alloc(it) });
    if start.is_null() {
        return start;
    }
    (table.add_region)(IS_PADDED, start, slack(layout) + layout.size() - core::mem::size_of::<F>());
    start.wrapping_add(slack(layout))
}

/// False if the program has put a tracker of its own over the chunk, or if the chunk has room for no object.
fn is_tracked(table: &Table, data: *mut u8, layout: Layout) -> bool {
    (table.has_region)(IS_PADDED, data.wrapping_sub(slack(layout)))
}

/// For a reset: replaces the chunk at `data` with a new one, so that its objects stay dead. `move_in` gets the
/// new chunk's start, and must make the arena use it.
///
/// # Safety
///
/// The chunk must have come from [`new_chunk`], with this layout.
pub unsafe fn replace_chunk<F>(data: *mut u8, layout: Layout, move_in: impl FnOnce(*mut u8)) {
    let Some(table) = table().filter(|it| is_tracked(it, data, layout)) else { return };
    let fresh = allocate::<F>(table, layout);
    if fresh.is_null() {
        return (table.reset_region)(IS_PADDED, data.wrapping_sub(slack(layout)));
    }
    move_in(fresh);
    // SAFETY: as the caller promised.
    unsafe {
        add_twin(fresh, take_twin(data));
        hold(table, data, layout);
    }
}

/// Replaces the arena's call of `alloc::dealloc`.
///
/// # Safety
///
/// As for `alloc::dealloc`. Also, the chunk must have come from [`new_chunk`].
pub unsafe fn release_chunk(data: *mut u8, layout: Layout) {
    // SAFETY: as the caller promised.
    unsafe {
        let Some(table) = table() else { return alloc::dealloc(data, layout) };
        let twin = take_twin(data);
        hold(table, data, layout);
        apart(|| alloc::dealloc(twin, layout));
    }
}

/// Marks a chunk's objects as dead, and frees the chunk later, so that they keep their names.
///
/// # Safety
///
/// The chunk must have come from [`allocate`], and the arena must not use it again.
unsafe fn hold(table: &Table, data: *mut u8, layout: Layout) {
    let start = data.wrapping_sub(slack(layout));
    // SAFETY: `allocate` got `start` from `System`, with this same layout.
    let free =
        |start, layout| unsafe { System.dealloc(start, with_slack(layout).unwrap_or(layout)) };
    if !is_tracked(table, data, layout) {
        return free(start, layout);
    }
    (table.reset_region)(IS_PADDED, start);
    let mut newest = Some(Chunk { start: start as usize, layout });
    while let Some(oldest) = hold_and_evict(newest.take()) {
        (table.remove_region)(IS_PADDED, oldest.start as *const u8);
        free(oldest.start as *mut u8, oldest.layout);
    }
}

/// Adds `newest` to the ring. Removes and returns the oldest chunk if the ring is over its limits. The byte limit
/// never evicts the only chunk in the ring, however large that chunk is.
fn hold_and_evict(newest: Option<Chunk>) -> Option<Chunk> {
    let held = &mut *HELD.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(chunk) = newest {
        held.chunks[(held.oldest + held.count) % HELD_CHUNKS] = newest;
        (held.count, held.bytes) = (held.count + 1, held.bytes + chunk.layout.size());
    }
    if held.count < HELD_CHUNKS && (held.bytes <= HELD_BYTES || held.count == 1) {
        return None;
    }
    let oldest = held.chunks[held.oldest].take()?;
    held.oldest = (held.oldest + 1) % HELD_CHUNKS;
    (held.count, held.bytes) = (held.count - 1, held.bytes - oldest.layout.size());
    Some(oldest)
}
