//! Valgrind, with any of its tools.
//!
//! | Module | Job |
//! |---|---|
//! | `session` | builds the command for one pass, and keeps track of its child processes |
//! | `launcher` | the part of the command that differs for each process |
//! | `hook` | the library that is preloaded into each program, and the server that answers it |
//! | `logs` | reads all of a pass's logs |
//! | `trace` | reads one process's XML log, test by test |
//! | `allocators` | finds out whether the described allocators were served in full |
//! | `heap` | finds out whether Memcheck can see a program's heap |
//! | `stops` | hands a process that has stopped at an error to the debugger |

pub mod logs;

pub(super) mod hook;

mod allocators;
mod heap;
mod launcher;
mod session;
mod stops;
mod trace;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, fs};

use grindmark_report::suppress::Rule;

use super::{Binary, Pass, Session, Tool, version};
use crate::exit::{Doing, Result};
use crate::project::Project;
use crate::settings::Settings;
use crate::suppressions::{self, SHIPPED};
use allocators::Allocators;
use hook::Hook;
use hook::ownership::Ownership;
use hook::routing::{self, Router};

/// Without this option, Valgrind also reads options from `VALGRIND_OPTS` and `.valgrindrc` files.
const ONLY_OUR_OPTIONS: &str = "--command-line-only=yes";

/// Which kind of Valgrind's tools is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Memcheck,
    /// Helgrind or DRD. Like Memcheck, they report errors as XML.
    ThreadChecker,
    /// Any other tool. We show its text log to the user, and do not parse it.
    Profiler,
}

pub struct Valgrind {
    kind: Kind,
    searches_for_leaks: bool,
    program: PathBuf,
    /// The options that all passes share.
    arguments: Vec<OsString>,
    hook: Hook,
    allocators: Allocators,
    router: Arc<Router>,
    /// The checker's scratch folder, kept open so that it has a short path in /proc.
    open_scratch: File,
    /// For each executable whose allocator has been probed: whether Memcheck sees its blocks.
    probed: Mutex<HashMap<PathBuf, bool>>,
}

impl Valgrind {
    pub fn new(
        settings: &Settings,
        rules: &[Rule],
        project: &Project,
        scratch: &Path,
    ) -> Result<Self> {
        let kind = match settings.tool() {
            "memcheck" => Kind::Memcheck,
            "helgrind" | "drd" => Kind::ThreadChecker,
            _ => Kind::Profiler,
        };
        let from_environment =
            || env::var_os("VALGRIND").filter(|it| !it.is_empty()).map(Into::into);
        let program = find_valgrind(
            settings.valgrind.clone().or_else(from_environment).unwrap_or("valgrind".into()),
        );
        let mut arguments = Vec::from_iter(options(kind, settings).into_iter().map(OsString::from));
        let file = write_suppressions(&program, rules, scratch)?;
        arguments.push(["--suppressions=".as_ref(), file.as_os_str()].into_iter().collect());
        arguments.extend(settings.tool_arguments().map(Into::into));
        let mut descriptions = crate::instrument::allocators::load(&settings.allocators)?;
        descriptions.retain(|_| kind == Kind::Memcheck);
        let library = hook::wrappers::fill_in(hook::LIBRARY, &descriptions)?;
        let ownership = Ownership::new(&project.root, &project.build_folders);
        Ok(Self {
            kind,
            searches_for_leaks: kind == Kind::Memcheck && !settings.leak_kinds().is_empty(),
            program,
            arguments,
            hook: Hook::write(
                library.as_deref().unwrap_or(hook::LIBRARY),
                project.target.as_deref(),
            )?,
            allocators: Allocators::new(descriptions, library.is_some()),
            router: Arc::new(Router::new(ownership, settings, kind)),
            open_scratch: File::open(scratch).doing("open a temporary folder")?,
            probed: Mutex::default(),
        })
    }
}

impl Tool for Valgrind {
    fn prepare<'a>(
        &'a self,
        pass: Pass<'a>,
        folder: &Path,
    ) -> Result<(Command, Box<dyn Session + 'a>)> {
        let (command, session) = session::ValgrindSession::new(self, pass, folder)?;
        Ok((command, Box::new(session)))
    }

    fn refusal(&self, name: &str, binary: Binary) -> Option<String> {
        routing::refusal(self.kind, name, binary)
    }

    fn separates_tests(&self, binary: Binary) -> bool {
        self.kind != Kind::Profiler && binary.takes_hook
    }

    fn supports_trackers(&self) -> bool {
        self.kind == Kind::Memcheck
    }

    fn stops_at_errors(&self) -> bool {
        self.kind != Kind::Profiler
    }
}

fn options(kind: Kind, settings: &Settings) -> Vec<String> {
    let mut words = vec![ONLY_OUR_OPTIONS.into(), format!("--tool={}", settings.tool())];
    // Without fair scheduling, a thread that never blocks keeps the others from running.
    let common = [
        "--fair-sched=try",
        "--vgdb=no",
        "--num-callers=50",
        "--keep-debuginfo=yes",
        "--max-threads=2000",
    ];
    words.extend(common.map(Into::into));
    if kind != Kind::Profiler {
        // Ask for mangled names: suppressions match them, and we demangle Rust better than Valgrind does.
        words.extend(["--xml=yes", "--demangle=no", "--error-limit=no"].map(Into::into));
        // Monitor commands write to the text log, whose frames would otherwise have file names without paths.
        words.push("--fullpath-after=".into());
    }
    if kind == Kind::Memcheck {
        let kinds: Vec<_> = settings.leak_kinds().iter().map(|kind| kind.word()).collect();
        let kinds = if kinds.is_empty() { "none".into() } else { kinds.join(",") };
        words.extend([
            "--leak-check=full".into(),
            format!("--show-leak-kinds={kinds}"),
            format!("--errors-for-leak-kinds={kinds}"),
        ]);
    }
    words
}

/// Writes the shipped rules and the user's in one file, in the form that this Valgrind accepts.
fn write_suppressions(program: &Path, rules: &[Rule], scratch: &Path) -> Result<PathBuf> {
    let remedy = "Install it (`apt install valgrind`), or give its path with --valgrind.";
    let version = version(program, &[ONLY_OUR_OPTIONS], remedy)?;
    let minor = version.split('.').nth(1).and_then(|it| it.parse().ok()).unwrap_or(u32::MAX);
    let shipped = SHIPPED.iter().filter(|set| set.is_default).map(|set| set.text.to_owned());
    let rules = rules.iter().filter_map(|rule| suppressions::for_version(rule, minor));
    let file = scratch.join("all.supp");
    fs::write(&file, shipped.chain(rules.map(|it| it.to_string())).collect::<String>())
        .doing("write a temporary file")?;
    Ok(file)
}

/// Whether `process` is running a Valgrind tool, such as `memcheck-amd64-linux`. An exec can change that.
fn is_under_valgrind(process: u32) -> bool {
    let program = fs::read_link(format!("/proc/{process}/exe"));
    program.is_ok_and(|it| it.to_string_lossy().ends_with("-linux"))
}

/// Returns Valgrind's full path, because a child may have a different `PATH`. On Debian, returns `valgrind.bin`
/// and not its wrapper script, because the shell drops variables such as `CARGO_BIN_EXE_my-tool`.
fn find_valgrind(given: PathBuf) -> PathBuf {
    let found = which::which(&given).unwrap_or(given);
    let real = found.with_file_name("valgrind.bin");
    if found.ends_with("valgrind") && real.is_absolute() && real.is_file() { real } else { found }
}
