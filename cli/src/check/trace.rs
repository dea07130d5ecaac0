//! What the logs of one pass say, test by test. `hook.c` lists the marks that divide them.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;

use grindmark_report::{Event, Finding, Outcome, Report};

use super::checker::Finished;
use super::logs::{self, LogFile};

#[derive(Default)]
pub struct Trace {
    pub tests: Vec<Span>,
    /// Leaks, each with the tests that had run since the search before the one that found it.
    pub leaks: Vec<(Finding, Range<usize>)>,
    /// How many of `tests` a leak search has covered.
    pub searched: usize,
    /// Has the problems and notes, and the findings that fall in no test.
    pub report: Report,
    pub signal: Option<String>,
    pub is_blind: bool,
    /// Client messages that fall in no test.
    pub messages: String,
    pub output: [Vec<u8>; 2],
    /// Errors outside any test that were only counted, as they repeated an expected one.
    pub hidden_errors: u64,
}

/// One test's part of a pass.
#[derive(Default)]
pub struct Span {
    pub name: String,
    /// `None` if the process ended in it.
    pub outcome: Option<Outcome>,
    /// Its errors, and everything found in its child processes.
    pub findings: Vec<Finding>,
    /// How many of those, from the first, are of the harness's own process.
    pub own_findings: usize,
    /// Whether some of its errors may be hidden: Valgrind only counts one that it has seen before.
    pub may_repeat: bool,
    pub seconds: f64,
    pub output: [Range<usize>; 2],
    pub messages: String,
}

/// The numbers in a begin or end mark.
#[derive(Clone, Copy, Default)]
struct Mark {
    sizes: [usize; 2],
    errors: u64,
    milliseconds: u64,
}

#[derive(Default)]
struct Reader {
    trace: Trace,
    /// The begin mark of the test that is running.
    begun: Option<Mark>,
    /// Errors that the running test's records and expectations account for.
    explained: u64,
    has_earlier_errors: bool,
    /// The threads that are inside `expect_error`.
    expecting: Vec<Option<u32>>,
    expected: HashMap<u64, u64>,
    expected_errors: u64,
    in_hooks_search: bool,
    /// The most blocks seen so far of each leak, by identity.
    leaked: HashMap<u64, u64>,
    /// Leaks that the hook found, and that no search has shown since its last.
    doubtful: Vec<u64>,
    children: HashMap<u32, usize>,
    has_ended: bool,
    has_overflowed: bool,
}

impl Trace {
    pub fn read(finished: &Finished) -> Self {
        let files = logs::files(finished.folder.path());
        let is_there = files.iter().any(|file| file.process == finished.process);
        // A wrapper script may have started Valgrind as its child.
        let main = if is_there {
            Some(finished.process)
        } else {
            files.iter().find(|file| file.is_xml()).map(|file| file.process)
        };
        let (own, others): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| Some(file.process) == main);

        let mut reader = Reader::default();
        reader.trace.output = ["stdout", "stderr"]
            .map(|name| fs::read(finished.folder.path().join(name)).unwrap_or_default());
        let mut problems = vec!["Valgrind did not start, or wrote no log".to_owned()];
        for file in own.iter().filter(|file| file.is_xml()) {
            // The log of a program that went on to exec another has no end.
            problems = file.events().into_iter().filter_map(|event| reader.take(event)).collect();
        }
        reader.finish();
        if finished.ending.cut.is_none() {
            problems.into_iter().for_each(|problem| reader.trace.report.add_problem(problem));
        }
        for file in own.into_iter().filter(|file| !file.is_xml()).chain(others) {
            reader.read_other(file, Some(file.process) == main);
        }
        reader.name_overflows();
        reader.trace
    }

    pub fn printed_by(&self, test: &Span) -> [&[u8]; 2] {
        [0, 1]
            .map(|stream| self.output[stream].get(test.output[stream].clone()).unwrap_or_default())
    }
}

impl Reader {
    /// Returns the event's problem, if it is one.
    fn take(&mut self, event: Event) -> Option<String> {
        match event {
            Event::Record { finding, thread, .. } => self.record(*finding, thread),
            Event::Message { text, thread, .. } => self.message(&text, thread),
            Event::Repeats { identity, more, .. } => self.repeats(identity, more),
            Event::Killed { signal, .. } => self.trace.signal = Some(signal),
            Event::Suppressed { rule, count, .. } => {
                *self.trace.report.suppressed.entry(rule).or_default() += count
            }
            Event::End { .. } => self.has_ended = true,
            Event::Problem(problem) => return Some(problem),
            _ => {}
        }
        None
    }

