//! Puts each finding on the test that caused it, or on none.
//!
//! The first pass settles most: a stack says which test's thread it is from. The rest become
//! questions, which only running some tests again can answer.
//!
//! | Finding | Test |
//! |---|---|
//! | an error on a test's own thread, or on a helper thread while its test ran | that one |
//! | a leak from a test's threads, if a search found it before the next test began | that one |
//! | any other leak from a test's threads | that one, if a second run finds the leak right after it |
//! | in a child process that ended with its test, when no earlier thread or child was alive | that one |
//! | any other error, or finding of a child | each suspect that has it when it runs alone |
//! | any other leak | the suspects come from a pass with whole stacks, or with a search after each test |

use std::collections::{BTreeMap, BTreeSet};

use grindmark_report::Finding;

use super::{lacks_details, lacks_names, lacks_origin};

/// A test's position in its binary's list.
pub type TestId = usize;

/// How many of their innermost frames must agree for two findings to be at one place.
const COMPARED_FRAMES: usize = 16;
const REPEATED_ERROR: &str = "repeated-error";

/// Where a finding's stack is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The thread that the harness started for the test.
    OwnThread(TestId),
    /// A thread that the test started, itself or through others.
    Helper { starter: TestId, outlives: bool },
    /// A leak that the test allocated. It may have kept the block, for a later test to lose.
    AllocatedBy(TestId),
    /// A process that appeared during the test. It is the test's own if it ended with the test, and
    /// nothing of an earlier test was alive to start it.
    Child { during: TestId, is_own: bool },
    /// An error that Valgrind counted and did not show. It is the test's own if nothing earlier can
    /// have caused it or absorbed it.
    Count { during: TestId, is_own: bool },
    /// The main thread, or one that was started before any test.
    NoTest,
    /// The stack is too deep to say.
    CutStack,
    /// The stack ends early, as a coroutine's does.
    Unknown,
}

/// A finding as one pass saw it.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub finding: Finding,
    pub source: Source,
    /// The test that was running at an error, or that a search followed when it first saw a leak.
    pub during: Option<TestId>,
    /// Whether it is a leak that a crash may only have made it seem.
    pub is_doubtful: bool,
}

impl Sighting {
    /// Its test, if that is certain with no other pass.
    fn test(&self) -> Option<TestId> {
        if let Blame::Test(test) = blame(self) { Some(test) } else { None }
    }

    /// A log counts tests in the order that they ran. `ran` has the test for each such number.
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
    /// All the tests, with deeper stacks.
    DeepStacks,
    /// All the tests, with a leak search after each.
    Searches,
    /// The tests that allocated leaked blocks, with a search after each to see which also lost them.
    Losers,
    /// One suspect.
    Alone,
    /// The tests whose uninitialised values have no origin, or whose objects have no name.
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

/// The finding for errors that Valgrind counted, but merged into a record from elsewhere.
pub fn repeated_error(count: u64) -> Finding {
    let message = "Valgrind counted an error here that it did not show, as it had shown one at the same place before";
    let mut finding = Finding::new(REPEATED_ERROR, message);
    finding.count = count;
    finding
}

pub fn is_repeated_error(finding: &Finding) -> bool {
    finding.kind == REPEATED_ERROR
}

/// The addresses in a finding's own stack.
fn code(finding: &Finding) -> impl Iterator<Item = Option<u64>> {
    finding.stack.iter().filter(|it| !it.is_object_name()).map(|it| it.address)
}

/// Whether two findings, from two passes of one build, are the same.
pub fn is_same_place(a: &Finding, b: &Finding) -> bool {
    let field = |it: &Finding| it.holder.clone().map(|it| (it.object, it.part, it.offset));
    a.kind == b.kind && field(a) == field(b) && has_same_code(a, b)
}

fn has_same_code(a: &Finding, b: &Finding) -> bool {
    code(a).take(COMPARED_FRAMES).eq(code(b).take(COMPARED_FRAMES))
}

struct Question {
    finding: Finding,
    is_doubtful: bool,
    /// The pass over all the tests that it waits for.
    needs: Option<Reason>,
    /// Those that have not yet run alone to their end.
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
    /// Leaks by the test that allocated them, until it is known whether that test also lost them.
    allocated: BTreeMap<TestId, Vec<Finding>>,
    questions: Vec<Question>,
    /// The tests that ran to their end, and so may run again.
    finished: BTreeSet<TestId>,
    asked: BTreeSet<(Reason, Option<TestId>)>,
}

impl Placing {
    /// Takes a first pass, in which `ran` began and `finished` also ended.
    pub fn add_pass(&mut self, ran: &[TestId], finished: &[TestId], sightings: Vec<Sighting>) {
        self.finished.extend(finished);
        // A test that another's thread cut short runs a second time, and repeats its findings.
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

    /// A later pass's finding takes the place of the one that it repeats only to give more details.
    fn place_once(&mut self, test: TestId, finding: Finding) {
        let known = self.placed.entry(test).or_default();
        let same = known.iter_mut().filter(|it| is_same_place(it, &finding));
        match same.min_by_key(|it| !lacks_details(it)) {
            Some(same) if lacks_details(same) => *same = finding,
            Some(_) => {}
            None => known.push(finding),
        }
    }

    /// The passes that can be made now, side by side. None is asked for twice.
    pub fn next_reruns(&mut self, has_origins: bool) -> Vec<Rerun> {
        let mut reruns = Vec::new();
        let mut ask = |reason: Reason, tests: Vec<TestId>, tracks_origins: bool| {
            let key = (reason, tests.first().copied().filter(|_| reason >= Reason::Alone));
            if !tests.is_empty() && self.asked.insert(key) {
                let tracks_origins = tracks_origins && !has_origins;
                reruns.push(Rerun { reason, tests, tracks_origins });
            }
        };
        // A pass with searches has deep stacks too.
        if let Some(reason) = self.questions.iter().filter_map(|it| it.needs).max() {
            ask(reason, self.finished.iter().copied().collect(), false);
        }
        ask(Reason::Losers, self.allocated.keys().copied().collect(), false);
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

    /// Takes what a rerun saw, if it ran to its end.
    pub fn learn(&mut self, rerun: &Rerun, sightings: Vec<Sighting>) {
        if rerun.reason == Reason::Losers {
            return self.learn_losers(sightings);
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

    /// A leak that this pass does not have was lost by a test that did not run in it, and keeps no test.
    fn learn_losers(&mut self, sightings: Vec<Sighting>) {
        for sighting in sightings.into_iter().filter(|it| it.finding.leak.is_some()) {
            let (Source::OwnThread(test)
            | Source::Helper { starter: test, outlives: false }
            | Source::AllocatedBy(test)) = sighting.source
            else {
                continue;
            };
            // A block that was indirectly lost may be definitely lost when other tests are left out.
            let is_it = |it: &Finding| has_same_code(it, &sighting.finding);
            let leaks = self.allocated.entry(test).or_default();
            for finding in Vec::from_iter(leaks.extract_if(.., |it| is_it(it))) {
                match sighting.test() {
                    Some(test) => self.placed.entry(test).or_default().push(finding),
                    // A stale copy of its address may have hidden it from the search after its test.
                    None => self
                        .ask(Sighting { finding, ..sighting.clone() }, Blame::Suspects(vec![test])),
                }
            }
        }
    }

    /// Each finding with its test, in the tests' order. A question that is still open keeps its
    /// finding, with no test.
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
