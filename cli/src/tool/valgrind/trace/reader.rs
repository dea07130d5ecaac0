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

/// A stack with no bottom is taken to be cut if it is longer than this, and else to end early.
const LONG_STACK: usize = 24;
const MAIN_THREAD: Option<u32> = Some(1);

struct Record {
    finding: Finding,
    identity: u64,
    thread: Thread,
    thread_number: Option<u32>,
    /// How many tests had ended before it.
    position: usize,
    during: Option<usize>,
    /// Whether it is no finding, as `causes_error` expects it.
    is_expected: bool,
    follows_crash: bool,
}

pub struct Reader<'a> {
    token: &'a str,
    /// Takes the client messages, which are not kept in memory.
    messages: &'a mut Messages<dyn Write + 'a>,
    trace: Trace,
    /// The test that has not ended yet. It may not have begun.
    current: Span,
    counts: Counts,
    records: Vec<Record>,
    by_identity: HashMap<u64, usize>,
    /// The threads that are inside `causes_error`.
    expecting: Vec<Option<u32>>,
    searching: Option<Search>,
    /// For each leak that a sample found, by identity: its blocks, and how many tests had ended when a
    /// sample first saw so many.
    sampled: HashMap<u64, (u64, usize)>,
    /// How many leak records the program's own searches have made.
    own_leaks: u64,
    /// For a forked child: what the logs of the processes before it have shown.
    parent: Option<&'a Inheritance>,
    has_forked_frames: bool,
    has_failed_to_exec: bool,
    new_children: Vec<(u32, bool)>,
    has_older_child: bool,
    /// Whether the next problem is about the run, and is no defect of the log.
    has_given_up: bool,
}

pub struct Messages<W: ?Sized> {
    pub written: u64,
    pub file: W,
}

impl<'a> Reader<'a> {
    /// A forked child starts with its parent's leaks, and its count of errors.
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
            Event::Killed { signal, .. } => self.trace.signal = Some(signal),
            Event::Suppressed { rule, count, .. } => {
                *self.trace.report.suppressed.entry(rule).or_default() += count
            }
            Event::End { .. } => self.trace.is_whole = true,
            Event::ValgrindGaveUp | Event::TrackerGaveUp => self.has_given_up = true,
            Event::Problem(it) if std::mem::take(&mut self.has_given_up) => {
                self.trace.report.add_problem(it)
            }
            Event::Problem(defect) => self.trace.defects.push(defect),
            _ => {}
        }
    }

    fn record(&mut self, mut finding: Finding, thread_number: Option<u32>) {
        // The hook's frames are part of it, so each test's record has an identity of its own.
        let identity = finding.identity();
        let known = self.by_identity.get(&identity).copied();
        self.trace.holders.extend(finding.holder.as_ref().and_then(|it| it.address));
        let is_parents = self.has_forked_frames && !marks::is_from_after_fork(&finding);
        let thread = marks::take_frames(&mut finding);
        let position = self.trace.spans.len();
        let mut during = self.current.began_at.map(|_| position);
        // With `--track-fds`, one with no stack is Valgrind's own log or our descriptor.
        let is_inherited_file = finding.kind == "fd-not-closed" && finding.stack.is_empty();
        let is_expected = is_inherited_file
            || finding.leak.is_none()
                && finding.signal.is_none()
                && self.expecting.contains(&thread_number);

        if let Some(leak) = &mut finding.leak {
            self.counts.current.leaks += 1;
            self.own_leaks += u64::from(self.searching.is_none());
            // A block may be hidden only for a while, so such a search makes no finding.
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
            // What only the parent's other threads pointed at seems lost in a forked child.
            let is_inherited = is_spawned || is_parents && thread != Thread::Unknown;
            // The hook's own searches show only the records that have grown.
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
            // A thread that outlives its test can make the same error in a later one. The final
            // counts of both records then go to the first.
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
            Mark::HeapIsSeen(is_seen) => self.trace.heap_is_seen = Some(is_seen),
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
        let hidden = self.counts.hidden(&shown.collect::<Vec<_>>(), self.trace.is_whole);
        if self.current.began_at.is_some() {
            self.trace.spans.push(self.current);
        }
        let (mut trace, mut sightings) = (self.trace, Vec::new());
        for mut record in self.records.into_iter().filter(|it| !it.is_expected) {
            let source = trace.source_of(&record);
            // What a crash leaves behind is no leak, unless it is of a test that had ended.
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
                    // The test lost the block if no other ran before a search found it lost.
                    let sampled =
                        self.sampled.get(&record.identity).filter(|it| it.0 >= leak.blocks);
                    let lost_by = sampled.map(|it| it.1).or(record.during.map(|it| it + 1));
                    let is_own = lost_by.unwrap_or(trace.spans.len()) <= test + 1;
                    if is_own { source } else { Source::AllocatedBy(test) }
                }
                _ => source,
            };
            // A record that has absorbed later tests' errors has their count too.
            let most = self
                .counts
                .of_test(record.position)
                .filter(|_| !matches!(record.thread, Thread::Helper(_)));
            // An access that faults is made again when a handler has declined it.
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
        // A benchmark has no thread of its own.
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