    fn running(&mut self) -> Option<&mut Span> {
        self.trace.tests.last_mut().filter(|_| self.begun.is_some())
    }

    fn record(&mut self, mut finding: Finding, thread: Option<u32>) {
        self.explained += 1;
        if is_inherited_file(&finding) {
            return;
        }
        let identity = finding.identity();
        if let Some(leak) = &mut finding.leak {
            // What a crash leaves behind is no leak.
            if self.trace.signal.is_some() {
                return;
            }
            self.doubtful.retain(|it| *it != identity);
            let known = self.leaked.entry(identity).or_default();
            if leak.blocks > *known {
                let added = leak.blocks - std::mem::replace(known, leak.blocks);
                (leak.bytes, leak.blocks) =
                    (leak.bytes / leak.blocks * added + leak.bytes % leak.blocks, added);
                self.trace.leaks.push((finding, self.trace.searched..self.trace.tests.len()));
            }
            if self.in_hooks_search {
                self.doubtful.push(identity);
            }
        } else if self.expecting.contains(&thread) && finding.signal.is_none() {
            self.explained -= 1;
            *self.expected.entry(identity).or_default() += 1;
        } else if let Some(test) = self.running() {
            test.findings.push(finding);
        } else {
            self.trace.report.findings.push(finding);
        }
    }

    /// The counts at the end of the log. In a harness they are totals over all the tests.
    fn repeats(&mut self, identity: u64, more: u64) {
        if let Some(count) = self.expected.get_mut(&identity) {
            *count += more;
        } else if self.trace.tests.iter().filter(|test| test.may_repeat).count() == 0 {
            let tests = self.trace.tests.iter_mut().flat_map(|test| &mut test.findings);
            let finding =
                tests.chain(&mut self.trace.report.findings).find(|it| it.identity() == identity);
            finding.into_iter().for_each(|finding| finding.count += more);
        }
    }

    fn message(&mut self, text: &str, thread: Option<u32>) {
        let words: Vec<&str> = text.split(' ').collect();
        let number = |at: usize| words.get(at).and_then(|it| it.parse::<u64>().ok()).unwrap_or(0);
        let mark = Mark {
            sizes: [number(1) as usize, number(2) as usize],
            errors: number(3),
            milliseconds: number(4),
        };
        match words[0] {
            "grind:begin" => self.begin(words.get(5).unwrap_or(&""), mark),
            "grind:end" => self.end(words.get(5).unwrap_or(&""), mark),
            "grind:child" => {
                _ = self
                    .children
                    .entry(number(1) as u32)
                    .or_insert(self.trace.tests.len().saturating_sub(1))
            }
            "grind:search" => self.in_hooks_search = true,
            "grind:searched" => {
                (self.in_hooks_search, self.trace.searched) = (false, self.trace.tests.len())
            }
            "grind:blind" => self.trace.is_blind = true,
            "grindmark:expecting" => self.expecting.push(thread),
            "grindmark:expected" => {
                self.expecting
                    .iter()
                    .position(|it| *it == thread)
                    .into_iter()
                    .for_each(|at| _ = self.expecting.remove(at));
                self.explained += number(1);
                self.expected_errors += number(1);
            }
            _ => self.client_message(text, self.begun.map(|_| self.trace.tests.len() - 1)),
        }
    }

    fn client_message(&mut self, text: &str, test: Option<usize>) {
        if ["grindmark: out of memory", "grindmark: not checked: "]
            .iter()
            .any(|it| text.starts_with(it))
        {
            self.trace.report.add_problem(text);
        } else if text.starts_with("grindmark: ") {
            self.trace.report.add_note(text);
        } else {
            let test = test.and_then(|test| self.trace.tests.get_mut(test));
            *test.map_or(&mut self.trace.messages, |test| &mut test.messages) +=
                &format!("{text}\n");
        }
    }

