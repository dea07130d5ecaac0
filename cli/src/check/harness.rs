//! One pass of some of a test binary's tests.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use grindmark_report::Finding;

use super::libtest::{self, Arguments};
use super::observed::Observed;
use super::pass::{Pass, Running, Searching};
use super::selection::Selection;
use super::{Binary, Checker, Invocation, Update, Watcher, Workers, libc};
use crate::exit::Result;
use crate::findings::placing::{Purpose, Rerun, Sighting, TestId};

/// How many tests a [`Spare`] can be given.
const SPARE_NAMES: usize = 32;

/// A test binary that has Rust's own harness.
pub struct Harness<'a> {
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

/// Once the hook has ended a process after a batch of tests, the rest are selected batch by batch.
#[derive(Default)]
pub(super) struct Batches {
    /// Each test in the binary, whatever the user's filters. It is listed at that first handover.
    all_names: Option<Vec<String>>,
}

/// A Valgrind that tracks origins, started at the first error in case a test will need it. Starting
/// is half of a short run. It stops before `main`, and waits to be told which tests to run.
pub(super) struct Spare {
    running: Mutex<Option<Running>>,
    first_pass_began: Instant,
}

impl Default for Spare {
    fn default() -> Self {
        Self { running: Mutex::default(), first_pass_began: Instant::now() }
    }
}

impl Spare {
    fn lock(&self) -> MutexGuard<'_, Option<Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A longer run gains little from it, and has more to lose if its pass must be repeated.
    fn is_worthwhile(&self) -> bool {
        self.first_pass_began.elapsed() < Duration::from_secs(3)
    }
}

