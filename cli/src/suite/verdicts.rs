//! Checks a test binary in one process, or in one for each worker if its tests are split. If a test
//! ends its process, the rest run in another.

use std::collections::HashMap;
use std::fs;
use std::time::Instant;

use grindmark_report::{Outcome, Test};

use super::Checked;
use super::harness::{Batch, Batches, Harness};
use super::libtest::{self, Arguments, Results};
use super::other_harness::{Listing, OtherHarness};
use super::program::{self, AsTest};
use super::reruns::Reruns;
use super::selection::Selection;
use crate::exit::{self, Error, Result};
use crate::findings::account::{EntryId, Evidence, Subject};
use crate::findings::placing::{Placing, Sighting, Source, TestId};
use crate::process::interrupt;
use crate::process::output::Captured;
use crate::tool::{Framework, Observed, Purpose, Reused, Span};

/// What the first passes have shown so far.
#[derive(Default)]
struct FirstPasses {
    checked: Checked,
    /// Each test's entry in `checked.account`, indexed by `TestId`.
    entries: Vec<EntryId>,
    placing: Placing,
    reused: Reused,
    /// If the tool can't see the heap, the reason.
    heap_unseen_reason: Option<String>,
    /// Whether the harness ran tests without logging their results. Each test then needs its own process.
    lacks_results: bool,
}

