//! Addresses for the chunks of objects that are reported as leaks.
//!
//! Such a chunk is moved to memory that nothing points at, and is left there. Memcheck's next leak
//! search then finds it as it does any other leak, with its name and the stack of its birth.

use crate::Tool;
use crate::request::tell;
use crate::support::context::Locked;
use crate::sys::{Protection, codes, os};
use crate::tracker::ledger::{Extent, Pause};

const LEAST_MAPPING: usize = 1 << 20;
/// Keeps chunks aligned, and the first away from the mapping's start, which `Lost` points at.
const SPACING: usize = 16;

pub(super) struct Lost {
    /// The latest mapping. It is never released.
    start: usize,
    len: usize,
    used: usize,
    /// How many bytes [`Self::take`] has paused for.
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
