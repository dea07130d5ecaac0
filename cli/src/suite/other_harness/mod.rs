//! Checks a test binary whose harness is not Rust's own: GoogleTest, Catch2, or one that takes libtest's arguments.
//!
//! The hook can't tell where these harnesses' tests begin. So all the tests run in one process, and their results
//! are read from its output. If there are findings, ever fewer tests run again until each finding's test is alone.

mod catch2;
mod dialects;
mod narrowing;

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use grindmark_report::{Finding, Outcome, Report};

use super::libtest::Arguments;
use super::program::{self, AsTest};
use super::{Checked, Update, Watcher};
use crate::exit::{self, Error, Result};
use crate::findings::account::{Evidence, Subject};
use crate::findings::placing::Reason;
use crate::process::output::Captured;
use crate::process::{Input, Invocation, Supervised, interrupt, private};
use crate::tool::{self, Binary, Checker, Framework, Observed, Pass, Purpose, Streams};
pub use dialects::only;

const LISTING_LIMIT: Duration = Duration::from_secs(60);
/// How often a running harness's output is read, to see which tests have ended.
const POLL: Duration = Duration::from_secs(1);

/// The tests that the user's arguments select.
#[derive(Clone)]
pub struct Listing {
    pub framework: Framework,
    pub names: Vec<String>,
}

impl Listing {
    /// Returns `None` if the executable does not answer as that harness would, or is to run as a plain program.
    pub fn new(framework: Framework, given: &Invocation) -> Option<Self> {
        let mut invocation = dialects::runs_tests(framework, given)
            .then(|| dialects::for_running(framework, given, None))?;
        invocation.arguments.retain(|it| !it.to_string_lossy().starts_with("--gtest_output"));
        let (mut names, mut seen) = (list(framework, &invocation)?, HashSet::new());
        names.retain(|it| seen.insert(it.clone()));
        // An empty answer shows nothing, unless the user's filter explains it.
        let has_tests = || {
            list(framework, &dialects::for_running(framework, given, Some(&[])))
                .is_some_and(|it| !it.is_empty())
        };
        (!names.is_empty() || has_tests()).then_some(Self { framework, names })
    }

    pub fn selection(&self, given: &Invocation) -> Option<String> {
        dialects::selection(self.framework, given)
    }
}

/// Lists tests natively. Catch2 2 exits with their number, so any status will do.
fn list(framework: Framework, invocation: &Invocation) -> Option<Vec<String>> {
    let folder = private::scratch_folder().ok()?;
    let [stdout, stderr] = ["stdout", "stderr"].map(|it| folder.path().join(it));
    dialects::listing_options(framework).iter().find_map(|options| {
        let mut command = invocation.command_for_asking();
        command.args(&invocation.arguments).args(*options).stdin(Stdio::null());
        command.stdout(File::create(&stdout).ok()?).stderr(File::create(&stderr).ok()?);
        let deadline = Instant::now() + LISTING_LIMIT;
        let status = Supervised::spawn(&mut command, Input::Nothing)
            .ok()?
            .wait(|| Some(deadline), || None)
            .status;
        let is_refused = status.code().is_none()
            || !status.success()
                && (framework != Framework::Catch2 || read_text(&stderr).contains("Unrecognised"));
        dialects::read_listing(framework, &read_text(&stdout)).filter(|_| !is_refused)
    })
}

fn read_text(path: &Path) -> String {
    anstream::adapter::strip_str(&String::from_utf8_lossy(&fs::read(path).unwrap_or_default()))
        .to_string()
}

pub struct OtherHarness<'a> {
    pub checker: &'a Checker,
    pub invocation: &'a Invocation,
    pub listing: &'a Listing,
    /// The listed tests that are to run.
    pub names: &'a [String],
    pub watch: Watcher<'a>,
}

