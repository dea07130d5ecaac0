//! Runs tests again, within a budget, for the findings that the first pass could not place.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Update, Watcher, Workers};
use crate::findings::account::listed;
use crate::findings::placing::{Placing, Purpose, Rerun, Sighting};
use crate::interrupt;

pub struct Reruns<'a> {
    pub names: &'a [String],
    pub has_origins: bool,
    /// For the time of all the passes together.
    pub budget: Duration,
    pub workers: &'a Workers,
    pub watch: Watcher<'a>,
}

impl Reruns<'_> {
    /// `pass` makes one rerun within the time that it is given, and gives `None` if that did not
    /// get to its end. Returns a note if the budget ran out.
    pub fn run(
        &self,
        placing: &mut Placing,
        pass: impl Fn(&Rerun, Duration) -> Option<Vec<Sighting>> + Sync,
    ) -> Option<String> {
        let spent = Mutex::new(Duration::ZERO);
        let spent = || spent.lock().unwrap_or_else(PoisonError::into_inner);
        let mut is_short = false;
        while let reruns @ [_, ..] = &placing.next_reruns(self.has_origins)[..] {
            if *spent() < self.budget && !interrupt::has_come() {
                self.announce(reruns);
            }
            let results = self.workers.map_within(reruns, |rerun| {
                let (left, start) = (self.budget.saturating_sub(*spent()), Instant::now());
                let seen = (!left.is_zero() && !interrupt::has_come()).then(|| pass(rerun, left));
                *spent() += start.elapsed();
                seen.flatten()
            });
            for (rerun, result) in reruns.iter().zip(results) {
                is_short |= result.is_none() && *spent() >= self.budget;
                result.into_iter().for_each(|sightings| placing.learn(rerun, sightings));
            }
        }
        is_short.then(|| {
            format!(
                "the budget of {} s for running tests again was used up, so some findings have no \
                 test or no origin. --rerun-budget raises it.",
                self.budget.as_secs()
            )
        })
    }

    fn announce(&self, reruns: &[Rerun]) {
        for alike in reruns.chunk_by(|a, b| a.purpose == b.purpose) {
            let tests = alike.iter().flat_map(|it| &it.tests);
            let names: Vec<&str> = tests.map(|&test| self.names[test].as_str()).collect();
            let why = match alike[0].purpose {
                Purpose::DeepStacks => "with deeper stacks, to place a leak",
                Purpose::Searches => "with a search after each, to place a leak",
                Purpose::Alone => "alone, to place a finding",
                Purpose::Origins => "for the origins of uninitialised values",
            };
            let sentence = format!("running {} again, {why}", listed(&names, 2));
            (self.watch)(Update::Rerun(names.len() as u64, sentence));
        }
    }
}
