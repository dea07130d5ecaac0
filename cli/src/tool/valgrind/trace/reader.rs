//! Turns a log's events and the hook's marks into a [`Trace`].

use std::collections::HashMap;
use std::io::Write;

use grindmark_report::{Event, Finding};

use super::counts::{Counts, Hidden, Shown};
use super::watched::with_stack;
use super::{Inheritance, Trace};
use crate::findings::placing::{Sighting, Source, repeated_error};
use crate::tool::Span;
use crate::tool::valgrind::hook::marks::{self, Mark, Search, Thread};

/// A trace that identifies no thread is `Source::CutStack` if longer than this, and else `Source::Unknown`.
const LONG_STACK: usize = 24;
const MAIN_THREAD: Option<u32> = Some(1);

struct Record {
    finding: Finding,
    identity: u64,
    thread: Thread,
    thread_number: Option<u32>,
    /// How many tests had ended before this record was logged.
    position: usize,
    during: Option<usize>,
    /// Whether the error was expected, as inside `causes_error`, and so is not a finding.
    is_expected: bool,
    follows_crash: bool,
}

pub struct Reader<'a> {
    token: &'a str,
    /// The file that client messages are written to, so that they need not be kept in memory.
    messages: &'a mut Messages<dyn Write + 'a>,
    trace: Trace,
    /// The span of the running test, or of the next test if none is running.
    current: Span,
    counts: Counts,
    records: Vec<Record>,
    by_identity: HashMap<u64, usize>,
    /// The threads that are inside `causes_error`.
    expecting: Vec<Option<u32>>,
    searching: Option<Search>,
    /// For each leak that a sample found, by identity: the number of blocks, and how many tests had ended when
    /// a sample first reported that number.
    sampled: HashMap<u64, (u64, usize)>,
    /// How many leak records the program's own searches have made.
    own_leaks: u64,
    /// For a forked child: the leaks and counts from the logs of its ancestors.
    parent: Option<&'a Inheritance>,
    has_forked_frames: bool,
    has_failed_to_exec: bool,
    new_children: Vec<(u32, bool)>,
    has_older_child: bool,
    /// Whether the next `Event::Problem` explains why checking stopped, and so is not a defect in the log.
    has_given_up: bool,
}

pub struct Messages<W: ?Sized> {
    pub written: u64,
    pub file: W,
}

impl<'a> Reader<'a> {
    /// Pass `parent` for a forked child, which starts with its parent's leaks and error count.
    pub fn new(
        token: &'a str,
        messages: &'a mut Messages<dyn Write + 'a>,
        parent: Option<&'a Inheritance>,
    ) -> Self {
        let leaked = parent.map(|it| it.leaked.clone()).unwrap_or_default();
        let inheritance = Inheritance { leaked, ..Inheritance::default() };
        Self {
            token,
            messages,
            trace: Trace { inheritance, ..Trace::default() },
            current: Span::default(),
            counts: Counts::default(),
            records: Vec::new(),
            by_identity: HashMap::new(),
            expecting: Vec::new(),
            searching: None,
            sampled: HashMap::new(),
            own_leaks: 0,
            parent,
            has_forked_frames: false,
            has_failed_to_exec: false,
            new_children: Vec::new(),
            has_older_child: false,
            has_given_up: false,
        }
    }

