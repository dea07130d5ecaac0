//! Addresses for the chunks of objects that are reported as leaks.
//!
//! To report a leak, we move the object's chunk to memory that nothing points at, and leave it there.
//! Memcheck's next leak search then finds the chunk like any other leak, with its name and allocation stack
//! trace.

use crate::Tool;
use crate::request::tell;
use crate::support::context::Locked;
use crate::sys::{Protection, codes, os};
use crate::tracker::ledger::{Extent, Pause};

const LEAST_MAPPING: usize = 1 << 20;
/// The gap before each chunk. It keeps chunks aligned, and stops `Lost::start` from pointing at the first.
const SPACING: usize = 16;

pub(super) struct Lost {
    /// The start of the latest mapping. These mappings are never released.
    start: usize,
    len: usize,
    used: usize,
    /// The size for which [`Self::take`] returned `Pause::Supply`, or 0.
    wanted: usize,
}

impl Lost {
    pub(super) const fn new() -> Self {
        Self { start: 0, len: 0, used: 0, wanted: 0 }
    }

    pub(super) fn take(&mut self, size: usize) -> Result<Extent, Pause> {
        let needed = size.next_multiple_of(SPACING) + SPACING;
        if needed > self.len - self.used {
            self.wanted = needed;
            return Err(Pause::Supply);
        }
        let place = Extent::new(self.start + self.used + SPACING, size);
        self.used += needed;
        Ok(place)
    }

    pub(super) fn supply(&mut self, _: Locked<'_>) -> Option<()> {
        if self.wanted > 0 {
            let len = self.wanted.max(LEAST_MAPPING);
            let start = os::map(len, Protection::Read)?.as_ptr() as usize;
            tell(Tool::Memcheck, codes::MAKE_MEM_NOACCESS, [start, len]);
            *self = Self { start, len, used: 0, wanted: 0 };
        }
        Some(())
    }
}
