//! The code that runs when Cargo or rustdoc calls cargo-grind in place of one of their own tools.
//!
//! When called as a runner or as rustdoc, we record the command in a temporary folder (the *spool*) and exit
//! with success. When called as a rustc wrapper, we add the flags for line numbers or for a checker, or swap an arena crate's
//! source for an annotated copy.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::SystemTime;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::configuration::Configuration;
use super::instrumented;
use crate::exit::{self, Doing, Result};
use crate::instrument::arenas;
use crate::process::{Invocation, private};
use crate::tool::Binary;

pub const RUSTDOC_OUTPUT: &str = "rustdoc-output";
/// Our first argument when we are called as the runner of an executable, or as the runner of a doctest.
const RUNNER: &str = "queue-for-cargo-grind";
const DOCTEST_RUNNER: &str = "queue-doctest-for-cargo-grind";

const SPOOL: &str = "GRIND_STAND_IN_SPOOL";
const REAL_RUSTDOC: &str = "GRIND_STAND_IN_RUSTDOC";
/// The variable that holds the user's own `RUSTC_WORKSPACE_WRAPPER`. It is empty if they have none.
const REAL_WRAPPER: &str = "GRIND_STAND_IN_WRAPPER";
/// The variable that holds the space-separated flags that our rustc wrapper adds.
const FLAGS: &str = "GRIND_STAND_IN_FLAGS";
/// The variables that hold the folder for copies of arena crates, and the user's own `RUSTC_WRAPPER`.
const ARENAS: &str = "GRIND_STAND_IN_ARENAS";
const REAL_OUTER_WRAPPER: &str = "GRIND_STAND_IN_OUTER_WRAPPER";
/// Files in the spool: our `RUSTC_WRAPPER` symlink, and the reason why an arena crate was refused.
const OUTER_WRAPPER: &str = "rustc-for-cargo-grind";
const REFUSAL: &str = "refusal";
/// This variable is set when a binary of merged doctests starts us, and holds that binary's path.
const MERGED: &str = "GRIND_STAND_IN_MERGED";
/// A binary of merged doctests starts the program named in this variable once for each doctest.
const MERGED_CHILD: &str = "RUSTDOC_DOCTEST_BIN_PATH";

#[derive(Serialize, Deserialize)]
pub enum Role {
    Runner,
    Rustdoc,
    /// Holds the number of bytes that rustdoc had printed so far, which identifies the doctest.
    Doctest(u64),
}

/// The temporary folder in which the stand-ins record the commands that they are given.
pub struct Spool {
    folder: PathBuf,
    /// The environment variables that we set for the stand-ins. The user's programs must not see them.
    variables: Vec<OsString>,
}

/// Returns a path to cargo-grind that has no spaces, because Cargo splits a runner variable at spaces.
fn own_path() -> String {
    format!("/proc/{}/exe", process::id())
}

