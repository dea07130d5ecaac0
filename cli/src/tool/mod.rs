//! The interface between `cargo grind` and the checkers that it drives.
//!
//! A [`Tool`] supplies its build flags, the command that runs a program under it, and a [`Session`] that reads
//! its logs. No code outside this folder asks which tool is running.

pub mod valgrind;

mod asan;
mod binary;
mod cuda;
mod global_allocator;
mod observed;
mod pass;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use grindmark_report::suppress::Rule;
use tempfile::TempDir;

use crate::exit::{Error, Result};
use crate::process::Supervised;
use crate::process::private::scratch_folder;
use crate::project::Project;
use crate::settings::Settings;
use crate::suppressions;
pub use binary::{Binary, Framework};
pub use global_allocator::GlobalAllocator;
pub use observed::{Finished, Observed, Reused, Span};
pub use pass::{Pass, Purpose, Streams, Subject};

/// How to compile a checker into a project.
#[derive(Clone, Copy)]
pub struct Instrumentation {
    /// The name of the build's own folder.
    pub name: &'static str,
    /// For rustc and rustdoc. They may be unstable.
    pub rust_flags: &'static [&'static str],
    pub c_flags: &'static str,
}

pub trait Tool: Sync {
    /// Returns `None` if the tool checks an ordinary build.
    fn instrumentation(&self) -> Option<Instrumentation> {
        None
    }

    /// The rustc flags that give the tool line numbers. They are added only if a build lacks line numbers.
    fn build_flags(&self) -> &'static [&'static str] {
        &[
            "-Cdebuginfo=1",
            "-Cstrip=none",
            "-Csplit-debuginfo=off",
            "-Clink-arg=-Wl,--compress-debug-sections=none",
        ]
    }

    /// Returns the command for one pass, whose logs go in `folder`, and the session that will read them.
    fn prepare<'a>(
        &'a self,
        pass: Pass<'a>,
        folder: &Path,
    ) -> Result<(Command, Box<dyn Session + 'a>)>;

    /// Returns the reason why the tool can't check this executable at all, or `None` if it can.
    fn refusal(&self, _name: &str, _binary: Binary) -> Option<String> {
        None
    }

    /// Whether the tool can tell this binary's tests apart in one process. If not, each gets its own process,
    /// unless the tool starts quickly.
    fn separates_tests(&self, _: Binary) -> bool {
        false
    }

    /// Whether tests are cheap enough to run again that their findings can be placed by that alone.
    fn starts_quickly(&self) -> bool {
        false
    }

    /// Whether grindmark's annotations work under the tool.
    fn supports_trackers(&self) -> bool {
        false
    }

    /// Whether the tool can stop at an error and wait for a debugger.
    fn stops_at_errors(&self) -> bool {
        false
    }
}

/// The state that a tool keeps during one pass.
pub trait Session {
    /// Called once the process has started.
    fn on_started(&mut self, _process: &mut Supervised) -> Result<()> {
        Ok(())
    }

    /// Called every few milliseconds while the process runs.
    fn poll(&self) {}

    /// Returns how many of the harness's tests have ended so far.
    fn ended_tests(&self) -> u64 {
        0
    }

    /// Returns the id of the thread that runs the current test, unless that is the main thread.
    fn running_thread(&self) -> Option<u32> {
        None
    }

    /// Returns the ids of processes still running under the tool. The pass waits for them before `read`.
    fn checked_processes(&self) -> Vec<u32> {
        Vec::new()
    }

    /// Reads the logs, once all processes have ended.
    fn read(self: Box<Self>, finished: Finished) -> Result<Observed>;
}

/// A tool, with one package's settings.
pub struct Checker {
    pub tool: Box<dyn Tool>,
    pub settings: Settings,
    /// Paths in reports are relative to this.
    root: PathBuf,
    /// The user's suppressions.
    rules: Vec<Rule>,
    /// Holds the folder of each pass.
    scratch: TempDir,
}

impl Checker {
    pub fn new(settings: Settings, project: &Project) -> Result<Self> {
        let (rules, scratch) =
            (suppressions::all_rules(&settings.suppressions)?, scratch_folder()?);
        let tool: Box<dyn Tool> = match settings.tool() {
            asan::NAME => Box::new(asan::Asan::new(&settings)?),
            name if name.starts_with(cuda::PROGRAM) => {
                Box::new(cuda::ComputeSanitizer::new(&settings)?)
            }
            _ => Box::new(valgrind::Valgrind::new(&settings, &rules, project, scratch.path())?),
        };
        if settings.debugger.is_some() && !tool.stops_at_errors() {
            return Err(Error::usage(
                "`debug` needs a tool that stops at errors: memcheck, helgrind or drd",
            ));
        }
        Ok(Self { tool, settings, root: project.root.clone(), rules, scratch })
    }
}

/// Returns the output of `program --version`. If it can't be run, the error includes the advice in `remedy`.
fn version(program: &Path, options: &[&str], remedy: &str) -> Result<String> {
    let name = program.display();
    match Command::new(program).args(options).arg("--version").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(output) => Err(Error::unchecked(format!(
            "`{name} --version` failed ({})\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
        Err(error) => Err(Error::unchecked(format!("can't run {name}: {error}\n{remedy}"))),
    }
}

/// Returns `OPTION=FOLDER/NAME`. The tools expand `%` in a log's path, so each `%` in `folder` is doubled.
fn log_option(option: &str, folder: &Path, name: &str) -> OsString {
    let parts: Vec<&[u8]> = folder.as_os_str().as_bytes().split(|&it| it == b'%').collect();
    let folder = OsString::from_vec(parts.join(&b"%%"[..]));
    [OsStr::new(option), "=".as_ref(), &folder, "/".as_ref(), name.as_ref()].into_iter().collect()
}
