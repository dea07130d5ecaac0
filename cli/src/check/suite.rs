//! Checks a test binary in one process, and puts each finding on its test.
//!
//! A clean binary runs once. Tests run again only to answer what the first pass left open:
//!
//! | Question | Pass |
//! |---|---|
//! | the process ended early | the tests that are left |
//! | a leak appeared between two searches | the tests between them, with a search after each |
//! | an error was counted and not shown, is on another thread, or lacks its origin | that test alone |

use grindmark_report::{Finding, Outcome, Test};

use super::binary::BLIND_REMEDY;
use super::checker::{Finished, Pass, Search};
use super::libtest::{self, Arguments};
use super::process::Cut;
use super::program::{self, is_same_place, lacks_origin, merge};
use super::trace::{Span, Trace};
use super::{Binary, Checked, Checker, Invocation};
use crate::exit::{self, Error, Result};
use crate::interrupt;

/// How many bytes of names one command line gets.
const MOST_NAME_BYTES: usize = 200_000;

struct Suite<'a> {
    checker: &'a Checker,
    invocation: &'a Invocation,
    binary: Binary,
    arguments: Arguments,
    checked: Checked,
}

/// `on_progress` is told how many more of `tests` have ended.
pub fn run(
    checker: &Checker,
    invocation: &Invocation,
    binary: Binary,
    tests: &[String],
    on_progress: &dyn Fn(u64),
) -> Checked {
    let arguments = Arguments::parse(&invocation.arguments);
    let mut suite = Suite { checker, invocation, binary, arguments, checked: Checked::default() };
    let mut rest = tests;
    let mut result = binary
        .refusal(&suite.name())
        .filter(|_| checker.is_memcheck())
        .map_or(Ok(()), |it| Err(Error::unchecked(it)));
    while result.is_ok() && !rest.is_empty() && !interrupt::has_come() {
        result = suite.run_some(rest, on_progress).map(|ran| rest = &rest[ran..]);
    }
    result.unwrap_or_else(|error| suite.checked.report.add_problem(error.message));
    suite.checked.report.tests.extend(rest.iter().map(|name| named(name)));
    suite.checked
}

fn named(name: &str) -> Test {
    let mut test = Test::default();
    test.name = name.into();
    test
}