impl Harness<'_> {
    pub(super) fn invocation_with(&self, arguments: Vec<OsString>) -> Invocation {
        let mut invocation = Invocation { arguments, ..self.invocation.clone() };
        invocation
            .environment
            .retain(|(name, _)| !name.to_string_lossy().starts_with("RUST_TEST_SHUFFLE"));
        // The library's assertions look for this.
        invocation.environment.push(("RUST_TEST_THREADS".into(), "1".into()));
        invocation
    }

    /// Runs as many of `tests` as one process can. Returns those that began, in their order, with what
    /// was seen.
    pub(super) fn first_pass(
        &self,
        arguments: &Arguments,
        tests: &[TestId],
        batches: &mut Batches,
        spare: &Spare,
    ) -> Result<(Vec<TestId>, Observed)> {
        let settings = &self.checker.settings;
        let may_rerun = settings.rerun_budget != Some(0);
        let may_need_origins = self.checker.is_memcheck() && !settings.track_origins && may_rerun;
        let (selection, tests) = self.select(tests, batches);
        let names: Vec<&str> = tests.iter().map(|&test| &*self.names[test]).collect();
        // With no second run to say which test lost a block, the first must.
        let search = if may_rerun { Searching::SomeSamples } else { Searching::SampleAfterEach };
        let pass = Pass { search: Some(search), tests: &names, ..Pass::default() };
        let running = self.start(arguments, &selection, pass)?;
        let process = running.process();
        let on_progress = |ended, has_errors| {
            (self.watch)(Update::Ended(ended));
            let is_wanted = has_errors && may_need_origins && spare.is_worthwhile();
            if is_wanted && spare.lock().is_none() && self.workers.has_idle() {
                let libc = libc::without_build_id(process);
                let pass = Pass {
                    awaits_names: true,
                    libc: libc.as_deref(),
                    tracks_origins: true,
                    needs_names: true,
                    ..Pass::default()
                };
                *spare.lock() =
                    self.start(arguments, &Selection::Names(vec!["?"; SPARE_NAMES]), pass).ok();
            }
        };
        let (ran, observed) = self.finish(running, &tests, None, &on_progress)?;
        self.notice_handover(arguments, &observed, batches);
        Ok((ran, observed))
    }

    /// `None` if it did not get to its end within `allowance`.
    pub(super) fn rerun(
        &self,
        arguments: &Arguments,
        rerun: &Rerun,
        allowance: Duration,
        spare: &Spare,
    ) -> Option<Vec<Sighting>> {
        let (mut waiting, mut sightings, start) = (rerun.tests.clone(), Vec::new(), Instant::now());
        if let Some(sightings) = self.ask_spare(rerun, allowance, spare) {
            (self.watch)(Update::Ended(rerun.tests.len() as u64));
            return Some(sightings);
        }
        let pass = Pass {
            search: match rerun.purpose {
                Purpose::Searches => Some(Searching::AfterEach),
                Purpose::DeepStacks | Purpose::Losers => Some(Searching::SampleAfterEach),
                Purpose::Alone | Purpose::Details => None,
            },
            has_deep_stacks: rerun.purpose.runs_all_tests(),
            tracks_origins: rerun.tracks_origins,
            needs_names: true,
            ..Pass::default()
        };
        let mut batches = Batches::default();
        while !waiting.is_empty() {
            let (selection, tests) = self.select(&waiting, &batches);
            let running = self.start(arguments, &selection, pass).ok()?;
            let left = Some(allowance.saturating_sub(start.elapsed()));
            let (mut ran, observed) = self
                .finish(running, &tests, left, &|ended, _| (self.watch)(Update::Ended(ended)))
                .ok()?;
            if ran.is_empty() || observed.gap.is_some() || observed.finished.ending.cut.is_some() {
                return None;
            }
            self.notice_handover(arguments, &observed, &mut batches);
            sightings.extend(observed.trace.sightings);
            ran.sort_unstable();
            waiting.retain(|test| ran.binary_search(test).is_err());
        }
        Some(sightings)
    }

    /// Has the spare make a pass for details. `None` if there is none for this pass, if the run has been
    /// too long, if it did not get to its end, or if its copy of libc may have made a difference.
    fn ask_spare(
        &self,
        rerun: &Rerun,
        allowance: Duration,
        spare: &Spare,
    ) -> Option<Vec<Sighting>> {
        let is_wanted = rerun.purpose == Purpose::Details && rerun.tests.len() <= SPARE_NAMES;
        let mut running =
            is_wanted.then(|| spare.lock().take())?.filter(|_| spare.is_worthwhile())?;
        running.give_names(&Vec::from_iter(rerun.tests.iter().map(|&it| &*self.names[it]))).ok()?;
        let (ran, observed) =
            self.finish(running, &rerun.tests, Some(allowance), &|_, _| ()).ok()?;
        if ran != rerun.tests || observed.gap.is_some() || observed.finished.ending.cut.is_some() {
            return None;
        }
        libc::restore(observed.trace.sightings, &rerun.known)
    }

    /// The findings of one test, run alone with these addresses watched.
    pub(super) fn watch_alone(
        &self,
        arguments: &Arguments,
        test: TestId,
        watches: &[u64],
        allowance: Duration,
    ) -> Option<Vec<Finding>> {
        let pass = Pass { watches, needs_names: true, ..Pass::default() };
        let running =
            self.start(arguments, &Selection::Names(vec![&self.names[test]]), pass).ok()?;
        let (_, observed) = self.finish(running, &[test], Some(allowance), &|_, _| ()).ok()?;
        Some(observed.trace.sightings.into_iter().map(|it| it.finding).collect())
    }

    /// The filters for the next process, and those of `waiting` that they select.
    fn select(&self, waiting: &[TestId], batches: &Batches) -> (Selection<'_>, Vec<TestId>) {
        let names: Vec<&str> = waiting.iter().map(|&test| &*self.names[test]).collect();
        let selection = match &batches.all_names {
            Some(all) => Selection::next_batch(&names, all),
            None if self.is_whole_selection && waiting.len() == self.names.len() => {
                Selection::AsGiven
            }
            None => Selection::by_name(&names),
        };
        let selected = (0..waiting.len()).filter(|&at| selection.includes(at, names[at]));
        let selected = selected.map(|at| waiting[at]).collect();
        (selection, selected)
    }

    fn notice_handover(&self, arguments: &Arguments, observed: &Observed, batches: &mut Batches) {
        if observed.trace.is_handed_over && batches.all_names.is_none() {
            let unfiltered =
                Arguments { options: arguments.options.clone(), ..Arguments::default() };
            batches.all_names = libtest::list(self.invocation, &unfiltered).ok().flatten();
        }
    }

    fn start(
        &self,
        arguments: &Arguments,
        selection: &Selection<'_>,
        pass: Pass<'_>,
    ) -> Result<Running> {
        let limit = self.checker.settings.time_limit(true);
        let invocation = self.invocation_with(arguments.for_checking(selection, true));
        Pass { is_harness: true, limit, captures: true, ..pass }.start(
            self.checker,
            &invocation,
            self.binary,
        )
    }

    fn finish(
        &self,
        running: Running,
        tests: &[TestId],
        allowance: Option<Duration>,
        on_progress: &dyn Fn(u64, bool),
    ) -> Result<(Vec<TestId>, Observed)> {
        let finished = running.finish(allowance, on_progress);
        let mut observed = Observed::read(finished, self.checker, self.invocation, self.binary)?;
        let (mut ran, mut waiting) = (Vec::new(), VecDeque::from(tests.to_vec()));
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
}
