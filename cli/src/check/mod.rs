//! Running executables under a checker.
//!
//! ```text
//! suite, reruns     a test binary: its first passes, and those that place findings
//! program           anything else: one pass
//!   harness           one pass of some of a test binary's tests, which selection names
//!   observed          what a pass has shown: trace reads a process's log, children the others'
//!   history           the occupants of a finding's address
//!   heap              whether Memcheck can see an executable's heap
//!     pass              one process under the checker, with the hook
//!       supervisor        answers the hook when a process starts another program
//!         launcher          the command that starts the checker
//!         routing           whether a child is checked. ownership says which files are the project's
//!       libc              a copy of libc that Valgrind starts sooner with
//!       stops             where a pass stops for a debugger
//!       checker           the settings, and the checker's own options
//! ```

pub mod harness;
pub mod libtest;
pub mod logs;
pub mod program;
pub mod stops;

mod binary;
mod checker;
mod children;
mod heap;
mod history;
mod hook;
mod launcher;
mod libc;
mod marks;
mod monitor;
mod observed;
mod output;
mod ownership;
mod partition;
mod pass;
mod process;
mod reruns;
mod routing;
mod sanitizer;
mod selection;
mod suite;
mod supervisor;
mod trace;
mod workers;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use grindmark_report::Report;
use serde::{Deserialize, Serialize};

use crate::findings::account::{Account, Evidence, Subject};
pub use binary::Binary;
pub use checker::Checker;
pub use output::Printed;
pub use partition::Partition;
pub use process::Supervised;
pub use workers::Workers;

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

    /// The program's file name.
    pub fn name(&self) -> String {
        self.program.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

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
