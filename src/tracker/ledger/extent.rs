//! Ranges of addresses.

use crate::Span;

/// The addresses from `lo` up to, but not including, `hi`. Empty if `lo >= hi`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) lo: usize,
    pub(crate) hi: usize,
}

impl Extent {
    pub(crate) const EMPTY: Self = Self { lo: 0, hi: 0 };
    pub(crate) const ALL: Self = Self { lo: 0, hi: usize::MAX };

    #[inline(always)]
    pub(crate) fn new(start: usize, len: usize) -> Self {
        Self { lo: start, hi: start.saturating_add(len) }
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.hi.saturating_sub(self.lo)
    }

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.lo >= self.hi
    }

    #[inline(always)]
    pub(crate) fn contains(self, other: Self) -> bool {
        self.lo <= other.lo && other.hi <= self.hi
    }

    #[inline(always)]
    pub(crate) fn grown(self, by: usize) -> Self {
        Self { lo: self.lo.saturating_sub(by), hi: self.hi.saturating_add(by) }
    }

    #[inline(always)]
    pub(crate) fn shrunk(self, by: usize) -> Self {
        Self { lo: self.lo + by, hi: self.hi - by }
    }

    #[inline(always)]
    pub(crate) fn within(self, other: Self) -> Self {
        Self { lo: larger(self.lo, other.lo), hi: smaller(self.hi, other.hi) }
    }

    /// Returns the smallest extent that contains both `self` and `other`.
    #[inline(always)]
    pub(crate) fn hull(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self { lo: smaller(self.lo, other.lo), hi: larger(self.hi, other.hi) },
        }
    }

    /// Returns the part of `self` below `other`, and the part above it. Either may be empty.
    #[inline(always)]
    pub(crate) fn outside(self, other: Self) -> [Self; 2] {
        [Self { hi: smaller(self.hi, other.lo), ..self }, self.from(other.hi)]
    }

    /// Returns the part of `self` at or above `lo`.
    #[inline(always)]
    pub(crate) fn from(self, lo: usize) -> Self {
        Self { lo: larger(self.lo, lo), ..self }
    }
}

impl Span {
    #[inline(always)]
    pub(crate) fn extent(self) -> Extent {
        Extent { lo: self.start, hi: self.start + self.len }
    }
}

// These replace `Ord::min` and `Ord::max`, which are several calls deep in a debug build.

#[inline(always)]
fn smaller(a: usize, b: usize) -> usize {
    if a < b { a } else { b }
}

#[inline(always)]
fn larger(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}
