//! Asks AddressSanitizer what kind of memory a region lies in, and whether that memory is still allocated.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::{query, reports};
use crate::sys::asan::{self, Place};
use crate::sys::{self, os};
use crate::tracker::backend::{NO_OWNER, pairs, sharing};
use crate::tracker::ledger::{Backing, Extent, Findings, Inspection, Mapping, Memory, Op};

#[cold]
pub(crate) fn admit(owner: &AtomicU32, extent: Extent, _fresh: Extent) -> Option<Memory> {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    if CALLS.load(Relaxed) == 0 && sys::count(&CALLS) == 0 {
        extern "C" fn after_fork() {}
        asan::describe_with(reports::describe);
        os::around_fork(sharing::before_fork, after_fork);
        os::at_exit(pairs::warn_if_unended);
    }
    let backing = backing(extent);
    if matches!(backing, Backing::Other(_)) && sharing::is_shared_memory(extent) {
        run!(owner, &mut Op::ExcuseOwner);
        return None;
    }
    Some(Memory { extent, was_undefined: false, backing })
}

fn backing(extent: Extent) -> Backing {
    let block_from = |start| {
        let block = Extent::new(start, asan::block_size(start));
        (!block.is_empty() && block.contains(extent)).then_some(Backing::HeapBlock(block))
    };
    let as_known = || match query(|ledger, proof| ledger.known_backing(proof, extent.lo))?? {
        Backing::HeapBlock(block) => block_from(block.lo),
        other => Some(other),
    };
    block_from(extent.lo).or_else(as_known).unwrap_or_else(|| {
        let mut start = 0;
        match asan::locate(extent.lo, &mut start) {
            Place::Heap => block_from(start).unwrap_or(Backing::Other(extent)),
            Place::Stack => Backing::Stack,
            Place::Other => Backing::Other(extent),
        }
    })
}

/// Closed bytes are not sampled, because one that shares a granule with a live byte may rightly be open.
pub(super) fn inspect(Inspection { heap_block, .. }: &Inspection) -> Findings {
    match !heap_block.is_empty() && asan::block_size(heap_block.lo) < heap_block.len() {
        true => Findings::BlockWasFreed,
        false => Findings::AsExpected,
    }
}

pub(crate) fn is_addressable(at: usize) -> bool {
    // SAFETY: callers ask only about an address in a region, or in one that has been removed.
    unsafe { asan::is_addressable(at) }
}

/// Some versions of ASan unpoison the pages that a program maps.
pub(crate) fn end_remap(start: *const u8, len: usize) {
    let pages = Extent::new(start as usize, len).grown(os::page_size());
    run!(&NO_OWNER, &mut Op::Mapping(pages, Mapping::Protected));
}
