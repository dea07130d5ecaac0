//! A copy of libc that Valgrind starts sooner with.
//!
//! Where libc's debug file is installed, as it is with Debian's Valgrind, reading it is half of
//! Valgrind's start. Valgrind finds that file by libc's build ID, so a copy with none spares the time.
//! Frames in the copy have no lines and may have no names, and suppressions may then miss. So only a
//! pass whose findings are already known uses it, and [`restore_frames`] makes up for the loss.

use std::fs;
use std::path::Path;

use grindmark_report::{Finding, Frame};
use object::{Object, ObjectSection};

use super::process;

pub const NAME: &str = "libc.so.6";

/// The bytes of the libc that a process under Valgrind has mapped, with no build ID. `None` if that
/// would gain nothing.
pub fn without_build_id(process: u32) -> Option<Vec<u8>> {
    let maps = process::is_running(process).then(|| fs::read(format!("/proc/{process}/maps")))?;
    let maps = String::from_utf8(maps.ok()?).ok()?;
    let mut paths = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let mut bytes = fs::read(paths.find(|it| it.ends_with(NAME))?).ok()?;

    let file = object::File::parse(&*bytes).ok()?;
    let id: String = file.build_id().ok()??.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, name) = id.split_at_checked(2)?;
    fs::metadata(format!("/usr/lib/debug/.build-id/{folder}/{name}.debug")).ok()?;
    // A note starts with two lengths and its type.
    let note = file.section_by_name(".note.gnu.build-id")?.file_range()?.0 as usize;
    bytes.get_mut(note + 8..note + 12)?.fill(0);
    Some(bytes)
}

/// Gives `finding`, from a pass with the copy, the frames in libc that `known` has at the same
/// addresses. `None` if it has one that `known` lacks.
pub fn restore_frames(mut finding: Finding, known: &Finding) -> Option<Finding> {
    let restore = |frame: Frame| {
        if frame.module.as_deref() != Some(NAME) {
            return Some(vec![frame]);
        }
        // Inlined frames share their caller's address.
        let stacks = [&known.stack].into_iter().chain(known.related.iter().map(|it| &it.stack));
        let mut runs = stacks.flat_map(|it| it.chunk_by(|a, b| a.address == b.address));
        runs.find(|run| run[0].address == frame.address).map(<[Frame]>::to_vec)
    };
    let others = finding.related.iter_mut().map(|it| &mut it.stack);
    let history = finding.history.iter_mut().map(|it| &mut it.stack);
    for stack in others.chain(history).chain([&mut finding.stack]) {
        *stack = stack.drain(..).map(restore).collect::<Option<Vec<_>>>()?.concat();
    }
    Some(finding)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(frames: &[(&str, u64, Option<&str>)]) -> Finding {
        let mut finding = Finding::new("uninit-condition", "");
        for &(module, address, function) in frames {
            let mut frame = Frame::default();
            (frame.module, frame.address) = (Some(module.into()), Some(address));
            frame.function = function.map(Into::into);
            finding.stack.push(frame);
        }
        finding
    }

    #[test]
    fn frames_in_libc_are_restored_or_the_finding_is_refused() {
        let known = finding(&[("it", 1, None), (NAME, 2, Some("inner")), (NAME, 2, Some("outer"))]);
        let restored = restore_frames(finding(&[("it", 1, None), (NAME, 2, None)]), &known);
        assert_eq!(restored.unwrap().stack, known.stack);
        assert!(restore_frames(finding(&[("it", 1, None), (NAME, 3, None)]), &known).is_none());
    }
}
