//! Attributes each finding to the test that caused it, or to no test if that can't be shown.
//!
//! The first pass settles most findings, because a stack trace identifies its test's thread. Each remaining
//! finding becomes a `Question`, which we answer by running some tests again.
//!
//! | Finding | Attributed to |
//! |---|---|
//! | an error on a test's own thread, or on its helper thread while the test ran | that test |
//! | a leak from a test's threads, if a leak search found it before the next test began | that test |
//! | any other leak from a test's threads | that test, if a rerun finds the leak right after the test |
//! | in a child process that ended with its test, when no earlier thread or child was alive | that test |
//! | any other error, or finding in a child | each suspected test that reproduces it when run alone |
//! | any other leak | suspects found by a pass with deeper stacks, or with a leak search after each test |

use std::collections::{BTreeMap, BTreeSet};

use grindmark_report::Finding;

use super::{lacks_details, lacks_names, lacks_origin};

/// A test's position in its binary's list.
pub type TestId = usize;

/// Two findings count as the same place if this many of their innermost frames have equal addresses.
const COMPARED_FRAMES: usize = 16;
const REPEATED_ERROR: &str = "repeated-error";

/// The thread or process that a finding came from, as far as its stack trace and the log show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The thread that the harness started for the test.
    OwnThread(TestId),
    /// A thread that test `starter` started, even indirectly. If `outlives`, it may have run in later tests.
    Helper { starter: TestId, outlives: bool },
    /// A leaked block that this test allocated. A later test may be the one that lost the last pointer to it.
    AllocatedBy(TestId),
    /// A child process that appeared during a test. `is_own` means that the test must have started it: the
    /// child ended with the test, and no thread or child of an earlier test was still alive.
    Child { during: TestId, is_own: bool },
    /// An error that Valgrind counted during a test but did not print. `is_own` means that the test must have
    /// caused it: no earlier thread was alive, and there was no earlier record for it to be merged into.
    Count { during: TestId, is_own: bool },
    /// The main thread, or one that was started before any test.
    NoTest,
    /// The stack trace was cut off at the depth limit, before the frames that identify the test.
    CutStack,
    /// The stack trace ends before the frames that identify the test, as a coroutine's does.
    Unknown,
}

/// A finding as one pass saw it.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub finding: Finding,
    pub source: Source,
    /// For an error, the test that was running. For a leak, the test after which a search first found it.
    pub during: Option<TestId>,
    /// Whether this leak was found after a crash, and so may only be memory that the crash left unfreed.
    pub is_doubtful: bool,
}

impl Sighting {
    /// Returns the test that caused this sighting, if that is certain without another pass.
    fn test(&self) -> Option<TestId> {
        if let Blame::Test(test) = blame(self) { Some(test) } else { None }
    }

    /// Converts the log's test numbers, which count tests in running order, to `TestId`s by indexing `ran`.
    pub fn renumber(&mut self, ran: &[TestId]) {
        self.during = self.during.and_then(|position| ran.get(position).copied());
        if let Source::OwnThread(test)
        | Source::AllocatedBy(test)
        | Source::Helper { starter: test, .. }
        | Source::Child { during: test, .. }
        | Source::Count { during: test, .. } = &mut self.source
        {
            match ran.get(*test) {
                Some(id) => *test = *id,
                None => self.source = Source::NoTest,
            }
        }
    }
}

/// Why some tests run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// Run all the tests with deeper stack traces, so that the traces reach the frames that identify tests.
    DeepStacks,
    /// Run all the tests with a leak search after each.
    Searches,
    /// Run the tests that allocated leaked blocks, with a search after each, to see if they also lost them.
    ConfirmLeaks,
    /// Run one suspected test by itself.
    Alone,
    /// Run the tests whose findings lack the origin of an uninitialised value, or the name of an object.
    Details,
}

