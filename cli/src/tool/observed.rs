//! What a pass has shown, in a form that is the same for every tool.

use std::ops::Range;
use std::time::Duration;

use grindmark_report::{Finding, Report};
use tempfile::TempDir;

use crate::exit;
use crate::findings::account::{Account, Evidence};
use crate::findings::placing::Sighting;
use crate::findings::start_of_block;
use crate::process::supervised::Ending;

/// A pass whose processes have all ended.
pub struct Finished {
    /// Holds its logs, and its output if that was captured.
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
    /// The same for each process that it started.
    pub children: Account,
    /// Why the tool can't see the program's heap, if so. A pass with no finding then proves nothing.
    pub heap_unseen_reason: Option<String>,
    /// The findings of all its processes, each with the test or thread that it came from.
    pub sightings: Vec<Sighting>,
    /// Notes, problems, the counts of suppressions, and findings that have no known source.
    pub report: Report,
    /// The signal that ended the process.
    pub signal: Option<String>,
    pub reused: Reused,
    /// For a harness: the tests that ended, and then the one that the process ended in, if any.
    pub spans: Vec<Span>,
    /// Whether the harness went on past a test and wrote no result for it.
    pub lacks_results: bool,
    /// Whether the tool ended the process early, so that the remaining tests get a fresh one.
    pub is_handed_over: bool,
}

impl Observed {
    /// A pass that was checked to its end and has shown nothing. A tool fills in the rest.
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
            reused: Reused::default(),
            spans: Vec::new(),
            lacks_results: false,
            is_handed_over: false,
        }
    }

    /// Why the process can't be said to have been checked to its end, if so.
    pub fn missing_evidence(&self) -> Option<String> {
        if let Evidence::Lacking(reason) = &self.evidence { Some(reason.clone()) } else { None }
    }
}

/// One test's part of a pass.
#[derive(Default)]
pub struct Span {
    /// Its line in the harness's results. `None` if the process ended in it.
    pub result: Option<String>,
    pub seconds: f64,
    /// How much had been printed to each stream when its thread began.
    pub printed_before: Option<[u64; 2]>,
    /// Its parts of the file of client messages.
    pub messages: Vec<Range<u64>>,
    /// Whether threads or children of earlier tests were alive in it.
    pub other_threads_alive: bool,
    /// Whether threads that it started were still alive at its end.
    pub(super) is_outlived: bool,
    pub(super) thread: Option<u32>,
    pub(super) began_at: Option<u64>,
}

impl Span {
    /// Whether it may be the test `name`. A result line ends with its test's name.
    pub fn may_be_of(&self, name: &str) -> bool {
        self.result
            .as_ref()
            .is_none_or(|it| it.strip_suffix(name).is_some_and(|it| it.ends_with(' ')))
    }
}

/// The regions in which an object has taken the place of a dead one.
#[derive(Default)]
pub struct Reused(pub(super) Vec<Range<u64>>);

impl Reused {
    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The findings' addresses that may have had another occupant. That does not matter for the
    /// target of a dangling pointer, which `verify` has found while it was the latest.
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