    pub fn take(&mut self, event: Event) {
        match event {
            Event::Started { program, .. } => self.trace.program = program,
            Event::Record { finding, thread, .. } => self.record(*finding, thread),
            Event::Message { text, thread, stack, .. } => match Mark::parse(&text, self.token) {
                Some(mark) => self.mark(mark, thread),
                None if self.trace.watched.take(&text, &stack) => {}
                None => self.message(&with_stack(text, &stack), thread),
            },
            Event::Repeats { identity, more, .. } => {
                let known = self.by_identity.get(&identity);
                known.into_iter().for_each(|&at| self.records[at].finding.count += more);
            }
            Event::Unshown { count, .. } => self.counts.unshown += count,
            Event::Killed { signal, stack, .. } => {
                (self.trace.signal, self.trace.stack_at_signal) = (Some(signal), stack);
                self.trace.stack_at_signal.retain(|it| !marks::is_in_hook(it));
            }
            Event::Suppressed { rule, count, .. } => {
                *self.trace.report.suppressed.entry(rule).or_default() += count
            }
            Event::End { .. } => self.trace.is_complete = true,
            Event::ValgrindGaveUp | Event::TrackerGaveUp => self.has_given_up = true,
            Event::Problem(it) if std::mem::take(&mut self.has_given_up) => {
                self.trace.report.add_problem(it)
            }
            Event::Problem(defect) => self.trace.defects.push(defect),
            _ => {}
        }
    }

    fn record(&mut self, mut finding: Finding, thread_number: Option<u32>) {
        // Compute the identity before removing the hook's frames, so that it differs from test to test.
        let identity = finding.identity();
        let known = self.by_identity.get(&identity).copied();
        self.trace.holders.extend(finding.holder.as_ref().and_then(|it| it.address));
        let is_from_before_fork = self.has_forked_frames && !marks::is_from_after_fork(&finding);
        let is_leak_in_pool = marks::is_leak_in_pool(&finding);
        let thread = marks::take_frames(&mut finding);
        let position = self.trace.spans.len();
        let mut during = self.current.began_at.map(|_| position);
        // With `--track-fds`, a descriptor with no stack trace is Valgrind's log or was inherited from us.
        let is_inherited_file = finding.kind == "fd-not-closed" && finding.stack.is_empty();
        let is_expected = is_inherited_file
            || finding.leak.is_none()
                && finding.signal.is_none()
                && self.expecting.contains(&thread_number);

        if let Some(leak) = &mut finding.leak {
            self.counts.current.leaks += 1;
            self.own_leaks += u64::from(self.searching.is_none());
            if is_leak_in_pool {
                return;
            }
            // A block's pointer may be hidden only temporarily, so a sample does not produce a finding.
            if self.searching == Some(Search::Sample) {
                self.sampled.insert(identity, (leak.blocks, position));
                return;
            }
            let is_searching = self.searching.is_some();
            let before = self.trace.inheritance.leaked.entry(identity).or_default();
            if self.searching == Some(Search::Inherited) {
                *before = leak.blocks.max(*before);
                return;
            }
            // The child of vfork or posix_spawn has no heap of its own.
            let is_spawned =
                self.has_failed_to_exec && !self.trace.has_started && !self.trace.is_forked;
            // In a forked child, blocks that only the parent's other threads pointed to seem lost.
            let is_inherited = is_spawned || is_from_before_fork && thread != Thread::Unknown;
            // Skip a leak that has not grown. The hook's searches need no check, as they show only growth.
            if is_inherited || leak.blocks <= *before && !is_searching {
                return;
            }
            *before = leak.blocks.max(*before);
            during = position.checked_sub(1).filter(|_| is_searching);
            if let Some(at) = known.filter(|_| !is_searching) {
                self.records[at].finding = finding;
                return;
            }
        } else if is_inherited_file || known.is_some() {
            // A thread that outlives its test can repeat an error in a later test. The final counts of both
            // records are then added to the first record, so this test's count can't be compared.
            self.counts.current.is_inexact = true;
        }
        self.by_identity.entry(identity).or_insert(self.records.len());
        let follows_crash = self.trace.has_crashed();
        self.records.push(Record {
            finding,
            identity,
            thread,
            thread_number,
            position,
            during,
            is_expected,
            follows_crash,
        });
    }

