//! Decides which passes an executable needs, and turns what they show into a verdict for each test.
//!
//! `verdicts` checks a test binary that has Rust's harness, and `program` checks any other executable.
//! Both run the checker through [`Pass`](crate::tool::Pass).

pub mod harness;
pub mod libtest;
pub mod program;

mod history;
mod partition;
mod reruns;
mod selection;
mod verdicts;

use grindmark_report::Report;

use crate::findings::account::{Account, Evidence, Subject};
use crate::process::output::Printed;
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

    /// Merges `other` into `self`, except for `other.printed`.
    pub fn append(&mut self, other: Self) {
        self.report.append(other.report);
        self.account.append(other.account);
        self.worth_watching.extend(other.worth_watching);
    }
}

/// A progress update for the user.
pub enum Update {
    /// This many more tests have ended.
    Ended(u64),
    /// This many tests will run again. The text tells the user which tests, and why.
    Rerun(u64, String),
}

pub type Watcher<'a> = &'a (dyn Fn(Update) + Sync);
