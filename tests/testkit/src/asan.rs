//! Running a closure, or a program, under AddressSanitizer.
//!
//! The build is the one that a user makes by hand, with `RUSTFLAGS`. Code can tell that it is in it by
//! `cfg(under_asan)`.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, thread};

use crate::run::{INSIDE, run_if_inside};
use crate::{Record, cargo, root, succeed};

const FLAGS: &str = "-Zsanitizer=address -Zsanitizer-recover=address -Cforce-frame-pointers=yes \
    --cfg=under_asan";
const OPTIONS: &str = "halt_on_error=0:suppress_equal_pcs=0:exitcode=0:atexit=1:print_legend=0:\
    allow_addr2line=1:handle_abort=1";
const DIVIDER: &str = "=================================================================\n";

/// Builds one of the workspace's targets, such as `["--example", "bump"]`, and returns its path.
pub fn build(target: [&str; 2]) -> PathBuf {
    let mut command = cargo();
    command.args(["build", "--workspace", "--all-features", "--message-format=json"]).args(target);
    command.args(["--target=host-tuple", "--target-dir"]).arg(root().join("target/asan"));
    command.env("RUSTC_BOOTSTRAP", "1").env("RUSTFLAGS", FLAGS);
    command.env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only");
    let messages = String::from_utf8(succeed(&mut command).stdout).unwrap();
    let (_, rest) = messages.rsplit_once(r#""executable":""#).unwrap();
    rest.split('"').next().unwrap().into()
}

/// A command for an instrumented program, which will go on after an error.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("ASAN_OPTIONS", OPTIONS).env("RUST_BACKTRACE", "0");
    command
}

/// A command that runs the calling test again, in an instrumented copy. That copy ends after `scenario`.
pub fn this_test(scenario: impl FnOnce()) -> Command {
    run_if_inside(scenario);
    let file = env::current_exe().unwrap();
    let (target, _hash) = file.file_name().unwrap().to_str().unwrap().rsplit_once('-').unwrap();
    let mut command = command(build(["--test", target]));
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(INSIDE, "1");
    command
}

#[track_caller]
pub fn closure(scenario: impl FnOnce()) -> Log {
    Log::of(&mut this_test(scenario))
}

pub struct Log {
    pub text: String,
    pub stdout: String,
}

impl Log {
    /// Runs `command`, which must get to its end under AddressSanitizer.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let Output { stdout, stderr, .. } = succeed(command);
        let [stdout, text] = [stdout, stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        let is_scenario = command.get_envs().any(|it| it.0 == INSIDE);
        assert!(text.contains("AddressSanitizer exit stats"), "no end:\n{stdout}\n{text}");
        assert!(!is_scenario || stdout.contains(INSIDE), "no scenario ran:\n{stdout}\n{text}");
        Self { text, stdout }
    }

    /// Each report, with the line that announced it if a tracker raised it. All leaks are in one.
    pub fn reports(&self) -> Vec<Record> {
        let parts = Vec::from_iter(self.text.split(DIVIDER));
        let report = |pair: &[&str]| {
            let announcement = pair[0].lines().last().filter(|it| it.contains(": error at "));
            let body = pair[1].split("grindmark: error at ").next().unwrap();
            Record(format!("{}\n{body}", announcement.unwrap_or("")))
        };
        parts.windows(2).map(report).collect()
    }

    /// The reports, of which there must be exactly `N`. Nothing may have gone unchecked.
    #[track_caller]
    pub fn expect<const N: usize>(&self) -> [Record; N] {
        assert!(!self.text.contains("not checked"), "{}", self.text);
        self.reports().try_into().unwrap_or_else(|_| panic!("expected {N} reports:\n{}", self.text))
    }
}