    fn mark(&mut self, mark: Mark, thread: Option<u32>) {
        self.trace.ends_in_exec = matches!(mark, Mark::Exec { .. });
        self.counts.at_exec = None;
        match mark {
            Mark::Started => self.trace.has_started = true,
            Mark::Begin { milliseconds, printed } => {
                self.trace.lacks_results |= self.current.began_at.is_some();
                self.current.printed_before.get_or_insert(printed);
                self.current.began_at.get_or_insert(milliseconds);
                self.current.thread = self.current.thread.or(thread);
            }
            Mark::End { milliseconds, errors, helpers, outliving, result } => {
                let (during, mut span) =
                    (self.trace.spans.len(), std::mem::take(&mut self.current));
                for (process, is_alive) in std::mem::take(&mut self.new_children) {
                    let source =
                        Source::Child { during, is_own: !is_alive && !span.other_threads_alive };
                    self.trace.children.entry(process).or_insert(source);
                    self.has_older_child |= is_alive;
                }
                span.seconds =
                    span.began_at.map_or(0, |it| milliseconds.saturating_sub(it)) as f64 / 1e3;
                (span.result, span.is_outlived) = (Some(result), outliving > 0);
                self.counts.end_test(errors);
                self.current.other_threads_alive = helpers > 0 || self.has_older_child;
                self.trace.spans.push(span);
            }
            Mark::Child { process, is_alive } => self.new_children.push((process, is_alive)),
            Mark::Search(search) => self.searching = search,
            Mark::HeapIsSeen(is_seen) => *self.trace.heap_is_seen.get_or_insert(true) &= is_seen,
            Mark::AllocatorFile(path) => self.trace.allocator_files.push(path),
            Mark::Unserved(function) => self.trace.unserved.push(function),
            Mark::Forking { key } => {
                *self.trace.forks.entry(key).or_default() += 1;
                let own_leaks = (self.own_leaks > 0).then_some((key, self.own_leaks));
                self.trace.inheritance.own_leaks_at.extend(own_leaks);
            }
            Mark::ForkFailed { key } => *self.trace.forks.entry(key).or_default() -= 1,
            Mark::Forked { key, errors, leaks, has_frames } => {
                *self.trace.forks.entry(key).or_default() -= 1;
                (self.trace.is_forked, self.has_forked_frames) = (true, has_frames);
                self.own_leaks =
                    *self.parent.and_then(|it| it.own_leaks_at.get(&key)).unwrap_or(&0);
                self.counts.inherited = errors;
                self.counts.inherited_leaks = leaks + self.own_leaks;
            }
            Mark::ExecFailed => self.has_failed_to_exec = true,
            Mark::HarnessExit => self.trace.lacks_results |= self.current.began_at.is_some(),
            Mark::Handover => self.trace.is_handed_over = true,
            Mark::Merging => self.trace.may_merge = true,
            Mark::Refused(size) => self.trace.report.add_note(format!(
                "a mapping of {size} GiB failed. Valgrind has about 128 GiB of addresses for a \
                 program and itself, so reserve less under it."
            )),
            Mark::Exec { errors } => self.counts.at_exec = Some(errors),
        }
    }

    fn message(&mut self, text: &str, thread: Option<u32>) {
        if text == "grindmark:expecting" {
            self.expecting.push(thread);
        } else if let Some(count) = text.strip_prefix("grindmark:expected ") {
            let position = self.expecting.iter().position(|it| *it == thread);
            position.into_iter().for_each(|at| _ = self.expecting.remove(at));
            self.counts.current.expected += count.parse().unwrap_or(0);
        } else if text.starts_with("grindmark: ") {
            self.trace.report.add_note(text);
        } else if writeln!(self.messages.file, "{text}").is_ok() {
            let start = self.messages.written;
            self.messages.written += text.len() as u64 + 1;
            match self.current.messages.last_mut() {
                Some(last) => last.end = self.messages.written,
                None => self.current.messages.push(start..self.messages.written),
            }
        }
    }

