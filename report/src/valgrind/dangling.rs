//! Parses the dangling-pointer error that `Tracker::verify` raises. The name of its top frame has the details:
//!
//! ```text
//! Tally.count, 8 bytes inside Tally, points at Pair, which was reset (holder born at a.rs:1; target born at a.rs:2)
//! ```
//!
//! The error record describes the dead target. A client message and a description of the holder follow it.
//! Valgrind writes that description only as text, so it is in the text log even when there is an XML log.

use super::object::{name_in, unescape};
use crate::scan::{hex, number};
use crate::{Block, Finding, Frame, Holder};

const KIND: &str = "dangling-pointer";

/// If `finding` is a dangling-pointer error, sets its kind, holder and target. Otherwise does nothing.
pub(super) fn read(finding: &mut Finding) {
    if !["client-check", "invalid-mem-pool"].contains(&&*finding.kind) {
        return;
    }
    let top = finding.stack.first().and_then(|it| it.function.as_deref());
    // If the tracker could not generate a stub, it used this fixed one, and only a message names the holder.
    if top == Some("grindmark_error_dangling_pointer") {
        finding.kind = KIND.into();
    }
    let Some((holder, name, target)) = name_in(&finding.stack).and_then(|it| read_text(&it)) else {
        return;
    };
    // In a busy region the target's chunk may be gone. Memcheck then describes the region, which we discard.
    let is_described = finding.related.first().is_some_and(|it| name_in(&it.stack).is_some());
    if !is_described {
        finding.block = Some(target);
        // Keep only a `grindmark_names_*` frame, which tells the user how to get the target's stack trace.
        let is_advice = |it: &Frame| {
            it.function.as_deref().is_some_and(|it| it.starts_with("grindmark_names_"))
        };
        finding.related.iter_mut().take(1).for_each(|it| it.stack.retain(is_advice));
    }
    (finding.kind, finding.holder, finding.object) = (KIND.into(), Some(holder), Some(name));
}

/// Parses the address and offset in `grindmark: the pointer is at 0x5008, 8 bytes inside its holder:`. The top
/// frame can't supply the offset: an array's items share one stub, named for the first that dangled.
pub(super) fn read_place_of_pointer(text: &str) -> Option<(u64, u64)> {
    let (address, offset) = text.strip_prefix("grindmark: the pointer is at ")?.split_once(", ")?;
    Some((hex(address)?, number(offset)?))
}

/// Parses the top frame's text, as in the module docs. Returns the holder, and the target's name and block.
pub(crate) fn read_text(text: &str) -> Option<(Holder, String, Block)> {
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

/// Parses `Tally.count, 8 bytes inside Tally` or `8 bytes inside Tally`. The name may itself contain "inside".
pub(crate) fn read_place(place: &str) -> Option<Holder> {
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
