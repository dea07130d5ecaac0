//! Reads the output of monitor commands. Valgrind writes it only to the text log, even when XML is on.

use std::fs::File;
use std::io::{BufRead, BufReader};

use grindmark_report::{Finding, Frame, Related};

use super::{LogFile, without_prefix};
use crate::tool::valgrind::hook::marks;

const MOST_LINES: usize = 2000;
/// The prefixes of Valgrind's own remarks, which we skip together with the indented lines that follow them.
const REMARKS: [&str; 15] = [
    "Handling new value",
    "Warning",
    "WARNING",
    "###",
    "Stack overflow in thread",
    " If you believe this happened",
    "brk segment overflow",
    "(see section Limitations",
    "NOTE: further instances",
    "Can't extend stack",
    "(action on ",
    "TO DEBUG THIS PROCESS",
    "and then give GDB",
    "Continuing ...",
    "Thread ",
];
/// The prefixes of lines that report a failure of Valgrind itself. We skip the rest of the log after one.
const TROUBLES: [&str; 4] = ["valgrind:", "Valgrind:", "vex ", "Memcheck:"];

/// Adds to each dangling-pointer finding Memcheck's description of the object that holds the pointer.
pub fn describe_holders<'a>(
    findings: impl Iterator<Item = &'a mut Finding>,
    mut descriptions: Vec<Finding>,
) {
    for finding in findings {
        let Some(holder) = &finding.holder else { continue };
        let is_of_holder = |it: &Finding| {
            let born_at = it.block.as_ref().and_then(|it| it.born_at.as_ref());
            it.address == holder.address && born_at == holder.born_at.as_ref()
        };
        if let Some(at) = descriptions.iter().position(is_of_holder) {
            let mut description = descriptions.remove(at);
            marks::take_frames(&mut description);
            // Cut off libc's outermost frames. The text log gives no module for a frame that has a line number,
            // so they would look like the program's own code.
            for Related { stack, .. } in &mut description.related {
                let is_in_libc = |it: &Frame| it.function.as_deref() == Some("start_thread");
                stack.truncate(stack.iter().position(is_in_libc).unwrap_or(stack.len()));
            }
            finding.related.extend(description.related);
        }
    }
}

/// Returns a note with the output of the program's monitor commands, minus the tracker's queries of `holders`.
pub fn output(files: &[LogFile], holders: &[u64]) -> Option<String> {
    let mut ours: Vec<String> = holders.iter().map(|it| format!(" Address {it:#x} is")).collect();
    let mut kept = Vec::new();
    for file in files.iter().filter_map(|it| File::open(&it.path).ok()) {
        let mut is_skipping = false;
        for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let line = without_prefix(&line);
            if TROUBLES.iter().any(|it| line.trim_start().starts_with(it))
                || kept.len() > MOST_LINES
            {
                break;
            }
            let holder = ours.iter().position(|it| line.starts_with(it)).map(|at| ours.remove(at));
            is_skipping = is_skipping && line.starts_with(' ') && !line.starts_with(" Address")
                || holder.is_some()
                || REMARKS.iter().any(|it| line.starts_with(it));
            if !is_skipping && !line.trim().is_empty() && !line.starts_with("--") {
                kept.push(demangled(line));
            }
        }
    }
    kept.get_mut(MOST_LINES).into_iter().for_each(|it| *it = "[the rest is left out]".into());
    (!kept.is_empty()).then(|| format!("Valgrind printed:\n{}", kept.join("\n")))
}

fn demangled(line: &str) -> String {
    let words = line.split(' ').map(|it| format!("{:#}", rustc_demangle::demangle(it)));
    words.collect::<Vec<_>>().join(" ")
}
