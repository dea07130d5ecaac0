//! Names what the checker could not: the Rust type of a heap block, the field at an address, and inlined
//! functions. It reads the debug information of the files that findings refer to, so a clean run reads none.
//!
//! | Module | Job |
//! |---|---|
//! | `code` | looks up the functions at a stack's addresses, in one executable or library |
//! | `containers` | decides from those functions which container allocated the block |
//! | `merging` | says whether the compiler may have given a function's code to another type too |
//! | `layout` | reads a type's size and fields |
//! | `symbols` | gives functions and lines to frames that have only an offset |
//! | `type_names` | splits and shortens the names of types |

mod code;
mod containers;
mod layout;
mod merging;
mod symbols;
mod type_names;

use std::collections::BTreeSet;

use grindmark_report::{Finding, Frame};

use crate::findings::frames::UNKNOWN_INLINED;
use crate::process::elf;
use code::Code;
pub use symbols::symbolise;

/// Fills in `object` and `block.part` for heap blocks, and the names of inlined functions. A wrong type is worse
/// than none, so a finding stays as it is whenever anything is in doubt.
pub fn name_findings(findings: &mut [Finding]) {
    let mut paths = BTreeSet::new();
    for finding in &mut *findings {
        let unknown = finding.frames_mut().filter(|it| is_unknown(it));
        paths.extend(unknown.filter_map(|it| it.module_path.clone()));
        paths.extend(allocation(finding).and_then(|it| it[0].module_path.clone()));
    }
    for path in paths {
        let bytes = elf::map(path.as_ref());
        let Some(file) = bytes.as_deref().and_then(|it| object::File::parse(it).ok()) else {
            continue;
        };
        let _ = elf::with_dwarf(&file, |dwarf| {
            let code = Code::new(&path, &file, dwarf)?;
            for finding in &mut *findings {
                let Some(base) = code.load_address(finding.frames_mut().map(|it| &*it)) else {
                    continue;
                };
                name_block(finding, &code, base);
                name_inlined(finding, &code, base);
            }
            Ok(())
        });
    }
}

fn is_unknown(frame: &Frame) -> bool {
    frame.function.as_deref() == Some(UNKNOWN_INLINED)
}

/// Returns the stack that allocated the finding's block, from Rust's `alloc` crate outwards. Returns `None` if
/// the block has a name already, or did not come from that crate.
fn allocation(finding: &Finding) -> Option<&[Frame]> {
    let related = |is_it: fn(&str) -> bool| {
        finding.related.iter().find(|it| is_it(&it.message)).map(|it| &it.stack)
    };
    let stack = match (finding.leak, &finding.block) {
        _ if finding.object.is_some() => return None,
        (Some(_), _) => &finding.stack,
        (None, Some(_)) => related(|it| it.contains("alloc'd"))?,
        (None, None) => related(|it| it.ends_with("created by a heap allocation"))?,
    };
    let is_in_alloc = |it: &Frame| {
        let by_symbol = || code::file_by_symbol(it.function.as_deref().unwrap_or_default());
        it.file.as_deref().unwrap_or_else(by_symbol).contains(containers::ALLOC_CRATE)
    };
    Some(&stack[stack.iter().position(is_in_alloc)?..])
}

fn name_block(finding: &mut Finding, code: &Code<'_>, base: u64) -> Option<()> {
    let calls = code.calls(allocation(finding)?, base);
    let callee_of = |at: usize| merging::callee_in_source(&calls[at]);
    let Some(block) = containers::identify(&calls, &callee_of)
        .filter(|it| merging::confirm(it, &calls, code, finding.test.as_deref()).is_some())
    else {
        finding.object = merging::string_by_alias(&calls).map(Into::into);
        return None;
    };

    let free =
        finding.related.iter().find(|it| it.message.ends_with("free'd")).map(|it| &it.stack[..]);
    let free = free.and_then(|it| Some(&it[it.iter().position(|it| code.has(it))?..]));
    if free.is_some_and(|it| containers::has_changed_type(&block, &code.calls(it, base))) {
        return None;
    }

    let shape = block.layout_sources.iter().find_map(|&at| layout::of_argument(code, &calls[at]));
    // A leak's record adds up the sizes of its blocks.
    let (size, blocks) = match (finding.leak, &finding.block) {
        (Some(leak), _) => (Some(leak.direct_bytes()), leak.blocks),
        (None, block) => (block.as_ref().and_then(|it| it.size), 1),
    };
    let measured = shape.as_ref().zip(size);
    if measured.is_some_and(|(shape, size)| !block.arrangement.fits(shape, size, blocks)) {
        return None;
    }
    let length = finding.message.split_once(" of size ").and_then(|it| it.1.parse().ok());
    if let (Some((shape, size)), Some(place)) = (measured, &mut finding.block) {
        let offset = place.offset.and_then(|it| u64::try_from(it).ok()).filter(|&it| it < size);
        place.part =
            offset.and_then(|it| block.arrangement.part(shape, size, it..it + length.unwrap_or(1)));
    }
    finding.object = Some(type_names::shorten(&block.name));
    Some(())
}

/// An inlined function's frame has the same address as its caller's.
fn name_inlined(finding: &mut Finding, code: &Code<'_>, base: u64) {
    let mut frames = Vec::from_iter(finding.frames_mut());
    for group in frames.chunk_by_mut(|a, b| a.address == b.address) {
        if !group.iter().any(|it| is_unknown(it)) {
            continue;
        }
        // Recursion repeats the whole group.
        let calls = code.calls(std::slice::from_ref(group[0]), base);
        for (frame, call) in group.iter_mut().zip(calls.iter().cycle()) {
            if is_unknown(frame) && frame.line == call.line && !call.name.is_empty() {
                frame.symbol = frame.function.replace(call.name.clone());
            }
        }
    }
}
