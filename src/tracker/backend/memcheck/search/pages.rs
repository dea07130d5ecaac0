//! Hides pages from the leak search, so that it does not treat them as roots.
//!
//! The roots are the mappings that Valgrind has recorded as writable (`scan_memory_root_set` in
//! `mc_leakcheck.c`). So the shim makes the pages read-only with an `mprotect` that Valgrind sees, and at once
//! makes them writable again on the real CPU, where Valgrind does not see it. The program can still write to
//! them.
//!
//! An `mprotect` makes Memcheck mark every byte accessible (`mc_new_mem_mprotect` in `mc_main.c`). So we record
//! the inaccessible bytes first, and close them again afterwards.

use super::{Frozen, bytes_of, mark, ranges, say_no_proc};
use crate::Span;
use crate::support::procfs;
use crate::support::table::Table;
use crate::sys::{self, codes, os};
use crate::tools::memcheck::{self, Check};
use crate::tools::valgrind;
use crate::tracker::backend::memcheck::probe;
use crate::tracker::ledger::Extent;

/// If the pages to make read-only form more separate ranges than this, nearby ranges are joined.
const MOST_RUNS: usize = 2048;
/// Valgrind aborts if it must record 30,000 mappings, and hiding a run may split one mapping into three.
const MOST_MAPPINGS: usize = 25_000;
/// No request finds the end of an inaccessible range, so closed bytes that the ledger does not know about are
/// probed one at a time. A run of pages with more than this many such bytes is not hidden.
const MOST_UNKNOWN_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Run {
    extent: Extent,
    is_executable: bool,
}

pub(super) struct HiddenPages {
    runs: Table<Run>,
    closed: Table<Extent>,
    is_alone: bool,
}

impl HiddenPages {
    /// Picks the writable pages that hold any of `objects`. It changes nothing yet.
    pub(super) fn plan(frozen: Frozen<'_>, objects: &[Extent]) -> Option<Self> {
        let mut hidden = Self { runs: Table::new(), closed: Table::new(), is_alone: true };
        if objects.is_empty() {
            return Some(hidden);
        }
        hidden.is_alone = frozen.is_at_exit || procfs::thread_count() == Some(1);
        if !hidden.is_alone && !is_only_main_thread_waiting() {
            return Some(hidden);
        }
        let page = os::page_size();
        let pages = frozen.set(|_, _, emit| {
            for it in objects {
                emit(Extent { lo: it.lo & !(page - 1), hi: it.hi.next_multiple_of(page) });
            }
        })?;
        // Never hide pages around this frame: the shim writes to the stack while the pages are really
        // read-only.
        let own_frame = Extent::new(&raw const page as usize, 0).grown(2048);
        let mut runs = Table::<Extent>::new();
        // At exit the main thread may have ended, and `/proc/self` is then empty.
        let maps = procfs::read(c"/proc/thread-self/maps").or_else(say_no_proc)?;
        let gap = frozen.in_step(|_, _| ranges::gap_to_leave(&pages, MOST_RUNS));
        let room = MOST_MAPPINGS.saturating_sub(procfs::mappings(&maps).count()) / 2;
        for mapping in procfs::mappings(&maps) {
            let whole = Extent { lo: mapping.start, hi: mapping.end };
            runs.truncate(0);
            runs.extend(ranges::overlapping(&pages, whole))?;
            let count = if mapping.is_writable { ranges::join(&mut runs, gap) } else { 0 };
            for extent in runs[..count].iter().map(|it| it.within(whole)) {
                if hidden.runs.len() == room {
                    valgrind::print(
                        "grindmark: not checked: the program has too many mappings for the leak search \
                         to find the cycles in them all. Use fewer and larger ones.",
                    );
                    return Some(hidden);
                }
                if extent.within(own_frame).is_empty() {
                    hidden.add(frozen, Run { extent, is_executable: mapping.is_executable })?;
                }
            }
        }
        Some(hidden)
    }

    fn add(&mut self, frozen: Frozen<'_>, run: Run) -> Option<()> {
        let known = frozen.closed_in(&[run.extent])?;
        let others = frozen.list(|_, _, emit| ranges::subtract(run.extent, &known, emit))?;
        let (count, mut budget) = (self.closed.len(), MOST_UNKNOWN_BYTES);
        let _no_errors = valgrind::disable_errors();
        for mut rest in others.iter().copied() {
            while let Some(lo) = first_closed_byte(rest) {
                let end = rest.hi.min(lo + budget);
                let hi = (lo..end).find(|&at| probe::is_addressable(at)).unwrap_or(end);
                budget -= hi - lo;
                if budget == 0 {
                    self.closed.truncate(count);
                    return Some(());
                }
                self.closed.extend(&[Extent { lo, hi }])?;
                rest.lo = hi;
            }
        }
        self.closed.extend(&known)?;
        self.runs.extend(&[run])
    }

    pub(super) fn extents(&self) -> impl Iterator<Item = Extent> {
        self.runs.iter().map(|it| it.extent)
    }

    pub(super) fn tables(&self) -> [Extent; 2] {
        [bytes_of(&self.runs), bytes_of(&self.closed)]
    }

    pub(super) fn hide(&self) {
        for &Run { extent, is_executable } in self.runs.iter() {
            // SAFETY: the pages are writable, and this thread's frames are not in them.
            unsafe { sys::hide_pages(extent.lo, extent.len(), is_executable, self.is_alone) };
        }
        self.close_again();
    }

    pub(super) fn show(&self) {
        for &Run { extent, is_executable } in self.runs.iter() {
            // SAFETY: this is the protection that the pages have.
            unsafe { sys::show_pages(extent.lo, extent.len(), is_executable) };
        }
        self.close_again();
    }

    fn close_again(&self) {
        self.closed.iter().for_each(|&it| mark(codes::MAKE_MEM_NOACCESS, it));
    }
}

/// Whether the only other thread is the main thread, blocked on a futex, as in a test harness. Hiding pages
/// makes them read-only for a moment, which could harm any other thread: the kernel may be about to fill that
/// thread's buffer, or Valgrind may be about to push a signal frame on its stack.
fn is_only_main_thread_waiting() -> bool {
    let number = |text: Table<u8>| {
        core::str::from_utf8(text.split(|&byte| byte == b' ').next()?).ok()?.parse::<usize>().ok()
    };
    procfs::thread_count() == Some(2)
        && procfs::read(c"/proc/self/syscall").and_then(number) == Some(os::FUTEX_CALL)
}

fn first_closed_byte(range: Extent) -> Option<usize> {
    match memcheck::check_addressable(Span::new(range.lo as *const u8, range.len())) {
        Ok(Check::Failed { offset }) => Some(range.lo + offset),
        _ => None,
    }
}