impl OtherHarness<'_> {
    pub fn check(&self) -> Checked {
        let (mut checked, start) = (Checked::default(), Instant::now());
        let mut waiting = Vec::from_iter(self.names.iter().map(String::as_str));
        let mut unplaced = Vec::new();
        while !waiting.is_empty() {
            let is_first = waiting.len() == self.listing.names.len();
            let whole = || dialects::for_running(self.listing.framework, self.invocation, None);
            let selected = is_first.then(whole).or_else(|| self.select(&waiting));
            // If the harness can't be made to run just these tests, run them one by one.
            let tests = if selected.is_some() { waiting.clone() } else { vec![waiting[0]] };
            let invocation = selected.or_else(|| self.select(&tests));
            let unselectable =
                || Error::unchecked("the harness can't be made to run just these tests");
            let pass = invocation
                .ok_or_else(unselectable)
                .and_then(|it| self.run(&it, &tests, Purpose::First, None));
            match pass {
                Ok((observed, outcomes))
                    if is_first && self.is_unreadable(&observed, &outcomes) =>
                {
                    return self.check_as_one_test();
                }
                Ok((observed, outcomes)) => {
                    let lacks_leak_search = observed.lacks_leak_search;
                    let (ran, mut findings) = self.record(&mut checked, &tests, observed, outcomes);
                    if let (true, [before_the_end @ .., _]) = (lacks_leak_search, &ran[..]) {
                        findings.extend(self.search_for_leaks(before_the_end, &mut checked.report));
                    }
                    let ended = HashSet::<&str>::from_iter(ran.iter().map(|it| it.0));
                    waiting.retain(|it| !ended.contains(it));
                    let suspects =
                        ran.into_iter().filter(|it| it.1 != Outcome::Ignored).map(|it| it.0);
                    unplaced.push((Vec::from_iter(suspects), findings));
                }
                Err(error) => waiting.drain(..).for_each(|it| {
                    checked.add_test(it, Outcome::NotRun, Evidence::Lacking(error.message.clone()))
                }),
            }
        }
        let deadline = Instant::now() + self.checker.settings.rerun_budget(start.elapsed());
        for (ran, findings) in unplaced {
            narrowing::place(self, &ran, findings, deadline, &mut checked.report);
        }
        checked
    }

    /// Runs again the tests that had ended when a crash prevented the leak search, and returns their leaks.
    fn search_for_leaks(&self, ran: &[(&str, Outcome)], report: &mut Report) -> Vec<Finding> {
        let tests = Vec::from_iter(ran.iter().filter(|it| it.1 != Outcome::Ignored).map(|it| it.0));
        if tests.is_empty() {
            return Vec::new();
        }
        let purpose = Purpose::Rerun { reason: Reason::Alone, tracks_origins: false };
        let pass = self.select(&tests).and_then(|it| self.run(&it, &tests, purpose, None).ok());
        let Some((observed, _)) = pass.filter(|it| !it.0.lacks_leak_search) else {
            let name = self.invocation.name();
            report.add_problem(format!(
                "{name} ended early, so some tests' leaks were not searched for"
            ));
            return Vec::new();
        };
        // libtest prints why a test failed only at its end, which the first pass did not reach.
        let output = Captured::whole(observed.finished.folder.path());
        for test in
            report.tests.iter_mut().filter(|it| it.output.is_some() && tests.contains(&&*it.name))
        {
            test.output = Some(dialects::output_of(&output.text(), &test.name));
        }
        observed.sightings.into_iter().map(|it| it.finding).filter(|it| it.leak.is_some()).collect()
    }

    /// Whether the harness ran to its end, but printed its results in some form of its own.
    fn is_unreadable(&self, observed: &Observed, outcomes: &[Option<Outcome>]) -> bool {
        let printed = || read_text(&observed.finished.folder.path().join("stdout"));
        observed.signal.is_none()
            && observed.finished.ending.cut.is_none()
            && outcomes.iter().flatten().all(|it| *it == Outcome::Ignored)
            && !dialects::is_readable(self.listing.framework, &printed())
    }

    fn check_as_one_test(&self) -> Checked {
        let test = AsTest { name: &self.invocation.name(), captures: true, ..AsTest::default() };
        program::test(self.checker, self.invocation, test, self.watch)
    }

    /// Returns an invocation that runs just `wanted`. The harness's own listing shows which filters do that.
    fn select(&self, wanted: &[&str]) -> Option<Invocation> {
        let framework = self.listing.framework;
        let all = list(framework, &dialects::for_running(framework, self.invocation, Some(&[])))?;
        let others =
            Vec::from_iter(all.iter().map(String::as_str).filter(|it| !wanted.contains(it)));
        let forms = dialects::filters(
            framework,
            if wanted.is_empty() { &["no such test"] } else { wanted },
            &others,
        );
        let mut invocations =
            forms.iter().map(|it| dialects::for_running(framework, self.invocation, Some(it)));
        invocations.find(|it| {
            list(framework, it).is_some_and(|names| {
                HashSet::<_>::from_iter(names.iter().map(String::as_str))
                    == HashSet::from_iter(wanted.iter().copied())
            })
        })
    }

    /// Runs `tests` in one process, and returns the outcome of each that ended.
    fn run(
        &self,
        invocation: &Invocation,
        tests: &[&str],
        purpose: Purpose<'_>,
        allowance: Option<Duration>,
    ) -> Result<(Observed, Vec<Option<Outcome>>)> {
        let binary = Binary::inspect(&invocation.program);
        let refusal = interrupt::is_requested().then(|| interrupt::REASON.into());
        if let Some(refusal) = refusal.or(self.checker.tool.refusal(&invocation.name(), binary)) {
            return Err(Error::unchecked(refusal));
        }
        let outcomes = |stdout: &Path| {
            dialects::read_outcomes(self.listing.framework, invocation, &read_text(stdout), tests)
        };
        let (last_poll, ended) = (Cell::new(Instant::now()), Cell::new(0));
        let count = |stdout: &Path| {
            if last_poll.get().elapsed() > POLL {
                let outcomes = outcomes(stdout);
                let running = outcomes.iter().position(Option::is_none);
                (self.watch)(Update::Running(running.map(|at| tests[at].into())));
                ended.set(outcomes.iter().flatten().count() as u64);
                last_poll.set(Instant::now());
            }
            ended.get()
        };
        let (checker, subject, streams) =
            (self.checker, tool::Subject::OtherHarness(&count), Streams::Captured);
        let pass = Pass { checker, invocation, binary, subject, purpose, streams, allowance };
        let observed = pass.run_with_progress(&|ended| {
            (self.watch)(Update::Ended(if purpose == Purpose::First { ended } else { 0 }))
        });
        (self.watch)(Update::Running(None));
        observed.map(|it| {
            let outcomes = outcomes(&it.finished.folder.path().join("stdout"));
            (it, outcomes)
        })
    }

    /// Adds a first pass's results to `checked`. Returns the tests that ran with their outcomes, and the findings.
    fn record<'t>(
        &self,
        checked: &mut Checked,
        tests: &[&'t str],
        mut observed: Observed,
        outcomes: Vec<Option<Outcome>>,
    ) -> (Vec<(&'t str, Outcome)>, Vec<Finding>) {
        let (status, cut, name) =
            (observed.status, observed.finished.ending.cut, self.invocation.name());
        let lack = observed
            .missing_evidence()
            .filter(|_| cut.is_none())
            .or(observed.heap_unseen_reason.take());
        let evidence = |status| lack.clone().map_or(Evidence::Checked(status), Evidence::Lacking);
        // Tests run in the order of their list, so the first one with no result was running at the end. But Catch2
        // gives a result for a test that crashes.
        let has_crash_result = self.listing.framework == Framework::Catch2
            && observed.signal.is_some()
            && cut.is_none()
            && outcomes.iter().flatten().last() == Some(&Outcome::Failed);
        let running = outcomes.iter().position(Option::is_none).filter(|_| !has_crash_result);
        let mut ran = Vec::new();
        for (at, (&test, outcome)) in tests.iter().zip(outcomes).enumerate() {
            let (outcome, evidence) = match (outcome, cut) {
                (Some(Outcome::Ignored), _) => (Outcome::Ignored, Evidence::Ignored),
                (Some(outcome), _) => (outcome, evidence(exit::CLEAN)),
                _ if running != Some(at) => continue,
                (None, Some(cut)) => (cut.outcome(), Evidence::Lacking(cut.reason(test))),
                _ if status == 0 => (
                    Outcome::NotRun,
                    Evidence::Lacking(
                        lack.clone()
                            .unwrap_or(format!("{name} exited before it gave a test's result")),
                    ),
                ),
                _ => (Outcome::Failed, evidence(status)),
            };
            checked.add_test(test, outcome, evidence);
            ran.push((test, outcome));
        }
        let output = Captured::whole(observed.finished.folder.path());
        let added = checked.report.tests.iter_mut().rev().take(ran.len());
        for test in added.filter(|it| ![Outcome::Passed, Outcome::Ignored].contains(&it.outcome)) {
            test.output = Some(dialects::output_of(&output.text(), &test.name));
        }
        // The others print only their results, and what the failed tests have printed.
        if self.listing.framework == Framework::GoogleTest
            || Arguments::parse(&self.invocation.arguments).shows_output
        {
            checked.printed.add(&output);
        }
        checked.report.warnings.extend(observed.where_stopped(running.map(|at| tests[at])));
        if running.is_none() {
            let whole = cut.map_or(evidence(status), |it| Evidence::Lacking(it.reason(&name)));
            checked.account.add(Subject::Whole(name), whole);
        }
        checked.account.append(observed.children);
        let mut findings = std::mem::take(&mut observed.report.findings);
        checked.report.append(observed.report);
        findings.extend(
            observed.sightings.into_iter().filter(|it| !it.is_doubtful).map(|it| it.finding),
        );
        (ran, findings)
    }
}