impl Harness<'_> {
    /// Checks all the tests in `names`. Call this only from a job that is running on `self.workers`.
    pub fn check(&self) -> Checked {
        let mut checked = self.check_in_shares();
        if let Some(file) = Arguments::parse(&self.invocation.arguments).logfile {
            let (file, text) =
                (self.invocation.folder.join(file), libtest::results_text(&checked.report.tests));
            if let Err(error) = fs::write(&file, text) {
                checked.report.add_problem(format!("can't write {}: {error}", file.display()));
            }
        }
        checked
    }

    fn check_in_shares(&self) -> Checked {
        let count = self.workers.count().min(self.names.len());
        if !self.checker.settings.split_tests || count < 2 {
            return self.check_in_turn();
        }
        // Adjacent tests tend to cost about the same, so assign them to the shares round-robin.
        let share = |first: usize| self.names[first..].iter().step_by(count).cloned().collect();
        let shares: Vec<Vec<String>> = (0..count).map(share).collect();
        let check = |names: &Vec<String>| {
            Harness { names, runs_all_selected_tests: false, ..*self }.check_in_turn()
        };
        let mut total = Checked::default();
        for mut checked in self.workers.map_within(&shares, check) {
            total.printed.append(&mut checked.printed);
            total.append(checked);
        }
        let positions: HashMap<&String, usize> = self.names.iter().zip(0..).collect();
        total.report.tests.sort_by_key(|test| positions.get(&test.name).copied());
        total.report.findings.sort_by_key(|it| {
            it.test.as_ref().and_then(|it| positions.get(it).copied()).unwrap_or(usize::MAX)
        });
        total
    }

    fn check_in_turn(&self) -> Checked {
        let arguments = Arguments::parse(&self.invocation.arguments);
        let refusal = self.checker.tool.refusal(&self.invocation.name(), self.binary);
        if refusal.is_none() && !self.checker.tool.separates_tests(self.binary) {
            let Self { checker, names, watch, .. } = *self;
            let invocation = &self.invocation_with(self.invocation.arguments.clone());
            let listing = checker
                .tool
                .starts_quickly()
                .then(|| Listing::new(Framework::LikeLibtest, invocation));
            return match &listing.flatten() {
                Some(listing) => {
                    OtherHarness { checker, invocation, listing, names, watch }.check()
                }
                None => self.run_each_in_a_process(&arguments),
            };
        }
        let (mut first, start) = (FirstPasses::default(), Instant::now());
        for name in self.names {
            let mut test = Test::default();
            test.name.clone_from(name);
            first.checked.report.tests.push(test);
            first.entries.push(first.checked.account.open(Subject::Test(name.clone())));
        }
        let result = refusal
            .map_or_else(|| self.run_all(&arguments, &mut first), |it| Err(Error::unchecked(it)));
        if first.lacks_results {
            let mut checked = self.run_each_in_a_process(&arguments);
            checked.report.add_note(
                "this test harness writes no results to --logfile, so each test ran again in a process \
                 of its own, which is slow",
            );
            return checked;
        }
        let FirstPasses { mut checked, mut placing, reused, .. } = first;
        result.unwrap_or_else(|error| checked.account.explain_the_rest(&error.message));

        let reruns = Reruns {
            names: self.names,
            has_origins: self.checker.settings.track_origins,
            budget: self.checker.settings.rerun_budget(start.elapsed()),
            spent: Default::default(),
            workers: self.workers,
            watch: self.watch,
        };
        let shortage = reruns.run(&mut placing, |rerun, left| self.rerun(&arguments, rerun, left));
        let order = arguments.shuffles.then(|| "the tests ran in the order of their list".into());
        shortage.into_iter().chain(order).for_each(|note| checked.report.add_note(note));
        let mut findings = placing.finish();
        let addresses = reused.addresses_to_watch(findings.iter().map(|(_, it)| it));
        reruns.add_histories(&mut findings, &addresses, |test, watches, left| {
            self.watch_alone(&arguments, test, watches, left)
        });
        for (test, mut finding) in findings {
            finding.test = test.map(|test| self.names[test].clone());
            checked.report.findings.push(finding);
        }
        checked
    }

    /// The fallback for when the tool can't tell this binary's tests apart in one process.
    fn run_each_in_a_process(&self, arguments: &Arguments) -> Checked {
        let mut total = Checked::default();
        let ignored = libtest::list_ignored(self.invocation, arguments);
        for name in self.names {
            if ignored.contains(name) {
                total.add_test(name, Outcome::Ignored, Evidence::Ignored);
                continue;
            }
            let invocation = self.invocation_with(
                arguments.for_checking(&Selection::Names(vec![name]), Results::ByStatus),
            );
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

    fn run_all(&self, arguments: &Arguments, first: &mut FirstPasses) -> Result<()> {
        let mut waiting: Vec<TestId> = (0..self.names.len()).collect();
        let mut batches = Batches::default();
        while !waiting.is_empty() {
            if interrupt::is_requested() {
                return Err(Error::unchecked(interrupt::REASON));
            }
            let Batch { ran, observed } =
                self.run_batch(arguments, &waiting, &mut batches, Purpose::First, None)?;
            if observed.lacks_results {
                first.lacks_results = true;
                return Ok(());
            }
            let mut settled = self.record_pass(arguments, first, &ran, observed)?;
            settled.sort_unstable();
            waiting.retain(|test| settled.binary_search(test).is_err());
        }
        Ok(())
    }

    /// Records a pass's results in `first`. Returns the tests that need not run again, or an error if none.
    fn record_pass(
        &self,
        arguments: &Arguments,
        first: &mut FirstPasses,
        ran: &[TestId],
        mut observed: Observed,
    ) -> Result<Vec<TestId>> {
        let (name, status) = (self.invocation.name(), observed.status);
        first.heap_unseen_reason =
            first.heap_unseen_reason.take().or(observed.heap_unseen_reason.take());
        let missing_evidence = first.heap_unseen_reason.clone().or(observed.missing_evidence());
        let (mut settled, mut finished, mut began) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (&id, span)) in ran.iter().zip(&observed.spans).enumerate() {
            let Verdict { outcome, message, evidence } = self.verdict(id, span, &observed);
            began.extend((outcome != Outcome::Ignored).then_some(id));
            if span.result.is_none() && is_cut_short_by_another(id, span, &observed) {
                first.checked.account.add(Subject::Whole(name.clone()), evidence);
                continue;
            }
            settled.push(id);
            finished.extend((span.result.is_some() && outcome != Outcome::Ignored).then_some(id));
            let lack =
                missing_evidence.clone().filter(|_| matches!(evidence, Evidence::Checked(_)));
            first
                .checked
                .account
                .settle(first.entries[id], lack.map_or(evidence, Evidence::Lacking));

            let output = output_of(&observed, position);
            let test = &mut first.checked.report.tests[id];
            (test.outcome, test.seconds) = (outcome, Some(span.seconds));
            test.output = (!matches!(outcome, Outcome::Passed | Outcome::Ignored))
                .then(|| output.text() + &message);
            first.checked.report.warnings.extend(
                span.result
                    .is_none()
                    .then(|| observed.where_stopped(Some(&self.names[id])))
                    .flatten(),
            );
            if arguments.shows_output {
                first.checked.printed.add(&output);
            }
        }
        first.reused.append(std::mem::take(&mut observed.reused));
        first.placing.add_pass(&began, &finished, std::mem::take(&mut observed.sightings));
        first.checked.report.append(std::mem::take(&mut observed.report));
        first.checked.account.append(std::mem::take(&mut observed.children));

        if settled.is_empty() {
            let cut = observed.finished.ending.cut.map(|it| it.reason(&name));
            return Err(Error::unchecked(cut.or(observed.missing_evidence()).unwrap_or_else(|| {
                let printed = Captured::whole(observed.finished.folder.path()).text().replace("warning: `--logfile` is deprecated", "");
                let start = format!("{name} ended with status {status} before its first test. Run it with `cargo test` to see why.");
                [&start, printed.trim()].join("\n").trim().into()
            })));
        }
        if observed.spans.iter().all(|it| it.result.is_some()) {
            // The binary gets its own entry, because it may fail while exiting even though every test passed.
            let cut = observed.finished.ending.cut.map(|it| it.reason(&name));
            let evidence =
                cut.or(missing_evidence).map_or(Evidence::Checked(status), Evidence::Lacking);
            first.checked.account.add(Subject::Whole(name), evidence);
        }
        Ok(settled)
    }

    fn verdict(&self, test: TestId, span: &Span, observed: &Observed) -> Verdict {
        let (name, status) = (&self.names[test], observed.status);
        let verdict = |outcome, message: &str, evidence| Verdict {
            outcome,
            message: message.into(),
            evidence,
        };
        if let Some((outcome, why)) =
            span.result.as_ref().and_then(|it| libtest::read_result(it, name))
        {
            let evidence = match outcome {
                Outcome::Ignored => Evidence::Ignored,
                Outcome::Passed => Evidence::Checked(exit::CLEAN),
                _ => Evidence::Checked(exit::TESTS_FAILED),
            };
            return verdict(outcome, why, evidence);
        }
        match (observed.finished.ending.cut, observed.missing_evidence(), &observed.signal) {
            (Some(cut), ..) => verdict(cut.outcome(), "", Evidence::Lacking(cut.reason(name))),
            (None, Some(reason), _) => verdict(Outcome::NotRun, "", Evidence::Lacking(reason)),
            (None, None, Some(signal)) => {
                let message = format!("The test ended its process, with {signal}.\n");
                verdict(Outcome::Failed, &message, Evidence::Checked(exit::TESTS_FAILED))
            }
            (None, None, None) => {
                let message = format!("The test ended its process, with exit status {status}.\n");
                let outcome = if status == 0 { Outcome::Passed } else { Outcome::Failed };
                verdict(outcome, &message, Evidence::Checked(status))
            }
        }
    }
}

/// The result of one test.
struct Verdict {
    outcome: Outcome,
    /// Why the test failed. This is appended to the test's output.
    message: String,
    /// Whether the test was checked to its end.
    evidence: Evidence,
}

/// Whether an earlier test's thread may have ended the process while this test ran. If so, this test runs again
/// as the first test of a new process.
fn is_cut_short_by_another(test: TestId, span: &Span, observed: &Observed) -> bool {
    let is_own_crash =
        |it: &Sighting| it.finding.signal.is_some() && it.source == Source::OwnThread(test);
    span.other_threads_alive
        && observed.finished.ending.cut.is_none()
        && observed.missing_evidence().is_none()
        && !observed.sightings.iter().any(is_own_crash)
}

/// Returns the output from the start of this test's thread to the start of the next test's thread.
fn output_of(observed: &Observed, position: usize) -> Captured {
    let spans = &observed.spans;
    let printed = spans[position].printed_before.map_or([0..0, 0..0], |start| {
        let end =
            spans[position + 1..].iter().find_map(|it| it.printed_before).unwrap_or([u64::MAX; 2]);
        [0, 1].map(|stream| start[stream]..end[stream])
    });
    Captured::new(observed.finished.folder.path(), printed, &spans[position].messages)
}