    pub fn finish(mut self) -> Trace {
        let ended = self.trace.spans.len();
        let errors = self.records.iter().filter(|it| it.finding.leak.is_none());
        let shown = errors.map(|it| Shown {
            position: it.position,
            count: it.finding.count,
            is_expected: it.is_expected,
        });
        let hidden = self.counts.hidden(&shown.collect::<Vec<_>>(), self.trace.is_complete);
        if self.current.began_at.is_some() {
            self.trace.spans.push(self.current);
        }
        let (mut trace, mut sightings) = (self.trace, Vec::new());
        for mut record in self.records.into_iter().filter(|it| !it.is_expected) {
            let source = trace.source_of(&record);
            // A crash can make live blocks seem lost, so trust such a leak only if its test had already ended.
            let is_after_crash = record.follows_crash && record.finding.leak.is_some();
            let is_doubtful = match source {
                _ if !is_after_crash => false,
                Source::OwnThread(test) | Source::Helper { starter: test, .. } if test >= ended => {
                    continue;
                }
                Source::OwnThread(_) | Source::Helper { outlives: false, .. } => false,
                _ => true,
            };
            let source = match (source, record.finding.leak) {
                (
                    Source::OwnThread(test) | Source::Helper { starter: test, outlives: false },
                    Some(leak),
                ) => {
                    // Blame the allocating test only if a search found the block lost before the next test ran.
                    let sampled =
                        self.sampled.get(&record.identity).filter(|it| it.0 >= leak.blocks);
                    let lost_by = sampled.map(|it| it.1).or(record.during.map(|it| it + 1));
                    let is_own = lost_by.unwrap_or(trace.spans.len()) <= test + 1;
                    if is_own { source } else { Source::AllocatedBy(test) }
                }
                _ => source,
            };
            // Later tests' errors may have merged into this record, so cap its count at this test's total.
            let most = self
                .counts
                .of_test(record.position)
                .filter(|_| !matches!(record.thread, Thread::Helper(_)));
            // Count a crash once. The faulting access runs again if a signal handler returns without fixing it.
            let most = if record.finding.signal.is_some() { Some(1) } else { most };
            record.finding.count = record.finding.count.min(most.unwrap_or(u64::MAX)).max(1);
            sightings.push(Sighting {
                finding: record.finding,
                source,
                during: record.during,
                is_doubtful,
            });
        }
        for Hidden { position, count, has_earlier_record } in hidden {
            let source = match trace.spans.get(position) {
                Some(span) => Source::Count {
                    during: position,
                    is_own: !has_earlier_record && !span.other_threads_alive,
                },
                None => Source::NoTest,
            };
            sightings.push(Sighting {
                finding: repeated_error(count),
                source,
                during: None,
                is_doubtful: false,
            });
        }
        if sightings.iter().all(|it| it.finding.history.is_empty()) {
            trace.watched.as_note().into_iter().for_each(|note| trace.report.add_note(note));
        }
        trace.sightings = sightings;
        trace
    }
}

impl Trace {
    fn source_of(&self, record: &Record) -> Source {
        let running = self.spans.get(record.position).filter(|_| record.finding.leak.is_none());
        // A benchmark gets no thread of its own, and runs on the main thread.
        let is_running_thread = running.is_some_and(|span| match span.thread {
            Some(_) => span.thread == record.thread_number && record.during.is_some(),
            None => record.thread_number == MAIN_THREAD,
        });
        match record.thread {
            Thread::Own(test) => Source::OwnThread(test),
            Thread::Helper(starter) => {
                let is_outlived = self.spans.get(starter).is_some_and(|it| it.is_outlived);
                Source::Helper { starter, outlives: is_outlived && starter + 1 < self.spans.len() }
            }
            _ if is_running_thread => Source::OwnThread(record.position),
            Thread::NoTest => Source::NoTest,
            Thread::Unknown if record.finding.stack.len() > LONG_STACK => Source::CutStack,
            Thread::Unknown => Source::Unknown,
        }
    }
}
