//! Parses Valgrind's text log. Lines of several processes may be interleaved, so each has its own state.
//!
//! A record is a headline, its stack frames, and further lines that may have frames of their own. We recognise
//! a headline by its wording. An unknown line also counts as a headline if frames follow it.

use std::collections::BTreeMap;

use super::crash::{self, Latest};
use super::summary::Tally;
use super::text_line::{self, Voice};
use super::trouble::Trouble;
use super::{dangling, kinds, object};
use crate::event::{MOST_DISTINCT, NEW_CANT_THROW, Sink, Stop, grow};
use crate::scan::{first_hex, number, number_after};
use crate::{Event, Finding};

/// Prefixes of lines that continue the open record even if they are unindented or follow a blank line.
const CONTINUATIONS: [&str; 15] = [
    "Address 0x",
    "Block was alloc'd",
    "Uninitialised value was",
    "Locks held:",
    "This conflicts with",
    "Conflicting wait call",
    "Observed (incorrect)",
    "followed by a later",
    "Required order",
    "Location 0x",
    "Allocation context",
    "Other segment",
    "declared at",
    "with error code",
    "Access not within",
];

/// Prefixes of lines that are not error headlines, even though stack frames may follow them.
const NOT_ERRORS: [&str; 9] = [
    "Acquired at:",
    "Warning",
    "WARNING",
    "Thread ",
    "Lock at 0x",
    "Blocks allocation",
    "Block 0x",
    "Bad mempool",
    "Mempool chunk",
];

/// Placeholder kinds for entries that are parsed like records but are not errors: a client request's message,
/// which may have a stack trace, and a monitor command's description of an address.
const MESSAGE: &str = "message";
const DESCRIPTION: &str = "description";

#[derive(Default)]
pub(crate) struct Text {
    /// The processes whose logs have not ended.
    running: BTreeMap<u64, Process>,
    /// The process that ended last. We keep it because `-v` prints its records and summary again after the end.
    ended: Option<(u64, Process)>,
    records: u64,
    trouble: Trouble,
    has_lines: bool,
    has_overflowed: bool,
}

#[derive(Default)]
struct Process {
    open: Option<Open>,
    /// The last unrecognised line. If stack frames follow, that line is treated as a record's headline.
    candidate: Option<String>,
    /// The count from `3 errors in context 1 of 2:`. The record after that line repeats an earlier one.
    repeats: Option<u64>,
    thread: Option<String>,
    latest: Latest,
    tally: Tally,
    minor_version: u64,
    has_banner: bool,
    has_ended: bool,
}

struct Open {
    finding: Finding,
    lines: usize,
    /// Whether frames that come next belong to this record. A blank line sets this to false.
    takes_frames: bool,
    in_own_stack: bool,
    repeats: Option<u64>,
}

impl Text {
    /// Parses one line. Returns whether the line came from Valgrind.
    pub(crate) fn take(&mut self, line: &str, sink: Sink<'_>) -> Result<bool, Stop> {
        let Some((voice, pid, line)) = text_line::split(line) else {
            self.has_overflowed |= line.ends_with("has overflowed its stack");
            self.trouble.take(line, false, sink)?;
            return Ok(false);
        };
        // Don't pass stack frames to `trouble`. They make up most of a log, and after Valgrind's own crash a
        // frame must not be taken for the line that gives the reason.
        let is_frame = line.starts_with("   at 0x") || line.starts_with("   by 0x");
        if !is_frame && voice != Voice::Client && self.trouble.take(line, true, sink)? {
            return Ok(true);
        }
        if voice == Voice::Verbose {
            return verbose(line, sink).map(|()| true);
        }
        self.has_lines = true;
        let is_banner = voice == Voice::Tool && line.starts_with("Copyright (C)");
        if is_banner {
            // A new banner means that the process has called `exec`, or that its pid has been reused.
            self.ended.take_if(|(ended, _)| *ended == pid);
            self.running.remove(&pid).map_or(Ok(()), |mut process| process.finish(sink))?;
        }
        if self.running.len() > MOST_DISTINCT {
            return Err(format!("more than {MOST_DISTINCT} processes are running at once"));
        }
        let process = match &mut self.ended {
            Some((ended, process)) if *ended == pid => process,
            _ => self.running.entry(pid).or_default(),
        };
        process.has_banner |= is_banner;
        process.latest.has_overflowed |= std::mem::take(&mut self.has_overflowed);

        if voice == Voice::Client {
            process.close(sink)?;
            if line.starts_with("grindmark: ") || line.contains(NEW_CANT_THROW) {
                process.begin(Finding::new(MESSAGE, line));
            }
        } else if let Some(summary) = line.trim_start().strip_prefix("ERROR SUMMARY:") {
            process.close(sink)?;
            process.latest.flush(sink)?;
            if !std::mem::replace(&mut process.has_ended, true) {
                let inherited = if process.has_banner { 0 } else { self.records };
                process.tally.check(pid, summary, inherited, sink)?;
                self.ended = self.running.remove_entry(&pid);
            }
        } else {
            let was_in_record = process.is_in_record();
            process.take(line, sink)?;
            self.records += u64::from(!was_in_record && process.is_in_record());
        }
        Ok(true)
    }