impl Reason {
    pub fn runs_all_tests(self) -> bool {
        matches!(self, Self::DeepStacks | Self::Searches)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rerun {
    pub reason: Reason,
    pub tests: Vec<TestId>,
    pub tracks_origins: bool,
}

enum Blame {
    Test(TestId),
    Suspects(Vec<TestId>),
    Needs(Reason),
    Nobody,
}

fn blame(sighting: &Sighting) -> Blame {
    let (is_leak, during) = (sighting.finding.leak.is_some(), sighting.during);
    match sighting.source {
        Source::OwnThread(test)
        | Source::Child { during: test, is_own: true }
        | Source::Count { during: test, is_own: true } => Blame::Test(test),
        Source::Helper { starter, outlives }
            if !outlives || !is_leak && during == Some(starter) =>
        {
            Blame::Test(starter)
        }
        Source::Child { during, .. } | Source::Count { during, .. } => {
            Blame::Suspects(vec![during])
        }
        Source::AllocatedBy(test) => Blame::Suspects(vec![test]),
        Source::NoTest => Blame::Nobody,
        Source::CutStack if is_leak && during.is_none() => Blame::Needs(Reason::DeepStacks),
        _ if is_leak && during.is_none() => Blame::Needs(Reason::Searches),
        Source::Helper { starter, .. } => {
            Blame::Suspects(during.into_iter().chain([starter]).collect())
        }
        Source::CutStack | Source::Unknown => Blame::Suspects(during.into_iter().collect()),
    }
}

/// Creates the finding for `count` errors that Valgrind counted, but merged into an earlier record.
pub fn repeated_error(count: u64) -> Finding {
    let message = "Valgrind counted an error here that it did not show, as it had shown one at the same place before";
    let mut finding = Finding::new(REPEATED_ERROR, message);
    finding.count = count;
    finding
}

pub fn is_repeated_error(finding: &Finding) -> bool {
    finding.kind == REPEATED_ERROR
}

/// Returns the code addresses in a finding's main stack, skipping frames that only carry an object's label.
fn code(finding: &Finding) -> impl Iterator<Item = Option<u64>> {
    finding.stack.iter().filter(|it| !it.is_object_name()).map(|it| it.address)
}

/// Returns whether two findings, from different passes over the same build, are the same error.
pub fn is_same_place(a: &Finding, b: &Finding) -> bool {
    let field = |it: &Finding| it.holder.clone().map(|it| (it.object, it.part, it.offset));
    a.kind == b.kind && field(a) == field(b) && has_same_code(a, b)
}

pub fn has_same_code(a: &Finding, b: &Finding) -> bool {
    code(a).take(COMPARED_FRAMES).eq(code(b).take(COMPARED_FRAMES))
}

struct Question {
    finding: Finding,
    is_doubtful: bool,
    /// The rerun of all the tests that must happen before this finding has any suspects.
    needs: Option<Reason>,
    /// The suspected tests that have not yet completed a run by themselves.
    suspects: BTreeSet<TestId>,
    is_answered: bool,
}

impl Question {
    fn is_about(&self, finding: &Finding) -> bool {
        is_repeated_error(&self.finding) && finding.leak.is_none()
            || is_same_place(&self.finding, finding)
    }
}

#[derive(Default)]
pub struct Placing {
    placed: BTreeMap<TestId, Vec<Finding>>,
    /// Leaks, keyed by the test that allocated them. They wait here until we know if that test also lost them.
    allocated: BTreeMap<TestId, Vec<Finding>>,
    questions: Vec<Question>,
    /// The tests that ran to their end, and so may run again.
    finished: BTreeSet<TestId>,
    asked: BTreeSet<(Reason, Option<TestId>)>,
}

impl Placing {
    /// Records a first pass's sightings. `ran` has the tests that began, and `finished` those that ended.
    pub fn add_pass(&mut self, ran: &[TestId], finished: &[TestId], sightings: Vec<Sighting>) {
        self.finished.extend(finished);
        // A test that another test's thread cut short runs again, so avoid recording its findings twice.
        let earlier: BTreeSet<TestId> = self.placed.keys().copied().collect();
        for sighting in sightings {
            match (ran, blame(&sighting)) {
                (_, Blame::Nobody) => self.ask(sighting, Blame::Nobody),
                (&[test], _) | (_, Blame::Test(test)) if !sighting.is_doubtful => {
                    match earlier.contains(&test) {
                        true => self.place_once(test, sighting.finding),
                        false => self.placed.entry(test).or_default().push(sighting.finding),
                    }
                }
                (_, blame) => match sighting.source {
                    Source::AllocatedBy(test) => {
                        self.allocated.entry(test).or_default().push(sighting.finding)
                    }
                    _ => self.ask(sighting, blame),
                },
            }
        }
    }

    fn ask(&mut self, Sighting { finding, is_doubtful, .. }: Sighting, blame: Blame) {
        let known = self.questions.iter().position(|it| {
            !is_repeated_error(&finding) && it.finding.identity() == finding.identity()
        });
        let at = known.unwrap_or(self.questions.len());
        match self.questions.get_mut(at) {
            Some(same) => {
                same.finding.count += finding.count;
                same.is_doubtful &= is_doubtful;
            }
            None => self.questions.push(Question {
                finding,
                is_doubtful,
                needs: None,
                suspects: BTreeSet::new(),
                is_answered: false,
            }),
        }
        match blame {
            Blame::Needs(reason) => self.questions[at].needs = Some(reason),
            Blame::Suspects(tests) => self.questions[at].suspects.extend(tests),
            Blame::Test(_) | Blame::Nobody => {}
        }
    }

    /// Adds `finding` to `test` unless it is a repeat. A repeat replaces a known finding that lacks details.
    fn place_once(&mut self, test: TestId, finding: Finding) {
        let known = self.placed.entry(test).or_default();
        let same = known.iter_mut().filter(|it| is_same_place(it, &finding));
        match same.min_by_key(|it| !lacks_details(it)) {
            Some(same) if lacks_details(same) => *same = finding,
            Some(_) => {}
            None => known.push(finding),
        }
    }

    /// Returns the reruns that are needed now. They can run in parallel, and no rerun is returned twice.
    pub fn next_reruns(&mut self, has_origins: bool) -> Vec<Rerun> {
        let mut reruns = Vec::new();
        let mut ask = |reason: Reason, tests: Vec<TestId>, tracks_origins: bool| {
            let key = (reason, tests.first().copied().filter(|_| reason >= Reason::Alone));
            if !tests.is_empty() && self.asked.insert(key) {
                let tracks_origins = tracks_origins && !has_origins;
                reruns.push(Rerun { reason, tests, tracks_origins });
            }
        };
        // `max` prefers `Searches`, which also uses deep stacks and so answers `DeepStacks` questions too.
        if let Some(reason) = self.questions.iter().filter_map(|it| it.needs).max() {
            ask(reason, self.finished.iter().copied().collect(), false);
        }
        ask(Reason::ConfirmLeaks, self.allocated.keys().copied().collect(), false);
        let needs_origin = |it: &Finding| !has_origins && lacks_origin(it);
        let finished = self.placed.iter().filter(|(test, _)| self.finished.contains(test));
        let lacking =
            finished.filter(|(_, all)| all.iter().any(|it| needs_origin(it) || lacks_names(it)));
        let tracks_origins = lacking.clone().flat_map(|(_, all)| all).any(needs_origin);
        ask(Reason::Details, lacking.map(|(test, _)| *test).collect(), tracks_origins);
        for question in &self.questions {
            for &suspect in &question.suspects {
                ask(Reason::Alone, vec![suspect], lacks_origin(&question.finding));
            }
        }
        reruns
    }

    /// Updates the attributions from a rerun's sightings. Call this only if the rerun ran to its end.
    pub fn learn(&mut self, rerun: &Rerun, sightings: Vec<Sighting>) {
        if rerun.reason == Reason::ConfirmLeaks {
            return self.confirm_leaks(sightings);
        }
        let alone = rerun.tests.first().copied().filter(|_| rerun.reason == Reason::Alone);
        let is_whole = rerun.reason.runs_all_tests();
        let is_asking = |question: &Question| match alone {
            Some(test) => question.suspects.contains(&test),
            None => is_whole && question.needs.is_some(),
        };
        let asking: Vec<usize> =
            (0..self.questions.len()).filter(|&at| is_asking(&self.questions[at])).collect();
        for &at in asking.iter().filter(|_| is_whole) {
            self.questions[at].needs = None;
        }

        for sighting in sightings.into_iter().filter(|it| !it.is_doubtful) {
            let blame = match (alone, blame(&sighting)) {
                (_, Blame::Nobody) => continue,
                (Some(test), _) => Blame::Test(test),
                (None, blame) => blame,
            };
            let mut is_wanted = sighting.finding.leak.is_none() && !is_whole;
            for &at in &asking {
                let question = &mut self.questions[at];
                if !question.is_about(&sighting.finding) {
                    continue;
                }
                match &blame {
                    Blame::Test(_) => (question.is_answered, is_wanted) = (true, true),
                    Blame::Suspects(tests) => question.suspects.extend(tests),
                    _ if rerun.reason == Reason::DeepStacks => {
                        question.needs = Some(Reason::Searches)
                    }
                    _ => {}
                }
                question.is_doubtful = false;
            }
            if let (Blame::Test(test), true) = (blame, is_wanted) {
                self.place_once(test, sighting.finding);
            }
        }
        for &at in &asking {
            alone.iter().for_each(|test| _ = self.questions[at].suspects.remove(test));
        }
    }

    /// Handles a `ConfirmLeaks` rerun. If a leak does not recur, a test that was left out of the rerun lost the
    /// block, so the leak stays unattributed.
    fn confirm_leaks(&mut self, sightings: Vec<Sighting>) {
        for sighting in sightings.into_iter().filter(|it| it.finding.leak.is_some()) {
            let (Source::OwnThread(test)
            | Source::Helper { starter: test, outlives: false }
            | Source::AllocatedBy(test)) = sighting.source
            else {
                continue;
            };
            // Ignore the leak kind: an indirectly lost block may be definitely lost when fewer tests run.
            let is_it = |it: &Finding| has_same_code(it, &sighting.finding);
            let leaks = self.allocated.entry(test).or_default();
            for finding in Vec::from_iter(leaks.extract_if(.., |it| is_it(it))) {
                match sighting.test() {
                    Some(test) => self.placed.entry(test).or_default().push(finding),
                    // A stale pointer may have hidden the leak from the search right after `test`, so make
                    // `test` a suspect, to be run alone.
                    None => self
                        .ask(Sighting { finding, ..sighting.clone() }, Blame::Suspects(vec![test])),
                }
            }
        }
    }

    /// Returns each finding with its test, in the order of the tests. Findings that could not be attributed
    /// come last, with `None` as their test.
    pub fn finish(self) -> Vec<(Option<TestId>, Finding)> {
        let placed = self.placed.into_iter().flat_map(|(test, findings)| {
            findings.into_iter().map(move |finding| (Some(test), finding))
        });
        let is_open =
            |it: &Question| !it.is_answered || !it.suspects.is_empty() || it.needs.is_some();
        let open = self.questions.into_iter().filter(|it| is_open(it) && !it.is_doubtful);
        let unplaced = open.map(|it| it.finding).chain(self.allocated.into_values().flatten());
        placed.chain(unplaced.map(|it| (None, it))).collect()
    }
}

#[cfg(test)]
mod tests;
