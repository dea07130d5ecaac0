//! A label is a name together with an allocation site. Each object stores only the number of its label.

use super::Pause;
use crate::names::{LabelKey, Name};
use crate::support::context::Locked;
use crate::support::lookup::Lookup;
use crate::support::table::Table;

/// Labels are numbered from 0, in the order that they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LabelId(u32);

impl LabelId {
    pub(crate) const FIRST: Self = Self(0);

    #[inline(always)]
    pub(crate) fn number(self) -> usize {
        self.0 as usize
    }
}

pub(crate) struct Labels {
    keys: Table<LabelKey>,
    lookup: Lookup,
    /// The label that `find` did not have, and that the next `supply` will add.
    wanted: Option<LabelKey>,
}

impl Labels {
    pub(super) const fn new() -> Self {
        Self { keys: Table::new(), lookup: Lookup::new(), wanted: None }
    }

    #[inline(always)]
    fn get(&self, key: &LabelKey) -> Option<LabelId> {
        let number = self.lookup.find(key.hash(), |number| self.keys[number].is(key))?;
        Some(LabelId(number as u32))
    }

    /// Looks up a label. For a new key it returns `Pause::Supply`, so that [`Self::supply`] can add the label.
    #[inline(always)]
    pub(super) fn find(&mut self, key: LabelKey) -> Result<LabelId, Pause> {
        let Some(label) = self.get(&key) else {
            self.wanted = Some(key);
            return Err(Pause::Supply);
        };
        Ok(label)
    }

    /// Looks up the label for a renamed object: the new `name`, with the allocation site of `old`.
    pub(super) fn find_renamed(&mut self, old: LabelId, name: Name) -> Result<LabelId, Pause> {
        let old = self.key(old);
        self.find(LabelKey { name, site: old.site, earlier_birthplace: old.birthplace() })
    }

    /// Adds the label that an operation has paused for, if any. Returns `None` if memory has run out.
    pub(super) fn supply(
        &mut self,
        _: Locked<'_>,
        on_added: impl FnOnce(LabelId, LabelKey) -> Option<()>,
    ) -> Option<()> {
        let Some(key) = self.wanted.take().filter(|key| self.get(key).is_none()) else {
            return Some(());
        };
        on_added(LabelId(self.keys.len() as u32), key)?;
        self.keys.extend(&[key])?;
        self.lookup.insert(key.hash(), self.keys.len() - 1)
    }

    pub(crate) fn key(&self, label: LabelId) -> LabelKey {
        self.keys[label.number()]
    }

    /// Yields each label's name, in `LabelId` order.
    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.keys.iter().map(|key| key.name.text())
    }
}
