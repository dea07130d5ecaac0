//! Asks Memcheck what kind of memory a region lies in, and whether that memory is as the ledger expects.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::Span;
use crate::support::once::Once;
use crate::support::procfs;
use crate::sys::{self, os};
use crate::tools::memcheck::{self, Check};
use crate::tools::valgrind;
use crate::tracker::ledger::{Backing, Extent, Findings, Inspection, Memory};

/// How far below a region we search for the start of its heap block. This allows for a header, and for
/// alignment to a huge page.
const FARTHEST_BLOCK_START: usize = (4 << 20) + 4096;
/// A region that starts within this distance above the current stack frame may be on the stack.
const LARGEST_STACK: usize = 8 << 20;

// The number of mapping calls that have begun, and that have ended. While the two differ, a call may have
// opened bytes that the ledger is about to close again, so an inspection must not report them.
pub(crate) static MAPPING_CALLS_BEGUN: AtomicUsize = AtomicUsize::new(0);
pub(crate) static MAPPING_CALLS_ENDED: AtomicUsize = AtomicUsize::new(0);

/// Finds the `Backing` of `extent`, and whether `fresh`, its newly added part, is undefined. `known` returns
/// the backing of an address if the ledger already knows it.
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
    // Memcheck keeps an inaccessible red zone below each heap block. So a walk down through accessible bytes
    // stops either at the start of the region's block, or at another region in the same block.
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

/// Returns the lowest address from which all bytes up to `end` are accessible, within `FARTHEST_BLOCK_START`.
fn lowest_accessible_below(end: usize) -> usize {
    if end < 4096 || validity(end - 1).is_none() {
        return end;
    }
    // Block signals, because a jump out of a handler would leave this thread's error reporting disabled.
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

pub(crate) fn inspect(expected: &Inspection) -> Findings {
    let Inspection { heap_block, closed_bytes, only_if_in_use } = expected;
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

/// Logs that closed bytes were found accessible. Logs only once, as such a program does this repeatedly.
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

/// Returns a byte's validity bits, or `None` if the byte is inaccessible. This raises no Memcheck error.
fn validity(at: usize) -> Option<u8> {
    let mut bits = [0];
    memcheck::get_validity(at as *const u8, &mut bits).ok().map(|()| bits[0])
}

/// Returns the size of the live heap block that starts at `start`. Returns 0 if there is none, or if
/// `malloc_usable_size` is not glibc's, and so may be unsafe to call on an arbitrary address.
fn heap_block_size(start: usize) -> usize {
    static CAN_ASK: Once = Once::new();
    if CAN_ASK.get(|| is_in_glibc(os::usable_size_code()).then_some(0)).is_none() {
        return 0;
    }
    // SAFETY: Memcheck always replaces the shared glibc's `malloc_usable_size` with a lookup in its own table.
    unsafe { os::usable_size(start) }
}

/// Avoids `dladdr`, which takes the loader's lock and could deadlock if the caller holds an allocator's lock.
fn is_in_glibc(code: usize) -> bool {
    let holds_code = |line: &[u8]| {
        procfs::Mapping::parse(line).filter(|it| (it.start..it.end).contains(&code)).map(drop)
    };
    procfs::find_mapping(b"/libc.so.6\n", holds_code).is_some()
}
