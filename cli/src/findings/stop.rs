//! The interface between a process that has stopped at a finding and the debugger that attaches to it.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use grindmark_report::Finding;

/// A process that waits for gdb.
pub struct Stop<'a> {
    pub finding: Finding,
    /// Paths in the finding are shown relative to this.
    pub root: &'a Path,
    /// What the running test has printed so far, if its output is being captured.
    pub printed: String,
    pub program: PathBuf,
    /// The command that connects gdb to the process.
    pub connector: Vec<String>,
    /// A temporary folder that exists for as long as the process does.
    pub folder: &'a Path,
}

pub trait Debugger: Debug + Send + Sync {
    /// Returns when the user has finished with the process, or when `has_ended` says that it has gone.
    fn open(&self, stop: Stop<'_>, has_ended: &dyn Fn() -> bool);

    /// Returns the finding that the debugger was opened for, or `None` if it has not been opened.
    fn finding(&self) -> Option<Finding>;
}
