//! Finds the tests that caused some findings, by running ever fewer of the tests again.

use std::time::Instant;

use grindmark_report::{Finding, Report};

use super::OtherHarness;
use crate::findings::lacks_origin;
use crate::findings::placing::{Reason, has_same_code, is_same_place};
use crate::suite::{Update, history};
use crate::tool::Purpose;

/// Adds `findings` to `report`. Each is put on every one of `tests` that has it when run alone, or on none.
pub fn place(
    harness: &OtherHarness<'_>,
    tests: &[&str],
    mut findings: Vec<Finding>,
    deadline: Instant,
    report: &mut Report,
) {
    // An error under a test's own function is that test's. A block that it allocated may be lost by another.
    let own_test = |it: &Finding| tests.iter().find(|test| is_under_test_function(it, test));
    let is_settled = |it: &mut Finding| {
        it.leak.is_none()
            && it.count == 1
            && !lacks_origin(it)
            && !history::is_wanted(it, &[])
            && own_test(it).is_some()
    };
    for mut finding in findings.extract_if(.., is_settled) {
        finding.test = own_test(&finding).map(|it| it.to_string());
        report.findings.push(finding);
    }
    if findings.is_empty() {
        return;
    }
    let mut search = Search { harness, deadline, placed: Vec::new() };
    if Instant::now() < deadline && (tests.len() > 1 || findings.iter().any(lacks_origin)) {
        let sentence = format!(
            "running tests of {} again, to find each finding's test",
            harness.invocation.name()
        );
        (harness.watch)(Update::Rerun(0, sentence));
    }
    // A finding from the harness's own start or end is in every run, even one of no test.
    let needs_control =
        tests.len() > 1 && !findings.iter().all(|it| tests.iter().any(|test| names_test(it, test)));
    let outside = needs_control.then(|| search.rerun(&[], &[])).flatten().unwrap_or_default();
    let is_in_test = |it: &&Finding| {
        !outside.iter().any(|other| is_same(other, it) && amount(other) >= amount(it))
    };
    search.narrow(tests, findings.iter().filter(is_in_test).cloned().collect(), Ran::Together);
    let is_placed = |it: &Finding| search.placed.iter().any(|placed| is_same(placed, it));
    let unplaced = Vec::from_iter(findings.into_iter().filter(|it| !is_placed(it)));
    if !unplaced.is_empty() && Instant::now() > deadline {
        report.add_note("the budget for running tests again was used up, so some findings have no test. --rerun-budget raises it.");
    }
    report.findings.extend(search.placed.into_iter().chain(unplaced));
}

/// Whether some findings were seen in a run of just the tests in question, or are only suspected of them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ran {
    Together,
    NotYet,
}

struct Search<'a> {
    harness: &'a OtherHarness<'a>,
    deadline: Instant,
    placed: Vec<Finding>,
}

/// How often an error happened, or how many blocks leaked.
fn amount(finding: &Finding) -> u64 {
    finding.leak.map_or(finding.count, |it| it.blocks)
}

