//! A pass: one run of one executable under the checker.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{Binary, Checker, Finished, Observed};
use crate::exit::{Doing, Result};
use crate::findings::placing::Reason;
use crate::process::{Input, Invocation, Supervised, private};

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub checker: &'a Checker,
    pub invocation: &'a Invocation,
    pub binary: Binary,
    pub subject: Subject<'a>,
    pub purpose: Purpose<'a>,
    pub streams: Streams,
    /// A time limit for the whole pass, in addition to the settings' limit for each test.
    pub allowance: Option<Duration>,
}

/// What the executable is.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// An ordinary program, which is not a test.
    Program,
    /// A program that counts as a single test, with this name.
    Test(&'a str),
    /// A binary with Rust's test harness, which will run these tests in this order.
    Harness(&'a [&'a str]),
    /// A binary with another harness. The function counts the tests that have ended, from the standard output.
    OtherHarness(&'a dyn Fn(&Path) -> u64),
}

/// What the pass should find out. Each tool chooses its own options to suit the purpose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose<'a> {
    /// Get the findings as cheaply as possible. Later passes can add details.
    First,
    /// Get the findings with all their details at once, because the program must not run twice.
    Only,
    /// Get what the first pass could not tell about its findings, such as their tests or origins.
    Rerun { reason: Reason, tracks_origins: bool },
    /// List every object that has occupied these addresses.
    History(&'a [u64]),
    /// Test whether the tool sees the blocks of the program's allocator. The program's `main` does not run.
    AllocatorProbe,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    /// The process has our standard input, output and error.
    Inherited,
    /// The process has no input, and writes to the files `stdout` and `stderr` in the pass's folder.
    Captured,
}

impl Pass<'_> {
    pub fn run(self) -> Result<Observed> {
        self.run_with_progress(&|_| ())
    }

    /// Runs the pass. Whenever more tests have ended, calls `on_tests_ended` with the number of new ones.
    pub fn run_with_progress(self, on_tests_ended: &dyn Fn(u64)) -> Result<Observed> {
        let folder = private::scratch_folder_in(self.checker.scratch.path())
            .doing("make a temporary folder")?;
        let (mut command, mut session) = self.checker.tool.prepare(self, folder.path())?;
        let is_captured = self.streams == Streams::Captured;
        if is_captured {
            let file = |name: &str| {
                let file = File::options().append(true).create(true).open(folder.path().join(name));
                file.doing("write a temporary file")
            };
            command.stdin(Stdio::null()).stdout(file("stdout")?).stderr(file("stderr")?);
        }
        let input = if is_captured { Input::Nothing } else { Input::Ours };
        let mut child = Supervised::spawn(&mut command, input)
            .doing(format_args!("run {}", command.get_program().display()))?;
        let start = Instant::now();
        session.on_started(&mut child)?;

        let limit = self.checker.settings.time_limit(!matches!(self.subject, Subject::Program));
        let limit = limit.filter(|_| self.purpose != Purpose::AllocatorProbe);
        let (mut ended, mut last_end) = (0, start);
        let stdout = folder.path().join("stdout");
        let deadline = || {
            session.poll();
            let now_ended = match self.subject {
                Subject::OtherHarness(count) => count(&stdout),
                _ => session.ended_tests(),
            };
            if now_ended > ended {
                on_tests_ended(now_ended - ended);
                (ended, last_end) = (now_ended, Instant::now());
            }
            [limit.map(|it| last_end + it), self.allowance.map(|it| start + it)]
                .into_iter()
                .flatten()
                .min()
        };
        let ending = child.wait(deadline, || session.running_thread());
        let time = start.elapsed();
        // Also wait for native processes left in the background, since they may yet start a project program.
        let waits_for_all = is_captured && ending.cut.is_none();
        let stopped = child.wait_for_others(|| {
            let native = if waits_for_all { child.leftovers() } else { Vec::new() };
            [native, session.checked_processes()].concat()
        });
        if is_captured || ending.cut.is_some() {
            child.kill_group();
        }
        session.read(Finished { folder, process: child.id(), ending, time, stopped })
    }
}
