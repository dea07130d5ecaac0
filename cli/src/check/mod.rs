//! Running executables under a checker.
//!
//! ```text
//! suite     a test binary: which passes to make, and which test each finding is put on
//! program   anything else: one pass
//!   checker   the command line for a pass          process   time limits, and ending processes
//!   trace     what the logs of a pass say          binary    what an executable can hide
//! ```

pub mod libtest;
pub mod program;
pub mod suite;

mod binary;
mod checker;
mod logs;
mod partition;
mod process;
mod trace;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use grindmark_report::Report;
use serde::{Deserialize, Serialize};

pub use binary::Binary;
pub use checker::{Checker, scratch_folder};
pub use partition::Partition;
pub use process::Supervised;

/// How to start a program.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// All of it.
    pub environment: Vec<(OsString, OsString)>,
    pub folder: PathBuf,
}

impl Invocation {
    /// A command for `program` in this environment and folder, with no arguments yet.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.environment.iter().cloned()).current_dir(&self.folder);
        command
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_os_str())
    }
}

/// What came of checking one executable.
#[derive(Default)]
pub struct Checked {
    pub report: Report,
    /// Its own exit status.
    pub status: u8,
    /// What its tests printed, to each stream, where that was kept.
    pub printed: [Vec<u8>; 2],
}

impl Checked {
    pub fn failed(problem: impl Into<String>) -> Self {
        let mut checked = Self::default();
        checked.report.add_problem(problem);
        checked
    }
}
