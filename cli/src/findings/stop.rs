//! A process that has stopped at a finding, and what is given it.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use grindmark_report::Finding;

/// A process that waits for gdb.
pub struct Stop<'a> {
    pub finding: Finding,
    /// Paths in the finding are shown relative to this.
    pub root: &'a Path,
    /// What its test has printed so far, if that was captured.
    pub printed: String,
    pub program: PathBuf,
    /// The command that connects gdb to the process.
    pub connector: Vec<String>,
    /// It lasts as long as the process.
    pub folder: &'a Path,
}

pub trait Debugger: Debug + Send + Sync {
    /// Returns when the user has finished with the process, or when `has_ended` says that it has gone.
    fn open(&self, stop: Stop<'_>, has_ended: &dyn Fn() -> bool);

    /// The finding that it was opened for, if it has been.
    fn finding(&self) -> Option<Finding>;
}
