//! Reads all the logs of one pass, from the main process and from its children.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};

use grindmark_report::{Event, Finding, Frame};

use super::children::{self, Child};
use super::{LogFile, files, monitor, token};
use crate::exit::{Doing, Result};
use crate::findings::account::{Account, Evidence, Subject};
use crate::findings::is_uninitialised;
use crate::findings::placing::{Sighting, Source, is_repeated_error};
use crate::process::output::{Captured, WHOLE};
use crate::suppressions::can_absorb_others;
use crate::tool::valgrind::hook::routing::{Router, file_name};
use crate::tool::valgrind::hook::supervisor::Launches;
use crate::tool::valgrind::trace::{Inheritance, Messages, Reader, Trace};
use crate::tool::valgrind::{Kind, Valgrind, heap};
use crate::tool::{self, Binary, Checker, Finished, Observed, Pass};

pub fn read(
    valgrind: &Valgrind,
    pass: Pass<'_>,
    launches: &Launches,
    finished: Finished,
) -> Result<Observed> {
    if valgrind.kind == Kind::Profiler {
        return read_profile(pass, launches, finished);
    }
    let name = pass.invocation.name();
    let (xml, text): (Vec<_>, Vec<_>) =
        files(finished.folder.path()).into_iter().partition(LogFile::is_xml);
    let (trace, children) = Default::default();
    let mut reading =
        Reading { finished, trace, children, only_starts_others: false, is_log_replaced: false };
    reading.read_xml(&xml, valgrind, pass, launches)?;
    let stop_reason = reading.read_text(&text, &name);
    reading.apply_rules(pass.checker);
    let missing_evidence = stop_reason.or_else(|| reading.why_unfinished(&name, pass.binary));

    let Reading { finished, mut trace, children, only_starts_others, .. } = reading;
    if pass.binary.uses_io_uring && trace.sightings.iter().any(|it| is_uninitialised(&it.finding)) {
        trace.report.add_note(
            "Valgrind does not see the kernel fill an io_uring buffer. If an uninitialised value is from \
             one, mark its bytes with `grindmark::memcheck::filled_unseen`.",
        );
    }
    let is_harness = matches!(pass.subject, tool::Subject::Harness(_));
    let has_lost_leaks = trace.has_crashed() && valgrind.searches_for_leaks && !is_harness;
    if let Some(signal) = trace.signal.as_ref().filter(|_| has_lost_leaks) {
        trace.report.add_note(format!("{signal} ended {name}, so its leaks were not looked for"));
    }
    let heap_unseen_reason = (!only_starts_others || is_harness)
        .then(|| heap::unseen_reason(valgrind, pass, trace.heap_is_seen));
    let plain = Observed::new(finished);
    Ok(Observed {
        evidence: missing_evidence.map_or(Evidence::Checked(plain.status), Evidence::Lacking),
        children,
        heap_unseen_reason: heap_unseen_reason.flatten(),
        sightings: trace.sightings,
        report: trace.report,
        signal: trace.signal,
        stack_at_signal: trace.stack_at_signal,
        reused: trace.watched.reused,
        spans: trace.spans,
        lacks_results: trace.lacks_results,
        is_handed_over: trace.is_handed_over,
        ..plain
    })
}

/// A profiler has no findings. Its log is shown to the user as it is.
fn read_profile(pass: Pass<'_>, launches: &Launches, finished: Finished) -> Result<Observed> {
    let files = files(finished.folder.path());
    let text: Vec<u8> =
        files.iter().flat_map(|it| fs::read(&it.path).unwrap_or_default()).collect();
    fs::write(finished.folder.path().join("messages"), text).doing("write a temporary file")?;
    let mut observed = Observed::new(finished);
    for reason in &launches.unchecked {
        observed
            .children
            .add(Subject::Whole("a child process".into()), Evidence::Lacking(reason.clone()));
    }
    if files.is_empty() {
        observed.evidence = Evidence::Lacking(format!(
            "nothing was checked: {} wrote no log. Is that the name of one of Valgrind's tools?",
            pass.checker.settings.tool()
        ));
    }
    Ok(observed)
}