impl Spool {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), variables: vec![MERGED.into()] }
    }

    pub fn set(
        &mut self,
        command: &mut Command,
        name: impl AsRef<OsStr>,
        value: impl AsRef<OsStr>,
    ) {
        self.variables.push(name.as_ref().into());
        command.env(name, value);
    }

    pub fn stand_in_for_cargos_tools(
        &mut self,
        cargo: &mut Command,
        configuration: &Configuration,
    ) -> Result<()> {
        self.set(cargo, SPOOL, self.folder.clone());
        // `CARGO_TARGET_<TRIPLE>_RUNNER` overrides any runner in the user's configuration files.
        for target in &configuration.targets {
            let target = target.to_uppercase().replace(['-', '.'], "_");
            self.set(
                cargo,
                format!("CARGO_TARGET_{target}_RUNNER"),
                format!("{} {RUNNER}", own_path()),
            );
        }

        let link = self.folder.join("rustdoc");
        std::os::unix::fs::symlink(own_path(), &link).doing("write a temporary file")?;
        self.set(cargo, REAL_RUSTDOC, &configuration.rustdoc);
        self.set(cargo, "RUSTDOC", link);
        Ok(())
    }

    /// Installs a wrapper that appends `flags` to the rustc command line of each crate in the workspace.
    pub fn stand_in_for_rustc(
        &mut self,
        cargo: &mut Command,
        flags: &[&str],
        configuration: &Configuration,
    ) -> Result<()> {
        self.set(cargo, FLAGS, flags.join(" "));
        self.set(cargo, REAL_WRAPPER, &configuration.workspace_wrapper);
        // Cargo's build cache is keyed on the wrapper's path, so use our real path, and not `own_path`.
        self.set(cargo, "RUSTC_WORKSPACE_WRAPPER", env::current_exe().doing("find cargo-grind")?);
        Ok(())
    }

    /// Installs a wrapper for all crates. `arenas` is the folder for copies of arena crates, if they are wanted.
    pub fn stand_in_for_every_rustc(
        &mut self,
        cargo: &mut Command,
        arenas: Option<&Path>,
        configuration: &Configuration,
    ) -> Result<()> {
        let link = self.folder.join(OUTER_WRAPPER);
        std::os::unix::fs::symlink(own_path(), &link).doing("write a temporary file")?;
        self.set(cargo, ARENAS, arenas.unwrap_or("".as_ref()));
        self.set(cargo, REAL_OUTER_WRAPPER, &configuration.rustc_wrapper);
        self.set(cargo, "RUSTC_WRAPPER", link);
        Ok(())
    }

    /// If `--arenas` could not annotate a crate, returns the crate's name and version, and the reason.
    pub fn refusal(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(REFUSAL)).ok()
    }

    /// Makes cargo-grind the runner of doctests. `option` is this rustdoc version's flag for setting a runner.
    pub fn stand_in_for_doctests(&mut self, rustdoc: &mut Command, option: &str) {
        self.set(rustdoc, SPOOL, self.folder.clone());
        // Make rustdoc build in our private folder. Its default temporary folders are readable by any user.
        self.set(rustdoc, "TMPDIR", self.folder.clone());
        rustdoc.args([option, &own_path(), &format!("{option}-arg"), DOCTEST_RUNNER]);
    }

    /// Returns the recorded commands in order, with our changes to their environments undone.
    pub fn recorded(&self) -> Result<Vec<(Role, Invocation)>> {
        let entries = fs::read_dir(&self.folder).doing("read the temporary folder")?.flatten();
        let mut paths: Vec<_> = entries
            .map(|it| it.path())
            .filter(|it| it.extension().is_some_and(|it| it == "json"))
            .collect();
        paths.sort();
        let read = |path: &PathBuf| {
            let json = fs::read(path).doing("read a temporary file")?;
            let (role, mut invocation): (Role, Invocation) =
                serde_json::from_slice(&json).doing("read a temporary file")?;
            invocation.environment.retain(|(name, _)| !self.variables.contains(name));
            invocation
                .environment
                .extend(env::vars_os().filter(|(name, _)| self.variables.contains(name)));
            Ok((role, invocation))
        };
        paths.iter().map(read).collect()
    }
}

/// If Cargo or rustdoc started this process as a stand-in, does that job. Otherwise returns `None`.
pub fn serve_if_asked() -> Option<Result<u8>> {
    let spool = PathBuf::from(env::var_os(SPOOL)?);
    let words: Vec<OsString> = env::args_os().collect();
    let (name, words) = words.split_first()?;
    Some(match (words, env::var_os(MERGED), env::var_os(REAL_WRAPPER)) {
        (_, Some(merged), _) => queue_doctest(&spool, &merged, words),
        ([verb, program, rest @ ..], ..) if verb == RUNNER => {
            queue(&spool, Role::Runner, &Path::new(".").join(program), rest)
        }
        ([verb, program, rest @ ..], ..) if verb == DOCTEST_RUNNER => {
            serve_rustdoc(&spool, program, rest)
        }
        _ if Path::new(name).ends_with(OUTER_WRAPPER) => {
            serve_every_rustc(&spool, env::var_os(ARENAS)?.as_ref(), words)
        }
        _ if Path::new(name).ends_with("rustdoc") => {
            let real = PathBuf::from(env::var_os(REAL_RUSTDOC)?);
            match words.iter().any(|it| it == "--test") {
                true => queue(&spool, Role::Rustdoc, &real, words),
                false => Err(Command::new(real).args(words).exec()).doing("run rustdoc"),
            }
        }
        ([rustc, rest @ ..], _, Some(wrapper)) => {
            let mut command = Command::new(if wrapper.is_empty() { rustc } else { &wrapper });
            command.args((!wrapper.is_empty()).then_some(rustc)).args(rest);
            // A build with full debug information keeps it.
            let level = rest.iter().rev().find_map(|it| it.to_str()?.split_once("debuginfo="));
            let is_full = level.is_some_and(|it| ["2", "full"].contains(&it.1));
            command.args(
                env::var(FLAGS)
                    .ok()?
                    .split(' ')
                    .filter(|it| !(is_full && it.starts_with("-Cdebuginfo"))),
            );
            Err(command.args(flags_against_inlining(rustc)).exec()).doing("run rustc")
        }
        _ => return None,
    })
}

