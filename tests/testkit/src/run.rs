//! Running a closure, or a program, under Valgrind.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{self, Command};
use std::{env, thread};

use crate::Log;

pub(crate) const INSIDE: &str = "TESTKIT_INSIDE";

/// In the copy of a test that runs under a checker, runs `scenario` and exits.
pub(crate) fn run_if_inside(scenario: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        scenario();
        println!("\n{INSIDE} finished");
        process::exit(0);
    }
}

/// The Valgrind under test.
pub fn valgrind() -> OsString {
    env::var_os("VALGRIND").unwrap_or_else(|| "valgrind".into())
}

/// The folder of its headers.
pub fn valgrind_headers() -> PathBuf {
    let on_path = env::split_paths(&env::var_os("PATH").unwrap())
        .map(|it| it.join(valgrind()))
        .find(|it| it.is_file());
    on_path
        .expect("this test needs Valgrind")
        .canonicalize()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .join("include/valgrind")
}

fn output(command: &mut Command) -> process::Output {
    command.output().unwrap_or_else(|error| {
        panic!(
            "this test needs Valgrind, and {:?} did not start: {error}\n\
             Install it (scripts/test does), or set VALGRIND to its path.",
            valgrind()
        )
    })
}

/// The major and minor version.
pub fn valgrind_version() -> (u32, u32) {
    let text = String::from_utf8(output(Command::new(valgrind()).arg("--version")).stdout).unwrap();
    let mut numbers = text.split(['-', '.']).skip(1).map(|it| it.parse().unwrap());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

/// Runs `scenario` under Memcheck, in a copy of the calling test. See [`Run::closure`].
#[track_caller]
pub fn memcheck(scenario: impl FnOnce()) -> Log {
    Run::new(&[]).closure(scenario)
}

pub struct Run(Command);

impl Run {
    /// Memcheck, with definite and indirect leaks as errors. `options` come last, and so win.
    pub fn new(options: &[&str]) -> Self {
        let mut command = Command::new(valgrind());
        command.env("RUST_BACKTRACE", "0").env_remove("VALGRIND_OPTS").arg("--vgdb=no");
        if !options.iter().any(|option| option.starts_with("--tool")) {
            command.args(["--leak-check=full", "--show-leak-kinds=definite,indirect"]);
            command.arg("--errors-for-leak-kinds=definite,indirect");
        }
        command.args(options);
        Self(command)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// The program must succeed.
    #[track_caller]
    pub fn program(mut self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Log {
        let output = output(self.0.arg(program).args(arguments));
        let log = Log::new(&output);
        let tail = String::from_utf8_lossy(log.text.as_bytes().rchunks(2500).next().unwrap_or(&[]));
        assert!(output.status.success(), "{}\n{}\n{tail}", output.status, log.stdout);
        log
    }

    /// Runs the calling test again under Valgrind. That copy ends after `scenario`, which must not
    /// panic. If a test calls this in a loop, each copy runs the first call's closure.
    #[track_caller]
    pub fn closure(self, scenario: impl FnOnce()) -> Log {
        run_if_inside(scenario);
        let test = thread::current().name().expect("call this on the test's thread").to_owned();
        let arguments = ["--exact", &test, "--nocapture", "--include-ignored"];
        let log = self.env(INSIDE, "1").program(env::current_exe().unwrap(), &arguments);
        assert!(log.stdout.contains(INSIDE), "the scenario did not run:\n{}", log.stdout);
        log
    }
}
