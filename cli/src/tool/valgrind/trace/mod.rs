//! The contents of one XML log, divided by test. Tests are counted from 0, in the order that they ran.

pub mod watched;

mod counts;
mod reader;

use std::collections::HashMap;

use grindmark_report::{Frame, Report};

use crate::findings::placing::{Sighting, Source};
use crate::tool::Span;
pub use reader::{Messages, Reader};
use watched::Watched;

#[derive(Default)]
pub struct Trace {
    pub program: String,
    /// Each test that ended, and then any test that was running when the process ended.
    pub spans: Vec<Span>,
    pub sightings: Vec<Sighting>,
    /// The notes, a tracker's problems, and the suppressions' counts.
    pub report: Report,
    /// What is wrong with the log itself.
    pub defects: Vec<String>,
    pub signal: Option<String>,
    pub stack_at_signal: Vec<Frame>,
    /// Whether the log is complete. Valgrind writes the log's end after the last leak search.
    pub is_complete: bool,
    /// Whether the log has the `Started` mark, which shows that the dynamic loader finished.
    pub has_started: bool,
    pub is_forked: bool,
    /// Whether the harness finished a test without writing a result to its `--logfile`.
    pub lacks_results: bool,
    /// Whether the hook ended the process early, so that the remaining tests run in a new one.
    pub is_handed_over: bool,
    /// A balance for each fork key: `Forking` adds 1, and `Forked` or `ForkFailed` subtracts 1.
    pub forks: HashMap<u64, i32>,
    pub ends_in_exec: bool,
    pub heap_is_seen: Option<bool>,
    pub may_merge: bool,
    /// The files in which the process has called a user's allocator.
    pub allocator_files: Vec<String>,
    /// The numbers of the described functions whose calls the hook could not follow.
    pub unserved: Vec<usize>,
    /// The `Source` to give to each child's findings, by process id.
    pub children: HashMap<u32, Source>,
    pub inheritance: Inheritance,
    pub watched: Watched,
    /// The addresses where dangling pointers are stored. A tracker asked Memcheck to describe each address.
    pub holders: Vec<u64>,
}

/// What we need from a parent's log to recognise the leaks and counts that a forked child inherits.
#[derive(Clone, Default)]
pub struct Inheritance {
    /// For each leak, by `Finding::identity`: the largest number of blocks that any search has reported.
    leaked: HashMap<u64, u64>,
    /// For each fork key: how many leak records the program's own searches had produced before that fork.
    pub own_leaks_at: HashMap<u64, u64>,
}

impl Trace {
    /// Whether the process died of a fault or an abort, which can make live blocks seem lost. A signal from
    /// outside, such as SIGTERM, does not count: it loses no more pointers than `exit` does.
    pub fn has_crashed(&self) -> bool {
        let crashes = ["SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS"];
        self.signal.as_deref().is_some_and(|it| crashes.contains(&it))
    }

    /// Returns the source of a child's findings. A child with no `Child` mark is attributed to the last span.
    pub fn source_of_child(&self, process: u32) -> Source {
        let last = self.spans.len().checked_sub(1).map(|during| {
            let span = &self.spans[during];
            Source::Child { during, is_own: span.result.is_none() && !span.other_threads_alive }
        });
        self.children.get(&process).copied().or(last).unwrap_or(Source::NoTest)
    }
}

#[cfg(test)]
mod tests;