/// Returns flags that keep LLVM from inlining the functions that `#[global_allocator]` defines. Their symbols
/// depend on the compiler's version, so we compile a small crate to learn them.
fn flags_against_inlining(rustc: &OsStr) -> Vec<String> {
    let compile = || {
        let mut command = Command::new(rustc);
        command
            .args(["-", "--crate-type=lib", "--emit=llvm-ir=-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let source = "#[global_allocator] static IT: std::alloc::System = std::alloc::System;";
        child.stdin.take().map_or(Ok(()), |mut it| it.write_all(source.as_bytes()))?;
        child.wait_with_output()
    };
    let code =
        compile().map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default();
    let defined = code.lines().filter_map(|it| {
        it.strip_prefix("define ")?.split(['@', '(']).find(|it| it.contains("__rust_"))
    });
    defined.map(|it| format!("-Cllvm-args=-force-attribute={it}:noinline")).collect()
}

/// Acts as `RUSTC_WRAPPER`. `folder` is empty unless arenas are checked. `words` is the rustc command line that Cargo passed.
fn serve_every_rustc(spool: &Path, folder: &Path, words: &[OsString]) -> Result<u8> {
    let wrapper = env::var_os(REAL_OUTER_WRAPPER).filter(|it| !it.is_empty());
    let mut words: Vec<OsString> = wrapper.into_iter().chain(words.iter().cloned()).collect();
    let substituted = if folder == "" { Ok(None) } else { arenas::substitute(folder, &mut words) };
    let mut rustc = Command::new(words.first().map_or("rustc".as_ref(), OsString::as_os_str));
    rustc.args(words.iter().skip(1));
    instrumented::add_to_rustc(&words, &mut rustc);
    // Hide the copy's warnings. Cargo already passes `--cap-lints`, except for a path dependency.
    if substituted.as_ref().is_ok_and(Option::is_some)
        && !words.iter().any(|it| it == "--cap-lints")
    {
        rustc.arg("--cap-lints=allow");
    }
    let why = match substituted {
        Ok(None) => return Err(rustc.exec()).doing("run rustc"),
        Ok(Some(_)) if rustc.status().doing("run rustc")?.success() => return Ok(exit::CLEAN),
        Ok(Some(name)) => format!("{name}: its copy did not compile"),
        Err(why) => why,
    };
    fs::write(spool.join(REFUSAL), why).doing("write a temporary file")?;
    Ok(exit::UNCHECKED)
}

/// Acts as rustdoc's runner. A binary of merged doctests is only a harness, so we let it run and have it start
/// cargo-grind for each doctest. Any other binary is recorded directly.
fn serve_rustdoc(spool: &Path, program: &OsStr, arguments: &[OsString]) -> Result<u8> {
    let binary = Binary::inspect(program.as_ref());
    if !binary.is_libtest || !binary.is_merged_doctests {
        return queue_doctest(spool, program, arguments);
    }
    let own = env::current_exe().doing("find cargo-grind")?;
    // Rust 1.85 passes the program to start in an argument, and not in `MERGED_CHILD`.
    let arguments = arguments.iter().map(|it| if it == program { own.as_os_str() } else { it });
    let mut harness = Command::new(program);
    Err(harness.args(arguments).env(MERGED_CHILD, &own).env(MERGED, program).exec())
        .doing("run the doctests' harness")
}

/// Records a doctest's command. Keeps a link to its binary, which rustdoc deletes once we have returned.
fn queue_doctest(spool: &Path, program: &OsStr, arguments: &[OsString]) -> Result<u8> {
    let printed = fs::metadata(spool.join(RUSTDOC_OUTPUT)).doing("read rustdoc's output")?.len();
    let folder = spool.join(stamp());
    let kept = folder.join("doctest");
    private::create_folders(&folder)
        .and_then(|()| {
            fs::hard_link(program, &kept).or_else(|_| fs::copy(program, &kept).map(drop))
        })
        .doing("keep a doctest")?;
    queue(spool, Role::Doctest(printed), &kept, arguments)
}

fn queue(spool: &Path, role: Role, program: &Path, arguments: &[OsString]) -> Result<u8> {
    let folder = env::current_dir().doing("find the current folder")?;
    // Make the path absolute, unless it is a bare name that must be looked up on PATH.
    let is_bare = program.components().count() == 1;
    let program =
        if is_bare { program.into() } else { folder.join(program).components().collect() };
    let environment = env::vars_os().filter(|(name, _)| name != MERGED_CHILD).collect();
    let invocation = Invocation { program, arguments: arguments.into(), environment, folder };
    let json = serde_json::to_vec(&(role, invocation)).doing("write down a command")?;
    fs::write(spool.join(stamp()).with_extension("json"), json).doing("write a temporary file")?;
    Ok(exit::CLEAN)
}

fn stamp() -> String {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{:030}-{}", time.as_nanos(), process::id())
}