impl Suite<'_> {
    fn name(&self) -> String {
        self.invocation.program.file_name().unwrap_or_default().to_string_lossy().into()
    }

    fn invocation_for(&self, tests: &[String]) -> Invocation {
        let mut invocation =
            Invocation { arguments: self.arguments.for_just(tests), ..self.invocation.clone() };
        // The library's assertions look for this.
        invocation.environment.push(("RUST_TEST_THREADS".into(), "1".into()));
        invocation
    }

    fn pass(
        &self,
        tests: &[String],
        search: Search,
        origins: bool,
        on_progress: &dyn Fn(u64),
    ) -> Result<(Trace, Finished)> {
        let pass = Pass {
            search: Some(search),
            origins,
            captures: true,
            limit: self.checker.settings.time_limit(true),
        };
        let finished =
            self.checker.run(&self.invocation_for(tests), self.binary, pass, on_progress)?;
        Ok((Trace::read(&finished), finished))
    }

    /// Runs tests from the front of `tests`. Returns how many, which is at least one.
    fn run_some(&mut self, tests: &[String], on_progress: &dyn Fn(u64)) -> Result<usize> {
        if !self.binary.takes_hook || !self.checker.has_xml() {
            let checked =
                program::test(self.checker, &self.invocation_for(&tests[..1]), &tests[0], true);
            self.checked.report.append(checked.report);
            self.fail_with(checked.status);
            on_progress(1);
            return Ok(1);
        }
        let mut bytes = 0;
        let fitting = tests.iter().take_while(|name| {
            bytes += name.len() + 9;
            bytes < MOST_NAME_BYTES
        });
        let tests = &tests[..fitting.count().max(1)];
        let (mut trace, finished) = self.pass(tests, Search::Thriftily, false, on_progress)?;
        let status = exit::of_process(finished.ending.status);
        self.checked.report.append(std::mem::take(&mut trace.report));
        if trace.is_blind {
            let name = self.name();
            self.checked.report.add_problem(format!(
                "{name} has a global allocator whose blocks Memcheck can't see. {BLIND_REMEDY}"
            ));
        }
        if trace.tests.is_empty()
            || trace.tests.iter().map(|it| &it.name).ne(tests.iter().take(trace.tests.len()))
                && trace.tests.len() < tests.len()
        {
            let output = String::from_utf8_lossy(&trace.output[1]);
            let why = if interrupt::has_come() { "it was interrupted" } else { output.trim() };
            return Err(Error::unchecked(format!(
                "{} did not get through its tests (status {status}): {why}",
                self.name()
            )));
        }

        for span in &trace.tests {
            self.add_test(span, &trace, &finished);
        }
        if trace.tests.len() == tests.len() && trace.tests.iter().all(|it| it.outcome.is_some()) {
            // It may have failed on its way out, with every test passed.
            self.fail_with(status);
        }
        self.place_errors(&mut trace)?;
        self.place_leaks(&mut trace)?;
        Ok(trace.tests.len().min(tests.len()))
    }

    fn fail_with(&mut self, status: u8) {
        if self.checked.status == exit::CLEAN {
            self.checked.status = status;
        }
    }

    fn add_test(&mut self, span: &Span, trace: &Trace, finished: &Finished) {
        let mut test = named(&span.name);
        let [stdout, stderr] = trace.printed_by(span);
        let mut output = [stdout, stderr, span.messages.as_bytes()].concat();
        let status = exit::of_process(finished.ending.status);
        test.seconds = Some(span.seconds);
        test.outcome = match (span.outcome, finished.ending.cut) {
            (Some(outcome), _) => outcome,
            (None, Some(cut)) => program::outcome_of(cut),
            (None, None) => {
                let how = trace.signal.clone().unwrap_or(format!("exit status {status}"));
                output.extend(format!("The test ended its process, with {how}.\n").bytes());
                self.fail_with(if trace.signal.is_some() { exit::TESTS_FAILED } else { status });
                if status == 0 { Outcome::Passed } else { Outcome::Failed }
            }
        };
        if span.outcome.is_none() && finished.ending.cut == Some(Cut::TimedOut) {
            self.checked.report.add_problem(format!(
                "{} was stopped at the time limit (--timeout raises it)",
                span.name
            ));
        }
        if span.outcome == Some(Outcome::Failed) {
            self.fail_with(exit::TESTS_FAILED);
            output.extend(
                libtest::failure_note(&String::from_utf8_lossy(&trace.output[0]), &span.name)
                    .unwrap_or("")
                    .bytes(),
            );
        }
        if !matches!(test.outcome, Outcome::Passed | Outcome::Ignored) {
            test.output = Some(String::from_utf8_lossy(&output).into());
        }
        if self.arguments.shows_output {
            self.checked.printed[0].extend(stdout);
            self.checked.printed[1].extend([stderr, span.messages.as_bytes()].concat());
        }
        self.checked.report.tests.push(test);
    }

    fn add_findings(&mut self, findings: impl IntoIterator<Item = Finding>, test: Option<&str>) {
        self.checked.report.findings.extend(findings.into_iter().map(|mut finding| {
            finding.test = test.map(Into::into);
            finding
        }));
    }

    fn place_errors(&mut self, trace: &mut Trace) -> Result<()> {
        let is_alone = trace.tests.len() == 1;
        for span in &mut trace.tests {
            let mut findings = std::mem::take(&mut span.findings);
            // A thread with another name may be one that an earlier test left running.
            let is_foreign = |finding: &Finding| {
                !is_alone
                    && finding.signal.is_none()
                    && finding.thread.as_ref().is_none_or(|it| !span.name.starts_with(it))
            };
            let foreign: Vec<_> =
                findings[..span.own_findings].iter().filter(|it| is_foreign(it)).cloned().collect();
            let wants_origins =
                findings.iter().any(lacks_origin) && !self.checker.settings.track_origins;
            let was_cut = span.outcome.is_none() && trace.signal.as_deref() == Some("SIGTERM");

            let mut is_hidden = span.may_repeat && span.outcome.is_some() && findings.is_empty();
            if (span.may_repeat && !is_alone || wants_origins || !foreign.is_empty())
                && !interrupt::has_come()
                && !was_cut
            {
                let (alone, _) = self.pass(
                    std::slice::from_ref(&span.name),
                    Search::Thriftily,
                    wants_origins || span.may_repeat,
                    &|_| (),
                )?;
                let mut again: Vec<_> =
                    alone.tests.into_iter().flat_map(|it| it.findings).collect();
                again.extend(alone.report.findings);
                let unplaced: Vec<_> = foreign
                    .into_iter()
                    .filter(|old| !again.iter().any(|new| is_same_place(old, new)))
                    .collect();
                findings.retain(|finding| !unplaced.contains(finding));
                self.add_findings(unplaced, None);
                is_hidden &= again.is_empty();
                merge(&mut findings, again);
            }
            findings.extend(is_hidden.then(program::repeated_error));
            self.add_findings(findings, Some(&span.name));
        }
        Ok(())
    }

    fn place_leaks(&mut self, trace: &mut Trace) -> Result<()> {
        let ran = |span: &&Span| span.outcome != Some(Outcome::Ignored);
        // After a crash there is no search, so the tests since the last one have had none.
        let mut suspects: Vec<usize> = (trace.searched..trace.tests.len())
            .filter(|&at| trace.tests[at].outcome.is_some())
            .collect();
        let mut unplaced = Vec::new();
        for (leak, window) in std::mem::take(&mut trace.leaks) {
            match trace.tests[window.clone()].iter().filter(ran).collect::<Vec<_>>()[..] {
                [only] => self.add_findings([leak], Some(&only.name)),
                _ => {
                    suspects.extend(window);
                    unplaced.push(leak);
                }
            }
        }
        suspects.sort_unstable();
        suspects.dedup();
        let suspects: Vec<String> = suspects
            .iter()
            .map(|&at| &trace.tests[at])
            .filter(ran)
            .map(|it| it.name.clone())
            .collect();

        let mut rest = &suspects[..];
        while !rest.is_empty() && self.checker.is_memcheck() && !interrupt::has_come() {
            let (again, _) = self.pass(rest, Search::AfterEach, false, &|_| ())?;
            for (leak, window) in again.leaks {
                let test = again.tests[window].last().map(|it| it.name.as_str());
                let is_known =
                    |it: &Finding| it.test.as_deref() == test && it.identity() == leak.identity();
                unplaced.retain(|old| !is_same_place(old, &leak));
                if !self.checked.report.findings.iter().any(is_known) {
                    self.add_findings([leak], test);
                }
            }
            rest = &rest[again.tests.len().clamp(1, rest.len())..];
        }
        self.add_findings(unplaced, None);
        Ok(())
    }
}
