//! Collects the events that a process logs for `GRINDMARK_WATCH`, and attaches them to findings by address.

use std::collections::{BTreeMap, VecDeque};

use super::object::{drop_finishing_thread_frames, name_in, read_label};
use crate::scan::{hex, number};
use crate::{Block, Finding, Frame, Occurrence};

/// The prefix of a watch message, such as `grindmark: watch 0x5008: born, 24 bytes at 0x5000`.
const START: &str = "grindmark: watch 0x";
const MOST_ADDRESSES: usize = 16;
/// How many events are kept for each address. The oldest are dropped first.
const MOST_OCCURRENCES: usize = 100;

#[derive(Default)]
pub(super) struct History(BTreeMap<u64, VecDeque<Occurrence>>);

impl History {
    /// Records a client request's message and stack if it is a watch message, and ignores any other message.
    pub(super) fn take(&mut self, text: &str, stack: &[Frame]) {
        let Some((address, occurrence)) = read(text, stack) else { return };
        if self.0.len() < MOST_ADDRESSES || self.0.contains_key(&address) {
            let known = self.0.entry(address).or_default();
            known.drain(..known.len().saturating_sub(MOST_OCCURRENCES - 1));
            known.push_back(occurrence);
        }
    }

    /// Gives `finding` the history of its address or, failing that, of a watched address in the same object.
    pub(super) fn add_to(&self, finding: &mut Finding) {
        let Some(address) = finding.address else { return };
        let in_object = || {
            let block = finding.block.as_ref().filter(|it| it.born_at.is_some())?;
            let start = address.checked_add_signed(block.offset?.checked_neg()?)?;
            Some(self.0.range(start..start.checked_add(block.size?)?).next()?.1)
        };
        finding
            .history
            .extend(self.0.get(&address).or_else(in_object).into_iter().flatten().cloned());
    }
}

fn read(text: &str, stack: &[Frame]) -> Option<(u64, Occurrence)> {
    text.starts_with(START).then_some(())?;
    let (address, rest) = text[START.len() - 2..].split_once(": ")?;
    let (event, rest) = rest.split_once(", ")?;
    let (address, start) = (hex(address)?, hex(rest.split_once(" at ")?.1)?);
    let offset = address.checked_sub(start).and_then(|it| it.try_into().ok());
    let mut block = Block { size: number(rest), offset, ..Block::default() };
    let object = name_in(stack).and_then(|label| read_label(&label, &mut block));
    let mut stack = stack.to_vec();
    drop_finishing_thread_frames(&mut stack);
    Some((address, Occurrence { event: event.into(), object, block, stack }))
}
