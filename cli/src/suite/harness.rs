//! Runs some of a test binary's tests in one process, and matches the results to their tests.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use grindmark_report::Finding;

use super::libtest::{self, Arguments, Results};
use super::selection::Selection;
use super::{Update, Watcher};
use crate::exit::Result;
use crate::findings::placing::{Rerun, Sighting, TestId};
use crate::process::{Invocation, Workers};
use crate::tool::{Binary, Checker, Observed, Pass, Purpose, Streams, Subject};

/// A test binary that has Rust's own harness.
pub struct Harness<'a> {
    pub checker: &'a Checker,
    pub invocation: &'a Invocation,
    pub binary: Binary,
    /// The tests to run, in the harness's order.
    pub names: &'a [String],
    /// Whether `names` has every test that the invocation's arguments select.
    pub runs_all_selected_tests: bool,
    pub workers: &'a Workers,
    pub watch: Watcher<'a>,
}

/// State for a long suite. After the hook first hands over to a new process, tests are selected in batches.
#[derive(Default)]
pub(super) struct Batches {
    /// Every test in the binary, ignoring the user's filters. `None` until the first handover.
    all_names: Option<Vec<String>>,
}

/// The results of one process.
pub(super) struct Batch {
    /// The tests that began, in the order of `observed.spans`.
    pub ran: Vec<TestId>,
    pub observed: Observed,
}

impl Harness<'_> {
    pub(super) fn invocation_with(&self, arguments: Vec<OsString>) -> Invocation {
        let mut invocation = Invocation { arguments, ..self.invocation.clone() };
        invocation
            .environment
            .retain(|(name, _)| !name.to_string_lossy().starts_with("RUST_TEST_SHUFFLE"));
        // grindmark's assertions read this variable to confirm that tests run one at a time.
        invocation.environment.push(("RUST_TEST_THREADS".into(), "1".into()));
        invocation
    }

    /// Runs as many of `waiting` as one process can.
    pub(super) fn run_batch(
        &self,
        arguments: &Arguments,
        waiting: &[TestId],
        batches: &mut Batches,
        purpose: Purpose<'_>,
        allowance: Option<Duration>,
    ) -> Result<Batch> {
        let (selection, tests) = self.select(waiting, batches);
        let names: Vec<&str> = tests.iter().map(|&test| &*self.names[test]).collect();
        let pass = Pass {
            checker: self.checker,
            invocation: &self.invocation_with(arguments.for_checking(&selection, Results::Logged)),
            binary: self.binary,
            subject: Subject::Harness(&names),
            purpose,
            streams: Streams::Captured,
            allowance,
        };
        // Fetching a history may take several passes, but the progress bar counts it as only one test.
        let is_counted = !matches!(purpose, Purpose::History(_));
        let position = Cell::new(0);
        let advance = |ended: u64| {
            position.set(position.get() + ended as usize);
            (self.watch)(Update::Ended(if is_counted { ended } else { 0 }));
            (self.watch)(Update::Running(names.get(position.get()).map(|it| it.to_string())));
        };
        advance(0);
        let observed = pass.run_with_progress(&advance);
        (self.watch)(Update::Running(None));
        let mut observed = observed?;

        let (mut ran, mut unmatched) = (Vec::new(), VecDeque::from(tests));
        for span in &observed.spans {
            let position = unmatched.iter().position(|&test| span.may_be_of(&self.names[test]));
            match position.and_then(|at| unmatched.remove(at)) {
                Some(test) => ran.push(test),
                None => break,
            }
        }
        observed.sightings.iter_mut().for_each(|sighting| sighting.renumber(&ran));
        if observed.is_handed_over && batches.all_names.is_none() {
            let unfiltered =
                Arguments { options: arguments.options.clone(), ..Arguments::default() };
            batches.all_names = libtest::list(self.invocation, &unfiltered).ok().flatten();
        }
        Ok(Batch { ran, observed })
    }

    /// Runs the tests of `rerun` and returns their sightings, or `None` if they did not finish in `allowance`.
    pub(super) fn rerun(
        &self,
        arguments: &Arguments,
        rerun: &Rerun,
        allowance: Duration,
    ) -> Option<Vec<Sighting>> {
        let (mut waiting, mut sightings, start) = (rerun.tests.clone(), Vec::new(), Instant::now());
        let purpose = Purpose::Rerun { reason: rerun.reason, tracks_origins: rerun.tracks_origins };
        let mut batches = Batches::default();
        while !waiting.is_empty() {
            let left = Some(allowance.saturating_sub(start.elapsed()));
            let Batch { mut ran, observed } =
                self.run_batch(arguments, &waiting, &mut batches, purpose, left).ok()?;
            if ran.is_empty()
                || observed.missing_evidence().is_some()
                || observed.finished.ending.cut.is_some()
            {
                return None;
            }
            sightings.extend(observed.sightings);
            ran.sort_unstable();
            waiting.retain(|test| ran.binary_search(test).is_err());
        }
        Some(sightings)
    }

    /// Runs `test` alone with `addresses` watched, and returns its findings.
    pub(super) fn watch_alone(
        &self,
        arguments: &Arguments,
        test: TestId,
        addresses: &[u64],
        allowance: Duration,
    ) -> Option<Vec<Finding>> {
        let (batches, purpose) = (&mut Batches::default(), Purpose::History(addresses));
        let batch = self.run_batch(arguments, &[test], batches, purpose, Some(allowance)).ok()?;
        Some(batch.observed.sightings.into_iter().map(|it| it.finding).collect())
    }

    /// Returns the filters for the next process, and the tests in `waiting` that those filters select.
    fn select(&self, waiting: &[TestId], batches: &Batches) -> (Selection<'_>, Vec<TestId>) {
        let names: Vec<&str> = waiting.iter().map(|&test| &*self.names[test]).collect();
        let selection = match &batches.all_names {
            Some(all) => Selection::next_batch(&names, all),
            None if self.runs_all_selected_tests && waiting.len() == self.names.len() => {
                Selection::AsGiven
            }
            None => Selection::by_name(&names),
        };
        let selected = (0..waiting.len()).filter(|&at| selection.includes(at, names[at]));
        let selected = selected.map(|at| waiting[at]).collect();
        (selection, selected)
    }
}
