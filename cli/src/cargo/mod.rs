//! Builds the project with Cargo, and records exactly how Cargo would run each executable.
//!
//! We run the real `cargo test` or `cargo run`, with cargo-grind configured as its runner and its rustdoc. In
//! those roles cargo-grind only records each command, folder and environment. We run the commands afterwards.

pub mod options;
pub mod rustdoc;
pub mod stand_in;

mod arena_choice;
mod configuration;
mod debug_info;
mod instrumented;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Instant;
use std::{env, thread};

use cargo_metadata::{Artifact, Message};
use tempfile::TempDir;

use crate::exit::{self, Doing, Error, Result};
use crate::findings::account::{Account, Evidence, Subject};
use crate::instrument::arenas;
use crate::process::{Input, Invocation, Supervised, interrupt};
use crate::project::Project;
use crate::settings::Arenas;
use crate::tool::Tool;
pub use arena_choice::choose_arenas;
use configuration::Configuration;
use debug_info::{Overrides, Remedy};
use options::Options;
use stand_in::{Role, Spool};

const OTHER_RUNNER: &str = "Cargo ran an executable itself, outside Valgrind, as a runner in its \
    configuration won over ours. Remove that runner, or give --target on the command line.";

/// The result of a build, with the commands that Cargo would have run.
pub struct Built {
    pub runs: Vec<Run>,
    /// The rustdoc command that Cargo would have run for each package's doctests.
    pub rustdocs: Vec<Invocation>,
    /// Each folder that Cargo has put a program or a library in.
    pub folders: Vec<PathBuf>,
    pub has_grindmark_off: bool,
    /// Has one entry, for Cargo itself. It lacks evidence if Cargo ran an executable without our runner.
    pub account: Account,
    pub notes: Vec<String>,
    _spool: TempDir,
}

pub struct Run {
    pub invocation: Invocation,
    pub artifact: Option<Artifact>,
}

pub fn package_folder(invocation: &Invocation) -> PathBuf {
    invocation.variable("CARGO_MANIFEST_DIR").map_or(invocation.folder.clone(), Into::into)
}

pub fn command() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

pub struct Build<'a> {
    /// `test` or `run`.
    pub subcommand: &'a str,
    pub project: &'a Project,
    pub options: &'a Options,
    /// The arguments after Cargo's options, such as a test filter.
    pub rest: &'a [OsString],
    pub arenas: Arenas,
    pub tool: &'a dyn Tool,
}

/// What the JSON messages of one Cargo invocation reported.
#[derive(Default)]
struct CargoMessages {
    artifacts: Vec<Artifact>,
    is_built: bool,
}