/// What the logs have shown so far.
struct Reading {
    finished: Finished,
    /// The main process's trace, with its children's sightings, notes and problems added.
    trace: Trace,
    children: Account,
    /// Whether the main process is only a tool, such as make or a shell, that started the checked programs.
    only_starts_others: bool,
    /// Whether the main process ran without the hook and called exec, so the new program overwrote its log.
    is_log_replaced: bool,
}

impl Reading {
    fn read_xml(
        &mut self,
        files: &[LogFile],
        valgrind: &Valgrind,
        pass: Pass<'_>,
        launches: &Launches,
    ) -> Result<()> {
        let folder = self.finished.folder.path();
        let file = File::create(folder.join("messages")).doing("write a temporary file")?;
        let mut messages = Messages { written: 0, file: BufWriter::new(file) };
        // Our child may be a wrapper script that started Valgrind, so the main log may have another process id.
        let first = files.iter().filter(|it| it.launch == 0 && it.is_of_new_program);
        let main = first.min_by_key(|it| it.process != self.finished.process).map(|it| it.process);
        let last: HashMap<u32, &LogFile> = files.iter().map(|it| (it.process, it)).collect();
        // Read each parent before its forked children, even if process ids have wrapped around.
        let mut order: Vec<&LogFile> = files.iter().collect();
        order.sort_by_key(|it| {
            (it.launch, Some(it.process) != main, !it.is_of_new_program, Some(it.process) < main)
        });

        let has_checked_others = launches.all.iter().any(|it| it.program.must_be_checked);
        let mut inheritances = HashMap::<usize, Inheritance>::new();
        for (position, file) in order.into_iter().enumerate() {
            let (start, inheritance) =
                (messages.written, inheritances.entry(file.launch).or_default());
            let parent = (!file.is_of_new_program).then_some(&*inheritance);
            let mut reader = Reader::new(token(folder), &mut messages, parent);
            file.read(|event| reader.take(event));
            let mut trace = reader.finish();
            match file.is_of_new_program {
                true => *inheritance = std::mem::take(&mut trace.inheritance),
                false => inheritance.own_leaks_at.extend(trace.inheritance.own_leaks_at.drain()),
            }

            let Some(launch) = launches.all.get(file.launch) else { continue };
            // With no hook, Valgrind follows each child itself, and only the log names the program.
            let program = match launch.program.binary.takes_hook {
                true => launch.program.clone(),
                false => valgrind.router.program(&pass.invocation.folder.join(&trace.program)),
            };
            let is_subject =
                file.launch + 1 == launches.all.len() && program.path == launch.program.path;
            let only_starts_others = !program.must_be_checked && !is_subject;
            if !program.must_be_checked && (only_starts_others || has_checked_others) {
                trace.drop_foreign_findings(&valgrind.router, |_| true);
            } else if program.must_be_checked && !program.is_project_program {
                trace.drop_foreign_findings(&valgrind.router, |it| it.leak.is_some());
            }
            valgrind.allocators.account_for(
                &program.path,
                &pass.invocation.folder,
                &trace,
                &mut self.children,
            );
            if position == 0 {
                self.only_starts_others = only_starts_others;
                self.is_log_replaced = program.path != launch.program.path;
                self.trace = trace;
                continue;
            }
            if !only_starts_others {
                let is_main = Some(file.process) == main;
                let is_last = !is_main && last[&file.process] == file;
                let child = Child { file, trace: &trace, program: &program, is_last };
                let evidence = child.evidence(valgrind, pass, launches, &self.finished.stopped);
                self.children.add(Subject::Whole(file_name(&program.path)), evidence);
            }
            if Some(file.process) == main {
                self.trace.continue_with(&trace);
            }
            let source = self.trace.source_of_child(file.process);
            if let Source::Child { during, .. } = source {
                self.trace.spans[during].messages.push(start..messages.written);
            }
            self.trace.add_other(trace, source, launch.test);
        }
        children::account_for_unlogged(&mut self.children, launches, files, &self.trace);
        messages.file.flush().doing("write a temporary file")
    }

