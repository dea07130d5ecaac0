//! A run's account lists every test and program that should run, with the evidence that it was checked.
//!
//! A harness's tests get their entries before they run, with no evidence, so if some code path forgets a test,
//! the run exits with 98. Other subjects are added with their evidence after they have run. [`Account::status`]
//! is the only place that decides a run's exit status.

use std::collections::BTreeMap;

use grindmark_report::Report;

use crate::exit;

const MOST_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A test or a doctest.
    Test(String),
    /// A test binary, a program or a child process.
    Whole(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The subject ran to its end, with this exit status, under a checker that could see its heap.
    Checked(u8),
    /// The harness ignored the test, as the user asked.
    Ignored,
    /// The subject needs no check (a compile-only doctest, a compiler, a system program). Holds its status.
    NotMeantToRun(u8),
    /// The subject ran to its end under compute-sanitizer, with this status, and made no CUDA call.
    NoCudaCall(u8),
    /// The subject was not fully checked. Holds the reason and the remedy, as sentences for the user.
    Lacking(String),
}

#[derive(Clone, Copy, Debug)]
pub struct EntryId(usize);

#[derive(Default)]
pub struct Account {
    entries: Vec<(Subject, Option<Evidence>)>,
    /// The user's test filters. If this is set and no test ran, the run counts as unchecked.
    filters: Option<String>,
    /// For each function of each allocator that the user has described: whether any program has it.
    functions: BTreeMap<String, BTreeMap<String, bool>>,
}

impl Account {
    pub fn open(&mut self, subject: Subject) -> EntryId {
        self.entries.push((subject, None));
        EntryId(self.entries.len() - 1)
    }

    /// Records an entry's evidence. A rerun can't replace `Lacking`, or turn a failed check into a passed one.
    pub fn settle(&mut self, EntryId(id): EntryId, evidence: Evidence) {
        let known = &mut self.entries[id].1;
        match (&known, &evidence) {
            (Some(Evidence::Lacking(_)), _) => {}
            (Some(Evidence::Checked(1..)), Evidence::Checked(_)) => {}
            _ => *known = Some(evidence),
        }
    }

    /// Adds an entry together with its evidence, for a subject that has already run.
    pub fn add(&mut self, subject: Subject, evidence: Evidence) {
        self.entries.push((subject, Some(evidence)));
    }

    /// Marks each entry that has no evidence yet as `Lacking`, with `reason`.
    pub fn explain_the_rest(&mut self, reason: &str) {
        for (_, evidence) in &mut self.entries {
            evidence.get_or_insert_with(|| Evidence::Lacking(reason.into()));
        }
    }

    pub fn require_a_match_for(&mut self, filters: String) {
        self.filters = Some(filters);
    }

    pub fn append(&mut self, other: Self) {
        self.entries.extend(other.entries);
        for (allocator, functions) in other.functions {
            functions
                .into_iter()
                .for_each(|(it, is_present)| self.expect_function(&allocator, &it, is_present));
        }
    }

    /// Records whether one program has a function of a described allocator. Some program of the run must have it.
    pub fn expect_function(&mut self, allocator: &str, function: &str, is_present: bool) {
        *self.functions.entry(allocator.into()).or_default().entry(function.into()).or_default() |=
            is_present;
    }

    fn missing_functions(&self) -> impl Iterator<Item = String> {
        self.functions.iter().filter_map(|(allocator, functions)| {
            let missing = Vec::from_iter(functions.iter().filter(|it| !it.1).map(|it| it.0.as_str()));
            let start = if missing.len() == functions.len() { "none" } else { "only part" };
            (!missing.is_empty()).then(|| {
                format!(
                    "{start} of the allocator {allocator} was checked, as no program has a function called {}. Check \
                     the spelling against `nm`, and that the function is not inlined, unused or stripped.",
                    listed(&missing, MOST_NAMED)
                )
            })
        })
    }

    /// Returns each distinct reason why the run was not fully checked, with the tests that it affects.
    pub fn missing_evidence(&self) -> Vec<String> {
        const UNEXPLAINED: &str = "there is no evidence that everything ran to its end. Run these on their own to see why.";
        let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
        for (subject, evidence) in &self.entries {
            let (reason, name) = match (evidence, subject) {
                (None, Subject::Test(name) | Subject::Whole(name)) => (UNEXPLAINED, Some(name)),
                (Some(Evidence::Lacking(reason)), Subject::Test(name)) => (&**reason, Some(name)),
                (Some(Evidence::Lacking(reason)), _) => (&**reason, None),
                _ => continue,
            };
            let at = reasons.iter().position(|it| it.0 == reason).unwrap_or_else(|| {
                reasons.push((reason, Vec::new()));
                reasons.len() - 1
            });
            reasons[at].1.extend(name.map(String::as_str));
        }
        let mut gaps: Vec<String> =
            reasons.iter().map(|(it, names)| with_names(it, names)).collect();
        gaps.extend(self.missing_functions());
        gaps.extend(self.why_nothing_was_checked().filter(|_| reasons.is_empty()));
        gaps
    }

