//! Parses the reports of AddressSanitizer and LeakSanitizer.
//!
//! A finding gets the kind and the wording that Memcheck has for the same mistake, so that all that follows treats
//! the two checkers alike.

mod errors;
mod frames;
mod leaks;
mod tracked;

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::event::{Sink, Stop, grow, send_message};
use crate::{Event, Finding, Frame, LeakKind};
use tracked::Announced;

/// What ASan prints at exit if it is given `atexit=1`. Nothing else shows that a clean run was checked to its end.
const EXIT: &str = "AddressSanitizer exit stats:";
/// Parts of the messages with which a sanitizer gives up.
const GIVING_UP: [&str; 7] = [
    "LeakSanitizer has encountered a fatal error",
    "Sanitizer: CHECK failed",
    "Sanitizer CHECK failed",
    "ASan cannot proceed correctly",
    // Its `new` can't throw.
    "Sanitizer: out of memory",
    "Sanitizer: allocator is out of memory",
    "Sanitizer: requested allocation size",
];

/// Outside a report, only a line with one of these can be ours. Every line of every log is searched for them.
static STARTS: LazyLock<[Finder<'_>; 3]> =
    LazyLock::new(|| ["Sanitizer", "ASan ", "grindmark: "].map(Finder::new));

/// Where the frames that follow belong.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stack {
    /// The last related entry, or the finding's own stack if it has none.
    #[default]
    Last,
    Birth,
    /// Nowhere. They are about something else, such as the start of a thread.
    Skipped,
}

#[derive(Default)]
pub(crate) struct Text {
    error: Option<Finding>,
    /// What a tracker has said about `error` before its report.
    announcement: Option<String>,
    /// The records of the leak search that is being printed.
    leaks: Option<Vec<Finding>>,
    stack: Stack,
    lines: usize,
    /// Whether the latest report's summary is still to come.
    lacks_summary: bool,
    announced: Announced,
    has_output: bool,
}

impl Text {
    /// Parses one line. Returns whether the line came from a sanitizer.
    pub(crate) fn take(&mut self, line: &str, sink: Sink<'_>) -> Result<bool, Stop> {
        let is_in_report = self.error.is_some() || self.leaks.is_some();
        if !is_in_report && !STARTS.iter().any(|it| it.find(line.as_bytes()).is_some()) {
            return Ok(false);
        }
        let after = |marker: &str| line.split_once(marker).map(|it| it.1.trim());
        if GIVING_UP.iter().any(|it| line.contains(it)) {
            self.close(sink)?;
            sink(Event::Problem(format!("the sanitizer gave up: {}", line.trim())))?;
        } else if let Some(words) =
            after("ERROR: AddressSanitizer: ").or(after("ERROR: AddressSanitizer "))
        {
            self.begin(sink)?;
            let error = errors::read_headline(words);
            (self.announcement, self.error) = (self.announced.claim(&error), Some(error));
        } else if line.contains("ERROR: LeakSanitizer: detected memory leaks") {
            self.begin(sink)?;
            self.leaks = Some(Vec::new());
        } else if line.contains("SUMMARY: AddressSanitizer")
            || line.contains("SUMMARY: LeakSanitizer")
        {
            // A tracker's description of the address comes after the summary.
            (self.lacks_summary, self.stack) = (false, Stack::Skipped);
        } else if line.contains(EXIT) {
            self.close(sink)?;
            sink(Event::End {
                errors: None,
                leak_kinds: vec![LeakKind::Definite, LeakKind::Indirect],
            })?;
        } else if let Some(words) =
            after("grindmark: ").filter(|_| !line.contains("**") && !line.contains("<text>"))
        {
            if words.starts_with("not checked: ") || words.starts_with("out of memory") {
                send_message(None, format!("grindmark: {words}"), Vec::new(), sink)?;
            } else if !self.announced.take(words)
                && !self.error.as_mut().is_some_and(|it| tracked::describe(it, words))
            {
                return Ok(false);
            }
        } else if !is_in_report {
            return Ok(false);
        } else if let Some(frame) = frames::read(line) {
            grow(&mut self.lines)?;
            self.stack_to_fill().into_iter().for_each(|it| it.push(frame.clone()));
        } else if !self.detail(line.trim())? {
            // Its other lines that start with the process's number must not be taken for Valgrind's.
            return Ok(["==ABORTING", "==Hint: ", "==HINT: ", "==The signal "]
                .iter()
                .any(|it| line.contains(it)));
        }
        self.has_output = true;
        Ok(true)
    }

    fn begin(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        self.close(sink)?;
        (self.stack, self.lines, self.lacks_summary) = (Stack::Last, 0, true);
        Ok(())
    }

    fn stack_to_fill(&mut self) -> Option<&mut Vec<Frame>> {
        let finding = self.error.as_mut().or(self.leaks.as_mut().and_then(|it| it.last_mut()))?;
        match self.stack {
            Stack::Last => Some(finding.last_stack()),
            Stack::Birth => Some(&mut finding.history.last_mut()?.stack),
            Stack::Skipped => None,
        }
    }

    /// Parses a line of a report that is no frame. Returns whether it meant anything.
    fn detail(&mut self, line: &str) -> Result<bool, Stop> {
        let stack = match (&mut self.error, &mut self.leaks) {
            (Some(error), _) if self.lacks_summary => errors::read_detail(error, line),
            (Some(error), _) => tracked::read_title(error, line),
            (_, Some(leaks)) if self.lacks_summary && leaks.len() < crate::event::MOST_DISTINCT => {
                self.lines = 0;
                leaks::read_headline(line).map(|it| leaks.push(it)).map(|()| Stack::Last)
            }
            _ => None,
        };
        let has_frames = self.stack_to_fill().is_some_and(|it| !it.is_empty());
        // An empty line ends a stack. Frames after it may be of anything, such as a fuzzer's own report.
        self.stack = stack.unwrap_or(if line.is_empty() && has_frames {
            Stack::Skipped
        } else {
            self.stack
        });
        stack.map_or(Ok(false), |_| grow(&mut self.lines).map(|()| true))
    }

    fn close(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        let mut findings = self.leaks.take().map(leaks::add_up).unwrap_or_default();
        if let Some(mut error) = self.error.take() {
            errors::finish(&mut error);
            if let Some(what) = self.announcement.take() {
                tracked::apply(what, &mut error);
            }
            findings.push(error);
        }
        for finding in findings {
            let signal = finding.signal.clone();
            sink(Event::Record { finding: Box::new(finding), thread: None })?;
            signal.map_or(Ok(()), |signal| {
                sink(Event::Killed { signal, is_finding: true, stack: Vec::new() })
            })?;
        }
        match std::mem::take(&mut self.lacks_summary) {
            true => sink(Event::Problem("one of the sanitizer's reports is cut short".into())),
            false => Ok(()),
        }
    }

    /// Returns whether the input had any output of a sanitizer.
    pub(crate) fn finish(&mut self, sink: Sink<'_>) -> Result<bool, Stop> {
        self.close(sink).map(|()| self.has_output)
    }
}
