//! Checks a test binary in one process. If a test ends that process, the rest run in another.

use std::time::{Duration, Instant};

use grindmark_report::{Outcome, Test};

use super::libtest::{self, Arguments};
use super::observed::Observed;
use super::output::Output;
use super::pass::Pass;
use super::program::{self, AsTest};
use super::reruns::Reruns;
use super::trace::Span;
use super::{Binary, Checked, Checker, Invocation, Update, Watcher, Workers, heap};
use crate::exit::{self, Error, Result};
use crate::findings::account::{EntryId, Evidence, Subject};
use crate::findings::placing::{Placing, Purpose, Rerun, Sighting, Source, TestId};
use crate::interrupt;

/// How many bytes of names one command line gets.
const MOST_NAME_BYTES: usize = 200_000;

pub struct Suite<'a> {
    pub checker: &'a Checker,
    pub invocation: &'a Invocation,
    pub binary: Binary,
    /// The tests to run, in the harness's order.
    pub names: &'a [String],
    /// Whether those are all that the invocation's arguments select.
    pub is_whole_selection: bool,
    pub workers: &'a Workers,
    pub watch: Watcher<'a>,
}

/// What the first passes have shown so far.
#[derive(Default)]
struct Progress {
    checked: Checked,
    /// By test.
    entries: Vec<EntryId>,
    placing: Placing,
    /// Why Memcheck can't see the heap, if so.
    blindness: Option<String>,
}

