//! This program as Cargo's runner: it writes down what it was asked to run.
//!
//! Rustdoc needs a doctest's real result and then deletes it, so a doctest is also kept and run.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use super::options::Options;
use super::{doctests, own_path};
use crate::check::{Binary, Invocation};
use crate::exit::{self, Doing, Result};

pub const CARGO_OUTPUT: &str = "cargo-output";

const SPOOL: &str = "GRIND_RUNNER_SPOOL";
const LIMIT: &str = "GRIND_RUNNER_LIMIT";
const MERGED_PROGRAM: &str = "GRIND_RUNNER_MERGED";
const VERB: &str = "queue-for-cargo-grind";
/// A merged doctest binary starts the program named here once for each test, with its number.
const RUSTDOC_PROGRAM: &str = "RUSTDOC_DOCTEST_BIN_PATH";
const RUSTDOC_NUMBER: &str = "RUSTDOC_DOCTEST_RUN_NB_TEST";

type Record = (Invocation, Option<String>);

pub fn install(cargo: &mut Command, spool: &Path, options: &Options, limit: Option<Duration>) {
    // A runner for a named target wins over one for a `cfg`, so the user's must be outdone.
    let mut targets: Vec<OsString> = options.values("--target").map(Into::into).collect();
    targets
        .extend(env::var_os("CARGO_BUILD_TARGET").into_iter().chain([env!("GRIND_HOST").into()]));
    for target in targets {
        let target = target.to_string_lossy().to_uppercase().replace(['-', '.'], "_");
        cargo.env(format!("CARGO_TARGET_{target}_RUNNER"), format!("{} {VERB}", own_path()));
    }
    cargo.arg(format!("--config=target.'cfg(all())'.runner='{} {VERB}'", own_path()));
    cargo.env(SPOOL, spool).env(LIMIT, limit.unwrap_or_default().as_secs().to_string());
}

/// `None` unless this process was started as the runner.
pub fn serve_if_asked() -> Option<Result<u8>> {
    let spool = PathBuf::from(env::var_os(SPOOL)?);
    let mut words = env::args_os().skip(1);
    let program = match env::var_os(MERGED_PROGRAM) {
        Some(program) => program,
        None => words.next().filter(|word| word == VERB).and(words.next())?,
    };
    Some(serve(&spool, program.into(), words.collect()))
}

fn serve(spool: &Path, program: PathBuf, arguments: Vec<OsString>) -> Result<u8> {
    let is_ours = |name: &OsString, value: &OsString| {
        name.to_string_lossy().starts_with("GRIND_RUNNER_")
            || value.to_string_lossy().ends_with(VERB)
    };
    let environment = env::vars_os().filter(|(name, value)| !is_ours(name, value)).collect();
    let folder = env::current_dir().doing("find the current folder")?;
    let mut invocation =
        Invocation { program: folder.join(&program), arguments, environment, folder };
    if program.file_name().is_none_or(|name| name != "rust_out") {
        return record(spool, &(invocation, None)).map(|()| exit::CLEAN);
    }

    let mut doctest = invocation.command(&program);
    doctest.args(&invocation.arguments);
    if env::var_os(RUSTDOC_NUMBER).is_none() && Binary::inspect(&program).is_libtest {
        let runner = env::current_exe().doing("find cargo-grind")?;
        doctest.envs(env::vars_os()).env(RUSTDOC_PROGRAM, runner).env(MERGED_PROGRAM, &program);
    } else {
        let output = fs::read(spool.join(CARGO_OUTPUT)).doing("read rustdoc's output")?;
        let name =
            doctests::running(&String::from_utf8_lossy(&output)).unwrap_or("doctest").to_owned();
        invocation.program = spool.join(stamp()).with_extension("doctest");
        fs::hard_link(&program, &invocation.program)
            .or_else(|_| fs::copy(&program, &invocation.program).map(drop))
            .doing("keep a doctest")?;
        record(spool, &(invocation, Some(name)))?;
        // SAFETY: `alarm` has no precondition. The alarm outlasts the exec, and ends a hang.
        unsafe { libc::alarm(env::var(LIMIT).ok().and_then(|it| it.parse().ok()).unwrap_or(0)) };
    }
    Err(doctest.exec()).doing("run a doctest")
}

/// A name that sorts by time.
fn stamp() -> String {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{:030}-{}", time.as_nanos(), std::process::id())
}

fn record(spool: &Path, record: &Record) -> Result<()> {
    let json = serde_json::to_vec(record).doing("write down a command")?;
    fs::write(spool.join(stamp()).with_extension("json"), json).doing("write a temporary file")
}

/// What the runner was asked to run, in order, each with its name if it is a doctest.
pub fn recorded(spool: &Path) -> Result<Vec<Record>> {
    let entries =
        fs::read_dir(spool).doing("read the temporary folder")?.flatten().map(|it| it.path());
    let mut paths: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|it| it == "json")).collect();
    paths.sort();
    let read = |path: &PathBuf| {
        serde_json::from_slice(&fs::read(path).doing("read a temporary file")?)
            .doing("read a temporary file")
    };
    paths.iter().map(read).collect()
}