    fn begin(&mut self, hex: &str, mark: Mark) {
        let bytes = hex
            .as_bytes()
            .chunks(2)
            .filter_map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
        let name = String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned();
        let name = name.strip_suffix(" - should panic").unwrap_or(&name).trim_end().into();
        let has_findings = self.trace.tests.last().is_some_and(|it| !it.findings.is_empty());
        self.has_earlier_errors |= has_findings || !self.trace.report.findings.is_empty();
        self.trace.tests.push(Span { name, ..Span::default() });
        (self.begun, self.explained) = (Some(mark), 0);
    }

    fn end(&mut self, outcome: &str, mark: Mark) {
        let (Some(begun), Some(test)) = (self.begun.take(), self.trace.tests.last_mut()) else {
            return;
        };
        test.outcome = match outcome {
            "ok" => Some(Outcome::Passed),
            "ignored" => Some(Outcome::Ignored),
            "FAILED" => Some(Outcome::Failed),
            _ => None,
        };
        test.output = [0, 1].map(|stream| begun.sizes[stream]..mark.sizes[stream]);
        test.seconds = mark.milliseconds.saturating_sub(begun.milliseconds) as f64 / 1e3;
        test.own_findings = test.findings.len();
        let is_unexplained = mark.errors.saturating_sub(begun.errors) > self.explained;
        test.may_repeat = is_unexplained && (self.has_earlier_errors || !self.expected.is_empty());
    }

    fn finish(&mut self) {
        if let Some(begun) = self.begun {
            // No count was taken at its end, so any of its errors could have been a repeat.
            let errors = if self.has_earlier_errors { u64::MAX } else { 0 };
            self.end(
                "",
                Mark { sizes: [0, 1].map(|it| self.trace.output[it].len()), errors, ..begun },
            );
        }
        self.trace.hidden_errors =
            self.expected.values().sum::<u64>().saturating_sub(self.expected_errors);
        if self.has_ended && self.trace.signal.is_none() {
            self.trace.searched = self.trace.tests.len();
            // What the hook found and the search at exit did not was only hidden for a while.
            self.trace.leaks.retain(|(leak, _)| !self.doubtful.contains(&leak.identity()));
        }
    }

    /// The text log says that a main thread's stack overflowed, and the XML only that it crashed.
    fn name_overflows(&mut self) {
        let in_tests = self.trace.tests.iter_mut().flat_map(|test| &mut test.findings);
        for finding in
            in_tests.chain(&mut self.trace.report.findings).filter(|_| self.has_overflowed)
        {
            if finding.signal.as_deref() == Some("SIGSEGV") && finding.kind != "null-pointer" {
                (finding.kind, finding.message) =
                    ("stack-overflow".into(), "Stack overflow".into());
                finding.related.clear();
            }
        }
    }

    /// Reads a child's XML, or any process's text log, where Valgrind writes when it gives up.
    fn read_other(&mut self, file: &LogFile, is_main: bool) {
        let unfinished = self
            .trace
            .tests
            .last()
            .filter(|it| it.outcome.is_none())
            .map(|_| self.trace.tests.len() - 1);
        let test = self.children.get(&file.process).copied().or(unfinished).filter(|_| !is_main);
        let mut is_killed = false;
        for event in file.events() {
            match event {
                Event::Record { finding, .. } if !is_inherited_file(&finding) => {
                    // A forked child starts with its parent's leaks.
                    let is_inherited = |blocks: u64| {
                        self.leaked.get(&finding.identity()).is_some_and(|it| blocks <= *it)
                    };
                    if finding.leak.is_none_or(|leak| !is_killed && !is_inherited(leak.blocks)) {
                        let test =
                            test.or(unfinished).and_then(|test| self.trace.tests.get_mut(test));
                        test.map_or(&mut self.trace.report.findings, |it| &mut it.findings)
                            .push(*finding);
                    }
                }
                Event::StackOverflow => self.has_overflowed = true,
                Event::Killed { .. } => is_killed = true,
                Event::Message { text, .. } if !text.starts_with("grindmark:expect") => {
                    self.client_message(&text, test)
                }
                Event::Suppressed { .. } => _ = self.take(event),
                Event::Problem(problem) if problem.starts_with("Valgrind stopped") => {
                    self.trace.report.add_problem(problem)
                }
                _ => {}
            }
        }
    }
}

/// With `--track-fds`, these are Valgrind's own logs and our descriptors.
fn is_inherited_file(finding: &Finding) -> bool {
    finding.kind == "fd-not-closed" && finding.stack.is_empty()
}
