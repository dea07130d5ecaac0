//! Summarises a finding in one sentence.

use std::collections::BTreeMap;

use grindmark_report::{Block, Finding, Holder, LeakKind};

use crate::findings::account::listed;

/// Allocator mistakes that a tracker reports: the top frame's name after `grindmark_error_`, and our wording.
const MISTAKES: [(&str, &str); 9] = [
    ("bad_argument", "a grindmark call was given a null, deleted or unknown argument"),
    (
        "no_live_object_starts_here",
        "the allocator freed or moved an address where no live object starts",
    ),
    ("object_overlaps_a_live_object", "the allocator handed out bytes that are in use"),
    ("outside_every_region", "the allocator used memory outside its tracker's regions"),
    ("range_cuts_through_an_object", "the allocator freed a range that cuts through an object"),
    (
        "range_spans_two_regions",
        "the allocator used a range that spans two of its regions (resize_region makes one grow)",
    ),
    (
        "region_was_freed_before_it_was_removed",
        "a region's memory was freed before its tracker handed it back",
    ),
    ("region_overlaps_another", "the allocator added a region that overlaps another"),
    ("no_region_starts_here", "the allocator named a region that its tracker does not have"),
];

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn sentence(finding: &Finding) -> String {
    let top = finding.stack.first().and_then(|frame| frame.function.as_deref()).unwrap_or("");
    let mistake =
        MISTAKES.iter().find(|(name, _)| top.strip_prefix("grindmark_error_") == Some(name));
    let is_freed_again = finding.kind == "invalid-free"
        && finding
            .block
            .as_ref()
            .is_some_and(|it| it.offset == Some(0) && it.fate.as_deref() == Some("freed"));
    let place = place(finding).map_or(String::new(), |place| format!(": {place}"));
    let message = lower_first(&finding.message);

    if let Some(leak) = finding.leak {
        let how = match leak.kind {
            LeakKind::Definite => "leaked",
            LeakKind::Indirect => "leaked along with what pointed at them",
            LeakKind::Possible => "possibly leaked",
            LeakKind::Reachable => "never freed",
        };
        format!("{} {how}", amount(leak.bytes, leak.blocks, finding.object.as_deref()))
    } else if let Some(holder) = &finding.holder {
        let fate = finding.block.as_ref().and_then(|it| it.fate.as_deref()).unwrap_or("dead");
        let target = finding.object.as_deref().unwrap_or("an object");
        format!("{}, points at {target}, which was {fate}", place_of_pointer(holder))
    } else if finding.kind == "dangling-pointer" {
        format!("dangling pointer{place}")
    } else if is_freed_again {
        format!("double free of {}", subject(finding))
    } else if let Some((_, mistake)) = mistake {
        format!("{mistake}{place}")
    } else if finding.kind == "null-pointer" {
        match finding.address {
            Some(offset @ 1..) => format!(
                "{message}: address {offset:#x} is a field {} into a null pointer",
                counted(offset, "byte")
            ),
            _ => format!("{message}: through a null pointer"),
        }
    } else if finding.kind == "stack-overflow" {
        "stack overflow: endless recursion, or a value too large for the stack".into()
    } else if finding.kind == "fatal-signal" {
        format!("{message}: {}", explain_signal(finding))
    } else if let Some(name) = finding.object.as_ref().filter(|_| place.is_empty()) {
        let part = finding
            .block
            .as_ref()
            .and_then(|it| it.part.as_ref())
            .map_or(String::new(), |it| format!(".{it}"));
        format!("{message}, from {name}{part}")
    } else {
        message + &place
    }
}

