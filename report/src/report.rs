//! The result of a run, or of reading a log. This is the JSON that users store.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Finding;

/// Everything that a run found. Its `serde` form is the JSON report.
///
/// ```
#[doc = example_report!()]
/// let is_clean = report.complete && report.findings.is_empty();
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The JSON format's version: 1.
    pub version: u32,
    /// Whether everything was checked. If this is false, an empty `findings` does not mean a clean run.
    pub complete: bool,
    /// The tests that were run or ignored.
    #[serde(default)]
    pub tests: Vec<Test>,
    /// What is wrong with the program, with repeats merged.
    pub findings: Vec<Finding>,
    /// The findings that a baseline already had. They do not fail the run, and are not in `findings`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub known: Vec<Finding>,
    /// The baseline's findings that did not happen, although their tests ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<Finding>,
    /// Records that the tool does not count as errors, such as racecheck's warnings.
    #[serde(default)]
    pub warnings: Vec<Finding>,
    /// Why the report is not complete.
    #[serde(default)]
    pub problems: Vec<String>,
    /// Other information for the user. Notes do not make the report incomplete.
    #[serde(default)]
    pub notes: Vec<String>,
    /// How many records each suppression rule hid, keyed by the rule's name.
    #[serde(default)]
    pub suppressed: BTreeMap<String, u64>,
    /// For a report read from saved logs, how many records they held before merging and suppression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records_read: Option<u64>,
    /// The total of errors or hazards that the logs' own summaries count. `None` if no log had a summary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary_count: Option<u64>,
}

impl Report {
    pub(crate) const VERSION: u32 = 1;

    /// Marks the report as incomplete, and adds `problem` to `problems` unless it is already there.
    ///
    /// ```
    #[doc = example_report!()]
    /// report.add_problem("the second log is missing");
    /// assert!(!report.complete);
    /// ```
    pub fn add_problem(&mut self, problem: impl Into<String>) {
        self.complete = false;
        add_once(&mut self.problems, problem.into());
    }

    /// Adds `note` to `notes` unless it is already there.
    ///
    /// ```
    #[doc = example_report!()]
    /// report.add_note("run on the nightly machine");
    /// ```
    pub fn add_note(&mut self, note: impl Into<String>) {
        add_once(&mut self.notes, note.into());
    }

    /// Adds the contents of `other` to this report. Equal findings are not merged.
    ///
    /// ```
    #[doc = example_report!()]
    /// report.append(grindmark_report::read(log.as_bytes(), &[]));
    /// ```
    pub fn append(&mut self, other: Self) {
        self.complete &= other.complete;
        self.tests.extend(other.tests);
        self.findings.extend(other.findings);
        self.known.extend(other.known);
        self.gone.extend(other.gone);
        self.warnings.extend(other.warnings);
        other.problems.into_iter().for_each(|problem| self.add_problem(problem));
        other.notes.into_iter().for_each(|note| self.add_note(note));
        for (rule, count) in other.suppressed {
            add(self.suppressed.entry(rule).or_default(), count);
        }
        for (total, more) in [
            (&mut self.records_read, other.records_read),
            (&mut self.summary_count, other.summary_count),
        ] {
            more.into_iter().for_each(|more| add(total.get_or_insert(0), more));
        }
    }
}

/// Adds with saturation, because counts come from the input and may be arbitrarily large.
pub(crate) fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

fn add_once(list: &mut Vec<String>, item: String) {
    const MOST: usize = 100;
    if list.len() <= MOST && !list.contains(&item) {
        list.push(if list.len() == MOST { "and more".into() } else { item });
    }
}

impl Default for Report {
    /// Returns an empty report that is marked complete.
    fn default() -> Self {
        Self {
            version: Self::VERSION,
            complete: true,
            tests: Vec::new(),
            findings: Vec::new(),
            known: Vec::new(),
            gone: Vec::new(),
            warnings: Vec::new(),
            problems: Vec::new(),
            notes: Vec::new(),
            suppressed: BTreeMap::new(),
            records_read: None,
            summary_count: None,
        }
    }
}

/// One test.
///
/// ```
#[doc = example_report!()]
/// let names: Vec<&str> = report.tests.iter().map(|test| test.name.as_str()).collect();
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Test {
    /// The name that the test harness gives. A binary with no harness is one test, named after the binary.
    pub name: String,
    /// Whether the test itself passed, regardless of any findings in it.
    pub outcome: Outcome,
    /// The package and target that contain the test.
    pub suite: Option<String>,
    /// How long the test ran.
    pub seconds: Option<f64>,
    /// What the test printed, if it did not pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

/// A test's own result, regardless of any findings in it.
///
/// ```
#[doc = example_report!()]
/// let failed = report.tests.iter().filter(|it| it.outcome == grindmark_report::Outcome::Failed);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    /// The test passed.
    Passed,
    /// The test failed, or ended its process.
    Failed,
    /// The harness ignored the test.
    Ignored,
    /// The test was stopped at the time limit.
    TimedOut,
    /// The test never started, or the run ended before the test finished.
    #[default]
    NotRun,
    /// The test was running when the run was interrupted.
    Interrupted,
    /// The `skip` setting left the test out.
    Skipped,
}
