//! What one XML log says, test by test. Tests are counted from 0, in the order that they ran.

pub mod watched;

mod counts;
mod reader;

use std::collections::HashMap;

use grindmark_report::Report;

use crate::findings::placing::{Sighting, Source};
use crate::tool::Span;
pub use reader::{Messages, Reader};
use watched::Watched;

#[derive(Default)]
pub struct Trace {
    pub program: String,
    /// The tests that ended, and then the one that the process ended in, if any.
    pub spans: Vec<Span>,
    pub sightings: Vec<Sighting>,
    /// The notes, a tracker's problems, and the suppressions' counts.
    pub report: Report,
    /// What is wrong with the log itself.
    pub defects: Vec<String>,
    pub signal: Option<String>,
    /// Whether the log has its end, which follows the last leak search.
    pub is_whole: bool,
    /// Whether the hook has said that the loader had finished.
    pub has_started: bool,
    pub is_forked: bool,
    /// Whether the harness went on past a test, and wrote no result for it.
    pub lacks_results: bool,
    /// Whether the hook ended the process, for the remaining tests to get a fresh one.
    pub is_handed_over: bool,
    /// For each fork, by its key: 1 for the parent's mark, and -1 for the child's or for a failure.
    pub forks: HashMap<u64, i32>,
    pub ends_in_exec: bool,
    pub heap_is_seen: Option<bool>,
    pub may_merge: bool,
    /// Where each child process's findings are from.
    pub children: HashMap<u32, Source>,
    pub inheritance: Inheritance,
    pub watched: Watched,
    /// The addresses of the dangling pointers that a tracker has had Memcheck describe.
    pub holders: Vec<u64>,
}

/// What a forked child's log repeats of its parent's.
#[derive(Clone, Default)]
pub struct Inheritance {
    /// The most blocks that a search has found of each leak, by its identity.
    leaked: HashMap<u64, u64>,
    /// For each fork, by its key: how many records the program's own leak searches had made, if any.
    pub own_leaks_at: HashMap<u64, u64>,
}

impl Trace {
    /// Whether the process ended in a way that may have lost its pointers. A signal from outside does
    /// that no more than `exit` does.
    pub fn has_crashed(&self) -> bool {
        let crashes = ["SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS"];
        self.signal.as_deref().is_some_and(|it| crashes.contains(&it))
    }

    /// Where a child's findings are from. One that the hook has not named came after the last end.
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
