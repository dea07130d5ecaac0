//! Notices regions whose memory another process may use too.
//!
//! Each process has its own ledger and its own Memcheck, so neither hears of the other's objects. Such a
//! region would give false findings. It is left unchecked instead, and the log says so.

use core::sync::atomic::AtomicUsize;

use super::driver;
use crate::support::procfs;
use crate::support::table::Table;
use crate::sys::{self, os};
use crate::tools::valgrind;
use crate::tracker::backend::NO_OWNER;
use crate::tracker::ledger::{Extent, Mapping, Op};

/// How the paths start of the mappings that exist only to be shared: anonymous, POSIX and System V ones.
const SHARED_MEMORY: [&[u8]; 3] = [b"/dev/zero", b"/dev/shm/", b"/SYSV"];

/// Whether `extent` is in shared memory, which the log then says.
pub(super) fn is_shared_memory(extent: Extent) -> bool {
    // Reading the list of mappings for each of many regions would take quadratic time.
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
    /// `PF_FORKNOEXEC`, in the seventh field after the program's name.
    const IS_FORKED: u64 = 0x40;
    let flags = |stat: Table<u8>| {
        let fields = core::str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        fields.split_ascii_whitespace().nth(6)?.parse::<u64>().ok()
    };
    procfs::read(c"/proc/self/stat").and_then(flags).is_some_and(|it| it & IS_FORKED != 0)
        || os::has_children()
}

/// A shared mapping of a file may be one process's alone, until that forks.
pub(super) extern "C" fn before_fork() {
    let Some(maps) = procfs::read(c"/proc/self/maps") else { return };
    for mapping in procfs::shared_mappings(&maps) {
        let extent = Extent { lo: mapping.start, hi: mapping.end };
        if driver::query(|ledger, proof| ledger.overlaps_a_region(proof, extent)) == Some(true) {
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
