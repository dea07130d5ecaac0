//! Checks a test binary in one process, or in one for each worker if its tests are split. If a test
//! ends its process, the rest run in another.

use std::collections::HashMap;
use std::fs;
use std::time::Instant;

use grindmark_report::{Outcome, Test};

use super::harness::{Batches, Harness, Spare};
use super::history::Reused;
use super::libtest::{self, Arguments};
use super::observed::Observed;
use super::output::Output;
use super::program::{self, AsTest};
use super::reruns::Reruns;
use super::selection::Selection;
use super::trace::Span;
use super::{Checked, heap};
use crate::exit::{self, Error, Result};
use crate::findings::account::{EntryId, Evidence, Subject};
use crate::findings::placing::{Placing, Sighting, Source, TestId};
use crate::interrupt;

/// What the first passes have shown so far.
#[derive(Default)]
struct Progress {
    checked: Checked,
    /// By test.
    entries: Vec<EntryId>,
    placing: Placing,
    spare: Spare,
    reused: Reused,
    /// Why Memcheck can't see the heap, if so.
    blindness: Option<String>,
    /// Whether the harness has run tests and written no results, so that its pass can't be read.
    lacks_results: bool,
}

impl Harness<'_> {
    /// Checks all of its tests. To be called from one of its `workers`.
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
        // Neighbours in the list tend to cost about the same, so they are dealt out in turn.
        let share = |first: usize| self.names[first..].iter().step_by(count).cloned().collect();
        let shares: Vec<Vec<String>> = (0..count).map(share).collect();
        let check = |names: &Vec<String>| {
            Harness { names, is_whole_selection: false, ..*self }.check_in_turn()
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
        let refusal = self.checker.refusal(&self.invocation.name(), self.binary);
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
        if progress.lacks_results {
            let mut checked = self.run_each_in_a_process(&arguments);
            checked.report.add_note(
                "this test harness writes no results to --logfile, so each test ran again in a process \
                 of its own, which is slow",
            );
            return checked;
        }
        let Progress { mut checked, mut placing, spare, reused, .. } = progress;
        result.unwrap_or_else(|error| checked.account.explain_the_rest(&error.message));

        let reruns = Reruns {
            names: self.names,
            has_origins: self.checker.settings.track_origins,
            budget: self.checker.settings.rerun_budget(start.elapsed()),
            spent: Default::default(),
            workers: self.workers,
            watch: self.watch,
        };
        let shortage =
            reruns.run(&mut placing, |rerun, left| self.rerun(&arguments, rerun, left, &spare));
        let order = arguments.shuffles.then(|| "the tests ran in the order of their list".into());
        let notes = shortage
            .into_iter()
            .chain(order)
            .chain(self.checker.options_set_aside(self.invocation));
        notes.for_each(|note| checked.report.add_note(note));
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
            let invocation =
                self.invocation_with(arguments.for_checking(&Selection::Names(vec![name]), false));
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

    fn run_all(&self, arguments: &Arguments, progress: &mut Progress) -> Result<()> {
        progress.blindness = heap::blindness(self.checker, self.invocation, self.binary, true);
        let mut waiting: Vec<TestId> = (0..self.names.len()).collect();
        let mut batches = Batches::default();
        while !waiting.is_empty() {
            if interrupt::has_come() {
                return Err(Error::unchecked(interrupt::REASON));
            }
            let (ran, observed) =
                self.first_pass(arguments, &waiting, &mut batches, &progress.spare)?;
            if observed.trace.lacks_results {
                progress.lacks_results = true;
                return Ok(());
            }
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
        // Trying the allocator itself is the surer test, where that could be done.
        if observed.trace.heap_is_seen == Some(false) && self.binary.global_allocator.is_none() {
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
        progress.reused.append(std::mem::take(&mut observed.trace.watched.reused));
        progress.placing.add_pass(&began, &finished, std::mem::take(&mut observed.trace.sightings));
        progress.checked.report.append(std::mem::take(&mut observed.trace.report));
        progress.checked.account.append(std::mem::take(&mut observed.children));

        if settled.is_empty() {
            let cut = observed.finished.ending.cut.map(|it| it.reason(&name));
            return Err(Error::unchecked(cut.or(observed.gap.clone()).unwrap_or_else(|| {
                let printed = Output::whole(observed.finished.folder.path()).text().replace("warning: `--logfile` is deprecated", "");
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
