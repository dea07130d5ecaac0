//! Keeps one lasting copy of each text.

use super::lookup::{Lookup, mix};
use crate::support::table::Table;
use crate::sys::{Protection, os};

pub(super) struct Interner {
    texts: Table<&'static [u8]>,
    lookup: Lookup,
    /// The unused end of the newest mapping. Mappings never move and are never released.
    room: &'static mut [u8],
}

impl Interner {
    pub(super) const fn new() -> Self {
        Self { texts: Table::new(), lookup: Lookup::new(), room: &mut [] }
    }

    /// `None` if memory has run out.
    pub(super) fn intern(&mut self, text: &[u8]) -> Option<&'static [u8]> {
        let hash = text.iter().fold(0, |hash, &byte| mix(hash, byte.into()));
        if let Some(known) = self.lookup.find(hash, |item| self.texts[item] == text) {
            return Some(self.texts[known]);
        }
        let copy = self.take(text.len())?;
        copy.copy_from_slice(text);
        self.texts.extend(&[copy])?;
        self.lookup.insert(hash, self.texts.len() - 1)?;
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
