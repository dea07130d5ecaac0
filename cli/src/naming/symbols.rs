//! Gives functions and lines to frames that have only a file and an offset, as AddressSanitizer's have.

use std::collections::{BTreeSet, HashMap};

use grindmark_report::{Finding, Frame};

use super::code::Code;
use crate::findings::frames::SANITIZER_MODULE;
use crate::process::elf;

/// The outermost functions that every stack of a thread has. What comes after one of them varies.
const ROOTS: [&str; 3] = ["main", "start_thread", "asan_thread_start"];
const RUNTIME_PREFIXES: [&str; 5] =
    ["___interceptor_", "__interceptor_trampoline_", "__interceptor_", "__asan_", "__sanitizer_"];

/// Makes the frames as Valgrind's are: each inlined function gets a frame of its own, with its caller's address.
pub fn symbolise(findings: &mut [Finding]) {
    let place = |it: &Frame| it.module_path.clone().zip(it.address).filter(|_| it.file.is_none());
    let places = BTreeSet::from_iter(
        findings.iter_mut().flat_map(Finding::frames_mut).filter_map(|it| place(it)),
    );
    let mut found = HashMap::new();
    for places in Vec::from_iter(places).chunk_by(|a, b| a.0 == b.0) {
        let (path, bytes) = (&places[0].0, elf::map(places[0].0.as_ref()));
        let Some(file) = bytes.as_deref().and_then(|it| object::File::parse(it).ok()) else {
            continue;
        };
        let _ = elf::with_dwarf(&file, |dwarf| {
            let code = Code::new(path, &file, dwarf)?;
            found.extend(places.iter().map(|it| (it.clone(), frames_at(&code, it.1))));
            Ok(())
        });
    }
    for finding in findings {
        let others = finding.related.iter_mut().map(|it| &mut it.stack);
        for stack in others
            .chain(finding.history.iter_mut().map(|it| &mut it.stack))
            .chain([&mut finding.stack])
        {
            let expand = |frame: Frame| match place(&frame)
                .and_then(|it| found.get(&it))
                .filter(|it| !it.is_empty())
            {
                Some(parts) => {
                    Vec::from_iter(parts.iter().map(|it| placed_like(it.clone(), &frame)))
                }
                None => vec![frame],
            };
            *stack = std::mem::take(stack).into_iter().flat_map(expand).collect();
            let root = stack.iter().position(|it| {
                it.function
                    .as_deref()
                    .is_some_and(|it| ROOTS.iter().any(|root| it.split('(').next() == Some(root)))
            });
            stack.truncate(root.map_or(usize::MAX, |at| at + 1));
        }
    }
}

fn placed_like(mut frame: Frame, other: &Frame) -> Frame {
    frame.module = frame.module.or(other.module.clone());
    (frame.module_path, frame.address) = (other.module_path.clone(), other.address);
    frame
}

fn frames_at(code: &Code<'_>, offset: u64) -> Vec<Frame> {
    let symbols = code.symbols_at(offset);
    // ASan's `malloc` and the like also have a name with a prefix.
    let in_runtime = symbols
        .iter()
        .find_map(|name| RUNTIME_PREFIXES.iter().find_map(|it| name.strip_prefix(it)));
    if let Some(function) = in_runtime {
        let mut frame = Frame::default();
        (frame.function, frame.module) = (Some(function.into()), Some(SANITIZER_MODULE.into()));
        return vec![frame];
    }
    let frame = |call: super::code::Call| {
        let mut frame = Frame::default();
        frame.set_function(if call.symbols.is_empty() { &call.name } else { symbols[0] });
        (frame.file, frame.line) =
            (Some(call.file).filter(|it| !it.is_empty() && call.line.is_some()), call.line);
        frame
    };
    code.calls_at(offset).unwrap_or_default().into_iter().map(frame).collect()
}
