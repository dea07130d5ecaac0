//! Starts child processes, limits their time and number, and keeps their output. Nothing here is tool-specific.

pub mod elf;
pub mod interrupt;
pub mod output;
pub mod private;
pub mod supervised;

mod workers;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

pub use supervised::{Input, Supervised};
pub use workers::Workers;

/// How to start a program.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The complete environment. The program inherits no variables from us.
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

    /// A command that runs the program natively, only to ask it something. If the program is built with
    /// AddressSanitizer, a leak must not make that fail.
    pub fn command_for_asking(&self) -> Command {
        let mut command = self.command(&self.program);
        command.env("ASAN_OPTIONS", "detect_leaks=0").env_remove("LSAN_OPTIONS");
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
