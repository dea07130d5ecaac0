//! A copy of libc that Valgrind starts sooner with.
//!
//! Where libc's debug file is installed, as it is with Debian's Valgrind, reading it is half of
//! Valgrind's start. Valgrind finds that file by libc's build ID, so a copy with none spares the time.
//! Frames in the copy have no lines, and other names or none, so suppressions may match differently.
//! Therefore only a pass whose findings are already known uses it, and [`restore`] checks the result.

use std::fs;
use std::path::Path;

use grindmark_report::{Finding, Frame};
use object::{Object, ObjectSection};

use super::process;
use crate::findings::lacks_details;
use crate::findings::placing::{Sighting, TestId, code, is_same_place};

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
    // A note starts with two lengths and its type. With another type, it is no build ID.
    let note = file.section_by_name(".note.gnu.build-id")?.file_range()?.0 as usize;
    bytes.get_mut(note + 8..note + 12)?.fill(0);
    Some(bytes)
}

/// The errors that a pass with the copy has put on tests, with their frames in libc taken from `known`.
/// `None` if it has an error or such a frame that is not known, or lacks an error that needs details.
pub fn restore(sightings: Vec<Sighting>, known: &[(TestId, Finding)]) -> Option<Vec<Sighting>> {
    let mut missing: Vec<_> = known.iter().filter(|it| lacks_details(&it.1)).collect();
    let mut restored = Vec::new();
    for sighting in sightings.into_iter().filter(|it| it.finding.leak.is_none()) {
        let Some(test) = sighting.test() else { continue };
        let finding = known.iter().filter(|it| it.0 == test).find_map(|(_, known)| {
            let finding = restore_frames(sighting.finding.clone(), known)?;
            (is_same_place(known, &finding) && code(known).eq(code(&finding))).then_some(finding)
        })?;
        missing.retain(|it| it.0 != test || !is_same_place(&it.1, &finding));
        restored.push(Sighting { finding, ..sighting });
    }
    missing.iter().all(|it| it.1.leak.is_some()).then_some(restored)
}

/// Gives `finding` the frames in libc that `known` has at the same addresses, if it has them all.
fn restore_frames(mut finding: Finding, known: &Finding) -> Option<Finding> {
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
    use crate::findings::placing::Source;

    /// Its stack has a frame of the program's at 1, and then these of libc's.
    fn finding(in_libc: &[(u64, Option<&str>)]) -> Finding {
        let frame = |module: &str, (address, function): (u64, Option<&str>)| {
            let mut frame = Frame::default();
            (frame.module, frame.address) = (Some(module.into()), Some(address));
            frame.function = function.map(Into::into);
            frame
        };
        let mut finding = Finding::new("uninit-value", "Use of uninitialised value");
        finding.stack.push(frame("program", (1, None)));
        finding.stack.extend(in_libc.iter().map(|&it| frame(NAME, it)));
        finding
    }

    #[test]
    fn a_pass_is_taken_only_if_it_has_just_the_known_errors_and_frames() {
        let known = [(0, finding(&[(2, Some("inlined")), (2, Some("outer"))]))];
        let stacks = |seen: &[(TestId, u64)]| {
            let sighting = |&(test, address)| Sighting {
                finding: finding(&[(address, None)]),
                source: Source::OwnThread(test),
                during: None,
                is_doubtful: false,
            };
            let restored = restore(seen.iter().map(sighting).collect(), &known)?;
            Some(Vec::from_iter(restored.into_iter().map(|it| it.finding.stack)))
        };
        assert_eq!(stacks(&[(0, 2)]), Some(vec![known[0].1.stack.clone()]));
        assert_eq!(stacks(&[(0, 3)]), None, "an unknown frame");
        assert_eq!(stacks(&[(0, 2), (1, 2)]), None, "another test's error");
        assert_eq!(stacks(&[]), None, "a missing error");
    }
}