    /// Reads the text logs, the only place where Valgrind reports its own failures. Returns the reason if
    /// Valgrind ended the process early.
    fn read_text(&mut self, files: &[LogFile], name: &str) -> Option<String> {
        let (mut has_overflowed, mut instruction, mut stops) = (false, None, Vec::new());
        let (mut descriptions, mut has_given_up) = (Vec::new(), false);
        for file in files {
            file.read(|event| match event {
                Event::Description(it) => descriptions.push(*it),
                Event::StackOverflow => has_overflowed = true,
                Event::UnknownInstruction(words) => instruction = Some(words),
                Event::Note(note) => self.trace.report.add_note(note),
                Event::ValgrindGaveUp => has_given_up = true,
                Event::Problem(it) if std::mem::take(&mut has_given_up) => stops.push(it),
                Event::Record { finding, .. } => {
                    let sighting = Sighting {
                        finding: *finding,
                        source: Source::NoTest,
                        during: None,
                        is_doubtful: false,
                    };
                    self.trace.sightings.push(sighting);
                }
                _ => {}
            });
        }
        let findings = self.trace.sightings.iter_mut().map(|it| &mut it.finding);
        monitor::describe_holders(findings, descriptions);
        monitor::output(files, &self.trace.holders)
            .into_iter()
            .for_each(|it| self.trace.report.add_note(it));
        // The XML log shows a stack overflow as a plain SIGSEGV. Only the text log gives the cause.
        for Sighting { finding, .. } in self.trace.sightings.iter_mut().filter(|_| has_overflowed) {
            if finding.signal.as_deref() == Some("SIGSEGV") && finding.kind != "null-pointer" {
                (finding.kind, finding.message) =
                    ("stack-overflow".into(), "Stack overflow".into());
                finding.related.clear();
            }
        }
        // An unknown instruction in a function is Valgrind's limit. Elsewhere it is a wild jump, and a finding.
        let is_unknown_instruction = |Sighting { finding, .. }: &mut Sighting| {
            let is_in_code = finding.stack.first().is_some_and(|it| it.function.is_some());
            instruction.is_some() && is_in_code && finding.signal.as_deref() == Some("SIGILL")
        };
        for Sighting { finding, .. } in self.trace.sightings.extract_if(.., is_unknown_instruction)
        {
            stops.push(format!(
                "Valgrind does not know an instruction in {}, so {name} was stopped: \"{}\". Build \
                 without `target-cpu=native` or AVX-512, or use a newer Valgrind.",
                finding.stack[0].function.as_deref().unwrap_or_default(),
                instruction.as_deref().unwrap_or_default()
            ));
        }
        let mut stops = stops.into_iter();
        let stop_reason = if self.trace.is_complete { None } else { stops.next() };
        stops.for_each(|it| self.trace.report.add_problem(it));
        stop_reason
    }

    fn apply_rules(&mut self, checker: &Checker) {
        let report = &mut self.trace.report;
        for rule in checker.rules.iter().filter(|it| can_absorb_others(it)) {
            if report.suppressed.get(&rule.name).is_some_and(|&count| count > 1) {
                report.add_note(format!(
                    "the rule \"{}\" hid repeated errors. Within one test Valgrind merges errors whose \
                     four innermost frames are equal, so some may be errors that it does not match.",
                    rule.name
                ));
            }
        }
        // Match the suppressions again, now that the hook's frames are removed. Valgrind saw those frames, so
        // it could not match a rule that reaches down to the start of a thread.
        self.trace.sightings.retain(|sighting| {
            let rule = checker.rules.iter().find(|rule| rule.matches(&sighting.finding));
            rule.inspect(|it| *report.suppressed.entry(it.name.clone()).or_default() += 1).is_none()
        });
        if self.trace.may_merge && checker.rules.iter().any(can_absorb_others) {
            report.add_problem(
                "a suppressed error may have hidden other tests' errors, as the hook's frames could \
                 not be mapped. Set TMPDIR to a folder where programs can run.",
            );
        }
    }