    /// Flushes all processes at the end of the input. Returns whether any line came from Valgrind.
    pub(crate) fn finish(&mut self, sink: Sink<'_>) -> Result<bool, Stop> {
        self.trouble.finish(sink)?;
        self.ended.take().map_or(Ok(()), |(_, mut process)| process.finish(sink))?;
        self.running.values_mut().try_for_each(|process| process.finish(sink))?;
        if let Some(pid) = self.running.keys().next() {
            let others = match self.running.len() - 1 {
                0 => String::new(),
                others => format!(" (and of {others} more)"),
            };
            sink(Event::Problem(format!(
                "the log of process {pid}{others} has no end: it was cut, the run was stopped, or \
                 -q left the summary out"
            )))?;
        }
        Ok(self.has_lines || self.trouble.has_stopped)
    }
}

fn verbose(line: &str, sink: Sink<'_>) -> Result<(), Stop> {
    // The format is `used_suppression:   12 NAME FILE:LINE`. For a leak, ` suppressed: …` follows.
    let used = line.strip_prefix("used_suppression:").and_then(|it| {
        let (count, rest) = it.trim_start().split_once(' ')?;
        let rest = rest.split(" suppressed: ").next()?;
        Some((number(count)?, rest.rsplit_once(' ').map_or(rest, |(rule, _)| rule)))
    });
    used.map_or(Ok(()), |(count, rule)| sink(Event::Suppressed { rule: rule.into(), count }))
}

impl Process {
    fn is_in_record(&self) -> bool {
        self.open.as_ref().is_some_and(|it| ![MESSAGE, DESCRIPTION].contains(&&*it.finding.kind))
    }

    fn take(&mut self, line: &str, sink: Sink<'_>) -> Result<(), Stop> {
        let words = line.trim_start();
        if let Some(frame) = text_line::frame(words) {
            if let Some(headline) = self.candidate.take() {
                self.begin(Finding::new("unknown", headline));
            }
            if let Some(open) = self.open.as_mut().filter(|open| open.takes_frames) {
                grow(&mut open.lines)?;
                let finding = &mut open.finding;
                // Text between the headline and the first frame is more headline. It starts no related stack.
                open.in_own_stack |= finding.stack.is_empty() && finding.kind != DESCRIPTION;
                if open.in_own_stack { &mut finding.stack } else { finding.last_stack() }
                    .push(frame);
            }
            return Ok(());
        }
        self.candidate = None;
        if self.open.as_ref().is_some_and(|it| it.finding.kind == MESSAGE) {
            self.close(sink)?;
        }

        if words.starts_with("Address 0x") && !self.is_in_record() {
            self.close(sink)?;
            self.begin(Finding::new(DESCRIPTION, ""));
        }
        let is_continuation = CONTINUATIONS.iter().any(|it| words.starts_with(it))
            || words.ends_with("was first observed at:");
        let is_indented = words.len() < line.len();
        match &mut self.open {
            Some(open) if words.is_empty() => open.takes_frames = false,
            Some(open) if is_continuation || is_indented && open.takes_frames => {
                grow(&mut open.lines)?;
                match open.finding.related.last_mut() {
                    // Helgrind prints "Locks held" between a conflict's heading and its stack. Append it to the
                    // heading, so that the stack stays attached to that heading.
                    Some(conflict)
                        if words.starts_with("Locks held") && conflict.stack.is_empty() =>
                    {
                        conflict.message += &format!(" (l{})", &words[1..]);
                    }
                    _ => open.finding.add_related(words),
                }
                (open.takes_frames, open.in_own_stack) = (true, false);
            }
            _ if words.is_empty() || is_continuation => {}
            _ => {
                self.close(sink)?;
                self.read_outside_record(words, is_indented, sink)?;
            }
        }
        Ok(())
    }

