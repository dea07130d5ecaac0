//! Asks Memcheck about a region's memory: what it is part of, and whether it is as the ledger says.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::Span;
use crate::support::once::Once;
use crate::support::procfs;
use crate::sys::{self, os};
use crate::tools::memcheck::{self, Check};
use crate::tools::valgrind;
use crate::tracker::ledger::{Backing, Extent, Findings, Inspection, Memory};

/// How far below a region the start of its heap block is looked for. It covers a header, and
/// alignment to a huge page.
const FARTHEST_BLOCK_START: usize = (4 << 20) + 4096;
/// A region this close above the caller's frame may be on its stack.
const LARGEST_STACK: usize = 8 << 20;

// How many calls that change marks have begun and ended. While the two differ, bytes may be open
// that are about to be closed again.
pub(crate) static MAPPING_CALLS_BEGUN: AtomicUsize = AtomicUsize::new(0);
pub(crate) static MAPPING_CALLS_ENDED: AtomicUsize = AtomicUsize::new(0);

/// Finds out what `extent` is part of, and whether the bytes of `fresh` in it are undefined.
/// `known` gives what is already known of an address.
pub(crate) fn survey(
    extent: Extent,
    fresh: Extent,
    known: impl Fn(usize) -> Option<Backing>,
) -> Memory {
    let is_undefined = |at| validity(at) == Some(0xff);
    let was_undefined = !fresh.is_empty() && is_undefined(fresh.lo) && is_undefined(fresh.hi - 1);
    Memory { extent, was_undefined, backing: backing(extent, known) }
}

fn backing(extent: Extent, known: impl Fn(usize) -> Option<Backing>) -> Backing {
    let block_from = |start| {
        let block = Extent::new(start, heap_block_size(start));
        (!block.is_empty() && block.contains(extent)).then_some(Backing::HeapBlock(block))
    };
    let as_known = |at| match known(at)? {
        Backing::HeapBlock(block) => block_from(block.lo),
        Backing::Other(searched) => Some(Backing::Other(searched.hull(extent))),
        Backing::Stack => Some(Backing::Stack),
    };
    if let Some(backing) = block_from(extent.lo).or_else(|| as_known(extent.lo)) {
        return backing;
    }
    // Memcheck keeps bytes that are off limits below each heap block. So the accessible bytes below
    // the region end at its block's start, or at another region in the same block.
    let floor = lowest_accessible_below(extent.lo);
    if let Some(block @ Backing::HeapBlock(_)) =
        block_from(floor).or_else(|| as_known(floor.checked_sub(1)?))
    {
        return block;
    }
    let frame = (&raw const floor) as usize;
    // libc keeps a thread's descriptor at the top of its stack, except for the main thread.
    let stack_end = Some(os::thread_handle()).filter(|&top| top > frame).unwrap_or(usize::MAX);
    match (frame..stack_end.min(frame.saturating_add(LARGEST_STACK))).contains(&extent.lo) {
        true => Backing::Stack,
        false => Backing::Other(Extent { lo: floor, ..extent }),
    }
}

/// The lowest address from which every byte up to `end` is accessible, as far as it is looked for.
fn lowest_accessible_below(end: usize) -> usize {
    if end < 4096 || validity(end - 1).is_none() {
        return end;
    }
    // A jump out of a signal handler would leave this thread's errors turned off.
    let _uninterrupted = os::Uninterrupted::new();
    let _no_errors = valgrind::disable_errors();
    let (mut floor, mut step, mut has_overshot) = (end, 64, false);
    while step > 0 && end - floor < FARTHEST_BLOCK_START {
        let below = Span::new(floor.saturating_sub(step) as *const u8, step);
        if memcheck::check_addressable(below) == Ok(Check::Passed) {
            floor -= step;
        } else {
            has_overshot = true;
        }
        step = if has_overshot { step / 2 } else { (step * 2).min(1 << 20) };
    }
    floor
}

pub(crate) fn inspect(beliefs: &Inspection) -> Findings {
    let Inspection { heap_block, closed_bytes, only_if_in_use } = beliefs;
    if !heap_block.is_empty() && heap_block_size(heap_block.lo) < heap_block.len() {
        let counts = *only_if_in_use == 0 || validity(*only_if_in_use).is_some();
        return if counts { Findings::BlockWasFreed } else { Findings::AsExpected };
    }
    let ended = MAPPING_CALLS_ENDED.load(Relaxed);
    let mut bytes = closed_bytes.iter().copied().take_while(|&byte| byte != 0);
    match bytes.find(|&byte| validity(byte).is_some()) {
        Some(byte) if MAPPING_CALLS_BEGUN.load(Relaxed) == ended => Findings::Opened(byte),
        _ => Findings::AsExpected,
    }
}

/// Says it once, as a program that does this does it again and again.
pub(crate) fn say_opened(at: usize) {
    static SAID: AtomicUsize = AtomicUsize::new(0);
    if sys::count(&SAID) == 0 {
        valgrind::print(format_args!(
            "grindmark: not checked: the dead memory at {at:#x} was made accessible without the \
             tracker's knowledge, so bugs there may have been missed. Put raw mmap and mprotect \
             system calls inside Tracker::remap (in C, grindmark_begin_remap), don't strip the \
             program, and remove a region before its memory is reused."
        ));
    }
}

pub(crate) fn is_addressable(at: usize) -> bool {
    validity(at).is_some()
}

/// Whether all of a field of at most 8 bytes is addressable and defined.
pub(crate) fn is_defined(at: usize, width: usize) -> bool {
    let mut bits = [0; 8];
    memcheck::get_validity(at as *const u8, &mut bits[..width]).is_ok() && bits == [0; 8]
}

/// A byte's validity bits, or `None` if it is off limits. Memcheck reports nothing.
fn validity(at: usize) -> Option<u8> {
    let mut bits = [0];
    memcheck::get_validity(at as *const u8, &mut bits).ok().map(|()| bits[0])
}

/// The size of the live heap block that starts at `start`. 0 if there is none, or if there is no
/// safe way to ask.
fn heap_block_size(start: usize) -> usize {
    static CAN_ASK: Once = Once::new();
    if CAN_ASK.get(|| is_in_glibc(os::usable_size_code()).then_some(0)).is_none() {
        return 0;
    }
    // SAFETY: Memcheck always replaces the shared glibc's function, by a look-up in its own table.
    unsafe { os::usable_size(start) }
}

/// `dladdr` would say, but it takes the loader's lock, and the caller may hold an allocator's.
fn is_in_glibc(code: usize) -> bool {
    let holds_code = |line: &[u8]| {
        procfs::Mapping::parse(line).filter(|it| (it.start..it.end).contains(&code)).map(drop)
    };
    procfs::find_mapping(b"/libc.so.6\n", holds_code).is_some()
}
