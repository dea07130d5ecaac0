//! A string interner: keeps one permanent copy of each distinct text.

use crate::support::context::Locked;
use crate::support::lookup::{Lookup, mix};
use crate::support::table::Table;
use crate::sys::{Protection, os};

pub(crate) struct Interner {
    texts: Table<&'static [u8]>,
    lookup: Lookup,
    /// The unused end of the newest mapping. Mappings never move and are never released.
    room: &'static mut [u8],
}

impl Interner {
    pub(crate) const fn new() -> Self {
        Self { texts: Table::new(), lookup: Lookup::new(), room: &mut [] }
    }

    /// Returns the interned copy of the concatenation of `pieces`, or `None` if it has not been interned.
    pub(crate) fn find(&self, pieces: &[&[u8]]) -> Option<&'static [u8]> {
        let matches = |item: usize| self.texts[item].iter().eq(pieces.iter().copied().flatten());
        self.lookup.find(hash(pieces), matches).map(|item| self.texts[item])
    }

    /// Like [`Self::find`], but interns the text if it is new. Returns `None` if memory has run out.
    pub(crate) fn intern(&mut self, _: Locked<'_>, pieces: &[&[u8]]) -> Option<&'static [u8]> {
        if let Some(known) = self.find(pieces) {
            return Some(known);
        }
        // Leave a zero byte after each copy, so that the copy is also a C string.
        let (_, copy) =
            self.take(pieces.iter().map(|it| it.len()).sum::<usize>() + 1)?.split_last_mut()?;
        pieces.iter().fold(0, |at, piece| {
            copy[at..at + piece.len()].copy_from_slice(piece);
            at + piece.len()
        });
        self.texts.extend(&[copy])?;
        self.lookup.insert(hash(pieces), self.texts.len() - 1)?;
        Some(copy)
    }

    fn take(&mut self, len: usize) -> Option<&'static mut [u8]> {
        if self.room.len() < len {
            let size = len.max(1 << 18);
            let start = os::map(size, Protection::ReadWrite)?;
            // SAFETY: the mapping is new, zeroed, `size` bytes long, and never released.
            self.room = unsafe { core::slice::from_raw_parts_mut(start.as_ptr(), size) };
        }
        let (taken, rest) = core::mem::take(&mut self.room).split_at_mut(len);
        self.room = rest;
        Some(taken)
    }
}

fn hash(pieces: &[&[u8]]) -> u32 {
    pieces.iter().copied().flatten().fold(0, |hash, &byte| mix(hash, byte.into()))
}
