//! All that one pass under Memcheck, Helgrind or DRD has shown.

use std::fs::File;
use std::io::{BufWriter, Write};

use grindmark_report::Event;

use super::logs::{self, LogFile};
use super::output::{Output, WHOLE};
use super::pass::Finished;
use super::trace::{Messages, Reader, Trace};
use super::{Binary, Checker, Invocation, children, monitor};
use crate::exit::{self, Doing, Result};
use crate::findings::account::Account;
use crate::findings::is_uninitialised;
use crate::findings::placing::{Sighting, Source, is_repeated_error};
use crate::suppressions::can_absorb_others;

pub struct Observed {
    pub finished: Finished,
    /// The process's own, with its children's sightings, notes and problems added.
    pub trace: Trace,
    pub children: Account,
    /// Why the process itself can't be said to have been checked to its end, if so.
    pub gap: Option<String>,
}

impl Observed {
    pub fn read(
        finished: Finished,
        checker: &Checker,
        invocation: &Invocation,
        binary: Binary,
    ) -> Result<Self> {
        let (trace, children) = Default::default();
        let mut observed = Self { finished, trace, children, gap: None };
        let (xml, text): (Vec<_>, Vec<_>) =
            logs::files(observed.finished.folder.path()).into_iter().partition(LogFile::is_xml);
        observed.read_xml(&xml, checker, invocation)?;
        observed.read_text(&text, &invocation.name());
        observed.apply_rules(checker);
        if binary.uses_io_uring
            && observed.trace.sightings.iter().any(|it| is_uninitialised(&it.finding))
        {
            observed.trace.report.add_note(
                "Valgrind does not see the kernel fill an io_uring buffer. If an uninitialised value \
                 is from one, mark its bytes with `grindmark::memcheck::filled_unseen`.",
            );
        }
        observed.gap = observed.gap.take().or_else(|| observed.why_unfinished(&invocation.name()));
        Ok(observed)
    }

    pub fn status(&self) -> u8 {
        exit::of_process(self.finished.ending.status)
    }

    fn read_xml(
        &mut self,
        files: &[LogFile],
        checker: &Checker,
        invocation: &Invocation,
    ) -> Result<()> {
        let folder = self.finished.folder.path();
        let file = File::create(folder.join("messages")).doing("write a temporary file")?;
        let mut messages = Messages { written: 0, file: BufWriter::new(file) };
        let mut read = |file: &LogFile, parent: Option<&Trace>| {
            let start = messages.written;
            let mut reader = Reader::new(self.finished.token(), &mut messages, parent);
            file.read(|event| reader.take(event));
            (reader.finish(), start..messages.written)
        };
        // A wrapper script may have started Valgrind as its child.
        let is_there = files.iter().any(|file| file.process == self.finished.process);
        let main =
            if is_there { Some(self.finished.process) } else { files.first().map(|it| it.process) };
        let (own, mut others): (Vec<_>, Vec<_>) =
            files.iter().partition(|it| Some(it.process) == main);
        // A parent is read before its child, even if the system's numbers have started again.
        others.sort_by_key(|it| Some(it.process) < main);

        // A harness that goes on to exec another program has its tests in its first log.
        for (number, file) in own.into_iter().enumerate() {
            let (trace, _) = read(file, None);
            if number == 0 {
                self.trace = trace;
                continue;
            }
            children::account_for(
                &mut self.children,
                checker,
                invocation,
                &self.finished,
                (file, &trace),
                false,
            );
            let Trace { is_whole, ends_in_exec, ref signal, ref defects, .. } = trace;
            self.trace.is_whole = is_whole && self.trace.spans.is_empty();
            self.trace.ends_in_exec = ends_in_exec || !self.trace.spans.is_empty();
            (self.trace.signal, self.trace.defects) = (signal.clone(), defects.clone());
            let source = self.trace.source_of_child(file.process);
            self.trace.add_other(trace, source);
        }
        for (at, file) in others.iter().enumerate() {
            let (trace, said) = read(file, (!file.is_of_new_program).then_some(&self.trace));
            // Valgrind goes by a script's own path, and so also checks the system's interpreter.
            let interpreter = Binary::interpreter(&invocation.folder.join(&trace.program));
            if trace.program != self.trace.program
                && interpreter.is_some_and(|it| !checker.is_projects(&it))
            {
                continue;
            }
            let is_last = others.get(at + 1).is_none_or(|next| next.process != file.process);
            children::account_for(
                &mut self.children,
                checker,
                invocation,
                &self.finished,
                (file, &trace),
                is_last,
            );
            let source = self.trace.source_of_child(file.process);
            if let Source::Child { during, .. } = source {
                self.trace.spans[during].messages.push(said);
            }
            self.trace.add_other(trace, source);
        }
        children::account_for_unchecked(&mut self.children, checker, folder);
        messages.file.flush().doing("write a temporary file")
    }