impl Suite<'_> {
    /// To be called from one of `workers`.
    pub fn run(&self) -> Checked {
        let arguments = Arguments::parse(&self.invocation.arguments);
        let refusal = heap::refusal(self.checker, &self.invocation.name(), self.binary);
        if refusal.is_none() && !(self.binary.takes_hook && self.checker.has_xml()) {
            return self.run_each_in_a_process(&arguments);
        }
        let (mut progress, start) = (Progress::default(), Instant::now());
        for name in self.names {
            let mut test = Test::default();
            test.name.clone_from(name);
            progress.checked.report.tests.push(test);
            progress.entries.push(progress.checked.account.open(Subject::Test(name.clone())));
        }
        let result = refusal.map_or_else(
            || self.run_all(&arguments, &mut progress),
            |it| Err(Error::unchecked(it)),
        );
        let Progress { mut checked, mut placing, .. } = progress;
        result.unwrap_or_else(|error| checked.account.explain_the_rest(&error.message));

        let reruns = Reruns {
            names: self.names,
            has_origins: self.checker.settings.track_origins,
            budget: self.checker.settings.rerun_budget(start.elapsed()),
            workers: self.workers,
            watch: self.watch,
        };
        let shortage = reruns.run(&mut placing, |rerun, left| self.rerun(&arguments, rerun, left));
        let order = arguments.shuffles.then(|| "the tests ran in the order of their list".into());
        let notes = shortage
            .into_iter()
            .chain(order)
            .chain(self.checker.options_set_aside(self.invocation));
        notes.for_each(|note| checked.report.add_note(note));
        for (test, mut finding) in placing.finish() {
            finding.test = test.map(|test| self.names[test].clone());
            checked.report.findings.push(finding);
        }
        checked
    }

    /// For a tool or a binary that the hook can't serve.
    fn run_each_in_a_process(&self, arguments: &Arguments) -> Checked {
        let mut total = Checked::default();
        let ignored = libtest::list_ignored(self.invocation, arguments);
        for name in self.names {
            if ignored.contains(name) {
                let mut test = Test::default();
                (test.name, test.outcome) = (name.clone(), Outcome::Ignored);
                total.report.tests.push(test);
                total.account.add(Subject::Test(name.clone()), Evidence::Ignored);
                continue;
            }
            let invocation = self.invocation_with(arguments.for_checking(Some(&[name]), false));
            let test = AsTest {
                name,
                captures: true,
                shows_output: arguments.shows_output,
                ..AsTest::default()
            };
            let mut checked = program::test(self.checker, &invocation, test, self.watch);
            total.printed.append(&mut checked.printed);
            total.append(checked);
        }
        total
    }

    fn invocation_with(&self, arguments: Vec<std::ffi::OsString>) -> Invocation {
        let mut invocation = Invocation { arguments, ..self.invocation.clone() };
        invocation
            .environment
            .retain(|(name, _)| !name.to_string_lossy().starts_with("RUST_TEST_SHUFFLE"));
        // The library's assertions look for this.
        invocation.environment.push(("RUST_TEST_THREADS".into(), "1".into()));
        invocation
    }

    /// Runs as many of `tests` as fit on a command line. Returns the tests in the order that they
    /// began, with what was seen.
    fn pass(
        &self,
        arguments: &Arguments,
        tests: &[TestId],
        pass: Pass<'_>,
    ) -> Result<(Vec<TestId>, Observed)> {
        let mut bytes = 0;
        let fits = |name: &&str| {
            bytes += name.len() + 9;
            bytes < MOST_NAME_BYTES || bytes == name.len() + 9
        };
        let names: Vec<&str> =
            tests.iter().map(|&test| &*self.names[test]).take_while(fits).collect();
        // The harness compares each name that it is given with each test's, which is slow for many.
        let is_whole = self.is_whole_selection && tests.len() == self.names.len();
        let invocation =
            self.invocation_with(arguments.for_checking((!is_whole).then_some(&names), true));
        let limit = self.checker.settings.time_limit(true);
        let pass =
            Pass { results_file: Some(arguments.results_file()), captures: true, limit, ..pass };
        let on_progress = |ended| (self.watch)(Update::Ended(ended));
        let mut observed =
            Observed::run(pass, self.checker, &invocation, self.binary, &on_progress)?;

        let (mut ran, mut waiting) = (Vec::new(), std::collections::VecDeque::from(tests.to_vec()));
        for span in &observed.trace.spans {
            let is_about = |&test: &TestId| {
                span.result
                    .as_ref()
                    .is_none_or(|it| libtest::read_result(it, &self.names[test]).is_some())
            };
            match waiting.iter().position(is_about).and_then(|at| waiting.remove(at)) {
                Some(test) => ran.push(test),
                None => break,
            }
        }
        observed.trace.sightings.iter_mut().for_each(|sighting| sighting.renumber(&ran));
        Ok((ran, observed))
    }

    fn run_all(&self, arguments: &Arguments, progress: &mut Progress) -> Result<()> {
        progress.blindness = heap::blindness(self.checker, self.invocation, self.binary, true);
        let mut waiting: Vec<TestId> = (0..self.names.len()).collect();
        while !waiting.is_empty() {
            if interrupt::has_come() {
                return Err(Error::unchecked(interrupt::REASON));
            }
            let (ran, observed) = self.pass(arguments, &waiting, Pass::default())?;
            let mut settled = self.take_pass(arguments, progress, &ran, observed)?;
            settled.sort_unstable();
            waiting.retain(|test| settled.binary_search(test).is_err());
        }
        Ok(())
    }

    /// Returns the tests that need not run again, of which there is at least one.
    fn take_pass(
        &self,
        arguments: &Arguments,
        progress: &mut Progress,
        ran: &[TestId],
        mut observed: Observed,
    ) -> Result<Vec<TestId>> {
        let (name, status) = (self.invocation.name(), observed.status());
        if observed.trace.heap_is_seen == Some(false) {
            progress.blindness.get_or_insert_with(|| heap::unseen_allocator(&name));
        }
        let gap = progress.blindness.clone().or(observed.gap.clone());
        let (mut settled, mut finished, mut began) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (&id, span)) in ran.iter().zip(&observed.trace.spans).enumerate() {
            let (outcome, why, evidence) = self.verdict(id, span, &observed);
            began.extend((outcome != Outcome::Ignored).then_some(id));
            if span.result.is_none() && is_cut_short_by_another(id, span, &observed) {
                progress.checked.account.add(Subject::Whole(name.clone()), evidence);
                continue;
            }
            settled.push(id);
            finished.extend((span.result.is_some() && outcome != Outcome::Ignored).then_some(id));
            let lack = gap.clone().filter(|_| matches!(evidence, Evidence::Checked(_)));
            progress
                .checked
                .account
                .settle(progress.entries[id], lack.map_or(evidence, Evidence::Lacking));

            let output = output_of(&observed, position);
            let test = &mut progress.checked.report.tests[id];
            (test.outcome, test.seconds) = (outcome, Some(span.seconds));
            test.output = (!matches!(outcome, Outcome::Passed | Outcome::Ignored))
                .then(|| output.text() + &why);
            if arguments.shows_output {
                progress.checked.printed.add(&output);
            }
        }
        progress.placing.add_pass(&began, &finished, std::mem::take(&mut observed.trace.sightings));
        progress.checked.report.append(std::mem::take(&mut observed.trace.report));
        progress.checked.account.append(std::mem::take(&mut observed.children));

        if settled.is_empty() {
            let cut = observed.finished.ending.cut.map(|it| it.reason(&name));
            return Err(Error::unchecked(cut.or(observed.gap.clone()).unwrap_or_else(|| {
                let printed = observed.whole_output().text().replace("warning: `--logfile` is deprecated", "");
                let start = format!("{name} ended with status {status} before its first test. Run it with `cargo test` to see why.");
                [&start, printed.trim()].join("\n").trim().into()
            })));
        }
        if observed.trace.spans.iter().all(|it| it.result.is_some()) {
            // It may have failed on its way out, with every test passed.
            let cut = observed.finished.ending.cut.map(|it| it.reason(&name));
            let evidence = cut.or(gap).map_or(Evidence::Checked(status), Evidence::Lacking);
            progress.checked.account.add(Subject::Whole(name), evidence);
        }
        Ok(settled)
    }

    /// A test's outcome, what to add to its output, and the evidence that its span is.
    fn verdict(
        &self,
        test: TestId,
        span: &Span,
        observed: &Observed,
    ) -> (Outcome, String, Evidence) {
        let (name, status) = (&self.names[test], observed.status());
        let result = span.result.as_ref().and_then(|it| libtest::read_result(it, name));
        match (result, observed.finished.ending.cut, &observed.trace.signal) {
            (Some((Outcome::Ignored, _)), ..) => {
                (Outcome::Ignored, String::new(), Evidence::Ignored)
            }
            (Some((Outcome::Passed, _)), ..) => {
                (Outcome::Passed, String::new(), Evidence::Checked(0))
            }
            (Some((outcome, why)), ..) => {
                (outcome, why.into(), Evidence::Checked(exit::TESTS_FAILED))
            }
            (None, Some(cut), _) => {
                (cut.outcome(), String::new(), Evidence::Lacking(cut.reason(name)))
            }
            (None, None, _) if observed.gap.is_some() => (
                Outcome::NotRun,
                String::new(),
                Evidence::Lacking(observed.gap.clone().unwrap_or_default()),
            ),
            (None, None, Some(signal)) => {
                let why = format!("The test ended its process, with {signal}.\n");
                (Outcome::Failed, why, Evidence::Checked(exit::TESTS_FAILED))
            }
            (None, None, None) => {
                let why = format!("The test ended its process, with exit status {status}.\n");
                (
                    if status == 0 { Outcome::Passed } else { Outcome::Failed },
                    why,
                    Evidence::Checked(status),
                )
            }
        }
    }

    fn rerun(
        &self,
        arguments: &Arguments,
        rerun: &Rerun,
        allowance: Duration,
    ) -> Option<Vec<Sighting>> {
        let (mut waiting, mut sightings, start) = (&rerun.tests[..], Vec::new(), Instant::now());
        while !waiting.is_empty() {
            let pass = Pass {
                searches_after_each_test: rerun.purpose == Purpose::Searches,
                has_deep_stacks: rerun.purpose < Purpose::Alone,
                tracks_origins: rerun.tracks_origins,
                allowance: Some(allowance.checked_sub(start.elapsed())?),
                ..Pass::default()
            };
            let (ran, observed) = self.pass(arguments, waiting, pass).ok()?;
            if ran.is_empty() || observed.gap.is_some() || observed.finished.ending.cut.is_some() {
                return None;
            }
            sightings.extend(observed.trace.sightings);
            waiting = &waiting[ran.len()..];
        }
        Some(sightings)
    }
}

/// Whether an earlier test's thread may have ended the process while this test ran. The test then
/// gets a process in which it is the first.
fn is_cut_short_by_another(test: TestId, span: &Span, observed: &Observed) -> bool {
    let is_own_crash =
        |it: &Sighting| it.finding.signal.is_some() && it.source == Source::OwnThread(test);
    span.has_company
        && observed.finished.ending.cut.is_none()
        && observed.gap.is_none()
        && !observed.trace.sightings.iter().any(is_own_crash)
}

/// What was printed from the start of a test's thread to the start of the next's.
fn output_of(observed: &Observed, position: usize) -> Output {
    let spans = &observed.trace.spans;
    let printed = spans[position].printed_before.map_or([0..0, 0..0], |start| {
        let end =
            spans[position + 1..].iter().find_map(|it| it.printed_before).unwrap_or([u64::MAX; 2]);
        [0, 1].map(|stream| start[stream]..end[stream])
    });
    Output::new(observed.finished.folder.path(), printed, &spans[position].messages)
}
