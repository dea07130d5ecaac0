//! Parses what a tracker adds to AddressSanitizer's reports:
//!
//! ```text
//! grindmark: error at 0x108: no live object starts here            before the report, if the tracker raised it
//! grindmark: 0x108 is 0 bytes inside Pair (16 bytes), which was freed; born at vm.rs:56      after the report
//! born here:
//! freed here:
//! ```

use std::collections::BTreeMap;

use super::{Stack, errors, leaks};
use crate::scan::{hex, number};
use crate::valgrind::{dangling, object::unescape};
use crate::{Block, Finding, Frame, Leak, LeakKind, Occurrence};

/// The errors that trackers have announced, by address. Another thread's report may come before their own.
#[derive(Default)]
pub(super) struct Announced(BTreeMap<u64, String>);

impl Announced {
    /// Returns whether `words` announce an error.
    pub(super) fn take(&mut self, words: &str) -> bool {
        const MOST: usize = 1000;
        let error = words.strip_prefix("error at ").and_then(|it| it.split_once(": "));
        let error = error
            .filter(|_| self.0.len() < MOST)
            .and_then(|(address, what)| Some((hex(address)?, what.into())));
        error.map(|(address, what)| self.0.insert(address, what)).is_some()
    }

    /// Returns the announcement of the error whose report has just begun, if there was one.
    pub(super) fn claim(&mut self, error: &Finding) -> Option<String> {
        self.0.remove(&error.address?)
    }
}

/// Makes `finding`, which a tracker has announced as `what`, into the same error under Memcheck.
pub(super) fn apply(what: String, finding: &mut Finding) {
    let pointer = what.strip_prefix("dangling pointer at ").and_then(|it| it.split_once(": "));
    if let Some((address, (mut holder, name, target))) =
        pointer.and_then(|it| Some((it.0, dangling::read_text(it.1)?)))
    {
        holder.address = hex(address);
        if finding.object.is_none() {
            (finding.block, finding.related) = (Some(target), Vec::new());
        }
        (finding.kind, finding.message) = ("dangling-pointer".into(), "Dangling pointer".into());
        (finding.holder, finding.object) = (Some(holder), Some(name));
    } else if what == "this object was never freed" {
        let bytes = finding.block.as_ref().and_then(|it| it.size).unwrap_or(0);
        finding.leak = Some(Leak { kind: LeakKind::Definite, bytes, blocks: 1, indirect_bytes: 0 });
        finding.stack = finding.related.drain(..).next().map(|it| it.stack).unwrap_or_default();
        *finding = leaks::with_headline(Finding { address: None, ..std::mem::take(finding) });
    } else {
        let is_free = what == "no live object starts here";
        (finding.kind, finding.message) =
            (if is_free { "invalid-free" } else { "client-check" }.into(), what.clone());
        let function = Some(format!("grindmark_error_{}", what.replace(' ', "_")));
        finding.stack.insert(0, Frame { function, ..Frame::default() });
    }
}

/// Puts the object that `words` describe in place of ASan's own block. Returns whether they describe one.
pub(super) fn describe(finding: &mut Finding, words: &str) -> bool {
    let Some((address, (name, block))) =
        words.split_once(" is ").and_then(|it| Some((hex(it.0)?, read_place(it.1)?)))
    else {
        return false;
    };
    finding.related.clear();
    finding.add_related(format!("Address {address:#x} is {}", errors::in_words(&block)));
    (finding.object, finding.block) = (Some(name), Some(block));
    true
}

/// Parses `[Pair.car, ]8 bytes inside Pair (16 bytes)[, which was moved][; born at vm.rs:56]`.
fn read_place(words: &str) -> Option<(String, Block)> {
    let (words, born_at) = words.rsplit_once("; born at ").unwrap_or((words, ""));
    let (words, fate) = match words.rsplit_once("), which was ") {
        Some((words, fate)) if !fate.ends_with(')') => (words, Some(fate.into())),
        _ => (words.strip_suffix(')')?, None),
    };
    let (place, size) = words.rsplit_once(" (")?;
    let size = number(size)?;
    let (name, offset, part) = match place.splitn(4, ' ').collect::<Vec<_>>()[..] {
        [distance, _, "before", name] => {
            (unescape(name), distance.parse::<i64>().ok()?.checked_neg(), None)
        }
        [distance, _, "after", name] => {
            (unescape(name), distance.parse::<i64>().ok()?.checked_add_unsigned(size), None)
        }
        _ => {
            dangling::read_place(place).map(|it| (it.object, it.offset.try_into().ok(), it.part))?
        }
    };
    Some((name, Block { size: Some(size), offset, fate, born_at: Some(unescape(born_at)), part }))
}

/// Parses the title of the stack of a birth or a death, and returns where its frames belong.
pub(super) fn read_title(finding: &mut Finding, line: &str) -> Option<Stack> {
    let block = finding.block.clone().filter(|it| it.born_at.is_some())?;
    let event = line.strip_suffix(" here:")?.rsplit(' ').next()?;
    if event == "born" && block.fate.is_some() {
        // Under Memcheck too, only the history has the birth of a dead object.
        let (object, block) = (finding.object.clone(), Block { fate: None, ..block });
        finding.history.push(Occurrence { event: event.into(), object, block, stack: Vec::new() });
        return Some(Stack::Birth);
    }
    (event == "born" || block.fate.as_deref() == Some(event)).then_some(Stack::Last)
}