impl Build<'_> {
    /// Builds as the user has configured. If that gives no line numbers, it builds again with them.
    pub fn run(&self, announce: &dyn Fn(&str)) -> Result<Built> {
        let mut overrides =
            Overrides::new(self.subcommand, self.project, self.options, self.tool.build_flags());
        let configuration = Configuration::load(self.options)?;
        loop {
            let folder = crate::process::private::scratch_folder()?;
            let mut spool = Spool::new(folder.path());
            let (said, status, remedy) = self.ask_cargo(&configuration, &overrides, &mut spool)?;
            if interrupt::is_requested() {
                return Err(Error::unchecked("interrupted before anything was checked"));
            }
            if let Some(why) = spool.refusal() {
                return Err(Error::unchecked(format!(
                    "cargo grind does not understand {why}. Nothing was checked. Use another version of \
                     that crate, or leave its arenas unchecked with --arenas=off."
                )));
            }
            let at_end = || overrides.remedy_for_all(&said.artifacts).filter(|_| said.is_built);
            if let Some(remedy) = remedy.or_else(at_end) {
                announce(overrides.add(remedy));
                continue;
            }
            return match (said.is_built, status) {
                (true, _) => self.collect(said.artifacts, status, &spool, &overrides, folder),
                (false, 1) => {
                    Err(Error::usage("Cargo refused its arguments, so nothing was checked"))
                }
                (false, _) => Err(Error {
                    message: "the build failed, so nothing was checked".into(),
                    status: status.max(1),
                }),
            };
        }
    }

    /// Runs Cargo once. Returns its messages, its exit status, and a remedy if the build lacks line numbers.
    /// Cargo is stopped as soon as an artifact needs a remedy, because the build must then be repeated.
    fn ask_cargo(
        &self,
        configuration: &Configuration,
        overrides: &Overrides<'_>,
        spool: &mut Spool,
    ) -> Result<(CargoMessages, u8, Option<Remedy>)> {
        let mut cargo = command();
        cargo.args([self.subcommand, "--message-format=json-render-diagnostics"]);
        if self.subcommand == "test" && !self.options.has("--no-fail-fast") {
            cargo.arg("--no-fail-fast");
        }
        spool.stand_in_for_cargos_tools(&mut cargo, configuration)?;
        self.choose_folder_and_wrapper(&mut cargo, spool, configuration)?;
        overrides.apply(&mut cargo, spool, configuration)?;
        cargo.args(self.rest).stdin(Stdio::null()).stdout(Stdio::piped());

        let mut cargo = Supervised::spawn(&mut cargo, Input::Nothing).doing("run cargo")?;
        let (output, remedy) = (cargo.take_stdout(), OnceLock::new());
        let listen = || {
            let mut said = CargoMessages::default();
            let lines = output
                .into_iter()
                .flat_map(|it| BufReader::new(it).split(b'\n').map_while(|it| it.ok()));
            for message in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
                match message {
                    Message::CompilerArtifact(artifact) => {
                        overrides
                            .remedy_for(&artifact)
                            .into_iter()
                            .for_each(|it| _ = remedy.set(it));
                        said.artifacts.push(artifact);
                    }
                    Message::BuildFinished(finished) => said.is_built = finished.success,
                    _ => {}
                }
            }
            said
        };
        let (said, status) = thread::scope(|scope| {
            let (listener, start) = (scope.spawn(listen), Instant::now());
            let ending = cargo.wait(|| remedy.get().map(|_| start), || None);
            if ending.cut.is_some() {
                cargo.kill_group();
            }
            (listener.join().unwrap_or_default(), exit::of_process(ending.status))
        });
        Ok((said, status, remedy.into_inner()))
    }

    /// Adds the user's options. A build with annotated arenas or with a checker in it gets a folder of its own.
    fn choose_folder_and_wrapper(
        &self,
        cargo: &mut Command,
        spool: &mut Spool,
        configuration: &Configuration,
    ) -> Result<()> {
        let instrumentation = self.tool.instrumentation();
        if self.arenas == Arenas::Off && instrumentation.is_none() {
            cargo.args(self.options.for_cargo());
            return Ok(());
        }
        let given = self.options.values("--target-dir").last().map(Path::new);
        let target = given.or(self.project.target.as_deref()).unwrap_or(Path::new("target"));
        let folder = match self.arenas {
            Arenas::Off => std::path::absolute(target.join("grind")),
            mode => arenas::prepare(target, mode),
        };
        let folder = folder.doing(format_args!("write in {}", target.display()))?;
        let build = folder.join(instrumentation.map_or("build", |it| it.name));
        cargo
            .args(self.options.without("--target-dir").for_cargo())
            .arg("--target-dir")
            .arg(&build);
        // A `--config` wins over the variable below, and the last one wins over the others.
        let as_toml = toml::Value::from(&*build.to_string_lossy());
        cargo.args(
            self.options
                .values("--config")
                .next()
                .map(|_| format!("--config=build.build-dir={as_toml}")),
        );
        spool.set(cargo, "CARGO_BUILD_BUILD_DIR", &build);
        if let Some(instrumentation) = instrumentation {
            // Only with a target does Cargo keep build scripts and macros apart. They must not be instrumented.
            cargo.args(
                (configuration.targets.len() == 1)
                    .then(|| format!("--target={}", configuration.targets[0])),
            );
            instrumented::variables(instrumentation, configuration)
                .into_iter()
                .for_each(|(name, it)| spool.set(cargo, name, it));
        }
        spool.stand_in_for_every_rustc(
            cargo,
            Some(&*folder).filter(|_| self.arenas != Arenas::Off),
            configuration,
        )
    }

    /// Returns why the arenas were not checked, if an arena crate was not compiled from our annotated copy.
    fn unannotated_arenas(&self, artifacts: &[Artifact]) -> Option<String> {
        let crates = artifacts
            .iter()
            .filter(|it| it.target.is_lib() && arenas::is_arena_crate(&it.target.name));
        let mut libraries =
            crates.flat_map(|it| &it.filenames).filter(|it| it.extension() == Some("rlib"));
        let plain = libraries
            .find(|it| self.arenas != Arenas::Off && !arenas::is_annotated(it.as_ref()))?;
        Some(format!(
            "the arenas were not checked, as Cargo linked {plain} in place of our annotated copy. Remove the \
             setting that overrides its rustc wrapper or its build folder, or pass --arenas=off."
        ))
    }

    fn collect(
        &self,
        artifacts: Vec<Artifact>,
        status: u8,
        spool: &Spool,
        overrides: &Overrides<'_>,
        folder: TempDir,
    ) -> Result<Built> {
        let is_grindmark = |it: &&Artifact| it.target.name == "grindmark" && it.target.is_lib();
        let has_grindmark_off = artifacts
            .iter()
            .filter(is_grindmark)
            .any(|it| !it.features.iter().any(|it| it == "valgrind"));
        let notes = artifacts.iter().filter_map(|it| overrides.note_for(it));
        let notes = notes.collect();
        let mut account = Account::default();
        self.unannotated_arenas(&artifacts)
            .into_iter()
            .for_each(|it| account.add(Subject::Whole("cargo".into()), Evidence::Lacking(it)));
        let files = artifacts.iter().flat_map(|it| it.filenames.iter().chain(&it.executable));
        let folders: BTreeSet<PathBuf> = files.filter_map(|it| Some(it.parent()?.into())).collect();
        let with_path = |it: Artifact| Some((it.executable.as_ref()?.canonicalize().ok()?, it));
        let mut artifacts: HashMap<PathBuf, Artifact> =
            artifacts.into_iter().filter_map(with_path).collect();

        let (mut runs, mut rustdocs) = (Vec::new(), Vec::new());
        for (role, mut invocation) in spool.recorded()? {
            match role {
                Role::Rustdoc => {
                    self.tool
                        .instrumentation()
                        .into_iter()
                        .for_each(|it| instrumented::add_to_rustdoc(it, &mut invocation));
                    rustdocs.push(invocation);
                }
                _ => {
                    let artifact =
                        invocation.program.canonicalize().ok().and_then(|it| artifacts.remove(&it));
                    runs.push(Run { invocation, artifact });
                }
            }
        }
        let is_missed = match self.subcommand {
            "run" => runs.is_empty(),
            _ => artifacts.values().any(|it| it.profile.test),
        };
        // Keep Cargo's status: it can fail after a good build, for example if it can't choose a runner.
        let evidence = if is_missed {
            Evidence::Lacking(OTHER_RUNNER.into())
        } else {
            Evidence::NotMeantToRun(status)
        };
        account.add(Subject::Whole("cargo".into()), evidence);
        Ok(Built {
            runs,
            rustdocs,
            folders: Vec::from_iter(folders),
            has_grindmark_off,
            account,
            notes,
            _spool: folder,
        })
    }
}