impl Search<'_> {
    fn narrow(&mut self, tests: &[&str], findings: Vec<Finding>, ran: Ran) {
        match *tests {
            _ if findings.is_empty() => {}
            [] => {}
            [test] => self.confirm(test, findings, ran),
            _ => {
                // A stack often has a function that is named after its test, which saves most of the runs.
                let is_named = |test: &&str| findings.iter().any(|it| names_test(it, test));
                let (mut first, mut second): (Vec<&str>, Vec<&str>) =
                    tests.iter().copied().partition(is_named);
                if first.is_empty() || second.is_empty() {
                    (first, second) =
                        (tests[..tests.len() / 2].into(), tests[tests.len() / 2..].into());
                }
                let Some(mut seen) = self.rerun(&first, &findings) else {
                    // The harness can't select several tests, or the time is up.
                    return tests
                        .iter()
                        .for_each(|test| self.confirm(test, findings.clone(), Ran::NotYet));
                };
                seen.retain(|it| findings.iter().any(|known| is_same(known, it)));
                let is_explained = |it: &Finding| {
                    seen.iter().filter(|seen| is_same(seen, it)).map(amount).sum::<u64>()
                        >= amount(it)
                };
                let rest = Vec::from_iter(findings.iter().filter(|it| !is_explained(it)).cloned());
                // A leak that both halves have, but that is no larger when they run together, is from set-up code
                // that runs once for whichever test comes first.
                let may_be_shared = |it: &Finding| {
                    it.leak.is_some()
                        && is_explained(it)
                        && !tests.iter().any(|test| names_test(it, test))
                };
                let doubtful = Vec::from_iter(findings.iter().filter(|it| may_be_shared(it)));
                let mut shared = (!doubtful.is_empty())
                    .then(|| self.rerun(&second, &[]))
                    .flatten()
                    .unwrap_or_default();
                shared.retain(|it| doubtful.iter().any(|known| is_same(known, it)));
                seen.retain(|it| !shared.iter().any(|other| is_same(other, it)));
                self.narrow(&first, seen, Ran::Together);
                self.narrow(&second, rest, Ran::NotYet);
            }
        }
    }

    /// Puts on `test` those of `findings` that it has when it runs alone.
    fn confirm(&mut self, test: &str, mut findings: Vec<Finding>, ran: Ran) {
        if ran == Ran::NotYet || findings.iter().any(lacks_origin) {
            match self.rerun(&[test], &findings) {
                Some(seen) => {
                    findings = seen
                        .into_iter()
                        .filter(|it| findings.iter().any(|known| is_same(known, it)))
                        .collect()
                }
                None => findings.retain(|_| ran == Ran::Together),
            }
        }
        let wanted = Vec::from_iter(findings.iter_mut().filter(|it| history::is_wanted(it, &[])));
        if !wanted.is_empty() {
            history::fetch(wanted, |watches| self.run(&[test], Purpose::History(watches)));
        }
        findings.iter_mut().for_each(|it| it.test = Some(test.into()));
        self.placed.extend(findings);
    }

    fn rerun(&self, tests: &[&str], wanted: &[Finding]) -> Option<Vec<Finding>> {
        let tracks_origins = tests.len() == 1 && wanted.iter().any(lacks_origin);
        self.run(tests, Purpose::Rerun { reason: Reason::Alone, tracks_origins })
    }

    fn run(&self, tests: &[&str], purpose: Purpose<'_>) -> Option<Vec<Finding>> {
        let left = self.deadline.checked_duration_since(Instant::now())?;
        let (observed, _) =
            self.harness.run(&self.harness.select(tests)?, tests, purpose, Some(left)).ok()?;
        let findings =
            observed.sightings.into_iter().filter(|it| !it.is_doubtful).map(|it| it.finding);
        observed.finished.ending.cut.is_none().then(|| findings.collect())
    }
}

/// A block that is lost along with others may be the lost one when fewer tests run.
fn is_same(a: &Finding, b: &Finding) -> bool {
    is_same_place(a, b) || a.leak.is_some() && b.leak.is_some() && has_same_code(a, b)
}

/// Whether libtest itself has called the function `CRATE::test`, on the finding's stack.
fn is_under_test_function(finding: &Finding, test: &str) -> bool {
    let functions = Vec::from_iter(finding.stack.iter().filter_map(|it| it.function.as_deref()));
    let harness =
        functions.iter().position(|it| it.starts_with("test::__rust_begin_short_backtrace"));
    let mut inside = functions[..harness.unwrap_or(0)]
        .iter()
        .rev()
        .filter(|it| it.contains("::") && !it.contains("call_once"));
    inside
        .next()
        .and_then(|it| it.split("::{").next()?.split_once("::"))
        .is_some_and(|it| it.1 == test)
}

/// GoogleTest calls the class of `Suite.Name` `Suite_Name_Test`.
fn names_test(finding: &Finding, test: &str) -> bool {
    let class = format!("{}_Test::", test.replace('.', "_"));
    finding
        .stack
        .iter()
        .filter_map(|it| it.function.as_deref())
        .any(|it| it.contains(&class) || it.ends_with(&format!("::{test}")))
}