    fn read_outside_record(
        &mut self,
        line: &str,
        is_indented: bool,
        sink: Sink<'_>,
    ) -> Result<(), Stop> {
        if let Some(kind) = kinds::of_headline(line) {
            let is_dubious = self.minor_version >= 25 && line.contains(": dubious: ");
            self.begin(Finding::new(if is_dubious { "dubious" } else { kind }, line));
        } else if line.starts_with("Process terminating with default action") {
            let signal = line.split(['(', ')']).nth(1).unwrap_or("a signal");
            self.begin(crash::new(signal));
        } else if line.starts_with("Mempool chunk") && line.contains("overlaps with") {
            self.latest.record(Finding::new("overlapping-chunks", line), None, sink)?;
        } else if line.starts_with("Block 0x") && line.contains("overlaps with") {
            sink(Event::ValgrindGaveUp)?;
            sink(Event::Problem(format!(
                "Valgrind stopped: \"{line}\". Memcheck can't search for leaks while two pool chunks \
                 or blocks overlap. If a library has a pool of its own inside a tracked object, give \
                 it memory from a garbage region, or from `malloc`."
            )))?;
        } else if line.starts_with("Warning: noted but unhandled ioctl") {
            sink(Event::UnhandledIoctl)?;
        } else if line.starts_with("Warning: set address range perms") {
            sink(Event::LargeRange)?;
        } else if line.starts_with("Stack overflow in thread") {
            self.latest.has_overflowed = true;
            sink(Event::StackOverflow)?;
        } else if line.contains(" errors in context ") {
            self.repeats = number(line);
        } else if let Some(thread) =
            line.strip_prefix("Thread ").and_then(|it| it.strip_suffix(':'))
        {
            self.thread = thread.split_once(' ').map(|(_, name)| name.into());
        } else if line.starts_with("definitely lost: ") || line.starts_with("All heap blocks") {
            self.tally.lost_bytes = number_after(line, "lost: ").unwrap_or(0);
        } else if line.starts_with("total heap usage: 0 allocs") && self.has_banner {
            sink(Event::Problem(
                "Memcheck saw no allocation in a program, so the log does not show that its heap was \
                 checked. It may be linked statically, have an allocator of its own, or have ended \
                 before `main`. If it really allocates nothing, `cargo grind exec` can show that."
                    .into(),
            ))?;
        } else if let Some(version) = line.strip_prefix("Using Valgrind-3.") {
            self.minor_version = number(version).unwrap_or(0);
        } else if !is_indented && !NOT_ERRORS.iter().any(|it| line.starts_with(it)) {
            self.candidate = Some(line.into());
        }
        Ok(())
    }

    fn begin(&mut self, finding: Finding) {
        let repeats = self.repeats.take();
        self.open =
            Some(Open { finding, lines: 0, takes_frames: true, in_own_stack: true, repeats });
    }

    fn close(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        self.candidate = None;
        let Some(Open { mut finding, repeats, .. }) = self.open.take() else { return Ok(()) };
        if finding.kind == MESSAGE {
            return self.latest.message(None, finding.message, finding.stack, sink);
        }
        if finding.signal.is_some() {
            finding.address = finding.related.first().and_then(|it| first_hex(&it.message));
            finding.related.truncate(1);
            finding.thread.clone_from(&self.thread);
            return self.latest.signal(finding, None, sink);
        }
        object::describe(&mut finding);
        if finding.kind == DESCRIPTION {
            return self.latest.description(finding, sink);
        }
        dangling::read(&mut finding);
        if let Some(count) = repeats {
            self.latest.flush(sink)?;
            return sink(Event::Repeats {
                identity: finding.identity(),
                more: count.saturating_sub(1),
            });
        }
        if finding.leak.is_none() {
            finding.thread.clone_from(&self.thread);
            // Rust names each test's thread after the test. Newer Valgrinds keep only 15 bytes of a thread's
            // name, so a name of exactly that length may be truncated.
            finding.test = self.thread.clone().filter(|it| it.contains("::") && it.len() != 15);
        }
        if finding.kind == "fd-not-closed" {
            return self.tally.hold_descriptor(finding);
        }
        self.tally.count(&finding);
        self.latest.record(finding, None, sink)
    }

    fn finish(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        self.close(sink)?;
        self.latest.flush(sink)?;
        self.tally.release_descriptors(|it| !it.stack.is_empty(), sink)
    }
}
