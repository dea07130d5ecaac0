//! Decides which passes an executable needs, and turns what they show into a verdict for each test.
//!
//! `verdicts` checks a test binary that has Rust's harness, `other_harness` one that has another, and `program`
//! any other executable. They run the checker through [`Pass`](crate::tool::Pass).

pub mod harness;
pub mod libtest;
pub mod other_harness;
pub mod program;

mod history;
mod partition;
mod reruns;
mod selection;
mod verdicts;

use grindmark_report::{Outcome, Report, Test};

use crate::findings::account::{Account, Evidence, Subject};
use crate::process::output::Printed;
use crate::settings::Settings;
pub use partition::Partition;

/// The results of checking one or more executables.
#[derive(Default)]
pub struct Checked {
    pub report: Report,
    pub account: Account,
    /// The tests' output, if it is to be shown.
    pub printed: Printed,
    /// The addresses of findings that have no history yet, and that several objects may have occupied in turn.
    pub worth_watching: Vec<u64>,
}

impl Checked {
    /// Returns the result for an executable that could not be checked at all.
    pub fn failed(name: &str, reason: impl Into<String>) -> Self {
        let mut checked = Self::default();
        checked.account.add(Subject::Whole(name.into()), Evidence::Lacking(reason.into()));
        checked
    }

    /// Returns the results of those of `names` that the settings skip.
    pub fn skipped(names: &[String], settings: &Settings) -> Self {
        let mut checked = Self::default();
        for name in names.iter().filter(|it| settings.skips(it)) {
            checked.add_test(name, Outcome::Skipped, Evidence::Ignored);
        }
        checked
    }

    pub fn add_test(&mut self, name: &str, outcome: Outcome, evidence: Evidence) {
        let mut test = Test::default();
        (test.name, test.outcome) = (name.into(), outcome);
        self.report.tests.push(test);
        self.account.add(Subject::Test(name.into()), evidence);
    }

    /// Merges `other` into `self`, except for `other.printed`.
    pub fn append(&mut self, other: Self) {
        self.report.append(other.report);
        self.account.append(other.account);
        self.worth_watching.extend(other.worth_watching);
    }
}

/// A progress update for the user.
pub enum Update {
    /// The test that this thread is now checking, if any.
    Running(Option<String>),
    /// This many more tests have ended.
    Ended(u64),
    /// This many tests will run again. The text tells the user which tests, and why.
    Rerun(u64, String),
}

pub type Watcher<'a> = &'a (dyn Fn(Update) + Sync);
