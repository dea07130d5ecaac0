//! Notices regions whose memory another process may use too.
//!
//! Each process has its own ledger and its own Memcheck, so neither hears of the other's objects. Such a
//! region would give false findings. It is left unchecked instead, and the log says so.

use core::sync::atomic::AtomicUsize;

use super::driver::{self, NO_OWNER};
use super::ledger::{Extent, Mapping, Op};
use crate::support::procfs;
use crate::sys;
use crate::tools::valgrind;

/// How the paths start of the mappings that exist only to be shared: anonymous, POSIX and System V ones.
const SHARED_MEMORY: [&[u8]; 3] = [b"/dev/zero", b"/dev/shm/", b"/SYSV"];

/// Whether `extent` is in shared memory, which the log then says.
pub(super) fn is_shared_memory(extent: Extent) -> bool {
    let Some(maps) = procfs::read(c"/proc/self/maps") else { return false };
    let is_shared = procfs::shared_mappings(&maps).any(|it| {
        !extent.within(Extent { lo: it.start, hi: it.end }).is_empty()
            && SHARED_MEMORY.iter().any(|start| it.path.starts_with(start))
    });
    if is_shared {
        say_unchecked(extent.lo);
    }
    is_shared
}

/// A shared mapping of a file may be one process's alone, until that forks.
pub(super) extern "C" fn before_fork() {
    let Some(maps) = procfs::read(c"/proc/self/maps") else { return };
    for mapping in procfs::shared_mappings(&maps) {
        let extent = Extent { lo: mapping.start, hi: mapping.end };
        if driver::query(|ledger, cpu| ledger.overlaps_a_region(cpu, extent)) == Some(true) {
            say_unchecked(extent.lo);
            run!(&NO_OWNER, &mut Op::Mapping(extent, Mapping::Shared));
        }
    }
}

fn say_unchecked(at: usize) {
    static SAID: AtomicUsize = AtomicUsize::new(0);
    if sys::count(&SAID) == 0 {
        valgrind::print(format_args!(
            "grindmark: not checked: the region at {at:#x} is in memory that is shared with another \
             process, whose objects this one can't know. Test the allocator on a private mapping, or \
             add no region for shared memory."
        ));
    }
}