    fn why_nothing_was_checked(&self) -> Option<String> {
        let any = |test: fn(&Subject, &Evidence) -> bool| {
            self.entries.iter().any(|(subject, it)| it.as_ref().is_some_and(|it| test(subject, it)))
        };
        if any(|_, it| matches!(it, Evidence::NoCudaCall(_))) {
            return (!any(|_, it| matches!(it, Evidence::Checked(_)))).then(|| {
                "compute-sanitizer checked nothing: the program terminated before first \
                 instrumented API call. It needs a GPU, and code that uses it."
                    .into()
            });
        }
        let has_run =
            any(|subject, it| matches!(subject, Subject::Test(_)) && *it != Evidence::Ignored);
        self.filters.as_ref().filter(|_| !has_run).map(|filters| {
            format!(
                "no test that runs matches `{filters}`, so nothing was checked. Compare it with the \
                 list of tests. Rust's harness shows that with `-- --list`, and runs ignored tests with `-- --include-ignored`."
            )
        })
    }

    /// Returns the first nonzero exit status of any test or program, regardless of findings.
    pub fn failure(&self) -> Option<u8> {
        self.entries.iter().find_map(|(_, evidence)| match evidence {
            Some(
                Evidence::Checked(it @ 1..)
                | Evidence::NotMeantToRun(it @ 1..)
                | Evidence::NoCudaCall(it @ 1..),
            ) => Some(*it),
            _ => None,
        })
    }

    pub fn status(&self, report: &Report) -> u8 {
        if !report.findings.is_empty() {
            exit::FINDINGS
        } else if !report.complete || !self.missing_evidence().is_empty() {
            exit::UNCHECKED
        } else {
            self.failure().unwrap_or(exit::CLEAN)
        }
    }
}

fn with_names(reason: &str, names: &[&str]) -> String {
    match names {
        [] => reason.into(),
        [only] if reason.starts_with(only) => reason.into(),
        _ => format!("{reason}\nNot checked: {}", listed(names, MOST_NAMED)),
    }
}

/// Joins at most `most` names, as in `a, b, c and 7 more`.
pub fn listed(names: &[&str], most: usize) -> String {
    match names.len().checked_sub(most) {
        Some(more @ 1..) => format!("{} and {more} more", names[..most].join(", ")),
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use grindmark_report::Finding;

    use super::Evidence::*;
    use super::*;

    fn of_tests(evidence: &[Option<Evidence>]) -> Account {
        let mut account = Account::default();
        for (number, evidence) in evidence.iter().enumerate() {
            let id = account.open(Subject::Test(format!("t{number}")));
            evidence.iter().for_each(|it| account.settle(id, it.clone()));
        }
        account
    }

    fn status(evidence: &[Option<Evidence>]) -> u8 {
        of_tests(evidence).status(&Report::default())
    }

    #[test]
    fn zero_needs_evidence_for_every_entry() {
        assert_eq!(status(&[]), 0);
        assert_eq!(status(&[Some(Checked(0)), Some(NotMeantToRun(0))]), 0);
        assert_eq!(status(&[Some(Checked(0)), None]), 98);
        assert_eq!(status(&[Some(Checked(101)), Some(Lacking("why".into()))]), 98);
        assert_eq!(status(&[Some(Checked(0)), Some(Checked(3)), Some(Checked(101))]), 3);
    }

    #[test]
    fn findings_win_and_a_problem_is_never_clean() {
        let mut report = Report::default();
        report.add_problem("a tracker gave up");
        assert_eq!(of_tests(&[Some(Checked(0))]).status(&report), 98);
        report.findings.push(Finding::new("invalid-read", ""));
        assert_eq!(of_tests(&[None]).status(&report), 99);
    }

    #[test]
    fn a_second_run_erases_neither_a_lack_nor_a_failure() {
        for (first, expected) in [(Lacking("why".into()), 98), (Checked(101), 101)] {
            let mut account = of_tests(&[Some(first)]);
            account.settle(EntryId(0), Checked(0));
            assert_eq!(account.status(&Report::default()), expected);
        }
    }

    #[test]
    fn a_filter_must_match_a_test_that_runs() {
        for (evidence, expected) in [(Ignored, 98), (NotMeantToRun(0), 0), (Checked(0), 0)] {
            let mut account = of_tests(&[Some(evidence)]);
            account.add(Subject::Whole("binary".into()), Checked(0));
            account.require_a_match_for("typo".into());
            assert_eq!(account.status(&Report::default()), expected);
        }
    }

    #[test]
    fn one_use_of_cuda_is_enough() {
        assert_eq!(status(&[Some(NoCudaCall(0)), Some(Checked(0))]), 0);
        assert_eq!(status(&[Some(NoCudaCall(101)), Some(Checked(0))]), 101);
        assert_eq!(status(&[Some(NoCudaCall(0)), Some(NoCudaCall(0))]), 98);
    }

    #[test]
    fn a_reason_is_given_once_with_its_tests() {
        let mut account = of_tests(&[const { None }; 5]);
        account.explain_the_rest("it is static.");
        assert_eq!(
            account.missing_evidence(),
            ["it is static.\nNot checked: t0, t1, t2 and 2 more"]
        );
    }
}
