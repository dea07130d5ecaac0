//! The results of a pass, in a form that is the same for every tool.

use std::ops::Range;
use std::time::Duration;

use grindmark_report::{Finding, Frame, Report};
use tempfile::TempDir;

use crate::exit;
use crate::findings::account::{Account, Evidence};
use crate::findings::placing::Sighting;
use crate::findings::start_of_block;
use crate::process::supervised::{Cut, Ending};

/// A pass whose processes have all ended.
pub struct Finished {
    /// Holds the pass's logs, and the program's output if it was captured.
    pub folder: TempDir,
    pub process: u32,
    pub ending: Ending,
    pub time: Duration,
    /// The children that outlived the process, and that we had to stop.
    pub stopped: Vec<u32>,
}

pub struct Observed {
    pub finished: Finished,
    /// The program's own exit status.
    pub status: u8,
    /// Whether the process was checked to its end.
    pub evidence: Evidence,
    /// For each child process, whether it was checked to its end.
    pub children: Account,
    /// If the tool can't see the program's heap, the reason. A pass with no findings then proves nothing.
    pub heap_unseen_reason: Option<String>,
    /// The findings from all of the pass's processes, each with the test or thread that it came from.
    pub sightings: Vec<Sighting>,
    /// Notes, problems, the counts of suppressions, and findings that have no known source.
    pub report: Report,
    /// The signal that ended the process.
    pub signal: Option<String>,
    /// Where the thread that got that signal was, unless the signal is a finding.
    pub stack_at_signal: Vec<Frame>,
    /// Whether the process ended in a way that kept the tool from searching for leaks.
    pub lacks_leak_search: bool,
    pub reused: Reused,
    /// For a test harness: each test that ended, and then any test that was running when the process ended.
    pub spans: Vec<Span>,
    /// Whether the harness finished a test without writing a result to its `--logfile`.
    pub lacks_results: bool,
    /// Whether the tool deliberately ended the process early, so that the remaining tests run in a new one.
    pub is_handed_over: bool,
}

impl Observed {
    /// Starts as a pass that was checked to its end and found nothing. The tool then fills in its results.
    pub(super) fn new(finished: Finished) -> Self {
        let status = exit::of_process(finished.ending.status);
        Self {
            finished,
            status,
            evidence: Evidence::Checked(status),
            children: Account::default(),
            heap_unseen_reason: None,
            sightings: Vec::new(),
            report: Report::default(),
            signal: None,
            stack_at_signal: Vec::new(),
            lacks_leak_search: false,
            reused: Reused::default(),
            spans: Vec::new(),
            lacks_results: false,
            is_handed_over: false,
        }
    }

    /// If we ended the process early, returns a warning that shows what it was doing.
    pub fn where_stopped(&self, test: Option<&str>) -> Option<Finding> {
        let mut warning =
            match self.finished.ending.cut.filter(|_| !self.stack_at_signal.is_empty())? {
                Cut::TimedOut => Finding::new("timed-out", "Stopped here at the time limit"),
                Cut::Interrupted => Finding::new("interrupted", "Interrupted here"),
            };
        (warning.stack, warning.test) = (self.stack_at_signal.clone(), test.map(Into::into));
        Some(warning)
    }

    /// Returns the reason why the process was not checked to its end, or `None` if it was.
    pub fn missing_evidence(&self) -> Option<String> {
        if let Evidence::Lacking(reason) = &self.evidence { Some(reason.clone()) } else { None }
    }
}

/// One test's part of a pass.
#[derive(Default)]
pub struct Span {
    /// The test's line in the harness's `--logfile`. `None` if the process ended during the test.
    pub result: Option<String>,
    pub seconds: f64,
    /// How many bytes had been written to stdout and to stderr when the test's thread began.
    pub printed_before: Option<[u64; 2]>,
    /// The byte ranges of the pass's `messages` file that hold this test's client messages.
    pub messages: Vec<Range<u64>>,
    /// Whether threads or child processes of earlier tests were still alive when this test began.
    pub other_threads_alive: bool,
    /// Whether threads that this test started were still alive when it ended.
    pub(super) is_outlived: bool,
    pub(super) thread: Option<u32>,
    pub(super) began_at: Option<u64>,
}

impl Span {
    /// Whether this span can belong to the test `name`: its result line ends with `name`, or it has none.
    pub fn may_be_of(&self, name: &str) -> bool {
        self.result
            .as_ref()
            .is_none_or(|it| it.strip_suffix(name).is_some_and(|it| it.ends_with(' ')))
    }
}

/// The address ranges of the regions in which a new object has reused a dead object's bytes.
#[derive(Default)]
pub struct Reused(pub(super) Vec<Range<u64>>);

impl Reused {
    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Returns the findings' addresses that lie in a reused region, and so need a history. Skips the dead
    /// targets of dangling pointers, because `verify` found those before their bytes were reused.
    pub fn addresses_to_watch<'a>(
        &self,
        findings: impl Iterator<Item = &'a Finding> + Clone,
    ) -> Vec<u64> {
        let targets: Vec<_> =
            findings.clone().filter(|it| it.holder.is_some()).map(start_of_block).collect();
        let wanted =
            findings.filter(|it| it.history.is_empty() && !targets.contains(&start_of_block(it)));
        wanted
            .filter_map(|it| it.address)
            .filter(|at| self.0.iter().any(|it| it.contains(at)))
            .collect()
    }
}