    fn why_unfinished(&self, name: &str, binary: Binary) -> Option<String> {
        let (status, trace) = (self.finished.ending.status, &self.trace);
        let has_started = trace.has_started || !binary.takes_hook;
        if trace.is_complete && trace.defects.is_empty() && has_started && !self.is_log_replaced {
            return None;
        }
        let stderr = Captured::new(self.finished.folder.path(), [0..0, WHOLE], &[]).text();
        let said: Vec<_> =
            stderr.lines().filter(|it| it.starts_with("valgrind: ")).take(4).collect();
        Some(match self.finished.ending.cut {
            Some(cut) => cut.reason(name),
            None if trace.ends_in_exec || self.is_log_replaced => format!(
                "{name} replaced itself with another program before it could be searched for leaks. \
                 Start that program as a child."
            ),
            None if !said.is_empty() => {
                format!("Valgrind could not run {name}:\n{}", said.join("\n"))
            }
            None if trace.program.is_empty() => format!(
                "Valgrind did not start {name} ({status}). See what it printed, and check \
                 --valgrind and --valgrind-arg."
            ),
            None if trace.is_complete && !has_started => format!(
                "{name} ended before its own code had begun ({status}). The loader, or a library \
                 that starts before it, has said why on standard error.\n{}",
                stderr.trim()
            )
            .trim_end()
            .into(),
            None if trace.is_complete && status.success() => {
                format!("Valgrind's log of {name} can't be trusted: {}", trace.defects.join("; "))
            }
            None => format!(
                "Valgrind ended before it had finished with {name} ({status}). Was it killed, or \
                 short of memory or of room in TMPDIR?"
            ),
        })
    }
}

impl Trace {
    /// Takes over the ending of `next`, the log of the program that this process exec'd. If `self` has tests,
    /// it counts as incomplete, because the exec skipped the final leak search for those tests.
    fn continue_with(&mut self, next: &Trace) {
        self.is_complete = next.is_complete && self.spans.is_empty();
        self.ends_in_exec = next.ends_in_exec || !self.spans.is_empty();
        (self.signal, self.defects) = (next.signal.clone(), next.defects.clone());
    }

    /// Drops each finding that `may_drop` accepts, unless its stack traces pass through a project library.
    /// Shells and interpreters leave memory allocated at exit, and the project is not to blame for that.
    fn drop_foreign_findings(&mut self, router: &Router, may_drop: fn(&Finding) -> bool) {
        let is_in_project = |frame: &Frame| {
            let module = frame.module_path.as_ref();
            module.is_some_and(|it| router.is_project_library(it.as_ref()))
        };
        self.sightings.retain(|Sighting { finding, .. }| {
            let related = finding.related.iter().flat_map(|it| &it.stack);
            !may_drop(finding) || finding.stack.iter().chain(related).any(is_in_project)
        });
    }

    /// Merges in another log, attributed to `source`. `starter` is the test that started it or its ancestor.
    fn add_other(&mut self, other: Trace, source: Source, starter: Option<usize>) {
        let sure = other.sightings.into_iter().filter(|it| !it.is_doubtful);
        self.sightings.extend(sure.map(|it| {
            let (source, during) = match (source, starter) {
                // A shell that one test left in the background may start this child during a later test.
                (Source::Child { during, .. }, Some(starter)) if starter != during => {
                    (Source::Helper { starter, outlives: true }, Some(during))
                }
                // This source makes the test run again alone, where no earlier error can hide this one.
                (Source::Child { during, .. }, _) if is_repeated_error(&it.finding) => {
                    (Source::Count { during, is_own: false }, None)
                }
                _ => (source, None),
            };
            Sighting { source, during, ..it }
        }));
        self.report.append(other.report);
        self.holders.extend(other.holders);
        other.forks.into_iter().for_each(|(key, it)| *self.forks.entry(key).or_default() += it);
    }
}
