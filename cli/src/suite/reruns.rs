//! Runs tests again, within a time budget, to learn each finding's test, origin, object name or history.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use grindmark_report::Finding;

use super::{Update, Watcher, history};
use crate::findings::account::listed;
use crate::findings::placing::{Placing, Reason, Rerun, Sighting, TestId, is_same_place};
use crate::process::{Workers, interrupt};

/// The most findings in one binary for which we fetch a history.
const MOST_HISTORIES: usize = 4;

/// Returns the reason to show the user when tests run again only to add details to their findings.
pub fn for_details(tracks_origins: bool) -> &'static str {
    if tracks_origins {
        "for the origins of uninitialised values"
    } else {
        "for the names of objects"
    }
}

pub struct Reruns<'a> {
    pub names: &'a [String],
    pub has_origins: bool,
    /// The time limit for all reruns together.
    pub budget: Duration,
    pub spent: Mutex<Duration>,
    pub workers: &'a Workers,
    pub watch: Watcher<'a>,
}

impl Reruns<'_> {
    /// Performs the reruns that `placing` asks for. `pass` performs one rerun within the given time, and
    /// returns `None` if the rerun did not finish. Returns a note for the user if the budget ran out.
    pub fn run(
        &self,
        placing: &mut Placing,
        pass: impl Fn(&Rerun, Duration) -> Option<Vec<Sighting>> + Sync,
    ) -> Option<String> {
        let mut is_short = false;
        while let reruns @ [_, ..] = &placing.next_reruns(self.has_origins)[..] {
            if self.has_time() {
                self.announce(reruns);
            }
            let results =
                self.workers.map_within(reruns, |rerun| self.spend(|left| pass(rerun, left)));
            for (rerun, result) in reruns.iter().zip(results) {
                is_short |= result.is_none() && *self.spent() >= self.budget;
                result.into_iter().for_each(|sightings| placing.learn(rerun, sightings));
            }
        }
        is_short.then(|| {
            format!(
                "the budget of {} s for running tests again was used up, so some findings have no \
                 test, no origin or no name. --rerun-budget raises it.",
                self.budget.as_secs()
            )
        })
    }

    /// Fetches histories for the findings that need one, for at most `MOST_HISTORIES` distinct code locations.
    /// `pass` runs one test alone, with the given addresses watched.
    pub fn add_histories(
        &self,
        findings: &mut [(Option<TestId>, Finding)],
        addresses: &[u64],
        pass: impl Fn(TestId, &[u64], Duration) -> Option<Vec<Finding>>,
    ) {
        let is_wanted = |it: &Finding| history::is_wanted(it, addresses);
        let mut picked: Vec<(TestId, &mut Finding)> = Vec::new();
        for (test, finding) in findings.iter_mut().filter(|(_, it)| is_wanted(it)) {
            let is_new = picked.iter().all(|(_, it)| !is_same_place(it, finding));
            picked.extend(
                test.filter(|_| is_new && picked.len() < MOST_HISTORIES).zip(Some(finding)),
            );
        }
        for group in picked.chunk_by_mut(|a, b| a.0 == b.0).filter(|_| self.has_time()) {
            let test = group[0].0;
            (self.watch)(Update::Rerun(1, history::announcement(&self.names[test])));
            let findings = group.iter_mut().map(|(_, it)| &mut **it).collect();
            history::fetch(findings, |watches| self.spend(|left| pass(test, watches, left)));
            (self.watch)(Update::Ended(1));
        }
    }

    fn spent(&self) -> MutexGuard<'_, Duration> {
        self.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_time(&self) -> bool {
        *self.spent() < self.budget && !interrupt::is_requested()
    }

    /// Calls `pass` with the remaining budget, and adds its time to `spent`. Returns `None` if no time is left.
    fn spend<T>(&self, pass: impl FnOnce(Duration) -> Option<T>) -> Option<T> {
        let (left, start) = (self.budget.saturating_sub(*self.spent()), Instant::now());
        let seen = self.has_time().then(|| pass(left));
        *self.spent() += start.elapsed();
        seen.flatten()
    }

    fn announce(&self, reruns: &[Rerun]) {
        for alike in reruns.chunk_by(|a, b| a.reason == b.reason) {
            let tests = alike.iter().flat_map(|it| &it.tests);
            let names: Vec<&str> = tests.map(|&test| self.names[test].as_str()).collect();
            let why = match alike[0].reason {
                Reason::DeepStacks => "with deeper stacks, to place a leak",
                Reason::Searches => "with a search after each, to place a leak",
                Reason::ConfirmLeaks => "to see which test lost each leaked block",
                Reason::Alone => "alone, to place a finding",
                Reason::Details => for_details(alike[0].tracks_origins),
            };
            let sentence = format!("running {} again, {why}", listed(&names, 2));
            (self.watch)(Update::Rerun(names.len() as u64, sentence));
        }
    }
}
