//! The commands that `cargo grind debug` adds to gdb. Each sends Memcheck a monitor command about an address,
//! and pipes the reply through `cargo grind for-gdb`, which reformats it.

use std::fmt::Write;
use std::path::Path;
use std::{env, io};

use grindmark_report::{Event, Finding, Report, read_events};

use super::shell_line;
use crate::args::Question;
use crate::exit::{self, Doing, Result};
use crate::findings::stop::Stop;
use crate::findings::{frames, start_of_block};
use crate::project::current_folder;
use crate::tool::valgrind::logs;
use crate::{emit, render};

/// The block name of the tracker's own table of roots. We leave that table out of `who-points-at` answers.
const OWN_TABLE: &str = "table of grindmark's own";

/// Returns a gdb script that attaches to the process, and creates the file `detached` when gdb disconnects.
pub fn script(stop: &Stop<'_>, detached: &Path) -> String {
    let quoted = |path: &Path| shell_line([path.to_string_lossy().into()]);
    let answer = quoted(&env::current_exe().unwrap_or("cargo-grind".into())) + " for-gdb";
    let (connector, detached) = (shell_line(stop.connector.clone()), quoted(detached));
    let extent = stop.folder.join("extent.gdb");
    let (extent_for_shell, extent) = (quoted(&extent), extent.display());
    let address = stop.finding.address.unwrap_or(0);
    format!(
        r#"set sysroot /
set confirm off
# Have `quit` end the process. If gdb only detached, the program would run on until we killed it.
set remote query-attached-packet off
set $address = {address:#x}
define grind-describe
  with language c -- eval "monitor v.info location %#lx", (unsigned long) $grind_at
end
define what-is
  if $argc == 1
    set $grind_at = $arg0
    pipe grind-describe | {answer} what
  else
    help what-is
  end
end
document what-is
what-is ADDRESS: says which live or dead object is there. Write ADDRESS with no spaces.
end
define who-points-at
  if $argc == 1
    set $grind_at = $arg0
    pipe grind-describe | {answer} extent >{extent_for_shell}
    source {extent}
    pipe with language c -- eval "monitor who_points_at %#lx %lu", $grind_start, $grind_size | {answer} who
  else
    help who-points-at
  end
end
document who-points-at
who-points-at ADDRESS: lists what points into the object there. Write ADDRESS with no spaces.
end
target remote | {connector}; : >{detached}
echo \nTry `backtrace`, `what-is $address` and `who-points-at $address`. $address is the finding's.\n
"#
    )
}

/// Implements `for-gdb`: reads a monitor command's output from standard input, and prints the answer.
pub fn answer(question: Question) -> Result<u8> {
    let said = io::read_to_string(io::stdin()).doing("read what gdb has sent")?;
    let mut report = Report::default();
    // Valgrind omits its `==PID==` prefix on some lines that it sends to gdb, but the log parser needs it.
    let log: String =
        said.lines().map(|line| format!("==1== {}\n", logs::without_prefix(line))).collect();
    read_events(log.as_bytes(), |event| {
        if let Event::Description(it) = event {
            report.findings.push(*it);
        }
    });
    frames::make_paths_relative(&mut report, &current_folder());
    let (descriptions, mut text) = (&report.findings, String::new());
    match (question, descriptions.first()) {
        (Question::Who, _) if said.contains("Searching for pointers") => {
            text = holders(&said, descriptions)
        }
        (Question::Extent, first) => {
            let (start, size) = first.and_then(extent).unwrap_or_default();
            let _ = writeln!(text, "set $grind_start = {start:#x}\nset $grind_size = {size}");
        }
        (Question::What, Some(description)) => text = with_stack(description, 6),
        _ => text = said,
    }
    emit::to_stdout(text.as_bytes()).map(|()| exit::CLEAN)
}

/// Returns the start and size of the object at the described address, or that one byte if there is none.
fn extent(description: &Finding) -> Option<(u64, u64)> {
    let size = description.block.as_ref().and_then(|it| it.size).filter(|&size| size > 0);
    start_of_block(description).zip(size).or(Some((description.address?, 1)))
}

/// Lists the places that point at an object. Stack slots share one line, as most are only temporary copies.
fn holders(said: &str, descriptions: &[Finding]) -> String {
    let theirs = descriptions.iter().filter(|it| it.object.as_deref() != Some(OWN_TABLE));
    let is_on_a_stack =
        |it: &&Finding| it.related.iter().any(|it| it.message.ends_with("'s stack"));
    let (on_stacks, others): (Vec<_>, Vec<_>) = theirs.partition(is_on_a_stack);
    let mut text: String = others.into_iter().map(|it| with_stack(it, 3)).collect();
    let words =
        Vec::from_iter(on_stacks.iter().filter_map(|it| it.address).map(|it| format!("{it:#x}")));
    if !words.is_empty() {
        let _ = writeln!(text, "on threads' stacks: {}", words.join(" "));
    }
    for line in said.lines().filter(|it| it.contains(" register ")) {
        let _ = writeln!(text, "{}", logs::without_prefix(line));
    }
    if text.is_empty() { "Nothing points at it.\n".into() } else { text }
}

fn with_stack(description: &Finding, most: usize) -> String {
    let mut text = render::one_line(&render::description(description)) + "\n";
    let stack = description.related.first().map_or(&[][..], |it| &it.stack);
    for frame in render::frames(description, stack, most) {
        let _ = writeln!(text, "    {frame}");
    }
    text
}
