//! Extracts the address, block and object name from the lines of a Valgrind record.

use super::kinds;
use crate::frame::demangle;
use crate::scan::{first_hex, number};
use crate::{Block, Finding, Frame};

pub(super) fn describe(finding: &mut Finding) {
    finding.leak = kinds::leak(&finding.message);
    finding.related.iter_mut().for_each(|related| demangle_words(&mut related.message));
    demangle_words(&mut finding.message);
    drop_finishing_thread_frames(&mut finding.stack);
    finding.related.iter_mut().for_each(|related| drop_finishing_thread_frames(&mut related.stack));
    let mut block = Block::default();
    let mut label = name_in(&finding.stack);

    for related in &finding.related {
        let line = related.message.as_str();
        if line.starts_with("Address 0x") && finding.address.is_none() {
            finding.address = first_hex(line);
            let called = locate(line, &mut block);
            label = name_in(&related.stack).map(String::from).or(called).map(Into::into);
            break;
        }
        if line.starts_with("Uninitialised value was created") {
            label = name_in(&related.stack);
        }
    }
    if let Some(label) = label {
        finding.object = Some(read_label(&label, &mut block).unwrap_or(label.into()));
    }
    finding.block = Some(block).filter(|block| *block != Block::default());
    if is_near_null(finding) {
        finding.kind = "null-pointer".into();
    }
}

/// Demangles the symbols in a message. With `--demangle=no`, Valgrind leaves names mangled there too.
fn demangle_words(text: &mut String) {
    let is_in_symbol = |it: char| it.is_ascii_alphanumeric() || "_$.".contains(it);
    if text.contains("_Z") || text.contains("_R") {
        let words = text.split_inclusive(|it| !is_in_symbol(it)).map(|piece| {
            let word = piece.trim_end_matches(|it| !is_in_symbol(it));
            demangle(word).map_or(piece.into(), |name| name + &piece[word.len()..])
        });
        *text = words.collect();
    }
}

/// Cuts off the callers of `finish_interrupted_call`. When a thread is stopped inside a tracker call, another
/// thread finishes that call, and the second thread's frames have nothing to do with the object.
pub(super) fn drop_finishing_thread_frames(stack: &mut Vec<Frame>) {
    let is_helper = |frame: &Frame| {
        let function = frame.function.as_deref().unwrap_or("");
        function.starts_with("grindmark::") && function.ends_with("::finish_interrupted_call")
    };
    if let Some(helper) = stack.iter().position(is_helper) {
        stack.truncate(helper + 1);
    }
}

fn is_near_null(finding: &Finding) -> bool {
    let is_access = ["invalid-read", "invalid-write", "invalid-jump"].contains(&&*finding.kind);
    is_access && finding.address.is_some_and(|address| address < 4096)
}

/// Returns the tracked object's label, if the top frame of `stack` is a stub that carries one.
pub(super) fn name_in(stack: &[Frame]) -> Option<std::borrow::Cow<'_, str>> {
    let label = stack.first().filter(|frame| frame.is_object_name())?.function.as_deref()?;
    Some(label.into()).filter(|_| label.ends_with(')'))
}

/// Parses `Address 0x1 is 8 bytes inside a block of size 72 free'd` into `block`. Returns the name that the
/// program gave to a client-defined block, if that name is not simply "block".
fn locate(line: &str, block: &mut Block) -> Option<String> {
    let (_, rest) = line.split_once(" is ")?;
    let distance = i64::try_from(number(rest)?).ok()?;
    let (side, rest) = rest.split_once(" bytes ")?.1.split_once(" a ")?;
    let (called, ending) = rest.rsplit_once(" of size ")?;
    let size = number(ending)?;
    block.size = Some(size);
    block.offset = match side {
        "inside" => Some(distance),
        "before" => Some(-distance),
        _ => distance.checked_add_unsigned(size),
    };
    block.fate = ending.ends_with("free'd").then(|| "freed".into());
    let is_named = ending.ends_with("client-defined") && called != "block";
    is_named.then(|| called.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
}

/// Parses `NAME (moved; born at FILE:LINE; parts car 8..16, cdr 16..24)` into `block`, and returns the name.
pub(super) fn read_label(label: &str, block: &mut Block) -> Option<String> {
    let (name, details) = label.strip_suffix(')')?.rsplit_once(" (")?;
    details.contains("born at ").then_some(())?;
    for detail in details.split("; ") {
        if let Some(place) = detail.strip_prefix("born at ") {
            block.born_at = Some(unescape(place));
        } else if let Some(part) = detail.strip_prefix("part ") {
            block.part = Some(unescape(part));
            let name = name.strip_suffix(part).and_then(|name| name.strip_suffix('.'))?;
            return Some(unescape(name));
        } else if let Some(parts) = detail.strip_prefix("parts ") {
            block.part = parts.split(", ").find_map(|part| {
                let (name, range) = part.rsplit_once(' ')?;
                let (start, end) = range.split_once("..")?;
                let range = start.parse().ok()?..end.parse().unwrap_or(i64::MAX);
                let offset = block.offset.filter(|&it| u64::try_from(it).ok() < block.size)?;
                range.contains(&offset).then(|| unescape(name))
            });
        } else if detail != "last moved or renamed here" {
            block.fate = Some(detail.into());
        }
    }
    Some(unescape(name))
}

/// Decodes the `\\` and `\u{…}` escapes that the grindmark library writes in labels.
pub(crate) fn unescape(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        plain.push_str(before);
        let escape = after.strip_prefix("u{").and_then(|it| it.split_once('}'));
        let escape = escape.and_then(|(digits, rest)| {
            Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest))
        });
        let (character, rest) = escape.unwrap_or(('\\', after.strip_prefix('\\').unwrap_or(after)));
        plain.push(character);
        text = rest;
    }
    plain + text
}
