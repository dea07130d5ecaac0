//! Reads the error that a tracker's `verify` raises. Its top frame says what it is about:
//!
//! ```text
//! Tally.count, 8 bytes inside Tally, points at Pair, which was reset (holder born at a.rs:1; target born at a.rs:2)
//! ```
//!
//! Memcheck describes the target. A message and a description of the holder follow. That description
//! is always text, so beside an XML log it is in the text log.

use super::object::{name_in, unescape};
use crate::scan::{hex, number};
use crate::{Block, Finding, Frame, Holder};

const KIND: &str = "dangling-pointer";

/// Changes `finding` only if it is such an error.
pub(super) fn read(finding: &mut Finding) {
    if !["client-check", "invalid-mem-pool"].contains(&&*finding.kind) {
        return;
    }
    let top = finding.stack.first().and_then(|it| it.function.as_deref());
    // Where there can be no stub with that text, the holder is only in a message.
    if top == Some("grindmark_error_dangling_pointer") {
        finding.kind = KIND.into();
    }
    let Some((holder, name, target)) = name_in(&finding.stack).and_then(|it| read_text(&it)) else {
        return;
    };
    // In a busy region Memcheck may have lost the target's chunk, and describes the region instead.
    let is_described = finding.related.first().is_some_and(|it| name_in(&it.stack).is_some());
    if !is_described {
        finding.block = Some(target);
        // A frame that says how to get the target's own stack is kept.
        let is_advice = |it: &Frame| {
            it.function.as_deref().is_some_and(|it| it.starts_with("grindmark_names_"))
        };
        finding.related.iter_mut().take(1).for_each(|it| it.stack.retain(is_advice));
    }
    (finding.kind, finding.holder, finding.object) = (KIND.into(), Some(holder), Some(name));
}

/// Reads `grindmark: the pointer is at 0x5008, 8 bytes inside its holder:`. The items of an array
/// share a top frame, which has the offset of only the first that dangled.
pub(super) fn read_place_of_pointer(text: &str) -> Option<(u64, u64)> {
    let (address, offset) = text.strip_prefix("grindmark: the pointer is at ")?.split_once(", ")?;
    Some((hex(address)?, number(offset)?))
}

/// Returns the holder, and the target's name and block.
fn read_text(text: &str) -> Option<(Holder, String, Block)> {
    let (sentence, details) = text.strip_suffix(')')?.rsplit_once(" (")?;
    let detail = |start| details.split("; ").find_map(|it| it.strip_prefix(start)).map(unescape);
    let (sentence, fate) = sentence.rsplit_once(", which was ")?;
    let (place, name) = sentence.split_once(", points at ")?;
    let born_at = Some(detail("target born at ")?);
    let target = Block { fate: Some(fate.into()), born_at, ..Block::default() };
    Some((
        Holder { born_at: detail("holder born at "), ..read_place(place)? },
        unescape(name),
        target,
    ))
}

/// Reads `Tally.count, 8 bytes inside Tally` or `8 bytes inside Tally`. The name may hold any words.
fn read_place(place: &str) -> Option<Holder> {
    place.match_indices(" inside ").take(100).find_map(|(at, words)| {
        let (before, name) = (&place[..at], &place[at + words.len()..]);
        let before = before.strip_suffix(" bytes").or(before.strip_suffix(" byte"))?;
        let (part, offset) = match before.rsplit_once(", ") {
            Some((field, offset)) => (Some(field.strip_prefix(name)?.strip_prefix('.')?), offset),
            None => (None, before),
        };
        let (object, part) = (unescape(name), part.map(unescape));
        Some(Holder { object, offset: offset.parse().ok()?, part, ..Holder::default() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_hold_the_words_of_the_sentence() {
        let odd = "Map<K, 2 bytes inside V> (x)\\u{2c} points at y";
        let text = format!(
            "{odd}.a, 16 bytes inside {odd}, points at z, which was a, which was moved (target born at b.c:2)"
        );
        let (holder, name, target) = read_text(&text).unwrap();
        assert_eq!(holder.object, "Map<K, 2 bytes inside V> (x), points at y");
        assert_eq!((holder.offset, holder.part.as_deref(), holder.born_at), (16, Some("a"), None));
        assert_eq!((&*name, target.fate.as_deref()), ("z, which was a", Some("moved")));
        assert!(
            read_text("8 bytes inside A, points at B, which was moved (born at a.c:1)").is_none()
        );
    }
}
