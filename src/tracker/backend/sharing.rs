//! Notices regions whose memory another process may use too.
//!
//! Each process has its own ledger and its own checker, so neither knows about the other's objects. Tracking a
//! shared region would give false findings, so the region is left unchecked, and the log says so.

use core::sync::atomic::AtomicUsize;

use super::{NO_OWNER, log};
use crate::support::procfs;
use crate::support::table::Table;
use crate::sys::{self, os};
use crate::tracker::ledger::{Extent, Mapping, Op};

/// Path prefixes of mappings that exist only to be shared: anonymous, POSIX and System V shared memory.
const SHARED_MEMORY: [&[u8]; 3] = [b"/dev/zero", b"/dev/shm/", b"/SYSV"];

/// Returns whether `extent` is in shared memory. If so, logs that the region is not checked.
pub(super) fn is_shared_memory(extent: Extent) -> bool {
    // Try a cheap test first, because reading `/proc/self/maps` for every region would take quadratic time.
    if os::is_private_and_anonymous(extent.lo) {
        return false;
    }
    let Some(maps) = procfs::read(c"/proc/self/maps") else { return false };
    let is_shared = procfs::shared_mappings(&maps).any(|it| {
        !extent.within(Extent { lo: it.start, hi: it.end }).is_empty()
            && (SHARED_MEMORY.iter().any(|start| it.path.starts_with(start)) || has_forked())
    });
    if is_shared {
        say_unchecked(extent.lo);
    }
    is_shared
}

/// Whether this process is a forked child, or has a child.
fn has_forked() -> bool {
    /// The kernel's `PF_FORKNOEXEC` flag. The flags are the seventh field after the program's name in `stat`.
    const IS_FORKED: u64 = 0x40;
    let flags = |stat: Table<u8>| {
        let fields = core::str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        fields.split_ascii_whitespace().nth(6)?.parse::<u64>().ok()
    };
    procfs::read(c"/proc/self/stat").and_then(flags).is_some_and(|it| it & IS_FORKED != 0)
        || os::has_children()
}

/// Stops tracking the regions that are in shared mappings. A shared mapping of a file may have been used by
/// this process alone so far, but the child will use it too.
pub(super) extern "C" fn before_fork() {
    let Some(maps) = procfs::read(c"/proc/self/maps") else { return };
    for mapping in procfs::shared_mappings(&maps) {
        let extent = Extent { lo: mapping.start, hi: mapping.end };
        if query!(|ledger, proof| ledger.overlaps_a_region(proof, extent)) == Some(true) {
            say_unchecked(extent.lo);
            run!(&NO_OWNER, &mut Op::Mapping(extent, Mapping::Shared));
        }
    }
}

fn say_unchecked(at: usize) {
    static SAID: AtomicUsize = AtomicUsize::new(0);
    if sys::count(&SAID) == 0 {
        log(format_args!(
            "grindmark: not checked: the region at {at:#x} is in memory that is shared with another \
             process, whose objects this one can't know. Test the allocator on a private mapping, or \
             add no region for shared memory."
        ));
    }
}