    /// Valgrind writes its own troubles only as text.
    fn read_text(&mut self, files: &[LogFile], name: &str) {
        let (mut has_overflowed, mut instruction, mut stops) = (false, None, Vec::new());
        let mut descriptions = Vec::new();
        for file in files {
            file.read(|event| match event {
                Event::Description(it) => descriptions.push(*it),
                Event::StackOverflow => has_overflowed = true,
                Event::UnknownInstruction(words) => instruction = Some(words),
                Event::Note(note) => self.trace.report.add_note(note),
                Event::Problem(it) if it.starts_with("Valgrind stopped") => stops.push(it),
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
        // The XML says only that the process crashed.
        for Sighting { finding, .. } in self.trace.sightings.iter_mut().filter(|_| has_overflowed) {
            if finding.signal.as_deref() == Some("SIGSEGV") && finding.kind != "null-pointer" {
                (finding.kind, finding.message) =
                    ("stack-overflow".into(), "Stack overflow".into());
                finding.related.clear();
            }
        }
        // Bytes outside any function are the program's own wild jump, and stay a finding.
        let is_valgrinds_failure = |Sighting { finding, .. }: &mut Sighting| {
            let is_in_code = finding.stack.first().is_some_and(|it| it.function.is_some());
            instruction.is_some() && is_in_code && finding.signal.as_deref() == Some("SIGILL")
        };
        for Sighting { finding, .. } in self.trace.sightings.extract_if(.., is_valgrinds_failure) {
            stops.push(format!(
                "Valgrind does not know an instruction in {}, so {name} was stopped: \"{}\". Build \
                 without `target-cpu=native` or AVX-512, or use a newer Valgrind.",
                finding.stack[0].function.as_deref().unwrap_or_default(),
                instruction.as_deref().unwrap_or_default()
            ));
        }
        self.gap = stops.first().filter(|_| !self.trace.is_whole).cloned();
        stops
            .into_iter()
            .skip(self.gap.is_some().into())
            .for_each(|it| self.trace.report.add_problem(it));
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
        // Valgrind saw the hook's frames, which break a rule that goes to the bottom of a thread.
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

    fn why_unfinished(&self, name: &str) -> Option<String> {
        let (status, trace) = (self.finished.ending.status, &self.trace);
        if trace.is_whole && trace.defects.is_empty() {
            return None;
        }
        let stderr = Output::new(self.finished.folder.path(), [0..0, WHOLE], &[]).text();
        let said: Vec<_> =
            stderr.lines().filter(|it| it.starts_with("valgrind: ")).take(4).collect();
        Some(match self.finished.ending.cut {
            Some(cut) => cut.reason(name),
            None if trace.ends_in_exec => format!(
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
            None if trace.is_whole && status.success() => {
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
    /// Adds what another log has, as from `source`.
    fn add_other(&mut self, other: Trace, source: Source) {
        let sure = other.sightings.into_iter().filter(|it| !it.is_doubtful);
        self.sightings.extend(sure.map(|it| {
            let source = match source {
                // Alone, the test has nothing earlier for its child's error to merge into.
                Source::Child { during, .. } if is_repeated_error(&it.finding) => {
                    Source::Count { during, is_own: false }
                }
                _ => source,
            };
            Sighting { source, during: None, ..it }
        }));
        self.report.append(other.report);
        self.holders.extend(other.holders);
        self.own_leaks_at.extend(other.own_leaks_at);
    }
}
