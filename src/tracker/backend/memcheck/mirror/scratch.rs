//! The scratch range: addresses that we reserve and never access, where chunks can be moved out of the way.
//!
//! ```text
//! | pool identifiers | work area: one chunk at a time | parking spots |
//! 0                  4 MB                             24 MB       64 MB
//! ```

use crate::support::context::Locked;
use crate::support::store::Id;
use crate::sys::{Protection, os};
use crate::tracker::ledger::Extent;

const WORK_AREA: usize = 4 << 20;
const PARKING: usize = 24 << 20;
const SIZE: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) struct Scratch {
    start: usize,
}

impl Scratch {
    pub(super) const PARKING_SPOTS: usize = SIZE - PARKING;
    pub(super) const UNMAPPED: Self = Self { start: 0 };

    pub(super) fn map(_: Locked<'_>) -> Option<Self> {
        Some(Self { start: os::map(SIZE, Protection::Read)?.as_ptr() as usize })
    }

    pub(super) fn is_mapped(self) -> bool {
        self.start != 0
    }

    pub(super) fn extent(self) -> Extent {
        Extent::new(self.start, SIZE)
    }

    /// Returns the address that identifies `pool` to Memcheck. Using the scratch range ensures that it differs
    /// from the addresses of the program's own pools. A duplicate would abort Valgrind.
    #[inline(always)]
    pub(super) fn pool_address(self, pool: Id) -> usize {
        self.start + pool as usize
    }

    #[inline(always)]
    pub(super) fn work_area(self, len: usize) -> Extent {
        Extent::new(self.start + WORK_AREA, len)
    }

    /// Returns the zero-length extent of the parking spot `number`.
    pub(super) fn parking_spot(self, number: Id) -> Extent {
        Extent::new(self.start + PARKING + number as usize, 0)
    }

    pub(super) fn parking_number(self, spot: usize) -> Id {
        (spot - self.start - PARKING) as Id
    }
}
