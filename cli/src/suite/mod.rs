//! Decides which passes an executable needs, and turns what they show into a verdict for each test.
//!
//! `verdicts` checks a test binary that has Rust's harness, and `program` checks any other executable.
//! Both reach the checker only through [`Pass`](crate::tool::Pass).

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

/// What came of checking some executables.
#[derive(Default)]
pub struct Checked {
    pub report: Report,
    pub account: Account,
    /// What their tests printed, if that is to be shown.
    pub printed: Printed,
    /// The addresses of findings that have no history, and may have had several occupants.
    pub worth_watching: Vec<u64>,
}

impl Checked {
    /// For something that could not be checked at all.
    pub fn failed(name: &str, reason: impl Into<String>) -> Self {
        let mut checked = Self::default();
        checked.account.add(Subject::Whole(name.into()), Evidence::Lacking(reason.into()));
        checked
    }

    /// Adds all of `other` but what it printed.
    pub fn append(&mut self, other: Self) {
        self.report.append(other.report);
        self.account.append(other.account);
        self.worth_watching.extend(other.worth_watching);
    }
}

/// What a user who waits should be told.
pub enum Update {
    /// This many more tests have ended.
    Ended(u64),
    /// This many tests will run again, as the sentence says.
    Rerun(u64, String),
}

pub type Watcher<'a> = &'a (dyn Fn(Update) + Sync);