/// Sums up by type the blocks that a lost block holds, as in `160 bytes in 1 Vec<u64>, 7 bytes in 1 String`.
pub fn holdings(held: &[&Finding]) -> String {
    const MOST: usize = 8;
    let mut by_name = BTreeMap::<Option<&str>, [u64; 2]>::new();
    for (finding, leak) in held.iter().filter_map(|it| Some((it, it.leak?))) {
        let [bytes, blocks] = by_name.entry(finding.object.as_deref()).or_default();
        (*bytes, *blocks) = (bytes.saturating_add(leak.bytes), blocks.saturating_add(leak.blocks));
    }
    let mut totals = Vec::from_iter(by_name);
    totals.sort_by_key(|it| std::cmp::Reverse(it.1));
    let items = Vec::from_iter(
        totals.into_iter().map(|(name, [bytes, blocks])| amount(bytes, blocks, name)),
    );
    listed(&Vec::from_iter(items.iter().map(String::as_str)), MOST)
}

fn amount(bytes: u64, blocks: u64, name: Option<&str>) -> String {
    let what = name.map_or(counted(blocks, "block"), |name| format!("{blocks} {name}"));
    format!("{} in {what}", counted(bytes, "byte"))
}

/// Describes where a pointer is stored, as in `Tally.count, 8 bytes inside Tally`.
pub fn place_of_pointer(Holder { object, offset, part, .. }: &Holder) -> String {
    let part = part.as_ref().map_or(String::new(), |part| format!("{object}.{part}, "));
    format!("{part}{} inside {object}", counted(*offset, "byte"))
}

/// Describes an address and the object there, for the commands that we add to gdb.
pub fn description(description: &Finding) -> String {
    let own_words = description.related.first().and_then(|it| it.message.split_once(" is "));
    let place = place(description).or(own_words.map(|(_, words)| words.into()));
    let born_at = description.block.as_ref().and_then(|it| it.born_at.as_ref());
    let birth = born_at.map_or(String::new(), |it| format!("; born at {it}"));
    format!("{:#x} is {}{birth}", description.address.unwrap_or(0), place.unwrap_or_default())
}

fn explain_signal(finding: &Finding) -> &'static str {
    match finding.signal.as_deref() {
        Some("SIGSEGV") => "an access to memory that is not mapped, or is protected",
        Some("SIGBUS") => "a misaligned access, or one past the end of a mapped file",
        Some("SIGFPE") => "an integer division by zero, or one that overflows",
        _ => "a trap, a jump into data, or an instruction that Valgrind does not know",
    }
}

/// Names the finding's object, as in `Closure (72 bytes)` or `a block of 72 bytes`.
fn subject(finding: &Finding) -> String {
    let size = counted(finding.block.as_ref().and_then(|it| it.size).unwrap_or(0), "byte");
    finding.object.as_ref().map_or(format!("a block of {size}"), |name| format!("{name} ({size})"))
}

/// Describes the finding's address, as in `8 bytes inside Closure (72 bytes), which was moved`.
fn place(finding: &Finding) -> Option<String> {
    let Block { size, offset, fate, part, born_at, .. } = finding.block.as_ref()?;
    let (size, offset) = ((*size)?, (*offset)?);
    let distance = match u64::try_from(offset) {
        Err(_) => counted(offset.unsigned_abs(), "byte") + " before",
        Ok(offset) if offset >= size => counted(offset - size, "byte") + " after",
        Ok(offset) => counted(offset, "byte") + " inside",
    };
    let fate = fate.as_ref().map_or(String::new(), |fate| format!(", which was {fate}"));
    // A heap block's type can be long, so it is given only once.
    if let (Some(part), Some(name), None) = (part, &finding.object, born_at) {
        let dot = if part.starts_with('[') { "" } else { "." };
        return Some(format!(
            "{name}{dot}{part}{fate} ({distance} a block of {})",
            counted(size, "byte")
        ));
    }
    let part = part
        .as_ref()
        .zip(finding.object.as_ref())
        .map_or(String::new(), |(part, name)| format!("{name}.{part}, "));
    Some(format!("{part}{distance} {}{fate}", subject(finding)))
}

pub fn lower_first(text: &str) -> String {
    match text.as_bytes() {
        [b'A'..=b'Z', b'a'..=b'z', ..] if !text.starts_with("Valgrind") => {
            text[..1].to_lowercase() + &text[1..]
        }
        _ => text.into(),
    }
}
