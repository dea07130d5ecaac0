//! Parses AddressSanitizer's own part of an error report.

use super::Stack;
use crate::scan::{first_hex, number, number_after};
use crate::{Block, Finding};

const SIGNALS: [&str; 6] = ["SEGV", "BUS", "FPE", "ILL", "ABRT", "TRAP"];
const FREE: &str = "Invalid free() / delete / delete[] / realloc()";
const MISMATCH: &str = "Mismatched free() / delete / delete []";
/// A part of ASan's headline, with the kind and the headline that Memcheck has for it.
const KINDS: [(&str, &str, &str); 6] = [
    ("double-free", "invalid-free", FREE),
    ("which was not malloc()-ed", "invalid-free", FREE),
    ("alloc-dealloc-mismatch", "mismatched-free", MISMATCH),
    ("new-delete-type-mismatch", "mismatched-free", MISMATCH),
    ("-param-overlap", "overlap", "Source and destination overlap"),
    ("stack-overflow", "stack-overflow", "Stack overflow"),
];
/// The errors whose place says all that their name does.
const OF_THE_HEAP: [&str; 4] =
    ["heap-use-after-free", "heap-buffer-overflow", "use-after-poison", "unknown-crash"];

/// `words` is what follows `ERROR: AddressSanitizer: `.
pub(super) fn read_headline(words: &str) -> Finding {
    let name = words.split([' ', ':']).next().unwrap_or(words);
    let mut finding = match KINDS.iter().find(|it| words.contains(it.0)) {
        Some(&(_, kind, message)) => Finding::new(kind, message),
        None if SIGNALS.contains(&name) => {
            Finding::new("fatal-signal", format!("Process terminated by SIG{name}"))
        }
        // The next line says if it is a read or a write.
        None => Finding::new(name, words),
    };
    let signal = if name == "stack-overflow" { "SEGV" } else { name };
    finding.signal = SIGNALS.contains(&signal).then(|| format!("SIG{signal}"));
    finding.address = first_hex(words.split("(pc ").next().unwrap_or(words));
    if name == "SEGV" && finding.address.is_some_and(|it| it < 4096) {
        finding.kind = "null-pointer".into();
    }
    finding
}

/// Returns where the next frames belong, if the line says.
pub(super) fn read_detail(finding: &mut Finding, line: &str) -> Option<Stack> {
    let access = [("READ of size ", "read"), ("WRITE of size ", "write")];
    if let Some((size, verb)) =
        access.iter().find_map(|(start, verb)| Some((number_after(line, start)?, verb)))
    {
        let name = std::mem::replace(&mut finding.kind, format!("invalid-{verb}"));
        finding.message = format!("Invalid {verb} of size {size}");
        // Keep the name for later, as a related entry now would take the frames that follow.
        finding.object = Some(name).filter(|it| !OF_THE_HEAP.contains(&it.as_str()));
        return Some(Stack::Last);
    }
    if let Some((_, place)) = line.split_once(" is located ") {
        let (address, block) =
            (first_hex(line)?, read_block(place).filter(|_| finding.block.is_none()));
        let is_heap = block.is_some();
        finding.add_related(format!(
            "Address {address:#x} is {}",
            block.as_ref().map_or(place.into(), in_words)
        ));
        finding.block = finding.block.take().or(block);
        return Some(if is_heap { Stack::Skipped } else { Stack::Last });
    }
    let title = ["previously allocated by thread", "allocated by thread", "freed by thread"]
        .into_iter()
        .find(|it| line.contains(it));
    match title.filter(|_| line.ends_with("here:")) {
        Some("previously allocated by thread") => finding.add_related("Block was alloc'd at"),
        Some("freed by thread") => {
            finding.block.iter_mut().for_each(|it| it.fate = Some("freed".into()));
            finding.related.last_mut()?.message += " free'd";
        }
        Some(_) => finding.related.last_mut()?.message += " alloc'd",
        None => return line.ends_with("here:").then_some(Stack::Skipped),
    }
    Some(Stack::Last)
}

/// Parses `8 bytes inside of 64-byte region [0x1,0x2)`. Older versions say "to the left of" and "to the right of".
fn read_block(place: &str) -> Option<Block> {
    let (start, _) = place.split_once("-byte region [")?;
    let (distance, size) =
        (i64::try_from(number(start)?).ok()?, number(start.rsplit(' ').next()?)?);
    let offset = match start {
        _ if start.contains("inside") => Some(distance),
        _ if start.contains("left") || start.contains("before") => Some(-distance),
        _ => distance.checked_add_unsigned(size),
    };
    Some(Block { size: Some(size), offset, ..Block::default() })
}

/// Describes a place as Memcheck does, as in `8 bytes inside a block of size 64`.
pub(super) fn in_words(block: &Block) -> String {
    let (size, offset) = (block.size.unwrap_or(0), block.offset.unwrap_or(0));
    let (distance, side) = match u64::try_from(offset) {
        Err(_) => (offset.unsigned_abs(), "before"),
        Ok(offset) if offset < size => (offset, "inside"),
        Ok(offset) => (offset - size, "after"),
    };
    format!("{distance} bytes {side} a block of size {size}")
}

pub(super) fn finish(finding: &mut Finding) {
    let is_tracked = finding.block.as_ref().is_some_and(|it| it.born_at.is_some());
    if let Some(name) = finding.object.take_if(|_| !is_tracked) {
        finding.add_related(format!("AddressSanitizer calls this {name}"));
    }
}
