//! Has Cargo build, and learns from it exactly how it would run each executable.
//!
//! `cargo test` or `cargo run` is run for real, with this program as its runner. The runner
//! writes down the command, folder and environment that it was given, and we run them afterwards.

pub mod options;
pub mod runner;

mod doctests;
mod profile;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, process};

use cargo_metadata::{Artifact, Message};
use grindmark_report::Test;

use crate::check::{Invocation, Supervised};
use crate::exit::{self, Doing, Error, Result};
use crate::project::Project;
use options::Options;

/// What Cargo built, and would have run.
pub struct Built {
    pub status: u8,
    is_built: bool,
    pub runs: Vec<Run>,
    /// Rustdoc has run these itself, outside Valgrind.
    pub doctests: Vec<Test>,
    pub has_grindmark_off: bool,
    /// How many of the executables that it built are of a kind to be run.
    pub executables: usize,
}

pub struct Run {
    pub invocation: Invocation,
    pub artifact: Option<Artifact>,
    pub doctest: Option<String>,
}

pub const OTHER_RUNNER: &str = "Cargo ran the executables itself, outside Valgrind: its \
    configuration has a runner for the target. Give --target on the command line.";

impl Built {
    pub fn require_success(&self) -> Result<()> {
        match (self.is_built, self.status) {
            _ if crate::interrupt::has_come() => {
                Err(Error::unchecked("interrupted before anything was checked"))
            }
            (true, _) => Ok(()),
            (false, 1) => Err(Error::usage("Cargo refused its arguments, so nothing was checked")),
            (false, status) => Err(Error {
                message: "the build failed, so nothing was checked".into(),
                status: status.max(1),
            }),
        }
    }
}

impl Run {
    pub fn package_folder(&self) -> PathBuf {
        self.invocation
            .variable("CARGO_MANIFEST_DIR")
            .map_or(self.invocation.folder.clone(), Into::into)
    }
}

pub fn command() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// `spool` is an empty folder, which must outlive the runs. `limit` is for each doctest.
pub fn build(
    subcommand: &str,
    project: &Project,
    options: &Options,
    program_arguments: &[OsString],
    spool: &Path,
    limit: Option<Duration>,
) -> Result<Built> {
    let output = spool.join(runner::CARGO_OUTPUT);
    let mut cargo = command();
    cargo.args([subcommand, "--message-format=json-render-diagnostics"]);
    cargo.args(profile::line_numbers(subcommand, project, options));
    runner::install(&mut cargo, spool, options, limit);
    cargo.args(options.for_cargo());
    if subcommand == "test" && !options.has("--no-fail-fast") {
        cargo.arg("--no-fail-fast");
    }
    cargo.arg("--").args(program_arguments);
    cargo.stdin(Stdio::null()).stdout(
        File::options().append(true).create(true).open(&output).doing("write a temporary file")?,
    );
    let mut cargo = Supervised::spawn(&mut cargo, false).doing("run cargo")?;
    let status = cargo.wait(|| None).status;
    if crate::interrupt::has_come() {
        cargo.sweep();
    }

    let output = fs::read(output).doing("read Cargo's output")?;
    let (mut artifacts, mut text) = (HashMap::<PathBuf, Artifact>::new(), String::new());
    let (mut is_built, mut has_grindmark_off) = (false, false);
    for message in Message::parse_stream(String::from_utf8_lossy(&output).as_bytes()).flatten() {
        match message {
            Message::CompilerArtifact(artifact) => {
                let is_off = !artifact.features.iter().any(|it| it == "valgrind");
                has_grindmark_off |=
                    artifact.target.name == "grindmark" && artifact.target.is_lib() && is_off;
                let path = artifact.executable.as_ref().and_then(|path| path.canonicalize().ok());
                artifacts.extend(path.map(|path| (path, artifact)));
            }
            Message::BuildFinished(finished) => is_built = finished.success,
            Message::TextLine(line) => text += &(line + "\n"),
            _ => {}
        }
    }

    let executables =
        artifacts.values().filter(|it| it.profile.test || subcommand == "run").count();
    let runs = runner::recorded(spool)?.into_iter().map(|(invocation, doctest)| {
        let artifact =
            invocation.program.canonicalize().ok().and_then(|it| artifacts.get(&it).cloned());
        Run { invocation, artifact, doctest }
    });
    let (runs, doctests) = (runs.collect(), doctests::results(&text));
    Ok(Built {
        status: exit::of_process(status),
        is_built,
        runs,
        doctests,
        has_grindmark_off,
        executables,
    })
}

/// A path to this program that has no space in it, which a runner's variable could not hold.
fn own_path() -> String {
    format!("/proc/{}/exe", process::id())
}
