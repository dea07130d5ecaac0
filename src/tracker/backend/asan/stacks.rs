//! Stores each distinct stack trace once, and gives it a number.

use crate::support::lookup::{Lookup, mix};
use crate::support::table::Table;
use crate::sys::asan::{self, Frame};

pub(super) const MOST_FRAMES: usize = 64;
/// Once the table has this many words, a new trace keeps only `FEW_FRAMES`. Recursion can make endless traces.
const MOST_WORDS: usize = 1 << 23;
const FEW_FRAMES: usize = 4;

/// One more than a trace's position in the table, or 0 for no trace.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct StackId(u32);

impl StackId {
    pub(super) const NONE: Self = Self(0);
}

pub(super) struct Stacks {
    /// Each trace is its length, and then its return addresses.
    words: Table<usize, true>,
    lookup: Lookup,
}

/// A copy of a trace, which can be printed once the lock is free.
#[derive(Clone, Copy)]
pub(super) struct Trace {
    addresses: [usize; MOST_FRAMES],
    len: usize,
}

impl Trace {
    pub(super) fn addresses(&self) -> &[usize] {
        &self.addresses[..self.len]
    }
}

impl Stacks {
    pub(super) const fn new() -> Self {
        Self { words: Table::new(), lookup: Lookup::new() }
    }

    /// # Safety
    ///
    /// `frame` must be that of the call in progress on this thread.
    #[inline]
    pub(super) unsafe fn add(&mut self, frame: Frame, most: usize) -> StackId {
        let most = if self.words.len() > MOST_WORDS { FEW_FRAMES } else { most.min(MOST_FRAMES) };
        let mut buffer = core::mem::MaybeUninit::<[usize; MOST_FRAMES]>::uninit();
        // SAFETY: as the caller promised. The walk initialises as many items as it returns.
        let addresses = unsafe {
            let len = asan::walk(frame, buffer.as_mut_ptr().cast(), most);
            core::slice::from_raw_parts(buffer.as_ptr().cast::<usize>(), len)
        };
        let hash = mix(
            0,
            addresses.iter().fold(0, |hash: usize, it| hash.rotate_left(7).wrapping_add(*it)),
        );
        let is_same = |at: usize| {
            self.at(at).len() == addresses.len()
                && self.at(at).iter().zip(addresses).all(|(a, b)| a == b)
        };
        let known = self.lookup.find(hash, is_same).or_else(|| {
            let at = self.words.len();
            self.words.reserve(addresses.len() + 1)?;
            self.words.push(addresses.len());
            self.words.extend(addresses)?;
            self.lookup.insert(hash, at).map(|()| at)
        });
        known.map_or(StackId::NONE, |at| StackId(at as u32 + 1))
    }

    #[inline(always)]
    fn at(&self, at: usize) -> &[usize] {
        &self.words[at + 1..][..self.words[at]]
    }

    pub(super) fn get(&self, StackId(id): StackId) -> Trace {
        let stored = if id == 0 { &[] } else { self.at(id as usize - 1) };
        let mut trace = Trace { addresses: [0; MOST_FRAMES], len: stored.len() };
        trace.addresses[..stored.len()].copy_from_slice(stored);
        trace
    }
}
